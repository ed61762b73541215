"""A sweep as a report."""

import textwrap
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.ticker import LogLocator, PercentFormatter

from marchland.analysis.reports.figures import COLORS, DIVERGING, GRAY, MISSING, SEQUENTIAL, panels
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.receipts import add_districts, add_history
from marchland.analysis.reports.wording import number, spoken, subject, titled
from marchland.analysis.results.naming import Redaction, add_basis
from marchland.analysis.sweeps.designs import CASE, EXPERTS
from marchland.analysis.sweeps.result import Sweep
from marchland.analysis.sweeps.tally import BEATS, LEVEL, SHORT, Tally
from marchland.scenarios.data.receipt import counted
from marchland.simulation.arrays import Array
from marchland.simulation.recording import BASELINE
from marchland.simulation.rule import Basis

SHOWN_OUTCOMES = 4
SHOWN_ROWS = 24
KEYS_ACROSS = 3
KEYS_IN_BARS = 10
ARMS = 6
DOTS = 1500
TICKS = 8
MARKED = 60
#: Each design's name, and the index by which its keys are ranked.
DESIGNS = {
    "grid": ("a grid", "total"),
    "latin_hypercube": ("a Latin hypercube", "first_order"),
    "morris": ("Morris paths", "mu_star"),
    "sobol": ("a Sobol sample", "total"),
}
SHARES = (
    "A first-order index is the share of a result's variance that a key explains alone. The total "
    "index adds what it explains together with other keys. "
)
READING = {
    "grid": SHARES + "Both hold for these grid values only, with 95% intervals over replicates.",
    "sobol": SHARES + "The 95% intervals resample the points.",
    "latin_hypercube": "A first-order index is the share of a result's variance that a key "
    "explains alone. The partial rank correlation gives its direction. Intervals are 95%.",
    "morris": "Keys to the right matter more: mu star, with its 95% interval, is the mean size of "
    "a key's effect over its whole range. Keys higher up act unevenly or together with others.",
}


def sweep_page(sweep: Sweep) -> Page:
    """The whole report."""
    finding, shown = sweep.finding, Redaction(sweep.scenario)
    sweep = _redacted(sweep, shown)
    tally, experiment = sweep.tally, sweep.tally.experiment
    scenario, method = experiment.scenario, experiment.settings.design
    page = Page(scenario.settings.title, finding, kind="Sweep")
    add_history(page, scenario)
    page.receipt("What was swept", {label: shown(text) for label, text in _facts(tally).items()})
    page.text("These are what-ifs: they follow from the model's assumptions, listed at the end.")
    if "resumed" in sweep.record:
        page.caution(sweep.record["resumed"])
    if troubled := np.count_nonzero(tally.alarms > 0):
        trouble = " ".join(scenario.alarms.values()) or "a rule raised an alarm."
        page.caution(f"At {troubled:,} points (see alarms in points.csv), {trouble}")
    if len(sweep.failures):
        page.heading("Points that failed")
        lost = " A grid with holes has no sensitivity indices." if method == "grid" else ""
        page.caution(f"The results leave these points out. failures.csv lists them all.{lost}")
        firsts = sweep.failures.drop_duplicates("error").head(SHOWN_ROWS)
        page.table(firsts.rename(columns=subject), "The first point with each error.")
    for position, outcome in enumerate(experiment.outcomes[:SHOWN_OUTCOMES]):
        page.heading(titled(outcome))
        found = sweep.sensitivity[sweep.sensitivity["outcome"] == outcome]
        keys = _by_influence(found, list(experiment.design.values), DESIGNS[method][1])
        _plot_responses(page, tally, sweep.effects, position, keys)
        if method == "grid" and len(keys) > 1 and not position:
            _plot_surfaces(page, tally, position, keys[:2])
        if len(found) and len(keys) > 1:
            (_plot_morris if method == "morris" else _plot_bars)(page, found, keys, READING[method])
        elif len(keys) > 1 and not len(sweep.failures):
            page.text(f"There are no indices: no key moves {outcome}, or the points are too few.")
    if len(experiment.outcomes) > SHOWN_OUTCOMES:
        page.text(f"The CSV files also hold {', '.join(experiment.outcomes[SHOWN_OUTCOMES:])}.")
    if len(sweep.rankings):
        page.heading("Which intervention ranks first")
        better = ", ".join(map(shown, experiment.settings.maximize))
        page.text(f"Less is taken to be better{f', except of {better}' if better else ''}.")
        _plot_rankings(page, sweep.rankings, experiment.arms)
    if len(sweep.combinations):
        page.heading("Does a combination beat the sum of its parts?")
        page.table(
            _verdicts(sweep.combinations),
            "Mean effects, and the number of points with each verdict. A verdict needs the 95% "
            "interval of the paired difference to exclude zero, and so two replicates or more.",
        )
        _plot_combinations(page, sweep.combinations, experiment.arms)
    swept = Basis(
        "assumed",
        "The swept values",
        "They replace any quoted here. Shares of points and indices depend on their ranges.",
    )
    add_basis(page, scenario, [swept, *scenario.basis()])
    add_districts(page, scenario)
    return page


def _redacted(sweep: Sweep, shown: Redaction) -> Sweep:
    """The sweep with its outcomes, arms and keys as a page may show them, alike in every table."""
    tally, experiment = copy(sweep.tally), copy(sweep.tally.experiment)
    tally.experiment, tally.table = experiment, shown.table(tally.table)
    experiment.outcomes = list(map(shown, experiment.outcomes))
    experiment.arms = list(map(shown, experiment.arms))
    values = {shown(key): each for key, each in experiment.design.values.items()}
    vary = {shown(key): each for key, each in experiment.settings.vary.items()}
    experiment.design = replace(experiment.design, values=values)
    experiment.settings = experiment.settings.model_copy(update={"vary": vary})
    names = ("effects", "sensitivity", "rankings", "combinations", "failures")
    tables: dict[str, Any] = {name: shown.table(getattr(sweep, name)) for name in names}
    return replace(sweep, tally=tally, **tables)


def _facts(tally: Tally) -> dict[str, str]:
    settings, run = tally.experiment.settings, tally.experiment.scenario.settings.run
    facts = {
        "Design": f"{len(tally.table):,} points from "
        + ("listed cases" if settings.cases else DESIGNS[settings.design][0]),
        "At each point": f"{counted(run.replicates, 'replicate')} of {counted(run.steps, 'step')}, "
        f"with seed {run.seed}, unless swept",
    }
    for position, case in enumerate(settings.cases[:SHOWN_ROWS]):
        facts[f"Case {position}"] = ", ".join(f"{k} = {v}" for k, v in case.items()) or "as written"
    for position, (key, factor) in enumerate(settings.vary.items(), 1):
        values = ", ".join(map(str, (factor.values or [])[:SHOWN_ROWS]))
        if factor.range:
            values = f"{factor.range[0]:g} to {factor.range[1]:g}{', log scale' * factor.log}"
        facts[f"Key {position}"] = f"{key}: {values}"
    if settings.resample_experts:
        facts["Experts"] = f"{settings.resample_experts:,} panels, drawn with replacement"
    return facts


def _by_influence(found: pd.DataFrame, keys: list[str], index: str) -> list[str]:
    rows = found[found["index"] == index]
    relative = rows["value"] / rows.groupby("arm")["value"].transform("max")
    influence = relative.groupby(rows["key"]).mean().reindex(keys).fillna(0)
    return [keys[position] for position in np.argsort(-influence.to_numpy(float), kind="stable")]


def _verdicts(combinations: pd.DataFrame) -> pd.DataFrame:
    groups = combinations.groupby(["arm", "outcome"], sort=False)
    table = groups[["together", "sum_of_parts"]].mean()
    counts = groups["verdict"].value_counts().unstack(fill_value=0)
    table = table.join(counts.reindex(columns=[BEATS, LEVEL, SHORT], fill_value=0)).reset_index()
    return table.rename(columns=lambda name: spoken(name).capitalize())


def _plot_responses(
    page: Page, tally: Tally, effects: pd.DataFrame, column: int, keys: list[str]
) -> None:
    """The baseline and the effects against the keys that matter most."""
    experiment = tally.experiment
    arms, outcome = experiment.arms[:ARMS], experiment.outcomes[column]
    grid, shown = experiment.settings.design == "grid", keys[:KEYS_ACROSS]
    rows = [[0], list(range(1, len(arms)))] if arms[1:] else [[0]]
    levels = pd.Series(tally.responses[:, 0, column])
    if arms[1:] and number(levels.min()) == number(levels.max()):
        page.text(f"The baseline is {number(levels.max())} at every point.")
        rows = rows[1:]
    caption = "Each dot is a point's mean over its replicates."
    if grid and len(keys) > 1:
        caption = "The mean at each value of a key, and the range over the other keys."
    elif grid:
        caption = "The mean at each value" + (
            ", and each effect's 95% interval." if arms[1:] else "."
        )
    if grid and EXPERTS in shown:
        bins = "The histograms count panels of experts by their mean result."
        caption = f"{caption} {bins}" if keys[1:] else bins
    effects = effects[(effects["outcome"] == outcome) & (effects["area"] == "all")]
    with panels(
        page,
        caption,
        len(rows) * len(shown),
        columns=max(len(shown), 2 * (len(shown) == 1)),
        height=2.5,
    ) as every:
        for position, axes in enumerate(every):
            row, key = rows[position // len(shown)], shown[position % len(shown)]
            x = _positions(axes, tally, key)
            what = f"{'Effect on' if row[0] else 'Baseline'} {spoken(outcome)}"
            for arm in row:
                y, color = tally.responses[:, arm, column], _color(arm)
                spread = pd.Series(y).groupby(x).agg(["mean", "min", "max"])
                if not grid:
                    some = np.random.default_rng(0).permutation(len(y))[:DOTS]
                    axes.scatter(
                        x[some], y[some], 8, alpha=0.5, linewidths=0, label=arms[arm], color=color
                    )
                elif key == EXPERTS:
                    axes.hist(spread["mean"].dropna(), 20, alpha=0.6, label=arms[arm], color=color)
                    axes.set(xlabel=what, ylabel="Panels of experts")
                    continue
                else:
                    if arm and len(keys) == 1:
                        own = effects[effects["arm"] == arms[arm]]
                        ends = own[["low", "high"]].groupby(x[own["point"]]).mean()
                        spread[["min", "max"]] = ends
                    _line(axes, spread, arms[arm], color, _ordered(tally, key), row[-1] - arm)
                axes.set(xlabel=_wrapped(key), ylabel=what if key == shown[0] else "")
            if not row[0] and key != EXPERTS:
                # A baseline that hardly moves should look flat.
                low, high = axes.get_ylim()
                margin = max(0.05 * abs(high) - (high - low), 0) / 2
                axes.set_ylim(low - margin, high + margin)
            if row[0] and key == shown[0]:
                _legend(axes)


def _plot_surfaces(page: Page, tally: Tally, column: int, keys: list[str]) -> None:
    """The two keys that matter most, against each other."""
    experiment = tally.experiment
    arms = range(len(experiment.arms[:ARMS]))[1:] or [0]
    positions = pd.DataFrame(experiment.design.coordinates, columns=list(experiment.design.values))
    limit = np.nanmax(np.abs(np.nan_to_num(tally.responses[:, arms, column]))) or 1.0
    what = f"{'effect on ' * bool(arms[0])}{spoken(experiment.outcomes[column])}"
    caption = f"The mean {what} for each pair of values of the two leading keys."
    caption += " Where every point failed, it is gray." * bool(np.isnan(tally.alarms).any())
    with panels(page, caption, len(arms), height=3.0) as every:
        for arm, axes in zip(arms, every, strict=True):
            cells = pd.Series(tally.responses[:, arm, column])
            table = cells.groupby([positions[keys[1]], positions[keys[0]]]).mean().unstack()
            colors = (
                {"cmap": DIVERGING, "norm": CenteredNorm(0, limit)} if arm else {"cmap": SEQUENTIAL}
            )
            image = axes.imshow(table, origin="lower", aspect="auto", **colors)
            axes.set_facecolor(MISSING)
            axes.figure.colorbar(image, ax=axes)
            axes.set_title(_title(experiment.arms[arm]))
            for axis, key in zip((axes.xaxis, axes.yaxis), keys, strict=True):
                labels = tally.table[key].groupby(positions[key]).first()
                labels = labels.iloc[:: -(-len(labels) // (3 if axis is axes.xaxis else 5))]
                axis.set_ticks(labels.index, [_wrapped(number(v), 14) for v in labels])
                axis.set_label_text(_wrapped(key))


def _plot_bars(page: Page, found: pd.DataFrame, keys: list[str], caption: str) -> None:
    """Indices with their intervals, for the baseline and for each effect."""
    keys = keys[:KEYS_IN_BARS]
    arms = list(found.groupby("arm", sort=False))[:ARMS]
    columns = 2 if len(arms) in (2, 4) else 3
    with panels(page, caption, len(arms), columns=columns, height=0.9 + 0.42 * len(keys)) as every:
        for position, (axes, (arm, rows)) in enumerate(zip(every, arms, strict=True)):
            kinds = rows[rows["key"].isin(keys)].groupby("index", sort=False)
            for shift, (index, kind) in enumerate(kinds):
                y = kind["key"].map(keys.index) + 0.38 * shift - 0.19
                label = spoken(str(index))
                axes.barh(y, kind["value"], 0.36, color=("#9aa3ac", COLORS[5])[shift], label=label)
                axes.hlines(y, kind["low"], kind["high"], color="black", linewidth=1)
            labels = [_wrapped(key, 30) * (position % columns == 0) for key in keys]
            axes.set_yticks(range(len(keys)), labels)
            axes.set(title=_title(str(arm)), ylim=(len(keys) - 0.5, -0.5))
            axes.set_xlim(right=max(1, axes.get_xlim()[1]))
        _legend(every[0])
    pairs = found[found["index"] == "second_order"].nlargest(5, "value")
    if len(pairs):
        page.table(pairs.drop(columns=["outcome", "index"]), "The largest second-order indices.")


def _plot_morris(page: Page, found: pd.DataFrame, keys: list[str], caption: str) -> None:
    """The size of each key's elementary effects against their spread."""
    arms = list(found.groupby("arm", sort=False))[:ARMS]
    with panels(page, caption, len(arms), columns=2 if len(arms) in (2, 4) else 3) as every:
        for axes, (arm, rows) in zip(every, arms, strict=True):
            table = rows.set_index(["key", "index"])
            for position, key in enumerate(keys[:KEYS_IN_BARS]):
                size, spread = table.loc[key, "mu_star"], table.loc[key, "sigma"]["value"]
                color, marker = COLORS[position % len(COLORS)], "osD^v"[position % 5]
                axes.hlines(spread, size["low"], size["high"], color=color, linewidth=1)
                axes.plot(size["value"], spread, marker, color=color, label=key)
            axes.set(title=_title(str(arm)), xlabel="mu star", ylabel="sigma")
        _legend(every[0], 2)


def _plot_rankings(page: Page, table: pd.DataFrame, arms: list[str]) -> None:
    """How often each intervention ranks first."""
    outcomes = table["outcome"].unique()[:SHOWN_OUTCOMES]
    groups = list(table[table["outcome"].isin(outcomes)].groupby(["among", "outcome"]))
    groups.sort(key=lambda group: (group[0][0], list(outcomes).index(group[0][1])))
    caption = "The share of points at which each intervention does most good. Ties are shared."
    caption += " Lines are 95% intervals." if table["low"].notna().any() else ""
    height = 0.8 + 0.3 * len(arms)
    with panels(page, caption, len(groups), columns=len(outcomes), height=height) as every:
        for axes, ((among, outcome), rows) in zip(every, groups, strict=True):
            colors = [_color(arms.index(arm)) for arm in rows["arm"]]
            axes.barh(rows["arm"], rows["first"], 0.7, color=colors)
            axes.hlines(range(len(rows)), rows["low"], rows["high"], color="black", linewidth=1)
            axes.set(title=f"{outcome}, among {among}", xlim=(0, 1))
            axes.xaxis.set_major_formatter(PercentFormatter(1))
            axes.invert_yaxis()


def _plot_combinations(page: Page, table: pd.DataFrame, arms: list[str]) -> None:
    """Each combination's effect against the sum of its parts' effects."""
    outcomes = list(table.groupby("outcome", sort=False))[:SHOWN_OUTCOMES]
    caption = "Each dot is a point. On the line, a combination does just what its parts add up to."
    with panels(page, caption, len(outcomes), columns=SHOWN_OUTCOMES, height=2.9) as every:
        for axes, (outcome, rows) in zip(every, outcomes, strict=True):
            for arm, own in rows.groupby("arm", sort=False):
                some = own.sample(min(len(own), DOTS), random_state=0)
                x, y = some["sum_of_parts"], some["together"]
                axes.scatter(x, y, 14, _color(arms.index(str(arm))), linewidths=0, label=arm)
            middle = rows["together"].fillna(0).mean()
            axes.axline((middle, middle), slope=1, color=GRAY, linewidth=0.8)
            axes.set(title=outcome, xlabel="Sum of the parts", ylabel="Together")
            axes.locator_params(nbins=3)
        _legend(every[0])


def _ordered(tally: Tally, key: str) -> bool:
    return key != CASE and tally.table[key].dtype.kind in "if"


def _positions(axes: Axes, tally: Tally, key: str) -> Array:
    """Where each point lies along a key's axis, which is labeled if the values are no numbers."""
    factor = tally.experiment.settings.vary.get(key)
    if _ordered(tally, key):
        if factor and factor.log:
            axes.set_xscale("log")
            if np.ptp(np.log10(tally.table[key])) <= 2:
                axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        return tally.table[key].to_numpy()
    positions, labels = pd.factorize(tally.table[key], use_na_sentinel=False)
    ticks = range(0, len(labels), -(-len(labels) // TICKS))
    axes.set_xticks(ticks, [_wrapped(str(labels[tick])[:40], 14) for tick in ticks])
    axes.set_xlim(-0.5, len(labels) - 0.5)
    return positions


def _line(
    axes: Axes, spread: pd.DataFrame, label: str, color: str, ordered: bool, later: int
) -> None:
    """One arm's means. It is drawn wider for each ``later`` arm, which may coincide with it."""
    x = spread.index.to_numpy(float)
    if ordered:
        axes.fill_between(x, spread["min"], spread["max"], color=color, alpha=0.15, linewidth=0)
    else:
        x = x + 0.06 * len(axes.lines)
        axes.vlines(x, spread["min"], spread["max"], color=color, linewidth=1)
    style = "o" if not ordered else "o-" if len(x) <= MARKED else "-"
    axes.plot(
        x,
        spread["mean"],
        style,
        color=color,
        markersize=3.5 + 1.5 * later,
        linewidth=1.5 + 1.2 * later,
        label=label,
    )


def _legend(axes: Axes, columns: int = 5) -> None:
    entries = axes.get_legend_handles_labels()
    axes.figure.legend(*entries, loc="outside lower center", ncols=columns, markerscale=1.8)


def _color(arm: int) -> str:
    return COLORS[(arm - 1) % len(COLORS)] if arm else GRAY


def _title(arm: str) -> str:
    return "Baseline" if arm == BASELINE else f"Effect of {arm}"


def _wrapped(key: str, width: int = 36) -> str:
    """Text broken into lines at its periods and spaces."""
    lines = textwrap.wrap(key.replace(".", ". "), width, break_long_words=False)
    return "\n".join(lines).replace(". ", ".")

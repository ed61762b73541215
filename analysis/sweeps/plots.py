"""The figures of a sweep's report."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.ticker import LogLocator, PercentFormatter

from marchland.analysis.reports.figures import COLORS, DIVERGING, GRAY, SEQUENTIAL, panels
from marchland.analysis.reports.page import Page, number, spoken
from marchland.analysis.sweeps.designs import CASE, EXPERTS
from marchland.analysis.sweeps.tally import Tally
from marchland.simulation.arrays import Array
from marchland.simulation.recording import BASELINE

KEYS_ACROSS = 3
KEYS_IN_BARS = 10
ARMS = 6
DOTS = 1500
TICKS = 8


def responses(
    page: Page, tally: Tally, effects: pd.DataFrame, column: int, keys: list[str]
) -> None:
    """The baseline and the effects against the keys that matter most."""
    experiment = tally.experiment
    arms, outcome = experiment.arms[:ARMS], experiment.outcomes[column]
    grid, shown = experiment.settings.design == "grid", keys[:KEYS_ACROSS]
    rows = [[0], list(range(1, len(arms)))] if arms[1:] else [[0]]
    levels = pd.Series(tally.responses[:, 0, column])
    if arms[1:] and levels.nunique() == 1:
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
        counted = "The histograms count panels of experts by their mean result."
        caption = f"{caption} {counted}" if keys[1:] else counted
    effects = effects[(effects["outcome"] == outcome) & (effects["area"] == "all")]
    with panels(
        page,
        caption,
        len(rows) * len(shown),
        columns=max(len(shown), 2 * (len(shown) == 1)),
        height=2.5,
    ) as every:
        for place, axes in enumerate(every):
            row, key = rows[place // len(shown)], shown[place % len(shown)]
            x = _positions(axes, tally, key)
            what = f"Effect on {outcome}" if row[0] else f"Baseline {outcome}"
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
                    _line(axes, spread, arms[arm], color, _ordered(tally, key))
                axes.set(xlabel=_wrapped(key), ylabel=what if key == shown[0] else "")
            if not row[0] and key != EXPERTS:
                # A baseline that hardly moves should look flat.
                low, high = axes.get_ylim()
                margin = max(0.05 * abs(high) - (high - low), 0) / 2
                axes.set_ylim(low - margin, high + margin)
            if row[0] and key == shown[0]:
                _legend(axes)


def surfaces(page: Page, tally: Tally, column: int, keys: list[str]) -> None:
    """The two keys that matter most, against each other."""
    experiment = tally.experiment
    arms = range(len(experiment.arms[:ARMS]))[1:] or [0]
    places = pd.DataFrame(experiment.design.coordinates, columns=list(experiment.design.values))
    limit = np.nanmax(np.abs(np.nan_to_num(tally.responses[:, arms, column]))) or 1.0
    caption = f"Mean {experiment.outcomes[column]} for each pair of values of the two leading keys."
    with panels(page, caption, len(arms), height=3.0) as every:
        for arm, axes in zip(arms, every, strict=True):
            cells = pd.Series(tally.responses[:, arm, column])
            table = cells.groupby([places[keys[1]], places[keys[0]]]).mean().unstack()
            colors = (
                {"cmap": DIVERGING, "norm": CenteredNorm(0, limit)} if arm else {"cmap": SEQUENTIAL}
            )
            image = axes.imshow(table, origin="lower", aspect="auto", **colors)
            axes.figure.colorbar(image, ax=axes)
            axes.set_title(_title(experiment.arms[arm]))
            for axis, key in zip((axes.xaxis, axes.yaxis), keys, strict=True):
                labels = tally.table[key].groupby(places[key]).first()
                labels = labels.iloc[:: -(-len(labels) // 5)]
                axis.set_ticks(labels.index, [_wrapped(number(v), 14) for v in labels])
                axis.set_label_text(_wrapped(key))


def bars(page: Page, found: pd.DataFrame, keys: list[str], caption: str) -> None:
    """Indices with their intervals, for the baseline and for each effect."""
    keys = keys[:KEYS_IN_BARS]
    arms = list(found.groupby("arm", sort=False))[:ARMS]
    columns = 2 if len(arms) in (2, 4) else 3
    with panels(page, caption, len(arms), columns=columns, height=0.9 + 0.42 * len(keys)) as every:
        for place, (axes, (arm, rows)) in enumerate(zip(every, arms, strict=True)):
            kinds = rows[rows["key"].isin(keys)].groupby("index", sort=False)
            for shift, (index, kind) in enumerate(kinds):
                y = kind["key"].map(keys.index) + 0.38 * shift - 0.19
                label = spoken(str(index))
                axes.barh(y, kind["value"], 0.36, color=("#9aa3ac", COLORS[5])[shift], label=label)
                axes.hlines(y, kind["low"], kind["high"], color="black", linewidth=1)
            labels = [_wrapped(key, 30) * (place % columns == 0) for key in keys]
            axes.set_yticks(range(len(keys)), labels)
            axes.set(title=_title(str(arm)), ylim=(len(keys) - 0.5, -0.5))
            axes.set_xlim(right=max(1, axes.get_xlim()[1]))
        _legend(every[0])
    pairs = found[found["index"] == "second_order"].nlargest(5, "value")
    if len(pairs):
        page.table(pairs.drop(columns=["outcome", "index"]), "The largest second-order indices.")


def morris(page: Page, found: pd.DataFrame, keys: list[str], caption: str) -> None:
    """The size of each key's elementary effects against their spread."""
    arms = list(found.groupby("arm", sort=False))[:ARMS]
    with panels(page, caption, len(arms), columns=2 if len(arms) in (2, 4) else 3) as every:
        for axes, (arm, rows) in zip(every, arms, strict=True):
            table = rows.set_index(["key", "index"])
            for place, key in enumerate(keys[:KEYS_IN_BARS]):
                size, spread = table.loc[key, "mu_star"], table.loc[key, "sigma"]["value"]
                color, marker = COLORS[place % len(COLORS)], "osD^v"[place % 5]
                axes.hlines(spread, size["low"], size["high"], color=color, linewidth=1)
                axes.plot(size["value"], spread, marker, color=color, label=key)
            axes.set(title=_title(str(arm)), xlabel="mu star", ylabel="sigma")
        _legend(every[0], 2)


def rankings(page: Page, table: pd.DataFrame, arms: list[str], most: int) -> None:
    """How often each intervention ranks first."""
    outcomes = table["outcome"].unique()[:most]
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


def combinations(page: Page, table: pd.DataFrame, arms: list[str], most: int) -> None:
    """Each combination's effect against the sum of its parts' effects."""
    outcomes = list(table.groupby("outcome", sort=False))[:most]
    caption = "Each dot is a point. On the line, a combination does just what its parts add up to."
    with panels(page, caption, len(outcomes), columns=most, height=2.9) as every:
        for axes, (outcome, rows) in zip(every, outcomes, strict=True):
            for arm, own in rows.groupby("arm", sort=False):
                x, y = own.sample(min(len(own), DOTS), random_state=0)[
                    ["sum_of_parts", "together"]
                ].T.to_numpy()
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
    places, labels = pd.factorize(tally.table[key], use_na_sentinel=False)
    ticks = range(0, len(labels), -(-len(labels) // TICKS))
    axes.set_xticks(ticks, [_wrapped(str(labels[tick])[:40], 14) for tick in ticks])
    axes.set_xlim(-0.5, len(labels) - 0.5)
    return places


def _line(axes: Axes, spread: pd.DataFrame, label: str, color: str, ordered: bool) -> None:
    x = spread.index.to_numpy(float)
    if ordered:
        axes.fill_between(x, spread["min"], spread["max"], color=color, alpha=0.15, linewidth=0)
    else:
        x = x + 0.06 * len(axes.lines)
        axes.vlines(x, spread["min"], spread["max"], color=color, linewidth=1)
    style = "o-" if ordered else "o"
    axes.plot(x, spread["mean"], style, color=color, markersize=3.5, label=label)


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

"""A sweep as a report."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from marchland.analysis.reports.page import Page, number, spoken
from marchland.analysis.reports.receipts import add_districts, add_history
from marchland.analysis.sweeps.sensitivity import ROUNDING
from marchland.analysis.sweeps.tally import BEATS, LEVEL, SHORT, Tally
from marchland.scenarios.data.receipt import counted, listed
from marchland.simulation.recording import BASELINE
from marchland.simulation.rule import Basis

if TYPE_CHECKING:
    from marchland.analysis.sweeps.sweep import Sweep

SHOWN_OUTCOMES = 4
SHOWN_ROWS = 24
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


def sweep_finding(sweep: "Sweep") -> str:
    """What the sweep shows of its first outcome, in a few sentences."""
    # Only the points' table has both the settings and the outcomes as columns.
    outcome = next(name for name in sweep.points if name not in sweep.failures)
    levels, failed = sweep.points[outcome], len(sweep.failures)
    points = counted(len(levels) - failed, "point")
    words = [
        f"{failed:,} of {len(levels):,} points failed and are left out." if failed else "",
        f"Over {points}, the baseline for {outcome} {_span(levels)}.",
    ]
    effects = sweep.effects[sweep.effects["outcome"] == outcome].query("area == 'all'")
    arm = BASELINE
    if effects["difference"].any():
        arm = str(effects["difference"].abs().groupby(effects["arm"]).mean().idxmax())
        change = effects.loc[effects["arm"] == arm, "difference"]
        words.append(f"The effect of {arm!r} on it {_span(change)}.")
    words += [
        _leading_key(sweep.sensitivity, arm, outcome),
        _idle(sweep),
        _leading_arm(sweep.rankings[sweep.rankings["outcome"] == outcome]),
        _combination(sweep.combinations[sweep.combinations["outcome"] == outcome]),
    ]
    return " ".join(filter(None, words))


def _leading_key(indices: pd.DataFrame, arm: str, outcome: str) -> str:
    found = indices[(indices["arm"] == arm) & (indices["outcome"] == outcome)]
    for index in ("total", "mu_star", "first_order"):
        rows = found[found["index"] == index].nlargest(2, "value")
        if len(rows) > 1:
            best, second = rows.iloc[0], rows.iloc[1]
            # A grid of one replicate has exact indices and no intervals.
            clear = best["value"] > second["value"] and not best["low"] <= second["value"]
            key = f"The key {best['key']}" if clear else "No one key clearly"
            return f"{key} moves {'it' if arm == BASELINE else 'that effect'} most."
    return ""


def _idle(sweep: "Sweep") -> str:
    """The keys and arms that move no result at all, which usually means a slip in the scenario."""
    whole = sweep.sensitivity[sweep.sensitivity["index"].isin(["total", "mu_star"])]
    sizes = whole.groupby("key", sort=False)["value"].max()
    acts = sweep.effects.groupby("arm", sort=False)["difference"].any()
    idle = [*sizes.index[sizes < ROUNDING**2], *map(repr, acts.index[~acts])]
    return f"No outcome responds at all to {listed(idle)}." if idle else ""


def _leading_arm(ranks: pd.DataFrame) -> str:
    ranks = ranks.dropna(subset="first")
    if ranks.empty:
        return ""
    among = ranks["among"].iloc[-1]
    ranks = ranks[ranks["among"] == among].sort_values("first", ascending=False)
    if len(ranks) < 2 or ranks["first"].iloc[0] == ranks["first"].iloc[1]:
        return ""
    best = ranks.iloc[0]
    field = "single interventions" if among == "single" else "the interventions"
    return f"Of {field}, {best['arm']!r} ranks first at {best['first']:.0%} of points."


def _combination(rows: pd.DataFrame) -> str:
    if rows.empty:
        return ""
    name = rows["arm"].iloc[0]
    beats = (rows.loc[rows["arm"] == name, "verdict"] == BEATS).mean()
    if not beats:
        return f"At no point does {name!r} clearly beat the sum of its parts."
    return f"{name!r} clearly beats the sum of its parts at {beats:.0%} of points."


def sweep_page(sweep: "Sweep", tally: Tally) -> Page:
    """The whole report."""
    from marchland.analysis.sweeps import plots

    experiment = tally.experiment
    scenario, method = experiment.scenario, experiment.settings.design
    page = Page(scenario.settings.title, sweep.finding, kind="Sweep")
    add_history(page, scenario)
    page.facts("What was swept", _facts(tally))
    page.text("These are what-ifs: they follow from the model's assumptions, listed at the end.")
    if troubled := np.count_nonzero(tally.alarms > 0):
        trouble = " ".join(scenario.alarms.values()) or "a rule raised an alarm."
        page.caution(f"At {troubled:,} points (see alarms in points.csv), {trouble}")
    if len(sweep.failures):
        page.heading("Points that failed")
        lost = " A grid with holes has no sensitivity indices." if method == "grid" else ""
        page.caution(f"The results leave these points out. failures.csv lists them all.{lost}")
        page.table(sweep.failures.head(SHOWN_ROWS))
    for place, outcome in enumerate(experiment.outcomes[:SHOWN_OUTCOMES]):
        page.heading(outcome)
        found = sweep.sensitivity[sweep.sensitivity["outcome"] == outcome]
        keys = _by_influence(found, list(experiment.design.values), DESIGNS[method][1])
        plots.responses(page, tally, sweep.effects, place, keys)
        if method == "grid" and len(keys) > 1 and not place:
            plots.surfaces(page, tally, place, keys[:2])
        if len(found) and len(keys) > 1:
            (plots.morris if method == "morris" else plots.bars)(page, found, keys, READING[method])
        elif len(keys) > 1 and not len(sweep.failures):
            page.text(f"There are no indices: no key moves {outcome}, or the points are too few.")
    if len(experiment.outcomes) > SHOWN_OUTCOMES:
        page.text(f"The CSV files also hold {', '.join(experiment.outcomes[SHOWN_OUTCOMES:])}.")
    if len(sweep.rankings):
        page.heading("Which intervention ranks first")
        better = ", ".join(experiment.settings.maximize)
        page.text(f"Less is taken to be better{f', except of {better}' if better else ''}.")
        plots.rankings(page, sweep.rankings, experiment.arms, SHOWN_OUTCOMES)
    if len(sweep.combinations):
        page.heading("Does a combination beat the sum of its parts?")
        page.table(
            _verdicts(sweep.combinations),
            "Mean effects, and the number of points with each verdict. A verdict needs the 95% "
            "interval of the paired difference to exclude zero, and so two replicates or more.",
        )
        plots.combinations(page, sweep.combinations, experiment.arms, SHOWN_OUTCOMES)
    swept = Basis(
        "assumed",
        "The swept values",
        "They replace any quoted here. Shares of points and indices depend on their ranges.",
    )
    page.basis([swept, *scenario.basis()])
    add_districts(page, scenario)
    return page


def _span(values: pd.Series) -> str:
    low, high = number(values.min()), number(values.max())
    return f"stays at {low}" if low == high else f"runs from {low} to {high}"


def _facts(tally: Tally) -> dict[str, str]:
    settings, run = tally.experiment.settings, tally.experiment.scenario.settings.run
    facts = {
        "Design": f"{len(tally.table):,} points from "
        + ("listed cases" if settings.cases else DESIGNS[settings.design][0]),
        "At each point": f"{counted(run.replicates, 'replicate')} of {counted(run.steps, 'step')}, "
        f"with seed {run.seed}, unless swept",
    }
    for place, case in enumerate(settings.cases[:SHOWN_ROWS]):
        facts[f"Case {place}"] = ", ".join(f"{k} = {v}" for k, v in case.items()) or "as written"
    for place, (key, factor) in enumerate(settings.vary.items(), 1):
        values = ", ".join(map(str, (factor.values or [])[:SHOWN_ROWS]))
        if factor.range:
            values = f"{factor.range[0]:g} to {factor.range[1]:g}{', log scale' * factor.log}"
        facts[f"Key {place}"] = f"{key}: {values}"
    if settings.resample_experts:
        facts["Experts"] = f"{settings.resample_experts:,} panels, drawn with replacement"
    return facts


def _by_influence(found: pd.DataFrame, keys: list[str], index: str) -> list[str]:
    rows = found[found["index"] == index]
    relative = rows["value"] / rows.groupby("arm")["value"].transform("max")
    influence = relative.groupby(rows["key"]).mean().reindex(keys).fillna(0)
    return [keys[place] for place in np.argsort(-influence.to_numpy(float), kind="stable")]


def _verdicts(combinations: pd.DataFrame) -> pd.DataFrame:
    groups = combinations.groupby(["arm", "outcome"], sort=False)
    table = groups[["together", "sum_of_parts"]].mean()
    counts = groups["verdict"].value_counts().unstack(fill_value=0)
    table = table.join(counts.reindex(columns=[BEATS, LEVEL, SHORT], fill_value=0)).reset_index()
    return table.rename(columns=lambda name: spoken(name).capitalize())

"""A sweep as a report."""

import numpy as np
import pandas as pd

from marchland.analysis.reports.page import Page, spoken
from marchland.analysis.reports.receipts import add_districts, add_history
from marchland.analysis.sweeps import plots
from marchland.analysis.sweeps.result import Sweep
from marchland.analysis.sweeps.tally import BEATS, LEVEL, SHORT, Tally
from marchland.scenarios.data.receipt import counted
from marchland.simulation.rule import Basis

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


def sweep_page(sweep: Sweep) -> Page:
    """The whole report."""
    tally, experiment = sweep.tally, sweep.tally.experiment
    scenario, method = experiment.scenario, experiment.settings.design
    page = Page(scenario.settings.title, sweep.finding, kind="Sweep")
    add_history(page, scenario)
    page.facts("What was swept", _facts(tally))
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

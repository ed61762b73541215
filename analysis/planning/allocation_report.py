"""An allocation as a brief."""

from dataclasses import replace

import numpy as np
import pandas as pd

from marchland.analysis.planning.spending import Allocation
from marchland.analysis.reports.page import Page, number, spoken
from marchland.analysis.reports.receipts import add_history
from marchland.analysis.runs.result import in_words, period
from marchland.scenarios.data.receipt import counted
from marchland.simulation.interventions import Place
from marchland.simulation.rule import Basis

ALLOCATED, EVEN, WORST_FIRST = "this plan", "even", "worst first"
SHOWN = 25


def allocation_finding(name: str, comparison: pd.DataFrame, sign: int) -> str:
    """The plan's effect beside its rivals', and whether it clearly does better."""
    rows = comparison.set_index("plan")
    own, outcome = rows.loc[ALLOCATED], spoken(rows["outcome"].iloc[0])
    if not own["districts"]:
        return f"No way was found to {'raise' if sign > 0 else 'lower'} {outcome} with {name!r}."
    ends = sign * rows[["lead_low", "lead_high"]].drop(ALLOCATED)
    # A single replicate has no interval, and is then never called clear.
    ahead, same = ends.index[ends.min(axis=1) > 0], ends.index[(ends == 0).all(axis=1)]
    verdict = "It is not clearly better than either."
    if len(same):
        verdict = f"Nothing better than {same[0]} spending was found, so the plan does the same."
    elif len(ahead):
        verdict = (
            f"It is clearly better than {'both' if len(ahead) > 1 else f'{ahead[0]} spending'}."
        )
    return (
        f"Under the scenario's assumptions, spending {number(own['spent'])} on {name!r} in "
        f"{counted(own['districts'], 'district')} changes {outcome} by {number(own['difference'])} "
        f"on fresh replicates, against {number(rows['difference'][EVEN])} if spread evenly and "
        f"{number(rows['difference'][WORST_FIRST])} if the worst districts come first. {verdict}"
    )


def allocation_page(result: Allocation) -> Page:
    """The whole report."""
    from marchland.analysis.reports.figures import COLORS, GRAY, panels
    from marchland.analysis.reports.maps import DistrictMap

    scenario, spending = result.scenario, result.spending
    districts = result.allocation.set_index("district").loc[list(scenario.setup.world.ids)]
    page = Page(scenario.settings.title, result.finding, kind="Budget allocation")
    outcome, count = spoken(spending.outcome), scenario.settings.run.replicates
    add_history(page, scenario)
    one = Place(districts=["one district"])
    dose = (in_words(replace(each, where=one), scenario.setup.calendar) for each in spending.arm)
    page.facts(
        "What was asked",
        {
            "Aim": f"{'Raise' if spending.sign > 0 else 'Lower'} {outcome} over {period(scenario)}",
            "A dose": " and ".join(dose),
            "Budget": f"{number(spending.budget)}, over {np.count_nonzero(spending.most):,} "
            f"eligible districts, with a dose of at most {spending.most.max():g} in each",
            "Replicates": f"{2 * count:,} to search, and {count:,} fresh ones for every figure "
            "here and for the last choice between the search's plan and the simpler rules",
        },
    )
    page.caution("This is a what-if. The intervention's effect is assumed, not measured.")
    left = spending.budget - districts["spent"].sum()
    if left > 1e-6 * spending.budget:
        page.text(f"{number(left)} of the budget is left over: no further dose was seen to help.")

    page.heading("Where to spend")
    drawing = DistrictMap(scenario.setup.world, scenario.districts.shapes)
    caption = "The baseline, the plan and its mean effect. Gray districts were not eligible."
    with panels(page, caption, 3, height=3.3) as (usual, doses, change):
        drawing.draw(usual, districts["baseline"].to_numpy(), f"Baseline {outcome}")
        drawing.draw(doses, np.where(spending.most > 0, districts["dose"], np.nan), "Dose")
        drawing.draw(change, districts["difference"].to_numpy(), "Change", diverging=True)
    funded = result.allocation[result.allocation["dose"] > 0]
    shown = funded.drop(columns=["district", "latitude", "longitude"]).head(SHOWN)
    if len(funded):
        page.table(
            shown.dropna(axis="columns", how="all").rename(columns=str.capitalize),
            f"Funded districts, {len(shown):,} of {len(funded):,}, with their own {outcome} and "
            "the change there. allocation.csv lists every district.",
        )

    page.heading("Against simpler rules")
    rows = result.comparison
    caption = f"The mean change in {outcome} over all districts, with its 95% interval."
    with panels(page, caption, height=1.7) as (axes,):
        axes.barh(rows["plan"], rows["difference"], 0.6, color=[COLORS[0], GRAY, GRAY])
        axes.hlines(range(len(rows)), rows["low"], rows["high"], color="black")
        axes.invert_yaxis()
    table = rows[["plan", "districts", "spent", "difference", "relative", "lead"]].assign(
        interval=[f"{number(r.lead_low)} to {number(r.lead_high)}" for r in rows.itertuples()]
    )
    table.loc[0, ["lead", "interval"]] = [np.nan, ""]
    table.columns = [
        "Plan",
        "Districts",
        "Spent",
        "Change",
        "Relative",
        "This plan less it",
        "95% interval",
    ]
    page.table(
        table,
        "Even spending gives every eligible district the same dose. Worst first gives full doses "
        "to the districts with the worst baseline. All plans meet the same luck.",
        {"Relative": "+.2%"},
    )
    parts = "Half a dose gives half the push, or the square root of the scale."
    page.basis([Basis("assumed", "Doses", parts), *scenario.basis()])
    return page

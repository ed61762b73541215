"""An allocation as a brief."""

import numpy as np
import pandas as pd

from marchland.analysis.planning.allocation import ALLOCATED, STEADY, Allocation
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import Map
from marchland.analysis.reports.receipts import add_districts, add_history
from marchland.analysis.reports.wording import (
    between,
    number,
    signed,
    signed_percent,
    titled,
)
from marchland.analysis.results.naming import add_basis
from marchland.analysis.runs.result import period
from marchland.analysis.runs.wording import in_words
from marchland.scenarios.data.receipt import counted
from marchland.simulation.rule import Basis

SHOWN = 25
FILES = {
    "allocation.csv": "each district's dose and effect",
    "schedule.csv": "the doses by date",
    "comparison.csv": "the plan beside simpler rules",
}


def allocation_page(result: Allocation) -> Page:
    """The whole report."""
    scenario, spending, own = result.scenario, result.spending, result.comparison.iloc[0]
    page = Page(
        scenario.settings.title,
        result.finding,
        kind="Budget allocation",
        districts=scenario.districts,
    )
    page.highlight("Spent", number(own["spent"]), f"of {number(spending.budget)}")
    page.highlight("Districts", number(own["districts"]), f"of {np.count_nonzero(spending.most):,}")
    change = f"Change in {result.outcome_name}"
    page.highlight(change, signed(own["difference"]), signed_percent(own["relative"]))
    add_history(page, scenario)
    page.caution("This is a what-if. The intervention's effect is assumed, not measured.")
    if (left := spending.budget - own["spent"]) > 1e-6 * spending.budget:
        page.text(f"{number(left)} of the budget is left over: no further dose was seen to help.")
    _places(page, result)
    _rivals(page, result)
    parts = (
        "Half a dose gives half the push, or the square root of the scale. A dose for part of the "
        "dates costs that part of its price."
    )
    add_basis(page, scenario, [Basis("assumed", "Doses", parts), *scenario.basis()])
    _request(page, result)
    add_districts(page, scenario)
    page.files(FILES)
    return page


def _places(page: Page, result: Allocation) -> None:
    page.heading("Where and when to spend")
    spending, outcome, shown = result.spending, result.outcome_name, result.disclosure
    dose = (in_words(part, result.scenario.setup.calendar, shown) for part in result.one_dose)
    page.text(f"One dose {', and '.join(dose)}.")
    if not result.shows_places:
        page.text("The districts are in allocation.csv only, since they show where a group is.")
        return
    districts = result.allocation.set_index("district").loc[list(result.scenario.setup.world.ids)]
    by_phase = {}
    if STEADY in result.plans:
        by_phase = dict(
            zip(map(titled, result.phase_names()), result.plans[ALLOCATED], strict=True)
        )
    figures = pd.DataFrame(
        {
            "Mean dose" if by_phase else "Dose": districts["dose"],
            "Spent": districts["spent"],
            f"Baseline {outcome}": districts["baseline"],
            "Change": districts["difference"],
        }
    )
    phases = pd.DataFrame(by_phase, index=districts.index)
    page.cards({"This plan": figures} | ({"Doses": phases} if by_phase else {}), {"Change": signed})
    funded = result.allocation["district"][result.allocation["dose"] > 0]
    if len(funded):
        totals = figures.iloc[:, 1:] if by_phase else figures
        table = pd.concat([districts["name"].rename("District"), phases, totals], axis="columns")
        page.table(
            table.loc[funded[:SHOWN]],
            f"The doses of {min(len(funded), SHOWN):,} of {counted(len(funded), 'funded district')}"
            f", with their own {outcome} and the change there.",
            {"Change": signed},
            districts=funded[:SHOWN],
        )
    if by_phase:
        page.text("Effects after the run's last step do not count, which favors spending early.")
    doses = np.where(spending.most > 0, districts["dose"], np.nan)
    page.maps(
        f"The plan, its mean effect, and the baseline over {period(result.scenario)}.",
        Map(
            "Where to spend",
            doses,
            unit="Mean dose",
            limit=float(spending.most.max()),
            missing="Not eligible",
        ),
        Map("The plan's effect", districts["difference"], unit=titled(outcome), scale="change"),
        Map("Without it", districts["baseline"], unit=titled(outcome)),
    )


def _rivals(page: Page, result: Allocation) -> None:
    page.heading("Against simpler rules")
    rows = result.comparison
    leads = [between(row.lead_low, row.lead_high) for row in rows.itertuples()]
    table = {
        "Plan": rows["plan"].map(titled),
        "Change": rows["difference"],
        "95% interval": [between(row.low, row.high) for row in rows.itertuples()],
        "Relative": rows["relative"],
        "Districts": rows["districts"],
        "Spent": rows["spent"],
        "This plan less it": [number(np.nan), *leads[1:]],
    }
    steady = " Steady is the best plan found with no choice of timing." * (STEADY in result.plans)
    page.table(
        pd.DataFrame(table),
        f"The mean change in {result.outcome_name} over all districts, on the same random "
        "numbers. Even spending gives every eligible district the same dose. Worst first gives "
        f"full doses to the districts with the worst baseline.{steady}",
        {"Change": signed, "Relative": signed_percent},
        bars=["Change"],
    )


def _request(page: Page, result: Allocation) -> None:
    scenario, spending = result.scenario, result.spending
    count = scenario.settings.run.replicates
    aim = "Raise" if spending.sign > 0 else "Lower"
    page.receipt(
        "What was asked",
        {
            "Aim": f"{aim} {result.outcome_name} over {period(scenario)}",
            "Budget": f"{number(spending.budget)}, with a dose of at most "
            f"{spending.most.max():g} in a district at a time",
            "Phases": "; ".join(result.phase_names()),
            "Replicates": f"{2 * count:,} to choose the plan, and {count:,} fresh ones for every "
            "figure here",
        },
    )

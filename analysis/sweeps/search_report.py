"""A search as a report."""

from dataclasses import replace

from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import Chart, Line
from marchland.analysis.reports.receipts import add_districts, add_history
from marchland.analysis.reports.wording import subject, titled
from marchland.analysis.results.effects import COST
from marchland.analysis.results.naming import Redaction, add_basis
from marchland.analysis.sweeps.search_result import BEST, Search
from marchland.simulation.rule import Basis

SHOWN_POINTS = 10


def search_page(result: Search) -> Page:
    """The whole report."""
    scenario, redacted = result.scenario, Redaction(result.scenario)
    goal = replace(
        result.goal, arm=redacted(result.goal.arm), outcome=redacted(result.goal.outcome)
    )
    points = redacted.table(result.points)
    page = Page(scenario.settings.title, result.finding, kind="Search")
    add_history(page, scenario)
    unused = [] if result.experiment.cost else [COST, "within_budget"]
    page.heading("The best settings, beside the scenario's own")
    shown = result.comparison.drop(columns=["arm", "outcome", "replicates", *unused[:1]])
    page.table(
        shown.rename(columns=titled),
        f"{titled(goal.outcome)} under {goal.arm!r}, on replicates that the search did not use. "
        "The effect is against the baseline. The difference is from the scenario's own settings, "
        "on the same random numbers, with its 95% interval.",
    )
    page.heading("The course of the search")
    ranked = goal.sign * points[goal.outcome].where(points["within_budget"])
    so_far = Line("Best so far", goal.sign * ranked.cummin().ffill())
    page.charts(
        "The first points are spread evenly, and the later ones are chosen from "
        "those before. If the line still moves at its end, raise samples. The search's own "
        "figures flatter the winner, which is why it is scored afresh.",
        Chart(titled(goal.outcome), list(points["point"]), [so_far], x_name="Point", covers=()),
    )
    leading = points.loc[ranked.dropna().sort_values(kind="stable").index[:SHOWN_POINTS]]
    left_out = {"error", "within_budget", *unused} - {goal.outcome}
    page.table(
        leading.drop(columns=list(left_out)).rename(columns=subject),
        "The best points. Where they differ in a key and hardly in the outcome, it matters little.",
    )
    page.files({BEST: "the scenario with the best settings"})
    detail = "They replace any quoted here, and are best only in this model and these ranges."
    add_basis(page, scenario, [Basis("assumed", "The searched values", detail), *scenario.basis()])
    add_districts(page, scenario)
    return page

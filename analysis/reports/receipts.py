"""The boxes in which a report says what a scenario's data are."""

from marchland.analysis.reports.page import Page
from marchland.scenarios.scenario import Scenario


def add_history(page: Page, scenario: Scenario) -> None:
    """The scenario's own caution, and the events that were read."""
    if scenario.settings.note:
        page.caution(scenario.settings.note)
    if scenario.districts.left_out:
        page.caution(scenario.districts.left_out)
    if scenario.history is not None:
        unplaced = scenario.history.receipt.unplaced_sentence
        if unplaced and unplaced not in page.finding:
            page.caution(
                f"{unplaced} A scenario simulates districts, so its totals leave those out. "
                "For province and national totals that include them, use marchland forecast."
            )
        page.receipt("The events", scenario.history.receipt.facts())


def add_districts(page: Page, scenario: Scenario) -> None:
    """The districts, and each table of values by district."""
    page.receipt("The districts", scenario.districts.facts())
    for name, table in scenario.tables.items():
        page.receipt(f"The table {name}", table.facts())

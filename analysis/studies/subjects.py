"""What a study of one rule takes from a scenario."""

from typing import TypeVar

from marchland.analysis.reports.page import Page
from marchland.scenarios.scenario import Scenario
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rule import Rule

Kind = TypeVar("Kind", bound=Rule)


def rule_of(scenario: Scenario, kind: type[Kind], type_name: str) -> Kind:
    """The scenario's fitted rule of one kind."""
    for rule in scenario.setup.rules.values():
        if isinstance(rule, kind):
            return rule
    raise MarchlandError(
        f'The scenario has no rule with type = "{type_name}". Give its rule for events that type.'
    )


def add_receipts(page: Page, scenario: Scenario) -> None:
    """Say what the scenario's data are."""
    assert scenario.history is not None
    if scenario.settings.note:
        page.caution(scenario.settings.note)
    page.facts("The events", scenario.history.receipt.facts() | scenario.districts.facts())
    for name, table in scenario.tables.items():
        page.facts(f"The table {name}", table.facts())

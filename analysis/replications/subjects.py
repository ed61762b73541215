"""What a study of one rule takes from a scenario."""

from typing import TypeVar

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

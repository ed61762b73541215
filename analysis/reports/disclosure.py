"""What a page that may be forwarded says about armed actors.

Many sides in event data are ethnic or religious communities, and a page that places them can get
people hurt. Every page asks here, and leaves out what is withheld: hiding it is not enough.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Self

from marchland.scenarios.data.receipt import counted
from marchland.scenarios.readers.events import Events
from marchland.scenarios.scenario import Scenario
from marchland.simulation.rule import Rule

UNNAMED = "communal or other violence"


def name_test(events: Events | None) -> Callable[[str], bool]:
    """Whether a page may name an actor: on real events, only a government or an organized group.

    With no events, any names are those that the user's own rule gives.
    """
    return (lambda _: True) if events is None or events.invented else events.may_name


def unnamed_note(count: int) -> str:
    """The sentence that accounts for the actors that a page leaves out; empty if there are none."""
    if not count:
        return ""
    return (
        f"Left unnamed and unmapped, as {UNNAMED}: {counted(count, 'actor')}. The data do not "
        "show these to be governments or organized groups, and they may be communities."
    )


@dataclass(frozen=True)
class Disclosure:
    """What pages may show of a scenario's simulated groups.

    Attributes
    ----------
    named
        The groups that may be named, by their place on the engine's group axis.
    unnamed
        How many others there are.
    positions
        Whether simulated positions may be shown.
    withheld
        The fields that would give those positions away if shown by district, such as ``presence``.
    """

    named: dict[int, str]
    unnamed: int
    positions: bool
    withheld: frozenset[str]

    @classmethod
    def of(cls, scenario: Scenario, show_groups: bool = False) -> Self:
        """Decide for a scenario. Its events count as real unless they say they are invented."""
        events = None if scenario.history is None else scenario.history.events
        groups = scenario.setup.groups
        may_name = name_test(events)
        named = {number: name for number, name in enumerate(groups) if may_name(name)}
        positions = show_groups or events is None or events.invented
        withheld = frozenset() if positions else _revealing(scenario.setup.rules.values())
        return cls(named, len(groups) - len(named), positions, withheld)

    @property
    def placed(self) -> dict[int, str]:
        """The groups whose positions may be shown. A place alone can identify an unnamed one."""
        return self.named if self.positions else {}

    def mappable(self, fields: Iterable[str]) -> list[str]:
        """Those of the fields that may be shown by district."""
        return [field for field in fields if field not in self.withheld]

    @property
    def note(self) -> str:
        """What is left out and why, for the reader; empty if nothing is."""
        hidden = (
            "Real groups' simulated positions are not shown, nor is their presence by district. "
            "The option --show-groups adds them for organized groups."
        )
        return f"{unnamed_note(self.unnamed)} {hidden if self.withheld else ''}".strip()


def _revealing(rules: Collection[Rule]) -> frozenset[str]:
    """The groups' fields, and those that a rule or link makes directly from them.

    A model of events is exempt: it rests mostly on past events, and its maps are a run's purpose.
    """
    own = {field.name for rule in rules if rule.groups for field in rule.writes}
    made = set()
    for rule in rules:
        written = {field.name for field in rule.writes}
        if own.intersection(rule.reads) and "events" not in written:
            made |= written | {signal.name.removesuffix(":push") for signal in rule.sends}
    return frozenset(own | made)

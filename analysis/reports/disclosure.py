"""What a page that may be forwarded says about armed actors.

Many sides in event data are ethnic or religious communities, and a page that places them can get
people hurt. Every page asks here, and leaves out what is withheld: hiding it is not enough.
"""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from marchland.scenarios.data.receipt import counted
from marchland.scenarios.readers.events import Events
from marchland.scenarios.scenario import Scenario
from marchland.simulation.agents.population import Kind
from marchland.simulation.interventions import Intervention
from marchland.simulation.rule import Rule, field_names
from marchland.simulation.rules.armed_groups.roster import SPLINTER
from marchland.simulation.rules.armed_groups.rule import ArmedGroups
from marchland.simulation.rules.armed_groups.tallies import Tally

UNNAMED = "communal or other violence"
UNNAMED_ACTOR = "an unnamed actor"
#: Labels for many unrelated people, which name nobody.
_PLAIN = re.compile(r"(Civilians|Rioters|Protesters|Unidentified Armed Group)( \([^)]*\))?")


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
    unnamed
        How many of the groups at the start may not be named.
    positions
        Whether simulated positions may be shown.
    withheld
        The fields that would give those positions away if shown by district, such as ``presence``.
    secret
        The names that no page may show. On real data new groups are among them, since nothing
        shows that they would be organized.
    real
        The kinds of agent that bear real actors' names, as the armed groups do.
    """

    unnamed: int
    positions: bool
    withheld: frozenset[str]
    secret: frozenset[str] = frozenset()
    real: frozenset[str] = frozenset()

    @classmethod
    def of(cls, scenario: Scenario, show_groups: bool = False) -> Self:
        """Decide for a scenario. Its events count as real unless they say they are invented."""
        history, rules = scenario.history, scenario.setup.rules.values()
        log = None if history is None or history.events.invented else history.panel.log
        actors = set(() if log is None else log.actors)
        kinds = {
            field: rule
            for rule in rules
            for field in rule.writes
            if isinstance(field, Kind) and not actors.isdisjoint(field.roster)
        }
        if log is None or not kinds:
            return cls(0, True, frozenset())
        shown = log.nameable | set(filter(_PLAIN.fullmatch, actors))
        names = actors.union(*(kind.roster for kind in kinds))
        secret = frozenset(name for name in names if name.removesuffix(SPLINTER) not in shown)
        fields = {name for rule in kinds.values() for name in _revealing(rule, secret, show_groups)}
        groups = (name for rule in kinds.values() for name in getattr(rule, "groups", ()))
        return cls(
            unnamed=len(secret.intersection(groups)),
            positions=show_groups,
            withheld=_following(fields, rules),
            secret=secret,
            real=frozenset(kind.label for kind in kinds),
        )

    def shows(self, name: str) -> bool:
        """Whether an agent or an actor may be named."""
        return name not in self.secret

    def places(self, kind: str) -> bool:
        """Whether the positions of those agents of a kind that it :meth:`shows` may be drawn."""
        return self.positions or kind not in self.real

    def maps(self, arm: Iterable[Intervention]) -> bool:
        """Whether an arm may be shown by district.

        What changes when one community stops fighting is a map of that community.
        """
        return not any(
            self.secret.intersection(each.names)
            or self.withheld.intersection([each.where.by, each.when and each.when.field])
            for each in arm
        )

    def explains(self, rule: Rule) -> bool:
        """Whether what a rule sends to a district, or says of it, may be shown."""
        written = field_names([rule])
        hidden = bool(written) and written <= self.withheld
        return not (hidden or _passes_on(rule, self.withheld))

    def redacted(self, text: str) -> str:
        """Text of ours, such as an outcome's name, without the names that may not be shown."""
        return _without(self.secret, text)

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
        return f"{unnamed_note(self.unnamed)} {'' if self.positions else hidden}".strip()


@lru_cache(maxsize=1024)  # Every district's card repeats the same few labels.
def _without(secret: frozenset[str], text: str) -> str:
    for name in sorted(filter(text.__contains__, secret), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", UNNAMED_ACTOR, text)
    return text


def _revealing(rule: Rule, secret: frozenset[str], show_groups: bool) -> set[str]:
    """The fields of a rule of real actors that say where they are. Types of violence do not."""
    fields = field_names([rule])
    if isinstance(rule, ArmedGroups) and rule.past is not None:
        roster = rule.past.roster
        for name in rule.tallies:
            actors = {roster.names[actor] for actor in Tally.named(name, roster).actors}
            if not actors or (show_groups and not actors & secret):
                fields.remove(name)
    return fields - {"presence"} if show_groups else fields


def _following(own: set[str], rules: Collection[Rule]) -> frozenset[str]:
    """Some fields, and those that a rule or link makes directly from them."""
    made = set()
    for rule in rules:
        if _passes_on(rule, own):
            made |= field_names([rule])
            made |= {signal.name.removesuffix(":push") for signal in rule.sends}
    return frozenset(own | made)


def _passes_on(rule: Rule, fields: Collection[str]) -> bool:
    """Whether a rule makes something directly from any of these fields.

    A model of events is exempt: it rests mostly on past events, and its maps are a run's purpose.
    """
    return any(name in fields for name in rule.reads) and "events" not in field_names([rule])

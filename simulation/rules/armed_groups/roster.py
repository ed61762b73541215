"""Who can be a side of an event, and what type of violence two sides make."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.panel import EventLog

#: Roles, in the order in which a pair's sides are written.
GOVERNMENT, GROUP, UNIDENTIFIED, CIVILIANS, CROWD, NOBODY = range(6)
TYPES = ("state-based", "non-state", "against civilians", "other")
#: A pair is one integer, with this many bits for each side. The pair of two unknown sides is 0.
SIDE_BITS = 16
PAIR_BITS = 2 * SIDE_BITS
SIDE_MASK, PAIR_MASK = 2**SIDE_BITS - 1, 2**PAIR_BITS - 1
NEW_GROUPS, SPLINTER = 1000, " (splinter)"
ALLIES = ", "  # UCDP joins the names of allies who fight as one side.
MAX_ACTORS = (SIDE_MASK - NEW_GROUPS) // 2


def sides_of(pairs: Array) -> Array:
    """The actors of pairs, shape (2, pair); -1 where a side is unknown."""
    return np.array([pairs >> SIDE_BITS, pairs & SIDE_MASK]) - 1


@dataclass(frozen=True, eq=False)
class Roster:
    """The history's actors, then a splinter of each, then the groups that a run may add.

    Attributes
    ----------
    actors
        The history's, numbered as in its log.
    roles
        Of every actor, and last of -1, which is nobody.
    nameable
        The history's actors that a page may name.
    """

    actors: tuple[str, ...]
    roles: Array
    nameable: frozenset[str]

    @classmethod
    def of(cls, log: EventLog) -> Self:
        """The roster of a history."""
        if len(log.actors) > MAX_ACTORS:
            raise MarchlandError(
                f"The history has {len(log.actors):,} actors, over the limit of {MAX_ACTORS:,}. "
                "Take fewer countries or years."
            )
        roles = list(map(_role, log.actors, log.actor_kinds))
        added = [GROUP] * (len(roles) + NEW_GROUPS)
        return cls(log.actors, np.array([*roles, *added, NOBODY]), log.nameable)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Every actor's name."""
        splinters = (name + SPLINTER for name in self.actors)
        return (*self.actors, *splinters, *(f"New group {n + 1}" for n in range(NEW_GROUPS)))

    @property
    def first_new(self) -> int:
        """The number of the first group that appears in a run."""
        return 2 * len(self.actors)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Every actor's number, by its name."""
        return {name: number for number, name in reversed(list(enumerate(self.names)))}

    def number(self, name: str) -> int:
        """An actor's number. An error offers only names that may be shown."""
        if name not in self.numbers:
            error = unknown("actor", name, [each for each in self.actors if each in self.nameable])
            raise MarchlandError(f"{error} The command groups lists all in locations.csv.")
        return self.numbers[name]

    @cached_property
    def _joint(self) -> dict[str, list[int]]:
        labels: dict[str, list[int]] = {}
        for number, label in enumerate(self.actors):
            for name in label.split(ALLIES) if ALLIES in label else ():
                labels.setdefault(name.strip(), []).append(number)
        return labels

    def involving(self, names: Iterable[str]) -> Array:
        """Which actors are any of these, or a joint label that lists one, and last nobody."""
        found = np.zeros(len(self.roles), bool)
        for name in names:
            found[[self.number(name), *self._joint.get(name, ())]] = True
        return found

    def pairs(self, sides: Array) -> Array:
        """The pairs of sides (2, event), whichever comes first. Infighting keeps both sides."""
        rank = self.roles[sides] << SIDE_BITS | sides + 1
        first, second = rank.min(axis=0) & SIDE_MASK, rank.max(axis=0) & SIDE_MASK
        return first.astype(np.int64) << SIDE_BITS | second

    def types(self, pairs: Array) -> Array:
        """Each pair's position in ``TYPES``, by UCDP's definitions. Riots are ``other``."""
        first, second = self.roles[sides_of(pairs)]
        armed = second <= UNIDENTIFIED
        return np.select([armed & (first == GOVERNMENT), armed, second == CIVILIANS], range(3), 3)


def _role(name: str, kind: str) -> int:
    if kind != "catch_all":
        return GOVERNMENT if kind == "government" else GROUP
    label = name.casefold()
    if label.startswith(("unidentified", "unknown", "xxx")):
        return UNIDENTIFIED
    return CROWD if label.startswith(("rioter", "protest")) else CIVILIANS

"""Events and deaths of one actor, pair or type, as district fields such as ``events:non-state``."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from marchland.simulation.agents.population import Population
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rules.armed_groups.roster import TYPES, Roster, sides_of

COUNTS = ("events", "deaths")
VERSUS = " vs "


def is_tally(name: str) -> bool:
    """Whether a field's name has the form of a tally."""
    count, colon, _ = name.partition(":")
    return bool(colon) and count in COUNTS


@dataclass(frozen=True)
class Tally:
    """A ``count`` over the events of one ``type``, or in which all of some ``actors`` are sides."""

    count: str
    type: int | None
    actors: tuple[int, ...]

    @classmethod
    def named(cls, name: str, roster: Roster) -> Self:
        """Read a name such as ``deaths:A vs B``."""
        count, _, subject = name.partition(":")
        if not is_tally(name):
            raise MarchlandError(f'A tally begins with "events:" or "deaths:", unlike {name!r}.')
        if subject in TYPES:
            return cls(count, TYPES.index(subject), ())
        whole = subject in roster.numbers
        try:
            actors = tuple(map(roster.number, [subject] if whole else subject.split(VERSUS, 1)))
        except MarchlandError as error:
            raise MarchlandError(
                f"{name!r}: {error} After the colon comes an actor, a pair as in A{VERSUS}B, or "
                f"one of the types {', '.join(TYPES)}."
            ) from None
        return cls(count, None, actors)

    def of(self, events: Population, roster: Roster) -> Array:
        """The field, shape (district, replicate). Deaths that are unknown add nothing."""
        chosen, sides = np.ones(len(events), bool), sides_of(events["pair"])
        if self.type is not None:
            chosen = roster.types(events["pair"]) == self.type
        for actor in self.actors:
            chosen &= roster.involving([roster.names[actor]])[sides].any(axis=0)
        return events.total(np.where(chosen, np.nan_to_num(events[self.count]), 0.0))

"""Who met whom, when and where, and the two histories that each actor's projection draws on."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import EventLog
from marchland.simulation.rules.armed_groups.histories import Histories, HistorySums
from marchland.simulation.rules.armed_groups.projection import (
    Projection,
    blend,
    history_balance,
    mean_point,
    severity,
    spread_contrast,
    unwrapped,
    wrapped,
)


@dataclass(frozen=True, kw_only=True, eq=False)
class Encounters:
    """Located events with at least one named actor. Repeated rows are separate events.

    Parameters
    ----------
    time
        Whole days or periods, shape (event,).
    sides
        Positions in ``actors``, shape (event, 2); -1 where a side is no actor.
    points
        Latitude and unwrapped longitude, shape (2, event).
    days_per_tick
        The length of one unit of ``time``.
    deaths, delta
        Each event weighs (1 + deaths) to the power ``delta`` times as much.
    """

    time: Array
    sides: Array
    points: Array
    actors: tuple[str, ...]
    days_per_tick: float = 1.0
    deaths: Array | None = None
    delta: float = 0.0

    def __post_init__(self) -> None:
        same = np.flatnonzero(self.sides[:, 0] == self.sides[:, 1])
        if len(same):
            raise MarchlandError(f"Encounter {same[0] + 1} pairs an actor with itself.")

    @classmethod
    def from_log(cls, log: EventLog, time: Array | None = None, days_per_tick: float = 1.0) -> Self:
        """The encounters of a log, timed in days since 1970 unless ``time`` is given.

        A catch-all such as ``Civilians`` is no actor, and infighting has one side only.
        """
        named = np.array([kind != "catch_all" for kind in log.actor_kinds] + [False])
        sides = np.where(named[log.sides], log.sides, -1).astype(np.int64)
        sides[sides[:, 0] == sides[:, 1], 1] = -1
        kept = (sides.max(axis=1) >= 0) & np.isfinite(log.latitude + log.longitude)
        return cls(
            time=(log.day if time is None else time)[kept].astype(np.int64),
            sides=sides[kept],
            points=np.stack([log.latitude[kept], unwrapped(log.longitude[kept])]),
            actors=log.actors,
            days_per_tick=days_per_tick,
            deaths=log.deaths[kept],
        )

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Array) -> Self:
        """Some of the events, by a mask or by positions that may repeat."""
        return replace(
            self,
            time=self.time[rows],
            sides=self.sides[rows],
            points=self.points[:, rows],
            deaths=None if self.deaths is None else self.deaths[rows],
        )

    @cached_property
    def parts(self) -> tuple[Array, Array, Array]:
        """Each part that an actor took: the event, the actor, and its opponent or -1."""
        event, side = np.nonzero(self.sides >= 0)
        return event, self.sides[event, side], self.sides[event, 1 - side]

    @cached_property
    def own(self) -> Histories:
        """Each actor's own events."""
        event, actor, _ = self.parts
        return self._histories(actor, event, self.time[event])

    @cached_property
    def opponents(self) -> Histories:
        """Each actor's opponents' events, counted once, and known from when the two first met."""
        event, actor, opponent = self.parts
        order = np.lexsort((self.time[event], actor))
        event, actor, opponent = event[order], actor[order], opponent[order]
        edges = np.searchsorted(actor, np.arange(len(self.actors) + 1))
        spans = [slice(*ends) for ends in pairwise(edges)]
        met = np.full(len(self.actors) + 1, np.iinfo(np.int64).max)
        found = []
        for number, span in enumerate(spans):
            named = opponent[span] >= 0
            others, first = np.unique(opponent[span][named], return_index=True)
            if len(others):
                met[others] = self.time[event[span][named][first]]
                parts = np.r_[tuple(spans[other] for other in others)]
                # An event between two opponents is taken from the lower-numbered one only.
                parts = parts[(met[opponent[parts]] == met[-1]) | (actor[parts] < opponent[parts])]
                rows, since = event[parts], np.minimum(met[actor[parts]], met[opponent[parts]])
                known = np.maximum(self.time[rows], since)
                met[others] = met[-1]
                found.append(self._histories(np.full(len(rows), number), rows, known))
        return Histories.joined(found)

    def _histories(self, actor: Array, event: Array, known: Array) -> Histories:
        deaths = np.zeros(len(event)) if self.deaths is None else self.deaths[event]
        size = severity(deaths, self.delta)
        return Histories.merged(actor, known, self.time[event], self.points[:, event], size)


class Projector:
    """Projects given actors at given times, under any parameters.

    Parameters
    ----------
    actor, time
        Who, and the time from which ages are measured, each of shape (query,).
    cutoff
        Only events strictly before this count. By default it is ``time``.
    """

    def __init__(
        self, encounters: Encounters, actor: Array, time: Array, cutoff: Array | None = None
    ) -> None:
        self._encounters = encounters
        self._query = (actor, time, time if cutoff is None else cutoff, encounters.days_per_tick)
        self.own = HistorySums(encounters.own, *self._query)

    @cached_property
    def opponents(self) -> HistorySums:
        """The opponents' histories, which the one-parameter model never needs."""
        return HistorySums(self._encounters.opponents, *self._query)

    @cached_property
    def balance(self) -> Array:
        """The paper's v for each query."""
        return history_balance(self.own.count, self.opponents.count)

    @cached_property
    def contrast(self) -> Array:
        """How much more spread out each actor's events are than its opponents'."""
        return spread_contrast(self.own.moments, self.opponents.moments)

    def share(self, projection: Projection) -> Array:
        """The paper's pi for each query."""
        return projection.opponent_share(self.balance, self.contrast if projection.zeta else 0.0)

    def unwrapped(self, projection: Projection) -> Array:
        """The locations (2, query), with longitudes as in the encounters."""
        own = mean_point(self.own.sums(projection.alpha)[0])
        if not projection.uses_opponents:
            return own
        opponents = mean_point(self.opponents.sums(projection.beta)[0])
        return blend(own, opponents, self.share(projection))

    def locations(self, projection: Projection) -> Array:
        """Latitude and longitude, shape (2, query). NaN for an actor with no past."""
        return wrapped(self.unwrapped(projection))

"""The observed past, as arrays: all that a rule is handed when it is fitted."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.calendar import Calendar

ActorKind = Literal["group", "government", "catch_all"]


@dataclass(frozen=True, kw_only=True, eq=False)
class EventLog:
    """Single events in date order. Arrays have the shape (events,) unless stated.

    Parameters
    ----------
    day
        The date, as ``datetime64[D]``.
    district
        The position on the district axis.
    latitude, longitude
        Degrees; NaN for an event that was placed by its district's name.
    deaths
        NaN where unknown.
    sides
        Positions in ``actors``, shape (events, 2); -1 where a side is not named.
    actors, actor_kinds
        Names in order of first appearance, and what each is. ``Civilians`` is a catch-all.
    nameable
        The actors that a page may name: governments and organized groups. Any other may be an
        ethnic or religious community.
    """

    day: Array
    district: Array
    latitude: Array
    longitude: Array
    deaths: Array
    sides: Array
    actors: tuple[str, ...]
    actor_kinds: tuple[ActorKind, ...]
    nameable: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.day)

    def before(self, day: Array | np.datetime64) -> Self:
        """The events strictly before a day, and only the actors seen by then."""
        count = int(np.searchsorted(self.day, day))
        known = int(self.sides[:count].max(initial=-1)) + 1
        return replace(
            self,
            day=self.day[:count],
            district=self.district[:count],
            latitude=self.latitude[:count],
            longitude=self.longitude[:count],
            deaths=self.deaths[:count],
            sides=self.sides[:count],
            actors=self.actors[:known],
            actor_kinds=self.actor_kinds[:known],
            nameable=self.nameable.intersection(self.actors[:known]),
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Panel:
    """Series by period and district.

    Parameters
    ----------
    calendar
        Its step 0 is the first period.
    series
        Floats of shape (period, district): ``events``, ``deaths`` and any table's columns.
        NaN marks what was not observed.
    log
        The single events, unless the source gave only counts.
    """

    calendar: Calendar
    series: Arrays
    log: EventLog | None = None

    def __len__(self) -> int:
        return len(next(iter(self.series.values())))

    @property
    def future(self) -> Calendar:
        """The calendar of a run that starts here: its step 0 is the last period."""
        return self.calendar.starting_at(len(self) - 1)

    def before(self, period: int) -> Self:
        """Only the periods strictly before ``period``."""
        return replace(
            self,
            series={name: values[:period] for name, values in self.series.items()},
            log=None if self.log is None else self.log.before(self.calendar.first_day(period)),
        )

    def with_series(self, series: Arrays) -> Self:
        """The panel with further series."""
        return replace(self, series={**self.series, **series})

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
        The date, as ``datetime64[D]``. In a panel's log, an event that may lie in any of several
        periods has the last day that it may mean.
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
class Shares:
    """What rows that last several periods give to each but their last. Shapes are (shares,).

    Parameters
    ----------
    period, place
        The cell that has the share.
    ends
        The period in which its row ends. Until then the row was not known.
    values
        The share of each series.
    reported
        For totals whose weeks straddle months, the part of each period's days that lies in weeks
        which end within it, shape (period,).
    """

    period: Array
    place: Array
    ends: Array
    values: Arrays
    reported: Array | None = None

    def cut(self, series: Arrays, period: int) -> tuple[Arrays, Self]:
        """Series that stop before a period as they were known then, and the shares left in them."""
        known = self.ends < period
        lost = ~known & (self.period < period)
        cut, reported = dict(series), self.reported
        for name in self.values.keys() & series.keys():
            cut[name] = counts = series[name].copy()
            np.subtract.at(counts, (self.period[lost], self.place[lost]), self.values[name][lost])
            if reported is not None and 0 < period <= len(reported):
                # The days of the week that is still open are taken to be like the month's others.
                counts[period - 1] = np.round(counts[period - 1] / reported[period - 1])
        if reported is not None and 0 < period <= len(reported):
            reported = np.append(reported[: period - 1], 1.0)
        return cut, replace(
            self,
            period=self.period[known],
            place=self.place[known],
            ends=self.ends[known],
            values={name: values[known] for name, values in self.values.items()},
            reported=reported,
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
    shares
        The parts of the series that come from rows which end in a later period.
    unplaced
        The events that no district holds, if there are any, as a panel of their ``areas``.
    areas
        In a panel of unplaced events, each column's province, or ``""`` for the country.
    """

    calendar: Calendar
    series: Arrays
    log: EventLog | None = None
    shares: Shares | None = None
    unplaced: "Panel | None" = None
    areas: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(next(iter(self.series.values())))

    @property
    def future(self) -> Calendar:
        """The calendar of a run that starts here: its step 0 is the last period."""
        return self.calendar.starting_at(len(self) - 1)

    @property
    def observed(self) -> Array:
        """Which districts have a count of events in any period."""
        return np.asarray(np.isfinite(self.series["events"]).any(axis=0))

    def total(self, name: str) -> Array:
        """A series over all :attr:`observed` districts and the unplaced events, shape (period,)."""
        total = self.series[name][:, self.observed].sum(axis=1)
        return total if self.unplaced is None else total + self.unplaced.total(name)

    def before(self, period: int) -> Self:
        """Only the periods strictly before ``period``, with nothing of rows that end later."""
        series: Arrays = {name: values[:period] for name, values in self.series.items()}
        shares = self.shares
        if shares is not None:
            series, shares = shares.cut(series, period)
        return replace(
            self,
            series=series,
            shares=shares,
            unplaced=None if self.unplaced is None else self.unplaced.before(period),
            log=None if self.log is None else self.log.before(self.calendar.first_day(period)),
        )

    def with_series(self, series: Arrays) -> Self:
        """The panel with further series."""
        return replace(self, series={**self.series, **series})

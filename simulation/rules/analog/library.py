"""The past district-months that a present one is compared with: the paper's T and R."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from hijridate import Gregorian

from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.calendar import DAY, Calendar
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.panel import Panel
from marchland.simulation.rules.analog.equations import change, multiplicand
from marchland.simulation.rules.analog.layout import Layout
from marchland.simulation.world import World

RAMADAN, DHU_AL_HIJJAH = 9, 12
MAX_CELLS = 400_000_000
TOO_SHORT = (
    "The analog rule needs two periods in a row in which every column was observed, and the "
    "history has none. Give a longer history, or tables that cover it."
)


def holy(calendar: Calendar, steps: Array) -> Array:
    """Whether the 15th of each month, or the middle of each week, is in a holy Islamic month."""
    if not calendar.dated:
        return np.zeros(len(steps), dtype=bool)
    days = calendar.first_day(steps) + (14 if calendar.unit == "month" else 3) * DAY
    try:
        months = [Gregorian.fromdate(day).to_hijri().month for day in days.tolist()]
    except OverflowError as error:
        raise MarchlandError(f"The analog rule needs Islamic dates, so the {error}.") from None
    return np.isin(months, (RAMADAN, DHU_AL_HIJJAH))


def observed_vectors(layout: Layout, panel: Panel, world: World, periods: Array) -> Array:
    """Tau in some periods of a panel, shape (period, district, column)."""
    for name in layout.own:
        if name not in panel.series:
            raise unknown("column for the analog rule", name, panel.series)
    if len(periods) * len(world) * len(layout.blocks) > MAX_CELLS:
        raise MarchlandError(
            f"The analog library would hold over {MAX_CELLS:,} numbers. "
            "Use fewer columns, or keep fewer months with window."
        )
    own = np.array([panel.series[name][periods].T for name in layout.own], dtype=float)
    return layout.vectors(panel.calendar, periods, own, world.neighbor_sum(own))


@dataclass(frozen=True, kw_only=True, eq=False)
class Pool:
    """The library rows that some queries may match, in rising order of ``values``.

    Attributes
    ----------
    values
        Each row's change, r.
    multiplies
        Whether r multiplies a count above zero. Otherwise it is the next count itself.
    labels
        Each row's province, district and holy flag, shape (row, 3), which break ties.
    """

    rows: Array
    values: Array
    multiplies: bool
    labels: Array

    def base(self, counts: Array) -> Array:
        """What r is multiplied by (Eq. 8)."""
        return multiplicand(counts) if self.multiplies else np.ones(counts.shape)


@dataclass(frozen=True, kw_only=True, eq=False)
class Library:
    """Observed district-months whose following month was observed too.

    Parameters
    ----------
    vectors
        Tau, shape (row, column).
    before, after
        Each outcome in the row's month and in the next, shape (row,).
    district, period, holy
        Where and when each row is.
    provinces
        A number for each district's province, shape (district,).
    """

    vectors: Array
    before: Arrays
    after: Arrays
    district: Array
    period: Array
    holy: Array
    provinces: Array

    @classmethod
    def from_panel(
        cls, layout: Layout, panel: Panel, world: World, window: int | None = None
    ) -> Self:
        """The usable rows of a panel, or of its last ``window`` periods with a successor."""
        periods = np.arange(len(panel) - 1)[-(window or len(panel)) :]
        if not len(periods):
            raise MarchlandError(TOO_SHORT)
        vectors = observed_vectors(layout, panel, world, periods)
        usable = np.isfinite(vectors).all(axis=-1)
        for name in layout.outcomes:
            counts = panel.series[name]
            if np.any(counts < 0):
                raise MarchlandError(f"The outcome {name!r} has values below zero. Give counts.")
            usable &= np.isfinite(counts[periods + 1])
        row, district = np.nonzero(usable)
        period = periods[row]
        if not len(period):
            raise MarchlandError(TOO_SHORT)
        return cls(
            vectors=vectors[usable],
            before={name: panel.series[name][period, district] for name in layout.outcomes},
            after={name: panel.series[name][period + 1, district] for name in layout.outcomes},
            district=district,
            period=period,
            holy=holy(panel.calendar, periods)[row],
            provinces=np.unique(world.provinces or [""] * len(world), return_inverse=True)[1],
        )

    def __len__(self) -> int:
        return len(self.vectors)

    @cached_property
    def scale(self) -> Array:
        """One over each column's standard deviation, or zero if the column is constant."""
        varies = np.ptp(self.vectors, axis=0) > 0
        return np.divide(1, self.vectors.std(axis=0), out=np.zeros(len(varies)), where=varies)

    def homes(self, districts: Array) -> Array:
        """The province and the district of each query, shape (query, 2)."""
        return np.column_stack([self.provinces[districts], districts]).astype(np.int64)

    def pools(self, outcome: str, match_zeros: bool) -> dict[bool, Pool]:
        """The rows open to districts with (True) and without (False) a count above zero.

        A row that starts at zero stores a count where others store a ratio (Eq. 4). With
        ``match_zeros`` each kind serves only its like, so that no count is used as a multiplier.
        """
        before, after = self.before[outcome], self.after[outcome]
        changes = change(before, after)
        labels = np.column_stack([self.homes(self.district), self.holy])

        def pool(rows: Array, values: Array, multiplies: bool) -> Pool:
            rows = rows[np.argsort(values[rows], kind="stable")]
            return Pool(rows=rows, values=values[rows], multiplies=multiplies, labels=labels[rows])

        everything = np.arange(len(self))
        if not match_zeros:
            return dict.fromkeys((False, True), pool(everything, changes, True))
        alike = {active: np.flatnonzero((before > 0) == active) for active in (False, True)}
        return {
            active: pool(rows, changes, True) if len(rows) else pool(everything, after, False)
            for active, rows in alike.items()
        }

"""Recency-weighted sums over actors' histories.

A power law has no recursion, so summing it afresh for each day takes quadratic time. But
1 / (a^p + c) is the series of (-c)^k a^-q with q = p (k + 1), and a^-q is the integral of
s^q exp(-a s) / Gamma(q) over log s. The trapezoid rule turns that into 64 exponentials, each of
which has a recursion. Weights are right to 1e-9 up to a decay of 4, and to about 1e-4 at 20.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import kernel, reordered
from marchland.simulation.rules.armed_groups.projection import (
    MIN_DECAY,
    OFFSET,
    moments,
    recency_slopes,
    recency_weights,
)

STRIDE = 1 << 21  # Times lie within a million days of 1970, so three of them pack into one key.
DIRECT_TERMS = 5_000_000  # Beyond this many terms, sums go by the recursion of ``Modes``.
MODES = 64
FASTEST_RATE = 120.0
SERIES_TERMS = 6
FLAT_MODES = 32  # Further modes, too slow to tell from the slowest, and so added to it.


@dataclass(frozen=True, eq=False)
class Histories:
    """Entries sorted by actor, then by the time from which they count for that actor.

    Parameters
    ----------
    key
        The actor and that time, packed for searching, shape (entry,).
    time
        When the events took place.
    sums
        The sums of their sizes, and of their latitudes and longitudes times those, (entry, 3).
    moments
        The plain sums of their :func:`moments`, shape (entry, 4).
    """

    key: Array
    time: Array
    sums: Array
    moments: Array

    @classmethod
    def merged(cls, actor: Array, known: Array, time: Array, points: Array, size: Array) -> Self:
        """Histories in which events that always weigh the same share one entry."""
        keys, entry = np.unique(packed(packed(actor, known), time), return_inverse=True)
        plain = moments(points)
        sums = [
            np.stack([np.bincount(entry, row, len(keys)) for row in rows], axis=1, dtype=float)
            for rows in (plain[:3] * size, plain)
        ]
        return cls(keys // STRIDE, keys % STRIDE - STRIDE // 2, *sums)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The histories of successive actors, as one."""
        none = np.empty(0, dtype=np.int64)
        return cls(
            np.concatenate([none, *(part.key for part in parts)]),
            np.concatenate([none, *(part.time for part in parts)]),
            np.concatenate([np.empty((0, 3)), *(part.sums for part in parts)]),
            np.concatenate([np.empty((0, 4)), *(part.moments for part in parts)]),
        )


def packed(first: Array, time: Array) -> Array:
    """One integer that sorts by ``first`` and then by time."""
    return first.astype(np.int64) * STRIDE + (time + STRIDE // 2)


class Modes:
    """The exponentials that cover ages from one tick to ``oldest``.

    Attributes
    ----------
    fading
        What is left of each mode at each age, shape (age, mode).
    """

    def __init__(self, oldest: int, days_per_tick: float) -> None:
        span = np.log(max(oldest, 1) * days_per_tick)
        stride = (span + np.log(FASTEST_RATE) + 3) / (MODES - 1)
        nodes = np.arange(-FLAT_MODES, MODES) * stride - 3
        # This change of variable shortens the long tail of slow rates.
        self._log_rates = nodes - np.exp(-nodes) - span
        self._widths = stride * (1 + np.exp(-nodes))
        spent = np.outer(np.arange(oldest + 1) * days_per_tick, np.exp(self._log_rates[-MODES:]))
        self.fading = np.exp(-np.where(spent < 300, spent, np.inf))  # Tiny floats are slow.

    def amplitudes(self, decay: float) -> Array:
        """Each mode's part in the weights, and its slope in log decay, shape (2, mode)."""
        from scipy.special import digamma, gammaln  # Slow to import, and runs never need it.

        term = np.arange(SERIES_TERMS)[:, None]
        power = decay * (term + 1)
        parts = (-OFFSET) ** term * self._widths * np.exp(power * self._log_rates - gammaln(power))
        both = np.stack([parts, parts * power * (self._log_rates - digamma(power))]).sum(axis=1)
        return np.add.reduceat(both, np.r_[0, FLAT_MODES + 1 : FLAT_MODES + MODES], axis=1)


@reordered
def _weigh_by_modes(
    time: Array,
    sums: Array,
    start: Array,
    stop: Array,
    now: Array,
    fading: Array,
    amplitudes: Array,
) -> Array:
    """The weighted sums and their slopes, shape (2, 3, query). Fastest for queries in order."""
    out, state = np.empty((2, 3, len(now))), np.zeros((3, MODES))
    first = done = clock = -1
    for query in range(len(now)):
        if start[query] != first or stop[query] < done:
            first = done = start[query]
            state[:] = 0.0
        for entry in range(done, stop[query]):
            if entry == first:
                clock = time[entry]
            waited, age = max(time[entry] - clock, 0), max(clock - time[entry], 0)
            clock += waited
            for part in range(3):
                added = sums[entry, part]
                for mode in range(MODES):
                    kept = state[part, mode] * fading[waited, mode]
                    state[part, mode] = kept + added * fading[age, mode]
        done = stop[query]
        age = now[query] - clock if done > first else 0
        total = north = east = total_slope = north_slope = east_slope = 0.0
        for mode in range(MODES):
            weight = amplitudes[0, mode] * fading[age, mode]
            slope = amplitudes[1, mode] * fading[age, mode]
            total += weight * state[0, mode]
            north += weight * state[1, mode]
            east += weight * state[2, mode]
            total_slope += slope * state[0, mode]
            north_slope += slope * state[1, mode]
            east_slope += slope * state[2, mode]
        out[0, 0, query], out[0, 1, query], out[0, 2, query] = total, north, east
        out[1, 0, query], out[1, 1, query] = total_slope, north_slope
        out[1, 2, query] = east_slope
    return out


class HistorySums:
    """What given actors know before given cutoffs. ``moments`` has the shape (4, query)."""

    def __init__(
        self, histories: Histories, actor: Array, time: Array, cutoff: Array, days_per_tick: float
    ) -> None:
        self._histories, self._days_per_tick = histories, days_per_tick
        self._time = np.array(time, np.int64)  # One layout, so that kernels compile once.
        self._start = np.searchsorted(histories.key, actor.astype(np.int64) * STRIDE)
        self._stop = np.searchsorted(histories.key, packed(actor, cutoff))
        running = np.vstack([np.zeros(4), np.cumsum(histories.moments, axis=0)])
        self.moments = (running[self._stop] - running[self._start]).T
        self.count = self.moments[0]
        empty = not (len(time) and len(histories.time))
        self._oldest = 0 if empty else max(int(time.max() - histories.time.min()), 0)
        long = (self._stop - self._start).sum() > DIRECT_TERMS + 10 * len(histories.time)
        self._modes = Modes(self._oldest, days_per_tick) if long else None

    @property
    def latest_time(self) -> Array:
        """The time of each actor's latest event. No history may be empty."""
        return self._histories.time[self._stop - 1]

    def latest(self) -> Array:
        """The sums (3, query) over each actor's latest day. No history may be empty."""
        return self._histories.sums[self._stop - 1].T

    def sums(self, decay: float, later: int = 0) -> Array:
        """Sums of w, w * latitude and w * longitude, and their slopes in log decay: (2, 3, query).

        ``later`` ages every event by that many ticks.
        """
        entries = (self._histories.time, self._histories.sums, self._start, self._stop, self._time)
        if self._modes and decay >= MIN_DECAY and not later:
            return _weigh_by_modes(*entries, self._modes.fading, self._modes.amplitudes(decay))
        age_days = np.maximum(np.arange(self._oldest + 1) + later, 1) * self._days_per_tick
        table = np.column_stack([recency_weights(age_days, decay), recency_slopes(age_days, decay)])
        return _weigh(*entries, table)


@kernel
def _weigh(time: Array, sums: Array, start: Array, stop: Array, now: Array, table: Array) -> Array:
    out = np.empty((2, 3, len(now)))
    for query in range(len(now)):
        total = north = east = total_slope = north_slope = east_slope = 0.0
        for entry in range(start[query], stop[query]):
            age = np.uint64(now[query] - time[entry])
            weight, slope = table[age, 0], table[age, 1]
            count, latitude, longitude = sums[entry, 0], sums[entry, 1], sums[entry, 2]
            total += weight * count
            north += weight * latitude
            east += weight * longitude
            total_slope += slope * count
            north_slope += slope * latitude
            east_slope += slope * longitude
        out[0, 0, query], out[0, 1, query], out[0, 2, query] = total, north, east
        out[1, 0, query], out[1, 1, query] = total_slope, north_slope
        out[1, 2, query] = east_slope
    return out

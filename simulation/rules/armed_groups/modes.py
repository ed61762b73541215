"""Recency weights as a sum of exponentials, for long daily histories.

A power law has no recursion, so summing it afresh for each day takes quadratic time. But
1 / (a^p + c) is the series of (-c)^k a^-q with q = p (k + 1), and a^-q is the integral of
s^q exp(-a s) / Gamma(q) over log s. The trapezoid rule turns that into 64 exponentials, each of
which has a recursion. Weights are right to 1e-9 up to a decay of 4, and to about 1e-4 at 20.
"""

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import reordered
from marchland.simulation.rules.armed_groups.projection import OFFSET

MODES = 64
FASTEST_RATE = 120.0
SERIES_TERMS = 6
FLAT_MODES = 32  # Further modes, too slow to tell from the slowest, and so added to it.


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
def weigh_by_modes(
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

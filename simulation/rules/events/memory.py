"""What the event process remembers: fading means of events, with bursts damped."""

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import inlined, kernel

HALF_LIVES = (0.7, 3.0, 12.0, 48.0)
LAST_MONTH, QUARTER, YEAR, YEARS = range(len(HALF_LIVES))
GAINS = 1 - 0.5 ** (1 / np.array(HALF_LIVES))
BURST_FLOOR, BURST_SLOPE = 3.0, 5.0


@inlined
def damped(events: float, usual: float) -> float:
    """A month's count as it is remembered. Events far beyond the usual number count for less.

    One battle can be logged as twenty events, which foretell less than twenty separate clashes.
    """
    further = max(events - 1, 0.0)
    room = BURST_FLOOR + BURST_SLOPE * usual
    return min(events, 1.0) + further * room / (room + further)


@kernel
def remembered(events: Array, season: Array, last: int) -> Array:
    """The memories after each of the ``last`` periods, shape (memory, district, period).

    ``events`` is (district, period), and ``season`` the reverse. One row follows the half-lives:
    the year's, without damping. Each is a weighted mean of the observed periods only, so that
    neither a gap nor a short history reads as peace.
    """
    districts, periods = events.shape
    rows = len(GAINS) + 1
    memory = np.zeros((rows, districts, last))
    for district in range(districts):
        now, seen = np.zeros(rows), np.zeros(rows)
        for period in range(periods):
            count = events[district, period]
            value = damped(count, now[QUARTER])
            for row in range(rows):
                gain, taken = (GAINS[row], value) if row < len(GAINS) else (GAINS[YEAR], count)
                seen[row] *= 1 - gain
                if not np.isnan(count):
                    seen[row] += gain
                    now[row] += gain / seen[row] * (taken / season[period, district] - now[row])
                if period >= periods - last:
                    memory[row, district, period - periods + last] = now[row]
    return memory


@kernel
def absorbed(memory: Array, events: Array, season: Array) -> Array:
    """The memories (half-life, district, replicate) after one more month of events."""
    following = np.empty_like(memory)
    values = np.empty(events.shape[1])
    for district in range(len(events)):
        counts, usual, scaled = events[district], memory[QUARTER, district], 1 / season[district]
        for lane in range(len(values)):
            values[lane] = damped(counts[lane], usual[lane]) * scaled
        for scale, gain in enumerate(GAINS):
            old, new = memory[scale, district], following[scale, district]
            for lane in range(len(values)):
                new[lane] = old[lane] + gain * (values[lane] - old[lane])
    return following

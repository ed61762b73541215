"""Loops of the event process's equations over districts and replicates."""

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import kernel
from marchland.simulation.rules.events.equations import (
    BACKGROUND,
    CLUSTERING,
    DISPERSION,
    GAINS,
    QUARTER,
    YEAR,
    base_rate,
    damped,
    dispersion,
    faded,
    log_regional_trend,
    regional_path,
)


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
                    now[row] = faded(now[row], taken / season[period, district], gain / seen[row])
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
                new[lane] = faded(old[lane], values[lane], gain)
    return following


@kernel
def base_rates(weights: Array, memory: Array, nearby: Array, share: Array, sources: Array) -> Array:
    """Shape (district, replicate). ``nearby`` is a sum, which ``share`` makes a mean."""
    rates = np.empty(nearby.shape)
    for district in range(len(rates)):
        background, part = sources[BACKGROUND, district], share[district]
        for lane in range(nearby.shape[1]):
            own, near = memory[:, district, lane], part * nearby[district, lane]
            rates[district, lane] = base_rate(weights[:, lane], own, near, background)
    return rates


@kernel
def log_trends(shift: Array, slopes: Array, trends: Array) -> Array:
    """Each district's log regional trend, shape (district, replicate)."""
    logs = np.empty((len(shift), slopes.shape[1]))
    for district in range(len(logs)):
        own, offset = trends[:, district], shift[district]
        for lane in range(logs.shape[1]):
            logs[district, lane] = log_regional_trend(slopes[:, lane], own, offset)
    return logs


@kernel
def follow_paths(factors: Array, spread: Array, shocks: Array, noise: Array) -> None:
    """Multiply ``factors`` in place by each replicate's path. ``shocks`` scales the spread."""
    for district in range(len(factors)):
        own = spread[district]
        for lane in range(factors.shape[1]):
            factors[district, lane] *= regional_path(own * shocks[lane], noise[district, lane])


@kernel
def capped_dispersions(mean: Array, ceiling: float, bursts: Array, coefficients: Array) -> Array:
    """Hold ``mean`` under the ceiling, in place, and give the dispersions that go with it."""
    steady, clustered = np.exp(coefficients[DISPERSION]), np.exp(coefficients[CLUSTERING])
    out = np.empty(mean.shape)
    for district in range(len(mean)):
        for lane in range(mean.shape[1]):
            mean[district, lane] = capped = min(mean[district, lane], ceiling)
            out[district, lane] = dispersion(
                capped, steady[lane], clustered[lane], bursts[district]
            )
    return out

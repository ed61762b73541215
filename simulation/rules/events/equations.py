"""The event process, equation by equation. Each function is of one district and replicate.

A month's events are negative binomial, with the dispersion (6) and the mean

    base rate (3) * regional factor (4) * national factor (5) * season.

The base rate rests on memories: fading means (2) of past events, with bursts damped (1).
"""

from typing import TypeVar

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import inlined

Value = TypeVar("Value", float, Array)

#: The memories' half-lives in months, and the part of each that a new month replaces.
HALF_LIVES = (0.7, 3.0, 12.0, 48.0)
LAST_MONTH, QUARTER, YEAR, YEARS = range(len(HALF_LIVES))
GAINS = 1 - 0.5 ** (1 / np.array(HALF_LIVES))
BURST_FLOOR, BURST_SLOPE = 3.0, 5.0
TREND_KEPT, SHOCK_KEPT = 0.88, 0.8
REGIONAL_DRIFT, SETTLING_HALF_LIFE = 0.15, 12
GROWTH_MONTHS = 6

# Where each coefficient stands.
OWN, NEIGHBORS, GROUPS, BACKGROUND = slice(0, 4), slice(4, 6), 6, 7
WEIGHTS, LEVEL, TRENDS = slice(0, 8), 8, slice(9, 13)
DISPERSION, CLUSTERING, BURSTINESS = 13, 14, 15
NEARBY = NEIGHBORS.start


@inlined
def damped(events: float, usual: float) -> float:
    """(1) A month's count as it is remembered. Events far beyond the usual number count for less.

    One battle can be logged as twenty events, which foretell less than twenty separate clashes.
    """
    further = max(events - 1, 0.0)
    room = BURST_FLOOR + BURST_SLOPE * usual
    return min(events, 1.0) + further * room / (room + further)


@inlined
def faded(memory: float, count: float, gain: float) -> float:
    """(2) A memory after one more month, whose count is damped and divided by its season."""
    return memory + gain * (count - memory)


@inlined
def base_rate(weights: Array, memories: Array, nearby: float, background: float) -> float:
    """(3) A weighted sum of the background, the neighbors' memories and the district's own.

    Where there are armed groups, their weighted presence is added to it.
    """
    rate = weights[BACKGROUND] * background + weights[NEARBY] * nearby
    for scale in range(len(HALF_LIVES)):
        rate += weights[scale] * memories[scale]
    return rate


def trend_kept(month: int) -> float:
    """The part of the history's trends that is left in a month of the run, counted from 1."""
    return TREND_KEPT ** (month - 1)


def regional_drift(month: int) -> float:
    """The standard deviation of a region's log factor. It grows at first, and then settles."""
    return REGIONAL_DRIFT * month**0.5 * 0.5 ** ((month - 1) / SETTLING_HALF_LIFE)


@inlined
def log_regional_factor(slopes: Array, trends: Array, drift: float, noise: float) -> float:
    """(4) The region's two fading trends, and a drift whose factor has a mean of one."""
    return slopes[0] * trends[0] + slopes[1] * trends[1] + drift * (noise - drift / 2)


def log_national_factor(month: int, trend: Array, brake: Array, shock: Array, size: float) -> Array:
    """(5) The country's fading trend, the end of its growth, and shocks with a mean factor of one.

    ``brake`` is the log factor that would stop growth. ``shock`` keeps ``SHOCK_KEPT`` of itself
    each month and gains a standard normal number, and ``size`` scales it.
    """
    leveled = 1 - 0.5 ** (max(month - GROWTH_MONTHS, 0) / SETTLING_HALF_LIFE)
    variance = size**2 * (1 - SHOCK_KEPT ** (2 * month)) / (1 - SHOCK_KEPT**2)
    return trend + leveled * brake + size * shock - variance / 2


@inlined
def dispersion(mean: Value, steady: float, clustered: float, bursts: Value) -> Value:
    """(6) The a in variance = mean + a * mean**2. It is larger where events came in bursts."""
    return bursts * (steady + clustered / (mean + 1e-12))

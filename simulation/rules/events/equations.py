"""The event process, equation by equation. Each function is of one district and replicate.

A month's events are negative binomial, with the dispersion (6) and the mean

    base rate (3) * regional factor (4a, 4b) * national factor (5a, 5b) * season.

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
GROWTH_MONTHS, SETTLING_HALF_LIFE = 6, 12
LEAST_PATH = 0.1
TURN_CHANCE, TURN_SIZE, TURN_MONTHS, TURN_HALF_LIFE = 0.07, 0.45, 6, 6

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


@inlined
def log_regional_trend(slopes: Array, trends: Array, shift: float) -> float:
    """(4a) The region's two fading trends, and the learned ``shift`` of its course."""
    return slopes[0] * trends[0] + slopes[1] * trends[1] + shift


@inlined
def regional_path(spread: float, noise: float) -> float:
    """(4b) A replicate's own factor, with a mean near one, from a standard normal ``noise``.

    The cube is close to a gamma variable (Wilson and Hilferty, 1931). With a wide ``spread``, the
    violence all but ends in some replicates and multiplies in a few.
    """
    root = max(1 + spread * noise / 3, LEAST_PATH)
    return root * root * root / (1 + spread * spread / 3)


def log_national_factor(month: int, trend: Array, brake: Array, shock: Array, size: float) -> Array:
    """(5a) The country's fading trend, the end of its growth, and shocks with a mean factor of one.

    ``brake`` is the log factor that would stop growth. ``shock`` keeps ``SHOCK_KEPT`` of itself
    each month and gains a standard normal number, and ``size`` scales it.
    """
    leveled = 1 - 0.5 ** (max(month - GROWTH_MONTHS, 0) / SETTLING_HALF_LIFE)
    variance = size**2 * (1 - SHOCK_KEPT ** (2 * month)) / (1 - SHOCK_KEPT**2)
    return trend + leveled * brake + size * shock - variance / 2


def log_turn(month: int, uniform: Array, size: Array | float) -> Array:
    """(5b) A war that breaks out in a few replicates, and winds down in as many others.

    The factor has a mean of one. ``size`` scales its logarithm. It builds up over
    ``TURN_MONTHS``, and then leaves the new level to the memories.
    """
    built = min(month, TURN_MONTHS) ** 0.5 * 0.5 ** (max(month - TURN_MONTHS, 0) / TURN_HALF_LIFE)
    step = size * TURN_SIZE * built
    direction = 1.0 * (uniform > 1 - TURN_CHANCE) - (uniform < TURN_CHANCE)
    return direction * step - np.log1p(2 * TURN_CHANCE * (np.cosh(step) - 1))


@inlined
def dispersion(mean: Value, steady: float, clustered: float, bursts: Value) -> Value:
    """(6) The a in variance = mean + a * mean**2. It is larger where events came in bursts."""
    return bursts * (steady + clustered / (mean + 1e-12))

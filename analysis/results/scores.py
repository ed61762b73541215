"""Proper scores and calibration of forecasts given as draws.

``draws`` has the shape of ``observed`` and one more axis, the last. Each function gives one value
an observation, and NaN where the observation is missing.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError


def crps(draws: ArrayLike, observed: ArrayLike) -> Array:
    """The continuous ranked probability score of the draws' own distribution. Lower is better.

    It is E|X - y| - E|X - X'| / 2 (Gneiting and Raftery, 2007), in the outcome's unit.
    """
    error = np.sort(draws, axis=-1) - np.asarray(observed, dtype=float)[..., None]
    count = error.shape[-1]
    spread = error @ (2 * np.arange(count) + 1.0 - count) / count**2
    return np.abs(error).mean(axis=-1) - spread


def brier(draws: ArrayLike, observed: ArrayLike, threshold: float = 1) -> Array:
    """The squared error of the chance of reaching at least ``threshold``. Lower is better."""
    observed = np.asarray(observed, dtype=float)
    chance = (np.asarray(draws) >= threshold).mean(axis=-1)
    return np.where(np.isnan(observed), np.nan, (chance - (observed >= threshold)) ** 2)


def randomized_pit(draws: ArrayLike, observed: ArrayLike, uniform: ArrayLike) -> Array:
    """Where each observation falls in its forecast, from 0 to 1, with ties split by ``uniform``.

    A calibrated forecast of counts gives uniform values (Czado, Gneiting and Held, 2009).
    """
    below, through = _ranks(draws, observed)
    return below + np.asarray(uniform) * (through - below)


def coverage(draws: ArrayLike, observed: ArrayLike, level: float = 0.9) -> Array:
    """The chance that the randomized PIT lies in the central interval of the given level.

    Its mean is ``level`` for a calibrated forecast. Whole-number bounds would cover more.
    """
    below, through = _ranks(draws, observed)
    low, high = (1 - level) / 2, (1 + level) / 2
    tied = through - below
    overlap = np.clip(through, low, high) - np.clip(below, low, high)
    untied = np.array((low <= below) & (below <= high), dtype=float)
    return np.divide(overlap, tied, out=untied, where=tied != 0)


def skill(score: ArrayLike, benchmark: ArrayLike) -> Array:
    """One less the ratio of a mean score to a benchmark's; NaN if the benchmark is perfect."""
    return 1 - np.asarray(score) / np.where(np.asarray(benchmark) > 0, benchmark, np.nan)


def draws_needed(level: float) -> int:
    """The fewest draws that leave one beyond the quantile ``level``."""
    return math.ceil(round(1 / min(level, 1 - level), 6))


def quantiles(draws: ArrayLike, levels: ArrayLike) -> Array:
    """Quantiles that are themselves draws, with ``levels`` first. Too few draws are refused."""
    count = np.shape(draws)[-1]
    level = max(np.atleast_1d(levels), key=draws_needed)
    if count < draws_needed(level):
        raise MarchlandError(
            f"A {level:.0%} level cannot be read from {count} draws. "
            f"Use at least {draws_needed(level)} draws."
        )
    ranks = np.quantile(np.arange(count), np.asarray(levels), method="inverted_cdf")
    return np.moveaxis(np.sort(draws, axis=-1), -1, 0)[ranks]


def _ranks(draws: ArrayLike, observed: ArrayLike) -> tuple[Array, Array]:
    observed = np.asarray(observed, dtype=float)
    missing = np.where(np.isnan(observed), np.nan, 0.0)
    below = (np.asarray(draws) < observed[..., None]).mean(axis=-1)
    through = (np.asarray(draws) <= observed[..., None]).mean(axis=-1)
    return below + missing, through + missing

"""Fitting the event rate: the most probable coefficients under a prior, and their uncertainty."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.rules.events.drivers import Drivers
from marchland.simulation.rules.events.memory import YEAR

# Each coefficient's prior mean and standard deviation. The means come from many conflicts, and
# carry a short history. Weights, the level and the dispersions are logarithms.
PRIOR = {
    "own, last month": (np.log(0.02), 1.0),
    "own, quarter": (np.log(0.03), 0.7),
    "own, year": (np.log(0.73), 0.45),
    "own, years": (np.log(0.35), 0.45),
    "neighbors, quarter": (np.log(0.035), 1.0),
    "neighbors, years": (np.log(0.04), 0.45),
    "groups": (np.log(0.01), 1.0),
    "background": (np.log(0.1), 0.45),
    "level": (0.0, 0.2),
    "region, month to quarter": (0.6, 0.6),
    "region, quarter to year": (1.27, 0.6),
    "country, month to quarter": (0.32, 0.6),
    "country, quarter to year": (-0.07, 0.6),
    "dispersion": (-2.1, 1.5),
    "clustering": (-0.6, 1.5),
    "burstiness": (2.9, 0.3),
}
PRIOR_MEAN, PRIOR_SD = np.array(list(PRIOR.values())).T
OWN, NEIGHBORS, GROUPS, BACKGROUND = slice(0, 4), slice(4, 6), 6, 7
WEIGHTS, LEVEL, TRENDS = slice(0, 8), 8, slice(9, 13)
DISPERSION, CLUSTERING, BURSTINESS = 13, 14, 15

HALF_LIFE = 36
SURPRISE = 3
QUIET, THINNING = 0.1, 16
MAX_ROUNDS, LONGEST_MOVE, CLOSE_ENOUGH = 30, 0.7, 0.01
LEAST_SHOCK, USUAL_SHOCK, GREATEST_SHOCK = 0.1, 0.28, 0.35
SWING_HALF_LIFE, SHOCK_PER_SWING = 6, 0.8


@dataclass(frozen=True, eq=False)
class Cases:
    """District-months on the last axis: each count, beside the drivers of the month before."""

    events: Array
    sources: Array
    trends: Array
    bursts: Array
    season: Array
    stands_for: Array
    weight: Array

    @classmethod
    def of(cls, drivers: Drivers) -> Self:
        """The observed counts after the first event. Of quiet zeros, a few stand for the rest."""
        events, sources = drivers.events[:, 1:], drivers.sources[..., :-1]
        quiet = (events == 0) & (sources[:GROUPS].sum(axis=0) < QUIET)
        district, month = np.ogrid[: events.shape[0], : events.shape[1]]
        used = ~np.isnan(events) & (~quiet | ((5 * district + month) % THINNING == 0))
        at = district, month = np.nonzero(used & sources[YEAR].any(axis=0))
        stands_for = np.where(quiet[at], THINNING, 1)
        # Recent months and active districts count for more, as they do in a forecast's score.
        weight = 0.5 ** ((events.shape[1] - 1 - month) / HALF_LIFE)
        weight *= stands_for * np.minimum(sources[YEAR][at] + 0.05, 1) ** 0.75
        return cls(
            events[at],
            sources[:, district, month],
            drivers.trends[:, district, month],
            -np.log(drivers.kept[at]),
            drivers.season[drivers.months[month + 1], district],
            stands_for,
            weight,
        )

    def law(self, coefficients: Array) -> tuple[Array, Array, Array]:
        """Each case's mean, and the two parts of its dispersion."""
        level = np.exp(coefficients[LEVEL] + coefficients[TRENDS] @ self.trends) * self.season
        mean = np.exp(coefficients[WEIGHTS]) @ self.sources * level
        bursts = np.exp(coefficients[BURSTINESS] * self.bursts)
        steady, clustered = np.exp(coefficients[[DISPERSION, CLUSTERING]])
        return mean, bursts * steady, bursts * clustered / mean

    def slopes(self, coefficients: Array) -> Array:
        """The derivatives of each case's log likelihood, shape (coefficient, case)."""
        from scipy.special import digamma  # Slow to import, and only fitting needs it.

        mean, steady, clustered = self.law(coefficients)
        size, share = 1 / (steady + clustered), clustered / (steady + clustered)
        by_mean = (self.events - mean) * size / (size + mean)
        by_dispersion = size * np.log1p(mean / size) + by_mean
        some = self.events > 0
        by_dispersion[some] -= size[some] * (
            digamma(self.events[some] + size[some]) - digamma(size[some])
        )
        parts = np.exp(coefficients[WEIGHTS, None]) * self.sources
        of_mean = np.vstack([parts / parts.sum(axis=0), np.ones(len(mean)), self.trends])
        of_dispersion = np.stack([1 - share, share, self.bursts])
        return np.vstack(
            [of_mean * (by_mean - by_dispersion * share), of_dispersion * by_dispersion]
        )


def fit_coefficients(cases: Cases) -> tuple[Array, Array]:
    """The posterior's mode and covariance.

    The curvature is the outer product of the slopes (Berndt, Hall, Hall and Hausman, 1974). As
    the cases are weighted, the covariance is the sandwich estimate. Counts are capped at three
    times one more than the prior expects, so that a few outbreaks do not set every district's rate.
    """
    cap = np.floor(SURPRISE * (1 + cases.law(PRIOR_MEAN)[0]))
    cases = replace(cases, events=np.minimum(cases.events, cap))
    coefficients, pace, last = PRIOR_MEAN.copy(), 1.0, np.zeros(len(PRIOR))
    for _ in range(MAX_ROUNDS):
        slopes = cases.slopes(coefficients)
        curvature = (slopes * cases.weight) @ slopes.T + np.diag(PRIOR_SD**-2)
        slope = slopes @ cases.weight - (coefficients - PRIOR_MEAN) / PRIOR_SD**2
        move = np.linalg.solve(curvature, slope)
        longest = np.abs(move).max()
        if longest < CLOSE_ENOUGH:
            break
        pace *= 0.5 if slope @ last < -0.5 * (slope @ move) else 1.0  # The last move overshot.
        last = move * pace / max(longest / LONGEST_MOVE, 1)
        coefficients += last
    scatter = (slopes * cases.weight**2 / cases.stands_for) @ slopes.T + np.diag(PRIOR_SD**-2)
    inverse = np.linalg.inv(curvature)
    return coefficients, inverse @ scatter @ inverse


def fit_shock(drivers: Drivers) -> float:
    """The size of monthly national shocks, as a standard deviation of the log rate.

    A country whose trends have lately been steep, either way, is likely to swing again. Months
    that were not observed count as those of a typical conflict.
    """
    weight = 0.5 ** (np.arange(drivers.events.shape[1])[::-1] / SWING_HALF_LIFE)
    weight *= (1 - 0.5 ** (1 / SWING_HALF_LIFE)) * np.isfinite(drivers.events).any(axis=0)
    swings = np.sum((SHOCK_PER_SWING * drivers.trends[2:, 0]) ** 2, axis=0) + LEAST_SHOCK**2
    variance = weight @ swings + (1 - weight.sum()) * USUAL_SHOCK**2
    return min(float(np.sqrt(variance)), GREATEST_SHOCK)

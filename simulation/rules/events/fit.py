"""Fitting the event rate: the most probable coefficients under a prior, and their uncertainty."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.likelihood import maximize
from marchland.simulation.rules.events.drivers import Drivers
from marchland.simulation.rules.events.equations import (
    BURSTINESS,
    CLUSTERING,
    DISPERSION,
    GROUPS,
    LEVEL,
    TRENDS,
    WEIGHTS,
    YEAR,
    dispersion,
)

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

HALF_LIFE = 36
SURPRISE = 3
QUIET, THINNING = 0.1, 16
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
    district: Array
    month: Array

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
            np.ascontiguousarray(sources[:, district, month]),
            np.ascontiguousarray(drivers.trends[:, district, month]),
            -np.log(drivers.kept[at]),
            drivers.season[drivers.months[month + 1], district],
            stands_for,
            weight,
            district,
            month + 1,
        )

    def mean(self, coefficients: Array) -> Array:
        """Each case's expected events."""
        level = np.exp(coefficients[LEVEL] + coefficients[TRENDS] @ self.trends) * self.season
        return np.exp(coefficients[WEIGHTS]) @ self.sources * level

    def dispersion(self, coefficients: Array, mean: Array) -> Array:
        """Each case's a in variance = mean + a * mean**2."""
        steady, clustered = np.exp(coefficients[[DISPERSION, CLUSTERING]])
        return dispersion(mean, steady, clustered, np.exp(coefficients[BURSTINESS] * self.bursts))

    def log_likelihood(self, coefficients: Array) -> tuple[Array, Array]:
        """Each case's log likelihood up to a constant, and its scores (coefficient, case)."""
        mean = self.mean(coefficients)
        size = 1 / self.dispersion(coefficients, mean)
        value, by_mean, by_dispersion = _log_negative_binomial(self.events, mean, size)
        clustered = 1 / (1 + mean * np.exp(coefficients[DISPERSION] - coefficients[CLUSTERING]))
        by_mean -= by_dispersion * clustered
        weights, scores = np.exp(coefficients[WEIGHTS]), np.empty((len(PRIOR), len(mean)))
        np.multiply(self.sources, by_mean / (weights @ self.sources), out=scores[WEIGHTS])
        scores[WEIGHTS] *= weights[:, None]
        scores[LEVEL] = by_mean
        scores[TRENDS] = by_mean * self.trends
        scores[DISPERSION] = by_dispersion * (1 - clustered)
        scores[CLUSTERING] = by_dispersion * clustered
        scores[BURSTINESS] = by_dispersion * self.bursts
        return value, scores


def _log_negative_binomial(count: Array, mean: Array, size: Array) -> tuple[Array, Array, Array]:
    """The log of P(count) * count!, and its derivatives by log mean and log dispersion."""
    from scipy.special import digamma, gammaln  # Slow to import, and only fitting needs them.

    value = -size * np.log1p(mean / size)
    by_mean = (count - mean) * size / (size + mean)
    by_dispersion = by_mean - value
    some = np.flatnonzero(count)
    count, mean, size = count[some], mean[some], size[some]
    value[some] += gammaln(count + size) - gammaln(size) - count * np.log1p(size / mean)
    by_dispersion[some] -= size * (digamma(count + size) - digamma(size))
    return value, by_mean, by_dispersion


def fit_coefficients(cases: Cases) -> tuple[Array, Array]:
    """The posterior's mode and covariance.

    The curvature is the outer product of the scores (Berndt, Hall, Hall and Hausman, 1974). As
    the cases are weighted, the covariance is the sandwich estimate. Counts are capped at three
    times one more than the prior expects, so that a few outbreaks do not set every district's rate.
    """
    cap = np.floor(SURPRISE * (1 + cases.mean(PRIOR_MEAN)))
    cases = replace(cases, events=np.minimum(cases.events, cap))

    def log_posterior(coefficients: Array) -> tuple[float, Array]:
        values, scores = cases.log_likelihood(coefficients)
        z = (coefficients - PRIOR_MEAN) / PRIOR_SD
        return values @ cases.weight - z @ z / 2, scores @ cases.weight - z / PRIOR_SD

    def information(coefficients: Array, weight: Array = cases.weight) -> Array:
        scores = cases.log_likelihood(coefficients)[1]
        return (scores * weight) @ scores.T + np.diag(PRIOR_SD**-2)

    mode = maximize(log_posterior, information, PRIOR_MEAN, "the event process")
    inverse = np.linalg.inv(information(mode))
    return mode, inverse @ information(mode, cases.weight**2 / cases.stands_for) @ inverse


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

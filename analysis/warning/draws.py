"""Whole paths of weekly deaths from a forecast of each week, and the chance of escalation."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from marchland.analysis.results.scores import randomized_pit
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.kernels.counts import negative_binomial
from marchland.simulation.kernels.streams import Random


@dataclass(frozen=True)
class Escalation:
    """What counts as escalation: deaths over the horizon against as many weeks before it.

    Parameters
    ----------
    rise
        The least growth; 0.5 is half as many again.
    deaths
        The least number of further deaths.
    """

    rise: float = 0.5
    deaths: int = 25

    def __post_init__(self) -> None:
        if not (0 <= self.rise < np.inf and 1 <= self.deaths < np.inf):
            raise MarchlandError(
                "Escalation needs a rise of 0 or more and at least 1 further death, "
                f"not {self.rise} and {self.deaths}."
            )

    def threshold(self, recent: Array) -> Array:
        """The total that is an escalation after ``recent`` deaths."""
        return np.ceil(np.maximum(recent * (1 + self.rise), recent + self.deaths).round(6))


def draw_weeks(
    weight: Array, mean: Array, spread: Array, gaussian: bool, random: Random, label: str
) -> Array:
    """Draws shaped (horizon, draw) from mixtures shaped (horizon, component), week by week."""
    horizon, count = len(weight), len(random.replicates)
    offset, uniform = random.uniform(label, units=horizon, draws=2)
    # Stratified, so that each component gets its fair number of the draws.
    shares = (np.arange(count) + offset) / count
    edges = weight.cumsum(axis=1)[:, :-1] / weight.sum(axis=1, keepdims=True)
    component = np.array([np.searchsorted(*pair) for pair in zip(edges, shares, strict=True)])
    mean, spread = (np.take_along_axis(each, component, axis=1) for each in (mean, spread))
    if gaussian:
        return np.maximum(np.round(mean + spread * ndtri(uniform)), 0)
    return negative_binomial(uniform, mean, spread)


def join_weeks(draws: Array, correlation: Array, random: Random, label: str) -> Array:
    """Reorder each week's draws so that bad weeks come together, by a Gaussian copula.

    Totals over independent weeks would be too certain. No week's distribution changes.
    """
    normal = np.linalg.cholesky(correlation) @ random.normal(label, units=len(draws))
    return np.take_along_axis(np.sort(draws), normal.argsort().argsort(), axis=1)


def error_correlation(draws: Array, observed: Array, random: np.random.Generator) -> Array:
    """The correlation between weeks of the normal scores of past forecasts' errors.

    ``draws`` has the shape (window, horizon, draw). A missing week counts as no evidence.
    """
    ranks = randomized_pit(draws, observed, random.random(observed.shape))
    edge = 0.5 / draws.shape[-1]
    scores = np.nan_to_num(ndtri(np.clip(ranks, edge, 1 - edge)))
    # One imagined independent window keeps the matrix positive definite.
    products = scores.T @ scores + np.eye(observed.shape[1])
    size = np.sqrt(np.diag(products))
    return products / np.outer(size, size)

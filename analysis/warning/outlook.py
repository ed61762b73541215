"""Whole paths of weekly deaths, the chance of escalation in them, and their tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from marchland.analysis.results.scores import quantiles, randomized_pit
from marchland.analysis.warning.series import Weekly
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.kernels.counts import negative_binomial
from marchland.simulation.kernels.streams import Random

BAND = {"low": 0.05, "median": 0.5, "high": 0.95}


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


@dataclass(frozen=True, eq=False)
class Outlook:
    """Paths of deaths that follow ``series``, shaped (place, horizon, draw)."""

    series: Weekly
    paths: Array

    @property
    def weeks(self) -> list[str]:
        """The first day of each week ahead."""
        return self.series.weeks_ahead(self.paths.shape[1])

    def draws(self) -> pd.DataFrame:
        """One row a place, week and draw."""
        index = self._index(week=self.weeks, draw=np.arange(self.paths.shape[2]))
        return index.assign(deaths=self.paths.ravel().astype(np.int64))

    def history(self) -> pd.DataFrame:
        """The observed deaths, one row a place and week."""
        weeks = [self.series.calendar.label(week) for week in range(len(self.series))]
        return self._index(week=weeks).assign(deaths=self.series.deaths.ravel())

    def bands(self) -> pd.DataFrame:
        """Each week's median and 5-95% band."""
        return self._index(week=self.weeks).assign(**_band(self.paths))

    def ranking(self, escalation: Escalation) -> pd.DataFrame:
        """Places by their chance of escalation, with the band of their total deaths."""
        series, totals = self.series, self.paths.sum(axis=1)
        recent = series.deaths[:, -self.paths.shape[1] :].sum(axis=1)
        threshold = escalation.threshold(recent)
        table = self._index().assign(
            **({"name": list(map(series.name, series.places))} if series.names else {}),
            probability=(totals >= threshold[:, None]).mean(axis=1),
            recent=recent.astype(np.int64),
            threshold=threshold.astype(np.int64),
            **_band(totals),
        )
        order = ["probability", "median", "high"]
        table = table.sort_values(order, ascending=False, kind="stable", ignore_index=True)
        table.insert(0, "rank", table.index + 1)
        return table

    def _index(self, **levels: list | Array) -> pd.DataFrame:
        every = {self.series.level: self.series.places, **levels}
        return pd.MultiIndex.from_product(every.values(), names=every).to_frame(index=False)


def _band(draws: Array) -> dict[str, Array]:
    levels = quantiles(draws, list(BAND.values())).astype(np.int64)
    return {name: values.ravel() for name, values in zip(BAND, levels, strict=True)}

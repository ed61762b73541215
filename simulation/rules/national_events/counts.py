"""The national count: Bull and Slavitt's autoregressive Poisson model."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from marchland.simulation.arrays import Array, ordered_sum
from marchland.simulation.errors import MarchlandError, unknown

Form = Literal["log", "raw"]
MAX_LAGS = 120
MAX_ITERATIONS = 200
MAX_HALVINGS = 60
CEILING = 2.0
DIVERGED = 1000.0


@dataclass(frozen=True, kw_only=True, eq=False)
class CountModel:
    """log mean = b0 + sum of b_l f(x_(t-l)), where f is log(1 + x), or x in the raw form.

    Attributes
    ----------
    coefficients
        The intercept, then one for each lag, latest first. The intercept is minus infinity if no
        event was seen.
    dispersion
        Pearson's statistic for each degree of freedom: the variance over the mean.
    means
        The fitted mean of each period, or NaN where the period or its lags were not observed.
    peak
        The largest observed count.
    """

    form: Form
    coefficients: Array
    deviance: float
    dispersion: float
    means: Array
    peak: float

    @property
    def peaceful(self) -> bool:
        """Whether there was no event to learn from, so that the rate is zero."""
        return bool(np.isneginf(self.coefficients[0]))

    def unbounded_mean(self, recent: Array) -> Array:
        """The next mean, after counts shaped (lag, replicate) with the latest first."""
        terms = self.coefficients[1:, None] * _feature(recent, self.form)
        return np.exp(np.minimum(self.coefficients[0] + ordered_sum(terms), 100))

    def diverged(self, mean: Array) -> Array:
        """Which means have run far beyond anything observed."""
        return mean > DIVERGED * self.peak

    def mean(self, recent: Array) -> Array:
        """The next mean. The log form never passes twice the peak; the raw form may diverge."""
        mean = self.unbounded_mean(recent)
        if self.form == "log":
            return np.minimum(mean, CEILING * self.peak)
        if self.diverged(mean).any():
            raise MarchlandError(
                f"The national count exploded: its mean passed {DIVERGED:g} times the largest "
                f'observed count ({self.peak:g}). Raw lags can do that. Use form = "log".'
            )
        return mean


def fit_counts(counts: ArrayLike, lags: int = 5, form: Form = "log") -> CountModel:
    """Fit a series of counts by maximum likelihood. NaN marks a period that was not observed.

    The paper inverts the link and lets the lags include the count that they predict; both are
    misprints. The intercept and the five lags are those of its authors' notebook.
    """
    if form not in ("log", "raw"):
        raise unknown("form", form, ("log", "raw"))
    if not 0 <= lags <= MAX_LAGS:
        raise MarchlandError(f"lags must lie between 0 and {MAX_LAGS}, not {lags!r}.")
    series = np.asarray(counts, dtype=float)
    if series.ndim != 1 or np.any(series < 0) or np.isinf(series).any():
        raise MarchlandError("Give one count a period, each zero or more.")
    windows = sliding_window_view(np.r_[np.full(lags + 1, np.nan), series], lags + 1)[1:, ::-1]
    usable = np.isfinite(windows).all(axis=1)
    if usable.sum() < lags + 2:
        raise MarchlandError(
            f"{lags} lags need {2 * lags + 2} observed periods in a row, and the history has "
            f"{np.isfinite(series).sum()} in all. Give a longer history, or fewer lags."
        )
    observed = series[usable]
    design = np.column_stack([np.ones(len(observed)), _feature(windows[usable, 1:], form)])
    kept = np.r_[True, np.ptp(design[:, 1:], axis=0) > 0]
    coefficients, means = np.r_[-np.inf, np.zeros(lags)], np.where(usable, 0.0, np.nan)
    if observed.any():
        coefficients[kept] = fisher_scoring(design[:, kept], observed)
        means[usable] = np.exp(design @ coefficients)
    pearson = np.sum((observed - means[usable]) ** 2 / np.maximum(means[usable], 1e-300))
    return CountModel(
        form=form,
        coefficients=coefficients,
        deviance=deviance(observed, means[usable]),
        dispersion=float(pearson / (len(observed) - kept.sum())),
        means=means,
        peak=float(np.nanmax(series)),
    )


def fisher_scoring(design: Array, counts: Array, iterations: int = MAX_ITERATIONS) -> Array:
    """Poisson regression with a log link. The first column of ``design`` is the intercept."""
    coefficients = np.r_[np.log(counts.mean()), np.zeros(design.shape[1] - 1)]

    def misfit(trial: Array) -> float:
        return deviance(counts, np.exp(np.minimum(design @ trial, 100)))

    for _ in range(iterations):
        mean, before = np.exp(design @ coefficients), misfit(coefficients)
        # Least squares also serves where lags are collinear, as in a series that alternates.
        change = np.linalg.lstsq(design.T * mean @ design, design.T @ (counts - mean))[0]
        for _ in range(MAX_HALVINGS):
            if misfit(coefficients + change) <= before:
                break
            change /= 2
        coefficients = coefficients + change
        if before - misfit(coefficients) <= 1e-12 * (1 + before):
            break
    return coefficients


def deviance(counts: Array, means: Array) -> float:
    """Twice the Poisson log-likelihood that a perfect fit would gain."""
    seen = counts > 0
    surprise = counts[seen] * np.log(counts[seen] / np.maximum(means[seen], 1e-300))
    return float(2 * (surprise.sum() - (counts - means).sum()))


def _feature(counts: Array, form: Form) -> Array:
    return np.log1p(counts) if form == "log" else counts

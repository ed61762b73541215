"""The national count: Bull and Slavitt's autoregressive Poisson model."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from marchland.simulation.arrays import Array, ordered_sum
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.likelihood import poisson_deviance, poisson_regression

Form = Literal["log", "raw"]
MAX_LAGS = 120
CEILING = 2.0
DIVERGED = 1000.0


def log_mean(coefficients: Array, recent: Array, form: Form) -> Array:
    """The paper's model of time: log mean = b0 + sum over lags l of b_l f(x_(t-l)).

    ``recent`` holds the counts x, shape (lag, replicate), with the latest first.
    """
    return coefficients[0] + ordered_sum(coefficients[1:, None] * _feature(recent, form))


def gamma_mixed(mean: Array, dispersion: float, uniform: Array) -> Array:
    """A gamma draw of the Poisson mean, which makes the variance ``dispersion`` times ``mean``."""
    from scipy.special import gammaincinv  # Slow to import, and Poisson draws never need it.

    scale = dispersion - 1
    return scale * gammaincinv(np.maximum(mean, 1e-12) / scale, uniform) if scale > 1e-6 else mean


def _feature(counts: Array, form: Form) -> Array:
    """The paper's f(x) is x, which can explode. The log form's is log(1 + x)."""
    return np.log1p(counts) if form == "log" else counts


@dataclass(frozen=True, kw_only=True, eq=False)
class CountModel:
    """A fit of :func:`log_mean` to a series of counts.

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
        return np.exp(np.minimum(log_mean(self.coefficients, recent, self.form), 100))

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
    observed, inputs = series[usable], _feature(windows[usable, 1:], form)
    coefficients, means = poisson_regression(inputs, observed), np.full(len(series), np.nan)
    log_means = log_mean(coefficients, windows[usable, 1:].T, form)
    means[usable] = np.exp(log_means)
    pearson = np.sum((observed - means[usable]) ** 2 / np.maximum(means[usable], 1e-300))
    return CountModel(
        form=form,
        coefficients=coefficients,
        deviance=poisson_deviance(observed, log_means),
        dispersion=float(pearson / (len(observed) - 1 - np.count_nonzero(np.ptp(inputs, axis=0)))),
        means=means,
        peak=float(np.nanmax(series)),
    )

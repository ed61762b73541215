"""Checks on Markov chains, and the pooling of repeated fits.

Draws have the shape (..., draw), or (..., chain, draw) where chains are compared. A chain that
never moves gives NaN.
"""

import numpy as np
from numpy.typing import ArrayLike

from marchland.simulation.arrays import Array


def autocorrelation(draws: ArrayLike) -> Array:
    """The correlation of a chain with itself at lags 0, 1, ..., shaped like ``draws``."""
    values = np.asarray(draws, dtype=float)
    length = values.shape[-1]
    spectrum = np.fft.rfft(values - values.mean(axis=-1, keepdims=True), 2 * length)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2)[..., :length]
    moves = np.ptp(values, axis=-1, keepdims=True) > 0
    return covariance / np.where(moves, covariance[..., :1], np.nan)


def effective_sample_size(draws: ArrayLike) -> Array:
    """How many independent draws a chain is worth, by Geyer's (1992) initial monotone sequence."""
    correlation = autocorrelation(draws)
    length = correlation.shape[-1]
    pairs = correlation[..., : length - 1 : 2] + correlation[..., 1::2]
    time = 2 * np.minimum.accumulate(np.maximum(pairs, 0), axis=-1).sum(axis=-1) - 1
    # A chain that alternates can drive the estimated correlation time to zero or below.
    return length / np.maximum(time, 1 / np.log10(max(length, 10)))


def gelman_rubin(chains: ArrayLike) -> Array:
    """The potential scale reduction of chains from dispersed starts. Below 1.1 is good."""
    values = np.asarray(chains, dtype=float)
    length = values.shape[-1]
    within = values.var(axis=-1, ddof=1).mean(axis=-1)
    between = values.mean(axis=-1).var(axis=-1, ddof=1)
    return np.sqrt((length - 1) / length + between / np.where(within > 0, within, np.nan))


def geweke(draws: ArrayLike, first: float = 0.1, last: float = 0.5) -> Array:
    """The difference between a chain's early and late means, in standard errors.

    Each standard error comes from the spectral density at zero, which is the variance times the
    correlation time. A settled chain gives a standard normal number.
    """
    values = np.asarray(draws, dtype=float)
    length = values.shape[-1]
    early, late = values[..., : int(first * length)], values[..., length - int(last * length) :]
    variance = sum(part.var(axis=-1) / effective_sample_size(part) for part in (early, late))
    return (early.mean(axis=-1) - late.mean(axis=-1)) / np.sqrt(variance)


def rubin(means: ArrayLike, deviations: ArrayLike) -> tuple[Array, Array]:
    """Pool estimates shaped (..., fit) by Rubin's rules: their mean and its standard error."""
    estimates = np.asarray(means, dtype=float)
    fits = estimates.shape[-1]
    between = estimates.var(axis=-1, ddof=1) if fits > 1 else 0.0
    total = np.square(deviations).mean(axis=-1) + (1 + 1 / fits) * between
    return estimates.mean(axis=-1), np.sqrt(total)

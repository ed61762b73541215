"""The yearly cycle of a country's events."""

import numpy as np

from marchland.simulation.arrays import Array

MIN_MONTHS = 12
HALF_LIFE = 72
STEADY_COUNT = 10.0  # Months of a year with this many events a month get half the full weight.
CAUTION = 3.0  # Violent months come in runs, so the noise exceeds that of independent months.
_YEAR = np.r_[0.5, np.ones(11), 0.5] / 12
_ANGLE = np.arange(12)[:, None] * np.array([1, 2]) * np.pi / 6
_WAVES = np.stack([np.cos(_ANGLE), np.sin(_ANGLE)], axis=-1)


def fit_season(totals: Array, months: Array) -> Array:
    """A factor for each month of the year, January first, with a mean of one.

    ``totals`` are national counts, NaN where missing, and ``months`` their months of the year.
    A yearly and a half-yearly wave are fitted to the counts over their centered yearly mean. Each
    is shrunk by its own noise, to nothing where the years disagree.
    """
    if len(totals) < len(_YEAR) + MIN_MONTHS:
        return np.ones(12)
    level = np.convolve(totals, _YEAR, "valid")
    inner = np.flatnonzero(level > 0) + len(_YEAR) // 2
    if len(inner) < MIN_MONTHS:
        return np.ones(12)
    level = level[level > 0]
    excess = totals[inner] / level - 1
    weight = 0.5 ** ((inner[-1] - inner) / HALF_LIFE) * level / (level + STEADY_COUNT)
    weight /= weight.sum()
    waves = _WAVES[months[inner]]
    amplitude = 2 * np.einsum("t,twp->wp", weight * excess, waves)
    residual = excess - np.einsum("twp,wp->t", waves, amplitude)
    noise = CAUTION * 4 * np.sum((weight * residual) ** 2)
    power = np.sum(amplitude**2, axis=1, keepdims=True)
    amplitude *= 1 - noise / np.maximum(power, noise + 1e-12)
    factor = np.exp(np.einsum("mwp,wp->m", _WAVES, amplitude))
    return factor / factor.mean()

"""The yearly cycle of a country's events, and each region's departure from it."""

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.rules.events.regions import walked
from marchland.simulation.world import World

MIN_MONTHS = 12
HALF_LIFE = 72
STEADY_COUNT = 10.0  # Months of a year with this many events a month get half the full weight.
CAUTION = 3.0  # Violent months come in runs, so the noise exceeds that of independent months.
# A climate is wider than a front: it reaches as far as a walk of this many moves between districts.
CLIMATE_MOVES = 24
DOUBT = 4.0  # A region with this much evidence in its mean district keeps half of its own wave.
_LENGTH = np.array([31, 28.25, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]) * 12 / 365.25
_YEAR = np.r_[0.5, np.ones(11), 0.5] / 12
_ANGLE = np.arange(12)[:, None] * np.array([1, 2]) * np.pi / 6
_WAVES = np.stack([np.cos(_ANGLE), np.sin(_ANGLE)], axis=-1)


def fit_season(totals: Array, months: Array) -> Array:
    """A factor for each month of the year, January first, with a mean of one.

    ``totals`` are national counts, NaN where missing, and ``months`` their months of the year.
    A yearly and a half-yearly wave are fitted to the daily rate over its centered yearly mean. Each
    is shrunk by its own noise, to nothing where the years disagree. Months' lengths then remain.
    """
    if len(totals) < len(_YEAR) + MIN_MONTHS:
        return np.ones(12)
    level = np.convolve(totals, _YEAR, "valid")
    inner = np.flatnonzero(level > 0) + len(_YEAR) // 2
    if len(inner) < MIN_MONTHS:
        return np.ones(12)
    level = level[level > 0]
    excess = totals[inner] / _LENGTH[months[inner]] / level - 1
    weight = 0.5 ** ((inner[-1] - inner) / HALF_LIFE) * level / (level + STEADY_COUNT)
    weight /= weight.sum()
    waves = _WAVES[months[inner]]
    amplitude = 2 * np.einsum("t,twp->wp", weight * excess, waves)
    residual = excess - np.einsum("twp,wp->t", waves, amplitude)
    noise = CAUTION * 4 * np.sum((weight * residual) ** 2)
    power = np.sum(amplitude**2, axis=1, keepdims=True)
    amplitude *= 1 - noise / np.maximum(power, noise + 1e-12)
    factor = _LENGTH * np.exp(np.einsum("mwp,wp->m", _WAVES, amplitude))
    return factor / factor.mean()


def regional_season(events: Array, months: Array, world: World) -> Array:
    """Factors on the country's season, shape (district, month of the year), each with mean one.

    Snow and rain come to one part of a country and not to another. ``events`` is
    (district, period). A yearly wave is fitted to whether each month had any event, against what
    the district's year and the country's month imply, so one battle makes no season.
    """
    known = ~np.isnan(events)
    if known.any(axis=0).sum() < len(_YEAR) + MIN_MONTHS:
        return np.ones((len(events), 12))
    struck, periods = 1.0 * (events > 0), np.arange(len(months))
    around = np.clip(6.5 - abs(periods[:, None] - periods), 0, 1)
    usual = known * (struck @ around) / np.maximum(known @ around, 1)
    expected = usual * struck.sum(axis=0) / np.maximum(usual.sum(axis=0), 1e-12)
    evidence = (expected * (1 - usual)).sum(axis=1)
    sums = np.column_stack([(struck - expected) @ _WAVES[months, 0], evidence])
    sums = walked(sums, world, CLIMATE_MOVES)
    factor = np.exp(2 * sums[:, :2] / (sums[:, 2:] + DOUBT) @ _WAVES[:, 0].T)
    return factor / factor.mean(axis=1, keepdims=True)

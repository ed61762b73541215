"""Counts by the inverse CDF, so that on the same random number a higher mean never gives less."""

import numpy as np
from numpy.typing import ArrayLike

from marchland.simulation.arrays import Array, frozen
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.kernels.lanes import WIDTH, Lanes, load, splat, store, where

CHUNK = 16_384  # Larger work arrays go back to the system after each use, which is slow.
MAX_WALK = 8192
SMALLEST_MASS = 1e-300
POISSON = 1e-10  # A dispersion too small to tell from none.


def negative_binomial(uniform: ArrayLike, mean: ArrayLike, dispersion: ArrayLike = 0.0) -> Array:
    """The counts at the quantiles ``uniform``, as floats. The arguments broadcast.

    The variance is ``mean + dispersion * mean**2``, so a dispersion of zero gives Poisson counts.
    """
    shape = np.broadcast(uniform, mean, dispersion).shape
    given = [_flat(values, shape) for values in (uniform, mean, dispersion)]
    counts = np.zeros(len(given[0]))
    for first in range(0, len(counts), CHUNK):
        cells, *open_cases = _undecided(*(values[first : first + CHUNK] for values in given))
        counts[first:][cells] = _quantiles(*open_cases)
    return counts.reshape(shape)


def _chance_of_zero(mean: Array, dispersion: Array) -> Array:
    """P(0) = (1 + a m)^(-1 / a), for the mean m and the dispersion a."""
    return np.exp(np.log1p(dispersion * mean) / -dispersion)


@inlined
def _next_mass(mass: Lanes, count: int, first: Lanes, further: Lanes) -> Lanes:
    """P(k + 1) from P(k), where ``first`` is m / (1 + a m) and ``further`` is a m / (1 + a m)."""
    return mass * ((further * count + first) * (1 / (count + 1)))


def _flat(values: ArrayLike, shape: tuple[int, ...]) -> Array:
    values = np.asarray(values, dtype=float)
    return frozen((values if values.shape == shape else np.broadcast_to(values, shape)).ravel())


def _quantiles(uniform: Array, mean: Array, dispersion: Array) -> Array:
    counts = _chance_of_zero(mean, dispersion)
    if _walk(uniform, mean, dispersion, counts):
        from scipy.stats import nbinom  # Slow to import, and only very large counts need it.

        far = counts < 0
        size = 1 / dispersion[far]
        counts[far] = nbinom.ppf(uniform[far], size, size / (size + mean[far]))
    return counts


@kernel
def _undecided(uniform: Array, mean: Array, dispersion: Array) -> tuple[Array, Array, Array, Array]:
    """The cells that may be above zero, and their arguments. P(0) is at least 1 - mean."""
    cells, kept = np.empty(len(mean), np.int64), np.uint64(0)
    for cell in range(len(mean)):
        cells[kept] = cell
        kept += np.uint64(not uniform[cell] <= 1 - mean[cell])
    cells, chosen = cells[:kept], np.empty((3, kept))
    for place in range(len(cells)):
        at = np.uint64(cells[place])
        chosen[0, place], chosen[1, place] = uniform[at], mean[at]
        chosen[2, place] = max(dispersion[at], POISSON)
    return cells, chosen[0], chosen[1], chosen[2]


@kernel
def _walk(uniform: Array, mean: Array, dispersion: Array, values: Array) -> bool:
    """Turn chances of zero into counts, by adding masses until they pass the quantile.

    A count that is out of reach becomes -1, and the result says whether there are any.
    """
    unfinished = False
    for at in range(0, len(values), WIDTH):
        left = len(values) - at
        mass, means = load(values, at, left), load(mean, at, left)
        wanted, excess = load(uniform, at, left), load(dispersion, at, left) * means
        first, further = means / (excess + 1.0), excess / (excess + 1.0)
        lost = where(mass > SMALLEST_MASS, 0.0, wanted)
        wanted, total, count = wanted - lost, mass, splat(0.0)
        for reached in range(0, MAX_WALK, 4):
            if not (total < wanted).any():
                break
            for turn in range(4):
                count = where(total < wanted, count + 1.0, count)
                mass = _next_mass(mass, reached + turn, first, further)
                total = total + mass
        count = where((lost > 0.0) | (total < wanted), -1.0, count)
        unfinished |= bool((count < 0.0).any())
        store(values, at, left, count)
    return unfinished

"""Counts by the inverse CDF, so that a higher mean never gives a lower count on the same luck."""

import numpy as np
from numpy.typing import ArrayLike

from marchland.simulation.arrays import Array, kernel

MAX_WALK = 4096
SMALLEST_LOG_MASS = -700.0


def negative_binomial(uniform: ArrayLike, mean: ArrayLike, dispersion: ArrayLike = 0.0) -> Array:
    """The counts at quantiles ``uniform``, as floats. The arguments broadcast."""
    given = np.broadcast_arrays(*(np.asarray(x, dtype=float) for x in (uniform, mean, dispersion)))
    u, m, a = (np.array(x).ravel() for x in given)
    counts = np.empty(len(u))
    _walk(u, m, a, counts)
    far = counts < 0
    if far.any():
        from scipy.stats import nbinom

        size = 1 / np.maximum(a[far], 1e-9)
        counts[far] = nbinom.ppf(u[far], size, size / (size + m[far]))
    return counts.reshape(given[0].shape)


@kernel
def _walk(uniform: Array, mean: Array, dispersion: Array, counts: Array) -> None:
    for cell in range(len(counts)):
        u, m, a = uniform[cell], mean[cell], dispersion[cell]
        count = 0
        if u > 1 - m:
            log_mass = -np.log1p(a * m) / a if a > 0 else -m
            mass = total = np.exp(log_mass)
            while total < u and count < MAX_WALK:
                mass *= m * (1 + a * count) / ((1 + a * m) * (count + 1))
                total += mass
                count += 1
            if count == MAX_WALK or log_mass < SMALLEST_LOG_MASS:
                count = -1
        counts[cell] = count

"""The distributions that the Gibbs sampler draws from.

The matrices are tiny, so a call to LAPACK would cost more than the arithmetic.
"""

from typing import Any

import numpy as np

from marchland.simulation.arrays import Array, inlined, kernel

CORRELATIONS = np.linspace(-0.998, 0.998, 999)
_LOG_SPREAD = np.log1p(-(CORRELATIONS**2))


@kernel
def normal_above(floor: float, rng: Any) -> float:
    """A standard normal number above ``floor``. Far out, the proposal is Robert's (1995)."""
    while floor < 0.3:
        drawn = rng.standard_normal()
        if drawn > floor:
            return drawn
    rate = (floor + np.sqrt(floor * floor + 4)) / 2
    while True:
        drawn = floor + rng.standard_exponential() / rate
        if not 2 * rng.standard_exponential() < (drawn - rate) ** 2:
            return drawn


@inlined
def _factor(matrix: Array) -> None:
    """Overwrite the upper triangle with U, where U'U is the matrix."""
    size = np.uint64(len(matrix))
    for pivot in range(size):
        root = np.sqrt(matrix[pivot, pivot])
        for column in range(pivot, size):
            matrix[pivot, column] /= root
        for row in range(pivot + np.uint64(1), size):
            ratio, source, target = matrix[pivot, row], matrix[pivot], matrix[row]
            for column in range(row, size):
                target[column] -= ratio * source[column]


@inlined
def _back_substitute(upper: Array, vector: Array) -> None:
    for row in range(len(vector) - 1, -1, -1):
        left = vector[row]
        for column in range(row + 1, len(vector)):
            left -= upper[row, column] * vector[column]
        vector[row] = left / upper[row, row]


@kernel
def gaussian(precision: Array, shift: Array, rng: Any) -> None:
    """Overwrite ``shift`` with a draw from N(precision^-1 shift, precision^-1).

    Only the upper triangle of ``precision`` is read, and it is spoiled.
    """
    _factor(precision)
    for row in range(len(shift)):
        solved = shift[row] / precision[row, row]
        for column in range(row + 1, len(shift)):
            shift[column] -= solved * precision[row, column]
        shift[row] = solved + rng.standard_normal()
    _back_substitute(precision, shift)


@kernel
def precision_of(values: Array, rng: Any) -> Array:
    """The inverse covariance of the rows of ``values``, drawn by Bartlett's decomposition.

    The covariance has an inverse-Wishart(columns + 2, I) prior, whose mean is I.
    """
    count, size = values.shape
    scatter, drawn, vector = np.zeros((size, size)), np.zeros((size, size)), np.empty(size)
    for row in range(size):
        scatter[row, row] = 1.0
        for column in range(size):
            for item in range(count):
                scatter[row, column] += values[item, row] * values[item, column]
    _factor(scatter)
    for part in range(size):
        for row in range(size):
            vector[row] = rng.standard_normal() if row > part else 0.0
        vector[part] = np.sqrt(rng.chisquare(count + size + 2 - part))
        _back_substitute(scatter, vector)
        for row in range(size):
            for column in range(size):
                drawn[row, column] += vector[row] * vector[column]
    return drawn


@kernel
def correlation(count: int, squares: float, products: float, rng: Any) -> float:
    """The correlation of ``count`` pairs of unit normals, on a grid, under the arcsine prior."""
    weights, top = np.empty(len(CORRELATIONS)), -np.inf
    for place, rho in enumerate(CORRELATIONS):
        misfit = (squares - 2 * rho * products) / (1 - rho * rho)
        weights[place] = -((count + 1) * _LOG_SPREAD[place] + misfit) / 2
        top = max(top, weights[place])
    total = 0.0
    for place in range(len(weights)):
        if weights[place] > top - 40:
            total += np.exp(weights[place] - top)
        weights[place] = total
    wanted = rng.random() * total
    for place in range(len(weights)):
        if weights[place] > wanted:
            return CORRELATIONS[place]
    return np.nan

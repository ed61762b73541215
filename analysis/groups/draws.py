"""The distributions that the Gibbs sampler draws from.

The matrices are tiny, so a call to LAPACK would cost more than the arithmetic.
"""

from typing import Any

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import inlined, reordered
from marchland.simulation.kernels.lanes import WIDTH, load, multiply_add, store
from marchland.simulation.kernels.streams import philox

CORRELATIONS = np.linspace(-0.998, 0.998, 999)
_LOG_SPREAD = np.log1p(-(CORRELATIONS**2))


@reordered
def fill_normal(out: Array, rng: Any) -> None:
    """Fill an even number of places with standard normal numbers, by Box and Muller's method.

    Series stand in for the logarithm and the sine, to within 1e-14, so that the loop vectorizes.
    """
    key, half = np.int64(rng.random() * 2.0**53), len(out) // 2
    first, second = out[:half], out[half:]
    for place in range(half):
        a, b, c, d = philox(key, place, 0, 0, 0)
        whole = np.float64(np.int64(a << 20 | b >> 12)) + 0.5
        # Its exponent, rounded so that what is left lies within a factor of root two of one.
        power = np.float64(whole * np.sqrt(2.0)).view(np.int64) >> 52 << 52
        near = np.int64(power).view(np.float64)
        ratio = (whole - near) / (whole + near)
        angle = (np.float64(np.int64(c << 20 | d >> 12)) * 2.0**-52 - 0.5) * (np.pi / 2)
        series, sine = 0.0, 1.0
        for order in range(19, 0, -2):
            series = multiply_add(series, ratio * ratio, 1 / order)
        for order in range(15, 1, -2):
            sine = multiply_add(sine, angle * angle * (-1 / (order * (order - 1))), 1.0)
        log = 2 * ratio * series + ((power >> 52) - 1023 - 52) * np.log(2.0)
        sine *= angle
        cosine = np.sqrt(1 - sine * sine)
        for _ in range(2):  # From a quarter of the circle to all of it.
            sine, cosine = 2 * sine * cosine, cosine * cosine - sine * sine
        first[place], second[place] = np.sqrt(-2 * log) * sine, np.sqrt(-2 * log) * cosine


@reordered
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
    size = len(matrix)
    for row in range(size):
        scale = 0.0
        for at in range(row, size, WIDTH):
            left = load(matrix, row * size + at, size - at)
            for above in range(row):
                known = load(matrix, above * size + at, size - at)
                left = multiply_add(known, -matrix[above, row], left)
            if at == row:
                store(matrix, row * size + at, size - at, left)
                scale = 1 / np.sqrt(matrix[row, row])
            store(matrix, row * size + at, size - at, left * scale)


@inlined
def _back_substitute(upper: Array, vector: Array) -> None:
    for row in range(len(vector) - 1, -1, -1):
        left = vector[row]
        for column in range(row + 1, len(vector)):
            left -= upper[row, column] * vector[column]
        vector[row] = left / upper[row, row]


@reordered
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


@reordered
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


@reordered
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

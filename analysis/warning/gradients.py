"""Integrated gradients (Sundararajan, Taly and Yan, 2017) of any function. Needs only NumPy."""

from collections.abc import Callable
from functools import cache

import numpy as np

from marchland.simulation.arrays import Array

NODES = 64
TOLERANCE = 0.01
MAX_PIECES = 256


def integrated_gradients(
    gradient: Callable[[Array], Array],
    window: Array,
    baseline: Array,
    difference: Array | float | None = None,
) -> Array:
    """Share a function's change from ``baseline`` to ``window`` among its inputs.

    Equation 1 of Macis and colleagues (2024), by Gauss-Legendre quadrature.

    Parameters
    ----------
    gradient
        Takes points shaped (node, week, feature) and gives the function's gradient at each:
        (node, week, feature), or (node, output, week, feature) if it has several outputs.
    window, baseline
        Shape (week, feature). One row of ``baseline`` stands for every week.
    difference
        The function at ``window`` less the function at ``baseline``. If given, the path is cut
        into ever more pieces, up to 256, until the attributions sum to it within 1%.
    """
    nodes, weights = _quadrature()
    change = window - baseline
    pieces = 1
    while True:
        shares = (np.arange(pieces)[:, None] + nodes)[..., None, None] / pieces
        along = sum(np.tensordot(weights, gradient(baseline + s * change), 1) for s in shares)
        attributions = change * along / pieces
        if difference is None or pieces == MAX_PIECES:
            return attributions
        if np.all(shortfall(attributions, difference) <= TOLERANCE):
            return attributions
        pieces *= 2


def shortfall(attributions: Array, difference: Array | float) -> Array:
    """How far attributions are from summing to ``difference``, as a share of it."""
    gap = np.abs(attributions.sum(axis=(-2, -1)) - difference)
    # A difference below the floor is lost in the rounding of single precision.
    return gap / np.maximum(np.abs(difference), 1e-4)


def importances(attributions: Array) -> tuple[Array, Array]:
    """The importance of each feature and of each week, the largest of each being 1.

    ``attributions`` has the shape (..., week, feature). Their sign is ignored.
    """
    size = np.abs(attributions)
    return _relative(size.sum(axis=-2)), _relative(size.sum(axis=-1))


def _relative(totals: Array) -> Array:
    largest = totals.max(axis=-1, keepdims=True)
    return totals / np.where(largest > 0, largest, 1)


@cache
def _quadrature() -> tuple[Array, Array]:
    nodes, weights = np.polynomial.legendre.leggauss(NODES)
    return (nodes + 1) / 2, weights / 2

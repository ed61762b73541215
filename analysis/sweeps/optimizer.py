"""Where to try next, in a search whose every point is costly.

The method is that of Regis and Shoemaker (2005): fit a radial basis function to the points so far,
and minimize it at some distance from them. A far point explores, and a near one refines. SciPy
does both the fitting and the minimizing.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.optimize import differential_evolution
from scipy.spatial.distance import cdist

from marchland.simulation.arrays import Array

#: For each point of a round, its least distance from the others as a share of the widest gap.
DISTANCES = (0.002, 0.04, 0.15, 0.6)
PENALTY = 1000.0
#: The fitted cost is held this share of its spread below the budget, lest rounding break it.
MARGIN = 1e-4


def propose(
    tried: Array,
    objective: Array,
    excess: Array,
    snap: Callable[[Array], Array],
    random: np.random.Generator,
) -> Array:
    """The next round's points, shape (point, key). There are none once all have been tried.

    Parameters
    ----------
    tried
        Distinct points, as shares of each key's range, shape (point, key).
    objective, excess
        What is to be lowered at each, and its cost beyond the budget. NaN marks a failure.
    snap
        Moves points to the nearest that the keys can take.
    """
    height, overrun = _surrogate(tried, objective), _surrogate(tried, excess)
    taken, keys = tried, tried.shape[1]
    anywhere = snap(random.random((200 * keys, keys)))

    def penalized(columns: Array, least: float) -> Array:
        points = snap(columns.T)
        crowding = np.maximum(1 - cdist(points, taken).min(axis=1) / least, 0)
        return height(points) + PENALTY * (10 * crowding + np.maximum(overrun(points) + MARGIN, 0))

    for share in DISTANCES:
        gaps = cdist(anywhere, taken).min(axis=1)
        if not gaps.max():
            break
        found = differential_evolution(
            penalized,
            [(0, 1)] * keys,
            args=(share * gaps.max(),),
            x0=anywhere[gaps.argmax()],
            maxiter=40,
            tol=0,
            atol=1e-9,
            polish=False,
            vectorized=True,
            updating="deferred",
            rng=random,
        )
        taken = np.vstack([taken, snap(found.x[None])])
    return taken[len(tried) :]


def _surrogate(points: Array, values: Array) -> Callable[[Array], Array]:
    """A smooth function through the values, in units of their spread. A failure is the worst."""
    values = np.where(np.isnan(values), np.nanmax(values), values)
    if not (spread := np.ptp(values)):
        return lambda at: np.full(len(at), -1.0)
    columns = [np.ones(len(points)), *points.T]
    for degree in (2, 1):
        terms = [np.prod(each, axis=0) for each in combinations_with_replacement(columns, degree)]
        if len(points) > 1.5 * len(terms) and np.linalg.matrix_rank(terms, 1e-6) == len(terms):
            return RBFInterpolator(
                points, values / spread, kernel="cubic", degree=degree, smoothing=1e-9
            )
    return RBFInterpolator(points, values / spread, kernel="linear", degree=0)

"""The paper's method, step by step. The searches inline these, and add only what makes them fast.

1. Store each past state tau with its :func:`change` r (Eq. 4).
2. Measure the distance to each: E^2 is the sum over columns of :func:`squared_gap`.
3. Keep the nearest, those :func:`tied` with the least E, and of them the highest :func:`tie_rank`.
4. Average their r (Eq. 7), and multiply it by the :func:`multiplicand` (Eq. 8).
"""

from typing import Any

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import inlined
from marchland.simulation.kernels.lanes import Lanes

#: Squared distances within this factor are tied: a relative tolerance of 1e-9 on the distance.
TIED = (1 + 1e-9) ** 2
RANKS = 8


def change(before: Array, after: Array) -> Array:
    """Eq. 4: r = y(t + 1) / y(t), or y(t + 1) where y(t) = 0."""
    return after / multiplicand(before)


def multiplicand(counts: Array) -> Array:
    """Eq. 8: the next count is r y(t), or r where y(t) = 0."""
    return np.where(counts > 0, counts, 1.0)


@inlined
def squared_gap(stored: Lanes, present: float) -> Lanes:
    """One column's (omega (tau_j - tau) / sigma)^2. Both values come scaled by omega / sigma."""
    gap = stored - present
    return gap * gap


@inlined
def tied(distance: Any, least: Any) -> Any:
    """Whether a squared distance is as small as the least, for numbers or for lanes."""
    return distance <= least * TIED


@inlined
def tie_rank(labels: Array, row: int, province: int, district: int) -> int:
    """How strongly a tied row is preferred, from 0 to ``RANKS - 1``.

    Keeping the highest rank narrows to the same province, then the same district, then a holy
    month, and skips any filter that would leave nothing.
    """
    return 4 * (labels[row, 0] == province) + 2 * (labels[row, 1] == district) + labels[row, 2]


def half_up(values: Array) -> Array:
    """Round halves up, also those that a ratio misses by a rounding error."""
    return np.floor(values + (0.5 + 1e-9))

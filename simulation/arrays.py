"""Array types, and sums whose order is fixed."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = Mapping[str, Array]
FEW_TERMS = 6


def frozen(values: Array) -> Array:
    """Mark an array read-only, so that forks and recordings can share it."""
    values.setflags(write=False)
    return values


def ordered_sum(values: Array) -> Array:
    """Sum over the first axis in index order, giving the same bits for any block of replicates."""
    if not len(values):
        return np.zeros(values.shape[1:])
    if 1 < len(values) <= FEW_TERMS and values.dtype == float:  # The same bits, and quicker.
        return reduce(np.add, values)
    return np.cumsum(values, axis=0)[-1]

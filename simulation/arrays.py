"""Array types, and the decorators that compile kernels."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = Mapping[str, Array]
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function once and keep it on disk.

    Fast math stays off: it would reorder sums, and results would then depend on block size.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """Compile a small function into each kernel that calls it, so that loops can vectorize."""
    return cast(Function, numba.njit(cache=True, error_model="numpy", forceinline=True)(function))


def reordered(function: Function) -> Function:
    """Compile a kernel that may reorder its sums into vectors. No replicates may enter them."""
    options = {"cache": True, "nogil": True, "error_model": "numpy"}
    return cast(Function, numba.njit(**options, fastmath={"reassoc", "contract"})(function))


def frozen(values: Array) -> Array:
    """Mark an array read-only, so that forks and recordings can share it."""
    values.setflags(False)  # By keyword, this takes several times as long.
    return values


def ordered_sum(values: Array) -> Array:
    """Sum over the first axis in index order, giving the same bits for any block of replicates."""
    if not len(values):
        return np.zeros(values.shape[1:])
    return np.cumsum(values, axis=0)[-1]

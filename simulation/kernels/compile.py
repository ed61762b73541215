"""The decorators that compile kernels."""

import os
from collections.abc import Callable
from typing import Any, TypeVar, cast
from zlib import crc32

import numba
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function once and keep it on disk.

    Fast math stays off: it would reorder sums, and results would then depend on block size.
    """
    return _compiled(function)


def inlined(function: Function) -> Function:
    """Compile a small function into each kernel that calls it, so that loops can vectorize."""
    return _compiled(function, forceinline=True)


def reordered(function: Function) -> Function:
    """Compile a kernel that may reorder its sums into vectors. No replicates may enter them."""
    return _compiled(function, fastmath={"reassoc", "contract"})


def _compiled(function: Function, **options: Any) -> Function:
    # Numba's cache notices a change only in a kernel's own file, and would go on running old
    # copies of the kernels that it imports. So their files' dates go into its name in the cache.
    imported = [
        (each.py_func.__qualname__, os.stat(each.py_func.__code__.co_filename).st_mtime)  # noqa: PTH116
        for each in function.__globals__.values()
        if is_jitted(each) and each.py_func.__module__ != function.__module__
    ]
    function.__qualname__ += f"_{crc32(repr(imported).encode()):x}"
    return cast(
        Function, numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)
    )

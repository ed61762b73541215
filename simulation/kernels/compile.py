"""The decorators that compile kernels. With ``NUMBA_DISABLE_JIT=1`` they run as plain Python."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from inspect import isfunction
from typing import Any, TypeVar, cast
from zlib import crc32

import numba
import numpy as np
from numba.core import event
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])


class _FirstCompilation(event.Listener):
    """Logs one line when a kernel is not found on disk, since compiling takes some seconds."""

    logged = False

    def on_start(self, started: event.Event) -> None:
        if not self.logged and started.data["dispatcher"].__module__.startswith("marchland."):
            self.logged = True
            logging.getLogger(__name__).info("Compiling for this computer. Later runs skip this.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _FirstCompilation())


def kernel(function: Function) -> Function:
    """Compile a function once, and keep it on disk if there is anywhere to write.

    Fast math stays off: it would reorder sums, and results would then depend on block size.
    """
    return _compiled(function)


def inlined(function: Function) -> Function:
    """Compile a small function into each kernel that calls it, so that loops can vectorize."""
    return _compiled(function, forceinline=True)


def fused(function: Function) -> Function:
    """Compile a kernel in which plain numbers round ``a * b + c`` once, as lanes do."""
    return _compiled(function, fastmath={"contract"})


def reordered(function: Function) -> Function:
    """Compile a kernel that may reorder its sums into vectors. No replicates may enter them."""
    return _compiled(function, fastmath={"reassoc", "contract"})


def _compiled(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(**options)(function)
    if not is_jitted(compiled):
        # Compiled code does not warn of overflow, or of 0 / 0 in lanes that are left over.
        return function if "forceinline" in options else np.errstate(all="ignore")(function)
    # Numba's cache notices a change only in a kernel's own file, and would go on running old
    # copies of the code that it imports. So their files' dates go into its name in the cache.
    function.__qualname__ += f"_{crc32(repr(_imported_code(function)).encode()):x}"
    with suppress(RuntimeError):  # Neither the installation nor the home can be written to.
        compiled.enable_caching()
    return cast(Function, compiled)


def _imported_code(function: Callable[..., Any]) -> list[tuple[str, float]]:
    """The kernels and lane operations that a function's file imports, with their files' dates."""
    imported: list[Any] = [
        getattr(each, "py_func", each)
        for each in function.__globals__.values()
        if is_jitted(each) or (isfunction(each) and each.__module__ == f"{__package__}.lanes")
    ]
    return [
        (each.__qualname__, os.stat(each.__code__.co_filename).st_mtime)  # noqa: PTH116
        for each in imported
        if each.__module__ != function.__module__
    ]

"""The decorators that compile kernels. With ``NUMBA_DISABLE_JIT=1`` they run as plain Python."""

import gc
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from inspect import isfunction, unwrap
from typing import Any, TypeVar, cast
from zlib import crc32

import numba
import numpy as np
from numba.core import event
from numba.extending import is_jitted, overload

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS: Any = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _FirstCompilation(event.Listener):
    """Logs one line when a kernel is not found on disk, since compiling takes some seconds."""

    logged = False

    def on_start(self, started: event.Event) -> None:
        compiled = started.data["dispatcher"]
        if not self.logged and compiled.__module__.startswith("marchland."):
            self.logged = True
            message = "Compiling for this computer. Later runs skip this."
            logging.getLogger(__name__).info(message, extra={"kernel": compiled})

    def on_end(self, ended: event.Event) -> None:
        pass


class _PausedCollection(event.Listener):
    """Pauses garbage collection while Numba compiles.

    The compiler makes millions of objects, and searching them for cycles takes a tenth of its time.
    """

    depth, was_collecting = 0, False

    def on_start(self, started: event.Event) -> None:
        self.depth += 1
        if self.depth == 1:
            self.was_collecting = gc.isenabled()
            gc.disable()

    def on_end(self, ended: event.Event) -> None:
        self.depth -= 1
        if self.depth == 0 and self.was_collecting:
            gc.enable()


event.register("numba:compile", _FirstCompilation())
event.register("numba:compile", _PausedCollection())


def kernel(function: Function) -> Function:
    """Compile a function once, and keep it on disk if there is anywhere to write.

    Fast math stays off: it would reorder sums, and results would then depend on block size.
    """
    return _compiled(function)


def inlined(function: Function) -> Function:
    """Compile a small function into each kernel that calls it, so that loops can vectorize.

    It may neither make nor return an array. It counts no references, which would slow a hot loop.
    """
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    alone: Any = _compiled(function)

    @wraps(function)
    def from_python(*arguments: Any, **named: Any) -> Any:
        return alone(*arguments, **named)

    # A kernel gets a copy that Python cannot call, which compiles in half the time.
    options = _OPTIONS | {"forceinline": True, "_nrt": False}
    overload(from_python, jit_options=options, strict=False)(lambda *_, **__: function)
    return cast(Function, from_python)


def fused(function: Function) -> Function:
    """Compile a kernel in which plain numbers round ``a * b + c`` once, as lanes do."""
    return _compiled(function, fastmath={"contract"})


def reordered(function: Function) -> Function:
    """Compile a kernel that may reorder its sums into vectors. No replicates may enter them."""
    return _compiled(function, fastmath={"reassoc", "contract"})


def _compiled(function: Function, **options: Any) -> Function:
    compiled: Any = numba.njit(**_OPTIONS, **options)(function)
    if not is_jitted(compiled):
        # Compiled code does not warn of overflow, or of 0 / 0 in lanes that are left over.
        return np.errstate(all="ignore")(function)
    # Numba's cache would go on running old copies of the code that a kernel imports. It also lists
    # a new version before writing it over the old. So files' dates go into the name in the cache.
    function.__qualname__ += f"_{crc32(repr(_file_dates(function)).encode()):x}"
    with suppress(RuntimeError):  # Neither the installation nor the home can be written to.
        compiled.enable_caching()
    return cast(Function, compiled)


def _file_dates(function: Callable[..., Any]) -> list[tuple[str, float]]:
    """The dates of a function's file, and of the compiled code and lanes that the file imports."""
    imported = [
        unwrap(each)
        for each in function.__globals__.values()
        if is_jitted(each) or (isfunction(each) and _is_for_kernels(each))
    ]
    return [
        (each.__qualname__, os.stat(each.__code__.co_filename).st_mtime)  # noqa: PTH116
        for each in (function, *imported)
        if each is function or each.__module__ != function.__module__
    ]


def _is_for_kernels(function: Any) -> bool:
    """Whether a Python function was made by :func:`inlined`, or is an operation on lanes."""
    made_here = function.__code__.co_filename == __file__ and hasattr(function, "__wrapped__")
    return made_here or function.__module__ == f"{__package__}.lanes"

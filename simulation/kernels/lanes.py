"""Explicit vectors of floats for Numba kernels.

The compiler will not vectorize a loop that holds a sparse sum. Here a value is ``WIDTH`` floats
that stay in registers and support ``+ - * /`` with one another and with numbers. Every lane gets
the same operations, so results do not depend on where a block of replicates begins or ends.
These functions work only inside kernels, on contiguous float64 arrays indexed as if flat.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import models, overload, register_model

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import inlined, kernel

WIDTH = 32
# Untyped, since callers leave out the first argument, which Numba supplies.
intrinsic: Any = extending.intrinsic
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEX = ir.IntType(32)
_UNIT = float(np.log(2) / 2)
# Adding this rounds to a whole k and leaves the exponent bits of 2^(k - 1) in the lowest places.
_ROUNDER = 1.5 * 2**52 + 1022


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _Lanes()


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, _VECTOR)


def _repeat(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, WIDTH)(ir.Undefined)
    first = builder.insert_element(empty, value, _INDEX(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INDEX, WIDTH)(None))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def _emitter(kinds: tuple, emit: Callable[..., Any], result: Any = _LANES) -> tuple:
    """The signature and code of an operation whose arguments are lanes or plain numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            value
            if kind == _LANES
            else _repeat(builder, context.cast(builder, value, kind, types.float64))
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return result(*kinds), generate


def _pointer(builder: Any, address: Any, count: Any) -> tuple[Any, Any]:
    """A vector's address as a pointer, and the mask of its first ``count`` lanes."""
    count = builder.trunc(_call(builder, "smin.i64", count.type, count, count.type(WIDTH)), _INDEX)
    places = ir.VectorType(_INDEX, WIDTH)(list(range(WIDTH)))
    mask = builder.icmp_signed("<", places, _repeat(builder, count))
    return builder.inttoptr(address, _VECTOR.as_pointer()), mask


@intrinsic
def address(_: Any, array: Any, at: Any) -> Any:
    """Where ``array[at]`` lies in memory. The caller keeps the array alive."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.ptrtoint(builder.gep(data, [arguments[1]]), ir.IntType(64))

    floats = isinstance(array, types.Array) and array.dtype == types.float64 and array.layout == "C"
    return (types.int64(array, types.int64), generate) if floats else None


@intrinsic
def load_from(_: Any, place: Any, count: Any) -> Any:
    """:func:`load` from an :func:`address`, so that one loop can read several arrays."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, mask = _pointer(builder, *arguments)
        name = f"masked.load.v{WIDTH}f64.p0"
        return _call(builder, name, _VECTOR, pointer, _INDEX(8), mask, _VECTOR(None))

    return _LANES(types.int64, types.int64), generate


@intrinsic
def _store_to(_: Any, place: Any, count: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, mask = _pointer(builder, *arguments[:2])
        name = f"masked.store.v{WIDTH}f64.p0"
        _call(builder, name, ir.VoidType(), arguments[2], pointer, _INDEX(8), mask)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, _LANES), generate


@inlined
def load(array: Array, at: int, count: int) -> Any:
    """``array[at:at + min(count, WIDTH)]``, with zeros in the lanes that are left over."""
    return load_from(address(array, at), count)


@inlined
def store(array: Array, at: int, count: int, value: Any) -> None:
    """Write the first ``min(count, WIDTH)`` lanes to ``array[at:]``."""
    _store_to(address(array, at), count, value)


@intrinsic
def prefetch(_: Any, place: Any) -> Any:
    """Start moving the vector at an :func:`address` into cache. A wrong address is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for line in range(0, 8 * WIDTH, 64):
            first = builder.add(arguments[0], arguments[0].type(line))
            pointer = builder.inttoptr(first, ir.IntType(8).as_pointer())
            _call(builder, "prefetch.p0", ir.VoidType(), pointer, _INDEX(0), _INDEX(3), _INDEX(1))
        return context.get_dummy_value()

    return types.none(types.int64), generate


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """The same number in every lane."""
    return _emitter((number,), lambda builder, vector: vector)


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """``left * right + addend``, rounded once. It takes three plain numbers too."""

    def on_numbers(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, "fmuladd.f64", ir.DoubleType(), *arguments)

    if _LANES not in (left, right, addend):
        return types.float64(types.float64, types.float64, types.float64), on_numbers
    name = f"fmuladd.v{WIDTH}f64"
    return _emitter(
        (left, right, addend), lambda build, *terms: _call(build, name, _VECTOR, *terms)
    )


@intrinsic
def if_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """``then`` in the lanes where ``left < right``, and ``otherwise`` elsewhere or for NaN."""

    def emit(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)

    return _emitter((left, right, then, otherwise), emit)


@intrinsic
def any_less(_: Any, left: Any, right: Any) -> Any:
    """Whether ``left < right`` in some lane."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", left, right), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return _emitter((left, right), emit, types.boolean)


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _emitter((left, right), lambda build, *terms: getattr(build, instruction)(*terms))

    @overload(symbol, inline="always")
    def on_lanes(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        # Numba wants this signature to match the lambda's, annotations included.
        return (lambda left, right: apply(left, right)) if _LANES in (left, right) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@inlined
def clip(value: Any, low: float, high: float) -> Any:
    """Each lane, kept between two numbers."""
    value = if_less(value, low, low, value)
    return if_less(high, value, high, value)


@intrinsic
def _as_exponent(_: Any, value: Any) -> Any:
    """The power of two whose exponent bits are the lowest bits of ``value``."""

    def emit(builder: Any, vector: Any) -> Any:
        bits = builder.bitcast(vector, ir.VectorType(ir.IntType(64), WIDTH))
        return builder.bitcast(builder.shl(bits, bits.type(52)), _VECTOR)

    return _emitter((value,), emit)


@inlined
def tanh(value: Any, slope: float, floor: float) -> Any:
    """The hyperbolic tangent of ``slope * value``, to within 1e-15, with no branch.

    Arguments below ``floor``, which is at least -20, count as ``floor``. Write x = (k + f) u with
    k whole and u = ln(2) / 2. Lambert's continued fraction gives tanh(f u) = p / q, and then
    tanh(x) = (h (p + q) + p) / (h (p + q) + q), with h = (2^k - 1) / 2.
    """
    units = clip(value * (slope / _UNIT), floor / _UNIT, 20 / _UNIT)
    rounded = units + _ROUNDER
    rest = units - (rounded - _ROUNDER)
    square = rest * rest
    above = multiply_add(square + 105 / _UNIT**2, square, 945 / _UNIT**4) * rest
    below = multiply_add(multiply_add(square, 15 / _UNIT, 420 / _UNIT**3), square, 945 / _UNIT**5)
    half, both = _as_exponent(rounded) - 0.5, above + below
    return multiply_add(half, both, above) / multiply_add(half, both, below)


@kernel
def aligned(size: int) -> Array:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    padded = np.empty(size + 8)
    skip = -np.int64(padded.ctypes.data // 8) % 8
    return padded[skip : skip + size]

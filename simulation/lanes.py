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
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

from marchland.simulation.arrays import Array, kernel

WIDTH = 32
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEX = ir.IntType(32)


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


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    array, at, count = arguments[:3]
    data = context.make_array(signature.args[0])(context, builder, array).data
    pointer = builder.bitcast(builder.gep(data, [at]), _VECTOR.as_pointer())
    count = builder.trunc(_call(builder, "smin.i64", count.type, count, count.type(WIDTH)), _INDEX)
    places = ir.VectorType(_INDEX, WIDTH)(list(range(WIDTH)))
    return pointer, builder.icmp_signed("<", places, _repeat(builder, count))


def _is_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float64 and array.layout == "C"


@intrinsic
def load(_: Any, array: Any, at: Any, count: Any) -> Any:
    """``array[at:at + min(count, WIDTH)]``, with zeros in the lanes that are left over."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, mask = _address(context, builder, signature, arguments)
        name = f"masked.load.v{WIDTH}f64.p0"
        return _call(builder, name, _VECTOR, pointer, _INDEX(8), mask, _VECTOR(None))

    return (_LANES(array, types.int64, types.int64), generate) if _is_floats(array) else None


@intrinsic
def store(_: Any, array: Any, at: Any, count: Any, value: Any) -> Any:
    """Write the first ``min(count, WIDTH)`` lanes to ``array[at:]``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, mask = _address(context, builder, signature, arguments)
        name = f"masked.store.v{WIDTH}f64.p0"
        _call(builder, name, ir.VoidType(), arguments[3], pointer, _INDEX(8), mask)
        return context.get_dummy_value()

    signature = types.none(array, types.int64, types.int64, _LANES)
    return (signature, generate) if _is_floats(array) and array.mutable else None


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


@kernel
def clip(value: Any, low: float, high: float) -> Any:
    """Each lane, kept between two numbers."""
    value = if_less(value, low, low, value)
    return if_less(high, value, high, value)


@kernel
def tanh(value: Any) -> Any:
    """The hyperbolic tangent, to within 5e-15, with one division and no branch.

    Lambert's continued fraction gives tanh(x/4) as a ratio, and two uses of
    tanh(2y) = 2 tanh(y) / (1 + tanh(y)^2) bring it to x.
    """
    quarter = clip(value, -19.0, 19.0) * 0.25
    square = quarter * quarter
    above = multiply_add(multiply_add(square, 36.0, 6930.0), square, 270270.0)
    above = multiply_add(above, square, 2027025.0) * quarter
    below = multiply_add(multiply_add(square + 630.0, square, 51975.0), square, 945945.0)
    below = multiply_add(below, square, 2027025.0)
    for _ in range(2):
        above, below = (above + above) * below, multiply_add(above, above, below * below)
    return above / below


@kernel
def aligned(size: int) -> Array:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    padded = np.empty(size + 8)
    skip = -np.int64(padded.ctypes.data // 8) % 8
    return padded[skip : skip + size]

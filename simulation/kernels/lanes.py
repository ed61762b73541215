"""Explicit vectors of floats for Numba kernels.

The compiler will not vectorize a loop that holds a sparse sum. Here a value is ``WIDTH`` floats
that stay in registers. Every lane gets the same operations, so results do not depend on where a
block of replicates begins or ends.

Lanes are written like NumPy arrays, and in plain Python they are such arrays. They have
``+ - * /``, whole powers, ``abs`` and ``.min()``, and mix with numbers. A comparison gives a mask,
with ``& | ~`` and ``.any()``, for :func:`where`. Compiled, ``a * b + c`` is rounded once.

Arrays are contiguous, hold float64, and are indexed as if flat.
"""

import ctypes
import operator
from collections.abc import Callable
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core.cgutils import alloca_once, get_or_insert_function
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, overload_method, register_model, type_callable

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import Function, inlined, kernel

_CHOSEN = config.CPU_FEATURES  # type: ignore[attr-defined]
_AVX512 = "+avx512f" in (get_host_cpu_features() if _CHOSEN is None else _CHOSEN)
#: Four of the processor's vectors hide one another's latency, and still leave registers free.
WIDTH = 32 if _AVX512 else 16
Lanes: TypeAlias = Array
_UNIT = float(np.log(2) / 2)
# Adding this rounds to a whole k and leaves the exponent bits of 2^(k - 1) in the lowest places.
_ROUNDER = 1.5 * 2**52 + 1022


class _Uncompiled(np.ndarray):
    """Lanes in plain Python. As with a number, ``+=`` makes a new value."""

    __iadd__: Any = np.ndarray.__add__
    __isub__: Any = np.ndarray.__sub__
    __imul__: Any = np.ndarray.__mul__
    __itruediv__: Any = np.ndarray.__truediv__


class _Vector(types.Type):
    """Numba's type of lanes, or of a mask."""


_LANES, _MASK = _Vector("Lanes"), _Vector("Mask")
_INDEX, _WORD = ir.IntType(32), ir.IntType(64)
_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_MAY_FUSE = ("contract",)


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        bits = ir.VectorType(ir.IntType(1), WIDTH)
        super().__init__(manager, kind, _FLOATS if kind == _LANES else bits)


def _repeat(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, WIDTH)(ir.Undefined)
    first = builder.insert_element(empty, value, _INDEX(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INDEX, WIDTH)(None))


def _call(builder: Any, name: str, result: Any, *arguments: Any, flags: tuple = ()) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, arguments, fastmath=flags)


def _define(function: Any, result: Any, kinds: tuple, emit: Callable[..., Any]) -> None:
    """Have ``emit`` write the code of a function or operator. A number may stand for lanes."""
    stand_ins = {_LANES: (_Vector, types.Number), _MASK: (_Vector,), types.int64: (types.Integer,)}

    def fits(given: Any, kind: Any) -> bool:
        if kind == types.Array:
            return isinstance(given, kind) and (given.dtype, given.layout) == (types.float64, "C")
        return given == kind if isinstance(given, _Vector) else isinstance(given, stand_ins[kind])

    def typed(*given: Any) -> Any:
        ours = function.__module__ == __name__ or any(isinstance(each, _Vector) for each in given)
        return (
            result if ours and len(given) == len(kinds) and all(map(fits, given, kinds)) else None
        )

    # Numba binds arguments by the typer's signature, so it must have the right number of them.
    typers = (lambda a: typed(a), lambda a, b: typed(a, b), lambda a, b, c: typed(a, b, c))
    type_callable(function)(lambda context: typers[len(kinds) - 1])

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = []
        for value, given, kind in zip(arguments, signature.args, kinds, strict=True):
            if kind == types.Array:
                values.append(context.make_array(given)(context, builder, value).data)
            elif kind == _LANES and given != _LANES:
                values.append(_repeat(builder, context.cast(builder, value, given, types.float64)))
            else:
                values.append(context.cast(builder, value, given, kind))
        emitted = emit(builder, *values)
        return context.get_dummy_value() if result == types.none else emitted

    for classes in product(*(stand_ins.get(kind, (kind,)) for kind in kinds)):
        if function.__module__ == __name__ or _Vector in classes:
            lower_builtin(function, *classes)(lower)


def _compiles_to(
    emit: Callable[..., Any], result: Any, *kinds: Any
) -> Callable[[Function], Function]:
    """Give a plain function, which says what it means, the code that kernels run instead."""

    def register(function: Function) -> Function:
        _define(function, result, kinds, emit)
        return function

    return register


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, *terms: getattr(builder, instruction)(*terms, flags=_MAY_FUSE)


def _comparison(symbol: str) -> Callable[..., Any]:
    # Only != is true of NaN.
    method = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
    return lambda builder, left, right: getattr(builder, method)(symbol, left, right)


def _power(builder: Any, base: Any, exponent: Any) -> Any:
    exponent = builder.trunc(exponent, _INDEX)
    return _call(builder, f"powi.v{WIDTH}f64.i32", _FLOATS, base, exponent, flags=_MAY_FUSE)


for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _operator in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define(_operator, _LANES, (_LANES, _LANES), _arithmetic(_code))
for _name, _code in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), _MASK, (_LANES, _LANES), _comparison(_code))
_define(operator.neg, _LANES, (_LANES,), _arithmetic("fneg"))
_define(operator.pow, _LANES, (_LANES, types.int64), _power)
_define(abs, _LANES, (_LANES,), lambda build, x: _call(build, f"fabs.v{WIDTH}f64", _FLOATS, x))
_define(operator.and_, _MASK, (_MASK, _MASK), ir.IRBuilder.and_)
_define(operator.or_, _MASK, (_MASK, _MASK), ir.IRBuilder.or_)
_define(operator.invert, _MASK, (_MASK,), ir.IRBuilder.not_)


def _emit_any(builder: Any, mask: Any) -> Any:
    bits = builder.bitcast(mask, ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


@_compiles_to(_emit_any, types.boolean, _MASK)
def _any(mask: Lanes) -> bool:
    return bool(mask.any())


def _emit_min(builder: Any, value: Any) -> Any:
    name = f"vector.reduce.fmin.v{WIDTH}f64"
    return _call(builder, name, ir.DoubleType(), value, flags=("nnan",))


@_compiles_to(_emit_min, types.float64, _LANES)
def _min(value: Lanes) -> float:
    """The least lane. None may be NaN."""
    return float(value.min())


overload_method(_Vector, "any", inline="always")(lambda mask: lambda mask: _any(mask))
overload_method(_Vector, "min", inline="always")(lambda value: lambda value: _min(value))


@_compiles_to(lambda builder, vector: vector, _LANES, _LANES)
def splat(number: float) -> Lanes:
    """The same number in every lane."""
    return np.full(WIDTH, float(number)).view(_Uncompiled)


@_compiles_to(ir.IRBuilder.select, _LANES, _MASK, _LANES, _LANES)
def where(mask: Lanes, then: Lanes | float, otherwise: Lanes | float) -> Lanes:
    """``then`` in the lanes where a comparison holds, and ``otherwise`` in the rest."""
    return np.where(mask, then, otherwise).astype(float).view(_Uncompiled)


@inlined
def minimum(value: Lanes, limit: Lanes | float) -> Lanes:
    """Each lane, or ``limit`` where that is less."""
    return where(value > limit, limit, value)


@inlined
def maximum(value: Lanes, limit: Lanes | float) -> Lanes:
    """Each lane, or ``limit`` where that is greater."""
    return where(value < limit, limit, value)


@inlined
def clip(value: Lanes, low: float, high: float) -> Lanes:
    """Each lane, kept between two numbers."""
    return minimum(maximum(value, low), high)


def _emit_address(builder: Any, data: Any, at: Any) -> Any:
    return builder.ptrtoint(builder.gep(data, [at]), _WORD)


@_compiles_to(_emit_address, types.int64, types.Array, types.int64)
def address(array: Array, at: int) -> int:
    """Where ``array[at]`` lies in memory. The caller keeps the array alive."""
    return array.ctypes.data + 8 * int(at)


def _memory(start: int, count: int) -> Array:
    floats = ctypes.c_double * max(min(int(count), WIDTH), 0)
    return np.frombuffer(memoryview(floats.from_address(int(start))))


def _pointer(builder: Any, start: Any, count: Any) -> tuple[Any, Any, Any]:
    """A vector's pointer and alignment, and the mask of its first ``count`` lanes."""
    count = builder.trunc(_call(builder, "smin.i64", _WORD, count, _WORD(WIDTH)), _INDEX)
    numbers = ir.VectorType(_INDEX, WIDTH)(list(range(WIDTH)))
    mask = builder.icmp_signed("<", numbers, _repeat(builder, count))
    return builder.inttoptr(start, _FLOATS.as_pointer()), _INDEX(8), mask


def _whole_or_part(builder: Any, count: Any) -> Any:
    """Branches for a whole vector and for a part, since masks are slow without AVX-512."""
    whole = builder.icmp_signed(">=", count, _WORD(WIDTH))
    return builder.if_else(whole.type(0) if _AVX512 else whole, likely=True)


def _emit_load(builder: Any, start: Any, count: Any) -> Any:
    loaded = alloca_once(builder, _FLOATS)
    with _whole_or_part(builder, count) as (whole, part):
        with whole:
            pointer = builder.inttoptr(start, _FLOATS.as_pointer())
            builder.store(builder.load(pointer, align=8), loaded)
        with part:
            name, masked = f"masked.load.v{WIDTH}f64.p0", _pointer(builder, start, count)
            builder.store(_call(builder, name, _FLOATS, *masked, _FLOATS(None)), loaded)
    return builder.load(loaded)


@_compiles_to(_emit_load, _LANES, types.int64, types.int64)
def load_from(start: int, count: int) -> Lanes:
    """:func:`load` from an :func:`address`, so that one loop can read several arrays."""
    value, stored = splat(0.0), _memory(start, count)
    value[: len(stored)] = stored
    return value


def _emit_store(builder: Any, start: Any, count: Any, value: Any) -> None:
    with _whole_or_part(builder, count) as (whole, part):
        with whole:
            builder.store(value, builder.inttoptr(start, _FLOATS.as_pointer()), align=8)
        with part:
            name = f"masked.store.v{WIDTH}f64.p0"
            _call(builder, name, ir.VoidType(), value, *_pointer(builder, start, count))


@_compiles_to(_emit_store, types.none, types.int64, types.int64, _LANES)
def _store_to(start: int, count: int, value: Lanes) -> None:
    stored = _memory(start, count)
    stored[:] = np.broadcast_to(value, WIDTH)[: len(stored)]


@inlined
def load(array: Array, at: int, count: int) -> Lanes:
    """``array[at:at + min(count, WIDTH)]``, with zeros in the lanes that are left over."""
    return load_from(address(array, at), count)


@inlined
def store(array: Array, at: int, count: int, value: Lanes) -> None:
    """Write the first ``min(count, WIDTH)`` lanes to ``array[at:]``."""
    _store_to(address(array, at), count, value)


def _emit_prefetch(builder: Any, start: Any) -> None:
    for line in range(0, 8 * WIDTH, 64):
        pointer = builder.inttoptr(builder.add(start, _WORD(line)), ir.IntType(8).as_pointer())
        _call(builder, "prefetch.p0", ir.VoidType(), pointer, _INDEX(0), _INDEX(3), _INDEX(1))


@_compiles_to(_emit_prefetch, types.none, types.int64)
def prefetch(start: int) -> None:
    """Start moving the vector at an :func:`address` into cache. A wrong address is harmless."""


def _emit_exponent(builder: Any, value: Any) -> Any:
    bits = builder.bitcast(value, ir.VectorType(_WORD, WIDTH))
    return builder.bitcast(builder.shl(bits, bits.type(52)), _FLOATS)


@_compiles_to(_emit_exponent, _LANES, _LANES)
def _as_exponent(value: Lanes) -> Lanes:
    """The power of two whose exponent bits are the lowest bits of ``value``."""
    return (value.view(np.int64) << 52).view(float)


def _emit_multiply_add(builder: Any, *terms: Any) -> Any:
    return _call(builder, f"fmuladd.v{WIDTH}f64", _FLOATS, *terms)


@_compiles_to(_emit_multiply_add, _LANES, _LANES, _LANES, _LANES)
def _multiply_add(left: Lanes, right: Lanes, addend: Lanes) -> Lanes:
    """Rounded once even if the product is used twice, when the operators would round it first."""
    return left * right + addend


@inlined
def tanh(value: Lanes, slope: float, floor: float) -> Lanes:
    """The hyperbolic tangent of ``slope * value``, to within 1e-15, with no branch.

    Arguments below ``floor``, which is at least -20, count as ``floor``. Write x = (k + f) u with
    k whole and u = ln(2) / 2. Lambert's continued fraction gives tanh(f u) = p / q, and then
    tanh(x) = (h (p + q) + p) / (h (p + q) + q), with h = (2^k - 1) / 2.
    """
    units = clip(value * (slope / _UNIT), floor / _UNIT, 20 / _UNIT)
    rounded = units + _ROUNDER
    f = units - (rounded - _ROUNDER)
    square = f * f
    p = ((square + 105 / _UNIT**2) * square + 945 / _UNIT**4) * f
    q = (square * (15 / _UNIT) + 420 / _UNIT**3) * square + 945 / _UNIT**5
    h = _as_exponent(rounded) - 0.5
    return _multiply_add(h, p + q, p) / _multiply_add(h, p + q, q)


@kernel
def aligned(size: int) -> Array:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    padded = np.empty(size + 8)
    skip = -(address(padded, 0) // 8) % 8
    return padded[skip : skip + size]

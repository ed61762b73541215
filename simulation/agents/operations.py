"""What compiled code can do with views: count, index, compare, draw, spawn and remove."""

import operator
from functools import partial
from math import isfinite
from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.extending import intrinsic, overload

from marchland.simulation.agents import views
from marchland.simulation.agents.population import DEATHS, REMOVED, ROOM, ROSTER, SIZE
from marchland.simulation.agents.typed_views import (
    BIRTHS,
    CELLS,
    DISTRICTS,
    DRAWS,
    KEY,
    LIST_ROOM,
    LISTED,
    PLACE,
    RANDOM,
    SHARED,
    STEP,
    STREAM,
    WORD,
    Emitter,
    OutOfRoom,
    Several,
    View,
    present,
    seen,
)
from marchland.simulation.kernels.streams import child_id, uniform_at, uniform_of


def _operation(returns: Any) -> Any:
    """Make an intrinsic of ``emit(code, number)``, with the code of a view or several."""

    def decorate(emit: Any) -> Any:
        def typing(_: Any, typed: Any, number: Any) -> Any:
            typed = present(typed)

            def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
                return emit(Emitter(context, builder, typed, arguments[0]), arguments[1])

            return returns(typed)(typed, types.int64), build

        return intrinsic(typing)

    return decorate


@_operation(lambda several: several.item)
def _item(code: Emitter, index: Any) -> Any:
    return code.item(index)


@_operation(lambda several: types.int64)
def _size(code: Emitter, _: Any) -> Any:
    return code.view.size


@_operation(lambda several: several)
def _listed_from(code: Emitter, start: Any) -> Any:
    """As many agents as these, in the scratch list."""
    agent = Emitter(code.context, code.builder, code.typed.item, code.made(code.typed.item))
    return code.made(code.typed, at=agent.address((SHARED, "listed"), start), size=code.view.size)


@_operation(lambda several: several)
def _first(code: Emitter, size: Any) -> Any:
    return code.made(code.typed, at=code.view.at, size=size)


@_operation(lambda several: types.CPointer(types.uint32))
def _rows(code: Emitter, _: Any) -> Any:
    return code.pointer(code.view.at, types.uint32)


@_operation(lambda agent: agent)
def _copied(code: Emitter, row: Any) -> Any:
    """An agent's copy in another row."""
    for key, (_, stored, by_district) in code.typed.layout.slots.items():
        if key[0] == code.typed.role and not by_district and key[1][0] not in " _":
            value = WORD(-1) if key[1] == ROSTER else code.load(key, code.view.at)
            code.store(key, value, seen(stored), row)
    return code.made(code.typed, at=row)


INLINE: Any = {
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
_overload = partial(overload, strict=False, jit_options=INLINE)


@_overload(len)
def _length(several: Any) -> Any:
    return (lambda several: _size(several, 0)) if isinstance(several, Several) else None


@_overload(bool)
def _truth(value: Any) -> Any:
    if isinstance(value, Several):
        return lambda value: _size(value, 0) > 0
    return (lambda value: True) if isinstance(value, View) else None


@_overload(operator.not_)
def _empty(several: Any) -> Any:
    return (lambda several: _size(several, 0) == 0) if isinstance(several, Several) else None


@_overload(operator.getitem)
def _indexed(several: Any, index: Any) -> Any:
    def checked(several: Any, index: Any) -> Any:
        size = _size(several, 0)
        if not -size <= index < size:
            raise IndexError
        return _item(several, index + size if index < 0 else index)

    if isinstance(several, Several) and isinstance(index, types.SliceType):
        return lambda several, index: list(several)[index]
    return checked if isinstance(several, Several) and isinstance(index, types.Integer) else None


@_overload(operator.add)
def _joined(one: Any, other: Any) -> Any:
    if isinstance(one, Several) or isinstance(other, Several):
        return lambda one, other: list(one) + list(other)
    return None


@_overload(operator.contains)
def _contains(several: Any, wanted: Any) -> Any:
    def search(several: Any, wanted: Any) -> Any:
        for each in several:  # noqa: SIM110
            if each == wanted:
                return True
        return False

    return search if isinstance(several, Several) else None


@_overload(operator.eq)
def _same(one: Any, other: Any) -> Any:
    return (
        (lambda one, other: one._at == other._at)
        if isinstance(one, View) and one == other
        else None
    )


@_overload(operator.ne)
def _different(one: Any, other: Any) -> Any:
    return (
        (lambda one, other: one._at != other._at)
        if isinstance(one, View) and one == other
        else None
    )


def _random(view: Any) -> Any:
    """The next number of the acting agent, or of a district."""


@_overload(_random)
def _random_for(view: Any) -> Any:
    def of_agent(view: Any) -> Any:
        scratch = view._raw_scratch
        scratch[DRAWS] += 1
        return uniform_of(scratch[STREAM], scratch[DRAWS])

    def of_district(view: Any) -> Any:
        scratch, draws = view._raw_scratch, view._raw_draws
        cell = view._lane * scratch[DISTRICTS] + view._at
        draws[cell] += 1
        replicate = view._raw_replicates[view._lane]
        return uniform_at(scratch[KEY], scratch[STEP], replicate, view._at, draws[cell])

    return {RANDOM: of_agent, PLACE: of_district}.get(getattr(view, "role", ""))


def _place(district: Any) -> Any:
    """A district's number."""


@_overload(_place)
def _place_for(district: Any) -> Any:
    return (
        (lambda district: district._at) if getattr(present(district), "role", "") == PLACE else None
    )


def _power(base: Any, exponent: Any) -> Any:
    """Python's ``**``. Numba's own multiplies repeatedly, and rounds 2 ** -1 to 0."""


@_overload(_power)
def _power_for(base: Any, exponent: Any) -> Any:
    def whole(base: Any, exponent: Any) -> Any:
        if exponent < 0 or abs(float(base)) ** float(exponent) > 2.0**62:
            raise ArithmeticError
        return base**exponent

    if isinstance(base, types.Integer) and isinstance(exponent, types.Integer):
        return whole
    return lambda base, exponent: _finite(float(base) ** float(exponent))


def _exact(operation: Any, checked: str) -> Any:
    """An operator that raises where Python's whole numbers would pass 64 bits."""

    @intrinsic
    def whole(_: Any, one: Any, other: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            result = getattr(builder, checked)(*arguments)
            with builder.if_then(builder.extract_value(result, 1), likely=False):
                context.call_conv.return_user_exc(builder, ArithmeticError)
            return builder.extract_value(result, 0)

        return types.int64(types.int64, types.int64), emit

    def helper(one: Any, other: Any) -> Any: ...

    @_overload(helper)
    def choose(one: Any, other: Any) -> Any:
        if all(isinstance(present(each), types.Integer | types.Boolean) for each in (one, other)):
            return lambda one, other: whole(one, other)  # type: ignore[call-arg]
        return lambda one, other: operation(one, other)

    return helper


_inlined = numba.njit(**INLINE)


@_inlined
def _small(value: Any) -> Any:
    """A number that is to be made whole, which NaN and those past 64 bits cannot be."""
    if not abs(float(value)) < 2.0**63:
        raise ArithmeticError
    return value


@_inlined
def _rounded(value: Any, digits: int) -> Any:
    """Python's ``round``. Near a tie only Python knows the decimal digits that decide it."""
    scaled = abs(value) * 10.0**digits
    if not (0 <= digits <= 15 and scaled < 1e12) or abs(scaled % 1 - 0.5) < 1e-15 * scaled:
        raise ArithmeticError
    return round(value, digits)


@_inlined
def _finite(value: Any) -> Any:
    if not isfinite(float(value)):
        raise ArithmeticError
    return value


@_inlined
def _assigned(value: Any, has_value: bool) -> Any:
    if not has_value:
        raise ArithmeticError
    return value


@_inlined
def _spawn(parent: Any) -> Any:
    counts, scratch = parent._raw__counts, parent._raw_scratch
    row = counts[SIZE]
    if row == counts[ROOM]:
        raise OutOfRoom
    counts[SIZE] += 1
    scratch[BIRTHS] += 1
    child = _copied(parent, row)
    child._raw_unique_id[row] = child_id(scratch[STREAM], parent.unique_id, scratch[BIRTHS])
    child._raw_birth_step[row] = scratch[STEP]
    return child


@_inlined
def _remove(agent: Any) -> None:
    agent._raw_birth_step[agent._at] = REMOVED
    agent._raw__counts[DEATHS] += 1


@_inlined
def _room_for(agents: Any) -> Any:
    """A list with room for these agents, which lasts until the acting agent is done."""
    if not len(agents):
        return agents
    scratch = _item(agents, 0)._raw_scratch
    scratch[LISTED] += len(agents)
    if scratch[LISTED] > scratch[LIST_ROOM]:
        raise OutOfRoom
    return _listed_from(agents, scratch[LISTED] - len(agents))


@_inlined
def _write(agents: Any, size: int, agent: Any, keep: bool) -> int:
    """Put an agent after the first ``size`` of a list, and give the size with or without it."""
    _rows(agents, 0)[size] = np.uint32(agent._at)
    return size + keep


@_inlined
def _living(agents: Any) -> Any:
    """Those not removed in this turn, as a list that later removals leave as it is."""
    if not len(agents) or not _item(agents, 0)._raw__counts[DEATHS]:
        return agents
    living, size = _room_for(agents), 0
    for each in agents:
        size = _write(living, size, each, each._raw_birth_step[each._at] != REMOVED)
    return _first(living, size)


@_inlined
def _cell(district: Any, formula: int) -> int:
    scratch = district._raw_scratch
    return formula * scratch[CELLS] + district._lane * scratch[DISTRICTS] + district._at


def _recall(view: Any, formula: int) -> Any:
    """A formula's value in a district, or NaN if it is not known yet or this is no district."""


@_overload(_recall)
def _recall_for(view: Any, formula: Any) -> Any:
    if getattr(view, "role", "") == PLACE:
        return lambda view, formula: view._raw_known[_cell(view, formula)]
    return lambda view, formula: np.nan


def _keep(value: float, view: Any, formula: int) -> Any:
    """The value, kept for :func:`_recall`."""


@_overload(_keep)
def _keep_for(value: Any, view: Any, formula: Any) -> Any:
    def keep(value: float, view: Any, formula: int) -> float:
        view._raw_known[_cell(view, formula)] = value
        return value

    return keep if getattr(view, "role", "") == PLACE else lambda value, view, formula: value


#: What rewritten code calls.
HELPERS: dict[str, Any] = {"_first": _first}
for _each in (
    _random,
    _place,
    _power,
    _finite,
    _small,
    _rounded,
    _assigned,
    _spawn,
    _remove,
    _living,
    _room_for,
    _write,
    _recall,
    _keep,
):
    HELPERS[_each.__name__] = _each
for _draw in (views.choice, views.randint, views.uniform, views.gauss):
    HELPERS[f"_{_draw.__name__}"] = _inlined(_draw)
for _name in ("add", "sub", "mul", "iadd", "isub", "imul"):
    HELPERS[f"_{_name}"] = _exact(getattr(operator, _name), f"s{_name[-3:]}_with_overflow")

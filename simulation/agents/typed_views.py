"""Districts and agents as Numba types: what users' code sees when it is compiled.

A view is three numbers: a frame, a replicate's lane, and a district's number or an agent's row.
The frame lists the address and strides of each array that the code touches, so ``here.events`` or
``self.jail`` is one load from memory. ``views`` is the plain twin, and says what each name means.
"""

import operator
from dataclasses import dataclass, field
from functools import cache, partial
from math import isfinite
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    overload,
    register_model,
)

from marchland.simulation.agents import views
from marchland.simulation.agents.population import (
    BORN,
    DEATHS,
    DISTRICT,
    ID,
    REMOVED,
    ROOM,
    ROSTER,
    SIZE,
)
from marchland.simulation.kernels.streams import child_id, uniform_at, uniform_of
from marchland.simulation.world import BORDERS

#: The cells of the array ``scratch``, which a turn may change.
STREAM, DRAWS, BIRTHS, LISTED, LIST_ROOM, STEP, KEY, DISTRICTS, CELLS = range(9)
#: Roles of a view or slot, besides a kind's name.
PLACE, RANDOM, SHARED = "a district", "a stream", "shared"
_WORD = ir.IntType(64)


class OutOfRoom(Exception):
    """A turn needs larger arrays for its births or lists, and must be run again."""


@dataclass(frozen=True)
class Layout:
    """Each array's place in the frame, its type, and whether it is by district, by (role, name)."""

    digest: str
    slots: dict[tuple[str, str], tuple[int, Any, bool]] = field(compare=False)


class View(types.Type):
    """A district, an agent of one kind, or the acting agent's random numbers."""

    def __init__(self, layout: Layout, role: str) -> None:
        self.layout, self.role = layout, role
        super().__init__(f"{role} ({layout.digest})")


class Several(types.IterableType):
    """Neighbors, their weights or a district's agents."""

    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"several {item}")

    @property
    def iterator_type(self) -> Any:
        return _Cursor(self)


class _Cursor(types.SimpleIteratorType):
    def __init__(self, several: Several) -> None:
        self.several = several
        super().__init__(f"cursor over {several}", several.item)


def _model(kind: type, members: Any) -> None:
    @register_model(kind)
    class Model(models.StructModel):
        def __init__(self, manager: Any, typed: Any) -> None:
            super().__init__(manager, typed, members(typed))


_WHERE = [("frame", types.CPointer(types.int64)), ("lane", types.int64), ("at", types.int64)]
_model(View, lambda _: _WHERE)
_model(Several, lambda _: [*_WHERE, ("size", types.int64)])  # Here ``at`` is an address.
_model(_Cursor, lambda t: [("several", t.several), ("next", types.EphemeralPointer(types.int64))])


class _Code:
    """Emits the loads and stores of one view."""

    def __init__(self, context: Any, builder: Any, typed: Any, value: Any) -> None:
        self.context, self.builder, self.typed = context, builder, typed
        self.view = context.make_helper(builder, typed, value)

    def made(self, typed: Any, **members: Any) -> Any:
        """Another view in the same frame and lane."""
        new = self.context.make_helper(self.builder, typed)
        for name, value in {"frame": self.view.frame, "lane": self.view.lane, **members}.items():
            setattr(new, name, value)
        return new._getvalue()

    def address(self, key: tuple[str, str], *indexes: Any) -> Any:
        place = self.typed.layout.slots[key][0]
        address = self._word(place)
        for axis, index in enumerate(indexes, 1):
            by_district = self.typed.layout.slots[key][2]
            stride = self._word(place + axis) if by_district else _WORD(self._size(key))
            address = self.builder.add(address, self.builder.mul(index, stride))
        return address

    def _size(self, key: tuple[str, str]) -> int:
        return self.context.get_abi_sizeof(
            self.context.get_data_type(self.typed.layout.slots[key][1])
        )

    def _word(self, place: int) -> Any:
        word = self.builder.load(self.builder.gep(self.view.frame, [_WORD(place)]))
        word.set_metadata("invariant.load", self.builder.module.add_metadata([]))
        return word

    def pointer(self, address: Any, stored: Any) -> Any:
        return self.builder.inttoptr(address, self.context.get_data_type(stored).as_pointer())

    def read(self, address: Any, stored: Any) -> Any:
        value = self.context.unpack_value(self.builder, stored, self.pointer(address, stored))
        return self.context.cast(self.builder, value, stored, _seen(stored))

    def load(self, key: tuple[str, str], *indexes: Any) -> Any:
        return self.read(self.address(key, *indexes), self.typed.layout.slots[key][1])

    def store(self, key: tuple[str, str], value: Any, typed: Any, *indexes: Any) -> None:
        stored = self.typed.layout.slots[key][1]
        value = self.context.cast(self.builder, value, typed, stored)
        pointer = self.pointer(self.address(key, *indexes), stored)
        self.context.pack_value(self.builder, stored, value, pointer)

    def own(self, name: str) -> tuple[Any, ...]:
        """Where the view's own value lies in one of its role's arrays."""
        view, role = self.view, self.typed.role
        if not self.typed.layout.slots[role, name][2]:
            return (view.at,)
        return view.at if role == PLACE else self.load((role, DISTRICT), view.at), view.lane

    def several(self, typed: Several, start: tuple, items: tuple, cell: Any) -> Any:
        first, end = self.load(start, cell), self.load(start, self.builder.add(cell, _WORD(1)))
        return self.made(typed, at=self.address(items, first), size=self.builder.sub(end, first))

    def item(self, index: Any) -> Any:
        item = self.typed.item
        stored, size = (types.uint32, 4) if isinstance(item, View) else (item, 8)
        address = self.builder.add(self.view.at, self.builder.mul(index, _WORD(size)))
        value = self.read(address, stored)
        return self.made(item, at=value) if isinstance(item, View) else value


def _present(typed: Any) -> Any:
    """The type of a value that may be None, where None is an error."""
    return typed.type if isinstance(typed, types.Optional) else typed


def _seen(stored: Any) -> Any:
    return types.int64 if isinstance(stored, types.Integer) else stored


def _attribute(view: View, name: str) -> tuple[Any, Any]:
    """An attribute's type, and the function that emits its code. The type is None if unknown."""
    layout, role, slots = view.layout, view.role, view.layout.slots
    if name in ("_at", "_lane"):
        return types.int64, lambda code: getattr(code.view, name[1:])
    if name.startswith("_raw_"):  # For the helpers below: a pointer to the start of an array.
        key = next(key for key in ((role, name[5:]), (SHARED, name[5:])) if key in slots)
        stored = slots[key][1]
        return types.CPointer(stored), lambda code: code.pointer(code.address(key), stored)
    if role not in (PLACE, RANDOM) and name == DISTRICT:
        place = View(layout, PLACE)
        return place, lambda code: code.made(place, at=code.load((role, name), code.view.at))
    if role not in (PLACE, RANDOM) and name == "random":
        return View(layout, RANDOM), lambda code: code.made(View(layout, RANDOM))
    if (role, name) in slots and (role == PLACE or name not in (BORN, ROSTER, "lane")):
        return _seen(slots[role, name][1]), lambda code: code.load((role, name), *code.own(name))
    return _district_attribute(layout, name) if role == PLACE else (None, None)


def _district_attribute(layout: Layout, name: str) -> tuple[Any, Any]:
    method, _, which = name.partition(" ")
    if name == "center":
        pair, keys = types.UniTuple(types.float64, 2), ("latitude", "longitude")
        return pair, lambda code: code.context.make_tuple(
            code.builder, pair, [code.load((PLACE, key), *code.own(key)) for key in keys]
        )
    if method == "agents" and which:
        agents, keys = Several(View(layout, which)), ((which, " start"), (which, " rows"))  # type: ignore[assignment]

        def members(code: _Code) -> Any:
            districts = code.load((SHARED, "scratch"), _WORD(DISTRICTS))
            cell = code.builder.add(code.builder.mul(code.view.lane, districts), code.view.at)
            return code.several(agents, *keys, cell)  # type: ignore[arg-type]

        return agents, members
    if name in ("neighbors", "weights"):
        method, which = f"{name}_by", BORDERS
    start, items = (f"layer {which}", "start"), (f"layer {which}", method)
    if items not in layout.slots:
        return None, None
    linked = Several(View(layout, PLACE) if method == "neighbors_by" else types.float64)
    return linked, lambda code: code.several(linked, start, items, code.view.at)


@infer_getattr
class _Attributes(AttributeTemplate):
    key = View

    def generic_resolve(self, view: View, name: str) -> Any:  # type: ignore[override]
        return _attribute(view, name)[0]


@lower_getattr_generic(View)
def _get(context: Any, builder: Any, view: View, value: Any, name: str) -> Any:
    return _attribute(view, name)[1](_Code(context, builder, view, value))


@cache
def setter(name: str) -> Any:
    """``set(value, view)``, which gives the view. A value that does not fit is an error."""

    @intrinsic
    def assign(_: Any, given: Any, view: Any) -> Any:
        given, view = _present(given), _present(view)
        if not isinstance(view, View) or not isinstance(given, types.Number | types.Boolean):
            return None
        key = view.role, name
        result = view.role == PLACE and name.startswith("result ")
        if key not in view.layout.slots or name == ID or view.layout.slots[key][2] != result:
            return None
        stored = view.layout.slots[key][1]

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            code, value = _Code(context, builder, view, arguments[1]), arguments[0]
            if isinstance(given, types.Float) or stored == types.boolean != given:
                number = context.cast(builder, value, given, types.float64)
                with builder.if_then(builder.not_(_fits(builder, number, stored)), likely=False):
                    context.call_conv.return_user_exc(builder, ArithmeticError)
            code.store(key, value, given, *code.own(name))
            return arguments[1]

        return view(given, view), emit

    return assign


def _fits(builder: Any, number: Any, stored: Any) -> Any:
    """Whether a float is finite, and is also whole, or 0 or 1, if the stored type needs that."""
    square, zero = builder.fmul(number, number), number.type(0)
    if stored == types.float64:
        return builder.fcmp_ordered("==", builder.fsub(number, number), zero)
    if stored == types.boolean:
        return builder.fcmp_ordered("==", builder.fsub(square, number), zero)
    small = builder.fcmp_ordered("<", square, number.type(2.0**124))
    whole = builder.sitofp(builder.fptosi(builder.select(small, number, zero), _WORD), number.type)
    return builder.fcmp_ordered("==", whole, number)


def viewer(layout: Layout, role: str) -> Any:
    """``view(frame, lane, at)``."""
    typed = View(layout, role)

    @intrinsic
    def view(_: Any, frame: Any, lane: Any, at: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            new = context.make_helper(builder, typed)
            new.frame = context.make_array(frame)(context, builder, arguments[0]).data
            new.lane, new.at = arguments[1:]
            return new._getvalue()

        return typed(frame, types.int64, types.int64), emit

    return view


@lower_builtin("getiter", Several)
def _iterate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    cursor = context.make_helper(builder, signature.return_type)
    cursor.several, cursor.next = arguments[0], cgutils.alloca_once_value(builder, _WORD(0))
    return cursor._getvalue()


@lower_builtin("iternext", _Cursor)
@iternext_impl(RefType.UNTRACKED)
def _next(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    cursor = context.make_helper(builder, signature.args[0], arguments[0])
    code = _Code(context, builder, signature.args[0].several, cursor.several)
    index = builder.load(cursor.next)
    more = builder.icmp_signed("<", index, code.view.size)
    result.set_valid(more)
    with builder.if_then(more):
        result.yield_(code.item(index))
        builder.store(builder.add(index, _WORD(1)), cursor.next)


def _operation(returns: Any) -> Any:
    """Make an intrinsic of ``emit(code, number)``, with the code of a view or several."""

    def decorate(emit: Any) -> Any:
        def typing(_: Any, typed: Any, number: Any) -> Any:
            typed = _present(typed)

            def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
                return emit(_Code(context, builder, typed, arguments[0]), arguments[1])

            return returns(typed)(typed, types.int64), build

        return intrinsic(typing)

    return decorate


@_operation(lambda several: several.item)
def _item(code: _Code, index: Any) -> Any:
    return code.item(index)


@_operation(lambda several: types.int64)
def _size(code: _Code, _: Any) -> Any:
    return code.view.size


@_operation(lambda several: several)
def _listed_from(code: _Code, start: Any) -> Any:
    """As many agents as these, in the scratch list."""
    agent = _Code(code.context, code.builder, code.typed.item, code.made(code.typed.item))
    return code.made(code.typed, at=agent.address((SHARED, "listed"), start), size=code.view.size)


@_operation(lambda several: several)
def _first(code: _Code, size: Any) -> Any:
    return code.made(code.typed, at=code.view.at, size=size)


@_operation(lambda several: types.CPointer(types.uint32))
def _rows(code: _Code, _: Any) -> Any:
    return code.pointer(code.view.at, types.uint32)


@_operation(lambda agent: agent)
def _copied(code: _Code, row: Any) -> Any:
    """An agent's copy in another row."""
    for key, (_, stored, by_district) in code.typed.layout.slots.items():
        if key[0] == code.typed.role and not by_district and key[1][0] not in " _":
            value = _WORD(-1) if key[1] == ROSTER else code.load(key, code.view.at)
            code.store(key, value, _seen(stored), row)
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

    return checked if isinstance(several, Several) and isinstance(index, types.Integer) else None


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
        (lambda district: district._at)
        if getattr(_present(district), "role", "") == PLACE
        else None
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


_inlined = numba.njit(**INLINE)


@_inlined
def _finite(value: Any) -> Any:
    if not isfinite(float(value)):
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
def _write(agents: Any, place: int, agent: Any) -> None:
    _rows(agents, 0)[place] = np.uint32(agent._at)


@_inlined
def _living(agents: Any) -> Any:
    """Those not removed in this turn, as a list that later removals leave as it is."""
    if not len(agents) or not _item(agents, 0)._raw__counts[DEATHS]:
        return agents
    living, size = _room_for(agents), 0
    for each in agents:
        _write(living, size, each)
        size += each._raw_birth_step[each._at] != REMOVED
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

"""Districts and agents as Numba types: what users' code sees when it is compiled.

A view is three numbers: a frame, a replicate's lane, and a district's number or an agent's row.
The frame lists the address and strides of each array that the code touches, so ``here.events`` or
``self.jail`` is one load from memory. ``views`` is the plain twin, and says what each name means.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
)

from marchland.simulation.agents.population import BORN, DISTRICT, ID, ROSTER
from marchland.simulation.world import BORDERS

#: The cells of the array ``scratch``, which a turn may change.
STREAM, DRAWS, BIRTHS, LISTED, LIST_ROOM, STEP, KEY, DISTRICTS, CELLS = range(9)
#: Roles of a view or slot, besides a kind's name.
PLACE, RANDOM, SHARED = "a district", "a stream", "shared"
WORD = ir.IntType(64)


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


class Emitter:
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
            stride = self._word(place + axis) if by_district else WORD(self._size(key))
            address = self.builder.add(address, self.builder.mul(index, stride))
        return address

    def _size(self, key: tuple[str, str]) -> int:
        return self.context.get_abi_sizeof(
            self.context.get_data_type(self.typed.layout.slots[key][1])
        )

    def _word(self, place: int) -> Any:
        word = self.builder.load(self.builder.gep(self.view.frame, [WORD(place)]))
        word.set_metadata("invariant.load", self.builder.module.add_metadata([]))
        return word

    def pointer(self, address: Any, stored: Any) -> Any:
        return self.builder.inttoptr(address, self.context.get_data_type(stored).as_pointer())

    def read(self, address: Any, stored: Any) -> Any:
        value = self.context.unpack_value(self.builder, stored, self.pointer(address, stored))
        return self.context.cast(self.builder, value, stored, seen(stored))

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
        first, end = self.load(start, cell), self.load(start, self.builder.add(cell, WORD(1)))
        return self.made(typed, at=self.address(items, first), size=self.builder.sub(end, first))

    def item(self, index: Any) -> Any:
        item = self.typed.item
        stored, size = (types.uint32, 4) if isinstance(item, View) else (item, 8)
        address = self.builder.add(self.view.at, self.builder.mul(index, WORD(size)))
        value = self.read(address, stored)
        return self.made(item, at=value) if isinstance(item, View) else value


def present(typed: Any) -> Any:
    """The type of a value that may be None, where None is an error."""
    return typed.type if isinstance(typed, types.Optional) else typed


def seen(stored: Any) -> Any:
    """The type in which users' code sees a stored value."""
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
        return seen(slots[role, name][1]), lambda code: code.load((role, name), *code.own(name))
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

        def members(code: Emitter) -> Any:
            districts = code.load((SHARED, "scratch"), WORD(DISTRICTS))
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
    return _attribute(view, name)[1](Emitter(context, builder, view, value))


@cache
def setter(name: str) -> Any:
    """``set(value, view)``, which gives the view. A value that does not fit is an error."""

    @intrinsic
    def assign(_: Any, given: Any, view: Any) -> Any:
        given, view = present(given), present(view)
        if not isinstance(view, View) or not isinstance(given, types.Number | types.Boolean):
            return None
        key = view.role, name
        result = view.role == PLACE and name.startswith("result ")
        if key not in view.layout.slots or name == ID or view.layout.slots[key][2] != result:
            return None
        stored = view.layout.slots[key][1]

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            code, value = Emitter(context, builder, view, arguments[1]), arguments[0]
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
    whole = builder.sitofp(builder.fptosi(builder.select(small, number, zero), WORD), number.type)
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
    cursor.several, cursor.next = arguments[0], cgutils.alloca_once_value(builder, WORD(0))
    return cursor._getvalue()


@lower_builtin("iternext", _Cursor)
@iternext_impl(RefType.UNTRACKED)
def _next(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    cursor = context.make_helper(builder, signature.args[0], arguments[0])
    code = Emitter(context, builder, signature.args[0].several, cursor.several)
    index = builder.load(cursor.next)
    more = builder.icmp_signed("<", index, code.view.size)
    result.set_valid(more)
    with builder.if_then(more):
        result.yield_(code.item(index))
        builder.store(builder.add(index, WORD(1)), cursor.next)

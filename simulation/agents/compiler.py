"""Compiling users' code once, and running it on a step's arrays.

Compiled code only ever stands in for Python. If it raises anything, the turn is run again as plain
Python from the same state, which raises the true error at the user's own line.
"""

import ast
import operator
import os
import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from types import FunctionType
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.errors import NumbaWarning

from marchland.simulation.agents import operations, population, typed_views, views
from marchland.simulation.agents.population import BORN, ID, LANE, MAX_AGENTS, ROOM, SIZE, Draft
from marchland.simulation.agents.rewrite import Rewrite
from marchland.simulation.agents.syntax import Refusal, remember_source
from marchland.simulation.agents.typed_views import (
    BIRTHS,
    DRAWS,
    LISTED,
    PLACE,
    SHARED,
    STREAM,
    Layout,
    OutOfRoom,
)
from marchland.simulation.arrays import Array, Arrays, frozen
from marchland.simulation.errors import MarchlandError
from marchland.simulation.kernels import streams
from marchland.simulation.kernels.compile import kernel
from marchland.simulation.kernels.streams import stream_of
from marchland.simulation.rule import Step
from marchland.simulation.world import BORDERS, World

Result = TypeVar("Result")
#: Arrays by role and name, each with whether it is indexed by district and replicate.
Slots = dict[tuple[str, str], tuple[Array, bool]]
# Compiled code holds these files' code too, which Numba's cache would not notice changing.
_BUILT_IN = (operations, population, streams, typed_views, views)
_STAMPS = [os.stat(str(module.__file__)).st_mtime for module in _BUILT_IN]  # noqa: PTH116
_TESTS: dict[str, Any] = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "In": lambda text, texts: text in texts,
    "NotIn": lambda text, texts: text not in texts,
}
_programs: dict[Any, "Program"] = {}
_kernels: dict[str, Any] = {}

#: Each program gives its copy of a loop below its own versions of these two.
view: Any = None
act: Any = None


def _agent_loop(
    frame: Array,
    scratch: Array,
    order: Array,
    lanes: Array,
    ids: Array,
    born: Array,
    bases: Array,
    before: int,
) -> None:
    for place in range(len(order) or len(lanes)):
        row = np.uint64(order[place]) if len(order) else np.uint64(place)
        if born[row] < before:
            scratch[STREAM] = stream_of(bases[np.uint64(lanes[row])], ids[row])
            scratch[DRAWS] = scratch[BIRTHS] = scratch[LISTED] = 0
            act(view(frame, lanes[row], row))


def _district_loop(frame: Array, scratch: Array, districts: int, lanes: int) -> None:
    for number in range(districts):
        for lane in range(lanes):
            scratch[LISTED] = 0
            district = view(frame, lane, number)
            act(district, district.neighbors)


def _pair_loop(own: Array, nearby: Array, result: Array) -> None:
    for cell in range(len(own)):
        result[cell] = act(own[cell], nearby[cell])


class CompilationWarning(UserWarning):
    """A user's code runs as plain Python, which gives the same results more slowly."""


class Program:
    """One function or method of a user, rewritten, and compiled for each layout that it meets."""

    def __init__(self, title: str, kinds: Mapping, add: Callable[[Rewrite], str]) -> None:
        self.title, self._add = title, add
        self.announced = False
        self.growth = 1
        self._rewrite(Rewrite(kinds))

    def _rewrite(self, code: Rewrite) -> None:
        self.code = code
        self.refusal: Refusal | None = None
        self._loops: dict[Any, Any] = {}
        try:
            self.entry = self._add(code)
        except Refusal as refusal:
            self.refusal = refusal

    @classmethod
    def of(cls, key: Any, title: str, kinds: Mapping, add: Callable[[Rewrite], str]) -> "Program":
        """The program for ``key``, made anew only if a constant in it has changed."""
        key = key, *((name, kind.agent_class) for name, kind in kinds.items())
        if key not in _programs or _programs[key].code.outdated():
            _programs[key] = cls(title, kinds, add)
        return _programs[key]

    def run(self, compiled: Callable[[], Result], plain: Callable[[], Result]) -> Result:
        """The result of the compiled code if there is one, and otherwise of the plain."""
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return plain()
        while self.refusal is None:
            try:
                return compiled()
            except OutOfRoom:
                self.growth *= 4
            except Refusal as refusal:
                self.refusal = refusal
                if self.code.met and not self.code.lists:
                    self._rewrite(Rewrite(self.code.kinds, lists=True))
            except _Failure:
                break
        result = plain()
        if self.refusal is not None and not self.announced:
            self.announced = True
            reason, file, line = self.refusal.args
            message = (
                f"{self.title} runs as plain Python, which is slower: at line {line}, {reason}."
            )
            warnings.warn_explicit(message, CompilationWarning, file or self.title, line)
        return result

    def agents(self, step: Step, kind: str, order: Array | None) -> dict[str, Any]:
        """One kind's turn. Gives the populations that it may have changed."""
        drafts = {name: self._draft(step, name) for name in sorted({kind, *self.code.met})}
        slots = self._slots(step, drafts)
        own, size = drafts[kind].columns, len(drafts[kind].population)
        columns = tuple(frozen(own[name][:size]) for name in (LANE, ID, BORN))
        rows = np.empty(0, np.uint32) if order is None else order
        random = step.random
        try:
            self._call(
                _agent_loop,
                kind,
                slots,
                rows,
                *columns,
                random.bases("agents"),
                max(random.step, 1),
            )
        except OutOfRoom:
            for draft in drafts.values():
                if draft.counts[SIZE] == draft.counts[ROOM] == MAX_AGENTS:
                    population.check_size(draft.kind, MAX_AGENTS + 1)
            raise
        return {name: draft.finished() for name, draft in drafts.items()}

    def districts(self, step: Step, settings: Arrays, results: Arrays) -> dict[str, Any]:
        """A function's turn over all districts, which fills ``results``."""
        drafts = {name: self._draft(step, name) for name in sorted(self.code.met)}
        slots = self._slots(step, drafts)
        slots |= {(PLACE, f"setting {name}"): (values, True) for name, values in settings.items()}
        slots |= {(PLACE, f"result {name}"): (values, True) for name, values in results.items()}
        self._call(_district_loop, PLACE, slots, *step.shape)
        return {**results, **{name: draft.finished() for name, draft in drafts.items()}}

    def pairs(self, own: Array, nearby: Array) -> Array:
        """A function of two numbers, at each cell of two arrays of one shape."""
        result = np.empty(own.shape)
        flat = (frozen(np.array(each, dtype=float).ravel()) for each in (own, nearby))
        self._guarded(self._loop(_pair_loop, PLACE, ()), *flat, result.ravel())
        if not np.isfinite(result).all():
            raise _Failure
        return result

    def _draft(self, step: Step, kind: str) -> Draft:
        members = step.agents(kind)
        if "_spawn" in self.code.called and any(v.ndim > 1 for v in members.columns.values()):
            raise Refusal(f"it spawns beside {kind}, which hold arrays", "", 0)
        spare = self.growth * (len(members) // 8 + 64) if "_spawn" in self.code.called else 0
        return Draft(members, self.code.written, spare)

    def _slots(self, step: Step, drafts: Mapping[str, Draft]) -> Slots:
        code, random, slots = self.code, step.random, Slots()
        read = code.read | ({"latitude", "longitude"} if "center" in code.read else set())
        for name in sorted(read):
            if name.startswith("test "):
                slots[PLACE, name] = (
                    _tested(name, step.world, step.calendar.label(step.number)),
                    True,
                )
            elif name in views.NUMBER_FACTS or (
                name in step.fields and name not in views.TAKEN_NAMES
            ):
                try:
                    slots[PLACE, name] = views.district_values(step, name), True
                except MarchlandError:  # Python raises it too, if the line is reached.
                    continue
        for name in sorted({BORDERS, *code.layers} & step.world.layers.keys()):
            layer = step.world.layer(name)
            role, (start, neighbor, _) = f"layer {name}", layer.compact
            slots[role, "start"], slots[role, "neighbors_by"] = (start, False), (neighbor, False)
            if "weights" in read or name in code.layers:
                slots[role, "weights_by"] = layer.weight, False
        for kind, draft in drafts.items():
            slots |= {(kind, name): (v, False) for name, v in draft.columns.items() if v.ndim == 1}
            slots[kind, "_counts"] = draft.counts, False
            for name in sorted(read):
                if f"{kind}.{name}" in step.parameters:
                    slots[kind, name] = step.parameters[f"{kind}.{name}"], True
            if kind in code.met:
                start, rows = draft.population.by_district
                slots |= {(kind, " start"): (start, False), (kind, " rows"): (rows, False)}
        room = self.growth * 4096 if code.met else 0
        key, cells = random.key("district"), len(step.world) * len(step.replicates)
        scratch = np.array([0, 0, 0, 0, room, random.step, key, len(step.world), cells])
        slots[SHARED, "scratch"] = scratch, False
        if code.met:
            slots[SHARED, "listed"] = np.empty(room, np.uint32), False
        if "_random" in code.called:
            slots[SHARED, "draws"] = np.zeros(step.shape, np.int32), False
            slots[SHARED, "replicates"] = step.replicates, False
        if code.remembered:
            slots[SHARED, "known"] = np.full(code.remembered * cells, np.nan), False
        return slots

    def _call(self, loop: Any, role: str, slots: Slots, *arguments: Any) -> None:
        frame: list[int] = []
        form = []
        for key, (values, by_district) in slots.items():
            down = across = 0  # An axis of length one is broadcast.
            if by_district and values.ndim:
                (rows, columns), (down, across) = values.shape, values.strides
                down, across = down * (rows > 1), across * (columns > 1)
            frame += values.ctypes.data, down, across
            form.append((key, values.dtype, by_district))
        scratch = slots[SHARED, "scratch"][0]
        self._guarded(self._loop(loop, role, tuple(form)), np.array(frame), scratch, *arguments)

    def _guarded(self, loop: Any, *arguments: Any) -> None:
        if not loop.overloads:
            try:
                with warnings.catch_warnings(action="ignore", category=NumbaWarning):
                    loop.compile(tuple(map(numba.typeof, arguments)))
            except Exception as error:  # Numba refuses code with errors of many classes.
                raise self._refusal(error) from error
        try:
            loop(*arguments)
        except OutOfRoom:
            raise
        except Exception as error:
            raise _Failure from error

    def _refusal(self, error: Exception) -> Refusal:
        """The first of the user's lines in Numba's long message."""
        node, home = self.code.functions[self.entry]
        files = {os.path.basename(file): file for _, file in self.code.functions.values()}  # noqa: PTH119
        places = re.findall(r'File "(?:[^"]*[/\\])?([^"]+)", line (\d+)', str(error))
        own = ((files[name], int(line)) for name, line in places if name in files)
        return Refusal("Numba cannot compile it", *next(own, (home, node.lineno)))

    def _loop(self, loop: Any, role: str, form: tuple) -> Any:
        """A copy of one of the loops above around the user's code, named in the cache by a hash."""
        if (known := self._loops.get((role, form))) is None:
            code = self.code
            sources = [ast.dump(node) for node, _ in code.functions.values()]
            constants = [
                (each.dtype, each.shape, each.tobytes())
                if isinstance(each, np.ndarray)
                else (getattr(each, "__module__", ""), each.__name__)
                for each in code.constants.values()
            ]
            parts = (sources, constants, code.made, role, form, _STAMPS)
            digest = sha256(repr(parts).encode()).hexdigest()[:20]
            if digest not in _kernels:
                slots = {
                    key: (3 * place, numba.from_dtype(dtype), by_district)
                    for place, (key, dtype, by_district) in enumerate(form)
                }
                own = {
                    "view": typed_views.viewer(Layout(digest, slots), role),
                    "act": self._compiled(digest),
                }
                copy = FunctionType(loop.__code__, globals() | own)
                copy.__qualname__ += f"_{digest}"
                _kernels[digest] = kernel(copy)
            known = self._loops[role, form] = _kernels[digest]
        return known

    def _compiled(self, digest: str) -> Any:
        space = {"__name__": __name__, **operations.HELPERS, **self.code.constants}
        space |= {name: typed_views.setter(what) for name, (_, what) in self.code.made.items()}
        for name, (node, file) in self.code.functions.items():
            exec(compile(ast.Module([node], []), file, "exec"), space)
            space[name].__qualname__ += f"_{digest}"
            jit = numba.njit(boundscheck=True, error_model="python", **operations.INLINE)
            space[name] = jit(space[name])
        return space[self.entry]


class _Failure(Exception):
    """Compiled code raised an error."""


def _tested(test: str, world: World, date: str) -> Array:
    """Whether each district's name, or the date, passes a comparison."""
    attribute, comparison, texts = ast.literal_eval(test.removeprefix("test "))
    return np.array(_TESTS[comparison](date, texts)) if attribute == "date" else _named(test, world)


@lru_cache(maxsize=32)
def _named(test: str, world: World) -> Array:
    attribute, comparison, texts = ast.literal_eval(test.removeprefix("test "))
    own = getattr(world, f"{attribute}s") or [""] * len(world)
    return np.array([[_TESTS[comparison](text, texts)] for text in own])


class Elementwise:
    """A user's coupling, ``function(own, nearby)``, as a function of two arrays.

    One that is written for arrays gets them whole. One that is written for numbers, with ``if`` or
    ``math``, is compiled. So is one that gives no finite number, to raise as Python would.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        remember_source(function)
        self.__wrapped__ = function

    def __call__(self, own: Array, nearby: Array) -> Array:
        function = self.__wrapped__
        own, nearby = np.broadcast_arrays(own, nearby)
        with suppress(TypeError, ValueError), np.errstate(all="ignore"):
            # It gets copies, since it may change one and only then turn out to need numbers.
            if np.isfinite(change := function(own.copy(), nearby.copy())).all():
                return change

        def plain() -> Array:
            pairs = zip(own.ravel().tolist(), nearby.ravel().tolist(), strict=True)
            return np.reshape([float(function(*pair)) for pair in pairs], own.shape)

        title = getattr(function, "__name__", "The coupling")
        program = Program.of(function, title, {}, lambda code: code.add(function))
        return program.run(lambda: program.pairs(own, nearby), plain)

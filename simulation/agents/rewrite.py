"""Users' functions, rewritten into the Python that Numba compiles. Lines keep their numbers.

Comprehensions, and the ``sum``, ``max`` and their like around them, become loops in functions of
their own. Methods and assignments to attributes become calls. Globals become constants.
"""

import ast
import builtins
import copy
import math
from collections.abc import Mapping
from functools import partial
from types import FunctionType
from typing import Any

from marchland.simulation.agents.loops import LOOPS, as_loop
from marchland.simulation.agents.population import BORN, DISTRICT, Kind
from marchland.simulation.agents.scope import UNKNOWN, Code, Scope
from marchland.simulation.agents.syntax import (
    Refusal,
    arguments_of,
    assign,
    definition,
    guard_unassigned,
    local_names,
    remember_source,
    template,
)
from marchland.simulation.agents.views import kinds_of
from marchland.simulation.errors import MarchlandError

_TEXTS = ("id", "name", "province", "date")
_SLOW_MATH = ("exp", "expm1", "log", "log1p", "log2", "log10", "pow", "tanh", "sin", "cos", "erf")
_CHECKED = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul"}
_REWRITTEN = (ast.Pow, ast.LShift, ast.RShift)
_TO_WHOLE = (int, round, math.floor, math.ceil, math.trunc)
_DRAWS = {"choice": "u", "randint": "u", "uniform": "u", "gauss": "uv"}
_UNCOMPILED = (
    ast.Try,
    ast.Global,
    ast.Nonlocal,
    ast.With,
    ast.Import,
    ast.ImportFrom,
    ast.Lambda,
    ast.NamedExpr,
    ast.Match,
    ast.Delete,
    ast.FunctionDef,
    ast.ClassDef,
    ast.Dict,
    ast.DictComp,
    ast.Set,
    ast.SetComp,
)


class Rewrite(Code):
    """Users' functions, each rewritten once as it is first met."""

    def __init__(self, kinds: Mapping[str, Kind], lists: bool = False) -> None:
        super().__init__(kinds, lists)
        self._names: dict[tuple, str] = {}
        self._sources: dict[str, str] = {}

    def add(self, function: Any, owner: type | None = None) -> str:
        if (function, owner) not in self._names:
            name = self._names[function, owner] = f"_f{len(self._names)}"
            node = self._definition(function)
            body = _Body(self, function, owner, node)
            defaults = function.__defaults__ or ()
            node.args.defaults = [body.constant(each, node) for each in defaults]
            body.finish(name, node)
        return self._names[function, owner]

    def add_rule(self, function: Any, settings: Mapping[str, Any], only: str | None) -> str:
        """Rewrite a district's function, so that it stores its results and takes no settings."""
        node = self._definition(function)
        district = node.args.args[0].arg
        node.args = arguments_of([each.arg for each in node.args.args[:2]])
        numbers = [name for name, value in settings.items() if isinstance(value, int | float)]
        place = ast.Name("_here", ast.Load())
        taken = [
            assign(name, ast.Attribute(place, f"setting {name}", ast.Load())) for name in numbers
        ]
        node.body = [
            assign("_here", ast.Name(district, ast.Load())),
            *taken,
            *node.body,
            ast.Raise(),
        ]
        body = _Body(self, function, None, node)
        body.fixed = {name: value for name, value in settings.items() if name not in numbers}
        body.results = only or ""
        if body.scope & body.fixed.keys():
            raise body.refusal("it assigns to a setting that is no number", node)
        return body.finish("_rule", node)

    def _definition(self, function: Any) -> ast.FunctionDef:
        if not isinstance(function, FunctionType):
            raise Refusal(f"{function!r} is not a plain function", "", 0)
        file = function.__code__.co_filename
        if file not in self._sources:
            remember_source(function)
        source = self._sources[file] = vars(function).get("__source__") or self._sources.get(
            file, ""
        )
        return definition(function, source)


class _Body(Scope, ast.NodeTransformer):
    """Rewrites the statements of one function."""

    #: In a district's function: its only field, or an empty text if it has several.
    results: str | None = None

    def finish(self, name: str, node: ast.FunctionDef) -> str:
        node.name = name
        node.body = self.statements(node.body)
        guard_unassigned(node)
        file = self.function.__code__.co_filename
        self.rewrite.functions[name] = ast.fix_missing_locations(node), file
        return name

    def statements(self, body: list[Any]) -> list[Any]:
        return self.generic_visit(ast.Module(body, [])).body  # type: ignore[attr-defined]

    def visit(self, node: Any) -> Any:
        if isinstance(node, _UNCOMPILED):
            raise self.refusal(f"a {type(node).__name__.lower()} cannot be compiled", node)
        result = super().visit(node)
        for each in result if isinstance(result, list) else [result]:
            ast.copy_location(each, node)
        return result

    def visit_Name(self, node: ast.Name) -> Any:
        value = self.value(node)
        return node if value is UNKNOWN else self.constant(value, node)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        if not isinstance(node.ctx, ast.Load):
            raise self.refusal("this assignment cannot be compiled", node)
        if (value := self.value(node)) is not UNKNOWN:
            return self.constant(value, node)
        member, owner = self.member(node)
        if isinstance(member, property) and self.is_self(node.value):
            return self.helper(self.rewrite.add(member.fget, owner), node.value)
        if isinstance(member, property) and not self.is_district(node.value):
            return self.helper(self.rewrite.add(member.fget, owner), self.visit(node.value))
        self.rewrite.read.add(node.attr)
        return self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        holder, key = self.value(node.value), self.value(node.slice)
        if isinstance(holder, Mapping) and isinstance(key, str) and key in holder:
            self.rewrite.lookups.append((partial(holder.get, key), holder[key]))
            return self.constant(holder[key], node)
        if isinstance(key, str) and isinstance(node.ctx, ast.Load):
            self.rewrite.read.add(key)
            return ast.Attribute(self.visit(node.value), key, ast.Load())
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> Any:
        """A test of a district's name or date is worked out beforehand, as a field."""
        left, right = node.left, node.comparators[0]
        for place, other in enumerate(node.comparators):
            # Views are values here, so that the same agent is an equal one.
            if isinstance(node.ops[place], ast.Is | ast.IsNot) and self.value(other) is not None:
                node.ops[place] = ast.Eq() if isinstance(node.ops[place], ast.Is) else ast.NotEq()
        if len(node.ops) == 1 and isinstance(left, ast.Attribute) and left.attr in _TEXTS:
            several = isinstance(right, ast.Tuple | ast.List | ast.Set)
            texts = [self.value(each) for each in right.elts] if several else self.value(right)  # type: ignore[attr-defined]
            listed = texts if isinstance(texts, list | tuple) else [texts]
            if all(isinstance(each, str) for each in listed):
                test = f"test {(left.attr, type(node.ops[0]).__name__, texts)!r}"
                self.rewrite.read.add(test)
                return ast.Attribute(self.visit(left.value), test, ast.Load())
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        self.generic_visit(node)
        left, right = node.left, node.right
        if isinstance(node.op, ast.Pow):
            return self.helper("_power", left, right)
        if isinstance(node.op, ast.LShift):
            return self.helper("_mul", left, self.helper("_power", ast.Constant(2), right))
        if isinstance(node.op, ast.RShift):
            return ast.BinOp(left, ast.FloorDiv(), self.helper("_power", ast.Constant(2), right))
        checked = _CHECKED.get(type(node.op))
        return self.helper(f"_{checked}", left, right) if checked else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Invert):  # Numba takes ~True for False, and Python for -2.
            raise self.refusal("~ cannot be compiled", node)
        return self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> Any:
        return self.constant(node.value, node) if isinstance(node.value, int) else node

    def visit_Raise(self, node: ast.Raise) -> Any:
        # Any error has the turn run again in Python, which then raises the user's own.
        return ast.Raise(ast.Name("ArithmeticError", ast.Load()))

    def visit_Assert(self, node: ast.Assert) -> Any:
        return self.visit(ast.If(ast.UnaryOp(ast.Not(), node.test), [ast.Raise()], []))

    def visit_Return(self, node: ast.Return) -> Any:
        if self.results is None:
            return self.generic_visit(node)
        value, here = node.value, ast.Name("_here", ast.Load())
        if isinstance(value, ast.Dict):
            pairs = [(self.value(k), v) for k, v in zip(value.keys, value.values, strict=True)]
        else:
            pairs = [(self.results, value or ast.Constant(None))]
        stores = [self.stored(f"result {name}", self.visit(each), here) for name, each in pairs]
        return [*map(ast.Expr, stores), ast.Return()]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        return self.visit(ast.Assign([node.target], node.value)) if node.value else ast.Pass()

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        target, first = node.target, []

        def once(part: Any) -> ast.Name:
            first.append(assign(name := self.temporary(), self.visit(part)))
            return ast.Name(name, ast.Load())

        if not isinstance(target, ast.Name):
            target.value = once(target.value)
        if isinstance(target, ast.Subscript):
            if any(isinstance(each, ast.Slice) for each in ast.walk(target.slice)):
                raise self.refusal("this assignment cannot be compiled", node)
            target.slice = once(target.slice)
        old = copy.deepcopy(target)
        old.ctx = ast.Load()
        if checked := _CHECKED.get(type(node.op)):
            new = self.helper(f"_i{checked}", self.visit(old), self.visit(node.value))
        elif isinstance(target, ast.Attribute) or isinstance(node.op, _REWRITTEN):
            new = self.visit(ast.BinOp(old, node.op, node.value))
        else:
            return [*first, ast.AugAssign(target, node.op, self.visit(node.value))]
        if isinstance(target, ast.Attribute):
            return [*first, ast.Expr(self.stored(target.attr, new, target.value))]
        return [*first, ast.Assign([target], new)]

    def visit_Assign(self, node: ast.Assign) -> Any:
        later: list[Any] = []

        def simple(target: Any) -> Any:
            if isinstance(target, ast.Tuple):
                return ast.Tuple([simple(each) for each in target.elts], ast.Store())
            if not isinstance(target, ast.Attribute):
                return self.visit(target)
            name = self.temporary()
            value = ast.Name(name, ast.Load())
            later.append(ast.Expr(self.stored(target.attr, value, self.visit(target.value))))
            return ast.Name(name, ast.Store())

        return [ast.Assign([simple(each) for each in node.targets], self.visit(node.value)), *later]

    def visit_ListComp(self, node: Any) -> Any:
        (first, *more), name = node.generators, getattr(node.elt, "id", None)
        of_agents = (
            isinstance(first.iter, ast.Call) and getattr(first.iter.func, "attr", "") == "agents"
        )
        plain = name and name == getattr(first.target, "id", None) and len(first.ifs) == 1
        if self.rewrite.lists or more or not (of_agents and plain):
            return self.loop("list", node, {})
        node.elt = first.ifs.pop()
        first.target = ast.Name("_each", ast.Store())
        return self.loop("some", node, {}, alias=name)

    def visit_Call(self, node: ast.Call) -> Any:
        called, options = self.value(node.func), {each.arg: each.value for each in node.keywords}
        name = getattr(called, "__name__", "")
        if name in LOOPS and called is getattr(builtins, name) and node.args:
            if len(node.args) == 1:
                return self.loop(name, node.args[0], options)
            if name in ("max", "min") and options:
                return self.loop(name, ast.Tuple(node.args, ast.Load()), options)
        if called is UNKNOWN and isinstance(node.func, ast.Attribute):
            return self.method(node.func, node)
        given = [*node.args, *options.values()]
        if called is round and len(given) == 2:
            return self.helper("_rounded", *map(self.visit, given))
        if any(called is each for each in _TO_WHOLE) and len(given) == 1:
            number = self.helper("_small", self.visit(given[0]))
            return ast.Call(self.visit(node.func), [number], [])
        if called is not getattr(math, name, None):
            return self.generic_visit(node)
        slow = self.owner and name in _SLOW_MATH
        holders = {holder for each in node.args for holder in self.holders(each)} if slow else ()
        # Python raises where these would give NaN or infinity.
        call = self.helper("_finite", self.generic_visit(node))
        if len(holders) != 1 or "" in holders:
            return call
        self.rewrite.remembered += 1
        holder = template(min(holders), node)[0].value
        known = self.helper("_recall", holder, ast.Constant(self.rewrite.remembered - 1))
        anew = self.helper("_keep", call, *known.args)
        return ast.IfExp(ast.Compare(known, [ast.Eq()], [known]), known, anew)  # NaN is unknown.

    def method(self, target: ast.Attribute, node: ast.Call) -> Any:
        name, (member, owner) = target.attr, self.member(target)
        if name in ("agents", "neighbors_by", "weights_by") and len(node.args) == 1:
            return self.looked_up(name, self.value(node.args[0]), self.visit(target.value), node)
        inherited = isinstance(target.value, ast.Call) and self.value(target.value.func) is super
        receiver = ast.Name(str(self.itself), ast.Load()) if inherited else self.visit(target.value)
        given = [self.visit(each) for each in node.args]
        options = [ast.keyword(each.arg, self.visit(each.value)) for each in node.keywords]
        if isinstance(member, staticmethod):
            call = self.helper(self.rewrite.add(member.__func__), *given)
        elif member is not None and "__source__" in getattr(member, "__dict__", ()):
            call = self.helper(self.rewrite.add(member, owner), receiver, *given)
        elif name in _DRAWS:
            call = self.helper(f"_{name}", *given)
            options += [ast.keyword(u, self.helper("_random", receiver)) for u in _DRAWS[name]]
        elif name == "spawn" and not given:
            call = self.helper("_spawn", receiver)
            for each in reversed(options):
                call = self.stored(str(each.arg), each.value, call)
            return call
        elif name == "move_to" and len(given) == 1:
            return self.stored(DISTRICT, self.helper("_place", given[0]), receiver)
        elif name in ("random", "remove") and not given:
            self.rewrite.written |= {BORN} if name == "remove" else set()
            call = self.helper(f"_{name}", receiver)
        else:
            call = ast.Call(ast.Attribute(receiver, name, ast.Load()), given, [])
        call.keywords = options
        return call

    def looked_up(self, method: str, which: Any, district: Any, node: ast.Call) -> Any:
        if not isinstance(which, (str, type) if method == "agents" else str):
            raise self.refusal(f"the argument of {method} is not written out", node)
        if method != "agents":
            self.rewrite.layers.add(str(which))
            return ast.Attribute(district, f"{method} {which}", ast.Load())
        try:
            names = kinds_of(which, self.rewrite.kinds)
        except MarchlandError as error:
            raise self.refusal(str(error), node) from None
        if len(names) > 1:
            raise self.refusal(f"several rules have such agents; name one, as {names[0]!r}", node)
        self.rewrite.met.add(names[0])
        return self.helper("_living", ast.Attribute(district, f"agents {names[0]}", ast.Load()))

    def loop(
        self, reduction: str, over: Any, options: dict[Any, Any], alias: str | None = None
    ) -> Any:
        """A call of a new function that runs a comprehension, or any sequence, as a loop."""
        if reduction == "sorted" and isinstance(self.value(options.get("reverse")), bool):
            reduction = "reverse " * self.value(options.pop("reverse")) + reduction
        key, default = options.pop("key", None), options.pop("default", None)
        if options:
            raise self.refusal(f"{reduction} with {min(options)}= cannot be compiled", over)
        node, first = as_loop(reduction, over, key, default, alias)
        used = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        free = sorted((used & self.scope) - set(local_names(node)) - {"_over"})
        node.args = arguments_of(["_over", *free])
        body = _Body(self.rewrite, self.function, self.owner, node)
        body.fixed = self.fixed
        name = f"_loop{len(self.rewrite.functions)}"
        self.rewrite.functions[name] = node, ""
        outer = [ast.Name(each, ast.Load()) for each in free]
        return self.helper(body.finish(name, node), self.visit(first), *outer)

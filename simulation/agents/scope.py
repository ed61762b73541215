"""What users' names stand for when their code is rewritten, and a record of what it touches."""

import ast
import builtins
import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from marchland.simulation.agents.population import DISTRICT, Kind
from marchland.simulation.agents.syntax import Refusal, local_names

UNKNOWN = object()


class Code(ABC):
    """Rewritten functions, with what they touch.

    Attributes
    ----------
    functions
        Each definition and its file, by the name under which the others call it.
    constants
        The arrays, tuples and library functions that they use.
    made
        The calls that need a compiled helper made, as (helper, argument) by name.
    read, written, layers, met
        The attributes that they read and assign, and the layers and kinds that they look up.
    lists
        Whether a choice among a district's agents is a true list, which is slower but can change.
    remembered
        The number of costly expressions that are worked out once a district, not once an agent.
    """

    def __init__(self, kinds: Mapping[str, Kind], lists: bool = False) -> None:
        self.kinds, self.lists = kinds, lists
        self.remembered = 0
        self.functions: dict[str, tuple[ast.FunctionDef, str]] = {}
        self.constants: dict[str, Any] = {}
        self.made: dict[str, tuple[str, str]] = {}
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.layers: set[str] = set()
        self.met: set[str] = set()
        self.called: set[str] = set()
        self.lookups: list[tuple[Callable[[], Any], Any]] = []

    def outdated(self) -> bool:
        """Whether a global that was taken as a constant has changed since."""
        for lookup, then in self.lookups:
            now = lookup()
            if not (
                np.array_equal(now, then) if isinstance(then, list | np.ndarray) else now is then
            ):
                return True
        return False

    @abstractmethod
    def add(self, function: Any, owner: type | None = None) -> str:
        """Rewrite a function, or a method of ``owner``, and give its new name."""


class Scope:
    """What the names in one function stand for, and the calls that replace them."""

    def __init__(
        self, rewrite: Code, function: Any, owner: type | None, node: ast.FunctionDef
    ) -> None:
        self.rewrite, self.function, self.owner = rewrite, function, owner
        self.itself = function.__code__.co_varnames[0] if owner else None
        self.scope = set(local_names(node))
        self.fixed: dict[str, Any] = {}

    def refusal(self, reason: str, node: Any) -> Refusal:
        code = self.function.__code__
        return Refusal(reason, code.co_filename, getattr(node, "lineno", code.co_firstlineno))

    def value(self, node: Any) -> Any:
        """What a global, or an attribute of one, stands for. ``UNKNOWN`` for anything else."""
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name) and node.id not in self.scope:
            if node.id in self.fixed:
                return self.fixed[node.id]
            lookup = partial(_global, self.function, node.id)
        elif isinstance(node, ast.Attribute):
            base = self.owner if self.is_self(node.value) else self.value(node.value)
            if base is UNKNOWN or isinstance(base, np.ndarray | list | str | int | float):
                return UNKNOWN
            if base is self.owner and hasattr(
                inspect.getattr_static(base, node.attr, None), "__get__"
            ):
                return UNKNOWN
            lookup = partial(getattr, base, node.attr, UNKNOWN)
        else:
            return UNKNOWN
        value = lookup()
        kept = copy.deepcopy(value) if isinstance(value, list | np.ndarray) else value
        self.rewrite.lookups.append((lookup, kept))
        return value

    def is_self(self, node: Any) -> bool:
        return isinstance(node, ast.Name) and node.id == self.itself

    def constant(self, value: Any, node: Any) -> Any:
        value = getattr(value, "py_func", value.item() if isinstance(value, np.generic) else value)
        if isinstance(value, int) and abs(value) >= 2**63:
            raise self.refusal("a whole number has more than 64 bits", node)
        if value is None or type(value) in (bool, int, float, str):
            return ast.Constant(value)
        home = getattr(value, "__module__", None) or ""
        library = isinstance(value, np.ufunc) or home in ("builtins", "math", "numpy")
        if isinstance(value, FunctionType) and not library:
            return ast.Name(self.rewrite.add(value), ast.Load())
        if isinstance(value, tuple | list):
            return ast.Tuple([self.constant(each, node) for each in value], ast.Load())
        if not (library or isinstance(value, np.ndarray)):
            raise self.refusal(f"it uses {ast.unparse(node)[:40]}, which cannot be compiled", node)
        name = f"_c{len(self.rewrite.constants)}"
        self.rewrite.constants[name] = value
        return ast.Name(name, ast.Load())

    def helper(self, name: str, *arguments: Any, made_for: str | None = None) -> ast.Call:
        """A call of one of the compiled helpers, whose arguments are rewritten already."""
        self.rewrite.called.add(name)
        if made_for is not None:
            made = self.rewrite.made
            known = (key for key in made if made[key] == (name, made_for))
            made[key := next(known, f"{name}{len(made)}")] = name, made_for
            name = key
        return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])

    def stored(self, name: str, value: Any, holder: Any) -> ast.Call:
        self.rewrite.written.add(name)
        return self.helper("_set", value, holder, made_for=name)

    def member(self, node: ast.Attribute) -> tuple[Any, type | None]:
        """The user's method or property that an attribute names, and the class that has it."""
        receiver = node.value
        if self.owner and isinstance(receiver, ast.Call) and self.value(receiver.func) is super:
            order = self.owner.__mro__
            bases = order[order.index(_global(self.function, "__class__")) + 1 :]
            return next(
                (vars(b)[node.attr] for b in bases if node.attr in vars(b)), None
            ), self.owner
        classes = [kind.agent_class for kind in self.rewrite.kinds.values()]
        found = {}
        for owner in filter(None, [self.owner] if self.is_self(receiver) else classes):
            member = inspect.getattr_static(owner, node.attr, None)
            function = (
                member.fget if isinstance(member, property) else getattr(member, "__func__", member)
            )
            if "__source__" in getattr(function, "__dict__", ()):
                found[owner] = member
        if len(found) > 1:
            raise self.refusal(f"several classes of agent have a {node.attr}", node)
        return next(((member, owner) for owner, member in found.items()), (None, None))

    def is_district(self, node: Any) -> bool:
        return isinstance(node, ast.Attribute) and node.attr == DISTRICT

    def temporary(self) -> str:
        self.scope.add(name := f"_t{len(self.scope)}")
        return name

    def holders(self, node: Any) -> Iterator[str]:
        """Whose attributes a formula reads, with an empty text for anything else that may vary."""
        if isinstance(node, ast.BinOp | ast.UnaryOp):
            for child in ast.iter_child_nodes(node):
                yield from self.holders(child) if isinstance(child, ast.expr) else ()
        elif not isinstance(self.value(node), int | float):
            holder = node.value if isinstance(node, ast.Attribute) else None
            own = self.is_district(holder) and self.is_self(holder.value)  # type: ignore[union-attr]
            local = isinstance(holder, ast.Name) and not self.is_self(holder)
            yield ast.unparse(holder) if holder and (own or local) else ""


def _global(function: FunctionType, name: str) -> Any:
    if name in function.__code__.co_freevars and function.__closure__:
        return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents
    return function.__globals__.get(name, getattr(builtins, name, UNKNOWN))

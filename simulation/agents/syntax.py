"""Finding a function's source, and the pieces of syntax that its rewrite is built from."""

import ast
import copy
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import FunctionType
from typing import Any

_SCOPES = (ast.ListComp, ast.GeneratorExp, ast.Lambda)


class Refusal(Exception):
    """Code that cannot be compiled. The arguments are the reason, the file and the line."""


def remember_source(function: Any) -> None:
    """Keep a function's file with it, since the file may change and a worker may not have it."""
    if isinstance(function, FunctionType) and "__source__" not in vars(function):
        file = function.__code__.co_filename
        linecache.checkcache(file)
        function.__dict__["__source__"] = "".join(linecache.getlines(file, function.__globals__))


def definition(function: FunctionType, source: str) -> ast.FunctionDef:
    """A function or lambda in its file's source, without decorators and annotations."""
    code = function.__code__
    file, first = code.co_filename, code.co_firstlineno
    found = [node for node in _definitions(source) if _starts(node) == (code.co_name, first)]
    if len(found) != 1:
        raise Refusal("its source cannot be found", file, first)
    node = copy.deepcopy(found[0])
    node.args.kw_defaults = [None] * len(node.args.kwonlyargs)
    body = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return function_of(node.args, body, node)


@lru_cache(maxsize=16)
def _definitions(source: str) -> list[Any]:
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:
        return []
    return [node for node in nodes if isinstance(node, ast.FunctionDef | ast.Lambda)]


def _starts(node: Any) -> tuple[str, int]:
    """The name and first line that Python gives a definition's code."""
    lines = [each.lineno for each in (node, *getattr(node, "decorator_list", ()))]
    return getattr(node, "name", "<lambda>"), min(lines)


def local_names(node: ast.AST) -> Iterator[str]:
    """A function's arguments and local names."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.arg):
            yield child.arg
        elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            yield child.id
        elif not isinstance(child, _SCOPES):
            yield from local_names(child)


def template(text: str, place: Any) -> list[Any]:
    """Statements from text, at the line of ``place``."""
    module = ast.parse(text)
    for node in ast.walk(module):
        ast.copy_location(node, place)
    return module.body


def assign(name: str, value: Any) -> ast.Assign:
    """``name = value``."""
    return ast.Assign([ast.Name(name, ast.Store())], value)


def arguments_of(names: list[str]) -> ast.arguments:
    """Plain arguments with these names."""
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def function_of(arguments: ast.arguments, body: list[Any], place: Any) -> ast.FunctionDef:
    """A definition at the line of ``place``."""
    node = template("def function(): pass", place)[0]
    node.args, node.body = arguments, body
    return node


def guard_unassigned(node: ast.FunctionDef) -> None:
    """Make it an error to read a local name before it has a value. Numba would read a zero."""
    own = {name for name in local_names(node) if not name.startswith("_")}
    given = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    doubtful: set[str] = set()
    _surely_assigned(node.body, given, own, doubtful)
    if doubtful:
        _Flagged(doubtful).generic_visit(node)
        node.body[:0] = [assign(f"_has_{name}", ast.Constant(False)) for name in sorted(doubtful)]


def _names(node: Any, context: type) -> set[str]:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return {each.id for each in names if isinstance(each.ctx, context)}


def _surely_assigned(
    body: list[Any], known: set[str], own: set[str], doubtful: set[str]
) -> set[str]:
    """The names that have a value after these statements. Other reads are added to ``doubtful``."""
    for each in body:
        head = getattr(each, "iter", getattr(each, "test", each))
        doubtful |= (_names(head, ast.Load) & own) - known
        if isinstance(each, ast.Return | ast.Raise | ast.Break | ast.Continue):
            return own
        if head is each:
            known = known | _names(each, ast.Store)
            continue
        inside = known | _names(getattr(each, "target", head), ast.Store)
        after = [
            _surely_assigned(each.body, inside, own, doubtful),
            _surely_assigned(each.orelse, known, own, doubtful),
        ]
        known = after[0] & after[1] if isinstance(each, ast.If) else known
    return known


class _Flagged(ast.NodeTransformer):
    """Notes when each of some names gets a value, and checks that wherever it is read."""

    def __init__(self, names: set[str]) -> None:
        self.names = names

    def flags(self, node: Any) -> list[Any]:
        stored = sorted(_names(node, ast.Store) & self.names)
        return [assign(f"_has_{name}", ast.Constant(True)) for name in stored]

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id not in self.names or not isinstance(node.ctx, ast.Load):
            return node
        flag = ast.Name(f"_has_{node.id}", ast.Load())
        return ast.Call(ast.Name("_assigned", ast.Load()), [node, flag], [])

    def visit_Assign(self, node: ast.Assign) -> Any:
        return [self.generic_visit(node), *self.flags(node)]

    def visit_For(self, node: ast.For) -> Any:
        self.generic_visit(node)
        node.body[:0] = self.flags(node.target)
        return node

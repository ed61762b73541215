"""Comprehensions, with the ``sum``, ``max`` or their like around them, as plain loops."""

import ast
import sys
from typing import Any

from marchland.simulation.agents.syntax import arguments_of, assign, function_of, template

#: For each reduction, the statements before its loop, for each ``_item``, and after it.
_BEST = """if not _found: _found, _record, _best = True, _key, _item
elif _key {} _record: _record, _best = _key, _item"""
_INSERT = """_all.append(_item); _keys.append(_key); _at = len(_all) - 1
while _at and _key {} _keys[_at - 1]:
 _all[_at], _keys[_at] = _all[_at - 1], _keys[_at - 1]; _at -= 1
_all[_at], _keys[_at] = _item, _key"""
LOOPS = {
    "list": ("_all = []", "_all.append(_item)", "return _all"),
    # Agents that pass a test. Each is written down, and kept by counting it, without a branch.
    "some": (
        "_some = _room_for(_over); _size = 0",
        "_size = _write(_some, _size, _each, bool(_item))",
        "return _first(_some, _size)",
    ),
    "sum": ("_sum = 0", "_sum += _item", "return _sum"),
    "any": ("", "if _item: return True", "return False"),
    "all": ("", "if not _item: return False", "return True"),
    "max": ("_found = False", _BEST.format(">"), "if _found: return _best"),
    "min": ("_found = False", _BEST.format("<"), "if _found: return _best"),
    "sorted": ("_all = []; _keys = []", _INSERT.format("<"), "return _all"),
    "reverse sorted": ("_all = []; _keys = []", _INSERT.format(">"), "return _all"),
}
if sys.version_info >= (3, 12):  # From then on, Python's sum makes up for rounding (Neumaier).
    LOOPS["sum"] = (
        "_sum = _lost = 0",
        """_term = _item + 0; _next = _sum + _term
_lost += (_sum - _next) + _term if abs(_sum) >= abs(_term) else (_term - _next) + _sum
_sum = _next""",
        "return _finite(_sum + _lost)",
    )


def as_loop(
    reduction: str, over: Any, key: Any, default: Any, alias: str | None
) -> tuple[ast.FunctionDef, Any]:
    """A function, still without arguments, that reduces ``_over``, and the sequence to pass it.

    ``alias`` is a further name for ``_each``, the item that the loop has reached.
    """
    if not _in_one_loop(reduction, over, key):
        each = ast.comprehension(ast.Name("_each", ast.Store()), over, [], 0)
        over = ast.copy_location(ast.ListComp(ast.Name("_each", ast.Load()), [each]), over)
    before, inner, after = (template(each, over) for each in LOOPS[reduction])
    item = ast.Name("_item", ast.Load())
    if isinstance(key, ast.Lambda):
        inner[:0] = [assign(key.args.args[0].arg, item), assign("_key", key.body)]
    else:
        inner[:0] = [assign("_key", ast.Call(key, [item], []) if key else item)]
    if reduction in ("max", "min"):
        after.append(ast.Return(default) if default else ast.Raise())
    inner[:0] = [assign("_item", over.elt)]
    if alias:
        inner[:0] = [assign(alias, ast.Name("_each", ast.Load()))]
    first, over.generators[0].iter = over.generators[0].iter, ast.Name("_over", ast.Load())
    if isinstance(first, ast.GeneratorExp) and "sorted" in reduction:
        first = ast.copy_location(ast.ListComp(first.elt, first.generators), first)
    for each in reversed(over.generators):
        for test in reversed(each.ifs):
            inner = [ast.If(test, inner, [])]
        inner = [ast.For(each.target, each.iter, inner, [])]
    return function_of(arguments_of([]), [*before, *inner, *after], over), first


def _in_one_loop(reduction: str, over: Any, key: Any) -> bool:
    """Whether items can be reduced as they are made, with every call in Python's order.

    Python finishes a list before it stops early or asks for a key, and ``sorted`` makes a list.
    """
    if isinstance(over, ast.GeneratorExp):
        return not (key and "sorted" in reduction)
    return isinstance(over, ast.ListComp) and not key and reduction not in ("any", "all")

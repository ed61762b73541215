"""Hashes of code, for a result's record and for a sweep to notice that its model has changed."""

import dis
import hashlib
import platform
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from marchland import scenarios, simulation
from marchland.analysis.results.records import versions
from marchland.scenarios.files import file_hash
from marchland.scenarios.scenario import Scenario

PLAIN = (str, bytes, int, float, complex, type(None), type(...))


@cache
def build_hash() -> str:
    """A hash of marchland's own models, the libraries under them and the kind of machine."""
    studies = (str(Path(__file__).parents[1] / name) for name in ("sweeps", "calibration"))
    folders = [*simulation.__path__, *scenarios.__path__, *studies]
    sources = [file_hash(file) for each in folders for file in sorted(Path(each).rglob("*.py"))]
    return code_hash((sources, versions(), platform.system(), platform.machine()))


def own_code(scenario: Scenario) -> dict[str, str]:
    """The hash of each registered rule and coupling that a scenario or its sweep names."""
    kinds = zip(("rule", "coupling"), scenario.registered, strict=True)
    return {f"the {kind} {name!r}": code_hash(own[name]) for kind, own in kinds for name in own}


def code_hash(value: Any) -> str:
    """A hash of a user's rule or function, with the helpers, globals and closures that it uses.

    It needs no source file, and does not depend on comments, line numbers or addresses.
    """
    digest = hashlib.sha256()
    waiting, seen = [value], dict[int, tuple[int, Any]]()
    while waiting:
        item = waiting.pop()
        if isinstance(item, PLAIN):
            label = item if isinstance(item, bytes) else ascii(item).encode()
        elif id(item) in seen and not isinstance(item, tuple):
            label = f"item {seen[id(item)][0]} again".encode()
        else:
            seen[id(item)] = len(seen), item  # Held, so that no other object takes its id.
            parts = list(_parts(item))
            label = f"{type(item).__name__} of {len(parts)}".encode()
            waiting += parts
        digest.update(label + b"\0")
    return digest.hexdigest()


def _parts(item: Any) -> Iterator[Any]:
    """What an object's behavior is made of."""
    if isinstance(item, list | tuple):
        yield from item
    elif isinstance(item, Mapping):
        yield from item.items()
    elif isinstance(item, set | frozenset):
        yield from sorted(item, key=repr)
    elif isinstance(item, np.ndarray):
        yield item.shape, str(item.dtype), item.tolist() if item.dtype == object else item.tobytes()
    elif isinstance(item, CodeType):
        yield item.co_code, item.co_consts, item.co_names, item.co_varnames[: item.co_argcount]
    elif isinstance(item, FunctionType):
        yield from _function_parts(item)
    elif isinstance(item, ModuleType):
        yield item.__name__, vars(item).get("__version__")
    elif isinstance(item, type):
        yield item.__qualname__
        if _is_users(getattr(sys.modules.get(item.__module__), "__file__", None), item.__module__):
            yield item.__bases__
            for name, member in vars(item).items():
                if not name.startswith(("__", "_abc")) or isinstance(member, FunctionType):
                    yield name, member
    else:
        yield from _object_parts(item)


def _function_parts(function: FunctionType) -> Iterator[Any]:
    yield function.__code__, function.__defaults__, function.__kwdefaults__
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The cell of a name that is not yet bound is empty.
            yield cell.cell_contents
    if _is_users(function.__code__.co_filename, function.__globals__.get("__name__", "")):
        steps = list(_instructions(function.__code__))
        names = sorted({step.argval for step in steps if step.opcode in dis.hasname})
        loaded = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        spaces = [{name: value for name, value in function.__globals__.items() if name in loaded}]
        for space in spaces:
            for name in filter(space.__contains__, names):
                yield name, (value := space[name])
                own = isinstance(value, ModuleType) and _is_users(vars(value).get("__file__"), "")
                if own and not any(vars(value) is each for each in spaces):
                    spaces.append(vars(value))
        for step in steps:
            with suppress(ImportError, ValueError):
                spec = find_spec(step.argval) if step.opname == "IMPORT_NAME" else None
                if spec and spec.has_location and _is_users(spec.origin, spec.name):
                    yield file_hash(str(spec.origin))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _object_parts(item: Any) -> Iterator[Any]:
    """The function behind a wrapper, such as Numba's or a property, or else what pickle keeps."""
    for name in ("__wrapped__", "fget", "func"):
        if isinstance(inner := getattr(item, name, None), FunctionType):
            yield inner, getattr(item, "args", None), getattr(item, "keywords", None)
            return
    with suppress(Exception):  # What cannot be pickled, such as an open file, counts by its type.
        kept = item.__reduce_ex__(4)
        yield [list(each) if isinstance(each, Iterator) else each for each in kept]


def _is_users(file: str | None, module: str) -> bool:
    """Whether code is neither marchland's, Python's nor an installed library's."""
    if module.partition(".")[0] in ("marchland", "builtins"):
        return False
    libraries = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    if file is None:
        return module == "__main__" or (bool(module) and module not in sys.modules)
    return not file.startswith((*libraries, "<frozen"))

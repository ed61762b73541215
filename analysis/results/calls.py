"""A job's arguments as JSON, with each file known by its name and hash, and back again.

A record is made to be sent, so it holds no path.
"""

import math
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

import marchland
from marchland.scenarios.scenario import Scenario

#: Arguments on which no result depends. A record neither holds them nor may supply them.
UNRECORDED = ("out", "rules", "workers", "cluster", "restart", "progress")


def encoded(value: Any, files: Mapping[Path, str], folder: Path, *, paths: bool) -> Any:
    """An argument as plain data. ``files`` has the inputs' hashes, and paths start at ``folder``.

    Unless the argument takes ``paths``, a bare word is text, even if a folder has that name.
    """

    def inner(item: Any) -> Any:
        return encoded(item, files, folder, paths=paths)

    if isinstance(value, Scenario):
        return encoded(value.document, files, value.folder, paths=True)
    if isinstance(value, np.ndarray | np.generic):
        return inner(value.tolist())
    if isinstance(value, str) and not paths and not set(value) & set("./\\"):
        return value
    if isinstance(value, str | os.PathLike):
        return _file(value, files, folder) or (
            value if isinstance(value, str) else Path(value).name
        )
    if isinstance(value, float) and not math.isfinite(value):
        return {"$number": str(value)}
    if isinstance(value, bool | int | float | date | None):
        return value.isoformat() if isinstance(value, date) else value
    if isinstance(value, list | tuple | range | set):
        return [inner(item) for item in (sorted(value, key=repr) if type(value) is set else value)]
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: inner(item) for key, item in value.items()}
        return {"$items": [[key, inner(item)] for key, item in value.items()]}
    kind = type(value).__name__
    if is_dataclass(value) and _public_class(kind) is type(value):
        given = {each.name: getattr(value, each.name) for each in fields(value) if each.init}
        if all(isinstance(item, str | int | float | Mapping | None) for item in given.values()):
            return {"$type": kind, "fields": inner(given)}
    return {"$object": kind}


def _file(given: Any, files: Mapping[Path, str], folder: Path) -> dict[str, Any] | None:
    """The path of an input, or that of a folder by one of the inputs in it."""
    with suppress(OSError, ValueError):  # Most text is no path.
        path = (folder / Path(given).expanduser()).resolve()
        if path in files:
            return {"$file": path.name, "sha256": files[path]}
        for file, digest in files.items() if given else ():
            entry = {"$file": file.name, "sha256": digest}
            if path in file.parents:
                return entry | {"levels_up": file.parents.index(path) + 1}
    return None


def decoded(value: Any, find: Callable[[str, str], Path]) -> Any:
    """The argument that :func:`encoded` stood for. ``find`` gives a file for a name and hash."""
    if isinstance(value, list):
        return [decoded(item, find) for item in value]
    if not isinstance(value, dict):
        return value
    if "$file" in value:
        path = find(value["$file"], value["sha256"])
        return str([path, *path.parents][min(value.get("levels_up", 0), len(path.parents))])
    if "$number" in value:
        return float(value["$number"])
    if "$items" in value:
        items = value["$items"]
        return {tuple(k) if isinstance(k, list) else k: decoded(v, find) for k, v in items}
    if "$type" in value and (kind := _public_class(value["$type"])):
        return kind(**decoded(value["fields"], find))
    if "$type" in value or "$object" in value:
        raise TypeError(f"It was given a {value.get('$object') or value['$type']} in memory.")
    return {key: decoded(item, find) for key, item in value.items()}


def public(name: Any) -> Any:
    """What marchland exports under a name, or None. A record can reach nothing else."""
    return getattr(marchland, name) if name in vars(marchland)["__all__"] else None


def _public_class(name: str) -> Any:
    found = public(name)
    return found if isinstance(found, type) and is_dataclass(found) else None

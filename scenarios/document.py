"""A scenario as plain nested data: read from TOML, and changed by dotted keys."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from marchland.scenarios.files import PathLike, note_input
from marchland.scenarios.readers.sources import Source
from marchland.simulation.errors import MarchlandError

MAX_BYTES = 10_000_000
MAX_DEPTH = 16
Document = Mapping[str, Any]
# The TOML parser's time and memory grow with the square of a dotted key's length.
_LONG_KEY = re.compile(
    r"""(?:^|[{,\[])[ \t]*(?:(?:[\w-]+|"[^"\n]*"|'[^'\n]*')[ \t]*\.[ \t]*){17}""", re.M
)


def read_document(path: PathLike) -> dict[str, Any]:
    """The contents of a scenario file."""
    file = Path(path)
    if not file.is_file():
        raise MarchlandError(f"There is no scenario file {str(path)!r}.")
    if file.stat().st_size > MAX_BYTES:
        raise MarchlandError(
            f"{file} is over {MAX_BYTES:,} bytes. Put data in files that it names."
        )
    note_input(file)
    return parse_document(Source(file.name, lambda: file.open("rb")).text(), file.name)


def parse_document(text: str, name: str = "The scenario") -> dict[str, Any]:
    """The contents of a scenario's text."""
    too_deep = MarchlandError(f"{name} nests more than {MAX_DEPTH} levels deep. Flatten it.")
    if _LONG_KEY.search(text):
        raise too_deep
    try:
        document = tomllib.loads(text)
        if _depth(document) > MAX_DEPTH:
            raise too_deep
    except RecursionError:
        raise too_deep from None
    except tomllib.TOMLDecodeError as error:
        raise MarchlandError(
            f"{name} is not valid TOML: {error}. Text needs straight quotes, numbers a decimal "
            "point, and paths forward slashes."
        ) from None
    return document


def _depth(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, inner), default=0)


def with_changes(document: Document, changes: Mapping[str, Any]) -> Document:
    """A document with values set at dotted keys, or removed where the value is None.

    An item of a list is named by its position from 0. Untouched parts are shared, not copied.
    """
    for key, value in changes.items():
        parts = [part.strip('"') for part in re.findall(r'"[^"]*"|[^.]+', key)]
        if not 0 < len(parts) <= MAX_DEPTH:
            raise MarchlandError(f"{key!r} is not a scenario key. Write one like run.steps.")
        plain = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
        document = _set(document, parts, plain, key)
    return document


def _set(holder: Any, parts: Sequence[str], value: Any, key: str) -> Any:
    if not parts:
        return value
    first, *rest = parts
    if isinstance(holder, Mapping):
        changed = {**holder, first: _set(holder.get(first, {}), rest, value, key)}
        return {name: item for name, item in changed.items() if item is not None}
    if isinstance(holder, list) and first.isdecimal() and int(first) < len(holder):
        items = list(holder)
        items[int(first)] = _set(items[int(first)], rest, value, key)
        return [item for item in items if item is not None]
    found = f"a list of {len(holder)}, numbered from 0" if isinstance(holder, list) else "a value"
    raise MarchlandError(f"{key}: there is no {first!r} to set, because that key holds {found}.")

"""A folder of results, and the ``run.json`` that says what it holds and what it came from."""

import json
import math
import platform
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from marchland.scenarios.files import RESULTS_FORMAT, Draft, PathLike, drafting, file_hash
from marchland.simulation.errors import MarchlandError

LIBRARIES = ("marchland", "numpy", "numba", "scipy", "pandas", "pyarrow", "shapely")
RECORD, REPORT = "run.json", "report.html"
POINTS, SIMULATIONS = "points.sqlite", "simulations.sqlite"


@cache
def versions() -> dict[str, str]:
    """The versions of Python and of the libraries that the numbers depend on."""
    return {"python": platform.python_version(), **{name: version(name) for name in LIBRARIES}}


def stamp(
    command: str, own: Mapping[str, Any], inputs: Iterable[tuple[str, str]]
) -> dict[str, Any]:
    """A job's ``own`` record, completed with what a reviewer needs in order to rerun it."""
    return {
        "format_version": RESULTS_FORMAT,
        "command": command,
        "seed": None,
        "settings": {},
        **{key: value for key, value in own.items() if key != "command"},
        "versions": {**versions(), **own.get("versions", {})},
        "inputs": [{"file": name, "sha256": digest} for name, digest in inputs],
    }


class ResultsFolder:
    """A folder that one command has claimed. Its new files are written in ``scratch``.

    Attributes
    ----------
    inputs
        The files that the command has read so far.
    """

    def __init__(self, draft: Draft, command: str) -> None:
        self.path, self.scratch, self._draft = draft.folder, draft.new, draft
        self.inputs: Collection[Path] = ()
        earlier = read_record(self.path) if (self.path / RECORD).exists() else {}
        stores = {POINTS: "sweep", SIMULATIONS: "calibrate"}
        begun = (stores[name] for name in stores if (self.path / name).exists())
        holder = earlier.get("command") or next(begun, command)
        if holder != command:
            raise MarchlandError(
                f"{self.path} holds the results of {holder!r}, and those of {command!r} would "
                "replace some of them. Give --out another folder."
            )
        outputs = earlier.get("outputs", {})
        self._earlier = {name: outputs[name] for name in outputs if Path(name).name == name}

    def check(self, names: Iterable[str]) -> None:
        """Refuse to go on if one of these files is an input, or not as marchland left it."""
        read = {path.resolve() for path in self.inputs}
        for name in names:
            path = (self.path / name).resolve()
            if path.exists() and (path in read or not self._is_earlier(name)):
                raise self._in_the_way(name)

    def commit(self, record: Mapping[str, Any]) -> None:
        """Put the new files and their record in place of all the earlier results.

        An earlier file that has no successor stays if it has been edited or is now an input.
        """
        outputs = {file.name: file_hash(file) for file in sorted(self.scratch.iterdir())}
        inputs = {(each["file"], each["sha256"]) for each in record["inputs"]}
        spent = {name for name, digest in self._earlier.items() if (name, digest) not in inputs}
        spent = set(filter(self._is_earlier, spent))
        for name in sorted(outputs.keys() - spent):
            if (self.path / name).exists() and file_hash(self.path / name) != outputs[name]:
                raise self._in_the_way(name)
        write_json({**record, "outputs": outputs}, self.scratch / RECORD)
        self._draft.commit(spent - outputs.keys(), index=RECORD)

    def _is_earlier(self, name: str) -> bool:
        path = self.path / name
        return name in self._earlier and path.exists() and file_hash(path) == self._earlier[name]

    def _in_the_way(self, name: str) -> MarchlandError:
        return MarchlandError(
            f"The results would replace {self.path / name}, which is an input, a file of your own "
            "or a result that has been edited. Move it, or give --out another folder."
        )


@contextmanager
def claim(out: PathLike, command: str, names: Iterable[str] = ()) -> Iterator[ResultsFolder]:
    """Hold a folder for one command, refusing at once if it could not write these files there."""
    with drafting(out) as draft:
        folder = ResultsFolder(draft, command)
        folder.check([REPORT, *names])
        yield folder


def to_json(value: Any) -> str:
    """Strict JSON of plain values, arrays and tables. A missing number becomes null."""
    return json.dumps(plain(value), indent=2, allow_nan=False, default=str)


def write_json(value: Any, path: PathLike) -> None:
    """Write :func:`to_json` to a file."""
    Path(path).write_text(to_json(value) + "\n", encoding="utf-8")


def read_record(folder: PathLike) -> dict[str, Any]:
    """The ``run.json`` of a folder of results."""
    path = Path(folder) / RECORD
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
        stored = int(record["format_version"])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        raise MarchlandError(
            f"{path} is missing or damaged. Give a folder that marchland wrote with --out."
        ) from None
    if stored > RESULTS_FORMAT:
        raise MarchlandError(f"{path} has the newer format {stored}. Upgrade marchland to open it.")
    return record


def plain(value: Any) -> Any:
    """Arrays and tables as lists and dicts, with None for what is missing."""
    if isinstance(value, float):  # The commonest by far, in a large table.
        return float(value) if math.isfinite(value) else None
    if isinstance(value, pd.DataFrame):
        return plain(value.to_dict("records"))
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if value is pd.NA or value is pd.NaT else value


def leaves(value: Any, into: Any = Mapping, key: str = "") -> Iterator[tuple[str, Any]]:
    """The values in nested data by dotted key. Only the types that it goes ``into`` are opened."""
    if not isinstance(value, into):
        yield key.removeprefix("."), value
        return
    for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        yield from leaves(item, into, f"{key}.{name}")

"""The stamps that make stored results traceable: format versions, hashes and ``run.json``."""

import hashlib
import json
import platform
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from marchland.scenarios.files import FORMAT_KEY, RESULTS_FORMAT, PathLike, staged
from marchland.simulation.errors import MarchlandError

FORMAT_VERSION = RESULTS_FORMAT
STAMP = {FORMAT_KEY: str(FORMAT_VERSION)}
LIBRARIES = ("marchland", "numpy", "numba", "scipy", "pandas", "pyarrow", "shapely")


def file_hash(path: PathLike) -> str:
    """The SHA-256 of a file, or of all the files under a folder."""
    if Path(path).is_dir():
        inner = (file_hash(file) for file in sorted(Path(path).rglob("*")) if file.is_file())
        return hashlib.sha256("".join(inner).encode()).hexdigest()
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def run_record(
    command: str, settings: Mapping[str, Any], inputs: Iterable[PathLike], seed: int | None
) -> dict[str, Any]:
    """The contents of ``run.json``: what a reviewer needs in order to rerun a result."""
    return {
        "format_version": FORMAT_VERSION,
        "command": command,
        "versions": {"python": platform.python_version(), **{n: version(n) for n in LIBRARIES}},
        "seed": seed,
        "settings": settings,
        "inputs": [{"file": Path(path).name, "sha256": file_hash(path)} for path in inputs],
    }


@contextmanager
def results_folder(out: PathLike, record: Mapping[str, Any]) -> Iterator[Path]:
    """A scratch folder whose files, with ``record`` as ``run.json``, become the results in ``out``.

    What an earlier run wrote there and this one does not is removed, unless it has been edited
    since or is now an input. No input is replaced.
    """
    earlier = earlier_outputs(out, record["command"])
    inputs = {(each["file"], each["sha256"]) for each in record["inputs"]}
    with staged(out) as folder:
        yield folder
        outputs = {file.name: file_hash(file) for file in sorted(folder.iterdir())}
        write_json({**record, "outputs": outputs}, folder / "run.json")
        suspects = (earlier.keys() - outputs.keys()) | (outputs.keys() & dict(inputs).keys())
        there = {(f.name, file_hash(f)) for f in Path(out).iterdir() if f.name in suspects}
        for name, digest in there & inputs:
            if outputs.get(name, digest) != digest:
                raise MarchlandError(
                    f"The results would replace {Path(out, name)}, which is an input. "
                    "Give --out another folder."
                )
    for name, _ in (there - inputs) & earlier.items():
        if name not in outputs:
            Path(out, name).unlink()


def earlier_outputs(out: PathLike, command: str) -> dict[str, str]:
    """The hash of each result already in ``out``. Another command's folder is refused."""
    if not Path(out, "run.json").exists():
        return {}
    record = read_record(out)
    if record.get("command") != command:
        raise MarchlandError(
            f"{out} holds the results of {record.get('command')!r}, and those of {command!r} "
            "would replace some of them. Give --out another folder."
        )
    return record.get("outputs", {})


def to_json(value: Any) -> str:
    """Strict JSON of plain values, arrays and tables. A missing number becomes null."""
    return json.dumps(plain(value), indent=2, allow_nan=False, default=str)


def write_json(value: Any, path: PathLike) -> None:
    """Write :func:`to_json` to a file."""
    Path(path).write_text(to_json(value) + "\n", encoding="utf-8")


def read_record(folder: PathLike) -> dict[str, Any]:
    """The ``run.json`` of a folder of results."""
    path = Path(folder) / "run.json"
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
        stored = int(record["format_version"])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        raise MarchlandError(
            f"{path} is missing or damaged. Give a folder that marchland wrote with --out."
        ) from None
    if stored > FORMAT_VERSION:
        raise MarchlandError(f"{path} has the newer format {stored}. Upgrade marchland to open it.")
    return record


def write_parquet(table: pd.DataFrame | pa.Table, path: PathLike) -> None:
    """Write a table, stamped with the format version."""
    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, preserve_index=False)
    pq.write_table(table.replace_schema_metadata({**(table.schema.metadata or {}), **STAMP}), path)


def plain(value: Any) -> Any:
    """Arrays and tables as lists and dicts, with None for what is missing."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    missing = value is pd.NA or value is pd.NaT
    return None if missing or (isinstance(value, float) and not np.isfinite(value)) else value

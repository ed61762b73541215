"""Tables as files: recordings streamed to Parquet a block at a time, and CSV read back."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from marchland.scenarios.files import (
    FORMAT_KEY,
    FORMULA_STARTS,
    RESULTS_FORMAT,
    PathLike,
    file_stamps,
)
from marchland.simulation.arrays import Array
from marchland.simulation.engine import Setup
from marchland.simulation.errors import MarchlandError
from marchland.simulation.recording import Recording

KEY_COLUMNS = ("arm", "replicate", "step", "date", "district")
STAMP = {FORMAT_KEY: str(RESULTS_FORMAT)}
TEXT, TEXT_OR_MISSING = "text", "text or missing"


def check_outcome_names(outcomes: Sequence[str], columns: Sequence[str]) -> None:
    """Refuse an outcome that would take the place of another column."""
    if taken := set(outcomes) & set(columns):
        raise MarchlandError(f"The outcome {min(taken)!r} has the name of a column. Rename it.")


def results_table(arm: str, replicates: range, recording: Recording, setup: Setup) -> pa.Table:
    """One row a replicate, recorded step and district."""
    columns = _keys(arm, replicates, recording, setup, "district", setup.world.ids)
    for outcome, values in recording.values.items():
        kind = np.int64 if outcome in recording.counts else np.float64
        columns[outcome] = _by_replicate(values, kind)
    return pa.table(columns)


def groups_table(arm: str, replicates: range, recording: Recording, setup: Setup) -> pa.Table:
    """One row a replicate, recorded step and group. A dormant group's district is null."""
    columns = _keys(arm, replicates, recording, setup, "group", setup.groups)
    columns["district"] = _labels(_by_replicate(recording.groups, np.int32), setup.world.ids)
    return pa.table(columns)


def _by_replicate(values: Array, kind: type) -> Array:
    return np.moveaxis(values, -1, 0).astype(kind, order="C").ravel()


def _labels(numbers: Array, names: Sequence[str]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(numbers, pa.array(names, pa.string()), mask=numbers < 0)


def _keys(
    arm: str, replicates: range, recording: Recording, setup: Setup, unit: str, names: Sequence[str]
) -> dict[str, Array | pa.Array]:
    steps = recording.steps.astype(np.int32)
    shape = (len(replicates), len(steps), len(names))
    replicate, row, number = np.indices(shape, dtype=np.int32).reshape(3, -1)
    columns = {
        "arm": _labels(np.zeros(len(row), dtype=np.int32), [arm]),
        "replicate": replicate + replicates.start,
        "step": steps[row],
    }
    if setup.calendar.dated:
        columns["date"] = _labels(row, [setup.calendar.label(step) for step in steps.tolist()])
    return {**columns, unit: _labels(number, names)}


class TableStream:
    """A Parquet file that grows table by table: on disk, or in memory if there is no path."""

    def __init__(self, path: Path | None) -> None:
        self.sink: Any = pa.BufferOutputStream() if path is None else path
        self._writer: pq.ParquetWriter | None = None

    def write(self, table: pa.Table) -> None:
        """Append rows."""
        if self._writer is None:
            whole = [each.name for each in table.schema if not pa.types.is_floating(each.type)]
            # Without Arrow's own schema, the dictionary-coded labels read back as plain text.
            self._writer = pq.ParquetWriter(
                self.sink,
                table.schema,
                store_schema=False,
                use_dictionary=whole,
                write_statistics=["arm", "replicate"],
            )
            self._writer.add_key_value_metadata(STAMP)
        self._writer.write_table(table)

    def close(self) -> None:
        """Finish the file."""
        if self._writer is not None:
            self._writer.close()

    def stored(self) -> "StoredTable":
        """The finished table."""
        return StoredTable(self.sink if isinstance(self.sink, Path) else self.sink.getvalue())


class StoredTable:
    """A Parquet table that may be large, and so is read only on request."""

    def __init__(self, source: Path | pa.Buffer) -> None:
        self.source = source
        self._stamps = file_stamps([source] if isinstance(source, Path) else [])

    def read(self) -> pd.DataFrame:
        """The table, unless a later run has taken the place of its file."""
        self._check()
        return pq.read_table(self.source).to_pandas()

    def copy_to(self, path: Path) -> None:
        """Write the table's file, unless it was streamed there."""
        self._check()
        if not isinstance(self.source, Path):
            path.write_bytes(self.source)
        elif not path.exists():
            shutil.copyfile(self.source, path)

    def moved_to(self, path: Path) -> None:
        """Follow the table's file, if it has just been moved or written over."""
        if file_stamps(self._stamps) != self._stamps:
            self.source = path.resolve()
            self._stamps = file_stamps([self.source])

    def _check(self) -> None:
        if file_stamps(self._stamps) != self._stamps:
            raise MarchlandError(
                f"{self.source} has been replaced or removed since this run. Give each its own out."
            )


def write_parquet(table: pd.DataFrame | pa.Table | Iterable[pa.Table], path: PathLike) -> None:
    """Write a table, whole or piece by piece, stamped with the format version."""
    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, preserve_index=False)
    if isinstance(table, pa.Table):
        metadata = {**(table.schema.metadata or {}), **STAMP}
        pq.write_table(table.replace_schema_metadata(metadata), path)
        return
    with closing(TableStream(Path(path))) as stream:
        for piece in table:
            stream.write(piece)


def column_kinds(table: pd.DataFrame) -> dict[str, str]:
    """The types that a CSV file loses, by column. A column of mixed values has none."""
    kinds = {}
    for name, column in table.items():
        if pd.api.types.infer_dtype(column.astype(object)) == "string":
            kinds[str(name)] = TEXT_OR_MISSING if column.hasnans else TEXT
        elif column.dtype.kind in "biufM":
            kinds[str(name)] = str(column.dtype)
    return kinds


def read_csv(path: Path, kinds: Mapping[str, str]) -> pd.DataFrame:
    """A table of results as it was before ``write_csv``, given its :func:`column_kinds`."""
    if not path.read_bytes().strip():
        return pd.DataFrame()
    header = pd.read_csv(path, nrows=0).columns
    types = {name: kinds.get(_unguarded(name), "") for name in header}
    dates = [name for name, kind in types.items() if kind.startswith("datetime")]
    texts = [name for name, kind in types.items() if kind in (TEXT, TEXT_OR_MISSING)]
    table = pd.read_csv(
        path,
        dtype={n: str if n in texts else k for n, k in types.items() if k and n not in dates},
        parse_dates=dates,
        keep_default_na=False,
        na_values={name: [""] for name, kind in types.items() if kind != TEXT},
    )
    for name in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        table[name] = table[name].map(_unguarded).astype(table[name].dtype)
    return table.astype({name: types[name] for name in dates}).rename(columns=_unguarded)


def _unguarded(cell: Any) -> Any:
    guarded = isinstance(cell, str) and cell[:1] == "'" and cell.startswith(FORMULA_STARTS, 1)
    return cell[1:] if guarded else cell

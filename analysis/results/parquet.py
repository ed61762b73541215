"""Recordings as long tables, streamed to Parquet a block at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from marchland.analysis.results.records import STAMP
from marchland.scenarios.files import PathLike, file_stamps
from marchland.simulation.arrays import Array
from marchland.simulation.engine import Setup
from marchland.simulation.errors import MarchlandError
from marchland.simulation.recording import Recording

KEY_COLUMNS = ("arm", "replicate", "step", "date", "district")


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

    def stored(self, out: PathLike | None) -> "StoredTable":
        """The finished table, to be read once its file has moved into ``out``."""
        if out is None:
            return StoredTable(self.sink.getvalue())
        path = Path(out, self.sink.name).resolve()
        return StoredTable(path, {path: file_stamps([self.sink])[self.sink]})


@dataclass(frozen=True)
class StoredTable:
    """A table that may be large, and so is read only on request."""

    source: Path | pa.Buffer
    stamps: dict[Path, Any] | None = None

    def read(self) -> pd.DataFrame:
        """The table, unless a later run has taken the place of its file."""
        if self.stamps and file_stamps(self.stamps) != self.stamps:
            raise MarchlandError(
                f"{self.source} has been replaced or removed since this run. Give each its own out."
            )
        return pq.read_table(self.source).to_pandas()

"""Tables that may be too large for memory, streamed to Parquet and read on request."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from marchland.scenarios.files import FORMAT_KEY, RESULTS_FORMAT, PathLike, file_stamps
from marchland.simulation.errors import MarchlandError

KEY_COLUMNS = ("arm", "replicate", "step", "date", "district")
PAGE_ROWS, PAGE_BYTES = 2**20, 2**25
STAMP = {FORMAT_KEY: str(RESULTS_FORMAT)}


def check_outcome_names(outcomes: Sequence[str], columns: Sequence[str]) -> None:
    """Refuse an outcome that would take the place of another column."""
    if taken := set(outcomes) & set(columns):
        raise MarchlandError(f"The outcome {min(taken)!r} has the name of a column. Rename it.")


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
                use_dictionary=[name for name in whole if name != "district"],
                # The districts repeat in order, which zstd sees if a page holds many rounds.
                compression={
                    name: "zstd" if name in whole else "snappy" for name in table.schema.names
                },
                max_rows_per_page=PAGE_ROWS,
                data_page_size=PAGE_BYTES,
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

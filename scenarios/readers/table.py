"""Any table, however it was saved, as a data frame of text."""

import io
import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, filterfalse
from statistics import median_low
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marchland.scenarios.files import PathLike
from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.delimited import Delimited
from marchland.scenarios.readers.limits import check_extent
from marchland.scenarios.readers.numbers import decimal_mark
from marchland.scenarios.readers.sources import (
    HEAD_ROWS,
    WORKBOOKS,
    Grid,
    Source,
    cell_text,
    intact,
    sheets,
    sources,
)
from marchland.simulation.errors import MarchlandError, suggestion, unknown

Tabular: TypeAlias = PathLike | pd.DataFrame

MAX_TITLE_ROWS = 30
_HASHTAG = re.compile(r"#[a-z]\w*(\s*\+\w+)*", re.IGNORECASE)
#: A month such as 09.2020, whose point is no decimal mark.
_MONTH = re.compile(r"\d\d?\.(19|20)\d\d|(19|20)\d\d\.\d\d")


@dataclass(frozen=True)
class Wanted:
    """What a reader knows of a table's columns beforehand.

    Parameters
    ----------
    names
        Folded names that mark the header row.
    only
        Whether to skip all other columns.
    headerless
        The columns of a layout that is sometimes published without its header.
    """

    names: Collection[str] = ()
    only: bool = False
    headerless: Sequence[str] = ()

    def kept(self, header: Sequence[str]) -> list[int]:
        """The positions of the columns to read."""
        known = [position for position, name in enumerate(header) if fold(name) in self.names]
        return known if self.only and known else list(range(len(header)))

    def header(self, head: Grid) -> tuple[int, list[str]]:
        """How many rows come before the data, and the names of the columns."""
        top = head[:MAX_TITLE_ROWS]
        known = [len({fold(cell[:80]) for cell in row} & {*self.names}) for row in top]
        if max(known) < 2 and len(top[0]) == len(self.headerless):
            return 0, list(self.headerless)
        filled = [sum(bool(cell.strip()) for cell in row) for row in head]
        usual = median_low([count for count in filled if count > 1] or [1])
        # The corner above row labels is often blank.
        full = [
            count >= usual or (count == usual - 1 > 1 and not row[0].strip())
            for count, row in zip(filled, top, strict=False)
        ]
        row = max(range(len(top)), key=lambda i: (known[i] > 1 and known[i], full[i] and known[i]))
        if not known[row]:
            row = full.index(True) if any(full) else 0
        return row + 1, head[row]


def one_or_more(sources: Any) -> list[Any]:
    """Several paths or data frames as a list, and likewise a single one or None."""
    if isinstance(sources, str | os.PathLike | pd.DataFrame):
        return [sources]
    return [] if sources is None else list(sources)


def read_table(
    source: Tabular, *, sheet: str | None = None, expect: Iterable[str] = ()
) -> pd.DataFrame:
    """Read CSV, a workbook, JSON or Parquet, plain or in gzip or zip, as trimmed text.

    Titles above the header, a hashtag row and empty rows are dropped. An empty cell is ``""`` and
    ``NA`` stays text. The index holds the row numbers that a spreadsheet shows, and
    ``attrs["source"]`` the file's name.

    Parameters
    ----------
    sheet
        The sheet or archive member to read. By default, the first with most of ``expect``.
    expect
        Column names that the table may have, which help to find its header and sheet.
    """
    names = {fold(name) for name in expect}
    tables = read_tables(source, Wanted(names))
    if sheet is None:
        return max(tables, key=lambda t: (len({*map(fold, t)} & names), t.shape[1] > 1))
    parts = {table.attrs["part"]: table for table in tables}
    if sheet not in parts:
        raise unknown("sheet", sheet, parts)
    return parts[sheet]


def read_tables(source: Tabular, wanted: Wanted) -> list[pd.DataFrame]:
    """Every sheet or archive member that has rows, each as :func:`read_table` gives it."""
    if isinstance(source, pd.DataFrame):
        name = source.attrs.get("source", "the data frame")
        flat = source.reset_index() if any(source.index.names) else source
        columns = [flat.iloc[:, position] for position in range(flat.shape[1])]
        tables = [_from_columns(name, list(map(str, flat.columns)), columns, wanted)]
    else:
        tables = []
        for each in sources(source):
            name = each.name
            with intact(name, pa.ArrowException, json.JSONDecodeError):
                tables += _tables_in(each, wanted)
    if all(table.empty for table in tables):
        raise MarchlandError(f"{name} is empty: it has no rows of data. Export it again.")
    return [table for table in tables if not table.empty]


def find_column(table: pd.DataFrame, *aliases: str) -> str | None:
    """The column with the first of these names, whatever its case, spaces and punctuation."""
    folded = {fold(name): name for name in reversed(table.columns)}
    names = (alias if alias in table else folded.get(fold(alias)) for alias in aliases)
    return next(filter(None, names), None)


def column(table: pd.DataFrame, *aliases: str) -> pd.Series:
    """The cells of :func:`find_column`, or an error that lists the columns there are."""
    name = find_column(table, *aliases)
    if name is None:
        hint = suggestion(aliases[0], table.attrs.get("header", table.columns))
        source = table.attrs.get("source", "The table")
        raise MarchlandError(f"{source} has no column {aliases[0]!r}. {hint}")
    return table[name]


def _tables_in(source: Source, wanted: Wanted) -> Iterator[pd.DataFrame]:
    if source.suffix in WORKBOOKS:
        grids = sheets(source)
        for sheet, grid in grids.items():
            name = source.name if len(grids) == 1 else f"{source.name} (sheet {sheet})"
            skipped, header = wanted.header(grid[:HEAD_ROWS] or [[]])
            columns = [_as_text([row[at] for row in grid[skipped:]]) for at in wanted.kept(header)]
            table = _frame(name, header, wanted, columns, skipped + 1)
            table.attrs["part"] = sheet
            yield table
    elif source.suffix == ".parquet":
        from pyarrow.parquet import ParquetFile

        file = ParquetFile(io.BytesIO(source.read()))
        check_extent(source.name, file.metadata.num_rows, file.metadata.num_columns)
        names = [
            file.schema_arrow.names[position] for position in wanted.kept(file.schema_arrow.names)
        ]
        yield _from_columns(source.name, names, file.read(names).columns, wanted)
    elif source.suffix in (".json", ".jsonl"):
        records = _records(source)
        names = list(dict.fromkeys(chain.from_iterable(records)))
        names = [names[position] for position in wanted.kept(names)]
        check_extent(source.name, len(records), len(names), sum(map(len, records)))
        cells = [[record.get(name) for record in records] for name in names]
        yield _from_columns(source.name, names, cells, wanted)
    elif source.suffix in (".geojson", ".gpkg", ".shp"):
        raise MarchlandError(f"{source.name} holds shapes, not a table. Give it as --districts.")
    else:
        text = Delimited(source)
        skipped, header = wanted.header(text.head or [[]])
        columns = text.columns(len(header), wanted.kept(header), skipped) if header else []
        yield _frame(source.name, header, wanted, columns, skipped + 1, text.separator)


def _records(source: Source) -> list[dict[str, Any]]:
    text = source.text()
    if source.suffix == ".jsonl":
        text = "[" + ",".join(filter(str.strip, text.split("\n"))) + "]"
    found = json.loads(text)
    if isinstance(found, dict):
        found = found.get("data", found.get("Result"))
    if not isinstance(found, list) or not all(isinstance(row, dict) for row in found):
        raise MarchlandError(
            f"{source.name} is not a table. JSON must be a list of records, bare or under 'data'."
        )
    return found


def _from_columns(name: str, header: list[str], columns: list, wanted: Wanted) -> pd.DataFrame:
    return _frame(name, header, wanted, [_as_text(columns[at]) for at in wanted.kept(header)], 1)


def _as_text(cells: Any) -> Any:
    try:
        typed = cells if isinstance(cells, pa.ChunkedArray) else pa.array(cells, from_pandas=True)
        if isinstance(typed.type, pa.ExtensionType):
            raise TypeError(typed.type)
        text = typed.cast(pa.large_string()).fill_null("")
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError):
        plain = ("" if cell is pd.NA else cell_text(cell) for cell in cells)
        text = pa.array([cell.encode(errors="replace") for cell in plain], pa.large_string())
    return pc.utf8_trim_whitespace(text)


def _frame(
    name: str, header: list[str], wanted: Wanted, columns: list, first_row: int, separator: str = ""
) -> pd.DataFrame:
    names = [" ".join(header[position].split()) for position in wanted.kept(header)]
    seen: Counter[str] = Counter()
    named, filled = {}, np.zeros(len(columns[0]) if columns else 0, dtype=bool)
    for position, (label, cells) in enumerate(zip(names, columns, strict=False), 1):
        present = np.asarray(pc.binary_length(cells)) > 0
        if label or present.any():
            seen[label] += 1
            repeat = f" ({seen[label]})" if seen[label] > 1 else ""
            named[label + repeat if label else f"column {position}"] = cells
            filled |= present
    table = pa.table(named).to_pandas()
    table.index = pd.RangeIndex(first_row, first_row + len(table))
    head = table.head(HEAD_ROWS).to_numpy()
    if filled[:HEAD_ROWS].any():
        first = int(filled.argmax())
        filled[first] = not all(_HASHTAG.fullmatch(cell) for cell in head[first] if cell)
    table = table if filled.all() else table[filled]
    decimal = decimal_mark(filterfalse(_MONTH.fullmatch, head.ravel()))
    table.attrs = {
        "source": name,
        "part": name.rpartition("/")[2],
        "header": tuple(filter(None, map(str.strip, header))),
        "decimal": decimal or ("" if separator in (";", "\t") else "."),
    }
    return table

"""Any table, however it was saved, as a data frame of text."""

import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from marchland.scenarios.files import PathLike
from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.header import Wanted
from marchland.scenarios.readers.limits import check_extent
from marchland.scenarios.readers.numbers import decimal_mark
from marchland.scenarios.readers.sources import (
    HEAD_ROWS,
    WORKBOOKS,
    Source,
    cell_text,
    find_separator,
    intact,
    sheets,
    sources,
    split,
    whole_rows,
)
from marchland.simulation.errors import MarchlandError, suggestion, unknown

Tabular: TypeAlias = PathLike | pd.DataFrame

HEAD_BYTES = 2**18
_HASHTAG = re.compile(r"#[a-z]\w*(\s*\+\w+)*", re.IGNORECASE)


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
        columns = [flat.iloc[:, place] for place in range(flat.shape[1])]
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
            table = _from_rows(name, iter(grid), wanted)
            table.attrs["part"] = sheet
            yield table
    elif source.suffix == ".parquet":
        from pyarrow.parquet import ParquetFile

        file = ParquetFile(io.BytesIO(source.read()))
        check_extent(source.name, file.metadata.num_rows, file.metadata.num_columns)
        names = [file.schema_arrow.names[place] for place in wanted.kept(file.schema_arrow.names)]
        yield _from_columns(source.name, names, file.read(names).columns, wanted)
    elif source.suffix in (".json", ".jsonl"):
        records = _records(source)
        names = list(dict.fromkeys(chain.from_iterable(records)))
        names = [names[place] for place in wanted.kept(names)]
        check_extent(source.name, len(records), len(names), sum(map(len, records)))
        cells = [[record.get(name) for record in records] for name in names]
        yield _from_columns(source.name, names, cells, wanted)
    elif source.suffix in (".geojson", ".gpkg", ".shp"):
        raise MarchlandError(f"{source.name} holds shapes, not a table. Give it as --districts.")
    else:
        table = _from_regular_text(source, wanted)
        yield _from_any_text(source, wanted) if table is None else table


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


def _from_regular_text(source: Source, wanted: Wanted) -> pd.DataFrame | None:
    """Stream UTF-8 with rows of one width, keeping only the wanted columns; None for other text."""
    with source.open() as stream:
        start = stream.read(HEAD_BYTES).decode("utf-8-sig", "replace")
    separator = find_separator(start)
    head = list(islice(split(start, separator), HEAD_ROWS))
    check_extent(source.name, len(head), max(map(len, head), default=0))
    if not any(head) or "\0" in start or f'{separator} "' in start:
        return None
    skipped, header = wanted.header(head)
    if re.search("[\r\n\N{REPLACEMENT CHARACTER}]", "".join(chain(*head[:skipped]))):
        return None
    names = [str(place) for place in range(len(header))]
    kept = [names[place] for place in wanted.kept(header)]
    options = (
        arrow_csv.ReadOptions(
            column_names=names, skip_rows=skipped, block_size=2**22, use_threads=False
        ),
        arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
        ),
        arrow_csv.ConvertOptions(
            include_columns=list(dict.fromkeys([*kept, names[-1]])),
            column_types=dict.fromkeys(names, pa.large_string()),
        ),
    )
    batches, rows, last = [], 0, ""
    try:
        with source.open() as stream:
            for batch in filter(len, arrow_csv.open_csv(stream, *options)):
                rows, last = rows + len(batch), batch[names[-1]][-1].as_py()
                check_extent(source.name, rows, len(kept))
                batches.append([pc.utf8_trim_whitespace(batch[name]) for name in kept])
    except pa.ArrowInvalid:
        return None
    if "\n" in last:  # A quote that never closes takes in all the later rows.
        return None
    columns = [pa.chunked_array(parts) for parts in zip(*batches, strict=True)]
    return _frame(source.name, header, wanted, columns, skipped + 1, separator)


def _from_any_text(source: Source, wanted: Wanted) -> pd.DataFrame:
    text = source.text()
    if text[:HEAD_BYTES].count("\0") > 0.02 * len(text[:HEAD_BYTES]):
        raise MarchlandError(
            f"{source.name} is not text. Give a CSV, xlsx, JSON or Parquet file with its extension."
        )
    text = text.replace("\0", "")
    table = _from_regular_text(Source(source.name, partial(io.BytesIO, text.encode())), wanted)
    if table is not None:
        return table
    separator = find_separator(text)
    width = max(map(len, islice(split(text, separator), HEAD_ROWS)), default=0)
    check_extent(source.name, text.count("\n"), width, len(text))
    rows = whole_rows(source.name, text, separator)
    return _from_rows(source.name, rows, wanted, separator)


def _from_rows(
    name: str, rows: Iterator[list[str]], wanted: Wanted, separator: str = ""
) -> pd.DataFrame:
    head = list(islice(rows, HEAD_ROWS)) or [[]]
    skipped, header = wanted.header(head)
    kept, width, cells = wanted.kept(header), len(header), []
    for number, row in enumerate(chain(head[skipped:], rows), skipped + 1):
        if "".join(row[width:]).strip():
            raise MarchlandError(
                f"{name}, row {number} has {len(row)} cells, but the header has {width}. "
                f"Put quotes around text that holds {separator!r}, or name every column."
            )
        cells.append([row[place] if place < len(row) else "" for place in kept])
    columns = list(map(_as_text, zip(*cells, strict=True)))
    return _frame(name, header, wanted, columns, skipped + 1, separator)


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
    names = [" ".join(header[place].split()) for place in wanted.kept(header)]
    seen: Counter[str] = Counter()
    named, filled = {}, np.zeros(len(columns[0]) if columns else 0, dtype=bool)
    for place, (label, cells) in enumerate(zip(names, columns, strict=False), 1):
        present = np.asarray(pc.binary_length(cells)) > 0
        if label or present.any():
            seen[label] += 1
            repeat = f" ({seen[label]})" if seen[label] > 1 else ""
            named[label + repeat if label else f"column {place}"] = cells
            filled |= present
    table = pa.table(named).to_pandas()
    table.index = pd.RangeIndex(first_row, first_row + len(table))
    head = table.head(HEAD_ROWS).to_numpy()
    if filled[:HEAD_ROWS].any():
        first = int(filled.argmax())
        filled[first] = not all(_HASHTAG.fullmatch(cell) for cell in head[first] if cell)
    table = table if filled.all() else table[filled]
    table.attrs = {
        "source": name,
        "part": name.rpartition("/")[2],
        "header": tuple(filter(None, map(str.strip, header))),
        "decimal": decimal_mark(head.ravel()) or ("" if separator in (";", "\t") else "."),
    }
    return table

"""Refusing small files that would unpack or unfold into more than memory holds."""

import gzip
import re
from collections.abc import Iterator
from functools import cache
from typing import IO
from xml.parsers import expat
from zipfile import ZipFile

from marchland.scenarios.files import PathLike
from marchland.simulation.errors import MarchlandError

MAX_BYTES = 2**31
MAX_ROWS = 30_000_000
MAX_COLUMNS = 16_384  # As in a spreadsheet.
#: Past its first 50 MB, a file may unpack to this many times its size. Real tables reach about 30.
FREE_BYTES, MAX_RATIO = 50_000_000, 200
#: Past its first two million cells, a table may have this many for each one that is written.
FREE_CELLS, MAX_PADDING = 2_000_000, 10

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d+)"[^>/]*>')
_RECORD = re.compile(rb"([\x80-\xff]?[\x00-\x7f])([\x80-\xff]{0,3}[\x00-\x7f])")
_ROW_RECORD, _CELL_RECORDS = 0, range(2, 12)


def check_ratio(name: str, unpacked: int, packed: int) -> None:
    """Refuse data that shrank far more than real data does."""
    if unpacked > max(FREE_BYTES, MAX_RATIO * packed):
        raise MarchlandError(
            f"{name} unpacks to over {MAX_RATIO} times its size, like a zip bomb. If you trust it, "
            "unpack it yourself or save it as CSV."
        )


def check_archive(name: str, file: PathLike | IO[bytes]) -> int:
    """The size of a zip archive's contents, once :func:`check_ratio` has passed them."""
    with ZipFile(file) as archive:
        unpacked = sum(member.file_size for member in archive.filelist)
        check_ratio(name, unpacked, archive.start_dir)
    return unpacked


class CheckedGzip(gzip.GzipFile):
    """A gzip file states no size beforehand, so this one is checked as it is read."""

    def read(self, size: int | None = -1) -> bytes:
        """The next bytes."""
        data = super().read(size)
        check_ratio(str(self.name), self.tell(), self.myfileobj.tell())  # type: ignore[union-attr]
        return data


def check_extent(name: str, rows: int, columns: int, written: float = float("inf")) -> None:
    """Refuse a table that is too long or wide, or mostly empty around its ``written`` cells."""
    if rows > MAX_ROWS:
        raise MarchlandError(f"{name} has over {MAX_ROWS:,} rows. Split it.")
    if columns > MAX_COLUMNS:
        raise MarchlandError(f"{name} has over {MAX_COLUMNS:,} columns. Keep those that you need.")
    if rows * columns > FREE_CELLS + MAX_PADDING * written:
        raise MarchlandError(
            f"{name} spans {rows:,} rows and {columns:,} columns, nearly all of them empty. "
            "Delete the stray cells outside the table."
        )


def check_workbook(name: str, file: IO[bytes]) -> None:
    """Check a zipped workbook first, since its reader makes room for every cell up to the last."""
    if check_archive(name, file) > MAX_BYTES:
        raise MarchlandError(f"{name} unpacks to over 2 GB. Save it as CSV in UTF-8.")
    with ZipFile(file) as archive:
        for part in archive.namelist():
            if part == "content.xml":
                _check_open_document(name, archive.read(part))
            elif part.endswith(".xml"):
                _check_cells(name, _xlsx_cells(archive.read(part)))
            elif re.search(r"sheets/(?!binaryIndex)[^/]*\.bin$", part):
                _check_cells(name, _xlsb_cells(archive.read(part)))


def _check_cells(name: str, cells: Iterator[tuple[int, int]]) -> None:
    """Check a sheet by the row and column, counted from 1, of each cell that is filled."""
    rows = columns = written = 0
    for row, column in cells:
        rows, columns, written = max(rows, row), max(columns, column), written + 1
    check_extent(name, rows, columns, written)


def _xlsx_cells(sheet: bytes) -> Iterator[tuple[int, int]]:
    return ((int(cell[2][:10]), _column_number(cell[1])) for cell in _FILLED_CELL.finditer(sheet))


@cache
def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**n for n, letter in enumerate(letters[::-1]))


def _xlsb_cells(sheet: bytes) -> Iterator[tuple[int, int]]:
    """A record is a type and a size, at 7 bits a byte, and then its data (MS-XLSB 2.1.4)."""
    at = row = 0
    while record := _RECORD.match(sheet, at):
        size = sum((byte & 0x7F) << 7 * n for n, byte in enumerate(record[2]))
        first_field = int.from_bytes(sheet[record.end() : record.end() + 4], "little")
        at = record.end() + size
        if record[1][0] == _ROW_RECORD:
            row = first_field
        elif record[1][0] in _CELL_RECORDS:
            yield row + 1, first_field + 1


def _check_open_document(name: str, content: bytes) -> None:
    """One element of an ods file may stand for any number of rows or cells."""
    cells: list[tuple[int, int]] = []
    row = column = 0

    def opened(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column
        kind = tag.rpartition(":")[2]
        repeated = next((n for key, n in attributes.items() if key.endswith("-repeated")), "")
        repeats = int(repeated[:12]) if repeated.isdecimal() else 1
        if kind == "table":
            _check_cells(name, iter(cells))
            cells.clear()
            row = 0
        elif kind == "table-row":
            row, column = row + repeats, 0
        elif kind in ("table-cell", "covered-table-cell"):
            column += repeats
            if any(key.startswith("office:") or key == "table:formula" for key in attributes):
                cells.append((row, column))

    parser = expat.ParserCreate()
    parser.StartElementHandler = opened
    parser.Parse(content, True)
    _check_cells(name, iter(cells))

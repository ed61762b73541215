"""Refusing small files that would unpack or unfold into more than memory holds."""

import gzip
import re
from typing import IO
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
        for part in filter(re.compile(r".*\.xml$").match, archive.namelist()):
            letters, rows, written = {b""}, 0, 0
            for cell in _FILLED_CELL.finditer(archive.read(part)):
                letters.add(cell[1])
                rows, written = max(rows, int(cell[2][:10])), written + 1
            last = max(letters, key=lambda each: (len(each), each))
            columns = sum((letter - ord("@")) * 26**n for n, letter in enumerate(last[::-1]))
            check_extent(name, rows, columns, written)

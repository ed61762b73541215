"""Files as rows of text cells: archives opened, text decoded, separators found."""

import csv
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile, is_zipfile

import pandas as pd

from marchland.scenarios.files import PathLike, note_input
from marchland.scenarios.readers import limits
from marchland.simulation.errors import MarchlandError

Grid = list[list[str]]

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", *WORKBOOKS)
SEPARATORS = ",;\t|"
ENCODINGS = ["utf_16", "cp1252", "cp1251", "cp1256", "gb18030", "latin_1"]
HEAD_ROWS, HEAD_BYTES = 200, 2**18
MAX_CELL = 2**24


@dataclass(frozen=True)
class Source:
    """A file, or a member of an archive, that can be opened more than once."""

    name: str
    open: Callable[[], IO[bytes]]

    @property
    def suffix(self) -> str:
        """The extension in lower case, ignoring ``.gz``."""
        return Path(self.name.lower().removesuffix(".gz")).suffix

    def read(self) -> bytes:
        """All the bytes."""
        data = io.BytesIO()
        with self.open() as stream:
            while data.write(stream.read(2**24)):
                if data.tell() > limits.MAX_BYTES:
                    raise MarchlandError(f"{self.name} holds over 2 GB. Save it as CSV.")
        return data.getvalue()

    def text(self) -> str:
        """All the text."""
        data = self.read()
        return data.decode(encoding_of(data), "replace")


def encoding_of(data: bytes) -> str:
    """UTF-8 if that is valid but for a stray byte, which a guess would not always say."""
    text = data.decode("utf-8", "ignore")
    valid = len(text.encode())
    if 10 * (len(data) - valid) <= valid - len(text):
        return "utf-8-sig"
    from charset_normalizer import from_bytes

    guess = from_bytes(data, cp_isolation=ENCODINGS, threshold=1.0).best()
    return guess.encoding if guess else "latin_1"


def existing(path: PathLike) -> Path:
    """A folder, or a file with something in it. A URL is neither."""
    file = Path(path)
    if not file.exists():
        raise MarchlandError(f"There is no file {str(path)!r}.")
    if file.is_file() and not file.stat().st_size:
        raise MarchlandError(f"{file.name} is empty. Export or download it again.")
    note_input(file)
    return file


def sources(path: PathLike) -> list[Source]:
    """The file itself, or the tables inside it if it is a zip archive or a folder."""
    file = existing(path)
    if file.is_dir():
        inner = [each for each in sorted(file.rglob("*")) if _is_table(each.name)]
        found = [source for each in inner for source in sources(each)]
    elif file.suffix.lower() == ".zip":
        with intact(file.name), ZipFile(file) as archive:
            limits.check_archive(file.name, file)
            members = sorted(name for name in archive.namelist() if _is_table(Path(name).name))
        found = [member(file, name) for name in members]
    else:
        opener: Any = limits.CheckedGzip if file.suffix.lower() == ".gz" else open
        found = [Source(file.name, partial(opener, file, "rb"))]
    if not found:
        raise MarchlandError(f"{file.name} holds no table. Give a CSV, xlsx, JSON or Parquet file.")
    return found


def _is_table(name: str) -> bool:
    return name.lower().endswith(TABLES) and not name.startswith((".", "~$"))


def member(archive: Path, name: str) -> Source:
    """A file inside a zip archive."""
    return Source(f"{archive.name}/{name}", partial(_open_member, archive, name))


def _open_member(archive: Path, name: str) -> IO[bytes]:
    with ZipFile(archive) as opened:
        try:
            return opened.open(name)
        except RuntimeError as error:  # A password, or a rare kind of compression.
            raise MarchlandError(f"{archive.name}: {error}. Unpack it yourself first.") from None


@contextmanager
def intact(name: str, *also: type[BaseException]) -> Iterator[None]:
    """Turn the errors of a broken file into a message."""
    broken: Any = (
        EOFError,
        BadZipFile,
        gzip.BadGzipFile,
        zlib.error,
        csv.Error,
        UnicodeError,
        *also,
    )
    try:
        yield
    except MarchlandError:
        raise
    except RecursionError:
        raise MarchlandError(
            f"{name} is damaged or nested too deeply. Give a flat table."
        ) from None
    except broken as error:
        raise MarchlandError(
            f"{name} is truncated or damaged ({str(error)[:120]}). Export or download it again."
        ) from None


def split(text: str, separator: str) -> Iterator[list[str]]:
    """The rows of a small piece of delimited text."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def find_separator(text: str) -> str:
    """The separator that cuts most of the first rows into the same number of cells."""

    def agreement(separator: str) -> tuple[int, int]:
        widths = Counter(map(len, islice(split(text[:HEAD_BYTES], separator), HEAD_ROWS)))
        return max(((rows, width) for width, rows in widths.items() if width > 1), default=(0, 0))

    return max(SEPARATORS, key=agreement)


def cell_text(cell: Any) -> str:
    """A typed cell as a CSV file would hold it."""
    if isinstance(cell, str):
        return cell
    if pd.isna(cell) is True:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime) else str(cell)


def sheets(source: Source) -> dict[str, Grid]:
    """The cells of each sheet of a workbook."""
    from python_calamine import CalamineError, CalamineWorkbook, CellError

    with intact(source.name, CalamineError, ExpatError):
        data = io.BytesIO(source.read())
        if is_zipfile(data):
            limits.check_workbook(source.name, data)
        data.seek(0)
        book = CalamineWorkbook.from_filelike(data)
        found = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        # An error such as #DIV/0! stays in its cell, as in CSV, and is not taken for a blank.
        return {
            sheet.name: [
                [cell.value if isinstance(cell, CellError) else cell_text(cell) for cell in row]
                for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
            ]
            for sheet in found
        }


def read_grids(path: PathLike) -> dict[str, Grid]:
    """Each sheet of a workbook, or a delimited file under its name, as rows of trimmed text.

    No row is taken as a header and none is dropped, so row ``i`` is the spreadsheet's ``i + 1``.
    Rows are padded to one width.
    """
    grids: dict[str, Grid] = {}
    for source in sources(path):
        with intact(source.name):
            if source.suffix in WORKBOOKS:
                grids |= sheets(source)
            else:
                text = source.text()
                grids[source.name] = list(split(text, find_separator(text)))
    for name, grid in grids.items():
        width = max(map(len, grid), default=0)
        limits.check_extent(name, len(grid), width, sum(map(len, grid)))
        grid[:] = [[cell.strip() for cell in row] + [""] * (width - len(row)) for row in grid]
    return grids

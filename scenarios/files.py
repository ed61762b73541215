"""Writing that never leaves half a file, and text that stays text in a spreadsheet."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
PathLike = str | os.PathLike[str]
#: The format of stored results, and the key under which a Parquet file states it.
RESULTS_FORMAT = 1
FORMAT_KEY = "marchland_format_version"


@contextmanager
def staged(folder: PathLike) -> Iterator[Path]:
    """A scratch folder whose files move into ``folder`` only if the block ends without error."""
    target = Path(folder)
    target.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target, prefix=".writing-") as scratch:
        yield Path(scratch)
        for file in sorted(Path(scratch).iterdir()):
            file.replace(target / file.name)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch path that takes the place of ``path`` only if the block ends without error."""
    with staged(Path(path).parent) as scratch:
        yield scratch / Path(path).name


def file_stamps(paths: Iterable[Path]) -> dict[Path, tuple[int, int]]:
    """The time and size of these files, or of those in these folders, to notice a change by."""
    files = (file for path in paths for file in (path.rglob("*") if path.is_dir() else [path]))
    found = {file: file.stat() for file in files if file.is_file()}
    return {file: (stat.st_mtime_ns, stat.st_size) for file, stat in found.items()}


def as_text(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def write_csv(frame: "pd.DataFrame", path: PathLike) -> None:
    """Write a table as UTF-8, without its index and with no cell that runs as a formula."""
    safe = frame.copy()
    for column in frame.select_dtypes(exclude=["number", "bool", "datetime"]):
        safe[column] = frame[column].map(as_text)
    safe.rename(columns=as_text).to_csv(path, index=False, encoding="utf-8", lineterminator="\n")

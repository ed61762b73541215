"""Files that are written whole and never over a user's own, and the hashes of those read."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_state_path

from marchland.simulation.errors import MarchlandError

if TYPE_CHECKING:
    import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
PathLike = str | os.PathLike[str]
#: The format of stored results, and the key under which a Parquet file states it.
RESULTS_FORMAT = 2
FORMAT_KEY = "marchland_format_version"
SCRATCH = ".writing-"
SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_read: ContextVar[tuple[dict[Path, str], ...]] = ContextVar("read", default=())


def file_hash(path: PathLike) -> str:
    """The SHA-256 of a file, or of all the files under a folder."""
    if Path(path).is_dir():
        return hashlib.sha256("".join(map(file_hash, files_of(path))).encode()).hexdigest()
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_of(path: PathLike) -> list[Path]:
    """The files that a path stands for: itself, a shapefile's parts, or those in a folder."""
    path = Path(path)
    if path.is_dir():
        found = [each for each in path.rglob("*") if not each.name.startswith((".", "~$"))]
    elif path.suffix.lower() in SHAPEFILE_PARTS and path.exists():
        alike = (each for each in path.parent.iterdir() if each.stem == path.stem)
        found = [each for each in alike if each.suffix.lower() in SHAPEFILE_PARTS]
    else:
        found = [path]
    return sorted(filter(Path.is_file, found))


def file_stamps(paths: Iterable[Path]) -> dict[Path, tuple[int, int]]:
    """The time and size of the files that these paths stand for, to notice a change by."""
    found = {file: file.stat() for path in paths for file in files_of(path)}
    return {file: (stat.st_mtime_ns, stat.st_size) for file, stat in found.items()}


def check_unchanged(stamps: Mapping[Path, tuple[int, int]], during: str) -> None:
    """Raise an error if any of these files has changed since it was stamped."""
    if changed := file_stamps(stamps).items() ^ stamps.items():
        raise MarchlandError(
            f"{min(changed)[0]} changed during {during}. Restore it and run again."
        )


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Nested data with each text or path changed, as when a scenario's files move."""
    if isinstance(value, Mapping):
        return {key: with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_texts(item, change) for item in value]
    return change(os.fspath(value)) if isinstance(value, str | os.PathLike) else value


def note_input(path: PathLike) -> None:
    """Hash a file or folder that is about to be read, for the record of the job under way."""
    for hashes in _read.get():
        for file in files_of(Path(path).absolute()):
            if file not in hashes:
                hashes[file] = file_hash(file)


@contextmanager
def noting_inputs() -> Iterator[dict[Path, str]]:
    """Gather the hash of each file that :func:`note_input` hears of within the block."""
    hashes: dict[Path, str] = {}
    token = _read.set((*_read.get(), hashes))
    try:
        yield hashes
    finally:
        _read.reset(token)


class Draft:
    """New files for a folder, which take their places all together or not at all.

    Attributes
    ----------
    new
        The scratch folder to write them in.
    """

    def __init__(self, scratch: Path) -> None:
        self.folder, self.new = scratch.parent, scratch / "new"
        self._old, self._journal = scratch / "old", scratch / "journal"

    def commit(self, stale: Iterable[str] = (), index: str = "") -> None:
        """Move the new files in, and the ``stale`` ones out.

        The file ``index`` is the first to leave and the last to arrive, so that a folder which
        has it is whole.
        """
        names = sorted((file.name for file in self.new.iterdir()), key=lambda name: name == index)
        self._old.mkdir()
        self._journal.write_text("\n".join(names), encoding="utf-8")
        try:
            for name in [*reversed(names), *stale]:
                with suppress(FileNotFoundError):
                    (self.folder / name).replace(self._old / name)
            for name in names:
                (self.new / name).replace(self.folder / name)
        except PermissionError:
            raise MarchlandError(
                f"{self.folder / name} cannot be replaced, so earlier results are untouched. "
                "Close any program that has it open, and run again."
            ) from None
        self._journal.unlink()

    def discard(self) -> None:
        """Undo a commit that an error or a kill cut short, and remove the scratch folder."""
        if self._journal.exists() and any(self.new.iterdir()):
            names = self._journal.read_text(encoding="utf-8").splitlines()
            for name in reversed(names):
                if not (self.new / name).exists() and (self.folder / name).exists():
                    (self.folder / name).replace(self.new / name)
            for file in sorted(self._old.iterdir(), key=lambda old: old.name in names[-1:]):
                file.replace(self.folder / file.name)
            self._journal.unlink()
        shutil.rmtree(self.new.parent, ignore_errors=True)


@contextmanager
def drafting(folder: PathLike, name: str = "") -> Iterator[Draft]:
    """Claim a folder, or one name in it, against other programs. Uncommitted files are dropped.

    What killed programs left there is cleared, and a folder made for nothing is removed again.
    """
    target = Path(folder)
    scratch = target / (SCRATCH + hashlib.sha256(name.encode()).hexdigest()[:8])
    with ExitStack() as cleanup:
        for made in reversed([each for each in (target, *target.parents) if not each.exists()]):
            cleanup.callback(_quietly, made.rmdir)
        try:
            target.mkdir(parents=True, exist_ok=True)
            cleanup.enter_context(_cleared(scratch, wait_seconds=0.3))
            draft = Draft(scratch)
            cleanup.callback(draft.discard)
            draft.new.mkdir(parents=True)
        except TimeoutError:
            raise MarchlandError(
                f"Another command is writing {target / name}. Wait for it, or give another --out."
            ) from None
        except OSError as error:
            raise MarchlandError(
                f"Cannot write in {target} ({error.strerror}). Give another --out."
            ) from None
        for left in {each.with_suffix("") for each in target.glob(f"{SCRATCH}*")} - {scratch}:
            with suppress(OSError), _cleared(left, wait_seconds=0):
                pass
        yield draft


@contextmanager
def _cleared(scratch: Path, wait_seconds: float) -> Iterator[None]:
    """Lock a scratch folder's name. The system frees a killed program's lock, so none is stale."""
    from filelock import FileLock  # It is slow to import, and most commands only read.

    with FileLock(path := scratch.with_suffix(".lock"), timeout=wait_seconds):
        try:
            Draft(scratch).discard()
            yield
        finally:
            _quietly(path.unlink)


def _quietly(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()


@contextmanager
def staged(folder: PathLike, *, force: bool = False, name: str = "") -> Iterator[Path]:
    """A scratch folder whose files move into ``folder`` only if the block ends without error.

    Unless forced, they replace only files that marchland wrote and nobody has changed since.
    """
    with drafting(folder, name or "*") as draft:
        yield draft.new
        marks = {draft.folder / file.name: _mark(file) for file in draft.new.iterdir()}
        for path, mark in marks.items():
            if not (path.is_file() and (force or _mark(path) == mark)):
                check_replaceable(path)
        draft.commit()
        if not any(part.startswith(SCRATCH) for part in draft.folder.parts):
            for mark in marks.values():
                with suppress(OSError):  # With a read-only home, the next write is refused.
                    mark.parent.mkdir(parents=True, exist_ok=True)
                    mark.touch()


@contextmanager
def replacing(path: PathLike, *, force: bool = False) -> Iterator[Path]:
    """A scratch path that takes the place of ``path``, on the terms of :func:`staged`."""
    with staged(Path(path).parent, force=force, name=Path(path).name) as scratch:
        yield scratch / Path(path).name


def check_replaceable(path: PathLike) -> None:
    """Refuse a path that holds anything but a file as marchland wrote it."""
    if Path(path).exists() and not _mark(Path(path)).exists():
        raise MarchlandError(
            f"{path} exists, and marchland did not write it or it has been edited since. "
            "Move or delete it, or choose another name."
        )


def _mark(path: Path) -> Path:
    """An empty file that stands for this name and content, where no ``run.json`` can."""
    key = hashlib.sha256(os.fsencode(path.name + file_hash(path))).hexdigest()
    return user_state_path("marchland", appauthor=False) / "written" / key


def as_text(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def write_csv(frame: "pd.DataFrame", path: PathLike) -> None:
    """Write a table as UTF-8, without its index and with no cell that runs as a formula."""
    safe = frame.copy()
    for column in frame.select_dtypes(exclude=["number", "bool", "datetime"]):
        safe[column] = frame[column].map(as_text)
    safe.rename(columns=as_text).to_csv(path, index=False, encoding="utf-8", lineterminator="\n")

"""Finished points, kept in SQLite so that a sweep can be killed at any moment and resumed."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

import numpy as np

from marchland.analysis.results.records import POINTS
from marchland.scenarios.files import RESULTS_FORMAT, PathLike
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError


class Store:
    """Each finished point's numbers, and the identity of the sweep that they belong to."""

    def __init__(self, database: sqlite3.Connection, folder: Path) -> None:
        self.database, self.folder = database, folder
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if version > RESULTS_FORMAT:
            raise MarchlandError(f"{folder} has a newer format. Upgrade marchland to resume it.")
        if not version and database.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise MarchlandError(f"marchland did not write {folder / POINTS}. Give another --out.")
        if not version:
            database.execute("CREATE TABLE identity (key TEXT, value TEXT)")
            database.execute("CREATE TABLE points (point INTEGER PRIMARY KEY, numbers BLOB)")
            database.execute(f"PRAGMA user_version = {RESULTS_FORMAT}")

    def identity(self) -> dict[str, str]:
        """All that the stored points depend on."""
        return dict(self.database.execute("SELECT * FROM identity"))

    def adopt(self, identity: Mapping[str, str], keep_points: bool) -> None:
        """Belong to this sweep from now on."""
        with self.database:
            if not keep_points:
                self.database.execute("DELETE FROM points")
            self.database.execute("DELETE FROM identity")
            self.database.executemany("INSERT INTO identity VALUES (?, ?)", identity.items())
            self.database.execute(f"PRAGMA user_version = {RESULTS_FORMAT}")

    def back_up(self) -> Path:
        """Copy the store to a new file beside it."""
        names = (self.folder / f"points-earlier-{number}.sqlite" for number in count(1))
        path = next(name for name in names if not name.exists())
        with closing(sqlite3.connect(path)) as copy:
            self.database.backup(copy)
        return path

    def finished(self) -> list[int]:
        """The numbers of the stored points, in order."""
        return [row[0] for row in self.database.execute("SELECT point FROM points ORDER BY point")]

    def add(self, points: Iterable[tuple[int, Array]]) -> None:
        """Store points, all or none."""
        with self.database:
            rows = ((point, values.astype("<f8").tobytes()) for point, values in points)
            self.database.executemany("INSERT INTO points VALUES (?, ?)", rows)

    def __getitem__(self, point: int) -> Array:
        found = self.database.execute("SELECT numbers FROM points WHERE point = ?", [point])
        return np.frombuffer(found.fetchone()[0], "<f8")

    def __iter__(self) -> Iterator[tuple[int, Array]]:
        for point, blob in self.database.execute("SELECT * FROM points ORDER BY point"):
            yield point, np.frombuffer(blob, "<f8")


@contextmanager
def open_store(folder: PathLike | None) -> Iterator[Store]:
    """The store in ``folder``, or one in memory."""
    path = Path(folder, POINTS) if folder else ":memory:"
    try:
        with closing(sqlite3.connect(path, timeout=1)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            with database:
                database.execute("BEGIN EXCLUSIVE")
                store = Store(database, Path(folder or ""))
            yield store
    except sqlite3.DatabaseError as error:
        remedies = {
            "SQLITE_BUSY": "Close the program that has it open, or give another --out.",
            "SQLITE_FULL": "Free some space and run again: finished points are kept.",
            "SQLITE_NOTADB": "Delete it to start afresh.",
            "SQLITE_CORRUPT": "Delete it to start afresh.",
        }
        remedy = remedies.get(getattr(error, "sqlite_errorname", ""), "Check the disk and folder.")
        raise MarchlandError(f"{path}: {error}. {remedy}") from None

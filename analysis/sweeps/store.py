"""Finished points, kept in SQLite so that a sweep can be killed at any moment and resumed."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from marchland.analysis.results.records import FORMAT_VERSION, to_json
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError

FILE = "points.sqlite"
NAMED_CHANGES = 4


class Store:
    """Each finished point's numbers, by point."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def finished(self) -> set[int]:
        """The numbers of the stored points."""
        return {row[0] for row in self.database.execute("SELECT point FROM points")}

    def add(self, points: Iterable[tuple[int, Array]]) -> None:
        """Store points, all or none."""
        with self.database:
            rows = ((point, values.astype("<f8").tobytes()) for point, values in points)
            self.database.executemany("INSERT INTO points VALUES (?, ?)", rows)

    def __iter__(self) -> Iterator[tuple[int, Array]]:
        for point, blob in self.database.execute("SELECT * FROM points ORDER BY point"):
            yield point, np.frombuffer(blob, "<f8")


@contextmanager
def open_store(folder: Path | None, identity: Mapping[str, Any], restart: bool) -> Iterator[Store]:
    """The store in ``folder``, or one in memory. It is locked against other sweeps while open.

    ``identity`` holds all that the results depend on. Points of another identity are refused.
    """
    path = ":memory:" if folder is None else folder / FILE
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=1)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            with database:
                database.execute("BEGIN EXCLUSIVE")
                _claim(database, dict(_leaves(json.loads(to_json(identity)))), restart, folder)
            yield Store(database)
    except sqlite3.DatabaseError as error:
        remedies = {
            "SQLITE_BUSY": "Another sweep is writing there. Wait for it, or give another --out.",
            "SQLITE_FULL": "Free some space and run again: finished points are kept.",
            "SQLITE_NOTADB": "Delete it to start afresh.",
            "SQLITE_CORRUPT": "Delete it to start afresh.",
        }
        remedy = remedies.get(getattr(error, "sqlite_errorname", ""), "Check the disk and folder.")
        raise MarchlandError(f"{path}: {error}. {remedy}") from None


def _claim(
    database: sqlite3.Connection, identity: dict[str, str], restart: bool, folder: Path | None
) -> None:
    if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
        raise MarchlandError(f"{folder} has a newer format. Upgrade marchland to resume it.")
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    database.execute("CREATE TABLE IF NOT EXISTS identity (key TEXT, value TEXT)")
    database.execute("CREATE TABLE IF NOT EXISTS points (point INTEGER PRIMARY KEY, numbers BLOB)")
    if restart:
        database.execute("DELETE FROM points")
    stored = dict(database.execute("SELECT * FROM identity"))
    changed = [key for key in stored | identity if stored.get(key) != identity.get(key)]
    if changed and database.execute("SELECT 1 FROM points LIMIT 1").fetchone():
        raise MarchlandError(
            f"{folder} holds points of a different sweep. Changed since: "
            f"{', '.join(changed[:NAMED_CHANGES])}. Undo the change to resume, give another "
            "--out, or add --restart to discard those points."
        )
    database.execute("DELETE FROM identity")
    database.executemany("INSERT INTO identity VALUES (?, ?)", identity.items())


def _leaves(table: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{above}{key}.")
        else:
            yield above + key, json.dumps(value)

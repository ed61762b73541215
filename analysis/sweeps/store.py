"""Finished points, kept in SQLite so that a sweep can be killed at any moment and resumed.

On resuming, a changed question (a setting, a file, the design) is refused. Changed code may or may
not change the numbers, so stored points are run again to see.
"""

import hashlib
import json
import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from marchland import __version__
from marchland.analysis.results.fingerprint import build_hash, own_code
from marchland.analysis.results.records import POINTS, leaves, to_json
from marchland.analysis.sweeps.experiment import Experiment
from marchland.analysis.sweeps.trials import Batches
from marchland.scenarios.data.receipt import counted
from marchland.scenarios.draws import STUDIES
from marchland.scenarios.files import RESULTS_FORMAT, PathLike, file_hash, files_of
from marchland.scenarios.scenario import Scenario
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError

VERSION, BUILD, NOTE = "the version of marchland", "the build of marchland", "the note on resuming"
CODE, FILE = "the code of ", "the file "
ARMS, DESIGN = "the order of arms", "the points of [sweep]"
SPOT_CHECKS = 16
NAMED_CHANGES = 4


class Store:
    """Each finished point's numbers, and the identity of the sweep that they belong to."""

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self.database, self.path = database, path
        self.folder = folder = path.parent
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if version > RESULTS_FORMAT:
            raise MarchlandError(f"{folder} has a newer format. Upgrade marchland to resume it.")
        if not version and database.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise MarchlandError(f"marchland did not write {path}. Give another --out.")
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
        names = (self.folder / f"{self.path.stem}-earlier-{number}.sqlite" for number in count(1))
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
            self.database.executemany("INSERT OR REPLACE INTO points VALUES (?, ?)", rows)

    def __getitem__(self, point: int) -> Array:
        found = self.database.execute("SELECT numbers FROM points WHERE point = ?", [point])
        return np.frombuffer(found.fetchone()[0], "<f8")

    def __iter__(self) -> Iterator[tuple[int, Array]]:
        for point, blob in self.database.execute("SELECT * FROM points ORDER BY point"):
            yield point, np.frombuffer(blob, "<f8")


@contextmanager
def open_store(folder: PathLike | None, name: str = POINTS) -> Iterator[Store]:
    """The store in ``folder``, or one in memory."""
    path = ":memory:" if folder is None else Path(folder, name)
    try:
        with closing(sqlite3.connect(path, timeout=1)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            with database:
                database.execute("BEGIN EXCLUSIVE")
                store = Store(database, Path(folder or "", name))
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


def resume(
    experiment: Experiment,
    store: Store,
    run: Callable[[list[int]], Batches],
    restart: bool,
) -> str:
    """Leave in the store only points that this sweep would give. ``run`` computes points afresh.

    Returns
    -------
    str
        What a reader must be told of points from another build, if any were kept unchecked.
    """
    now, before, finished = _identity(experiment), store.identity(), store.finished()
    if restart or not finished:
        store.adopt(now, keep_points=False)
        return ""
    note = before.pop(NOTE, "")
    differing = [key for key in before | now if before.get(key) != now.get(key)]
    changed = [key for key in differing if key not in (VERSION, BUILD)]
    upgraded = changed != differing
    asked = [key for key in changed if not key.startswith(CODE)]
    if upgraded:
        # Releases add keys, drop keys and change defaults, which is no change of the user's.
        written = _as_stored(experiment.scenario.document)
        own = {key for key in now if key.startswith("the ") or written.get(key) == now[key]}
        asked = [key for key in asked if key in before and key in own]
        changed = [key for key in changed if key in before or key in own or key in written]
    if asked:
        raise refusal(store, asked)

    coded = [key for key in now if key.startswith(CODE)]
    checked = finished
    if not changed:
        checked = _spread(experiment, finished) if upgraded or coded else []
    keep = _agree(store, run(checked))
    if not keep and not upgraded:
        raise refusal(store, changed or [f"the results of {key}" for key in coded])
    if not keep:
        note = ""
        logging.getLogger(__name__).warning(
            "The stored points come from another build of marchland, and this one gives other "
            f"numbers, so all points are run again. The old ones are kept in {store.back_up()}."
        )
    elif len(checked) == len(finished):
        note = ""
    elif upgraded:
        note = (
            f"{counted(len(finished), 'point')} were stored by another build of marchland "
            f"({json.loads(before[VERSION])}). {len(checked)} of them, spread over the design, "
            "were run again and gave the same numbers. To run them all, add --restart."
        )
        logging.getLogger(__name__).warning(note)
    store.adopt(now | ({NOTE: note} if note else {}), keep_points=keep)
    return note


def _identity(experiment: Experiment) -> dict[str, str]:
    points = repr((list(experiment.design.values.items()), experiment.settings.cases))
    question = {ARMS: experiment.arms, DESIGN: hashlib.sha256(points.encode()).hexdigest()}
    return identity_of(experiment.scenario, experiment.files, question)


def identity_of(
    scenario: Scenario, files: Iterable[Path], question: Mapping[str, Any]
) -> dict[str, str]:
    """All that stored results depend on. It stays the same if the folder moves."""
    found = {k: v for k, v in scenario.resolved().items() if k not in ("title", "note", *STUDIES)}
    for path in files:
        for part in [path] if path.is_dir() else files_of(path):
            found.setdefault(FILE + part.name, []).append(file_hash(part))
    found |= {CODE + name: digest for name, digest in own_code(scenario).items()}
    found |= question
    return _as_stored(found | {VERSION: __version__, BUILD: build_hash()})


def _as_stored(table: Mapping[str, Any]) -> dict[str, str]:
    """Dotted keys with their values as JSON. Stores of every release hold just these texts."""
    return {key: json.dumps(json.loads(to_json(value))) for key, value in leaves(table)}


def _spread(experiment: Experiment, finished: list[int]) -> list[int]:
    """A few of these points, each as far as can be from those before it in the design."""
    coordinates = experiment.design.coordinates[finished]
    coordinates = coordinates / np.maximum(np.ptp(coordinates, axis=0), 1e-12)
    distance, chosen = np.full(len(finished), np.inf), set()
    for _ in range(SPOT_CHECKS):
        chosen.add(farthest := int(distance.argmax()))
        distance = np.minimum(distance, np.abs(coordinates - coordinates[farthest]).sum(axis=1))
    return [finished[row] for row in sorted(chosen)]


def _agree(store: Store, batches: Batches) -> bool:
    """Whether these points come out as they are stored, but for another processor's rounding."""
    with closing(batches):
        return all(
            not isinstance(numbers, str)
            and numbers.shape == store[point].shape
            and np.allclose(numbers, store[point], rtol=1e-12, atol=0, equal_nan=True)
            for batch in batches
            for point, numbers in batch
        )


def refusal(store: Store, changed: list[str]) -> MarchlandError:
    """The error for stored results that answer another question."""
    return MarchlandError(
        f"{store.folder} holds the runs of a different study. Changed since: "
        f"{', '.join(changed[:NAMED_CHANGES])}. Undo the change to resume, give another --out, "
        "or add --restart to discard those runs."
    )

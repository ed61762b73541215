"""Finding a record's inputs, which it knows only by name and hash.

Where they lay is noted apart from the record, on this computer only.
"""

import hashlib
import json
import math
import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from platformdirs import user_state_path

from marchland.scenarios.files import file_hash

#: How much of a folder that the user did not name is looked through.
NEARBY_LEVELS, NEARBY_FILES = 3, 20_000
#: A file's name and hash.
Entry = tuple[str, str]


def entries(record: Mapping[str, Any]) -> list[Entry]:
    """A record's inputs. The name of one that is no file is in angle brackets."""
    return [(each["file"], each["sha256"]) for each in record.get("inputs", ())]


def locate(folder: Path, record: Mapping[str, Any], given: Sequence[Path]) -> dict[Entry, Path]:
    """The file for each input that has one.

    The places ``given`` come first, then the very files that the job read on this computer, then
    what lies near the results or here. Within each, a file with the right hash goes before one
    that only has the right name.
    """
    read_here, read_last = _remembered_inputs(folder, record)
    near = (_within(each, NEARBY_LEVELS) for each in (folder, folder.parent, Path.cwd()))
    places: list[Iterator[Path]] = [
        chain.from_iterable(_within(each, math.inf) for each in given),
        iter(read_here),
        chain(*(islice(each, NEARBY_FILES) for each in near), read_last),
    ]
    wanted = [entry for entry in entries(record) if not entry[0].startswith("<")]
    found: dict[Entry, Path] = {}
    hashed = cache(file_hash)
    for files in places:
        waiting, namesakes = set(wanted) - found.keys(), dict[str, Path]()
        names, hashes = {name for name, _ in waiting}, {digest: n for n, digest in waiting}
        for file in files if waiting else ():
            # A file that the user names may have been renamed.
            if (file.name in names or file in given) and file.is_file():
                namesakes.setdefault(file.name, file)
                entry = hashes.get(hashed(file), ""), hashed(file)
                entry = (file.name, entry[1]) if (file.name, entry[1]) in waiting else entry
                if entry in waiting:
                    found[entry] = file
                    waiting.remove(entry)
            if not waiting:
                break
        found |= {entry: namesakes[entry[0]] for entry in waiting if entry[0] in namesakes}
    return found


def _within(place: Path, levels: float) -> Iterator[Path]:
    """The files in a folder, nearest first, but for hidden ones."""
    if place.is_file():
        yield place
    waiting = deque([(place, 0)])
    while waiting:
        folder, level = waiting.popleft()
        with suppress(OSError), os.scandir(folder) as listing:
            for each in sorted(listing, key=lambda each: each.name):
                if not each.is_dir(follow_symlinks=False):
                    yield Path(each)
                elif level < levels and not each.name.startswith("."):
                    waiting.append((Path(each), level + 1))


def remember_inputs(folder: Path, record: Mapping[str, Any], paths: list[Path]) -> None:
    """Note where the inputs of a folder of results lie."""
    for note in _notes(folder, record) if paths else ():
        with suppress(OSError):  # With a read-only home, they must be searched for.
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(json.dumps(list(map(str, paths))), encoding="utf-8")


def _remembered_inputs(folder: Path, record: Mapping[str, Any]) -> list[list[Path]]:
    """Where the inputs lay for this very folder, and for the last run with the same inputs."""
    found: list[list[Path]] = []
    for note in _notes(folder, record):
        found.append([])
        with suppress(OSError, ValueError):
            found[-1] = [Path(each) for each in json.loads(note.read_text(encoding="utf-8"))]
    return found


def _notes(folder: Path, record: Mapping[str, Any]) -> list[Path]:
    keys = (ascii((place, record["inputs"])) for place in (str(folder.resolve()), ""))
    state = user_state_path("marchland", appauthor=False) / "inputs"
    return [state / hashlib.sha256(key.encode()).hexdigest() for key in keys]

"""A scenario zipped with its files, as the app downloads it."""

import shutil
from functools import cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from marchland.scenarios.document import read_document
from marchland.scenarios.files import file_hash, note_input
from marchland.scenarios.readers.limits import check_archive
from marchland.scenarios.readers.sources import existing, intact
from marchland.simulation.errors import MarchlandError


def scenario_in(archive: ZipFile) -> PurePosixPath | None:
    """The member that is the scenario: the only TOML file, or the one named ``scenario.toml``."""
    paths = map(PurePosixPath, archive.namelist())
    found = [each for each in paths if each.suffix == ".toml" and not each.name.startswith(".")]
    found = [each for each in found if each.name == "scenario.toml"] or found
    return found[0] if len(found) == 1 else None


def unpacked(path: Path) -> Path:
    """A zip's scenario file, in a folder that lasts until the program ends. Other paths stay."""
    if path.suffix.lower() != ".zip":
        return path
    note_input(existing(path))
    scratch, member = _extracted(path.resolve(), file_hash(path))
    file = Path(scratch.name, member)
    # A zip that was saved for forwarding has no events, which may then lie beside it.
    history = read_document(file).get("history")
    events = history.get("files", []) if isinstance(history, dict) else []
    for name in events if isinstance(events, list) else [events]:
        inside, beside = file.parent / str(name), path.parent / str(name)
        if inside.parent == file.parent and not inside.exists():
            if not beside.is_file():
                raise MarchlandError(f"{path.name} comes without {name!r}. Put that beside it.")
            shutil.copyfile(beside, inside)
    return file


@cache
def _extracted(path: Path, _digest: str) -> tuple[TemporaryDirectory[str], PurePosixPath]:
    with intact(path.name, RuntimeError), ZipFile(path) as archive:
        check_archive(path.name, path)
        member = scenario_in(archive)
        if member is None or member.is_absolute() or ".." in member.parts:
            raise MarchlandError(f"{path.name} holds no scenario.toml. Give a zip from the app.")
        scratch = TemporaryDirectory(prefix="marchland-")
        archive.extractall(scratch.name)
    return scratch, member

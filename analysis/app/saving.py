"""Download and Open: a work as a file, and a file as a work."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from marchland.analysis.app.ensemble import REPLICATES
from marchland.analysis.app.loader import Loaded, Loader, Opening
from marchland.analysis.app.map_edits import with_map
from marchland.analysis.app.requests import edit
from marchland.analysis.app.uploads import checked, file_digest
from marchland.analysis.app.work import Files, OwnData, Work, saved_extras, several
from marchland.analysis.reports.concept_layout import stretched
from marchland.analysis.reports.disclosure import Disclosure
from marchland.scenarios.archive import unpacked
from marchland.scenarios.files import PathLike, files_of
from marchland.scenarios.presets.fictional import country_folder, demo_scenario
from marchland.scenarios.readers.maps.read import SUFFIXES as MAP_SUFFIXES
from marchland.scenarios.readers.maps.read import MapFile, open_map
from marchland.scenarios.readers.sources import sources
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.errors import MarchlandError


def runnable(work: Work) -> Work:
    """The work with enough replicates for ``marchland run`` to hold all that the app shows."""
    given = work.document.get("run", {}).get("replicates", 0)
    return work.with_value(["run", "replicates"], max(given, REPLICATES, work.extras.replicate + 1))


def _portable(now: Loaded) -> bool:
    return now.work.extras.source != "served" or now.loader.portable


def real_events(now: Loaded) -> list[str]:
    """The visitor's files that may name communities: events that do not say they are invented."""
    history = now.scenario.history
    if not _portable(now) or history is None or history.events.invented:
        return []
    section = now.work.document["history"]
    return [*several(section["files"]), *several(section.get("actor_list"))]


def _names_a_community(now: Loaded) -> bool:
    text = repr([now.work.document, now.work.extras.waiting])
    return Disclosure.of(now.scenario).redacted(text) != text


def download(now: Loaded, view: dict[str, Any], with_events: bool) -> dict[str, str]:
    """A file's ``name``, its base-64 ``data`` and any ``note``.

    The invented country's files and a visitor's own are zipped with it, and never the server's.
    """
    work, note, name = runnable(now.work).with_extras(view=view), "", "from_the_app"
    files = {part for file in now.scenario.files for part in files_of(file)}
    events = real_events(now)
    if files and not _portable(now):
        files, note = set(), "To run it, save it beside the original scenario."
    elif events and with_events:
        name, note = "private_with_events", "It holds your events, so keep it to yourself."
    elif events:
        files -= {
            part for each in events for part in files_of((now.scenario.folder / each).resolve())
        }
        note = f"To run or open it elsewhere, put {', '.join(events)} beside it."
    if not (events and with_events) and _names_a_community(now):
        if events:
            raise MarchlandError(
                "This model names an actor that may be a community, so it is not saved for "
                "forwarding. Save it for yourself."
            )
        name, note = "private", f"It may name a community, so keep it to yourself. {note}"
    packed = io.BytesIO()
    if files:
        with ZipFile(packed, "w", ZIP_DEFLATED) as archive:
            archive.writestr("scenario.toml", work.text)
            for file in sorted(files):
                archive.write(file, file.relative_to(now.scenario.folder).as_posix())
    else:
        packed.write(work.text.encode())
    name += ".zip" if files else ".toml"
    return {"name": name, "data": base64.b64encode(packed.getvalue()).decode(), "note": note}


@edit
def open_files(now: Loaded, files: Files) -> Work:
    """Open a scenario with its files, or else cognitive maps in place of the one in the editor."""
    folder = now.loader.uploads.folder(files)
    scenarios = [name for name in files if name.lower().endswith(".toml")]
    if not scenarios:
        found = open_map(folder / next(iter(files)) if len(files) == 1 else folder)
        work = with_map(now, found.map, _places(found), {})
        return work.noting(found.example().partition(" If ")[0])
    if len(scenarios) > 1:
        raise MarchlandError("Open one scenario at a time.")
    work = Work.read(now.loader.checked(sources(folder / scenarios[0])[0].text()))
    given = {name: digest for name, digest in files.items() if name not in scenarios}
    if given and work.extras.source == "invented" and all(map(_invented, given.items())):
        return work.with_extras(data=OwnData())
    if given:
        named = {name: digest for name, digest in work.extras.files.items() if name not in given}
        work = work.with_extras(source="uploaded", files=named | given, lesson=None)
    # The form's files are in a download only if the scenario uses them.
    slots = {
        slot: {name: work.extras.files[name] for name in names}
        for slot, names in work.extras.data.files.items()
        if names.keys() <= work.extras.files.keys()
    }
    return work.with_extras(data=work.extras.data.model_copy(update={"files": slots}))


def opened(
    scenario: PathLike | Scenario | None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
) -> Opening:
    """What the app starts on: a scenario with any extras, or a map on the invented country."""
    if scenario is None or isinstance(scenario, Scenario | Mapping):
        return Opening(load_scenario(scenario or demo_scenario(), settings, seed))
    path = Path(scenario)
    if path.is_dir() or path.suffix.lower() in MAP_SUFFIXES:
        loader, found = Loader(Opening(demo_scenario())), open_map(path)
        work = with_map(Loaded(loader.opening, loader.home, loader), found.map, _places(found), {})
        work = work.with_value(["title"], f"{path.stem}, on an invented country")
        return Opening(load_scenario(loader.load(work), settings, seed), work.extras)
    loaded = load_scenario(path, settings, seed)
    extras = saved_extras(sources(unpacked(path))[0].text())
    arm = extras.arm if extras.arm in loaded.arms else None
    own: dict[str, Any] = {"arm": arm, "files": {}, "data": OwnData(), "lesson": None}
    inside = all(file.is_relative_to(loaded.folder) for file in loaded.files)
    return Opening(loaded, extras.model_copy(update=own), inside and path.suffix.lower() == ".zip")


def _invented(file: tuple[str, str]) -> bool:
    """Whether an upload is one of the invented country's own files."""
    own: Path = country_folder() / file[0]
    return own.is_file() and file_digest(own.name, checked(own.name, own.read_bytes())) == file[1]


def _places(found: MapFile) -> dict[str, tuple[float, float]]:
    """The positions that a Mental Modeler file gives its concepts, from 0 to 1."""
    notes = [found.annotations.concepts.get(name, {}) for name in found.map.concepts]
    try:
        points = np.array([[float(each[axis]) for axis in "xy"] for each in notes])
    except (KeyError, ValueError):
        return {}
    span = np.ptp(points, axis=0)
    if not (np.isfinite(span).all() and span.any()):
        return {}
    shares = stretched(points).round(4).tolist()
    return dict(zip(found.map.concepts, map(tuple, shares), strict=True))

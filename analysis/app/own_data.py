"""A visitor's own events and boundaries: the form that says how to read them, and their receipt."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import Field, StringConstraints

from marchland.analysis.app import limits
from marchland.analysis.app.loader import Loaded, check_projection
from marchland.analysis.app.requests import edit
from marchland.analysis.app.uploads import PARTS, MissingFilesError, Uploads
from marchland.analysis.app.wording import LABELS, in_page_words
from marchland.analysis.app.work import Files, OwnData, Slot, Work, with_value
from marchland.scenarios.data.history import read_history, split_keys
from marchland.scenarios.data.options import ChoiceNeededError
from marchland.scenarios.geography.districts import read_districts
from marchland.scenarios.readers.boundaries import read_features
from marchland.scenarios.readers.columns import ALIASES
from marchland.scenarios.readers.table import read_table
from marchland.simulation.errors import MarchlandError, unknown

_CHOICES = {
    "level": ["district", "province"],
    "date_order": ["day-first", "month-first"],
    "vague": ["set_aside", "keep"],
    "whole_map": ["peaceful"],
}
_EXAMPLES = {
    "crs": "EPSG:32633",
    "countries": "Chad; Niger",
    "types": "all",
    "since": "2018-01",
    "until": "2024-12",
    "match": "Name in the events = district id; …",
}
_OF_DISTRICTS = ("id", "name", "province", "layer", "crs", "level")
#: Answers that only a reader's question brings up. Like the others, none is a path.
_WHEN_ASKED = ("population_unit",)


@edit
def set_files(now: Loaded, slot: Slot, files: Files) -> Work:
    """Use these uploads as the boundaries, events or population. Answers about the old ones go."""
    data = now.work.extras.data
    now.loader.uploads.folder(files)
    answers = {key: value for key, value in data.answers.items() if _slot_of(key) != slot}
    changes = {"files": with_value(data.files, [slot], files or None), "answers": answers}
    return now.work.with_extras(data=data.model_copy(update=changes))


@edit
def set_answer(
    now: Loaded, key: str, value: Annotated[str, StringConstraints(max_length=5000)]
) -> Work:
    """Say how to read the files. An empty answer leaves it to the readers."""
    data = now.work.extras.data
    answers = with_value(data.answers, [key], value.strip() or None)
    data = data.model_copy(update={"answers": answers})
    reading_keys(data)
    return now.work.with_extras(data=data)


@edit
def set_horizon(now: Loaded, months: Annotated[int, Field(ge=1, le=limits.HORIZON)]) -> Work:
    """Say how far to forecast."""
    return now.work.with_extras(data=now.work.extras.data.model_copy(update={"horizon": months}))


def _slot_of(key: str) -> Slot:
    return (
        "districts" if key in _OF_DISTRICTS else "population" if "population" in key else "events"
    )


def reading_keys(data: OwnData) -> dict[str, Any]:
    """The answers, as the keywords of ``forecast``."""
    keys: dict[str, Any] = {}
    for key, answer in data.answers.items():
        if key not in (*LABELS, *_WHEN_ASKED):
            raise unknown("question", key, LABELS)
        if key == "crs":
            check_projection(answer)
        parts = [each.strip() for each in answer.split(";") if each.strip()]
        value: Any = parts if key in ("countries", "types") else answer
        if key == "whole_map":
            value = True
        if key == "match":
            value = {n.strip(): to.strip() for n, _, to in (p.partition("=") for p in parts)}
        keys = with_value(keys, key.split("."), value)
    return keys


def _names(data: OwnData, slot: Slot) -> list[str]:
    return [name for name in data.files.get(slot, {}) if not name.lower().endswith(PARTS)]


def paths(data: OwnData, slot: Slot, uploads: Uploads) -> list[Path]:
    """Where the server has the files of one kind."""
    folder = uploads.folder(data.files.get(slot, {}))
    return [folder / name for name in _names(data, slot)]


def _history_keys(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if _slot_of(key) != "population"}


def scenario_sections(data: OwnData, keys: dict[str, Any]) -> dict[str, Any]:
    """The ``[districts]`` and any ``[history]`` of these files."""
    boundaries, events = _names(data, "districts"), _names(data, "events")
    if not boundaries:
        raise MarchlandError("Upload boundaries first.")
    own, rest = split_keys(_history_keys(keys))
    history = {"history": {"files": events, **rest}} if events else {}
    return {"districts": {"file": boundaries, **own}, **history}


def examine(data: OwnData, uploads: Uploads) -> dict[str, Any]:
    """The form with its choices, and the files' receipt or else what stands in its way."""
    given = {
        "files": {slot: [*files] for slot, files in data.files.items()},
        "horizon": data.horizon,
        "key": data.key,
    }
    try:
        boundaries, events, people = (paths(data, slot, uploads) for slot in get_args(Slot))
    except MissingFilesError as error:  # The page sends them if it can, and asks again.
        lost = {"text": f"This browser no longer has {', '.join(error.files.values())}."}
        return given | {"form": {}, "receipt": {}, "problem": lost, "missing": error.files}
    keys = _history_keys(reading_keys(data))
    known = [name for names in ALIASES.values() for name in names]
    columns = {
        "districts": _columns(
            boundaries, lambda p: read_features(p, *map(keys.get, ("layer", "crs"))).table
        ),
        "events": _columns(events, lambda path: read_table(path, expect=known)),
        "population": _columns(people, read_table),
    }
    form = {
        key: {
            "label": label,
            "value": data.answers.get(key, ""),
            "example": _EXAMPLES.get(key, ""),
            "choices": columns[_slot_of(key)] if label.startswith("Column") else _CHOICES.get(key),
        }
        for key, label in LABELS.items()
        if _names(data, _slot_of(key))
    }
    receipt: dict[str, str] = {}
    problem: dict[str, Any] | None = None
    try:
        if data.files.get("districts") and not boundaries:
            raise MarchlandError("Choose a shapefile's parts together: .shp, .shx, .dbf and .prj.")
        if boundaries:
            own: Any = split_keys(keys)[0]
            districts = read_districts(boundaries, **own)
            limits.at_most(limits.DISTRICTS, len(districts.world), "districts")
            history = read_history(events, boundaries, **keys) if events else None
            districts = history.districts if history else districts
            receipt = districts.facts() | (history.receipt.facts() if history else {})
    except MarchlandError as error:
        problem = question(error)
    return given | {
        "form": form,
        "receipt": {name: in_page_words(text) for name, text in receipt.items()},
        "problem": problem,
    }


def _columns(files: list[Path], read: Callable[[Path], Any]) -> list[str]:
    found: dict[str, None] = {}
    for file in files:
        with suppress(MarchlandError):  # The receipt will say what is wrong with the file.
            found |= dict.fromkeys(read(file))
    return [*found]


def question(error: MarchlandError) -> dict[str, Any]:
    """What a reader could not settle: its ``text``, and any ``key`` and ``choices`` to answer."""
    if isinstance(error, ChoiceNeededError) and error.key in (*LABELS, *_WHEN_ASKED):
        return {"text": error.question, "key": error.key, "choices": error.choices}
    return {"text": in_page_words(str(error))}

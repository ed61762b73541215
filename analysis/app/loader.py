"""From a visitor's work to a scenario. Whatever a browser sends, it passes through here.

A work may name only the files that came with it, and may ask for no more than the app's limits or
the server's own scenario do.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from marchland.analysis.app import limits
from marchland.analysis.app.uploads import PARTS, Uploads
from marchland.analysis.app.work import SPACE, Extras, Work, as_written
from marchland.scenarios.document import Document
from marchland.scenarios.draws import STUDIES
from marchland.scenarios.geography.generators import GeneratorSettings
from marchland.scenarios.presets.fictional import country_folder, demo_scenario
from marchland.scenarios.registry import OWN_RULES
from marchland.scenarios.scenario import Scenario
from marchland.scenarios.schema import FORMAT_VERSION
from marchland.scenarios.settings import Settings, only_files, validated
from marchland.simulation.errors import MarchlandError
from marchland.simulation.interventions import ACTIONS
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap

#: Rules for a scenario that only reads its space.
IDLE = {"idle": {"type": "cognitive_map", "concepts": ["an idle concept"]}}
_DRAWN = object()
_NUMBER = r"[\d\s._e+]+"  # A scenario takes digits in quotes for a number too.
_WITHIN_A_START = ("then", "otherwise", "areas", "start")
_LARGEST = {
    "steps": (limits.STEPS, "steps"),
    "count": (limits.AGENTS, "agents of a kind"),
    "max_iterations": (limits.ITERATIONS, "iterations of a map"),
}


class _Number(Settings):
    value: int | float


@dataclass(frozen=True)
class Opening:
    """What the app was started on. A ``portable`` scenario's files may go into a download."""

    scenario: Scenario
    extras: Extras = field(default_factory=Extras)
    portable: bool = False


class Loader:
    """Loads one tab's works, reusing what was read and fitted for earlier ones.

    Attributes
    ----------
    home
        The scenario that the app was started with.
    view
        The step, field and the like that were saved with it.
    """

    def __init__(self, opening: Opening) -> None:
        self.home, self.uploads = opening.scenario, Uploads()
        self.view, self.portable = opening.extras.view, opening.portable
        self._saved = opening.extras
        self._uploaded: Scenario | None = None

    @cached_property
    def opening(self) -> Work:
        """The work that a new tab starts from."""
        document = {"format_version": FORMAT_VERSION} | as_written(self.home.document)
        invented = self.home.folder == country_folder().resolve()
        source = "invented" if invented else "served"
        return Work(document, self._saved).with_extras(source=source, view={})

    def checked(self, text: str) -> str:
        """A work's text, if it is not much longer than the server's own."""
        most = limits.TEXT_BYTES + len(self.opening.text)
        limits.at_most(most, len(text), "characters in a scenario")
        return text

    def load(self, work: Work) -> Scenario:
        """The work's scenario, if a visitor may have it."""
        document, extras = work.document, work.extras
        _check_keys(document, self.opening.document)
        base: Scenario | None
        if extras.source == "uploaded":
            folder = self.uploads.folder(extras.files)
            names = {Path(name) for name in extras.files if not name.lower().endswith(PARTS)}
            base = self._uploaded if self._uploaded and self._uploaded.folder == folder else None
        elif extras.source == "invented":
            base = self.home if self.opening.extras.source == "invented" else demo_scenario()
            names = {Path(each.name) for each in base.folder.iterdir()}
        else:
            base, names = self.home, self._served_names(document)
        self._check_counts(document, {*names, *self.home.files})
        with only_files(names):
            if base is None or document.get("districts") != as_written(base.document["districts"]):
                # Too many districts are refused before anything is placed in them or fitted.
                space = {"districts": document.get("districts", {}), "rules": IDLE}
                base = Scenario(space, folder) if base is None else _like(base, space)
                self._check_size(base)
            scenario = _like(base, document)
        if extras.source == "uploaded":
            self._uploaded = scenario
        self._check_size(scenario)
        if extras.source == "served" and _columns(scenario) - _columns(self.home):
            raise MarchlandError("The app shows only the columns that its own scenario uses.")
        return scenario

    def _served_names(self, document: Document) -> set[Path]:
        """The server's files, for a document that reads them just as the server's scenario does."""
        home, files = self.opening.document, set(self.home.files)
        if any(document.get(key) != home.get(key) for key in SPACE):
            return set()
        texts = {value for _, value in _leaves(home) if isinstance(value, str) and len(value) < 999}
        names = {Path(text) for text in texts if (self.home.folder / text).resolve() in files}
        new = set(_leaves(document)) - set(_leaves(home))
        return names - {Path(value) for _, value in new if isinstance(value, str)}

    def _check_counts(self, document: Document, files: Collection[Path]) -> None:
        """Refuse a document of too many parts, before each of them is read or fitted."""
        names = {each.name for each in files}
        own = _counts(self.opening.document, names)
        for what, (limit, count) in _counts(document, names).items():
            limits.at_most(max(limit, own[what][1]), count, what)

    def _check_size(self, scenario: Scenario) -> None:
        sizes, own = _sizes(scenario), _sizes(self.home)
        for what, (limit, count) in sizes.items():
            limits.at_most(max(limit, own[what][1]), count, what)


@dataclass(frozen=True)
class Loaded:
    """A work with its scenario: what an edit starts from."""

    work: Work
    scenario: Scenario
    loader: Loader


def _like(base: Scenario, document: Document) -> Scenario:
    """A document as a variant of a scenario, with that scenario's own objects where they agree.

    Reads and fits are remembered by their sections' text, in which the order of keys counts.
    """

    def shared(given: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
        same = {key for key in own.keys() & given if as_written(own[key]) == given[key]}
        return {key: own[key] if key in same else value for key, value in given.items()}

    sections = shared(document, base.document)
    if isinstance(sections.get("rules"), Mapping):
        sections["rules"] = shared(sections["rules"], base.document["rules"])
    return base.with_settings(dict.fromkeys(base.document) | sections)


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each text and number in nested data, with the key that it stands under."""
    if isinstance(value, Mapping):
        if key in (*_LARGEST, *ACTIONS) and "draws" in value:
            yield key, _DRAWN
        for name, item in value.items():
            yield from _leaves(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, key)
    else:
        yield key, value


def check_projection(text: str) -> None:
    """Refuse all but an EPSG code, since other ways of giving a projection can name a file."""
    if not re.fullmatch(r"(?i)EPSG:\d{4,6}", text):
        raise MarchlandError("Give the projection as a code, such as EPSG:32633.")


def _check_keys(document: Document, home: Document) -> None:
    """Refuse what would be costly, or could name a path, before anything is built."""
    if any(not key.isidentifier() for key in document):
        raise MarchlandError("That is not a scenario.")
    own = set(_leaves(home))
    model = {key: value for key, value in document.items() if key not in STUDIES}
    for key, value in set(_leaves(model)) - own:
        if value is _DRAWN:
            raise MarchlandError(f"In the app, {key} takes one number and no table of draws.")
        if key in _LARGEST and re.fullmatch(_NUMBER, str(value)):
            limit, what = _LARGEST[key]
            most = max([limit, *(v for k, v in own if k == key and isinstance(v, int))])
            limits.at_most(most, int(validated(_Number, {"value": value}).value), what)
        if key == "crs":
            check_projection(str(value))
    rules = document.get("rules")
    for section in rules.values() if isinstance(rules, Mapping) else ():
        if isinstance(section, Mapping) and str(section.get("type")) in OWN_RULES:
            # A program's own rule might take any text for a path.
            for key, value in set(_leaves(section)) - own:
                if isinstance(value, str) and not re.fullmatch(r"[\w -]*", value):
                    raise MarchlandError(f"In the app, {key} takes only a plain name.")
    districts = document.get("districts")
    if (
        isinstance(districts, Mapping)
        and districts != home["districts"]
        and "generate" in districts
    ):
        with only_files(()):
            keys = validated(GeneratorSettings, districts["generate"])
        size = max(keys.districts, keys.rows * keys.columns, 3 * 2**keys.rounds)
        limits.at_most(limits.DISTRICTS, size, "districts")


def _counts(document: Document, files: Collection[str]) -> dict[str, tuple[int, int]]:
    """The app's limit, and this document's number, of each thing that its text alone tells."""
    rules, arms = (document.get(key) for key in ("rules", "interventions"))
    # A table of draws is read once, however many keys name it.
    texts = [value for key, value in _leaves(document) if isinstance(value, str) and key != "draws"]
    return {
        "rules": (limits.RULES, len(rules) if isinstance(rules, Mapping) else 0),
        "interventions": (limits.ARMS, len(arms) if isinstance(arms, Mapping) else 0),
        "files in a scenario": (limits.FILES, sum(Path(each).name in files for each in texts)),
    }


def _columns(scenario: Scenario) -> set[str]:
    """The tables' columns that reach the page: as inputs, as starts or as amounts."""

    def named(value: Any, key: str) -> Iterator[str]:
        if isinstance(value, Mapping):
            if isinstance(value.get("table"), str):
                yield str(value.get("column") or key)
            for name, item in value.items():
                # The starts within a start are those of the same concept.
                yield from named(item, key if name in _WITHIN_A_START else name)
        elif isinstance(value, list | tuple):
            for item in value:
                yield from named(item, key)

    return {*scenario.setup.inputs, *named(scenario.document, "")}


def _sizes(scenario: Scenario) -> dict[str, tuple[int, int]]:
    """The same for the things that are known only once it is loaded."""
    rules, world = scenario.setup.rules, scenario.setup.world
    maps = [rule for rule in rules.values() if isinstance(rule, CognitiveMap)]
    return {
        "districts": (limits.DISTRICTS, len(world)),
        "borders": (limits.BORDERS, sum(len(each.links()[0]) for each in world.layers.values())),
        "concepts": (limits.CONCEPTS, sum(len(each.map.concepts) for each in maps)),
        "links": (limits.LINKS, sum(int(each.map.linked.sum()) for each in maps)),
        "couplings": (limits.COUPLINGS, sum(len(each.couplings) for each in maps)),
    }

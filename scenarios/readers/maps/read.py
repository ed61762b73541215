"""Any map file in, a ``ConceptMap`` out."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypedDict, Unpack

from pydantic import Field, model_validator

from marchland.scenarios.files import PathLike, note_input
from marchland.scenarios.readers.maps.contents import Annotations, Contents
from marchland.scenarios.readers.maps.fuzzy import RatingSettings
from marchland.scenarios.readers.maps.grids import read_grid
from marchland.scenarios.readers.maps.markup import check_size, parse_json, parse_xml
from marchland.scenarios.readers.maps.mental_modeler import as_tree, read_tree
from marchland.scenarios.readers.maps.weights import Combine, ExpertPanel, expert_panel
from marchland.scenarios.readers.sources import WORKBOOKS, Grid, cell_text, read_grids, sources
from marchland.scenarios.settings import InputFile, Settings, validated
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap

TREES = (".mmp", ".xml", ".json")
SUFFIXES = (*TREES, ".csv", ".tsv", *WORKBOOKS)


@dataclass(frozen=True, kw_only=True, eq=False)
class MapFile:
    """All that was understood of a map file.

    Attributes
    ----------
    layout
        The kind of file, in words.
    skipped
        Sheets that held no map.
    """

    name: str
    layout: str
    map: ConceptMap
    panel: ExpertPanel
    annotations: Annotations
    skipped: tuple[str, ...]

    def example(self) -> str:
        """The strongest one-way link in words, so that a transposed file is noticed."""
        weights, links = self.map.weights, self.map.links()
        if not weights.any():
            return "No link has a weight."
        number = {name: index for index, name in enumerate(self.map.concepts)}
        source, target, weight = max(
            links, key=lambda k: (k[0] != k[1], abs(k[2] - weights[number[k[1]], number[k[0]]]))
        )
        verb = "raises" if weight > 0 else "lowers" if weight else "does not change"
        return (
            f"More '{source}' {verb} '{target}' (weight {weight:+.2f}). "
            "If that is the wrong way round, set transpose."
        )

    def facts(self) -> dict[str, str]:
        """A receipt, for a report or the terminal."""
        panel = self.panel
        facts = {
            "File": f"{self.name} ({self.layout})",
            "Size": f"{len(self.map.concepts)} concepts, {len(panel.source)} links",
            "For example": self.example(),
        }
        if panel.scale is not None:
            keys = panel.scale.settings
            facts["Experts"] = (
                f"{len(panel.experts)}, whose ratings became weights by the {keys.method} method "
                f"({keys.shape}, {keys.implication}, {keys.aggregation}, {keys.defuzzifier})"
            )
        elif len(panel.experts) > 1:
            facts["Experts"] = (
                f"{len(panel.experts)}, joined by the {panel.combine.replace('_', ' ')}"
            )
        if self.annotations.scenarios:
            facts["Saved scenarios"] = ", ".join(self.annotations.scenarios)
        if self.skipped:
            facts["Not read as maps"] = ", ".join(self.skipped)
        return facts

    def summary(self) -> dict[str, Any]:
        """The map as plain values, for JSON."""
        return {
            "layout": self.layout,
            "experts": len(self.panel.experts),
            "concepts": list(self.map.concepts),
            "links": [list(link) for link in self.map.links()],
            "example": self.example(),
        }


class MapFileSettings(Settings):
    """The keys that say how to read a cognitive map."""

    map: InputFile | None = None
    """An edge list, matrix, rating sheet or Mental Modeler file, or a folder with one for each
    participant."""
    transpose: bool = False
    """Turn every link around, for a matrix whose columns act on its rows."""
    divide_by: float = Field(1, gt=0)
    """The top of the file's scale, such as 3 for weights from -3 to 3."""
    ratings: RatingSettings = Field(default_factory=RatingSettings)
    """How words become weights: `"paper"`, `"fcmpy"`, or a table of choices. The `fcmpy`
    preset brings that method."""
    combine: Combine = "mean"
    """How participants' weights are joined. `mean` and `median` count those whose map has both
    concepts, `mean_of_all` everyone, and `mean_of_drawn` those who drew the link."""
    participant: str | None = None
    """Use only this expert, sheet or file."""
    resample_experts: int | None = Field(None, ge=0)
    """Use this numbered bootstrap redraw of the experts. A number always gives the same redraw."""

    @model_validator(mode="before")
    @classmethod
    def _rating_method(cls, data: Any) -> Any:
        """A name stands for a method, and a rule with FCMpy's preset gets FCMpy's weights."""
        if not isinstance(data, dict):
            return data
        ratings = data.get("ratings", {})
        if isinstance(ratings, str):
            return {**data, "ratings": {"method": ratings}}
        if isinstance(ratings, dict) and data.get("preset") == "fcmpy":
            return {**data, "ratings": {"method": "fcmpy", **ratings}}
        return data

    def open(self) -> MapFile:
        """The map, with its experts' answers and notes. A file is parsed once while unchanged."""
        if self.map is None:
            raise MarchlandError("Name the cognitive map's file in the key map.")
        files = _files(self.map)
        digest = sha256(b"".join(sha256(file.read_bytes()).digest() for file in files)).digest()
        contents, skipped, panel = _understood(
            files,
            digest,
            self.ratings.scale(),
            file=self.map.name,
            combine=self.combine,
            participant=self.participant,
            transpose=self.transpose,
            divide_by=self.divide_by,
        )
        return MapFile(
            name=self.map.name,
            layout=contents.layout,
            map=panel.map(self.resample_experts),
            panel=panel,
            annotations=contents.annotations,
            skipped=skipped,
        )

    def read(self) -> ConceptMap:
        """The map."""
        return self.open().map


class MapOptions(TypedDict, total=False):
    """How to read a map: the keys of :class:`MapFileSettings`."""

    transpose: bool
    divide_by: float
    ratings: str | Mapping[str, object]
    combine: Combine
    participant: str
    resample_experts: int


def open_map(path: PathLike, **options: Unpack[MapOptions]) -> MapFile:
    """Read all that a map file holds.

    Parameters
    ----------
    path, options
        As for :func:`read_map`.

    Returns
    -------
    MapFile
        The ``map``, the ``panel`` of every expert's answers, and Mental Modeler's ``annotations``.
    """
    if not Path(path).exists():
        raise MarchlandError(f"There is no file {str(path)!r}.")
    return validated(MapFileSettings, {"map": path, **options}).open()


def read_map(path: PathLike, **options: Unpack[MapOptions]) -> ConceptMap:
    """Read a cognitive map.

    Parameters
    ----------
    path
        An edge list, matrix, rating sheet or Mental Modeler file, or a folder with one for each
        participant.
    options
        ``transpose``, ``divide_by``, ``ratings``, ``combine``, ``participant`` and
        ``resample_experts``, as in a scenario's ``cognitive_map`` rule.

    Returns
    -------
    ConceptMap
        The concepts and their weighted links.

    Examples
    --------
    >>> "jobs" in marchland.read_map("map.csv").concepts
    True
    """
    return open_map(path, **options).map


class NotAMapError(MarchlandError):
    """A file has none of the layouts of a map, as opposed to being a map with a fault in it."""


def _files(path: Path) -> tuple[Path, ...]:
    files = [path]
    if path.is_dir():
        visible = (file for file in path.iterdir() if not file.name.startswith((".", "~$")))
        files = sorted(file for file in visible if file.suffix.lower() in SUFFIXES)
    if not files:
        raise NotAMapError(f"The folder {path.name} holds no map files.")
    for file in files:
        check_size(file)
        note_input(file)
    return tuple(files)


@lru_cache(maxsize=16)
def _understood(
    files: tuple[Path, ...], digest: bytes, scale: Any, **keys: Any
) -> tuple[Contents, tuple[str, ...], ExpertPanel]:
    contents, skipped = _parsed(files, digest)
    return contents, skipped, expert_panel(contents, scale, **keys)


@lru_cache(maxsize=8)
def _parsed(files: tuple[Path, ...], digest: bytes) -> tuple[Contents, tuple[str, ...]]:
    contents, skipped = Contents(), []
    stems = len({file.stem for file in files}) == len(files)
    for file in files:
        owner = "" if len(files) == 1 else file.stem if stems else file.name
        grids = _read_markup(file, contents, owner) if _is_markup(file) else read_grids(file)
        for sheet, grid in grids.items():
            several = len(grids) > 1
            expert = ": ".join(filter(None, [owner, sheet if several else ""]))
            location = f"{file.name} (sheet {sheet})" if several else file.name
            if not read_grid(grid, contents, expert, location) and any(map(any, grid)):
                skipped.append(location)
    if not contents.experts:
        raise NotAMapError(
            f"{files[0].name} holds no cognitive map. Give the columns source, target and weight, "
            "a matrix with the concepts along its first row, ratings, or a Mental Modeler file."
        )
    return contents, tuple(skipped)


def _is_markup(file: Path) -> bool:
    return sources(file)[0].suffix in TREES


def _read_markup(file: Path, contents: Contents, owner: str) -> dict[str, Grid]:
    """Read Mental Modeler's XML or JSON, or else give FCMpy's JSON as a sheet for each expert."""
    text = sources(file)[0].text().lstrip()
    tree = as_tree(parse_xml(text, file.name)) if text[:1] == "<" else parse_json(text, file.name)
    if not isinstance(tree, dict):
        return {}
    if "concepts" in tree:
        read_tree(tree, contents, owner, file.name)
        return {}
    grids = {}
    for expert, rows in tree.items():
        if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
            header = list(dict.fromkeys(key for row in rows for key in row))
            grids[expert] = [header, *([cell_text(r.get(k)).strip() for k in header] for r in rows)]
    return grids

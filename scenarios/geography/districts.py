"""The districts of a scenario: from boundaries, points, a list of links or a generator."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import shapely
from pydantic import Field, model_validator

from marchland.scenarios.data.receipt import counted, listed, stated
from marchland.scenarios.geography import adjacency
from marchland.scenarios.geography.generators import GeneratorSettings
from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.boundaries import Features, read_features
from marchland.scenarios.readers.edges import read_edges
from marchland.scenarios.settings import InputFile, Settings, validated
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.world import BORDERS, World

Level = Literal["district", "province"]
Link = tuple[str, str]

NEAREST = 4
#: A column that marks a publisher, and the publisher's credit and terms.
_PUBLISHERS = {
    "shapeid": "geoBoundaries (Runfola et al. 2020); its open files are CC BY 4.0",
    r"gid\d": "GADM, gadm.org; non-commercial use only, and no redistribution",
    r"adm(in)?\dpcode?": "P-codes of OCHA's Common Operational Datasets; terms vary by country",
}


@dataclass(frozen=True, eq=False)
class Districts:
    """A world, with what was learned in reading it.

    Parameters
    ----------
    shapes
        Polygons in longitude and latitude, in the world's order. Points and networks have none.
    level
        ``"province"`` if the units are first-level ones, which can hold a province's events.
    columns
        The file's columns that gave ``id``, ``name`` and ``province``.
    linking
        How the links were made, in words.
    """

    world: World
    shapes: Array | None = field(default=None, repr=False)
    level: Level = "district"
    source: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)
    linking: str = "as listed"
    credit: str = ""
    notes: tuple[str, ...] = ()

    def facts(self) -> dict[str, str]:
        """What was understood, in words."""
        world, size = self.world, counted(len(self.world), self.level)
        islands = [
            code if (name := world.names[world.numbers[code]]) == code else f"{name} ({code})"
            for code in world.islands
        ]
        facts = {
            "Districts": f"{size} from {self.source}" if self.source else size,
            "District columns": ", ".join(f"{role}: {name}" for role, name in self.columns.items()),
            "Links": f"{world.layer().degree.sum() // 2:,}, {self.linking}",
            "Islands": listed(islands, 20) or "none",
            "District notes": " ".join(self.notes),
            "Boundary credit": self.credit,
        }
        return stated(facts)


class DistrictSettings(Settings):
    """The places that are simulated, and the links between them."""

    file: InputFile | None = None
    """Boundaries or points in any format that GDAL opens, or a table with coordinates."""
    id: str | None = None
    """The file's column of unique ids. Found by its name if left out."""
    name: str | None = None
    """The file's column of names."""
    province: str | None = None
    """The file's column of provinces."""
    layer: str | None = None
    """The layer or sheet to read. By default, the second administrative level."""
    crs: str | None = None
    """The projection of a file that has lost its own, as in ``"EPSG:32633"``."""
    level: Level | None = None
    """``"province"`` merges districts into provinces, or says that the units are provinces."""
    tolerance_km: float | None = Field(None, ge=0, le=50)
    """The widest gap between neighbors. By default 2% of a district's width, up to 0.5 km."""
    nearest: int | None = Field(None, ge=1, le=1000)
    """Link each place to this many of its nearest. Points with no other links take 4."""
    within_km: float | None = Field(None, gt=0)
    """Link places whose centers lie within this distance."""
    edges: InputFile | None = None
    """A table of ``source``, ``target`` and optionally ``weight``, in place of shared borders."""
    ids: list[str] | None = None
    """The districts of a scenario with no file, in order."""
    links: list[Link] | None = None
    """Pairs of districts, in place of ``edges``."""
    add: list[Link] = []  # noqa: RUF012
    """Pairs of districts to link as well, such as an island and its ferry port."""
    cut: list[Link] = []  # noqa: RUF012
    """Pairs of districts not to link."""
    generate: GeneratorSettings | None = None
    """An invented space, in place of a file."""

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        nearness = "nearest" if self.nearest else "within_km"
        for group in (("file", "ids", "generate"), ("edges", "links", nearness, "tolerance_km")):
            given = [key for key in group if getattr(self, key) is not None]
            if len(given) > 1:
                raise ValueError(f"Give either {given[0]} or {given[1]}, not both.")
        return self

    def load(self, frame: Any = None) -> Districts:
        """Read the districts. A GeoDataFrame or a table of points may stand in for ``file``."""
        source = self.file if frame is None else frame
        if source is not None:
            districts = self._from_features(read_features(source, self.layer, self.crs))
        elif self.generate is not None:
            world, shapes = self.generate.build()
            made = self.generate.file.name if self.generate.file else f"a {self.generate.type}"
            districts = Districts(world, shapes, source=made, linking="as generated")
        else:
            districts = self._from_list()
        return self._corrected(self._linked(districts, unlinked=source is not None))

    def _from_list(self) -> Districts:
        if self.edges is not None and self.ids is None:
            pairs = read_edges(self.edges)[["source", "target"]].to_numpy()
            return Districts(World.from_edges(pairs), source=self.edges.name)
        if not (self.ids or self.links):
            raise MarchlandError("[districts] needs one of file, edges, ids, links and generate.")
        return Districts(World.from_edges([] if self.ids else self.links or [], ids=self.ids))

    def _from_features(self, features: Features) -> Districts:
        columns = features.columns({"id": self.id, "name": self.name, "province": self.province})
        own = "province" in columns and columns.get("name") == columns["province"]
        are_provinces = features.table[columns["name"]].is_unique if own else features.level == 1
        if self.level == "province" and "province" in columns and not are_provinces:
            features, columns = _provinces(features, columns)
        level = self.level or ("province" if are_provinces else "district")
        ids, table, shapes = features.ids(columns.get("id")), features.table, features.shapes
        written = table[columns["name"]] if "name" in columns else ids
        names = [name or code for name, code in zip(written, ids, strict=True)]
        provinces = names if level == "province" else None
        world = World.from_edges(
            [],
            ids=ids,
            names=names,
            provinces=table[columns["province"]] if "province" in columns else provinces,
            centers=centers_of(shapes),
        )
        notes = list(features.notes)
        if "id" not in columns:
            notes.append("No column holds ids, so the districts are numbered from 1.")
        return Districts(
            world,
            shapes if shapely.get_dimensions(shapes[0]) else None,
            level=level,
            source=table.attrs["source"],
            columns={role: name for role, name in columns.items() if role != "province_code"},
            credit=_credit(table.columns),
            notes=tuple(notes),
        )

    def _linked(self, districts: Districts, unlinked: bool) -> Districts:
        world, shapes = districts.world, districts.shapes
        if self.edges is not None:
            edges = read_edges(self.edges, world)
            if edges[["start", "end"]].notna().any(axis=None):
                raise MarchlandError(
                    f"{self.edges.name} has links that start or end. Read it in a [layers.NAME]."
                )
            world = world.with_layer(
                BORDERS, edges[["source", "target"]].to_numpy(), edges["weight"]
            )
            return replace(districts, world=world, linking=f"listed in {self.edges.name}")
        if self.links is not None:
            return replace(districts, world=world.with_layer(BORDERS, self.links), linking="listed")
        if self.nearest or self.within_km or (unlinked and shapes is None):
            if world.centers is None:
                raise MarchlandError("Linking by nearness needs a file of shapes or points.")
            nearest = self.nearest or (None if self.within_km else NEAREST)
            pairs = adjacency.nearby(world.centers, nearest, self.within_km)
            linking = f"each place to its {nearest} nearest" if nearest else "between places"
            linking += f" within {self.within_km:g} km" if self.within_km else ""
        elif unlinked and shapes is not None:
            tolerance = self.tolerance_km
            tolerance = adjacency.default_tolerance_km(shapes) if tolerance is None else tolerance
            pairs = adjacency.shared_borders(shapes, tolerance)
            linking = f"where edges are shared to within {tolerance:g} km"
        else:
            return districts
        world = world.with_layer(BORDERS, []).relinked(add=pairs)
        return replace(districts, world=world, linking=linking)

    def _corrected(self, districts: Districts) -> Districts:
        if not (self.add or self.cut):
            return districts
        world = districts.world
        for link, (one, other) in zip(self.cut, world.pairs(self.cut), strict=True):
            if other not in world.layer().of(one):
                raise MarchlandError(f"districts.cut: {link[0]!r} and {link[1]!r} are not linked.")
        return replace(
            districts,
            world=world.relinked(cut=world.pairs(self.cut), add=world.pairs(self.add)),
            linking=f"{districts.linking}; {len(self.add)} added and {len(self.cut)} cut by hand",
        )


def centers_of(shapes: Array) -> Array:
    """Each centroid's latitude and longitude, or an inner point's if it falls outside."""
    centers = shapely.centroid(shapes)
    astray = ~shapely.intersects(shapes, centers)
    centers[astray] = shapely.point_on_surface(shapes[astray])
    return shapely.get_coordinates(centers)[:, ::-1]


def _credit(columns: Iterable[str]) -> str:
    for mark, credit in _PUBLISHERS.items():
        if any(re.fullmatch(mark, fold(name)) for name in columns):
            return credit
    return ""


def _provinces(features: Features, columns: dict[str, str]) -> tuple[Features, dict[str, str]]:
    """Merge districts into their provinces, and give the columns that then describe them."""
    key = columns.get("province_code", columns["province"])
    members = features.table.groupby(key).indices
    shapes = np.array([shapely.union_all(features.shapes[each]) for each in members.values()])
    table = features.table.iloc[[each[0] for each in members.values()]]
    merged = f"Merged {counted(len(features.table), 'district')} into their provinces."
    columns = {"id": key, "name": columns["province"], "province": columns["province"]}
    return Features(shapes=shapes, table=table, notes=[*features.notes, merged]), columns


def read_districts(source: Any, **keys: Any) -> Districts:
    """Read boundaries or points, and find which are neighbors.

    Parameters
    ----------
    source
        A path, a GeoDataFrame, or a data frame with latitudes and longitudes.
    **keys
        Those of a scenario's ``[districts]``, such as ``id``, ``layer`` or ``tolerance_km``.
    """
    return validated(DistrictSettings, keys).load(source)

"""The districts of a scenario: from boundaries, points, a list of links or a generator."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Self, TypeAlias, Unpack

import numpy as np
import shapely
from pydantic import Field, model_validator

from marchland.scenarios.data.options import DistrictOptions
from marchland.scenarios.data.receipt import counted, listed, stated
from marchland.scenarios.geography import adjacency
from marchland.scenarios.geography.generators import GeneratorSettings
from marchland.scenarios.geography.layers import read_edges
from marchland.scenarios.geography.names import same_country
from marchland.scenarios.readers.boundaries import Level, read_units
from marchland.scenarios.readers.table import Tabular, one_or_more
from marchland.scenarios.settings import InputFile, OneOrMore, Settings, validated
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.world import BORDERS, World

#: Paths, GeoDataFrames, or data frames with latitudes and longitudes.
DistrictSources: TypeAlias = Tabular | Sequence[Tabular]
Link = tuple[str, str]

NEAREST = 4


@dataclass(frozen=True, eq=False)
class Districts:
    """A world, with what was learned in reading it.

    Parameters
    ----------
    shapes
        Polygons in longitude and latitude, in the world's order. Points and networks have none.
    level
        ``"province"`` if the units are first-level ones, which can hold a province's events.
    countries
        Each district's country, or ``""``. None if no file or file name tells any.
    province_codes
        Each district's province's code, such as a P-code, if the file has any.
    closed
        The pairs of countries between which no link runs.
    columns
        The file's columns that gave ``id``, ``name`` and ``province``.
    linking
        How the links were made, in words.
    whole, left_out
        The map that these are a part of, if they are, and why the rest is left out, in words.
    """

    world: World
    shapes: Array | None = field(default=None, repr=False)
    level: Level = "district"
    countries: tuple[str, ...] | None = field(default=None, repr=False)
    province_codes: tuple[str, ...] | None = field(default=None, repr=False)
    closed: tuple[Link, ...] = ()
    source: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)
    linking: str = "as listed"
    whole: "Districts | None" = field(default=None, repr=False)
    left_out: str = ""
    credit: str = ""
    notes: tuple[str, ...] = ()

    def of_country(self, name: str) -> Array:
        """Which districts the map gives to a country, under any of its names."""
        countries = self.countries or [""] * len(self.world)
        return np.isin(countries, [n for n in set(countries) - {""} if same_country(n, name)])

    def only(self, kept: Array) -> Self:
        """The districts that a mask marks, with the links among them."""
        at, world = np.flatnonzero(kept), self.world

        def chosen(labels: Sequence[str] | None) -> tuple[str, ...] | None:
            return None if labels is None else tuple(labels[number] for number in at.tolist())

        pairs, weights = world.layer().links()
        within = kept[pairs].all(axis=1)
        smaller = World.from_edges(
            np.array(world.ids)[pairs[within]],
            ids=chosen(world.ids),
            weights=weights[within],
            names=chosen(world.names),
            provinces=chosen(world.provinces),
            centers=None if world.centers is None else world.centers[at],
        )
        shapes = None if self.shapes is None else self.shapes[at]
        countries, codes = chosen(self.countries), chosen(self.province_codes)
        return replace(
            self, world=smaller, shapes=shapes, countries=countries, province_codes=codes
        )

    def facts(self) -> dict[str, str]:
        """What was understood, in words."""
        world, size = self.world, counted(len(self.world), self.level)
        islands = [
            f"id {code}"
            if (name := world.names[world.numbers[code]]) == code
            else f"{name} ({code})"
            for code in world.islands
        ]
        alone = f"{counted(len(islands), self.level)} with no neighbor: {listed(islands, 20)}"
        facts = {
            "Districts": f"{size} from {self.source}" if self.source else size,
            "District countries": listed(
                [f"{name or 'unknown'} {n:,}" for name, n in Counter(self.countries).items()], 10
            ),
            "District columns": ", ".join(f"{role}: {name}" for role, name in self.columns.items()),
            "Links": f"{world.layer().degree.sum() // 2:,}, {self.linking}",
            "Closed borders": listed(["/".join(pair) for pair in self.closed], 10),
            "Islands": alone if islands else "none",
            "District notes": " ".join([*self.notes, self.left_out]).strip(),
            "Boundary credit": self.credit,
        }
        return stated(facts)


class DistrictSettings(Settings):
    """The places that are simulated, and the links between them."""

    file: OneOrMore[InputFile] | None = None
    """Boundaries or points in any format that GDAL opens, or a table with coordinates. Several
    files are merged."""
    id: str | None = None
    """The file's column of unique ids. Found by its name if left out."""
    name: str | None = None
    """The file's column of names. Found by its heading and contents if left out."""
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
    closed_borders: OneOrMore[str] = []  # noqa: RUF012
    """National borders that no link crosses: a country's, one as ``"Chad/Niger"``, or ``"all"``."""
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

    def load(self, source: DistrictSources | None = None) -> Districts:
        """Read the districts. Other paths or frames may stand in for ``file``."""
        if sources := one_or_more(self.file if source is None else source):
            districts = self._from_files(sources)
        elif self.generate is not None:
            world, shapes = self.generate.build()
            districts = Districts(
                world, shapes, source=self.generate.source, linking="as generated"
            )
        else:
            districts = self._from_list()
        return self._corrected(self._closed(self._linked(districts, unlinked=bool(sources))))

    def _from_list(self) -> Districts:
        if self.edges is not None and self.ids is None:
            pairs = read_edges(self.edges)[["source", "target"]].to_numpy()
            return Districts(World.from_edges(pairs), source=self.edges.name)
        if not (self.ids or self.links):
            raise MarchlandError("[districts] needs one of file, edges, ids, links and generate.")
        return Districts(World.from_edges([] if self.ids else self.links or [], ids=self.ids))

    def _from_files(self, sources: list[Tabular]) -> Districts:
        named = {"id": self.id, "name": self.name, "province": self.province}
        units = read_units(sources, named, self.level, self.layer, self.crs)
        ids, names, provinces, codes, countries = (
            tuple(units.frame[role].tolist())
            for role in ("id", "name", "province", "province_code", "country")
        )
        shapes = units.frame["shape"].to_numpy(copy=True)
        world = World.from_edges(
            [],
            ids=ids,
            names=names,
            provinces=provinces if any(provinces) else None,
            centers=centers_of(shapes),
        )
        return Districts(
            world,
            shapes if shapely.get_dimensions(shapes[0]) else None,
            level=units.level,
            countries=countries if any(countries) else None,
            province_codes=codes if any(codes) else None,
            source=units.source,
            columns=units.columns,
            credit=units.credit,
            notes=tuple(units.notes),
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

    def _closed(self, districts: Districts) -> Districts:
        if not self.closed_borders:
            return districts
        countries = districts.countries or ()
        closed = closed_pairs(self.closed_borders, countries)
        pairs, _ = districts.world.layer().links()
        cut = [(a, b) for a, b in pairs if tuple(sorted((countries[a], countries[b]))) in closed]
        return replace(districts, world=districts.world.relinked(cut=cut), closed=tuple(closed))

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


def closed_pairs(asked: Sequence[str], countries: Sequence[str]) -> list[Link]:
    """The pairs of countries that ``closed_borders`` means, all in alphabetical order."""
    names = sorted(set(countries) - {""})
    if asked and len(names) < 2:
        raise MarchlandError(
            "Closing a border needs districts of several countries. Give each country's file "
            "under its name, or a column named country."
        )
    closed: set[Link] = set()
    for border in asked:
        sides = []
        for side in [] if border.casefold() == "all" else map(str.strip, border.split("/")):
            if (name := next((name for name in names if same_country(name, side)), None)) is None:
                raise unknown("country on the map", side, names)
            sides.append(name)
        if len(sides) > min(len(set(sides)), 2):
            raise MarchlandError(f"{border!r} is no border. Name one country, or two as A/B.")
        closed.update(pair for pair in combinations(names, 2) if set(sides) <= set(pair))
    return sorted(closed)


def centers_of(shapes: Array) -> Array:
    """Each centroid's latitude and longitude, or an inner point's if it falls outside."""
    centers = shapely.centroid(shapes)
    astray = ~shapely.intersects(shapes, centers)
    centers[astray] = shapely.point_on_surface(shapes[astray])
    return shapely.get_coordinates(centers)[:, ::-1]


def read_districts(source: DistrictSources, **options: Unpack[DistrictOptions]) -> Districts:
    """Read boundaries or points, and find which are neighbors.

    Parameters
    ----------
    source
        A path, a GeoDataFrame, or a data frame with latitudes and longitudes. Several are merged.
    **options
        The keys of a scenario's ``[districts]``, such as ``id``, ``layer`` or ``tolerance_km``.

    Returns
    -------
    Districts
        The ``world`` of ids, names, provinces and links, with its ``shapes`` and ``countries``.

    Examples
    --------
    >>> districts = marchland.read_districts("districts.geojson")
    >>> len(districts.world), districts.world.islands
    (120, ())
    """
    return validated(DistrictSettings, options).load(source)

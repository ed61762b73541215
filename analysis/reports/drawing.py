"""Districts and values, in the form that the drawing code takes."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike
from pyproj import Proj

from marchland.analysis.reports.wording import isolated
from marchland.scenarios.geography.districts import Districts
from marchland.simulation.arrays import Array
from marchland.simulation.world import World

SIDE = 1000
MAX_SPRING_LAYOUT = 500
# How far outlines are simplified, in the frame's units: for a map that zooms, and for a still one.
FINE, COARSE = 0.5, 2.0
CLOSEST = 3.0  # The zoom beyond which a still map would look ragged.
SLIVER = 1.0  # Gaps between districts up to twice as wide are no borders.


def short(values: ArrayLike, digits: int = 6) -> Any:
    """Nested lists, rounded to ``digits`` of the largest value, with None for what is missing."""
    array = np.asarray(values, dtype=float)
    finite = np.isfinite(array)
    largest = np.abs(array[finite]).max(initial=0) or 1.0
    rounded = array.round(int(np.clip(digits - np.ceil(np.log10(largest)), 0, 15)))
    return (rounded if finite.all() else np.where(finite, rounded, np.array(None))).tolist()


class Drawing:
    """A world's shapes, or else a dot for each district with its links, as SVG paths.

    Attributes
    ----------
    points
        Each district's position in a frame whose longer side is 1,000, shape (district, 2).
    """

    def __init__(self, districts: Districts) -> None:
        self._districts = districts
        world, shapes, centers = districts.world, districts.shapes, _layout(districts.world)
        corners = centers if shapes is None else shapely.get_coordinates(shapes)
        self._projection = None
        if world.centers is not None:
            # A country on both sides of the 180th meridian is drawn in one piece.
            wraps = np.ptp(corners[:, 0]) > np.ptp(corners[:, 0] % 360) + 1e-6
            self._projection = Proj(proj="eqc", lat_ts=centers[:, 1].mean(), lon_0=180 * wraps)
        self._zoom, self._origin = 1.0, np.zeros(2)
        flat = self.project(corners)
        self._radius = float(np.clip(170 / len(world) ** 0.5, 3, 45))
        margin = self._radius + 12 if shapes is None else 12
        self._zoom = (SIDE - 2 * margin) / (np.ptp(flat, axis=0).max() or 1.0)
        self._origin = margin - flat.min(axis=0) * self._zoom
        self._size = np.ptp(flat, axis=0) * self._zoom + 2 * margin
        self._shapes = None if shapes is None else shapely.transform(shapes, self.project)
        self.points = self.project(centers)

    def project(self, points: Array) -> Array:
        """Longitudes and latitudes, shape (..., 2), as positions in the frame."""
        x, y = points[..., 0], points[..., 1]
        if self._projection is not None:
            x, y = self._projection(x, y)
        return np.stack([x, -y], axis=-1) * self._zoom + self._origin

    def view(self, mask: ArrayLike) -> tuple[float, list[float]] | None:
        """The zoom and center that show some districts, if that is much closer than the whole."""
        chosen = np.flatnonzero(mask)
        if self._shapes is None or not len(chosen):
            return None
        low, high = shapely.total_bounds(self._shapes[chosen]).reshape(2, 2)
        zoom = min(float((self._size / (1.12 * (high - low))).min()), CLOSEST)
        return (round(zoom, 2), ((low + high) / 2).round().tolist()) if zoom > 1.3 else None

    @cached_property
    def description(self) -> dict[str, Any]:
        """What a map is drawn from."""
        world, countries = self._districts.world, self._districts.countries
        several = len(set(countries or ())) > 1
        spans = np.zeros(len(world)) if self._shapes is None else _widths(self._shapes)
        return {
            "size": short(self._size, 4),
            "ids": world.ids,
            "names": [*map(isolated, world.names)],
            "provinces": world.provinces and [*map(isolated, world.provinces)],
            "countries": [*map(isolated, countries)] if countries and several else None,
            "points": self.points.round(1).tolist(),
            "spans": np.ceil(spans).astype(int).tolist(),
            "links": world.layer().links()[0].tolist() if self._shapes is None else [],
            "places": self._places(),
            **self._outlines(FINE),
        }

    @cached_property
    def sketch(self) -> dict[str, Any]:
        """The description with coarser outlines, for a map that cannot be zoomed."""
        return self.description | self._outlines(COARSE)

    def _outlines(self, tolerance: float) -> dict[str, Any]:
        if self._shapes is None:
            return {
                "paths": [_dot(x, y, self._radius) for x, y in self.points.tolist()],
                "borders": {},
            }
        # Whole units would make small districts ragged.
        digits = int(tolerance < COARSE or np.median(_widths(self._shapes)) < 5 * COARSE)
        borders = {
            kind: "".join(_paths(shapely.simplify([*areas.values()], tolerance / 2), digits))
            for kind, areas in self._areas.items()
        }
        simple = shapely.simplify(self._shapes, tolerance / 2 + 0.25)
        return {"paths": _paths(simple, digits), "borders": borders}

    @cached_property
    def _areas(self) -> dict[str, dict[tuple[str, ...], Any]]:
        """Provinces' and countries' shapes, where there are several. Namesakes stay apart."""
        world, found = self._districts.world, {}
        if self._shapes is None:
            return {}
        countries = self._districts.countries or ("",) * len(world)
        keys: dict[str, list[tuple[str, ...]]] = {
            "province": list(zip(countries, world.provinces or (), strict=False)),
            "country": [(name,) for name in countries],
        }
        keys = {kind: each for kind, each in keys.items() if 1 < len(set(each)) < len(world)}
        if keys:
            simple = shapely.simplify(self._shapes, FINE / 2)
            grown = shapely.buffer(simple, SLIVER, join_style="mitre", mitre_limit=2)
            found = {kind: _dissolved(grown, each) for kind, each in keys.items()}
        return found

    def _places(self) -> list[dict[str, Any]]:
        """Where each province's and country's name may stand, the largest first."""
        return [
            {
                "kind": kind,
                "text": isolated(key[-1]),
                "at": shapely.get_coordinates(shapely.maximum_inscribed_circle(shape, 2))[0]
                .round()
                .tolist(),
                "room": round(float(_widths(shape))),
            }
            for kind, areas in self._areas.items()
            for key, shape in sorted(areas.items(), key=lambda area: -area[1].area)
            if key[-1] and not shape.is_empty
        ]


@lru_cache(maxsize=16)
def drawing_of(districts: Districts) -> Drawing:
    """The drawing of some districts, which every page and tab that shows them shares."""
    return Drawing(districts)


def _layout(world: World) -> Array:
    """An x and y for each district, shape (district, 2): its center, or a place in the network."""
    if world.centers is not None:
        return world.centers[:, ::-1]
    if len(world) > MAX_SPRING_LAYOUT:
        rows, columns = np.divmod(np.arange(len(world)), int(np.ceil(len(world) ** 0.5)))
        return np.column_stack([columns, -rows]).astype(float)
    import networkx as nx

    graph = nx.empty_graph(len(world))
    graph.add_edges_from(world.layer().links()[0].tolist())
    return np.array(list(nx.kamada_kawai_layout(graph).values()))


def _widths(shapes: Any) -> Array:
    bounds = shapely.bounds(shapes)
    return bounds[..., 2] - bounds[..., 0]


def _dissolved(grown: Array, keys: Sequence[tuple[str, ...]]) -> dict[tuple[str, ...], Any]:
    parts = defaultdict(list)
    for key, shape in zip(keys, grown, strict=True):
        parts[key].append(shape)
    return {
        key: shapely.union_all(shapes).buffer(-SLIVER, join_style="mitre", mitre_limit=2)
        for key, shapes in parts.items()
    }


def _paths(shapes: Array, digits: int) -> list[str]:
    """Each shape's rings as one path, in relative moves, which are short."""
    parts, owner = shapely.get_parts(shapely.orient_polygons(shapes), return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    starts = np.searchsorted(ring, np.arange(len(rings) + 1))
    points = points.round(digits)
    moves = np.diff(points, axis=0, prepend=0)
    moves[starts[:-1]] = points[starts[:-1]]
    words = [f"{value:g}" for value in (moves.round(digits) + 0.0).ravel().tolist()]
    paths = [""] * len(shapes)
    for district, first, end in zip(owner[part], 2 * starts, 2 * starts[1:], strict=False):
        start, rest = " ".join(words[first : first + 2]), " ".join(words[first + 2 : end - 2])
        paths[district] += f"M{start}l{rest}z".replace(" -", "-")
    return paths


def _dot(x: float, y: float, radius: float) -> str:
    arc = f"a{radius:.1f} {radius:.1f} 0 1 0"
    return f"M{x - radius:.1f} {y:.1f}{arc} {2 * radius:.1f} 0{arc} {-2 * radius:.1f} 0Z"

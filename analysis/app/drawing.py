"""Districts, cognitive maps and values, in the form that the browser draws from."""

from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pyproj import Proj

from marchland.analysis.reports.page import isolated
from marchland.analysis.reports.shapes import layout, outlines
from marchland.scenarios.geography.districts import Districts
from marchland.simulation.arrays import Array
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap

Layout = Literal["flow", "circle", "spring"]
SIDE = 1000
STARTS = 40
# What a link costs, beside its length in half boxes.
TOO_SHORT, BACKWARD = 12.0, 6.0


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
    description
        What the browser draws from.
    """

    def __init__(self, districts: Districts) -> None:
        world, centers = districts.world, layout(districts.world)
        rings = None if districts.shapes is None else outlines(districts.shapes)
        corners = centers if rings is None else np.vstack([ring for own in rings for ring in own])
        self._projection = None
        if world.centers is not None:
            # A country on both sides of the 180th meridian is drawn in one piece.
            wraps = np.ptp(corners[:, 0]) > np.ptp(corners[:, 0] % 360) + 1e-6
            self._projection = Proj(proj="eqc", lat_ts=centers[:, 1].mean(), lon_0=180 * wraps)
        self._zoom, self._origin = 1.0, np.zeros(2)
        flat = self.project(corners)
        radius = float(np.clip(170 / len(world) ** 0.5, 3, 45))
        margin = 12 if rings else radius + 12
        self._zoom = (SIDE - 2 * margin) / (np.ptp(flat, axis=0).max() or 1.0)
        self._origin = margin - flat.min(axis=0) * self._zoom
        self.points = self.project(centers)
        self.description: dict[str, Any] = {
            "size": short(np.ptp(flat, axis=0) * self._zoom + 2 * margin, 4),
            "ids": world.ids,
            "names": [*map(isolated, world.names)],
            "provinces": world.provinces and [*map(isolated, world.provinces)],
            "points": short(self.points, 4),
            "paths": [_dot(x, y, radius) for x, y in self.points.tolist()]
            if rings is None
            else ["".join(_ring(self.project(ring)) for ring in own) for own in rings],
            "links": world.layer().links()[0].tolist() if rings is None else [],
        }

    def project(self, points: Array) -> Array:
        """Longitudes and latitudes, shape (..., 2), as positions in the frame."""
        x, y = points[..., 0], points[..., 1]
        if self._projection is not None:
            x, y = self._projection(x, y)
        return np.stack([x, -y], axis=-1) * self._zoom + self._origin


@lru_cache(maxsize=16)
def drawing_of(districts: Districts) -> Drawing:
    """The drawing of some districts, which every tab that shows them shares."""
    return Drawing(districts)


def _ring(points: Array) -> str:
    return "M" + " ".join(map("{:g}".format, points[:-1].round(1).ravel().tolist())) + "Z"


def _dot(x: float, y: float, radius: float) -> str:
    arc = f"a{radius:.1f} {radius:.1f} 0 1 0"
    return f"M{x - radius:.1f} {y:.1f}{arc} {2 * radius:.1f} 0{arc} {-2 * radius:.1f} 0Z"


def arranged(concept_map: ConceptMap, style: Layout) -> Array:
    """Positions from 0 to 1 in one of the editor's layouts, shape (concept, 2)."""
    count = len(concept_map.concepts)
    if style == "flow":
        grid = (5, 5) if count <= 12 else (7, 6) if count <= 28 else (9, 8)
        return _flow(_ends(concept_map), count, grid, (15.0, 17.0), axis=0)
    import networkx as nx

    graph = nx.from_numpy_array(concept_map.linked | concept_map.linked.T)
    found = nx.circular_layout(graph) if style == "circle" else nx.spring_layout(graph, seed=1)
    return _stretched(np.array(list(found.values())).round(6))


def column(concept_map: ConceptMap) -> dict[str, Any]:
    """A map laid out for a narrow panel, with causes above their effects."""
    count = len(concept_map.concepts)
    rows = max(2, round(0.62 * count + 1))
    positions = _flow(_ends(concept_map), count, (rows, 3), (4.0, 2.8 * (rows - 1)), axis=1)
    links = concept_map.links()
    return {"concepts": concept_map.concepts, "links": links, "positions": positions, "rows": rows}


def _ends(concept_map: ConceptMap) -> tuple[tuple[int, int], ...]:
    return tuple((a, b) for a, b in np.argwhere(concept_map.linked).tolist() if a != b)


@lru_cache(maxsize=64)
def _flow(
    links: tuple[tuple[int, int], ...],
    count: int,
    grid: tuple[int, int],
    size: tuple[float, float],
    axis: int,
) -> Array:
    """Assign concepts to the cells of staggered rows, for short links that run along ``axis``."""
    from scipy.optimize import quadratic_assignment

    rows, columns = grid
    cells = np.array(
        [
            ((cell + row % 2 / 2) / (columns - 1) * size[0], row / (rows - 1) * size[1])
            for row in range(rows)
            for cell in range(columns - row % 2)
        ]
    )
    along = cells[None] - cells[:, None]
    length = np.linalg.norm(along, axis=-1)
    cost = length + BACKWARD * (along[..., axis] <= 0) + TOO_SHORT * (length < 2.5)
    linked = np.zeros_like(cost)
    linked[*np.array(links, dtype=int).reshape(-1, 2).T] = 1
    options = {"P0": "randomized", "rng": np.random.default_rng(0)}
    tries = (quadratic_assignment(linked, cost, options=options) for _ in range(STARTS))
    return _stretched(cells[min(tries, key=lambda found: found.fun).col_ind[:count]])


def _stretched(points: Array) -> Array:
    span = np.ptp(points, axis=0)
    return np.where(span > 0, (points - points.min(axis=0)) / np.where(span > 0, span, 1), 0.5)

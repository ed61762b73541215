"""Invented spaces to run a scenario on, and worlds made from NetworkX graphs."""

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack

import numpy as np
import shapely
from pydantic import Field, model_validator

from marchland.scenarios.files import PathLike
from marchland.scenarios.settings import InputFile, Settings, validated
from marchland.simulation.arrays import Array
from marchland.simulation.borders import Borders
from marchland.simulation.errors import MarchlandError
from marchland.simulation.world import BORDERS, World

if TYPE_CHECKING:
    import networkx as nx

MAX_DISTRICTS = 200_000
SPACING_DEGREES = 0.25  # About 28 km between neighbors, around latitude and longitude 0.
MAX_WIDTH_DEGREES = 40.0
Space = tuple[World, Array | None]


class GeneratorSettings(Settings):
    """An invented space, for use before real boundaries are at hand."""

    type: Literal[
        "planar_small_world",
        "planar_power_law",
        "grid",
        "voronoi",
        "watts_strogatz",
        "barabasi_albert",
        "erdos_renyi",
        "graphml",
    ]
    """The kind of space."""
    rounds: int = Field(5, ge=0, le=16)
    """For `planar_small_world`: rounds of growth, which give 3 x 2^rounds districts."""
    districts: int = Field(100, ge=3, le=MAX_DISTRICTS)
    """For `planar_power_law`, `voronoi` and the three random networks: how many districts."""
    rows: int = Field(10, ge=1)
    """For `grid`: rows of squares."""
    columns: int = Field(10, ge=1)
    """For `grid`: columns of squares."""
    corners: bool = False
    """For `grid`: also link squares that meet only at a corner."""
    wrap: bool = False
    """For `grid`: link opposite edges, so that every square has as many neighbors."""
    smoothing: int = Field(2, ge=0, le=20)
    """For `voronoi`: rounds of moving each site to its cell's center, which evens out sizes."""
    weighted: bool = False
    """For `voronoi`: weight each border by its length over the mean length."""
    degree: int = Field(4, ge=2, le=50)
    """For the three random networks: the mean number of neighbors."""
    rewiring: float = Field(0.1, ge=0, le=1)
    """For `watts_strogatz`: the chance that a link is moved to a random district."""
    seed: int = Field(0, ge=0)
    """Seed of a random space. It is apart from the run's seed, so replicates share one space."""
    file: InputFile | None = None
    """For `graphml`: a network saved by NetworkX, igraph or Gephi."""

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        keys = _KINDS[self.type][1]
        for key in type(self).model_fields:
            if key in self.model_fields_set - {"type", "seed", *keys}:
                raise ValueError(
                    f"The generator {self.type} takes {', '.join(keys)}, but not {key}."
                )
        if self.rows * self.columns > MAX_DISTRICTS:
            raise ValueError(f"A grid holds at most {MAX_DISTRICTS:,} squares.")
        if "degree" in keys and self.degree >= self.districts:
            raise ValueError("degree must be less than districts.")
        if self.type in ("watts_strogatz", "barabasi_albert") and self.degree % 2:
            raise ValueError(f"The generator {self.type} needs an even degree.")
        if self.type == "graphml" and self.file is None:
            raise ValueError("Name the GraphML file in the key file.")
        return self

    def __iter__(self) -> Generator[tuple[str, Any], None, None]:
        """Only the keys that apply, so that recorded settings can be loaded again."""
        keys = ("type", "seed", *_KINDS[self.type][1])
        yield from ((key, getattr(self, key)) for key in keys)

    @property
    def source(self) -> str:
        """Where the districts come from, in words."""
        if self.file:
            return self.file.name
        if _KINDS[self.type][0] is _random_network:
            return f"a generated {self.type.replace('_', '-').title()} network"
        return f"a generated {self.type.replace('_', ' ')}"

    def build(self) -> Space:
        """The world, and its polygons in longitude and latitude if it has any."""
        return _KINDS[self.type][0](self)


class GeneratorOptions(TypedDict, total=False):
    """The keys of a scenario's ``[districts.generate]``."""

    rounds: int
    districts: int
    rows: int
    columns: int
    corners: bool
    wrap: bool
    smoothing: int
    weighted: bool
    degree: int
    rewiring: float
    seed: int
    file: PathLike


def generate_space(type: str, **options: Unpack[GeneratorOptions]) -> Space:
    """Invent a space of districts.

    Parameters
    ----------
    type
        The kind of space, such as ``"grid"``, ``"voronoi"`` or ``"planar_small_world"``.
    **options
        The keys of a scenario's ``[districts.generate]`` that this kind takes.

    Returns
    -------
    world : World
        The districts and their links.
    shapes : array or None
        Polygons in longitude and latitude, for grids and Voronoi cells.

    Examples
    --------
    >>> world, shapes = marchland.generate_space("grid", rows=2, columns=3)
    >>> len(world), len(world.edges())
    (6, 7)
    """
    return validated(GeneratorSettings, {"type": type, **options}).build()


def world_from_graph(graph: "nx.Graph", weight: str | None = "weight") -> World:
    """A world with a district for each node of any NetworkX graph.

    Links run both ways. Self-loops are dropped, and of parallel links the strongest counts. An
    edge's ``layer`` attribute puts it in a network other than the borders. The node attributes
    ``name``, ``province``, ``latitude`` and ``longitude`` are used if every node has them.

    Parameters
    ----------
    graph
        Directed or not, and with parallel edges or not.
    weight
        The edge attribute that holds a link's strength, or None for equal strengths.

    Returns
    -------
    World
        Its ids are the nodes as text, in the graph's order.
    """

    def attribute(name: str) -> list[Any] | None:
        values = [value for _, value in graph.nodes(data=name)]
        return None if not values or any(value is None for value in values) else values

    latitude, longitude = attribute("latitude"), attribute("longitude")
    layers: dict[str, list[tuple[float, str, str]]] = {}
    try:
        centers = np.array([latitude, longitude], dtype=float).T if latitude and longitude else None
        for source, target, data in graph.edges(data=True):
            link = (float(data.get(weight, 1.0)), str(source), str(target))
            layers.setdefault(str(data.get("layer", BORDERS)), []).append(link)
    except (TypeError, ValueError) as error:
        raise MarchlandError(
            f"A graph's weights and coordinates must be numbers: {error}"
        ) from None
    names, provinces = attribute("name"), attribute("province")
    world = World.from_edges(
        [],
        ids=graph,
        names=names and map(str, names),
        provinces=provinces and map(str, provinces),
        centers=centers,
    )
    for name, links in layers.items():
        links.sort(reverse=True)
        world = world.with_layer(name, [link[1:] for link in links], [link[0] for link in links])
    return world


def _planar_small_world(keys: GeneratorSettings) -> Space:
    """Edge iteration: each round, every new edge gains a node joined to both ends."""
    count = 3 * 2**keys.rounds
    # On a circle, each round's edges are the sides of a polygon with twice the corners.
    corners = [np.arange(0, count, 2**level) for level in range(keys.rounds + 1)]
    pairs = np.concatenate([np.column_stack([each, np.roll(each, -1)]) for each in corners])
    angle = 2 * np.pi * np.arange(count) / count
    radius = np.empty(count)
    for level, nodes in enumerate(corners):  # Older nodes lie further in, and no links cross.
        radius[nodes] = _width(count) * (1 - level / len(corners)) / 2
    points = np.column_stack([np.sin(angle), np.cos(angle)]) * radius[:, None]
    return _world(points, pairs), None


def _planar_power_law(keys: GeneratorSettings) -> Space:
    """A random Apollonian network: each node splits a random face."""
    count = keys.districts
    faces = [(0, 1, 2)]
    split_by: list[int] = []
    undivided, splits = [0], {}
    for uniform in np.random.default_rng(keys.seed).random(count - 3):
        chosen = int(uniform * len(undivided))
        face, node = undivided[chosen], len(split_by) + 3
        a, b, c = faces[face]
        splits[face] = len(faces)
        split_by.append(face)
        undivided[chosen] = len(faces)
        undivided += [len(faces) + 1, len(faces) + 2]
        faces += [(node, b, c), (a, node, c), (a, b, node)]
    # Each face gets room in proportion to the faces inside it, so that no links cross or crowd.
    room = np.ones(len(faces))
    for face in reversed(split_by):
        room[face] = room[splits[face] : splits[face] + 3].sum()
    points = np.zeros((count, 2))
    points[:3] = np.array([[0, 0.43], [-0.5, -0.43], [0.5, -0.43]]) * _width(2 * count)
    pairs = [(0, 1), (1, 2), (0, 2)]
    for node, face in enumerate(split_by, start=3):
        shares = room[splits[face] : splits[face] + 3] / room[face]
        points[node] = shares @ points[list(faces[face])]
        pairs += [(node, corner) for corner in faces[face]]
    return _world(points, np.array(pairs)), None


def _grid(keys: GeneratorSettings) -> Space:
    size = np.array([keys.rows, keys.columns])
    cells = np.argwhere(np.ones(size))
    pairs = []
    for offset in [(0, 1), (1, 0), (1, 1), (1, -1)][: 4 if keys.corners else 2]:
        other = (cells + offset) % size if keys.wrap else cells + offset
        inside = np.flatnonzero(((other >= 0) & (other < size)).all(axis=1))
        pairs.append(np.column_stack([inside, other[inside] @ [keys.columns, 1]]))
    side = min(SPACING_DEGREES, MAX_WIDTH_DEGREES / size.max())
    south_west, north_east = (
        (cells + corner - size / 2)[:, ::-1] * [side, -side] for corner in ([1, 0], [0, 1])
    )
    world = _world((south_west + north_east) / 2, np.concatenate(pairs))
    return world, shapely.box(*south_west.T, *north_east.T)


def _voronoi(keys: GeneratorSettings) -> Space:
    from scipy.spatial import Delaunay

    half = _width(keys.districts) / 2
    frame = shapely.box(-half, -half, half, half)
    centers = np.random.default_rng(keys.seed).uniform(-half, half, (keys.districts, 2))
    for _ in range(keys.smoothing + 1):
        sites = centers
        diagram = shapely.voronoi_polygons(
            shapely.multipoints(sites), extend_to=frame, ordered=True
        )
        cells = shapely.get_parts(diagram)
        outer = np.abs(shapely.bounds(cells)).max(axis=1) > half
        cells[outer] = shapely.intersection(cells[outer], frame)
        centers = shapely.get_coordinates(shapely.centroid(cells))
    start, neighbor = Delaunay(sites).vertex_neighbor_vertices
    pairs = np.column_stack([np.repeat(np.arange(len(sites)), np.diff(start)), neighbor])
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    # Two sites on the rim can be Delaunay neighbors whose common border lies outside the frame.
    lengths = _border_lengths(cells, sites, pairs)
    pairs, lengths = pairs[lengths > 0], lengths[lengths > 0]
    return _world(centers, pairs, lengths / lengths.mean() if keys.weighted else None), cells


def _border_lengths(cells: Array, sites: Array, pairs: Array) -> Array:
    """For each pair, the span of the first cell's corners that lie midway between both sites."""
    corners, owner = shapely.get_coordinates(cells, return_index=True)
    first, counts = np.searchsorted(owner, pairs[:, 0]), np.bincount(owner)[pairs[:, 0]]
    one, other = sites[pairs[:, 0]], sites[pairs[:, 1]]
    across = (other - one) / np.linalg.norm(other - one, axis=1, keepdims=True)
    low, high = np.full(len(pairs), np.inf), np.full(len(pairs), -np.inf)
    for corner in range(counts.max()):
        x, y = (corners[first + corner % counts] - (one + other) / 2).T
        shared = np.abs(x * across[:, 0] + y * across[:, 1]) < 1e-9
        along = np.where(shared, y * across[:, 0] - x * across[:, 1], np.nan)
        low, high = np.fmin(low, along), np.fmax(high, along)
    return np.maximum(high - low, 0)


def _random_network(keys: GeneratorSettings) -> Space:
    import networkx as nx

    count, degree = keys.districts, keys.degree
    if keys.type == "watts_strogatz":
        graph = nx.watts_strogatz_graph(count, degree, keys.rewiring, seed=keys.seed)
    elif keys.type == "barabasi_albert":
        graph = nx.barabasi_albert_graph(count, degree // 2, seed=keys.seed)
    else:
        graph = nx.gnm_random_graph(count, count * degree // 2, seed=keys.seed)
    return world_from_graph(graph), None


def _graphml(keys: GeneratorSettings) -> Space:
    from marchland.scenarios.readers.maps.markup import read_graphml

    assert keys.file is not None
    return world_from_graph(read_graphml(keys.file)), None


def _width(districts: int) -> float:
    return min(SPACING_DEGREES * districts**0.5, MAX_WIDTH_DEGREES)


def _world(points: Array, pairs: Array, weights: Array | None = None) -> World:
    """Districts numbered from 1, at points given as longitude and latitude."""
    ids = tuple(str(number + 1) for number in range(len(points)))
    borders = Borders.from_pairs(len(ids), pairs, weights)
    return World(ids=ids, names=ids, layers={BORDERS: borders}, centers=points[:, ::-1].copy())


_KINDS: dict[str, tuple[Callable[[GeneratorSettings], Space], tuple[str, ...]]] = {
    "planar_small_world": (_planar_small_world, ("rounds",)),
    "planar_power_law": (_planar_power_law, ("districts",)),
    "grid": (_grid, ("rows", "columns", "corners", "wrap")),
    "voronoi": (_voronoi, ("districts", "smoothing", "weighted")),
    "watts_strogatz": (_random_network, ("districts", "degree", "rewiring")),
    "barabasi_albert": (_random_network, ("districts", "degree")),
    "erdos_renyi": (_random_network, ("districts", "degree")),
    "graphml": (_graphml, ("file",)),
}

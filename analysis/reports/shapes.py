"""Where districts are drawn, for any kind of picture."""

from typing import Any

import numpy as np
import shapely

from marchland.simulation.arrays import Array
from marchland.simulation.world import World

MAX_SPRING_LAYOUT = 500
DETAIL = 1500  # Outlines are simplified to this fraction of the map's width.


def layout(world: World) -> Array:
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


def outlines(shapes: Any) -> list[list[Array]]:
    """Each shape's rings, simplified for drawing, as (points, 2) of longitude and latitude."""
    shapes = np.asarray(shapes)
    west, south, east, north = shapely.total_bounds(shapes)
    simple = shapely.simplify(shapes, max(east - west, north - south) / DETAIL)
    parts, owner = shapely.get_parts(shapely.orient_polygons(simple), return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    result: list[list[Array]] = [[] for _ in shapes]
    for ring, district in zip(rings, owner[part], strict=True):
        result[district].append(shapely.get_coordinates(ring))
    return result

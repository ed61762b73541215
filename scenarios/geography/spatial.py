"""The district that each point lies in, or lies nearest to."""

import numpy as np
import shapely

from marchland.scenarios.geography.adjacency import chord_km, in_km, middle_latitude, on_sphere
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.geography.names import NOT_FOUND
from marchland.simulation.arrays import Array

GRID = 255  # Cells along each side of the grid that sorts points; their numbers fit 16 bits.


def containing(districts: Districts, latitude: Array, longitude: Array) -> Array:
    """The position of the shape that holds each point, or ``NOT_FOUND``.

    On a border or where shapes overlap, the smaller district wins, and then the lower id.
    """
    shapes = districts.shapes
    found = np.full(len(latitude), NOT_FOUND)
    if shapes is None:
        return found
    west, south, east, north = shapely.total_bounds(shapes)

    def cell(x: Array, y: Array) -> tuple[Array, Array]:
        across, up = (x - west) / (east - west), (y - south) / (north - south)
        return (across * GRID).astype(np.uint16), (up * GRID).astype(np.uint16)

    at = np.flatnonzero(
        (longitude >= west) & (longitude <= east) & (latitude >= south) & (latitude <= north)
    )
    column, row = cell(longitude[at], latitude[at])
    cells = row * (GRID + 1) + column
    at = at[np.argsort(cells, kind="stable")]
    starts = np.append(0, np.bincount(cells, minlength=(GRID + 1) ** 2).cumsum())
    x, y, owner = longitude[at], latitude[at], np.full(len(at), NOT_FOUND)
    bounds = shapely.bounds(shapes)
    boxes = np.column_stack([*cell(*bounds[:, :2].T), *cell(*bounds[:, 2:].T)]).astype(int)
    for number in _precedence(districts):
        left, bottom, right, top = boxes[number]
        rows = np.arange(bottom, top + 1) * (GRID + 1)
        near = np.concatenate(list(map(np.arange, starts[rows + left], starts[rows + right + 1])))
        near = near[owner[near] == NOT_FOUND]
        if len(near):
            shapely.prepare(shapes[number])
            owner[near[shapely.intersects_xy(shapes[number], x[near], y[near])]] = number
    found[at] = owner
    return found


def nearest(districts: Districts, latitude: Array, longitude: Array, within_km: float) -> Array:
    """The position of the nearest shape or center within a distance, or ``NOT_FOUND``."""
    found = np.full(len(latitude), NOT_FOUND)
    if not (len(latitude) and within_km):
        return found
    spots, spot = np.unique(longitude + 1j * latitude, return_inverse=True)
    order = _precedence(districts)
    if districts.shapes is None:
        from scipy.spatial import KDTree

        assert districts.world.centers is not None
        tree = KDTree(on_sphere(*districts.world.centers[order].T))
        reach = chord_km(within_km)
        rank = tree.query(on_sphere(spots.imag, spots.real), distance_upper_bound=reach)[1]
    else:
        middle = middle_latitude(districts.shapes)
        points = in_km(shapely.points(spots.real, spots.imag), middle)
        tree = shapely.STRtree(in_km(districts.shapes[order], middle))
        rank = np.full(len(spots), len(order))
        np.minimum.at(rank, *tree.query_nearest(points, max_distance=within_km))
    return np.append(order, NOT_FOUND)[rank][spot]


def locate(districts: Districts, latitude: Array, longitude: Array, within_km: float) -> Array:
    """The district that holds each point, or else the :func:`nearest`. NaN finds none."""
    found = containing(districts, latitude, longitude)
    stray = (found == NOT_FOUND) & ~np.isnan(latitude + longitude)
    found[stray] = nearest(districts, latitude[stray], longitude[stray], within_km)
    return found


def _precedence(districts: Districts) -> Array:
    """An order of the districts that does not depend on their order in the file."""
    world, shapes = districts.world, districts.shapes
    sizes = np.zeros(len(world)) if shapes is None else np.round(shapely.area(shapes), 10)
    return np.lexsort((np.array(world.ids), sizes))

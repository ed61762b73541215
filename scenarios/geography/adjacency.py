"""Which shapes share a border, and which points are near each other."""

import numpy as np
import shapely

from marchland.simulation.arrays import Array
from marchland.simulation.distance import EARTH_RADIUS_KM, unit_vectors
from marchland.simulation.errors import MarchlandError

KM_PER_DEGREE = np.radians(EARTH_RADIUS_KM)
MAX_TOLERANCE_KM = 0.5
#: The default tolerance as a share of the median district's width.
TOLERANCE_SHARE = 0.02
#: Shapes that meet at a corner stay within the tolerance of each other for about twice its length.
CORNER_LENGTHS = 4
#: The share of a shape's area that others must cover for it to repeat or outline them.
COVERED = 0.9
MAX_LINKS = 10_000_000


def in_km(shapes: Array, latitude: float) -> Array:
    """Shapes on a flat map in kilometers, true at one latitude."""
    scale = KM_PER_DEGREE * np.array([np.cos(np.radians(latitude)), 1])
    return shapely.transform(shapes, lambda degrees: degrees * scale)


def middle_latitude(shapes: Array) -> float:
    """The latitude halfway up the map."""
    return float(shapely.total_bounds(shapes)[1::2].mean())


def default_tolerance_km(shapes: Array) -> float:
    """Wide enough for the gaps that simplifying leaves, and narrow beside a district."""
    area = np.median(shapely.area(shapes)) * np.cos(np.radians(middle_latitude(shapes)))
    return min(MAX_TOLERANCE_KM, float(f"{TOLERANCE_SHARE * KM_PER_DEGREE * np.sqrt(area):.1g}"))


def shared_borders(shapes: Array, tolerance_km: float) -> Array:
    """The pairs of polygons that share an edge, shape (links, 2). A corner is not a border.

    An edge is shared if both outlines hold the very same line, or if they overlap or run within
    the tolerance of each other for several times its length.
    """
    exact = _sharing_a_segment(shapes)
    flat = in_km(shapes, middle_latitude(shapes))
    boxes = shapely.bounds(flat) + tolerance_km * np.array([-1, -1, 1, 1])
    pairs = shapely.STRtree(flat).query(shapely.box(*boxes.T)).T
    code = np.array([len(shapes), 1])
    pairs = pairs[(pairs[:, 0] < pairs[:, 1]) & ~np.isin(pairs @ code, exact @ code)]
    shapely.prepare(flat)
    pairs = pairs[shapely.dwithin(flat[pairs[:, 0]], flat[pairs[:, 1]], tolerance_km)]
    linked = _in_contact(flat, pairs, tolerance_km, np.inf)
    # A shorter border counts if the outlines keep much closer, unlike corners that overlap.
    close = tolerance_km / 10
    linked[~linked] = _in_contact(flat, pairs[~linked], close, 1.5 * close)
    short = pairs[~linked]
    along = shapely.relate_pattern(shapes[short[:, 0]], shapes[short[:, 1]], "F***1****")
    return np.concatenate([exact, pairs[linked], short[along]])


def _sharing_a_segment(shapes: Array) -> Array:
    """The quick case: outlines with the same two vertices in a row."""
    parts, owner = shapely.get_parts(shapes, return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    vertices, ring = shapely.get_coordinates(rings, return_index=True)
    points = vertices[:, 0] + 1j * vertices[:, 1]
    real = (ring[1:] == ring[:-1]) & (points[1:] != points[:-1])
    ends = np.sort(np.column_stack([points[:-1], points[1:]])[real], axis=1)
    order = np.argsort(ends[:, 0].real + np.pi * ends[:, 1].imag + np.e * ends[:, 1].real)
    ends, district = ends[order], owner[part[ring[1:][real]]][order]
    # Copies of a segment that this order keeps apart are found by the slower tests.
    same = (ends[1:] == ends[:-1]).all(axis=1) & (district[1:] != district[:-1])
    pairs = np.sort(np.column_stack([district[:-1], district[1:]])[same], axis=1)
    return np.column_stack(np.divmod(np.unique(pairs @ [len(shapes), 1]), len(shapes)))


def _in_contact(flat: Array, pairs: Array, tolerance_km: float, widest_km: float) -> Array:
    """Whether one piece of the ground within half the tolerance of both shapes is long enough."""
    used = np.unique(pairs)
    grown = np.empty(len(flat), dtype=object)
    simple = shapely.simplify(flat[used], tolerance_km / 20)
    grown[used] = shapely.buffer(simple, tolerance_km / 2, quad_segs=2)
    common = shapely.intersection(grown[pairs[:, 0]], grown[pairs[:, 1]])
    pieces, pair = shapely.get_parts(common, return_index=True)
    real = shapely.area(pieces) > 0
    pieces, pair = pieces[real], pair[real]
    west, south, east, north = shapely.bounds(pieces).T
    length = np.hypot(east - west, north - south)
    border = (length > CORNER_LENGTHS * tolerance_km) & (shapely.area(pieces) / length < widest_km)
    return np.isin(np.arange(len(pairs)), pair[border])


def redundant(shapes: Array) -> dict[int, list[int]]:
    """The polygons that repeat an earlier one or outline several, each with those that it covers.

    An outline is nearly filled by the shapes inside it, or else holds most of the map's. A district
    that is drawn around a town or two is neither.
    """
    inner, outer = shapely.STRtree(shapes).query(shapely.point_on_surface(shapes), "within")
    inner, outer = inner[inner != outer], outer[inner != outer]
    area, common = shapely.area(shapes), shapely.intersection(shapes[inner], shapes[outer])
    inside = shapely.area(common) > COVERED * area[inner]
    alike = inside & (shapely.area(common) > COVERED * area[outer])
    found = {int(b): [int(a)] for a, b in zip(inner[alike], outer[alike], strict=True) if a < b}
    within = inside & ~alike & ~np.isin(inner, list(found))
    for number in np.unique(outer[within]).tolist():
        held = np.sort(inner[within & (outer == number)])
        filled = shapely.union_all(shapes[held]).area > COVERED * area[number]
        if filled or len(held) > max(2, len(shapes) / 2):
            found[number] = held.tolist()
    return found


def on_sphere(latitude: Array, longitude: Array) -> Array:
    """Points in kilometers from the Earth's center, where nearness is that along the surface."""
    return EARTH_RADIUS_KM * unit_vectors([latitude, longitude]).T


def chord_km(distance_km: float) -> float:
    """The straight line through the Earth under a distance along its surface."""
    return 2 * EARTH_RADIUS_KM * np.sin(min(distance_km / (2 * EARTH_RADIUS_KM), np.pi / 2))


def nearby(centers: Array, nearest: int | None, within_km: float | None) -> Array:
    """Pairs of points: each with its ``nearest`` few, those ``within_km``, or the few within."""
    from scipy.spatial import KDTree

    points = on_sphere(*centers.T)
    tree, reach = KDTree(points), np.full(len(points), chord_km(within_km or np.inf))
    if nearest is not None:
        # Places tied with the last of the nearest are linked too, so file order cannot matter.
        last = tree.query(points, [min(nearest + 1, len(points))])[0][:, 0]
        reach = np.minimum(reach, last + 1e-6)
    sizes = tree.query_ball_point(points, reach, return_length=True)
    if sizes.sum() > MAX_LINKS:
        raise MarchlandError(f"That nearness makes {sizes.sum():,} links. Give a smaller one.")
    found = np.concatenate(tree.query_ball_point(points, reach))
    return np.column_stack([np.repeat(np.arange(len(points)), sizes), found])

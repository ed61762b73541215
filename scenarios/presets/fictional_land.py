"""The geography of an invented country. It lies in open ocean, so it is no real place."""

from dataclasses import dataclass

import numpy as np
import shapely

from marchland.simulation.arrays import Array

DISTRICTS = 120
CENTER = np.array([-22.0, -9.0])  # Longitude and latitude.
PROVINCES = {
    "Highmoor": (-1.9, 1.5),
    "Northmark": (0.2, 1.9),
    "Eastfell": (2.4, 1.0),
    "Westshore": (-2.8, -0.4),
    "Midvale": (-0.5, 0.0),
    "Saltflat": (1.6, -0.6),
    "Southreach": (-1.2, -1.8),
    "Delta": (1.0, -2.0),
}
_SYLLABLES = (
    "Al Bel Cor Dun Esk Far Gal Hol Ir Kel Lor Mar",
    "a bury den ford gate holm ix mere o wick",
)


@dataclass(frozen=True)
class Land:
    """Districts with their shapes in degrees, centers as (longitude, latitude) and attributes."""

    ids: list[str]
    names: list[str]
    provinces: list[str]
    shapes: Array
    centers: Array
    terrain: Array
    population: Array
    exclusion: Array


def bump(points: Array, at: Array | tuple[float, float], width: float) -> Array:
    """A smooth hill of height 1 around an offset from the country's center."""
    return np.exp(-(((points - CENTER - at) / width) ** 2).sum(axis=-1) / 2)


def invent_land(random: np.random.RandomState) -> Land:
    """Irregular districts in eight provinces: mountains in the north, cities in the south."""
    angle = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    reach = 1 + 0.09 * np.sin(3 * angle + 1) + 0.06 * np.sin(5 * angle) + 0.03 * np.sin(9 * angle)
    coast = shapely.Polygon(
        np.column_stack([3.7 * np.cos(angle), 2.7 * np.sin(angle)]) * reach[:, None]
    )
    seeds = random.uniform(-4, 4, (10 * DISTRICTS, 2))
    seeds = seeds[shapely.contains_xy(coast, *seeds.T)][:DISTRICTS]
    for _ in range(3):  # Each pass evens the sizes a little.
        cells = shapely.voronoi_polygons(shapely.multipoints(seeds), extend_to=coast, ordered=True)
        shapes = shapely.intersection(shapely.get_parts(cells), coast)
        seeds = shapely.get_coordinates(shapely.centroid(shapes))
    order = np.lexsort((seeds[:, 0], -seeds[:, 1].round()))
    shapes = shapely.transform(shapely.segmentize(shapes[order], 0.06), _meander)
    centers = shapely.get_coordinates(shapely.point_on_surface(shapes))
    nearest = np.argmax([bump(centers, seat, 1.0) for seat in PROVINCES.values()], axis=0)
    terrain = 0.8 * bump(centers, (-1.6, 1.6), 1.3) + 0.55 * bump(centers, (2.6, 1.0), 1.0)
    cities = 6 * bump(centers, (0.9, -1.8), 0.6) + 3 * bump(centers, (-2.6, -0.6), 0.5)
    names = [first + last for first in _SYLLABLES[0].split() for last in _SYLLABLES[1].split()]
    return Land(
        ids=[f"D{number:03}" for number in range(1, DISTRICTS + 1)],
        names=random.permutation(names).tolist(),
        provinces=[list(PROVINCES)[province] for province in nearest],
        shapes=shapes,
        centers=centers,
        terrain=np.clip(terrain + random.uniform(0, 0.2, DISTRICTS), 0, 1),
        population=(9e4 * (1.2 - terrain + cities) * random.lognormal(0, 0.3, DISTRICTS)).round(-2),
        exclusion=0.15 + 0.6 * bump(centers, (0.8, 1.6), 1.6) + random.uniform(0, 0.2, DISTRICTS),
    )


def _meander(points: Array) -> Array:
    """Bend straight borders. Both sides of a border move alike, so no gap opens."""
    x, y = points.T
    across = 0.045 * np.sin(7 * y + 2 * x) + 0.015 * np.sin(19 * y - 5 * x)
    along = 0.045 * np.sin(6 * x - 3 * y) + 0.015 * np.sin(21 * x + 4 * y)
    return (CENTER + points + np.column_stack([across, along])).round(5)

"""Where an event can happen, and a flat map in kilometers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import shapely

from marchland.simulation.arrays import Array
from marchland.simulation.distance import EARTH_RADIUS_KM


@dataclass(frozen=True, eq=False)
class Land:
    """Districts without their lakes. Both are arrays of polygons in longitude and latitude."""

    districts: Array
    water: Array | None = None

    @cached_property
    def dry(self) -> Array:
        """Each district's polygon, less any water."""
        if self.water is None:
            return self.districts
        water = shapely.union_all(shapely.make_valid(self.water))
        return shapely.difference(shapely.make_valid(self.districts), water)

    def locate(self, places: Array) -> Array:
        """The district of each (latitude, longitude), or -1 on water and beyond the borders."""
        order = np.argsort(places[:, 1])
        latitude, longitude = places[order].T
        found = np.full(len(places), -1)
        shapely.prepare(self.dry)
        for district, (west, south, east, north) in enumerate(shapely.bounds(self.dry)):
            start, stop = np.searchsorted(longitude, (west, east))
            strip = latitude[start:stop]
            near = start + np.flatnonzero((south <= strip) & (strip <= north))
            inside = shapely.intersects_xy(self.dry[district], longitude[near], latitude[near])
            found[order[near[inside]]] = district
        return found


@dataclass(frozen=True, eq=False)
class Plane:
    """An azimuthal equidistant projection. ``axes`` point east, north and up at its center."""

    axes: Array

    @classmethod
    def around(cls, places: Array) -> Self:
        """The projection centered on some (latitude, longitude) pairs."""
        latitude, longitude = _degrees(_directions(places).mean(axis=0, keepdims=True))[0]
        corners = [(0, longitude + 90), (latitude + 90, longitude), (latitude, longitude)]
        return cls(_directions(np.array(corners)))

    def flatten(self, places: Array) -> Array:
        """Kilometers east and north, from latitude and longitude. Both have the shape (n, 2)."""
        turned = _directions(places) @ self.axes.T
        angle = np.arctan2(np.hypot(turned[:, 0], turned[:, 1]), turned[:, 2])
        return EARTH_RADIUS_KM * turned[:, :2] / np.sinc(angle / np.pi)[:, None]

    def restore(self, points: Array) -> Array:
        """Latitude and longitude, from kilometers east and north."""
        arcs = points / EARTH_RADIUS_KM
        angle = np.hypot(arcs[:, :1], arcs[:, 1:])
        return _degrees(np.hstack([arcs * np.sinc(angle / np.pi), np.cos(angle)]) @ self.axes)


def _directions(places: Array) -> Array:
    up, around = np.radians(places).T
    return np.column_stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])


def _degrees(directions: Array) -> Array:
    x, y, z = directions.T
    return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))

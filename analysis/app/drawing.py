"""Districts as SVG paths, in a frame whose longer side is 1,000 units."""

from functools import lru_cache
from typing import Any

import numpy as np

from marchland.analysis.app.wire import short
from marchland.analysis.reports.page import isolated
from marchland.analysis.reports.shapes import layout, outlines
from marchland.scenarios.geography.districts import Districts
from marchland.simulation.arrays import Array

SIDE = 1000


class Drawing:
    """A world's shapes, or else a dot for each district with its links.

    Attributes
    ----------
    points
        Each district's place in the frame, shape (district, 2).
    description
        What the browser draws from.
    """

    def __init__(self, districts: Districts) -> None:
        world, places = districts.world, layout(districts.world)
        rings = None if districts.shapes is None else outlines(districts.shapes)
        corners = places if rings is None else np.vstack([ring for own in rings for ring in own])
        # A country on both sides of the 180th meridian is drawn in one piece.
        self._wraps = (
            world.centers is not None and np.ptp(corners[:, 0]) > np.ptp(corners[:, 0] % 360) + 1e-6
        )
        latitude = 0.0 if world.centers is None else places[:, 1].mean()
        self._scale, self._origin = np.array([np.cos(np.radians(latitude)), -1]), np.zeros(2)
        flat = self.project(corners)
        radius = float(np.clip(170 / len(world) ** 0.5, 3, 45))
        margin = 12 if rings else radius + 12
        zoom = (SIDE - 2 * margin) / (np.ptp(flat, axis=0).max() or 1.0)
        self._scale, self._origin = self._scale * zoom, margin - flat.min(axis=0) * zoom
        self.points = self.project(places)
        self.description: dict[str, Any] = {
            "size": short(np.ptp(flat, axis=0) * zoom + 2 * margin, 4),
            "ids": world.ids,
            "names": [*map(isolated, world.names)],
            "provinces": world.provinces and [*map(isolated, world.provinces)],
            "points": short(self.points, 4),
            "paths": [_dot(x, y, radius) for x, y in self.points.tolist()]
            if rings is None
            else ["".join(_ring(self.project(ring)) for ring in own) for own in rings],
            "links": world.layer().links()[0].tolist() if rings is None else [],
        }

    def project(self, places: Array) -> Array:
        """Longitudes and latitudes, shape (..., 2), as places in the frame."""
        if self._wraps:
            places = np.stack([places[..., 0] % 360, places[..., 1]], axis=-1)
        return places * self._scale + self._origin


@lru_cache(maxsize=16)
def drawing_of(districts: Districts) -> Drawing:
    """The drawing of some districts, which every tab that shows them shares."""
    return Drawing(districts)


def _ring(points: Array) -> str:
    return "M" + " ".join(map("{:g}".format, points[:-1].round(1).ravel().tolist())) + "Z"


def _dot(x: float, y: float, radius: float) -> str:
    arc = f"a{radius:.1f} {radius:.1f} 0 1 0"
    return f"M{x - radius:.1f} {y:.1f}{arc} {2 * radius:.1f} 0{arc} {-2 * radius:.1f} 0Z"

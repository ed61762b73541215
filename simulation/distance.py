"""Distances over the Earth's surface."""

import numpy as np
from numpy.typing import ArrayLike

from marchland.simulation.arrays import Array

EARTH_RADIUS_KM = 6371.0088


def haversine_km(
    latitude: ArrayLike, longitude: ArrayLike, to_latitude: ArrayLike, to_longitude: ArrayLike
) -> Array:
    """Great-circle distance between points given in degrees. The arguments broadcast."""
    start, end = np.radians(latitude), np.radians(to_latitude)
    across = np.radians(np.subtract(to_longitude, longitude))
    chord = np.sin((end - start) / 2) ** 2 + np.cos(start) * np.cos(end) * np.sin(across / 2) ** 2
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.minimum(chord, 1.0)))


def unit_vectors(points: ArrayLike) -> Array:
    """Latitudes and longitudes (2, ...) in degrees, as points (3, ...) on a sphere of radius 1."""
    latitude, longitude = np.radians(points)
    across = np.cos(latitude)
    return np.stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)])

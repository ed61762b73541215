"""Where people live, and who lives near some points."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.distance import EARTH_RADIUS_KM, unit_vectors

RADIUS_KM = 5.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Residents:
    """People in small cells. All of a cell's are exposed if its center is within the radius.

    Parameters
    ----------
    points
        The cells' latitudes and longitudes, shape (cell, 2).
    people, district
        Whole numbers of people, and positions on the district axis in rising order, shape (cell,).
    totals
        People by district; NaN where unknown.
    source
        Where the figures come from, in a sentence.
    approximate
        Whether only the districts' totals are known, and the cells are assumed.
    """

    points: Array
    people: Array
    district: Array
    totals: Array
    radius_km: float = RADIUS_KM
    source: str = ""
    approximate: bool = False

    def near(self, points: Array) -> tuple[Array, Array]:
        """The cells near each of some points (point, 2): where each one's list starts, and all."""
        chord = 2 * np.sin(self.radius_km / EARTH_RADIUS_KM / 2)
        pairs = _tree(points).sparse_distance_matrix(self._cells, chord, output_type="ndarray")
        sizes = np.bincount(pairs["i"], minlength=len(points))
        return np.append(0, sizes.cumsum()), pairs["j"][np.argsort(pairs["i"])].astype(np.int32)

    def exposed(self, points: Array) -> Array:
        """By district, the distinct people who live near any of some points (point, 2)."""
        cells = np.unique(self.near(np.unique(points, axis=0))[1])
        people = np.bincount(self.district[cells], self.people[cells], len(self.totals))
        return np.where(np.isnan(self.totals), np.nan, people)

    def homes(self, district: Array, quantile: Array) -> Array:
        """Where the resident at each quantile of each district lives, shape (point, 2)."""
        ends = np.append(0, self.people.cumsum())
        low, high = ends[np.searchsorted(self.district, [district, district + 1])]
        return self.points[np.searchsorted(ends, low + quantile * (high - low), side="right") - 1]

    @cached_property
    def _cells(self) -> Any:
        return _tree(self.points)


def _tree(points: Array) -> Any:
    from scipy.spatial import KDTree  # Slow to import, and most runs count no people.

    return KDTree(unit_vectors(points.T).T, balanced_tree=False, compact_nodes=False)

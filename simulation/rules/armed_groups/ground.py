"""The ground that groups move over: where events can happen, and how near a group is."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.distance import EARTH_RADIUS_KM, unit_vectors
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.kernels.lanes import WIDTH, load, store

PRESENCE_RADIUS_KM = 50.0
_MARK_BITS, _FARTHEST = 2**28 - 1, np.iinfo(np.int64).max


@dataclass(frozen=True, kw_only=True, eq=False)
class Ground:
    """Districts' centers and past sites.

    Attributes
    ----------
    centers
        Unit vectors, shape (3, district).
    sites
        Past events' latitudes and longitudes in order of district, shape (2, site). A district
        with no past has its center.
    first_site
        Where each district's rows begin, shape (district + 1,).
    marks, mark_district
        Distinct sites and centers as unit vectors (3, mark), from south to north, and their
        districts.
    """

    centers: Array
    sites: Array
    first_site: Array
    marks: Array
    mark_district: Array

    @classmethod
    def survey(cls, centers: Array, points: Array, district: Array) -> Self:
        """From centers (2, district), and past events' points (2, event) and districts."""
        numbers = np.arange(centers.shape[1])
        owner = np.concatenate([district, numbers])
        points = np.concatenate([points, centers], axis=1)
        usable = np.concatenate([np.ones(len(district), bool), ~np.isin(numbers, district)])
        order = np.flatnonzero(usable)[np.argsort(owner[usable], kind="stable")]
        _, distinct = np.unique(points[0] + 1j * points[1], return_index=True)
        return cls(
            centers=np.ascontiguousarray(unit_vectors(centers)),
            sites=points[:, order],
            first_site=np.searchsorted(owner[order], np.arange(len(numbers) + 1)),
            marks=np.ascontiguousarray(unit_vectors(points[:, distinct])),
            mark_district=owner[distinct],
        )

    def districts(self, vectors: Array) -> Array:
        """The district of the site or center nearest to each of (3, ...) vectors; -1 for NaN."""
        points = np.ascontiguousarray(vectors.reshape(3, -1))
        found = np.full(points.shape[1], -1, np.int32)
        middles = np.searchsorted(self.marks[2], points[2])
        _nearest(self.marks, self.mark_district, points, middles, found)
        return found.reshape(vectors.shape[1:])

    def around(
        self, vectors: Array, reach_km: Array, allowed: Array, lanes: Array, uniform: Array
    ) -> Array:
        """A district drawn by its closeness to each of (3, draw) vectors, or -1 if none is allowed.

        ``allowed`` has the shape (district, replicate), and ``lanes`` gives each draw's replicate.
        """
        draws = np.stack([*vectors, tightness(reach_km), lanes])
        order, found = np.lexsort(draws), np.empty(len(lanes), np.int32)
        draws = np.ascontiguousarray(draws[:, order])
        fresh = np.asarray(np.diff(draws, prepend=np.nan).any(axis=0))
        found[order] = _around(self.centers, draws, fresh, np.array(allowed), uniform[order])
        return found

    def presence(self, vectors: Array, activity: Array, reach_km: Array) -> Array:
        """Groups' presence from 0 to 1, shape (district, column).

        It is x / (1 + x), where x is their expected encounters a month within about 50 km.
        ``vectors`` has the shape (3, group, column), and the others broadcast to (group, column).
        """
        peak = np.where(np.isnan(vectors[0]), 0.0, activity * (PRESENCE_RADIUS_KM / reach_km) ** 2)
        return _presence(self.centers, vectors, peak, tightness(reach_km) + np.zeros(peak.shape))


def tightness(reach_km: Array) -> Array:
    """The factor that turns one minus the cosine of an arc into (distance / reach) squared."""
    return 2 * (EARTH_RADIUS_KM / reach_km) ** 2


def closeness(cosine: Any, tight: float) -> Any:
    """1 / (1 + (distance / reach)^2)^2. As a density, half of it lies within the reach."""
    spread = 1.0 + (1.0 - cosine) * tight
    return 1.0 / (spread * spread)


_closeness = inlined(closeness)


@kernel
def _presence(centers: Array, vectors: Array, peak: Array, tight: Array) -> Array:
    districts, columns = centers.shape[1], peak.shape[1]
    out, strip = np.empty((districts, columns)), np.empty(WIDTH)
    for first in range(0, districts, WIDTH):
        left = districts - first
        xs, ys = load(centers, first, left), load(centers, districts + first, left)
        zs = load(centers, 2 * districts + first, left)
        for column in range(columns):
            total = xs * 0.0
            for group in range(len(peak)):
                if peak[group, column] > 0:
                    cosine = xs * vectors[0, group, column]
                    cosine = ys * vectors[1, group, column] + cosine
                    cosine = zs * vectors[2, group, column] + cosine
                    total += _closeness(cosine, tight[group, column]) * peak[group, column]
            store(strip, 0, WIDTH, total / (total + 1.0))
            for place in range(min(left, WIDTH)):
                out[first + place, column] = strip[place]
    return out


@kernel
def _around(centers: Array, draws: Array, fresh: Array, allowed: Array, uniform: Array) -> Array:
    """A draw that is not ``fresh`` has the chances of the one before."""
    found, sums = np.empty(len(uniform), np.int32), np.empty(centers.shape[1] + 1)
    sums[0] = 0.0
    for draw in range(len(uniform)):
        if fresh[draw]:
            x, y, z = draws[0, draw], draws[1, draw], draws[2, draw]
            tight, lane = draws[3, draw], int(draws[4, draw])
            for at in range(centers.shape[1]):
                cosine = x * centers[0, at] + y * centers[1, at] + z * centers[2, at]
                sums[at + 1] = sums[at] + _closeness(cosine, tight) * allowed[at, lane]
        found[draw] = picked(sums, 0, len(sums) - 1, uniform[draw]) if sums[-1] > 0 else -1
    return found


@inlined
def picked(sums: Array, low: int, high: int, uniform: float) -> int:
    """One of the items from ``low`` up to ``high``. Item i weighs ``sums[i + 1] - sums[i]``."""
    wanted = sums[low] + uniform * (sums[high] - sums[low])
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if sums[middle] < wanted else (low, middle)
    return low


@kernel
def _nearest(marks: Array, district: Array, vectors: Array, middles: Array, out: Array) -> None:
    """Search a band of latitudes about each point's mark in ``middles``."""
    xs, ys, zs = marks[0], marks[1], marks[2]
    for point in range(len(out)):
        x, y, z, width = vectors[0, point], vectors[1, point], vectors[2, point], 32
        # The band widens until nothing beyond it can be nearer.
        while out[point] < 0 and not np.isnan(x):
            low, high = max(middles[point] - width, 0), min(middles[point] + width, len(zs))
            best = _FARTHEST
            for mark in range(np.uint64(low), np.uint64(high)):
                gap = (xs[mark] - x) ** 2 + (ys[mark] - y) ** 2 + (zs[mark] - z) ** 2
                # Positive floats sort like their bits, and a minimum of integers vectorizes.
                bits = int(np.float64(gap).view(np.int64))
                best = min(best, bits & ~_MARK_BITS | int(np.int64(mark)))
            gap, width = np.int64(best).view(np.float64), 4 * width
            south, north = (zs[low] - z) ** 2, (zs[high - 1] - z) ** 2
            if (low == 0 or south > gap) and (high == len(zs) or north > gap):
                out[point] = district[best & _MARK_BITS]

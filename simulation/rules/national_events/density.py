"""The density of events over land: a mean of Matérn kernels, and its two samplers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import shapely
from numpy.typing import ArrayLike

from marchland.simulation.arrays import Array
from marchland.simulation.distance import EARTH_RADIUS_KM, unit_vectors
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.kernels.streams import Random, stream_key, uniform_at

Kernel = Literal["matern_1/2", "matern_3/2", "matern_5/2", "gaussian"]
#: Each kernel's a, b and c in :func:`scaled_distance` and :func:`kernel_height`.
SHAPES: dict[str, tuple[float, float, float]] = {
    "matern_1/2": (0.0, 0.0, 1.0),
    "matern_3/2": (1.0, 0.0, 3**0.5),
    "matern_5/2": (1.0, 1 / 3, 5**0.5),
    "gaussian": (0.0, 0.0, 0.0),
}
NAMES = {name: name.replace("matern_", "Matérn ").capitalize() for name in SHAPES}
MIN_LENGTH_KM, MAX_LENGTH_KM = 0.1, 2000.0
MAX_HELD_OUT = 1000
MAX_SAMPLES = 10_000_000
MAX_ROUNDS = 100
NEGLIGIBLE = 45.0  # A term this many factors of e below the nearest site's cannot change the sum.
CORNERS = np.array([(0, 0), (1, 1), (0, 1), (1, 0)])
NO_LAND = (
    "Almost none of the events' density lies on land. Check that the events and the districts "
    "are of one country, and that the water file holds only water."
)


@inlined
def scaled_distance(square: float, c: float) -> float:
    """The s of a kernel of length l, from (r / l)^2: c r / l, or r^2 / (2 l^2) for the Gaussian."""
    return c * np.sqrt(square) if c else square / 2


@inlined
def kernel_height(s: float, a: float, b: float, shift: float) -> float:
    """The Matérn kernel (1 + a s + b s^2) exp(-s), times exp(shift). Its mass is 2 pi l^2."""
    return (1 + s * (a + s * b)) * np.exp(shift - s)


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

    @property
    def inner_points(self) -> Array:
        """A (latitude, longitude) in each district, on its land if it has any."""
        shapes = np.where(shapely.is_empty(self.dry), self.districts, self.dry)
        return shapely.get_coordinates(shapely.point_on_surface(shapes))[:, ::-1]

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


class Plane:
    """An azimuthal equidistant map in kilometers, centered on some (latitude, longitude) pairs."""

    def __init__(self, places: Array) -> None:
        from pyproj import Proj  # Slow to import, and only fitting needs it.

        x, y, z = unit_vectors(places.T).mean(axis=1)
        latitude, longitude = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
        radius = 1000 * EARTH_RADIUS_KM
        self._project = Proj(proj="aeqd", lat_0=latitude, lon_0=longitude, R=radius, units="km")

    def flatten(self, places: Array) -> Array:
        """Kilometers east and north, from latitude and longitude. Both have the shape (n, 2)."""
        return np.column_stack(self._project(places[:, 1], places[:, 0]))

    def restore(self, points: Array) -> Array:
        """Latitude and longitude, from kilometers east and north."""
        return np.column_stack(self._project(points[:, 0], points[:, 1], inverse=True)[::-1])


@dataclass(frozen=True, kw_only=True, eq=False)
class Density:
    """Events per square kilometer, as a share of all events, before the land mask.

    Attributes
    ----------
    sites
        The distinct places of past events, in kilometers on ``plane``, shape (2, site).
    shares
        Each site's share of the events.
    land
        Where samples may fall; anywhere if None.
    """

    plane: Plane
    sites: Array
    shares: Array
    kernel: Kernel
    length_km: float
    land: Land | None

    @cached_property
    def terms(self) -> tuple[Array, Array, tuple[float, float, float], float]:
        """The density in the form that :func:`_log_density_at` takes."""
        return self.sites, self.shares, SHAPES[self.kernel], float(self.length_km)

    def at(self, places: ArrayLike) -> Array:
        """The density at each (latitude, longitude), which is zero off the land."""
        places = np.asarray(places, dtype=float)
        values, dry = np.zeros(len(places)), self.on_land(places)
        points = self.plane.flatten(places[dry])
        values[dry] = np.exp(_log_densities(self.terms, points, np.full(len(points), -1)))
        return values

    def on_land(self, places: Array) -> Array:
        """Which (latitude, longitude) pairs an event may fall on."""
        return np.full(len(places), True) if self.land is None else self.land.locate(places) >= 0

    def propose(self, count: int, seed: int, round: int = 0) -> Array:
        """Exact draws that ignore the land: a past event, a direction and a distance.

        In the plane, s follows a mixture of gamma distributions of shapes 2, 3 and 4.
        """
        random = Random(seed, "density", round, np.arange(count), 7)
        pick, turn, mixture, *waits = random.uniform("exact")
        site = np.searchsorted(np.cumsum(self.shares)[:-1], pick)
        a, b, c = SHAPES[self.kernel]
        if c:
            weights = np.cumsum([1, 2 * a, 6 * b])
            shape = 2 + np.searchsorted(weights, mixture * weights[-1])
            radius = -np.sum(np.log(waits), axis=0, where=np.arange(4)[:, None] < shape) / c
        else:
            radius = np.sqrt(-2 * np.log(waits[0]))
        offsets = self.length_km * radius * [np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)]
        return self.plane.restore((self.sites[:, site] + offsets).T)

    def sample(self, count: int, seed: int = 0) -> Array:
        """Independent places on land, as (latitude, longitude). One that misses is redrawn."""
        if not 0 < count <= MAX_SAMPLES:
            raise MarchlandError(f"Ask for 1 to {MAX_SAMPLES:,} places, not {count:,}.")
        kept = []
        for round in range(MAX_ROUNDS):
            places = self.propose(max(count, 100), seed, round)
            kept.append(places[self.on_land(places)])
            if sum(map(len, kept)) >= count:
                return np.concatenate(kept)[:count]
        raise MarchlandError(NO_LAND)

    def held_out_score(self) -> float:
        """The mean log density at events whose whole location was left out."""
        held = np.arange(0, len(self.shares), -(-len(self.shares) // MAX_HELD_OUT))
        values = _log_densities(self.terms, np.ascontiguousarray(self.sites.T[held]), held)
        return float(np.average(values - np.log1p(-self.shares[held]), weights=self.shares[held]))


def fit_density(
    places: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    land: Land | None = None,
    kernel: Kernel = "matern_3/2",
    length_km: float | None = None,
) -> Density:
    """Smooth the (latitude, longitude) of past events.

    Unless given, the length maximizes the likelihood of whole locations left out in turn. Leaving
    out single events would drive it to zero, since events repeat at the same coordinates.
    """
    check_kernel(kernel, length_km)
    places = np.asarray(places, dtype=float).reshape(-1, 2)
    if not len(places) or not np.all(np.abs(places) <= (90, 360)):
        raise MarchlandError("A density needs events, each with a latitude and a longitude.")
    distinct, site = np.unique(places, axis=0, return_inverse=True)
    totals = np.bincount(site, None if weights is None else np.asarray(weights, dtype=float))
    plane = Plane(distinct)
    density = Density(
        plane=plane,
        sites=np.ascontiguousarray(plane.flatten(distinct).T),
        shares=totals / totals.sum(),
        kernel=kernel,
        length_km=length_km or MAX_LENGTH_KM,
        land=land,
    )
    if length_km is not None:
        return density
    if len(distinct) < 2:
        raise MarchlandError("All events lie at one place, so give length_km: it cannot be fitted.")
    from scipy.optimize import minimize_scalar

    best = minimize_scalar(
        lambda log_length: -replace(density, length_km=np.exp(log_length)).held_out_score(),
        bounds=np.log([MIN_LENGTH_KM, MAX_LENGTH_KM]),
        options={"xatol": 1e-3},
    )
    return replace(density, length_km=float(np.exp(best.x)))


def check_kernel(name: str, length_km: float | None) -> None:
    """Refuse an unknown kernel or a length outside its range."""
    if name not in SHAPES:
        raise unknown("kernel", name, SHAPES)
    if length_km is not None and not MIN_LENGTH_KM <= length_km <= MAX_LENGTH_KM:
        raise MarchlandError(
            f"length_km must lie between {MIN_LENGTH_KM:g} and {MAX_LENGTH_KM:g}, not {length_km}."
        )


@kernel
def _log_density_at(terms: tuple, x: float, y: float, left_out: int, squares: Array) -> float:
    """The log density at one point, without one site (or -1). ``squares`` is scratch space."""
    sites, shares, (a, b, c), length = terms
    for site in range(len(shares)):
        squares[site] = ((sites[0, site] - x) ** 2 + (sites[1, site] - y) ** 2) * (1 / length**2)
    if left_out >= 0:
        squares[left_out] = np.inf
    least = np.inf
    for each in squares:
        least = min(least, each)
    # Terms are taken relative to the nearest site's, so that far from all sites none underflows.
    nearest = scaled_distance(least, c)
    reach = ((nearest + NEGLIGIBLE) / c) ** 2 if c else 2 * (nearest + NEGLIGIBLE)
    total = 0.0
    for site in range(len(shares)):
        if squares[site] <= reach:
            total += shares[site] * kernel_height(scaled_distance(squares[site], c), a, b, nearest)
    return np.log(total / (2 * np.pi * length**2)) - nearest


@kernel
def _log_densities(terms: tuple, points: Array, left_out: Array) -> Array:
    values, scratch = np.empty(len(points)), np.empty(len(terms[1]))
    for each in range(len(points)):
        x, y = points[each, 0], points[each, 1]
        values[each] = _log_density_at(terms, x, y, left_out[each], scratch)
    return values


def slice_sample(
    density: Density, count: int, *, thinning: int = 10, burn_in: int = 100, seed: int = 0
) -> Array:
    """Four chains of ``count`` places on land, as (latitude, longitude): shape (4, count, 2).

    This is the paper's sampler, with a shrinking rectangle (Neal, 2003, section 5.1). The chains
    start at the corners of the events' extent, which is also the rectangle's size, so that they
    can jump between modes. Places off the land are thrown away, which leaves the masked density.
    """
    if min(count, thinning) < 1 or not 0 <= burn_in <= MAX_SAMPLES - count * thinning:
        raise MarchlandError(
            "count and thinning must be 1 or more, and burn_in 0 or more, with at most "
            f"{MAX_SAMPLES:,} moves a chain."
        )
    low, extent = density.sites.min(axis=1), np.ptp(density.sites, axis=1)
    widths = np.maximum(extent, 10 * density.length_km)
    key = stream_key(seed, "density", "slice")
    chains = []
    for chain, corner in enumerate(CORNERS):
        point, moves, places = low + corner * extent, burn_in, np.empty((0, 2))
        _walk(density.terms, widths, point, key, chain, 0, burn_in, np.empty((1, 2)))
        while len(places) < count:
            if moves > burn_in + MAX_ROUNDS * count * thinning:
                raise MarchlandError(NO_LAND)
            points = np.empty((max(count - len(places), 10), 2))
            _walk(density.terms, widths, point, key, chain, moves, thinning, points)
            moves += thinning * len(points)
            visited = density.plane.restore(points)
            places = np.concatenate([places, visited[density.on_land(visited)]])
        chains.append(places[:count])
    return np.array(chains)


@kernel
def _walk(
    terms: tuple, widths: Array, point: Array, key: int, chain: int, move: int, by: int, out: Array
) -> None:
    """Move ``point`` on from move number ``move``, and record it after every ``by`` moves."""
    scratch, sides, trial = np.empty(len(terms[1])), np.empty((2, 2)), np.empty(2)
    height = _log_density_at(terms, point[0], point[1], -1, scratch)
    for row in range(len(out)):
        for step in range(move + row * by, move + (row + 1) * by):
            level = height + np.log(uniform_at(key, step, chain, 2, 0))
            for axis in range(2):
                sides[axis, 0] = point[axis] - widths[axis] * uniform_at(key, step, chain, axis, 0)
                sides[axis, 1] = sides[axis, 0] + widths[axis]
            height, tries = -np.inf, 0
            while height < level:
                tries += 1
                for axis in range(2):
                    share = uniform_at(key, step, chain, axis, tries)
                    trial[axis] = sides[axis, 0] + share * (sides[axis, 1] - sides[axis, 0])
                    sides[axis, int(trial[axis] > point[axis])] = trial[axis]
                height = _log_density_at(terms, trial[0], trial[1], -1, scratch)
            point[0], point[1] = trial[0], trial[1]
        out[row, 0], out[row, 1] = point[0], point[1]

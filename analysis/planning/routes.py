"""How far each site is from each district: in straight lines, or by the user's travel times."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import shapely
from scipy.sparse import csgraph, csr_array
from scipy.spatial.distance import cdist

from marchland.analysis.planning.sites import amounts
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.geography.names import NOT_FOUND, Gazetteer, fold
from marchland.scenarios.readers.table import Tabular, column, read_table
from marchland.simulation.arrays import Array
from marchland.simulation.distance import EARTH_RADIUS_KM, unit_vectors
from marchland.simulation.errors import MarchlandError

FROM, TO = ("from", "origin", "source"), ("to", "destination", "target")
TIME = ("hours", "minutes", "km", "time", "travel_time", "duration", "distance")
MAX_PAIRS = 100_000_000
BORDER_GAP = 0.1  # Degrees. Countries' files seldom meet exactly.


@dataclass(frozen=True, kw_only=True, eq=False)
class Routes:
    """Distances or travel times, worked out for a few sites at a time.

    Attributes
    ----------
    cost
        Gives those of some sites, shape (site, district). No route is infinity.
    longest
        No route is longer.
    """

    cost: Callable[[Array], Array]
    unit: str
    longest: float


@dataclass(frozen=True, eq=False)
class Crossings:
    """Which national borders supplies may cross."""

    districts: Districts

    @cached_property
    def names(self) -> list[str]:
        """The countries."""
        return sorted(set(self.districts.countries or [""]))

    @cached_property
    def country(self) -> Array:
        """Each district's place among ``names``."""
        return np.searchsorted(
            self.names, self.districts.countries or [""] * len(self.districts.world)
        )

    @cached_property
    def open(self) -> Array:
        """For each pair of countries, whether supplies may go straight from one to the other."""
        passable = np.ones((len(self.names),) * 2, dtype=bool)
        for pair in self.districts.closed:
            one, other = map(self.names.index, pair)
            passable[one, other] = passable[other, one] = False
        return passable

    def open_to_lines(self) -> Array:
        """The same for straight lines. Once any border is closed, the countries must also meet.

        A line between others may well cross a closed border on its way.
        """
        if not self.districts.closed or (shapes := self.districts.shapes) is None:
            return self.open
        near = shapely.STRtree(shapes).query(shapes, "dwithin", BORDER_GAP)
        meet = np.zeros_like(self.open)
        meet[tuple(self.country[near])] = True
        return self.open & meet


def straight_lines(sites: pd.DataFrame, crossings: Crossings) -> Routes:
    """Kilometers along the surface from each site to each district's center."""
    world, country = crossings.districts.world, crossings.country
    if world.centers is None:
        raise MarchlandError("These districts have no coordinates. Give a table with --travel.")
    # On a sphere of diameter 1, a chord is the sine of half its angle.
    starts = unit_vectors(sites[["latitude", "longitude"]].to_numpy().T).T / 2
    ends, home = unit_vectors(world.centers.T).T / 2, country[sites["position"]]
    barrier = np.where(crossings.open_to_lines(), 0, np.inf)[:, country]

    def cost(rows: Array) -> Array:
        km = 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(cdist(starts[rows], ends), 1))
        return km + barrier[home[rows]] if crossings.districts.closed else km

    width = np.linalg.norm(np.ptp(np.r_[starts, ends], axis=0))
    return Routes(cost=cost, unit="km", longest=max(np.pi * EARTH_RADIUS_KM * width, 1))


def read_travel(source: Tabular, sites: pd.DataFrame, crossings: Crossings) -> Routes:
    """Routes from a table. Its links across closed borders are left out.

    A pair that is not listed takes the quickest chain of listed links, in either direction.
    """
    world = crossings.districts.world
    table = read_table(source, expect=(*FROM, *TO, *TIME))
    times = column(table, *TIME)
    gazetteer = Gazetteer(world)
    # A site that the table names has a node of its own; any other stands in its district.
    own = {
        fold(name): position
        for name, position in zip(sites["site"], sites["position"], strict=True)
        if not gazetteer.candidates(name)
    }
    nodes = {name: len(world) + index for index, name in enumerate(own)}
    start, end = (
        np.array(gazetteer.find_all(column(table, *names), nodes)) for names in (FROM, TO)
    )
    size = len(world) + len(nodes)
    if len(sites) * size > MAX_PAIRS:
        raise MarchlandError(
            f"{len(sites):,} sites by {size:,} places is too many for a travel table. "
            f"List at most {MAX_PAIRS // size:,} sites with --candidates."
        )
    country = crossings.country[[*range(len(world)), *own.values()]]
    links = pd.Series(amounts(times, None), [start, end])
    links = links[crossings.open[country[start], country[end]]]
    links = links.dropna().groupby(level=[0, 1]).min()
    start, end = (links.index.get_level_values(level).to_numpy() for level in (0, 1))
    graph = csr_array((links.to_numpy(), (start, end)), (size, size))
    named = np.array([nodes.get(fold(name), NOT_FOUND) for name in sites["site"]])
    origins = np.where(np.isin(named, np.append(start, end)), named, sites["position"])
    cost = csgraph.dijkstra(graph, directed=False, indices=origins)
    for given, one_way in ((graph.T.tocsr(), end), (graph, start)):
        for row in np.flatnonzero(np.isin(origins, one_way)):
            span = slice(*given.indptr[origins[row] : origins[row] + 2])
            cost[row, given.indices[span]] = given.data[span]
    unit = fold(str(times.name))
    return Routes(
        cost=lambda rows: cost[rows, : len(world)],
        unit=unit if unit in TIME[:3] else "units of the travel table",
        longest=cost.max(where=np.isfinite(cost), initial=1.0),
    )

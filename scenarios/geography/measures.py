"""Measures of a network of districts, for tuning a generator or comparing it with real borders."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csgraph, csr_array

from marchland.scenarios.data.receipt import counted
from marchland.simulation.world import BORDERS, World

PATH_BUDGET = 20_000_000  # Starting districts times links.


@dataclass(frozen=True, kw_only=True)
class SpaceMeasures:
    """A network's measures. Link weights play no part.

    Attributes
    ----------
    degrees
        How many districts have each number of neighbors.
    clustering
        The share of a district's pairs of neighbors that are linked, averaged over districts.
    mean_path, diameter
        The mean and the longest of shortest paths, in links, between districts that have one.
    exact
        False if paths were measured from a sample of districts. The diameter is then a lower bound.
    """

    districts: int
    links: int
    degrees: dict[int, int]
    clustering: float
    components: int
    mean_path: float
    diameter: int
    exact: bool
    planar: bool

    def facts(self) -> dict[str, str]:
        """The measures in words."""
        mean, about = 2 * self.links / self.districts, ("", "") if self.exact else ("about ", "≥ ")
        paths = (
            f"{about[0]}{self.mean_path:.2f} links on average, {about[1]}{self.diameter} at most"
        )
        return {
            "Network": f"{counted(self.districts, 'district')} and {counted(self.links, 'link')}, "
            f"{'planar' if self.planar else 'not planar'}, in {self.components:,} "
            f"{'piece' if self.components == 1 else 'pieces'}",
            "Neighbors": f"{mean:.2f} on average, from {min(self.degrees)} to {max(self.degrees)}",
            "Clustering": f"{self.clustering:.3f}",
            "Shortest paths": paths if self.links else "none",
        }


def space_measures(world: World, layer: str = BORDERS) -> SpaceMeasures:
    """Measure one of a world's networks.

    Parameters
    ----------
    world
        Real or generated districts.
    layer
        The network's name.

    Returns
    -------
    SpaceMeasures
        Its degrees, clustering, components and shortest paths, and whether it is planar.

    Examples
    --------
    >>> world, _ = marchland.generate_space("planar_small_world", rounds=2)
    >>> marchland.space_measures(world).diameter
    3
    """
    import networkx as nx

    borders, size = world.layer(layer), len(world)
    pairs, degree = borders.links()[0], borders.degree
    linked = csr_array(
        (np.ones(len(borders.neighbor)), borders.neighbor, borders.start), (size,) * 2
    )
    graph = nx.Graph()
    graph.add_edges_from(pairs.tolist())
    count = min(size, max(PATH_BUDGET // max(len(pairs), 1), 20))
    total = reached = diameter = 0.0
    for sources in np.array_split(
        np.random.default_rng(0).permutation(size)[:count], -(-count // 32)
    ):
        lengths = csgraph.dijkstra(linked, indices=sources, unweighted=True)
        lengths = lengths[np.isfinite(lengths) & (lengths > 0)]
        total, reached = total + lengths.sum(), reached + len(lengths)
        diameter = max(diameter, lengths.max(initial=0))
    return SpaceMeasures(
        districts=size,
        links=len(pairs),
        degrees={number: n for number, n in enumerate(np.bincount(degree).tolist()) if n},
        clustering=sum(
            2 * triangles / max(degree[node] * (degree[node] - 1), 1)
            for node, triangles in nx.triangles(graph).items()
        )
        / size,
        components=int(csgraph.connected_components(linked)[0]),
        mean_path=float(total / reached) if reached else np.nan,
        diameter=int(diameter),
        exact=count == size,
        planar=nx.is_planar(graph),
    )

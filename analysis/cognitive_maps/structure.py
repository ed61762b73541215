"""What a map's wiring says before it is run: central concepts, drivers and feedback loops."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import prod

import networkx as nx
import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path

from marchland.simulation.arrays import Array
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap

MAX_LOOPS = 2000
MAX_LOOP_LENGTH = 20
PATH_BUDGET = 1_000_000  # Starting concepts times links.
MAX_SEARCHED_LINKS = 10_000
KINDS = ("isolated", "driver", "receiver", "ordinary")


@dataclass(frozen=True)
class Structure:
    """A map's measures. Degrees, kinds, density and complexity are as in Mental Modeler.

    Attributes
    ----------
    concepts
        By falling ``centrality``, the sum of ``indegree`` and ``outdegree``, which add up the sizes
        of weights. ``betweenness`` counts shortest paths in links, from a sample of concepts in a
        very large map. ``reach`` is how many concepts lie downstream, and ``loops`` how many listed
        loops pass through.
    loops
        Strongest first. ``strength`` is the product of the weights, and its sign gives ``kind``.
    measures
        Of the whole map. ``complexity`` is receivers over drivers.
    longest
        None if every loop is listed. Otherwise there are too many, and only those of up to this
        length are.
    """

    concepts: pd.DataFrame
    loops: pd.DataFrame
    measures: dict[str, float]
    longest: int | None


def structure(concept_map: ConceptMap) -> Structure:
    """Measure a map. Over 10,000 links, paths and loops are not searched and come out empty."""
    names, weights = concept_map.concepts, concept_map.weights
    indegree, outdegree = np.abs(weights).sum(axis=0), np.abs(weights).sum(axis=1)
    kinds = np.array(KINDS)[2 * concept_map.linked.any(axis=0) + concept_map.linked.any(axis=1)]
    concepts = pd.DataFrame(
        {
            "concept": names,
            "kind": kinds,
            "indegree": indegree,
            "outdegree": outdegree,
            "centrality": indegree + outdegree,
            **dict.fromkeys(("betweenness", "reach", "loops"), np.nan),
        }
    )
    cycles: list[list[int]] = []
    longest: int | None = 0
    if np.count_nonzero(weights) <= MAX_SEARCHED_LINKS:
        graph = nx.from_numpy_array(weights, create_using=nx.DiGraph)
        distance = shortest_path(csr_array(weights != 0), unweighted=True)
        cycles, longest = _cycles(graph, distance)
        sample = PATH_BUDGET // max(graph.size(), 1)
        between = nx.betweenness_centrality(graph, sample if sample < len(names) else None, seed=0)
        concepts["betweenness"] = list(between.values())
        concepts["reach"] = np.isfinite(distance).sum(axis=1) - 1
        concepts["loops"] = np.bincount([n for each in cycles for n in each], minlength=len(names))
    rows = []
    for cycle in cycles:
        first = cycle.index(min(cycle))
        path = cycle[first:] + cycle[: first + 1]
        links = weights[path[:-1], path[1:]].tolist()
        kind = "balancing" if sum(weight < 0 for weight in links) % 2 else "reinforcing"
        rows.append((" → ".join(names[n] for n in path), len(cycle), kind, prod(links)))
    rows.sort(key=lambda row: (-abs(row[3]), row[0]))
    return Structure(
        concepts.sort_values("centrality", ascending=False, kind="stable", ignore_index=True),
        pd.DataFrame(rows, columns=["loop", "length", "kind", "strength"]),
        _measures(int(concept_map.linked.sum()), kinds.tolist()),
        longest,
    )


def _cycles(graph: nx.DiGraph, distance: Array) -> tuple[list[list[int]], int | None]:
    found = list(islice(nx.simple_cycles(graph), MAX_LOOPS + 1))
    if len(found) <= MAX_LOOPS:
        return found, None

    def closed(path: list[int], left: int) -> Iterator[list[int]]:
        """Loops that go on from ``path`` by exactly ``left`` links, through later concepts."""
        for node in graph[path[-1]]:
            if left == 1 and node == path[0]:
                yield path
            elif node > path[0] and distance[node, path[0]] < left and node not in path:
                yield from closed([*path, node], left - 1)

    # NetworkX's own search by length is far slower, as it does not prune by the way home.
    found = []
    for length in range(1, MAX_LOOP_LENGTH + 1):
        loops = (loop for start in graph for loop in closed([start], length))
        more = list(islice(loops, MAX_LOOPS + 1))
        if len(found) + len(more) > MAX_LOOPS:
            return found, length - 1
        found += more
    return found, MAX_LOOP_LENGTH


def _measures(links: int, kinds: list[str]) -> dict[str, float]:
    count, drivers, receivers = len(kinds), kinds.count("driver"), kinds.count("receiver")
    return {
        "concepts": count,
        "links": links,
        "density": links / (count * (count - 1)) if count > 1 else np.nan,
        "links_per_concept": links / count,
        "drivers": drivers,
        "receivers": receivers,
        "ordinary": kinds.count("ordinary"),
        "complexity": receivers / drivers if drivers else np.nan,
    }

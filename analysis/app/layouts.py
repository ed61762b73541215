"""Places for a cognitive map's concepts, as x and y between 0 and 1."""

from functools import lru_cache
from typing import Literal

import numpy as np

from marchland.simulation.arrays import Array, frozen
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap

Layout = Literal["flow", "circle", "spring"]
MOVES = 500
# What a link costs, beside its length in half boxes.
THROUGH_A_BOX, TOO_SHORT, CROSSING, BACKWARD = 20.0, 12.0, 3.0, 3.0


def arranged(concept_map: ConceptMap, layout: Layout) -> Array:
    """The places in one of the editor's layouts, shape (concept, 2)."""
    count = len(concept_map.concepts)
    if layout == "flow":
        rows, columns = (5, 5) if count <= 12 else (7, 6) if count <= 28 else (9, 8)
        return _flow(_ends(concept_map), count, (rows, columns), (15.0, 17.0), axis=0)
    if layout == "circle":
        angle = 2 * np.pi * np.arange(count) / count
        return 0.5 + 0.5 * np.column_stack([np.sin(angle), -np.cos(angle)])
    import networkx as nx

    graph = nx.from_numpy_array(concept_map.linked | concept_map.linked.T)
    return _stretched(np.array(list(nx.spring_layout(graph, seed=1, iterations=200).values())))


def column(concept_map: ConceptMap) -> tuple[Array, int]:
    """The places in a narrow panel, with causes above their effects, and how many rows it has."""
    count = len(concept_map.concepts)
    rows = max(2, round(0.62 * count + 1))
    return _flow(_ends(concept_map), count, (rows, 3), (4.0, 2.8 * (rows - 1)), axis=1), rows


def _ends(concept_map: ConceptMap) -> tuple[tuple[int, int], ...]:
    return tuple((a, b) for a, b in np.argwhere(concept_map.linked).tolist() if a != b)


@lru_cache(maxsize=64)
def _flow(
    links: tuple[tuple[int, int], ...],
    count: int,
    grid: tuple[int, int],
    size: tuple[float, float],
    axis: int,
) -> Array:
    """Anneal concepts over staggered rows, for short links along ``axis`` that hide nothing."""
    rows, columns = grid
    cells = np.array(
        [
            ((place + row % 2 / 2) / (columns - 1) * size[0], row / (rows - 1) * size[1])
            for row in range(rows)
            for place in range(columns - row % 2)
        ]
    )
    points = cells @ [1, 1j]
    ends, random = np.array(links, dtype=int).reshape(-1, 2), np.random.RandomState(0)
    where = random.permutation(len(points))[:count]
    for heat in np.geomspace(10, 0.5, max(12, min(60, MOVES // count))):
        for concept in range(count):
            own = (ends == concept).any(axis=1)
            boxes = np.delete(points[where], concept)
            others = points[where[ends[~own]]].T
            # The concept's links as they would run from each cell, shape (cell, link).
            start, end = (
                np.where(side == concept, points[:, None], points[where[side]])
                for side in ends[own].T
            )
            along = end - start
            cost = (np.abs(along) + BACKWARD * ((along.real, along.imag)[axis] <= 0)).sum(axis=1)
            cost += TOO_SHORT * (np.abs(along) < 2.5).sum(axis=1)
            start, end = start[..., None], end[..., None]
            cost += THROUGH_A_BOX * _touches(start, end, boxes).sum(axis=(1, 2))
            cost += THROUGH_A_BOX * _touches(others[0], others[1], points[:, None]).sum(axis=1)
            crossed = _parts(start, end, others[0], others[1])
            cost += CROSSING * (crossed & _parts(others[0], others[1], start, end)).sum(axis=(1, 2))
            cost[np.delete(where, concept)] = np.inf
            where[concept] = np.argmin(cost - heat * random.gumbel(size=len(cost)))
    return frozen(_stretched(cells[where]))


def _touches(start: Array, end: Array, point: Array) -> Array:
    """Whether a link passes over a box that is at neither end. Points are complex numbers."""
    seen = (point - start) / np.where(end == start, 1, end - start)
    return (seen.real > 0.01) & (seen.real < 0.99) & (np.abs(seen.imag * (end - start)) < 1.15)


def _parts(start: Array, end: Array, one: Array, other: Array) -> Array:
    """Whether two points lie on opposite sides of a link's line."""
    turn = np.conj(end - start)
    return ((one - start) * turn).imag * ((other - start) * turn).imag < -1e-9


def _stretched(places: Array) -> Array:
    span = np.ptp(places, axis=0)
    return np.where(span > 0, (places - places.min(axis=0)) / np.where(span > 0, span, 1), 0.5)

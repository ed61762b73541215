"""Places for a cognitive map's concepts, as x and y between 0 and 1."""

from typing import Literal

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap

Layout = Literal["layers", "circle", "spring"]
CANVAS_COLUMNS = 6


def arranged(concept_map: ConceptMap, layout: Layout) -> Array:
    """The places in one of the editor's layouts, shape (concept, 2)."""
    count = len(concept_map.concepts)
    if layout == "layers":
        return layered(concept_map, CANVAS_COLUMNS)
    if layout == "circle":
        angle = 2 * np.pi * np.arange(count) / count
        return 0.5 + 0.5 * np.column_stack([np.sin(angle), -np.cos(angle)])
    import networkx as nx

    graph = nx.from_numpy_array(concept_map.linked | concept_map.linked.T)
    places = np.array(list(nx.spring_layout(graph, seed=1, iterations=200).values()))
    span = np.ptp(places, axis=0)
    return np.where(span > 0, (places - places.min(axis=0)) / np.where(span > 0, span, 1), 0.5)


def layered(concept_map: ConceptMap, columns: int) -> Array:
    """Causes above their effects, with at most ``columns`` in a row, shape (concept, 2)."""
    linked, size = concept_map.linked, np.abs(concept_map.weights) + 1e-9 * concept_map.linked
    left = np.ones(len(linked), dtype=bool)
    rows: list[list[int]] = []
    depth = np.zeros(len(linked), dtype=int)
    while left.any():
        # A loop is broken at the concept that depends least on those not yet placed.
        waiting = size[left].sum(axis=0) / (size.sum(axis=0) + 1e-12)
        concept = int(np.where(left, waiting, np.inf).argmin())
        row = int(depth[linked[:, concept] & ~left].max(initial=-1)) + 1
        while row < len(rows) and len(rows[row]) == columns:
            row += 1
        rows += [[]] if row == len(rows) else []
        rows[row].append(concept)
        depth[concept], left[concept] = row, False
    x = np.full(len(linked), 0.5)
    joined = linked | linked.T
    for _ in range(4):
        for number, members in enumerate(rows):
            members.sort(key=lambda each: x[joined[each]].sum() / max(joined[each].sum(), 1))
            spread = (np.arange(len(members)) - (len(members) - 1) / 2) / (columns - 1)
            # Short rows lean left and right in turn, so that a chain does not hide its links.
            room = 0.5 - spread.max()
            x[members] = 0.5 + spread + min(room, 0.25) * (-1) ** number * (len(members) == 1)
    return np.column_stack([x, depth / (len(rows) - 1) if len(rows) > 1 else depth + 0.5])

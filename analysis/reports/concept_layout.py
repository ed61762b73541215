"""Where the boxes of a cognitive map stand, and how a page shows the map."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from marchland.analysis.reports.page import Page
from marchland.analysis.reports.wording import signed, spoken, titled
from marchland.scenarios.data.receipt import listed
from marchland.simulation.arrays import Array
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap

Layout = Literal["flow", "circle", "spring"]
STARTS, QUICK_CELLS = 40, 30  # A try costs about the cube of the cells, so large maps get fewer.
# What a link costs, beside its length in half boxes.
TOO_SHORT, BACKWARD = 12.0, 6.0
DRAWN_CONCEPTS, WORDED_LINKS = 24, 150


def add_concepts(page: Page, concept_map: ConceptMap) -> None:
    """Say what raises and lowers each concept, beside a drawing if the map is small enough."""
    links = sorted(concept_map.links(), key=lambda link: -abs(link[2]))
    if len(links) > WORDED_LINKS:
        page.text(f"Only the {WORDED_LINKS} strongest of {len(links):,} links are listed.")
    sentences = [_pushes(target, links[:WORDED_LINKS]) for target in concept_map.concepts]
    if len(concept_map.concepts) > DRAWN_CONCEPTS:
        page.bullets(filter(None, sentences))
    else:
        caption = "A solid arrow raises and a dashed one lowers. A thicker one is stronger."
        page.concepts(caption, column(concept_map), filter(None, sentences))


def _pushes(target: str, links: Sequence[tuple[str, str, float]]) -> str:
    """What raises and lowers a concept; empty if nothing does."""
    parts = []
    for verb, sign in (("rises", 1), ("falls", -1)):
        sources = [
            f"{spoken(source)} ({signed(weight)})"
            for source, end, weight in links
            if end == target and sign * weight > 0
        ]
        parts += [f"{verb} with {listed(sources, len(sources))}"] if sources else []
    return f"{titled(target)} {', and '.join(parts)}." if parts else ""


def arranged(concept_map: ConceptMap, style: Layout) -> Array:
    """Positions from 0 to 1 in one of the editor's layouts, shape (concept, 2)."""
    count = len(concept_map.concepts)
    if style == "flow":
        grid = (5, 5) if count <= 12 else (7, 6) if count <= 28 else (9, 8)
        return _flow(_ends(concept_map), count, grid, (15.0, 17.0), axis=0)
    import networkx as nx

    graph = nx.from_numpy_array(concept_map.linked | concept_map.linked.T)
    found = nx.circular_layout(graph) if style == "circle" else nx.spring_layout(graph, seed=1)
    return stretched(np.array(list(found.values())).round(6))


def column(concept_map: ConceptMap) -> dict[str, Any]:
    """A map laid out for a narrow panel, with causes above their effects."""
    count = len(concept_map.concepts)
    rows = max(2, round(0.62 * count + 1))
    positions = _flow(_ends(concept_map), count, (rows, 3), (4.0, 2.8 * (rows - 1)), axis=1)
    links = concept_map.links()
    return {"concepts": concept_map.concepts, "links": links, "positions": positions, "rows": rows}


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
    """Assign concepts to the cells of staggered rows, for short links that run along ``axis``."""
    from scipy.optimize import quadratic_assignment

    rows, columns = grid
    cells = np.array(
        [
            ((cell + row % 2 / 2) / (columns - 1) * size[0], row / (rows - 1) * size[1])
            for row in range(rows)
            for cell in range(columns - row % 2)
        ]
    )
    along = cells[None] - cells[:, None]
    length = np.linalg.norm(along, axis=-1)
    cost = length + BACKWARD * (along[..., axis] <= 0) + TOO_SHORT * (length < 2.5)
    linked = np.zeros_like(cost)
    linked[*np.array(links, dtype=int).reshape(-1, 2).T] = 1
    options = {"P0": "randomized", "rng": np.random.default_rng(0)}
    starts = max(3, round(STARTS * min(1, QUICK_CELLS / len(cells)) ** 3))
    tries = (quadratic_assignment(linked, cost, options=options) for _ in range(starts))
    return stretched(cells[min(tries, key=lambda found: found.fun).col_ind[:count]])


def stretched(points: Array) -> Array:
    """Points scaled to run from 0 to 1 along each axis."""
    span = np.ptp(points, axis=0)
    return np.where(span > 0, (points - points.min(axis=0)) / np.where(span > 0, span, 1), 0.5)

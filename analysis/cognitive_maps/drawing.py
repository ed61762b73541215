"""A picture of a map: concepts on a circle, or a table of colors when there are many."""

from textwrap import fill, shorten

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import depth_first_order

from marchland.analysis.reports.figures import COLORS, DIVERGING, GRAY, panels
from marchland.analysis.reports.page import Page, spoken
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap

MAX_ARROWS = 150
MAX_ON_CIRCLE = 50
MAX_LABELS = 60


def label(name: str, width: int = 40) -> str:
    """A concept's name, short enough for a figure."""
    words = spoken(name)
    return words if len(words) <= width else shorten(words, width, placeholder="") + "…"


def add_map(page: Page, concept_map: ConceptMap) -> None:
    """Add a figure of the concepts and their links."""
    count = len(concept_map.concepts)
    if count <= MAX_ON_CIRCLE and concept_map.linked.sum() <= MAX_ARROWS:
        caption = (
            "The map. Solid orange arrows raise a concept and dashed blue ones lower it; stronger "
            "links are thicker. Hollow dots are drivers, which nothing points to."
        )
        with panels(page, caption, height=4.2 if count <= 12 else 7.0) as (axes,):
            _circle(axes, concept_map)
        return
    caption = "The weights, with a row for each source and a column for each target."
    with panels(page, caption, height=7.5) as (axes,):
        image = axes.imshow(concept_map.weights, cmap=DIVERGING, vmin=-1, vmax=1)
        axes.figure.colorbar(image, ax=axes, shrink=0.5)
        if count <= MAX_LABELS:
            names = [label(name) for name in concept_map.concepts]
            axes.set_xticks(range(count), names, rotation=90, fontsize=7)
            axes.set_yticks(range(count), names, fontsize=7)


def _circle(axes: Axes, concept_map: ConceptMap) -> None:
    names, count = concept_map.concepts, len(concept_map.concepts)
    # A depth-first walk puts linked concepts side by side, so that fewer arrows cross.
    graph = csr_array(concept_map.linked)
    walks = (depth_first_order(graph, start, directed=False)[0] for start in range(count))
    order = list(dict.fromkeys(np.concatenate(list(walks))))
    angle = np.pi / 2 - 2 * np.pi * np.argsort(order) / count
    points = np.column_stack([np.cos(angle), np.sin(angle)])
    for source, target in np.argwhere(concept_map.linked):
        weight = concept_map.weights[source, target]
        color = COLORS[1] if weight > 0 else COLORS[0] if weight < 0 else GRAY
        start, end = points[source], points[target]
        # Arrows bow toward the center, the two ways round by different amounts.
        clockwise = start[0] * end[1] < start[1] * end[0]
        bend = (0.2 if clockwise else -0.35) * (2.3 - np.linalg.norm(end - start))
        if source == target:
            side = 0.07 * np.array([-start[1], start[0]])
            start, end, bend = 0.97 * start - side, 0.97 * start + side, -1.5
        arrow = FancyArrowPatch(
            tuple(start),
            tuple(end),
            arrowstyle="-|>",
            connectionstyle=f"arc3,rad={bend}",
            mutation_scale=12,
            shrinkA=6 * (source != target),
            shrinkB=6 * (source != target),
            color=color,
            alpha=0.8,
            linewidth=0.4 + 2 * abs(weight),
            linestyle="-" if weight > 0 else "--",
        )
        axes.add_patch(arrow)
    faces = ["white" if name in concept_map.drivers else GRAY for name in names]
    axes.scatter(points[:, 0], points[:, 1], s=60, c=faces, edgecolors=GRAY, zorder=3)
    for name, (x, y), turn in zip(names, points, np.degrees(angle), strict=True):
        left, spokes = x < -1e-9, count > 12
        axes.text(
            1.08 * x,
            1.08 * y,
            fill(label(name), 18 if spokes and count <= 30 else 40),
            ha="center" if abs(x) < 0.1 and not spokes else "right" if left else "left",
            va="center" if spokes or abs(y) < 0.5 else "bottom" if y > 0 else "top",
            rotation=(turn + 180 * left) * spokes,
            rotation_mode="anchor",
            fontsize=8.5,
        )
    axes.set(xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), aspect="equal")
    axes.set_axis_off()

"""The part of a run's report that shows armed groups moving between districts."""

from collections import Counter

import numpy as np
import pandas as pd
from matplotlib.patches import FancyArrowPatch

from marchland.analysis.reports.disclosure import Disclosure
from marchland.analysis.reports.figures import COLORS, panels
from marchland.analysis.reports.maps import DistrictMap
from marchland.analysis.reports.page import Page
from marchland.analysis.runs.summary import RunSummary
from marchland.scenarios.scenario import Scenario

DRAWN_GROUPS = 7
DRAWN_MOVES = 12
LISTED_GROUPS = 15
MARKERS = "osD^vPX"


def add_movement(
    page: Page,
    scenario: Scenario,
    summary: RunSummary,
    atlas: DistrictMap,
    *,
    show_groups: bool = False,
) -> None:
    """List the groups that are most active at the start, and map those that may be placed."""
    count = len(scenario.setup.groups)
    if not count:
        return
    disclosure = Disclosure.of(scenario, show_groups)
    changes: Counter[int] = Counter()
    for (group, _, _), times in summary.moves.items():
        changes[group] += times
    activity = scenario.engine().state.get("group_activity", np.zeros(count)).ravel()
    order = sorted(disclosure.named, key=lambda group: (-activity[group], -changes[group]))
    names = {group: disclosure.named[group] for group in order[:LISTED_GROUPS]}
    page.heading("Armed groups")
    if disclosure.note:
        page.text(disclosure.note)
    cut = f"The {len(names)} most active of {len(order)}." if len(names) < len(order) else ""
    if disclosure.placed:
        _map_moves(page, names, summary, atlas)
        table = _moves_table(names, changes, summary, (*scenario.setup.world.names, "dormant"))
        page.table(table, cut, {"Moves per run": ".1f", "Share of runs": ".0%"})
    elif names:
        page.table(pd.DataFrame({"Organized groups in the simulation": list(names.values())}), cut)


def _map_moves(page: Page, names: dict[int, str], summary: RunSummary, atlas: DistrictMap) -> None:
    page.text(
        "A group's location is projected from where it and its opponents have fought. It is the "
        "middle of the group's recent activity, not a known position."
    )
    caption = (
        "The most active groups, in the baseline. Markers show where each starts, and arrows its "
        "commonest moves between districts; a thicker arrow is taken in more runs."
    )
    with panels(page, caption, height=5.2) as (axes,):
        atlas.backdrop(axes)
        drawn = [group for group in names if summary.starts[group] >= 0][:DRAWN_GROUPS]
        for group, color, marker in zip(drawn, COLORS, MARKERS, strict=False):
            moves = [(key[1:], n) for key, n in summary.moves.most_common() if key[0] == group]
            for (source, target), times in moves[:DRAWN_MOVES]:
                arrow = FancyArrowPatch(
                    tuple(atlas.points[source]),
                    tuple(atlas.points[target]),
                    arrowstyle="-|>",
                    connectionstyle="arc3,rad=0.25",
                    mutation_scale=7,
                    linewidth=0.4 + 2 * min(times / summary.replicates, 1),
                    color=color,
                )
                axes.add_patch(arrow)
            x, y = atlas.points[summary.starts[group]]
            label = names[group][:45]
            axes.scatter(
                x, y, s=45, c=color, marker=marker, edgecolors="white", label=label, zorder=3
            )
        if drawn:
            axes.figure.legend(loc="outside lower center", ncols=3, fontsize=8)


def _moves_table(
    names: dict[int, str], changes: Counter[int], summary: RunSummary, places: tuple[str, ...]
) -> pd.DataFrame:
    rows = []
    for group in names:
        (_, end), times = next(each for each in summary.ends.most_common() if each[0][0] == group)
        rows.append(
            {
                "Group": names[group],
                "Starts in": places[summary.starts[group]],
                "Moves per run": changes[group] / summary.replicates,
                "Most often ends in": places[end],
                "Share of runs": times / summary.replicates,
            }
        )
    return pd.DataFrame(rows)

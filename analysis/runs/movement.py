"""The part of a run's report that shows armed groups moving between districts."""

from collections import Counter

import numpy as np
import pandas as pd

from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import COLORS, Map, Markers
from marchland.analysis.runs.result import RunResult
from marchland.analysis.runs.summary import RunSummary

DRAWN_GROUPS = 7
DRAWN_MOVES = 12
LISTED_GROUPS = 15


def add_movement(page: Page, result: RunResult) -> None:
    """List the groups that are most active at the start, and map those that may be placed."""
    scenario, summary, disclosure = result.scenario, result.summary, result.disclosure
    count = len(scenario.setup.groups)
    if not count or "groups" in scenario.engine().kinds:
        return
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
        _map_moves(page, names, summary)
        table = _moves_table(names, changes, summary, (*scenario.setup.world.names, "dormant"))
        page.table(table, cut, {"Moves per run": ".1f", "Share of runs": ".0%"})
    elif names:
        page.table(pd.DataFrame({"Organized groups in the simulation": list(names.values())}), cut)


def _map_moves(page: Page, names: dict[int, str], summary: RunSummary) -> None:
    page.text(
        "A group's location is projected from where it and its opponents have fought. It is the "
        "middle of the group's recent activity, not a known position."
    )
    drawn = [group for group in names if summary.starts[group] >= 0][:DRAWN_GROUPS]
    markers = []
    for group, color in zip(drawn, COLORS, strict=False):
        moves = [key[1:] for key, _ in summary.moves.most_common() if key[0] == group]
        start = [summary.starts[group]]
        markers.append(Markers(names[group], start, color=color, routes=moves[:DRAWN_MOVES]))
    caption = "Markers show where each starts in the baseline, and lines its commonest moves."
    page.maps(caption, Map("The most active groups", markers=markers))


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

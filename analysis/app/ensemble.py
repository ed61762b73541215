"""Many replicates of what is in view, as bands and paired effects."""

from typing import Any

import numpy as np

from marchland.analysis.app import limits
from marchland.analysis.app.session import REPLICATES, Session
from marchland.analysis.app.wire import short
from marchland.analysis.results.records import plain
from marchland.analysis.results.workers import replicate_blocks
from marchland.analysis.runs.summary import RunSummary
from marchland.simulation.arrays import Array
from marchland.simulation.recording import BASELINE, simulate


def summarize(session: Session, outcomes: list[str]) -> RunSummary:
    """Run the baseline and the arm in view 200 times, as `marchland run` does."""
    districts, steps = len(session.setup.world), session.steps
    limits.at_most(
        limits.ENSEMBLE_CELLS // (REPLICATES * districts),
        steps,
        f"steps in {REPLICATES} runs of these districts",
        "Shorten the run under Settings, or download the scenario for marchland run.",
    )
    arms = {name: session.scenario.arms[name] for name in (BASELINE, session.arm) if name}
    summary = RunSummary()
    with limits.LONG_JOBS:
        for block in replicate_blocks(REPLICATES, districts, 2 * len(outcomes) * (steps + 1)):
            summary.add(simulate(session.setup, arms, block, steps=steps, outcomes=outcomes))
    return summary


def bands(session: Session, outcomes: list[str]) -> dict[str, Any]:
    """For each outcome, the middle 90% and the mean of each arm and of their difference."""
    summary = summarize(session, outcomes)
    arms = [name for name in (BASELINE, session.arm) if name]
    found = {}
    for outcome in outcomes:
        paths = [summary.trajectory(arm, outcome) for arm in arms]
        found[outcome] = {
            "arms": [_band(each) for each in paths],
            "difference": _band(paths[-1] - paths[0]),
            "overall": _band(summary.paired(BASELINE, "all", outcome)[0]),
        }
    return {"bands": found, "effects": plain(summary.effects(arms, outcomes))}


def _band(draws: Array) -> dict[str, Any]:
    low, high = np.quantile(draws, [0.05, 0.95], axis=-1)
    return {"low": short(low), "mean": short(draws.mean(axis=-1)), "high": short(high)}

"""Two hundred runs of the baseline and of the arm in view, as ``marchland run`` makes them."""

from typing import Any

import numpy as np

from marchland.analysis.app import limits
from marchland.analysis.app.session import Session
from marchland.analysis.app.turns import give_way, giving_way
from marchland.analysis.reports.drawing import short
from marchland.analysis.results.records import plain
from marchland.analysis.results.scores import quantiles
from marchland.analysis.results.workers import replicate_blocks
from marchland.analysis.runs.summary import RunSummary
from marchland.simulation.arrays import Array
from marchland.simulation.recording import BASELINE, simulate

REPLICATES = 200


def summarize(session: Session, outcomes: list[str]) -> RunSummary:
    """Run them."""
    districts, steps = session.setup.size, session.steps
    limits.at_most(
        limits.ENSEMBLE_CELLS // (REPLICATES * districts),
        steps,
        f"steps in {REPLICATES} runs of this model",
        "Shorten the run under Settings, or download the scenario for marchland run.",
    )
    arms = {name: session.scenario.arms[name] for name in (BASELINE, session.arm) if name}
    summary, setup = RunSummary(), giving_way(session.setup)
    give_way(long=True)
    for block in replicate_blocks(REPLICATES, districts, 2 * len(outcomes) * (steps + 1)):
        summary.add(simulate(setup, arms, block, steps=steps, outcomes=outcomes))
        give_way()
    return summary


def bands(session: Session, outcomes: list[str]) -> dict[str, Any]:
    """For each outcome, the middle 90% and the mean of each arm and of their difference.

    ``overall`` is the same for the baseline's whole run, whose value in each run is in ``runs``.
    """
    summary = summarize(session, outcomes)
    arms = [name for name in (BASELINE, session.arm) if name]
    found = {}
    for outcome in outcomes:
        paths = [summary.trajectory(arm, outcome) for arm in arms]
        runs = summary.paired(BASELINE, "all", outcome)[0]
        found[outcome] = {
            "arms": [_band(each) for each in paths],
            "difference": _band(paths[-1] - paths[0]),
            "overall": _band(runs),
            "runs": short(runs),
        }
    return {"bands": found, "effects": plain(summary.effects(arms, outcomes))}


def _band(draws: Array) -> dict[str, Any]:
    low, high = quantiles(draws, [0.05, 0.95])
    return {"low": short(low), "mean": short(np.mean(draws, axis=-1)), "high": short(high)}

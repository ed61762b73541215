"""Run a scenario's baseline and each of its interventions."""

from contextlib import closing
from functools import partial
from typing import Any

from marchland.analysis.results.parquet import (
    KEY_COLUMNS,
    StoredTable,
    TableStream,
    check_outcome_names,
    groups_table,
    results_table,
)
from marchland.analysis.results.result import scratch_file
from marchland.analysis.results.workers import in_order, progress_bar, replicate_blocks
from marchland.analysis.runs.summary import RunSummary
from marchland.scenarios.scenario import Scenario
from marchland.simulation.errors import MarchlandError
from marchland.simulation.recording import recorded_steps, simulate

MAX_DISTRICT_STEPS = 10**12
MAX_ROWS = 2 * 10**9
MAX_ROWS_IN_MEMORY = 10**8


def run_arms(
    scenario: Scenario, workers: int | None, progress: bool
) -> tuple[RunSummary, dict[str, StoredTable]]:
    """Simulate block by block, into a summary and the long tables ``results`` and ``groups``."""
    plan, setup, arms = scenario.settings.run, scenario.setup, scenario.arms
    check_outcome_names(scenario.outcomes, KEY_COLUMNS)
    results = TableStream(path := scratch_file("results.parquet"))
    groups = TableStream(scratch_file("groups.parquet"))
    _check_size(scenario, MAX_ROWS if path else MAX_ROWS_IN_MEMORY)
    outcomes = (*scenario.outcomes, *scenario.alarms)
    kept = len(arms) * len(outcomes) * len(recorded_steps(plan.steps, plan.record))
    blocks = replicate_blocks(plan.replicates, len(setup.world), kept)
    work = partial(simulate, setup, arms, steps=plan.steps, outcomes=outcomes, record=plan.record)
    summary = RunSummary()
    bar = progress_bar("Replicates", plan.replicates, progress)
    with closing(results), closing(groups), bar as advance:
        for replicates, block in zip(blocks, in_order(work, blocks, workers), strict=True):
            summary.add(block)
            for arm, recording in block.items():
                results.write(results_table(arm, replicates, recording, setup))
                groups.write(groups_table(arm, replicates, recording, setup))
            advance(len(replicates))
    return summary, {"results": results.stored(), "groups": groups.stored()}


def _check_size(scenario: Scenario, max_rows: int) -> None:
    plan = scenario.settings.run
    each_step = len(scenario.arms) * plan.replicates * len(scenario.setup.world)
    rows = each_step * len(recorded_steps(plan.steps, plan.record))
    if each_step * plan.steps > MAX_DISTRICT_STEPS:
        raise MarchlandError(
            f"This run has {each_step * plan.steps:,} district-steps, over the limit of "
            f"{MAX_DISTRICT_STEPS:,}. Lower run.replicates or run.steps."
        )
    if rows > max_rows:
        raise MarchlandError(
            f"This run would record {rows:,} rows, over the limit of {max_rows:,}. "
            'Set run.record = "final", or lower run.replicates.'
        )


def run(*args: Any, **keys: Any) -> Any:
    """The job, for callers that have yet to take it from ``marchland``."""
    from marchland.analysis.run import run

    return run(*args, **keys)

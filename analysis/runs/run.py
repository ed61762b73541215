"""Run a scenario's baseline and each of its interventions."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial

import numpy as np
import pyarrow as pa

from marchland.analysis.results.effects import COST, has_cost
from marchland.analysis.results.parquet import (
    KEY_COLUMNS,
    StoredTable,
    TableStream,
    check_outcome_names,
)
from marchland.analysis.results.result import reserve_file
from marchland.analysis.results.workers import in_order, progress_bar, replicate_blocks
from marchland.analysis.runs.summary import RunSummary
from marchland.scenarios.scenario import Scenario
from marchland.simulation.arrays import Array
from marchland.simulation.engine import Setup
from marchland.simulation.errors import MarchlandError
from marchland.simulation.recording import Recording, recorded_steps, simulate

MAX_DISTRICT_STEPS = 10**12
MAX_ROWS = 2 * 10**9
MAX_ROWS_IN_MEMORY = 10**8


def run_arms(
    scenario: Scenario, workers: int | None, progress: bool
) -> tuple[RunSummary, dict[str, StoredTable]]:
    """Simulate block by block, into a summary and the long tables ``results`` and ``groups``."""
    plan, setup, arms = scenario.settings.run, scenario.setup, scenario.arms
    check_outcome_names(scenario.outcomes, [*KEY_COLUMNS, *[COST] * has_cost(arms)])
    results = TableStream(path := reserve_file("results.parquet"))
    groups = TableStream(reserve_file("groups.parquet"))
    _check_size(scenario, MAX_ROWS if path else MAX_ROWS_IN_MEMORY)
    outcomes = (*scenario.outcomes, *scenario.alarms)
    kept = len(arms) * len(outcomes) * len(recorded_steps(plan.steps, plan.record))
    blocks = replicate_blocks(plan.replicates, len(setup.world), kept, setup.size)
    work = partial(simulate, setup, arms, steps=plan.steps, outcomes=outcomes, record=plan.record)
    summary = RunSummary()
    bar = progress_bar("Replicates", plan.replicates, progress)
    with closing(results), closing(groups), bar as advance:
        for replicates, block in zip(blocks, in_order(work, blocks, workers), strict=True):
            summary.add(block)
            for arm, recording in block.items():
                results.write(_results_table(arm, replicates, recording, setup))
                groups.write(_groups_table(arm, replicates, recording, setup))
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


def _results_table(arm: str, replicates: range, recording: Recording, setup: Setup) -> pa.Table:
    """One row a replicate, recorded step and district."""
    columns = _keys(arm, replicates, recording, setup, "district", setup.world.ids)
    for outcome, values in recording.values.items():
        kind = np.int64 if outcome in recording.counts else np.float64
        columns[outcome] = _by_replicate(values, kind)
    return pa.table(columns)


def _groups_table(arm: str, replicates: range, recording: Recording, setup: Setup) -> pa.Table:
    """One row a replicate, recorded step and group. A dormant group's district is null."""
    columns = _keys(arm, replicates, recording, setup, "group", setup.groups)
    columns["district"] = _labels(_by_replicate(recording.groups, np.int32), setup.world.ids)
    return pa.table(columns)


def _by_replicate(values: Array, kind: type) -> Array:
    return np.moveaxis(values, -1, 0).astype(kind, order="C").ravel()


def _labels(numbers: Array, names: Sequence[str]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(numbers, pa.array(names, pa.string()), mask=numbers < 0)


def _keys(
    arm: str, replicates: range, recording: Recording, setup: Setup, unit: str, names: Sequence[str]
) -> dict[str, Array | pa.Array]:
    steps = recording.steps.astype(np.int32)
    shape = (len(replicates), len(steps), len(names))
    replicate, row, number = np.indices(shape, dtype=np.int32).reshape(3, -1)
    columns = {
        "arm": _labels(np.zeros(len(row), dtype=np.int32), [arm]),
        "replicate": replicate + replicates.start,
        "step": steps[row],
    }
    if setup.calendar.dated:
        columns["date"] = _labels(row, [setup.calendar.label(step) for step in steps.tolist()])
    return {**columns, unit: _labels(number, names)}

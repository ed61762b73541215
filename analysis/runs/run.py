"""Run a scenario's baseline and each of its interventions."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from marchland.analysis.results.effects import COST, has_cost
from marchland.analysis.results.located import LOCATED, located_events, locating_rule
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
from marchland.simulation.agents.population import DISTRICT, LANE, ROSTER, Kind
from marchland.simulation.arrays import Array
from marchland.simulation.engine import Setup
from marchland.simulation.errors import MarchlandError
from marchland.simulation.recording import Arms, Record, Recording, recorded_steps, simulate

GROUPS = "groups"  # The kind of agent that has a table of its own, if its members have names.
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
    locates = "events" in scenario.outcomes and locating_rule(setup) is not None
    located = TableStream(reserve_file(LOCATED) if locates else None)
    _check_size(scenario, MAX_ROWS if path else MAX_ROWS_IN_MEMORY)
    outcomes = (*scenario.outcomes, *scenario.alarms)
    kept = len(arms) * len(outcomes) * len(recorded_steps(plan.steps, plan.record))
    blocks = replicate_blocks(plan.replicates, len(setup.world), kept, setup.size)
    if setup.draws and setup.draws.rebuilt:
        blocks = [range(number, number + 1) for number in range(plan.replicates)]
    work = partial(_run_block, setup, arms, plan.steps, outcomes, plan.record)
    summary = RunSummary()
    bar = progress_bar("Replicates", plan.replicates, progress)
    with closing(results), closing(groups), closing(located), bar as advance:
        finished = in_order(work, blocks, workers)
        for replicates, (block, group_tables) in zip(blocks, finished, strict=True):
            summary.add(block)
            for arm, recording in block.items():
                results.write(_results_table(arm, replicates, recording, setup))
                groups.write(group_tables[arm])
                if locates:
                    events = recording.values["events"]
                    located.write(located_events(setup, events, recording.steps, replicates, arm))
            advance(len(replicates))
    stored = {"results": results.stored(), "groups": groups.stored()}
    return summary, stored | ({"located_events": located.stored()} if locates else {})


def _run_block(
    setup: Setup, arms: Arms, steps: int, outcomes: Sequence[str], record: Record, replicates: range
) -> tuple[dict[str, Recording], dict[str, pa.Table]]:
    """Each arm's recording, and its groups as a table, which is far smaller to send."""
    fields = (field for rule in setup.rules.values() for field in rule.writes)
    kinds = [f.label for f in fields if isinstance(f, Kind) and f.label == GROUPS and f.roster]
    block = simulate(
        setup, arms, replicates, steps=steps, outcomes=outcomes, record=record, kinds=kinds
    )
    tables = {arm: _groups_table(arm, replicates, block[arm], setup) for arm in block}
    return {arm: replace(block[arm], agents={}) for arm in block}, tables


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
    shape = (len(replicates), len(recording.steps), len(setup.world))
    lane, row, district = np.indices(shape, dtype=np.int32).reshape(3, -1)
    columns = _keys(arm, lane + replicates.start, row, recording, setup)
    columns["district"] = _labels(district, setup.world.ids)
    for outcome, values in recording.values.items():
        kind = np.int64 if outcome in recording.counts else np.float64
        columns[outcome] = _by_replicate(values, kind)
    return pa.table(columns)


def _groups_table(arm: str, replicates: range, recording: Recording, setup: Setup) -> pa.Table:
    """One row a replicate, recorded step and group. A dormant group's district is null."""
    populations = recording.agents.get(GROUPS, [])

    def gathered(name: str, kind: type) -> Array:
        columns = (each.columns.get(name, np.full(len(each), np.nan)) for each in populations)
        return np.concatenate([np.empty(0), *columns]).astype(kind)

    order = np.argsort(lane := gathered(LANE, np.int32), kind="stable")
    row = np.repeat(np.arange(len(populations), dtype=np.int32), list(map(len, populations)))
    columns = _keys(arm, lane[order] + replicates.start, row[order], recording, setup)
    roster = pa.array(populations[0].kind.roster if populations else [], pa.string())
    named = gathered(ROSTER, np.int32)[order]
    columns["group"] = roster.take(pa.array(named, mask=named < 0))
    columns["district"] = _labels(gathered(DISTRICT, np.int32)[order], setup.world.ids)
    for name in ("events", "deaths"):
        columns[name] = pa.array(gathered(name, float)[order], from_pandas=True)
    return pa.table(columns)


def _by_replicate(values: Array, kind: type) -> Array:
    return np.moveaxis(values, -1, 0).astype(kind, order="C").ravel()


def _labels(numbers: Array, names: Sequence[str]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(numbers, pa.array(names, pa.string()), mask=numbers < 0)


def _keys(
    arm: str, replicate: Array, row: Array, recording: Recording, setup: Setup
) -> dict[str, Array | pa.Array]:
    """The leading columns, given each line's replicate and its row among the recorded steps."""
    steps = recording.steps.astype(np.int32)
    columns = {
        "arm": _labels(np.zeros(len(row), dtype=np.int32), [arm]),
        "replicate": replicate,
        "step": steps[row],
    }
    if setup.calendar.dated:
        columns["date"] = _labels(row, [setup.calendar.label(step) for step in steps.tolist()])
    return columns

"""Run a scenario's baseline and each of its interventions."""

from collections.abc import Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from marchland.analysis.results.districts import district_table, history_table, write_geojson
from marchland.analysis.results.parquet import (
    KEY_COLUMNS,
    StoredTable,
    TableStream,
    check_outcome_names,
    groups_table,
    results_table,
)
from marchland.analysis.results.records import results_folder, run_record, write_parquet
from marchland.analysis.results.workers import in_order, progress_bar, replicate_blocks
from marchland.analysis.runs.findings import finding
from marchland.analysis.runs.summary import RunSummary
from marchland.scenarios.document import Document
from marchland.scenarios.files import PathLike, write_csv
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.errors import MarchlandError
from marchland.simulation.recording import recorded_steps, simulate

if TYPE_CHECKING:
    from marchland.analysis.reports.page import Page

MAX_DISTRICT_STEPS = 10**12
MAX_ROWS = 2 * 10**9
MAX_ROWS_IN_MEMORY = 10**8


@dataclass(frozen=True)
class RunResult:
    """A finished run. ``effects`` is the table of ``effects.csv``; the long tables load on use."""

    scenario: Scenario = field(repr=False)
    effects: pd.DataFrame
    summary: RunSummary = field(repr=False)
    stored: Mapping[str, StoredTable] = field(repr=False)

    @cached_property
    def results(self) -> pd.DataFrame:
        """One row an arm, replicate, recorded step and district, with a column an outcome."""
        return self.stored["results"].read()

    @cached_property
    def groups(self) -> pd.DataFrame:
        """Each armed group's district by arm, replicate and recorded step."""
        return self.stored["groups"].read()

    @property
    def finding(self) -> str:
        """The result in a sentence or two."""
        return finding(self.scenario, self.summary, self.effects)

    def report(self) -> "Page":
        """The page of ``report.html``."""
        from marchland.analysis.runs.report import run_report

        return run_report(self)


def run(
    scenario: PathLike | Document | Scenario,
    *,
    out: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    workers: int | None = None,
    replay: bool = False,
    progress: bool = False,
) -> RunResult:
    """Run every arm of a scenario on the same luck, and compare each with the baseline.

    Parameters
    ----------
    out
        A folder for ``results.parquet``, ``groups.parquet``, ``effects.csv``, ``report.html`` and
        ``run.json``. Without it, nothing is written.
    settings
        Dotted scenario keys to change, such as ``{"run.steps": 24}``.
    workers
        Processes to use, which never changes the results. By default a long run uses every core.
    replay
        Also write ``replay.html``, which plays a replicate of each arm with no Python.
    """
    scenario = load_scenario(scenario, settings, seed)
    check_outcome_names(scenario.outcomes, KEY_COLUMNS)
    _check_size(scenario, MAX_ROWS_IN_MEMORY if out is None else MAX_ROWS)
    with nullcontext() if out is None else results_folder(out, _record(scenario)) as folder:
        streams = {
            name: TableStream(folder and folder / f"{name}.parquet")
            for name in ("results", "groups")
        }
        with closing(streams["results"]), closing(streams["groups"]):
            summary = _simulate(scenario, streams, workers, progress)
        stored = {name: stream.stored() for name, stream in streams.items()}
        effects = summary.effects(list(scenario.arms), scenario.outcomes)
        result = RunResult(scenario, effects, summary, stored)
        if folder is not None:
            _write(result, folder)
            if replay:
                from marchland.analysis.app.replay import write_replay

                write_replay(scenario, folder / "replay.html")
    for name, table in stored.items() if out else ():
        table.moved_to(Path(out or "", f"{name}.parquet"))
    return result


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


def _simulate(
    scenario: Scenario, streams: Mapping[str, TableStream], workers: int | None, progress: bool
) -> RunSummary:
    plan, setup, arms = scenario.settings.run, scenario.setup, scenario.arms
    outcomes = (*scenario.outcomes, *scenario.alarms)
    kept = len(arms) * len(outcomes) * len(recorded_steps(plan.steps, plan.record))
    blocks = replicate_blocks(plan.replicates, len(setup.world), kept)
    work = partial(simulate, setup, arms, steps=plan.steps, outcomes=outcomes, record=plan.record)
    summary = RunSummary()
    with progress_bar("Replicates", plan.replicates, progress) as advance:
        for replicates, block in zip(blocks, in_order(work, blocks, workers), strict=True):
            summary.add(block)
            for arm, recording in block.items():
                streams["results"].write(results_table(arm, replicates, recording, setup))
                streams["groups"].write(groups_table(arm, replicates, recording, setup))
            advance(len(replicates))
    return summary


def _write(result: RunResult, folder: Path) -> None:
    scenario = result.scenario
    world = scenario.setup.world
    write_csv(result.effects, folder / "effects.csv")
    result.report().write(folder / "report.html")
    places = district_table(world, scenario.population)
    write_geojson(places, scenario.districts.shapes, folder / "districts.geojson")
    if scenario.history is not None:
        write_parquet(history_table(scenario.history.panel, world), folder / "history.parquet")


def _record(scenario: Scenario) -> dict[str, Any]:
    files = (*scenario.own_file, *scenario.files)
    record = run_record("run", scenario.resolved(), files, scenario.setup.seed)
    if scenario.history is not None:
        record["receipt"] = scenario.history.receipt.facts()
    return record

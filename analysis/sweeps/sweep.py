"""Run every point of a scenario's ``[sweep]``, on this machine or on a cluster."""

import logging
from collections.abc import Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from marchland.analysis.results.parquet import StoredTable, TableStream
from marchland.analysis.results.records import claim, results_folder, run_record
from marchland.analysis.results.workers import in_order, on_cluster, progress_bar
from marchland.analysis.runs.run import MAX_ROWS, MAX_ROWS_IN_MEMORY
from marchland.analysis.sweeps.experiment import Experiment
from marchland.analysis.sweeps.report import sweep_finding, sweep_page
from marchland.analysis.sweeps.store import Store, open_store
from marchland.analysis.sweeps.tally import Tally, chunks
from marchland.analysis.sweeps.trials import Trial, run_batch
from marchland.scenarios.document import Document
from marchland.scenarios.files import PathLike, write_csv
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.errors import MarchlandError

OUTCOMES = "outcomes.parquet"
TABLES = ("points", "effects", "sensitivity", "rankings", "combinations", "failures")
MAX_DISTRICT_STEPS = 10**14
LARGEST_BATCH = 64
FEWEST_BATCHES = 64
BATCH_DISTRICT_STEPS = 20_000_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Sweep:
    """The results of a sweep. Each table is also a CSV file of the same name.

    Attributes
    ----------
    points
        Each point's settings, and the baseline's mean outcomes there.
    effects
        Each intervention's paired effect at each point.
    sensitivity
        Indices of the baseline's outcomes and of each intervention's effects, with 95% intervals.
    rankings
        The share of points at which each intervention does most good.
    combinations
        Each combination's effect beside the sum of its parts' effects.
    failures
        The points that failed, with their settings and the error. The other tables lack them.
    """

    points: pd.DataFrame
    effects: pd.DataFrame
    sensitivity: pd.DataFrame
    rankings: pd.DataFrame
    combinations: pd.DataFrame
    failures: pd.DataFrame
    _outcomes: StoredTable = field(repr=False)

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """One row a point, arm and replicate. It can be large, so it is read only on request."""
        return self._outcomes.read()

    @property
    def finding(self) -> str:
        """The result in a few sentences."""
        return sweep_finding(self)


def sweep(
    scenario: PathLike | Document | Scenario,
    *,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    out: PathLike | None = None,
    restart: bool = False,
    progress: bool = False,
) -> Sweep:
    """Run the scenario at every point of its ``[sweep]``. All points share the same luck.

    Parameters
    ----------
    settings
        Dotted keys to change first, those under ``sweep.`` included.
    workers, cluster
        Local processes, or the address of a Dask scheduler. Results depend on neither. By default
        a long sweep uses every core.
    out
        Points are stored here as they finish, and the same call later resumes.
    restart
        Discard the points stored in ``out``.
    """
    loaded = load_scenario(scenario, settings, seed)
    experiment = Experiment(loaded)
    for key in experiment.keys:
        if key in (settings or {}) or (key == "run.seed" and seed is not None):
            raise MarchlandError(f"{key} is swept. To change its values, give sweep.{key} a list.")
    _check_size(Trial.of(loaded), len(experiment.design), MAX_ROWS if out else MAX_ROWS_IN_MEMORY)
    files = (*loaded.own_file, *experiment.files)
    record = run_record("sweep", loaded.resolved(), files, loaded.setup.seed)
    if out is not None:
        with claim(out, "sweep"):
            pass
    with open_store(None if out is None else Path(out), experiment.identity(), restart) as store:
        errors = _run_missing(experiment, store, workers, cluster, progress)
        record |= {"points": len(experiment.design), "failed": len(errors)}
        with nullcontext() if out is None else results_folder(out, record) as folder:
            tally = Tally(experiment)
            with closing(TableStream(folder and folder / OUTCOMES)) as stream:
                for chunk in chunks(store):
                    stream.write(pa.Table.from_pandas(tally.add(*chunk), preserve_index=False))
            result = _result(tally, errors, stream.stored())
            if folder is not None:
                for name in TABLES:
                    write_csv(getattr(result, name), folder / f"{name}.csv")
                sweep_page(result, tally).write(folder / "report.html")
    result._outcomes.moved_to(Path(out or "", OUTCOMES))
    return result


def _check_size(trial: Trial, points: int, max_rows: int) -> None:
    sizes = {
        "rows of outcomes": (points * len(trial.arms) * trial.replicates, max_rows),
        "district-steps": (points * trial.size, MAX_DISTRICT_STEPS),
    }
    for what, (size, limit) in sizes.items():
        if size > limit:
            raise MarchlandError(
                f"This sweep has {size:,} {what}, over the limit of {limit:,}. "
                "Use fewer points, or lower run.replicates."
            )


def _run_missing(
    experiment: Experiment, store: Store, workers: int | None, cluster: str | None, progress: bool
) -> dict[int, str]:
    """Run and store the points that are not stored yet. Returns the errors of those that fail."""
    finished, total = store.finished(), len(experiment.design)
    missing = [point for point in range(total) if point not in finished]
    errors: dict[int, str] = {}
    if not missing:
        return errors
    affordable = BATCH_DISTRICT_STEPS // Trial.of(experiment.scenario).size
    size = max(1, min(LARGEST_BATCH, affordable, len(missing) // FEWEST_BATCHES))
    batches = [missing[first : first + size] for first in range(0, len(missing), size)]
    if cluster is None:
        results = in_order(experiment.run, batches, workers and min(workers, len(batches)))
    else:
        # A cluster's workers have no files, so points are read and fitted here.
        results = on_cluster(run_batch, map(experiment.trials, batches), cluster)
    with progress_bar("Sweeping", total, progress) as advance, closing(results):  # type: ignore[type-var]
        advance(len(finished))
        for batch in results:
            experiment.check_files()
            store.add((point, values) for point, values in batch if not isinstance(values, str))
            errors |= {point: error for point, error in batch if isinstance(error, str)}
            advance(len(batch))
    if errors:
        first = (
            f"Point {min(errors)}, with {experiment.changes(min(errors))}: {errors[min(errors)]}"
        )
        if len(errors) == total:
            raise MarchlandError(f"Every point failed. {first}")
        logging.getLogger(__name__).warning(f"{len(errors)} of {total} points failed. {first}")
    return errors


def _result(tally: Tally, errors: Mapping[int, str], outcomes: StoredTable) -> Sweep:
    failed = sorted(errors)
    failures = tally.table.iloc[failed].assign(error=[errors[point] for point in failed])
    return Sweep(
        points=tally.points(),
        effects=tally.effects(),
        sensitivity=tally.sensitivity(),
        rankings=tally.rankings(),
        combinations=tally.combinations(),
        failures=failures.reset_index(drop=True),
        _outcomes=outcomes,
    )

"""Run every point of a scenario's ``[sweep]``, on this machine or on a cluster."""

import logging
from collections.abc import Mapping
from contextlib import closing
from functools import partial

import pyarrow as pa

from marchland.analysis.reports.page import Page
from marchland.analysis.results.parquet import TableStream
from marchland.analysis.results.result import Rules, job, reserve_file, scenario_record
from marchland.analysis.results.workers import in_order, on_cluster, progress_bar, replicate_blocks
from marchland.analysis.runs.run import MAX_ROWS, MAX_ROWS_IN_MEMORY
from marchland.analysis.sweeps.experiment import Experiment
from marchland.analysis.sweeps.result import Sweep
from marchland.analysis.sweeps.search import search
from marchland.analysis.sweeps.search_result import Search
from marchland.analysis.sweeps.store import Store, open_store, resume
from marchland.analysis.sweeps.tally import Tally, chunks
from marchland.analysis.sweeps.trials import Batches, Trial, run_batch
from marchland.scenarios.document import Document
from marchland.scenarios.files import PathLike, check_unchanged, note_input
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.errors import MarchlandError

MAX_DISTRICT_STEPS = 10**14
LARGEST_BATCH = MOST_LANES = 256
FEWEST_BATCHES = 64
BATCH_DISTRICT_STEPS = 20_000_000


@job(Sweep)
def sweep(
    scenario: PathLike | Document | Scenario,
    *,
    rules: Rules = (),
    settings: Mapping[str, object] | None = None,
    seed: int | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    out: PathLike | None = None,
    restart: bool = False,
    progress: bool = False,
) -> Sweep | Search:
    """Run the scenario at every point of its ``[sweep]``, all on common random numbers.

    Parameters
    ----------
    scenario
        A scenario, its file, or that file's contents as nested dicts.
    rules
        Python files whose rules, agents and couplings the scenario may name.
    settings
        Dotted keys to change first, those under ``sweep.`` included.
    seed
        In place of the scenario's ``run.seed``.
    workers, cluster
        Local processes, or the address of a Dask scheduler. Results depend on neither. By default
        a long sweep uses every core.
    out
        Points are stored here as they finish, and the same call later resumes.
    restart
        Discard the points stored in ``out``.
    progress
        Show a progress bar.

    Returns
    -------
    Sweep or Search
        The ``finding``, and the tables ``points``, ``effects``, ``sensitivity`` and others. The
        design ``search`` gives the ``best`` settings, ``points`` and ``comparison`` instead.

    Examples
    --------
    >>> design = {"interventions.jobs.push": [0.1, 0.5]}
    >>> result = marchland.sweep("scenario.toml", settings={"sweep": design, "run.replicates": 2})
    >>> result.points["interventions.jobs.push"].tolist()
    [0.1, 0.5]
    """
    loaded = load_scenario(scenario, settings, seed)
    experiment = Experiment(loaded)
    for key in experiment.keys:
        if key in (settings or {}) or (key == "run.seed" and seed is not None):
            raise MarchlandError(f"{key} is swept. To change its values, give sweep.{key} a list.")
    _check_size(Trial.of(loaded), len(experiment.design), MAX_ROWS if out else MAX_ROWS_IN_MEMORY)
    for path in experiment.files:
        note_input(path)
    run = partial(_run_points, experiment, workers, cluster)
    with open_store(out) as store:
        if experiment.settings.design == "search":
            return search(
                experiment, store, progress, workers=workers, cluster=cluster, restart=restart
            )
        caution = resume(experiment, store, run, restart)
        missing = sorted(set(range(len(experiment.design))).difference(store.finished()))
        errors = _keep(experiment, store, run(missing), progress)
        tally = Tally(experiment)
        with closing(TableStream(reserve_file(Sweep.TABLES["outcomes"]))) as stream:
            for chunk in chunks(store):
                stream.write(pa.Table.from_pandas(tally.add(*chunk), preserve_index=False))
    failed = sorted(errors)
    failures = tally.table.iloc[failed].assign(error=[errors[point] for point in failed])
    record = scenario_record(loaded) | {"points": len(experiment.design), "failed": len(errors)}
    return Sweep(
        points=tally.points(),
        effects=tally.effects(),
        sensitivity=tally.sensitivity(),
        rankings=tally.rankings(),
        combinations=tally.combinations(),
        failures=failures.reset_index(drop=True),
        scenario=loaded,
        tally=tally,
        streamed={"outcomes": stream.stored()},
        record=record | ({"resumed": caution} if caution else {}),
        reporter=_report,
    )


def _report(result: Sweep) -> Page:
    from marchland.analysis.sweeps.report import sweep_page  # Matplotlib is slow to import.

    return sweep_page(result)


def _check_size(trial: Trial, points: int, max_rows: int) -> None:
    sizes = {
        "rows of outcomes": (points * len(trial.arms) * len(trial.replicates), max_rows),
        "district-steps": (points * trial.size, MAX_DISTRICT_STEPS),
    }
    for what, (size, limit) in sizes.items():
        if size > limit:
            raise MarchlandError(
                f"This sweep has {size:,} {what}, over the limit of {limit:,}. "
                "Use fewer points, or lower run.replicates."
            )


def _run_points(
    experiment: Experiment, workers: int | None, cluster: str | None, points: list[int]
) -> Batches:
    if not points:
        return
    trial = Trial.of(experiment.scenario)
    size = min(LARGEST_BATCH, BATCH_DISTRICT_STEPS // trial.size, len(points) // FEWEST_BATCHES)
    lanes = len(replicate_blocks(MOST_LANES, len(trial.setup.world), 1, trial.setup.size)[0])
    filling = max(1, lanes // len(trial.replicates)) if experiment.shared else 1
    size = filling * max(1, size // filling)
    batches = [points[first : first + size] for first in range(0, len(points), size)]
    if cluster is None:
        yield from in_order(experiment.run, batches, workers and min(workers, len(batches)))
    else:
        # A cluster's workers have no files, so points are read and fitted here.
        yield from on_cluster(run_batch, map(experiment.trials, batches), cluster)


def _keep(experiment: Experiment, store: Store, results: Batches, progress: bool) -> dict[int, str]:
    """Store points as they finish. Returns the errors of those that fail."""
    total, errors = len(experiment.design), dict[int, str]()
    with progress_bar("Sweeping", total, progress) as advance, closing(results):
        advance(len(store.finished()))
        for batch in results:
            check_unchanged(experiment.stamps, "the sweep")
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

"""The job ``calibrate``: rounds of simulation, each in the box that the last one left."""

import hashlib
import logging
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from marchland.analysis.calibration.inference import box_around, posterior
from marchland.analysis.calibration.observations import from_history, from_table
from marchland.analysis.calibration.result import SCENARIO, Calibration, Inferred, calibration_of
from marchland.analysis.calibration.simulator import (
    Runs,
    Simulator,
    halves_apart,
    slope_of,
    statistics_of,
)
from marchland.analysis.calibration.summaries import Summaries, variance_parts
from marchland.analysis.reports.page import Page
from marchland.analysis.results.records import SIMULATIONS
from marchland.analysis.results.result import Rules, job, reserve_file
from marchland.analysis.results.workers import progress_bar
from marchland.analysis.sweeps.rounds import Rounds, in_rounds
from marchland.analysis.sweeps.store import open_store
from marchland.scenarios.document import Document
from marchland.scenarios.draws import slot_of
from marchland.scenarios.expert_ranges import with_expert_ranges
from marchland.scenarios.files import PathLike
from marchland.scenarios.readers.table import Tabular
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.scenarios.settings import located, validated
from marchland.scenarios.sweep import CalibrateSettings, Prior
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError

SIMULATIONS_BY_DEFAULT, SIMULATIONS_A_KEY = 3000, 300
#: Up to three rounds of a sixth of the runs narrow the box. The last round has the rest.
NARROWING_ROUNDS, NARROWING_SHARE = 3, 1 / 6
SLOW_SECONDS = 0.2
PILOT_RUNS, PREDICTIVE_RUNS, SMALLEST_JOB = 32, 96, 16


@job(Calibration)
def calibrate(
    scenario: PathLike | Document | Scenario,
    *,
    rules: Rules = (),
    keys: Mapping[str, Mapping[str, object]] | None = None,
    observed: Tabular | None = None,
    simulations: int | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    out: PathLike | None = None,
    restart: bool = False,
    progress: bool = False,
) -> Calibration:
    """Fit numeric keys of a scenario to its history or to a table, without a likelihood.

    Parameters
    ----------
    scenario
        A scenario, its file, or that file's contents as nested dicts.
    rules
        Python files whose rules, agents and couplings the scenario may name.
    keys
        Dotted keys with their priors, as ``{"range": [low, high]}``, in place of those under
        ``[calibrate]``.
    observed, simulations
        In place of those keys of ``[calibrate]``. ``observed`` may be a data frame.
    settings
        Dotted keys to change first.
    seed
        In place of the scenario's ``run.seed``.
    workers, cluster
        Local processes, or the address of a Dask scheduler. Results depend on neither.
    out
        A folder for the results and the calibrated ``scenario.toml``. Runs are stored there as
        they finish, and the same call later resumes.
    restart
        Discard the runs stored in ``out``.
    progress
        Show a progress bar.

    Returns
    -------
    Calibration
        The ``finding``, the ``posterior``, each key's interval in ``keys``, and simulated beside
        observed values in ``fit``.

    Examples
    --------
    >>> keys, short = {"rules.violence.rate": {"range": [0.2, 3]}}, {"calibrate.periods": 2}
    >>> result = marchland.calibrate("scenario.toml", keys=keys, simulations=300, settings=short)
    >>> list(result.posterior)
    ['rules.violence.rate']
    """
    loaded = load_scenario(scenario, settings, seed)
    asked = _settings(loaded, keys, simulations, own_table=observed is not None)
    priors = {key: _checked(loaded, key, prior) for key, prior in asked.vary.items()}
    reserve_file(SCENARIO)
    if (table := asked.observed if observed is None else observed) is None:
        model, observations = from_history(loaded, asked.outcomes, asked.periods)
    else:
        model, observations = loaded, from_table(loaded, asked.outcomes, table)
    simulator = Simulator(model, priors, observations)
    total = asked.simulations or max(SIMULATIONS_BY_DEFAULT, SIMULATIONS_A_KEY * len(asked.vary))
    data = observations.values.tobytes() + repr((observations.fields, observations.steps)).encode()
    question = {
        "the keys of [calibrate]": repr((asked.vary, total)),
        "the observations": hashlib.sha256(data).hexdigest(),
    }
    running: dict[str, Any] = {"workers": workers, "cluster": cluster, "restart": restart}
    jobs = total // max(simulator.lanes, SMALLEST_JOB)
    with (
        open_store(out, SIMULATIONS) as store,
        in_rounds(
            simulator.prepare, store, model, model.files, question, jobs=jobs, **running
        ) as rounds,
        progress_bar("Calibrating", total, progress) as advance,
        threadpool_limits(1),  # Sums over several threads would round differently.
    ):
        inferred = _Fitting(simulator, rounds, advance).run(total)
    return calibration_of(loaded, simulator, inferred, _report)


def _report(result: Calibration) -> Page:
    from marchland.analysis.calibration.report import calibration_page  # It imports Matplotlib.

    return calibration_page(result)


def _settings(
    scenario: Scenario, keys: Mapping | None, simulations: int | None, *, own_table: bool
) -> CalibrateSettings:
    section = dict(scenario.settings.calibrate)
    if keys is not None:
        own = CalibrateSettings.model_fields.keys() & section.keys()
        section = {name: section[name] for name in own} | {"vary": keys}
    if simulations is not None:
        section["simulations"] = simulations
    if own_table:
        section.pop("observed", None)
    return validated(
        CalibrateSettings,
        with_expert_ranges(section, scenario, "calibrate"),
        "calibrate",
        scenario.folder,
    )


def _checked(scenario: Scenario, key: str, prior: Prior) -> Prior:
    """The prior, if the key takes values all over it. A key of whole numbers gets only those."""
    probes, begun = np.array([0.00013, 0.4987, 0.99987]), time.process_time()
    try:
        for value in prior.at(probes):
            with located(f"calibrate: With {key} = {value:g}", separator=": "):
                scenario.with_settings({key: value})
    except MarchlandError as error:
        whole = re.search("valid integer|whole number", str(error))
        if not whole or prior.integer or prior.normal or any(end % 1 for end in prior.range or ()):
            raise
        return _checked(scenario, key, prior.model_copy(update={"integer": True}))
    seconds = (time.process_time() - begun) / len(probes)
    if seconds > SLOW_SECONDS and not slot_of(scenario, key, prior.at(probes)):
        logging.getLogger(__name__).warning(
            f"Every run loads or fits the scenario anew for its value of {key}, which takes "
            f"{seconds:.1f} s. Fewer simulations, or more workers, would shorten the wait."
        )
    return prior


@dataclass
class _Fitting:
    """The rounds of one calibration. Every run has a replicate of its own, but for pairs."""

    simulator: Simulator
    rounds: Rounds
    advance: Callable[[int], None]
    used: int = 0

    def run(self, total: int) -> Inferred:
        from scipy.stats import qmc

        seed, keys = self.simulator.scenario.setup.seed, len(self.simulator.priors)
        sampler = qmc.LatinHypercube(keys, rng=np.random.default_rng(seed))
        box, middle = np.array([[0.0] * keys, [1.0] * keys]), np.full(keys, 0.5)
        chance, left = self._chance(sampler.random(PILOT_RUNS)), total
        for number in range(NARROWING_ROUNDS + 1):
            summaries = self._summaries(middle, box, chance)
            names, observed = zip(*summaries.of_data(), strict=True)
            # A regression needs several runs for each of its terms.
            count = max(round(NARROWING_SHARE * total), 5 * len(names))
            last = number == NARROWING_ROUNDS or left - count < total / 2
            shares = box[0] + np.diff(box, axis=0) * sampler.random(left if last else count)
            shares, statistics = self._statistics(shares, summaries)
            draws, left = posterior(shares, statistics, np.array(observed)), left - count
            if last:
                break
            box, middle = box_around(draws), np.median(draws, axis=0)
        outside = (observed < statistics.min(axis=0)) | (observed > statistics.max(axis=0))
        outside &= ~np.isclose(observed, statistics.mean(axis=0), atol=1e-6)
        predicted = self._values(draws[np.arange(PREDICTIVE_RUNS) % len(draws)])
        return Inferred(
            draws=draws,
            predicted=predicted,
            before=self._values(np.empty((PILOT_RUNS, 0))),
            noise=summaries.noise.sum(axis=1),
            missed=list(dict.fromkeys(np.array(names)[outside].tolist())),
            failed=1 - len(shares) / (left + count),
            runs=self.used,
        )

    def _replicates(self, count: int) -> list[int]:
        self.used += count
        return list(range(self.used - count, self.used))

    def _answers(self, jobs: Sequence[Runs], shape: Sequence[int]) -> list[Array]:
        """Each job's answer in a shape. A job that has none stops the work."""
        answers = self.rounds.run(jobs, lambda _: None)
        for runs, answer in zip(jobs, answers, strict=True):
            if isinstance(answer, str):
                raise self._failure(runs, answer)
        return [np.reshape(answer, shape) for answer in answers]

    def _failure(self, runs: Runs, reason: str) -> MarchlandError:
        at = {key: each.item() for key, each in self.simulator.values(runs.shares[:1]).items()}
        return MarchlandError(
            f"calibrate: The runs fail, as with {at}: {reason} Narrow the ranges."
        )

    def _values(self, shares: Array) -> Array:
        """Runs that did not fail, shape (field, step, district, run)."""
        groups = np.array_split(shares, max(1, len(shares) // PILOT_RUNS))
        jobs = [Runs(group, self._replicates(len(group))) for group in groups]
        shape = (*self.simulator.observations.values.shape, -1)
        values = np.concatenate(self._answers(jobs, shape), axis=-1)
        if not (whole := np.isfinite(values).all(axis=(0, 1, 2))).any():
            raise self._failure(jobs[0], "Their values are not finite.")
        return values[..., whole]

    def _chance(self, shares: Array) -> Array:
        """The most that two runs with the same keys differ, anywhere in the prior."""
        observations = self.simulator.observations
        twice = np.vstack([shares, shares])
        runs = Runs(twice, self._replicates(len(twice)), partial(halves_apart, observations))
        (apart,) = self._answers([runs], (*observations.values.shape, -1))
        seen = np.isfinite(observations.values)
        apart = np.nan_to_num(apart) * seen[..., None] / np.sqrt(2)
        return np.array(
            [np.abs(variance_parts(*each)).max(axis=1) for each in zip(apart, seen, strict=True)]
        )

    def _summaries(self, middle: Array, box: Array, chance: Array) -> Summaries:
        """Statistics for the middle of the box, from runs there and on either side in each key."""
        observations, jobs = self.simulator.observations, []
        runs = observations.leveled(self._values(np.tile(middle, (PILOT_RUNS, 1))))
        for move in np.diag(box[1] - box[0]) / 6:
            sides = np.clip([middle - move, middle + move], 0, 1).repeat(PILOT_RUNS // 2, axis=0)
            pairs = self._replicates(PILOT_RUNS // 2) * 2
            jobs.append(Runs(sides, pairs, partial(slope_of, observations)))
        slopes = np.stack(self._answers(jobs, observations.values.shape), axis=-1)
        borders = self.simulator.scenario.setup.world.layer()
        return Summaries.near(observations, borders, runs, slopes, chance)

    def _statistics(self, shares: Array, summaries: Summaries) -> tuple[Array, Array]:
        """The runs that did not fail, and their statistics."""
        size, jobs = max(self.simulator.lanes, SMALLEST_JOB), []
        for group in np.split(shares, range(size, len(shares), size)):
            reduce = partial(
                statistics_of, summaries, (self.simulator.scenario.setup.seed, self.used)
            )
            jobs.append(Runs(group, self._replicates(len(group)), reduce))
        answers = self.rounds.run(jobs, lambda runs: self.advance(len(runs.shares)))
        done = [pair for pair in zip(jobs, answers, strict=True) if not isinstance(pair[1], str)]
        rows = [
            np.hstack([runs.shares, np.reshape(each, (len(runs.shares), -1))])
            for runs, each in done
        ]
        table = np.vstack(rows or [np.full((1, 1), np.nan)])
        table = table[np.isfinite(table).all(axis=1)]
        if len(table) < len(shares) / 2:
            reasons = (each for each in answers if isinstance(each, str))
            raise self._failure(jobs[0], next(reasons, "Most raise an error or are not finite."))
        return table[:, : shares.shape[1]], table[:, shares.shape[1] :]

"""A calibration's rounds of simulation, each in the box that the last one left."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from marchland.analysis.calibration.inference import box_around, posterior
from marchland.analysis.calibration.result import Inferred
from marchland.analysis.calibration.simulator import (
    Runs,
    Simulator,
    halves_apart,
    slope_of,
    statistics_of,
)
from marchland.analysis.calibration.summaries import Summaries, variance_parts
from marchland.analysis.sweeps.rounds import Rounds
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError

#: Up to three rounds of a sixth of the runs narrow the box. The last round has the rest.
NARROWING_ROUNDS, NARROWING_SHARE = 3, 1 / 6
PILOT_RUNS, PREDICTIVE_RUNS, SMALLEST_JOB = 32, 96, 16
#: A round loads the scenario this often for each key that needs it, and the last twice as often.
LOADS_A_KEY = 24


@dataclass
class Fitting:
    """The rounds of one calibration. Every run has a replicate of its own, but for pairs."""

    simulator: Simulator
    rounds: Rounds
    advance: Callable[[int], None]
    used: int = 0

    def run(self, total: int) -> Inferred:
        """Learn from ``total`` runs, beside a few that tune the statistics and show the fit."""
        from scipy.stats import qmc

        seed, keys = self.simulator.scenario.setup.seed, len(self.simulator.priors)
        random = np.random.default_rng(seed)
        spread = qmc.LatinHypercube(keys, rng=random).random
        box, middle = np.array([[0.0] * keys, [1.0] * keys]), np.full(keys, 0.5)
        chance, left = self._chance(spread(PILOT_RUNS)), total
        # Runs may share a load only if chance makes them differ. Copies would tell nothing new.
        reloading = np.isin(list(self.simulator.priors), self.simulator.reloading)
        sharing = reloading & chance[:, 0].all()
        for number in range(NARROWING_ROUNDS + 1):
            summaries = self._summaries(middle, box, chance)
            names, observed = zip(*summaries.of_data(), strict=True)
            # A regression needs several runs for each of its terms.
            count = max(round(NARROWING_SHARE * total), 5 * len(names))
            last = number == NARROWING_ROUNDS or left - count < total / 2
            count = left if last else count
            points = spread(count)
            if 0 < (loads := LOADS_A_KEY * (1 + last) * sharing.sum()) < count:
                points[:, sharing] = _repeated(spread(loads), count)[:, sharing]
            shares, statistics = self._statistics(box[0] + (box[1] - box[0]) * points, summaries)
            draws, left = posterior(shares, statistics, np.array(observed)), left - count
            if last:
                break
            box, middle = box_around(draws), np.median(draws, axis=0)
        outside = (observed < statistics.min(axis=0)) | (observed > statistics.max(axis=0))
        outside &= ~np.isclose(observed, statistics.mean(axis=0), atol=1e-6)
        draws = random.permutation(draws)  # A short run takes only the first few.
        shown = _repeated(draws, PILOT_RUNS if sharing.any() else PREDICTIVE_RUNS)
        return Inferred(
            draws=draws,
            predicted=self._values(_repeated(shown, PREDICTIVE_RUNS)),
            before=self._values(np.empty((PILOT_RUNS, 0))),
            noise=summaries.noise.sum(axis=1),
            missed=list(dict.fromkeys(np.array(names)[outside].tolist())),
            failed=1 - len(shares) / count,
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


def _repeated(rows: Array, count: int) -> Array:
    """``count`` rows, spread evenly over these. Any that repeat are side by side."""
    return rows[np.arange(count) * len(rows) // count]

"""A scenario's baseline at many values of its free keys, seen where the data are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from marchland.analysis.calibration.observations import Observations
from marchland.analysis.calibration.summaries import Summaries
from marchland.analysis.results.workers import replicate_blocks
from marchland.analysis.sweeps.rounds import Answer
from marchland.analysis.sweeps.trials import reason
from marchland.scenarios.draws import draws_of
from marchland.scenarios.scenario import Scenario
from marchland.scenarios.sweep import Prior
from marchland.simulation.arrays import Array
from marchland.simulation.draws import Draws
from marchland.simulation.engine import Setup


class Runs(NamedTuple):
    """One job: a run for each row of ``shares``, or of the scenario's own values if it has no key.

    Its answer is ``reduce(values)``, of values shaped (field, step, district, run).
    """

    shares: Array
    replicates: Sequence[int]
    reduce: Callable[[Array], Array] = np.asarray


@dataclass(frozen=True, eq=False)
class Simulator:
    """A scenario, its free keys and its data."""

    scenario: Scenario
    priors: Mapping[str, Prior]
    observations: Observations

    @property
    def lanes(self) -> int:
        """How many runs fill a block."""
        setup, kept = self.scenario.setup, self.observations.values[..., 0].size
        return len(replicate_blocks(256, len(setup.world), 10 * kept, setup.size)[0])

    def values(self, shares: Array) -> dict[str, Array]:
        """The keys' values at shares of their priors, shape (run, key)."""
        pairs = zip(self.priors.items(), shares.T, strict=False)
        return {key: np.array(prior.at(column)) for (key, prior), column in pairs}

    def prepare(self, job: Runs) -> Callable[[], Answer]:
        """The job, ready for a worker that has no files."""
        distinct, rows = np.unique(job.shares, axis=0, return_inverse=True)
        table = self.values(distinct)
        # The baseline does not depend on any intervention.
        table = {key: table[key] for key in table if not key.startswith("interventions.")}
        draws = draws_of(self.scenario, table, len(distinct)) if table else None
        setups: dict[int, Setup | str] = {}
        for row in range(len(draws.rebuilt) if draws else 0):
            try:
                setups[row] = draws.rebuilt[row][0] if draws else ""
            except Exception as error:  # Keys may be invalid together; other runs must go on.
                setups[row] = reason(error)
        model = _Model(self.scenario.setup, None if setups else draws, setups, self.lanes)
        return partial(model.answer, job, rows.ravel(), self.observations)


@dataclass(frozen=True, eq=False)
class _Model:
    """A setup with draws that share blocks, or else each row's setup or the reason it has none."""

    setup: Setup
    draws: Draws | None
    setups: Mapping[int, Setup | str]
    lanes: int

    def answer(self, job: Runs, rows: Array, observations: Observations) -> Answer:
        """The job's answer, in which a failed run is NaN, or the reason if all fail."""
        values = np.full((*observations.values.shape, len(rows)), np.nan)
        places, errors = np.arange(len(rows)), []
        alike = [places[rows == row] for row in self.setups] or [places]
        waiting = [
            each[at : at + self.lanes] for each in alike for at in range(0, len(each), self.lanes)
        ]
        while waiting:
            block = waiting.pop()
            try:
                replicates = [job.replicates[at] for at in block]
                values[..., block] = self._run(replicates, rows[block], observations)
            except Exception as error:  # A user's rule may raise anything.
                waiting += list(block[:, None]) if len(block) > 1 else []
                errors += [reason(error)] * (len(block) == 1)
        if len(errors) == len(rows):
            return errors[0].removeprefix("ValueError: ")
        values[~np.isfinite(values)] = np.nan
        return job.reduce(values)

    def _run(self, replicates: Sequence[int], rows: Array, observations: Observations) -> Array:
        setup: Any = self.setups.get(rows[0], self.setup)
        if isinstance(setup, str):
            raise ValueError(setup)
        if self.draws:
            ((setup, _, _),) = self.draws.blocks(setup, {}, replicates, rows)
        engine = setup.engine(replicates)
        values = np.empty((*observations.values.shape, len(replicates)))
        for row, step in enumerate(observations.steps):
            engine.step(step - engine.number)
            for at, field in enumerate(observations.fields):
                values[at, row] = engine.state[field]
        return values


def statistics_of(summaries: Summaries, seed: Sequence[int], values: Array) -> Array:
    """Reduce runs to their statistics."""
    return summaries.of_runs(values, np.random.default_rng(seed))


def halves_apart(observations: Observations, values: Array) -> Array:
    """Reduce runs to the leveled second half less the first, run by run."""
    first, second = np.split(observations.leveled(values), 2, axis=-1)
    return second - first


def slope_of(observations: Observations, values: Array) -> Array:
    """Reduce runs to the mean of :func:`halves_apart`, with a failed pair as no change."""
    return np.nan_to_num(halves_apart(observations, values)).mean(axis=-1)

"""A scenario's baseline at many values of its free keys, seen where the data are."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from marchland.analysis.calibration.observations import Observations
from marchland.analysis.calibration.summaries import Summaries
from marchland.analysis.results.workers import replicate_blocks
from marchland.analysis.sweeps.rounds import Answer
from marchland.analysis.sweeps.trials import reason
from marchland.scenarios.draws import slot_of
from marchland.scenarios.scenario import Scenario
from marchland.scenarios.sweep import Prior
from marchland.simulation.arrays import Array
from marchland.simulation.draws import Draws, Slot
from marchland.simulation.engine import Engine, Setup

#: A setup, or the reason that there is none, and the runs of a job that share it.
Block = tuple[Setup | str, list[int]]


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

    @cached_property
    def slots(self) -> dict[str, Slot | None]:
        """Where each key of the baseline goes within a block, or None if it needs its own setup."""
        keys = (key for key in self.priors if not key.startswith("interventions."))
        return {key: slot_of(self.scenario, key, self.priors[key].range or ()) for key in keys}

    @property
    def reloading(self) -> list[str]:
        """The keys for whose every value the scenario is loaded, and perhaps fitted, anew."""
        return [key for key, slot in self.slots.items() if slot is None]

    def values(self, shares: Array) -> dict[str, Array]:
        """The keys' values at shares of their priors, shape (run, key)."""
        pairs = zip(self.priors.items(), shares.T, strict=False)
        return {key: np.array(prior.at(column)) for (key, prior), column in pairs}

    def prepare(self, job: Runs) -> Callable[[], Answer]:
        """The job, ready for a worker that has no files."""
        table = self.values(job.shares)
        shared = {slot: table[key] for key in table if (slot := self.slots.get(key))}
        keys = [key for key in table if key in self.reloading]
        alike = defaultdict(list)
        for run in range(len(job.shares)):
            alike[tuple(table[key][run] for key in keys)].append(run)
        blocks, lanes = [], self.lanes
        for values, runs in alike.items():
            setup = self._setup(dict(zip(keys, values, strict=True)))
            blocks += [(setup, runs[at : at + lanes]) for at in range(0, len(runs), lanes)]
        return partial(_answer, job, blocks, Draws(shared), self.observations)

    def _setup(self, changes: Mapping[str, Any]) -> Setup | str:
        try:
            return (self.scenario.with_settings(changes) if changes else self.scenario).setup
        except Exception as error:  # Keys may be invalid together; other runs must go on.
            return reason(error)


def _answer(job: Runs, blocks: list[Block], shared: Draws, observations: Observations) -> Answer:
    """The job's answer, in which a failed run is NaN, or the reason if all fail."""
    values = np.full((*observations.values.shape, len(job.shares)), np.nan)
    waiting, errors = list(blocks), list[str]()
    while waiting:
        setup, runs = waiting.pop()
        if isinstance(setup, str):
            errors += [setup] * len(runs)
            continue
        replicates = [job.replicates[run] for run in runs]
        try:
            ((drawn, _, _),) = shared.blocks(setup, {}, replicates, runs)
            values[..., runs] = _observed(drawn.engine(replicates), observations)
        except Exception as error:  # A user's rule may raise anything.
            if len(runs) > 1:
                waiting += [(setup, [run]) for run in runs]
            else:
                errors.append(reason(error))
    if len(errors) == len(job.shares):
        return errors[0]
    values[~np.isfinite(values)] = np.nan
    return job.reduce(values)


def _observed(engine: Engine, observations: Observations) -> Array:
    values = np.empty((*observations.values.shape, len(engine.replicates)))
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

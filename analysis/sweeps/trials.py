"""A scenario run for its totals alone: as one point of a sweep, or as a plain function."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from marchland.analysis.results.effects import COST, has_cost, with_cost
from marchland.analysis.results.workers import replicate_blocks
from marchland.scenarios.files import PathLike
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.arrays import Array
from marchland.simulation.draws import Draws
from marchland.simulation.engine import Setup
from marchland.simulation.errors import MarchlandError
from marchland.simulation.recording import BASELINE, Arms, Recording, simulate

#: The rows of a trial's first axis: an arm everywhere, and it and the baseline where it acted.
ALL, TARGETED, TARGETED_BASELINE = range(3)
#: Points with their numbers, or with the reason that they failed.
Batch = list[tuple[int, Array | str]]
Batches = Generator[Batch, None, None]


@dataclass(frozen=True, eq=False)
class Trial:
    """Every arm and replicate of a scenario, ready for a worker that has no files.

    With ``points``, it stands for that many variants, whose replicates share blocks.
    """

    setup: Setup
    arms: Arms
    fields: Sequence[str]
    cost: bool
    steps: int
    replicates: range
    alarms: Sequence[str]
    points: Draws | None = None

    @classmethod
    def of(cls, scenario: Scenario, *, cost: bool = False) -> Self:
        """The trial that a scenario describes, and if asked its ``cost`` as the last outcome."""
        run, alarms = scenario.settings.run, tuple(scenario.alarms)
        model = scenario.setup, scenario.arms, scenario.outcomes
        return cls(*model, cost, run.steps, range(run.replicates), alarms)

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The fields, and then the cost."""
        return (*self.fields, *[COST] * self.cost)

    @property
    def size(self) -> int:
        """The steps of districts and agents that one point takes."""
        return self.setup.size * self.steps * len(self.replicates) * len(self.arms)

    def run(self) -> tuple[Array, Array]:
        """Each point's alarms, and outcomes shaped (point, 3, arm, outcome, replicate)."""
        points, each = len(self.points or [None]), len(self.replicates)
        raised = np.zeros(points * each)
        values = np.full((3, len(self.arms), len(self.outcomes), len(raised)), np.nan)
        for block in replicate_blocks(len(raised), len(self.setup.world), 1, self.setup.size):
            rows, places = np.divmod(block, each)
            recordings = self._recordings((places + self.replicates.start).tolist(), rows)
            for arm, recording in enumerate(recordings):
                raised[block] += sum(recording.totals[name].sum(axis=0) for name in self.alarms)
                for column, outcome in enumerate(self.outcomes):
                    cell = values[:, arm, column, block.start : block.stop]
                    cell[ALL] = recording.over(outcome)
                    if arm:
                        cell[TARGETED] = recording.over(outcome, recording.targeted)
                        cell[TARGETED_BASELINE] = recordings[0].over(outcome, recording.targeted)
        values = np.moveaxis(values.reshape(*values.shape[:3], points, each), 3, 0)
        return raised.reshape(points, each).sum(axis=1), values

    def singly(self) -> list[Self]:
        """A trial for each point."""
        table = self.points.values if self.points else {}
        rows = range(len(self.points or ()))
        return [replace(self, points=Draws({s: table[s][[row]] for s in table})) for row in rows]

    def _recordings(self, replicates: Sequence[int], rows: Array) -> list[Recording]:
        setup, arms = self.setup, self.arms
        if self.points:
            ((setup, arms, _),) = self.points.blocks(setup, arms, replicates, rows)
        fields = (*self.fields, *self.alarms)
        found = simulate(setup, arms, replicates, steps=self.steps, outcomes=fields, record="none")
        return [with_cost(each) if self.cost else each for each in found.values()]


def run_batch(batch: Sequence[tuple[list[int], Trial | str]]) -> Batch:
    """Run trials, each with the numbers of its points, to one flat array a point."""
    results: Batch = []
    for points, trial in batch:
        if isinstance(trial, str):
            results.append((points[0], trial))
            continue
        try:
            results += zip(points, map(np.append, *trial.run()), strict=True)
        except Exception as error:  # A user's rule may raise anything; other points must go on.
            alone: Sequence[Trial | str] = trial.singly() if points[1:] else [reason(error)]
            results += run_batch([([n], each) for n, each in zip(points, alone, strict=True)])
    return results


def reason(error: Exception) -> str:
    """Why a point failed, on one line."""
    kind = "" if isinstance(error, MarchlandError) else f"{type(error).__name__}: "
    return kind + " ".join(str(error).splitlines())


class OutcomeFunction:
    """A picklable function from settings and a seed to outcomes. Data are read and fitted once.

    Parameters
    ----------
    scenario
        A scenario or its file.
    settings
        Dotted keys to change for every call.

    Examples
    --------
    >>> function = marchland.OutcomeFunction("scenario.toml", {"run.replicates": 2})
    >>> function({"interventions.jobs.push": 0}, seed=3)["jobs.events.difference"]
    0.0
    """

    def __init__(
        self, scenario: PathLike | Scenario, settings: Mapping[str, object] | None = None
    ) -> None:
        self.scenario = load_scenario(scenario, settings)

    def __call__(
        self, settings: Mapping[str, object] | None = None, seed: int | None = None, **keys: object
    ) -> dict[str, float]:
        """Run the scenario with dotted keys changed, given as a mapping or as keywords.

        Returns
        -------
        dict
            Each outcome's mean over the replicates as ``ARM.OUTCOME``, and each effect as
            ``ARM.OUTCOME.difference``.
        """
        scenario = load_scenario(self.scenario, {**(settings or {}), **keys}, seed)
        trial = Trial.of(scenario, cost=has_cost(scenario.arms))
        values = trial.run()[1][0, ALL]
        means, effects = values.mean(axis=-1), (values - values[0]).mean(axis=-1)
        results = {}
        for row, arm in enumerate(trial.arms):
            for column, outcome in enumerate(trial.outcomes):
                results[f"{arm}.{outcome}"] = float(means[row, column])
                if arm != BASELINE:
                    results[f"{arm}.{outcome}.difference"] = float(effects[row, column])
        return results

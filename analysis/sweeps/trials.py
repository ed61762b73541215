"""A scenario run for its totals alone: as one point of a sweep, or as a plain function."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from marchland.analysis.results.workers import replicate_blocks
from marchland.scenarios.files import PathLike
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.arrays import Array
from marchland.simulation.engine import Setup
from marchland.simulation.errors import MarchlandError
from marchland.simulation.recording import BASELINE, Arms, simulate

#: The rows of a trial's first axis: an arm everywhere, and it and the baseline where it acted.
ALL, TARGETED, TARGETED_BASELINE = range(3)
#: Points with their numbers, or with the reason that they failed.
Batch = list[tuple[int, Array | str]]
Batches = Generator[Batch, None, None]


@dataclass(frozen=True, eq=False)
class Trial:
    """Every arm and replicate of one scenario, ready for a worker that has no files."""

    setup: Setup
    arms: Arms
    outcomes: Sequence[str]
    steps: int
    replicates: int
    alarms: Sequence[str]

    @classmethod
    def of(cls, scenario: Scenario) -> Self:
        """The trial that a scenario describes."""
        run, alarms = scenario.settings.run, tuple(scenario.alarms)
        return cls(
            scenario.setup, scenario.arms, scenario.outcomes, run.steps, run.replicates, alarms
        )

    @property
    def size(self) -> int:
        """The district-steps that it takes."""
        return len(self.setup.world) * self.steps * self.replicates * len(self.arms)

    def run(self) -> tuple[float, Array]:
        """The number of alarms raised, and outcomes shaped (3, arm, outcome, replicate)."""
        raised, fields = 0.0, (*self.outcomes, *self.alarms)
        values = np.full((3, len(self.arms), len(self.outcomes), self.replicates), np.nan)
        for block in replicate_blocks(self.replicates, len(self.setup.world)):
            recordings = simulate(
                self.setup,
                self.arms,
                block,
                steps=self.steps,
                outcomes=fields,
                record="none",
            )
            for arm, recording in enumerate(recordings.values()):
                raised += sum(recording.totals[name].sum() for name in self.alarms)
                for column, outcome in enumerate(self.outcomes):
                    cell = values[:, arm, column, block.start : block.stop]
                    cell[ALL] = recording.over(outcome)
                    if arm:
                        area = recording.targeted
                        cell[TARGETED] = recording.over(outcome, area)
                        cell[TARGETED_BASELINE] = recordings[BASELINE].over(outcome, area)
        return raised, values


def run_batch(batch: Sequence[tuple[int, Trial | str]]) -> Batch:
    """Run numbered trials, each to one flat array."""
    results: Batch = []
    for point, trial in batch:
        try:
            results.append((point, trial if isinstance(trial, str) else np.append(*trial.run())))
        except Exception as error:  # A user's rule may raise anything; other points must go on.
            results.append((point, reason(error)))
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
        trial = Trial.of(load_scenario(self.scenario, {**(settings or {}), **keys}, seed))
        values = trial.run()[1][ALL]
        means, effects = values.mean(axis=-1), (values - values[0]).mean(axis=-1)
        results = {}
        for row, arm in enumerate(trial.arms):
            for column, outcome in enumerate(trial.outcomes):
                results[f"{arm}.{outcome}"] = float(means[row, column])
                if arm != BASELINE:
                    results[f"{arm}.{outcome}.difference"] = float(effects[row, column])
        return results

"""A scenario run for its totals alone: as one point of a sweep, or as a plain function."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from marchland.analysis.results.workers import replicate_blocks
from marchland.scenarios.scenario import Scenario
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

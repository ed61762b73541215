"""What a run's effects and report need, gathered block by block so that memory stays small."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd

from marchland.analysis.results.effects import COST, EFFECT_COLUMNS, paired_effect, with_cost
from marchland.analysis.runs.places import PlaceSummary
from marchland.simulation.arrays import Array
from marchland.simulation.recording import BASELINE, Recording

AREAS = ("all", "targeted")
TRAJECTORY_VALUES = 2_000_000


class RunSummary:
    """Totals of a run's arms. Feed it blocks in the order of their replicates.

    Attributes
    ----------
    places
        The outcomes by district.
    """

    def __init__(self) -> None:
        self.replicates = 0
        self.places = PlaceSummary()
        self.steps: Array = np.empty(0, dtype=int)
        self.counts: frozenset[str] = frozenset()
        self.stocks: frozenset[str] = frozenset()
        self._pairs: dict[tuple[str, str, str], list[Array]] = defaultdict(list)
        self._trajectories: dict[tuple[str, str], list[Array]] = defaultdict(list)
        self._targeted: dict[str, Array] = {}

    def add(self, block: Mapping[str, Recording]) -> None:
        """Take in one block of every arm."""
        baseline = block[BASELINE]
        self.steps, self.counts, self.stocks = baseline.steps, baseline.counts, baseline.stocks
        for arm, recording in block.items():
            self._targeted[arm] = self._targeted.get(arm, 0) + recording.targeted.sum(axis=-1)
            for outcome in recording.totals:
                key = arm, outcome
                if self.replicates * len(self.steps) < TRAJECTORY_VALUES:
                    over_districts = np.sum if outcome in self.counts | self.stocks else np.mean
                    self._trajectories[key].append(
                        over_districts(recording.values[outcome], axis=1)
                    )
            areas: dict[str, Array | None] = {"all": None}
            if arm != BASELINE:
                areas["targeted"] = recording.targeted
            # A field of the user's that is called cost keeps its place.
            pair = [
                each if COST in each.totals else with_cost(each) for each in (baseline, recording)
            ]
            for (name, area), outcome in product(areas.items(), pair[0].totals):
                both = [each.over(outcome, area) for each in pair]
                self._pairs[arm, name, outcome].append(np.array(both))
        self.replicates += baseline.targeted.shape[-1]
        self.places.add(block)

    def paired(self, arm: str, area: str, outcome: str) -> Array:
        """The baseline's and the arm's outcome over an area, shape (2, replicate)."""
        return np.concatenate(self._pairs[arm, area, outcome], axis=-1)

    def targeted(self, arm: str) -> Array:
        """The share of replicates in which an arm acts on each district."""
        return self._targeted[arm] / self.replicates

    def idle(self, arm: str, outcomes: Sequence[str]) -> bool:
        """Whether an arm leaves all these outcomes exactly as in the baseline."""
        return all(
            np.array_equal(*self.paired(arm, "all", outcome))
            and np.array_equal(self.places.mean(arm, outcome), self.places.mean(BASELINE, outcome))
            for outcome in outcomes
        )

    def trajectory(self, arm: str, outcome: str) -> Array:
        """An outcome over all districts, shape (recorded step, replicate)."""
        return np.concatenate(self._trajectories[arm, outcome], axis=-1)

    def effects(self, arms: Sequence[str], outcomes: Sequence[str]) -> pd.DataFrame:
        """The table of ``effects.csv``."""
        keys = [(a, area, o) for a in arms if a != BASELINE for area in AREAS for o in outcomes]
        rows = [(*key, *map(float, paired_effect(*self.paired(*key)).values())) for key in keys]
        return pd.DataFrame(rows, columns=["arm", "area", "outcome", *EFFECT_COLUMNS])

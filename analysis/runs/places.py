"""What a run says of each district, gathered block by block so that memory stays small."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from marchland.simulation.arrays import Array
from marchland.simulation.recording import BASELINE, Recording
from marchland.simulation.world import World

KEPT_STEPS = 49
KEPT_VALUES = 1_000_000  # Of each arm's outcome, for its ranges and its histogram.
FEWEST_KEPT_RUNS = 100
Key = tuple[str, str]


class PlaceSummary:
    """Each arm's outcomes by district. Feed it blocks in the order of their replicates.

    Attributes
    ----------
    steps
        The steps of :meth:`course`: all that were recorded, or an even choice of them.
    """

    def __init__(self) -> None:
        self.replicates = 0
        self.steps: Array = np.empty(0, dtype=int)
        self._sums: dict[Key, Array] = {}
        self._courses: dict[Key, Array] = {}
        self._totals: dict[Key, list[Array]] = defaultdict(list)
        self._finals: dict[Key, list[Array]] = defaultdict(list)

    def add(self, block: Mapping[str, Recording]) -> None:
        """Take in one block of every arm."""
        baseline = block[BASELINE]
        districts, runs = baseline.targeted.shape
        stride = max(1, -(-len(baseline.steps) // KEPT_STEPS))
        rows = slice((len(baseline.steps) - 1) % stride, None, stride)
        self.steps = baseline.steps[rows]
        room = max(FEWEST_KEPT_RUNS, KEPT_VALUES // districts) - self.replicates
        for arm, recording in block.items():
            for outcome, totals in recording.totals.items():
                key, values = (arm, outcome), recording.values[outcome]
                change = totals - baseline.totals[outcome]
                sums = np.array([each.sum(axis=1) for each in (totals, change, change**2)])
                self._sums[key] = self._sums.get(key, 0) + sums
                self._courses[key] = self._courses.get(key, 0) + values[rows].sum(axis=-1)
                if room > 0:
                    self._totals[key].append(totals[:, :room].copy())
                    self._finals[key].append(values[-1:, :, :room].copy())
        self.replicates += runs

    def mean(self, arm: str, outcome: str) -> Array:
        """An outcome over all steps, as the mean of the runs, shape (district,)."""
        return self._sums[arm, outcome][0] / self.replicates

    def spread(self, arm: str, outcome: str) -> Array:
        """The range that holds 9 runs in 10, shape (2, district)."""
        totals = np.hstack(self._totals[arm, outcome])
        return np.quantile(totals, [0.05, 0.95], axis=1, method="inverted_cdf")

    def change(self, arm: str, outcome: str) -> Array:
        """The mean paired change and the ends of its 95% interval, shape (3, district)."""
        runs = self.replicates
        _, mean, square = self._sums[arm, outcome] / runs
        error = np.sqrt(np.maximum(square - mean**2, 0) / max(runs - 1, 1))
        reach = stdtrit(runs - 1, 0.975) * error
        return np.array([mean, mean - reach, mean + reach])

    def course(self, arm: str, outcome: str) -> Array:
        """The mean of the runs at each of ``steps``, shape (district, step)."""
        return self._courses[arm, outcome].T / self.replicates

    def finals(self, arm: str, outcome: str) -> Array:
        """Every district's value at the last recorded step of each run, in one list."""
        return np.concatenate(self._finals[arm, outcome], axis=-1).ravel()

    def table(self, world: World, arms: Sequence[str], outcomes: Sequence[str]) -> pd.DataFrame:
        """The table of ``places.csv``."""
        places = {"district": world.ids, "name": world.names, "province": world.provinces}
        columns = ("mean", "q05", "q95", "difference", "low", "high")
        parts = []
        for key in ((arm, outcome) for arm in arms for outcome in outcomes):
            figures = (self.mean(*key), *self.spread(*key), *self.change(*key))
            named = {"arm": key[0], "outcome": key[1]} | dict(zip(columns, figures, strict=True))
            parts.append(pd.DataFrame(places | named))
        return pd.concat(parts, ignore_index=True)

"""A scenario as a plain function, for optimizers and other tools' samplers."""

from collections.abc import Mapping
from typing import Any

from marchland.analysis.sweeps.trials import ALL, Trial
from marchland.scenarios.files import PathLike
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.recording import BASELINE


class OutcomeFunction:
    """A picklable function from settings and a seed to outcomes. Data are read and fitted once.

    Call it with a mapping of dotted keys, or with the keys as keywords. It returns each outcome's
    mean over the replicates as ``ARM.OUTCOME``, and each effect as ``ARM.OUTCOME.difference``.
    """

    def __init__(
        self, scenario: PathLike | Scenario, settings: Mapping[str, Any] | None = None
    ) -> None:
        self.scenario = load_scenario(scenario, settings)

    def __call__(
        self, settings: Mapping[str, Any] | None = None, seed: int | None = None, **keys: Any
    ) -> dict[str, float]:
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

"""A scenario as a plain function, for optimizers and other tools' samplers."""

from collections.abc import Mapping

from marchland.analysis.sweeps.trials import ALL, Trial
from marchland.scenarios.files import PathLike
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.recording import BASELINE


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

"""Everything that a forecast tests at earlier origins, from one set of futures at each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from marchland.analysis.forecast.escalation import hit_rates, tested_rises
from marchland.analysis.forecast.exposure import Exposed, tested_exposure
from marchland.analysis.forecast.models import OUTCOMES
from marchland.analysis.results.backtest import MONTHLY, OURS, backtest, overall
from marchland.simulation.arrays import Arrays
from marchland.simulation.panel import Panel
from marchland.simulation.rules.events.covariates import PREFIX
from marchland.simulation.rules.exposure.residents import Residents
from marchland.simulation.rules.exposure.sites import Sites
from marchland.simulation.world import World


@dataclass(frozen=True, eq=False)
class TrackRecord:
    """How the method did on this history.

    Attributes
    ----------
    scores
        By outcome, model and horizon. People exposed are scored over the whole horizon.
    rises
        The hit rate of the list of likely rises, and its base rates; empty if untested.
    gains
        For each covariate and outcome, the skill with it less the skill without it.
    """

    scores: pd.DataFrame
    rises: dict[str, float]
    gains: pd.DataFrame

    @classmethod
    def of(
        cls,
        panel: Panel,
        world: World,
        horizon: int,
        predict: Callable[[Panel], Arrays],
        residents: Residents | None,
        seed: int,
    ) -> Self:
        """Test ``predict``, and then again without each of the panel's covariates."""
        rises, exposures = [], []

        def predict_and_test(past: Panel) -> Arrays:
            draws = predict(past)
            rises.append(tested_rises(panel, past, draws["events"]))
            if residents is not None and panel.log is not None:
                exposed = Exposed(Sites.fit(past, residents), draws["events"], seed)
                exposures.append(tested_exposure(panel, past, exposed))
            return draws

        scores, gains = backtest(panel, horizon, predict_and_test, world=world), []
        for name in (name for name in panel.series if name.startswith(PREFIX)):
            rest = {key: values for key, values in panel.series.items() if key != name}
            without = backtest(replace(panel, series=rest), horizon, predict, world=world)
            gain = (_skill(scores) - _skill(without)).add_prefix("gain_")
            gains.append({"covariate": name.removeprefix(PREFIX), **gain})
        if any(map(len, exposures)):
            people = MONTHLY.mean(pd.concat(exposures), ["outcome", "horizon"])
            scores = pd.concat([scores, people[scores.columns]], ignore_index=True)
        return cls(scores, hit_rates(rises), pd.DataFrame(gains))


def _skill(scores: pd.DataFrame) -> pd.Series:
    if scores.empty:
        return pd.Series(np.nan, OUTCOMES)
    table = overall(scores)
    return table[table["model"] == OURS].set_index("outcome")["skill"].reindex(OUTCOMES)

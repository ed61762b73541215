"""Invented series in which the right explanation is known."""

import numpy as np

from marchland.analysis.warning.explanations import Attributions
from marchland.analysis.warning.gradients import importances
from marchland.analysis.warning.series import Weekly
from marchland.simulation.calendar import Calendar

FEATURES = ("arrests", "clashes", "looting", "protests", "riots", "shelling")


def planted_series(
    driver: str = "protests", lag: int = 6, places: int = 24, weeks: int = 400, seed: int = 0
) -> Weekly:
    """Event types that are all alike, except that deaths follow one of them ``lag`` weeks later."""
    random = np.random.default_rng(seed)
    events = random.negative_binomial(1, 1 / 3, (places, lag + weeks, len(FEATURES)))
    rate = random.uniform(1, 4, (places, 1)) * (1 + events[:, :weeks, FEATURES.index(driver)])
    return Weekly(
        places=tuple(f"Invented {number:02}" for number in range(1, places + 1)),
        features=(*FEATURES, "deaths"),
        calendar=Calendar("week", "2010-01-02"),
        values=np.dstack([events[:, lag:], random.poisson(rate)]).astype(float),
    )


def strongest(reasons: Attributions) -> tuple[str, int]:
    """The feature and the lag that rank first, by median over places, for the first week ahead."""
    features, lags = (np.median(each, 0) for each in importances(reasons.values.mean(0)[:, 0]))
    return reasons.series.features[features.argmax()], int(lags.argmax()) + 1

"""Forecasts from past origins, scored beside naive ones."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from marchland.analysis.results import scores
from marchland.analysis.warning.draws import Escalation
from marchland.analysis.warning.presets import Design
from marchland.analysis.warning.series import Weekly
from marchland.simulation.arrays import Array

if TYPE_CHECKING:
    from marchland.analysis.warning.model import WarningModel

TRANSFORMER, SKIP = "transformer", "linear skip alone"
NAIVE = ("all zero", "last value", "trailing weeks")
ORIGINS = 8
DRAWS = 1000
#: Each score, and the column that counts what it is a mean of.
COUNTED_BY = {
    "crps": "weeks",
    "mae": "weeks",
    "coverage": "active_weeks",
    "width": "active_weeks",
    "total_coverage": "active_totals",
    "escalation_brier": "totals",
}


def last_origins(series: Weekly, design: Design, earliest: int) -> range:
    """Up to eight origins a horizon apart, each given as the number of weeks before it."""
    return range(len(series) - design.horizon, earliest - 1, -design.horizon)[:ORIGINS][::-1]


def naive_draws(lookback: Array, horizon: int) -> dict[str, Array]:
    """The baselines' draws, shaped (place, horizon, draw), from deaths shaped (place, week)."""
    weeks = lookback.shape[1]
    # Each draw runs on from one past week, so every week ahead has all past weeks as its draws.
    trailing = lookback[:, (np.arange(horizon)[:, None] + np.arange(weeks)) % weeks]
    last = np.repeat(lookback[:, -1:, None], horizon, axis=1)
    return dict(zip(NAIVE, (np.zeros_like(last), last, trailing), strict=True))


def score_origins(
    series: Weekly,
    models: Mapping[str, "WarningModel"],
    origins: Iterable[int],
    escalation: Escalation,
    seed: int = 0,
) -> pd.DataFrame:
    """One row an origin and model, with the baselines. All are scored on the same places.

    ``origin`` is the first day of the last week used. Coverage and width are those of the 90% band
    where the lookback has deaths.
    """
    rows = []
    for origin in origins:
        pasts = {name: model.ready(series.before(origin)) for name, model in models.items()}
        places = sorted(set.intersection(*(set(past.places) for past in pasts.values())))
        if not places:
            continue
        design = next(iter(models.values())).design
        deaths = series.only(np.isin(series.places, places)).deaths
        lookback = deaths[:, origin - design.lookback : origin]
        observed = deaths[:, origin : origin + design.horizon]
        threshold = escalation.threshold(deaths[:, :origin][:, -design.horizon :].sum(axis=1))
        forecasts = {
            name: models[name].draws(past.only(np.isin(past.places, places)), DRAWS, seed)
            for name, past in pasts.items()
        } | naive_draws(lookback, design.horizon)
        for name, draws in forecasts.items():
            found = _scores(draws, observed, lookback.sum(axis=1) > 0, threshold)
            rows.append({"origin": series.calendar.label(origin - 1), "model": name, **found})
    columns = ["origin", "model", *COUNTED_BY, *dict.fromkeys(COUNTED_BY.values())]
    return pd.DataFrame(rows, columns=columns)


def summarize(backtest: pd.DataFrame) -> pd.DataFrame:
    """Each model's mean scores over all origins, and its ``skill`` against the best naive CRPS."""

    def total(column: pd.Series) -> pd.Series:
        return column.groupby(backtest["model"], sort=False).sum()

    means = pd.DataFrame(
        {
            score: total(backtest[score] * backtest[count]) / total(backtest[count])
            for score, count in COUNTED_BY.items()
        }
    )
    means.insert(1, "skill", scores.skill(means["crps"], means["crps"][list(NAIVE)].min()))
    return means.reset_index()


def _scores(draws: Array, observed: Array, active: Array, threshold: Array) -> dict[str, float]:
    low, median, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=-1, method="inverted_cdf")
    totals, total = draws.sum(axis=1), observed.sum(axis=1)
    each = {
        "crps": scores.crps(draws, observed),
        "mae": np.abs(median - observed),
        "coverage": scores.coverage(draws[active], observed[active]),
        "width": np.where(np.isnan(observed), np.nan, high - low)[active],
        "total_coverage": scores.coverage(totals[active], total[active]),
        "escalation_brier": scores.brier(totals - threshold[:, None], total - threshold, 0),
    }
    known = {name: pd.Series(values.ravel()) for name, values in each.items()}
    counts = {COUNTED_BY[name]: values.count() for name, values in known.items()}
    return {name: values.mean() for name, values in known.items()} | counts

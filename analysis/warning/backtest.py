"""The shared backtest, set up for weekly paths of deaths."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from marchland.analysis.results import scores
from marchland.analysis.results.backtest import (
    Backtest,
    Hindcast,
    Metric,
    all_zero,
    last_value,
    trailing,
)
from marchland.analysis.warning.outlook import Escalation
from marchland.analysis.warning.presets import Design, design_of
from marchland.analysis.warning.series import Weekly
from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.panel import Panel

if TYPE_CHECKING:
    from marchland.analysis.warning.model import WarningModel

TRANSFORMER, SKIP = "transformer", "linear skip alone"
NAIVE = {"all zero": all_zero, "last value": last_value, "trailing weeks": trailing}
ORIGINS = 8
DRAWS = 1000


def last_origins(series: Weekly, design: Design, earliest: int) -> range:
    """Up to eight origins a horizon apart, each given as the number of weeks before it."""
    return range(len(series) - design.horizon, earliest - 1, -design.horizon)[:ORIGINS][::-1]


def score_origins(
    series: Weekly,
    models: Mapping[str, "WarningModel"],
    origins: Iterable[int],
    escalation: Escalation,
    seed: int = 0,
) -> pd.DataFrame:
    """One row an origin and model. ``origin`` is the first day of the last week used."""

    def predict(past: Panel) -> dict[str, Arrays]:
        weeks = series.before(len(past))
        return {name: {"deaths": _draws(model, weeks, seed)} for name, model in models.items()}

    backtest = _weekly(escalation, max(model.design.lookback for model in models.values()))
    table = backtest.run(series.panel, [weeks - 1 for weeks in origins], predict)
    return table.drop(columns=["outcome", "horizon"])


def summarize(table: pd.DataFrame) -> pd.DataFrame:
    """Each model's mean scores over all origins, and its ``skill`` against the best naive CRPS."""
    backtest = _weekly(Escalation(), design_of().lookback)
    crps, *others = backtest.metrics
    return backtest.mean(table)[["model", crps, "skill", *others]]


def _weekly(escalation: Escalation, lookback: int) -> Backtest:
    metrics: dict[str, Metric] = {
        "crps": (Hindcast.crps, "weeks"),
        "mae": (_absolute_error, "weeks"),
        "coverage": (Hindcast.coverage, "active_weeks"),
        "width": (_band_width, "active_weeks"),
        "total_coverage": (_total_coverage, "active_totals"),
        "escalation_brier": (partial(_escalation_brier, escalation), "totals"),
    }
    return Backtest(
        benchmarks=NAIVE, window=lookback, metrics=metrics, activity="deaths", by_horizon=False
    )


def _draws(model: "WarningModel", past: Weekly, seed: int) -> Array:
    """Shape (horizon, place, draw), with NaN where the model has no forecast."""
    ready = model.ready(past)
    draws = np.full((len(past.places), model.design.horizon, DRAWS), np.nan)
    if ready.places:
        draws[np.isin(past.places, ready.places)] = model.draws(ready, DRAWS, seed)
    return draws.swapaxes(0, 1)


def _absolute_error(case: Hindcast) -> Array:
    return np.abs(np.quantile(case.draws, 0.5, axis=-1, method="inverted_cdf") - case.observed)


def _band_width(case: Hindcast) -> Array:
    low, high = np.quantile(case.draws, [0.05, 0.95], axis=-1, method="inverted_cdf")
    return np.where(np.isnan(case.observed), np.nan, high - low)[:, case.active]


def _total_coverage(case: Hindcast) -> Array:
    return scores.coverage(case.draws.sum(axis=0), case.observed.sum(axis=0))[case.active]


def _escalation_brier(escalation: Escalation, case: Hindcast) -> Array:
    threshold = escalation.threshold(case.recent[-len(case.draws) :].sum(axis=0))
    excess = case.draws.sum(axis=0) - threshold[:, None]
    return scores.brier(excess, case.observed.sum(axis=0) - threshold, 0)

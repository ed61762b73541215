"""Forecasts from earlier origins, each refitted, scored beside the VIEWS benchmarks.

The benchmarks are those of the VIEWS prediction challenge (Hegre and others, 2024).
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from marchland.analysis.results import scores
from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.kernels.counts import negative_binomial
from marchland.simulation.panel import Panel

OURS = "marchland"
BENCHMARKS = ("all_zero", "last_value", "last_12_months")
ORIGINS, SPACING, YEAR = 6, 6, 12
POISSON_DRAWS = 1000
# Each score, and the column that counts what it is a mean of.
SCORES = {
    "crps": "cases",
    "brier": "cases",
    "coverage": "active_cases",
    "national_coverage": "origins",
}
COLUMNS = ["outcome", "model", "horizon", *SCORES, "skill", "cases", "active_cases", "origins"]


def origins(panel: Panel, horizon: int) -> list[int]:
    """Up to six periods, six apart, each with a year before it and the horizon after it."""
    observed = np.cumsum(np.isfinite(panel.series["events"]).any(axis=1))
    latest = range(len(panel) - 1 - horizon, -1, -SPACING)[:ORIGINS]
    return sorted(period for period in latest if observed[period] >= YEAR)


def benchmarks(past: Array) -> dict[str, Array]:
    """Each benchmark's draws for any month ahead, shape (district, draw). Gaps are passed over."""
    past = past[np.isfinite(past).any(axis=1)][-YEAR:]
    if not len(past):
        past = np.full((1, past.shape[1]), np.nan)
    last, active = np.zeros((past.shape[1], POISSON_DRAWS), dtype=np.int32), past[-1] > 0
    evenly = np.tile((np.arange(POISSON_DRAWS) + 0.5) / POISSON_DRAWS, (active.sum(), 1))
    luck = np.random.default_rng(0).permuted(evenly, axis=1)
    last[active] = negative_binomial(luck, past[-1, active, None])
    return dict(zip(BENCHMARKS, (np.zeros((len(last), 1)), last, past.T), strict=True))


def backtest(panel: Panel, horizon: int, predict: Callable[[Panel], Arrays]) -> pd.DataFrame:
    """One row an outcome, model and horizon. It is empty if the history is too short.

    ``predict`` is handed the past up to each origin, and gives draws by outcome, shaped (month,
    district, draw). The Brier score is that of any event or death. ``coverage`` is that of 90%
    intervals by randomized PIT, in districts with an event in the year before the origin, and
    ``national_coverage`` that of their monthly sums over all districts.
    """
    rows = [
        row
        for origin in origins(panel, horizon)
        for row in _scored(panel, origin, predict(panel.before(origin + 1)))
    ]
    if not rows:
        return pd.DataFrame(columns=COLUMNS)
    return _averaged(pd.DataFrame(rows), ["outcome", "horizon"])[COLUMNS]


def overall(table: pd.DataFrame) -> pd.DataFrame:
    """A backtest over all horizons: one row an outcome and model."""
    totals = {score: table[score] * table[count] for score, count in SCORES.items()}
    return _averaged(table.assign(**totals).drop(columns=["horizon", "skill"]), ["outcome"])


def _scored(panel: Panel, origin: int, predicted: Arrays) -> Iterator[dict]:
    """Sums of scores, over the districts that every model could forecast and that were observed."""
    active = np.nansum(panel.series["events"][: origin + 1][-YEAR:], axis=0) > 0
    for outcome, ours in predicted.items():
        series = panel.series[outcome]
        rivals = benchmarks(series[: origin + 1])
        comparable = np.isfinite(rivals[BENCHMARKS[-1]]).all(axis=1)
        for ahead, month in enumerate(ours, 1):
            observed = series[origin + ahead]
            scored = comparable & np.isfinite(observed)
            if not scored.any():
                continue
            for model, draws in {OURS: month, **rivals}.items():
                total = draws.sum(axis=0, where=scored[:, None])
                # Where a model foresaw nothing and nothing came, every score of error is zero.
                some = scored & ((observed > 0) | draws.any(axis=1))
                yield {
                    "outcome": outcome,
                    "model": model,
                    "horizon": ahead,
                    "crps": scores.crps(draws[some], observed[some]).sum(),
                    "brier": scores.brier(draws[some], observed[some]).sum(),
                    "coverage": scores.coverage(
                        draws[scored & active], observed[scored & active]
                    ).sum(),
                    "national_coverage": float(scores.coverage(total, observed[scored].sum())),
                    "cases": scored.sum(),
                    "active_cases": (scored & active).sum(),
                    "origins": 1,
                }


def _averaged(sums: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Sums as means by ``keys`` and model, with the skill against the best benchmark."""
    table = sums.groupby([*keys, "model"], sort=False, as_index=False).sum()
    for score, count in SCORES.items():
        table[score] = table[score] / table[count].where(table[count] > 0)
    rivals = table["crps"].where(table["model"].isin(BENCHMARKS))
    best = rivals.groupby([table[key] for key in keys]).transform("min")
    return table.assign(skill=scores.skill(table["crps"], best))

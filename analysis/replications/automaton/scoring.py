"""Point forecasts of counts: the paper's measures, and the naive forecasts that they must beat."""

import numpy as np
import pandas as pd

from marchland.simulation.arrays import Array
from marchland.simulation.rules.analog.memory import half_up

TRAILING = 12
ALL_ZERO = "all zero"
BASELINES = (ALL_ZERO, "last period", "trailing median", "trailing mean")
HIT_RATES = {"exact": 0, "one_away": 1, "three_away": 3}


def baselines(counts: Array, first: int, *, recursive: bool) -> dict[str, Array]:
    """Naive forecasts of the periods from ``first`` on, shape (period, district).

    Recursive ones know only what came before ``first``.
    """
    past = pd.DataFrame(counts)
    window = past.rolling(TRAILING, min_periods=1)
    rows = np.arange(first, len(counts)) - 1
    rows = np.full_like(rows, first - 1) if recursive else rows
    tables = (pd.DataFrame(np.zeros(counts.shape)), past, window.median(), window.mean())
    return {name: table.to_numpy()[rows] for name, table in zip(BASELINES, tables, strict=True)}


def measures(predicted: Array, observed: Array, previous: Array) -> dict[str, float]:
    """Errors of unrounded forecasts, and hit rates of rounded ones. An empty share is NaN.

    An onset is a count above zero where the observed one before it, ``previous``, was zero.
    """
    miss, rounded = np.abs(predicted - observed), half_up(predicted)
    onset, alarm = (previous == 0) & (observed > 0), (previous == 0) & (rounded > 0)
    return {
        "mae": _mean(miss),
        "rmse": _mean(miss**2) ** 0.5,
        **{name: _mean(np.abs(rounded - observed) <= away) for name, away in HIT_RATES.items()},
        "mae_nonzero": _mean(miss[observed > 0]),
        "onset_precision": _mean(onset[alarm]),
        "onset_recall": _mean(alarm[onset]),
        "zero_share": _mean(observed == 0),
    }


def _mean(values: Array) -> float:
    return float(values.mean()) if values.size else np.nan

"""How much each depot holds, and how a set of depots fares over some futures."""

import math

import numpy as np

from marchland.simulation.arrays import Array


def stock_for_level(loads: Array, level: float) -> Array:
    """The stock that meets a new future's load with at least the chance ``level``.

    ``loads`` has the shape (depot, draw). A new draw is as likely to fall in any of the n + 1 gaps
    between n sorted ones, so the rank is taken out of n + 1.
    """
    rank = min(math.ceil(round(level * (loads.shape[1] + 1), 6)), loads.shape[1])
    return np.ceil(np.sort(loads, axis=1)[:, rank - 1].round(6))


def stock_from_total(loads: Array, total: float, capacity: Array) -> Array:
    """Share out a fixed stock so that the expected unmet need is least.

    A unit is worth the chance that it gets used, so depots with room end up equally likely to run
    out. Stock beyond a depot's worst future is not placed.
    """
    ladder = np.minimum(np.ceil(np.sort(loads, axis=1).round(6)), capacity[:, None])
    ladder = np.column_stack([np.zeros(len(loads)), ladder])
    shares = [np.interp(math.floor(total), ladder.sum(axis=0), rungs) for rungs in ladder]
    return np.diff(np.floor(np.cumsum(shares) + 0.5), prepend=0)


def score(cost: Array, shares: Array, stock: Array, need: Array) -> dict[str, float]:
    """Judge depots on need shaped (district, draw). ``cost`` and ``shares`` are (depot, district).

    Gives the mean distance that need travels, the distance within which 90% of it lies, the share
    of it that the stock meets, and the share of futures in which no depot runs out.
    """
    loads, flows = shares @ need, shares * need.sum(axis=1)
    total, used = flows.sum(), flows > 0
    scores = dict.fromkeys(("mean_distance", "distance_90", "need_met"), np.nan)
    if total > 0:
        scores = {
            "mean_distance": cost[used] @ flows[used] / total,
            "distance_90": np.quantile(cost[used], 0.9, weights=flows[used], method="inverted_cdf"),
            "need_met": np.minimum(loads, stock[:, None]).sum() / total,
        }
    scores["no_shortage"] = enough(loads, stock).all(axis=0).mean()
    return {name: float(value) for name, value in scores.items()}


def enough(loads: Array, stock: Array) -> Array:
    """Whether each depot's stock meets its load in each future."""
    return loads.round(6) <= stock[:, None]

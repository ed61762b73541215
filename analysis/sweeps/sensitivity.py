"""Which swept keys move a result: the indices that suit each design, with 95% intervals."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from marchland.analysis.sweeps.designs import CASE, EXPERTS, Design, unit_problem
from marchland.simulation.arrays import Array

COLUMNS = ["key", "index", "value", "low", "high"]
RESAMPLES = 200
Z = 1.959964
ROUNDING = 1e-12
#: A key, the name of an index, its value and the ends of its interval.
Row = tuple[str, str, float, float, float]


def indices(design: Design, response: Array, leave_outs: Array, seed: int) -> pd.DataFrame:
    """The indices of one result, under ``COLUMNS``. A result that never changes has none.

    Parameters
    ----------
    response
        Its mean at each point, and NaN where the point failed.
    leave_outs
        The same with each group of replicates left out in turn, shape (point, group).
    """
    known = response[np.isfinite(response)]
    rows: list[Row] = []
    if len(known) and np.ptp(known) > ROUNDING * np.abs(known).max():
        method = design.settings.design
        with np.errstate(divide="ignore", invalid="ignore"):
            if method == "grid":
                rows += _grid(design, response, leave_outs)
            else:
                analyze = {"latin_hypercube": _hypercube, "morris": _morris, "sobol": _sobol}
                rows += analyze[method](design, response, seed)
    return pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(COLUMNS[2:], float))


def _around(key: str, index: str, value: float, margin: float) -> Row:
    return key, index, value, value - margin, value + margin


def _first_order(y: Array) -> Array:
    """V(E(Y | X)) / V(Y), of results shaped (earlier keys, X, later keys, ...)."""
    return y.mean(axis=(0, 2)).var(axis=0) / y.var(axis=(0, 1, 2))


def _total(y: Array) -> Array:
    """E(V(Y | every key but X)) / V(Y), of results shaped likewise."""
    return y.var(axis=1).mean(axis=(0, 1)) / y.var(axis=(0, 1, 2))


def _jackknife_error(leave_outs: Array) -> float:
    return np.sqrt((len(leave_outs) - 1) * leave_outs.var()) if len(leave_outs) > 1 else np.nan


def _grid(design: Design, response: Array, leave_outs: Array) -> Iterator[Row]:
    """Sobol's indices over a full grid are exact sums. Their intervals jackknife the replicates."""
    if not np.isfinite(response).all():
        return
    sizes, groups = design.coordinates.max(axis=0) + 1, leave_outs.shape[1]
    both = np.column_stack([response, leave_outs])
    for axis, key in enumerate(design.values):
        cube = both.reshape(sizes[:axis].prod(), sizes[axis], -1, 1 + groups)
        for index, share in (("first_order", _first_order(cube)), ("total", _total(cube))):
            error = _jackknife_error(share[1:])
            margin = stdtrit(groups - 1, 0.975) * error
            low, high = np.clip([share[0] - margin, share[0] + margin], 0, 1)
            yield key, index, share[0], low, high


def _hypercube(design: Design, response: Array, seed: int) -> Iterator[Row]:
    """First-order indices from bins of each key, and partial rank correlations."""
    from scipy.stats import rankdata

    kept = np.isfinite(response)
    response, coordinates, count = response[kept], design.coordinates[kept], int(kept.sum())
    spare = count - coordinates.shape[1] - 2
    if spare < 2:
        return
    columns = {key: pd.Series(values)[kept] for key, values in design.values.items()}
    ordered = [k for k, v in columns.items() if v.dtype.kind in "if" and k not in (CASE, EXPERTS)]
    ranks = rankdata([*(columns[key] for key in ordered), response], axis=1)
    ranks -= ranks.mean(axis=1, keepdims=True)
    for (key, values), share in zip(columns.items(), coordinates.T, strict=True):
        bins = (share * np.sqrt(count).round()).astype(int)
        if key not in ordered or values.nunique() <= bins.max():
            bins = pd.factorize(values.astype(str))[0]
        random = np.random.default_rng(seed)
        draws = (random.integers(count, size=count) for _ in range(RESAMPLES))
        error = pd.Series([_explained(bins[draw], response[draw]) for draw in draws]).std()
        yield _around(key, "first_order", _explained(bins, response), Z * error)
        if key in ordered:
            pair = [ordered.index(key), len(ordered)]
            own, others = ranks[pair].T, np.delete(ranks, pair, axis=0).T
            rest = own - others @ np.linalg.lstsq(others, own)[0]
            # Other keys may fix the ranks entirely, which leaves only rounding to correlate.
            value = np.corrcoef(rest.T)[0, 1] if np.abs(rest[:, 1]).max() > 1e-6 else 0.0
            low, high = np.tanh(np.arctanh(value) + np.array([-Z, Z]) / np.sqrt(spare))
            yield key, "rank_correlation", value, low, high


def _explained(bins: Array, response: Array) -> float:
    """The share of variance between bins, less what chance alone would put there."""
    centered, sizes = response - response.mean(), np.bincount(bins)
    between = (np.bincount(bins, centered) ** 2 / np.maximum(sizes, 1)).sum()
    within = (centered @ centered - between) / (len(bins) - np.count_nonzero(sizes))
    return 1 - within / centered.var(ddof=1)


def _whole_blocks(response: Array, size: int) -> Array:
    """The points of those Morris paths or Sobol samples in which no point failed."""
    return np.repeat(np.isfinite(response).reshape(-1, size).all(axis=1), size)


def _morris(design: Design, response: Array, seed: int) -> Iterator[Row]:
    from SALib.analyze import morris

    keys = list(design.values)
    kept = _whole_blocks(response, len(keys) + 1)
    paths = kept.sum() // (len(keys) + 1)
    if paths < 2:
        return
    found = morris.analyze(
        unit_problem(len(keys)),
        design.coordinates[kept],
        response[kept],
        num_resamples=RESAMPLES,
        num_levels=design.settings.levels,
        seed=seed,
    )
    for at, key in enumerate(keys):
        sigma = found["sigma"][at]
        yield _around(key, "mu_star", found["mu_star"][at], found["mu_star_conf"][at])
        yield _around(key, "mu", found["mu"][at], stdtrit(paths - 1, 0.975) * sigma / paths**0.5)
        yield _around(key, "sigma", sigma, np.nan)


def _sobol(design: Design, response: Array, seed: int) -> Iterator[Row]:
    from SALib.analyze import sobol

    keys, pairs = list(design.values), design.settings.second_order
    size = len(keys) * (1 + pairs) + 2
    kept = _whole_blocks(response, size)
    if kept.sum() < 2 * size:
        return
    found = sobol.analyze(
        unit_problem(len(keys)),
        response[kept],
        calc_second_order=pairs,
        num_resamples=RESAMPLES,
        seed=seed + 1,  # SALib takes a seed of 0 for none.
    )
    for at, key in enumerate(keys):
        yield _around(key, "first_order", found["S1"][at], found["S1_conf"][at])
        yield _around(key, "total", found["ST"][at], found["ST_conf"][at])
    for pair in combinations(range(len(keys)), 2) if pairs else ():
        name = " with ".join(keys[at] for at in pair)
        yield _around(name, "second_order", found["S2"][pair], found["S2_conf"][pair])

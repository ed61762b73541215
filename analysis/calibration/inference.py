"""Approximate Bayesian computation: from simulated statistics to draws from the posterior.

A regression turns many statistics into an estimate of each key and of its square (Fearnhead and
Prangle, 2012). The runs whose estimates lie nearest the data's are kept, and each is moved by a
second regression to where it would lie had it matched exactly (Beaumont, Zhang and Balding, 2002).
A run's error is enlarged to what it would be had both regressions left it out, so that overfitting
narrows no interval.

A key is handled as its share of the prior, from 0 to 1, which makes every prior uniform.
"""

import numpy as np

from marchland.simulation.arrays import Array

KEPT_SHARE = 1 / 3
#: The next round covers this many of the posterior's standard deviations on either side.
REACH = 4.5
NARROWEST = 1e-7
RIDGE = 1e-8


def posterior(shares: Array, statistics: Array, observed: Array) -> Array:
    """Draws shaped (draw, key), from runs spread evenly over a box that holds the posterior.

    ``shares`` and ``statistics`` have a row a run, and ``observed`` is the data's statistics.
    """
    # The model has never been seen beyond its own range, and an outlier must not steer the fit.
    both = np.vstack([statistics, observed.clip(statistics.min(axis=0), statistics.max(axis=0))])
    both = np.arcsinh(_standardized(both) / 3)
    keys = _standardized(shares)
    targets = np.hstack([keys, _standardized(keys**2)])
    estimate, errors, leverage = _regression(both[:-1], targets, both[-1])
    estimates, precision = targets - errors, 1 / (errors.std(axis=0) + RIDGE)
    distance = (((estimates - estimate) * precision) ** 2).sum(axis=1)
    kept = np.sort(np.argsort(distance, kind="stable")[: round(KEPT_SHARE * len(shares))])
    middle, errors, second = _regression(estimates[kept], shares[kept], estimate)
    draws = middle.clip(0, 1) + errors / ((1 - leverage[kept]) * (1 - second))[:, None]
    return 1 - np.abs(1 - np.abs(draws) % 2)  # Reflected at the prior's ends.


def box_around(draws: Array) -> Array:
    """The lowest and highest share of each key that is still worth running, shape (2, key)."""
    middle, reach = np.median(draws, axis=0), np.maximum(REACH * draws.std(axis=0), NARROWEST)
    low = np.minimum(middle - reach, draws.min(axis=0))
    return np.clip([low, np.maximum(middle + reach, draws.max(axis=0))], 0, 1)


def _standardized(values: Array) -> Array:
    spread, size = values.std(axis=0), np.abs(values).max(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 1e-11 * size, spread, np.inf)


def _regression(x: Array, y: Array, at: Array) -> tuple[Array, Array, Array]:
    """The least-squares value of y at one x, and each row's error and leverage."""
    both = _standardized(np.vstack([x, at]))
    both = np.column_stack([np.ones(len(both)), both])
    design = both[:-1]
    solved = np.linalg.solve(design.T @ design + RIDGE * len(x) * np.eye(both.shape[1]), design.T)
    mean = y.mean(axis=0)
    coefficients = solved @ (y - mean)
    leverage = np.minimum((design * solved.T).sum(axis=1), 0.9)
    return mean + both[-1] @ coefficients, y - mean - design @ coefficients, leverage

"""The additive and multiplicative effects probit in NumPy alone, written apart from ours.

Like our sampler, it works from pairs' sums and redraws only rejected normal numbers.
Actors' factors depend on one another, so that step alone is a loop.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs
from scipy.special import ndtr, ndtri

GRID = np.linspace(-0.998, 0.998, 999)
SPREAD = 1 - GRID**2
LOG_SPREAD = np.log(SPREAD)


def gaussian(precision, shift, noise):
    upper, _ = dpotrf(precision)
    return dtrtrs(upper, dtrtrs(upper, shift, trans=1)[0] + noise)[0]


def precision_of(values, rng):
    count, size = values.shape
    upper, _ = dpotrf(np.eye(size) + values.T @ values)
    root = dtrtrs(upper, rng.standard_normal((size, count + size + 2)))[0]
    return root @ root.T


def truncated(mean, scale, sign, rng):
    drawn = mean + scale * rng.standard_normal(len(mean))
    bad = np.flatnonzero(drawn * sign < 0)
    side = sign[bad] * scale
    drawn[bad] = mean[bad] - side * ndtri(rng.random(len(bad)) * ndtr(mean[bad] / side))
    return drawn


def sample(cells, start, sweeps, seed):
    """Coefficients and rho after each sweep, shape (term + 1, sweep), without the settling ones."""
    rng = np.random.Generator(np.random.SFC64(seed))
    low, high = np.minimum(cells.sender, cells.receiver), np.maximum(cells.sender, cells.receiver)
    order = np.lexsort((cells.year, high, low, cells.sender > cells.receiver))
    i, j, x = cells.sender[order], cells.receiver[order], np.asfortranarray(cells.covariates[order])
    sign = np.nan_to_num(2 * cells.conflict[order] - 1).reshape(2, -1)
    (size, terms), n = x.shape, i.max() + 1
    pair = i * n + j
    design = np.column_stack([x, np.eye(2 * n)[2 * i] + np.eye(2 * n)[2 * j + 1]])
    gram, crossed = design.T @ design, design.T @ np.roll(design, size // 2, axis=0)
    prior = np.zeros_like(gram)
    prior[:terms, :terms] = x.T @ x / (100 * size)
    blocks = terms + 2 * np.arange(n)[:, None, None] + np.indices((2, 2))[:, None]

    def by_pair(values):
        return np.bincount(pair, values.ravel(), n * n).reshape(n, n)

    def by_cell(matrix):
        return matrix.take(pair).reshape(2, -1)

    years = by_pair(np.ones(size))
    additive, swapped = rng.normal(0, 0.3, (n, 2)), rng.normal(0, 0.3, (n, 4))  # Rows are v, u.
    fixed = (x @ start).reshape(2, -1) + by_cell(additive[:, :1] + additive[:, 1])
    z, rho, trace = fixed.copy(), 0.0, []
    affinity = by_cell(swapped[:, 2:] @ swapped[:, :2].T)
    for _ in range(sweeps // 4 + sweeps):
        mean, scale, boost = fixed + affinity, np.sqrt(1 - rho**2), 1 / (1 - rho**2)
        z[0] = truncated(mean[0] + rho * (z[1] - mean[1]), scale, sign[0], rng)
        z[1] = truncated(mean[1] + rho * (z[0] - mean[0]), scale, sign[1], rng)

        left = z - affinity
        left -= rho * left[::-1]
        sums = by_pair(left)
        shift = boost * np.concatenate(
            [left.ravel() @ x, np.stack([sums.sum(1), sums.sum(0)], 1).ravel()]
        )
        prior[blocks[0], blocks[1]] = precision_of(additive, rng)
        effects = gaussian(
            boost * (gram - rho * crossed) + prior, shift, rng.standard_normal(len(shift))
        )
        additive = effects[terms:].reshape(n, 2)
        fixed = (x @ effects[:terms]).reshape(2, -1) + by_cell(additive[:, :1] + additive[:, 1])

        left = z - fixed
        sums = by_pair(left)
        sums = boost * (sums - rho * sums.T)
        targets = np.repeat(np.stack([sums, sums.T], axis=2), 2, axis=2)
        mixing = boost * np.array([[1, -rho], [-rho, 1]]).repeat(2, 0).repeat(2, 1)
        factor_prior = precision_of(swapped[:, [2, 3, 0, 1]], rng)
        for actor, noise in enumerate(rng.standard_normal((n, 4))):
            precision = factor_prior + mixing * ((swapped.T * years[actor]) @ swapped)
            drawn = gaussian(precision, np.einsum("jk,jk->k", swapped, targets[actor]), noise)
            swapped[actor, 2:], swapped[actor, :2] = drawn[:2], drawn[2:]

        affinity = by_cell(swapped[:, 2:] @ swapped[:, :2].T)
        left -= affinity
        misfit = (np.vdot(left, left) - 2 * GRID * (left[0] @ left[1])) / SPREAD
        log_weight = -((size // 2 + 1) * LOG_SPREAD + misfit) / 2
        weight = np.cumsum(np.exp(np.maximum(log_weight - log_weight.max(), -40)))
        rho = GRID[np.searchsorted(weight, rng.random() * weight[-1])]
        trace.append([*effects[:terms], rho])
    return np.array(trace[-sweeps:]).T

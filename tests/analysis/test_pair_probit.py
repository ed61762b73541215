from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

from marchland.analysis.groups import draws
from marchland.analysis.groups.probit import Cells, plain_probit, sample
from marchland.analysis.groups.regression import areas

ACTORS = 24


def generator():
    return np.random.Generator(np.random.SFC64(0))


@pytest.fixture(scope="module")
def network():
    """Cells drawn from the model in shuffled order, with the true u'v and chances."""
    rng = np.random.default_rng(3)
    (a, c), (u, v) = rng.normal(0, 0.4, (2, ACTORS)), rng.normal(0, 0.7, (2, ACTORS, 2))
    x, noise = rng.normal(size=(2, 14, ACTORS, ACTORS))
    mean = -0.8 + 0.6 * x + a[:, None] + c + u @ v.T
    # Mixing each direction with the other gives unit variance and a correlation of 0.6.
    noise = np.sqrt(0.9) * noise + np.sqrt(0.1) * noise.swapaxes(1, 2)
    present = rng.random((14, ACTORS)) < 0.9
    where = np.argwhere(present[:, :, None] & present[:, None] & ~np.eye(ACTORS, dtype=bool))
    at = tuple(rng.permutation(where).T)
    covariates = np.column_stack([np.ones(len(where)), x[at]])
    return Cells(*at, (mean + noise > 0)[at] * 1.0, covariates), u @ v.T, stats.norm.cdf(mean)[at]


def test_the_sampler_recovers_known_values(network):
    cells, affinity, chance = network
    hidden = np.arange(len(chance)) % 10 == 0
    cells = replace(cells, conflict=np.where(hidden, np.nan, cells.conflict))

    posterior = sample(cells, sweeps=1200, seed=0)

    assert_allclose(posterior.draws.mean(axis=1)[1:], [0.6, 0.6], atol=0.07)
    assert np.corrcoef(posterior.affinity.ravel(), affinity.ravel())[0, 1] > 0.8
    additive = sample(cells, sweeps=200, seed=0, rank=0)
    full, without = (np.abs(each.chance - chance[hidden]).mean() for each in (posterior, additive))
    assert full < without / 2


def test_a_seed_gives_one_chain(network):
    first, again, other = (sample(network[0], sweeps=20, seed=seed).draws for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_plain_probit_of_two_classes_is_their_normal_scores():
    x = np.repeat([0.0, 1.0], 1000)
    conflict = np.r_[np.arange(1000) < 100, np.arange(1000) < 500] * 1.0
    found = plain_probit(Cells(x, x, x, conflict, np.column_stack([np.ones(2000), x])))
    assert_allclose(found, [stats.norm.ppf(0.1), -stats.norm.ppf(0.1)], atol=1e-4)


def test_vectorized_normals_are_normal_and_independent():
    values = np.empty((2, 200_000))
    draws.fill_normal(values.ravel(), generator())
    assert stats.kstest(values.ravel(), "norm").pvalue > 0.01
    assert stats.kstest((values**2).sum(axis=0), stats.chi2(2).cdf).pvalue > 0.01
    assert abs(np.corrcoef(values)[0, 1]) < 0.01


@pytest.mark.parametrize("floor", [-1.0, 0.5, 9.0])
def test_truncated_normal(floor):
    rng = generator()
    values = [draws.normal_above(floor, rng) for _ in range(3000)]
    assert stats.kstest(values, stats.truncnorm(floor, np.inf).cdf).pvalue > 0.01


def test_gaussian_has_the_right_mean_and_covariance():
    rng, precision = generator(), np.array([[4.0, 1, 1], [1, 3, -1], [1, -1, 2]])
    values = np.tile([1.0, 2, 3], (6000, 1))
    for row in values:
        draws.gaussian(np.triu(precision), row, rng)
    assert_allclose(values.mean(axis=0), np.linalg.solve(precision, [1, 2, 3]), atol=0.04)
    assert_allclose(np.cov(values.T), np.linalg.inv(precision), atol=0.04)


def test_precision_is_wishart():
    rng, values = generator(), np.array([[1.0, 2], [0, 1], [-1, -1]])
    wishart = stats.wishart(3 + 4, np.linalg.inv(np.eye(2) + values.T @ values))
    found = np.array([draws.precision_of.py_func(values, rng) for _ in range(4000)])
    assert_allclose(found.mean(axis=0), wishart.mean(), rtol=0.05)
    assert_allclose(found.var(axis=0), wishart.var(), rtol=0.12)


@given(st.integers(0, 999))
def test_areas_match_scikit_learn_with_ties(seed):
    rng = np.random.default_rng(seed)
    conflict, chance = np.r_[0, 1, rng.integers(2, size=30)], rng.integers(8, size=32) / 8
    expected = roc_auc_score(conflict, chance), average_precision_score(conflict, chance)
    assert_allclose(areas(conflict, chance), expected)

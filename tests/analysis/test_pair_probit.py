from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.linalg import block_diag
from sklearn.metrics import average_precision_score, roc_auc_score

from marchland.analysis.groups import probit
from marchland.analysis.groups.probit import Cells, plain_probit, sample
from marchland.analysis.groups.regression import areas

ACTORS = 24


def generator():
    return np.random.Generator(np.random.SFC64(0))


@pytest.fixture(scope="module")
def network():
    """Cells drawn from the model in shuffled order, with the true chances."""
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
    return Cells(*at, (mean + noise > 0)[at] * 1.0, covariates), stats.norm.cdf(mean)[at]


def test_the_sampler_recovers_known_values(network):
    cells, chance = network
    hidden = np.arange(len(chance)) % 10 == 0
    cells = replace(cells, conflict=np.where(hidden, np.nan, cells.conflict))

    posterior = sample(cells, sweeps=1200, seed=0)

    assert_allclose(posterior.draws.mean(axis=1)[1:], [0.6, 0.6], atol=0.07)
    assert np.corrcoef(posterior.chance, chance[hidden])[0, 1] > 0.9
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


@pytest.mark.parametrize(("mean", "sign"), [(1.0, 1), (0.5, -1), (-90.0, 1), (-1.0, 0)])
def test_truncated_normal(mean, sign):
    values = probit.draw_truncated(np.full(3000, mean), 2.0, np.full(3000, sign), generator())
    low, high = (-mean / 2 if sign == side else -side * np.inf for side in (1, -1))
    assert stats.kstest(values, stats.truncnorm(low, high, mean, 2).cdf).pvalue > 0.01


def test_an_actors_factors_are_a_generalized_least_squares_draw():
    rng, rho = generator(), 0.5
    uv, sums, prior = rng.normal(size=(5, 4)), rng.normal(size=(5, 5)), np.diag([1.0, 2, 3, 4])
    np.fill_diagonal(sums, 0)
    design = np.vstack([block_diag(uv[j, 2:], uv[j, :2]) for j in range(1, 5)])
    weights = np.kron(np.eye(4), np.linalg.inv([[1, rho], [rho, 1]]))
    observed = np.column_stack([sums[0, 1:], sums[1:, 0]]).ravel()
    covariance = np.linalg.inv(prior + design.T @ weights @ design)

    def first_actor(noise):
        return probit.draw_factors(uv, sums, 1 - np.eye(5), prior, rho, np.tile(noise, (5, 1)))[0]

    mean = first_actor(np.zeros(4))
    root = np.column_stack([first_actor(noise) - mean for noise in np.eye(4)])
    assert_allclose(mean, covariance @ design.T @ weights @ observed)
    assert_allclose(root @ root.T, covariance)


def test_precision_is_wishart():
    rng, values = generator(), np.array([[1.0, 2], [0, 1], [-1, -1]])
    wishart = stats.wishart(3 + 4, np.linalg.inv(np.eye(2) + values.T @ values))
    found = np.array([probit.draw_precision(values, rng) for _ in range(4000)])
    assert_allclose(found.mean(axis=0), wishart.mean(), rtol=0.05)
    assert_allclose(found.var(axis=0), wishart.var(), rtol=0.12)


def test_a_covariates_unit_does_not_matter(network):
    cells = network[0]
    scaled = replace(cells, covariates=cells.covariates * [1, 1e6])
    plain, large = (sample(each, sweeps=20, seed=0).draws for each in (cells, scaled))
    assert_allclose(large * [[1], [1e6], [1]], plain, rtol=1e-6)


@given(st.integers(0, 999))
def test_areas_match_scikit_learn_with_ties(seed):
    rng = np.random.default_rng(seed)
    conflict, chance = np.r_[0, 1, rng.integers(2, size=30)], rng.integers(8, size=32) / 8
    expected = roc_auc_score(conflict, chance), average_precision_score(conflict, chance)
    assert_allclose(areas(conflict, chance), expected)

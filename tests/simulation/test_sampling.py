import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import stats

from marchland.simulation.kernels.counts import CHUNK, negative_binomial


def test_a_geometric_count_by_hand():
    # Mean 1 and dispersion 1 give the chances 1/2, 1/4, 1/8...
    assert_array_equal(negative_binomial([0.49, 0.51, 0.74, 0.76, 0.9], 1, 1), [0, 1, 1, 2, 3])


@pytest.mark.parametrize("dispersion", [0.02, 0.7, 100])
def test_counts_are_scipys_quantiles_for_any_mean(dispersion):
    random = np.random.default_rng(1)
    uniform, mean = random.random(1001), 10 ** random.uniform(-4, 5, 1001)
    exact = stats.nbinom.ppf(uniform, 1 / dispersion, 1 / (1 + dispersion * mean))
    assert_array_equal(negative_binomial(uniform, mean, dispersion), exact)


def test_no_dispersion_is_poisson_even_where_the_chance_of_zero_underflows():
    uniform, mean = np.linspace(0.01, 0.99, 33)[:, None], [0, 0.3, 20, 690, 800, 5000]
    assert_array_equal(negative_binomial(uniform, mean), stats.poisson.ppf(uniform, mean))


def test_a_count_does_not_depend_on_its_place_in_the_array():
    uniform = np.random.default_rng(2).random(CHUNK + 50)
    assert_array_equal(
        negative_binomial(uniform, 3, 1)[-77:], negative_binomial(uniform[-77:], 3, 1)
    )


def test_an_unknown_mean_gives_an_unknown_count():
    assert_array_equal(negative_binomial(0.5, [np.nan, 1.0]), [np.nan, 1])


@given(st.floats(1e-6, 1 - 1e-6), st.floats(0, 3), st.floats(0, 3))
def test_a_higher_mean_never_gives_fewer(uniform, steady, clustered):
    mean = np.geomspace(0.01, 300, 60)
    assert np.all(np.diff(negative_binomial(uniform, mean, steady + clustered / mean)) >= 0)

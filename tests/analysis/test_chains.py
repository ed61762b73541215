import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from marchland.analysis.results import chains


def sticky(memory, shape):
    return lfilter([1], [1, -memory], np.random.default_rng(1).normal(size=shape))


def test_autocorrelation_by_hand():
    assert_allclose(chains.autocorrelation([1, 2, 3, 4]), [1, 0.25, -0.3, -0.45])


@pytest.mark.parametrize("memory", [0.0, 0.5, 0.9])
def test_effective_size_of_an_autoregression(memory):
    size = chains.effective_sample_size(sticky(memory, (20, 10_001))).mean()
    assert size == pytest.approx(10_001 * (1 - memory) / (1 + memory), rel=0.07)


def test_gelman_rubin_by_hand():
    assert chains.gelman_rubin([[1, 2, 3], [4, 5, 6]]) == pytest.approx((2 / 3 + 4.5) ** 0.5)


def test_geweke_is_standard_normal_for_settled_chains_and_large_for_drifting_ones():
    draws = sticky(0.8, (300, 4000))
    assert chains.geweke(draws).std() == pytest.approx(1, abs=0.15)
    assert (chains.geweke(draws + np.linspace(0, 4, 4000)) < -2).all()


def test_a_stuck_chain_passes_no_check():
    stuck = np.full((2, 100), 0.5)
    for check in (chains.effective_sample_size, chains.gelman_rubin, chains.geweke):
        assert np.isnan(check(stuck)).all()


def test_rubins_rules():
    assert_allclose(chains.rubin([-0.14, -0.15, -0.16], [0.02] * 3), (-0.15, 0.023094), atol=1e-6)

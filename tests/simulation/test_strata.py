import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from marchland.simulation.kernels.streams import Random
from marchland.simulation.rules.events.strata import stratified


def uniform(replicates, districts=50, step=1):
    return stratified(Random(3, "rule", step, np.array(replicates), districts), "events")


@pytest.mark.parametrize(("first", "count"), [(0, 2), (0, 64), (192, 64), (0, 1024)])
def test_each_equal_part_gets_one_replicate(first, count):
    parts = np.sort((uniform(range(first, first + count)) * count).astype(int))
    assert_array_equal(parts, np.tile(np.arange(count), (50, 1)))


def test_a_number_depends_on_its_own_replicate_only():
    whole = uniform(range(70))
    assert_array_equal(uniform([41]), whole[:, [41]])
    assert_array_equal(uniform([69, 3, 20]), whole[:, [69, 3, 20]])


def test_one_replicate_is_uniform_and_independent_over_districts_and_steps():
    now, later = (uniform([5], 20_000, step)[:, 0] for step in (1, 2))
    assert stats.kstest(now, "uniform").pvalue > 0.01
    assert abs(np.corrcoef([now[1:], now[:-1], later[1:]]) - np.eye(3)).max() < 0.03


def test_totals_vary_over_replicates_as_those_of_independent_districts_do():
    totals = (uniform(range(4000), 300) < 0.1).sum(axis=0)
    assert totals.var() == pytest.approx(300 * 0.1 * 0.9, rel=0.08)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from marchland import MarchlandError, World


def test_ids_that_look_alike_stay_apart():
    world = World.from_edges([("AF0101", "007"), ("007", "7")])
    assert (world.ids, world.number("007"), world.number("7")) == (("AF0101", "007", "7"), 1, 2)


def test_a_repeated_id_and_a_shared_name_are_errors():
    with pytest.raises(MarchlandError, match="'a' repeats"):
        World.from_edges([], ids=["a", "a"])
    with pytest.raises(MarchlandError, match="Use an id: 'a', 'b'"):
        World.from_edges([("a", "b")], names=["Centre", "Centre"]).number("Centre")


@given(size=st.integers(1, 12), width=st.integers(1, 70), seed=st.integers(0, 99))
def test_neighbor_sums_match_a_matrix_product_and_ignore_the_block(size, width, seed):
    random = np.random.default_rng(seed)
    upper = np.triu(random.random((size, size)) * (random.random((size, size)) < 0.3), 1)
    world = World.from_edges(np.argwhere(upper), ids=range(size), weights=upper[upper > 0])
    matrix, values = upper + upper.T, random.random((2, size, width))
    totals = matrix.sum(axis=1, keepdims=True)

    assert_allclose(world.neighbor_sum(values), matrix @ values)
    assert_allclose(world.neighbor_mean(values), matrix @ values / np.where(totals, totals, 1))
    assert_array_equal(world.neighbor_mean(values[..., -1:]), world.neighbor_mean(values)[..., -1:])
    assert len(world.islands) == (totals == 0).sum()

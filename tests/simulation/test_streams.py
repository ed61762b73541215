import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from marchland.simulation.kernels.streams import Random, philox, uniform_at


def stream(seed=1, rule="r", step=1, replicates=range(50)):
    return Random(seed, rule, step, np.array(replicates), 200)


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [
        (0, [0] * 4, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        (-1, [0xFFFFFFFF] * 4, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        (
            0x299F31D0A4093822,
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            "d16cfe09 94fdcceb 5001e420 24126ea1",
        ),
    ],
)
def test_philox_gives_its_authors_known_answers(key, counter, expected):
    assert " ".join(f"{word:08x}" for word in philox(key, *counter)) == expected


def test_a_replicate_draws_the_same_alone_in_a_block_and_in_a_kernel():
    block = stream().uniform("u", draws=2)
    assert_array_equal(stream(replicates=[37]).uniform("u", draws=2), block[..., 37:38])
    assert uniform_at(stream().key("u"), 1, 37, 5, 1) == block[1, 5, 37]


def test_each_part_of_the_key_gives_an_unrelated_stream():
    streams = [stream(), stream(seed=2), stream(rule="s"), stream(step=2)]
    draws = [each.uniform("u").ravel() for each in streams] + [stream().uniform("v").ravel()]
    assert np.abs(np.corrcoef(draws) - np.eye(5)).max() < 0.04


def test_draws_follow_their_distributions():
    assert stats.kstest(stream().uniform("u").ravel(), "uniform").pvalue > 0.01
    assert stats.kstest(stream().normal("n").ravel(), "norm").pvalue > 0.01

import inspect

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from marchland.simulation.borders import Borders
from marchland.simulation.kernels import lanes
from marchland.simulation.kernels.lanes import (
    WIDTH,
    address,
    aligned,
    clip,
    load,
    load_from,
    maximum,
    minimum,
    prefetch,
    splat,
    store,
    tanh,
    where,
)


def operations(left, right, out):
    a, b = load_from(address(left, 0), WIDTH), load_from(address(right, 0), WIDTH)
    prefetch(address(left, WIDTH))
    total = same = splat(1)
    total += a
    total *= 2
    total -= b
    total /= 4.0
    results = (
        a + b,
        2 - a,
        a * b,
        1.0 / a,
        -a,
        abs(a),
        a**2,
        total,
        same,
        where(a < b, 1, 0) + where(a <= b, 2, 0) + where(a > b, 4, 0) + where(b <= a, 8, 0),
        where(a == b, a, 7.0) + where(a != b, 1, 0),
        where(((a > 0) & (b > 0)) | ~(a >= -1), a, b),
        splat(b.min()),
        splat(1.0 if (b > 100).any() else 2.0 if (b > 0).any() else 3.0),
    )
    for row, result in enumerate(results):
        store(out, row * WIDTH, WIDTH, result)


@pytest.mark.parametrize("run", [operations, numba.njit(operations)], ids=["python", "compiled"])
def test_operators_agree_with_numpy(run, monkeypatch):
    a, b = np.random.default_rng(0).normal(size=(2, WIDTH))
    a[0], a[1] = b[0], np.nan
    if run is operations:
        monkeypatch.setitem(globals(), "store", inspect.unwrap(lanes.store))
    out = np.empty((14, WIDTH))

    run(a, b, out)

    expected = [a + b, 2 - a, a * b, 1 / a, -a, abs(a), a * a, ((1 + a) * 2 - b) / 4, 1]
    expected += [(a < b) + 2 * (a <= b) + 4 * (a > b) + 8 * (a >= b)]
    expected += [np.where(a == b, a, 8), np.where(((a > 0) & (b > 0)) | ~(a >= -1), a, b)]
    assert_array_equal(out, np.broadcast_arrays(*expected, b.min(), 2))


@numba.njit
def functions(values, out):
    for at in range(0, len(values), WIDTH):
        count = len(values) - at
        x = load(values, at, count)
        results = (tanh(x, 2.0, -20.0), clip(x, -1.0, 2.0), minimum(x, 0.5), maximum(x, -x))
        for row, result in enumerate(results):
            store(out, row * out.shape[1] + at, count, result)


def test_functions_agree_with_numpy_and_write_nothing_past_the_end():
    x = np.linspace(-30, 30, 1001)
    out = np.full((4, len(x) + 5), 99.0)

    functions(x, out)

    assert_allclose(out[0, :-5], np.tanh(2 * x), rtol=0, atol=1e-15)
    assert_array_equal(out[1:, :-5], [x.clip(-1, 2), np.minimum(x, 0.5), abs(x)])
    assert (out[:, -5:] == 99).all()


def test_arrays_start_on_a_cache_line():
    assert {aligned(size).ctypes.data % 64 for size in range(1, 20)} == {0}


def test_a_lone_replicate_is_summed_to_the_same_bits_as_one_in_a_lane():
    rng = np.random.default_rng(1)
    borders = Borders.from_pairs(40, rng.integers(40, size=(200, 2)), rng.uniform(0.1, 3, 200))
    values = rng.normal(size=(40, WIDTH + 3))

    assert_array_equal(borders.mean(values)[:, -1:], borders.mean(values[:, -1:]))

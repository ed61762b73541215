"""Random numbers stratified over replicates, so that fewer of them give the same precision."""

from typing import Any

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.kernels.streams import Random, philox

_WORD = np.uint32


def stratified(random: Random, label: str) -> Array:
    """Numbers like those of :meth:`Random.uniform`, but spread evenly over replicates.

    Each district and step has its own van der Corput sequence, whose digits and order are both
    scrambled by hashing (Owen, 1995; Burley, 2020). A number depends on its own replicate's number
    only, and within a replicate all numbers are uniform and independent. But replicates 0 to
    2^k - 1, and each following 2^k, fall one in each of 2^k equal parts of the unit interval.
    """
    return _fill_strata(random.key(label), random.step, random.replicates, random.districts)


@kernel
def _fill_strata(key: int, step: int, replicates: Array, districts: int) -> Array:
    keys, indices = np.empty((4, districts), _WORD), np.empty(len(replicates), _WORD)
    for at in range(districts):
        keys[0, at], keys[1, at], keys[2, at], keys[3, at] = philox(key, 0, at, step, 0)
    for lane in range(len(indices)):
        indices[lane] = _mirrored(_WORD(replicates[lane]))
    out = np.empty((districts, len(indices)))
    if len(indices) == 1:  # The innermost loop is the one that vectorizes.
        cells, index = out.ravel(), indices[0]
        for at in range(districts):
            cells[at] = _number(index, keys[0, at], keys[1, at], keys[2, at], keys[3, at])
        return out
    for at in range(districts):
        first, second, third, fourth = keys[0, at], keys[1, at], keys[2, at], keys[3, at]
        for lane in range(len(indices)):
            out[at, lane] = _number(indices[lane], first, second, third, fourth)
    return out


@inlined
def _number(index: Any, first: Any, second: Any, third: Any, fourth: Any) -> float:
    shuffled = _mirrored(_scrambled(index, first, second))
    return (_mirrored(_scrambled(shuffled, third, fourth)) + 0.5) * 2.0**-32


@inlined
def _scrambled(word: Any, shift: Any, factor: Any) -> Any:
    """A permutation in which each bit is flipped or not according to the bits below it."""
    word = _WORD(word ^ word * _WORD(0x3D20ADEA))
    word = _WORD((word + shift) * (factor | _WORD(1)))
    word = _WORD(word ^ word * _WORD(0x05526C56))
    return _WORD(word ^ word * _WORD(0x53A22864))


@inlined
def _mirrored(word: Any) -> Any:
    """The bits in reverse order."""
    word = _swapped(_swapped(word, 1, 0x55555555), 2, 0x33333333)
    word = _swapped(_swapped(word, 4, 0x0F0F0F0F), 8, 0x00FF00FF)
    return _swapped(word, 16, 0x0000FFFF)


@inlined
def _swapped(word: Any, width: int, mask: int) -> Any:
    return _WORD(word >> _WORD(width) & _WORD(mask) | (word & _WORD(mask)) << _WORD(width))

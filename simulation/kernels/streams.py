"""Counter-based random numbers.

A number is a pure function of the seed, the rule, a label, the step, the replicate and the
district. So a replicate does not depend on its batch or worker, and all arms share their numbers.
The function is Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). Agents draw millions of numbers
a step, so each has a cheaper stream, SplitMix64 (Steele, Lea and Flood, 2014), that Philox seeds.
"""

from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import inlined, kernel

_LOW = np.uint64(0xFFFFFFFF)
_HALF = np.uint64(32)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inlined
def philox(key: Any, first: Any, second: Any, third: Any, fourth: Any) -> tuple[Any, Any, Any, Any]:
    """Scramble a counter of four 32-bit words under a 64-bit key."""
    key = np.uint64(np.int64(key))
    a, b = np.uint64(first) & _LOW, np.uint64(second) & _LOW
    c, d = np.uint64(third) & _LOW, np.uint64(fourth) & _LOW
    low_key, high_key = key & _LOW, key >> _HALF
    for _ in range(10):
        left, right = np.uint64(0xD2511F53) * a, np.uint64(0xCD9E8D57) * c
        a, b = (right >> _HALF) ^ b ^ low_key, right & _LOW
        c, d = (left >> _HALF) ^ d ^ high_key, left & _LOW
        low_key = (low_key + np.uint64(0x9E3779B9)) & _LOW
        high_key = (high_key + np.uint64(0xBB67AE85)) & _LOW
    return a, b, c, d


@inlined
def uniform_at(key: int, step: int, replicate: int, unit: int, index: int) -> float:
    """One number strictly between 0 and 1, for kernels that draw as they go.

    ``key`` comes from :meth:`Random.key`. ``unit`` is usually the district, and ``index`` counts
    that unit's draws.
    """
    high, low, _, _ = philox(key, replicate, unit, step, index)
    return (np.int64(((high << _HALF) | low) >> np.uint64(12)) + 0.5) * 2.0**-52


@inlined
def stream_of(base: int, number: int) -> int:
    """Output ``number`` of SplitMix64 from the seed ``base``. An agent's id gives its stream so."""
    z = np.uint64(np.int64(base)) + np.uint64(np.int64(number)) * _GOLDEN
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@inlined
def uniform_of(stream: int, draw: int) -> float:
    """One of a stream's numbers, strictly between 0 and 1."""
    return ((stream_of(stream, draw) >> 11) + 0.5) * 2.0**-52


@inlined
def child_id(stream: int, parent: int, birth: int) -> int:
    """The id of a parent's child. It lies above every first agent's."""
    return stream_of(stream_of(stream, -parent), birth) | 1 << 62


@kernel
def _by_id(bases: Array, ids: Array, lanes: Array) -> Array:
    numbers = np.empty(len(ids))
    for row in range(len(ids)):
        numbers[row] = uniform_of(bases[lanes[row]], ids[row])
    return numbers


@kernel
def _fill(key: int, step: int, replicates: Array, out: Array) -> None:
    draws, units, width = out.shape
    for index in range(draws):
        if width == 1:  # The innermost loop is the one that vectorizes.
            cells, replicate = out[index].ravel(), replicates[0]
            for unit in range(units):
                cells[unit] = uniform_at(key, step, replicate, unit, index)
            continue
        for unit in range(units):
            for lane in range(width):
                out[index, unit, lane] = uniform_at(key, step, replicates[lane], unit, index)


@lru_cache(maxsize=1024)
def stream_key(seed: int, rule: str, label: str) -> int:
    """The key of one stream, as a signed 64-bit integer."""
    digest = blake2b(repr((int(seed), rule, label)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


@dataclass(frozen=True)
class Random:
    """One rule's randomness at one step. The same label always gives the same numbers."""

    seed: int
    rule: str
    step: int
    replicates: Array
    districts: int

    def key(self, label: str) -> int:
        """The key that a kernel passes to :func:`uniform_at`."""
        return stream_key(self.seed, self.rule, label)

    def uniform(self, label: str, *, units: int | None = None, draws: int | None = None) -> Array:
        """Numbers strictly between 0 and 1, shape (district, replicate).

        ``units`` replaces the number of districts, say by that of groups. ``draws`` adds a leading
        axis.
        """
        rows = self.districts if units is None else units
        out = np.empty((1 if draws is None else draws, rows, len(self.replicates)))
        _fill(self.key(label), self.step, self.replicates, out)
        return out[0] if draws is None else out

    def bases(self, label: str) -> Array:
        """The seeds of agents' streams, shape (replicate,)."""
        return (self.uniform(label, units=1)[0] * 2.0**52).astype(np.int64)

    def by_id(self, label: str, ids: Array, lanes: Array) -> Array:
        """A number for each agent, given its id and its position on the replicate axis."""
        return _by_id(self.bases(label), ids, lanes)

    def normal(self, label: str, *, units: int | None = None, draws: int | None = None) -> Array:
        """Standard normal numbers by the inverse CDF, shaped as for :meth:`uniform`."""
        from scipy.special import ndtri  # Slow to import, and many runs never need it.

        return ndtri(self.uniform(label, units=units, draws=draws))

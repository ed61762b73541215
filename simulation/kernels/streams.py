"""Counter-based random numbers.

A number is a pure function of the seed, the rule, a label, the step, the replicate and the
district. So a replicate does not depend on its batch or worker, and all arms share their numbers.
The function is Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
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

    def normal(self, label: str, *, units: int | None = None, draws: int | None = None) -> Array:
        """Standard normal numbers by the inverse CDF, shaped as for :meth:`uniform`."""
        from scipy.special import ndtri  # Slow to import, and many runs never need it.

        return ndtri(self.uniform(label, units=units, draws=draws))

"""One layer of weighted links between districts, and sums across them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from marchland.simulation.arrays import Array, frozen
from marchland.simulation.errors import MarchlandError
from marchland.simulation.kernels.compile import fused
from marchland.simulation.kernels.lanes import WIDTH, aligned, load, splat, store


@dataclass(frozen=True, eq=False)
class Borders:
    """Links in compressed rows.

    District ``d`` has the neighbors ``neighbor[start[d]:start[d + 1]]``, in rising order.
    On a ``directed`` layer those are where its links lead, and each way has its own weight.
    """

    start: Array
    neighbor: Array
    weight: Array
    directed: bool = False

    @classmethod
    def from_pairs(
        cls,
        size: int,
        pairs: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        directed: bool = False,
    ) -> Self:
        """Link pairs of district numbers, shape (links, 2). A repeated pair counts once."""
        ends = np.asarray(pairs, dtype=np.int64).reshape(-1, 2)
        ends = ends if directed else np.sort(ends, axis=1)
        strength = np.ones(len(ends)) if weights is None else np.asarray(weights, dtype=float)
        if not np.all((strength > 0) & np.isfinite(strength)):
            raise MarchlandError("Link weights must be positive numbers. Leave out absent links.")
        _, first = np.unique(ends[:, 0] * size + ends[:, 1], return_index=True)
        first = first[ends[first, 0] != ends[first, 1]]
        ways = [ends[first]] if directed else [ends[first], ends[first, ::-1]]
        source, target = np.concatenate(ways).T
        order = np.lexsort((target, source))
        start = np.searchsorted(source[order], np.arange(size + 1))
        return cls(start, target[order], np.tile(strength[first], len(ways))[order], directed)

    @property
    def degree(self) -> Array:
        """The number of neighbors of each district."""
        return np.diff(self.start)

    @cached_property
    def islands(self) -> Array:
        """The numbers of the districts with no link."""
        return np.flatnonzero(self.degree == 0)

    def links(self) -> tuple[Array, Array]:
        """Each link once: pairs of district numbers (links, 2), and their weights."""
        source = np.repeat(np.arange(len(self.start) - 1), self.degree)
        once = (source < self.neighbor) | self.directed
        return np.column_stack([source[once], self.neighbor[once]]), self.weight[once]

    def of(self, district: int) -> Array:
        """The numbers of one district's neighbors."""
        return self.neighbor[self.start[district] : self.start[district + 1]]

    @cached_property
    def share(self) -> Array:
        """Each link's share of its district's total weight."""
        return self.weight * np.repeat(self._inverse_totals, self.degree)

    @cached_property
    def compact(self) -> tuple[Array, Array, Array]:
        """The links in the fewest bytes, which bound the speed of large maps. Equal weights go."""
        weight = self.weight if np.any(self.weight != 1) else np.empty(0)
        return self.start.astype(np.uint32), self.neighbor.astype(np.uint32), weight

    @cached_property
    def _inverse_totals(self) -> Array:
        totals = self.sum(np.ones((len(self.start) - 1, 1))).ravel()
        return 1 / np.where(totals > 0, totals, 1)

    def sum(self, values: Array) -> Array:
        """Weighted sums over neighbors of values shaped (..., district, replicate)."""
        return self._gather(values, np.empty(0))

    def mean(self, values: Array) -> Array:
        """Weighted means over neighbors, shaped like ``values``. An island gets zero."""
        return self._gather(values, self._inverse_totals)

    def received(self, values: Array) -> Array:
        """Weighted sums over the districts whose links lead here, shaped like ``values``."""
        return self._reversed.sum(values)

    @cached_property
    def _reversed(self) -> "Borders":
        if not self.directed:
            return self
        pairs, weights = self.links()
        return Borders.from_pairs(len(self.start) - 1, pairs[:, ::-1], weights, directed=True)

    def _gather(self, values: Array, scale: Array) -> Array:
        values = np.ascontiguousarray(values, dtype=float)
        size = len(self.start) - 1
        if values.ndim < 2 or values.shape[-2] != size:
            raise MarchlandError(
                f"Values across borders need the shape (..., {size} districts, replicates), "
                f"not {values.shape}."
            )
        flat = frozen(values.ravel())
        sums = _weighted_sums(*self.compact, scale, flat, values.shape[-1])
        return sums.reshape(values.shape)


@fused
def _weighted_sums(
    start: Array, neighbor: Array, weight: Array, scale: Array, values: Array, width: int
) -> Array:
    """An empty ``weight`` or ``scale`` stands for ones.

    A lone replicate gets the same bits as one in a lane. For that, each product stands beside its
    sum with no branch between them, so that both are rounded once.
    """
    size = len(start) - 1
    sums = aligned(len(values))
    for plane in range(0, len(values), size * width):
        if width == 1:
            for district in range(size):
                total = 0.0
                if len(weight):
                    for link in range(start[district], start[district + 1]):
                        total += weight[link] * values[np.uint64(plane + neighbor[link])]
                else:
                    for link in range(start[district], start[district + 1]):
                        total += values[np.uint64(plane + neighbor[link])]
                sums[plane + district] = total * scale[district] if len(scale) else total
            continue
        for district in range(size):
            for lane in range(0, width, WIDTH):
                totals, first, count = splat(0.0), plane + lane, width - lane
                if len(weight):
                    for link in range(start[district], start[district + 1]):
                        totals += weight[link] * load(values, first + neighbor[link] * width, count)
                else:
                    for link in range(start[district], start[district + 1]):
                        totals += load(values, first + neighbor[link] * width, count)
                totals *= scale[district] if len(scale) else 1.0
                store(sums, first + district * width, count, totals)
    return sums

"""The districts and the networks that join them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from marchland.simulation.arrays import Array
from marchland.simulation.borders import Borders
from marchland.simulation.errors import MarchlandError, unknown

BORDERS = "borders"
LEAST_PULL = 1e-200  # Dividing a stock by less could overflow.


@dataclass(frozen=True, kw_only=True, eq=False)
class World:
    """Districts in a fixed order, which is the district axis of every array.

    Parameters
    ----------
    ids
        Unique text ids.
    names
        Names to show. They need not be unique.
    layers
        Networks by name. ``"borders"`` is always there; others might be roads or kinship.
    provinces
        Each district's province, where known.
    centers
        Latitude and longitude in degrees, shape (district, 2), where known.
    """

    ids: tuple[str, ...]
    names: tuple[str, ...]
    layers: Mapping[str, Borders]
    provinces: tuple[str, ...] | None = None
    centers: Array | None = None

    def __post_init__(self) -> None:
        if not self.ids:
            raise MarchlandError("A world needs at least one district.")
        if len(self.numbers) < len(self.ids):
            repeated = Counter(self.ids).most_common(1)[0][0]
            raise MarchlandError(f"The district id {repeated!r} repeats. Ids must be unique.")

    @classmethod
    def from_edges(
        cls,
        edges: Iterable[Sequence[str]],
        *,
        ids: Iterable[str] | None = None,
        weights: ArrayLike | None = None,
        names: Iterable[str] | None = None,
        provinces: Iterable[str] | None = None,
        centers: ArrayLike | None = None,
    ) -> Self:
        """Build a world from pairs of ids. Give ``ids`` to fix the order or to add islands."""
        pairs = [(str(source), str(target)) for source, target in edges]
        mentioned = dict.fromkeys(end for pair in pairs for end in pair)
        order = tuple(map(str, mentioned if ids is None else ids))
        world = cls(
            ids=order,
            names=order if names is None else tuple(names),
            layers={},
            provinces=None if provinces is None else tuple(provinces),
            centers=None if centers is None else np.array(centers, dtype=float),
        )
        return world.with_layer(BORDERS, pairs, weights)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Each id's position on the district axis."""
        return {district: number for number, district in enumerate(self.ids)}

    def number(self, district: str) -> int:
        """The position of a district, given its id or a name that only it has."""
        if district in self.numbers:
            return self.numbers[district]
        named = [number for number, name in enumerate(self.names) if name == district]
        if len(named) > 1:
            ids = ", ".join(repr(self.ids[number]) for number in named)
            raise MarchlandError(f"Several districts are named {district!r}. Use an id: {ids}.")
        if not named:
            raise unknown("district", district, (*self.names, *self.ids))
        return named[0]

    def pairs(self, edges: Iterable[Sequence[str]]) -> Array:
        """The positions of pairs of districts, shape (pairs, 2)."""
        numbered = [(self.number(source), self.number(target)) for source, target in edges]
        return np.array(numbered, dtype=np.int64).reshape(-1, 2)

    def layer(self, name: str = BORDERS) -> Borders:
        """One of the networks."""
        if name not in self.layers:
            raise unknown("layer", name, self.layers)
        return self.layers[name]

    def with_layer(
        self,
        name: str,
        edges: Iterable[Sequence[str]],
        weights: ArrayLike | None = None,
        *,
        directed: bool = False,
    ) -> Self:
        """A world with one more network, or with that one replaced.

        A ``directed`` link leads only from its first district to its second.
        """
        if directed and name == BORDERS:
            raise MarchlandError("Borders run both ways. Give a directed layer another name.")
        borders = Borders.from_pairs(len(self), self.pairs(edges), weights, directed=directed)
        return replace(self, layers={**self.layers, name: borders})

    def relinked(
        self,
        *,
        cut: ArrayLike = (),
        add: ArrayLike = (),
        weight: float = 1.0,
        layer: str = BORDERS,
    ) -> Self:
        """A world with links cut and then added, each given as pairs of positions.

        A link that exists keeps its weight, unless it is cut too.
        """
        pairs, weights = self.layer(layer).links()
        gone, new = (np.asarray(ends, dtype=np.int64).reshape(-1, 2) for ends in (cut, add))
        code = np.array([len(self), 1])
        directed = self.layer(layer).directed
        kept = ~np.isin(pairs @ code, (gone if directed else np.sort(gone, axis=1)) @ code)
        borders = Borders.from_pairs(
            len(self),
            np.concatenate([pairs[kept], new]),
            np.concatenate([weights[kept], np.full(len(new), weight)]),
            directed=directed,
        )
        return replace(self, layers={**self.layers, layer: borders})

    def edges(self, layer: str = BORDERS) -> list[tuple[str, str]]:
        """Each link once, as a pair of ids."""
        pairs, _ = self.layer(layer).links()
        return [(self.ids[source], self.ids[target]) for source, target in pairs.tolist()]

    @property
    def islands(self) -> tuple[str, ...]:
        """The ids of districts with no border."""
        return tuple(self.ids[number] for number in self.layer().islands)

    def neighbor_sum(self, values: Array, layer: str = BORDERS) -> Array:
        """Weighted sums over neighbors of values shaped (..., district, replicate)."""
        return self.layer(layer).sum(values)

    def neighbor_mean(self, values: Array, layer: str = BORDERS) -> Array:
        """Weighted means over neighbors, shaped like ``values``. An island gets zero."""
        return self.layer(layer).mean(values)

    def flow(
        self, stock: Array, share: ArrayLike, layer: str = BORDERS, toward: ArrayLike = 1.0
    ) -> Array:
        """Move a share of a stock along a layer's links. Nothing is made or lost.

        Parameters
        ----------
        stock
            Shape (district, replicate).
        share
            The part that leaves each district, which is kept between 0 and 1.
        layer
            The network. What leaves is split among a district's links by their weights.
        toward
            Each district's pull, 0 or more, which multiplies the weights of the links into it.
            Nothing leaves a district that has nowhere to go.

        Returns
        -------
        numpy.ndarray
            The stock afterwards.
        """
        links = self.layer(layer)
        stock, part, pull = np.broadcast_arrays(stock, np.clip(share, 0, 1), toward)
        if not np.all((pull >= 0) & np.isfinite(pull)):
            raise MarchlandError("In a flow, toward must be finite and 0 or more.")
        ways_out = links.sum(pull)
        is_open = ways_out > LEAST_PULL
        leaving = np.where(is_open, part * stock, 0.0)
        return stock - leaving + pull * links.received(leaving / np.where(is_open, ways_out, 1))

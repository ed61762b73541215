"""Concepts and the signed, weighted links between them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array, frozen
from marchland.simulation.errors import MarchlandError, unknown

MAX_CONCEPTS = 2000


@dataclass(frozen=True, eq=False)
class ConceptMap:
    """A fuzzy cognitive map.

    Parameters
    ----------
    concepts
        Unique names.
    weights
        Shape (source, target), between -1 and 1: the paper's S[j, i], the effect of j on i.
    linked
        Which pairs are links, in the same shape. By default those with a weight. A link stays one
        when its weight is set to 0, so results are continuous in the weights.
    """

    concepts: tuple[str, ...]
    weights: Array
    linked: Array = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        concepts, weights = tuple(self.concepts), np.array(self.weights, dtype=float)
        _check_size(len(concepts))
        repeated, times = Counter(concepts).most_common(1)[0]
        if times > 1:
            raise MarchlandError(f"Two concepts are named {repeated!r}. Rename one.")
        if weights.shape != (len(concepts),) * 2:
            raise MarchlandError(
                f"{len(concepts)} concepts need a square table of weights, not {weights.shape}."
            )
        for source, target in np.argwhere(~(np.abs(weights) <= 1))[:1]:
            raise MarchlandError(
                f"The link from {concepts[source]!r} to {concepts[target]!r} has the weight "
                f"{weights[source, target]:g}. Weights lie between -1 and 1."
            )
        linked = (weights != 0) | (False if self.linked is None else self.linked)
        object.__setattr__(self, "concepts", concepts)
        object.__setattr__(self, "weights", frozen(weights))
        object.__setattr__(self, "linked", frozen(linked))

    @classmethod
    def from_links(
        cls, links: Iterable[tuple[str, str, float]], concepts: Iterable[str] = ()
    ) -> Self:
        """Build a map from (source, target, weight). ``concepts`` sets an order or adds more."""
        links = list(links)
        names = dict.fromkeys([*concepts, *(name for link in links for name in link[:2])])
        _check_size(len(names))
        place = {name: number for number, name in enumerate(names)}
        weights, linked = np.zeros((len(names),) * 2), np.zeros((len(names),) * 2, dtype=bool)
        for source, target, weight in links:
            cell = place[source], place[target]
            if linked[cell] and weights[cell] != weight:
                raise MarchlandError(
                    f"The link from {source!r} to {target!r} has two weights, "
                    f"{weights[cell]:g} and {weight:g}. Keep one."
                )
            weights[cell], linked[cell] = weight, True
        return cls(tuple(names), weights, linked)

    def links(self) -> list[tuple[str, str, float]]:
        """Each link as (source, target, weight)."""
        return [
            (self.concepts[source], self.concepts[target], float(self.weights[source, target]))
            for source, target in np.argwhere(self.linked)
        ]

    @property
    def drivers(self) -> tuple[str, ...]:
        """The concepts with no incoming link."""
        return tuple(self.concepts[number] for number in np.flatnonzero(~self.linked.any(axis=0)))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.concepts)}

    def number(self, concept: str) -> int:
        """A concept's row and column."""
        if concept not in self._numbers:
            raise unknown("concept", concept, self.concepts)
        return self._numbers[concept]

    def with_weight(self, source: str, target: str, weight: float) -> Self:
        """The map with one link changed or added."""
        weights = self.weights.copy()
        weights[self.number(source), self.number(target)] = weight
        return replace(self, weights=weights)


def _check_size(concepts: int) -> None:
    if not 0 < concepts <= MAX_CONCEPTS:
        raise MarchlandError(f"A map has from 1 to {MAX_CONCEPTS:,} concepts, not {concepts:,}.")

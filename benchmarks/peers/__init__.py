"""The cognitive-map workload as a careful user would write it with other tools.

Each ``run(workload, start, steps)`` takes starting values shaped (concept, district, replicate)
and returns the final ones.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Workload:
    """A map with a threshold-and-impact and a rate coupling on one target concept."""

    weights: np.ndarray  # (source, target)
    driven: np.ndarray  # The concepts with an incoming link.
    links: np.ndarray  # (link, 2) district numbers.
    districts: int
    target: int
    rate_source: int
    threshold: float
    impact: float
    rate: float

    @classmethod
    def of(cls, rule, world):
        """Read the workload off a marchland rule and world."""
        threshold, rate = rule.couplings
        return cls(
            weights=rule.map.weights,
            driven=np.flatnonzero(rule.map.linked.any(axis=0)),
            links=world.layer().links()[0],
            districts=len(world),
            target=rule.map.number(threshold.target),
            rate_source=rule.map.number(rate.source),
            threshold=threshold.threshold,
            impact=threshold.impact,
            rate=rate.rate,
        )

    def neighbor_mean(self):
        """The sparse matrix that averages over neighbors."""
        from scipy import sparse

        source, target = np.vstack([self.links, self.links[:, ::-1]]).T
        share = 1 / np.bincount(source)[source]
        return sparse.csr_array((share, (source, target)), shape=(self.districts,) * 2)

    def driven_first(self):
        """An order of concepts with the driven ones first, and (1 + S) transposed in that order."""
        order = [*self.driven, *(c for c in range(len(self.weights)) if c not in self.driven)]
        terms = (self.weights + np.eye(len(order)))[np.ix_(order, order)].T
        return order, np.ascontiguousarray(terms[: len(self.driven)])

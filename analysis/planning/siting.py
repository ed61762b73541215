"""Choosing K sites among any number, without ever holding the cost of every pair.

A pool of sites is solved closely. The others are only valued at its prices, a block at a time, and
join the pool if they look better. Those values bound every plan that includes a site left out.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from marchland.analysis.planning.site_pool import TOLERANCE, Assignment, SitePool, relaxed_plan
from marchland.analysis.planning.transport import site_values
from marchland.simulation.arrays import Array

POOL = 100  # Sites in the first pool, and the most that join it in a pass.
PASSES = 8
BLOCK = 100_000  # Pairs of site and district that are valued together.


@dataclass(frozen=True, kw_only=True, eq=False)
class SitingProblem:
    """Sites to choose from, and the need that they serve.

    Parameters
    ----------
    cost
        Gives the finite distances or travel times of some sites, shape (site, district).
    need
        Each district's share of all need.
    capacity
        The share of all need that each site can serve. Some ``count`` sites must hold it all.
    required
        Which sites stay open whatever they cost.
    """

    cost: Callable[[Array], Array]
    need: Array
    capacity: Array
    required: Array
    count: int

    def solve(self, promising: Array) -> tuple[Assignment, float]:
        """The best assignment found, and a cost that no assignment goes under.

        The first pool is filled with the ``promising`` sites, in their order.
        """
        roomiest = np.lexsort((-self.capacity, ~self.required))[: self.count]
        members = np.union1d(promising[: POOL + self.count], roomiest)
        pool = self.pool(members)
        best = pool.relocated(pool.assign(pool.spread_out()))
        prices = (best.shares * pool.cost[best.sites]).sum(axis=0)
        floors = np.zeros(len(self.capacity))
        for passes_left in reversed(range(PASSES)):
            best, within, prices = pool.relax(best, prices)
            sites, enough = members[best.sites], best.mean_cost * (1 - TOLERANCE)
            alive = np.union1d(np.flatnonzero(floors < enough), sites)
            bounds = self._floors(alive, prices)
            floors[alive] = np.maximum(floors[alive], bounds)
            ranked = alive[np.argsort(bounds, kind="stable")]
            joining = ranked[(floors[ranked] < enough) & ~np.isin(ranked, members)][:POOL]
            if not (passes_left and np.isin(joining, ranked[: POOL // 4 + self.count]).any()):
                break
            members = np.unique(np.r_[members[floors[members] < enough], sites, joining])
            pool = self.pool(members)
            best = pool.relocated(replace(best, sites=np.searchsorted(members, sites)))
        best, bound = pool.decide(best, np.maximum(within, floors[members]), prices)
        bound = min(bound, np.delete(floors, members).min(initial=best.mean_cost))
        return replace(best, sites=members[best.sites]), bound

    def pool(self, sites: Array) -> SitePool:
        """The same problem among these sites only."""
        return SitePool(
            cost=self.cost(sites),
            need=self.need,
            capacity=self.capacity[sites],
            required=self.required[sites],
            count=self.count,
        )

    def swap_costs(self, open_cost: Array) -> Array:
        """The mean cost if each site replaced each of some open ones, shape (site, open site).

        ``open_cost`` has the shape (open site, district). Capacities are ignored.
        """
        nearest, second = np.sort([*open_cost, np.full(len(self.need), np.inf)], axis=0)[:2]
        served = self.need[:, None] * (open_cost.argmin(axis=0)[:, None] == range(len(open_cost)))
        costs = []
        for pool in self._blocks(np.arange(len(self.capacity))):
            added = np.minimum(pool.cost, nearest)
            lost = (np.minimum(pool.cost, second) - added) @ served
            costs.append((added @ self.need)[:, None] + lost)
        return np.concatenate(costs)

    def _floors(self, sites: Array, prices: Array) -> Array:
        """For each of these sites, a floor under the plans among them that include it."""
        values = [
            site_values(pool.cost, self.need, prices, pool.capacity) for pool in self._blocks(sites)
        ]
        floors = relaxed_plan(np.concatenate(values), self.required[sites], self.count)[1]
        return floors + prices @ self.need

    def _blocks(self, sites: Array) -> Iterator[SitePool]:
        size = max(BLOCK // len(self.need), 1)
        return (self.pool(sites[start : start + size]) for start in range(0, len(sites), size))

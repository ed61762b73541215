"""Choosing K sites of a pool so that need travels least: the p-median problem, with capacities.

One integer program over every pair of site and district is too slow for a country. So a Lagrangian
relaxation (Cornuejols, Fisher and Nemhauser, 1977) first bounds the best plan that includes each
site, and ``milp`` then decides among the sites that this leaves in the running. The lesser of the
two bounds holds for every plan, which makes the stated gap a proof.
"""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from marchland.analysis.planning.transport import serve, site_values, transport
from marchland.simulation.arrays import Array

ROUNDS = 600
PATIENCE = 15  # Rounds without a better bound before the step is halved.
#: Capacities tie distant prices together, and these rise only with more patience and momentum.
LIMITED_PATIENCE, MOMENTUM = 40, 0.9
SHORTLIST = 10  # The fewest sites handed to milp beyond those of the best plan so far.
PAIRS = 4000  # Pairs of site and district that milp gets beyond those it surely needs.
#: milp may try this many branches over the square of its pairs, and always the first. A limit of
#: time would make plans depend on the machine.
BRANCHING = 20_000_000
MOST_LIMITED_PAIRS = 8000  # With capacities, milp takes seconds on more pairs and gains little.
TOLERANCE = 1e-7


@dataclass(frozen=True, eq=False)
class Assignment:
    """Open sites, and each one's share of each district's need, shape (open site, district)."""

    sites: Array
    shares: Array
    mean_cost: float


@dataclass(frozen=True, kw_only=True, eq=False)
class SitePool:
    """Sites to choose from, and the need that they serve.

    Parameters
    ----------
    cost
        Finite distances or travel times, shape (site, district).
    need
        Each district's share of all need.
    capacity
        The share of all need that each site can serve. Some ``count`` sites must hold it all.
    required
        Which sites stay open whatever they cost.
    """

    cost: Array
    need: Array
    capacity: Array
    required: Array
    count: int

    @property
    def limited(self) -> bool:
        """Whether some site could not serve all need."""
        return self.capacity.min() < 1

    def decide(self, best: Assignment, floors: Array, prices: Array) -> tuple[Assignment, float]:
        """The best assignment, given what :meth:`relax` found, and a cost that none goes under."""
        open_floors = np.where(np.isin(np.arange(len(floors)), best.sites), -np.inf, floors)
        ranked = np.argsort(open_floors, kind="stable")
        running = int((open_floors < best.mean_cost * (1 - TOLERANCE)).sum())
        spare = SHORTLIST * (1 if self.limited else 3)
        listed = min(running, self.count + max(spare, self.count, PAIRS // len(self.need)))
        if floors.min() >= best.mean_cost * (1 - TOLERANCE) or (
            self.limited and listed * len(self.need) > MOST_LIMITED_PAIRS
        ):
            return best, floors.min()
        reach = np.maximum(prices, (self.cost[best.sites] * (best.shares > 0)).max(axis=0))
        sites, bound = self._program(np.sort(ranked[:listed]), reach)
        if len(sites):
            best = min(best, self.assign(sites), key=attrgetter("mean_cost"))
        return best, max(floors.min(), min(bound, floors[ranked[listed:]].min(initial=np.inf)))

    def assign(self, sites: Array) -> Assignment:
        """Serve each district from the nearest of these sites that has room."""
        cost = self.cost[sites]
        shares = transport(cost, self.need, self.capacity[sites])
        return Assignment(sites, shares, float((shares * cost).sum(axis=0) @ self.need))

    def spread_out(self) -> Array:
        """A first plan: add the site that helps most, of those that leave enough room in reach."""
        sites = list(np.flatnonzero(self.required))
        nearest = self.cost[sites].min(axis=0, initial=self.cost.max())
        room = np.minimum(self.capacity, 1)
        while len(sites) < self.count:
            free = np.delete(np.arange(len(room)), sites)
            later = np.sort(room[free])[::-1][: self.count - len(sites) - 1].sum()
            fit = free[room[free] >= 1 - room[sites].sum() - later - TOLERANCE]
            values = site_values(self.cost, self.need, nearest, self.capacity)[fit]
            sites.append(fit[values.argmin()])
            nearest = np.minimum(nearest, self.cost[sites[-1]])
        return np.sort(sites)

    def relocated(self, assignment: Assignment) -> Assignment:
        """Move each site to the middle of the need that it serves, for as long as that helps."""
        while True:
            served = assignment.shares * self.need
            sites = assignment.sites.copy()
            for index, (costs, load) in enumerate(
                zip(served @ self.cost.T, served.sum(axis=1), strict=True)
            ):
                if not self.required[sites[index]]:
                    costs[self.capacity < load - TOLERANCE / self.count] = np.inf
                    costs[np.delete(sites, index)] = np.inf
                    if costs.min() < costs[sites[index]] < np.inf:
                        sites[index] = costs.argmin()
            moved = self.assign(np.sort(sites))
            if moved.mean_cost >= assignment.mean_cost * (1 - TOLERANCE):
                return assignment
            assignment = moved

    def relax(self, best: Assignment, prices: Array) -> tuple[Assignment, Array, Array]:
        """Price each district's need, and let sites serve whatever pays them.

        Returns the best assignment seen, a floor under the cost of every plan that includes each
        site, and the prices that gave the highest bound.
        """
        floors = np.zeros(len(self.cost))
        bound, kept, step_size, stale = -np.inf, prices, 1.0, 0
        patience, momentum = (LIMITED_PATIENCE, MOMENTUM) if self.limited else (PATIENCE, 0.0)
        tried, direction = set(), np.zeros(len(prices))
        for _ in range(ROUNDS):
            values = site_values(self.cost, self.need, prices, self.capacity)
            order, bounds = relaxed_plan(values, self.required, self.count)
            bounds += prices @ self.need
            floors = np.maximum(floors, bounds)
            sites, relaxed = np.sort(order), bounds.min()
            stale += 1
            if relaxed > bound:
                bound, kept, stale = relaxed, prices, 0
            if stale == patience:
                step_size, stale = step_size / 2, 0
                if self.capacity[sites].sum() >= 1 - TOLERANCE and tuple(sites) not in tried:
                    tried.add(tuple(sites))
                    other = self.relocated(self.assign(sites))
                    best = min(best, other, key=attrgetter("mean_cost"))
            unserved = 1 - serve(self.cost, self.need, prices, self.capacity, sites)
            slope = self.need @ unserved**2
            if not slope or step_size < 1e-3 or bound >= best.mean_cost * (1 - TOLERANCE):
                break
            direction = momentum * direction + (1 - momentum) * unserved
            prices = prices + step_size * (best.mean_cost - relaxed) / slope * direction
        return best, floors, kept

    def _program(self, sites: Array, reach: Array) -> tuple[Array, float]:
        """Solve for the best of these sites. Gives those chosen and a lower bound.

        To keep the program small, sites well beyond a district's ``reach`` are pooled at the cost
        of the nearest of them. That can only lower the bound.
        """
        cost = self.cost[sites]
        count, districts = cost.shape
        depth = (cost <= reach).sum(axis=0) + max(2, PAIRS // districts)
        order = np.argsort(cost, axis=0, kind="stable")
        rank, district = np.nonzero((np.arange(count)[:, None] <= depth) & (self.need > 0))
        site, pooled = order[rank, district], rank == depth[district]
        pairs, real = np.arange(len(site)), np.flatnonzero(~pooled)
        capacity = np.minimum(self.capacity[sites], 1)

        # The variables are each pair's share, then whether each site is open.
        of_site = sparse.csr_array((np.ones(len(real)), (site[real], real)), (count, len(site)))
        of_district = sparse.csr_array((np.ones(len(site)), (district, pairs)))
        own = sparse.eye_array(len(site), format="csr")[real]
        loads = of_site @ sparse.diags_array(self.need[district])
        room, limited = sparse.diags_array(capacity, format="csr"), np.flatnonzero(capacity < 1)
        rows = [
            ([of_district[np.unique(district)], None], 1, 1),  # All need is served,
            ([own, -of_site.T.tocsr()[real]], -np.inf, 0),  # by open sites only,
            ([loads[limited], -room[limited]], -np.inf, 0),  # within their capacities.
            ([None, capacity[None]], 1, np.inf),  # The open sites can hold it all,
            ([None, np.ones((1, count))], self.count, self.count),  # and there are enough.
        ]
        heights = [next(b for b in blocks if b is not None).shape[0] for blocks, _, _ in rows]
        blocks, low, high = zip(*rows, strict=True)
        # The solver's tolerances are absolute, so give it costs near one.
        scale = districts / (cost.min(axis=0) @ self.need or 1.0)
        result = milp(
            np.append(cost[site, district] * self.need[district] * scale, np.zeros(count)),
            integrality=np.append(np.zeros(len(site)), np.ones(count)),
            bounds=Bounds(np.append(np.zeros(len(site)), self.required[sites]), 1),
            constraints=LinearConstraint(
                sparse.block_array(blocks), np.repeat(low, heights), np.repeat(high, heights)
            ),
            options={"mip_rel_gap": TOLERANCE, "node_limit": 1 + BRANCHING // len(site) ** 2},
        )
        if result.x is None:
            return sites[:0], 0.0
        return sites[result.x[len(site) :] > 0.5], result.mip_dual_bound / scale


def relaxed_plan(values: Array, required: Array, count: int) -> tuple[Array, Array]:
    """The sites of least value, and for each site the least value of a plan that includes it."""
    order = np.lexsort((values, ~required))[:count]
    swap = np.where(required, 0, np.maximum(values - values[order[-1]], 0))
    return order, values[order].sum() + swap

"""Depots chosen on half of the futures, and judged on the other half and on the past."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pydantic import Field

from marchland.analysis.planning.futures import Futures, Weight
from marchland.analysis.planning.siting import Layout, SitingProblem
from marchland.analysis.planning.stock import enough, score, stock_for_level, stock_from_total
from marchland.analysis.results.scores import draws_needed
from marchland.scenarios.settings import Settings
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError

PLAN, TOP, CURRENT = "plan", "top districts", "current sites"
HELD_OUT, PAST = "held-out futures", "real past"
NO_ROUTE = 1e4  # The cost of a pair with no route, in multiples of the longest route.


class PlanSettings(Settings):
    """What a plan is asked for."""

    sites: int = Field(ge=1)
    """How many depots to open."""
    weight: Weight = "events"
    """What need follows. People count once for each period in which their district has an event."""
    per_unit: float = Field(1.0, gt=0, le=1e9)
    """The stock that one event, death or person calls for."""
    level: float = Field(0.95, ge=0.5, lt=1)
    """The chance that each depot's stock lasts through the horizon."""
    total_stock: float | None = Field(None, ge=1, le=1e15)
    """A fixed stock to share out, in place of ``level``."""
    capacity: float | None = Field(None, ge=1)
    """The most that a site can hold, unless its own row says."""
    keep: bool = False
    """Keep the current sites open, as part of ``sites``."""


@dataclass(frozen=True, eq=False)
class Depots:
    """Stocked sites. ``cost`` and ``shares`` have the shape (depot, district)."""

    sites: pd.DataFrame
    cost: Array
    shares: Array
    stock: Array


class Planner:
    """Chooses and stocks depots.

    Parameters
    ----------
    sites, cost
        Every site that is a candidate or in use, and its distance to each district.
    """

    def __init__(
        self, futures: Futures, settings: PlanSettings, sites: pd.DataFrame, cost: Array
    ) -> None:
        count = futures.draws.shape[1]
        needed = 2 if settings.total_stock else 2 * draws_needed(settings.level)
        if count < needed:
            raise MarchlandError(
                f"A {settings.level * 100:g}% stock level needs {needed} draws, half to choose and "
                f"half to score, but there are {count}. Make more draws, or lower --level."
            )
        self.futures, self.settings, self.sites, self.cost = futures, settings, sites, cost
        need = futures.draws * settings.per_unit
        self.choosing, self.held_out = need[:, ::2], need[:, 1::2]
        if not self.choosing.any():
            raise MarchlandError(f"These futures hold no {settings.weight}, so no site is best.")
        self.need = self.choosing.sum(axis=1) / self.choosing.sum()
        self.capacity = np.floor(sites["capacity"].fillna(settings.capacity or np.inf).to_numpy())

    def best(self, candidates: Array, required: Array) -> tuple[Depots, float]:
        """The best depots among these rows of ``sites``, and the gap to the optimum.

        Capacities enter only if the best plan without them would overflow. Each site may then
        serve the share of need that its capacity is of that plan's stock. Where no sites could
        hold so much, all districts share the shortage.
        """
        problem = self._problem(candidates, np.isin(candidates, required), self.settings.sites)
        layout, gap = problem.solve()
        if limited := self._limited(problem, layout, candidates):
            layout, gap = limited.solve()
        depots = self._stocked(layout, candidates)
        stranded = np.isinf(depots.cost).all(axis=0) & self.futures.draws.any(axis=1)
        stranded |= (np.isinf(depots.cost) & (depots.shares > 0)).any(axis=0) & (self.need > 0)
        if stranded.any():
            raise MarchlandError(
                f"The travel table has no route from these depots to {stranded.sum()} districts "
                f"in need, such as {self.futures.world.names[stranded.argmax()]!r}. "
                "Add routes to them, or open more sites."
            )
        return depots, gap

    def given(self, rows: Array) -> Depots:
        """These very sites, assigned districts and stocked as a plan would be."""
        problem = self._problem(rows, np.ones(len(rows), dtype=bool), len(rows))
        everyone = np.arange(len(rows))
        layout = problem.assign(everyone)
        if limited := self._limited(problem, layout, rows):
            layout = limited.assign(everyone)
        return self._stocked(layout, rows)

    def top(self, candidates: Array) -> Array:
        """A candidate in each of the districts with the greatest expected need."""
        position = self.sites["position"].to_numpy()[candidates]
        repeat = pd.Series(position).groupby(position).cumcount()
        return candidates[np.lexsort((-self.need[position], repeat))[: self.settings.sites]]

    def scores(self, options: dict[str, Depots]) -> pd.DataFrame:
        """One row for each option on each test."""
        tests = {HELD_OUT: self.held_out, PAST: self.futures.past * self.settings.per_unit}
        return pd.DataFrame(
            {"tested_on": test, "option": name, "sites": len(d.stock), "stock": d.stock.sum()}
            | score(d.cost, d.shares, d.stock, need)
            for test, need in tests.items()
            if need.size
            for name, d in options.items()
        )

    def site_table(self, depots: Depots) -> pd.DataFrame:
        """One row a depot. Its chance of lasting is measured on the held-out futures."""
        world, position = self.futures.world, depots.sites["position"].to_numpy()
        flows = depots.shares * self.need
        traveled = (np.where(flows > 0, depots.cost, 0) * flows).sum(axis=1)
        return pd.DataFrame(
            {
                "site": depots.sites["site"].to_numpy(),
                "district": np.array(world.ids)[position],
                "name": np.array(world.names)[position],
                "province": np.array(world.provinces)[position] if world.provinces else None,
                "latitude": depots.sites["latitude"].to_numpy(),
                "longitude": depots.sites["longitude"].to_numpy(),
                "districts_served": (depots.shares > 0).sum(axis=1),
                "expected_need": depots.shares @ self.choosing.mean(axis=1),
                "stock": depots.stock.astype(np.int64),
                "capacity": depots.sites["capacity"].replace(np.inf, np.nan).to_numpy(),
                "chance_enough": enough(depots.shares @ self.held_out, depots.stock).mean(axis=1),
                "mean_distance": traveled / np.where(flows.any(axis=1), flows.sum(axis=1), np.nan),
            }
        )

    def assignment_table(self, depots: Depots) -> pd.DataFrame:
        """One row for each district and depot that serves it."""
        world = self.futures.world
        district, depot = np.nonzero((depots.shares.T > 0) & np.isfinite(depots.cost.T))
        share = depots.shares[depot, district]
        return pd.DataFrame(
            {
                "district": np.array(world.ids)[district],
                "name": np.array(world.names)[district],
                "site": depots.sites["site"].to_numpy()[depot],
                "site_district": np.array(world.ids)[depots.sites["position"].to_numpy()[depot]],
                "share": share,
                "distance": depots.cost[depot, district],
                "expected_need": share * self.choosing.mean(axis=1)[district],
            }
        )

    def _problem(self, rows: Array, required: Array, count: int) -> SitingProblem:
        cost = self.cost[rows]
        if np.isinf(cost).any():
            longest = cost[np.isfinite(cost)].max(initial=1.0)
            cost = np.minimum(cost, NO_ROUTE * longest)
        unlimited = np.full(len(rows), np.inf)
        return SitingProblem(
            cost=cost, need=self.need, capacity=unlimited, required=required, count=count
        )

    def _limited(self, problem: SitingProblem, layout: Layout, rows: Array) -> SitingProblem | None:
        capacity = self.capacity[rows]
        wanted = self._stock(layout, np.full(problem.count, np.inf))
        if np.all(wanted <= capacity[layout.sites]):
            return None
        largest = np.lexsort((-capacity, ~problem.required))[: problem.count]
        if not capacity[largest].sum():
            raise MarchlandError("These sites can hold nothing. Correct their capacities.")
        return replace(problem, capacity=capacity / min(wanted.sum(), capacity[largest].sum()))

    def _stock(self, layout: Layout, capacity: Array) -> Array:
        loads = layout.shares @ self.choosing
        if self.settings.total_stock:
            return stock_from_total(loads, self.settings.total_stock, capacity)
        return np.minimum(stock_for_level(loads, self.settings.level), capacity)

    def _stocked(self, layout: Layout, rows: Array) -> Depots:
        chosen = rows[layout.sites]
        stock = self._stock(layout, self.capacity[chosen])
        order = np.argsort(-stock, kind="stable")
        chosen = chosen[order]
        sites = self.sites.iloc[chosen].assign(capacity=self.capacity[chosen])
        return Depots(sites, self.cost[chosen], layout.shares[order], stock[order])

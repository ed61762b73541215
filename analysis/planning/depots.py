"""Depots chosen on half of the futures, and judged on the other half and on the past."""

import math
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from marchland.analysis.planning.futures import Futures, Weight
from marchland.analysis.planning.siting import Assignment, SitingProblem
from marchland.analysis.results.result import Result
from marchland.analysis.results.scores import draws_needed
from marchland.scenarios.settings import Settings
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError

PLAN, TOP, CURRENT = "plan", "top districts", "current sites"
HELD_OUT, PAST = "held-out futures", "real past"
NO_ROUTE = 1e4  # The cost of a pair with no route, in multiples of the longest route.


def stock_for_level(loads: Array, level: float) -> Array:
    """The stock that meets a new future's load with at least the chance ``level``.

    ``loads`` has the shape (depot, draw). A new draw is as likely to fall in any of the n + 1 gaps
    between n sorted ones, so the rank is taken out of n + 1.
    """
    rank = min(math.ceil(round(level * (loads.shape[1] + 1), 6)), loads.shape[1])
    return np.ceil(np.sort(loads, axis=1)[:, rank - 1].round(6))


def stock_from_total(loads: Array, total: float, capacity: Array) -> Array:
    """Share out a fixed stock so that the expected unmet need is least.

    A unit is worth the chance that it gets used, so depots with room end up equally likely to run
    out. Stock beyond a depot's worst future is not placed.
    """
    ladder = np.minimum(np.ceil(np.sort(loads, axis=1).round(6)), capacity[:, None])
    ladder = np.column_stack([np.zeros(len(loads)), ladder])
    shares = [np.interp(math.floor(total), ladder.sum(axis=0), rungs) for rungs in ladder]
    return np.diff(np.floor(np.cumsum(shares) + 0.5), prepend=0)


def score(cost: Array, shares: Array, stock: Array, need: Array) -> dict[str, float]:
    """Judge depots on need shaped (district, draw). ``cost`` and ``shares`` are (depot, district).

    Gives the mean distance that need travels, the distance within which 90% of it lies, the share
    of it that the stock meets, and the share of futures in which no depot runs out.
    """
    loads, flows = shares @ need, shares * need.sum(axis=1)
    total, used = flows.sum(), flows > 0
    scores = dict.fromkeys(("mean_distance", "distance_90", "need_met"), np.nan)
    if total > 0:
        scores = {
            "mean_distance": cost[used] @ flows[used] / total,
            "distance_90": np.quantile(cost[used], 0.9, weights=flows[used], method="inverted_cdf"),
            "need_met": np.minimum(loads, stock[:, None]).sum() / total,
        }
    scores["no_shortage"] = enough(loads, stock).all(axis=0).mean()
    return {name: float(value) for name, value in scores.items()}


def enough(loads: Array, stock: Array) -> Array:
    """Whether each depot's stock meets its load in each future."""
    return loads.round(6) <= stock[:, None]


class PlanSettings(Settings):
    """The bounds on what ``plan`` is asked for."""

    sites: int = Field(ge=1)
    weight: Weight
    per_unit: float = Field(gt=0, le=1e9)
    level: float = Field(ge=0.5, lt=1)
    total_stock: float | None = Field(ge=1, le=1e15)
    capacity: float | None = Field(ge=1)
    keep: bool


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
        assignment, gap = problem.solve()
        if limited := self._limited(problem, assignment, candidates):
            assignment, gap = limited.solve()
        depots = self._stocked(assignment, candidates)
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
        assignment = problem.assign(everyone)
        if limited := self._limited(problem, assignment, rows):
            assignment = limited.assign(everyone)
        return self._stocked(assignment, rows)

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

    def _limited(
        self, problem: SitingProblem, assignment: Assignment, rows: Array
    ) -> SitingProblem | None:
        capacity = self.capacity[rows]
        wanted = self._stock(assignment, np.full(problem.count, np.inf))
        if np.all(wanted <= capacity[assignment.sites]):
            return None
        largest = np.lexsort((-capacity, ~problem.required))[: problem.count]
        if not capacity[largest].sum():
            raise MarchlandError("These sites can hold nothing. Correct their capacities.")
        return replace(problem, capacity=capacity / min(wanted.sum(), capacity[largest].sum()))

    def _stock(self, assignment: Assignment, capacity: Array) -> Array:
        loads = assignment.shares @ self.choosing
        if self.settings.total_stock:
            return stock_from_total(loads, self.settings.total_stock, capacity)
        return np.minimum(stock_for_level(loads, self.settings.level), capacity)

    def _stocked(self, assignment: Assignment, rows: Array) -> Depots:
        chosen = rows[assignment.sites]
        stock = self._stock(assignment, self.capacity[chosen])
        order = np.argsort(-stock, kind="stable")
        chosen = chosen[order]
        sites = self.sites.iloc[chosen].assign(capacity=self.capacity[chosen])
        return Depots(sites, self.cost[chosen], assignment.shares[order], stock[order])


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan(Result):
    """Depots and their stock.

    Attributes
    ----------
    sites
        One row a chosen site.
    assignments
        Which depot serves each district.
    scores
        The plan beside the top districts and the current sites, on held-out futures and the past.
    gap
        The most by which the mean distance exceeds the best possible, as a share of it.
    unit
        The unit of every distance.
    planner, options
        What made the plan, and its depots beside those of each rival.
    candidates, no_go
        The planner's sites that could be chosen, and the districts that could host none.
    """

    COMMAND = "plan"
    TABLES: ClassVar = {name: f"{name}.csv" for name in ("sites", "assignments", "scores")}

    sites: pd.DataFrame
    assignments: pd.DataFrame
    scores: pd.DataFrame
    gap: float
    unit: str
    finding: str
    planner: Planner = field(repr=False)
    options: dict[str, Depots] = field(repr=False)
    candidates: Array = field(repr=False)
    no_go: Array = field(repr=False)

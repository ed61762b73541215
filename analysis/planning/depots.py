"""Depots chosen and stocked on half of the futures, and judged on the other half and the past."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.constants import golden

from marchland.analysis.planning.futures import Futures, Weight
from marchland.analysis.planning.routes import Crossings, Routes
from marchland.analysis.planning.site_pool import TOLERANCE, Assignment
from marchland.analysis.planning.siting import SitingProblem
from marchland.analysis.planning.stock import Need, drawn_down, stock_for_level, stock_from_total
from marchland.analysis.results.scores import draws_needed
from marchland.scenarios.settings import Settings
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError

NO_ROUTE = 1e4  # The cost of a pair with no route, in multiples of the longest route.
USUAL_RISKS = {"deaths": 25, "events": 5}
LOOSER = 1.1 ** np.arange(50)
MOVES_TRIED = 12


class PlanSettings(Settings):
    """The bounds on what ``plan`` is asked for."""

    sites: int = Field(ge=1)
    weight: Weight
    arm: str
    per_unit: float = Field(gt=0, le=1e9)
    stock_unit: str | None
    level: float = Field(ge=0.5, lt=1)
    total_stock: float | None = Field(ge=1, le=1e15)
    capacity: float | None = Field(ge=1)
    resupply: int | None = Field(ge=1, le=10_000)
    lead_time: float | None = Field(ge=0, le=10_000)
    keep: bool
    min_gain: float = Field(ge=0, lt=1)
    risk: dict[Literal["events", "deaths"], Annotated[int, Field(ge=1)]] = Field(max_length=1)
    max_risk: float | None = Field(ge=0, le=1)

    @property
    def orders(self) -> tuple[int | None, int]:
        """The whole periods between orders, or None if there are none, and until one arrives."""
        if self.lead_time is None:
            return self.resupply, 0
        return self.resupply or 1, math.ceil(self.lead_time)


@dataclass(frozen=True, eq=False)
class Depots:
    """Stocked sites, the largest first.

    Attributes
    ----------
    sites
        Rows of the planner's sites.
    cost, shares
        Shape (depot, district). A district that none can reach has no shares.
    """

    sites: pd.DataFrame
    cost: Array
    shares: Array
    stock: Array

    @cached_property
    def trips(self) -> Array:
        """Each district's mean distance from its depots; 0 if it has none."""
        return (np.where(self.shares > 0, self.cost, 0) * self.shares).sum(axis=0)

    @cached_property
    def reached(self) -> Array:
        """Which districts have a depot."""
        return self.shares.sum(axis=0) > 0


class Planner:
    """Chooses, stocks and scores depots.

    Parameters
    ----------
    sites
        Every site that is a candidate or in use.

    Attributes
    ----------
    need
        Each district's share of the need in the futures that choose.
    risk
        Each district's chance of the harm that ``risk_of`` names, over all futures.
    """

    def __init__(
        self,
        futures: Futures,
        settings: PlanSettings,
        sites: pd.DataFrame,
        routes: Routes,
        crossings: Crossings,
    ) -> None:
        count = len(futures.draws)
        needed = 2 if settings.total_stock else 2 * draws_needed(settings.level)
        if count < needed:
            raise MarchlandError(
                f"A {settings.level * 100:g}% stock level needs {needed} draws, half to choose and "
                f"half to score, but there are {count}. Make more draws, or lower --level."
            )
        self.futures, self.settings, self.routes = futures, settings, routes
        self.crossings = crossings
        self.choosing, self.held_out = futures.draws.times(settings.per_unit).halves()
        if not self.choosing.mean.any():
            raise MarchlandError(f"These futures hold no {futures.unit}s, so no site is best.")
        if not self.held_out.mean.any():
            raise MarchlandError(f"Too few futures hold {futures.unit}s to test a plan. Make more.")
        self.need = self.choosing.mean / self.choosing.mean.sum()
        self.risk_of, self.risk = _risk(futures, settings)
        self.sites = sites.assign(
            capacity=np.floor(sites["capacity"].fillna(settings.capacity or np.inf)),
            risk=self.risk[sites["position"]],
        )
        self._needy = np.flatnonzero(self.need)

    def best(self, candidates: Array, required: Array) -> tuple[Depots, float]:
        """The best depots among these rows of ``sites``, and the gap to the optimum.

        Capacities enter only if the best plan without them would overflow. Each site may then
        serve the share of need that its capacity is of that plan's stock. Where no sites could
        hold so much, all districts share the shortage.
        """
        problem = self._problem(candidates, np.isin(candidates, required), self.settings.sites)
        order = self._promising(candidates)
        assignment, bound = problem.solve(order)
        if limited := self._limited(problem, assignment, candidates):
            assignment, bound = limited.solve(order)
            if (looser := self._loosened(limited, assignment.sites)) is not limited:
                assignment, bound = looser.solve(np.r_[assignment.sites, order])
        depots = self._stocked(assignment, candidates)
        self._check_routes(depots)
        mean = depots.trips @ self.need
        gap = min((assignment.mean_cost - bound) / mean, 1.0) if mean else 0.0
        return depots, float(gap) if gap > 10 * TOLERANCE else 0.0

    def given(self, rows: Array) -> Depots:
        """These very sites, assigned districts and stocked as a plan would be."""
        problem = self._problem(rows, np.ones(len(rows), dtype=bool), len(rows))
        everyone = np.arange(len(rows))
        assignment = problem.pool(everyone).assign(everyone)
        if limited := self._limited(problem, assignment, rows):
            assignment = self._loosened(limited, everyone).pool(everyone).assign(everyone)
        return self._stocked(assignment, rows)

    def top(self, candidates: Array) -> Array:
        """A candidate in each of the districts with the greatest expected need."""
        position = self.sites["position"].to_numpy()[candidates]
        repeat = pd.Series(position).groupby(position).cumcount()
        return candidates[np.lexsort((-self.need[position], repeat))[: self.settings.sites]]

    def one_move(self, current: Array, candidates: Array) -> Depots | None:
        """The current sites after the best move of one. One that is no candidate goes first."""
        others = np.setdiff1d(candidates, current)
        if not len(others):
            return None
        problem = self._problem(others, np.zeros(len(others), dtype=bool), len(current))
        costs = problem.swap_costs(self._finite_cost(current))
        if not (may_stay := np.isin(current, candidates)).all():
            costs[:, may_stay] = np.inf
        # Those costs ignore capacities, so with any the most promising moves are tried in full.
        tried = MOVES_TRIED if np.isfinite(self.sites["capacity"]).any() else 1
        first = np.argsort(costs, axis=None, kind="stable")[: min(tried, np.isfinite(costs).sum())]
        moves = [
            np.append(np.delete(current, old), others[new])
            for new, old in zip(*np.unravel_index(first, costs.shape), strict=True)
        ]
        options = [self.given(rows) for rows in moves if self.sites["capacity"][rows].any()]
        scores = pd.DataFrame(self.score(depots, self.choosing) for depots in options)
        if scores.empty:
            return None
        ample = scores["need_met"] >= scores["need_met"].max() - self.settings.min_gain
        return options[scores[ample].sort_values(["out_of_reach", "mean_distance"]).index[0]]

    def drawn_down(self, shares: Array, need: Need) -> Array:
        """How far below full each depot falls, shape (depot, future, period)."""
        return drawn_down(need.loads(shares), *self.settings.orders)

    def lasts(self, depots: Depots, need: Need) -> Array:
        """Whether each depot's stock lasts in each future."""
        return self.drawn_down(depots.shares, need).max(axis=2).round(6) <= depots.stock[:, None]

    def score(self, depots: Depots, need: Need) -> dict[str, float]:
        """Judge depots on some futures.

        Gives the mean distance that need travels, the distance within which 90% of it lies, the
        share of it that is met on time, the share of futures in which no depot runs out, and the
        share of need that no depot can reach.
        """
        flows, total = depots.shares * need.mean, need.mean.sum() or np.nan
        distance, flows = depots.cost[flows > 0], flows[flows > 0]
        mean = far = np.nan
        if len(flows):
            mean = np.average(distance, weights=flows)
            far = np.quantile(distance, 0.9, weights=flows, method="inverted_cdf")
        loads = need.loads(depots.shares)
        lack = drawn_down(loads, *self.settings.orders) - depots.stock[:, None, None]
        return {
            "mean_distance": float(mean),
            "distance_90": float(far),
            "need_met": (loads - np.clip(lack, 0, loads)).sum() / len(need) / total,
            "no_shortage": self.lasts(depots, need).all(axis=0).mean(),
            "out_of_reach": need.mean[~depots.reached].sum() / total,
        }

    def stock(self, shares: Array, capacity: Array, need: Need) -> Array:
        """What depots with these shares of the districts should hold for some futures."""
        peaks = self.drawn_down(shares, need).max(axis=2)
        if self.settings.total_stock:
            return stock_from_total(peaks, self.settings.total_stock, capacity)
        return np.minimum(stock_for_level(peaks, self.settings.level), capacity)

    def _finite_cost(self, rows: Array) -> Array:
        cost = self.routes.cost(rows).take(self._needy, axis=1)
        return np.minimum(cost, NO_ROUTE * self.routes.longest, out=cost)

    def _problem(self, rows: Array, required: Array, count: int) -> SitingProblem:
        return SitingProblem(
            cost=lambda some: self._finite_cost(rows[some]),
            need=self.need[self._needy],
            capacity=np.full(len(rows), np.inf),
            required=required,
            count=count,
        )

    def _promising(self, candidates: Array) -> Array:
        """An order of candidates that samples the need evenly, after one from each country."""
        position = self.sites["position"].to_numpy()[candidates]
        scatter = np.arange(1, len(position) + 1) * golden % 1
        order = np.argsort(-self.need[position] / scatter, kind="stable")
        repeat = pd.Series(self.crossings.country[position[order]]).duplicated()
        return order[np.argsort(repeat.to_numpy(), kind="stable")]

    def _limited(
        self, problem: SitingProblem, assignment: Assignment, rows: Array
    ) -> SitingProblem | None:
        capacity = self.sites["capacity"].to_numpy()[rows]
        shares = self._shares(assignment, rows)
        wanted = self.stock(shares, np.full(problem.count, np.inf), self.choosing)
        if np.all(wanted <= capacity[assignment.sites]):
            return None
        largest = np.lexsort((-capacity, ~problem.required))[: problem.count]
        if not capacity[largest].sum():
            raise MarchlandError("These sites can hold nothing. Correct their capacities.")
        return replace(problem, capacity=capacity / min(wanted.sum(), capacity[largest].sum()))

    def _loosened(self, problem: SitingProblem, sites: Array) -> SitingProblem:
        """The problem with the room that these sites lack, where spare room is out of reach."""
        pool = problem.pool(sites)
        blocked = pool.cost > self.routes.longest
        blocked &= ~blocked.all(axis=0)
        for factor in LOOSER:
            shares = replace(pool, capacity=pool.capacity * factor).assign(np.arange(len(sites)))
            if (shares.shares * blocked).sum(axis=0) @ pool.need < TOLERANCE:
                break
        return problem if factor == 1 else replace(problem, capacity=problem.capacity * factor)

    def _shares(self, assignment: Assignment, rows: Array) -> Array:
        """An assignment over all districts. What it leaves open goes to the nearest depot."""
        cost = self.routes.cost(rows[assignment.sites])
        shares = np.zeros(cost.shape)
        shares[:, self._needy] = assignment.shares
        shares[np.isinf(cost)] = 0
        shares[cost.argmin(axis=0), np.arange(cost.shape[1])] += 1 - shares.sum(axis=0)
        return np.where(np.isinf(cost), 0, shares.round(9))

    def _stocked(self, assignment: Assignment, rows: Array) -> Depots:
        chosen, shares = rows[assignment.sites], self._shares(assignment, rows)
        stock = self.stock(shares, self.sites["capacity"].to_numpy()[chosen], self.choosing)
        order = np.argsort(-stock, kind="stable")
        chosen = chosen[order]
        return Depots(
            self.sites.iloc[chosen], self.routes.cost(chosen), shares[order], stock[order]
        )

    def _check_routes(self, depots: Depots) -> None:
        """Refuse need that is out of reach for want of a route, and not by a closed border."""
        country = self.crossings.country
        at_home = np.isin(country, country[depots.sites["position"]])
        stranded = ~depots.reached & (self.futures.draws.mean > 0)
        stranded &= at_home | (not self.futures.districts.closed)
        if stranded.any():
            raise MarchlandError(
                f"The travel table has no route from these depots to {stranded.sum()} districts "
                f"in need, such as {self.futures.world.names[stranded.argmax()]!r}. "
                "Add routes to them, or open more sites."
            )


def _risk(futures: Futures, settings: PlanSettings) -> tuple[str, Array]:
    """What counts as a site's risk, in words, and its chance in each district."""
    for outcome, least in (settings.risk or USUAL_RISKS).items():
        if outcome in futures.harms:
            return f"{least:,} or more {outcome}", futures.harms[outcome].chance(least)
    if settings.risk or settings.max_risk is not None:
        raise MarchlandError(
            f"The risk of a site cannot be told, since some or all draws of "
            f"{' and '.join(settings.risk or USUAL_RISKS)} are missing. Change --risk, or add "
            "them to the run's outcomes."
        )
    return "", np.full(len(futures.world), np.nan)

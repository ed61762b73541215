"""Spreading a budget of doses over districts, by paired simulation.

A dose of 1 is the intervention at its written strength in one district. One simulation for each
district would be too slow for a country. So districts that lie far apart are tried in the same
run, and each is credited with the change in the districts nearest to it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from marchland.analysis.results.result import Result
from marchland.analysis.results.workers import in_order, replicate_blocks
from marchland.scenarios.scenario import Scenario
from marchland.simulation.arrays import Array
from marchland.simulation.engine import Setup
from marchland.simulation.interventions import Intervention, Place
from marchland.simulation.recording import record_run
from marchland.simulation.world import World

RUNS = 16  # Up to this many districts are tried one at a time; more share as many runs.
SHORTLIST = 4  # Budgets' worth of districts that pass the screening.
FAR = 12  # Borders to cross before two districts count as unrelated.
SEARCH_STEPS = 3
WORTH_SHARING = 30_000_000  # District-steps that pay for starting processes.


@dataclass(frozen=True, kw_only=True, eq=False)
class Spending:
    """An intervention whose doses are to be chosen.

    Parameters
    ----------
    sign
        1 to raise the outcome and -1 to lower it.
    costs
        The price of a dose in each district.
    most
        The largest dose in each district, and 0 where none is allowed.
    """

    setup: Setup
    arm: Sequence[Intervention]
    steps: int
    outcome: str
    sign: int
    costs: Array
    most: Array
    budget: float

    def dosed(self, doses: Array) -> list[Intervention]:
        """The arm at these doses. A dose multiplies a push, and is the power of a scale."""
        return [
            replace(each, push=each.push * doses, where=Place())
            if each.push is not None
            else replace(each, scale=np.power(each.amount, doses), where=Place())
            for each in self.arm
        ]

    def measure(
        self, options: Array, replicates: range, workers: int | None = 1
    ) -> tuple[Array, Array]:
        """Simulate doses shaped (option, district) with common random numbers.

        Returns the outcome by option and replicate, and its mean by option and district.
        """
        blocks = replicate_blocks(len(replicates), len(self.costs))
        numbers = [replicates[block.start : block.stop] for block in blocks]
        if options.size * len(replicates) * self.steps < WORTH_SHARING:
            workers = 1
        wholes, by_district = [], np.zeros(options.shape)
        for whole, sums in in_order(partial(self._block, options), numbers, workers):
            wholes.append(whole)
            by_district += sums
        return np.concatenate(wholes, axis=1), by_district / len(replicates)

    def best(self, outcomes: Array) -> int:
        """The first option with the best mean, of outcomes shaped (option, replicate)."""
        return int((self.sign * outcomes.mean(axis=1)).argmax())

    def even(self) -> Array:
        """The same dose in every district that may have one."""
        return self.most * min(1, self.budget / (self.most @ self.costs))

    def in_turn(self, priority: Array) -> Array:
        """Full doses in order of priority, until the budget runs out."""
        return self._filled(0 * self.most, np.argsort(-priority, kind="stable"), self.most)

    def search(
        self, replicates: int, workers: int | None, advance: Callable[[int], None]
    ) -> list[Array]:
        """Propose doses, using only the first ``replicates`` replicates.

        Many districts are first screened at a full dose. The best are then tried in half doses, and
        the budget buys the halves that gain most. Quarters are then tried around that proposal,
        since neighbors' doses add to or undercut one another.
        """
        doses = np.zeros(len(self.costs))
        tried, prices = np.flatnonzero(self.most), self.most * self.costs
        if len(tried) > RUNS:
            half = range(max(replicates // 2, 1))
            gains = self._rises(doses, tried, np.array([doses, self.most]), half, workers)[0]
            ranked = tried[np.argsort(-gains / prices[tried], kind="stable")]
            affordable = np.cumsum(prices[ranked]) <= SHORTLIST * self.budget
            tried = ranked[: max(affordable.sum() + 1, RUNS)]
        advance(1)
        proposals = []
        for portion in (self.most / 2, self.most / 4):
            least = np.clip(doses - portion, 0, self.most - 2 * portion)
            levels = least + np.arange(3)[:, None] * portion
            first, second = self._rises(doses, tried, levels, range(replicates), workers)
            # A second portion that gains more than the first can only be bought with it.
            mean = (first + second) / 2
            rises = np.column_stack([np.maximum(first, mean), np.minimum(second, mean)])
            worth = (rises / prices[tried, None]).ravel()
            order = np.argsort(-worth, kind="stable")[: np.count_nonzero(worth > 0)]
            doses = self._filled(least, tried[order // 2], portion)
            proposals.append(doses)
            advance(1)
        return proposals

    def _block(self, options: Array, replicates: range) -> tuple[Array, Array]:
        start = self.setup.engine(replicates)
        wholes, sums = [], []
        for doses in options:
            recording = record_run(start, self.steps, [self.outcome], "none", self.dosed(doses))
            wholes.append(recording.over(self.outcome))
            sums.append(recording.totals[self.outcome].sum(axis=1))
        return np.array(wholes), np.array(sums)

    def _rises(
        self, around: Array, tried: Array, levels: Array, replicates: range, workers: int | None
    ) -> Array:
        """The gain from each level of dose to the next, shape (level - 1, tried).

        ``levels`` has the shape (level, district). Other districts keep the doses ``around``.
        """
        network = _network(self.setup.world)
        runs = _far_apart(network, tried)
        options = np.tile(around, (len(runs), len(levels), 1))
        for run, members in enumerate(runs):
            options[run][:, members] = levels[:, members]
        distinct, same = np.unique(options.reshape(-1, len(around)), axis=0, return_inverse=True)
        outcomes = self.measure(distinct, replicates, workers)[1][same].reshape(options.shape)
        gains = np.zeros((len(levels) - 1, len(around)))
        for members, outcome in zip(runs, outcomes, strict=True):
            nearest = csgraph.dijkstra(
                network, indices=members, min_only=True, return_predecessors=True, unweighted=True
            )[2]
            # A change beyond every member's reach is shared among them.
            apart = nearest < 0
            for level, change in enumerate(self.sign * np.diff(outcome, axis=0)):
                gains[level] += np.bincount(nearest[~apart], change[~apart], len(around))
                gains[level, members] += change[apart].sum() / len(members)
        return gains[:, tried]

    def _filled(self, doses: Array, districts: Array, portion: Array) -> Array:
        """The doses with a portion more for each of these districts, while the budget lasts."""
        left = max(self.budget - doses @ self.costs, 0)
        paid = np.diff(np.minimum(np.cumsum((portion * self.costs)[districts]), left), prepend=0)
        doses = doses + np.bincount(districts, paid, len(doses)) / self.costs
        return np.minimum(doses.round(12), self.most)


@dataclass(frozen=True, kw_only=True, eq=False)
class Allocation(Result):
    """A budget, spread.

    Attributes
    ----------
    allocation
        One row a district, with its dose and spending, and its outcome without and with the plan.
    comparison
        The paired effects of this, even and worst-first spending, on fresh replicates. The
        ``lead`` columns give this plan's effect less each rival's.
    """

    COMMAND = "allocate"
    TABLES: ClassVar = {"allocation": "allocation.csv", "comparison": "comparison.csv"}

    allocation: pd.DataFrame
    comparison: pd.DataFrame
    finding: str
    scenario: Scenario = field(repr=False)
    spending: Spending = field(repr=False)


def _network(world: World) -> sparse.csr_array:
    pairs = np.concatenate([layer.links()[0] for layer in world.layers.values()])
    links = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), (len(world), len(world)))
    return links + links.T


def _far_apart(network: sparse.csr_array, districts: Array) -> list[Array]:
    """Deal districts into runs, each to the run whose nearest member is farthest from it."""
    count = min(len(districts), RUNS)
    distance = np.full((count, network.shape[0]), np.inf)
    runs: list[list[int]] = [[] for _ in range(count)]
    for district in districts:
        run = max(range(count), key=lambda run: (distance[run, district], -len(runs[run])))
        runs[run].append(district)
        reach = csgraph.dijkstra(network, indices=district, unweighted=True, limit=FAR)
        distance[run] = np.minimum(distance[run], reach)
    return [np.array(members) for members in runs]

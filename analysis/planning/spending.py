"""Spreading a budget of doses over districts and time, by paired simulation.

A dose of 1 is the intervention at its written strength and dates in one district. Those dates are
cut into phases, and doses have the shape (phase, district). One simulation for each district would
be too slow for a country. So districts that lie far apart are tried in the same run, and each is
credited with the change in the districts nearest to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse import csgraph

from marchland.analysis.results.workers import in_order, replicate_blocks
from marchland.simulation.arrays import Array
from marchland.simulation.engine import Setup
from marchland.simulation.interventions import Intervention, Place
from marchland.simulation.recording import simulate
from marchland.simulation.world import World

RUNS = 16  # Up to this many districts are tried one at a time; more share as many runs.
FAR = 12  # Borders to cross before two districts count as unrelated.
ARMS = 32  # Options that are held in memory together.
WORTH_SHARING = 30_000_000  # District-steps that pay for starting processes.


@dataclass(frozen=True, kw_only=True, eq=False)
class Spending:
    """An intervention whose doses are to be chosen.

    Parameters
    ----------
    phases, weights
        The steps of each phase, and its share of a dose's price.
    sign
        1 to raise the outcome and -1 to lower it.
    costs
        The price of a dose in each district, through all phases.
    most
        The largest dose in each district, and 0 where none is allowed.
    """

    setup: Setup
    arm: Sequence[Intervention]
    steps: int
    phases: Sequence[Array]
    weights: Array
    outcome: str
    sign: int
    costs: Array
    most: Array
    budget: float
    workers: int | None

    @property
    def prices(self) -> Array:
        """The price of a dose in each phase and district."""
        return np.outer(self.weights, self.costs)

    def steady(self) -> "Spending":
        """The same with a single phase, in which only the place is chosen."""
        return replace(self, phases=[np.concatenate(self.phases)], weights=np.ones(1))

    def dosed(self, doses: Array) -> list[Intervention]:
        """The arm at these doses. A dose multiplies a push, and is the power of a scale.

        It acts only where there is a dose, so that any other district can take what is relocated.
        """
        by_step = np.zeros((self.steps + 1, len(self.costs)))
        for phase, dose in zip(self.phases, doses, strict=True):
            by_step[phase] = dose
        arm = []
        for each in self.arm:
            written = np.broadcast_arrays(*(each.amount_at(n) for n in range(self.steps + 1)))
            amounts = np.reshape(written, (self.steps + 1, -1))
            schedule = amounts * by_step if each.action == "push" else amounts**by_step
            schedule[by_step == 0] = np.nan
            unit: dict[str, Any] = {each.action: 1.0}
            arm.append(replace(each, **unit, schedule=schedule, where=Place()))
        return arm

    def measure(self, options: Array, replicates: range) -> tuple[Array, Array]:
        """Simulate doses shaped (option, phase, district) with common random numbers.

        Returns the outcome by option and replicate, and its mean by option and district.
        """
        blocks = replicate_blocks(len(replicates), len(self.costs), units=self.setup.size)
        numbers = [replicates[block.start : block.stop] for block in blocks]
        wholes, by_district = [], np.zeros((len(options), len(self.costs)))
        small = by_district.size * len(replicates) * self.steps < WORTH_SHARING
        work = partial(self._block, options)
        for whole, sums in in_order(work, numbers, 1 if small else self.workers):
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
        order, paid = np.argsort(-priority, kind="stable"), np.zeros(len(priority))
        total = np.minimum(np.cumsum((self.most * self.costs)[order]), self.budget)
        paid[order] = np.diff(total, prepend=0)
        return np.minimum((paid / self.costs).round(12), self.most)

    def ranked(self, replicates: range) -> Array:
        """The eligible districts, by what a full dose gains for its price; few are not ranked."""
        tried, nothing = np.flatnonzero(self.most), 0 * self.prices
        if len(tried) <= RUNS:
            return tried
        gains = self._rises(nothing, tried, np.array([nothing, nothing + self.most]), replicates)
        worth = gains[0].sum(axis=0) / (self.most * self.costs)[tried]
        return tried[np.argsort(-worth, kind="stable")]

    def shortlist(self, ranked: Array, budgets: float) -> Array:
        """The first districts, as many as so many budgets would pay for in full."""
        affordable = np.cumsum((self.most * self.costs)[ranked]) <= budgets * self.budget
        return ranked[: max(affordable.sum() + 1, RUNS)]

    def improved(self, doses: Array, tried: Array, fraction: float, replicates: range) -> Array:
        """The best doses within a portion of these, which is a ``fraction`` of the largest.

        Each district and phase is tried at three levels, with all other doses in place. A linear
        program then buys the portions that gain most. A second portion needs the first.
        """
        portion = self.most * fraction
        least = np.clip(doses - portion, 0, self.most - 2 * portion)
        levels = least + np.arange(3)[:, None, None] * portion
        rises = self._rises(doses, tried, levels, replicates)
        prices = np.tile((self.prices * portion)[:, tried].ravel(), 2) / self.budget
        worth, each = rises.ravel() / (np.abs(rises).max() or 1), sparse.eye_array(rises[0].size)
        bought = linprog(
            1e-6 * prices / prices.max() - worth,  # What gains nothing is not bought.
            A_ub=sparse.vstack([prices[None] / prices.max(), sparse.hstack([-each, each])]),
            b_ub=np.append(
                max(1 - (least * self.prices).sum() / self.budget, 0) / prices.max(),
                np.zeros(rises[0].size),
            ),
            bounds=(0, 1),
        ).x
        least[:, tried] += bought.reshape(rises.shape).sum(axis=0) * portion[tried]
        return np.clip(least.round(12), 0, self.most)

    def _block(self, options: Array, replicates: range) -> tuple[Array, Array]:
        draws = self.setup.draws
        if draws and (draws.rebuilt or any(each in draws.values for each in self.arm)):
            # The arm's strength may be drawn, and must be known before it can be dosed.
            drawn = (draws.for_engine(self.setup, [number], self.arm) for number in replicates)
            parts = [replace(self, setup=s, arm=arm)._simulated(options, n) for s, n, arm in drawn]
            wholes, sums = zip(*parts, strict=True)
            return np.hstack(wholes), np.sum(sums, axis=0)
        return self._simulated(options, replicates)

    def _simulated(self, options: Array, replicates: Sequence[int]) -> tuple[Array, Array]:
        wholes, sums = [], []
        for start in range(0, len(options), ARMS):
            arms = {str(n): self.dosed(d) for n, d in enumerate(options[start : start + ARMS])}
            recordings = simulate(
                self.setup,
                arms,
                replicates,
                steps=self.steps,
                outcomes=[self.outcome],
                record="none",
            )
            wholes += [each.over(self.outcome) for each in recordings.values()]
            sums += [each.totals[self.outcome].sum(axis=1) for each in recordings.values()]
        return np.array(wholes), np.array(sums)

    def _rises(self, around: Array, tried: Array, levels: Array, replicates: range) -> Array:
        """The gain from each level of dose to the next, shape (level - 1, phase, tried).

        ``levels`` has the shape (level, phase, district). All else keeps the doses ``around``.
        """
        network = _network(self.setup.world)
        runs, (phases, districts) = _far_apart(network, tried), around.shape
        numbers: dict[bytes, int] = {}
        same = np.empty((len(runs), len(levels), phases), dtype=int)
        for run, level, phase in np.ndindex(same.shape):
            option = around.copy()
            option[phase, runs[run]] = levels[level, phase, runs[run]]
            same[run, level, phase] = numbers.setdefault(option.tobytes(), len(numbers))
        options = np.frombuffer(b"".join(numbers)).reshape(-1, phases, districts)
        outcomes = self.measure(options, replicates)[1]
        gains = np.zeros((districts, len(levels) - 1, phases))
        for members, own in zip(runs, same, strict=True):
            nearest = csgraph.dijkstra(
                network, indices=members, min_only=True, return_predecessors=True, unweighted=True
            )[2]
            change = np.moveaxis(self.sign * np.diff(outcomes[own], axis=0), -1, 0)
            apart = nearest < 0  # A change beyond every member's reach is shared among them.
            np.add.at(gains, nearest[~apart], change[~apart])
            gains[members] += change[apart].sum(axis=0) / len(members)
        return np.moveaxis(gains[tried], 0, -1)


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

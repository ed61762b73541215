"""How a concept next door moves a concept at home: the paper's first phase.

Below, e is a district's own value of ``target`` and ē its neighbors' mean of ``source``. With
``neighbors="each"``, ē is each neighbor's value in turn, and the increments add up.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from marchland.simulation.agents.compiler import Elementwise
from marchland.simulation.arrays import Array
from marchland.simulation.errors import unknown
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.rule import Step, Tunable, parameter
from marchland.simulation.world import BORDERS

ROUNDING = 1e-10  # A mean of equal values can miss them, and that is no difference.


@dataclass(frozen=True, kw_only=True)
class Coupling(Tunable):
    """An increment to ``target`` that follows from the neighbors' ``source``."""

    source: str
    """The concept or field that is read next door."""
    target: str
    """The concept that moves. Its own value is e."""
    layer: str = BORDERS
    """The network that it acts across."""
    neighbors: Literal["mean", "sum", "each"] = "mean"
    """Whether ē is the neighbors' mean or sum of ``source``, or the coupling is applied once for
    each neighbor, as in the paper's Algorithm 1. All use the links' weights."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.neighbors not in ("mean", "sum", "each"):
            raise unknown("choice of neighbors", self.neighbors, ("mean", "sum", "each"))

    @property
    def by_replicate(self) -> tuple[str, ...]:
        built_in = type(self) in COUPLINGS.values()  # A user's class may need plain numbers.
        return tuple(each.name for each in self.parameters() if built_in)

    def increment(self, step: Step) -> Array:
        """The change in ``target``, shape (district, replicate). An island gets none."""
        borders = step.world.layer(self.layer)
        if self.neighbors == "each":
            return _added_up(borders.start, borders.weight, self._by_link(step))
        gather = borders.mean if self.neighbors == "mean" else borders.sum
        change = self.change(step.state[self.target], gather(step.state[self.source]), step)
        if len(borders.islands):
            change = np.where(borders.degree[:, None] > 0, change, 0.0)
        return change

    def pushes(self, step: Step, district: int) -> dict[int, float]:
        """The first replicate's increment in a district, shared among the neighbors.

        Where it follows from their mean or sum, each takes a part in proportion to how far its
        weighted value lies from :meth:`neutral`. That is exact for a rate.
        """
        borders = step.world.layer(self.layer)
        links = slice(borders.start[district], borders.start[district + 1])
        neighbors, weight = borders.neighbor[links], borders.weight[links]
        if self.neighbors == "each":
            parts = weight * self._by_link(step)[links, 0]
        else:
            level = self.neutral(step.state[self.target][district, 0])
            pulls = weight * (step.state[self.source][neighbors, 0] - level)
            pulls = pulls if abs(pulls.sum()) > ROUNDING * np.abs(pulls).sum() else weight
            parts = self.increment(step)[district, 0] * pulls / pulls.sum()
        return dict(zip(neighbors.tolist(), parts.tolist(), strict=True))

    def neutral(self, own: float) -> float:
        """The neighbors' value at which the coupling does nothing."""
        return 0.0

    def _by_link(self, step: Step) -> Array:
        """The change that each neighbor would make alone, shape (link, replicate)."""
        borders = step.world.layer(self.layer)
        own = step.state[self.target].repeat(borders.degree, 0)
        changes = self.change(own, step.state[self.source][borders.neighbor], step)
        return np.array(np.broadcast_to(changes, (len(own), step.shape[1])), float, order="C")

    def in_words(self) -> str:
        """What it couples, and its numbers, for a report."""
        numbers = ", ".join(f"{each.name} {each.value:g}" for each in self.parameters())
        whose = "each neighbor's" if self.neighbors == "each" else "neighbors'"
        return f"{whose} {self.source} moves {self.target} ({numbers or 'by a function'})"

    def change(self, own: Array, nearby: Array, step: Step) -> Array:
        """The increment, given e and ē, which have a row for each district or for each link."""
        raise NotImplementedError


@kernel
def _added_up(start: Array, weight: Array, changes: Array) -> Array:
    """Each district's weighted sum of its links' changes, in the same order in any block."""
    sums = np.zeros((len(start) - 1, changes.shape[1]))
    for district in range(len(sums)):
        for link in range(start[district], start[district + 1]):
            for replicate in range(changes.shape[1]):
                sums[district, replicate] += weight[link] * changes[link, replicate]
    return sums


@dataclass(frozen=True, kw_only=True)
class ThresholdImpact(Coupling):
    """If ē differs from e by at least ``threshold`` times e, move by ``impact`` times e.

    With ``neighbors="sum"``, each neighbor's difference from e is summed. A sum of their values
    would exceed e even where all are alike.
    """

    threshold: float = parameter(0.05, 0, 1, "Gap that is noticed, as a share of the own value.")
    impact: float = parameter(0.05, -1, 1, "Move toward the neighbors, as a share of it.")

    def neutral(self, own: float) -> float:
        return own

    def change(self, own: Array, nearby: Array, step: Step) -> Array:
        if self.neighbors == "sum":
            total_weight = step.world.layer(self.layer).sum(np.ones((len(own), 1)))
            nearby = own + (nearby - total_weight * own)
        if own.shape != nearby.shape:
            own, nearby = map(np.array, np.broadcast_arrays(own, nearby))
        if isinstance(self.threshold, np.ndarray) or isinstance(self.impact, np.ndarray):
            ones = np.ones(own.shape[1])
            thresholds = np.maximum(self.threshold, ROUNDING) * ones
            return _impacts_by_replicate(own, nearby, thresholds, self.impact * ones)
        threshold = max(float(self.threshold), ROUNDING)
        return _threshold_impacts(own, nearby, threshold, float(self.impact))


@inlined
def threshold_impact(own: float, nearby: float, threshold: float, impact: float) -> float:
    """sign(ē - e) · impact · e if |ē - e| ≥ threshold · e, and otherwise 0."""
    gap, size = nearby - own, abs(own)
    move = impact * size if abs(gap) >= threshold * size else 0.0
    return move if gap > 0 else -move


@kernel
def _threshold_impacts(own: Array, nearby: Array, threshold: float, impact: float) -> Array:
    values, others = own.ravel(), nearby.ravel()
    change = np.empty(own.size)
    for cell in range(own.size):
        change[cell] = threshold_impact(values[cell], others[cell], threshold, impact)
    return change.reshape(own.shape)


@kernel
def _impacts_by_replicate(own: Array, nearby: Array, threshold: Array, impact: Array) -> Array:
    change = np.empty(own.shape)
    for row in range(len(own)):
        for at in range(len(impact)):
            change[row, at] = threshold_impact(
                own[row, at], nearby[row, at], threshold[at], impact[at]
            )
    return change


@dataclass(frozen=True, kw_only=True)
class Rate(Coupling):
    """Add ``rate`` times ē."""

    rate: float = parameter(0.1, -1, 1, "Share of the neighbors' value that is added.")

    def change(self, own: Array, nearby: Array, step: Step) -> Array:
        return self.rate * nearby


@dataclass(frozen=True, kw_only=True)
class DecayingImpact(Coupling):
    """Add ``impact`` times exp(-``decay`` t) times ē, where t is the number of steps taken.

    The paper names this coupling and the votes without defining them.
    """

    impact: float = parameter(0.05, -1, 1, "Share of the neighbors' value added at first.")
    decay: float = parameter(0.1, 0, 5, "How fast the impact fades, per step.")

    def change(self, own: Array, nearby: Array, step: Step) -> Array:
        return self.impact * np.exp(-self.decay * max(step.number - 1, 0)) * nearby


@dataclass(frozen=True, kw_only=True)
class MajorityVote(Coupling):
    """Move by ``impact`` toward the side of one half that the neighbors' mean and most are on."""

    impact: float = parameter(0.05, -1, 1, "Size of the move.")

    def neutral(self, own: float) -> float:
        return 0.5

    def change(self, own: Array, nearby: Array, step: Step) -> Array:
        if self.neighbors == "each":  # A lone voter always carries the vote.
            return self.impact * _side(nearby)
        borders, source = step.world.layer(self.layer), step.state[self.source]
        side = _side(borders.mean(source))
        share = np.where(side > 0, borders.mean(source > 0.5), borders.mean(source < 0.5))
        # Rounding keeps three of six neighbors at exactly one half.
        return self.impact * side * self.carried(share.round(12))

    def carried(self, share: Array) -> Array:
        """Whether that share of the neighbors wins the vote."""
        return share > 0.5


def _side(values: Array) -> Array:
    """1 above one half, -1 below it, and 0 at it."""
    return np.sign(values - 0.5) * (np.abs(values - 0.5) > ROUNDING)


@dataclass(frozen=True, kw_only=True)
class FractionalVote(MajorityVote):
    """Move by ``impact`` toward ē's side of one half, if at least ``share`` of neighbors agree."""

    share: float = parameter(0.5, 0, 1, "Share of the neighbors that must agree.")

    def carried(self, share: Array) -> Array:
        return share >= np.round(self.share, 12)


@dataclass(frozen=True, kw_only=True)
class FunctionCoupling(Coupling):
    """A user's ``function(own, nearby)`` of e and ē, as numbers or arrays, gives the increment."""

    function: Callable[[Array, Array], Array]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.function, Elementwise):
            object.__setattr__(self, "function", Elementwise(self.function))

    def change(self, own: Array, nearby: Array, step: Step) -> Array:
        return np.broadcast_to(self.function(own, nearby), own.shape)


COUPLINGS: dict[str, type[Coupling]] = {
    "threshold_impact": ThresholdImpact,
    "rate": Rate,
    "decaying_impact": DecayingImpact,
    "fractional_vote": FractionalVote,
    "majority_vote": MajorityVote,
}

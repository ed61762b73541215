"""How a concept next door moves a concept at home: the paper's first phase.

Below, e is a district's own value of ``target`` and ē its neighbors' mean of ``source``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from marchland.simulation.arrays import Array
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
    neighbors: Literal["mean", "sum"] = "mean"
    """Whether ē is the neighbors' mean or sum of ``source``. Both use the links' weights."""

    def increment(self, step: Step) -> Array:
        """The change in ``target``, shape (district, replicate). An island gets none."""
        borders = step.world.layer(self.layer)
        gather = borders.mean if self.neighbors == "mean" else borders.sum
        change = self.change(step.state[self.target], gather(step.state[self.source]), step)
        if len(borders.islands):
            change = np.where(borders.degree[:, None] > 0, change, 0.0)
        return change

    def in_words(self) -> str:
        """What it couples, and its numbers, for a report."""
        numbers = ", ".join(f"{each.name} {each.value:g}" for each in self.parameters())
        return f"neighbors' {self.source} moves {self.target} ({numbers or 'by a function'})"

    def change(self, own: Array, nearby: Array, step: Step) -> Array:
        """The increment, given e and ē."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class ThresholdImpact(Coupling):
    """If ē differs from e by at least ``threshold`` times e, move by ``impact`` times e.

    With ``neighbors="sum"``, each neighbor's difference from e is summed. A sum of their values
    would exceed e even where all are alike.
    """

    threshold: float = parameter(0.05, 0, 1, "Gap that is noticed, as a share of the own value.")
    impact: float = parameter(0.05, -1, 1, "Move toward the neighbors, as a share of it.")

    def change(self, own: Array, nearby: Array, step: Step) -> Array:
        if self.neighbors == "sum":
            total_weight = step.world.layer(self.layer).sum(np.ones((len(own), 1)))
            nearby = own + (nearby - total_weight * own)
        if own.shape != nearby.shape:
            own, nearby = map(np.array, np.broadcast_arrays(own, nearby))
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

    def change(self, own: Array, nearby: Array, step: Step) -> Array:
        borders, source = step.world.layer(self.layer), step.state[self.source]
        lean = borders.mean(source) - 0.5
        side = np.sign(lean) * (np.abs(lean) > ROUNDING)
        share = np.where(side > 0, borders.mean(source > 0.5), borders.mean(source < 0.5))
        # Rounding keeps three of six neighbors at exactly one half.
        return self.impact * side * self.carried(share.round(12))

    def carried(self, share: Array) -> Array:
        """Whether that share of the neighbors wins the vote."""
        return share > 0.5


@dataclass(frozen=True, kw_only=True)
class FractionalVote(MajorityVote):
    """Move by ``impact`` toward ē's side of one half, if at least ``share`` of neighbors agree."""

    share: float = parameter(0.5, 0, 1, "Share of the neighbors that must agree.")

    def carried(self, share: Array) -> Array:
        return share >= round(self.share, 12)


@dataclass(frozen=True, kw_only=True)
class FunctionCoupling(Coupling):
    """A user's ``function(own, nearby)`` of the arrays e and ē that returns the increment."""

    function: Callable[[Array, Array], Array]

    def change(self, own: Array, nearby: Array, step: Step) -> Array:
        return np.broadcast_to(self.function(own, nearby), step.shape)


COUPLINGS: dict[str, type[Coupling]] = {
    "threshold_impact": ThresholdImpact,
    "rate": Rate,
    "decaying_impact": DecayingImpact,
    "fractional_vote": FractionalVote,
    "majority_vote": MajorityVote,
}

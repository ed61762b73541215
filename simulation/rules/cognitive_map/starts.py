"""Starting values of concepts. A start is a number, an array by district, or one of these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.interventions import Place
from marchland.simulation.rule import Step

Lookup = Callable[[str], Array]


class Drawn:
    """A start that is worked out when a run begins."""

    def values(self, step: Step, label: str, other: Lookup) -> Array:
        """Shape (district, replicate). ``other`` gives another concept's starting values."""
        raise NotImplementedError


Start = float | Array | Sequence[float] | Drawn


def start_values(start: Start, step: Step, label: str, other: Lookup) -> Array:
    """Any start, as an array that broadcasts against (district, replicate)."""
    if isinstance(start, Drawn):
        return start.values(step, label, other)
    values = np.asarray(start, dtype=float).reshape(-1, 1)
    if len(values) not in (1, len(step.world)) or not np.isfinite(values).all():
        raise MarchlandError(f"Start {label!r} with one number, or one for each district.")
    return values


@dataclass(frozen=True)
class Uniform(Drawn):
    """Equally likely anywhere between two values."""

    low: float
    high: float

    def values(self, step: Step, label: str, other: Lookup) -> Array:
        return self.low + (self.high - self.low) * step.random.uniform(label)


@dataclass(frozen=True)
class Normal(Drawn):
    """A normal distribution, clipped to the concept's range."""

    mean: float
    deviation: float

    def values(self, step: Step, label: str, other: Lookup) -> Array:
        return self.mean + self.deviation * step.random.normal(label)


@dataclass(frozen=True)
class InverseGaussian(Drawn):
    """An inverse Gaussian, drawn as by Michael, Schucany and Haas (1976), then clipped."""

    mean: float
    shape: float

    def values(self, step: Step, label: str, other: Lookup) -> Array:
        half = self.mean * step.random.normal(label) ** 2 / (2 * self.shape)
        ratio = 1 + half + np.sqrt(half * (2 + half))
        smaller = step.random.uniform(f"{label}: root") <= ratio / (1 + ratio)
        return self.mean * np.where(smaller, 1 / ratio, ratio)


@dataclass(frozen=True)
class SameAs(Drawn):
    """``plus + times * concept``. The opposite of a concept has plus 1 and times -1."""

    concept: str
    times: float = 1.0
    plus: float = 0.0

    def values(self, step: Step, label: str, other: Lookup) -> Array:
        return self.plus + self.times * other(self.concept)


@dataclass(frozen=True)
class Conditional(Drawn):
    """One start where another concept starts above a level, and another elsewhere."""

    concept: str
    above: float
    then: Start
    otherwise: Start

    def values(self, step: Step, label: str, other: Lookup) -> Array:
        then, otherwise = (start_values(s, step, label, other) for s in (self.then, self.otherwise))
        return np.where(other(self.concept) > self.above, then, otherwise)


@dataclass(frozen=True)
class ByArea(Drawn):
    """A start for each of some places, later ones winning, and another for the rest."""

    areas: Sequence[tuple[Place, Start]]
    otherwise: Start

    def values(self, step: Step, label: str, other: Lookup) -> Array:
        values = start_values(self.otherwise, step, label, other)
        for place, start in self.areas:
            inside = place.mask(step.world, step.state)
            values = np.where(inside, start_values(start, step, label, other), values)
        return values

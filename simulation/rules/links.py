"""Links that join one method to another. No paper does so, so each link is an assumption."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rule import EVENT_RATE, Basis, Parameter, Rule, Signal, Step, parameter
from marchland.simulation.state import Field

LEFT_OUT: Any = None


@dataclass(frozen=True, kw_only=True)
class Link(Rule):
    """One field scales the event rate, or pushes a concept.

    Only the change since step 0, in that district and replicate, counts. The baseline thus stays
    what the data say. With x the source and x0 its start, the rate is multiplied by
    exp(``elasticity`` (x - x0)), and a concept is pushed by ``push`` (s(x) - s(x0)), where
    s(x) = x / (|x| + ``half``) keeps counts within a concept's range.
    """

    source: str
    """A concept, a field such as events or presence, or a table's column."""
    target: str
    """`event_rate`, which needs `elasticity`, or a concept, which needs `push`."""
    elasticity: float = parameter(
        LEFT_OUT, -10, 10, "Log change in the event rate per unit of source."
    )
    push: float = parameter(LEFT_OUT, -2, 2, "Weight with which the source pushes the concept.")
    half: float = parameter(1.0, 1e-9, 1e12, "Value of the source that gives half of the push.")

    def __post_init__(self) -> None:
        wanted, other = ("elasticity", "push") if self.scales_rate else ("push", "elasticity")
        if getattr(self, other):
            raise MarchlandError(f"A link to {self.target!r} takes {wanted}, not {other}.")
        if getattr(self, wanted) is LEFT_OUT:
            raise MarchlandError(
                f"Give the link to {self.target!r} its size, as in {wanted} = 0.5."
            )
        object.__setattr__(self, other, 0.0)
        super().__post_init__()

    @property
    def scales_rate(self) -> bool:
        """Whether the target is the event rate."""
        return self.target == EVENT_RATE.name

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.source,)

    @property
    def writes(self) -> tuple[Field, ...]:
        return (Field(f"start of {self.source}, for {self.target}", hidden=True),)

    @property
    def sends(self) -> tuple[Signal, ...]:
        return (EVENT_RATE if self.scales_rate else Signal(f"{self.target}:push"),)

    def start(self, step: Step) -> Arrays:
        return {self.writes[0].name: step.state[self.source]}

    def influence(self, step: Step) -> Arrays:
        now, first = step.state[self.source], step.state[self.writes[0].name]
        if self.scales_rate:
            # The cap keeps the factor finite when the source is a count.
            return {EVENT_RATE.name: np.exp(np.minimum(self.elasticity * (now - first), 50.0))}
        return {self.sends[0].name: self.push * (self._saturated(now) - self._saturated(first))}

    def _saturated(self, values: Array) -> Array:
        return values / (np.abs(values) + self.half)

    def parameters(self) -> list[Parameter]:
        wanted = "elasticity" if self.scales_rate else "push"
        return [each for each in super().parameters() if each.name == wanted]

    def basis(self) -> list[Basis]:
        if self.scales_rate:
            detail = (
                f"A rise of 0.1 in {self.source} multiplies the event rate by "
                f"{np.exp(0.1 * self.elasticity):.2f} (elasticity {self.elasticity:g})."
            )
        else:
            detail = f"A change in {self.source} pushes {self.target} with weight {self.push:g}."
        return [Basis("assumed", f"Link to {self.target}", f"{detail} No data support its size.")]

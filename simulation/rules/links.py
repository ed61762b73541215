"""Links that join one method to another. No paper does so, so each link is an assumption."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from marchland.simulation.arrays import Array, Arrays, ordered_sum
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rule import (
    EVENT_RATE,
    Basis,
    Parameter,
    Rule,
    Signal,
    Step,
    Values,
    fitted,
    has_fit,
    parameter,
)
from marchland.simulation.rules.armed_groups.details import ACTIVITY
from marchland.simulation.state import Field

LEFT_OUT: Any = None
MAX_LOG_FACTOR = 50.0
KNEE_SHARE = 0.1


def log_level(values: Array, knee: Array | float) -> Array:
    """The natural logarithm, continued by its tangent below ``knee`` so that zero has a level."""
    return np.log(np.maximum(values, knee)) + np.minimum(values / knee - 1, 0)


def knee_of(start: Array, reference: Array) -> Array:
    """The value below which a source's changes stop counting as percentages.

    That is a tenth of a district's start. Where the start is zero, or the source takes both signs,
    it is the source's usual size in the districts that have any, and otherwise 1.
    """
    nonzero = ordered_sum(reference != 0)
    usual = np.where(nonzero > 0, ordered_sum(np.abs(reference)) / np.maximum(nonzero, 1), 1.0)
    return np.where((start > 0) & (start >= 0).all(axis=0), KNEE_SHARE * start, usual)


def saturated(values: Array, half: float) -> Array:
    """Values brought between -1 and 1, with ``half`` going to one half."""
    return values / (np.abs(values) + half)


@dataclass(frozen=True, kw_only=True)
class Link(Rule):
    """One field scales the event rate, a group's activity or aid, or pushes a concept.

    Only the source's departure from a reference counts, so the baseline stays what the data say.
    With x the source and r its reference, the rate is multiplied by (x / r) to the power
    ``elasticity``, or by exp(``elasticity`` (x - r)) if the source has bounds, as a concept does.
    A concept is pushed by ``push`` (s(x) - s(r)), where s(x) = x / (|x| + ``half``).

    Parameters
    ----------
    source, target, group, elasticity, push, half, reference
        As the keys of a scenario's rule of the type ``link``.
    """

    source: str
    """A concept, a field such as events or presence, or a table's column."""
    target: str
    """`event_rate`, `activity` or an analog rule's columns, such as `aid`, which need
    `elasticity`, or a concept, which needs `push`."""
    group: str | None = None
    """With the target `activity`: the actor whose events it scales, wherever they fall."""
    elasticity: float = parameter(
        LEFT_OUT, -10, 10, "Log change in the event rate per log unit, or bounded unit, of source."
    )
    push: float = parameter(LEFT_OUT, -2, 2, "Weight with which the source pushes the concept.")
    half: float = parameter(1.0, 1e-9, 1e12, "Value of the source that gives half of the push.")
    reference: Literal["undisturbed", "start"] = "undisturbed"
    """Compare the source with its path if all else stood still, or with its value at step 0."""
    source_field: Field | None = fitted()
    elastic: bool | None = fitted()

    def __post_init__(self) -> None:
        if self.elastic is None:
            given = self.elasticity is not LEFT_OUT and self.push is LEFT_OUT
            object.__setattr__(self, "elastic", given)
        wanted, other = ("elasticity", "push") if self.scales_rate else ("push", "elasticity")
        if self.target == ACTIVITY and not self.group and self.push is LEFT_OUT:
            raise MarchlandError('Say whose activity the link drives, as in group = "NAME".')
        if self.group and self.target != ACTIVITY:
            raise MarchlandError('A link takes a group only with target = "activity".')
        if getattr(self, other):
            raise MarchlandError(f"A link to {self.target!r} takes {wanted}, not {other}.")
        if getattr(self, wanted) is LEFT_OUT:
            raise MarchlandError(
                f"Give the link to {self.target!r} its size, as in {wanted} = 0.5."
            )
        if self.reference not in ("undisturbed", "start"):
            raise MarchlandError(f'reference is "undisturbed" or "start", not {self.reference!r}.')
        object.__setattr__(self, other, 0.0)
        super().__post_init__()

    @property
    def scales_rate(self) -> bool:
        """Whether the target is multiplied, and not pushed."""
        return self.target == EVENT_RATE.name or bool(self.group or self.elastic)

    @property
    def _subject(self) -> str:
        if self.group:
            return f"the activity of {self.group}"
        return "the event rate" if self.target == EVENT_RATE.name else self.target

    @property
    def bounded(self) -> bool:
        """Whether the source is an index with a lowest and a highest value."""
        return self.source_field is not None and bool(np.isfinite(self.source_field.limits).all())

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.source,)

    @property
    def compares(self) -> tuple[str, ...]:
        return self.reads if self.reference == "undisturbed" else ()

    @property
    def writes(self) -> tuple[Field, ...]:
        return (Field(f"start of {self.source}, for {self.group or self.target}", hidden=True),)

    @property
    def sends(self) -> tuple[Signal, ...]:
        if self.group:
            return (Signal(f"{self.group}:{ACTIVITY}", factor=True),)
        if self.target == EVENT_RATE.name:
            return (EVENT_RATE,)
        action = "factor" if self.scales_rate else "push"
        return (Signal(f"{self.target}:{action}", factor=self.scales_rate),)

    @property
    def by_replicate(self) -> tuple[str, ...]:
        return ("elasticity" if self.scales_rate else "push",)

    def beside(self, rules: Mapping[str, Rule], inputs: Collection[str]) -> Self:
        heard = {signal.name for rule in rules.values() for signal in rule.receives}
        for action, keys in {
            "push": "push, not elasticity",
            "factor": "elasticity, not push",
        }.items():
            if self.sends[0].name not in heard and f"{self.target}:{action}" in heard:
                raise MarchlandError(f"A link to {self.target!r} takes {keys}.")
        owned = ((rule, field) for rule in rules.values() for field in rule.writes)
        owner, field = next((each for each in owned if self.source in each[1].names), (None, None))
        # A fitted source stands still on the undisturbed path, so its reference is its start.
        # Saying so lets the wiring see a loop through the concept, and keep the baseline as fitted.
        observed = owner is not None and has_fit(owner) and owner.starts_at_rest
        if observed and not self.scales_rate and all(r.stays_paired for r in rules.values()):
            return replace(self, source_field=field, reference="start")
        return replace(self, source_field=field)

    def start(self, step: Step) -> Arrays:
        return {self.writes[0].name: step.state[self.source]}

    def influence(self, step: Step) -> Arrays:
        now, start = step.state[self.source], step.state[self.writes[0].name]
        reference = step.undisturbed[self.source] if self.compares else start
        if not self.scales_rate:
            change = saturated(now, self.half) - saturated(reference, self.half)
            return {self.sends[0].name: self.push * change}
        if self.bounded:
            change = now - reference
        else:
            counted = self.source_field is not None and self.source_field.count
            knee = 1.0 if counted else knee_of(start, reference)
            change = log_level(now, knee) - log_level(reference, knee)
        return {self.sends[0].name: np.exp(np.minimum(self.elasticity * change, MAX_LOG_FACTOR))}

    def why(self, step: Step, after: Values, district: int) -> list[str]:
        (sent,) = self.influence(step).values()
        size = sent[district, 0]
        if self.scales_rate:
            return [f"{self.source} multiplies {self._subject} by {size:.3g}."] * bool(size != 1)
        return [f"{self.source} pushes {self.target} by {size:.3g}."] * bool(size)

    def parameters(self) -> list[Parameter]:
        return [each for each in super().parameters() if each.name in self.by_replicate]

    def basis(self) -> list[Basis]:
        source, target = (name.replace("_", " ") for name in (self.source, self.target))
        if self.scales_rate:
            rise, change = ("0.1", 0.1) if self.bounded else ("10%", np.log(1.1))
            detail = (
                f"A rise of {rise} in {source} multiplies {self._subject} by "
                f"{np.exp(change * self.elasticity):.2f} (elasticity {self.elasticity:g})."
            )
        else:
            detail = f"A change in {source} pushes {target} with weight {self.push:g}."
        if self.compares and self.source_field is not None:
            detail += " Its settling from its starting values is not passed on."
        return [Basis("assumed", f"Link to {target}", f"{detail} No data support its size.")]

"""Interventions bound to a run: checked against it, timed, placed and applied."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.interventions import ACTIONS, Intervention, rounded_at_random
from marchland.simulation.kernels.streams import Random
from marchland.simulation.rule import Rule
from marchland.simulation.state import State
from marchland.simulation.wiring import Wiring
from marchland.simulation.world import World

MAX_COUNT = 1_000_000
Kind = Literal["links", "input", "field", "signal", "parameter"]


@dataclass(frozen=True, eq=False)
class Scheduled:
    """An intervention with its target resolved and its dates turned into steps.

    ``origin`` is the intervention as it was given, before any rule expanded it. ``mask`` is None
    until it starts.
    """

    origin: Intervention
    intervention: Intervention
    kind: Kind
    target: str
    first: int
    last: float
    mask: Array | None = None


def bind(
    origin: Intervention, wiring: Wiring, world: World, calendar: Calendar
) -> tuple[Scheduled, ...]:
    """Check an intervention against a run, before any step is taken."""
    rule = next((each for each in wiring.rules.values() if origin.target in each.targets), None)
    parts = (origin,) if rule is None or origin.target in wiring.visible else rule.expand(origin)
    return tuple(_bound(origin, part, wiring, world, calendar) for part in parts)


def _bound(
    origin: Intervention,
    intervention: Intervention,
    wiring: Wiring,
    world: World,
    calendar: Calendar,
) -> Scheduled:
    first = calendar.step_of(intervention.start)
    last = np.inf if intervention.end is None else calendar.step_of(intervention.end)
    if first < 1:
        raise MarchlandError(
            f"An intervention cannot start at {intervention.start}: "
            f"the first simulated step is {calendar.label(1)}."
        )
    if last < first:
        raise MarchlandError(
            f"An intervention ends ({intervention.end}) before it starts ({intervention.start})."
        )
    place = intervention.where
    named = place.named(world)
    if place.by is not None and place.by not in wiring.visible:
        raise unknown("field", place.by, wiring.visible)
    if intervention.target is None:
        _check_links(intervention, wiring, world)
        return Scheduled(origin, intervention, "links", intervention.layer, first, last)
    if intervention.amount.shape[:1] not in ((), (len(world),)):
        raise MarchlandError(f"Give one {intervention.action}, or one for each district.")
    kind, target = _resolve(intervention, intervention.target, wiring)
    if kind == "parameter":
        _check_parameter(
            intervention, target, wiring, everywhere=bool(named.all()) and not place.by
        )
    return Scheduled(origin, intervention, kind, target, first, last)


def _resolve(intervention: Intervention, target: str, wiring: Wiring) -> tuple[Kind, str]:
    if target in wiring.inputs:
        return "input", target
    if target in wiring.visible:
        wiring.visible[target].check_settable(target)
        low, high = wiring.visible[target].limits
        amount = intervention.amount
        if intervention.action == "hold" and not np.all((low <= amount) & (amount <= high)):
            raise MarchlandError(f"{target!r} can be held only between {low:g} and {high:g}.")
        # A rule may take an action into its own equation, as a map does with a push.
        signal = f"{target}:{intervention.action}"
        return ("signal", signal) if signal in wiring.signals else ("field", target)
    if target in wiring.signals:
        return "signal", target
    parameters = [
        f"{name}.{each.name}" for name, rule in wiring.rules.items() for each in rule.parameters()
    ]
    if target.removeprefix("rules.") in parameters:
        return "parameter", target.removeprefix("rules.")
    signals = [name for name in wiring.signals if ":" not in name]
    further = [name for rule in wiring.rules.values() for name in rule.targets]
    raise unknown("intervention target", target, (*wiring.visible, *signals, *further, *parameters))


def _check_links(intervention: Intervention, wiring: Wiring, world: World) -> None:
    if intervention.where.by not in (None, *wiring.inputs):
        raise MarchlandError(
            "All replicates share one network, so links can follow only the top districts by an "
            f"input, not by {intervention.where.by!r}. Name the districts instead."
        )
    borders = world.layer(intervention.layer)
    for source, target in world.pairs(intervention.add):
        if source == target:
            raise MarchlandError(f"{world.ids[source]!r} cannot be linked to itself.")
    for pair, (source, target) in zip(intervention.cut, world.pairs(intervention.cut), strict=True):
        if target not in borders.of(source):
            raise MarchlandError(f"There is no link between {pair[0]!r} and {pair[1]!r} to cut.")


def _check_parameter(
    intervention: Intervention, target: str, wiring: Wiring, *, everywhere: bool
) -> None:
    name = target.partition(".")[0]
    if intervention.amount.ndim:
        raise MarchlandError(f"The parameter {target!r} takes one number, not an array.")
    if not everywhere and wiring.rules[name].groups:
        raise MarchlandError(
            f"{target!r} belongs to groups, not districts, so it takes no place. Remove where."
        )
    _changed(wiring.rules[name], target, intervention)


def _changed(rule: Rule, target: str, intervention: Intervention) -> Rule:
    name = target.partition(".")[2]
    value = next(each.value for each in rule.parameters() if each.name == name)
    changed = float(intervention.change(value))
    # A setting that was merely written without a decimal point may still take a fraction.
    declared = any(each.name == name and each.type in (int, "int") for each in fields(rule))
    whole = declared or (isinstance(value, int) and changed.is_integer())
    return rule.with_parameter(name, round(changed) if whole else changed)


def placed(
    entries: Iterable[Scheduled], number: int, world: World, state: State
) -> tuple[Scheduled, ...]:
    """The entries, with a place chosen for each that has started by step ``number``."""
    return tuple(
        replace(entry, mask=entry.intervention.mask(world, state))
        if entry.mask is None and entry.first <= number
        else entry
        for entry in entries
    )


class InForce:
    """The interventions in force over a stretch of steps.

    Attributes
    ----------
    world
        With links cut and added.
    variants
        For each rule, its forms under changed parameters and the districts in which each applies.
        The first form applies wherever no later one does.
    """

    def __init__(self, entries: Sequence[Scheduled], wiring: Wiring, world: World) -> None:
        self.entries = entries
        self.world = world
        self._fields = wiring.visible
        self._on: dict[Kind, dict[str, list[tuple[Intervention, Array]]]] = {
            kind: {} for kind in ("input", "field", "signal", "parameter")
        }
        for entry in entries:
            assert entry.mask is not None
            if entry.kind == "links":
                self.world = entry.intervention.relinked(self.world, entry.mask)
            else:
                changes = self._on[entry.kind].setdefault(entry.target, [])
                changes.append((entry.intervention, entry.mask))
                changes.sort(key=lambda change: ACTIONS.index(change[0].action))
        self.inputs, self.fields = tuple(self._on["input"]), tuple(self._on["field"])
        self.signals = tuple(self._on["signal"])
        self.variants = {name: self._variants(name, rule) for name, rule in wiring.rules.items()}

    def only(self, rules: Iterable[str]) -> "InForce":
        """The same, for a step in which only these rules act."""
        part = copy.copy(self)
        part.variants = {name: self.variants[name] for name in rules}
        return part

    def apply(self, kind: Kind, target: str, values: Array) -> Array:
        """The values of an input, field or signal after every intervention on it."""
        for intervention, mask in self._on[kind].get(target, ()):
            values = np.where(mask, intervention.change(values), values)
        return values

    def adjusted(self, name: str, values: Array, random: Random) -> Array:
        """A field's values after interventions, within its bounds. A count stays whole."""
        changed = self.apply("field", name, values)
        if self._fields[name].count:
            changed = rounded_at_random(changed, random.uniform(f"round {name}"))
            # Deaths are drawn event by event, so an absurd count would run for days.
            if np.any((changed > MAX_COUNT) & (changed > values)):
                raise MarchlandError(
                    f"An intervention raises {name!r} above {MAX_COUNT:,} in one district and "
                    "step. Weaken it."
                )
        return np.where(changed == values, values, np.clip(changed, *self._fields[name].limits))

    def held(self, state: State) -> State:
        """The state with holds already in place, so that rules see them in the first step too."""
        for entry in self.entries:
            change, name = entry.intervention, entry.target
            # Counts say what happened in the step before, which a hold cannot undo.
            if entry.kind == "field" and change.hold is not None and not self._fields[name].count:
                assert entry.mask is not None
                state = state.replaced(name, np.where(entry.mask, change.amount, state[name]))
        return state

    def _variants(self, name: str, rule: Rule) -> list[tuple[Rule, Array]]:
        variants = [(rule, np.ones((1, 1), dtype=bool))]
        for target, changes in self._on["parameter"].items():
            if target.partition(".")[0] != name:
                continue
            for intervention, mask in changes:
                outside = [(form, area & ~mask) for form, area in variants if (area & ~mask).any()]
                variants = outside + [
                    (_changed(form, target, intervention), area & mask)
                    for form, area in variants
                    if (area & mask).any()
                ]
        return variants

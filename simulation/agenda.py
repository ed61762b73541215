"""Interventions bound to a run: checked against it, timed, placed and applied."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from marchland.simulation.agents.population import Population
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.interventions import (
    ACTIONS,
    Intervention,
    Order,
    Place,
    rounded_at_random,
)
from marchland.simulation.kernels.streams import Random
from marchland.simulation.rule import Parameter, Rule
from marchland.simulation.state import State
from marchland.simulation.wiring import Wiring
from marchland.simulation.world import World

MAX_COUNT = 1_000_000
TargetType = Literal["links", "input", "field", "signal", "parameter", "attribute", "order"]


@dataclass(frozen=True, eq=False)
class Scheduled:
    """An intervention with its target resolved and its dates turned into steps.

    Attributes
    ----------
    origin
        The intervention as it was given, before any rule expanded it.
    place, mask, amount
        The place as last chosen, the part of it that is acted on at this step, and by how much.
    remaining
        For how many steps, this one included, a trigger keeps each district acted on.
    """

    origin: Intervention
    intervention: Intervention
    type: TargetType
    target: str
    first: int
    last: float
    place: Array | None = None
    mask: Array = field(default_factory=partial(np.zeros, (1, 1), bool))
    amount: Array = field(default_factory=partial(np.zeros, ()))
    remaining: Array | int = 0

    def at(self, number: int, world: World, before: State, state: State) -> "Scheduled":
        """The entry at a step. ``before`` is the last state, and ``state`` has the new inputs."""
        change, place = self.intervention, self.place
        every = change.where.every
        if not self.first <= number <= self.last:
            return self
        if place is None or (every and (number - self.first) % every == 0):
            place = change.mask(world, state)
        elif change.when is None and change.schedule is None:
            return self
        amount = change.amount_at(number)
        mask, remaining = place & ~np.isnan(amount), self.remaining
        if change.when is not None:
            remaining = np.where(change.when.fires(before), change.lasts, remaining - 1)
            mask = mask & (remaining > 0)
        return replace(self, place=place, mask=mask, amount=amount, remaining=remaining)

    def applied(self, values: Array) -> Array:
        """Values by district after the action."""
        return np.where(self.mask, self.intervention.change(values, self.amount), values)


def bind(
    origin: Intervention, wiring: Wiring, world: World, calendar: Calendar
) -> tuple[Scheduled, ...]:
    """Check an intervention against a run, before any step is taken."""
    rule = next((each for each in wiring.rules.values() if origin.target in each.targets), None)
    field = wiring.visible.get(str(origin.target))
    parts = (origin,) if rule is None or (field and not field.follows) else rule.expand(origin)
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
    named = intervention.where.named(world)
    for name in _watched(intervention):
        if name not in wiring.visible:
            raise unknown("field", name, wiring.visible)
    if intervention.relinks:
        _check_links(intervention, wiring, world)
        return Scheduled(origin, intervention, "links", intervention.layer, first, last)
    schedule = intervention.schedule
    shapes = {intervention.amount.shape[:1], () if schedule is None else schedule.shape[1:]}
    by_replicate = intervention.amount.ndim == 2 and intervention.amount.shape[1] > 1
    if not shapes <= {(), (len(world),), (1,) * by_replicate}:
        raise MarchlandError(f"Give one {intervention.action}, or one for each district.")
    if named.all() and not intervention.where.by:
        intervention = replace(intervention, where=Place())
    if carrier := _carrier(intervention, wiring):
        wiring.rules[carrier].check(intervention, world)
        return Scheduled(origin, intervention, "order", carrier, first, last)
    target_type, target = _resolve(intervention, str(intervention.target), wiring)
    if target_type == "parameter":
        _check_parameter(intervention, target, wiring)
    return Scheduled(origin, intervention, target_type, target, first, last)


def _carrier(intervention: Intervention, wiring: Wiring) -> str | None:
    """The rule that carries an intervention out itself, if there is one."""
    details, target = intervention.details, intervention.target
    if details is None:
        carriers = [name for name, rule in wiring.rules.items() if target in rule.carries_out]
        return carriers[0] if carriers and target not in wiring.visible else None
    carriers = [name for name, rule in wiring.rules.items() if rule.details is type(details)]
    if not carriers:
        raise MarchlandError(details.without_rule)
    if target is not None and target not in wiring.rules[carriers[0]].carries_out:
        raise unknown("target for these keys", target, wiring.rules[carriers[0]].carries_out)
    return carriers[0]


def _watched(intervention: Intervention) -> list[str]:
    """The fields that decide where an intervention acts."""
    trigger = intervention.when.field if intervention.when else None
    return [name for name in (intervention.where.by, trigger) if name is not None]


def _amounts(intervention: Intervention) -> Array:
    """Every amount that an intervention may have."""
    steps = range(1, 2 if intervention.schedule is None else max(len(intervention.schedule), 2))
    amounts = np.unique([intervention.amount_at(number) for number in steps])
    return amounts[~np.isnan(amounts)]


def _check_hold(intervention: Intervention, low: float, high: float) -> None:
    amounts = _amounts(intervention)
    if intervention.action == "hold" and not np.all((low <= amounts) & (amounts <= high)):
        raise MarchlandError(
            f"{intervention.target!r} can be held only between {low:g} and {high:g}."
        )


def _resolve(intervention: Intervention, target: str, wiring: Wiring) -> tuple[TargetType, str]:
    if target in wiring.inputs:
        return "input", target
    if target in wiring.visible:
        wiring.visible[target].check_settable(target)
        _check_hold(intervention, *wiring.visible[target].limits)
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
    attributes = {
        f"{name}.{each}": start
        for name, kind in wiring.kinds.items()
        for each, start in kind.attributes.items()
    }
    if (attribute := target.removeprefix("rules.")) in attributes:
        if isinstance(attributes[attribute], bool):
            _check_hold(intervention, 0, 1)
        return "attribute", attribute
    signals = [name for name in wiring.signals if ":" not in name]
    further = [
        name for rule in wiring.rules.values() for name in (*rule.targets, *rule.carries_out)
    ]
    raise unknown(
        "intervention target",
        target,
        (*wiring.visible, *signals, *further, *parameters, *attributes),
    )


def _check_links(intervention: Intervention, wiring: Wiring, world: World) -> None:
    for name in set(_watched(intervention)) - set(wiring.inputs):
        raise MarchlandError(
            f"All replicates share one network, so links can follow only an input, not {name!r}. "
            "Name the districts instead."
        )
    borders = world.layer(intervention.layer)
    for source, target in world.pairs(intervention.add):
        if source == target:
            raise MarchlandError(f"{world.ids[source]!r} cannot be linked to itself.")
    for pair, (source, target) in zip(intervention.cut, world.pairs(intervention.cut), strict=True):
        if target not in borders.of(source):
            raise MarchlandError(f"There is no link between {pair[0]!r} and {pair[1]!r} to cut.")


def _check_parameter(intervention: Intervention, target: str, wiring: Wiring) -> None:
    owner, _, name = target.partition(".")
    rule = wiring.rules[owner]
    has_agents = any(wiring.owner[kind] == owner for kind in wiring.kinds)
    if has_agents and not intervention.everywhere and name not in rule.local_parameters:
        raise MarchlandError(
            f"{target!r} belongs to agents, not districts, so it takes no place. "
            "Remove where and when."
        )
    amounts = _amounts(intervention)
    for amount in (*amounts[:1], *amounts[-1:]):
        _changed(rule, name, intervention, amount)


def _changed(rule: Rule, name: str, intervention: Intervention, amount: Array) -> Rule:
    value = next(each.value for each in rule.parameters() if each.name == name)
    if np.ndim(value):
        return rule.with_parameter(
            name, np.broadcast_to(intervention.change(value, amount), np.shape(value))
        )
    changed = float(intervention.change(value, amount))
    # A setting that was merely written without a decimal point may still take a fraction.
    declared = any(each.name == name and each.type in (int, "int") for each in fields(rule))
    whole = isinstance(value, int) and (changed.is_integer() or name in rule.local_parameters)
    return rule.with_parameter(name, round(changed) if declared or whole else changed)


class InForce:
    """The interventions in force over a stretch of steps.

    Attributes
    ----------
    world
        With links cut and added.
    variants
        For each rule, its forms under changed parameters and the districts in which each applies.
        The first form applies wherever no later one does.
    parameters
        The values of rules' ``local_parameters``, by ``rule.name``.
    orders
        For each rule, the interventions that it carries out itself, in the order given.
    """

    def __init__(self, entries: Sequence[Scheduled], wiring: Wiring, world: World) -> None:
        self.entries = entries
        self.world = world
        self._wiring, self._fields = wiring, wiring.visible
        self._on: dict[TargetType, dict[str, list[Scheduled]]] = {
            each: {} for each in get_args(TargetType)
        }
        self.orders: dict[str, list[Order]] = {}
        for entry in entries:
            if entry.type == "links":
                self.world = entry.intervention.relinked(self.world, entry.mask)
            elif entry.type == "order":
                order = Order(entry.intervention, entry.mask, entry.amount)
                self.orders.setdefault(entry.target, []).append(order)
            else:
                changes = self._on[entry.type].setdefault(entry.target, [])
                changes.append(entry)
                changes.sort(key=lambda change: ACTIONS.index(change.intervention.action))
        self.inputs, self.fields = tuple(self._on["input"]), tuple(self._on["field"])
        self.signals = tuple(self._on["signal"])
        self.variants = {name: self._variants(name, rule) for name, rule in wiring.rules.items()}
        self.parameters = {
            f"{name}.{each.name}": self._local(f"{name}.{each.name}", each)
            for name, rule in wiring.rules.items()
            if rule.local_parameters
            for each in rule.parameters()
            if each.name in rule.local_parameters
        }

    def only(self, rules: Iterable[str]) -> "InForce":
        """The same, for a step in which only these rules act."""
        part = copy.copy(self)
        part.variants = {name: self.variants[name] for name in rules}
        return part

    def apply(self, target_type: TargetType, target: str, values: Array) -> Array:
        """The values of an input, field or signal after every intervention on it."""
        for entry in self._on[target_type].get(target, ()):
            values = entry.applied(values)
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
            name, holds = entry.target, entry.intervention.hold is not None
            # Counts say what happened in the step before, which a hold cannot undo.
            if entry.type == "field" and holds and not self._fields[name].count:
                state = state.replaced(name, entry.applied(state[name]))
        return state

    def on_agents(self, state: State, random: Random, actions: Sequence[str] = ACTIONS) -> State:
        """The state with agents' attributes changed, in the districts where the agents now are."""
        for target, entries in self._on["attribute"].items():
            kind, _, name = target.rpartition(".")
            key = self._wiring.kinds[kind].name
            agents: Any = state[key]
            if chosen := [each for each in entries if each.intervention.action in actions]:
                changed = _attribute(agents, name, chosen, replace(random, rule=kind))
                state = State({**state, key: changed}, state.parts)  # type: ignore[dict-item]
        return state

    def _local(self, target: str, declared: Parameter) -> Array:
        value = np.array(declared.value, ndmin=2)
        changed = self.apply("parameter", target, value)
        if not np.all((declared.low <= changed) & (changed <= declared.high)):
            raise MarchlandError(
                f"Together, interventions take {target!r} out of its range, {declared.low:g} to "
                f"{declared.high:g}."
            )
        return (changed if value.dtype == float else np.round(changed)).astype(value.dtype)

    def _variants(self, owner: str, rule: Rule) -> list[tuple[Rule, Array]]:
        variants = [(rule, np.ones((1, 1), dtype=bool))]
        for target, entries in self._on["parameter"].items():
            whose, _, name = target.partition(".")
            if whose != owner or name in rule.local_parameters:
                continue
            for entry in entries:
                change = entry.intervention
                for amount in np.unique(entry.amount[~np.isnan(entry.amount)]):
                    mask = entry.mask & (entry.amount == amount)
                    inside = [
                        (_changed(form, name, change, amount), area & mask)
                        for form, area in variants
                        if (area & mask).any()
                    ]
                    # The first form stays even with no area, so that it is one in every block.
                    first, *others = [(form, area & ~mask) for form, area in variants]
                    outside = [first, *(each for each in others if each[1].any())]
                    if change.everywhere:
                        inside = [(_changed(f, name, change, amount), a) for f, a in variants]
                    variants = inside if change.everywhere else outside + inside
        return variants


def _attribute(
    agents: Population, name: str, entries: Sequence[Scheduled], random: Random
) -> Population:
    """Agents after interventions on one attribute. A whole number or a flag keeps its mean."""
    values = changed = agents[name]
    for entry in entries:
        amount = agents.at(entry.amount) if entry.amount.ndim else entry.amount
        # What acts everywhere also reaches agents that are off the map.
        inside = entry.intervention.everywhere or agents.at(entry.mask)
        changed = np.where(inside, entry.intervention.change(changed, amount), changed)
    if values.dtype != float:
        changed = rounded_at_random(changed, agents.uniform(random, f"round {name}"))
        changed = np.clip(changed, 0, 1) if values.dtype == bool else changed
        changed = np.where(changed == values, values, changed.astype(values.dtype))
    return agents.changed(**{name: changed})

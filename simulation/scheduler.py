"""The order of a step, which is the same for every model.

0. Load the date's inputs and apply the interventions that are in force (see ``Engine.step``).
1. Influence. Every rule reads one frozen state, looks outward and returns signals.
2. Update. Every rule turns that state and its signals into the next values of its own fields.
3. Commit all fields together. Rules that only measure then observe the new state.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, is_dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from marchland.simulation.agenda import InForce
from marchland.simulation.agents.population import Kind, Population
from marchland.simulation.arrays import Array, Arrays, frozen
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError, suggestion
from marchland.simulation.kernels.compile import kernel
from marchland.simulation.kernels.streams import Random
from marchland.simulation.rule import Step, Values
from marchland.simulation.state import Field, State
from marchland.simulation.variants import Variants, check_totals, joined, run_variants
from marchland.simulation.wiring import Wiring

Adjust = Callable[[str, Array], Array]


@dataclass(slots=True)
class Influence:
    """The result of phase 1: signals shared by name, and each rule's own, one set a variant."""

    shared: dict[str, Array]
    own: dict[str, list[Arrays]]


@dataclass(frozen=True)
class Scheduler:
    """Runs the phases for one block of replicates.

    With ``random_step`` set, random numbers are those of that step, whatever step rules are told.
    """

    wiring: Wiring
    calendar: Calendar
    replicates: Array
    seed: int
    undisturbed: Arrays
    random_step: int | None = None

    def start(self, inputs: Arrays, in_force: InForce) -> State:
        """The state at step 0."""
        state = _StartingState(inputs, self, in_force)
        for name, owned in self.wiring.owned.items():
            if owned and name not in state.begun:
                state.begin(name)
        return State(state, self.wiring.parts)

    def influence(self, number: int, state: State, in_force: InForce) -> Influence:
        """Phase 1."""
        wiring = self.wiring
        result = Influence({}, {})
        for name, variants in in_force.variants.items():
            step = self.step_for(name, number, state, in_force, set())
            if len(variants) == 1:
                own = result.own[name] = [variants[0][0].influence(step)]
            else:
                own = result.own[name] = run_variants(variants, step, partial(_influence, variants))
            for signal in wiring.sends[name]:
                factor, forms = wiring.signals[signal].factor, [each.get(signal) for each in own]
                if all(each is None for each in forms):
                    continue
                sent = joined(
                    variants, [_unsent(signal, factor) if f is None else f for f in forms]
                )
                if len(variants) > 1 and not factor:
                    self._check_flow(signal, sent, variants, step)
                if signal in result.shared:
                    sent = (np.multiply if factor else np.add)(result.shared[signal], sent)
                result.shared[signal] = sent
        for signal in in_force.signals:
            sent = result.shared.get(signal, _unsent(signal, wiring.signals[signal].factor))
            result.shared[signal] = in_force.apply("signal", signal, sent)
        for signal, sent in result.shared.items():
            if wiring.signals[signal].factor:
                result.shared[signal] = np.maximum(sent, 0)
        return result

    def update(self, number: int, state: State, influence: Influence, in_force: InForce) -> State:
        """Phases 2 and 3."""
        wiring = self.wiring
        following = State(state, state.parts)
        adjusted: set[str] = set()
        notes: dict[str, Values] = {}

        def prepared(name: str, revise: Adjust | None = None) -> tuple[Step, list[Arrays]]:
            step = self.step_for(name, number, state, in_force, adjusted, revise)
            step.latest = following
            heard = {s: v for s, v in influence.shared.items() if s in wiring.receives[name]}
            return step, [{**own, **heard, **notes.get(name, {})} for own in influence.own[name]]

        def revise(key: str, values: Array) -> Array:
            for name in filter(in_force.variants.__contains__, wiring.revisers[key]):
                step, signals = prepared(name)
                answer = dict(in_force.variants[name][0][0].revise(step, signals[0], key, values))
                values = answer.pop(key, values)
                notes[name] = {**answer, **notes.get(name, {})}
            return values

        for name, variants in in_force.variants.items():
            step, signals = prepared(name, revise)
            if len(variants) == 1:
                values = variants[0][0].update(step, signals[0])
                following.update(self.checked(name, values, step.shape))
            else:
                results = run_variants(variants, step, partial(_update, variants, signals))
                results = [self.checked(name, values, step.shape) for values in results]
                values = self._joined(name, variants, results, following)
                if amounts := self._amounts(name, values.keys() - adjusted):
                    heard = {s: v for s, v in signals[0].items() if s in wiring.receives[name]}
                    everywhere = partial(self._everywhere, variants, heard)
                    check_totals({key: values[key] for key in amounts}, step, everywhere)
                following.update(values)
            for key in (*in_force.fields, *wiring.revisers):
                if wiring.owner[key] == name and key not in adjusted:
                    following = following.replaced(key, step.adjust(key, following[key]))
        if wiring.kinds:
            random = Random(self.seed, "", number, self.replicates, len(in_force.world))
            following = in_force.on_agents(following, random)
        measured: dict[str, Any] = {}
        for name in filter(in_force.variants.__contains__, wiring.observers):
            variants = in_force.variants[name]
            step = self.step_for(name, number, following, in_force, adjusted)
            results = run_variants(variants, step, partial(_observe, variants))
            results = [self.checked(name, values, step.shape) for values in results]
            measured |= self._joined(name, variants, results, following)
        following.update(measured)
        return following

    def _amounts(self, rule: str, keys: Iterable[str]) -> list[str]:
        """Those of a rule's fields that may be people or goods: stocks, and any with no ceiling."""
        assumed = rule not in self.wiring.fitted
        fields = (self.wiring.owned[rule].get(key) for key in sorted(keys))
        return [
            field.name
            for field in fields
            if field and field.names and not isinstance(field, Kind)
            if field.stock or (assumed and field.limits[1] == np.inf)
        ]

    def _check_flow(self, signal: str, sent: Array, variants: Variants, step: Step) -> None:
        """Refuse a joined signal that would create or lose an amount of a rule that hears it."""
        hearers = [rule for rule, heard in self.wiring.receives.items() if signal in heard]
        amounts = [key for rule in hearers for key in self._amounts(rule, self.wiring.owned[rule])]

        def added(step: Step, change: Array | float) -> Arrays:
            return {key: step.state[key] + change for key in amounts}

        def everywhere(step: Step) -> list[Arrays]:
            return [added(step, form.influence(step).get(signal, 0.0)) for form, _ in variants]

        if amounts:
            check_totals(added(step, sent), step, everywhere)

    def _everywhere(self, variants: Variants, heard: Arrays, step: Step) -> list[Arrays]:
        """A rule's new values under each of its settings, were that in force in all districts."""
        step = replace(step, adjust=lambda _, values: values)
        results = (form.update(step, {**form.influence(step), **heard}) for form, _ in variants)
        return [{**step.state, **self.checked(step.rule, each, step.shape)} for each in results]

    def _joined(
        self, rule: str, variants: Variants, results: Sequence[Values], state: State
    ) -> dict[str, Any]:
        """One set of new values from those of a rule's variants."""
        values = {}
        for key in {key for result in results for key in result}:
            forms = [result.get(key, state[key]) for result in results]
            if isinstance(forms[0], Population):
                values[key] = _agreed(rule, forms)
            elif self.wiring.owned[rule][key].per_district:
                values[key] = frozen(joined(variants, forms))
            elif np.shape(forms[0])[-1:] == self.replicates.shape:
                # With no district axis, a field follows a form only where that acts everywhere.
                whole = [(form, np.asarray(area.all(axis=0))) for form, area in variants]
                values[key] = frozen(joined(whole, forms))
            else:
                values[key] = forms[0]
        return values

    def settled(self, number: int, in_force: InForce) -> State:
        """The undisturbed state one step on.

        There the date stands still, except for fitted rules, whose seasons and trends are usual.
        """
        state, still = State(self.undisturbed, self.wiring.parts), replace(self, random_step=number)
        return still.update(1, state, still.influence(1, state, in_force), in_force)

    def step_for(
        self,
        rule: str,
        number: int,
        state: State,
        in_force: InForce,
        adjusted: set[str],
        revise: Adjust | None = None,
    ) -> Step:
        """One rule's view of a step. Fields that the rule adjusts are noted in ``adjusted``."""

        def adjust(name: str, values: Array) -> Array:
            if revise and name in self.wiring.revisers:
                adjusted.add(name)
                values = revise(name, values)
            if name in self.wiring.visible:
                values = _within(self.wiring.visible[name], values)
            if name not in in_force.fields:
                return values
            adjusted.add(name)
            random = Random(self.seed, rule, number, self.replicates, len(in_force.world))
            return in_force.adjusted(name, values, random)

        if self.random_step is not None and rule in self.wiring.fitted:
            number = self.random_step
        run = (in_force.world, self.calendar, self.replicates, self.seed)
        more = (self.undisturbed, self.random_step, self.wiring.visible, in_force.parameters)
        return Step(number, state, *run, rule, adjust, *more, in_force.orders.get(rule, ()))

    def checked(self, rule: str, values: Values, shape: tuple[int, ...]) -> dict[str, Any]:
        """What a rule returned, as the state holds it."""
        wiring, checked = self.wiring, dict[str, Any]()
        for name, value in values.items():
            kind = wiring.kinds.get(name)
            if kind and (wiring.owner[name] == rule or name in wiring.rules[rule].meets):
                if not isinstance(value, Population) or value.kind.name != kind.name:
                    raise MarchlandError(f"The rule {rule!r} must return {name!r} as a Population.")
                checked[kind.name] = value
            else:
                checked[name] = self._array(rule, name, value, shape)
        return checked

    def _array(self, rule: str, name: str, values: Array, shape: tuple[int, ...]) -> Array:
        """A field's new values, at full shape, within its bounds and read-only."""
        field = self.wiring.owned[rule].get(name)
        if field is None:
            raise MarchlandError(
                f"The rule {rule!r} returned {name!r}, which is not in its writes. "
                + suggestion(name, self.wiring.owned[rule])
            )
        if field.hidden:
            return values if is_dataclass(values) else frozen(np.asarray(values))
        values = np.asarray(values, dtype=float, order="C")
        if field.parts:
            shape = (len(field.parts), *shape)
        if values.shape != shape:
            if values.ndim and values.shape != (*shape[:-1], 1):
                raise MarchlandError(
                    f"The rule {rule!r} returned {name!r} with the shape {values.shape}. "
                    f"It must be {shape}, ending in district and replicate."
                )
            values = np.broadcast_to(values, shape).copy()
        return _within(field, frozen(values))


def _influence(variants: Variants, number: int, step: Step) -> Arrays:
    return variants[number][0].influence(step)


def _update(variants: Variants, signals: Sequence[Arrays], number: int, step: Step) -> Arrays:
    return variants[number][0].update(step, signals[number])


def _observe(variants: Variants, number: int, step: Step) -> Arrays:
    return variants[number][0].observe(step)


def _agreed(rule: str, forms: list[Any]) -> Any:
    """The agents that every variant of a rule left, which cannot be joined by district."""
    for other in forms[1:]:
        if not all(np.array_equal(values, other[key]) for key, values in forms[0].columns.items()):
            raise MarchlandError(
                f"The rule {rule!r} changes agents, so its parameter cannot change in one place. "
                "Change it everywhere, or write the rule as an Agent."
            )
    return forms[0]


def _unsent(signal: str, factor: bool) -> Array:
    """The value of a signal that changes nothing."""
    return np.array([[np.nan if signal.endswith(":hold") else float(factor)]])


def _within(field: Field, values: Array) -> Array:
    if field.bounds is None or field.keeps_bounds:
        return values
    low, high = map(float, field.bounds)
    flat = frozen(np.asarray(values, dtype=float).ravel())
    return frozen(np.asarray(np.clip(values, low, high))) if _outside(flat, low, high) else values


@kernel
def _outside(values: Array, low: float, high: float) -> int:
    """The number of values out of range. Looking is much cheaper than a clipped copy."""
    count = 0
    for cell in range(len(values)):
        count += (values[cell] < low) | (values[cell] > high)
    return count


class _StartingState(State):
    """Starts each rule when its fields are first asked for, so the listing order is free."""

    def __init__(self, inputs: Arrays, scheduler: Scheduler, in_force: InForce) -> None:
        super().__init__(inputs, scheduler.wiring.parts)
        self.scheduler, self.in_force = scheduler, in_force
        self.begun: set[str] = set()

    def __missing__(self, name: str) -> Array:
        owner = self.scheduler.wiring.owner.get(name)
        if owner is None or name in self.parts:
            return super().__missing__(name)
        if owner in self.begun:
            raise MarchlandError(
                f"The starting value of {name!r} depends on itself. Give it a start of its own."
            )
        self.begin(owner)
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in self.scheduler.wiring.owner or super().__contains__(name)

    def begin(self, rule: str) -> None:
        self.begun.add(rule)
        wiring = self.scheduler.wiring
        step = self.scheduler.step_for(rule, 0, self, self.in_force, set())
        # What a rule has not frozen may be its caller's array, which must stay the caller's.
        given = {
            name: values
            if is_dataclass(values)
            else np.array(values, order="C", copy=np.asarray(values).flags.writeable or None)
            for name, values in wiring.rules[rule].start(step).items()
        }
        for name, field in wiring.owned[rule].items():
            if isinstance(field, Kind):
                given.setdefault(field.label, Population.placed(field, step.shape, []))
            elif name not in given:
                given[name] = np.full(step.shape if field.hidden else (), field.initial)
        self.update(self.scheduler.checked(rule, given, step.shape))

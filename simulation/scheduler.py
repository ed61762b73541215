"""The order of a step, which is the same for every model.

0. Load the date's inputs and apply the interventions that are in force (see ``Engine.step``).
1. Influence. Every rule reads one frozen state, looks outward and returns signals.
2. Update. Every rule turns that state and its signals into the next values of its own fields.
3. Commit all fields together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from marchland.simulation.agenda import InForce
from marchland.simulation.arrays import Array, Arrays, frozen
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError, suggestion
from marchland.simulation.kernels.compile import kernel
from marchland.simulation.kernels.streams import Random
from marchland.simulation.rule import Step
from marchland.simulation.state import Field, State
from marchland.simulation.variants import Variants, joined, run_variants
from marchland.simulation.wiring import Wiring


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
            own = result.own[name] = run_variants(variants, step, partial(_influence, variants))
            for signal in wiring.sends[name]:
                if not any(signal in each for each in own):
                    continue
                factor = wiring.signals[signal].factor
                sent = joined(variants, [each.get(signal, _unsent(signal, factor)) for each in own])
                if signal in result.shared:
                    sent = (np.multiply if factor else np.add)(result.shared[signal], sent)
                result.shared[signal] = sent
        for signal in (*in_force.signals, *result.shared.keys() - set(in_force.signals)):
            factor = wiring.signals[signal].factor
            sent = in_force.apply(
                "signal", signal, result.shared.get(signal, _unsent(signal, factor))
            )
            result.shared[signal] = np.maximum(sent, 0) if factor else sent
        return result

    def update(self, number: int, state: State, influence: Influence, in_force: InForce) -> State:
        """Phases 2 and 3."""
        wiring = self.wiring
        following = State(state, state.parts)
        adjusted: set[str] = set()
        for name, variants in in_force.variants.items():
            step = self.step_for(name, number, state, in_force, adjusted)
            heard = {s: v for s, v in influence.shared.items() if s in wiring.receives[name]}
            signals = [{**own, **heard} for own in influence.own[name]]
            results = [
                {key: self.checked(name, key, values[key], step.shape) for key in values}
                for values in run_variants(variants, step, partial(_update, variants, signals))
            ]
            for key in {key for values in results for key in values}:
                forms = [values.get(key, state[key]) for values in results]
                # A field with no district axis follows the rule's first form.
                by_district = wiring.owned[name][key].per_district
                following[key] = frozen(joined(variants, forms)) if by_district else forms[0]
        for key in in_force.fields:
            if key not in adjusted:
                adjust = self.step_for(wiring.owner[key], number, state, in_force, adjusted).adjust
                following = following.replaced(key, adjust(key, following[key]))
        return following

    def settled(self, number: int, in_force: InForce) -> "Scheduler":
        """The scheduler with its undisturbed state one step on. There, the date stands still."""
        state, still = State(self.undisturbed, self.wiring.parts), replace(self, random_step=number)
        following = still.update(1, state, still.influence(1, state, in_force), in_force)
        return replace(self, undisturbed=following)

    def step_for(
        self, rule: str, number: int, state: State, in_force: InForce, adjusted: set[str]
    ) -> Step:
        """One rule's view of a step. Fields that the rule adjusts are noted in ``adjusted``."""

        def adjust(name: str, values: Array) -> Array:
            if name in self.wiring.visible:
                values = _within(self.wiring.visible[name], values)
            if name not in in_force.fields:
                return values
            adjusted.add(name)
            random = Random(self.seed, rule, number, self.replicates, len(in_force.world))
            return in_force.adjusted(name, values, random)

        run = (in_force.world, self.calendar, self.replicates, self.seed)
        return Step(number, state, *run, rule, adjust, self.undisturbed, self.random_step)

    def checked(self, rule: str, name: str, values: Array, shape: tuple[int, ...]) -> Array:
        """A field's new values, at full shape, within its bounds and read-only."""
        field = self.wiring.owned[rule].get(name)
        if field is None:
            raise MarchlandError(
                f"The rule {rule!r} returned {name!r}, which is not in its writes. "
                + suggestion(name, self.wiring.owned[rule])
            )
        if field.hidden:
            return frozen(np.asarray(values))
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


def _unsent(signal: str, factor: bool) -> Array:
    """The value of a signal that changes nothing."""
    return np.array([[np.nan if signal.endswith(":hold") else float(factor)]])


def _within(field: Field, values: Array) -> Array:
    if field.bounds is None:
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
            name: np.array(values, order="C", copy=np.asarray(values).flags.writeable or None)
            for name, values in wiring.rules[rule].start(step).items()
        }
        for name, field in wiring.owned[rule].items():
            if name not in given:
                given[name] = np.full(step.shape if field.hidden else (), field.initial)
        for name, values in given.items():
            self[name] = self.scheduler.checked(rule, name, values, step.shape)

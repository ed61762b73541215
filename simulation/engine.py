"""The engine: a block of replicates of one model, moving through time."""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from marchland.simulation.agenda import InForce, Scheduled, bind
from marchland.simulation.agents.population import Kind, Population
from marchland.simulation.arrays import Array, Arrays, frozen
from marchland.simulation.calendar import Calendar
from marchland.simulation.draws import Draws
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.interventions import Intervention
from marchland.simulation.kernels.streams import Random
from marchland.simulation.rule import Rule, Step
from marchland.simulation.scheduler import Influence, Scheduler
from marchland.simulation.state import Field, State
from marchland.simulation.wiring import Wiring
from marchland.simulation.world import World

MAX_BLOCK_CELLS = 200_000_000
MAX_SHARED_VALUES = 8_000_000
PLAIN_STEPS = Calendar()

# Until it has freed one large block, glibc hands a step's arrays back to the system, and the next
# step pays for them in page faults. This block is never touched, so it costs nothing.
np.empty(4_000_000)


class Engine:
    """Steps rules over a world.

    Parameters
    ----------
    world
        The districts.
    rules
        A list, or a mapping from names. A rule's name keys its random streams.
    inputs
        Values that no rule owns, shaped (district,), or (step, district) if they change. The last
        row stays in force after the rows run out.
    calendar
        The length of a step and the date of step 0. By default steps have no dates.
    seed
        The seed of the random streams.
    replicates
        How many to run, or their numbers. A replicate's result depends only on its own number.
    interventions
        Changes to apply; see also :meth:`fork`.

    Attributes
    ----------
    number
        The last step taken; 0 at the start.
    state
        Read-only arrays by name, shaped (district, replicate).
    influence
        The signals of the last step.
    """

    def __init__(
        self,
        world: World,
        rules: Iterable[Rule] | Mapping[str, Rule],
        *,
        inputs: Mapping[str, ArrayLike] | None = None,
        calendar: Calendar = PLAIN_STEPS,
        seed: int = 0,
        replicates: int | Iterable[int] = 1,
        interventions: Iterable[Intervention] = (),
    ) -> None:
        self._world = world
        self._inputs = {name: _input(name, rows, world) for name, rows in (inputs or {}).items()}
        self.calendar, self.seed = calendar, seed
        self.replicates = _replicate_numbers(replicates, len(world))
        self.wiring = Wiring(rules, self._inputs, calendar)
        self._scheduler = Scheduler(self.wiring, calendar, self.replicates, seed, {})
        self._entries: tuple[Scheduled, ...] = ()
        self._in_force = InForce((), self.wiring, world)
        self._acted: dict[Intervention, Array] = {}
        self.number = 0
        self.intervene(interventions)
        self.influence = Influence({}, {})
        starts = {name: rows[0] for name, rows in self._inputs.items()}
        self.state = self._scheduler.start(starts, self._in_force)
        self._settling = self._in_force.only(self.wiring.settling)
        self._shared_path: dict[int, Arrays] = {}
        if any(rule.compares for rule in self.rules.values()):
            self._scheduler = replace(self._scheduler, undisturbed=self.state)

    @property
    def world(self) -> World:
        """The districts, with the links that were in force at the last step."""
        return self._in_force.world

    @property
    def rules(self) -> Mapping[str, Rule]:
        """The rules by name."""
        return self.wiring.rules

    @property
    def fields(self) -> Mapping[str, Field]:
        """Every field, concept and input that can be shown or recorded."""
        return self.wiring.visible

    @property
    def kinds(self) -> Mapping[str, Kind]:
        """The kinds of agent by name."""
        return self.wiring.kinds

    def agents(self, kind: str) -> Population:
        """The agents of one kind, in all replicates, with their districts and attributes."""
        if kind not in self.kinds:
            raise unknown("kind of agent", kind, self.kinds)
        return cast(Population, self.state[self.kinds[kind].name])

    @property
    def variants(self) -> Mapping[str, list[tuple[Rule, Array]]]:
        """Each rule's forms at the last step and where each acted, in the order of its signals."""
        return self._in_force.variants

    def step(self, steps: int = 1) -> None:
        """Take one step, or several."""
        for _ in range(steps):
            number = self.number + 1
            state, in_force = self._prepare(number)
            self.influence = self._scheduler.influence(number, state, in_force)
            self.state = self._scheduler.update(number, state, self.influence, in_force)
            self.number, self._in_force = number, in_force
            if in_force.entries:
                self._count(in_force.entries)
            if self.wiring.settling:
                self._scheduler = replace(self._scheduler, undisturbed=self._undisturbed(number))

    def _undisturbed(self, number: int) -> Arrays:
        """The undisturbed state at a step. It is the same in all forks, so they share its start.

        Only the last state that is shared is whole. The others have just the compared fields.
        """
        if number in self._shared_path:
            return self._shared_path[number]
        state = self._scheduler.settled(number, self._settling)
        compared = {name for rule in self.rules.values() for name in rule.compares}
        if number * len(compared) * len(self._world) * len(self.replicates) <= MAX_SHARED_VALUES:
            before = self._scheduler.undisturbed
            self._shared_path[number] = state
            self._shared_path[number - 1] = {name: frozen(before[name].copy()) for name in compared}
        return state

    def next_step(self, rule: str) -> Step:
        """What a rule will know when it works out the next step. Nothing is changed."""
        state, in_force = self.fork()._prepare(self.number + 1)
        return self._scheduler.step_for(rule, self.number + 1, state, in_force, set())

    def why(self, district: str, after: Self | None = None) -> dict[str, list[str]]:
        """What each rule says of its part in a district's next step. Nothing is changed.

        ``after`` is this engine one step on, if the caller has it.
        """
        after = after or self._stepped()
        return self._told(district, after, lambda rule, step, at: rule.why(step, after.state, at))

    def pushes(self, district: str, after: Self | None = None) -> dict[str, dict[str, dict]]:
        """What each neighbor adds to a district in its next step, by rule, field and number."""
        after = after or self._stepped()
        return self._told(district, after, lambda rule, step, at: rule.pushes(step, at))

    def _stepped(self) -> Self:
        after = self.fork()
        after.step()
        return after

    def _told(self, district: str, after: Self, ask: Callable[[Rule, Step, int], Any]) -> dict:
        """Each rule's answer, if it has one, as it acts in a district of the first replicate."""
        at, shape, told = self._world.number(district), (len(self._world), len(self.replicates)), {}
        for name, variants in after.variants.items():
            rule = next(r for r, area in variants[::-1] if np.broadcast_to(area, shape)[at, 0])
            if answer := ask(rule, self.next_step(name), at):
                told[name] = answer
        return told

    def fork(self, interventions: Iterable[Intervention] = ()) -> Self:
        """An independent engine that goes on from here, on common random numbers.

        It shares the read-only state, so a fork costs no copy and also serves as a bookmark.
        """
        twin = copy.copy(self)
        twin.intervene(interventions)
        return twin

    def intervene(self, interventions: Iterable[Intervention]) -> None:
        """Add interventions. One whose start has passed acts from the next step."""
        self._entries += tuple(
            entry
            for each in interventions
            for entry in bind(each, self.wiring, self._world, self.calendar)
        )

    def targeted(self, interventions: Iterable[Intervention]) -> Array:
        """The districts that any of these has acted on so far, shape (district, replicate)."""
        return self._total((each, 1.0) for each in interventions) > 0

    def cost(self, interventions: Iterable[Intervention]) -> Array:
        """What these have cost so far, shape (district, replicate)."""
        return self._total((each, each.cost) for each in interventions)

    def _total(self, weighted: Iterable[tuple[Intervention, float]]) -> Array:
        total = np.zeros((len(self._world), len(self.replicates)))
        for intervention, weight in weighted:
            total += weight * self._acted.get(intervention, 0)
        return total

    def _count(self, entries: Iterable[Scheduled]) -> None:
        """Add a step to the districts that each intervention has acted on."""
        masks: dict[Intervention, Array] = {}
        for entry in entries:
            masks[entry.origin] = entry.mask | masks.get(entry.origin, False)
        steps = {origin: mask + self._acted.get(origin, 0) for origin, mask in masks.items()}
        self._acted = self._acted | steps

    def set_agents(self, agents: Population) -> None:
        """Replace a kind's agents now. Earlier states are untouched."""
        key = self.agents(agents.kind.label).kind.name
        self.state = State({**self.state, key: agents}, self.state.parts)  # type: ignore[dict-item]

    def set(self, name: str, value: ArrayLike, district: str | None = None) -> None:
        """Overwrite a field now, in one district or in all. Earlier states are untouched."""
        if name not in self.fields or name in self._inputs:
            raise unknown("field", name, self.fields.keys() - self._inputs.keys())
        self.fields[name].check_settable(name)
        values = self.state[name].copy()
        if district is None:
            values[:] = np.reshape(value, (-1, 1)) if np.ndim(value) == 1 else value
        else:
            values[self._world.number(district)] = value
        low, high = self.fields[name].limits
        if not np.all((low <= values) & (values <= high)):
            raise MarchlandError(f"{name!r} lies between {low:g} and {high:g}, not {value!r}.")
        self.state = self.state.replaced(name, values)

    def set_parameter(self, rule: str, name: str, value: float) -> None:
        """Change a rule's parameter from the next step on. Earlier forks keep the old value."""
        if rule not in self.rules:
            raise unknown("rule", rule, self.rules)
        self.wiring = copy.copy(self.wiring)
        self.wiring.rules = {**self.rules, rule: self.rules[rule].with_parameter(name, value)}
        self._scheduler = replace(self._scheduler, wiring=self.wiring)
        self._in_force = InForce(self._in_force.entries, self.wiring, self._world)

    def _prepare(self, number: int) -> tuple[State, InForce]:
        """Phase 0: this step's inputs, and the interventions that are in force."""
        state, in_force = self.state, self._in_force
        if self._inputs:
            loaded = {name: rows[min(number, len(rows) - 1)] for name, rows in self._inputs.items()}
            state = State({**state, **loaded}, state.parts)
        if not self._entries:
            return state, in_force
        self._entries = tuple(e.at(number, self._world, self.state, state) for e in self._entries)
        active = tuple(entry for entry in self._entries if entry.first <= number <= entry.last)
        if active != in_force.entries:
            in_force = InForce(active, self.wiring, self._world)
        for name in in_force.inputs:
            state = state.replaced(name, in_force.apply("input", name, state[name]))
        if self.kinds:
            random = Random(self.seed, "", number, self.replicates, len(self._world))
            state = in_force.on_agents(state, random, ["hold"])
        return in_force.held(state), in_force


@dataclass(frozen=True, kw_only=True, eq=False)
class Setup:
    """All that an engine is built from, in a form that can be sent to a worker.

    ``changes`` are interventions that every arm shares, such as a road that opens in a given year.
    With ``draws``, each replicate takes its own values of some settings.
    """

    world: World
    rules: Mapping[str, Rule]
    inputs: Mapping[str, ArrayLike] = field(default_factory=dict)
    calendar: Calendar = PLAIN_STEPS
    seed: int = 0
    changes: tuple[Intervention, ...] = ()
    draws: Draws | None = None

    @property
    def size(self) -> int:
        """The districts and first agents of one replicate, by which blocks should be sized."""
        return len(self.world) + sum(
            getattr(each, "first_count", 0) for each in self.rules.values()
        )

    def engine(
        self, replicates: int | Iterable[int] = 1, interventions: Iterable[Intervention] = ()
    ) -> Engine:
        """An engine at step 0."""
        if self.draws is not None:
            setup, numbers, arm = self.draws.for_engine(self, replicates, interventions)
            return setup.engine(numbers, arm)
        return Engine(
            self.world,
            self.rules,
            inputs=self.inputs,
            calendar=self.calendar,
            seed=self.seed,
            replicates=replicates,
            interventions=(*self.changes, *interventions),
        )


def _input(name: str, values: ArrayLike, world: World) -> Array:
    rows = np.array(values, dtype=float, ndmin=2, order="C")
    if rows.ndim != 2 or rows.shape[1] != len(world):
        raise MarchlandError(
            f"The input {name!r} has the shape {np.shape(values)}. Give one value for each of the "
            f"{len(world)} districts, or one row of them for each step."
        )
    return frozen(rows[:, :, None])


def _replicate_numbers(replicates: int | Iterable[int], districts: int) -> Array:
    numbers = replicates if isinstance(replicates, Iterable) else range(replicates)
    numbers = numbers if isinstance(numbers, range) else list(numbers)
    if not 0 < len(numbers) * districts <= MAX_BLOCK_CELLS:
        raise MarchlandError(
            f"One engine holds from 1 to {MAX_BLOCK_CELLS // districts:,} replicates of this "
            f"world, not {len(numbers):,}. The batch runner works through more in blocks."
        )
    return frozen(np.array(numbers, dtype=np.int64))

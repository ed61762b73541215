"""A checker that anyone's rule can be run through."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.calendar import Calendar
from marchland.simulation.engine import PLAIN_STEPS, Engine
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rule import Rule, Signal, Step
from marchland.simulation.state import Field, State
from marchland.simulation.wiring import named_rules
from marchland.simulation.world import World

REPLICATES = 5
SENT = "sent "


def check_rule(
    rule: Rule,
    *,
    world: World | None = None,
    others: Iterable[Rule] = (),
    inputs: Mapping[str, ArrayLike] | None = None,
    calendar: Calendar = PLAIN_STEPS,
    steps: int = 4,
) -> None:
    """Run a rule for a few steps, and raise an error that says how it breaks the contract.

    A rule must read only what it declares and leave it alone, return its fields and signals in the
    right shape and free of NaN, keep counts whole, repeat itself for one seed, and give a
    replicate the same result whichever others run beside it.

    Parameters
    ----------
    rule
        The rule to check.
    world
        By default five districts in a row and an island. A fitted rule needs its own world and
        calendar.
    others
        Rules to run beside it.
    inputs
        What the rule reads and nothing supplies is filled with small whole numbers.
    calendar, steps
        The run's calendar and length.
    """
    world = world or World.from_edges(zip("abcd", "bcde", strict=True), ids="abcdef")
    rules = named_rules([rule, *others])
    name, rule = next(iter(rules.items()))
    listener = rules["check_rule"] = _Listener(heard=tuple(rule.sends))
    fields = [field for each in rules.values() for field in each.writes]
    owned = {name for field in fields for name in (field.name, *field.parts)}
    invented = {
        wanted: np.arange(len(world)) % 4
        for each in rules.values()
        for wanted in each.reads
        if wanted not in owned
    }

    def run(replicates: Iterable[int]) -> State:
        engine = Engine(
            world,
            rules,
            inputs={**invented, **(inputs or {})},
            calendar=calendar,
            seed=7,
            replicates=replicates,
        )
        try:
            for _ in range(steps):
                before = engine.fork()
                engine.step()
                _check_reads(name, before, engine.influence.shared)
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            raise MarchlandError(
                "The rule changes the state in place. Build new arrays: x = x + 1, not x += 1."
            ) from error
        return engine.state

    block, again, alone = run(range(REPLICATES)), run(range(REPLICATES)), run([3])
    for field in (*rule.writes, *listener.writes):
        key, name, values = field.name, field.name.removeprefix(SENT), block[field.name]
        if not field.hidden and not np.isfinite(values).all():
            raise MarchlandError(f"{name!r} became NaN or infinite. Mind districts with no border.")
        if field.count and np.any((values < 0) | (values != np.round(values))):
            raise MarchlandError(f"{name!r} is declared a count, but is negative or not whole.")
        if not np.array_equal(values, again[key], equal_nan=True):
            raise MarchlandError(f"{name!r} differs between runs of one seed. Use step.random.")
        shared = values.shape[-1:] != (REPLICATES,)
        if not np.array_equal(values if shared else values[..., 3:4], alone[key], equal_nan=True):
            raise MarchlandError(
                f"{name!r} depends on which replicates run together. Never reduce over the last "
                "axis, and sum in a fixed order, with ordered_sum or the world's neighbor sums."
            )


def _check_reads(name: str, engine: Engine, shared: Arrays) -> None:
    """Run the rule's next step on a state that holds only what it declares."""
    rule, step = engine.rules[name], engine.next_step(name)
    own = (each for field in rule.writes for each in (field.name, *field.parts))
    step = replace(step, state=_Declared(step.state, {*own, *rule.reads}))
    heard = {each.name: shared[each.name] for each in rule.receives if each.name in shared}
    rule.update(step, {**rule.influence(step), **heard})


class _Declared(State):
    """A state that refuses the fields that a rule has not declared."""

    def __init__(self, state: State, declared: set[str]) -> None:
        super().__init__(state, state.parts)
        self.whole, self.declared = state, declared

    def __getitem__(self, name: str) -> Array:
        if name in self.whole and name not in self.declared:
            raise MarchlandError(f"The rule looks at {name!r}. Add it to the rule's reads.")
        return self.whole[name]


@dataclass(frozen=True, kw_only=True)
class _Listener(Rule):
    """Receives a rule's signals, and keeps them as fields so that they are checked too."""

    heard: tuple[Signal, ...]

    @property
    def receives(self) -> tuple[Signal, ...]:
        return self.heard

    @property
    def writes(self) -> tuple[Field, ...]:
        return tuple(Field(SENT + each.name) for each in self.heard)

    def update(self, step: Step, signals: Arrays) -> Arrays:
        # A hold is NaN where it leaves a concept free.
        return {
            SENT + name: np.nan_to_num(values) if name.endswith(":hold") else values
            for name, values in signals.items()
        }

"""A checker that anyone's rule can be run through."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, is_dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from marchland.simulation.agents.population import LANE, Kind, state_key
from marchland.simulation.agents.views import NUMBER_FACTS, OTHER_FACTS, TAKEN_NAMES
from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.calendar import Calendar
from marchland.simulation.engine import PLAIN_STEPS, Engine
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rule import Rule, Signal, Step, Values
from marchland.simulation.state import Field, State
from marchland.simulation.wiring import default_name, named_rules
from marchland.simulation.world import World

REPLICATES, AGENTS = 5, 30
FACTS = {*NUMBER_FACTS, *OTHER_FACTS, *TAKEN_NAMES}
SENT = "sent "


def check_rule(
    rule: Rule | type,
    *,
    world: World | None = None,
    others: Iterable[Rule | type] | Mapping[str, Rule | type] = (),
    inputs: Mapping[str, ArrayLike] | None = None,
    calendar: Calendar = PLAIN_STEPS,
    steps: int = 4,
    name: str | None = None,
) -> None:
    """Run a rule for a few steps, and raise an error that says how it breaks the contract.

    A rule must read only what it declares and leave it alone, return its fields and signals in the
    right shape and free of NaN, keep counts whole, repeat itself for one seed, and give a
    replicate the same result whichever others run beside it. Compiled code must agree with
    plain Python.

    Parameters
    ----------
    rule
        The rule to check, or a class of agents, of which a few dozen are made.
    world
        By default five districts in a row and an island. A fitted rule needs its own world and
        calendar.
    others
        Rules to run beside it.
    inputs
        What the rule reads and nothing supplies is filled with small whole numbers.
    calendar, steps
        The run's calendar and length.
    name
        The rule's name, which is also that of its agents' fields.
    """
    world = world or World.from_edges(zip("abcd", "bcde", strict=True), ids="abcdef")
    made = _made(rule)
    name = name or default_name(made)
    named = others.items() if isinstance(others, Mapping) else ((None, each) for each in others)
    rules = {key or default_name(_made(each)): _made(each) for key, each in named}
    if name in rules:
        raise MarchlandError(f"Two rules are named {name!r}. Give name, or a dict of others.")
    rules = named_rules({name: made, **rules})
    rule = rules[name]
    listener = rules["check_rule"] = _Listener(heard=tuple(rule.sends))
    fields = [field for each in rules.values() for field in each.writes]
    owned = {name for field in fields for name in (field.name, *field.parts)}
    invented = {
        wanted: np.arange(len(world)) % 4
        for each in rules.values()
        for wanted in sorted({*each.reads, *getattr(each, "may_read", set()) - FACTS})
        if wanted not in owned
    }

    def run(replicates: Iterable[int], **changes: Any) -> State:
        engine = Engine(
            world,
            {**rules, name: replace(rule, **changes) if changes else rule},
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
    plain = run(range(REPLICATES), compiled=False) if getattr(rule, "compiled", False) else block
    for field in (*rule.writes, *listener.writes):
        for label, values in _arrays(field, block).items():
            _check_values(field, label, values)
            if not _equal(values, _arrays(field, again)[label]):
                source = "self.random" if isinstance(field, Kind) else "step.random"
                raise MarchlandError(f"{label!r} differs between runs of one seed. Use {source}.")
            if not _equal(_arrays(field, block, lane=3)[label], _arrays(field, alone)[label]):
                raise MarchlandError(
                    f"{label!r} depends on which replicates run together. Never reduce over the "
                    "last axis, and sum in a fixed order, with ordered_sum or the world's neighbor "
                    "sums."
                )
            if not _equal(values, _arrays(field, plain)[label]):
                raise MarchlandError(
                    f"{label!r} differs between compiled code and plain Python. Use math's "
                    "functions and not NumPy's, and keep whole numbers under 2**63."
                )


def _made(rule: Any) -> Rule:
    made = rule.rule(count=AGENTS) if isinstance(rule, type) and hasattr(rule, "rule") else rule
    return next(iter(named_rules([made]).values()))


def _equal(one: Array, other: Array) -> bool:
    return np.array_equal(one, other, equal_nan=True)


def _arrays(field: Field, state: Values, lane: int | None = None) -> Arrays:
    """A field's values, or a kind's columns, in one replicate or all, by their names in errors."""
    values = state[field.name]
    if isinstance(field, Kind):
        agents = values if lane is None else values.select(values[LANE] == lane)
        return {f"{field.label}.{k}": column for k, column in agents.columns.items() if k != LANE}
    if is_dataclass(values):
        return {}  # A fault in a rule's own record shows in the fields that follow from it.
    whole = lane is None or values.shape[-1:] != (REPLICATES,)
    return {field.name.removeprefix(SENT): values if whole else values[..., [lane]]}


def _check_values(field: Field, name: str, values: Array) -> None:
    bookkeeping = isinstance(field, Kind) and name.rpartition(".")[2] not in field.attributes
    if not (field.hidden or bookkeeping or np.isfinite(values).all()):
        raise MarchlandError(f"{name!r} became NaN or infinite. Mind districts with no border.")
    if field.count and np.any((values < 0) | (values != np.round(values))):
        raise MarchlandError(f"{name!r} is declared a count, but is negative or not whole.")
    if field.keeps_bounds and np.any(values != np.clip(values, *field.limits)):
        raise MarchlandError(f"{name!r} is declared to keep its bounds, but leaves them.")


def _check_reads(name: str, engine: Engine, shared: Arrays) -> None:
    """Run the rule's next step on a state that holds only what it declares."""
    rule, step = engine.rules[name], engine.next_step(name)
    own = (each for field in rule.writes for each in (field.name, *field.parts))
    step = replace(
        step, state=_Declared(step.state, {*own, *rule.reads, *map(state_key, rule.meets)})
    )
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

"""A checker that anyone's rule can be run through."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from marchland.simulation.calendar import Calendar
from marchland.simulation.engine import PLAIN_STEPS, Engine
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rule import Rule
from marchland.simulation.state import State
from marchland.simulation.wiring import named_rules
from marchland.simulation.world import World

REPLICATES = 5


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

    A rule must leave the state it reads alone, return its own fields in the right shape and free
    of NaN, keep counts whole, repeat itself for one seed, and give a replicate the same result
    whichever others run beside it.

    Parameters
    ----------
    world
        By default five districts in a row and an island. A fitted rule needs its own world and
        calendar.
    others
        Rules to run beside it.
    inputs
        What the rule reads and nothing supplies is filled with small whole numbers.
    """
    world = world or World.from_edges(zip("abcd", "bcde", strict=True), ids="abcdef")
    rules = named_rules([rule, *others])
    fields = [field for each in rules.values() for field in each.writes]
    owned = {name for field in fields for name in (field.name, *field.parts)}
    invented = {name: np.arange(len(world)) % 4 for name in rule.reads if name not in owned}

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
            engine.step(steps)
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            raise MarchlandError(
                "The rule changes the state in place. Build new arrays: x = x + 1, not x += 1."
            ) from error
        return engine.state

    block, again, alone = run(range(REPLICATES)), run(range(REPLICATES)), run([3])
    for field in rule.writes:
        name, values = field.name, block[field.name]
        if not field.hidden and not np.isfinite(values).all():
            raise MarchlandError(f"{name!r} became NaN or infinite. Mind districts with no border.")
        if field.count and np.any((values < 0) | (values != np.round(values))):
            raise MarchlandError(f"{name!r} is declared a count, but is negative or not whole.")
        if not np.array_equal(values, again[name], equal_nan=True):
            raise MarchlandError(f"{name!r} differs between runs of one seed. Use step.random.")
        shared = values.shape[-1:] != (REPLICATES,)
        if not np.array_equal(values if shared else values[..., 3:4], alone[name], equal_nan=True):
            raise MarchlandError(
                f"{name!r} depends on which replicates run together. Never reduce over the last "
                "axis, and sum in a fixed order, with ordered_sum or the world's neighbor sums."
            )

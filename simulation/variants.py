"""Running a rule whose parameters differ from place to place.

The rule runs once for each distinct setting, and each district takes the result of its own. What
a district sends across a link must follow the sender's setting too, or people who leave at one
rate would arrive at another. So the values that enter each neighbor sum are joined by district in
the same way, and the rule runs again until none of them changes.

A rule may move people in other ways, which cannot be followed. :func:`check_totals` refuses those.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.borders import Borders
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rule import Rule, Step

#: A rule's forms and where each applies. The first applies wherever no later one does.
Variants = Sequence[tuple[Rule, Array]]
#: Totals that differ by less than this share of the amounts are equal but for rounding.
ROUNDING = 1e-9
#: How often a rule is tried anew before it is refused, and how often its setting must matter.
TRIALS, TELLING_TRIALS = 40, 10


def joined(variants: Variants, values: Sequence[Array]) -> Array:
    """Each district's value under its own variant."""
    result = values[0]
    for (_, area), inside in zip(variants[1:], values[1:], strict=True):
        result = np.where(area, inside, result)
    return result


def run_variants(
    variants: Variants, step: Step, phase: Callable[[int, Step], Arrays]
) -> list[Arrays]:
    """The results of ``phase(variant number, step)``, with neighbor sums joined at the source."""
    if len(variants) == 1:
        return [phase(0, step)]
    settled: list[Array] = []
    while True:
        results, sent = [], []
        for number in range(len(variants)):
            crossings = _Crossings(settled, [])
            layers: dict[str, Any] = {
                name: _SharedLayer(layer, crossings) for name, layer in step.world.layers.items()
            }
            results.append(phase(number, replace(step, world=replace(step.world, layers=layers))))
            sent.append(crossings.sent)
        if len({len(each) for each in sent}) > 1:
            raise MarchlandError(
                f"The rule {step.rule!r} takes more neighbor sums under one setting than under "
                "another, so its parameter cannot change in one place. Take the same sums under "
                "every setting, or change the parameter everywhere."
            )
        for first, *others in list(zip(*sent, strict=True))[len(settled) :]:
            if not all(np.array_equal(first, other, equal_nan=True) for other in others):
                settled.append(joined(variants, [first, *others]))
                break  # Later sums may follow from this one.
            settled.append(first)
        else:
            return results


def check_totals(values: Arrays, step: Step, everywhere: Callable[[Step], list[Arrays]]) -> None:
    """Refuse joined values with a total other than that which all settings agree on.

    ``everywhere(step)`` gives the rule's results under each setting alone.
    """
    results = everywhere(step)
    for name, together in values.items():
        alone = [result[name] for result in results]
        if not _same_totals(alone) or _same_totals([alone[0], together]):
            continue
        if _only_moves(name, step, everywhere):
            raise MarchlandError(
                f"The rule {step.rule!r} only moves {name!r} about, but with its parameter changed "
                f"in one place some would be created or lost at step {step.number}. Move it with "
                "world.flow or as agents, or change the parameter everywhere. If it is a level "
                "and not an amount, give its Field bounds."
            )


def _only_moves(name: str, step: Step, everywhere: Callable[[Step], list[Arrays]]) -> bool:
    """Whether the settings' totals agree on other states and draws too, and so not by chance."""
    telling = 0
    for trial in range(1, TRIALS + 1):
        order = np.random.default_rng(trial).permutation(len(step.world))
        state = step.state.replaced(name, step.state[name][..., order, :])
        results = everywhere(replace(step, state=state, random_step=step.number + trial))
        alone = [result[name] for result in results]
        if not _same_totals(alone):
            return False
        telling += any(not np.array_equal(alone[0], other) for other in alone[1:])
    return telling >= TELLING_TRIALS


def _same_totals(arrays: Sequence[Array]) -> bool:
    """Whether each replicate has one total over districts in all of these."""
    totals, size = [each.sum(axis=-2) for each in arrays], np.abs(arrays[0]).sum(axis=-2)
    return bool(np.all(np.ptp(totals, axis=0) <= ROUNDING * size))


@dataclass
class _Crossings:
    """The values that one variant has sent across links, and those that replace the first few."""

    settled: list[Array]
    sent: list[Array]

    def __call__(self, values: Array) -> Array:
        number = len(self.sent)
        self.sent.append(np.array(values, dtype=float))
        return self.settled[number] if number < len(self.settled) else values


@dataclass
class _SharedLayer:
    """A layer on which all variants of a rule send the same values."""

    layer: Borders
    crossings: _Crossings

    def sum(self, values: Array) -> Array:
        return self.layer.sum(self.crossings(values))

    def mean(self, values: Array) -> Array:
        return self.layer.mean(self.crossings(values))

    def received(self, values: Array) -> Array:
        return self.layer.received(self.crossings(values))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.layer, name)

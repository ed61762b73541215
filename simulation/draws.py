"""Settings that differ from replicate to replicate: a posterior's draws, or a sweep's points."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.interventions import Intervention

Arms = Mapping[str, Sequence[Intervention]]
#: A number that may differ within a block: a rule's name with one of its ``by_replicate``
#: parameters, or an intervention, for its amount.
Slot = tuple[str, str] | Intervention
#: A setup, and the interventions that take the place of others in it.
Rebuilt = tuple[Any, Mapping[Intervention, Intervention]]


@dataclass(frozen=True, eq=False)
class Draws:
    """A table of settings, of which each replicate takes one row.

    Parameters
    ----------
    values
        Each slot's value in each row. Replicates then share a block.
    rebuilt
        Instead, if some setting has no slot, each row's own setup. Replicates then run one by one.
    """

    values: Mapping[Slot, Array]
    rebuilt: Sequence[Rebuilt] = ()

    def __len__(self) -> int:
        return len(self.rebuilt or next(iter(self.values.values())))

    def blocks(
        self, setup: Any, arms: Arms, replicates: Sequence[int], rows: Sequence[int] | Array
    ) -> Iterator[tuple[Any, Arms, Sequence[int]]]:
        """The setup, arms and replicates of each block, when these replicates take these rows."""
        if self.rebuilt:
            starts = np.flatnonzero(np.diff(rows, prepend=-1)).tolist()
            for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True):
                own, changed = self.rebuilt[rows[start]]
                yield own, _replaced(arms, changed), replicates[start:stop]
            return
        rules, amounts = dict(setup.rules), {}
        for slot, column in self.values.items():
            values = column[np.asarray(rows)]
            value = values[0].item() if np.all(values == values[0]) else values
            if not isinstance(slot, Intervention):
                rules[slot[0]] = rules[slot[0]].with_parameter(slot[1], value)
            elif np.ndim(value):
                amounts[slot] = slot.with_amounts(value)
            else:
                amounts[slot] = replace(slot, **{slot.action: value})
        yield replace(setup, rules=rules), _replaced(arms, amounts), replicates

    def in_turn(
        self, setup: Any, arms: Arms, replicates: int | Iterable[int]
    ) -> Iterator[tuple[Any, Arms, Sequence[int]]]:
        """The :meth:`blocks` of a setup's own draws, whose rows the replicates take in turn."""
        numbers = list(replicates if isinstance(replicates, Iterable) else range(replicates))
        if not numbers:
            raise MarchlandError("Run at least one replicate.")
        return self.blocks(replace(setup, draws=None), arms, numbers, np.mod(numbers, len(self)))

    def for_engine(
        self, setup: Any, replicates: int | Iterable[int], interventions: Iterable[Intervention]
    ) -> tuple[Any, Sequence[int], Sequence[Intervention]]:
        """The setup, replicates and interventions of one engine."""
        blocks = self.in_turn(setup, {"": list(interventions)}, replicates)
        own, arms, numbers = next(blocks)
        if next(blocks, None):
            raise MarchlandError(
                "This scenario draws a key that cannot differ within one engine. Make an engine "
                "for each replicate, or give that key one value."
            )
        return own, numbers, arms[""]


def _replaced(arms: Arms, changed: Mapping[Intervention, Intervention]) -> Arms:
    return {name: [changed.get(each, each) for each in arm] for name, arm in arms.items()}

"""How violence fades or escalates from a situation, by horizon, as learned from many conflicts.

A network with one hidden layer turns each district's situation into a few numbers. Its weights are
those that gave the whole process the best CRPS on other wars, 1 to 15 months ahead.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array, Arrays, ordered_sum
from marchland.simulation.rules.events import course_weights

#: The months ahead for which the network speaks. Those between are interpolated in log months.
KNOTS = (1, 4, 15)
#: After the last knot, the course loses half of its pull in this many months.
RELEASE_HALF_LIFE = 6
# Where each output stands. All but the last are logarithms.
SHIFT, SPREAD, TAIL = slice(0, 3), slice(3, 6), 6
LEVELS = ("level", "swing", "fitted")


@dataclass(frozen=True, eq=False)
class Course:
    """What usually follows each district's situation. Arrays end in the district axis.

    Attributes
    ----------
    situation
        The network's inputs, by name.
    outputs
        At each knot, a factor on the mean and the spread of the region's path about it. Then
        how much to thin the deadliest events.
    """

    situation: Arrays
    outputs: Array

    @classmethod
    def of(cls, situation: Arrays) -> Self:
        """Apply the network. An input beyond the range that it learned from counts as its end."""
        names, inputs, bias, outputs = _network()
        values = np.column_stack([situation[name] for name in names])
        hidden = np.tanh(values.clip(inputs[:, 0], inputs[:, 1]) @ inputs[:, 2:] + bias)
        return cls(situation, outputs[:, :1] + outputs[:, 1:] @ hidden.T)

    def shift(self, month: int) -> Array:
        """The log factor on each district's mean, in a month of the run counted from 1."""
        return _released(month) * ordered_sum(knot_weights(month)[:, None] * self.outputs[SHIFT])

    def spread(self, month: int) -> Array:
        """Roughly the standard deviation of that factor among replicates, over its mean."""
        logs = ordered_sum(knot_weights(month)[:, None] * self.outputs[SPREAD])
        return _released(month) * np.exp(logs)

    def without_trends(self, *places: str) -> Self:
        """The course if events had been steady in some places, such as ``near`` and ``region``."""
        trends = [
            name
            for name in self.situation
            if name.startswith(places) and ("trend" in name or not name.endswith(LEVELS))
        ]
        return self.of({**self.situation, **{name: 0 * self.situation[name] for name in trends}})


def knot_weights(month: int, knots: Sequence[float] = KNOTS) -> Array:
    """How much each knot counts in a month."""
    return np.array([np.interp(np.log(month), np.log(knots), each) for each in np.eye(len(knots))])


def _released(month: int) -> float:
    return 0.5 ** (max(month - KNOTS[-1], 0) / RELEASE_HALF_LIFE)


@cache
def _network() -> tuple[list[str], Array, Array, Array]:
    tables = course_weights.INPUTS, course_weights.OUTPUTS
    inputs, outputs = (np.array([row.split() for row in t.values()], dtype=float) for t in tables)
    return list(tables[0]), inputs, np.array(course_weights.BIAS.split(), dtype=float), outputs

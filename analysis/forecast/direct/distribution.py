"""The direct model's network, and the distribution of a district's month that it gives.

``benchmarks/train_direct.py`` differentiates these same functions, so they take any kind of array
that follows the array API.
"""

import tomllib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.rules.events.course import knot_weights

#: The months ahead for which the network speaks. It says the same of all later ones as of the last.
KNOTS = (1, 2.5, 6, 15)
PARAMETERS = 8
HALF = 0.5


class Counts(NamedTuple):
    """Zero with the chance 1 - ``chance``, or else a Burr variable of at least a half, rounded.

    That variable exceeds x with the chance (1 + (x / scale) ** steepness / tail) ** -tail.
    """

    chance: Any
    log_scale: Any
    steepness: Any
    tail: Any

    def above(self, count: Any) -> Any:
        """The chance of more than a whole number."""
        xp = self.chance.__array_namespace__()
        return self.chance * xp.exp(self._hazard(np.log(HALF)) - self._hazard(xp.log(count + HALF)))

    def exceeded(self, share: Array) -> Array:
        """The count that a ``share`` of the counts above zero reach."""
        hazard = self._hazard(np.log(HALF)) - np.log(share.clip(1e-9, 1 - 1e-9))
        log_power = np.log(self.tail) + hazard / self.tail + np.log(-np.expm1(-hazard / self.tail))
        return np.maximum(np.round(np.exp(self.log_scale + log_power / self.steepness)), 1)

    def at(self, index: Any) -> "Counts":
        """Those of some districts or months."""
        return Counts(*(each[index] for each in self))

    def _hazard(self, log_value: Any) -> Any:
        xp = self.chance.__array_namespace__()
        log_power = self.steepness * (log_value - self.log_scale)
        return self.tail * xp.logaddexp(0.0, log_power - xp.log(self.tail))


def counts(outputs: Any, rate: Any, log_toll: Any, any_toll: Any) -> tuple[Counts, Counts]:
    """Events and deaths. ``outputs`` ends in ``PARAMETERS``, and corrects a rough guess.

    The guess follows ``rate``, which is the event process's with its season and covariates, so
    those act here too. ``log_toll`` is an event's mean log deaths, and ``any_toll`` its chance of
    any. There are no deaths without events.
    """
    xp = outputs.__array_namespace__()
    struck, level, steep, tail, deadly, toll, toll_steep, toll_tail = xp.moveaxis(outputs, -1, 0)
    busy = xp.log1p(rate)
    chance = -xp.expm1(-xp.exp(xp.minimum(xp.log(rate + 0.001) - busy / 2 + struck, 2.5)))
    odds = (any_toll + 0.01) / (1.01 - any_toll) * xp.exp(deadly + busy)
    return (
        Counts(chance, xp.log(0.6 + rate) + level, *_shapes(0.6 + steep + 0.15 * busy, tail)),
        Counts(
            chance * odds / (1 + odds),
            busy + log_toll + toll,
            *_shapes(0.2 + toll_steep + 0.15 * busy, toll_tail),
        ),
    )


def _shapes(log_steepness: Any, log_tail: Any) -> tuple[Any, Any]:
    xp = log_tail.__array_namespace__()
    return xp.exp(log_steepness), xp.exp(log_tail + 0.5)


def network(layers: Sequence[tuple[Any, Any]], values: Any, dropout: Any = 1.0) -> Any:
    """From inputs (district, input) to outputs (district, knot, parameter).

    The two hidden layers have SiLU units. In training, ``dropout`` multiplies those of the first.
    """
    xp = values.__array_namespace__()
    for (weights, bias), factor in zip(layers[:-1], (dropout, 1.0), strict=True):
        values = values @ weights + bias
        values = factor * values * (1 + xp.tanh(values / 2)) / 2
    return (values @ layers[-1][0] + layers[-1][1]).reshape(len(values), len(KNOTS), PARAMETERS)


def foreseen(inputs: Arrays, rate: Array) -> tuple[Counts, Counts]:
    """Events and deaths, shaped like ``rate``: (month, district).

    An input beyond the range that the network learned from counts as its end.
    """
    names, ranges, layers = _weights()
    outputs = network(layers, np.column_stack([inputs[name] for name in names]).clip(*ranges))
    months = np.array([knot_weights(month, KNOTS) for month in range(1, len(rate) + 1)])
    by_month = np.einsum("mk,dkp->mdp", months, outputs)
    return counts(by_month, rate, inputs["toll log"], inputs["toll any"])


@cache
def _weights() -> tuple[list[str], Array, list[tuple[Array, Array]]]:
    saved = tomllib.loads((files(__package__) / "weights.toml").read_text(encoding="utf-8"))
    layers = [(np.array(each["weights"]), np.array(each["bias"])) for each in saved["layers"]]
    return list(saved["ranges"]), np.array(list(saved["ranges"].values())).T, layers

"""Rules written as a plain function of one district and its neighbors."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import isfinite
from numbers import Real
from typing import Any, Self

import numpy as np

from marchland.simulation.arrays import Arrays
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.kernels.streams import uniform_at
from marchland.simulation.rule import Basis, Parameter, Rule, Step, guessed_parameter
from marchland.simulation.state import Field

TAKEN_NAMES = {"id", "name", "province", "step", "random"}


class DistrictView:
    """One district as the last step left it. Fields are attributes, or items: ``d["Food aid"]``.

    It also has ``id``, ``name``, ``province``, ``step`` and ``random()``.
    """

    def __init__(self, step: Step, number: int, lane: int, draws: list[int]) -> None:
        world = step.world
        vars(self).update(
            id=world.ids[number],
            name=world.names[number],
            province=world.provinces and world.provinces[number],
            step=step.number,
            _place=(step, number, lane, draws),
        )

    def __getitem__(self, name: str) -> float:
        step, number, lane, _ = self._place
        values = step.state[name]
        return float(values[number, min(lane, values.shape[-1] - 1)])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        vars(self)[name] = self[name]
        return vars(self)[name]

    def __setattr__(self, name: str, value: Any) -> None:
        raise MarchlandError(
            f"A rule cannot assign to {name!r}: all districts must see the same past. "
            "Return the new value instead."
        )

    def random(self) -> float:
        """A number between 0 and 1 that is the same in every arm."""
        step, number, lane, draws = self._place
        draws[number] += 1
        key = step.random.key("district")
        return uniform_at(key, step.number, step.replicates[lane], number, draws[number])


@dataclass(frozen=True, kw_only=True)
class FunctionRule(Rule):
    """The rule that :func:`district_rule` makes. Call it with keywords to change its settings."""

    function: Callable[..., Any]
    owned: tuple[Field, ...]
    needed: tuple[str, ...]
    settings: Mapping[str, Any]

    @property
    def __name__(self) -> str:
        return self.function.__name__

    @property
    def reads(self) -> tuple[str, ...]:
        return self.needed

    @property
    def writes(self) -> tuple[Field, ...]:
        return self.owned

    def __call__(self, **settings: Any) -> Self:
        if strange := settings.keys() - self.settings.keys():
            raise unknown("setting", min(strange), self.settings)
        return replace(self, settings={**self.settings, **settings})

    def start(self, step: Step) -> Arrays:
        by_district = (field for field in self.owned if np.ndim(field.initial))
        return {field.name: np.reshape(field.initial, (-1, 1)) for field in by_district}

    def update(self, step: Step, signals: Arrays) -> Arrays:
        following = {field.name: step.state[field.name].copy() for field in self.owned}
        size, borders = len(step.world), step.world.layer()
        for lane in range(len(step.replicates)):
            draws = [0] * size
            views = [DistrictView(step, number, lane, draws) for number in range(size)]
            for number, view in enumerate(views):
                neighbors = [views[other] for other in borders.of(number).tolist()]
                result = self.function(view, neighbors, **self.settings)
                for name, value in self._named(result).items():
                    if name not in following:
                        raise unknown(f"field of the rule {self.__name__!r}:", name, following)
                    if not (isinstance(value, Real | np.bool_ | np.ndarray) and isfinite(value)):
                        raise MarchlandError(
                            f"The rule {self.__name__!r} gave {name!r} the value {value!r} in "
                            f"{view.name}. Return a finite number, even with no neighbors."
                        )
                    following[name][number, lane] = value
        return following

    def _named(self, result: Any) -> Mapping[str, float]:
        if isinstance(result, Mapping):
            return result
        if result is None or len(self.owned) > 1 or np.ndim(result):
            raise MarchlandError(
                f"The rule {self.__name__!r} returned {result!r}. Return the new value, "
                "or a dict of names to new values if it has several fields."
            )
        return {self.owned[0].name: result}

    def parameters(self) -> list[Parameter]:
        return [
            guessed_parameter(name, value)
            for name, value in self.settings.items()
            if isinstance(value, int | float) and not isinstance(value, bool)
        ]

    def with_parameter(self, name: str, value: float) -> Self:
        return replace(self, settings=self(**{name: value}).settings)

    def basis(self) -> list[Basis]:
        return [replace(each, subject=self.__name__) for each in super().basis()]


def district_rule(
    *fields: Field, reads: str | Sequence[str] = (), **initial: Any
) -> Callable[[Callable[..., Any]], FunctionRule]:
    """Turn ``function(district, neighbors, ...)`` into a rule.

    The function returns the district's next value, or a dict of them. Its keyword defaults become
    the rule's parameters.

    Parameters
    ----------
    fields, initial
        What the rule owns: ``Field`` objects, or names with their starting values, each one
        number or one for each district.
    reads
        The other fields and inputs that it looks at.

    Returns
    -------
    callable
        The decorator.

    Examples
    --------
    >>> @marchland.district_rule(fear=0.0, reads=["events"])
    ... def fear(district, neighbors, memory=0.8):
    ...     nearby = sum(other.events for other in neighbors)
    ...     return memory * district.fear + (1 - memory) * (district.events + nearby)
    """
    owned = (*fields, *(Field(name, initial=value) for name, value in initial.items()))
    if not owned or not all(isinstance(field, Field) for field in owned):
        raise MarchlandError("Name the rule's field and its start, as in @district_rule(fear=0.0).")
    if taken := TAKEN_NAMES & {field.name for field in owned}:
        raise MarchlandError(f"A district already has a {min(taken)!r}. Name the field otherwise.")
    needed = (reads,) if isinstance(reads, str) else tuple(reads)

    def decorate(function: Callable[..., Any]) -> FunctionRule:
        signature = inspect.signature(function)
        try:
            signature.bind("district", "neighbors")
        except TypeError:
            raise MarchlandError(
                "A rule's function takes (district, neighbors), then only keywords with defaults."
            ) from None
        keywords = list(signature.parameters.values())[2:]
        settings = {each.name: each.default for each in keywords if each.default is not each.empty}
        return FunctionRule(function=function, owned=owned, needed=needed, settings=settings)

    return decorate

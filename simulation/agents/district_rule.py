"""Rules written as a plain function of one district and its neighbors."""

import inspect
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import isfinite
from numbers import Real
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from marchland.simulation.agents.compiler import Program
from marchland.simulation.agents.population import Kind
from marchland.simulation.agents.rule import names_used
from marchland.simulation.agents.syntax import remember_source
from marchland.simulation.agents.views import TAKEN_NAMES, Turn, users_line
from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.rule import Basis, Parameter, Rule, Step, Values, guessed_parameter
from marchland.simulation.state import Field
from marchland.simulation.world import BORDERS


@dataclass(frozen=True, kw_only=True)
class FunctionRule(Rule):
    """The rule that :func:`district_rule` makes. Call it with keywords to change its settings.

    ``compiled=False`` runs it as plain Python, for a debugger, with equal results.
    """

    function: Callable[..., Any]
    owned: tuple[Field, ...]
    needed: tuple[str, ...]
    settings: Mapping[str, Any]
    compiled: bool = True
    others: tuple[str, ...] = ()
    varied: Arrays = field(default_factory=dict)

    @property
    def __name__(self) -> str:
        return self.function.__name__

    @property
    def reads(self) -> tuple[str, ...]:
        return self.needed

    @property
    def writes(self) -> tuple[Field, ...]:
        return self.owned

    @property
    def meets(self) -> tuple[str, ...]:
        return self.others

    @property
    def by_replicate(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.parameters())

    def __call__(self, **settings: Any) -> Self:
        own = "compiled" in self.settings
        compiled = self.compiled if own else settings.pop("compiled", self.compiled)
        if strange := settings.keys() - self.settings.keys():
            raise unknown("setting", min(strange), self.settings)
        varied = {name: each for name, each in self.varied.items() if name not in settings}
        return replace(
            self, settings={**self.settings, **settings}, compiled=compiled, varied=varied
        )

    def beside(self, rules: Mapping[str, Rule], inputs: Collection[str]) -> Self:
        kinds = [f.label for rule in rules.values() for f in rule.writes if isinstance(f, Kind)]
        meets = kinds and "agents" in names_used([self.function])
        return replace(self, others=tuple(kinds) if meets else ())

    def start(self, step: Step) -> Arrays:
        by_district = (field for field in self.owned if np.ndim(field.initial))
        return {field.name: np.reshape(field.initial, (-1, 1)) for field in by_district}

    def update(self, step: Step, signals: Arrays) -> Values:
        def following() -> dict[str, Array]:
            return {field.name: step.state[field.name].copy() for field in self.owned}

        def plain() -> Values:
            with users_line():
                return self._in_python(Turn(step), following())

        if not self.compiled:
            return plain()
        # Numbers are read as the code runs. Any other setting is compiled into it.
        fixed = {k: "" if isinstance(v, int | float) else _key(v) for k, v in self.settings.items()}
        numbers = {
            name: np.array(self.varied.get(name, value), ndmin=2)
            for name, value in self.settings.items()
            if isinstance(value, int | float)
        }
        only = self.owned[0].name if len(self.owned) == 1 else None
        program = Program.of(
            (self.function, only, *fixed.items()),
            self.__name__,
            step.kinds,
            lambda code: code.add_rule(self.function, self.settings, only),
        )
        return program.run(lambda: program.districts(step, numbers, following()), plain)

    def _in_python(self, turn: Turn, following: dict[str, Array]) -> Values:
        districts, lanes = turn.step.shape
        for lane, number in product(range(lanes), range(districts)):
            view = turn.district(number, lane)
            own = {name: values.item(lane) for name, values in self.varied.items()}
            result = self.function(view, view.neighbors_by(BORDERS), **{**self.settings, **own})
            for name, value in self._named(result).items():
                if name not in following:
                    raise unknown(f"field of the rule {self.__name__!r}:", name, following)
                if not (isinstance(value, Real | np.bool_ | np.ndarray) and isfinite(value)):
                    raise MarchlandError(
                        f"The rule {self.__name__!r} gave {name!r} the value {value!r} in "
                        f"{view.name}. Return a finite number, even with no neighbors."
                    )
                following[name][number, lane] = value
        return {**following, **{name: draft.finished() for name, draft in turn.drafts.items()}}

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
            replace(guessed_parameter(name, value), value=self.varied.get(name, value))  # type: ignore[arg-type]
            for name, value in self.settings.items()
            if isinstance(value, int | float) and not isinstance(value, bool)
        ]

    def with_parameter(self, name: str, value: Any) -> Self:
        if np.ndim(value) and name in self.by_replicate:
            return replace(self, varied={**self.varied, name: np.array(value)})
        return self.__call__(**{name: value.item() if isinstance(value, np.generic) else value})

    def basis(self) -> list[Basis]:
        return [replace(each, subject=self.__name__) for each in super().basis()]


def _key(setting: Any) -> Hashable:
    if isinstance(setting, np.ndarray):
        return setting.shape, setting.dtype, setting.tobytes()
    if isinstance(setting, Mapping):
        return tuple((name, _key(each)) for name, each in setting.items())
    return tuple(map(_key, setting)) if isinstance(setting, list | tuple) else repr(setting)


def district_rule(
    *fields: Field, reads: str | Sequence[str] = (), **initial: ArrayLike
) -> Callable[[Callable[..., Any]], FunctionRule]:
    """Turn ``function(district, neighbors, ...)`` into a rule.

    The function returns the district's next value, or a dict of them. Its keyword defaults become
    the rule's parameters. It is compiled when it first runs.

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
    owned = (*fields, *(Field(name, initial=cast(float, value)) for name, value in initial.items()))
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
        remember_source(function)
        keywords = list(signature.parameters.values())[2:]
        settings = {each.name: each.default for each in keywords if each.default is not each.empty}
        return FunctionRule(function=function, owned=owned, needed=needed, settings=settings)

    return decorate

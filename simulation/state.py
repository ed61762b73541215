"""Fields, and the snapshot of their values that every rule reads."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from math import inf
from typing import Any

from marchland.simulation.arrays import Array, Arrays, frozen
from marchland.simulation.errors import MarchlandError, unknown


@dataclass(frozen=True)
class Field:
    """An array that one rule owns, shaped (district, replicate) unless stated.

    Parameters
    ----------
    name
        Unique among all rules.
    initial
        The value at step 0, unless the rule's ``start`` gives one.
    count
        Whole numbers, which outputs sum over districts and steps. Other fields are averaged.
    stock
        An amount such as people, which outputs sum over districts and average over steps.
    bounds
        The range that the field is kept within, in every arm, and that maps are drawn on.
    keeps_bounds
        The rule itself stays within ``bounds``, which spares the engine a look at every step.
    parts
        Names for the rows of a leading axis. Each then acts as a field of its own.
    hidden
        Bookkeeping that is not an outcome. It may have further leading axes.
    alarm
        Makes the field a count of trouble, such as maps that did not settle. Runs record it, and
        their reports give this sentence if it is ever above zero.
    per_district
        False for hidden fields with no district axis, such as a national level.
    follows
        For a field that only reports on something else, the target to change instead.
        Interventions on the field itself are then refused.
    """

    name: str
    _: KW_ONLY
    initial: float = 0.0
    count: bool = False
    stock: bool = False
    bounds: tuple[float, float] | None = None
    keeps_bounds: bool = False
    parts: tuple[str, ...] = ()
    hidden: bool = False
    alarm: str = ""
    per_district: bool = True
    follows: str = ""

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and highest value that it may be given."""
        return self.bounds or (0.0 if self.count or self.stock else -inf, inf)

    def check_settable(self, name: str) -> None:
        """Refuse a change to a field, or to its part ``name``, from which nothing would follow."""
        if self.follows:
            raise MarchlandError(
                f"{name!r} only reports on the model, so changing it would change nothing else. "
                f"Change {self.follows} instead."
            )

    @property
    def names(self) -> tuple[str, ...]:
        """The names under which users see this field."""
        return () if self.hidden else self.parts or (self.name,)


class State(dict[str, Array]):
    """Read-only arrays by name. A part of a field, such as one concept, is found by its own name.

    A step makes a new state and never changes an old one, so keeping one costs no copy.
    """

    __slots__ = ("parts",)

    def __init__(self, arrays: Arrays, parts: Mapping[str, tuple[str, int]]) -> None:
        self.update(arrays)
        self.parts = parts

    def __missing__(self, name: str) -> Array:
        if name not in self.parts:
            raise unknown("field", name, (*self.parts, *self))
        whole, row = self.parts[name]
        return self[whole][row]

    def __contains__(self, name: object) -> bool:
        return name in self.parts or super().__contains__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def replaced(self, name: str, values: Array) -> "State":
        """A state with one field or part changed."""
        if name in self.parts:
            name, row = self.parts[name]
            whole = self[name].copy()
            whole[row] = values
            values = whole
        return State({**self, name: frozen(values)}, self.parts)

"""The calendar that turns steps into dates."""

import re
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError

Unit = Literal["month", "week", "step"]
DAY, MONTH, YEAR = np.timedelta64(1, "D"), np.timedelta64(1, "M"), np.timedelta64(1, "Y")


@dataclass(frozen=True)
class Calendar:
    """Months, weeks or plain steps.

    Parameters
    ----------
    unit
        The length of a step.
    origin
        The first day of step 0, as ``YYYY-MM`` or ``YYYY-MM-DD``. Plain steps have none.
    """

    unit: Unit = "step"
    origin: str | None = None

    def __post_init__(self) -> None:
        if (self.unit == "step") != (self.origin is None):
            raise MarchlandError(
                "Months and weeks need an origin date, and plain steps take none; "
                f"got unit {self.unit!r} with origin {self.origin!r}."
            )
        if self.origin is not None:
            day = parse_day(self.origin)
            first = day.astype("datetime64[M]") if self.unit == "month" else day
            object.__setattr__(self, "origin", str(first))

    @property
    def dated(self) -> bool:
        """Whether steps have dates."""
        return self.origin is not None

    def first_day(self, steps: ArrayLike) -> Array:
        """The day on which each step begins, as ``datetime64[D]``."""
        length = MONTH if self.unit == "month" else 7 * DAY
        return (self._origin() + length * np.asarray(steps)).astype("datetime64[D]")

    def steps_of(self, days: ArrayLike) -> Array:
        """The step in which each day falls."""
        origin = self._origin()
        dates = np.asarray(days, dtype="datetime64[D]").astype(origin.dtype)
        elapsed = (dates - origin).astype(int)
        return elapsed if self.unit == "month" else elapsed // 7

    def step_of(self, when: int | str) -> int:
        """The step of a date written ``YYYY-MM`` or ``YYYY-MM-DD``. A number is a step already."""
        return int(
            when if isinstance(when, int | np.integer) else self.steps_of(parse_day(str(when)))
        )

    def month_of_year(self, steps: ArrayLike) -> Array:
        """The month in which each step begins, with January as 0."""
        return self.first_day(steps).astype("datetime64[M]").astype(int) % 12

    def label(self, step: int) -> str:
        """``YYYY-MM`` for a month, ``YYYY-MM-DD`` for a week, or the number of a plain step."""
        if not self.dated:
            return str(step)
        return str(self.first_day(step).astype(self._origin().dtype))

    def starting_at(self, step: int) -> Self:
        """The same calendar with ``step`` as its step 0."""
        return replace(self, origin=self.label(step)) if self.dated else self

    def _origin(self) -> np.datetime64:
        if self.origin is None:
            raise MarchlandError(
                "This run has plain steps and no dates. "
                "Give step numbers, or add a history or a [run] origin."
            )
        return np.datetime64(self.origin)


def parse_day(text: str) -> np.datetime64:
    """Read ``YYYY-MM-DD``, or ``YYYY-MM`` as that month's first day."""
    problem = MarchlandError(f"{text!r} is not a date. Write YYYY-MM or YYYY-MM-DD.")
    if not re.fullmatch(r"\d{4}-\d\d(-\d\d)?", text):
        raise problem
    try:
        return np.datetime64(text, "D")
    except ValueError:
        raise problem from None

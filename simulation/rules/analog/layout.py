"""The columns that describe a district-month, their groups and the weights of the groups."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from marchland.simulation.arrays import Array
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError, unknown

TIME = "time"
CONTEXT_DIVISOR = "context_divisor"
OUTCOME_DIVISOR = "outcome_divisor"
TIME_WEIGHT = 0.1
MIN_WEIGHT, MAX_WEIGHT = 1e-6, 1e6
#: A weight for each group, for ``time``, and the two divisors of the neighbors' weights.
Weights = Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The paper's state vector, tau: year and month, own columns, then the neighbors' sums.

    Parameters
    ----------
    outcomes
        The counts to predict. Each is a group of its own.
    context
        The other columns, by group.
    own_only
        Context columns that make no sense as a sum over neighbors, such as a density.
    """

    outcomes: tuple[str, ...]
    context: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    own_only: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.outcomes or not all(self.context.values()):
            raise MarchlandError("An analog rule needs an outcome, and a column in every group.")
        reserved = (TIME, CONTEXT_DIVISOR, OUTCOME_DIVISOR)
        for names in (self.own, (*reserved, *self.context, *self.outcomes)):
            name, uses = Counter(names).most_common(1)[0]
            if uses > 1:
                raise MarchlandError(
                    f"The analog rule uses the name {name!r} twice. Rename a group or a column."
                )
        for name in self.own_only:
            if name not in self.context_columns:
                raise unknown("column in own_only", name, self.context_columns)

    @cached_property
    def groups(self) -> dict[str, tuple[str, ...]]:
        """Every group's columns, context first."""
        return {**self.context, **{outcome: (outcome,) for outcome in self.outcomes}}

    @cached_property
    def context_columns(self) -> tuple[str, ...]:
        """The columns of all context groups."""
        return tuple(name for names in self.context.values() for name in names)

    @property
    def own(self) -> tuple[str, ...]:
        """A district's own columns."""
        return (*self.context_columns, *self.outcomes)

    @cached_property
    def summed(self) -> Array:
        """Which of the own columns are also summed over neighbors."""
        return np.array([name not in self.own_only for name in self.own])

    @cached_property
    def blocks(self) -> Array:
        """For each column of tau, its place in :meth:`block_weights`."""
        group = np.repeat(np.arange(len(self.groups)), list(map(len, self.groups.values())))
        return np.concatenate([[0, 0], 1 + group, 1 + len(self.groups) + group[self.summed]])

    @property
    def keys(self) -> tuple[str, ...]:
        """The names in a full set of weights."""
        divisors = (CONTEXT_DIVISOR, OUTCOME_DIVISOR) if self.context else (OUTCOME_DIVISOR,)
        return (TIME, *self.groups, *divisors)

    def completed(self, weights: Weights) -> dict[str, float]:
        """Checked weights, with 0.1 for time and 1 for anything else that was left out."""
        for key, weight in weights.items():
            if key not in self.keys:
                raise unknown("weight", key, self.keys)
            if not MIN_WEIGHT <= weight <= MAX_WEIGHT:
                raise MarchlandError(
                    f"The weight {key!r} must lie between {MIN_WEIGHT:g} and {MAX_WEIGHT:g}, not "
                    f"{weight!r}. To ignore a group, leave it out of the columns."
                )
        return {**dict.fromkeys(self.keys, 1.0), TIME: TIME_WEIGHT, **weights}

    def block_weights(self, weights: Mapping[str, ArrayLike]) -> Array:
        """The paper's omega for time, each group, and each group's neighbors, on a first axis."""
        own = [weights[group] for group in self.groups]
        divisors = [CONTEXT_DIVISOR] * len(self.context) + [OUTCOME_DIVISOR] * len(self.outcomes)
        across = [np.divide(each, weights[key]) for each, key in zip(own, divisors, strict=True)]
        return np.array(np.broadcast_arrays(weights[TIME], *own, *across), dtype=float)

    def vectors(self, calendar: Calendar, steps: ArrayLike, own: Array, across: Array) -> Array:
        """Tau, shape (step, district, column).

        ``own`` and its neighbor sums ``across`` have the shape (column, district, step).
        """
        time = np.zeros((2, *own.shape[1:]))
        if calendar.dated:
            months = calendar.first_day(steps).astype("datetime64[M]").astype(int)
            time[0], time[1] = 1970 + months // 12, 1 + months % 12
        return np.ascontiguousarray(np.concatenate([time, own, across[self.summed]]).T)


# The paper's 357 columns and its published weights (Tables 1 and 2).
SECTORS = (
    "agriculture",
    "capacity_building",
    "commerce_and_industry",
    "community_development",
    "education",
    "emergency_assistance",
    "energy",
    "environment",
    "gender",
    "governance",
    "health",
    "security",
    "transport",
    "water_and_sanitation",
)
ACTIVITIES = range(1, 7)  # The paper does not list them.

PAPER_LAYOUT = Layout(
    outcomes=("deaths", "wounded", "hijacked", "events"),
    context={
        "aid": tuple(
            f"{measure}_{sector}_{activity}"
            for measure in ("budget", "projects")
            for sector in SECTORS
            for activity in ACTIVITIES
        ),
        "population": (
            "population",
            "urban_male",
            "urban_female",
            "rural_male",
            "rural_female",
            "density",
        ),
    },
    own_only=("density",),
)

PAPER_WEIGHTS = {
    outcome: dict(
        zip((*PAPER_LAYOUT.groups, CONTEXT_DIVISOR, OUTCOME_DIVISOR), weights, strict=True)
    )
    for outcome, weights in {
        "deaths": (0.4, 0.1, 0.9, 0.4, 0.1, 0.4, 3, 2),
        "wounded": (0.1, 0.1, 0.1, 0.9, 0.1, 0.4, 3, 3),
        "hijacked": (0.1, 0.4, 0.1, 0.9, 0.9, 0.1, 1, 2),
        "events": (0.1, 0.9, 0.1, 0.1, 0.1, 0.4, 2, 3),
    }.items()
}

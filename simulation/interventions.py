"""What an intervention changes, where and when."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.state import State
from marchland.simulation.world import BORDERS, World

Action = Literal["scale", "push", "hold"]
ACTIONS: tuple[Action, ...] = ("scale", "push", "hold")


def rounded_at_random(values: Array, uniform: Array) -> Array:
    """Whole numbers with the right mean, so that a small change to a count is not rounded away."""
    whole = np.floor(values)
    return whole + (uniform < values - whole)


class LeftOut(tuple):
    """No names because none were given, as opposed to a list that turned out empty."""


def name_list(given: Any) -> tuple[str, ...]:
    """One name or several, as a tuple."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(map(str, given if several else [given]))


@dataclass(frozen=True, kw_only=True)
class Place:
    """Named districts and provinces, or the ``top`` districts ``by`` a field, or the top of those.

    The top is chosen in each replicate when the intervention starts. Ties go to the district listed
    first. ``Place()`` is everywhere, and an empty list of names is refused.

    Parameters
    ----------
    districts, provinces
        Ids or names, one or several.
    top, by
        How many districts to take, and the field whose highest values they have.
    every
        Choose the top anew after this many steps.
    """

    districts: Sequence[str] = LeftOut()
    provinces: Sequence[str] = LeftOut()
    top: int | None = None
    by: str | None = None
    every: int | None = None

    def __post_init__(self) -> None:
        keys = ("districts", "provinces")
        given = [key for key in keys if not isinstance(getattr(self, key), LeftOut)]
        for key in given:
            object.__setattr__(self, key, name_list(getattr(self, key)))
        if given and not (self.districts or self.provinces):
            raise MarchlandError(
                f"The place's list of {given[0]} is empty. Name at least one, or leave the place "
                "out to act everywhere."
            )
        if (self.top is None) != (self.by is None) or (self.top is not None and self.top < 1):
            raise MarchlandError("Give top (1 or more) and by together, as in top=10, by='events'.")
        if self.every is not None and (self.top is None or self.every < 1):
            raise MarchlandError("every (1 or more) goes with top and by.")

    def named(self, world: World) -> Array:
        """Which districts the names cover, shape (district, 1)."""
        mask = np.full(len(world), not (self.districts or self.provinces))
        mask[[world.number(district) for district in self.districts]] = True
        for province in self.provinces:
            if world.provinces is None or province not in world.provinces:
                raise unknown("province", province, world.provinces or ())
            mask |= np.array(world.provinces) == province
        return mask[:, None]

    def mask(self, world: World, state: State) -> Array:
        """Which districts are in the place, shape (district, replicate or 1)."""
        named = self.named(world)
        if self.by is None or self.top is None:
            return named
        order = np.argsort(np.where(named, -state[self.by], np.nan), axis=0, kind="stable")
        return named & (np.argsort(order, axis=0) < self.top)


@dataclass(frozen=True)
class Trigger:
    """A level of a field past which an intervention acts on a district, from the next step.

    Parameters
    ----------
    field
        A field, concept or input.
    above, below
        The level. With both, the field must lie between them.
    """

    field: str
    _: KW_ONLY
    above: float | None = None
    below: float | None = None

    def __post_init__(self) -> None:
        low, high = self._levels
        if (self.above is None and self.below is None) or not low < high:
            raise MarchlandError("A trigger takes above, below, or both with above the lower.")

    @property
    def _levels(self) -> tuple[float, float]:
        low = -np.inf if self.above is None else self.above
        return low, np.inf if self.below is None else self.below

    def fires(self, state: State) -> Array:
        """Where the field is past the level, shape (district, replicate or 1)."""
        low, high = self._levels
        return (low < state[self.field]) & (state[self.field] < high)


@dataclass(frozen=True, kw_only=True)
class Details:
    """Keys that a rule adds to interventions, such as whom they are aimed at.

    Subclass it as a frozen, keyword-only dataclass, and name that as the rule's ``details``. Its
    fields are then keys of a scenario's interventions too. The rule carries out each intervention
    that has them.

    Attributes
    ----------
    without_rule
        The error for a run that has no such rule.
    """

    without_rule = "No rule of this run takes the intervention's details."

    def check(self, target: str | None) -> None:
        """Refuse a target, or the lack of one, that these keys do not go with."""

    def in_words(self, district: Callable[[str], str]) -> str:
        """For reports: a clause to follow the target and its amount, or else the whole action.

        ``district`` gives what the page calls a district.
        """
        given = (f"{key} = {value}" for key, value in vars(self).items() if value is not None)
        return f"with {', '.join(given)}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Intervention:
    """One change to a run. Give exactly one action; list several interventions to combine them.

    It first shows in the values recorded for step ``start``, and last acts on step ``end``. On one
    target, scales apply first, then pushes, then holds.

    Parameters
    ----------
    target
        A concept, field, input, signal such as ``event_rate``, or a parameter or an agents'
        attribute as ``rule.name``.
    push, scale, hold
        Add to the target, multiply it or fix it, at every step. A push on a concept is the weight
        of an extra input held at 1. The amount may be an array of shape (district,).
    schedule
        Multiplies the amount, shape (step, district) from step 0. Where it is NaN, after its last
        row, and where a push is 0, the intervention does not act. A lone row holds for ever.
    cut, add
        Pairs of districts whose link in ``layer`` is removed, or made with ``weight``.
    isolate
        Cut every link that leaves ``where``.
    where
        The place. By default everywhere.
    start, end
        Steps, or dates if the run has a calendar.
    when, lasts
        Act on a district only for ``lasts`` steps after each step at which the trigger fires there.
    cost
        The cost of each district and step on which it acts.
    details
        The keys that a rule adds, such as :class:`GroupDetails`. They may take a target's place.
    """

    target: str | None = None
    push: float | Array | None = None
    scale: float | Array | None = None
    hold: float | Array | None = None
    cut: Sequence[Sequence[str]] = ()
    add: Sequence[Sequence[str]] = ()
    isolate: bool = False
    layer: str = BORDERS
    weight: float = 1.0
    where: Place = Place()
    start: int | str = 1
    end: int | str | None = None
    schedule: Array | None = None
    when: Trigger | None = None
    lasts: int = 1
    cost: float = 0.0
    details: Details | None = None

    def __post_init__(self) -> None:
        amounts = [getattr(self, name) for name in ACTIONS if getattr(self, name) is not None]
        if not isinstance(self.details, Details | None):
            raise MarchlandError("details takes a rule's keys, as in GroupDetails(group='NAME').")
        if self.target is None:
            complete = not amounts and self.relinks != (self.details is not None)
        else:
            complete = len(amounts) == 1 and not self.relinks
        if not complete:
            raise MarchlandError(
                "An intervention takes a target with exactly one of push, scale and hold, or else "
                "no target and cut, add or isolate, or a rule's own action, such as split."
            )
        if self.details is not None:
            self.details.check(self.target)
        if not all(np.isfinite(amount).all() for amount in amounts):
            raise MarchlandError(f"The {self.action} on {self.target!r} must be a finite number.")
        if self.scale is not None and np.any(np.less(self.scale, 0)):
            raise MarchlandError(f"The scale on {self.target!r} cannot be negative.")
        if not self.relinks and (self.layer, self.weight) != (BORDERS, 1):
            raise MarchlandError("layer and weight go with cut, add or isolate, not with a target.")
        if not isinstance(self.where, Place):
            raise MarchlandError(f"where takes a Place, as in Place(districts={self.where!r}).")
        if self.isolate and self.where == Place():
            raise MarchlandError("To isolate districts, say which in where.")
        if not isinstance(self.when, Trigger | None):
            raise MarchlandError("when takes a Trigger, as in Trigger('events', above=5).")
        if self.lasts < 1 or (self.lasts > 1 and self.when is None):
            raise MarchlandError("lasts (1 or more) goes with when. Otherwise give an end.")
        if not 0 <= self.cost < np.inf:
            raise MarchlandError(f"A cost is 0 or more, not {self.cost}.")
        if self.schedule is not None:
            rows = np.array(self.schedule, dtype=float, ndmin=2)
            if (
                self.target is None
                or np.isinf(rows).any()
                or (self.action == "scale" and np.any(rows < 0))
            ):
                raise MarchlandError("A schedule needs a target, and finite values that suit it.")
            object.__setattr__(self, "schedule", rows)

    @property
    def names(self) -> tuple[str, ...]:
        """Every text among its details, such as the agents that it is aimed at."""
        values = vars(self.details).values() if self.details else ()
        listed = (value if isinstance(value, tuple | list) else [value] for value in values)
        return tuple(name for value in listed for name in value if isinstance(name, str))

    @property
    def relinks(self) -> bool:
        """Whether this changes the network rather than a target."""
        return bool(self.cut or self.add or self.isolate)

    @property
    def action(self) -> str:
        """What is done to the target; empty if there is none."""
        return next((name for name in ACTIONS if getattr(self, name) is not None), "")

    @property
    def amount(self) -> Array:
        """The size of the action, shaped to broadcast against (district, replicate)."""
        if self.target is None:
            return np.array(1.0)
        amount = np.asarray(getattr(self, self.action), dtype=float)
        return amount[:, None] if amount.ndim == 1 else amount

    @property
    def everywhere(self) -> bool:
        """Whether it acts alike on all districts at every step that it lasts."""
        plain = self.when is None and self.schedule is None and not self.amount.ndim
        return plain and self.where == Place()

    def with_amounts(self, amounts: ArrayLike) -> "Intervention":
        """The intervention with one push, scale or hold for each replicate, shape (replicate,)."""
        if self.target is None or self.amount.ndim:
            raise MarchlandError("Only an intervention with one amount can take one a replicate.")
        change: dict[str, Any] = {self.action: np.asarray(amounts, dtype=float).reshape(1, -1)}
        return replace(self, **change)

    def amount_at(self, number: int) -> Array:
        """The amount at a step, with NaN where the schedule leaves a district alone."""
        if self.schedule is None:
            return self.amount
        if number >= len(self.schedule) > 1:
            return np.array([[np.nan]])
        amount = self.amount * self.schedule[number % len(self.schedule), :, None]
        return np.where(amount == 0, np.nan, amount) if self.action == "push" else amount

    def change(self, values: Array | float, amount: Array) -> Array:
        """The values after the action, as if it applied everywhere."""
        if self.action == "hold":
            return amount
        return values + amount if self.action == "push" else values * amount

    def mask(self, world: World, state: State) -> Array:
        """The targeted districts, shape (district, replicate or 1)."""
        if self.where != Place() or not self.relinks:
            return self.where.mask(world, state)
        return np.isin(np.arange(len(world)), world.pairs([*self.cut, *self.add]))[:, None]

    def relinked(self, world: World, mask: Array) -> World:
        """The world with this intervention's links cut and added."""
        cut, add = world.pairs(self.cut), world.pairs(self.add)
        if self.when is not None:
            cut, add = (pairs[mask[pairs, 0].any(axis=1)] for pairs in (cut, add))
        if self.isolate:
            pairs, _ = world.layer(self.layer).links()
            cut = np.concatenate([cut, pairs[mask[pairs[:, 0], 0] != mask[pairs[:, 1], 0]]])
        cut = np.concatenate([cut, add])  # A link that exists is made anew, to take the weight.
        return world.relinked(cut=cut, add=add, weight=self.weight, layer=self.layer)


@dataclass(frozen=True, eq=False)
class Order:
    """An intervention in force at a step, as the rule that carries it out is handed it.

    ``mask`` says where it acts and ``amount`` by how much. Both broadcast to (district, replicate).
    """

    intervention: Intervention
    mask: Array
    amount: Array

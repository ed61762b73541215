"""The rule ``analog``."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.calendar import Unit
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.interventions import Intervention, rounded_at_random
from marchland.simulation.memories import LAST_STEP
from marchland.simulation.panel import Panel
from marchland.simulation.rule import (
    EVENT_RATE,
    Basis,
    Rule,
    Signal,
    Step,
    Values,
    fitted,
    parameter,
)
from marchland.simulation.rules.analog.equations import half_up
from marchland.simulation.rules.analog.layout import TIME, Layout, Weights
from marchland.simulation.rules.analog.library import Library
from marchland.simulation.rules.analog.memory import Memory, validation_split
from marchland.simulation.rules.analog.nearest import Queries
from marchland.simulation.rules.analog.search import search_weights
from marchland.simulation.state import Field
from marchland.simulation.world import World

#: Hidden fields, shaped (outcome, district, replicate): the matched library row, or -1 at the
#: start, and the number of rows that it was averaged with or drawn from.
MATCH, RIVALS = "analog_match", "analog_rivals"
#: A hidden field with the inputs of the step before, shape (column, district, replicate or 1).
INPUTS = "analog_inputs"


@dataclass(frozen=True, kw_only=True)
class Analog(Rule):
    """Each district changes as did the past district-month that was most like it.

    The state of one month predicts the next, so a change to an input first shows a step later.
    An intervention may target a group such as ``aid``. It scales every column, or holds or pushes
    their total, which the sectors share as they did in the past. A link may target a group or a
    column too, and scales it as this rule sees it.

    Parameters
    ----------
    outcomes
        The counts that the rule owns and predicts, each from its own analog.
    columns
        Named groups of further columns that describe a district, such as aid and population.
    own_only
        Columns that are not summed over neighbors.
    simulated
        Columns that are other rules' fields, not inputs.
    weights
        ``"search"`` tries every setting on the last ``validation`` periods, ``"standardized"``
        sets all to 1, and a mapping gives them for each outcome.
    validation
        The number of last periods on which the search scores each setting.
    window
        The number of latest periods in the library; by default all.
    match_zeros
        Match districts at zero only with rows at zero, and others with others. The paper does not.
    nearest
        1 follows the best analog; more draws at random among that many.
    ceiling
        The most that a count can reach, as a multiple of the largest observed.
    """

    outcomes: tuple[str, ...] = ("events", "deaths")
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    own_only: tuple[str, ...] = ()
    simulated: tuple[str, ...] = ()
    weights: Literal["search", "standardized"] | Mapping[str, Weights] = "search"
    validation: int = 12
    window: int | None = None
    match_zeros: bool = True
    nearest: int = parameter(
        1, 1, 500, "1 follows the best analog; more draws at random among that many.", refit=False
    )
    ceiling: float = parameter(
        2.0, 1, 100, "The most that a count can reach, as a multiple of the largest observed."
    )
    memory: Memory | None = fitted()

    memories = LAST_STEP
    stays_paired = False  # Another match is another history.
    by_replicate = ("ceiling",)

    def __post_init__(self) -> None:
        super().__post_init__()
        layout = self.layout
        if self.validation < 1 or (self.window is not None and self.window < 1):
            raise MarchlandError("validation and window must each be 1 period or more.")
        if isinstance(self.weights, str):
            if self.weights not in ("search", "standardized"):
                raise unknown("kind of weights", self.weights, ("search", "standardized"))
        elif set(self.weights) != set(self.outcomes):
            raise MarchlandError(f"Give weights for each of {', '.join(self.outcomes)}, no more.")
        else:
            for weights in self.weights.values():
                layout.completed(weights)

    @property
    def layout(self) -> Layout:
        """The columns of the state vector."""
        return Layout(outcomes=self.outcomes, context=self.columns, own_only=self.own_only)

    @property
    def learned(self) -> Memory:
        """What ``fit`` stored."""
        if self.memory is None:
            raise MarchlandError("The analog rule needs a past. Add a [history], or call fit.")
        return self.memory

    @property
    def reads(self) -> tuple[str, ...]:
        return self.layout.context_columns

    @property
    def writes(self) -> tuple[Field, ...]:
        counts = (Field(name, count=True) for name in self.outcomes)
        return (*counts, *(Field(name, hidden=True) for name in (MATCH, RIVALS, INPUTS)))

    @property
    def receives(self) -> tuple[Signal, ...]:
        return (EVENT_RATE, *(Signal(name, factor=True) for name in self._factors))

    @cached_property
    def _factors(self) -> dict[str, tuple[str, ...]]:
        """The signals that scale a group or a column of inputs, with the columns of each."""
        named = {**{name: (name,) for name in self.reads}, **self.columns}
        return {
            f"{target}:factor": names
            for target, names in named.items()
            if set(names).isdisjoint(self.simulated)
        }

    @property
    def unit(self) -> Unit | None:
        return self.memory.calendar.unit if self.memory else None

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(self.columns)

    def expand(self, intervention: Intervention) -> tuple[Intervention, ...]:
        """An intervention on a group, as one on each of its columns."""
        group, action = str(intervention.target), intervention.action
        names = self.columns[group]
        if action == "scale":
            return tuple(replace(intervention, target=name) for name in names)
        totals = list(dict.fromkeys(name.partition(":")[0] for name in names))
        if len(totals) > 1:
            raise MarchlandError(
                f"The group {group!r} has columns that may differ in unit, such as {totals[0]!r} "
                f"and {totals[1]!r}, so one {action} cannot serve them all. Target a column, or "
                "scale the group."
            )
        amount = np.asarray(getattr(intervention, action))
        parts: dict[str, Any] = {
            name: {action: amount * share} for name, share in self.learned.shares(names).items()
        }
        return tuple(replace(intervention, target=name, **part) for name, part in parts.items())

    def fit(self, panel: Panel, world: World) -> Self:
        layout, searches = self.layout, {}
        if self.weights == "search":
            library, trial = validation_split(layout, panel, world, self.validation, self.window)
            searches = {
                name: search_weights(layout, library, trial, name, self.match_zeros)
                for name in self.outcomes
            }
            weights = {name: search.best for name, search in searches.items()}
        elif isinstance(self.weights, str):
            weights = dict.fromkeys(self.outcomes, layout.completed({TIME: 1.0}))
        else:
            weights = {name: layout.completed(self.weights[name]) for name in self.outcomes}
        memory = Memory(
            layout=layout,
            library=Library.from_panel(layout, panel, world, self.window),
            calendar=panel.calendar,
            weights=weights,
            searches=searches,
            match_zeros=self.match_zeros,
            last={name: panel.series[name][-1] for name in self.outcomes},
        )
        return replace(self, memory=memory)

    def start(self, step: Step) -> Arrays:
        last = self.learned.last
        if len(last[self.outcomes[0]]) != len(step.world):
            raise MarchlandError("The analog rule was fitted to other districts. Fit it again.")
        for name in self.outcomes:
            _require(name, last[name][:, None], step, 0)
        unmatched = np.full((len(self.outcomes), *step.shape), -1)
        counts = {name: half_up(last[name][:, None]) for name in self.outcomes}
        return {**counts, MATCH: unmatched, RIVALS: unmatched, INPUTS: self._inputs(step, {})}

    def influence(self, step: Step) -> Arrays:
        """Describe each district as the last step left it, with its neighbors' sums."""
        layout = self.learned.layout
        held = zip(layout.context_columns, step.state[INPUTS], strict=True)
        own = [step.state[name] if name in self.simulated else values for name, values in held]
        own += [step.state[name] for name in self.outcomes]
        shared = np.array([values[:, :1] for values in own])
        for column in np.flatnonzero(~np.isfinite(shared).all(axis=(1, 2))):
            _require(layout.own[column], shared[column], step, step.number - 1)
        differs = np.array([v.shape[1] > 1 and bool((v != v[:, :1]).any()) for v in own])
        values = np.array([own[column] for column in np.flatnonzero(differs)])
        values = values.reshape(-1, *step.shape)
        across = step.world.neighbor_sum(shared)
        return {
            "vectors": layout.vectors(step.calendar, [step.number - 1], shared, across)[0],
            "varying": np.flatnonzero(np.r_[False, False, differs, differs[layout.summed]]),
            "values": np.r_[values, step.world.neighbor_sum(values[layout.summed[differs]])],
        }

    def update(self, step: Step, signals: Arrays) -> Arrays:
        """Apply the change that followed each analog, and then any links and interventions."""
        memory = self.learned
        queries = Queries(
            vectors=signals["vectors"],
            districts=np.arange(len(step.world)),
            varying=signals["varying"],
            values=signals["values"],
            # Rows are drawn in order of their change, so one number keeps the outcomes in step.
            uniform=step.random.uniform("analog") if self.nearest > 1 else np.zeros(step.shape),
        )
        matches = {
            name: memory.matchers[name].match(queries, step.state[name], int(self.nearest))
            for name in self.outcomes
        }
        counts = {}
        for name, match in matches.items():
            counts[name] = half_up(np.minimum(match.predicted, self.ceiling * memory.peak[name]))
            if EVENT_RATE.name in signals:
                scaled = counts[name] * signals[EVENT_RATE.name]
                counts[name] = rounded_at_random(scaled, step.random.uniform("round"))
        return {
            **self._following_events(counts, step),
            MATCH: np.array([match.row for match in matches.values()]),
            RIVALS: np.array([match.rivals for match in matches.values()]),
            INPUTS: self._inputs(step, signals),
        }

    def _inputs(self, step: Step, signals: Arrays) -> Array:
        """The step's inputs, kept for the next. Other rules' fields stay in the state anyway."""
        blank = np.zeros((len(step.world), 1))
        values = {n: blank if n in self.simulated else step.state[n] for n in self.reads}
        for signal in sorted(signals.keys() & self._factors.keys()):
            values |= {name: values[name] * signals[signal] for name in self._factors[signal]}
        return np.array(np.broadcast_arrays(blank, *values.values()))[1:]

    def _following_events(self, counts: Arrays, step: Step) -> Arrays:
        """The counts after interventions on events, which carry the other outcomes with them."""
        before = counts.get("events")
        if before is None or (after := step.adjust("events", before)) is before:
            return counts
        spared = np.minimum(step.adjust("events", np.ones(step.shape)), 1)
        share = np.where(before > 0, after / np.maximum(before, 1), spared)
        added = np.where(before > 0, 0, after)
        uniform = step.random.uniform("round")
        others = {
            name: rounded_at_random(values * share + added * self.learned.per_event(name), uniform)
            for name, values in counts.items()
        }
        return {**others, "events": after}

    def explain(self, state: Arrays, world: World, district: str, replicate: int = 0) -> list[str]:
        """Which past district-month each outcome followed at the last step, in words."""
        at = (slice(None), world.number(district), replicate)
        rows = zip(self.outcomes, state[MATCH][at], state[RIVALS][at], strict=True)
        return [
            self.learned.describe(name, row, rivals, world, drawn=self.nearest > 1)
            for name, row, rivals in rows
            if row >= 0
        ]

    def why(self, step: Step, after: Values, district: int) -> list[str]:
        return self.explain(after, step.world, step.world.ids[district])

    def basis(self) -> list[Basis]:
        assumed = (
            "A district changes as its analog did. A difference that follows a change to an "
            "input shows which past months are matched, and is no estimate of an effect. "
            f"No count passes {self.ceiling:g} times the largest observed."
        )
        if self.simulated:
            assumed += (
                f" The past of {', '.join(self.simulated)} is modeled, unless a table gives it."
            )
        if self.nearest == 1:
            assumed += " The rule draws nothing at random, so intervals leave out its uncertainty."
        return [*self.learned.basis(), Basis("assumed", "Analog rule", assumed)]


def _require(name: str, values: Array, step: Step, number: int) -> None:
    missing = np.flatnonzero(~np.isfinite(values).all(axis=1))
    if len(missing):
        raise MarchlandError(
            f"The analog rule needs {name!r} for {step.calendar.label(number)}, but it is missing "
            f"in {len(missing)} districts, first {step.world.names[missing[0]]!r}. Fill in the "
            "table, end the history or the run earlier, or leave the column out."
        )

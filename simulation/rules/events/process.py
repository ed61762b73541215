"""The ``event_process`` rule: self-exciting counts of events, and deaths drawn for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array, Arrays, ordered_sum
from marchland.simulation.errors import MarchlandError
from marchland.simulation.kernels.counts import negative_binomial
from marchland.simulation.kernels.streams import Random
from marchland.simulation.memories import Memories
from marchland.simulation.panel import Panel
from marchland.simulation.rule import (
    EVENT_RATE,
    Basis,
    Parameter,
    Rule,
    Step,
    Values,
    fitted,
    parameter,
)
from marchland.simulation.rules.events.covariates import LAGS
from marchland.simulation.rules.events.equations import (
    BACKGROUND,
    GROUPS,
    HALF_LIVES,
    LEVEL,
    NEARBY,
    NEIGHBORS,
    OWN,
    QUARTER,
    SHOCK_KEPT,
    TRENDS,
    WEIGHTS,
    YEARS,
    log_national_factor,
    log_turn,
    trend_kept,
)
from marchland.simulation.rules.events.kernels import (
    absorbed,
    base_rates,
    capped_dispersions,
    follow_paths,
    log_trends,
)
from marchland.simulation.rules.events.model import EventModel
from marchland.simulation.rules.events.strata import stratified
from marchland.simulation.state import Field
from marchland.simulation.world import World

_REGION, _COUNTRY = slice(0, 2), slice(2, 4)
_WORDS = {
    "own_history": "its own past",
    "neighbors": "its neighbors",
    "groups": "nearby groups",
    "season": "the season",
    "national_trend": "the country at large",
}
#: The part of a region's variance that it shares with all districts of the same conflict.
CONFLICT_SHARE = 0.8


@dataclass(frozen=True, kw_only=True)
class EventProcess(Rule):
    """Monthly events that follow a district's past, its neighbors', nearby groups and the season.

    The count is negative binomial, with the mean

        (own history + neighbors + groups + background) * region * country * season
            * covariates.

    The first three terms answer to what is simulated. The regional and national levels start at
    the history's trends, fade or escalate as such situations have elsewhere, and wander alike in
    every arm, so an effect travels only by borders and groups. Each replicate has its own draw of
    the fitted coefficients.

    Parameters
    ----------
    rate
        Multiplies the fitted rate of events.
    spread, group_pull
        Multiply the fitted pull of neighbors' events, and of nearby groups.
    shocks
        Multiplies the national and regional shocks.
    covariates
        Columns of tables whose association with events is fitted. Each becomes a field.
    """

    rate: float = parameter(1.0, 0.0, 3.0, "Multiplies the fitted rate of events.", refit=False)
    spread: float = parameter(
        1.0, 0.0, 10.0, "Multiplies the fitted pull of neighbors' events.", refit=False
    )
    group_pull: float = parameter(
        1.0, 0.0, 10.0, "Multiplies the fitted pull of nearby groups.", refit=False
    )
    shocks: float = parameter(
        1.0, 0.0, 3.0, "Multiplies the national and regional shocks.", refit=False
    )
    covariates: Sequence[str] = ()
    """Columns of tables to fit as lagged drivers. Interventions may then target them."""
    model: EventModel | None = fitted()

    receives = (EVENT_RATE,)
    unit = "month"
    by_replicate = ("rate", "spread", "group_pull", "shocks")

    @property
    def reads(self) -> tuple[str, ...]:
        return ("presence",) if self.model is not None and self.model.uses_groups else ()

    @property
    def writes(self) -> tuple[Field, ...]:
        counts = ("events", "deaths") if self.model is None else self.model.last
        return (
            *(Field(name, count=True) for name in counts),
            Field("expected_events", follows=EVENT_RATE.name),
            *(Field(name) for name in self.covariates),
            *(Field(f"changes of {name}", hidden=True) for name in self.covariates),
            Field("event_memory", hidden=True),
            Field("event_regions", hidden=True),
            Field("event_shock", hidden=True, per_district=False),
            Field("event_turn", hidden=True, per_district=False),
            Field("event_coefficients", hidden=True, per_district=False),
        )

    @property
    def learned(self) -> EventModel:
        """The fit."""
        if self.model is None:
            raise MarchlandError(
                "The event process must be fitted first. Add a [history], or call fit."
            )
        return self.model

    @property
    def memories(self) -> Memories | None:
        """The terms that the rate is a sum of, before its factors. None until it is fitted."""
        if self.model is None:
            return None
        weights, nearby = np.exp(self.model.coefficients[WEIGHTS]), np.zeros(len(HALF_LIVES))
        nearby[[QUARTER, YEARS]] = weights[NEIGHBORS]
        return Memories(
            half_lives=HALF_LIVES,
            own=tuple(weights[OWN].tolist()),
            nearby=tuple(nearby.tolist()),
            background=float(weights[BACKGROUND] * self.model.sources[BACKGROUND, 0]),
        )

    def parameters(self) -> list[Parameter]:
        idle = "group_pull" if self.model is not None and not self.model.uses_groups else None
        return [each for each in super().parameters() if each.name != idle]

    def fit(self, panel: Panel, world: World) -> Self:
        return replace(self, model=EventModel.fit(panel, world, self.covariates))

    def start(self, step: Step) -> Arrays:
        model, replicates = self.learned, len(step.replicates)
        return {
            **model.last,
            **{each.name: each.last[:, None] for each in model.covariates},
            **{f"changes of {name}": np.zeros((1 + LAGS, *step.shape)) for name in self.covariates},
            "expected_events": model.last["events"],
            "event_memory": np.repeat(model.sources[OWN, :, None], replicates, axis=-1),
            "event_regions": _regional_noise(step.random, step.world, model.conflict),
            "event_shock": np.zeros((1, replicates)),
            "event_turn": stratified(replace(step.random, districts=1), "turn"),
            "event_coefficients": model.draw(step.random),
        }

    def influence(self, step: Step) -> Arrays:
        state, weights = step.state, step.state["event_coefficients"]
        memory = absorbed(state["event_memory"], state["events"], self._season(step, -1))
        if step.number == 1:
            memory = np.maximum(memory + self.learned.restart, 0)
        sent = weights[NEARBY] * memory[QUARTER] + weights[NEARBY + 1] * memory[YEARS]
        shock = SHOCK_KEPT * state["event_shock"] + step.random.normal("shock", units=1)
        changes = {
            f"changes of {each.name}": each.absorbed(
                state[f"changes of {each.name}"], state[each.name]
            )
            for each in self.learned.covariates
        }
        nearby = step.world.neighbor_sum(sent)
        return {"memory": memory, "nearby": nearby, "shock": shock, **changes}

    def update(self, step: Step, signals: Arrays) -> Arrays:
        model, coefficients = self.learned, step.state["event_coefficients"]
        mean = self.expected(step, signals)
        mean *= signals.get(EVENT_RATE.name, 1.0)
        dispersion = capped_dispersions(mean, model.ceiling, model.bursts, coefficients)
        events = negative_binomial(stratified(step.random, "events"), mean, dispersion)
        events = step.adjust("events", events)
        return {
            "events": events,
            **({} if model.deaths is None else {"deaths": model.deaths.draw(events, step.random)}),
            "expected_events": mean,
            **{
                each.name: np.broadcast_to(each.last[:, None], step.shape)
                for each in model.covariates
            },
            **{f"changes of {name}": signals[f"changes of {name}"] for name in self.covariates},
            "event_memory": signals["memory"],
            "event_shock": signals["shock"],
        }

    def expected(self, step: Step, signals: Arrays) -> Array:
        """The step's mean events, before other rules' factors and the ceiling.

        ``signals`` are those of :meth:`influence`. The shape is (district, replicate).
        """
        country = self._country(step, signals) * self.rate
        mean = self._sum(step, signals, country) * self._region(step, np.log(self._season(step)))
        for log_factor in self._covariates(step, signals).values():
            mean *= np.exp(log_factor)
        return mean

    def reasons(self, step: Step, signals: Arrays) -> Arrays:
        """:meth:`expected` in parts that add up to it: five, and one for each covariate.

        Each term counts as it stands. What the factors add or take away is shared among them in
        proportion to their logarithms. The region's trend and course are divided among the
        district, its neighbors and the country. The background counts with the national trend.
        """
        weights = step.state["event_coefficients"]
        scale = self.rate * weights[LEVEL]
        own, neighbors, groups, background = (
            self._sum(step, signals, scale, only=term)
            for term in (OWN, NEIGHBORS, GROUPS, BACKGROUND)
        )
        country = np.log(self._country(step, signals) / weights[LEVEL])
        region = np.log(self._region(step, np.zeros(len(step.world))))
        season = np.log(self._season(step))[:, None]
        borrowed = ordered_sum(self._slopes(step)[_REGION, None] * self.learned.borrowed[..., None])
        of_neighbors, of_country = self.learned.borrowed_shifts(step.number, step.world)
        borrowed, covariates = borrowed + of_neighbors[:, None], self._covariates(step, signals)
        region, country = region - of_country[:, None], country + of_country[:, None]
        total = region + country + season + sum(covariates.values())
        added = np.divide(np.expm1(total), total, out=np.ones(step.shape), where=total != 0)
        added *= own + neighbors + groups + background
        return {
            "own_history": own + added * (region - borrowed),
            "neighbors": neighbors + added * borrowed,
            "groups": groups,
            "season": added * season,
            "national_trend": background + added * country,
            **{name: added * log_factor for name, log_factor in covariates.items()},
        }

    def why(self, step: Step, after: Values, district: int) -> list[str]:
        parts = self.reasons(step, self.influence(step))
        shares = {name: float(values[district, 0]) for name, values in parts.items()}
        expected = float(after["expected_events"][district, 0])
        shares["other rules"] = expected - sum(shares.values())
        listed = ", ".join(
            f"{share:+.2f} from {_WORDS.get(name, name)}"
            for name, share in shares.items()
            if abs(share) >= 0.005
        )
        return [
            f"Expected events: {expected:.2f}{f' ({listed})' * bool(listed)}.",
            f"Events that occurred: {after['events'][district, 0]:.0f}.",
        ]

    def basis(self) -> list[Basis]:
        model = self.learned
        terms = np.exp(model.coefficients[WEIGHTS]) * model.sources.sum(axis=1)
        running = np.cumsum([np.sum(terms[t]) for t in (OWN, NEIGHBORS, GROUPS, BACKGROUND)])
        own, neighbors, groups, rest = np.diff(np.round(running / running[-1], 2), prepend=0)
        changed = ", ".join(f"{p.name} = {p.value:g}" for p in self.parameters() if p.value != 1)
        deaths = (
            "The history gives no deaths, so none are simulated."
            if model.deaths is None
            else "Each event's deaths are drawn from recent events in its district, its region and "
            "the country."
        )
        return [
            Basis(
                "fitted",
                "Events",
                f"Fitted to the last {model.months} months, starting from values typical of "
                f"other conflicts. Of the rate, {own:.0%} goes with a district's own past, "
                f"{neighbors:.0%} with its neighbors', {groups:.0%} with nearby groups and "
                f"{rest:.0%} with none of these. These are associations. Each replicate draws its "
                "own coefficients.",
            ),
            Basis(
                "fitted",
                "Fading and escalation",
                "How far each district's violence may fade or grow in the next 15 months follows "
                "its own, its region's and its conflicts' record, as learned from many wars.",
            ),
            *(each.basis() for each in model.covariates),
            Basis("observed" if model.deaths is None else "fitted", "Deaths", deaths),
            Basis(
                "assumed",
                "The long run of events",
                "After 15 months trends fade, growth levels off, and no district "
                f"expects more than {model.ceiling:,.0f} events a month."
                + f" The fit is altered by {changed}."
                * bool(changed),
            ),
        ]

    def _season(self, step: Step, offset: int = 0) -> Array:
        return self.learned.season[step.calendar.month_of_year(step.number + offset)]

    def _sum(
        self, step: Step, signals: Arrays, factor: Array, only: slice | int = WEIGHTS
    ) -> Array:
        """The sum of the terms, or ``only`` some of them, times a factor for each replicate."""
        model, chosen = self.learned, np.zeros((WEIGHTS.stop, 1))
        chosen[only] = 1
        weights = step.state["event_coefficients"][WEIGHTS] * (chosen * factor)
        weights[NEARBY] = chosen[NEARBY] * self.spread * factor
        total = base_rates(
            weights, signals["memory"], signals["nearby"], model.share_of_links, model.sources
        )
        if model.uses_groups:
            total += self.group_pull * weights[GROUPS] * step.state["presence"]
        return total

    def _slopes(self, step: Step) -> Array:
        """The trends' coefficients, faded with time."""
        return trend_kept(step.number) * step.state["event_coefficients"][TRENDS]

    def _region(self, step: Step, start: Array) -> Array:
        """The regional factor, shape (district, replicate): a trend, and a path about it.

        ``start`` is added to each district's logarithm.
        """
        model, shocks = self.learned, np.full(len(step.replicates), self.shocks, dtype=float)
        shift = start + model.course.shift(step.number)
        logs = log_trends(shift, self._slopes(step)[_REGION], model.trends)
        factors, noise = np.exp(logs, out=logs), step.state["event_regions"]
        follow_paths(factors, model.course.spread(step.number), shocks, noise)
        return factors

    def _covariates(self, step: Step, signals: Arrays) -> Arrays:
        """Each covariate's log factor. A replicate keeps its own draw of the slopes' size."""
        return {
            each.name: each.log_factor(step.number, signals[f"changes of {each.name}"])
            * (1 + each.doubt * replace(step.random, step=0).normal(each.name, units=1))
            for each in self.learned.covariates
        }

    def _country(self, step: Step, signals: Arrays) -> Array:
        """The national factor, shape (replicate,): a fading trend, shocks, turns, growth's end."""
        model, coefficients = self.learned, step.state["event_coefficients"]
        trend = ordered_sum(self._slopes(step)[_COUNTRY] * model.trends[_COUNTRY, :1])
        size, shock = self.shocks * model.shock, signals["shock"][0]
        log = log_national_factor(step.number, trend, coefficients[-1], shock, size)
        log += log_turn(step.number, step.state["event_turn"][0], self.shocks)
        return coefficients[LEVEL] * np.exp(log)


def _regional_noise(random: Random, world: World, conflict: Array) -> Array:
    """Values of mean 0 and variance 1, shape (district, replicate).

    Neighbors share a part of them, and so do the districts of one conflict.
    """
    borders = replace(world.layer(), weight=np.ones(len(world.layer().weight)))
    noise = (random.uniform("regions") - 0.5) * 12**0.5
    local = (noise + borders.sum(noise)) * np.sqrt((1 - CONFLICT_SHARE) / (1 + borders.degree))[
        :, None
    ]
    shared = random.normal("conflicts", units=int(conflict.max()) + 1)
    return local + (CONFLICT_SHARE**0.5 * shared)[conflict]

"""The ``event_process`` rule: self-exciting counts of events, and deaths drawn for each."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array, Arrays, ordered_sum
from marchland.simulation.errors import MarchlandError
from marchland.simulation.kernels.counts import negative_binomial
from marchland.simulation.kernels.streams import Random
from marchland.simulation.memories import Memories
from marchland.simulation.panel import Panel
from marchland.simulation.rule import EVENT_RATE, Basis, Parameter, Rule, Step, fitted, parameter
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
    regional_drift,
    trend_kept,
)
from marchland.simulation.rules.events.fit import EventModel
from marchland.simulation.rules.events.kernels import (
    absorbed,
    base_rates,
    capped_dispersions,
    log_regions,
)
from marchland.simulation.rules.events.strata import stratified
from marchland.simulation.state import Field
from marchland.simulation.world import World

_REGION, _COUNTRY = slice(0, 2), slice(2, 4)


@dataclass(frozen=True, kw_only=True)
class EventProcess(Rule):
    """Monthly events that follow a district's past, its neighbors', nearby groups and the season.

    The count is negative binomial, with the mean

        (own history + neighbors + groups + background) * region * country * season.

    The first three terms answer to what is simulated. The regional and national levels start at
    the history's trends and then wander alike in every arm, so an effect travels only by borders
    and groups. Each replicate has its own draw of the fitted coefficients.

    Parameters
    ----------
    rate
        Multiplies the fitted rate of events.
    spread, group_pull
        Multiply the fitted pull of neighbors' events, and of nearby groups.
    shocks
        Multiplies the national and regional shocks.
    """

    rate: float = parameter(1.0, 0.0, 3.0, "Multiplies the fitted rate of events.")
    spread: float = parameter(1.0, 0.0, 10.0, "Multiplies the fitted pull of neighbors' events.")
    group_pull: float = parameter(1.0, 0.0, 10.0, "Multiplies the fitted pull of nearby groups.")
    shocks: float = parameter(1.0, 0.0, 3.0, "Multiplies the national and regional shocks.")
    model: EventModel | None = fitted()

    receives = (EVENT_RATE,)
    unit = "month"

    @property
    def reads(self) -> tuple[str, ...]:
        return ("presence",) if self.model is not None and self.model.uses_groups else ()

    @property
    def writes(self) -> tuple[Field, ...]:
        counts = ("events", "deaths") if self.model is None else self.model.last
        return (
            *(Field(name, count=True) for name in counts),
            Field("expected_events", follows=EVENT_RATE.name),
            Field("event_memory", hidden=True),
            Field("event_regions", hidden=True),
            Field("event_shock", hidden=True, per_district=False),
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
        return replace(self, model=EventModel.fit(panel, world))

    def start(self, step: Step) -> Arrays:
        model, replicates = self.learned, len(step.replicates)
        return {
            **model.last,
            "expected_events": model.last["events"],
            "event_memory": np.repeat(model.sources[OWN, :, None], replicates, axis=-1),
            "event_regions": _regional_noise(step.random, step.world),
            "event_shock": np.zeros((1, replicates)),
            "event_coefficients": model.draw(step.random),
        }

    def influence(self, step: Step) -> Arrays:
        state, weights = step.state, step.state["event_coefficients"]
        memory = absorbed(state["event_memory"], state["events"], self._season(step, -1))
        if step.number == 1:
            memory = np.maximum(memory + self.learned.restart, 0)
        sent = weights[NEARBY] * memory[QUARTER] + weights[NEARBY + 1] * memory[YEARS]
        shock = SHOCK_KEPT * state["event_shock"] + step.random.normal("shock", units=1)
        return {"memory": memory, "nearby": step.world.neighbor_sum(sent), "shock": shock}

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
            "event_memory": signals["memory"],
            "event_shock": signals["shock"],
        }

    def expected(self, step: Step, signals: Arrays) -> Array:
        """The step's mean events, before other rules' factors and the ceiling.

        ``signals`` are those of :meth:`influence`. The shape is (district, replicate).
        """
        country = self._country(step, signals) * self.rate
        return self._sum(step, signals, country) * self._region(step, np.log(self._season(step)))

    def reasons(self, step: Step, signals: Arrays) -> Arrays:
        """:meth:`expected` in five parts that add up to it.

        Each term counts as it stands. What the factors add or take away is shared among them in
        proportion to their logarithms. The region's trend is divided between the district and its
        neighbors, and the background counts with the national trend.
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
        total = region + country + season
        added = np.divide(np.expm1(total), total, out=np.ones(step.shape), where=total != 0)
        added *= own + neighbors + groups + background
        return {
            "own_history": own + added * (region - borrowed),
            "neighbors": neighbors + added * borrowed,
            "groups": groups,
            "season": added * season,
            "national_trend": background + added * country,
        }

    def basis(self) -> list[Basis]:
        model = self.learned
        terms = np.exp(model.coefficients[WEIGHTS]) * model.sources.sum(axis=1)
        own, neighbors, groups = (np.sum(terms[t]) / terms.sum() for t in (OWN, NEIGHBORS, GROUPS))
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
                f"{neighbors:.0%} with its neighbors' and {groups:.0%} with nearby groups. These "
                "are associations. Each replicate draws its own coefficients.",
            ),
            Basis("observed" if model.deaths is None else "fitted", "Deaths", deaths),
            Basis(
                "assumed",
                "The long run of events",
                "Recent trends fade within about a year, growth then levels off, and no district "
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
        """The regional factor, shape (district, replicate): a fading trend, and drift from it.

        ``start`` is added to each district's logarithm.
        """
        drift, noise = self.shocks * regional_drift(step.number), step.state["event_regions"]
        logs = log_regions(start, self._slopes(step)[_REGION], self.learned.trends, drift, noise)
        return np.exp(logs, out=logs)

    def _country(self, step: Step, signals: Arrays) -> Array:
        """The national factor, shape (replicate,): a fading trend, shocks, and growth's end."""
        model, coefficients = self.learned, step.state["event_coefficients"]
        trend = ordered_sum(self._slopes(step)[_COUNTRY] * model.trends[_COUNTRY, :1])
        size, shock = self.shocks * model.shock, signals["shock"][0]
        log = log_national_factor(step.number, trend, coefficients[-1], shock, size)
        return coefficients[LEVEL] * np.exp(log)


def _regional_noise(random: Random, world: World) -> Array:
    """Values of mean 0 and variance 1, shape (district, replicate), that neighbors partly share."""
    borders = replace(world.layer(), weight=np.ones(len(world.layer().weight)))
    noise = (random.uniform("regions") - 0.5) * 12**0.5
    return (noise + borders.sum(noise)) / np.sqrt(1 + borders.degree)[:, None]

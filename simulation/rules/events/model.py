"""What the event process keeps of a history."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array, frozen, ordered_sum
from marchland.simulation.errors import MarchlandError
from marchland.simulation.kernels.streams import Random
from marchland.simulation.panel import Panel
from marchland.simulation.rules.events.course import TAIL, Course
from marchland.simulation.rules.events.covariates import Covariate, fit_with_covariates
from marchland.simulation.rules.events.deaths import DeathsPerEvent
from marchland.simulation.rules.events.drivers import MONTHS_FITTED, MONTHS_READ, Drivers
from marchland.simulation.rules.events.equations import (
    BACKGROUND,
    BURSTINESS,
    CLUSTERING,
    DISPERSION,
    GROUPS,
    LEVEL,
    OWN,
    TRENDS,
    WEIGHTS,
    YEAR,
)
from marchland.simulation.rules.events.fit import PRIOR, Cases, fit_shock
from marchland.simulation.rules.events.kernels import absorbed
from marchland.simulation.rules.events.situation import FLOORS, USUAL_DEATHS, Conflicts, situation
from marchland.simulation.world import World

CEILING_TIMES_RECORD, CEILING_MARGIN = 3.0, 10.0


@dataclass(frozen=True, kw_only=True, eq=False)
class EventModel:
    """All that the simulation needs of the history. Arrays end in the district axis.

    Attributes
    ----------
    coefficients, root
        The posterior's mode, in the order of ``PRIOR``, and its covariance's Cholesky factor.
    sources, trends, borrowed, season
        The last month's :class:`Drivers`.
    last
        The last month's ``events`` and ``deaths``, shape (district, 1).
    restart
        What makes the first step's memories those of the history, shape (memory, district, 1).
    bursts
        Each district's factor on the dispersion.
    course
        How such violence usually fades or escalates.
    conflict
        The number of each district's main conflict.
    covariates
        The user's own drivers.
    share_of_links
        One over the weight of each district's borders, so that cutting one only takes away.
    kept
        The share of the country's recent events that the damping of bursts leaves.
    shock
        The standard deviation of a month's shock to the national log rate.
    ceiling
        The highest mean of any district-month.
    deaths
        None if the history gives none.
    months
        How many of the latest months were fitted.
    """

    coefficients: Array
    root: Array
    sources: Array
    trends: Array
    borrowed: Array
    season: Array
    last: dict[str, Array]
    restart: Array
    bursts: Array
    course: Course
    conflict: Array
    covariates: tuple[Covariate, ...]
    share_of_links: Array
    kept: float
    shock: float
    ceiling: float
    deaths: DeathsPerEvent | None
    uses_groups: bool
    months: int

    @classmethod
    def fit(cls, panel: Panel, world: World, covariates: Sequence[str] = ()) -> Self:
        """Fit a monthly history, with some of its series as covariates."""
        if panel.calendar.unit != "month":
            raise MarchlandError(
                f"The event process is fitted to months, not {panel.calendar.unit}s. "
                'Count the history with step = "month".'
            )
        if np.isnan(panel.series["events"][-MONTHS_READ:]).all():
            raise MarchlandError(
                "The history covers no whole month, so the event process cannot be fitted. "
                "Give more data or a later origin."
            )
        drivers = Drivers.of(panel, world)
        cases, conflicts = Cases.of(drivers), Conflicts.of(panel)
        coefficients, covariance, found = fit_with_covariates(covariates, panel, cases)
        sources, kept = drivers.sources[..., -1].copy(), drivers.kept[:, -1]
        per_event, memory = DeathsPerEvent.fit(panel, world), frozen(sources[OWN, :, None].copy())
        bursts, shock = kept ** -coefficients[BURSTINESS], fit_shock(drivers)
        toll = np.full(len(world), USUAL_DEATHS) if per_event is None else per_event.mean
        course = Course.of(
            {
                **situation(panel, world, drivers, conflicts),
                **_as_fitted(coefficients, drivers, bursts, toll, shock),
            }
        )
        # Where the last month is missing, a run starts from a usual one.
        last = {"events": _known(drivers.events[:, -1], sources[YEAR])}
        if per_event is not None:
            per_event = per_event.thinned(course.outputs[TAIL])
            deaths = panel.series.get("deaths", np.zeros((1, len(world))) * np.nan)[-1]
            last["deaths"] = _known(deaths, last["events"][:, 0] * per_event.mean)
        links = world.neighbor_sum(np.ones((len(world), 1)))
        return cls(
            coefficients=coefficients,
            root=np.linalg.cholesky(covariance),
            sources=sources,
            trends=drivers.trends[..., -1].copy(),
            borrowed=drivers.borrowed,
            season=drivers.season,
            last=last,
            restart=memory - absorbed(memory, last["events"], drivers.season[drivers.months[-1]]),
            bursts=bursts,
            course=course,
            conflict=conflicts.main(world),
            covariates=found,
            share_of_links=1 / np.where(links > 0, links, 1)[:, 0],
            kept=float(np.average(kept, weights=sources[YEAR] / kept + 1e-9)),
            shock=shock,
            ceiling=CEILING_TIMES_RECORD * np.nanmax(panel.series["events"]) + CEILING_MARGIN,
            deaths=per_event,
            uses_groups="presence" in panel.series,
            months=min(len(panel), MONTHS_FITTED),
        )

    @property
    def rate(self) -> Array:
        """Each district's base rate at the end of the history, before any trend or season."""
        return _rate(self.coefficients, self.sources)

    def borrowed_shifts(self, month: int, world: World) -> tuple[Array, Array]:
        """The parts of the course's shift that are due to trends nearby, and to the country's."""
        whole, local, own = (each.shift(month) for each in (self.course, *self._steadied))
        return (local - own) * (world.layer().degree > 0), whole - local

    @cached_property
    def _steadied(self) -> tuple[Course, Course]:
        local = self.course.without_trends("country")
        return local, local.without_trends("near", "region", "conflict")

    def draw(self, random: Random) -> Array:
        """Coefficients for each replicate, shape (coefficient + 1, replicate).

        The weights and the level come out as factors whose means are the fitted ones. The added
        row is the log factor that would hold the country at its present rate of events, or zero
        if that rate is falling anyway.
        """
        normal = random.normal("coefficients", units=len(PRIOR))
        drawn = self.coefficients[:, None] + ordered_sum(self.root.T[:, :, None] * normal[:, None])
        logs = slice(0, LEVEL + 1)
        drawn[logs] = np.exp(drawn[logs] - np.sum(self.root**2, axis=1)[logs, None] / 2)
        # Events beget this many events in a steady state, directly or through the background.
        reach = np.ones((WEIGHTS.stop, 1))
        reach[GROUPS] = self.sources[GROUPS].mean() / self.sources[BACKGROUND].mean()
        offspring = self.kept * drawn[LEVEL] * ordered_sum(reach * drawn[WEIGHTS])
        return np.vstack([drawn, -np.log(np.maximum(offspring, 1))])


def _rate(coefficients: Array, sources: Array) -> Array:
    return np.exp(coefficients[WEIGHTS] + coefficients[LEVEL]) @ sources


def _as_fitted(
    coefficients: Array, drivers: Drivers, bursts: Array, toll: Array, shock: float
) -> dict[str, Array]:
    """The part of each district's situation that the history's own fit gives, as logarithms."""
    sources, floor = drivers.sources[..., -1], FLOORS["events"]
    rate = _rate(coefficients, sources)
    trends = coefficients[TRENDS, None] * drivers.trends[..., -1]
    logs = {
        "own rate": np.log((rate + floor) / (sources[YEAR] + floor)),
        "own bursts": np.log(bursts),
        "own toll": np.log1p(toll),
        "own steady": coefficients[DISPERSION],
        "own clustered": coefficients[CLUSTERING],
        "region trend": trends[:2].sum(axis=0),
        "country trend": trends[2:].sum(axis=0),
        "country shock": np.log(shock),
    }
    return {f"{name} fitted": np.broadcast_to(each, len(rate)) for name, each in logs.items()}


def _known(values: Array, otherwise: Array) -> Array:
    return frozen(np.where(np.isnan(values), np.round(otherwise), values)[:, None])

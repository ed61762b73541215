"""A fitted event process: its coefficients, and where the history left each district."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array, frozen, ordered_sum
from marchland.simulation.errors import MarchlandError
from marchland.simulation.kernels.streams import Random
from marchland.simulation.panel import Panel
from marchland.simulation.rules.events.deaths import Tolls
from marchland.simulation.rules.events.drivers import MONTHS_FITTED, MONTHS_READ, Drivers
from marchland.simulation.rules.events.fit import (
    BACKGROUND,
    BURSTINESS,
    GROUPS,
    LEVEL,
    OWN,
    PRIOR,
    WEIGHTS,
    Cases,
    fit_coefficients,
    fit_shock,
)
from marchland.simulation.rules.events.memory import YEAR, absorbed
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
    share_of_links
        One over the weight of each district's borders, so that cutting one only takes away.
    kept
        The share of the country's recent events that the damping of bursts leaves.
    shock
        The standard deviation of a month's shock to the national log rate.
    ceiling
        The highest mean of any district-month.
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
    share_of_links: Array
    kept: float
    shock: float
    ceiling: float
    tolls: Tolls | None
    uses_groups: bool
    months: int

    @classmethod
    def fit(cls, panel: Panel, world: World) -> Self:
        """Fit a monthly history."""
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
        coefficients, covariance = fit_coefficients(Cases.of(drivers))
        sources, kept = drivers.sources[..., -1].copy(), drivers.kept[:, -1]
        tolls, memory = Tolls.fit(panel, world), frozen(sources[OWN, :, None].copy())
        # Where the last month is missing, a run starts from a usual one.
        last = {"events": _known(drivers.events[:, -1], sources[YEAR])}
        if tolls is not None:
            deaths = panel.series.get("deaths", np.zeros((1, len(world))) * np.nan)[-1]
            last["deaths"] = _known(deaths, last["events"][:, 0] * tolls.mean)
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
            bursts=kept ** -coefficients[BURSTINESS],
            share_of_links=1 / np.where(links > 0, links, 1)[:, 0],
            kept=float(np.average(kept, weights=sources[YEAR] / kept + 1e-9)),
            shock=fit_shock(drivers),
            ceiling=CEILING_TIMES_RECORD * np.nanmax(panel.series["events"]) + CEILING_MARGIN,
            tolls=tolls,
            uses_groups="presence" in panel.series,
            months=min(len(panel), MONTHS_FITTED),
        )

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


def regional_noise(random: Random, world: World) -> Array:
    """Values of mean 0 and variance 1, shape (district, replicate), that neighbors partly share."""
    borders = replace(world.layer(), weight=np.ones(len(world.layer().weight)))
    noise = (random.uniform("regions") - 0.5) * 12**0.5
    return (noise + borders.sum(noise)) / np.sqrt(1 + borders.degree)[:, None]


def _known(values: Array, otherwise: Array) -> Array:
    return frozen(np.where(np.isnan(values), np.round(otherwise), values)[:, None])

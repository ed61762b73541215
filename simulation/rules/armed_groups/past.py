"""All that the rule learns from a history."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.distance import unit_vectors
from marchland.simulation.errors import MarchlandError
from marchland.simulation.memories import Memories
from marchland.simulation.panel import Panel
from marchland.simulation.rules.armed_groups.chronicle import Chronicle, counted_events
from marchland.simulation.rules.armed_groups.encounters import Encounters, Projector
from marchland.simulation.rules.armed_groups.fit import Fit, Objective, best_delta
from marchland.simulation.rules.armed_groups.ground import Ground
from marchland.simulation.rules.armed_groups.onsets import Onsets
from marchland.simulation.rules.armed_groups.projection import unwrapped
from marchland.simulation.rules.armed_groups.roster import (
    GOVERNMENT,
    GROUP,
    PAIR_MASK,
    Roster,
    sides_of,
)
from marchland.simulation.rules.armed_groups.sides import Sides
from marchland.simulation.rules.armed_groups.tracks import DAYS_PER_MONTH, Tracks
from marchland.simulation.world import World

Model = Literal["four_parameter", "one_parameter", "extended"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Past:
    """The fitted state of ``ArmedGroups``.

    Attributes
    ----------
    fit, delta
        The projection, and the weight of events' deaths in it.
    moving
        Which of the roster's actors have a position, and last nobody.
    actors, active
        The actor of each row of ``tracks``, and the rows that are on the map in the last period or
        the next.
    outlook
        The tracks' histories, as seen from the first period after the data.
    latest
        The columns of the last period's events.
    """

    world: World
    chronicle: Chronicle
    fit: Fit
    delta: float
    ground: Ground
    moving: Array
    tracks: Tracks
    actors: Array
    active: Array
    outlook: Projector
    onsets: Onsets
    latest: Arrays
    _sides: dict[Memories, Sides] = field(default_factory=dict, repr=False)

    @property
    def roster(self) -> Roster:
        """Who can be a side."""
        return self.chronicle.roster

    @property
    def days_per_step(self) -> float:
        """The length of a step."""
        return self.chronicle.months_per_step * DAYS_PER_MONTH

    @property
    def centers(self) -> Array:
        """The districts' latitudes and longitudes, shape (2, district)."""
        return np.asarray(self.world.centers).T

    @cached_property
    def track(self) -> Array:
        """Each actor's row of ``tracks``, or -1."""
        rows = np.full(len(self.moving), -1)
        rows[self.actors] = np.arange(len(self.actors))
        return rows

    @cached_property
    def pairs(self) -> Array:
        """The pairs that have fought."""
        return np.unique(self.chronicle.pair)

    def deadliness(self, pairs: Array) -> Array:
        """How deadly pairs' events are, in whole percent of others in the same district."""
        known, percent = self._deadliness
        row = np.searchsorted(known, pairs)
        return np.where(known[row] == pairs, percent[row], 100)

    @cached_property
    def _deadliness(self) -> tuple[Array, Array]:
        percent = np.maximum(np.round(100 * self.chronicle.deadliness()), 1)
        return np.append(self.pairs, PAIR_MASK), np.append(percent, 100)

    @cached_property
    def ties(self) -> tuple[Array, Array]:
        """``start, opponent``: an actor has fought opponent[start[actor]:start[actor + 1]]."""
        sides = sides_of(self.pairs)
        sides = sides[:, (self.roster.roles[sides] <= GROUP).all(axis=0) & (sides[0] != sides[1])]
        actor, opponent = np.hstack([sides, sides[::-1]])
        order = np.argsort(actor, kind="stable")
        return np.searchsorted(actor[order], np.arange(len(self.moving))), opponent[order]

    def sides(self, memories: Memories) -> Sides:
        """The history's events as these memories hold them."""
        if memories not in self._sides:
            self._sides[memories] = Sides.fit(self.chronicle, self.world, memories)
        return self._sides[memories]

    def presence(self, periods: slice, roaming: float = 1.0) -> Array:
        """Presence in periods of the history, shape (district, period)."""
        tracks = self.tracks
        vectors = unit_vectors(tracks.position[..., periods])
        return self.ground.presence(
            vectors, tracks.activity[:, periods], roaming * tracks.reach_km[:, periods]
        )


def study_past(
    panel: Panel,
    world: World,
    *,
    model: Model,
    delta: float | None,
    governments: bool,
    dormant_after: int,
) -> Past:
    """Fit the projection to a history, period by period, and follow the groups through it."""
    log, period = counted_events(panel)
    if world.centers is None or not np.isfinite(world.centers).all():
        raise MarchlandError(
            "armed_groups needs to know where the districts are. Give a boundary file or each "
            "district's latitude and longitude in [districts], or remove the rule."
        )
    chronicle = Chronicle.of(panel, dormant_after)
    # An event that was placed by its district's name stands at the district's center.
    points = np.stack([log.latitude, log.longitude])
    points = np.where(np.isfinite(points).all(axis=0), points, world.centers[log.district].T)
    points[:, period < 0] = np.nan
    everywhere = np.concatenate([points[:, period >= 0], world.centers.T], axis=1)
    everywhere[1] = unwrapped(everywhere[1])
    points[:, period >= 0], centers = np.split(everywhere, [-len(world)], axis=1)
    ground = Ground.survey(centers, points[:, period >= 0], log.district[period >= 0])

    placed = replace(log, latitude=points[0], longitude=points[1])
    encounters = Encounters.from_log(placed, period, chronicle.months_per_step * DAYS_PER_MONTH)
    moving = np.isin(chronicle.roster.roles, (GROUP, GOVERNMENT) if governments else GROUP)
    sides = np.where(moving[encounters.sides], encounters.sides, -1)
    if delta is None:
        delta = best_delta(encounters, sides) if model == "extended" else 0.0
    encounters = replace(encounters, delta=delta)
    objective = Objective(encounters, sides=sides)
    fit = objective.fit_one()
    fit = fit if model == "one_parameter" else objective.fit_four(fit)
    fit = objective.fit_spread(fit) if model == "extended" else fit

    actors = np.intersect1d(np.flatnonzero(moving), encounters.sides)
    tracks = Tracks.follow(
        encounters,
        actors,
        fit.projection,
        ground=ground,
        calendar=panel.calendar,
        observed=chronicle.observed,
        silent=chronicle.silent[actors],
        dormant_after=dormant_after,
    )
    last = period == len(panel) - 1
    return Past(
        world=world,
        chronicle=chronicle,
        fit=fit,
        delta=delta,
        ground=ground,
        moving=moving,
        tracks=tracks,
        actors=actors,
        active=np.flatnonzero((tracks.district[:, -2:] >= 0).any(axis=1)),
        outlook=Projector(encounters, actors, np.full(len(actors), len(panel))),
        onsets=Onsets.fit(chronicle, tracks, actors),
        latest={
            "district": log.district[last].astype(np.int32),
            "pair": chronicle.roster.pairs(log.sides[last].T),
            "events": np.ones(last.sum()),
            "deaths": log.deaths[last].astype(float),
            "latitude": points[0, last],
            "longitude": points[1, last],
        },
    )

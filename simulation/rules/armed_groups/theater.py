"""The groups of a block of replicates and all that they remember, from one step to the next."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from marchland.simulation.agents.population import (
    BORN,
    DISTRICT,
    ID,
    LANE,
    ROSTER,
    Kind,
    Population,
    first_ids,
)
from marchland.simulation.arrays import Array, Arrays, frozen
from marchland.simulation.distance import unit_vectors
from marchland.simulation.interventions import Intervention
from marchland.simulation.rule import Step
from marchland.simulation.rules.armed_groups.past import Past
from marchland.simulation.rules.armed_groups.projection import Projection, wrapped
from marchland.simulation.rules.armed_groups.recall import EVENTS, Recall
from marchland.simulation.rules.armed_groups.roster import sides_of
from marchland.simulation.rules.armed_groups.sides import Sides
from marchland.simulation.rules.armed_groups.tracks import (
    ACTIVITY_HALF_LIFE_MONTHS,
    ACTIVITY_PER_ENCOUNTER,
    PRIOR_REACH_KM,
)
from marchland.simulation.rules.armed_groups.trail import Trail


@dataclass(frozen=True, kw_only=True, eq=False)
class Theater:
    """The state of ``ArmedGroups``. Each method gives a new one.

    Attributes
    ----------
    groups
        The agents. Beside ``activity`` their columns are ``latitude``, ``longitude``, the step's
        ``events`` and ``deaths``, ``pace`` (recent events a month), ``reach_km``, ``silence`` in
        months, the district that the rule last ``placed`` each in, and a ``base`` or -1.
    events
        The last step's events.
    entered
        The actors that have been among the groups, shape (replicate, actor). One that has since
        been removed fights no more.
    founded
        How many new groups each replicate has named.
    done
        For each split and merger, the replicates in which it has taken place.
    """

    past: Past = field(repr=False)
    groups: Population
    events: Population
    recall: Recall
    trail: Trail
    entered: Array
    founded: Array
    done: Mapping[Intervention, Array]

    @classmethod
    def at_start(cls, past: Past, sides: Sides, kind: Kind, shape: tuple[int, int]) -> Self:
        """The history's last period, as step 0."""
        lanes, tracks = np.arange(shape[1], dtype=np.int32), past.tracks
        latest = {name: np.tile(values, len(lanes)) for name, values in past.latest.items()}
        latest[LANE] = np.repeat(lanes, len(past.latest["pair"]))
        lane, track = np.repeat(lanes, len(past.active)), np.tile(past.active, len(lanes))
        entered = np.zeros((len(lanes), len(past.moving)), bool)
        entered[:, past.actors[past.active]] = True
        groups = Population(kind, shape, _columns(past, kind, lane, past.actors[track], 0))
        start = cls(
            past=past,
            groups=groups,
            events=Population(EVENTS, shape, {**latest, ID: np.arange(len(latest[LANE]))}),
            recall=Recall.at_start(sides, len(lanes)),
            trail=Trail.empty(),
            entered=entered,
            founded=np.zeros(len(lanes), int),
            done={},
        )
        start = start.at(tracks.position[:, track, -2], tracks.district[track, -2])
        events, deaths = start._sums(start.events)[:2]
        return start.changed(events=events, deaths=deaths)

    @cached_property
    def rows(self) -> Array:
        """Each actor's row among the groups, or -1, shape (replicate, actor)."""
        rows = np.full(self.entered.shape, -1, np.int32)
        rows[self.groups[LANE], self.groups[ROSTER]] = np.arange(len(self.groups))
        return rows

    @property
    def position(self) -> Array:
        """The groups' latitudes and longitudes, shape (2, group)."""
        return np.array([self.groups["latitude"], self.groups["longitude"]])

    def sides(self, events: Population) -> Array:
        """The rows of events' sides among the groups, or -1, shape (2, event)."""
        return self.rows[events[LANE], sides_of(events["pair"])]

    def _sums(self, events: Population) -> Array:
        """Each group's events, deaths, credit, and sums of its events' coordinates, (5, group)."""
        sides, count = self.sides(events), events["events"]
        sides[1, sides[0] == sides[1]] = -1
        group, event = sides[sides >= 0], np.nonzero(sides >= 0)[1]
        # An event between two groups is credited half to each.
        credit = np.where((sides >= 0).all(axis=0), count / 2, count)
        points = count * events["latitude"], count * events["longitude"]
        columns = count, events["deaths"], credit, *points
        return np.array(
            [np.bincount(group, each[event], len(self.groups)) for each in columns], float
        )

    def changed(self, **columns: Array) -> Self:
        """With some of the groups' columns replaced."""
        return self.but(groups=self.groups.changed(**columns))

    def but(self, **parts: Any) -> Self:
        """With other parts, among which the groups keep their rows."""
        new = copy(self)
        vars(new).update(parts)
        return new

    def at(self, position: Array, district: Array, **columns: Array) -> Self:
        """With the groups at these positions (2, group), in these districts."""
        latitude, longitude = position
        return self.changed(
            latitude=latitude, longitude=longitude, district=district, placed=district, **columns
        )

    def admitting(self, lane: Array, actor: Array, number: int) -> Self:
        """With those of these actors that can move and have never been among the groups."""
        fresh = self.past.moving[actor] & ~self.entered[lane, actor]
        if not fresh.any():
            return self
        size = np.int64(len(self.past.moving))
        lane, actor = np.divmod(np.unique(lane[fresh] * size + actor[fresh]), size)
        entered = self.entered.copy()
        entered[lane, actor] = True
        columns = _columns(self.past, self.groups.kind, lane, actor, number)
        return replace(self, groups=self.groups.joined(columns), entered=entered)

    def projected(self, number: int, projection: Projection) -> Self:
        """With each group where its earlier events put it, unless it is dormant or has a base."""
        groups, past = self.groups, self.past
        by_hand = groups[DISTRICT] != groups["placed"]
        base = np.where(by_hand, groups[DISTRICT], groups["base"])
        position = wrapped(self.trail.project(groups, self.rows, number, past, projection))
        position = np.where(np.isnan(position), self.position, position)
        silence = np.where(by_hand, 0.0, groups["silence"])
        position[:, silence >= past.chronicle.dormant_after] = np.nan
        located = self.at(
            position, past.ground.districts(unit_vectors(position)), base=base, silence=silence
        )
        return located.stationed(np.where(np.isnan(position[0]), -1, base))

    def stationed(self, district: Array) -> Self:
        """With each group that is given a district, and not -1, at its center."""
        if not (moved := district >= 0).any():
            return self
        position = np.where(moved, self.past.centers[:, district], self.position)
        return self.at(position, np.where(moved, district, self.groups[DISTRICT]))

    def dormant(self) -> Array:
        """Which actors are dormant groups, shape (replicate, actor)."""
        chronicle, groups = self.past.chronicle, self.groups
        dormant = chronicle.dormant(-1) & ~self.entered
        dormant[groups[LANE], groups[ROSTER]] = groups["silence"] >= chronicle.dormant_after
        return dormant

    def presence(self, roaming: float) -> Array:
        """The groups' presence, shape (district, replicate)."""
        groups = self.groups
        lane = groups[LANE]
        slot = np.arange(len(groups)) - np.searchsorted(lane, lane)
        table = np.full((5, slot.max(initial=-1) + 1, groups.shape[1]), np.nan)
        table[:, slot, lane] = [*unit_vectors(self.position), groups["pace"], groups["reach_km"]]
        return self.past.ground.presence(table[:3], table[3], roaming * table[4])

    def after(self, step: Step, events: Population, remembered: Population) -> Self:
        """With a step's events taken in. A group that arrives stands at the mean of its own."""
        past, lanes = self.past, np.concatenate([events[LANE], events[LANE]])
        new = self.admitting(lanes, sides_of(events["pair"]).ravel(), step.number).but(
            events=events,
            recall=self.recall.after(remembered),
            trail=self.trail.after(events, step.number, past.delta),
        )
        groups, months = new.groups, past.chronicle.months_per_step
        count, deaths, credit, *located = new._sums(events)
        position, district = new.position, groups[DISTRICT].copy()
        if len(arriving := np.flatnonzero((count > 0) & (district < 0))):
            position[:, arriving] = wrapped(np.array(located)[:, arriving] / count[arriving])
            district[arriving] = past.ground.districts(unit_vectors(position[:, arriving]))
        pace = groups["pace"] * 0.5 ** (months / ACTIVITY_HALF_LIFE_MONTHS)
        return new.at(
            position,
            district,
            events=count,
            deaths=deaths,
            pace=pace + credit * ACTIVITY_PER_ENCOUNTER,
            silence=np.where(count > 0, 0.0, (groups["silence"] + months).round(6)),
        )


def _columns(past: Past, kind: Kind, lane: Array, actor: Array, number: int) -> Arrays:
    """Groups that are still off the map, as the history left them or else with no past."""
    tracks, track, size = past.tracks, past.track[actor], len(actor)
    months = max(number - 1, 0) * past.chronicle.months_per_step

    def last(values: Array, otherwise: float) -> Array:
        return np.concatenate([values[:, -1], [otherwise]])[track]

    columns = {
        ID: first_ids(kind, 1) + actor,
        LANE: lane.astype(np.int32),
        ROSTER: actor.astype(np.int64),
        BORN: np.full(size, number, np.int32),
        **{name: np.full(size, -1, np.int32) for name in (DISTRICT, "placed", "base")},
        **{name: np.full(size, np.nan) for name in ("latitude", "longitude")},
        **{name: np.zeros(size) for name in ("events", "deaths")},
        "activity": np.ones(size),
        "pace": last(tracks.activity, 0.0) * 0.5 ** (months / ACTIVITY_HALF_LIFE_MONTHS),
        "reach_km": last(tracks.reach_km, PRIOR_REACH_KM),
        "silence": last(tracks.silent_months[:, -1:] + months, 0.0),
    }
    return {name: frozen(values) for name, values in columns.items()}

"""Giving a step's events their sides, places and deaths."""

import numpy as np

from marchland.simulation.agents.population import DISTRICT, LANE, ROSTER, Population
from marchland.simulation.arrays import Array
from marchland.simulation.distance import unit_vectors
from marchland.simulation.interventions import rounded_at_random
from marchland.simulation.rule import Step
from marchland.simulation.rules.armed_groups.past import Past
from marchland.simulation.rules.armed_groups.recall import portion
from marchland.simulation.rules.armed_groups.roster import (
    GROUP,
    NEW_GROUPS,
    PAIR_BITS,
    sides_of,
)
from marchland.simulation.rules.armed_groups.theater import Theater


def drawn(theater: Theater, step: Step, counts: Array) -> tuple[Theater, Population]:
    """(District, replicate) events with their sides as fitted, before any change of activity."""
    events = theater.recall.draw(np.broadcast_to(counts, step.shape), step, theater.dormant())
    theater, events = _with_debuts(theater, step, events)
    return theater, _with_first_clashes(theater, step, events)


def _with_debuts(theater: Theater, step: Step, events: Population) -> tuple[Theater, Population]:
    """A new group takes the place of a group in each event marked ``debut``, or of both sides."""
    roster, rows = theater.past.roster, np.flatnonzero(events["debut"])
    if not len(rows):
        return theater, events
    debuts = events.select(rows)
    lane, sides = debuts[LANE], sides_of(debuts["pair"])
    either = debuts.uniform(step.random, "debut side") < 0.5
    groups = roster.roles[sides] == GROUP
    # Where a government fought no group, the new one becomes its opponent.
    second = np.where(groups.all(axis=0), either, ~groups[0])
    both = debuts.uniform(step.random, "debut pair") < theater.recall.sides.together
    event, side = np.nonzero(np.column_stack([~second | both, second | both]))
    nth = theater.founded[lane[event]] + np.arange(len(event))
    nth -= np.searchsorted(lane[event], lane[event])
    sides[side, event] = np.where(nth < NEW_GROUPS, roster.first_new + nth, sides[side, event])
    founded = theater.founded + np.bincount(lane[event], minlength=len(theater.founded))
    return theater.but(founded=founded), _with_pairs(events, rows, roster.pairs(sides))


def _with_first_clashes(theater: Theater, step: Step, events: Population) -> Population:
    """A group that starts on a new opponent does so in its event that lies nearest to that one."""
    groups, past, sides = theater.groups, theater.past, theater.sides(events)
    vectors, lane = unit_vectors(theater.position), groups[LANE]
    busy = np.flatnonzero(np.bincount(sides.ravel() + 1, minlength=len(groups) + 1)[1:])
    busy = busy[groups[DISTRICT][busy] >= 0]
    other = past.onsets.opponents(busy, lane, vectors, groups.uniform(step.random, "first clash"))
    busy, other = busy[other >= 0], other[other >= 0]
    pairs = past.roster.pairs(groups[ROSTER][np.array([busy, other])])
    keys = lane[busy].astype(np.int64) << PAIR_BITS | pairs
    fresh = ~_among(pairs, past.pairs)
    if fresh.any():
        fresh &= ~_among(keys, np.sort(theater.trail.keys))
    if not fresh.any():
        return events
    onset = np.full(len(groups) + 1, -1)
    onset[busy[fresh]] = np.flatnonzero(fresh)
    side, event = np.nonzero(onset[sides] >= 0)
    onset = onset[sides[side, event]]
    apart = past.ground.centers[:, events[DISTRICT][event]] - vectors[:, other[onset]]
    order = np.lexsort((apart[0] ** 2 + apart[1] ** 2 + apart[2] ** 2, onset))
    chosen = order[np.unique(onset[order], return_index=True)[1]]
    return _with_pairs(events, event[chosen], pairs[onset[chosen]])


def _among(values: Array, rising: Array) -> Array:
    return rising.searchsorted(values, "right") > rising.searchsorted(values, "left")


def _with_pairs(events: Population, rows: Array, pairs: Array) -> Population:
    changed = events["pair"].copy()
    changed[rows] = pairs
    return events.changed(pair=changed)


def dealt(step: Step, events: Population, totals: Array, weights: Array | float = 1.0) -> Array:
    """Share (district, replicate) totals among the rows, by their weighted events.

    The weights are whole numbers, so that their sums are exact whichever replicates run together.
    """
    cell = events[LANE].astype(np.int64) * events.shape[0] + events[DISTRICT]
    order = np.argsort(cell, kind="stable")
    passed = np.append(0, np.cumsum((np.ceil(events["events"]) * weights)[order]))
    edges = np.flatnonzero(np.diff(cell[order], prepend=-1, append=-1))
    first, end = (np.repeat(each, np.diff(edges)) for each in (edges[:-1], edges[1:]))
    start, stop, whole = (each - passed[first] for each in (passed[:-1], passed[1:], passed[end]))
    luck = step.random.by_id("deal", events[DISTRICT].astype(np.int64), events[LANE])[order]
    shares = np.empty(len(events))
    shares[order] = portion(events.at(totals)[order], start, stop, whole, luck)
    return shares


def rescaled(past: Past, step: Step, deaths: Array, before: Population, after: Population) -> Array:
    """Districts' deaths, given that groups have turned the events ``before`` into those after."""
    with np.errstate(invalid="ignore"):
        usual, now = (
            each.total(each["events"] * past.deadliness(each["pair"])) / each.total(each["events"])
            for each in (before, after)
        )
    ratio = np.nan_to_num(now / usual, nan=1.0)
    changed = rounded_at_random(deaths * ratio, step.random.uniform("deaths"))
    return np.where(ratio == 1, deaths, changed)


def sited(theater: Theater, step: Step, events: Population, deaths: Array | None) -> Population:
    """Events, each at a past site of its district and with its part of the district's deaths."""
    ground, district = theater.past.ground, events[DISTRICT]
    deadliness = theater.past.deadliness(events["pair"])
    choices = np.diff(ground.first_site)[district]
    site = ground.first_site[district] + (choices * events.uniform(step.random, "site")).astype(int)
    return events.changed(
        latitude=ground.sites[0, site],
        longitude=ground.sites[1, site],
        deaths=np.nan if deaths is None else dealt(step, events, deaths, deadliness),
    )

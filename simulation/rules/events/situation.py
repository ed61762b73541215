"""A district's situation at the end of a history: the numbers that its course is learned from."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.panel import Panel
from marchland.simulation.rules.events.drivers import HALF_OF_MOVES, STAYING, Drivers, walked
from marchland.simulation.rules.events.equations import HALF_LIVES, YEAR
from marchland.simulation.world import World

USUAL_DEATHS = 4.0  # For each event whose deaths are unknown.
# Added to monthly rates before they are compared, so that a few events make no trend.
FLOORS = {"events": 0.03, "struck": 0.03, "harm": 0.05, "deaths": 0.3}
WIDER_FLOOR, CONFLICT_FLOOR = 0.3, 0.3
SPANS = ("month", "quarter", "year")
MOST_CONFLICTS = 64
HALF_YEARS, HALF_YEAR_KEPT = 8, 0.75
USUAL_SWING = 0.2


@dataclass(frozen=True, eq=False)
class Conflicts:
    """The most active pairs of sides. A history that names no sides has none.

    Attributes
    ----------
    memories
        Fading means of their events, shape (conflict, district, half-life).
    """

    memories: Array

    @classmethod
    def of(cls, panel: Panel, drivers: Drivers) -> Self:
        """Count the events of observed months only."""
        known, weights = np.isfinite(drivers.events), _weights(drivers.events)
        if (log := panel.log) is None:
            return cls(np.zeros((0, len(known), len(HALF_LIVES))))
        month = panel.calendar.steps_of(log.day) - (len(panel) - len(weights))
        used = np.flatnonzero((month >= 0) & (month < len(weights)) & (log.sides >= 0).any(axis=1))
        used = used[known[log.district[used], month[used]]]
        district = log.district[used]
        parts = weights[month[used]] / (known @ weights)[district]
        codes = np.sort(log.sides[used], axis=1) @ [len(log.actors) + 1, 1]
        pair = np.unique(codes, return_inverse=True)[1]
        rank = np.argsort(np.argsort(-np.bincount(pair, parts[:, YEAR]), kind="stable"))
        memories = np.zeros((min(len(rank), MOST_CONFLICTS), len(known), len(HALF_LIVES)))
        kept = rank[pair] < MOST_CONFLICTS
        np.add.at(memories, (rank[pair][kept], district[kept]), parts[kept])
        return cls(memories)

    def main(self, world: World) -> Array:
        """The number of the conflict that weighs most in and around each district, or else 0."""
        if not len(self.memories):
            return np.zeros(len(world), dtype=int)
        year = self.memories[..., YEAR].T
        return np.argmax(walked(year, world, HALF_OF_MOVES) + STAYING * year, axis=1)


def situation(panel: Panel, world: World, drivers: Drivers, conflicts: Conflicts) -> Arrays:
    """Named logarithms of levels and trends, each of shape (district,).

    A name has three words: where (``own``, ``near``, ``region``, ``conflict`` or ``country``),
    what (``events``, months ``struck`` by any, ``deaths``, or ``harm``, which is the logarithm of
    a month's deaths) and how (see :func:`_shape`). Missing months are passed over.
    """
    events = drivers.events
    deaths = np.asarray(panel.series.get("deaths", np.nan * panel.series["events"]))
    deaths = deaths[-events.shape[1] :].T
    deaths = np.where(np.isnan(deaths + events), USUAL_DEATHS * events, deaths)
    season = drivers.season[drivers.months].T
    series = events / season, np.minimum(events, 1), np.log1p(deaths), deaths / season
    weights = _weights(events)
    found: dict[str, Array] = {}
    for (what, floor), values in zip(FLOORS.items(), series, strict=True):
        own = _means(values, weights)
        found |= _shape(f"own {what}", own + floor)
        if what != "deaths":
            found |= _shape(f"region {what}", _region(own, world) + WIDER_FLOOR * floor)
        if what in ("events", "struck"):
            near = _or_own(world.neighbor_mean(own), own, world)
            found |= _shape(f"near {what}", near + WIDER_FLOOR * floor)
    found |= _conflict_trends(conflicts, found)
    found |= _swings(series[0], world)
    return {name: np.broadcast_to(values, len(world)) for name, values in found.items()}


def _weights(events: Array) -> Array:
    """Each month's weight in each memory, shape (month, half-life)."""
    return 0.5 ** (np.arange(events.shape[1])[::-1, None] / np.array(HALF_LIVES))


def _means(values: Array, weights: Array) -> Array:
    """Weighted means of the known months. A district that has none counts as an average one."""
    seen = np.isfinite(values) @ weights
    means = np.nan_to_num(values) @ weights / np.where(seen > 0, seen, 1)
    return np.where(seen > 0, means, means.sum(axis=0) / np.maximum((seen > 0).sum(axis=0), 1))


def _shape(name: str, memories: Array) -> Arrays:
    """The year's level, and the trends from quarter to month, year to quarter and years to year."""
    logs = np.log(memories).T
    trends = zip(SPANS, -np.diff(logs, axis=0), strict=True)
    return {f"{name} level": logs[YEAR], **{f"{name} {span}": trend for span, trend in trends}}


def _region(values: Array, world: World) -> Array:
    return _or_own(walked(values, world, 2 * HALF_OF_MOVES), values, world)


def _or_own(wider: Array, own: Array, world: World) -> Array:
    """An island is its own surroundings."""
    return np.where(world.layer().degree[:, None] > 0, wider, own)


def _conflict_trends(conflicts: Conflicts, found: Arrays) -> Arrays:
    """How the trends of a district's conflicts, wherever they are fought, differ from its region's.

    Each conflict counts by its share of the district's year.
    """
    trends = _shape("conflict", conflicts.memories.sum(axis=1) + CONFLICT_FLOOR)
    year = conflicts.memories[..., YEAR]
    share = year / (year.sum(axis=0) + FLOORS["events"])
    return {
        f"conflict events {span}": np.sum(
            share * (trends[f"conflict {span}"][:, None] - found[f"region events {span}"]), axis=0
        )
        for span in SPANS
    }


def _swings(events: Array, world: World) -> Arrays:
    """How far events have moved from one half-year to the next, by squared Hellinger distance."""
    age = np.arange(events.shape[1])[::-1, None] // 6
    blocks = 1.0 * (age == np.arange(min(age.max() + 1, HALF_YEARS)))
    own, weight = 6 * _means(events, blocks), HALF_YEAR_KEPT ** np.arange(blocks.shape[1] - 1)
    known = np.isfinite(events) @ blocks > 0
    weight = weight * (known[:, 1:] & known[:, :-1])
    swings = {}
    for where, sums in (
        ("own", own),
        ("region", 10 * _region(own, world)),
        ("country", own.sum(0)),
    ):
        moved = np.sum(weight * np.diff(np.sqrt(sums)) ** 2, axis=1)
        level = np.sum(weight * (sums[..., 1:] + sums[..., :-1]), axis=1)
        swings[f"{where} events swing"] = np.log((moved + 2 * USUAL_SWING) / (level + 2) + 0.01)
    return swings

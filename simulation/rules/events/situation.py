"""A district's situation at the end of a history: the numbers that its course is learned from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.panel import Panel
from marchland.simulation.rules.events.drivers import (
    HALF_OF_MOVES,
    MONTHS_FITTED,
    STAYING,
    Drivers,
    walked,
)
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
    """The events of the fitted months, by pair of sides. A history that names no sides has none.

    Attributes
    ----------
    events, district, month
        Each event's position in the log, its district, and its month among those fitted.
    conflict
        Its pair's number, from the most active of the last year down.
    parts
        What it adds to its district's memories, shape (event, half-life).
    """

    events: Array
    district: Array
    month: Array
    conflict: Array
    parts: Array

    @classmethod
    def of(cls, panel: Panel) -> Self:
        """Count the events of observed months only."""
        known = np.isfinite(panel.series["events"][-MONTHS_FITTED - 1 :].T)
        weights, none = fading_weights(known), np.zeros(0, dtype=int)
        if (log := panel.log) is None:
            return cls(none, none, none, none, weights[:0])
        month = panel.calendar.steps_of(log.day) - (len(panel) - len(weights))
        used = np.flatnonzero((month >= 0) & (month < len(weights)) & (log.sides >= 0).any(axis=1))
        used = used[known[log.district[used], month[used]]]
        district, month = log.district[used], month[used]
        parts = weights[month] / (known @ weights)[district]
        codes = np.sort(log.sides[used], axis=1) @ [len(log.actors) + 1, 1]
        pair = np.unique(codes, return_inverse=True)[1]
        rank = np.argsort(np.argsort(-np.bincount(pair, parts[:, YEAR]), kind="stable"))
        return cls(used, district, month, rank[pair], parts)

    def totals(self, values: Array | float = 1.0) -> Array:
        """Memories of a value of each event, wherever it was: shape (conflict, half-life)."""
        return np.column_stack([np.bincount(self.conflict, part * values) for part in self.parts.T])

    def yearly(self, world: World) -> Array:
        """The year's memory of the most active conflicts, shape (district, conflict)."""
        kept = self.conflict < MOST_CONFLICTS
        year = np.zeros((len(world), self.conflict[kept].max(initial=0) + 1))
        np.add.at(year, (self.district[kept], self.conflict[kept]), self.parts[kept, YEAR])
        return year

    def main(self, world: World) -> Array:
        """The number of the conflict that weighs most in and around each district, or else 0."""
        year = self.yearly(world)
        return np.argmax(walked(year, world, HALF_OF_MOVES) + STAYING * year, axis=1)


def situation(panel: Panel, world: World, drivers: Drivers, conflicts: Conflicts) -> Arrays:
    """Named logarithms of levels and trends, each of shape (district,).

    A name has three words: where (``own``, ``near``, ``region``, ``conflict`` or ``country``),
    what (``events``, months ``struck`` by any, ``deaths``, or ``harm``, which is the logarithm of
    a month's deaths) and how (see :func:`level_and_trends`). Missing months are passed over.
    """
    events = drivers.events
    deaths = guessed_deaths(panel, events.shape[1])
    season = drivers.season[drivers.months].T
    series = events / season, np.minimum(events, 1), np.log1p(deaths), deaths / season
    weights = fading_weights(events)
    found: dict[str, Array] = {}
    for (what, floor), values in zip(FLOORS.items(), series, strict=True):
        own = known_means(values, weights)
        found |= level_and_trends(f"own {what}", own + floor)
        if what != "deaths":
            found |= level_and_trends(f"region {what}", _region(own, world) + WIDER_FLOOR * floor)
        if what in ("events", "struck"):
            near = _or_own(world.neighbor_mean(own), own, world)
            found |= level_and_trends(f"near {what}", near + WIDER_FLOOR * floor)
    found |= _conflict_trends(conflicts, found, world)
    found |= _swings(series[0], world)
    return {name: np.broadcast_to(values, len(world)) for name, values in found.items()}


def guessed_deaths(panel: Panel, months: int) -> Array:
    """The last months' deaths, shape (district, month), or the usual number where unknown."""
    events = panel.series["events"][-months:].T
    deaths = panel.series["deaths"][-months:].T if "deaths" in panel.series else np.nan
    return np.where(np.isnan(deaths + events), USUAL_DEATHS * events, deaths)


def fading_weights(events: Array, half_lives: Sequence[float] = HALF_LIVES) -> Array:
    """Each month's weight in each memory, shape (month, half-life)."""
    return 0.5 ** (np.arange(events.shape[1])[::-1, None] / np.array(half_lives))


def known_means(values: Array, weights: Array) -> Array:
    """Weighted means of the known months. A district that has none counts as an average one."""
    seen = np.isfinite(values) @ weights
    means = np.nan_to_num(values) @ weights / np.where(seen > 0, seen, 1)
    return np.where(seen > 0, means, means.sum(axis=0) / np.maximum((seen > 0).sum(axis=0), 1))


def level_and_trends(name: str, memories: Array) -> Arrays:
    """The year's level, and the trends from quarter to month, year to quarter and years to year."""
    logs = np.log(memories).T
    trends = zip(SPANS, -np.diff(logs, axis=0), strict=True)
    return {f"{name} level": logs[YEAR], **{f"{name} {span}": trend for span, trend in trends}}


def _region(values: Array, world: World) -> Array:
    return _or_own(walked(values, world, 2 * HALF_OF_MOVES), values, world)


def _or_own(wider: Array, own: Array, world: World) -> Array:
    """An island is its own surroundings."""
    return np.where(world.layer().degree[:, None] > 0, wider, own)


def _conflict_trends(conflicts: Conflicts, found: Arrays, world: World) -> Arrays:
    """How the trends of a district's conflicts, wherever they are fought, differ from its region's.

    Each conflict counts by its share of the district's year.
    """
    trends = level_and_trends("all", conflicts.totals() + CONFLICT_FLOOR)
    district, weight = conflicts.district, conflicts.parts[:, YEAR]
    year = np.bincount(district, weight, len(world)) + FLOORS["events"]
    differences = {
        span: trends[f"all {span}"][conflicts.conflict] - found[f"region events {span}"][district]
        for span in SPANS
    }
    return {
        f"conflict events {span}": np.bincount(district, weight * each, len(world)) / year
        for span, each in differences.items()
    }


def _swings(events: Array, world: World) -> Arrays:
    """How far events have moved from one half-year to the next, by squared Hellinger distance."""
    age = np.arange(events.shape[1])[::-1, None] // 6
    blocks = 1.0 * (age == np.arange(min(age.max() + 1, HALF_YEARS)))
    own, weight = 6 * known_means(events, blocks), HALF_YEAR_KEPT ** np.arange(blocks.shape[1] - 1)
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

"""What a run remembers of who fought where, and the draw of new events' sides from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from marchland.simulation.agents.population import DISTRICT, ID, LANE, Kind, Population
from marchland.simulation.arrays import Array, frozen
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.rule import Step
from marchland.simulation.rules.armed_groups.ground import picked
from marchland.simulation.rules.armed_groups.roster import (
    PAIR_BITS,
    PAIR_MASK,
    SIDE_BITS,
    SIDE_MASK,
    sides_of,
)
from marchland.simulation.rules.armed_groups.sides import Sides

#: A step's events are held as a population. A row has a ``pair`` and stands for ``events`` events.
EVENTS = Kind("events")
MAX_DRAWS = 256  # Beyond this many events in a district and step, each row stands for several.
FORGOTTEN = 1e-7
_AT_HOME, _NEXT_DOOR = np.int64(0), np.int64(1)  # The rows of ``Sides.weights``.


@dataclass(frozen=True, eq=False)
class Recall:
    """Fading means of events by district and pair. Replicates share the history's rows.

    Attributes
    ----------
    past
        What is left of ``sides.memory``.
    shares_past
        The replicates that still use it. One whose groups have split or merged has its own copy.
    keys, memory
        Replicates' own rows, in order of lane, district and pair, and their (half-life, row) means.
    """

    sides: Sides
    past: Array
    shares_past: Array
    keys: Array
    memory: Array

    @classmethod
    def at_start(cls, sides: Sides, lanes: int) -> Self:
        """The history alone."""
        none = np.empty(0, np.int64), np.empty((len(sides.kept), 0))
        return cls(sides, sides.memory, np.ones(lanes, bool), *none)

    def after(self, events: Population) -> Self:
        """The memories one step on."""
        cells = events[LANE].astype(np.int64) * len(self.sides.sources) + events[DISTRICT]
        keys, kept = cells << PAIR_BITS | events["pair"], self.sides.kept
        order, room = np.argsort(keys, kind="stable"), len(self.keys) + len(keys)
        merged, means = np.empty(room, np.int64), np.empty((len(kept), room))
        new = keys[order], events["events"][order]
        size = _merge(self.keys, self.memory, *new, kept.ravel(), merged, means)
        return replace(
            self, past=kept * self.past, keys=merged[:size], memory=means[:, :size].copy()
        )

    def weights(self, lanes: Array) -> tuple[Array, Array, Array, Array]:
        """The lane, district, pair and weight at home of the rows of the replicates in a mask."""
        keys, memory = self._rows(lanes)
        lane, district = np.divmod(keys >> PAIR_BITS, len(self.sides.sources))
        return lane, district, keys & PAIR_MASK, self.sides.weights(memory)[0]

    def opponents(self, lane: int, actor: int) -> list[tuple[int, float]]:
        """An actor's opponents in one replicate, with their recent events a step, most first."""
        _, _, pairs, weights = self.weights(np.arange(len(self.shares_past)) == lane)
        first, second = sides_of(pairs)
        own = (first == actor) | (second == actor)
        others, row = np.unique(np.where(first == actor, second, first)[own], return_inverse=True)
        rates = np.bincount(row, weights[own], len(others)) / sum(self.sides.memories.own)
        return [(int(others[at]), float(rates[at])) for at in np.argsort(-rates) if rates[at] > 0]

    def _rows(self, lanes: Array) -> tuple[Array, Array]:
        """The keys and memories of the replicates in a mask, with the history's."""
        size = len(self.sides.sources)
        sharing, own = np.flatnonzero(lanes & self.shares_past), self._in(lanes)
        copies = ((sharing[:, None] * size << PAIR_BITS) + self.sides.keys).ravel()
        memory = np.hstack([np.tile(self.past, len(sharing)), self.memory[:, own]])
        return np.concatenate([copies, self.keys[own]]), memory

    def recast(self, lanes: Array, change: Callable[[Array, Array, Array], tuple]) -> Self:
        """Memories in which some replicates' events have other sides.

        ``change(lane, district, pair)`` gives each row's other pair, and the share that goes to it.
        """
        (keys, memory), others = self._rows(lanes), ~self._in(lanes)
        cells = keys >> PAIR_BITS
        pairs, share = change(*np.divmod(cells, len(self.sides.sources)), keys & PAIR_MASK)
        keys = np.concatenate([self.keys[others], keys, cells << PAIR_BITS | pairs])
        memory = np.hstack([self.memory[:, others], memory * (1 - share), memory * share])
        keys, row = np.unique(keys, return_inverse=True)
        memory = np.array([np.bincount(row, each, len(keys)) for each in memory], dtype=float)
        return replace(self, shares_past=self.shares_past & ~lanes, keys=keys, memory=memory)

    def _in(self, lanes: Array) -> Array:
        return lanes[(self.keys >> PAIR_BITS) // len(self.sides.sources)]

    def draw(self, counts: Array, step: Step, dormant: Array) -> Population:
        """Give each of (district, replicate) events the pair of a remembered one.

        ``dormant`` has the shape (replicate, actor). The column ``debut`` marks the events that a
        new group takes over.
        """
        sides, borders, (size, lanes) = self.sides, step.world.layer(), step.shape
        # One table, in which the history's rows stand as a replicate before the first.
        keys = np.concatenate([sides.keys, self.keys + (size << PAIR_BITS)])
        starts = np.bincount((keys >> PAIR_BITS) + 1, minlength=size * (lanes + 1) + 1).cumsum()
        weights = np.hstack([sides.weights(self.past), sides.weights(self.memory)])
        events = _listed(counts)
        uniform = np.array([events.uniform(step.random, each) for each in ("term", "sides")])
        pair, debut = np.zeros(len(events), np.int64), np.zeros(len(events), bool)
        _draw(
            (events[LANE], events[DISTRICT], uniform, pair, debut),
            (starts, keys & PAIR_MASK, weights, self.shares_past, dormant, sides.comeback, size),
            (borders.start, borders.neighbor, borders.share, sides.sources, sides.nearness),
            sides.background,
            sides.novelty,
        )
        return events.changed(pair=pair, debut=debut)


def _listed(counts: Array) -> Population:
    """A row for each of (district, replicate) events, up to ``MAX_DRAWS`` in a district."""
    flat = counts.T.ravel()
    cells = np.flatnonzero(flat > 0)
    draws = np.ceil(np.minimum(flat[cells], MAX_DRAWS)).astype(np.int64)
    cell, rows = np.repeat(cells, draws), np.repeat(draws, draws)
    nth = np.arange(len(cell)) - np.repeat(draws.cumsum() - draws, draws)
    lane, district = np.divmod(cell, len(counts))
    columns = {
        ID: district * MAX_DRAWS + nth,
        LANE: lane.astype(np.int32),
        DISTRICT: district.astype(np.int32),
        "events": portion(flat[cell], nth, nth + 1, rows),
    }
    return Population(EVENTS, counts.shape, {k: frozen(v) for k, v in columns.items()})


def portion(
    total: Array, start: Array, stop: Array, whole: Array, luck: Array | float = 0
) -> Array:
    """The part of a total that goes to the stretch from ``start`` to ``stop`` of ``whole``.

    The parts of a whole number are whole, and they add up to it. If ``luck`` is uniform between
    0 and 1, each is right on average.
    """
    before, after = (
        np.where(each < whole, np.minimum(np.ceil(total * each / whole - luck), total), total)
        for each in (start, stop)
    )
    return after - before


@kernel
def _merge(
    keys: Array, memory: Array, new: Array, counts: Array, kept: Array, merged: Array, means: Array
) -> int:
    """Fade the memories of rising keys, and take in the counts of other rising keys.

    The result is in ``merged`` and ``means``, and this gives its number of rows.
    """
    old = fresh = size = 0
    while old < len(keys) or fresh < len(new):
        known = old < len(keys) and (fresh == len(new) or keys[old] <= new[fresh])
        merged[size], count, most = keys[old] if known else new[fresh], 0.0, 0.0
        while fresh < len(new) and new[fresh] == merged[size]:
            count, fresh = count + counts[fresh], fresh + 1
        for scale in range(len(kept)):
            before = memory[scale, old] if known else 0.0
            means[scale, size] = kept[scale] * before + (1 - kept[scale]) * count
            most = max(most, means[scale, size])
        old, size = old + known, size + (most > FORGOTTEN)
    return size


@inlined
def _gather(
    memory: tuple,
    found: Array,
    sums: Array,
    count: int,
    lane: np.int64,
    district: np.int64,
    term: np.int64,
    factor: float,
) -> int:
    """Add a district's remembered pairs to the first ``count`` candidates, and count them all."""
    starts, pair, weights, shares_past, dormant, comeback, districts = memory
    for table in range(0 if shares_past[lane] else 1, 2):
        cell = district + table * (lane + 1) * districts
        for row in range(starts[cell], starts[cell + 1]):
            first, second = (pair[row] >> SIDE_BITS) - 1, (pair[row] & SIDE_MASK) - 1
            weight = factor * weights[term, row]
            if dormant[lane, first] | dormant[lane, second]:
                weight *= comeback
            found[count], sums[count + 1] = pair[row], sums[count] + weight
            count += 1
    return count


@kernel
def _draw(events: tuple, memory: tuple, links: tuple, background: float, novelty: float) -> None:
    """Fill in each event's pair, and whether it is a debut, by the three terms of ``Sides``."""
    lanes, districts, uniform, pairs, debut = events
    start, neighbor, share, sources, nearness = links
    # A district's candidates and the running sums of their weights: the near ones, then the far.
    found, sums = np.empty(2 * len(memory[1]) + 1, np.int64), np.empty(2 * len(memory[1]) + 1)
    sums[0] = 0.0
    near = far = 0
    for row in range(len(lanes)):
        lane, district = np.int64(lanes[row]), np.int64(districts[row])
        if row == 0 or district != districts[row - 1] or lane != lanes[row - 1]:
            near = _gather(memory, found, sums, 0, lane, district, _AT_HOME, 1.0)
            for link in range(start[district], start[district + 1]):
                other = np.int64(neighbor[link])
                near = _gather(memory, found, sums, near, lane, other, _NEXT_DOOR, share[link])
            far = near
        beyond = uniform[0, row] * (sums[near] + background * (1 + novelty)) - sums[near]
        low, high = 0, near
        if beyond >= 0:
            for at in range(sources.shape[1] if far == near else 0):
                other, factor = sources[district, at], nearness[district, at]
                far = _gather(memory, found, sums, far, lane, other, _AT_HOME, factor)
            low, high, debut[row] = near, far, beyond > background
        if high > low:  # With nothing to choose from, both sides stay unknown.
            pairs[row] = found[picked(sums, low, high, uniform[1, row])]

"""What a run remembers of who fought where, and the draw of new events' sides from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from marchland.simulation.agents.population import DISTRICT, ID, LANE, Kind, Population
from marchland.simulation.arrays import Array, frozen
from marchland.simulation.kernels.compile import kernel
from marchland.simulation.kernels.streams import stream_of, uniform_of
from marchland.simulation.rule import Step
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
        order = np.argsort(keys, kind="stable")
        keys, memory = _merged(
            self.keys, self.memory, keys[order], events["events"][order], kept[:, 0].copy()
        )
        return replace(self, past=kept * self.past, keys=keys, memory=memory)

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
        table = _starts(keys, size * (lanes + 1)), keys & PAIR_MASK
        weights = np.hstack([sides.weights(self.past), sides.weights(self.memory)])
        lane, district, nth, events = _rows(
            frozen(np.array(np.transpose(counts), float, order="C"))
        )
        pair, debut = _drawn(
            (lane, district, nth, step.random.bases("sides")),
            (*table, weights, self.shares_past, dormant),
            (borders.start, borders.neighbor, borders.share, sides.sources, sides.nearness),
            (sides.background, sides.novelty, sides.comeback),
        )
        columns = {ID: district * np.int64(MAX_DRAWS) + nth, LANE: lane, DISTRICT: district}
        columns |= {"pair": pair, "events": events, "debut": debut}
        return Population(EVENTS, step.shape, {k: frozen(v) for k, v in columns.items()})


@kernel
def _starts(keys: Array, cells: int) -> Array:
    """Where each cell's rows begin, and last where they end."""
    starts, row = np.empty(cells + 1, np.int32), 0
    for cell in range(cells + 1):
        while row < len(keys) and keys[row] >> PAIR_BITS < cell:
            row += 1
        starts[cell] = row
    return starts


@kernel
def _merged(keys: Array, memory: Array, new: Array, counts: Array, kept: Array) -> tuple:
    """Fade the memories of rising keys, and take in the counts of other rising keys."""
    merged = np.empty(len(keys) + len(new), np.int64)
    means = np.empty((len(kept), len(merged)))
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
    return merged[:size], np.ascontiguousarray(means[:, :size])


@kernel
def _rows(counts: Array) -> tuple[Array, Array, Array, Array]:
    """A row for each of (lane, district) events: its lane, district, place there, and size."""
    flat = counts.ravel()
    busy = np.flatnonzero(flat > 0)
    draws = np.ceil(np.minimum(flat[busy], MAX_DRAWS)).astype(np.int64)
    keys, sizes, row = np.empty((3, draws.sum()), np.int32), np.empty(draws.sum()), 0
    for at, cell in enumerate(busy):
        dealt = 0.0
        for nth in range(draws[at]):
            due = min(np.ceil(flat[cell] * (nth + 1) / draws[at]), flat[cell])
            keys[0, row], keys[1, row] = divmod(cell, counts.shape[1])
            keys[2, row], sizes[row], dealt, row = nth, due - dealt, due, row + 1
    return keys[0], keys[1], keys[2], sizes


@kernel
def _drawn(events: tuple, memory: tuple, links: tuple, fitted: tuple) -> tuple[Array, Array]:
    lanes, districts, nth, bases = events
    starts, pair, weights, shares_past, dormant = memory
    start, neighbor, share, sources, nearness = links
    background, novelty, comeback = fitted
    # A district's candidates and the running sums of their weights: the near ones, then the far.
    found, sums = np.empty(2 * len(pair) + 1, np.int64), np.empty(2 * len(pair) + 1)
    sums[0] = 0.0

    def gather(lane: int, district: int, term: int, factor: float, count: int) -> int:
        for table in range(0 if shares_past[lane] else 1, 2):
            cell = district + table * (lane + 1) * len(sources)
            for row in range(starts[cell], starts[cell + 1]):
                first, second = (pair[row] >> SIDE_BITS) - 1, (pair[row] & SIDE_MASK) - 1
                asleep = dormant[lane, first] or dormant[lane, second]
                found[count], count = pair[row], count + 1
                sums[count] = sums[count - 1] + factor * weights[term, row] * (
                    comeback if asleep else 1
                )
        return count

    pairs, debut = np.zeros(len(lanes), np.int64), np.zeros(len(lanes), np.bool_)
    near = far = 0
    for row in range(len(lanes)):
        lane, district = lanes[row], districts[row]
        if nth[row] == 0:
            near = far = gather(lane, district, 0, 1.0, 0)
            for link in range(start[district], start[district + 1]):
                near = far = gather(lane, neighbor[link], 1, share[link], near)
        stream = stream_of(bases[lane], district * MAX_DRAWS + nth[row])
        beyond = uniform_of(stream, 1) * (sums[near] + background * (1 + novelty)) - sums[near]
        low, high = 0, near
        if beyond >= 0:
            for at in range(sources.shape[1] if far == near else 0):
                far = gather(lane, sources[district, at], 0, nearness[district, at], far)
            low, high, debut[row] = near, far, beyond > background
        wanted = sums[low] + uniform_of(stream, 2) * (sums[high] - sums[low])
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if sums[middle] < wanted else (low, middle)
        if high > low:  # With nothing to choose from, both sides stay unknown.
            pairs[row] = found[low]
    return pairs, debut

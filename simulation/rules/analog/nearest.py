"""Finding the nearest library rows, exactly and with ties, for many districts and replicates.

Similar rows share a tile, and a tile is opened only if the box around it is near enough. Columns
that all replicates share are measured once a district, and equal districts and replicates are
searched once.
"""

from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.kernels.lanes import WIDTH, aligned, load, maximum, minimum, store
from marchland.simulation.rules.analog.equations import RANKS, TIED, squared_gap, tie_rank, tied
from marchland.simulation.rules.analog.library import Library, Pool
from marchland.simulation.rules.analog.tiles import (
    BATCH,
    add_boxes,
    batched,
    column_of,
    corners,
    distinct,
    floors,
    measure,
    next_tile,
    similar_together,
    squared_norms,
    tiled,
)

REMEMBERED_QUERIES = 1_000_000
TINY, FARTHEST = 1e-300, 1e100


@dataclass(frozen=True, kw_only=True, eq=False)
class Queries:
    """Districts that look for an analog.

    Parameters
    ----------
    vectors
        Tau, shape (query, column).
    districts
        Whose it is, shape (query,).
    varying, values
        The columns that differ between replicates, and their values, shaped (varying, query,
        replicate). They take the place of those in ``vectors``.
    uniform
        Picks among the nearest rows, shape (query, replicate).
    """

    vectors: Array
    districts: Array
    varying: Array
    values: Array
    uniform: Array


class Matches(NamedTuple):
    """Arrays shaped (query, replicate): the next count, a matched row, and how many rows vied."""

    predicted: Array
    row: Array
    rivals: Array


class Matcher:
    """Predicts one outcome under one set of weights, given for each column."""

    def __init__(self, library: Library, outcome: str, weights: Array, match_zeros: bool) -> None:
        self.library = library
        self.scale = library.scale * weights
        self.pools = library.pools(outcome, match_zeros)
        self._trees: dict[Pool, tuple[Array, Array, Array, Array, tuple]] = {}
        self._answers: dict[bytes, Matches] = {}

    def match(self, queries: Queries, counts: Array, nearest: int = 1) -> Matches:
        """Apply Eqs. 7 and 8 to the present ``counts``, shaped (query, replicate).

        With ``nearest`` above 1, one of that many rows is drawn instead of averaging the best.
        """
        if nearest > 1 or len(queries.varying) or np.any(counts != counts[:, :1]):
            return self._searched(queries, counts, nearest)
        # Nothing is drawn and the replicates agree, so every other block will ask the same.
        asked = (queries.vectors, queries.districts, counts[:, 0])
        key = blake2b(b"".join(each.tobytes() for each in asked)).digest()
        answer = self._answers.get(key)
        if answer is None:
            answer = Matches(*(each[:, :1].copy() for each in self._searched(queries, counts, 1)))
            if (len(self._answers) + 1) * len(counts) <= REMEMBERED_QUERIES:
                self._answers[key] = answer
        return Matches(*(np.repeat(each, counts.shape[1], axis=1) for each in answer))

    def _searched(self, queries: Queries, counts: Array, nearest: int) -> Matches:
        live = self.scale > 0
        kept = live[queries.varying]
        varying = (np.cumsum(live) - 1)[queries.varying[kept]]
        shared = np.setdiff1d(np.arange(live.sum()), varying)
        vectors = (queries.vectors * self.scale)[:, live]
        values = (queries.values * self.scale[queries.varying, None, None])[kept]
        if not all((np.abs(each) < FARTHEST).all() for each in (vectors, values)):
            raise MarchlandError(
                "A column of the analog rule is missing or absurdly large. Check its table, and "
                "any intervention or link that changes it."
            )
        # Equal replicates end up side by side when sorted by any function of their values.
        order = np.argsort(np.einsum("c,cqr->qr", np.sqrt(2.0 + varying), values), axis=1)
        result = Matches(*(np.zeros(counts.shape, kind) for kind in (float, np.int64, np.int64)))
        for active, pool in self.pools.items():
            wanted = (counts > 0) == active
            asking = np.flatnonzero(wanted.any(axis=1))
            if not len(asking):
                continue
            members, starts = distinct(vectors[np.ix_(asking, shared)])
            asking = asking[members]
            tiles, low, high, tile_order, (by_home, places, homes, spans) = self._tree(pool)
            _search(
                tiles,
                low,
                high,
                tile_order,
                (by_home, places, homes[queries.districts], spans[queries.districts]),
                (pool.rows, pool.values, pool.labels),
                (asking, starts, batched(vectors[asking[starts[:-1]]])),
                (shared, varying, values, order, wanted, np.array(queries.uniform, order="C")),
                min(nearest, len(pool.rows)),
                nearest > 1,
                *result,
            )
            np.multiply(result.predicted, pool.base(counts), out=result.predicted, where=wanted)
        return result

    def _tree(self, pool: Pool) -> tuple[Array, Array, Array, Array, tuple]:
        if pool not in self._trees:
            order = similar_together(self.library.vectors, pool.rows, self.scale)
            tiles = tiled(self.library.vectors, pool.rows[order], self.scale)
            every, unscaled = np.arange(len(tiles)), np.ones(tiles.shape[1])
            low, high = (tiled(corner, every, unscaled) for corner in corners(tiles))
            self._trees[pool] = (tiles, low, high, order, self._home_order(pool))
        return self._trees[pool]

    def _home_order(self, pool: Pool) -> tuple[Array, Array, Array, Array]:
        """A pool's rows by province and district, and each row's place in that order.

        Also each district's home, and the spans of the places of its own and its province's rows.
        """
        size = len(self.library.provinces)
        homes = self.library.homes(np.arange(size))
        keys = pool.labels[:, :2] @ [size, 1]
        by_home = np.argsort(keys)
        own, province = homes @ [size, 1], homes[:, 0] * size
        ends = np.column_stack([own, own + 1, province, province + size])
        spans = np.searchsorted(keys[by_home], ends).reshape(size, 2, 2)
        return by_home, np.argsort(by_home), homes, spans


@kernel
def _search(
    tiles: Array,
    low: Array,
    high: Array,
    order: Array,
    home_order: tuple,
    pool: tuple,
    districts: tuple,
    replicates: tuple,
    nearest: int,
    draw: bool,
    change: Array,
    matched: Array,
    rivals: Array,
) -> None:
    """Steps 2 to 4 for each query and replicate. ``found`` gathers the rows that may be nearest."""
    rows, changes, labels = pool
    by_home, places, homes, spans = home_order
    asking, starts, vectors = districts
    shared, varying, values, sequence, wanted, uniform = replicates
    # The wider a tile, the more queries should use it while it is in the cache.
    chunk = 1 + len(shared)
    shared_bounds, bound = np.empty((chunk, len(low) * WIDTH)), np.empty(len(low) * WIDTH)
    measured = aligned(BATCH * len(tiles) * WIDTH).reshape(BATCH, len(tiles) * WIDTH)
    measured_for = np.full(len(tiles), -1)
    found, distances = np.empty(len(rows), np.int64), np.empty(len(rows))
    tying, chosen = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    best, lanes, point = np.full(nearest + 1, -np.inf), np.empty(WIDTH), np.empty(tiles.shape[1])
    norms = squared_norms(tiles, shared)
    for ask in range(len(starts) - 1):
        slot = ask % BATCH
        if ask % chunk == 0:
            floors(tiles, low, high, norms, shared, vectors[ask : ask + chunk], shared_bounds)
        floor = shared_bounds[ask % chunk]
        nearer, ties, settled_for, count, ordered = 0, 0, -1, 0, False
        for turn in range(starts[ask] * sequence.shape[1], starts[ask + 1] * sequence.shape[1]):
            query = asking[turn // sequence.shape[1]]
            replicate = sequence[query, turn % sequence.shape[1]]
            if not wanted[query, replicate]:
                continue
            repeats = ties > 0
            for number, column in enumerate(varying):
                repeats &= point[column] == values[number, query, replicate]
                point[column] = values[number, query, replicate]
            if not repeats:
                tile = add_boxes(low, high, varying, point, floor, bound)
                best[1:] = np.inf
                count, limit, left = 0, np.inf, len(tiles)
                while left > 0:
                    if measured_for[tile] != ask - slot:
                        measure(tiles, tile, shared, vectors, ask - slot, measured, tile * WIDTH)
                        measured_for[tile] = ask - slot
                    total = load(measured, (slot * len(tiles) + tile) * WIDTH, WIDTH)
                    for column in varying:
                        total += squared_gap(column_of(tiles, tile, column), point[column])
                    if (total < limit).any():
                        store(lanes, 0, WIDTH, total)
                        before = count
                        for lane in range(min(WIDTH, len(rows) - tile * WIDTH)):
                            found[count], distances[count] = order[tile * WIDTH + lane], lanes[lane]
                            count += lanes[lane] < limit
                        for each in range(before, count):
                            _keep_smallest(best, distances[each])
                        limit = best[-1] * TIED**2 + TINY
                    tile, left = next_tile(bound, len(tiles), tile, left, limit)
                nearer, ties = _set_ties_apart(found, distances, count, best[-1], places, tying)
                settled_for, ordered = -1, False
            if settled_for != query:
                if repeats and not ordered:  # Worth it once a second district meets these ties.
                    _shell_sort(tying, ties)
                    ordered = True
                needed, vying = nearest - nearer, tying[:ties]
                if ordered:
                    vying = _closest_to_home(vying, spans[query], needed)
                for each in range(nearer):
                    chosen[each] = found[each]
                count = _break_ties(chosen, nearer, needed, vying, by_home, labels, homes[query])
                settled_for = query
            pick = min(int(uniform[query, replicate] * count), count - 1) if draw else count - 1
            change[query, replicate] = _mean(changes, chosen, pick if draw else 0, pick + 1)
            matched[query, replicate], rivals[query, replicate] = rows[chosen[pick]], count


@inlined
def _mean(changes: Array, found: Array, start: int, stop: int) -> float:
    """Eq. 7: the mean change of some of the rows found."""
    total = 0.0
    for each in range(start, stop):
        total += changes[found[each]]
    return total / (stop - start)


@inlined
def _keep_smallest(best: Array, distance: float) -> None:
    """Insert a distance, with no branch, into a sorted list of fixed length that follows -inf."""
    for first in range((len(best) - 2) // WIDTH * WIDTH, -1, -WIDTH):
        count = len(best) - 1 - first
        below, here = load(best, first, count), load(best, first + 1, count)
        store(best, first + 1, count, minimum(here, maximum(below, distance)))


@kernel
def _set_ties_apart(
    found: Array, distances: Array, count: int, edge: float, places: Array, tying: Array
) -> tuple[int, int]:
    """Keep the rows nearer than the last place in ``found``, and those tied for it in ``tying``.

    Returns the number of each. The tied rows are written as their ``places`` in order of home.
    """
    nearer = ties = 0
    for each in range(count):
        if not tied(edge, distances[each]):
            found[nearer] = found[each]
            nearer += 1
        elif tied(distances[each], edge):
            tying[ties] = places[found[each]]
            ties += 1
    return nearer, ties


@kernel
def _closest_to_home(ties: Array, spans: Array, needed: int) -> Array:
    """Of sorted ties, the district's own, or else its province's, if those are enough.

    They outrank all others, so a quiet district need not look at every other quiet one.
    """
    for span in spans:
        first, last = np.searchsorted(ties, span[0]), np.searchsorted(ties, span[1])
        if last - first >= needed:
            return ties[first:last]
    return ties


@kernel
def _break_ties(
    chosen: Array, count: int, needed: int, ties: Array, by_home: Array, labels: Array, home: Array
) -> int:
    """Add tied rows to the first ``count`` of ``chosen``, sort them all, and give their number.

    They enter by rank, a whole rank at a time, until there are enough.
    """
    ranked = np.zeros(RANKS, np.int64)
    for place in ties:
        ranked[tie_rank(labels, by_home[place], home[0], home[1])] += 1
    lowest = RANKS
    while needed > 0 and lowest > 0:
        lowest -= 1
        needed -= ranked[lowest]
    for place in ties:
        if tie_rank(labels, by_home[place], home[0], home[1]) >= lowest:
            chosen[count] = by_home[place]
            count += 1
    _shell_sort(chosen, count)
    return count


@kernel
def _shell_sort(values: Array, count: int) -> None:
    # Numba's own sort takes seconds to compile and allocates on every call.
    gap = count
    while gap > 1:
        gap = (gap + 1) // 3
        for start in range(gap, count):
            value, at = values[start], start
            while at >= gap and values[at - gap] > value:
                values[at] = values[at - gap]
                at -= gap
            values[at] = value

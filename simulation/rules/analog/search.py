"""The paper's calibration: the mean absolute error of every setting of the weights, exactly.

A squared distance is a weighted sum of one term a block of columns, so the terms are measured
once. The settings are then split into nested boxes. A row that is farther than a reference row
everywhere in a box cannot win there and is dropped, which leaves a handful for each setting.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.kernels.lanes import (
    WIDTH,
    Lanes,
    aligned,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from marchland.simulation.kernels.streams import Random
from marchland.simulation.rules.analog.equations import TIED, tie_rank, tied
from marchland.simulation.rules.analog.layout import (
    CONTEXT_DIVISOR,
    OUTCOME_DIVISOR,
    TIME,
    TIME_WEIGHT,
    Layout,
)
from marchland.simulation.rules.analog.library import Library
from marchland.simulation.rules.analog.tiles import BATCH, batched, distinct, measure, tiled

LEVELS = (0.1, 0.4, 0.9)
DIVISORS = (1.0, 2.0, 3.0)
MAX_GROUPS = 8
MAX_SCORED = 12_000
# A state is a set of equal rows. Its vote on a query comes from those of the highest tie rank.
QUERY, RANK, TOTAL, COUNT = range(4)


@dataclass(frozen=True, kw_only=True, eq=False)
class Search:
    """Every setting that was tried, as arrays by weight name, and its mean absolute error.

    ``scored`` of the ``offered`` validation rows were predicted.
    """

    settings: dict[str, Array]
    errors: Array
    scored: int
    offered: int

    @property
    def best(self) -> dict[str, float]:
        """The first setting with the least error."""
        first = np.argmax(self.errors <= self.errors.min() * (1 + 1e-12))
        return {key: float(values[first]) for key, values in self.settings.items()}


def grid(layout: Layout) -> dict[str, Array]:
    """Three levels for each group and each divisor: 6,561 settings for the paper's six groups."""
    if len(layout.groups) > MAX_GROUPS:
        raise MarchlandError(
            f"The weight search takes up to {MAX_GROUPS} groups and outcomes, not "
            f"{len(layout.groups)}. Merge some groups, or give the weights."
        )
    # The first axes are split first, and the widest groups decide most.
    axes: dict[str, tuple[float, ...]] = dict.fromkeys(
        sorted(layout.context, key=lambda g: -len(layout.context[g])), LEVELS
    )
    axes |= {CONTEXT_DIVISOR: DIVISORS} if layout.context else {}
    axes |= {**dict.fromkeys(layout.outcomes, LEVELS), OUTCOME_DIVISOR: DIVISORS}
    values = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True))
    values[TIME] = np.full_like(values[OUTCOME_DIVISOR], TIME_WEIGHT)
    return {key: values[key].ravel() for key in layout.keys}


def search_weights(
    layout: Layout, library: Library, trial: Library, outcome: str, match_zeros: bool = True
) -> Search:
    """Score each setting by predicting the rows of ``trial`` one step ahead from ``library``.

    Each row meets the whole library. Beyond ``MAX_SCORED`` rows, a year of 1,000 districts, a
    fixed sample stands in for them, so that time grows with the library alone.
    """
    uniform = Random(0, "analog", 0, np.arange(1), len(trial)).uniform("validation")[:, 0]
    scored = np.sort(uniform.argsort()[:MAX_SCORED])
    settings = grid(layout)
    squares = np.ascontiguousarray(layout.block_weights(settings) ** 2)
    live = np.flatnonzero(library.scale)
    blocks = np.searchsorted(layout.blocks[live], np.arange(len(squares) + 1))
    boxes = _boxes(squares)
    errors = np.zeros(squares.shape[1])
    counts = trial.before[outcome]
    for active, pool in library.pools(outcome, match_zeros).items():
        asking = scored[(counts[scored] > 0) == active]
        if not len(asking):
            continue
        members, starts = distinct(library.vectors[pool.rows])
        _score(
            tiled(library.vectors, pool.rows[members[starts[:-1]]], library.scale),
            blocks,
            (starts, pool.values[members], pool.labels[members]),
            batched((trial.vectors[asking] * library.scale)[:, live]),
            library.homes(trial.district[asking]),
            pool.base(counts[asking]),
            trial.after[outcome][asking].astype(float),
            squares,
            *boxes,
            errors,
        )
    errors /= len(scored)
    return Search(settings=settings, errors=errors, scored=len(scored), offered=len(trial))


def _boxes(squares: Array) -> tuple[Array, Array, Array]:
    """Nested thirds of the settings, parents first: (depth, start, stop), and their extremes."""
    spans, waiting = [], [(0, 0, squares.shape[1])]
    while waiting:
        depth, start, stop = waiting.pop()
        spans.append((depth, start, stop))
        if stop - start > WIDTH:
            cuts = [start + (stop - start) * third // 3 for third in range(4)]
            waiting += [(depth + 1, *ends) for ends in pairwise(cuts)]
    low = np.array([squares[:, start:stop].min(axis=1) for _, start, stop in spans])
    high = np.array([squares[:, start:stop].max(axis=1) for _, start, stop in spans])
    return np.array(spans, dtype=np.int64), low, high


@kernel
def _score(
    tiles: Array,
    blocks: Array,
    pool: tuple,
    queries: Array,
    homes: Array,
    base: Array,
    observed: Array,
    squares: Array,
    spans: Array,
    low: Array,
    high: Array,
    errors: Array,
) -> None:
    """Add to ``errors`` each setting's absolute errors, narrowing the states box by box."""
    states, depths = len(pool[0]) - 1, spans[:, 0].max() + 1
    size = len(tiles) * len(squares) * WIDTH
    # A row of terms holds tiles shaped (block, WIDTH). Each depth keeps its survivors in one.
    measured = aligned(BATCH * size).reshape(BATCH, size)
    terms = aligned(depths * size).reshape(depths, size)
    ids, counts = np.empty((depths, states), np.int64), np.empty(depths, np.int64)
    every, columns = np.arange(states), np.arange(tiles.shape[1])
    votes, scratch = np.empty((states, 4)), np.empty(WIDTH + len(squares))
    votes[:, QUERY] = -1
    for query in range(len(base)):
        if query % BATCH == 0:
            for tile in range(len(tiles)):
                for block in range(len(squares)):
                    inside = columns[blocks[block] : blocks[block + 1]]
                    at = (tile * len(squares) + block) * WIDTH
                    measure(tiles, tile, inside, queries, query, measured, at)
        for box in range(len(spans)):
            depth, start, stop = spans[box, 0], spans[box, 1], spans[box, 2]
            counts[depth] = _survivors(
                terms[depth - 1] if depth else measured[query % BATCH],
                ids[depth - 1, : counts[depth - 1]] if depth else every,
                low[box],
                high[box],
                terms[depth],
                ids[depth],
                scratch,
            )
            if stop - start <= WIDTH:
                left = ids[depth, : counts[depth]]
                _count_votes(pool, left, query, homes[query], votes)
                _predict(terms[depth], left, squares, start, stop, votes, base[query], scratch)
                miss = abs(load(scratch, 0, WIDTH) - observed[query])
                store(errors, start, stop - start, load(errors, start, stop - start) + miss)


@kernel
def _survivors(
    terms: Array, ids: Array, low: Array, high: Array, kept: Array, kept_ids: Array, scratch: Array
) -> int:
    """Copy out the states that may be nearest, or tied, somewhere in a box of squared weights."""
    blocks = len(low)
    reference, least = 0, np.inf
    for first in range(0, len(ids), WIDTH):
        total = splat(0.0)
        for block in range(blocks):
            term = load(terms, first * blocks + block * WIDTH, WIDTH)
            total += term * (low[block] + high[block])
        if (total < least).any():
            store(scratch, 0, WIDTH, total)
            for lane in range(min(WIDTH, len(ids) - first)):
                if scratch[lane] < least:
                    reference, least = first + lane, scratch[lane]
    for block in range(blocks):
        scratch[WIDTH + block] = terms[_offset(reference, block, blocks)] * TIED**2
    count = 0
    for first in range(0, len(ids), WIDTH):
        lead = splat(0.0)  # The most by which each state can beat the reference.
        for block in range(blocks):
            gain = scratch[WIDTH + block] - load(terms, first * blocks + block * WIDTH, WIDTH)
            lead += gain * where(gain < 0, low[block], high[block])
        if (lead >= 0).any():
            store(scratch, 0, WIDTH, lead)
            for lane in range(min(WIDTH, len(ids) - first)):
                if scratch[lane] >= 0:
                    to, origin = _offset(count, 0, blocks), first * blocks + lane
                    for at in range(0, blocks * WIDTH, WIDTH):
                        kept[to + at] = terms[origin + at]
                    kept_ids[count] = ids[first + lane]
                    count += 1
    return count


@kernel
def _offset(state: int, block: int, blocks: int) -> int:
    """Where a state's term for a block lies, in tiles shaped (block, WIDTH)."""
    return (state // WIDTH * blocks + block) * WIDTH + state % WIDTH


@kernel
def _count_votes(pool: tuple, states: Array, query: int, home: Array, votes: Array) -> None:
    """For each state: the query, its rows' highest tie rank, and their total change and number."""
    starts, changes, labels = pool
    for state in states:
        if votes[state, QUERY] != query:
            top, total, count = -1, 0.0, 0
            for row in range(starts[state], starts[state + 1]):
                rank = tie_rank(labels, row, home[0], home[1])
                if rank > top:
                    top, total, count = rank, 0.0, 0
                if rank == top:
                    total, count = total + changes[row], count + 1
            votes[state, QUERY], votes[state, RANK] = query, top
            votes[state, TOTAL], votes[state, COUNT] = total, count


@inlined
def _distance(terms: Array, state: int, squares: Array, start: int, stop: int) -> Lanes:
    """E^2 to one state, the sum over blocks of omega^2 times its term, with a setting a lane."""
    total = splat(0.0)
    for block in range(len(squares)):
        weights = load(squares, block * squares.shape[1] + start, stop - start)
        total += weights * terms[_offset(state, block, len(squares))]
    return total


@kernel
def _predict(
    terms: Array,
    states: Array,
    squares: Array,
    start: int,
    stop: int,
    votes: Array,
    base: float,
    out: Array,
) -> None:
    """Eqs. 7 and 8, from the nearest rows of the highest rank, with a setting a lane."""
    least, top, total, count = splat(np.inf), splat(-1.0), splat(0.0), splat(0.0)
    for each in range(len(states)):
        least = minimum(least, _distance(terms, each, squares, start, stop))
    for each, state in enumerate(states):
        nearest = tied(_distance(terms, each, squares, start, stop), least)
        rank = where(nearest, votes[state, RANK], -2)
        total = where(rank > top, 0, total) + where(rank < top, 0, votes[state, TOTAL])
        count = where(rank > top, 0, count) + where(rank < top, 0, votes[state, COUNT])
        top = maximum(top, rank)
    store(out, 0, WIDTH, total / count * base)

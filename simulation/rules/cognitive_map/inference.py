"""The local update of a map, the paper's second phase: its equations, then the loops around them.

Every inference rule is C_i <- f(b_i + sum_j w_ji C_j) for some weights w and offsets b:

==========  ================================================
modified    f(m C_i + g sum_j S_ji C_j); the paper's Eq. 1 at m = g = 1
kosko       the same with m = 0
rescaled    the modified rule on 2 C - 1 in place of C
==========  ================================================
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.kernels.lanes import (
    WIDTH,
    Lanes,
    address,
    aligned,
    clip,
    load,
    load_from,
    maximum,
    prefetch,
    splat,
    store,
    tanh,
    where,
)

Inference = Literal["modified", "kosko", "rescaled"]
Transfer = Literal[
    "rectified_tanh", "tanh", "sigmoid", "tanh_outside", "bivalent", "trivalent", "linear"
]
TRANSFERS: tuple[Transfer, ...] = get_args(Transfer)
SIGNED: tuple[Transfer, ...] = ("tanh", "tanh_outside", "trivalent")
RECTIFIED_TANH, TANH, SIGMOID, TANH_OUTSIDE, BIVALENT, TRIVALENT, LINEAR = range(len(TRANSFERS))
# The rows of the table that says where in ``outside`` a concept's values are, or -1.
COUPLED, PUSHED, HELD = range(3)


class Terms(NamedTuple):
    """The w and b of the driven concepts, and g. Concept i has the terms from ``start[i]`` on.

    Where replicates differ, the numbers have a second axis; see :func:`terms_by_replicate`.
    """

    start: Array
    source: Array
    weight: Array
    offset: Array
    gain: Array


class Dynamics(NamedTuple):
    """A map's numbers. ``low`` is the least value, and a ``patience`` of 0 means one update."""

    transfer: int
    steepness: float
    low: float
    tolerance: float
    patience: int
    max_iterations: int


def linear_terms(
    weights: Array, driven: int, inference: Inference, memory: float, gain: float
) -> Terms:
    """The table above, for the first ``driven`` concepts. ``weights`` is S."""
    w = gain * weights.T[:driven]
    if inference != "kosko":
        w = w + memory * np.eye(*w.shape)
    b = np.zeros(driven)
    if inference == "rescaled":
        w, b = 2 * w, -w.sum(axis=1)
    target, source = np.nonzero(w)
    start = np.searchsorted(target, np.arange(driven + 1))
    return Terms(
        start.astype(np.uint64), source.astype(np.uint64), w[target, source], b, np.full(1, gain)
    )


def terms_by_replicate(each: Sequence[Terms], concepts: int) -> Terms:
    """Each replicate's terms in a column. The first come round again, to fill a last vector."""
    driven = np.arange(len(each[0].offset))
    cells = [
        driven.repeat(np.diff(terms.start.astype(int))) * concepts + terms.source.astype(int)
        for terms in each
    ]
    every = np.unique(np.concatenate(cells))
    weight = np.zeros((len(each), len(every)))
    for row, terms, own in zip(weight, each, cells, strict=True):
        row[np.searchsorted(every, own)] = terms.weight
    start = np.searchsorted(every // concepts, np.arange(len(driven) + 1))
    turns = np.arange(len(each) + WIDTH) % len(each)
    numbers = weight, np.array([t.offset for t in each]), np.array([t.gain for t in each])
    columns = (np.ascontiguousarray(values[turns].T) for values in numbers)
    return Terms(start.astype(np.uint64), (every % concepts).astype(np.uint64), *columns)


@inlined
def _number(values: Array, row: int, at: int) -> Lanes:
    """One of the terms' numbers, for the cells from ``at``. Only one branch is compiled."""
    if values.ndim == 1:
        return splat(values[row])
    return load(values, np.int64(row) * values.shape[1] + at % (values.shape[1] - WIDTH), WIDTH)


@inlined
def net_input(i: int, concepts: Array, terms: Terms, at: int) -> Lanes:
    """The argument of Eq. 1, b_i + sum_j w_ji C_j. ``concepts`` holds the address of each C_j."""
    total = _number(terms.offset, i, at)
    for term in range(terms.start[i], terms.start[i + 1]):
        total += _number(terms.weight, term, at) * load_from(concepts[terms.source[term]], WIDTH)
    return total


@inlined
def transferred(x: Lanes, transfer: int, steepness: float) -> Lanes:
    """The f of Eq. 1."""
    if transfer == RECTIFIED_TANH:
        return tanh(x, steepness, 0.0)
    if transfer == BIVALENT:
        return where(x > 0, 1, 0)
    if transfer == TRIVALENT:
        return where(x > 0, 1, where(x < 0, -1, 0))
    if transfer == LINEAR:
        return clip(x * steepness, 0.0, 1.0)
    slope = steepness / 2 if transfer == SIGMOID else steepness
    squashed = clip(tanh(x, slope, -20.0), -1.0, 1.0)
    if transfer == SIGMOID:
        return squashed * 0.5 + 0.5
    if transfer == TANH:
        return squashed
    return where((x < 0) | (x > 1), squashed, x)


@inlined
def held(value: Lanes, hold: Lanes, low: float) -> Lanes:
    """A concept under a hold, which is NaN where there is none."""
    return where(hold < np.inf, clip(hold, low, 1.0), value)


@kernel
def advance(
    driven: Array,
    drivers: Array,
    outside: Array,
    rows: Array,
    watched: Array,
    program: tuple[tuple, tuple],
) -> tuple[Array, Array]:
    """Apply the neighbors' increments, then iterate every district's map.

    ``driven``, ``drivers`` and ``outside`` have the shape (row, district, replicate). Districts
    and replicates are alike here, so both run together through the lanes. Each stops for itself
    once its watched concepts have moved by at most the tolerance ``patience`` times in a row.

    ``program`` holds the terms and the dynamics as plain tuples, which Numba unpacks faster.

    Returns the driven concepts and, when settling, the iterations taken, negated where the map
    did not settle.
    """
    terms, dynamics = Terms(*program[0]), Dynamics(*program[1])
    cells, patience = driven.shape[1] * driven.shape[2], dynamics.patience
    result, taken = aligned(driven.size), aligned(cells if patience else 0)
    origins, changed = _origins(driven, drivers), _changed_first(rows)
    concepts = np.empty(len(origins), np.int64)
    ones, copies = aligned(WIDTH), aligned(len(concepts) * WIDTH)
    store(ones, 0, WIDTH, splat(1.0))
    for at in range(0, cells, WIDTH):
        count = cells - at
        # Settling changes the concepts, and the last cells may end short of a whole vector.
        _locate(origins, at, count, patience > 0 or count < WIDTH, copies, concepts)
        for i in changed:
            value = load_from(concepts[i], WIDTH)
            value = _after_first_phase(value, i, outside, rows, dynamics.low, at)
            store(copies, i * WIDTH, WIDTH, value)
            concepts[i] = address(copies, i * WIDTH)
        waiting, iterations = load(ones, 0, count) * patience, splat(0.0)
        for _ in range(dynamics.max_iterations):
            _update(driven, drivers, outside, rows, dynamics, at, concepts, terms, result)
            if not patience:
                break
            change = _commit(result, at, cells, waiting, watched, copies)
            iterations += where(waiting > 0, 1, 0)
            waiting = where(change > dynamics.tolerance, patience, waiting - 1)
            store(taken, at, count, where(waiting > 0, -iterations, iterations))
            if not (waiting > 0).any():
                break
    return result.reshape(driven.shape), taken


@kernel
def _origins(driven: Array, drivers: Array) -> Array:
    """The address of each concept's first cell."""
    cells = driven.shape[1] * driven.shape[2]
    origins = np.empty(len(driven) + len(drivers), np.int64)
    for i in range(len(driven)):
        origins[i] = address(driven, i * cells)
    for i in range(len(drivers)):
        origins[len(driven) + i] = address(drivers, i * cells)
    return origins


@kernel
def _changed_first(rows: Array) -> Array:
    """The concepts that neighbors or a hold change before the local update."""
    changed, count = np.empty(rows.shape[1], np.int64), 0
    for i in range(len(changed)):
        changed[count] = i
        count += rows[COUPLED, i] >= 0 or rows[HELD, i] >= 0
    return changed[:count]


@inlined
def _locate(
    origins: Array, at: int, count: int, copy: bool, copies: Array, concepts: Array
) -> None:
    """Note in ``concepts`` where each lies in the cells from ``at``, in place or as a copy."""
    for i in range(len(concepts)):
        concepts[i] = origins[i] + 8 * at
    if copy:
        for i in range(len(concepts)):
            store(copies, i * WIDTH, WIDTH, load_from(concepts[i], count))
            concepts[i] = address(copies, i * WIDTH)


@inlined
def _after_first_phase(
    value: Lanes, i: int, outside: Array, rows: Array, low: float, at: int
) -> Lanes:
    """A concept with its neighbors' increment and its hold, in the cells from ``at``."""
    cells = outside.shape[1] * outside.shape[2]
    if rows[COUPLED, i] >= 0:
        value = clip(value + load(outside, rows[COUPLED, i] * cells + at, cells - at), low, 1.0)
    if rows[HELD, i] >= 0:
        value = held(value, load(outside, rows[HELD, i] * cells + at, cells - at), low)
    return value


@inlined
def _update(
    driven: Array,
    drivers: Array,
    outside: Array,
    rows: Array,
    dynamics: Dynamics,
    at: int,
    concepts: Array,
    terms: Terms,
    result: Array,
) -> None:
    """Write Eq. 1 of every driven concept, with pushes and holds, for the cells from ``at``."""
    cells = driven.shape[1] * driven.shape[2]
    count, following = cells - at, splat(0.0)
    # Each sum is begun a turn early, so that it overlaps the last concept's transfer.
    for ahead in range(len(driven) + 1):
        i, total = ahead - 1, following
        if ahead < len(driven):
            prefetch(address(driven, ahead * cells + at + WIDTH))
            prefetch(address(result, ahead * cells + at + WIDTH))
            if ahead < len(drivers):
                prefetch(address(drivers, ahead * cells + at + WIDTH))
            following = net_input(ahead, concepts, terms, at)
        if i < 0:
            continue
        if rows[PUSHED, i] >= 0:
            total += _number(terms.gain, 0, at) * load(outside, rows[PUSHED, i] * cells + at, count)
        value = transferred(total, dynamics.transfer, dynamics.steepness)
        if rows[HELD, i] >= 0:
            value = held(value, load(outside, rows[HELD, i] * cells + at, count), dynamics.low)
        store(result, i * cells + at, count, value)


@inlined
def _commit(
    result: Array, at: int, cells: int, waiting: Lanes, watched: Array, copies: Array
) -> Lanes:
    """Keep an update in the lanes that have yet to settle, and give its largest watched change."""
    change, count = splat(0.0), cells - at
    for i in range(len(watched)):
        before = load(copies, i * WIDTH, WIDTH)
        value = where(waiting > 0, load(result, i * cells + at, count), before)
        if watched[i]:
            change = maximum(change, abs(value - before))
        store(copies, i * WIDTH, WIDTH, value)
        store(result, i * cells + at, count, value)
    return change

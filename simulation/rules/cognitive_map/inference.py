"""The local update of a map, the paper's second phase, as one kernel.

Every inference rule is C_i <- f(b_i + sum_j w_ji C_j) for some weights w and offsets b:

==========  ================================================
modified    f(m C_i + g sum_j S_ji C_j); the paper's Eq. 1 at m = g = 1
kosko       the same with m = 0
rescaled    the modified rule on 2 C - 1 in place of C
==========  ================================================
"""

from typing import Any, Literal, get_args

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.kernels.lanes import (
    WIDTH,
    address,
    aligned,
    any_less,
    clip,
    if_less,
    load,
    load_from,
    multiply_add,
    prefetch,
    splat,
    store,
    tanh,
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


def linear_terms(
    weights: Array, driven: int, inference: Inference, memory: float, gain: float
) -> tuple[Array, Array, Array, Array]:
    """The w and b of the first ``driven`` concepts, as compressed rows by target.

    Returns where each target's terms start, their sources, their weights, and the offsets.
    """
    terms = gain * weights.T[:driven]
    if inference != "kosko":
        terms = terms + memory * np.eye(*terms.shape)
    offset = np.zeros(driven)
    if inference == "rescaled":
        terms, offset = 2 * terms, -terms.sum(axis=1)
    target, source = np.nonzero(terms)
    start = np.searchsorted(target, np.arange(driven + 1))
    return start.astype(np.uint64), source.astype(np.uint64), terms[target, source], offset


@inlined
def _transferred(total: Any, transfer: int, steepness: float) -> Any:
    if transfer == RECTIFIED_TANH:
        return tanh(total, steepness, 0.0)
    if transfer == BIVALENT:
        return if_less(0.0, total, 1.0, 0.0)
    if transfer == TRIVALENT:
        return if_less(0.0, total, 1.0, if_less(total, 0.0, -1.0, 0.0))
    if transfer == LINEAR:
        return clip(total * steepness, 0.0, 1.0)
    squashed = clip(
        tanh(total, steepness / 2 if transfer == SIGMOID else steepness, -20.0), -1.0, 1.0
    )
    if transfer == SIGMOID:
        return multiply_add(squashed, 0.5, 0.5)
    if transfer == TANH:
        return squashed
    return if_less(total, 0.0, squashed, if_less(1.0, total, squashed, total))


@kernel
def advance(
    driven: Array,
    drivers: Array,
    outside: Array,
    rows: Array,
    start: Array,
    source: Array,
    weight: Array,
    offset: Array,
    watched: Array,
    settings: tuple[int, float, float, float, float, int, int],
) -> tuple[Array, Array]:
    """Apply the neighbors' increments, then iterate every district's map.

    ``driven``, ``drivers`` and ``outside`` have the shape (row, district, replicate). Districts
    and replicates are alike here, so both run together through the lanes. Each stops for itself
    once its watched concepts have moved by at most the tolerance ``patience`` times in a row.

    Returns the driven concepts and, when settling, the iterations taken, negated where the map
    did not settle.
    """
    transfer, steepness, low, gain, tolerance, patience, limit = settings
    concepts, cells = len(driven), driven.shape[1] * driven.shape[2]
    result, taken = aligned(driven.size), aligned(cells if patience else 0)
    ones, now = np.ones(WIDTH), aligned((concepts + len(drivers)) * WIDTH)
    # Concepts are read where they lie. Those that change first, or that end short of a whole
    # vector, are copied to now.
    places = np.empty(concepts + len(drivers), dtype=np.int64)
    for at in range(0, cells, WIDTH):
        count = cells - at
        for concept in range(concepts):
            places[concept] = address(driven, concept * cells + at)
            if patience or count < WIDTH or max(rows[COUPLED, concept], rows[HELD, concept]) >= 0:
                value = load_from(places[concept], count)
                if rows[COUPLED, concept] >= 0:
                    increment = load(outside, rows[COUPLED, concept] * cells + at, count)
                    value = clip(value + increment, low, 1.0)
                if rows[HELD, concept] >= 0:
                    held = load(outside, rows[HELD, concept] * cells + at, count)
                    value = if_less(held, np.inf, held, value)
                store(now, concept * WIDTH, WIDTH, value)
                places[concept] = address(now, concept * WIDTH)
        for driver in range(len(drivers)):
            row = concepts + driver
            places[row] = address(drivers, driver * cells + at)
            if count < WIDTH:
                store(now, row * WIDTH, WIDTH, load_from(places[row], count))
                places[row] = address(now, row * WIDTH)
        waiting, iterations = load(ones, 0, count) * patience, splat(0.0)
        for _ in range(limit):
            # Each sum is begun a turn early, so that it overlaps the last concept's transfer.
            total = splat(0.0)
            for ahead in range(concepts + 1):
                concept, ready = ahead - 1, total
                if ahead < concepts:
                    prefetch(address(driven, ahead * cells + at + WIDTH))
                    prefetch(address(result, ahead * cells + at + WIDTH))
                    if ahead < len(drivers):
                        prefetch(address(drivers, ahead * cells + at + WIDTH))
                    total = splat(offset[ahead])
                    for term in range(start[ahead], start[ahead + 1]):
                        value = load_from(places[source[term]], WIDTH)
                        total = multiply_add(weight[term], value, total)
                if concept < 0:
                    continue
                if rows[PUSHED, concept] >= 0:
                    push = load(outside, rows[PUSHED, concept] * cells + at, count)
                    ready = multiply_add(gain, push, ready)
                value = _transferred(ready, transfer, steepness)
                if rows[HELD, concept] >= 0:
                    held = load(outside, rows[HELD, concept] * cells + at, count)
                    value = if_less(held, np.inf, held, value)
                store(result, concept * cells + at, count, value)
            if not patience:
                break
            change = splat(0.0)
            for concept in range(concepts):
                before = load(now, concept * WIDTH, WIDTH)
                value = if_less(0.0, waiting, load(result, concept * cells + at, count), before)
                if watched[concept]:
                    moved = if_less(value, before, before - value, value - before)
                    change = if_less(change, moved, moved, change)
                store(now, concept * WIDTH, WIDTH, value)
                store(result, concept * cells + at, count, value)
            iterations = iterations + if_less(0.0, waiting, 1.0, 0.0)
            waiting = if_less(tolerance, change, patience, waiting - 1.0)
            store(taken, at, count, if_less(0.0, waiting, 0.0 - iterations, iterations))
            if not any_less(0.0, waiting):
                break
    return result.reshape(driven.shape), taken

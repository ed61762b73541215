"""Lower bounds on the distance to a tile of rows, which let a search pass most tiles by."""

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.kernels.lanes import (
    WIDTH,
    any_less,
    if_less,
    load,
    multiply_add,
    splat,
    store,
)

SPARSE_SHARE = 0.25
ROUNDING = 1e-12


@kernel
def corners(tiles: Array, out: Array) -> None:
    """Write each tile's least and greatest values to an array shaped (2, tile, column)."""
    for tile in range(len(tiles)):
        for column in range(tiles.shape[1]):
            low, high = np.inf, -np.inf
            for lane in range(WIDTH):
                low, high = (
                    min(low, tiles[tile, column, lane]),
                    max(high, tiles[tile, column, lane]),
                )
            out[0, tile, column], out[1, tile, column] = low, high


@kernel
def add_boxes(
    low: Array, high: Array, columns: Array, point: Array, start: Array, out: Array
) -> int:
    """Add squared distances from a point to the box around each tile, and give the nearest tile."""
    nearest, least = 0, np.inf
    for group in range(len(low)):
        total = load(start, group * WIDTH, WIDTH)
        for column in columns:
            at = (group * low.shape[1] + column) * WIDTH
            under = load(low, at, WIDTH) - point[column]
            over = point[column] - load(high, at, WIDTH)
            gap = if_less(0.0, under, under, if_less(0.0, over, over, 0.0))
            total = multiply_add(gap, gap, total)
        store(out, group * WIDTH, WIDTH, total)
        if any_less(total, least):
            for tile in range(group * WIDTH, (group + 1) * WIDTH):
                if out[tile] < least:
                    nearest, least = tile, out[tile]
    return nearest


@kernel
def squared_norms(tiles: Array, columns: Array) -> Array:
    """Each row's sum of squares over some columns, less a margin for rounding."""
    norms = np.empty(len(tiles) * WIDTH)
    for tile in range(len(tiles)):
        total = splat(0.0)
        for column in columns:
            values = load(tiles, (tile * tiles.shape[1] + column) * WIDTH, WIDTH)
            total = multiply_add(values, values, total)
        store(norms, tile * WIDTH, WIDTH, total * (1 - ROUNDING))
    return norms


@kernel
def floors(
    tiles: Array, low: Array, high: Array, norms: Array, columns: Array, points: Array, out: Array
) -> None:
    """Write a bound on each point's squared distance to each tile, over some columns.

    Boxes tell little among hundreds of aid columns, but |x|^2 - 2 x.q + |q|^2 needs only the few
    in which the point q is not zero. That form cancels digits, so it serves only as a bound.
    """
    used, counts = np.empty((len(points), len(columns)), np.int64), np.zeros(len(points), np.int64)
    for each, point in enumerate(points):
        out[each, : len(tiles)], out[each, len(tiles) :] = 0.0, np.inf
        for column in columns:
            used[each, counts[each]] = column
            counts[each] += point[column] != 0
        if counts[each] >= SPARSE_SHARE * len(columns):
            add_boxes(low, high, columns, point, out[each], out[each])
            counts[each] = -1
    lanes = np.empty(WIDTH)
    for tile in range(len(tiles) if counts.max() >= 0 else 0):
        for each in range(len(points)):
            if counts[each] < 0:
                continue
            total, own = load(norms, tile * WIDTH, WIDTH), 0.0
            for place in range(counts[each]):
                column = used[each, place]
                values = load(tiles, (tile * tiles.shape[1] + column) * WIDTH, WIDTH)
                total = multiply_add(values, -2 * points[each, column], total)
                own += points[each, column] ** 2
            store(lanes, 0, WIDTH, total)
            a, b, c, d = lanes[0], lanes[1], lanes[2], lanes[3]
            for lane in range(4, WIDTH, 4):
                a, b = min(a, lanes[lane]), min(b, lanes[lane + 1])
                c, d = min(c, lanes[lane + 2]), min(d, lanes[lane + 3])
            out[each, tile] = min(a, b, c, d) + own * (1 - ROUNDING)


@inlined
def next_tile(bound: Array, tiles: int, tile: int, left: int, limit: float) -> tuple[int, int]:
    """The next tile, going round in a circle, that may hold a row within the limit."""
    while True:
        tile, left = (tile + 1 if tile + 1 < tiles else 0), left - 1
        if left <= 0 or bound[tile] < limit:
            return tile, left
        if tile + WIDTH <= tiles and not any_less(load(bound, tile, WIDTH), limit):
            tile, left = tile + WIDTH - 1, left - WIDTH + 1

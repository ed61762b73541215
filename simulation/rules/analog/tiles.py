"""Library rows in tiles of one lane a row: distances to them, and lower bounds on those.

The bounds let a search pass most tiles by.
"""

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.kernels.lanes import WIDTH, Lanes, aligned, load, maximum, splat, store
from marchland.simulation.rules.analog.equations import squared_gap

#: Queries are measured together, so that a wide library is read from memory once for them all.
BATCH = 8
SAMPLED_ROWS = 64
SPARSE_SHARE = 0.25
ROUNDING = 1e-12


def distinct(vectors: Array) -> tuple[Array, Array]:
    """An order that puts equal rows together, and where each run of them starts and ends."""
    if not vectors.shape[1]:
        return np.arange(len(vectors)), np.array([0, len(vectors)])
    keys = np.ascontiguousarray(vectors).view((np.void, 8 * vectors.shape[1])).ravel()
    members = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.r_[True, keys[members[1:]] != keys[members[:-1]], True])
    return members, starts


def similar_together(vectors: Array, pool: Array, scale: Array) -> Array:
    """An order of a pool's rows from splitting them, again and again, on the widest column."""
    order = np.arange(len(pool))
    spans = [(0, len(pool))]
    while spans:
        start, stop = spans.pop()
        if stop - start > WIDTH:
            rows = order[start:stop]
            sample = vectors[pool[rows[:: 1 + len(rows) // SAMPLED_ROWS]]] * scale
            spread = np.square(sample - sample.sum(axis=0) / len(sample)).sum(axis=0)
            values = vectors[pool[rows], spread.argmax()]
            # Most counts are zero, so the mean parts unlike rows where the median would not.
            below = np.count_nonzero(values < values.sum() / len(values)) or len(rows) // 2
            cut = WIDTH * min(max(round(below / WIDTH), 1), (len(rows) - 1) // WIDTH)
            order[start:stop] = rows[np.argpartition(values, cut)]
            spans += [(start, start + cut), (start + cut, stop)]
    return order


def tiled(vectors: Array, rows: Array, scale: Array) -> Array:
    """Some rows, scaled, in tiles of shape (tile, column, WIDTH).

    Columns whose scale is zero are left out. Copies of the last row fill the last tile.
    """
    columns = np.flatnonzero(scale)
    shape = (-(-len(rows) // WIDTH), len(columns), WIDTH)
    tiles = aligned(int(np.prod(shape))).reshape(shape)
    _gather(vectors, rows, columns, scale, tiles)
    return tiles


@kernel
def _gather(vectors: Array, rows: Array, columns: Array, scale: Array, tiles: Array) -> None:
    for tile in range(len(tiles)):
        members = rows[tile * WIDTH : (tile + 1) * WIDTH]
        for place, column in enumerate(columns):
            for lane, row in enumerate(members):
                tiles[tile, place, lane] = vectors[row, column] * scale[column]
            for lane in range(len(members), WIDTH):
                tiles[tile, place, lane] = tiles[tile, place, len(members) - 1]


def batched(queries: Array) -> Array:
    """Queries shaped (query, column), padded to whole batches."""
    return np.ascontiguousarray(np.pad(queries, ((0, -len(queries) % BATCH), (0, 0))))


@inlined
def column_of(tiles: Array, tile: int, column: int) -> Lanes:
    """One column of a tile's rows."""
    return load(tiles, (tile * tiles.shape[1] + column) * WIDTH, WIDTH)


@kernel
def measure(
    tiles: Array, tile: int, columns: Array, queries: Array, first: int, out: Array, at: int
) -> None:
    """Squared distances over some columns, from a batch of queries to one tile's rows.

    Those of query ``first + q`` are written from ``out[q, at]`` on.
    """
    stride = out.shape[1]
    for q in range(0, BATCH, 4):
        a = b = c = d = splat(0.0)
        for column in columns:
            values = column_of(tiles, tile, column)
            a += squared_gap(values, queries[first + q, column])
            b += squared_gap(values, queries[first + q + 1, column])
            c += squared_gap(values, queries[first + q + 2, column])
            d += squared_gap(values, queries[first + q + 3, column])
        store(out, q * stride + at, WIDTH, a)
        store(out, (q + 1) * stride + at, WIDTH, b)
        store(out, (q + 2) * stride + at, WIDTH, c)
        store(out, (q + 3) * stride + at, WIDTH, d)


@kernel
def corners(tiles: Array) -> Array:
    """The box around each tile: its least and greatest values, shape (2, tile, column)."""
    box = np.empty((2, len(tiles), tiles.shape[1]))
    for tile in range(len(tiles)):
        for column in range(tiles.shape[1]):
            values = column_of(tiles, tile, column)
            box[0, tile, column], box[1, tile, column] = values.min(), -(-values).min()
    return box


@kernel
def add_boxes(
    low: Array, high: Array, columns: Array, point: Array, start: Array, out: Array
) -> int:
    """Add squared distances from a point to the box around each tile, and give the nearest tile.

    The corners ``low`` and ``high`` are themselves in tiles, with one lane a box.
    """
    nearest, least = 0, np.inf
    for group in range(len(low)):
        total = load(start, group * WIDTH, WIDTH)
        for column in columns:
            under = column_of(low, group, column) - point[column]
            over = point[column] - column_of(high, group, column)
            total += squared_gap(maximum(maximum(under, over), 0.0), 0.0)
        store(out, group * WIDTH, WIDTH, total)
        if (total < least).any():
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
            total += squared_gap(column_of(tiles, tile, column), 0.0)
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
    for tile in range(len(tiles) if counts.max() >= 0 else 0):
        for each in range(len(points)):
            if counts[each] < 0:
                continue
            total, own = load(norms, tile * WIDTH, WIDTH), 0.0
            for place in range(counts[each]):
                column = used[each, place]
                total += column_of(tiles, tile, column) * (-2 * points[each, column])
                own += points[each, column] ** 2
            out[each, tile] = total.min() + own * (1 - ROUNDING)


@inlined
def next_tile(bound: Array, tiles: int, tile: int, left: int, limit: float) -> tuple[int, int]:
    """The next tile, going round in a circle, that may hold a row within the limit."""
    while True:
        tile, left = (tile + 1 if tile + 1 < tiles else 0), left - 1
        if left <= 0 or bound[tile] < limit:
            return tile, left
        if tile + WIDTH <= tiles and not (load(bound, tile, WIDTH) < limit).any():
            tile, left = tile + WIDTH - 1, left - WIDTH + 1

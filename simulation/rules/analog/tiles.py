"""What the nearest-row search and the weight search share: distances and the tie-break."""

from typing import Any

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.kernels.lanes import WIDTH, aligned, load, multiply_add, splat, store

#: Squared distances within this factor are tied: a relative tolerance of 1e-9 on the distance.
TIED = (1 + 1e-9) ** 2
#: Queries are measured together, so that a wide library is read from memory once for them all.
BATCH = 8
RANKS = 8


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
            values = load(tiles, (tile * tiles.shape[1] + column) * WIDTH, WIDTH)
            a = _plus_square(a, values - queries[first + q, column])
            b = _plus_square(b, values - queries[first + q + 1, column])
            c = _plus_square(c, values - queries[first + q + 2, column])
            d = _plus_square(d, values - queries[first + q + 3, column])
        store(out, q * stride + at, WIDTH, a)
        store(out, (q + 1) * stride + at, WIDTH, b)
        store(out, (q + 2) * stride + at, WIDTH, c)
        store(out, (q + 3) * stride + at, WIDTH, d)


@kernel
def _plus_square(total: Any, gap: Any) -> Any:
    return multiply_add(gap, gap, total)


@inlined
def tie_rank(labels: Array, row: int, province: int, district: int) -> int:
    """How strongly a tied row is preferred.

    Keeping the highest rank narrows to the same province, then the same district, then a holy
    month, and skips any filter that would leave nothing.
    """
    return 4 * (labels[row, 0] == province) + 2 * (labels[row, 1] == district) + labels[row, 2]

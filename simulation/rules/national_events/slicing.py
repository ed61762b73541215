"""The paper's sampler: slice sampling in a shrinking rectangle (Neal, 2003, section 5.1)."""

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.kernels.compile import kernel
from marchland.simulation.kernels.streams import stream_key, uniform_at
from marchland.simulation.rules.national_events.density import (
    MAX_ROUNDS,
    MAX_SAMPLES,
    NO_LAND,
    Density,
    log_density_at,
)

CORNERS = np.array([(0, 0), (1, 1), (0, 1), (1, 0)])


def slice_sample(
    density: Density, count: int, *, thinning: int = 10, burn_in: int = 100, seed: int = 0
) -> Array:
    """Four chains of ``count`` places on land, as (latitude, longitude): shape (4, count, 2).

    The chains start at the corners of the events' extent, which is also the rectangle's size, so
    that they can jump between modes. As in the paper, places off the land are thrown away. What
    is left follows the masked density.
    """
    if min(count, thinning) < 1 or not 0 <= burn_in <= MAX_SAMPLES - count * thinning:
        raise MarchlandError(
            "count and thinning must be 1 or more, and burn_in 0 or more, with at most "
            f"{MAX_SAMPLES:,} moves a chain."
        )
    low, extent = density.sites.min(axis=1), np.ptp(density.sites, axis=1)
    widths = np.maximum(extent, 10 * density.length_km)
    key = stream_key(seed, "density", "slice")
    chains = []
    for chain, corner in enumerate(CORNERS):
        point, moves, places = low + corner * extent, burn_in, np.empty((0, 2))
        _walk(density.terms, widths, point, key, chain, 0, burn_in, np.empty((1, 2)))
        while len(places) < count:
            if moves > burn_in + MAX_ROUNDS * count * thinning:
                raise MarchlandError(NO_LAND)
            points = np.empty((max(count - len(places), 10), 2))
            _walk(density.terms, widths, point, key, chain, moves, thinning, points)
            moves += thinning * len(points)
            visited = density.plane.restore(points)
            places = np.concatenate([places, visited[density.on_land(visited)]])
        chains.append(places[:count])
    return np.array(chains)


@kernel
def _walk(
    terms: tuple, widths: Array, point: Array, key: int, chain: int, move: int, by: int, out: Array
) -> None:
    """Move ``point`` on from move number ``move``, and record it after every ``by`` moves."""
    scratch, sides, trial = np.empty(len(terms[1])), np.empty((2, 2)), np.empty(2)
    height = log_density_at(terms, point[0], point[1], -1, scratch)
    for row in range(len(out)):
        for step in range(move + row * by, move + (row + 1) * by):
            level = height + np.log(uniform_at(key, step, chain, 2, 0))
            for axis in range(2):
                sides[axis, 0] = point[axis] - widths[axis] * uniform_at(key, step, chain, axis, 0)
                sides[axis, 1] = sides[axis, 0] + widths[axis]
            height, tries = -np.inf, 0
            while height < level:
                tries += 1
                for axis in range(2):
                    share = uniform_at(key, step, chain, axis, tries)
                    trial[axis] = sides[axis, 0] + share * (sides[axis, 1] - sides[axis, 0])
                    sides[axis, int(trial[axis] > point[axis])] = trial[axis]
                height = log_density_at(terms, trial[0], trial[1], -1, scratch)
            point[0], point[1] = trial[0], trial[1]
        out[row, 0], out[row, 1] = point[0], point[1]

"""How near the hot kernels come to the processor's limits: python benchmarks/limits.py.

A kernel's floor is the time that its multiplications would take at the measured peak rate, or that
its bytes would take at the speed of copying an array of that size, whichever is longer. Additions,
divisions and comparisons count as free, so no floor can be reached.
"""

from timing import best_of, print_table

# isort: split
import numba
import numpy as np

from marchland import CognitiveMap, generate_space
from marchland.scenarios.presets.insurgency import insurgency_map
from marchland.simulation.arrays import frozen
from marchland.simulation.kernels.counts import negative_binomial
from marchland.simulation.kernels.lanes import WIDTH, aligned, load, store
from marchland.simulation.kernels.streams import Random
from marchland.simulation.rules.analog import tiles
from marchland.simulation.rules.armed_groups.ground import _presence
from marchland.simulation.rules.cognitive_map.inference import advance

ROUNDS = 10**6
TANH_PRODUCTS, PHILOX_PRODUCTS, PRESENCE_PRODUCTS = 8, 20, 6
RANDOM = np.random.default_rng(0)


@numba.njit
def spin(values):
    """Three independent chains of multiply-adds, which keep the units full."""
    a = load(values, 0, WIDTH)
    b, c = a + 1.0, a + 2.0
    for _ in range(ROUNDS):
        a, b, c = a * 0.9 + 0.1, b * 0.9 + 0.1, c * 0.9 + 0.1
    store(values, 0, WIDTH, a + b + c)


def map_update(districts, replicates):
    rule = CognitiveMap(map=insurgency_map())
    driven, drivers = (
        frozen(RANDOM.random((len(names), districts, replicates)))
        for names in (rule.driven, rule.drivers)
    )
    arguments = (np.empty((0, districts, replicates)), rule._unheard, *rule._program)
    products = len(rule.map.links()) + len(rule.driven) * (1 + TANH_PRODUCTS)
    moved = 2 * driven.nbytes + drivers.nbytes
    return lambda: advance(driven, drivers, *arguments), products * driven[0].size, moved


def neighbor_mean(rows, columns, replicates):
    world = generate_space("grid", rows=rows, columns=columns)[0]
    values = RANDOM.random((len(world), replicates))
    links = 2 * len(world.edges())
    moved = 2 * values.nbytes + 4 * links + 12 * len(world)
    return lambda: world.neighbor_mean(values), links * replicates, moved


def uniform():
    stream = Random(1, "rule", 1, np.arange(64), 774)
    return lambda: stream.uniform("label"), PHILOX_PRODUCTS * 774 * 64, 8 * 774 * 64


def counts():
    chance, mean = RANDOM.random((774, 64)), RANDOM.lognormal(-3.5, 1.2, (774, 64))
    return lambda: negative_binomial(chance, mean, 0.7), 0, 3 * mean.nbytes


def presence():
    centers, vectors = RANDOM.random((3, 774)) / 2, RANDOM.random((3, 36, 64)) / 2
    peak = RANDOM.random((36, 64))
    products = PRESENCE_PRODUCTS * 774 * peak.size
    return lambda: _presence(centers, vectors, peak, peak), products, 8 * 774 * 64


def analog_distances():
    library = aligned(357 * WIDTH).reshape(1, 357, WIDTH)
    library[:] = RANDOM.random(library.shape)
    queries, out = RANDOM.random((tiles.BATCH, 357)), np.empty((tiles.BATCH, WIDTH))
    arguments = (library, 0, np.arange(357), queries, 0, out, 0)
    return lambda: tiles.measure(*arguments), tiles.BATCH * library.size, library.nbytes


def rows():
    peak = 3 * WIDTH * ROUNDS / best_of(5, lambda: spin(np.ones(WIDTH)))[0]
    print(f"Peak: {peak / 1e9:.0f} billion float64 multiply-adds a second.\n")
    yield "Kernel", "Microseconds", "Floor", "Set by", "Times the floor"
    for name, (work, products, moved) in {
        "Map update, 398 districts x 64 replicates": map_update(398, 64),
        "Map update, 100,000 x 1": map_update(100_000, 1),
        "Neighbor mean, 400 x 64": neighbor_mean(20, 20, 64),
        "Neighbor mean, 100,000 x 1": neighbor_mean(250, 400, 1),
        "Uniform numbers, 774 x 64": uniform(),
        "Event counts, mostly quiet, 774 x 64": counts(),
        "Presence of 36 groups, 774 x 64": presence(),
        "Analog distances, one tile of 357 columns": analog_distances(),
    }.items():
        source, target = np.ones((2, moved // 16))
        copying = best_of(50, lambda source=source, target=target: np.copyto(target, source))[0]
        floor, limit = max((products / peak, "arithmetic"), (copying, "memory"))
        seconds = best_of(200, work)[0]
        yield name, f"{seconds * 1e6:,.0f}", f"{floor * 1e6:,.0f}", limit, f"{seconds / floor:.1f}"


if __name__ == "__main__":
    header, *table = rows()
    print_table(header, table)

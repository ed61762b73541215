"""A district's region, as the places where a random walk from it ends."""

from functools import reduce
from operator import matmul

from marchland.simulation.arrays import Array
from marchland.simulation.world import World

STAYING = 0.3  # The chance that a move stays put.


def walked(values: Array, world: World, moves: int) -> Array:
    """The mean of values shaped (..., district, any) where each district's walk ends."""
    for _ in range(moves):
        following = world.neighbor_mean(values)
        following *= 1 - STAYING
        following += STAYING * values
        values = following
    return values


def returning(world: World, half_of_moves: int) -> Array:
    """The chance that each district's walk ends where it began."""
    from scipy import sparse  # Slow to import, and only fitting needs it.

    borders, shape = world.layer(), (len(world), len(world))
    moving = sparse.csr_array((borders.share, borders.neighbor, borders.start), shape)
    move = STAYING * sparse.eye_array(len(world), format="csr") + (1 - STAYING) * moving
    half = reduce(matmul, [move] * half_of_moves)
    return half.multiply(half.T).sum(axis=1)

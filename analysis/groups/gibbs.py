"""One Gibbs sweep of the additive and multiplicative effects probit.

Actor i attacks j in year t when z = x'b + a_i + c_j + u_i'v_j + e is positive. The errors of a
pair's two directions have unit variance and correlation rho. Actor effects are constant over the
years, so most steps need only each pair's sums.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from marchland.analysis.groups.draws import (
    correlation,
    fill_normal,
    gaussian,
    normal_above,
    precision_of,
)
from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import inlined, reordered
from marchland.simulation.kernels.lanes import load, multiply_add, store

STRIP = 2048  # Cells that stay in the fastest cache while every term passes over them.


class Data(NamedTuple):
    """Cells in order of pair, with the two directions of each pair-year side by side.

    Attributes
    ----------
    covariates
        Shape (term, cell), in single precision so that they fit in the cache.
    sign
        1 for a conflict, -1 for none and 0 for a cell that is held out.
    pairs, first_cell
        Each pair's two actors (pair, 2), and where its cells begin (pair + 1,).
    years
        The number of years of each pair of actors, shape (actor, actor).
    gram, crossed
        For the design of b, then each actor's a and c: its product with itself, and with the
        design of the opposite directions.
    prior
        The precision of b.
    """

    covariates: Array
    sign: Array
    pairs: Array
    first_cell: Array
    years: Array
    gram: Array
    crossed: Array
    prior: Array


class Chain(NamedTuple):
    """The sampler's state, which a sweep changes in place.

    Attributes
    ----------
    latent, linear
        z and x'b for each cell.
    effects
        b, then each actor's a and c.
    factors
        Each actor's u and then v, shape (actor, 2 * rank).
    rho
        Shape (1,).
    """

    latent: Array
    linear: Array
    effects: Array
    factors: Array
    rho: Array


@reordered
def run_chain(data: Data, chain: Chain, sweeps: int, asked: Array, rng: Any) -> tuple[Array, Array]:
    """Take sweeps. Give b and rho after each, and the mean chance in the ``asked`` cells.

    ``asked`` has one row a cell: the cell, its sender and its receiver.
    """
    terms, actors = len(data.prior), len(data.years)
    trace, chance = np.empty((sweeps, terms + 1)), np.zeros(len(asked))
    whitened, sums = np.empty(len(data.sign)), np.zeros((actors, actors))
    additive = chain.effects[terms:].reshape(actors, 2)
    for sweep in range(sweeps):
        _draw_latent(data, chain, additive, whitened, sums, rng)
        _draw_effects(data, chain, whitened, sums, precision_of(additive, rng), rng)
        squares, products = _residuals(data, chain, additive, sums)
        _draw_factors(data.years, chain.factors, sums, chain.rho[0], rng)
        for pair in range(len(data.pairs)):
            i, j = data.pairs[pair, 0], data.pairs[pair, 1]
            out, back = _affinity(chain.factors, i, j), _affinity(chain.factors, j, i)
            years = data.years[i, j]
            squares += out * (years * out - 2 * sums[i, j]) + back * (years * back - 2 * sums[j, i])
            products += years * out * back - out * sums[j, i] - back * sums[i, j]
        chain.rho[0] = correlation(len(data.sign) // 2, squares, products, rng)
        for term in range(terms):
            trace[sweep, term] = chain.effects[term]
        trace[sweep, terms] = chain.rho[0]
        for row in range(len(asked)):
            cell, i, j = asked[row, 0], asked[row, 1], asked[row, 2]
            mean = chain.linear[cell] + additive[i, 0] + additive[j, 1]
            mean += _affinity(chain.factors, i, j)
            chance[row] += math.erfc(-mean / np.sqrt(2.0)) / (2 * sweeps)
    return trace, chance


@inlined
def _affinity(factors: Array, sender: int, receiver: int) -> float:
    rank, total = factors.shape[1] // 2, 0.0
    for axis in range(rank):
        total += factors[sender, axis] * factors[receiver, rank + axis]
    return total


@reordered
def _draw_latent(
    data: Data, chain: Chain, additive: Array, whitened: Array, sums: Array, rng: Any
) -> None:
    """Draw each direction of z given the other.

    ``whitened`` gets z - u'v times the errors' precision, and ``sums`` its totals by pair.
    """
    latent, linear, sign, rho = chain.latent, chain.linear, data.sign, chain.rho[0]
    scale, boost = np.sqrt(1 - rho * rho), 1 / (1 - rho * rho)
    fill_normal(whitened, rng)
    for pair in range(len(data.pairs)):
        i, j = data.pairs[pair, 0], data.pairs[pair, 1]
        out, back = _affinity(chain.factors, i, j), _affinity(chain.factors, j, i)
        lift_out = additive[i, 0] + additive[j, 1] + out
        lift_back = additive[j, 0] + additive[i, 1] + back
        total_out = total_back = 0.0
        for cell in range(data.first_cell[pair], data.first_cell[pair + 1], 2):
            here, there = np.uint64(cell), np.uint64(cell + 1)
            mean_out, mean_back = linear[here] + lift_out, linear[there] + lift_back
            # Nearly every cell is peaceful and far below zero, so the first try usually stands.
            center, side = mean_out + rho * (latent[there] - mean_back), sign[here]
            z_out = center + scale * whitened[here]
            if z_out * side < 0:
                z_out = center + side * scale * normal_above(-side * center / scale, rng)
            center, side = mean_back + rho * (z_out - mean_out), sign[there]
            z_back = center + scale * whitened[there]
            if z_back * side < 0:
                z_back = center + side * scale * normal_above(-side * center / scale, rng)
            latent[here], latent[there] = z_out, z_back
            white_out = boost * (z_out - out - rho * (z_back - back))
            white_back = boost * (z_back - back - rho * (z_out - out))
            whitened[here], whitened[there] = white_out, white_back
            total_out += white_out
            total_back += white_back
        sums[i, j], sums[j, i] = total_out, total_back


@reordered
def _draw_effects(
    data: Data, chain: Chain, whitened: Array, sums: Array, additive_prior: Array, rng: Any
) -> None:
    """Draw b, a and c together, and refresh x'b."""
    effects, rho, terms, size = chain.effects, chain.rho[0], len(data.prior), len(chain.effects)
    precision, boost = np.empty((size, size)), 1 / (1 - rho * rho)
    for row in range(size):
        effects[row] = 0.0
        for column in range(size):
            precision[row, column] = boost * (
                data.gram[row, column] - rho * data.crossed[row, column]
            )
    _multiply_left(whitened, data.covariates, effects)
    for term in range(terms):
        for other in range(terms):
            precision[term, other] += data.prior[term, other]
    for i in range(len(sums)):
        at = terms + 2 * i
        for row in range(2):
            for column in range(2):
                precision[at + row, at + column] += additive_prior[row, column]
        for j in range(len(sums)):
            effects[at] += sums[i, j]
            effects[at + 1] += sums[j, i]
    gaussian(precision, effects, rng)
    _multiply_right(data.covariates, effects, chain.linear)


@reordered
def _multiply_left(cells: Array, covariates: Array, out: Array) -> None:
    for first in range(0, len(cells), STRIP):
        strip = cells[first : first + STRIP]
        for term in range(len(covariates)):
            column, total = covariates[term, first : first + STRIP], 0.0
            for cell in range(len(strip)):
                total += strip[cell] * column[cell]
            out[term] += total


@reordered
def _multiply_right(covariates: Array, slopes: Array, out: Array) -> None:
    for first in range((len(out) - 1) // STRIP * STRIP, -1, -STRIP):  # The end is still in cache.
        strip = out[first : first + STRIP]
        strip[:] = 0.0
        for term in range(len(covariates)):
            column, slope = covariates[term, first : first + STRIP], slopes[term]
            for cell in range(len(strip)):
                strip[cell] += slope * column[cell]


@reordered
def _residuals(data: Data, chain: Chain, additive: Array, sums: Array) -> tuple[float, float]:
    """Total z - x'b - a - c by pair into ``sums``; give its squares and its pairs' products."""
    latent, linear = chain.latent, chain.linear
    squares = products = 0.0
    for pair in range(len(data.pairs)):
        i, j = data.pairs[pair, 0], data.pairs[pair, 1]
        lift_out, lift_back = additive[i, 0] + additive[j, 1], additive[j, 0] + additive[i, 1]
        total_out = total_back = 0.0
        for cell in range(data.first_cell[pair], data.first_cell[pair + 1], 2):
            here, there = np.uint64(cell), np.uint64(cell + 1)
            out = latent[here] - linear[here] - lift_out
            back = latent[there] - linear[there] - lift_back
            total_out += out
            total_back += back
            squares += out * out + back * back
            products += out * back
        sums[i, j], sums[j, i] = total_out, total_back
    return squares, products


@reordered
def _draw_factors(years: Array, factors: Array, sums: Array, rho: float, rng: Any) -> None:
    """Draw the factors' covariance, then each actor's u and v together, given all the others."""
    actors, size = factors.shape
    rank, boost = size // 2, 1 / (1 - rho * rho)
    prior = precision_of(factors, rng)
    precision, shift = np.empty((size, size)), np.empty(size)
    # An actor's u meets the others' v, and its v their u.
    facing, outer = np.empty((actors, size)), np.empty((actors, size, size))
    for i in range(actors):
        _face(factors, i, rho, facing, outer)
    for i in range(actors):
        products = load(prior, 0, size * size)
        sent = received = load(facing, 0, 0)
        for j in range(actors):
            added, other = load(outer, j * size * size, size * size), load(facing, j * size, size)
            products = multiply_add(added, boost * years[i, j], products)
            sent = multiply_add(other, sums[i, j] - rho * sums[j, i], sent)
            received = multiply_add(other, sums[j, i] - rho * sums[i, j], received)
        store(precision, 0, size * size, products)
        store(shift, 0, size, received * boost)
        store(shift, 0, rank, sent * boost)
        gaussian(precision, shift, rng)
        for row in range(size):
            factors[i, row] = shift[row]
        _face(factors, i, rho, facing, outer)


@inlined
def _face(factors: Array, actor: int, rho: float, facing: Array, outer: Array) -> None:
    """Note what an actor adds to the others' regressions: its v and u, and their products."""
    size = factors.shape[1]
    rank = size // 2
    for axis in range(rank):
        facing[actor, axis], facing[actor, rank + axis] = (
            factors[actor, rank + axis],
            factors[actor, axis],
        )
    for row in range(size):
        for column in range(size):
            mixing = 1.0 if (row < rank) == (column < rank) else -rho
            outer[actor, row, column] = mixing * facing[actor, row] * facing[actor, column]

"""The additive and multiplicative effects probit, and its Gibbs sampler.

Actor i attacks j in year t when z = x'b + a_i + c_j + u_i'v_j + e is positive. The errors of a
pair's two directions have unit variance and correlation rho. In the sampler, values by cell have
the shape (2, pair-year), so that ``z[::-1]`` is each cell's opposite direction.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.random import SFC64, Generator
from scipy import linalg, sparse
from scipy.special import log_ndtr, ndtr, ndtri_exp
from threadpoolctl import threadpool_limits

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import kernel

PRIOR_CELLS = 0.01  # The prior on b holds as much information as this share of one cell.
CORRELATIONS = np.linspace(-0.998, 0.998, 999)


@dataclass(frozen=True, eq=False)
class Cells:
    """Directed pair-years. Both directions of each must be there.

    Parameters
    ----------
    year, sender, receiver
        Whole numbers, shape (cell,). Actors are numbered from 0.
    conflict
        1 or 0, or NaN where it is unknown or held out.
    covariates
        Shape (cell, term), with the intercept first.
    """

    year: Array
    sender: Array
    receiver: Array
    conflict: Array
    covariates: Array


@dataclass(frozen=True, eq=False)
class Posterior:
    """What a chain found.

    Attributes
    ----------
    draws
        Each term's coefficient and then rho, shape (term + 1, sweep).
    chance
        The posterior mean chance of conflict in each cell whose outcome was NaN.
    """

    draws: Array
    chance: Array


class Network:
    """The cells as the sampler needs them. ``order`` gives their rows, shape (2, pair-year).

    Attributes
    ----------
    sign
        1 for a conflict, -1 for none and 0 for an unknown outcome.
    years
        The number of years of each pair, shape (actor, actor).
    gram, crossed
        For the design of b, then each actor's a and c: its product with itself, and with the
        design of the opposite directions.
    """

    def __init__(self, cells: Cells) -> None:
        i, j = cells.sender, cells.receiver
        order = np.lexsort((np.maximum(i, j), np.minimum(i, j), cells.year, i > j))
        i, j, self.actors = i[order], j[order], int(i.max()) + 1
        self.order, self._pair = order.reshape(2, -1), i * self.actors + j
        self.covariates = np.asfortranarray(cells.covariates[order])
        self.prior = coefficient_prior(self.covariates)
        self.sign = np.nan_to_num(2 * cells.conflict[self.order] - 1)
        self.years = self.by_pair(np.ones(len(order)))
        role = sparse.eye_array(2 * self.actors, format="csr")
        design = sparse.hstack([self.covariates, role[2 * i] + role[2 * j + 1]], format="csr")
        opposite = np.roll(np.arange(len(order)), len(order) // 2)
        self.gram = (design.T @ design).toarray()
        self.crossed = (design.T @ design[opposite]).toarray()

    def by_pair(self, values: Array) -> Array:
        """Sum cells' values over the years, by sender and receiver."""
        return np.bincount(self._pair, values.ravel(), self.actors**2).reshape(self.actors, -1)

    def by_cell(self, values: Array) -> Array:
        """Give each cell the value of its sender and receiver."""
        return values.take(self._pair).reshape(2, -1)

    def additive_mean(self, b: Array, ac: Array) -> Array:
        """X'b + a_i + c_j, from each actor's a and c (actor, 2)."""
        return (self.covariates @ b).reshape(2, -1) + self.by_cell(ac[:, :1] + ac[:, 1])

    def multiplicative_mean(self, uv: Array) -> Array:
        """u_i'v_j, from each actor's u and then v (actor, 2 * rank)."""
        u, v = np.hsplit(uv, 2)
        return self.by_cell(u @ v.T)


def gibbs(
    network: Network, b: Array, rank: int, rng: Generator
) -> Iterator[tuple[Array, float, Array]]:
    """Sweep without end from the coefficients ``b``, yielding b, rho and the mean of z."""
    ac, uv = rng.normal(0, 0.3, (network.actors, 2)), rng.normal(0, 0.3, (network.actors, 2 * rank))
    multiplicative = network.multiplicative_mean(uv)
    mean = network.additive_mean(b, ac) + multiplicative
    z, rho = mean.copy(), 0.0
    while True:
        for way, back in ((0, 1), (1, 0)):
            center = mean[way] + rho * (z[back] - mean[back])
            z[way] = draw_truncated(center, np.sqrt(1 - rho**2), network.sign[way], rng)
        b, ac = draw_effects(network, z - multiplicative, draw_precision(ac, rng), rho, rng)
        additive = network.additive_mean(b, ac)
        if rank:
            sums, prior = network.by_pair(z - additive), draw_precision(uv, rng)
            uv = draw_factors(uv, sums, network.years, prior, rho, rng.standard_normal(uv.shape))
            multiplicative = network.multiplicative_mean(uv)
        mean = additive + multiplicative
        rho = draw_correlation(z - mean, rng)
        yield b, rho, mean


def draw_truncated(mean: Array, sd: float, sign: Array, rng: Generator) -> Array:
    """Normal numbers that have the given signs, or either sign where that is 0."""
    z = mean + sd * rng.standard_normal(len(mean))
    # Nearly all stand. The rest are drawn by the inverse CDF, in logs for the far tails.
    wrong = np.flatnonzero(z * sign < 0)
    side = sd * sign[wrong]
    log_tail = log_ndtr(mean[wrong] / side) - rng.standard_exponential(len(wrong))
    z[wrong] = mean[wrong] - side * ndtri_exp(log_tail)
    return z


def draw_effects(
    network: Network, residual: Array, ac_prior: Array, rho: float, rng: Generator
) -> tuple[Array, Array]:
    """Draw b, a and c together: a Bayesian regression of z - u'v, with correlated errors."""
    terms = len(network.prior)
    precision = (network.gram - rho * network.crossed) / (1 - rho**2)
    precision[:terms, :terms] += network.prior
    own = np.arange(terms, len(precision)).reshape(-1, 2)
    precision[own[:, :, None], own[:, None]] += ac_prior
    weighted = (residual - rho * residual[::-1]) / (1 - rho**2)
    sums = network.by_pair(weighted)
    by_role = np.column_stack([sums.sum(axis=1), sums.sum(axis=0)])
    shift = np.append(weighted.ravel() @ network.covariates, by_role)
    # As in ``draw_factors``, the draw is from N(precision^-1 shift, precision^-1).
    root = linalg.cholesky(precision, lower=True)
    drawn = linalg.cho_solve((root, True), shift + root @ rng.standard_normal(len(shift)))
    return drawn[:terms], drawn[terms:].reshape(-1, 2)


@kernel
def draw_factors(
    uv: Array, sums: Array, years: Array, prior: Array, rho: float, noise: Array
) -> Array:
    """Draw each actor's u and v in turn, given the others'.

    ``sums`` totals z - x'b - a - c by pair. What an actor sends is a regression on the others' v,
    and what it receives one on their u.
    """
    uv, size = uv.copy(), uv.shape[1]
    rank = size // 2
    error_precision = np.array([[1.0, -rho], [-rho, 1.0]]) / (1 - rho**2)
    weighted = (sums - rho * sums.T) / (1 - rho**2)
    way, partner = np.arange(size) // rank, np.roll(np.arange(size), rank)
    for i in range(len(uv)):
        precision, shift = prior.copy(), np.zeros(size)
        for j in range(len(uv)):
            for k in range(size):
                x = uv[j, partner[k]]
                shift[k] += x * (weighted[j, i] if way[k] else weighted[i, j])
                for m in range(size):
                    weight = years[i, j] * error_precision[way[k], way[m]]
                    precision[k, m] += weight * x * uv[j, partner[m]]
        uv[i] = np.linalg.solve(precision, shift + np.linalg.cholesky(precision) @ noise[i])
    return uv


def draw_precision(effects: Array, rng: Generator) -> Array:
    """The inverse covariance of actors' effects, under an inverse-Wishart prior with mean I."""
    actors, size = effects.shape
    root = np.linalg.cholesky(np.linalg.inv(np.eye(size) + effects.T @ effects))
    normals = root @ rng.standard_normal((size, actors + size + 2))
    return normals @ normals.T


def draw_correlation(errors: Array, rng: Generator) -> float:
    """Rho, on a grid, under the arcsine prior."""
    rho, pairs = CORRELATIONS, errors.shape[1]
    misfit = (np.vdot(errors, errors) - 2 * rho * (errors[0] @ errors[1])) / (1 - rho**2)
    log_density = -((pairs + 1) * np.log(1 - rho**2) + misfit) / 2
    return float(rho[np.argmax(log_density + rng.gumbel(size=len(rho)))])


def coefficient_prior(covariates: Array) -> Array:
    """The precision of b, which is N(0, 100 N (X'X)^-1) for N cells."""
    return covariates.T @ covariates * PRIOR_CELLS / len(covariates)


def sample(cells: Cells, *, sweeps: int, seed: int | list[int], rank: int = 2) -> Posterior:
    """Keep ``sweeps`` sweeps of the Gibbs sampler, after a quarter as many of burn-in."""
    # Threads would slow these small products, and make their last digits depend on the workers.
    with threadpool_limits(1):
        network = Network(cells)
        unknown = np.argsort(network.order, axis=None)[np.isnan(cells.conflict)]
        chain = gibbs(network, plain_probit(cells), rank, Generator(SFC64(seed)))
        draws, chance = [], np.zeros(len(unknown))
        for b, rho, mean in islice(chain, sweeps // 4, sweeps // 4 + sweeps):
            draws.append(np.append(b, rho))
            chance += ndtr(mean.take(unknown)) / sweeps
    return Posterior(np.transpose(draws), chance)


def plain_probit(cells: Cells) -> Array:
    """The most probable coefficients with no actor effects, by Newton's method."""
    known = ~np.isnan(cells.conflict)
    signed = cells.covariates[known] * (2 * cells.conflict[known, None] - 1)
    prior = coefficient_prior(cells.covariates)
    b = np.zeros(len(prior))
    for _ in range(50):
        margin = signed @ b
        hazard = np.exp(-(margin**2) / 2 - log_ndtr(margin)) / np.sqrt(2 * np.pi)
        gradient = hazard @ signed - prior @ b
        information = (signed.T * (hazard * (hazard + margin))) @ signed + prior
        change = np.linalg.solve(information, gradient)
        b += change
        if change @ gradient < 1e-8:
            break
    return b


def plain_chance(cells: Cells) -> Array:
    """The plain probit's chance of conflict in each cell whose outcome is NaN."""
    with threadpool_limits(1):
        return ndtr(cells.covariates[np.isnan(cells.conflict)] @ plain_probit(cells))

"""The additive and multiplicative effects probit, on arrays."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr, ndtr

from marchland.analysis.groups.gibbs import Chain, Data, run_chain
from marchland.simulation.arrays import Array

PRIOR_CELLS = 0.01  # The prior on b holds as much information as this share of one cell.
CELL_SWEEPS_A_CALL = 10_000_000  # Compiled code cannot be interrupted, so it runs in short turns.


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
    affinity
        u'v at the last sweep, shape (actor, actor). Neither factor is identified alone.
    """

    draws: Array
    chance: Array
    affinity: Array


def sample(cells: Cells, *, sweeps: int, seed: int | list[int], rank: int = 2) -> Posterior:
    """Keep ``sweeps`` sweeps of the Gibbs sampler, after a quarter as many to settle."""
    assert rank in (0, 1, 2), "An actor's precision must fit in one vector."
    low, high = np.minimum(cells.sender, cells.receiver), np.maximum(cells.sender, cells.receiver)
    order = np.lexsort((cells.sender, cells.year, high, low))
    data = _arranged(cells, order)
    rng = np.random.Generator(np.random.SFC64(seed))
    actors, start = len(data.years), plain_probit(cells)
    linear = np.einsum("ct,t", cells.covariates[order], start)
    chain = Chain(
        latent=linear.copy(),
        linear=linear,
        effects=np.concatenate([start, rng.normal(0, 0.3, 2 * actors)]),
        factors=rng.normal(0, 0.3, (actors, 2 * rank)),
        rho=np.zeros(1),
    )
    asked = np.column_stack([np.argsort(order), cells.sender, cells.receiver])
    asked = asked[np.isnan(cells.conflict)].astype(np.int64)
    turn = max(CELL_SWEEPS_A_CALL // len(order), 1)
    for done in range(0, sweeps // 4, turn):
        run_chain(data, chain, min(turn, sweeps // 4 - done), asked[:0], rng)
    turns = [
        run_chain(data, chain, min(turn, sweeps - done), asked, rng)
        for done in range(0, sweeps, turn)
    ]
    return Posterior(
        draws=np.concatenate([trace for trace, _ in turns]).T,
        chance=np.sum([chance * len(trace) / sweeps for trace, chance in turns], axis=0),
        affinity=chain.factors[:, :rank] @ chain.factors[:, rank:].T,
    )


def plain_probit(cells: Cells) -> Array:
    """The most probable coefficients with no actor effects, by Newton's method."""
    known = ~np.isnan(cells.conflict)
    signed = cells.covariates[known] * (2 * cells.conflict[known, None] - 1)
    prior = _prior(cells.covariates)
    found = np.zeros(len(prior))
    # Unlike BLAS, einsum gives the same bits on any number of threads, and so does the chain.
    for _ in range(50):
        margin = np.einsum("ct,t", signed, found)
        hazard = np.exp(-(margin**2) / 2 - log_ndtr(margin)) / np.sqrt(2 * np.pi)
        slope = np.einsum("ct,c", signed, hazard) - prior @ found
        bend = np.einsum("cs,ct", signed * (hazard * (hazard + margin))[:, None], signed) + prior
        change = np.linalg.solve(bend, slope)
        found += change
        if change @ slope < 1e-8:
            break
    return found


def plain_chance(cells: Cells) -> Array:
    """The plain probit's chance of conflict in each cell whose outcome is NaN."""
    return ndtr(cells.covariates[np.isnan(cells.conflict)] @ plain_probit(cells))


def _prior(covariates: Array) -> Array:
    return np.einsum("cs,ct", covariates, covariates) * PRIOR_CELLS / len(covariates)


def _arranged(cells: Cells, order: Array) -> Data:
    sender, receiver = cells.sender[order], cells.receiver[order]
    actors, rows = int(sender.max()) + 1, np.arange(len(order))
    roles = (np.ones(2 * len(rows)), (np.tile(rows, 2), np.r_[2 * sender, 2 * receiver + 1]))
    covariates = cells.covariates[order].astype(np.float32)
    blocks = [sparse.csr_array(covariates), sparse.csr_array(roles)]
    design = sparse.hstack(blocks, format="csr")
    pairs, first = np.unique(sender[::2] * actors + receiver[::2], return_index=True)
    years = np.zeros((actors, actors))
    np.add.at(years, (sender, receiver), 1)
    return Data(
        covariates=covariates.T.copy(),
        sign=np.nan_to_num(2 * cells.conflict[order] - 1).astype(np.int8),
        pairs=np.column_stack(np.divmod(pairs, actors)).astype(np.int64),
        first_cell=np.append(2 * first, len(order)).astype(np.int64),
        years=years,
        gram=(design.T @ design).toarray(order="C"),
        crossed=(design.T @ design[rows ^ 1]).toarray(order="C"),
        prior=_prior(cells.covariates),
    )

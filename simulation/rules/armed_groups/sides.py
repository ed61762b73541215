"""How a district's events are shared among pairs of sides, as fitted to the history.

A pair's weight in a district is the sum of three terms:

1. its remembered events at home and next door, weighted as the rule that makes events weighs them;
2. its part of the background, which goes to the pairs of the nearest violent districts;
3. for a new group, ``novelty`` times the background.

A pair with a dormant side weighs ``comeback`` times as much. The weights only share events out, so
they never change how many there are.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array, frozen
from marchland.simulation.distance import unit_vectors
from marchland.simulation.memories import USUAL, Memories
from marchland.simulation.panel import Panel
from marchland.simulation.rules.armed_groups.chronicle import Chronicle
from marchland.simulation.rules.armed_groups.ground import closeness, tightness
from marchland.simulation.rules.armed_groups.roster import (
    GROUP,
    PAIR_BITS,
    PAIR_MASK,
    TYPES,
    sides_of,
)
from marchland.simulation.rules.armed_groups.tracks import PRIOR_REACH_KM
from marchland.simulation.world import World

BACKGROUND_SHARE, LEAST_BACKGROUND = 0.1, 1e-9
SOURCES = 16
FITTED_MONTHS = 120
# What is assumed of novelty and comeback, with the weight of one event that could go either way.
USUAL_NOVELTY, USUAL_COMEBACK = 0.1, 1.0
FIT_ROUNDS = 30


@dataclass(frozen=True, kw_only=True, eq=False)
class Sides:
    """The history's remembered events, with a row for each district and pair.

    Attributes
    ----------
    keys
        Each row's district and pair, as one rising number.
    memory
        Fading means as the history ends, shape (half-life, row).
    kept
        What a step leaves of each memory, shape (half-life, 1).
    sources, nearness
        The districts whose pairs share each district's background, and how near they are, shape
        (district, source).
    together
        The share of debuts in which both sides are new.
    debuts, returns, years
        The events of new groups' first periods and of dormant groups' returns, in the years fitted.
    """

    memories: Memories
    keys: Array
    memory: Array
    kept: Array
    background: float
    sources: Array
    nearness: Array
    novelty: float = USUAL_NOVELTY
    comeback: float = USUAL_COMEBACK
    together: float = 0.0
    debuts: int = 0
    returns: int = 0
    years: float = 0.0

    @classmethod
    def fit(cls, past: Chronicle, world: World, memories: Memories = USUAL) -> Self:
        """Remember a history, and fit how often groups appear and return."""
        keys, row = np.unique(past.district << PAIR_BITS | past.pair, return_inverse=True)
        kept = 0.5 ** (past.months_per_step / np.array(memories.half_lives))[:, None]
        memory = _remembered(past, row, len(keys), kept, len(past.observed))
        totals = np.bincount(keys >> PAIR_BITS, np.array(memories.own) @ memory, len(world))
        background = memories.background
        background = BACKGROUND_SHARE * totals.mean() if background is None else background
        sources, nearness = _sources(totals, world)
        sides = cls(
            memories=memories,
            keys=frozen(keys),
            memory=memory,
            kept=kept,
            background=max(float(background), LEAST_BACKGROUND),
            sources=sources,
            nearness=nearness,
        )
        return sides._with_turnover(past, row, world)

    def weights(self, memory: Array) -> Array:
        """The weights of memories (half-life, row) at home and next door, shape (2, row)."""
        weights = np.zeros((2, memory.shape[1]))
        for total, terms in zip(weights, (self.memories.own, self.memories.nearby), strict=True):
            for term, means in zip(terms, memory, strict=True):
                if term:
                    total += term * means
        return weights

    def _with_turnover(self, past: Chronicle, row: Array, world: World) -> Self:
        """The ``novelty`` and ``comeback`` that expect as many debuts and returns as were seen."""
        periods, months = len(past.observed), past.months_per_step
        # At first every group is new, and none can be dormant.
        first = int(
            max(periods - FITTED_MONTHS / months, min(past.dormant_after / months, periods))
        )
        if first == periods:
            return self
        near, near_asleep, far, far_asleep, background = self._terms(past, row, world, first)
        debuts, doubles, returns = _arrivals(past, first)
        novelty, comeback = USUAL_NOVELTY, USUAL_COMEBACK
        for _ in range(FIT_ROUNDS):
            total = near + comeback * near_asleep + background * (1 + novelty)
            share = far_asleep / np.maximum(far + comeback * far_asleep, np.finfo(float).tiny)
            novelty = (debuts + USUAL_NOVELTY) / ((background / total).sum() + 1)
            exposure = ((near_asleep + background * share) / total).sum()
            comeback = (returns + USUAL_COMEBACK) / (exposure + 1)
        return replace(
            self,
            novelty=float(novelty),
            comeback=float(comeback),
            together=doubles / (debuts + 1),
            debuts=debuts,
            returns=returns,
            years=float(past.observed[first:].sum() * months / 12),
        )

    def _terms(self, past: Chronicle, row: Array, world: World, first: int) -> Array:
        """The weights from which each event since a period would have been drawn, (5, event).

        They are those of near pairs, awake and dormant, of far pairs likewise, and the background.
        """
        memory = _remembered(past, row, len(self.keys), self.kept, first)
        district, sides = self.keys >> PAIR_BITS, sides_of(self.keys & PAIR_MASK)
        level, terms = max(self.weights(self.memory)[0].sum(), LEAST_BACKGROUND), []
        for period in range(first, len(past.observed)):
            rows, weights = row[past.during(period)], self.weights(memory)
            asleep, at = past.dormant(period)[sides].any(axis=0), district[rows]
            own, nearby = (
                np.bincount(2 * district + asleep, each, 2 * len(world)).reshape(-1, 2)
                for each in weights
            )
            near = own[at] + world.neighbor_mean(nearby.astype(float))[at]
            far = (own[self.sources[at]] * self.nearness[at, :, None]).sum(axis=1)
            background = max(self.background * weights[0].sum() / level, LEAST_BACKGROUND)
            terms.append(np.vstack([near.T, far.T, np.full(len(rows), background)]))
            memory = self.kept * memory + (1 - self.kept) * np.bincount(rows, None, len(district))
        return np.hstack(terms)


def _arrivals(past: Chronicle, first: int) -> list[int]:
    """Since a period: the debuts, those in which both sides were new, and the returns.

    A pair that arrives with several events in one period arrives once.
    """
    counts = np.zeros(3, int)
    for period in range(first, len(past.observed)):
        sides = sides_of(np.unique(past.pair[past.during(period)]))
        unseen = np.append(np.isinf(past.silent[:, period]), False)[sides]
        new = (unseen & (past.roster.roles[sides] == GROUP)).sum(axis=0)
        back = past.dormant(period)[sides].any(axis=0) & (new == 0)
        counts += [np.sum(new > 0), np.sum(new > 1), back.sum()]
    return counts.tolist()


def _remembered(past: Chronicle, row: Array, rows: int, kept: Array, period: int) -> Array:
    """Fading means before a period, over the observed periods only, shape (half-life, row)."""
    fading: Array = kept ** np.arange(period)[::-1]
    fading /= np.maximum(fading @ past.observed[:period], np.finfo(float).tiny)[:, None]
    known = past.period < period
    sums = [np.bincount(row[known], each[past.period[known]], rows) for each in fading]
    return np.array(sums, dtype=float)


def _sources(totals: Array, world: World) -> tuple[Array, Array]:
    """The districts whose remembered events weigh most on each district, and their nearness."""
    violent = np.flatnonzero(totals > 0)
    sources = np.zeros((len(world), min(SOURCES, len(violent))), np.int64)
    nearness = np.ones(sources.shape)
    if world.centers is None or not np.isfinite(world.centers).all():
        sources[:] = np.argsort(-totals, kind="stable")[: sources.shape[1]]
    elif len(violent):
        vectors = unit_vectors(world.centers.T)
        for block in np.array_split(np.arange(len(world)), len(world) // 256 + 1):
            cosines = vectors[:, block].T @ vectors[:, violent]
            near = closeness(cosines, tightness(np.array(PRIOR_REACH_KM)).item())
            best = np.argpartition(-near * totals[violent], sources.shape[1] - 1, axis=1)
            best = np.sort(best[:, : sources.shape[1]], axis=1)
            sources[block], nearness[block] = violent[best], np.take_along_axis(near, best, axis=1)
    return frozen(sources), frozen(nearness)


@dataclass(frozen=True, kw_only=True, eq=False)
class SideShares:
    """Each pair's share of each district's next events. Arrays have a row a district and pair.

    Attributes
    ----------
    district, share
        A district's shares sum to one.
    sides
        Positions in ``actors``, shape (row, 2). A government comes first and civilians last. -1 is
        a side that the data do not name, and new groups have it on both sides.
    type
        One of ``TYPES``.
    """

    actors: tuple[str, ...]
    district: Array
    sides: Array
    type: Array
    share: Array


def side_shares(panel: Panel, world: World, memories: Memories | None = None) -> SideShares:
    """Split the events that follow a history among pairs of sides, as a run does.

    ``memories`` are those of the fitted rule that makes the events.
    """
    from scipy import sparse  # Slow to import, and runs never need it.

    past, size = Chronicle.of(panel), len(world)
    fit = Sides.fit(past, world, memories or USUAL)
    pairs, column = np.unique(np.append(fit.keys & PAIR_MASK, 0), return_inverse=True)
    asleep = past.dormant(len(panel))[sides_of(fit.keys & PAIR_MASK)].any(axis=0)
    own, nearby = (
        sparse.csr_array((each, (fit.keys >> PAIR_BITS, column[:-1])), (size, len(pairs)))
        for each in fit.weights(fit.memory) * np.where(asleep, fit.comeback, 1.0)
    )
    borders, starts = world.layer(), np.arange(size + 1) * fit.sources.shape[1]
    next_door = sparse.csr_array((borders.share, borders.neighbor, borders.start), (size, size))
    far = sparse.csr_array((fit.nearness.ravel(), fit.sources.ravel(), starts), (size, size)) @ own
    far = sparse.diags_array(fit.background / np.maximum(far.sum(axis=1), 1e-200)) @ far
    new = np.full(size, fit.background * fit.novelty), (np.arange(size), np.zeros(size, int))
    weights = (own + next_door @ nearby + far + sparse.csr_array(new, own.shape)).tocoo()
    return SideShares(
        actors=past.roster.actors,
        district=weights.row,
        sides=sides_of(pairs[weights.col]).T,
        type=np.array(TYPES)[past.roster.types(pairs)[weights.col]],
        share=weights.data / weights.sum(axis=1)[weights.row],
    )

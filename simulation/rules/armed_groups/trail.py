"""Where simulated events took place, and groups' locations projected from them and the history."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from marchland.simulation.agents.population import LANE, ROSTER, Population
from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.rules.armed_groups.fit import NO_SHARE_GAMMA
from marchland.simulation.rules.armed_groups.histories import HistorySums
from marchland.simulation.rules.armed_groups.past import Past
from marchland.simulation.rules.armed_groups.projection import (
    Projection,
    blend,
    history_balance,
    mean_point,
    moments,
    recency_weights,
    severity,
    spread_contrast,
)
from marchland.simulation.rules.armed_groups.roster import GROUP, PAIR_BITS, PAIR_MASK, sides_of

KEPT_APART = 60  # Older simulated steps are pooled, so that a long run does not slow down.
#: A row's sums: three by the events' severity, as in ``Histories.sums``, and then four moments.
WEIGHTED, SUMS = 3, 7


@dataclass(frozen=True, eq=False)
class Trail:
    """Simulated events, with a row for each step, replicate and pair, in that order.

    Attributes
    ----------
    keys
        Each row's lane and pair, as one number.
    """

    keys: Array
    step: Array
    sums: Array

    @classmethod
    def empty(cls) -> Self:
        """The trail before the first step."""
        return cls(np.empty(0, np.int64), np.empty(0), np.empty((0, SUMS)))

    def after(self, events: Population, number: int, delta: float) -> Self:
        """The trail with one more step's events."""
        plain = moments(np.stack([events["latitude"], events["longitude"]])) * events["events"]
        sums = np.vstack([plain[:WEIGHTED] * severity(events["deaths"] / plain[0], delta), plain])
        keys = events[LANE].astype(np.int64) << PAIR_BITS | events["pair"]
        parts = [(self.keys, self.step, self.sums), _pooled(keys, np.full(len(keys), number), sums)]
        if number % KEPT_APART == 0:
            old = self.step <= number - KEPT_APART
            pooled = _pooled(self.keys[old], self.step[old], self.sums[old].T)
            parts[:1] = [pooled, (self.keys[~old], self.step[~old], self.sums[~old])]
        return type(self)(*map(np.concatenate, zip(*parts, strict=True)))

    def project(
        self, groups: Population, rows: Array, number: int, past: Past, projection: Projection
    ) -> Array:
        """Groups' locations (2, group) at a step, from earlier events. NaN for one with none.

        ``rows`` gives each actor's row among the groups, or -1, shape (replicate, actor).
        """
        lanes, sides = self.keys >> PAIR_BITS, sides_of(self.keys & PAIR_MASK)
        ages = (number - self.step) * past.days_per_step
        actor, outlook = groups[ROSTER], past.outlook
        # Those that the history lacks take the added last column, which is empty.
        track = past.track[actor]

        def recorded(history: HistorySums, decay: float) -> Array:
            sums = np.vstack([history.sums(decay, number - 1)[0], history.moments])
            return np.hstack([sums, np.zeros((SUMS, 1))]).take(track, axis=1)

        weights = recency_weights(ages, projection.alpha)
        own = recorded(outlook.own, projection.alpha)
        _add_own(own, np.ascontiguousarray(rows[lanes, sides]), weights, self.sums)
        if projection.gamma <= NO_SHARE_GAMMA:
            return mean_point(own[:WEIGHTED])
        order = np.argsort(lanes, kind="stable")
        spans = np.searchsorted(lanes[order], [groups[LANE], groups[LANE] + 1])
        trail = (
            sides.take(order, axis=1),
            recency_weights(ages, projection.beta)[order],
            self.sums[order],
        )
        others = recorded(outlook.opponents, projection.beta)
        armed = past.roster.roles <= GROUP
        _add_opponents(others, actor, spans, past.ties, armed, trail, np.full(len(armed), -1))
        balance = history_balance(own[WEIGHTED], others[WEIGHTED])
        contrast = spread_contrast(own[WEIGHTED:], others[WEIGHTED:]) if projection.zeta else 0.0
        share = projection.opponent_share(balance, contrast)
        return blend(mean_point(own[:WEIGHTED]), mean_point(others[:WEIGHTED]), share)


def _pooled(keys: Array, step: Array, sums: Array) -> tuple[Array, Array, Array]:
    """One row a key, at its events' mean step, from sums of shape (sum, row)."""
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    totals = np.add.reduceat(np.vstack([step * sums[WEIGHTED], sums]).T[order], starts)
    return (
        keys[order[starts]],
        totals[:, 0] / totals[:, 1 + WEIGHTED],
        np.ascontiguousarray(totals[:, 1:]),
    )


@inlined
def _add_row(totals: Array, group: int, sums: Array, row: int, weight: float) -> None:
    for part in range(SUMS):
        totals[part, group] += sums[row, part] * (weight if part < WEIGHTED else 1.0)


@kernel
def _add_own(totals: Array, groups: Array, weights: Array, sums: Array) -> None:
    """Add each row to the totals (sum, group) of the groups (2, row) that are its sides."""
    for row in range(len(sums)):
        for side in range(1 if groups[0, row] == groups[1, row] else 2):
            if groups[side, row] >= 0:
                _add_row(totals, groups[side, row], sums, row, weights[row])


@kernel
def _add_opponents(
    totals: Array,
    actors: Array,
    spans: Array,
    ties: tuple,
    armed: Array,
    trail: tuple,
    fought: Array,
) -> None:
    """Add to each group's totals its replicate's rows of which a past opponent is a side.

    ``fought`` marks the opponents of the group at hand with that group's row.
    """
    (start, opponent), (sides, weights, sums) = ties, trail
    for group in range(len(actors)):
        actor = actors[group]
        for tie in range(start[actor], start[actor + 1]):
            fought[opponent[tie]] = group
        for row in range(spans[0, group], spans[1, group]):
            for side in range(2):
                other = sides[1 - side, row]
                if sides[side, row] == actor and other != actor and armed[other]:
                    fought[other] = group
        for row in range(spans[0, group], spans[1, group]):
            if fought[sides[0, row]] == group or fought[sides[1, row]] == group:
                _add_row(totals, group, sums, row, weights[row])

"""Need through time, and the stock that meets it, with or without resupply."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from marchland.simulation.arrays import Array


@dataclass(frozen=True, eq=False)
class Need:
    """Need by district, future and period. Most of it is zero, so it is kept sparse.

    Parameters
    ----------
    amounts
        Shape (district, future * period), with each future's periods side by side.
    """

    amounts: sparse.csc_array
    periods: int

    def __len__(self) -> int:
        return self.amounts.shape[1] // self.periods

    @cached_property
    def mean(self) -> Array:
        """Each district's need over the horizon, in the mean future."""
        return self.amounts.sum(axis=1) / len(self)

    def times(self, factor: float) -> "Need":
        """The same in another unit."""
        return Need(self.amounts * factor, self.periods)

    def halves(self) -> tuple["Need", "Need"]:
        """The even futures, and the odd."""
        odd = np.arange(self.amounts.shape[1]) // self.periods % 2 == 1
        return Need(self.amounts[:, ~odd], self.periods), Need(self.amounts[:, odd], self.periods)

    def loads(self, shares: Array) -> Array:
        """Sums by weights shaped (depot, district), as (depot, future, period)."""
        return (self.amounts.T @ shares.T).T.reshape(len(shares), len(self), self.periods)

    def chance(self, least: float) -> Array:
        """Each district's chance of reaching an amount over the horizon."""
        by_future = sparse.kron(sparse.eye_array(len(self)), np.ones((self.periods, 1)))
        return (self.amounts @ by_future >= least).sum(axis=1) / len(self)


def drawn_down(loads: Array, every: int | None, lead_time: int) -> Array:
    """How far a depot has fallen below its full stock by the end of each period.

    After ``every`` periods it orders what it has issued since its last order, and that arrives
    ``lead_time`` periods later: the periodic order-up-to rule. ``loads`` ends in the axis period.
    """
    issued = np.cumsum(loads, axis=-1)
    if every is None:
        return issued
    replaced = np.maximum(np.arange(loads.shape[-1]) - lead_time, 0) // every * every
    return issued - (issued - loads)[..., replaced]


def stock_for_level(peaks: Array, level: float) -> Array:
    """The stock that lasts through a new future with at least the chance ``level``.

    ``peaks`` has the shape (depot, draw). A new draw is as likely to fall in any of the n + 1 gaps
    between n sorted ones, so the rank is taken out of n + 1.
    """
    rank = min(math.ceil(round(level * (peaks.shape[1] + 1), 6)), peaks.shape[1])
    return np.ceil(np.sort(peaks, axis=1)[:, rank - 1].round(6))


def stock_from_total(peaks: Array, total: float, capacity: Array) -> Array:
    """Share out a fixed stock so that the expected worst shortfall is least.

    A unit is worth the chance that it gets used, so depots with room end up equally likely to run
    out. Stock beyond a depot's worst future is not placed.
    """
    ladder = np.minimum(np.ceil(np.sort(peaks, axis=1).round(6)), capacity[:, None])
    ladder = np.column_stack([np.zeros(len(peaks)), ladder])
    shares = [np.interp(math.floor(total), ladder.sum(axis=0), rungs) for rungs in ladder]
    return np.diff(np.floor(np.cumsum(shares) + 0.5), prepend=0)

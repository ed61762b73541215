"""Deaths per event, drawn from the recent events of the district, its region and the country."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array, frozen
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.kernels.streams import Random, uniform_at
from marchland.simulation.panel import Panel
from marchland.simulation.world import World

HALF_LIFE, LONG_HALF_LIFE = 6, 24  # In months, as is a week.
WEEK = 7 * 12 / 365.25
# How many events' worth of weight each level gives to the wider one that it is shrunk to.
TO_REGION, TO_COUNTRY, TO_LONG_PAST = 30.0, 3.0, 60.0
# The deadliest events recur less often than their past share: without this, forecasts of deaths
# ran a tenth too high.
TAIL = 0.1


@dataclass(frozen=True, eq=False)
class DeathsPerEvent:
    """Each district's distribution of deaths per event.

    Attributes
    ----------
    values
        The numbers of deaths that can occur, rising, shape (value,).
    chances
        Their probabilities, shape (district, value).
    cumulative
        The running sums of those.
    """

    values: Array
    chances: Array
    cumulative: Array

    @classmethod
    def fit(cls, panel: Panel, world: World) -> Self | None:
        """Weigh past events by their age. There is no fit if no event's deaths are known."""
        age, district, deaths, count = _past_events(panel)
        if not len(deaths):
            if np.nansum(panel.series["events"]):
                return None
            age, district, deaths, count = np.zeros(1), np.zeros(1, int), np.zeros(1), np.ones(1)
        # Two significant digits keep the table small.
        unit = 10 ** np.maximum(np.floor(np.log10(np.maximum(deaths, 1))) - 1, 0)
        values, column = np.unique(np.round(deaths / unit) * unit, return_inverse=True)
        own = np.zeros((len(world), len(values)))
        np.add.at(own, (district, column), count * 0.5 ** (age / HALF_LIFE))
        long_past = np.bincount(column, count * 0.5 ** (age / LONG_HALF_LIFE))
        country = _shrunk(own.sum(axis=0), long_past / long_past.sum(), TO_LONG_PAST)
        near = world.neighbor_mean(own)
        region = _shrunk(near + world.neighbor_mean(near), country, TO_COUNTRY)
        chances = _shrunk(own, region, TO_REGION)
        return cls(values, chances, np.cumsum(chances, axis=1)).thinned(np.full(len(world), TAIL))

    def thinned(self, tail: Array) -> Self:
        """With the chance of k deaths times (k + 3) to the power of minus a district's ``tail``."""
        chances = self.chances * np.exp(np.outer(-tail, np.log(self.values + 3)))
        chances /= chances.sum(axis=1, keepdims=True)
        return type(self)(self.values, chances, np.cumsum(chances, axis=1))

    @property
    def mean(self) -> Array:
        """Expected deaths per event, shape (district,)."""
        return self.chances @ self.values

    def draw(self, events: Array, random: Random) -> Array:
        """Deaths, shaped like ``events``. A district's nth event is the same in every arm."""
        key = random.key("deaths")
        return _totals(
            frozen(events.view()), self.values, self.cumulative, key, random.step, random.replicates
        )


def _shrunk(weights: Array, wider: Array, strength: float) -> Array:
    return (weights + strength * wider) / (weights.sum(axis=-1, keepdims=True) + strength)


def _past_events(panel: Panel) -> tuple[Array, Array, Array, Array]:
    """Age in months, district, deaths and number of past events. Totals are spread evenly."""
    if panel.log is not None:
        period = panel.calendar.steps_of(panel.log.day)
        district, deaths, count = panel.log.district, panel.log.deaths, np.ones(len(period))
    else:
        period, district = np.nonzero(panel.series["events"] > 0)
        count = panel.series["events"][period, district]
        total = panel.series["deaths"][period, district] if "deaths" in panel.series else np.nan
        whole, rest = np.divmod(total, count)
        period, district = np.tile(period, 2), np.tile(district, 2)
        deaths, count = np.r_[whole, whole + 1], np.r_[count - rest, rest]
    known = np.isfinite(deaths) & (count > 0) & (period < len(panel))
    age = (len(panel) - 1 - period) * (WEEK if panel.calendar.unit == "week" else 1)
    return age[known], district[known], deaths[known], count[known]


@inlined
def _inverse_cdf(cumulative: Array, row: int, size: int, uniform: float) -> int:
    """How many of the ``size`` running sums from ``row`` on lie below ``uniform``, by bisection."""
    below = 0
    while size > 1:
        below += size // 2 * (cumulative[np.uint64(row + below + size // 2 - 1)] < uniform)
        size -= size // 2
    return below


@kernel
def _totals(
    events: Array, values: Array, cumulative: Array, key: int, step: int, replicates: Array
) -> Array:
    """Deal each cell's first event, then each second one and so on, in loops with no branch."""
    counts, size, width = events.ravel(), len(values), len(replicates)
    deaths, table = np.zeros(len(counts)), cumulative.ravel()
    cells, waiting = np.empty(len(counts), np.uint32), np.uint64(0)
    for cell in range(len(counts)):
        cells[waiting] = cell
        waiting += np.uint64(counts[cell] >= 1)
    uniform, event = np.empty(waiting), 0
    while waiting:
        district = cells[:waiting] // np.uint32(width)
        replicate = replicates[cells[:waiting] - district * np.uint32(width)]
        for at in range(len(district)):
            uniform[at] = uniform_at(key, step, replicate[at], district[at], event)
        event, waiting = event + 1, np.uint64(0)
        for at in range(len(district)):
            drawn = _inverse_cdf(table, int(district[at]) * size, size, uniform[at])
            cell = cells[waiting] = cells[at]
            deaths[cell] += values[np.uint64(drawn)]
            waiting += np.uint64(counts[cell] >= event + 1)
    return deaths.reshape(events.shape)

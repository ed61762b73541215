"""Where in its district an event happens, and whom it exposes.

Violence returns to the same towns and roads. With W the district's earlier events, each weighted by
its recency, an event is at a new site with the chance

    1 / (1 + (W / scale) ^ power),

and otherwise at the site of one of those events. A new site is where a random resident lives. Each
district has its own scale, shrunk toward the map's: all of a capital's events may be at one point.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.kernels.streams import uniform_at
from marchland.simulation.panel import Panel
from marchland.simulation.rules.exposure.residents import Residents

HALF_LIFE_DAYS, REMEMBERED_DAYS = 730, 3653
#: The scale and power of a history with few located events.
USUAL = (2.0, 0.6)
FITTED_EVENTS = 5000
#: The map's rate of new sites counts for a district as much as so many new sites of its own.
PRIOR_SITES = 1.0
#: A district's possible new sites: at least so many, and more for each recent event.
FEWEST_SITES, SITES_PER_EVENT, MOST_SITES, RECENT_PERIODS = 8, 2, 1000, 12


@inlined
def chance_of_new_site(earlier: Array | float, scale: float, power: float) -> Array | float:
    """The chance that an event is at a new site, given the weight of its district's others."""
    return 1 / (1 + (earlier / scale) ** power)


@dataclass(frozen=True, kw_only=True, eq=False)
class Sites:
    """The places where events may happen: those of past events, and then possible new ones.

    Attributes
    ----------
    past, new
        Where each district's sites of either kind start, shape (district + 1,).
    weights
        The running sum of the past sites' weights, from 0.
    starts, cells
        The cells near each site, as :meth:`Residents.near` gives them.
    """

    residents: Residents
    past: Array
    new: Array
    weights: Array
    starts: Array
    cells: Array
    scales: Array
    power: float

    @classmethod
    def fit(cls, panel: Panel, residents: Residents) -> Self:
        """Learn the sites, and how often a new one appears, from a panel's located events."""
        district, points, age = _located(panel)
        weight, size = 0.5 ** (age / HALF_LIFE_DAYS), len(residents.totals)
        known, first, site = np.unique(
            np.column_stack([district, points]), axis=0, return_index=True, return_inverse=True
        )
        scales, power = _novelty(district, weight, np.isin(np.arange(len(age)), first), size)
        recent = np.nansum(panel.series["events"][-RECENT_PERIODS:], axis=0).astype(int)
        counts = np.minimum(FEWEST_SITES + SITES_PER_EVENT * recent, MOST_SITES)
        counts *= np.bincount(residents.district, minlength=size) > 0
        new, owner = np.append(0, counts.cumsum()), np.repeat(np.arange(size), counts)
        homes = residents.homes(owner, (np.arange(len(owner)) - new[owner] + 0.5) / counts[owner])
        starts, cells = residents.near(np.concatenate([known[:, 1:], homes]))
        return cls(
            residents=residents,
            past=np.searchsorted(known[:, 0], np.arange(size + 1)),
            new=len(known) + new,
            weights=np.append(0.0, np.bincount(site.ravel(), weight).cumsum()),
            starts=starts,
            cells=cells,
            scales=scales,
            power=power,
        )

    def newly_exposed(self, events: Array, key: int, replicates: Array) -> Array:
        """The people near a period's events and near no earlier one's, by where they live.

        Both arrays have the shape (period, district, replicate). A district's n-th event has the
        same site whenever it comes, so fewer events never expose more people.
        """
        people = np.zeros(events.shape, dtype=np.int32)
        _expose(
            np.ascontiguousarray(events, dtype=np.int32),
            key,
            np.asarray(replicates, dtype=np.int64),
            (self.past, self.new, self.weights, self.scales, self.power),
            (self.starts, self.cells, self.residents.district, self.residents.people),
            people,
        )
        return people


def _located(panel: Panel) -> tuple[Array, Array, Array]:
    """The district, point and age in days of the remembered events, in date order."""
    if (log := panel.log) is None:
        return np.zeros(0, dtype=int), np.zeros((0, 2)), np.zeros(0)
    age = (panel.future.first_day(1) - log.day).astype(int)
    kept = (age <= REMEMBERED_DAYS) & ~np.isnan(log.latitude) & (log.district >= 0)
    return log.district[kept], np.column_stack([log.latitude, log.longitude])[kept], age[kept]


def _novelty(district: Array, weight: Array, is_new: Array, size: int) -> tuple[Array, float]:
    """Each district's scale, and the power. The map's are the likeliest on a grid."""
    order = np.argsort(district, kind="stable")
    before = np.cumsum(weight[order]) - weight[order]
    earlier = np.empty(len(order))
    earlier[order] = before - before[np.searchsorted(district[order], district[order])]
    district, weight, is_new, earlier = (
        each[earlier > 0] for each in (district, weight, is_new, earlier / weight)
    )
    log_earlier, sign = np.log(earlier[-FITTED_EVENTS:]), 2.0 * is_new[-FITTED_EVENTS:] - 1

    def loss(pair: tuple[float, float]) -> float:
        log_odds_of_old = pair[1] * (log_earlier - np.log(pair[0]))
        prior = np.sum(np.log(np.divide(pair, USUAL)) ** 2) / 2
        return float(np.logaddexp(0, sign * log_odds_of_old).sum() + prior)

    grid = ((2.0 ** (n / 2), tenths / 10) for n in range(-8, 25) for tenths in range(2, 11, 2))
    scale, power = min(grid, key=loss)
    seen, expected = (
        np.bincount(district, weight * new, size) + PRIOR_SITES
        for new in (is_new, chance_of_new_site(earlier, scale, power))
    )
    return scale * (seen / expected) ** (1 / power), power


@inlined
def _site(uniform: float, district: int, number: int, sites: tuple) -> int:
    """The site of a district's event that follows ``number`` others; -1 if it is one of theirs."""
    past, new, weights, scales, power = sites
    low, high = weights[past[district]], weights[past[district + 1]]
    earlier, choices = high - low + number, new[district + 1] - new[district]
    chance = chance_of_new_site(earlier, scales[district], power)
    if uniform < chance:
        return new[district] + int(uniform / chance * choices) if choices else -1
    point = low + (uniform - chance) / (1 - chance) * earlier
    return int(np.searchsorted(weights, point, side="right")) - 1 if point < high else -1


@kernel
def _expose(
    events: Array, key: int, replicates: Array, sites: tuple, reach: tuple, out: Array
) -> None:
    starts, cells, home, people = reach
    periods, districts, lanes = events.shape
    # Each site and cell holds the last lane that reached it, so nothing needs clearing.
    struck, reached = np.full(len(starts), -1, np.int32), np.full(len(home), -1, np.int32)
    for lane in range(lanes):
        so_far = np.zeros(districts, np.int64)
        for period in range(periods):
            exposed = np.zeros(districts, np.int64)
            for district in range(districts):
                for _ in range(events[period, district, lane]):
                    uniform = uniform_at(key, 0, replicates[lane], district, so_far[district])
                    site = _site(uniform, district, so_far[district], sites)
                    so_far[district] += 1
                    if site < 0 or struck[site] == lane:
                        continue
                    struck[site] = lane
                    for cell in cells[starts[site] : starts[site + 1]]:
                        if reached[cell] != lane:
                            reached[cell] = lane
                            exposed[home[cell]] += people[cell]
            out[period, :, lane] = exposed

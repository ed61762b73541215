"""The quantities that the event rate is fitted on, worked out for each recent month."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.panel import Panel
from marchland.simulation.rules.events.memory import QUARTER, YEAR, YEARS, remembered
from marchland.simulation.rules.events.regions import returning, walked
from marchland.simulation.rules.events.season import fit_season, regional_season
from marchland.simulation.world import World

MONTHS_READ, MONTHS_FITTED = 300, 120
# A district's region is where a walk of twice this many moves ends.
HALF_OF_MOVES = 3
OWN_SHARE_OF_REGION = 0.1
# Added to monthly rates before they are compared, so that a few events make no trend.
REGION_FLOOR, COUNTRY_FLOOR, DISTRICT_FLOOR = 0.05, 1.5, 0.1
PEACETIME_EVENTS = 0.01


@dataclass(frozen=True, eq=False)
class Drivers:
    """What was known at the end of each month. Arrays end in the axes district, month.

    Attributes
    ----------
    events
        The counts; NaN where missing.
    sources
        What adds to next month's rate: the district's four memories, its neighbors' memories of
        the quarter and of the years, the groups' presence, and the country's mean district.
    trends
        Log ratios of the last month to the quarter and of the quarter to the year, first in the
        region and then in the country.
    borrowed
        The part of the last month's two regional trends that comes from other districts than the
        one itself, shape (2, district).
    kept
        The share of the district's events of the last year that the damping of bursts leaves.
    season
        Factors, shape (month of the year, district).
    months
        Each month's place in the year.
    """

    events: Array
    sources: Array
    trends: Array
    borrowed: Array
    kept: Array
    season: Array
    months: Array

    @classmethod
    def of(cls, panel: Panel, world: World) -> Self:
        """Work through a history. A district that was never observed counts as an average one."""
        events = np.array(panel.series["events"][-MONTHS_READ:].T, dtype=float, order="C")
        months = panel.calendar.month_of_year(np.arange(len(panel))[-MONTHS_READ:])
        observed = ~np.isnan(events).all(axis=1)
        recent = slice(-MONTHS_FITTED - 1, None)
        national = fit_season(events[observed].sum(axis=0), months)
        season = (national * regional_season(events[:, recent], months[recent], world)).T.copy()
        memory = remembered(events, season[months], len(months[recent]))
        memory[:, ~observed] = memory[:, observed].mean(axis=1, keepdims=True)
        memory, undamped = memory[:-1], memory[-1]
        country = memory.sum(axis=1, keepdims=True)
        presence = panel.series["presence"][recent].T if "presence" in panel.series else 0.0
        sources = np.broadcast_arrays(
            *memory,
            *world.neighbor_mean(memory[[QUARTER, YEARS]]),
            np.nan_to_num(presence),
            (country[YEAR] + PEACETIME_EVENTS) / len(world),
        )
        region = walked(memory[:YEARS], world, 2 * HALF_OF_MOVES)
        region += OWN_SHARE_OF_REGION * memory[:YEARS]
        trends = np.broadcast_arrays(
            *_trends(region + REGION_FLOOR), *_trends(country[:YEARS] + COUNTRY_FLOOR)
        )
        last = region[..., -1] + REGION_FLOOR
        own_share = returning(world, HALF_OF_MOVES) + OWN_SHARE_OF_REGION
        others = last - own_share * memory[:YEARS, :, -1]
        borrowed = _trends(last) - _trends(last - others + others[YEAR])
        borrowed[:, world.layer().islands] = 0
        kept = (memory[YEAR] + DISTRICT_FLOOR) / (undamped + DISTRICT_FLOOR)
        stacks = np.stack(sources), np.stack(trends)
        return cls(events[:, recent], *stacks, borrowed, kept, season, months[recent])


def _trends(memories: Array) -> Array:
    return -np.diff(np.log(memories), axis=0)

"""The quantities that the event rate is fitted on, month by month: memories, trends, seasons."""

from dataclasses import dataclass
from functools import reduce
from operator import matmul
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.panel import Panel
from marchland.simulation.rules.events.equations import QUARTER, YEAR, YEARS
from marchland.simulation.rules.events.kernels import remembered
from marchland.simulation.world import World

MONTHS_READ, MONTHS_FITTED = 300, 120
# A district's region is where a walk of twice this many moves ends.
HALF_OF_MOVES = 3
OWN_SHARE_OF_REGION = 0.1
# Added to monthly rates before they are compared, so that a few events make no trend.
REGION_FLOOR, COUNTRY_FLOOR, DISTRICT_FLOOR = 0.05, 1.5, 0.1
PEACETIME_EVENTS = 0.01
STAYING = 0.3  # The chance that a move stays put.

SEASON_MONTHS = 12
SEASON_HALF_LIFE = 72
STEADY_COUNT = 10.0  # Months of a year with this many events a month get half the full weight.
CAUTION = 3.0  # Violent months come in runs, so the noise exceeds that of independent months.
# A climate is wider than a front: it reaches as far as a walk of this many moves between districts.
CLIMATE_MOVES = 24
DOUBT = 4.0  # A region with this much evidence in its mean district keeps half of its own wave.
_LENGTH = np.array([31, 28.25, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]) * 12 / 365.25
_CENTERED = np.r_[0.5, np.ones(11), 0.5] / 12
_ANGLE = np.arange(12)[:, None] * np.array([1, 2]) * np.pi / 6
_WAVES = np.stack([np.cos(_ANGLE), np.sin(_ANGLE)], axis=-1)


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


def fit_season(totals: Array, months: Array) -> Array:
    """A factor for each month of the year, January first, with a mean of one.

    ``totals`` are national counts, NaN where missing, and ``months`` their months of the year.
    A yearly and a half-yearly wave are fitted to the daily rate over its centered yearly mean. Each
    is shrunk by its own noise, to nothing where the years disagree. Months' lengths then remain.
    """
    if len(totals) < len(_CENTERED) + SEASON_MONTHS:
        return np.ones(12)
    level = np.convolve(totals, _CENTERED, "valid")
    inner = np.flatnonzero(level > 0) + len(_CENTERED) // 2
    if len(inner) < SEASON_MONTHS:
        return np.ones(12)
    level = level[level > 0]
    excess = totals[inner] / _LENGTH[months[inner]] / level - 1
    weight = 0.5 ** ((inner[-1] - inner) / SEASON_HALF_LIFE) * level / (level + STEADY_COUNT)
    weight /= weight.sum()
    waves = _WAVES[months[inner]]
    amplitude = 2 * np.einsum("t,twp->wp", weight * excess, waves)
    residual = excess - np.einsum("twp,wp->t", waves, amplitude)
    noise = CAUTION * 4 * np.sum((weight * residual) ** 2)
    power = np.sum(amplitude**2, axis=1, keepdims=True)
    amplitude *= 1 - noise / np.maximum(power, noise + 1e-12)
    factor = _LENGTH * np.exp(np.einsum("mwp,wp->m", _WAVES, amplitude))
    return factor / factor.mean()


def regional_season(events: Array, months: Array, world: World) -> Array:
    """Factors on the country's season, shape (district, month of the year), each with mean one.

    Snow and rain come to one part of a country and not to another. ``events`` is
    (district, period). A yearly wave is fitted to whether each month had any event, against what
    the district's year and the country's month imply, so one battle makes no season.
    """
    known = ~np.isnan(events)
    if known.any(axis=0).sum() < len(_CENTERED) + SEASON_MONTHS:
        return np.ones((len(events), 12))
    struck, periods = 1.0 * (events > 0), np.arange(len(months))
    around = np.clip(6.5 - abs(periods[:, None] - periods), 0, 1)
    usual = known * (struck @ around) / np.maximum(known @ around, 1)
    expected = usual * struck.sum(axis=0) / np.maximum(usual.sum(axis=0), 1e-12)
    evidence = (expected * (1 - usual)).sum(axis=1)
    sums = np.column_stack([(struck - expected) @ _WAVES[months, 0], evidence])
    sums = walked(sums, world, CLIMATE_MOVES)
    factor = np.exp(2 * sums[:, :2] / (sums[:, 2:] + DOUBT) @ _WAVES[:, 0].T)
    return factor / factor.mean(axis=1, keepdims=True)

"""Whole futures from each district's and month's own distribution, joined by a copula.

A district's draws of a month are evenly spaced quantiles of its distribution. They are dealt to
the futures in the order of normal scores, which have three parts: one that districts share, one
that a district keeps through the months, and noise. So the copula shapes totals and nothing else.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtr, ndtri

from marchland.analysis.forecast.direct.distribution import KNOTS, Counts, foreseen
from marchland.analysis.forecast.direct.inputs import inputs
from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.panel import Panel
from marchland.simulation.rules.events.fit import GREATEST_SHOCK, LEAST_SHOCK
from marchland.simulation.rules.events.model import CEILING_TIMES_RECORD, EventModel
from marchland.simulation.world import World

#: The standard deviations of the lasting and the shared part, beside noise of 1.
LASTING, SHARED = 0.6, 0.2
#: In this share of the futures a war breaks out, and in as many it winds down. All scores move.
TURN_CHANCE, TURN = 0.11, 1.0
#: What is shared grows with the months ahead to a power. It shrinks where the fighting regions
#: have swung less than so much between half-years, and the country's trends have not been steep.
BY_MONTH, WIDE_SWING = 0.15, 0.12
#: Of the shared variance, what belongs to one conflict. The rest is the country's.
CONFLICT_SHARE = 0.5
MONTHLY_KEPT = 0.7
#: The correlation between a month's events and its deaths, given any event, in normal scores.
TOGETHER = 0.7
DEATHS_MARGIN = 100
STRETCHES, FEW = 2**18, 6


def direct_draws(
    panel: Panel, world: World, model: EventModel, horizon: int, draws: int, seed: int
) -> Arrays:
    """Events and, if the history gives any, deaths: shape (month, district, draw).

    No count exceeds three times the history's worst, plus a margin.
    """
    events, deaths = foreseen(inputs(panel, world, model), rates(panel, model, horizon))
    if deadly := model.deaths is not None and model.deaths.values.any():
        most = CEILING_TIMES_RECORD * np.nanmax(panel.series["deaths"]) + DEATHS_MARGIN
    random = np.random.default_rng([seed, 3])
    # np.zeros would get small pages, which are slow to fault in.
    drawn = {name: np.full((horizon, len(world), draws), 0, np.int32) for name in model.last}
    # Copying a random stretch of one long run of numbers is far quicker than drawing new ones.
    noise = sliding_window_view(random.standard_normal(STRETCHES + draws, np.float32), draws)
    lasting = LASTING * noise[random.integers(STRETCHES, size=len(world))]
    for month, shared in zip(range(horizon), _shared(model, draws, random), strict=False):
        offset, expected = random.random(len(world)), events.chance[month] * draws
        number = np.ceil(expected - offset).astype(int)
        active = np.flatnonzero(number)
        scores = noise[random.integers(STRETCHES, size=len(active))]
        scores += lasting[active]
        scores += shared[model.conflict[active]]
        row, rank, draw = _lowest(scores, number[active])
        district = active[row]
        struck = events.at((month, district))
        counts = struck.exceeded((rank + offset[district]) / expected[district])
        drawn["events"][month, district, draw] = np.minimum(counts, model.ceiling)
        if deadly:
            shares = _dealt_again(district, rank, number[district], random)
            counts = _given_events(deaths.at((month, district)), struck.chance, shares)
            drawn["deaths"][month, district, draw] = np.minimum(counts, most)
    return drawn


def rates(panel: Panel, model: EventModel, horizon: int) -> Array:
    """The event process's last base rate with each month's season and covariates."""
    months = range(1, horizon + 1)
    rate = model.rate * model.season[panel.future.month_of_year(np.array(months))]
    for each in model.covariates:
        unchanged = np.zeros((len(each.slopes), rate.shape[1], 1))
        rate *= np.exp([each.log_factor(month, unchanged)[:, 0] for month in months])
    return rate


def _shared(model: EventModel, draws: int, random: np.random.Generator) -> Iterator[Array]:
    """Each month's shared part of the scores, shape (conflict, draw). Low scores get the most."""
    swing = np.exp(np.average(model.course.situation["region events swing"], weights=model.rate))
    steepness = (model.shock - LEAST_SHOCK) / (GREATEST_SHOCK - LEAST_SHOCK)
    size = np.clip(swing / WIDE_SWING, steepness, 1)
    evenly = (random.permutation(draws) + 0.5) / draws
    turn = TURN * (1.0 * (evenly > 1 - TURN_CHANCE) - (evenly < TURN_CHANCE))
    paths = random.standard_normal((model.conflict.max() + 2, draws))
    for month in count(1):
        shared = (1 - CONFLICT_SHARE) ** 0.5 * paths[0] + CONFLICT_SHARE**0.5 * paths[1:]
        grown = size * min(month, KNOTS[-1]) ** BY_MONTH
        yield (grown * (SHARED * shared + turn)).astype(np.float32)
        fresh = random.standard_normal(paths.shape)
        paths = MONTHLY_KEPT * paths + (1 - MONTHLY_KEPT**2) ** 0.5 * fresh


def _lowest(scores: Array, number: Array) -> tuple[Array, Array, Array]:
    """The row, rank and column of each row's ``number`` lowest scores, which it overwrites."""
    first, row = np.cumsum(number) - number, np.repeat(np.arange(len(number)), number)
    rank, many = np.arange(len(row)) - first[row], number > FEW
    column, sorted_ = np.empty_like(row), many[row]
    column[sorted_] = np.argsort(scores[many])[np.cumsum(many)[row[sorted_]] - 1, rank[sorted_]]
    for place in range(FEW):  # Most districts are quiet, and their rows are not worth sorting.
        rows = np.flatnonzero(~many & (number > place))
        column[first[rows] + place] = least = scores[rows].argmin(axis=1)
        scores[rows, least] = np.inf
    return row, rank, column


def _dealt_again(district: Array, rank: Array, number: Array, random: np.random.Generator) -> Array:
    """Evenly spaced shares for a district's ``number`` of draws, roughly in their ranks' order."""
    scores = TOGETHER * ndtri((rank + 0.5) / number)
    scores += (1 - TOGETHER**2) ** 0.5 * random.standard_normal(len(rank))
    shares = np.empty(len(rank))
    shares[np.argsort(district + ndtr(scores) / 2)] = (rank + random.random(len(rank))) / number
    return shares


def _given_events(deaths: Counts, struck: Array, shares: Array) -> Array:
    """The deaths that ``shares`` of the months with an event reach. ``struck`` is its chance."""
    shares = shares * struck / deaths.chance
    return np.where(shares < 1, deaths.exceeded(shares), 0)

"""The compiled steps of siting: who serves whom, and what a site is worth at given prices.

``cost`` has the shape (site, district). ``need`` and ``capacity`` are shares of all need.
"""

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.kernels.compile import kernel, reordered

TINY = 1e-12


def transport(cost: Array, need: Array, capacity: Array) -> Array:
    """Each site's share of each district, at the least cost that the capacities allow.

    Every district starts with its nearest site, and need then leaves overfull sites along
    successive shortest paths. With so few sites, that is far quicker than a linear program.
    """
    shares = (np.arange(len(cost))[:, None] == cost.argmin(axis=0)).astype(float)
    room = capacity - shares @ need
    if room.min() < -TINY:
        _relieve(np.ascontiguousarray(cost.T), need, room, shares)
    return shares


@kernel
def _relieve(cost: Array, need: Array, room: Array, shares: Array) -> None:
    """Pass need on until no site is overfull. Here ``cost`` is (district, site)."""
    count = len(room)
    extra, via = np.empty((count, count)), np.zeros((count, count), np.int64)
    for site in range(count):
        _cheapest_handovers(cost, need, shares, site, extra, via)
    slack = TINY * cost.max()
    while room.min() < -TINY and room.max() > TINY:
        source = int(room.argmin())
        before, target = _path_to_room(extra, room, source, slack)
        amount, site = min(-room[source], room[target]), target
        while site != source:
            district = via[before[site], site]
            amount = min(amount, shares[before[site], district] * need[district])
            site = before[site]
        room[source] += amount
        room[target] -= amount
        site = target
        while site != source:
            giver, district = before[site], via[before[site], site]
            share = amount / need[district]
            share = shares[giver, district] if share > shares[giver, district] - TINY else share
            shares[giver, district] -= share
            shares[site, district] += share
            _cheapest_handovers(cost, need, shares, site, extra, via)
            site = giver
        _cheapest_handovers(cost, need, shares, source, extra, via)


@kernel
def _cheapest_handovers(
    cost: Array, need: Array, shares: Array, site: int, extra: Array, via: Array
) -> None:
    """Note which of a site's districts each other site could take over most cheaply."""
    extra[site] = np.inf
    for district in range(len(need)):
        if shares[site, district] > 0 and need[district] > 0:
            for other in range(len(extra)):
                if cost[district, other] - cost[district, site] < extra[site, other]:
                    extra[site, other] = cost[district, other] - cost[district, site]
                    via[site, other] = district


@kernel
def _path_to_room(extra: Array, room: Array, source: int, slack: float) -> tuple[Array, int]:
    """Bellman and Ford's tree of cheapest handovers, and the nearest site that has room."""
    count = len(room)
    distance, before = np.full(count, np.inf), np.full(count, source)
    distance[source], changed, target = 0.0, True, source
    while changed:
        changed = False
        for giver in range(count):
            for site in range(count):
                if distance[giver] + extra[giver, site] < distance[site] - slack:
                    distance[site], before[site] = distance[giver] + extra[giver, site], giver
                    changed = True
    for site in range(count):
        if room[site] > TINY and (target == source or distance[site] < distance[target]):
            target = site
    return before, target


@kernel
def site_values(cost: Array, need: Array, prices: Array, capacity: Array) -> Array:
    """Each site's costs less its takings, if it serves the best payers until it is full."""
    values, work = np.empty(len(cost)), np.empty((2, len(need) + 1))
    for site in range(len(cost)):
        takings, load = _takings(cost[site], need, prices, 0.0)
        if load > capacity[site]:
            rent = _rent(cost[site], need, prices, capacity[site], work)
            takings = _takings(cost[site], need, prices, rent)[0] + rent * capacity[site]
        values[site] = -takings
    return values


@kernel
def serve(cost: Array, need: Array, prices: Array, capacity: Array, sites: Array) -> Array:
    """How many times over these sites serve each district, when each serves its best payers."""
    served, work = np.zeros(len(need)), np.empty((2, len(need) + 1))
    for site in sites:
        rent = _rent(cost[site], need, prices, capacity[site], work)
        left = capacity[site] - _takings(cost[site], need, prices, rent)[1]
        for district in range(len(need)):
            margin = prices[district] - cost[site, district]
            if margin > rent:
                served[district] += 1
            elif margin == rent and rent > 0 and left > 0:
                served[district] += min(left / need[district], 1)
                left -= need[district]
    return served


@reordered
def _takings(cost: Array, need: Array, prices: Array, rent: float) -> tuple[float, float]:
    """What districts pay a site beyond its cost and a rent, and the need of those that do."""
    takings = load = 0.0
    for district in range(len(need)):
        margin = prices[district] - cost[district]
        paying = need[district] * (margin > rent)
        takings += paying * (margin - rent)
        load += paying
    return takings, load


@kernel
def _rent(cost: Array, need: Array, prices: Array, capacity: float, work: Array) -> float:
    """The margin of the best payer that does not fit, or 0: a weighted quickselect."""
    margins, loads, count, rent = work[0], work[1], 0, 0.0
    for district in range(len(need)):
        margins[count], loads[count] = prices[district] - cost[district], need[district]
        count += margins[count] > 0
    while count:
        pivot, load = margins[count // 2], 0.0
        for index in range(count):
            load += loads[index] * (margins[index] >= pivot)
        side = 1.0
        if load > capacity:
            rent = pivot
        else:
            capacity, side = capacity - load, -1.0
        kept = 0
        for index in range(count):
            margin = margins[index]
            margins[kept], loads[kept] = margin, loads[index]
            kept += side * (margin - pivot) > 0
        count = kept
    return rent

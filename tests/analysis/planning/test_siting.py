from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from scipy.optimize import linprog

from marchland.analysis.planning import site_pool, siting
from marchland.analysis.planning.siting import SitingProblem
from marchland.analysis.planning.stock import drawn_down, stock_for_level, stock_from_total
from marchland.analysis.planning.transport import site_values, transport


def invented_problem(seed, limited):
    random = np.random.default_rng(seed)
    need = random.lognormal(0, 1, 14) * (random.random(14) > 0.2)
    # Costs with no geometry leave the relaxation a gap for the integer program to close.
    return SitingProblem(
        cost=random.uniform(0, 100, (7 if limited else 12, 14)).__getitem__,
        need=need / need.sum(),
        capacity=np.append(random.uniform(0.2, 0.5, 6), 0.7) if limited else np.full(12, np.inf),
        required=np.arange(7 if limited else 12) < seed % 2,
        count=3,
    )


def solved(problem):
    return problem.solve(np.arange(len(problem.capacity)))


def least_cost(cost, need, capacity):
    count, districts = cost.shape
    out_of, into = np.repeat(np.eye(count), districts, 1), np.tile(np.eye(districts), count)
    return linprog(cost.ravel(), out_of, capacity, into, need).fun


def brute_force(problem):
    best = np.inf
    for sites in map(list, combinations(range(len(problem.capacity)), problem.count)):
        cost, capacity = problem.cost(sites), problem.capacity[sites]
        if problem.required[sites].sum() < problem.required.sum() or capacity.sum() < 1:
            continue
        if np.isinf(capacity).all():
            best = min(best, cost.min(axis=0) @ problem.need)
        else:
            best = min(best, least_cost(cost, problem.need, capacity))
    return best


@pytest.mark.parametrize(("seed", "limited"), list(product(range(6), [False, True])))
def test_sites_match_brute_force(seed, limited):
    problem = invented_problem(seed, limited)

    layout, bound = solved(problem)

    assert layout.mean_cost == pytest.approx(brute_force(problem))
    assert bound == pytest.approx(layout.mean_cost)
    assert len(set(layout.sites)) == 3
    assert np.allclose(layout.shares.sum(axis=0), 1)
    assert np.all(layout.shares @ problem.need <= problem.capacity[layout.sites] + 1e-6)


def test_the_bound_covers_the_optimum_when_the_search_is_cut_short(monkeypatch):
    for name, value in {"ROUNDS": 2, "SHORTLIST": 0, "PAIRS": 0}.items():
        monkeypatch.setattr(site_pool, name, value)
    monkeypatch.setattr(siting, "POOL", 4)
    missed = 0
    for seed in range(10):
        problem = replace(
            invented_problem(seed, limited=False),
            cost=np.random.default_rng(seed).uniform(0, 100, (25, 40)).__getitem__,
            need=np.full(40, 1 / 40),
            capacity=np.full(25, np.inf),
            required=np.zeros(25, dtype=bool),
        )
        layout, bound = solved(problem)
        optimum = brute_force(problem)
        assert bound <= optimum + 1e-9
        missed += layout.mean_cost > optimum + 1e-9
    assert missed


@pytest.mark.parametrize("seed", range(3))
def test_sites_outside_the_first_pool_are_found(monkeypatch, seed):
    random = np.random.default_rng(seed)
    points = np.sort(random.random(600)) + 1j * random.random(600)  # The first pool is in the west.
    problem = SitingProblem(
        cost=lambda sites: np.abs(points[sites, None] - points),
        need=random.dirichlet(np.full(600, 0.3)),
        capacity=np.full(600, np.inf),
        required=np.zeros(600, dtype=bool),
        count=4,
    )
    layout, bound = solved(problem)

    monkeypatch.setattr(siting, "POOL", 600)
    whole, _ = solved(problem)

    assert layout.sites.tolist() == whole.sites.tolist()
    assert 0.99 * whole.mean_cost < bound <= whole.mean_cost + 1e-9


@pytest.mark.parametrize("seed", range(20))
def test_transport_and_a_site_s_value_match_linear_programs(seed):
    random = np.random.default_rng(seed)
    cost = random.integers(0, [6, 1000][seed % 2], (5, 30)).astype(float)  # Some have many ties.
    need, capacity = (
        random.dirichlet(np.ones(30)),
        random.dirichlet(np.ones(5)) * (1 + seed % 3 / 9),
    )
    prices = random.permutation(cost[0]) + 1

    shares = transport(cost, need, capacity)
    values = site_values(cost, need, prices, capacity)

    assert (shares * cost).sum(axis=0) @ need == pytest.approx(least_cost(cost, need, capacity))
    assert np.all(shares @ need <= capacity + 1e-9)
    assert np.allclose(shares.sum(axis=0), 1)
    for row, room, value in zip(cost, capacity, values, strict=True):
        best = linprog((row - prices) * need, [need], [room], bounds=(0, 1))
        assert value == pytest.approx(best.fun)


@pytest.mark.parametrize(("every", "lead_time"), list(product([1, 2, 3], [0, 1, 4])))
def test_resupply_matches_a_ledger_of_orders(every, lead_time):
    loads = np.random.default_rng(0).poisson(5, 12)
    on_hand, unordered, arrivals, ledger = 0, 0, {}, []
    for period, load in enumerate(loads):
        on_hand += arrivals.get(period, 0) - load
        unordered += load
        ledger.append(-on_hand)
        if (period + 1) % every == 0:
            arrivals[period + 1 + lead_time], unordered = unordered, 0

    assert drawn_down(loads, every, lead_time).tolist() == ledger


def test_stock_is_the_draw_that_a_new_future_stays_under():
    # A new draw falls into one of 40 gaps, and 38 of them lie under the 38th draw.
    assert stock_for_level(np.arange(39.0, 0, -1)[None], 0.95) == [38]


@pytest.mark.parametrize("total", [0, 7, 15, 22])
def test_a_fixed_stock_leaves_as_little_unmet_as_any_split(total):
    loads = np.random.default_rng(3).poisson([[2], [5], [9]], (3, 30)).astype(float)
    capacity = np.array([np.inf, np.inf, 8])

    def unmet(stock):
        return np.maximum(loads - np.array(stock)[:, None], 0).sum()

    splits = [s for s in product(range(23), range(23), range(9)) if sum(s) <= total]
    stock = stock_from_total(loads, total, capacity)
    assert unmet(stock) == min(map(unmet, splits))
    assert stock.sum() <= total
    assert stock[2] <= 8


def test_the_solver_is_stopped_by_work_and_never_by_the_clock(monkeypatch):
    limits, milp = [], site_pool.milp
    monkeypatch.setattr(
        site_pool, "milp", lambda *a, **k: (limits.extend(k["options"]), milp(*a, **k))[1]
    )

    for seed in range(3):
        solved(invented_problem(seed, limited=True))

    assert "node_limit" in limits
    assert "time_limit" not in limits

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from scipy.optimize import linprog

from marchland.analysis.planning import siting
from marchland.analysis.planning.depots import score, stock_for_level, stock_from_total
from marchland.analysis.planning.siting import SitingProblem


def invented_problem(seed, limited):
    random = np.random.default_rng(seed)
    need = random.lognormal(0, 1, 14) * (random.random(14) > 0.2)
    # Costs with no geometry leave the relaxation a gap for the integer program to close.
    return SitingProblem(
        cost=random.uniform(0, 100, (7 if limited else 12, 14)),
        need=need / need.sum(),
        capacity=np.append(random.uniform(0.2, 0.5, 6), 0.7) if limited else np.full(12, np.inf),
        required=np.arange(7 if limited else 12) < seed % 2,
        count=3,
    )


def brute_force(problem):
    best = np.inf
    for sites in map(list, combinations(range(len(problem.cost)), problem.count)):
        cost, capacity = problem.cost[sites], problem.capacity[sites]
        if problem.required[sites].sum() < problem.required.sum() or capacity.sum() < 1:
            continue
        if np.isinf(capacity).all():
            best = min(best, cost.min(axis=0) @ problem.need)
            continue
        count, districts = cost.shape
        out_of, into = np.repeat(np.eye(count), districts, 1), np.tile(np.eye(districts), count)
        best = min(best, linprog(cost.ravel(), out_of, capacity, into, problem.need).fun)
    return best


@pytest.mark.parametrize(("seed", "limited"), list(product(range(6), [False, True])))
def test_sites_match_brute_force(seed, limited):
    problem = invented_problem(seed, limited)

    layout, gap = problem.solve()

    assert layout.mean_cost == pytest.approx(brute_force(problem))
    assert gap == 0
    assert len(set(layout.sites)) == 3
    assert np.allclose(layout.shares.sum(axis=0), 1)
    assert np.all(layout.shares @ problem.need <= problem.capacity[layout.sites] + 1e-6)


def test_the_gap_covers_the_optimum_when_the_search_is_cut_short(monkeypatch):
    for name, value in {"ROUNDS": 2, "SHORTLIST": 0, "PAIRS": 0}.items():
        monkeypatch.setattr(siting, name, value)
    missed = 0
    for seed in range(10):
        problem = replace(
            invented_problem(seed, limited=False),
            cost=np.random.default_rng(seed).uniform(0, 100, (25, 40)),
            need=np.full(40, 1 / 40),
            capacity=np.full(25, np.inf),
            required=np.zeros(25, dtype=bool),
        )
        layout, gap = problem.solve()
        optimum = brute_force(problem)
        assert layout.mean_cost * (1 - gap) <= optimum + 1e-9
        missed += layout.mean_cost > optimum + 1e-9
    assert missed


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


def test_scores_by_hand():
    need = np.array([[2.0, 6.0], [2.0, 0.0]])

    scores = score(np.array([[0.0, 50.0]]), np.ones((1, 2)), np.array([5.0]), need)

    assert scores == {"mean_distance": 10, "distance_90": 50, "need_met": 0.9, "no_shortage": 0.5}


def test_the_solver_is_stopped_by_work_and_never_by_the_clock(monkeypatch):
    limits, milp = [], siting.milp
    monkeypatch.setattr(
        siting, "milp", lambda *a, **k: (limits.extend(k["options"]), milp(*a, **k))[1]
    )
    cost = np.abs(np.arange(6.0)[:, None] - np.arange(6))
    free = np.zeros(6, dtype=bool)

    SitingProblem(
        cost=cost, need=np.full(6, 1 / 6), capacity=np.full(6, 0.6), required=free, count=2
    ).solve()

    assert "node_limit" in limits
    assert "time_limit" not in limits

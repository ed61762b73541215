"""Choosing depots, beside the textbook p-median program handed whole to the same solver.

    python benchmarks/plan.py [--districts 300]

The districts are Nigeria's first so many, with invented need. The whole program takes minutes on
all 774, where only marchland is timed unless --districts says so.
"""

import argparse

from timing import SHARED, best_of, print_table

# isort: split
import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from marchland.analysis.planning.siting import SitingProblem
from marchland.scenarios.geography.districts import read_districts
from marchland.simulation.distance import haversine_km

SITES = 5


def whole_program(cost, need):
    """The least mean distance, with a variable for every pair of site and district."""
    count = len(need)
    each, ones = sparse.eye_array(count), np.ones((1, count))
    blocks = [
        [sparse.kron(ones, each), None],
        [sparse.eye_array(count**2), -sparse.kron(each, ones.T)],
        [None, ones],
    ]
    heights = [count, count**2, 1]
    low, high = np.repeat([1, -np.inf, SITES], heights), np.repeat([1, 0, SITES], heights)
    return milp(
        np.append(cost * need, np.zeros(count)),
        integrality=np.repeat([0, 1], [count**2, count]),
        bounds=Bounds(0, 1),
        constraints=LinearConstraint(sparse.block_array(blocks), low, high),
        options={"mip_rel_gap": 1e-7},
    ).fun


def row(centers, compare):
    count = len(centers)
    cost = haversine_km(*centers.T[:, :, None], *centers.T)
    need = np.random.default_rng(0).lognormal(0, 1.5, count)
    need /= need.sum()
    problem = SitingProblem(
        cost=cost,
        need=need,
        capacity=np.full(count, np.inf),
        required=np.zeros(count, dtype=bool),
        count=SITES,
    )
    seconds, (layout, gap) = best_of(2, problem.solve)
    if not compare:
        return count, f"{seconds:.3f}", f"{gap:.2%}", "", ""
    peer, optimum = best_of(1, lambda: whole_program(cost, need))
    np.testing.assert_allclose(layout.mean_cost, optimum, rtol=1e-6)
    return count, f"{seconds:.3f}", f"{gap:.2%}", f"{peer:.1f}", f"{peer / seconds:.0f}"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--districts", type=int, default=300)
    size = parser.parse_args().districts
    centers = read_districts(SHARED / "data/nigeria/districts.geojson", id="shapeID").world.centers
    tenfold = np.random.default_rng(1).normal(np.tile(centers, (10, 1)), 0.1)
    rows = [row(centers[:size], True), row(centers, False), row(tenfold, False)]
    print_table(("Districts", "marchland (s)", "Gap", "Whole program (s)", "Times faster"), rows)


if __name__ == "__main__":
    main()

"""Plans on maps of growing size, and the choice of sites beside the textbook p-median program.

    python benchmarks/plan.py [whole] [tenfold] [cells]

whole    Nigeria's first 300 districts with invented need, against one program over all pairs.
tenfold  `plan --sites 5` on the usual and the large input of everything.py.
cells    Grids over Africa's middle with UCDP's events since 2012, with and without capacities.

Plans are timed in Python, from reading a forecast of 1,000 draws to the headline.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import SHARED, best_of, print_table

# isort: split
import geopandas
import numpy as np
import pandas as pd
import shapely
from everything import write_inputs
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from marchland import forecast, plan, read_districts
from marchland.analysis.planning.siting import SitingProblem
from marchland.simulation.distance import haversine_km

SITES = 5
HEADER = ("Districts", "Sites", "Capacity", "Seconds", "Gap")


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


def whole(folder, count=300):
    districts = read_districts(SHARED / "data/nigeria/districts.geojson", id="shapeID")
    centers = districts.world.centers[:count]
    cost = haversine_km(*centers.T[:, :, None], *centers.T)
    need = np.random.default_rng(0).lognormal(0, 1.5, count)
    need /= need.sum()
    problem = SitingProblem(
        cost=lambda sites: cost[sites],
        need=need,
        capacity=np.full(count, np.inf),
        required=np.zeros(count, dtype=bool),
        count=SITES,
    )
    seconds, (layout, _) = best_of(2, lambda: problem.solve(np.argsort(-need)))
    peer, optimum = best_of(1, lambda: whole_program(cost, need))
    np.testing.assert_allclose(layout.mean_cost, optimum, rtol=1e-6)
    row = count, f"{seconds:.3f}", f"{peer:.1f}", f"{peer / seconds:.0f}"
    print_table(("Districts", "marchland (s)", "Whole program (s)", "Times faster"), [row])


def timed(folder, sites=SITES, room=None):
    """A row of the table. ``room`` is all the capacity, as a share of the stock wanted without."""
    capacity = room and room * plan(folder, sites).sites["stock"].sum() / sites

    def work():
        result = plan(folder, sites, capacity=capacity)
        return result.finding and result

    seconds, result = best_of(2, work)
    limit = f"{room:.0%} of the stock" if room else "none"
    return (
        f"{len(result.assignments['district'].unique()):,}",
        sites,
        limit,
        f"{seconds:.2f}",
        f"{result.gap:.2%}",
    )


def tenfold(folder):
    rows = []
    for size in ("usual", "large"):
        write_inputs(folder, "India", size)
        forecast(
            folder / "events.csv", folder / "districts.geojson", backtest=False, out=folder / size
        )
        rows.append(timed(folder / size))
    print_table(HEADER, rows)


def cells(folder):
    events = pd.read_csv(SHARED / "data/world/events.csv.gz")
    events = events.query("-18 < longitude < 52 and -12 < latitude < 28 and year >= 2012")
    rows = []
    for side, cases in ((1, [(5, None), (5, 1.3), (5, 1), (10, 1.3), (10, 1)]), (0.5, [(5, None)])):
        x, y = np.mgrid[-18:52:side, -12:28:side].reshape(2, -1)
        boxes = shapely.box(x, y, x + side, y + side)
        grid = geopandas.GeoDataFrame(
            {"id": [f"C{n}" for n in range(len(x))]}, geometry=boxes, crs=4326
        )
        forecast(events.assign(country="Africa"), grid, backtest=False, out=folder / "cells")
        rows += [timed(folder / "cells", *case) for case in cases]
    print_table(HEADER, rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (whole, tenfold, cells)}
    for name in sys.argv[1:] or parts:
        with TemporaryDirectory() as scratch:
            parts[name](Path(scratch))

"""Time ``marchland forecast`` with its backtest, and weigh its brief.

The cases are Nigeria's 774 districts, and the 11,000 half-degree cells of Africa and the Middle
East that lie nearest to an event. Both read ``../shared/data``.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree
from timing import print_table

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
CELLS = 11_000


def write_grid(path):
    corners = np.mgrid[-18:60:0.5, -35:38:0.5].reshape(2, -1).T
    events = pd.read_csv(DATA / "world/events.csv.gz")[["longitude", "latitude"]].dropna()
    distance, _ = KDTree(events).query(corners + 0.25)
    corners = corners[np.sort(np.argsort(distance)[:CELLS])]
    cells = shapely.box(*corners.T, *(corners + 0.5).T)
    geopandas.GeoDataFrame({"id": range(CELLS)}, geometry=cells, crs=4326).to_file(path)


def measure(events, districts, out):
    words = ["forecast", events, "--districts", districts, "--out", out]
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "marchland", *words], check=True, capture_output=True)
    return f"{time.perf_counter() - start:.1f}", f"{(out / 'report.html').stat().st_size / 1e6:.1f}"


def main():
    with TemporaryDirectory() as scratch:
        grid, out = Path(scratch, "grid.gpkg"), Path(scratch, "out")
        write_grid(grid)
        nigeria = DATA / "nigeria/events.csv.gz", DATA / "nigeria/districts.geojson"
        measure(*nigeria, out)  # The first run compiles the kernels.
        cases = {"Nigeria": nigeria, f"{CELLS:,} cells": (DATA / "world/events.csv.gz", grid)}
        rows = [(name, *measure(*files, out)) for name, files in cases.items()]
    print_table(["case", "seconds", "brief, MB"], rows)


if __name__ == "__main__":
    main()

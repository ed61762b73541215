"""Read invented events and place them in districts, beside pandas.read_csv with geopandas.sjoin.

Each side runs in a process of its own, on one thread, and gives its counts by district.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import print_table

LAYOUTS = ("acled", "narrow")


def write_districts(path, count):
    """Voronoi cells with about 100 vertices each."""
    import geopandas
    import numpy as np
    import shapely

    frame = shapely.box(20, -5, 40, 15)
    sites = shapely.multipoints(np.random.default_rng(1).uniform((20, -5), (40, 15), (count, 2)))
    cells = shapely.get_parts(shapely.voronoi_polygons(sites, extend_to=frame))
    cells = shapely.segmentize(shapely.intersection(cells, frame), 0.8 / count**0.5)
    codes = [f"EX{number:05}" for number in range(count)]
    geopandas.GeoDataFrame({"adm2_pcode": codes}, geometry=cells, crs=4326).to_file(path)


def write_events(path, count, layout):
    """Every event has coordinates of its own, which is the hard case for placing them."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    random = np.random.default_rng(2)

    def pick(*labels):
        return pa.array(labels).take(random.integers(len(labels), size=count))

    def numbered(word, size):
        return pick(*(f"{word} {number}" for number in range(size)))

    day = np.datetime64("2005-01-01") + random.integers(7305, size=count).astype("timedelta64[D]")
    columns = {
        "event_id_cnty": np.char.add("EXA", np.arange(count).astype(str)),
        "event_date": day,
        "latitude": random.uniform(-5, 15, count).round(6),
        "longitude": random.uniform(20, 40, count).round(6),
        "fatalities": random.poisson(1.5, count),
    }
    if layout == "acled":
        columns |= {
            "year": day.astype("datetime64[Y]").astype(int) + 1970,
            "time_precision": pick(1, 2, 3),
            "disorder_type": pick("Political violence"),
            "event_type": pick("Battles"),
            "sub_event_type": pick("Armed clash", "Government regains territory"),
            "actor1": numbered("Invented Liberation Front", 2000),
            "assoc_actor_1": pick("", "", "Invented Militia (Examplia)"),
            "inter1": pick("Rebel group"),
            "actor2": pick("Military Forces of Examplia (2011-)", "Civilians (Examplia)", ""),
            "assoc_actor_2": pick("", "", "Farmers (Examplia)"),
            "inter2": pick("State forces", "Civilians"),
            "interaction": pick("State forces-Rebel group"),
            "civilian_targeting": pick("", "Civilian targeting"),
            "iso": pick(999),
            "region": pick("Invented Region"),
            "country": numbered("Examplia", 20),
            "admin1": numbered("Province", 300),
            "admin2": numbered("District", 5000),
            "admin3": numbered("Ward", 20000),
            "location": numbered("Village", 50000),
            "geo_precision": pick(1, 2),
            "source": numbered("Invented Gazette", 500),
            "source_scale": pick("National", "Local partner-Other"),
            "notes": numbered("An invented report, of the usual length. " * 5, 100000),
            "tags": pick("", "crowd size=no report"),
            "timestamp": random.integers(1_600_000_000, 1_700_000_000, count),
        }
    csv.write_csv(pa.table(columns), path)


def ours(events, districts):
    from marchland.scenarios.data.history import read_placed

    placed, found, _ = read_placed(events, districts)
    counts = placed.frame["position"].value_counts()
    return counts.drop(-1, errors="ignore").rename(lambda at: found.world.ids[at])


def peer(events, districts):
    import geopandas
    import pandas as pd

    rows = pd.read_csv(events, parse_dates=["event_date"])
    points = geopandas.points_from_xy(rows["longitude"], rows["latitude"], crs=4326)
    joined = geopandas.sjoin(
        geopandas.GeoDataFrame(rows, geometry=points), geopandas.read_file(districts)
    )
    return joined["adm2_pcode"].value_counts()


def measure(side, *files):
    """In a child process: print the seconds with imports, the peak memory and the counts."""
    start = time.perf_counter()
    counts = {"ours": ours, "peer": peer}[side](*files)
    seconds, status = time.perf_counter() - start, Path("/proc/self/status")
    lines = status.read_text(encoding="utf-8").splitlines() if status.exists() else []
    peak = next((f"{int(n.split()[1]) / 1e6:.2f}" for n in lines if n.startswith("VmHWM")), "?")
    print(json.dumps([seconds, peak, counts.to_dict()]))


def in_child(*words):
    command = [sys.executable, __file__, "--child", *map(str, words)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def compare(folder, layout, count):
    events, districts = folder / "events.csv", folder / "districts.gpkg"
    write_events(events, count, layout)
    mine, theirs = (in_child(side, events, districts) for side in ("ours", "peer"))
    assert mine[2] == theirs[2], "the counts by district differ"
    size = f"{layout}, {events.stat().st_size / 1e6:.0f} MB"
    speed = f"{theirs[0] / mine[0]:.1f}"
    return size, f"{mine[0]:.1f}", mine[1], f"{theirs[0]:.1f}", theirs[1], speed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--districts", type=int, default=5000)
    parser.add_argument("--layout", choices=LAYOUTS, action="append")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.child:
        return measure(*asked.child)
    with TemporaryDirectory() as scratch:
        write_districts(Path(scratch) / "districts.gpkg", asked.districts)
        rows = [compare(Path(scratch), each, asked.events) for each in asked.layout or LAYOUTS]
    print(f"{asked.events:,} events in {asked.districts:,} districts; the counts agree.")
    print_table(["file", "marchland s", "GB", "pandas + sjoin s", "GB", "times faster"], rows)


if __name__ == "__main__":
    main()

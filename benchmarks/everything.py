"""Time every feature through each interface that offers it, at three sizes, with peak memory.

    python benchmarks/everything.py [FEATURE ...] [--country India] [--sizes small usual large]

The usual input is one country's UCDP events since 2008 on a grid of 784 districts, with a random
map of 24 concepts. Small is a tenth of that, and large is ten copies side by side with 240
concepts for `map`. Every figure comes from a new process with one worker. Cold is the first
command after installing, which compiles kernels, on the small input. Commands include start-up,
reading and reports. Python and Mesa figures are a second call, with reading and fitting but
no files written. It needs a POSIX system, and the real data in ../shared.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Timer

from timing import SHARED, print_table

LIMIT_SECONDS = 150
SIZES = {"small": (9, 1, 1, 0.1), "usual": (28, 1, 1, 1), "large": (28, 5, 2, 1)}
DATA = "events.csv --districts districts.geojson"
FILES = "'events.csv', 'districts.geojson'"
# Each feature's command, and the same in Python. Later ones use the files of earlier ones.
FEATURES = {
    "inspect": (f"inspect {DATA}", "m.inspect(['events.csv'], 'districts.geojson')"),
    "new": (f"new {DATA} --out new --force", f"m.new_scenario({FILES}, out='new', force=True)"),
    "run": ("run full.toml --workers 1", "m.run('full.toml', workers=1)"),
    "run, Mesa model": (None, "[model.step() for model in [load('full.toml').model()] * 12]"),
    "run --replay": ("run full.toml --workers 1 --replay", None),
    "run, analog": ("run analog.toml --workers 1", "m.run('analog.toml', workers=1)"),
    "run, national": ("run national.toml --workers 1", "m.run('national.toml', workers=1)"),
    "sweep": ("sweep full.toml --workers 1 --restart", "m.sweep('full.toml', workers=1)"),
    "forecast": (f"forecast {DATA} --no-backtest", f"m.forecast({FILES}, backtest=False)"),
    "forecast, backtest": (f"forecast {DATA}", f"m.forecast({FILES})"),
    "plan": ("plan forecast-results --sites 5", "m.plan('forecast-results', sites=5)"),
    "allocate": (
        "allocate full.toml --budget 10 --workers 1",
        "m.allocate('full.toml', budget=10, workers=1)",
    ),
    "map": ("map wide_map.csv --push c1=0.5", "m.study_map('wide_map.csv')"),
    "groups": ("groups events.csv --workers 1", "m.locate_groups('events.csv', workers=1)"),
    "warn": ("warn events.csv --no-backtest", "m.warn('events.csv', backtest=False)"),
}
SECOND_CALL = """
import time, marchland as m
load = m.load_scenario
for _ in range(2):
    start = time.perf_counter()
    {call}
print(time.perf_counter() - start)
"""


def scenarios():
    """Three scenario documents by name."""
    data = {"districts": {"file": "districts.geojson"}, "history": {"files": "events.csv"}}
    coupling = {"type": "threshold_impact", "source": "c1", "target": "c1"}
    society = {"type": "cognitive_map", "map": "map.csv", "memory": 0.5, "gain": 0.5}
    full = {
        "violence": {"type": "event_process"},
        "groups": {"type": "armed_groups"},
        "society": {**society, "default_initial": {"uniform": [0, 1]}, "couplings": [coupling]},
        "unrest": {"type": "link", "source": "c2", "target": "event_rate", "elasticity": 1},
    }
    return {
        "full": {
            **data,
            "rules": full,
            "interventions": {"aid": {"target": "c2", "push": -0.3}},
            "sweep": {"interventions.aid.push": [-0.1, -0.3], "rules.unrest.elasticity": [1, 2]},
        },
        "analog": {**data, "rules": {"violence": {"type": "analog"}}},
        "national": {**data, "rules": {"violence": {"type": "national_events"}}},
    }


def write_inputs(folder, country, size):
    """The country, stretched over tiles of ten by ten degrees."""
    import geopandas
    import numpy as np
    import pandas as pd
    import shapely
    import tomli_w

    cells, across, down, share = SIZES[size]
    events = pd.read_csv(SHARED / "data/world/events.csv.gz")
    events = events.query("country == @country and year >= 2008").sample(frac=share, random_state=1)
    place = events[["longitude", "latitude"]]
    place = 0.01 + 9.98 * (place - place.min()) / (place.max() - place.min())
    tiles = []
    for tile, (x, y) in enumerate(np.ndindex(across, down)):
        named = {
            s: events[s].where(events[s] == "Civilians", events[s] + f" {tile}")
            for s in ("side_a", "side_b")
        }
        moved = place + np.array([10 * x, 10 * y - 10])
        tiles.append(
            events.assign(**named, **moved, id=events["id"] * 10 + tile, country=f"Tile {tile}")
        )
    pd.concat(tiles).to_csv(folder / "events.csv", index=False)
    x, y = np.indices((cells * across, cells * down)).reshape(2, -1)
    side = 10 / cells
    boxes = shapely.box(x * side, y * side - 10, (x + 1) * side, (y + 1) * side - 10)
    names = {"id": [f"D{n}" for n in range(len(x))], "province": [f"P{n}" for n in x // 3]}
    geopandas.GeoDataFrame(names, geometry=boxes, crs=4326).to_file(folder / "districts.geojson")
    random = np.random.default_rng(1)
    for name, concepts in (("map", 24), ("wide_map", max(6, round(24 * share * across * down)))):
        links = [
            (f"c{source}", f"c{target}", round(random.uniform(-0.3, 0.8), 2))
            for target in range(1, concepts)
            for source in random.choice(np.delete(np.arange(concepts), target), 2, replace=False)
        ]
        table = pd.DataFrame(links, columns=["source", "target", "weight"])
        table.to_csv(folder / f"{name}.csv", index=False)
    for name, document in scenarios().items():
        (folder / f"{name}.toml").write_text(tomli_w.dumps(document), encoding="utf-8")


def measure(words, folder, **environment):
    """Seconds and megabytes of a new process. One that prints a number gives its own time."""
    log = folder / "log.txt"
    with log.open("wb") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *words],
            cwd=folder,
            env={**os.environ, **environment},
            stdout=output,
            stderr=output,
        )
        limit = Timer(LIMIT_SECONDS, process.kill)
        limit.start()
        _, status, usage = os.wait4(process.pid, 0)
        limit.cancel()
        seconds = time.perf_counter() - start
    if seconds >= LIMIT_SECONDS:
        return f"over {LIMIT_SECONDS} s"
    printed = log.read_text(encoding="utf-8")
    if status:
        raise SystemExit(f"{words} failed:\n{printed[-2000:]}")
    seconds = float(printed.split()[-1]) if words[0] == "-c" else seconds
    return f"{seconds:.{2 if seconds < 1 else 1}f} s, {usage.ru_maxrss / 1024:,.0f} MB"


def rows(features, folders):
    first = folders[0]
    for feature in features:
        command, call = FEATURES[feature]
        if command:
            words = ["-m", "marchland", *command.split()]
            with TemporaryDirectory() as empty:
                cold = measure(words, first, NUMBA_CACHE_DIR=empty)
            measure(words, first)  # So that the usual cache is full.
            yield feature, "command", cold, *(measure(words, folder) for folder in folders)
        if call:
            words = ["-c", SECOND_CALL.format(call=call)]
            yield feature, "Python", "", *(measure(words, folder) for folder in folders)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("features", nargs="*", help="The beginnings of features' names.")
    parser.add_argument("--country", default="India")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--write", type=Path, help="Only write the first size's inputs there.")
    chosen = parser.parse_args()
    if chosen.write:
        chosen.write.mkdir(parents=True, exist_ok=True)
        sys.exit(write_inputs(chosen.write, chosen.country, chosen.sizes[0]))
    features = [name for name in FEATURES if name.startswith(tuple(chosen.features) or "")]
    with TemporaryDirectory() as scratch:
        folders = [Path(scratch, size) for size in chosen.sizes]
        for folder in folders:
            # In a process of its own, since a child's peak memory starts from its parent's.
            options = ["--country", chosen.country, "--sizes", folder.name, "--write", folder]
            subprocess.run([sys.executable, __file__, *options], check=True)
        print_table(("Feature", "Interface", "cold", *chosen.sizes), rows(features, folders))

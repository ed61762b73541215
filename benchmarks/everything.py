"""Time every feature from the command line and from Python, at three sizes, with peak memory.

    python benchmarks/everything.py [FEATURE ...] [--country India] [--sizes small usual large]
                                    [--interfaces command python] [--cold]

The usual input is one country's UCDP events since 2008 on a grid of 784 districts. Its map of 24
concepts, 20,000 agents, prices and population raster are invented. Small is a tenth of that, and
large is ten copies side by side, with 240 concepts for `map`.

Every figure is the processor time of a new process with one worker. Commands include start-up,
reading and reports. Python and Mesa figures follow a first call on the small input, and include
reading and fitting but write no files. --cold adds the first command after installing, which
compiles kernels, on the small input. app.py times the app. This needs a POSIX system, and the real
data in ../shared.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import SHARED, print_table

#: Districts along a tile's side, tiles across and down, and the share of events and agents kept.
SIZES = {"small": (9, 1, 1, 0.1), "usual": (28, 1, 1, 1), "large": (28, 5, 2, 1)}
TILE_DEGREES, PIXELS_A_DISTRICT = 10, 20
AGENTS = Path(__file__).parents[1] / "examples/rebellion.py"
DATA = "events.csv --districts districts.geojson"
FILES = "'events.csv', 'districts.geojson'"


def on_scenario(job, name, options="", keywords=""):
    """A job on a scenario file, as a command and in Python."""
    restart = " --restart" * (job in ("sweep", "calibrate"))
    return (
        f"{job} {name}.toml --workers 1 --out {job}-{name}{restart} {options}",
        f"m.{job}('{name}.toml', workers=1, {keywords})",
    )


def forecast(name, options="", keywords=""):
    """A forecast without its backtest, as a command and in Python."""
    return (
        f"forecast {DATA} --no-backtest --out {name} {options}",
        f"m.forecast({FILES}, backtest=False, {keywords})",
    )


FEATURES = {
    "inspect": (f"inspect {DATA}", "m.inspect(['events.csv'], 'districts.geojson')"),
    "new": (f"new {DATA} --out new --force", f"m.new_scenario({FILES}, out='new', force=True)"),
    "run": on_scenario("run", "full"),
    "run, Mesa model": (
        None,
        "[each.step() for each in [m.load_scenario('full.toml').model()] * 12]",
    ),
    "run, replay": (on_scenario("run", "full", "--replay")[0], None),
    "run, agents": on_scenario("run", "agents", "--rules agents.py", "rules='agents.py'"),
    "run, groups' interventions": on_scenario("run", "groups"),
    "run, exposure": on_scenario("run", "exposure"),
    "run, analog": on_scenario("run", "analog"),
    "run, national": on_scenario("run", "national"),
    "verify": ("verify run-full --workers 1", "m.verify('run-full', workers=1)"),
    "sweep": on_scenario("sweep", "full"),
    "sweep, search": on_scenario("sweep", "search"),
    "calibrate": on_scenario("calibrate", "search"),
    "calibrate, groups": on_scenario("calibrate", "groups"),
    "backtest": on_scenario("backtest", "full"),
    "allocate": on_scenario("allocate", "full", "--budget 10", "budget=10"),
    "forecast": forecast("futures"),
    "forecast, backtest": (f"forecast {DATA}", f"m.forecast({FILES})"),
    "forecast, covariate": forecast("priced", "--covariate prices.csv", "covariates='prices.csv'"),
    "forecast, exposure": forecast("exposed", "--population count.tif", "population='count.tif'"),
    "plan": ("plan futures --sites 5", "m.plan('futures', sites=5)"),
    "map": ("map wide_map.csv --push c1=0.5", "m.study_map('wide_map.csv')"),
    "groups": ("groups events.csv --workers 1", "m.locate_groups('events.csv', workers=1)"),
    "warn": ("warn events.csv --no-backtest", "m.warn('events.csv', backtest=False)"),
}
#: Features that read the folder of another's command.
NEEDS = {"verify": ("run", "run-full"), "plan": ("forecast", "futures")}
SECOND_CALL = """
import os, time, marchland as m
for folder in {folders}:
    os.chdir(folder)
    start = time.process_time()
    {call}
print(time.process_time() - start)
"""


def scenarios(groups, scale):
    """Scenario documents by name, given the groups to act on and the size against the usual."""
    places = {"districts": {"file": "districts.geojson"}}
    data = places | {"history": {"files": "events.csv"}}
    violence, armed = {"violence": {"type": "event_process"}}, {"groups": {"type": "armed_groups"}}
    coupling = {"type": "threshold_impact", "source": "c1", "target": "c1"}
    society = {"type": "cognitive_map", "map": "map.csv", "memory": 0.5, "gain": 0.5}
    mapped = {
        "society": {**society, "default_initial": {"uniform": [0, 1]}, "couplings": [coupling]},
        "unrest": {"type": "link", "source": "c2", "target": "event_rate", "elasticity": 1},
    }
    pressure = {"target": "activity", "scale": 0.2, "where": {"province": "P4"}, "relocate": 0.5}
    patrols = {"target": "event_rate", "scale": 0.5, "where": {"top": 5, "by": "events"}, "cost": 1}
    return {
        "full": {
            **data,
            "rules": violence | armed | mapped,
            "interventions": {"aid": {"target": "c2", "push": -0.3}},
            "sweep": {"interventions.aid.push": [-0.1, -0.3], "rules.unrest.elasticity": [1, 2]},
        },
        "agents": {
            **places,
            "run": {"steps": 60, "replicates": 16, "outcomes": ["citizens_active"]},
            "rules": {
                "citizens": {"type": "Citizen", "count": round(20_000 * scale)},
                "police": {"type": "Officer", "count": round(800 * scale)},
            },
            "interventions": {"scandal": {"target": "citizens.legitimacy", "push": -0.3}},
        },
        "groups": {
            **data,
            "rules": violence | armed,
            "interventions": {
                "peace": {"group": groups, "target": "activity", "hold": 0},
                "pressure": {"group": groups, **pressure},
                "schism": {"group": groups, "split": 0.4},
                "advance": {"group": groups, "move_to": "D40"},
            },
            "calibrate": {"rules.groups.alpha": {"range": [0.2, 3]}, "simulations": 300},
        },
        "search": {
            **data,
            "rules": violence,
            "interventions": {"patrols": patrols},
            "sweep": {"design": "search", "minimize": "events", "budget": 100, "samples": 20}
            | {"interventions.patrols.where.top": {"range": [1, 30], "integer": True}},
            "calibrate": {"rules.violence.rate": {"range": [0.3, 3]}, "periods": 6},
        },
        "exposure": {
            **data,
            "rules": violence | {"people": {"type": "exposure", "population": "count.tif"}},
        },
        "analog": {**data, "rules": {"violence": {"type": "analog"}}},
        "national": {**data, "rules": {"violence": {"type": "national_events"}}},
    }


def write_inputs(folder, country, size):
    """The country, stretched over tiles of ten by ten degrees, and all that is invented for it."""
    import tomli_w

    cells, across, down, share = SIZES[size]
    groups = write_events(folder, country, across, down, share)
    write_districts(folder, cells * across, cells * down, TILE_DEGREES / cells)
    write_map(folder / "map.csv", 24)
    write_map(folder / "wide_map.csv", max(6, round(24 * share * across * down)))
    shutil.copyfile(AGENTS, folder / "agents.py")
    for name, document in scenarios(groups, share * across * down).items():
        (folder / f"{name}.toml").write_text(tomli_w.dumps(document), encoding="utf-8")


def write_events(folder, country, across, down, share):
    """Each tile's copy of the events. Returns the names of the busiest group's copies."""
    import numpy as np
    import pandas as pd

    events = pd.read_csv(SHARED / "data/world/events.csv.gz")
    events = events.query("country == @country and year >= 2008").sample(frac=share, random_state=1)
    place = events[["longitude", "latitude"]]
    place = 0.01 + (TILE_DEGREES - 0.02) * (place - place.min()) / (place.max() - place.min())
    tiles = []
    for tile, (x, y) in enumerate(np.ndindex(across, down)):
        named = {
            s: events[s].where(events[s] == "Civilians", events[s] + f" {tile}")
            for s in ("side_a", "side_b")
        }
        moved = place + TILE_DEGREES * np.array([x, y - 1])
        tiles.append(
            events.assign(**named, **moved, id=events["id"] * 10 + tile, country=f"Tile {tile}")
        )
    pd.concat(tiles).to_csv(folder / "events.csv", index=False)
    busiest = events.query("side_b != 'Civilians'")["side_b"].mode()[0]
    return [f"{busiest} {tile}" for tile in range(len(tiles))]


def write_districts(folder, columns, rows, side):
    """A grid of districts, with a raster of people and ten years of monthly prices."""
    import geopandas
    import numpy as np
    import pandas as pd
    import rasterio
    import shapely

    x, y = np.indices((columns, rows)).reshape(2, -1)
    west, south = x * side, y * side - TILE_DEGREES
    boxes = shapely.box(west, south, (x + 1) * side, (y + 1) * side - TILE_DEGREES)
    names = {"id": [f"D{n}" for n in range(len(x))], "province": [f"P{n}" for n in x // 2]}
    geopandas.GeoDataFrame(names, geometry=boxes, crs=4326).to_file(folder / "districts.geojson")

    random, months = np.random.default_rng(1), pd.period_range("2011-01", "2020-12", freq="M")
    index = pd.MultiIndex.from_product([names["id"], months], names=["district", "date"])
    prices = random.normal(0, 0.05, (len(x), len(months))).cumsum(axis=1)
    pd.DataFrame({"price": np.exp(prices).ravel().round(3)}, index).to_csv(folder / "prices.csv")

    height, width = rows * PIXELS_A_DISTRICT, columns * PIXELS_A_DISTRICT
    grid = rasterio.transform.from_bounds(*shapely.total_bounds(boxes), width, height)
    with rasterio.open(
        folder / "count.tif", "w", "GTiff", width, height, 1, "EPSG:4326", grid, "float32"
    ) as raster:
        raster.write(random.lognormal(4, 1.5, (height, width)), 1)


def write_map(path, concepts):
    """A random map in which every concept but the first has two causes."""
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(1)
    links = [
        (f"c{source}", f"c{target}", round(random.uniform(-0.3, 0.8), 2))
        for target in range(1, concepts)
        for source in random.choice(np.delete(np.arange(concepts), target), 2, replace=False)
    ]
    pd.DataFrame(links, columns=["source", "target", "weight"]).to_csv(path, index=False)


def measure(words, folder, **environment):
    """Seconds and megabytes of a new process. Python code prints its own time."""
    log = folder / "log.txt"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, *words],
            cwd=folder,
            env={**os.environ, **environment},
            stdout=output,
            stderr=output,
        )
        _, status, usage = os.wait4(process.pid, 0)
    printed = log.read_text(encoding="utf-8")
    if status:
        raise SystemExit(f"{words} failed:\n{printed[-2000:]}")
    seconds = float(printed.split()[-1]) if words[0] == "-c" else usage.ru_utime + usage.ru_stime
    return f"{seconds:.{2 if seconds < 1 else 1}f} s, {usage.ru_maxrss / 1024:,.0f} MB"


def command_of(feature):
    return ["-m", "marchland", *FEATURES[feature][0].split()]


def rows(features, small, folders, interfaces, cold):
    for feature in features:
        command, call = FEATURES[feature]
        maker, made = NEEDS.get(feature, (None, ""))
        for folder in (small, *folders):
            if not (folder / made).exists():
                measure(command_of(maker), folder)
        if command and "command" in interfaces:
            words = command_of(feature)
            with TemporaryDirectory() as empty:
                first = [measure(words, small, NUMBA_CACHE_DIR=empty)] if cold else []
            measure(words, small)  # So that the usual cache of kernels is full.
            yield feature, "command", *first, *(measure(words, folder) for folder in folders)
        if call and "python" in interfaces:
            scripts = (SECOND_CALL.format(call=call, folders=[str(small), str(f)]) for f in folders)
            yield feature, "Python", *[""] * cold, *(measure(["-c", s], small) for s in scripts)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("features", nargs="*", help="The beginnings of features' names.")
    parser.add_argument("--country", default="India")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    interfaces = ("command", "python")
    parser.add_argument("--interfaces", nargs="+", choices=interfaces, default=interfaces)
    parser.add_argument("--cold", action="store_true")
    parser.add_argument("--write", type=Path, help="Only write the first size's inputs there.")
    chosen = parser.parse_args()
    if chosen.write:
        chosen.write.mkdir(parents=True, exist_ok=True)
        return write_inputs(chosen.write, chosen.country, chosen.sizes[0])
    features = [name for name in FEATURES if name.startswith(tuple(chosen.features) or "")]
    with TemporaryDirectory() as scratch:
        folders = {size: Path(scratch, size) for size in ("small", *chosen.sizes)}
        for size, folder in folders.items():
            # In a process of its own, since a child's peak memory starts from its parent's.
            options = ["--country", chosen.country, "--sizes", size, "--write", folder]
            subprocess.run([sys.executable, __file__, *options], check=True)
        timed = [folders[size] for size in chosen.sizes]
        print_table(
            ("Feature", "Interface", *["cold"] * chosen.cold, *chosen.sizes),
            rows(features, folders["small"], timed, chosen.interfaces, chosen.cold),
        )


if __name__ == "__main__":
    main()

"""Forecast skill on three countries' districts and on gridded country-periods.

    python benchmarks/skill.py [SET ...] [--peer] [--chronos PYTHON] [--draws N]

The sets are three, north-east, development, held-out and shifted.
Each case has six origins six months apart and horizons of 1 to 6 months, refitted at each origin.
Skill is 1 - CRPS / the best benchmark's CRPS. ``--peer`` adds gradient boosting, and
``--chronos`` a pretrained forecaster: see ``peers/chronos_2.py``.
"""

from timing import SHARED, print_table  # isort: skip

import argparse
import hashlib
from functools import partial
from itertools import product

import geopandas
import numpy as np
import pandas as pd
import shapely
from boosting import boosted
from peers import chronos_2

from marchland.analysis.forecast.models import OUTCOMES, Futures, pooled
from marchland.analysis.results.backtest import NEIGHBORHOOD, OURS, backtest, overall
from marchland.scenarios.data.history import read_history
from marchland.scenarios.geography.districts import Districts
from marchland.simulation.world import World

HORIZON = 6
THREE = {"Afghanistan": "2020-12", "Somalia": "2020-12", "Nigeria": "2019-12"}
RING = list(product((-1, 0, 1), repeat=2))


def three():
    for country, until in THREE.items():
        folder = SHARED / "data" / country.lower()
        history = read_history(folder / "events.csv.gz", folder / "districts.geojson", until=until)
        yield country, history.panel, history.districts.world


def north_east():
    """Borno, Adamawa and Yobe, which are all that the file covers."""
    folder = SHARED / "data/nigeria"
    shapes = geopandas.read_file(folder / "districts.geojson")
    shapes = shapes[shapes["admin1Name"].isin(["Borno", "Adamawa", "Yobe"])]
    history = read_history(folder / "north_east_events.csv.gz", shapes, until="2024-12")
    yield "North-east Nigeria", history.panel, history.districts.world


def is_held_out(country):
    """A hash of its name puts a country among those that choose no default."""
    return country not in THREE and hashlib.sha256(country.encode()).digest()[0] % 2 == 0


def gridded(held_out, first_end=1996):
    """Three-year periods with 200 events or more, after three years with 100 or more.

    No country is in both halves, and the three countries are in neither.
    """
    world = pd.read_csv(SHARED / "data/world/events.csv.gz")
    for country, events in world.groupby("country"):
        if country in THREE or is_held_out(country) != held_out:
            continue
        for end in range(first_end, 2021, 3):
            scored, before = (
                events["year"].between(last - 2, last).sum() for last in (end, end - 3)
            )
            if scored >= 200 and before >= 100:
                rows = events[events["year"] <= end]
                name = f"{country.partition(' (')[0]} {end - 2}-{end % 100:02}"
                yield name, *laid_on_grid(rows, f"{end}-12")


def laid_on_grid(events, until, size=0.5):
    return laid_on(events, grid(events, size), until)


def laid_on(events, districts, until):
    """A panel and its world. UCDP covers every month, so those after a war's end are zeros."""
    panel = read_history(events, districts, until=events["date_start"].max()[:7]).panel
    peace = ((0, panel.future.step_of(until)), (0, 0))
    series = {name: np.pad(values, peace) for name, values in panel.series.items()}
    return panel.with_series(series), districts.world


def grid(events, size):
    """The cells of so many degrees that have an event, and their eight neighbors."""
    struck = np.unique(np.floor(events[["latitude", "longitude"]].to_numpy() / size), axis=0)
    cells = sorted({(int(row) + i, int(column) + j) for row, column in struck for i, j in RING})
    ids = {cell: f"{cell[0]}:{cell[1]}" for cell in cells}
    beside = (((row, column), (row + i, column + j)) for row, column in cells for i, j in RING)
    edges = [(ids[cell], ids[other]) for cell, other in beside if other in ids]
    south, west = np.array(cells).T * size
    world = World.from_edges(
        edges, ids=ids.values(), centers=np.column_stack([south, west]) + size / 2
    )
    return Districts(world, shapely.box(west, south, west + size, south + size))


def chronos(python, panel, world, horizon, draws, seed):
    past = np.hstack([panel.series[outcome] for outcome in OUTCOMES])
    counts = chronos_2.forecast(python, past, horizon, draws, seed)
    return Futures(dict(zip(OUTCOMES, np.split(counts, len(OUTCOMES), axis=1), strict=True)))


def scored(panel, world, model, draws):
    """A model's row of figures."""

    def predict(past):
        return model(past, world, HORIZON, draws, 0).draws

    table = backtest(panel, HORIZON, predict, world=world)
    ours, alone = (
        overall(each).set_index(["model", "outcome"]).loc[OURS]
        for each in (table, table[table["model"] != NEIGHBORHOOD])
    )
    row = {**ours["skill"].rename(str.title), "Both": ours["skill"].mean()}
    row[f"Without {NEIGHBORHOOD}"] = alone["skill"].mean()
    for label, column in (("Active", "coverage"), ("National", "national_coverage")):
        row |= {f"{label}, {outcome}": share for outcome, share in ours[column].items()}
    return row


def main():
    sets = {"three": three(), "development": gridded(False), "held-out": gridded(True)}
    sets["north-east"] = north_east()
    sets["shifted"] = gridded(True, first_end=1994)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["three"], metavar="|".join(sets))
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--chronos", metavar="PYTHON")
    parser.add_argument("--draws", type=int, default=1000)
    asked = parser.parse_args()
    models = {OURS: pooled}
    if asked.peer:
        models["gradient boosting"] = boosted
    if asked.chronos:
        models[chronos_2.MODEL] = partial(chronos, asked.chronos)
    for chosen in asked.sets:
        cases = list(sets[chosen])
        for label, model in models.items():
            rows = {name: scored(*case, model, asked.draws) for name, *case in cases}
            table = 100 * pd.DataFrame(rows).T
            summary = table.agg(["mean", "min"]).rename({"mean": "Mean", "min": "Lowest"})
            table = pd.concat([table, summary]).round(1)
            print(f"\n{chosen}, {label}: skill, then the coverage of 90% intervals, in percent\n")
            print_table(["Case", *table], [[name, *row] for name, row in table.iterrows()])


if __name__ == "__main__":
    main()

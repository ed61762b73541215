"""The futures that a plan must serve: need by district, from a forecast or a run."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from marchland.analysis.results.records import read_record
from marchland.scenarios.data.receipt import listed
from marchland.scenarios.files import PathLike, note_input
from marchland.scenarios.geography.districts import Districts, centers_of
from marchland.scenarios.readers.gdal import open_layer
from marchland.scenarios.readers.sources import intact
from marchland.scenarios.readers.table import find_column
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.recording import BASELINE
from marchland.simulation.world import World

Weight = Literal["events", "deaths", "people"]
#: Gives the people of each district, in place of the districts' own column.
Population = Callable[[Districts], Array] | None
#: A folder's file of draws, and the file of districts that goes with it.
LAYOUTS = {"draws.parquet": "forecast.geojson", "results.parquet": "districts.geojson"}
MEASURES = {"events": "events", "deaths": "deaths", "people": "events"}
PAST_PERIODS = 24
BATCH_ROWS = 500_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Futures:
    """Need, summed over the horizon.

    Attributes
    ----------
    draws
        Shape (district, draw).
    past
        Recent observed stretches as long as the horizon, shape (district, stretch).
    unit
        What one unit of need is, such as an event or a person-month.
    unplaced
        The share of recent events, or deaths, that no district holds, and that no depot serves.
    periods, past_periods
        The labels of the periods that each covers.
    record
        The ``run.json`` of the folder that they came from.
    """

    districts: Districts
    draws: Array
    past: Array
    unit: str
    unplaced: float
    periods: list[str]
    past_periods: list[str]
    record: dict[str, Any] = field(default_factory=dict)

    @property
    def world(self) -> World:
        """The districts' ids, names and centers."""
        return self.districts.world


def read_futures(folder: PathLike, weight: Weight, population: Population = None) -> Futures:
    """Read the folder of ``marchland forecast``, or the baseline of ``marchland run``."""
    folder = Path(folder)
    stamp = folder / "run.json"
    stamped = stamp.is_file() and b"format_version" in stamp.read_bytes()
    record = read_record(folder) if stamped else {}  # A folder made by hand has no stamp.
    command = record.get("command", "forecast" if (folder / "draws.parquet").exists() else "run")
    if command not in ("forecast", "run", "demo"):
        raise MarchlandError(f"{folder} holds a {command}. Give the folder of a forecast or a run.")
    name = "draws.parquet" if command == "forecast" else "results.parquet"
    paths = [folder / each for each in (name, LAYOUTS[name], "history.parquet")]
    if not (paths[0].exists() and paths[1].exists()):
        needed = ", or ".join(map(" and ".join, LAYOUTS.items()))
        raise MarchlandError(
            f"{folder} needs the files {needed}. Give the folder of a forecast or a run."
        )
    for path in filter(Path.exists, [*paths, stamp]):
        note_input(path)
    with intact(str(folder), pa.ArrowException):
        history = pd.read_parquet(paths[2]) if paths[2].exists() else None
        districts, _ = open_layer(paths[1], None)
        draws = _batches(paths[0], MEASURES[weight])
        futures = futures_from(draws, districts, history, weight, population)
    return replace(futures, record=record)


def futures_from(
    draws: Iterable[pd.DataFrame],
    table: pd.DataFrame,
    history: pd.DataFrame | None,
    weight: Weight,
    population: Population = None,
) -> Futures:
    """Sum tables laid out like a forecast's files. ``table`` has one row a district."""
    measure = MEASURES[weight]
    districts = _districts(table)
    world, people = districts.world, None
    if weight == "people":
        given = table.get("population", np.full(len(world), np.nan))
        people = np.asarray(given if population is None else population(districts), dtype=float)
        if np.isnan(people).any():
            name = world.names[int(np.isnan(people).argmax())]
            raise MarchlandError(
                f"The population of {np.isnan(people).sum()} districts, such as {name!r}, is "
                "unknown. Give a table with --population, or weigh by events or deaths."
            )
    totals: dict[Any, Array] = {}
    periods: set[Any] = set()
    unseen = set(world.ids)
    for rows in draws:
        _require(rows, "The draws", "district", "month", "draw", measure)
        if rows[measure].isna().any() or (rows[measure] < 0).any():
            raise MarchlandError(f"Some draws of {measure} are missing. Choose another --weight.")
        unseen.difference_update(map(str, rows["district"].unique()))
        periods.update(rows["month"].unique())
        for draw, need in zip(*_summed(rows, "draw", measure, world, people), strict=True):
            totals[draw] = totals.get(draw, 0) + need
    if not totals:
        raise MarchlandError("There are no draws to plan for. Make a forecast first.")
    if unseen:
        raise MarchlandError(
            f"The draws have no row for {listed(sorted(unseen))}. Add their draws, with zeros "
            "where there is no need, or take them out of the districts."
        )
    past, past_periods = _past(history, measure, world, people, len(periods))
    return Futures(
        districts=districts,
        draws=np.column_stack([totals[draw] for draw in sorted(totals)]),
        past=past,
        unit=f"person-{_period(str(min(periods)))}" if weight == "people" else weight[:-1],
        unplaced=_unplaced_share(history, measure),
        periods=list(map(str, sorted(periods))),
        past_periods=past_periods,
    )


def _period(label: str) -> str:
    """How long a period is, from the way that a calendar labels it."""
    if re.fullmatch(r"\d{4}-\d\d", label):
        return "month"
    return "week" if re.fullmatch(r"\d{4}-\d\d-\d\d", label) else "period"


def _require(table: pd.DataFrame, what: str, *columns: str) -> None:
    if missing := [name for name in columns if name not in table]:
        raise MarchlandError(f"{what} lack the column {missing[0]!r}. They need {columns}.")


def _districts(table: pd.DataFrame) -> Districts:
    key = find_column(table, "district", "district_id", "id") or "district"
    _require(table, "The districts", key)
    known = table.dropna(axis="columns")
    shapes = np.asarray(known["geometry"]) if "geometry" in known else None
    centers = None if shapes is None else centers_of(shapes)
    world = World.from_edges(
        [],
        ids=table[key],
        names=known.get("name", table[key]).astype(str),
        provinces=known["province"].astype(str) if "province" in known else None,
        centers=known.get(["latitude", "longitude"], centers),
    )
    return Districts(world, shapes if shapes is not None and shapely.area(shapes).all() else None)


def _batches(path: Path, measure: str) -> Iterator[pd.DataFrame]:
    with pq.ParquetFile(path, read_dictionary=["district"]) as file:
        columns = file.schema_arrow.names
        if measure not in columns:
            raise MarchlandError(f"{path} has no {measure}. Add it to the run's outcomes.")
        if "arm" not in columns:
            wanted = ["district", "month", "draw", measure]
            for batch in file.iter_batches(BATCH_ROWS, columns=wanted):
                yield batch.to_pandas()
            return
        period = "date" if "date" in columns else "step"
        steps: set[int] = set()
        wanted = list({"arm", "replicate", "step", period, "district", measure})
        for batch in file.iter_batches(BATCH_ROWS, columns=wanted):
            rows = batch.to_pandas()
            rows = rows[(rows["arm"] == BASELINE) & (rows["step"] > 0)]
            steps.update(rows["step"].unique())
            yield rows.rename(columns={"replicate": "draw", period: "month"})
    if len(steps) != max(steps, default=0):
        raise MarchlandError(f'{path} leaves steps out. Run again with --set run.record="all".')


def _summed(
    rows: pd.DataFrame, by: str, measure: str, world: World, people: Array | None
) -> tuple[Any, Array]:
    """The values of the column ``by``, and the need under each, shape (value, district)."""
    codes, ids = pd.factorize(rows["district"], use_na_sentinel=False)
    district = np.array([world.number(str(each)) for each in ids], dtype=int)[codes]
    group, labels = pd.factorize(rows[by], sort=True)
    need = rows[measure].to_numpy(dtype=float)
    if people is not None:
        need = np.minimum(need, 1) * people[district]
    sums = np.bincount(group * len(world) + district, need, len(labels) * len(world))
    return labels, sums.reshape(len(labels), len(world))


def _unplaced_share(history: pd.DataFrame | None, measure: str) -> float:
    if history is None or measure not in history:
        return 0.0
    recent = history[history["month"].isin(sorted(history["month"].unique())[-PAST_PERIODS:])]
    return recent[measure][recent["district"].isna()].sum() / (recent[measure].sum() or 1)


def _past(
    history: pd.DataFrame | None, measure: str, world: World, people: Array | None, horizon: int
) -> tuple[Array, list[str]]:
    """The latest stretches of history, leaving out any that has an unobserved value."""
    if history is None or measure not in history:
        return np.zeros((len(world), 0)), []
    _require(history, "The history's rows", "district", "month")
    history = history.dropna(subset="district")
    months, need = _summed(history, "month", measure, world, people)
    count = min(len(months) // horizon, max(PAST_PERIODS // horizon, 1))
    rows = np.arange(len(months) - count * horizon, len(months)).reshape(count, horizon)
    rows = rows[~np.isnan(need[rows]).any(axis=(1, 2))]
    return need[rows].sum(axis=1).T, [str(months[row]) for row in rows.ravel()]

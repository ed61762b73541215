"""The futures that a plan must serve: need by district, from a forecast or a run."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
from scipy import sparse

from marchland.analysis.planning.stock import Need
from marchland.analysis.results.records import read_record
from marchland.scenarios.data.receipt import listed
from marchland.scenarios.files import PathLike, note_input
from marchland.scenarios.geography.districts import Districts, centers_of, closed_pairs
from marchland.scenarios.readers.gdal import open_layer
from marchland.scenarios.readers.sources import intact
from marchland.scenarios.readers.table import find_column
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.recording import BASELINE
from marchland.simulation.rules.exposure.rule import EXPOSED
from marchland.simulation.world import World

Weight = Literal["events", "deaths", "people", "exposed"]
#: Gives the people of each district, in place of the districts' own column.
Population = Callable[[Districts], Array] | None
#: A folder's file of draws, and the file of districts that goes with it.
LAYOUTS = {"draws.parquet": "forecast.geojson", "results.parquet": "districts.geojson"}
MEASURES = {"events": "events", "deaths": "deaths", "people": "events", "exposed": "exposed"}
HARMS = ("events", "deaths")
PAST_PERIODS = 24
#: Districts of unknown population are set aside, unless they have over this share of the events.
MOST_UNCOUNTED = 0.5
BATCH_ROWS = 2_000_000


@dataclass(frozen=True, kw_only=True, eq=False)
class Futures:
    """Simulated need, and the past.

    Attributes
    ----------
    past
        Recent observed stretches as long as the horizon.
    harms
        Events and deaths, where the draws have them.
    unit
        What one unit of need is, such as an event or a person-month.
    unplaced
        The share of recent events, or deaths, that no district holds, and that no depot serves.
    uncounted, uncounted_share
        Which districts are set aside, since their population is unknown, and their
        share of the simulated events. That is NaN if the draws have no events.
    periods, past_periods
        The labels of the periods that each covers.
    record
        The ``run.json`` of the folder that they came from.
    """

    districts: Districts
    draws: Need
    past: Need
    harms: dict[str, Need]
    unit: str
    unplaced: float
    uncounted: Array
    uncounted_share: float
    periods: list[str]
    past_periods: list[str]
    record: dict[str, Any] = field(default_factory=dict)

    @property
    def world(self) -> World:
        """The districts' ids, names and centers."""
        return self.districts.world

    @property
    def period(self) -> str:
        """How long a period is, in a word."""
        return _period(self.periods[0])

    def closed_to_supplies(self, borders: Sequence[str]) -> "Futures":
        """The same, with these borders closed as well as the source's, unless one is ``none``."""
        asked = [border for border in borders if border.casefold() != "none"]
        if len(asked) == len(borders):
            asked += map("/".join, self.record.get("closed_borders", []))
        closed = closed_pairs(asked, self.districts.countries or ())
        return replace(self, districts=replace(self.districts, closed=tuple(closed)))


def read_futures(
    folder: PathLike, weight: Weight, population: Population = None, arm: str = BASELINE
) -> Futures:
    """Read the folder of ``marchland forecast``, or one arm of ``marchland run``."""
    folder = Path(folder)
    stamp = folder / "run.json"
    stamped = stamp.is_file() and b"format_version" in stamp.read_bytes()
    record = read_record(folder) if stamped else {}  # A folder made by hand has no stamp.
    command = record.get("command", "forecast" if (folder / "draws.parquet").exists() else "run")
    if command not in ("forecast", "run", "demo"):
        raise MarchlandError(f"{folder} holds a {command}. Give the folder of a forecast or a run.")
    if arm in record.get("unmapped_arms", ()):
        raise MarchlandError(
            f"A plan for {arm!r} would map a community, or real groups' simulated positions. Plan "
            "for another arm. If it concerns only organized groups, rerun it with --show-groups."
        )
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
        draws = _batches(paths[0], MEASURES[weight], arm)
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
    world = districts.world
    found, periods, blank = _gathered(draws, measure, world)
    need = found[measure]
    past, past_periods = _past(history, measure, world, need.periods)
    if weight == "people":
        given = table.get("population", np.full(len(world), np.nan))
        people = np.asarray(given if population is None else population(districts), dtype=float)
        blank, counted = np.isnan(people), np.nan_to_num(people)[:, None]
        need, past = (
            Need(sparse.csc_array(each.amounts.minimum(1) * counted), each.periods)
            for each in (need, past)
        )
    events = found["events"].mean if "events" in found else np.full(len(world), np.nan)
    share = events[blank].sum() / (events.sum() or 1)
    if blank.all() or share > MOST_UNCOUNTED:
        names = listed(np.array(world.names)[blank].tolist())
        which = "every district" if blank.all() else f"{names}, with most of the events,"
        raise MarchlandError(
            f"The population of {which} is unknown. Give it with --population"
            f"{' to the forecast' * (weight == EXPOSED)}, or weigh by events or deaths."
        )
    units = {"people": f"person-{_period(periods[0])}", "exposed": "exposed resident"}
    return Futures(
        districts=districts,
        draws=need,
        past=past,
        harms={name: found[name] for name in HARMS if name in found},
        unit=units.get(weight, weight[:-1]),
        unplaced=_unplaced_share(history, measure if measure in HARMS else "events"),
        uncounted=blank,
        uncounted_share=share,
        periods=periods,
        past_periods=past_periods,
    )


def _gathered(
    draws: Iterable[pd.DataFrame], measure: str, world: World
) -> tuple[dict[str, Need], list[str], Array]:
    """The measure and each harm that has no gap, and the periods' labels.

    Last comes which districts have no figure of people exposed. They are given no need.
    """
    parts, seen = [], {key: set[Any]() for key in ("district", "month", "draw")}
    known, blank = {measure, *HARMS}, np.zeros(len(world), dtype=bool)
    for rows in draws:
        _require(rows, "The draws", *seen, measure)
        if measure == EXPOSED:
            blank[_positions(rows["district"][rows[measure].isna()], world)] = True
            rows = rows.fillna({measure: 0})
        known = {name for name in known if name in rows and (rows[name] >= 0).fillna(False).all()}
        if measure not in known:
            raise MarchlandError(f"Some draws of {measure} are missing. Choose another --weight.")
        for key, labels in seen.items():
            labels.update(rows[key].unique().tolist())
        some = np.any([rows[name].to_numpy(dtype=float) > 0 for name in known], axis=0)
        parts.append(rows[some].assign(district=_positions(rows["district"][some], world)))
    if not seen["draw"]:
        raise MarchlandError("There are no draws to plan for. Make a forecast first.")
    if unseen := set(world.ids) - {world.ids[world.number(str(d))] for d in seen["district"]}:
        raise MarchlandError(
            f"The draws have no row for {listed(sorted(unseen))}. Add their draws, with zeros "
            "where there is no need, or take them out of the districts."
        )
    rows, futures, periods = pd.concat(parts), sorted(seen["draw"]), sorted(seen["month"])
    column = pd.Index(futures).get_indexer(rows["draw"]) * len(periods)
    column += pd.Index(periods).get_indexer(rows["month"])
    at, shape = (rows["district"], column), (len(world), len(futures) * len(periods))
    found = {
        name: Need(sparse.csc_array((rows[name].to_numpy(dtype=float), at), shape), len(periods))
        for name in known
    }
    if found[measure].mean[blank].any():
        raise MarchlandError(f"Some draws of {measure} are missing. Choose another --weight.")
    return found, list(map(str, periods)), blank


def _positions(districts: pd.Series, world: World) -> Array:
    codes, ids = pd.factorize(districts, use_na_sentinel=False)
    return np.array([world.number(str(each)) for each in ids.tolist()], dtype=int)[codes]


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
    countries = tuple(table["country"].fillna("")) if "country" in table else ()
    return Districts(
        world,
        shapes if shapes is not None and shapely.area(shapes).all() else None,
        countries=countries if any(countries) else None,
    )


def _batches(path: Path, measure: str, arm: str) -> Iterator[pd.DataFrame]:
    columns = pq.read_schema(path).names
    if measure not in columns:
        remedy = "Add it to the run's outcomes."
        if "arm" not in columns:
            remedy = "Make the forecast with --population, or choose another --weight."
        raise MarchlandError(f"{path} has no {measure}. {remedy}")
    values = [name for name in columns if name in (measure, *HARMS)]
    labels = [name for name in columns if name in ("arm", "district", "month", "date")]
    with pq.ParquetFile(path, read_dictionary=labels) as file:
        if "arm" not in columns:
            if arm != BASELINE:
                raise MarchlandError(f"A forecast has no arm {arm!r}. Give the folder of a run.")
            for batch in file.iter_batches(BATCH_ROWS, columns=[*labels, "draw", *values]):
                yield batch.to_pandas()
            return
        period = "date" if "date" in columns else "step"
        steps: set[int] = set()
        arms: set[str] = set()
        for batch in file.iter_batches(BATCH_ROWS, columns=[*labels, "replicate", "step", *values]):
            rows = batch.to_pandas()
            arms.update(rows["arm"].unique())
            rows = rows[(rows["arm"] == arm) & (rows["step"] > 0)]
            steps.update(rows["step"].unique())
            yield rows.rename(columns={"replicate": "draw", period: "month"})
    if arm not in arms:
        raise unknown("arm", arm, arms)
    if len(steps) != max(steps, default=0):
        raise MarchlandError(f'{path} leaves steps out. Run again with --set run.record="all".')


def _unplaced_share(history: pd.DataFrame | None, measure: str) -> float:
    if history is None or measure not in history:
        return 0.0
    recent = history[history["month"].isin(sorted(history["month"].unique())[-PAST_PERIODS:])]
    return recent[measure][recent["district"].isna()].sum() / (recent[measure].sum() or 1)


def _past(
    history: pd.DataFrame | None, measure: str, world: World, horizon: int
) -> tuple[Need, list[str]]:
    """The latest stretches of history, leaving out any that has an unobserved value."""
    if history is None or measure not in HARMS or measure not in history:
        return Need(sparse.csc_array((len(world), 0)), horizon), []
    _require(history, "The history's rows", "district", "month")
    history = history.dropna(subset="district")
    month, months = pd.factorize(history["month"], sort=True)
    need = np.zeros((len(months), len(world)))
    at = (month, _positions(history["district"], world))
    np.add.at(need, at, history[measure].to_numpy(dtype=float))
    count = min(len(months) // horizon, max(PAST_PERIODS // horizon, 1))
    rows = np.arange(len(months) - count * horizon, len(months)).reshape(count, horizon)
    kept = rows[~np.isnan(need[rows]).any(axis=(1, 2))].ravel()
    return Need(sparse.csc_array(need[kept].T), horizon), [str(months[row]) for row in kept]

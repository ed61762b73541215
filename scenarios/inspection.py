"""What marchland understands of a file, whatever kind it is."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Unpack, get_args

import numpy as np
import pandas as pd

from marchland.scenarios.data.district_tables import TableSettings, read_district_table
from marchland.scenarios.data.extent import with_unreported_unknown
from marchland.scenarios.data.history import read_placed
from marchland.scenarios.data.options import ChoiceNeededError, HistoryOptions
from marchland.scenarios.data.population import read_residents
from marchland.scenarios.data.receipt import listed, stated, tally
from marchland.scenarios.data.table_dates import date_column
from marchland.scenarios.files import PathLike
from marchland.scenarios.geography.districts import (
    Districts,
    DistrictSettings,
    DistrictSources,
    read_districts,
)
from marchland.scenarios.geography.names import fold
from marchland.scenarios.geography.placement import PlacementSettings
from marchland.scenarios.readers import columns
from marchland.scenarios.readers.delimited import Delimited
from marchland.scenarios.readers.events import EventSettings, MixedSourcesError, read_events
from marchland.scenarios.readers.gdal import is_spatial
from marchland.scenarios.readers.maps.read import NotAMapError, open_map
from marchland.scenarios.readers.rasters import Unit, is_raster, raster_grid
from marchland.scenarios.readers.sources import sources
from marchland.scenarios.readers.table import Wanted, one_or_more, read_tables
from marchland.simulation.errors import MarchlandError

Kind = Literal["events", "boundaries", "map", "table", "raster", "unknown"]

#: A larger file is not read twice to find its kind. Unless it is CSV, it is taken for events.
LARGE_BYTES = 10_000_000
_TABLE_COLUMNS = r"sector|amount|pop(ulation)?\d*|ttl|(usd|mp)?price|numpresentidpind"


@dataclass(frozen=True, eq=False)
class Inspection:
    """One reading, in words and as plain values."""

    kind: Kind
    facts: dict[str, str]
    summary: dict[str, Any]


def inspect(
    files: PathLike | Sequence[PathLike],
    districts: DistrictSources | Districts | None = None,
    *,
    where: Mapping[str, str] | None = None,
    **options: Unpack[HistoryOptions],
) -> list[Inspection]:
    """Say what events, counts, boundaries, maps, district tables or population rasters hold.

    Parameters
    ----------
    files
        Files of any of those kinds. Event files are merged, and keep every type of event.
    districts
        Boundaries or points to place events, tables and people in.
    where
        The rows of a district table to keep, as in ``{"commodity": "Maize"}``.
    **options
        The keys of a scenario's ``[history]`` and ``[districts]``.

    Returns
    -------
    list of Inspection
        Each reading's ``kind``, its ``facts`` in words, and a ``summary`` of plain values.

    Examples
    --------
    >>> found = marchland.inspect(["events.csv", "population.csv"], "districts.geojson")
    >>> [each.kind for each in found]
    ['events', 'table']
    """
    keys: dict[str, Any] = dict(options)
    paths = [Path(file) for file in one_or_more(files)]
    kinds = {path: _kind(path, keys.get("columns", {})) for path in paths}
    events = [path for path in paths if kinds[path] == "events"]
    try:
        found = [_events(events, districts, keys)] if events else []
    except MixedSourcesError:
        found = [_events([path], districts, keys) for path in events]
    for path, kind in kinds.items():
        if kind == "boundaries":
            found.append(_boundaries(read_districts(path, **_only(keys, DistrictSettings))))
        elif kind == "raster":
            found.append(_raster(path, districts, keys))
        elif kind != "events":
            found.append(_map_or_table(path, kind, districts, keys, where or {}))
    return found


def _only(keys: dict[str, Any], section: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if key in section.model_fields}


def _kind(path: Path, named: dict[str, str]) -> Kind:
    if path.suffix.lower() in (".mmp", ".xml"):
        return "map"
    if path.suffix.lower() == ".toml":
        raise MarchlandError(f"{path.name} is a scenario. Run it, or inspect the files it names.")
    if is_raster(path):
        return "raster"
    if is_spatial(path):
        return "boundaries"
    large = path.is_file() and path.stat().st_size > LARGE_BYTES
    if named or (large and sources(path)[0].suffix != ".csv"):
        return "events"
    try:
        tables = [_heading(path)] if large else read_tables(path, columns.wanted({}))
    except MarchlandError:
        return "unknown"
    for table in tables:
        roles = columns.roles(table, {}).keys()
        dated = roles & {"date", "month", "revised"}
        if roles & {"deaths", "events", "actor1"} and (dated or roles & {"latitude", "district"}):
            return "events"
        if dated and any(re.fullmatch(_TABLE_COLUMNS, fold(n)) for n in table.attrs["header"]):
            return "table"
        if dated and roles & {"latitude", "district", "district_code", "province", "location"}:
            return "events"
        if "projectlocationid" in map(fold, table.attrs["header"]):
            return "table"
        if {"latitude", "longitude"} <= roles:
            if when := date_column(pd.DataFrame(columns=table.attrs["header"])):
                raise MarchlandError(
                    f'{path.name} has places and dates. If its rows are events, give --column "date'
                    f'={when}". If they are lasting places, give it as --districts.'
                )
            return "boundaries"
        if roles & {"district", "district_code"}:
            return "table"
    return "unknown"


def _heading(path: Path) -> pd.DataFrame:
    """The columns of a CSV file, with no rows."""
    header = columns.wanted({}).header(Delimited(sources(path)[0]).head or [[]])[1]
    table = pd.DataFrame(columns=list(dict.fromkeys(header)))
    table.attrs["header"] = header
    return table


def _events(paths: list[Path], source: Any, keys: dict[str, Any]) -> Inspection:
    keys, districts = {"types": "all", **keys}, None
    if source is None:
        events = read_events(paths, **_only(keys, EventSettings))
    else:
        events, districts, _ = read_placed(paths, source, **keys)
        events = with_unreported_unknown(events, districts)
    events.coverage.check_declared(events.countries)
    frame, receipt = events.readable().frame, events.receipt
    types, countries = (_totals(frame, name) for name in ("type", "country"))
    facts = receipt.facts() | {
        "Columns": ", ".join(
            role if fold(role) == fold(name) else f"{role}: {name}"
            for role, name in events.columns.items()
        ),
        "Countries": _largest(countries),
        "Types": _largest(types),
    }
    summary = receipt.as_dict() | {
        "columns": events.columns,
        "events_by_type": types,
        "events_by_country": countries,
    }
    if districts is not None:
        world, shown = districts.world, _boundaries(districts)
        held = frame[frame["position"] >= 0]
        counts = np.bincount(held["position"], held["events"], len(world)).astype(int).tolist()
        busiest = sorted(zip(world.names, counts, strict=True), key=lambda pair: -pair[1])[:5]
        facts |= shown.facts | {"Most events": ", ".join(f"{n} {c:,}" for n, c in busiest if c)}
        listed_in = set(events.frame["position"].unique())
        unknown = {*events.unknown_districts, *listed_in.difference(held["position"].unique())}
        by_district = {d: None if n in unknown else counts[n] for n, d in enumerate(world.ids)}
        summary = shown.summary | summary | {"events_by_district": by_district}
    return Inspection("events", stated(facts), summary)


def _totals(frame: pd.DataFrame, by: str) -> dict[str, int]:
    totals = frame.groupby(by, observed=True)["events"].sum().drop("", errors="ignore")
    return totals.astype(int).sort_values(ascending=False, kind="stable").to_dict()


def _largest(totals: dict[str, int]) -> str:
    return listed([f"{name} {count:,}" for name, count in totals.items()], 7)


def _boundaries(districts: Districts) -> Inspection:
    world = districts.world
    summary = {
        "districts": list(world.ids),
        "links": [list(link) for link in world.edges()],
        "islands": list(world.islands),
        "names": dict(zip(world.ids, world.names, strict=True)),
        "level": districts.level,
        "district_columns": dict(districts.columns),
        "district_notes": list(districts.notes),
    }
    return Inspection("boundaries", districts.facts(), summary)


def _map_or_table(
    path: Path, kind: Kind, source: Any, keys: dict[str, Any], where: Mapping[str, str]
) -> Inspection:
    """A file is a table if it names the districts, and only otherwise tried as a map."""
    refusal = None
    if source is not None and kind != "map":
        try:
            return _table(path, source, keys, where)
        except MarchlandError as error:
            refusal = error
    if kind != "table":
        try:
            found = open_map(path)
            return Inspection("map", found.facts(), found.summary())
        except MarchlandError as error:
            if kind == "map" or not (refusal or isinstance(error, NotAMapError)):
                raise
    if refusal:
        raise refusal
    header = read_tables(path, Wanted())[0].columns
    raise MarchlandError(
        f"{path.name} has the columns {listed(list(header), 30)}. If it holds events, name its "
        "dates with --column date=NAME. If it holds values by district, add --districts FILE."
    )


def _districts(source: Any, keys: dict[str, Any]) -> Districts:
    if isinstance(source, Districts):
        return source
    return read_districts(source, **_only(keys, DistrictSettings))


def _raster(path: Path, source: Any, keys: dict[str, Any]) -> Inspection:
    width, height, crs = raster_grid(path)
    facts = {"Population raster": f"{path.name}: {width:,} by {height:,} cells, in {crs}"}
    summary: dict[str, Any] = {"width": width, "height": height, "crs": crs}
    if source is None:
        facts["People"] = "Add --districts FILE to count them."
        return Inspection("raster", facts, summary)
    districts = _districts(source, keys)
    try:
        residents = read_residents(path, districts)
    except ChoiceNeededError:
        totals = {
            unit: int(np.nansum(read_residents(path, districts, unit=unit).totals))
            for unit in get_args(Unit)
        }
        either = ", or ".join(f"{n:,} with --population-unit {u}" for u, n in totals.items())
        facts["People"] = f"It does not say its unit. A forecast would count {either}."
        return Inspection("raster", facts, summary | {"people_by_unit": totals})
    ids, people = districts.world.ids, residents.totals
    known = {each: int(n) for each, n in zip(ids, people, strict=True) if not np.isnan(n)}
    total = sum(known.values())
    facts["People"] = f"{total:,} in {len(known):,} of {len(ids):,} districts. {residents.source}"
    return Inspection("raster", facts, summary | {"people": total, "people_by_district": known})


def _table(path: Path, source: Any, keys: dict[str, Any], where: Mapping[str, str]) -> Inspection:
    districts = _districts(source, keys)
    own = _only(keys, PlacementSettings) | _only(_only(keys, EventSettings), TableSettings)
    table = read_district_table(path, districts, where=where, **own)
    set_aside = tally(table.set_aside)
    kept = table.rows.index.nunique()
    summary = {
        "rows_read": kept + sum(set_aside.values()),
        "rows_kept": kept,
        "set_aside": set_aside,
        "columns": list(table.columns),
        "notes": list(table.notes),
    }
    return Inspection("table", table.facts(), summary)

"""The user's own tables: candidate and current sites, no-go districts and travel times."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from scipy.sparse import csgraph, csr_array

from marchland.analysis.planning.depots import PlanSettings
from marchland.scenarios.data.joining import KEYS, join
from marchland.scenarios.geography import spatial
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.geography.names import NOT_FOUND, Gazetteer, bare, fold
from marchland.scenarios.readers.columns import ALIASES
from marchland.scenarios.readers.numbers import cell_ref, numbers
from marchland.scenarios.readers.table import Tabular, column, find_column, one_or_more, read_table
from marchland.simulation.arrays import Array
from marchland.simulation.distance import haversine_km
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.world import World

#: A table, or a list of tables and of districts' ids or names.
Sites = Tabular | Sequence[Tabular]

NAME = ("site", "site_name", "depot", "warehouse", "name")
LATITUDE, LONGITUDE = ALIASES["latitude"], ALIASES["longitude"]
FROM, TO = ("from", "origin", "source"), ("to", "destination", "target")
TIME = ("hours", "minutes", "km", "time", "travel_time", "duration", "distance")
KNOWN = (*KEYS, *NAME, *LATITUDE, *LONGITUDE, "province", "capacity")
FARTHEST_KM = 300
MAX_PAIRS = 100_000_000


def as_list(sites: Sites | None) -> list[Tabular]:
    """Each table or name, with the names of existing files turned into paths."""
    items = one_or_more(sites)
    return [Path(i) if isinstance(i, str) and Path(i[:250]).is_file() else i for i in items]


def sites_in(world: World, districts: Array) -> pd.DataFrame:
    """A site of unstated capacity at the center of each of these districts, given by position."""
    centers = np.full((len(world), 2), np.nan) if world.centers is None else world.centers
    return pd.DataFrame(
        {
            "site": np.array(world.names)[districts],
            "position": districts,
            "latitude": centers[districts, 0],
            "longitude": centers[districts, 1],
            "capacity": np.nan,
        }
    )


def read_sites(sites: Sites | None, districts: Districts) -> pd.DataFrame:
    """Sites as :func:`sites_in` lays them out. A row names a district, or gives coordinates."""
    world, gazetteer = districts.world, Gazetteer(districts.world)
    parts = [sites_in(world, np.zeros(0, dtype=int))]
    for item in as_list(sites):
        if not isinstance(item, str):
            parts.append(_from_table(read_table(item, expect=KNOWN), districts))
        elif gazetteer.find(item) == NOT_FOUND:
            raise MarchlandError(f"{gazetteer.why_not(item)} is neither a file nor one district.")
        else:
            parts.append(sites_in(world, np.array([gazetteer.find(item)])))
    return pd.concat(parts, ignore_index=True)


def site_rows(
    districts: Districts,
    asked: PlanSettings,
    candidates: Sites | None,
    current: Sites | None,
    banned: Array,
) -> tuple[pd.DataFrame, Array, Array]:
    """Every site once, with the rows that may be chosen and the rows in use now."""
    world = districts.world
    offered = read_sites(candidates, districts)
    if not len(offered):
        offered = sites_in(world, np.arange(len(world)))
    in_use = read_sites(current, districts)
    both = pd.concat([in_use, offered], ignore_index=True)
    same = both.groupby(["site", "position", "latitude", "longitude"], sort=False, dropna=False)
    table = same["capacity"].first().reset_index()
    used_rows, offered_rows = map(np.unique, np.split(same.ngroup().to_numpy(), [len(in_use)]))
    barred = table["position"].isin(banned).to_numpy()
    if asked.keep:
        if not 0 < len(used_rows) <= asked.sites:
            raise MarchlandError(
                f"--keep needs --current with at most {asked.sites} sites, not {len(used_rows)}. "
                "--sites counts the kept ones too."
            )
        if len(clash := used_rows[barred[used_rows]]):
            raise MarchlandError(f"{table['site'][clash[0]]!r} is both kept and no-go. Choose one.")
        offered_rows = np.union1d(used_rows, offered_rows)
    allowed = offered_rows[~barred[offered_rows]]
    if len(allowed) < asked.sites:
        raise MarchlandError(
            f"{asked.sites} sites were asked for, but only {len(allowed)} candidates lie outside "
            "no-go districts. Ask for fewer."
        )
    return table, allowed, used_rows


def in_provinces(world: World, provinces: Sequence[str]) -> Array:
    """The positions of the districts in these provinces."""
    known = [bare(name) for name in world.provinces or ()]
    for name in provinces:
        if bare(name) not in known:
            raise unknown("province", name, world.provinces or ())
    return np.flatnonzero(np.isin(known, [bare(name) for name in provinces]))


def straight_lines(sites: pd.DataFrame, world: World) -> Array:
    """Kilometers from each site to each district's center, shape (site, district)."""
    if world.centers is None:
        raise MarchlandError("These districts have no coordinates. Give a table with --travel.")
    _check_size(len(sites), len(world))
    km = np.empty((len(sites), len(world)))
    for row, point in enumerate(sites[["latitude", "longitude"]].to_numpy()):
        km[row] = haversine_km(*point, *world.centers.T)
    return km


def read_travel(source: Tabular, sites: pd.DataFrame, world: World) -> tuple[Array, str]:
    """Travel times shaped (site, district), and their unit. No route gives infinity.

    A pair that is not listed takes the quickest chain of listed links, in either direction.
    """
    table = read_table(source, expect=(*FROM, *TO, *TIME))
    times = column(table, *TIME)
    gazetteer = Gazetteer(world)
    # A site that the table names has a node of its own; any other stands in its district.
    own = {fold(name) for name in sites["site"] if not gazetteer.candidates(name)}
    nodes = {name: len(world) + index for index, name in enumerate(sorted(own))}
    start, end = (
        np.array(gazetteer.find_all(column(table, *names), nodes)) for names in (FROM, TO)
    )
    size = len(world) + len(nodes)
    _check_size(len(sites), size)
    links = pd.Series(_amounts(times, None), [start, end]).dropna().groupby(level=[0, 1]).min()
    start, end = (links.index.get_level_values(level).to_numpy() for level in (0, 1))
    graph = csr_array((links.to_numpy(), (start, end)), (size, size))
    named = np.array([nodes.get(fold(name), NOT_FOUND) for name in sites["site"]])
    origins = np.where(np.isin(named, np.append(start, end)), named, sites["position"])
    cost = csgraph.dijkstra(graph, directed=False, indices=origins)
    for given, one_way in ((graph.T.tocsr(), end), (graph, start)):
        for row in np.flatnonzero(np.isin(origins, one_way)):
            span = slice(*given.indptr[origins[row] : origins[row] + 2])
            cost[row, given.indices[span]] = given.data[span]
    unit = fold(str(times.name))
    return cost[:, : len(world)], unit if unit in TIME[:3] else "units of the travel table"


def _check_size(sites: int, districts: int) -> None:
    if sites * districts > MAX_PAIRS:
        raise MarchlandError(
            f"{sites:,} sites by {districts:,} districts is too many. "
            f"List at most {MAX_PAIRS // districts:,} sites with --candidates."
        )


def _from_table(table: pd.DataFrame, districts: Districts) -> pd.DataFrame:
    world = districts.world
    points = np.full((len(table), 2), np.nan)
    if world.centers is not None and find_column(table, *LATITUDE, *LONGITUDE):
        for axis, names in enumerate((LATITUDE, LONGITUDE)):
            points[:, axis] = numbers(column(table, *names), kind="degrees")
    located = ~np.isnan(points).any(axis=1)
    positions = spatial.locate(districts, points[:, 0], points[:, 1], FARTHEST_KM)
    if (far := located & (positions == NOT_FOUND)).any():
        raise MarchlandError(
            f"{cell_ref(column(table, *LATITUDE), int(far.argmax()))}: this site lies over "
            f"{FARTHEST_KM} km from any district. Are latitude and longitude swapped?"
        )
    if not located.all():
        joined = join(table[~located], districts)
        if joined.missed:
            raise MarchlandError(
                f"{table.attrs['source']}, column {joined.key!r}: no one district is "
                f"{joined.missed[0]}. Give each site a district's id or name, or coordinates."
            )
        positions[~located] = joined.position
    sites = sites_in(world, positions)
    sites.loc[located, ["latitude", "longitude"]] = points[located]
    if name := find_column(table, *NAME):
        sites["site"] = np.where(table[name] == "", sites["site"], table[name])
    # "Capacity (kits)" must not pass for a site with no limit.
    if limit := next((name for name in table if "capacity" in fold(name)), None):
        sites["capacity"] = _amounts(table[limit], "count")
    return sites


def _amounts(cells: pd.Series, kind: Literal["count"] | None) -> Array:
    values = numbers(cells, kind=kind)
    if (values < 0).any():
        raise MarchlandError(f"{cell_ref(cells, int((values < 0).argmax()))} cannot be negative.")
    return values

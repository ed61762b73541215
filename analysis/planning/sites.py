"""The user's own tables: candidate and current sites, and no-go districts."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from marchland.scenarios.data.joining import KEYS, join
from marchland.scenarios.geography import spatial
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.geography.names import NOT_FOUND, Gazetteer, bare, fold
from marchland.scenarios.readers.columns import ALIASES
from marchland.scenarios.readers.numbers import cell_ref, numbers
from marchland.scenarios.readers.table import Tabular, column, find_column, one_or_more, read_table
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.world import World

#: A table, or a list of tables and of districts' ids or names.
Sites = Tabular | Sequence[Tabular]

NAME = ("site", "site_name", "depot", "warehouse", "name")
LATITUDE, LONGITUDE = ALIASES["latitude"], ALIASES["longitude"]
KNOWN = (*KEYS, *NAME, *LATITUDE, *LONGITUDE, "province", "capacity")
FARTHEST_KM = 300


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
    world, gazetteer = districts.world, cache(lambda: Gazetteer(districts.world))
    parts = [sites_in(world, np.zeros(0, dtype=int))]
    for item in as_list(sites):
        if not isinstance(item, str):
            parts.append(_from_table(read_table(item, expect=KNOWN), districts))
        elif gazetteer().find(item) == NOT_FOUND:
            raise MarchlandError(f"{gazetteer().why_not(item)} is neither a file nor one district.")
        else:
            parts.append(sites_in(world, np.array([gazetteer().find(item)])))
    return pd.concat(parts, ignore_index=True)


def site_rows(
    districts: Districts, candidates: Sites | None, current: Sites | None
) -> tuple[pd.DataFrame, Array]:
    """Every candidate or current site once, and the rows of those in use now."""
    offered = read_sites(candidates, districts)
    if not len(offered):
        offered = sites_in(districts.world, np.arange(len(districts.world)))
    in_use = read_sites(current, districts)
    both = pd.concat([in_use, offered], ignore_index=True)
    same = both.groupby(["site", "position", "latitude", "longitude"], sort=False, dropna=False)
    return same["capacity"].first().reset_index(), np.unique(same.ngroup()[: len(in_use)])


def in_provinces(world: World, provinces: Sequence[str]) -> Array:
    """The positions of the districts in these provinces."""
    known = [bare(name) for name in world.provinces or ()]
    for name in provinces:
        if bare(name) not in known:
            raise unknown("province", name, world.provinces or ())
    return np.flatnonzero(np.isin(known, [bare(name) for name in provinces]))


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
        sites["capacity"] = amounts(table[limit], "count")
    return sites


def amounts(cells: pd.Series, kind: Literal["count"] | None) -> Array:
    """A column of numbers, none of which may be negative."""
    values = numbers(cells, kind=kind)
    if (values < 0).any():
        raise MarchlandError(f"{cell_ref(cells, int((values < 0).argmax()))} cannot be negative.")
    return values

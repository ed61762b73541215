"""Rows that their coordinates or names gave no district: all else that they say is used."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd

from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.geography.names import NOT_FOUND, Gazetteer, bare, fold, province_key
from marchland.scenarios.readers.event_rows import COUNTRY, PRECISE
from marchland.scenarios.readers.labels import categories, per_label
from marchland.simulation.arrays import Array
from marchland.simulation.world import World

#: The shares of an area's located rows that a map holds if it has most of the area, or all of it.
MOST, WHOLE = 0.8, 0.95
_NO_NAME = re.compile(
    r"|na|none|null|others?|various|multiple|inconnue?|desconocid[oa]|nationwide|countrywide"
    r"|(unknown|unspecified|undetermined|unassigned|not(specified|known|stated|available)).*"
)
_TOTAL = re.compile(r"all(districts|provinces|areas)?|.*totals?|total.*|sum")


def is_name(label: str) -> bool:
    """Whether a label may name a place, unlike "Unknown" or "Total"."""
    return not (_NO_NAME.fullmatch(fold(label)) or _TOTAL.fullmatch(fold(label)))


def first_found(gazetteer: Gazetteer, province: str, *labels: str) -> int:
    """The district of the first label that names one."""
    found = (gazetteer.find(label, province) for label in labels if label)
    return next((number for number in found if number != NOT_FOUND), NOT_FOUND)


def wider_areas(
    frame: pd.DataFrame, districts: Districts, match: Mapping[str, str], home: Array, provider: str
) -> tuple[Array, pd.Categorical, Array]:
    """Each row's district or else its province, and whether it lies within the map at all.

    Parameters
    ----------
    frame
        Events with the ``position`` found so far, the ``spot`` that holds their coordinates
        however vague, whether they were sought ``by_point``, and whether they are ``judged``:
        precise enough to show what the map covers.
    home
        Which rows are of the map's countries.
    """
    world, position = districts.world, frame["position"].to_numpy().copy()
    provinces = sorted(set(world.provinces or ()) - {""})
    area, ours = np.full(len(frame), NOT_FOUND), position != NOT_FOUND
    at = np.flatnonzero(~ours & home)
    if len(at):
        rows, numbers = frame.iloc[at], {province_key(name): n for n, name in enumerate(provinces)}
        named = _named_provinces(rows, districts, provinces)
        # The coordinates of a row that is located only to its country stand for no province.
        national = (rows["precision"] == COUNTRY) & ~per_label(is_name, rows["province"])
        spot = np.where(national & (rows["district"] == ""), NOT_FOUND, rows["spot"])
        found = _by_what_is_named(frame, rows, districts, match, spot, provider)
        off_map = (rows["by_point"] & ~national).to_numpy() & (spot == NOT_FOUND)
        share = _share_on_map(frame, rows, (named != NOT_FOUND) | (spot != NOT_FOUND), off_map)
        says_where = (named != NOT_FOUND) | (rows["country"] != "").to_numpy()
        inside = np.where(off_map, (share >= WHOLE) & says_where, share >= MOST)
        ours[at] = inside = inside | ((found != NOT_FOUND) & ~off_map)
        position[at] = np.where(inside, found, NOT_FOUND)
        own = pd.Categorical(world.provinces or [None] * len(world), provinces).codes
        around = np.append(own, NOT_FOUND)[spot]
        # The name decides. Coordinates serve without one, and between provinces of one name.
        namesake = np.array([numbers[province_key(name)] for name in provinces] + [NOT_FOUND])
        area[at] = np.where(
            (named == NOT_FOUND) | (namesake[around] == namesake[named]), around, named
        )
        area[position != NOT_FOUND] = NOT_FOUND
    return position, categories([*provinces, ""], area), ours


def _named_provinces(rows: pd.DataFrame, districts: Districts, provinces: list[str]) -> Array:
    """The position of the province that each row names, in its own country if the map has that."""
    within, numbers = np.array(districts.world.provinces or [""] * len(districts.world)), {}
    for country in rows["country"].unique():
        own = districts.of_country(country)
        names = set(within[own] if own.any() else within)
        numbers[country] = {province_key(p): n for n, p in enumerate(provinces) if p in names}

    def find(country: str, name: str) -> int:
        return numbers[country].get(province_key(name), NOT_FOUND)

    return per_label(find, rows["country"], rows["province"])


def _by_what_is_named(
    frame: pd.DataFrame,
    rows: pd.DataFrame,
    districts: Districts,
    match: Mapping[str, str],
    spot: Array,
    provider: str,
) -> Array:
    """The district that a row names, or that holds the place which it names."""
    world, gazetteer = districts.world, Gazetteer(districts.world, match)
    wide = {*map(province_key, [*(world.provinces or ()), *frame["country"].cat.categories])}

    def place(province: str, location: str) -> str:
        return (
            location if is_name(location) and bare(location) not in {*wide, bare(province)} else ""
        )

    places = per_label(place, rows["province"], rows["location"], dtype=object)
    labels = [rows["district_code"], rows["district"], places]
    if districts.level == "province":
        labels = [rows["province_code"], rows["province"]]
    found = per_label(lambda *row: first_found(gazetteer, *row), rows["province"], *labels)
    # A place lies inside a district if all the precise rows that name it do.
    seen = frame[frame["judged"] & (frame["position"] != NOT_FOUND)]
    seen = seen[seen["location"].isin(set(places) - {""})]
    spots = seen.groupby(["province", "location"], observed=True)["position"].agg(["min", "max"])
    known = spots["min"][spots["min"] == spots["max"]].to_dict()
    inside = per_label(lambda *key: known.get(key, NOT_FOUND), rows["province"], places)
    # UCDP names the district of any place that lies in one, and a province's point is its center.
    finer = per_label(is_name, rows["district"])
    if provider == "ucdp":
        finer &= (rows["precision"] == COUNTRY).to_numpy()
        inside[(rows["precision"] > PRECISE).to_numpy()] = NOT_FOUND
    else:
        finer |= places != ""
    found = np.where(found != NOT_FOUND, found, inside)
    return np.where((found == NOT_FOUND) & finer, spot, found)


def _share_on_map(frame: pd.DataFrame, rows: pd.DataFrame, touches: Array, off_map: Array) -> Array:
    """How much of each row's province, or else its country, the map holds.

    ``touches`` marks the rows whose province is known to be on the map, at least in part, and
    ``off_map`` those whose coordinates are not.
    """
    judged = frame[frame["judged"]]
    held = judged["position"] != NOT_FOUND
    countries = held.groupby(judged["country"], observed=True).mean().to_dict()
    provinces = (
        held.groupby([judged["country"], judged["province"]], observed=True).mean().to_dict()
    )

    def share(country: str, province: str, touching: bool, off: bool) -> float:
        whole = countries.get(country, 1.0)
        if not is_name(province) or (country, province) not in provinces:
            return 1.0 if touching else 0.0 if off and is_name(province) else whole
        own = provinces[country, province]
        return max(own, whole) if own or touching else 0.0

    return per_label(share, rows["country"], rows["province"], touches, off_map)


def subtotals(frame: pd.DataFrame, world: World) -> Array:
    """Which totals in no district only add up other rows, by their label or by their figures."""
    found = np.zeros(len(frame), dtype=bool)
    held = frame["position"].to_numpy() != NOT_FOUND
    if held.all():
        return found
    rows, parts = frame[~held], frame[held]
    within = np.array(world.provinces or [""] * len(world))[parts["position"]]
    labels = ["area", "province", "district_code", "district", "location"]
    for (area, *names), at in rows.groupby(labels, observed=True).indices.items():
        own = rows.iloc[at].groupby("date")["events"].sum()
        theirs = (parts[within == area] if area else parts).groupby("date")["events"].sum()
        equal = (own == theirs.reindex(own.index, fill_value=0)).all() and (own > 0).sum() > 2
        found[np.flatnonzero(~held)[at]] = equal or any(map(_TOTAL.fullmatch, map(fold, names)))
    return found


def unknown_districts(
    missed: Sequence[tuple[str, str]], position: Array, world: World
) -> tuple[int, ...]:
    """The districts with no rows whose totals may stand under a name that was not found.

    Such a name is like theirs, or their province has as many strange names as silent districts.
    """
    silent = set(range(len(world))) - set(np.unique(position))
    provinces = [province_key(name) for name in world.provinces or [""] * len(world)]
    unknown, strange = set(), Counter[str]()
    for name, province in set(missed) if silent else ():
        area = province_key(province) if province_key(province) in provinces else ""
        near = {fold(world.names[n]): n for n in range(len(world)) if area in ("", provinces[n])}
        if close := get_close_matches(bare(name), near, n=1):
            unknown.add(near[close[0]])
        else:
            strange[area] += 1
    for area, names in strange.items():
        suspects = {n for n in silent - unknown if area in ("", provinces[n])}
        unknown |= suspects if len(suspects) <= names else set()
    return tuple(sorted(unknown & silent))

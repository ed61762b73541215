"""Giving each event or count its district, and noticing when the files do not belong together."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
import shapely
from pydantic import Field

from marchland.scenarios.data.receipt import counted, listed
from marchland.scenarios.geography import spatial
from marchland.scenarios.geography.adjacency import KM_PER_DEGREE
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.geography.names import NOT_FOUND, Gazetteer, find_country, fold
from marchland.scenarios.geography.unplaced import (
    first_found,
    is_name,
    subtotals,
    unknown_districts,
    wider_areas,
)
from marchland.scenarios.readers.event_rows import PRECISE, PROVINCE, swap_remedy
from marchland.scenarios.readers.events import Events
from marchland.scenarios.readers.labels import distinct, per_label, relabeled
from marchland.scenarios.settings import Settings
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError

SNAP_KM, POINT_SNAP_KM = 5.0, 50.0
#: The shares of a country's events on the map at which it is surely, or hardly, that country's.
MOSTLY, HARDLY = 0.8, 0.1
#: So many events, or districts, show that a country which the map does not name is on it.
SOME_EVENTS, SOME_DISTRICTS = 5, 3
VAGUE = "located only to a province or country"
UNMATCHED = "no district has that name or code"


class PlacementSettings(Settings):
    """How rows are given their districts."""

    snap_km: float | None = Field(None, ge=0)
    """How far a row may lie from its nearest district. By default 5 km, or 50 km from points."""
    vague: Literal["set_aside", "keep"] = "set_aside"
    """Rows located only to a province or country stay out of the districts. ``"keep"`` puts them
    at their stand-in coordinates."""
    match: dict[str, str] = {}  # noqa: RUF012
    """Names in the data that the districts lack, each with the id or name of its district."""

    def reach_km(self, districts: Districts) -> float:
        """``snap_km``, or its default for these districts."""
        default = POINT_SNAP_KM if districts.shapes is None else SNAP_KM
        return default if self.snap_km is None else self.snap_km

    def too_vague(self, precision: Array, districts: Districts) -> Array:
        """Which rows are located too loosely to belong to one of these districts."""
        fine = PROVINCE if districts.level == "province" else PRECISE
        return (precision > fine) & (self.vague == "set_aside")

    def place(self, events: Events, districts: Districts) -> Events:
        """The events within the map, with a ``position`` or else an ``area`` in their frame."""
        frame = events.frame
        if needs_provinces(events) and districts.level != "province":
            raise MarchlandError(
                f"{listed(events.parts)} gives only provinces, and {districts.source or 'the map'} "
                "has districts. Give province boundaries, or merge the districts with --level "
                'province (in a scenario, level = "province" under [districts]).'
            )
        labels = _labels(frame, districts)
        vague = self.too_vague(frame["precision"].to_numpy(), districts)
        by_point = frame["latitude"].notna().to_numpy() & (districts.world.centers is not None)
        by_point &= not needs_provinces(events)
        named = np.zeros(len(frame), dtype=bool)
        if labels and not by_point.all():
            named = per_label(lambda *row: any(map(is_name, row[1:])), *labels)
        by_name = ~by_point & ~vague & bool(labels)
        spot, notes, missed = np.full(len(frame), NOT_FOUND), list[str](), list[tuple[str, str]]()
        if by_point.any():
            spot[by_point], notes = self._by_point(events, districts, by_point)
        if by_name.any():
            spot[by_name], note, missed = self._by_name(
                frame[by_name], [cells[by_name] for cells in labels], districts
            )
            notes += note
        home = _on_map(frame["country"], spot, districts)
        position = np.where(vague | ~home, NOT_FOUND, spot)
        frame = frame.assign(
            position=position, spot=spot, by_point=by_point, judged=~vague & (by_point | named)
        )
        position, area, ours = wider_areas(frame, districts, self.match, home, events.provider)
        lost, subtotal = ~ours, np.zeros(len(frame), dtype=bool)
        if events.totals:
            subtotal = subtotals(frame.assign(position=position, area=area), districts.world)
        reasons = {
            "a total of other rows": subtotal & home,
            "in another country than the districts": lost & ~home,
            f"{VAGUE} that the districts do not cover": lost & vague,
            f"over {self.reach_km(districts):g} km from any district": lost & by_point,
            "no coordinates or district": lost & ~named,
            UNMATCHED: lost,
        }
        remedy = (
            f"{' '.join(notes)} Are these the wrong country's boundaries? Otherwise name the "
            "columns with --column latitude=NAME and longitude=NAME, or district=NAME."
        )
        if (position == NOT_FOUND).all():
            reasons = {VAGUE: vague & home} | reasons
            reasons["no coordinates or district"], reasons[UNMATCHED] = ~named, named
            if (vague & home).any():
                remedy += " Or give --level province, or --vague keep."
        unknown = unknown_districts(missed, position, districts.world) if events.totals else ()
        frame = events.frame.assign(position=position, area=area)
        placed = replace(events, frame=frame, unknown_districts=unknown)
        return placed.without(reasons, remedy.strip()).noting(*notes)

    def _by_point(
        self, events: Events, districts: Districts, rows: Array
    ) -> tuple[Array, list[str]]:
        frame, reach = events.frame, self.reach_km(districts)
        latitude, longitude = (frame[name].to_numpy()[rows] for name in ("latitude", "longitude"))
        country = frame["country"][rows]

        def locate(latitude: Array, longitude: Array) -> Array:
            if districts.shapes is None:
                return spatial.nearest(districts, latitude, longitude, reach)
            return spatial.containing(districts, latitude, longitude)

        position = locate(latitude, longitude)
        # With one country's districts, another country's events just over the line stay out.
        stray = (position == NOT_FOUND) & (districts.shapes is not None)
        stray &= _on_map(country, position, districts)
        inside = _best_share(country, position)
        if inside < 0.95:
            swapped = _best_share(country, locate(longitude, latitude))
            if swapped >= MOSTLY and swapped > inside + 0.05:
                raise MarchlandError(
                    f"Latitude and longitude look swapped in {listed(events.parts)}: {inside:.0%} "
                    f"of the events lie in the districts, but {swapped:.0%} would the other way "
                    f"round. {swap_remedy(events.columns['latitude'], events.columns['longitude'])}"
                )
        position[stray] = spatial.nearest(districts, latitude[stray], longitude[stray], reach)
        found = position != NOT_FOUND
        doubtful = inside < HARDLY and _best_share(country, position) < 0.5
        if doubtful and not _inland(districts, latitude[found], longitude[found]):
            raise _elsewhere(events, districts, int(found.sum()))
        self._repatriate(position, country, latitude, longitude, districts)
        moved = (stray & found).sum()
        note = f"outside every shape went to the nearest district within {reach:g} km."
        return position, [f"{counted(moved, 'event')} {note}"] if moved else []

    def _repatriate(
        self,
        position: Array,
        country: pd.Series,
        latitude: Array,
        longitude: Array,
        districts: Districts,
    ) -> None:
        """Move events that lie just over a national border back to the country that they name."""
        for name in country.unique() if len(set(districts.countries or ())) > 1 else ():
            if (own := districts.of_country(name)).any():
                at = np.flatnonzero((country == name) & (position != NOT_FOUND) & ~own[position])
                near = spatial.nearest(
                    districts.only(own), latitude[at], longitude[at], self.reach_km(districts)
                )
                position[at[near != NOT_FOUND]] = np.flatnonzero(own)[near[near != NOT_FOUND]]

    def _by_name(
        self, rows: pd.DataFrame, labels: list[pd.Series], districts: Districts
    ) -> tuple[Array, list[str], list[tuple[str, str]]]:
        """Each row's district, notes, and the names and provinces that were not found."""
        gazetteer = Gazetteer(districts.world, self.match)
        national = {
            name: Gazetteer(districts.world, self.match, np.flatnonzero(own))
            for name in (
                rows["country"].unique() if len({*(districts.countries or ())}) > 1 else ()
            )
            if (own := districts.of_country(name)).any()
        }
        codes, keys = distinct(relabeled(lambda n: n * (n in national), rows["country"]), *labels)
        found = np.array([first_found(national.get(n, gazetteer), *each) for n, *each in keys])
        names = [key[1:] for key in keys]
        # Namesakes abroad, such as another country's "Centre", are not these districts.
        pairs = pd.DataFrame({"country": rows["country"].array, "name": codes}).drop_duplicates()
        home = _at_home(pairs["country"], found[pairs["name"]], by_number=False)
        home |= pairs["country"].isin(national).to_numpy()
        at_home = rows["country"].isin(pairs["country"][home]).to_numpy()
        position = np.where(at_home, found[codes], NOT_FOUND)
        known = found[np.unique(codes[at_home])] != NOT_FOUND
        notes: list[str] = []
        if districts.level == "province" and rows["latitude"].notna().any():
            position, notes = _by_center(rows, position, at_home, districts)
        lost = sorted(names[code] for code in np.unique(codes[at_home & (position == NOT_FOUND)]))
        # The last label is a name where there is one, which says more than a code.
        missed = [(next(filter(None, own[::-1])), above) for above, *own in lost if any(own)]
        missed = [(name, above) for name, above in missed if is_name(name)]
        if missed:
            shown = ", ".join(gazetteer.why_not(*each) for each in missed[:10])
            more = f" and {len(missed) - 10:,} more" if len(missed) > 10 else ""
            remedy = "Pair them with --match NAME=ID (in a scenario, match)."
            notes.append(f"No district found for {shown}{more}. {remedy}")
        reached = len(np.unique(position[position != NOT_FOUND])) / len(districts.world)
        if len(missed) > known.sum() and reached < 0.5 and len(known) > 1:
            raise MarchlandError(
                f"Only {known.sum():,} of the {len(known):,} places in the data are among those of "
                f"{districts.source or 'the map'}. Are these the wrong country's boundaries, or "
                f"the wrong administrative level? {notes[-1] if missed else ''}"
            )
        return position, notes, missed


def _by_center(
    rows: pd.DataFrame, position: Array, at_home: Array, districts: Districts
) -> tuple[Array, list[str]]:
    """Join a province of unknown name to the shape at its center, if no name has claimed that."""
    lost = np.flatnonzero(at_home & (position == NOT_FOUND))
    centers = (rows[name].to_numpy()[lost] for name in ("latitude", "longitude"))
    found = spatial.containing(districts, *centers)
    free = (found != NOT_FOUND) & ~np.isin(found, position)
    position[lost[free]] = found[free]
    pairs = set(zip(rows["province"].to_numpy()[lost[free]], found[free], strict=True))
    joined = [f"{name!r} to {districts.world.names[at]!r}" for name, at in sorted(pairs)]
    return position, [f"Joined by their centers: {listed(joined, 10)}."] if joined else []


def needs_provinces(events: Events) -> bool:
    """Whether the rows name nothing finer than a province."""
    # The coordinates beside ACLED's weekly totals are only the province's center.
    centered = "centroid" in fold(events.columns.get("latitude", ""))
    finer = {"district", "district_code", "location"} | (set() if centered else {"latitude"})
    named = events.columns.keys()
    return bool(named & {"province", "province_code"}) and not named & finer


def _labels(frame: pd.DataFrame, districts: Districts) -> list[pd.Series]:
    """The column that tells namesakes apart, then those that may name a unit, best first."""
    roles = ["district_code", "district"]
    if districts.shapes is None:
        roles = ["district_code", "location", "district"]
    given = [role for role in frame.select_dtypes("category") if frame[role].cat.categories.any()]
    if districts.level == "province" and {"province_code", "province"} & {*given}:
        roles = ["province_code", "province"]
    own = [frame[role] for role in roles if role in given]
    own = own or [frame[role] for role in ["location"] if role in given]
    return [frame["province"], *own] if own else []


def _by_country(country: pd.Series, position: Array) -> tuple[Array, Array, Array]:
    """Each row's country, and the number and share of each country's rows that have a district."""
    code = country.cat.codes.to_numpy()
    found = np.bincount(code, position != NOT_FOUND)
    return code, found, found / np.maximum(np.bincount(code), 1)


def _at_home(country: pd.Series, position: Array, by_number: bool = True) -> Array:
    """Whether each row is of the country most found on the map, or of one mostly found on it."""
    code, found, share = _by_country(country, position)
    merit, enough = (found, 1 / 2) if by_number else (found * share, 2 / 3)
    return ((share > enough) | (merit == merit.max()))[code]


def _on_map(country: pd.Series, position: Array, districts: Districts) -> Array:
    """Whether each row is of a country that the map holds, at least in part.

    A stray coordinate does not put a country on the map, nor do a neighbor's events along its
    edge. Many events do, whatever the map says: sources differ on whose some territories are.
    """
    code, found, share = _by_country(country, position)
    names, stated = country.cat.categories[: len(found)], all(districts.countries or [""])
    held = found == found.max()
    held |= (found >= SOME_EVENTS) & ((share >= HARDLY) | (found >= HARDLY * found.sum()))
    for number in np.flatnonzero(~held):
        name = names[number]
        foreign = stated and find_country(name) is not None
        held[number] = districts.of_country(name).any() or (share[number] > 1 / 2 and not foreign)
    if not stated and found[~held].any():
        cells = (position * len(found) + code)[position != NOT_FOUND]
        votes = np.bincount(cells, minlength=len(districts.world) * len(found))
        votes = votes.reshape(-1, len(found))
        held |= (2 * votes > votes.sum(axis=1, keepdims=True)).sum(axis=0) >= SOME_DISTRICTS
    return held[code]


def _best_share(country: pd.Series, position: Array) -> float:
    """The share of a country's rows that have a district, for the country with most such rows."""
    _, found, share = _by_country(country, position)
    return float(share[(found * share).argmax()])


def _inland(districts: Districts, latitude: Array, longitude: Array) -> bool:
    """Whether many points lie well within the map, unlike a neighbor's events along its edge."""
    if districts.shapes is None or not len(latitude):
        return bool(len(latitude))
    depth = min(SNAP_KM / KM_PER_DEGREE, np.sqrt(shapely.area(districts.shapes).sum()) / 20)
    land = shapely.union_all(shapely.buffer(shapely.simplify(districts.shapes, depth / 4), depth))
    return shapely.intersects_xy(land.buffer(-2 * depth), longitude, latitude).mean() > 0.25


def _elsewhere(events: Events, districts: Districts, found: int) -> MarchlandError:
    assert districts.world.centers is not None
    frame, center = events.frame, np.median(districts.world.centers, axis=0)
    countries = listed(list(filter(None, events.countries)))
    where = f"in {countries}, around" if countries else "around"
    return MarchlandError(
        f"These look like the wrong country's boundaries: {len(frame) - found:,} of {len(frame):,} "
        f"events lie outside {districts.source or 'the districts'}. The events are "
        f"{where} latitude {frame['latitude'].median():.1f}, "
        f"longitude {frame['longitude'].median():.1f}, and the districts around {center[0]:.1f}, "
        f"{center[1]:.1f}. Give the boundaries that belong to these events."
    )

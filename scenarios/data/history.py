"""The observed past of a scenario: events and deaths by period and district."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from marchland.scenarios.data.coverage import absent_rows
from marchland.scenarios.data.extent import (
    covering_countries,
    reported,
    shown_countries,
    unplaced_areas,
    with_unreported_unknown,
)
from marchland.scenarios.data.options import HistoryOptions
from marchland.scenarios.data.receipt import Receipt, counted
from marchland.scenarios.geography.districts import (
    Districts,
    DistrictSettings,
    DistrictSources,
    read_districts,
)
from marchland.scenarios.geography.names import NOT_FOUND
from marchland.scenarios.geography.placement import PlacementSettings, needs_provinces
from marchland.scenarios.readers.columns import VIOLENCE
from marchland.scenarios.readers.dates import month_end
from marchland.scenarios.readers.event_rows import OUTCOME, tolls_in
from marchland.scenarios.readers.events import Events, EventSettings, EventSources
from marchland.scenarios.settings import InputFile, OneOrMore, validated
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import DAY, Calendar
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import EventLog, Panel, Shares

SATURDAY = "1970-01-03"
MAX_CELLS = 200_000_000
#: The bits of a sorting key that hold the day. One key sorts several times as fast as two.
DAY_BITS = 22


@dataclass(frozen=True, eq=False)
class History:
    """A panel, the account of the files behind it, and the rows and districts that it counts.

    Attributes
    ----------
    countries
        The country of each district, and then of each area of unplaced events: the map's, or else
        that of the events. It is ``""`` where neither tells.
    """

    panel: Panel
    receipt: Receipt
    events: Events
    districts: Districts
    countries: tuple[str, ...]


class HistorySettings(PlacementSettings, EventSettings):
    """The events or counts that rules are fitted to."""

    files: OneOrMore[InputFile] = []  # noqa: RUF012
    """ACLED or UCDP files, or any tables of dates and places. They are merged by event id."""
    types: OneOrMore[str] = [VIOLENCE]  # noqa: RUF012
    """The event types, sub-types or classes to keep, or ``"all"``."""
    step: Literal["month", "week"] = "month"
    """The length of a period. Weeks start on Saturday, or on the day that weekly totals do."""
    whole_map: bool = False
    """Count provinces and countries that look unreported as peaceful, and keep them."""

    def load(self, districts: Districts) -> History:
        """Read the files and count their rows by period and district, where any are reported."""
        events = self.read(self.files, _place_columns(districts))
        return self.count(*self.reported(self.place(events, districts), districts))

    def reported(self, events: Events, districts: Districts) -> tuple[Events, Districts]:
        """Placed events with the part of the map that they speak of, unless the whole is wanted."""
        return (events, districts) if self.whole_map else reported(events, districts)

    def count(self, events: Events, districts: Districts, *, by_type: bool = False) -> History:
        """Count events that :meth:`place` has given their districts."""
        countries = covering_countries(events, districts)
        calendar, covered = _covered_periods(events, countries, self.step)
        first, after = calendar.first_day([0, len(covered)])
        day, last = (events.frame[name].to_numpy() for name in ("date", "last"))
        outside = {
            f"in a {self.step} that is only partly covered": (last < first) | (day >= after),
            f"ends after {calendar.label(len(covered) - 1)}": last >= after,
        }
        events = events.without(outside, "Declare the coverage with --origin or until.")
        if any(map(np.any, outside.values())):
            span = f"{calendar.label(0)} to {calendar.label(len(covered) - 1)}"
            events = events.noting(f"Only whole {self.step}s are counted, leaving {span}.")
        if events.unknown_districts:
            covered[:, list(events.unknown_districts)] = False
            unknown = counted(len(events.unknown_districts), districts.level)
            events = events.noting(f"Counts are unknown, not zero, in {unknown} with no rows.")
        held = events.frame["position"].to_numpy() != NOT_FOUND
        rows = events.frame if held.all() else events.frame[held]
        panel = _panel(events, _with_absent_rows(events, rows), calendar, covered, by_type)
        shown = shown_countries(countries, events, districts)
        if not held.all():
            rows = events.frame[~held]
            position, areas, homes = unplaced_areas(rows, districts, shown)
            seen = np.isfinite(panel.series["events"])
            within = (np.isin(shown, [home] if home else shown) for home in homes)
            covered = np.column_stack([seen[:, each].any(axis=1) for each in within])
            unplaced = _panel(events, rows.assign(position=position), calendar, covered, by_type)
            panel, shown = replace(panel, unplaced=replace(unplaced, areas=areas)), shown + homes
        unseen = np.flatnonzero(np.isnan(panel.series["events"]).all(axis=1))
        receipt = events.receipt
        if self.step == "month":
            missing = calendar.first_day(unseen).astype("datetime64[M]")
            receipt = replace(receipt, months=np.setdiff1d(receipt.months, missing))
        return History(panel, receipt, events, districts, shown)


def _panel(
    events: Events, rows: pd.DataFrame, calendar: Calendar, covered: Array, by_type: bool
) -> Panel:
    panel = _count_rows(events, rows, calendar, covered, by_type)
    if events.totals:
        return panel
    spread = (rows["first"] != rows["last"]).to_numpy(copy=True)
    spread[spread] = np.not_equal(
        *(calendar.steps_of(rows[end][spread]) for end in ("first", "last"))
    )
    rows = rows.assign(date=rows["last"].where(spread, rows["date"]))
    return replace(panel, log=event_log(replace(events, frame=rows)))


def split_keys(keys: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys that belong to ``[districts]``, and the rest."""
    own = {key: value for key, value in keys.items() if key in DistrictSettings.model_fields}
    return own, {key: value for key, value in keys.items() if key not in own}


def read_placed(
    events: EventSources, districts: DistrictSources | Districts, **options: Unpack[HistoryOptions]
) -> tuple[Events, Districts, HistorySettings]:
    """Read events and districts, and give each row its district. See :func:`read_history`."""
    own, keys = split_keys(options)
    settings = validated(HistorySettings, keys)
    found = districts if isinstance(districts, Districts) else read_districts(districts, **own)
    rows = settings.read(events, _place_columns(found))
    unsettled = found.level != "province" and "level" not in own
    if not isinstance(districts, Districts) and unsettled and needs_provinces(rows):
        found = read_districts(districts, **own, level="province")
    return settings.place(rows, found), found, settings


def _place_columns(districts: Districts) -> dict[str, str]:
    """The boundary file's own names for its columns, under the roles that they have in events."""
    roles = {"id": "district_code", "name": "district", "province": "province"}
    if districts.level == "province":
        roles = {"id": "province_code", "name": "province"}
    return {role: districts.columns[key] for key, role in roles.items() if key in districts.columns}


def read_history(
    events: EventSources,
    districts: DistrictSources | Districts,
    *,
    by_type: bool = False,
    whole_map: bool = False,
    **options: Unpack[HistoryOptions],
) -> History:
    """Count political violence by month and district.

    Districts are merged into provinces if the events name nothing finer.

    Parameters
    ----------
    events
        Paths or data frames.
    districts
        A path, a GeoDataFrame, or the result of :func:`read_districts`.
    by_type
        Also give a series ``events:TYPE`` for each of the finest event types.
    whole_map
        Count provinces and countries that look unreported as peaceful. They are otherwise unknown.
    **options
        The keys of a scenario's ``[history]`` and ``[districts]``, such as ``until`` or ``id``.

    Returns
    -------
    History
        Its ``panel`` holds the counts, and its ``receipt`` says what became of each row.

    Examples
    --------
    >>> history = marchland.read_history("events.csv", "districts.geojson", until="2024-12")
    >>> len(history.panel), history.receipt.set_aside
    (120, {})
    """
    rows, found, settings = read_placed(events, districts, **options)
    rows = rows if whole_map else with_unreported_unknown(rows, found)
    return settings.count(rows, found, by_type=by_type)


def country_panel(events: Events) -> tuple[list[str], Panel]:
    """The countries in alphabetical order, and their weekly panel by type of event."""
    countries = events.countries
    position = events.frame["country"].cat.set_categories(countries).cat.codes
    calendar, covered = _covered_periods(events, countries, "week")
    rows = events.frame.assign(position=position)
    return countries, _count_rows(events, rows, calendar, covered, by_type=True)


def event_log(events: Events) -> EventLog:
    """Single events in date order. Those not yet placed have the district -1."""
    if events.totals:
        raise MarchlandError(
            f"{events.parts[0]} holds totals, which name no actors or places. This needs single "
            "events, such as UCDP's."
        )
    frame = events.frame
    if "position" not in frame:
        frame = frame.assign(position=NOT_FOUND)
    day = frame["date"].to_numpy().astype("datetime64[D]")
    content = frame[["position", "latitude", "longitude", "deaths", "actor1", "actor2"]]
    # Within a day the order follows the content, so that the order of the rows never matters.
    hashes = pd.util.hash_pandas_object(content, index=False).to_numpy() >> DAY_BITS
    order = np.argsort(
        (day - day.min(initial=np.datetime64(SATURDAY))).astype(np.uint64) << 64 - DAY_BITS | hashes
    )
    names = _side_by_side(frame["actor1"], frame["actor2"], order)
    kinds = _side_by_side(frame["actor1_kind"], frame["actor2_kind"], order)
    firsts = ~pd.Index(names).duplicated() & (names != "")
    sides = names.set_categories(list(names[firsts])).codes.astype(int)  # No name gives -1.
    return EventLog(
        day=day[order],
        district=frame["position"].to_numpy()[order],
        latitude=frame["latitude"].to_numpy()[order],
        longitude=frame["longitude"].to_numpy()[order],
        deaths=frame["deaths"].to_numpy()[order],
        sides=sides.reshape(-1, 2),
        actors=tuple(names[firsts]),
        actor_kinds=tuple(kinds[firsts]),
        nameable=frozenset(filter(events.may_name, names[firsts])),
    )


def _side_by_side(first: pd.Series, second: pd.Series, order: Array) -> pd.Categorical:
    """The labels of two columns in turn, row after row in this order."""
    return union_categoricals([first, second])[np.column_stack([order, order + len(order)]).ravel()]


def _covered_periods(
    events: Events, countries: Sequence[str], step: Literal["month", "week"]
) -> tuple[Calendar, Array]:
    """The calendar from the first complete period, and which are complete, shape (period, place).

    ``countries`` gives each place's country, which decides its coverage.
    """
    if step == "week" and events.resolution == "month":
        raise MarchlandError(
            f"{events.parts[0]} is dated by month, so it cannot be counted by week. Use single "
            "events or weekly totals."
        )
    weekly = events.resolution == "week"
    calendar = Calendar(step, f"{events.frame['date'].min():%Y-%m-%d}" if weekly else SATURDAY)
    names, country = np.unique(countries, return_inverse=True)
    events.coverage.check_declared(list(names))
    complete = [events.coverage.complete(calendar, [name]) for name in names]
    steps = np.concatenate(complete)
    if not len(steps):
        receipt = events.receipt
        raise MarchlandError(
            f"The events run from {receipt.first_date} to {receipt.last_date}, which is not one "
            f"whole {step}. Give a longer history."
        )
    periods = np.arange(steps.min(), steps.max() + 1)
    if len(periods) * len(countries) > MAX_CELLS:
        raise MarchlandError(
            f"{len(periods):,} {step}s in {len(countries):,} places are too many. Give --since."
        )
    covered = np.column_stack([np.isin(periods, each) for each in complete])[:, country]
    if events.provider == "acled" and events.resolution == "month" and "position" in events.frame:
        # These workbooks write their zeros out, so a district that they never list is unknown.
        covered &= np.isin(np.arange(len(countries)), events.frame["position"])
    return calendar.starting_at(int(periods[0])), covered


def _with_absent_rows(events: Events, rows: pd.DataFrame) -> pd.DataFrame:
    """Placed rows, and one of unknown counts for each that a complete table of totals lacks."""
    if not events.totals:
        return rows
    position, first = absent_rows(rows, events.provider, events.resolution)
    last = month_end(first) if events.resolution == "month" else first + 6 * DAY
    absent = rows.iloc[np.zeros(len(first), dtype=int)]
    unknown = dict.fromkeys(["events", *tolls_in(rows)], np.nan)
    absent = absent.assign(position=position, first=first, last=last, **unknown)
    return pd.concat([rows, absent])


def _count_rows(
    events: Events, rows: pd.DataFrame, calendar: Calendar, covered: Array, by_type: bool
) -> Panel:
    """``events``, ``deaths`` and any further outcomes of some rows by period and ``position``.

    A row is shared among the periods that it spans. One that ends after the last gives nothing.

    Parameters
    ----------
    calendar, covered
        As :func:`_covered_periods` gives them.
    by_type
        Also give a series ``events:TYPE`` for each of the finest event types.
    """
    row, period, ends, counts = _pieces(rows, calendar, len(covered))
    place, kind = rows["position"].to_numpy()[row], rows["subtype"].cat.codes.to_numpy()[row]
    cell, early = period * covered.shape[1] + place, period < ends
    series, shares = {}, {}

    def add(name: str, values: Array, chosen: Array | slice = slice(None)) -> None:
        sums = np.bincount(cell[chosen], values[chosen], covered.size).reshape(covered.shape)
        series[name] = np.where(covered, sums, np.nan)
        own = True if isinstance(chosen, slice) else chosen[early]
        shares[name] = np.nan_to_num(values[early]) * own

    add("events", counts[0])
    for toll, values in zip(tolls_in(rows), counts[1:], strict=True):
        add(name := toll.removeprefix(OUTCOME), values)
        if events.frame[toll].isna().all():
            series[name][:] = np.nan
    for code in np.unique(kind) if by_type else ():
        name = rows["subtype"].cat.categories[code] or "unspecified"
        add(f"events:{name}", counts[0], kind == code)
    if by_type:  # A count that is unknown may be of any type.
        for values in series.values():
            values[np.isnan(series["events"])] = np.nan
    known = None
    if events.resolution == "week" and calendar.unit == "month":
        starts = calendar.first_day(np.arange(len(covered) + 1))
        open_days = (starts[1:] - np.datetime64(rows["first"].iloc[0], "D")).astype(int) % 7
        known = 1 - open_days / np.diff(starts).astype(int)
    elif not early.any():
        return Panel(calendar=calendar, series=series)
    spread = Shares(
        period=period[early], place=place[early], ends=ends[early], values=shares, reported=known
    )
    return Panel(calendar=calendar, series=series, shares=spread).before(len(covered))


def _pieces(rows: pd.DataFrame, calendar: Calendar, periods: int) -> tuple[Array, ...]:
    """Share each row among its periods by days, in whole numbers that keep its sum.

    Gives each piece's row, its period, its row's last period, and its events and their tolls,
    shape (count, pieces).
    """
    first, last = (rows[name].to_numpy().astype("datetime64[D]") for name in ("first", "last"))
    starts, counts = calendar.steps_of(first), rows[["events", *tolls_in(rows)]].to_numpy().T
    ends, lasting = starts.copy(), first != last
    ends[lasting] = calendar.steps_of(last[lasting])
    lengths = np.where(ends < periods, np.maximum(ends - np.maximum(starts, 0) + 1, 0), 0)
    row = np.repeat(np.arange(len(rows)), lengths)
    period = ends[row] - (np.cumsum(lengths)[row] - 1 - np.arange(len(row)))
    counts = counts[:, row]
    if (spread := starts < ends).any():
        offset, at = np.zeros(len(rows)), np.flatnonzero(spread[row])
        offset[spread] = _offsets(rows[spread])
        own, days = row[at], (last - first).astype(int) + 1
        elapsed = (calendar.first_day([period[at], period[at] + 1]) - first[own]).astype(int)
        due = np.floor(counts[:, None, at] * elapsed.clip(0, days[own]) / days[own] + offset[own])
        counts[:, at] = due[:, 1] - due[:, 0]
    return row, period, ends[row], counts


def _offsets(rows: pd.DataFrame) -> Array:
    """Where each row's rounding starts, from 0 to 1.

    Rows of the same days are spaced evenly, so that single events pile up in no period. Neither
    the order of the rows nor rows of other days matter.
    """
    days = pd.util.hash_pandas_object(rows[["first", "last"]], index=False).to_numpy()
    content = rows[["first", "position", "events", "deaths", "subtype"]]
    alike = pd.Series(pd.util.hash_pandas_object(content, index=False).to_numpy()).groupby(days)
    turn = (days % 1000 + 0.5) / 1000
    return ((alike.rank(method="first") - 1 + turn) / alike.transform("size")).to_numpy()

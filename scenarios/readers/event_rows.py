"""One table of events or counts, in the columns that all sources share."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from marchland.scenarios.data.options import ChoiceNeededError
from marchland.scenarios.data.receipt import counted, listed, runs
from marchland.scenarios.geography.names import fold, whole
from marchland.scenarios.readers.actors import actor_code, actor_kind, standing, without_regime
from marchland.scenarios.readers.columns import Provider, modern, provider, roles
from marchland.scenarios.readers.dates import DateOrder, dates, month_end, month_start, month_text
from marchland.scenarios.readers.labels import categories, distinct, per_label, relabeled, tidied
from marchland.scenarios.readers.numbers import BLANKS, numbers
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import DAY, YEAR
from marchland.simulation.errors import MarchlandError

Resolution = Literal["day", "week", "month"]

#: How well a row is located: to a district or better, only to a province, or worse.
PRECISE, PROVINCE, COUNTRY = 0, 1, 2
PLACES = ("country", "province", "province_code", "district", "district_code", "location")
MAX_COUNT = 10**7
UCDP_FIRST_YEAR = 1989
#: Begins the role, and the column, of each count besides events and deaths.
OUTCOME = "outcome:"


@dataclass(frozen=True, kw_only=True, eq=False)
class Part:
    """What one file or sheet holds.

    Parameters
    ----------
    problems
        For each reason, which rows of ``frame`` cannot be used.
    columns
        The column that was found for each role.
    totals
        Whether a row is a count of events rather than one event.
    provisional
        Whether this is one of UCDP's monthly Candidate files.
    confirmed
        Which rows of a UCDP release have a ``year`` that bears their date out.
    access_until
        The limit of the account that downloaded it, as ``marchland fetch`` records it.
    """

    name: str
    file: str
    frame: pd.DataFrame
    problems: dict[str, Array]
    columns: dict[str, str]
    provider: Provider
    resolution: Resolution
    totals: bool
    provisional: bool
    confirmed: Array
    access_until: np.datetime64 | None
    notes: list[str]

    @cached_property
    def usable(self) -> Array:
        """Which rows have no problem, and a count."""
        return ~np.any([*self.problems.values(), self.frame["events"].isna()], axis=0)


def is_dated(table: pd.DataFrame, named: Mapping[str, str]) -> bool:
    """Whether a table has a column of dates."""
    return bool({"date", "month", "revised"} & roles(table, named).keys())


def read_part(table: pd.DataFrame, found: dict[str, pd.Series], order: DateOrder | None) -> Part:
    """Interpret a table of :func:`read_tables`, given the column that plays each role."""
    name, whose = table.attrs["source"], provider(table)
    if "revised" in found and not {"date", "month"} & found.keys():
        found["date"] = found.pop("revised") if whose == "other" else None
    if found.get("date", found.get("month")) is None:
        raise ChoiceNeededError(
            f"{name} has no column of dates. Name it with --column date=NAME (in a scenario, "
            f"columns = {{ date = ... }}). Its columns are {listed(table.attrs['header'], 40)}.",
            f"Which column of {name} holds the dates?",
            "columns.date",
            table.attrs["header"],
        )
    # An ACLED or UCDP row with a column called "count" is still one event.
    totals = "events" in found and (whose == "other" or "actor1" not in found)
    if totals and "id" in found and found.keys().isdisjoint({"latitude", *PLACES[1:]}):
        found["district_code"] = found.pop("id")  # Totals have no event ids.
    notes: list[str] = []
    day, problems = _days(found, order, notes)
    resolution = _resolution(found, day, totals)
    if resolution == "month":
        day = day.astype("datetime64[M]")
    if resolution == "week":
        weekday = day.astype(int) % 7
        problems["not the first day of a week"] = (
            weekday != np.bincount(weekday[~np.isnat(day)]).argmax()
        )
    columns = {
        "row": table.index.to_numpy(),
        "id": "" if totals or "id" not in found else _ids(found["id"]),
        "date": day.astype("datetime64[s]"),
        **_durations(found, day.astype("datetime64[D]"), resolution, order, notes),
        **_counts(found, len(table), totals, notes),
        **_coordinates(found, len(table), name, notes),
        **_labels(found, len(table), whose, name),
        "revised": _number(found, "revised", len(table)),
    }
    if "error" in found and totals:
        problems["marked as an error by its source"] = ~found["error"].isin(BLANKS).to_numpy()
    provisional = whose == "ucdp" and _provisional(found, name)
    confirmed = np.zeros(len(table), dtype=bool)
    if whose == "ucdp" and not provisional:
        year = _number(found, "year", len(table))
        confirmed = (year == _years(day)) & (year >= UCDP_FIRST_YEAR)
    limit = None
    if "access_until" in found:
        limits = dates(found["access_until"], order=order or "day-first", strict=False)
        limit = None if np.isnat(limits).any() else limits.max()
    return Part(
        name=name,
        file=re.sub(r" \(sheet .*\)$", "", name),
        frame=pd.DataFrame(columns, copy=False),
        problems=problems,
        columns={role: str(cells.name) for role, cells in found.items()},
        provider=whose,
        resolution=resolution,
        totals=totals,
        provisional=provisional,
        confirmed=confirmed,
        access_until=limit,
        notes=notes,
    )


def _number(found: Mapping[str, pd.Series], role: str, size: int, kind: Any = "count") -> Array:
    if role not in found:
        return np.broadcast_to(np.nan, size)
    return numbers(found[role], kind=kind, strict=False)


def _years(day: Array) -> Array:
    return day.astype("datetime64[Y]").astype(int) + 1970


def _days(
    found: Mapping[str, pd.Series], order: DateOrder | None, notes: list[str]
) -> tuple[Array, dict[str, Array]]:
    cells = found.get("date", found.get("month"))
    assert cells is not None
    if {"month", "year"} <= found.keys() and ("date" not in found or fold(cells.name) == "day"):
        months = month_text(found["month"], found["year"])
        cells = months if "date" not in found else months + "-" + cells.map(whole)
    day = dates(cells, order=order, strict=False)
    if np.isnat(day).all():
        raise MarchlandError(
            f"{cells.attrs.get('source', 'The table')}, column {cells.name!r} holds no dates: it "
            f"starts with {cells.iloc[0][:40]!r}. Name another with --column date=NAME."
        )
    apart = np.zeros(len(day))
    if "year" in found:
        apart = _years(day) - _number(found, "year", len(day))
    if short := int((cells.str.startswith("00").to_numpy() & (apart == 0)).sum()):
        notes.append(f"{counted(short, 'date')} mended: a year such as 0016 is read as 2016.")
    unread = np.isnat(day)
    return day, {"unreadable date": unread, "date far from its year": ~unread & (abs(apart) > 1)}


def _durations(
    found: Mapping[str, pd.Series],
    day: Array,
    resolution: Resolution,
    order: DateOrder | None,
    notes: list[str],
) -> dict[str, Array]:
    """The ``first`` and ``last`` day on which what a row counts may have happened."""
    first, last = day.copy(), day.copy()
    if resolution != "day":
        last = month_end(day) if resolution == "month" else day + 6 * DAY
    else:
        code = _number(found, "date_prec", len(day))
        monthly = (code == 4) | (_number(found, "time_precision", len(day)) == 3)
        short = found["date"].str.len().to_numpy() <= len("YYYY-MM")
        yearly = np.zeros(len(day), dtype=bool)
        if short.any() and fold(found["date"].name) != "day":
            yearly[short] = found["date"][short].str.fullmatch(r"\d{4}")
            monthly[short] |= found["date"][short].str.fullmatch(r"\d{4}[-/]\d\d?").to_numpy()
        first[monthly], last[monthly] = month_start(day[monthly]), month_end(day[monthly])
        last[yearly] = (day[yearly].astype("datetime64[Y]") + YEAR).astype(day.dtype) - DAY
        if "end_date" in found:
            end = dates(found["end_date"], order=order, strict=False, beside=found["date"])
            first, last = np.where(end > day, day, first), np.where(end > day, end, last)
        if endless := ((code >= 5) & (last == day)).sum():
            notes.append(f"{counted(endless, 'event')} dated to over a month, but with no end.")
    return {"first": first.astype("datetime64[s]"), "last": last.astype("datetime64[s]")}


def _ids(cells: pd.Series) -> Any:
    if cells.str.endswith("0").any() and cells.str.contains(".", regex=False).any():
        cells = cells.str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    blank = cells.isin(BLANKS)
    return (cells.mask(blank, "") if blank.any() else cells).array


def _counts(
    found: Mapping[str, pd.Series], size: int, totals: bool, notes: list[str]
) -> dict[str, Array]:
    """Events, deaths and further outcomes. What is no count is NaN: missing, and not zero."""

    def count(role: str) -> Array:
        values = _number(found, role, size)
        sound = (values >= 0) & (values <= MAX_COUNT) & (values == np.floor(values))
        return np.where(sound, values, np.nan)

    events, deaths = count("events") if totals else np.ones(size), count("deaths")
    if "deaths" not in found:
        notes.append("no column of deaths, so they are unknown. Name it with --column deaths=NAME.")
    tolls = {"deaths": deaths} | {role: count(role) for role in found if role.startswith(OUTCOME)}
    for role in filter(found.__contains__, tolls):
        if len(unknown := found[role].index.to_numpy()[np.isnan(tolls[role])]):
            notes.append(
                f"{counted(len(unknown), 'row')} without a number of {role.removeprefix(OUTCOME)} "
                f"({runs(unknown)}): unknown, not zero."
            )
    outside = (deaths < _number(found, "low", size)) | (deaths > _number(found, "high", size))
    if outside.any():
        notes.append(f"{counted(outside.sum(), 'row')} with a best estimate outside low to high.")
    known = {role: np.where(np.isnan(events), np.nan, toll) for role, toll in tolls.items()}
    return {"events": events, **known}


def tolls_in(frame: pd.DataFrame) -> list[str]:
    """The columns that count what events did: ``deaths``, and any further outcomes."""
    return ["deaths", *(name for name in frame if name.startswith(OUTCOME))]


def _coordinates(
    found: Mapping[str, pd.Series], size: int, name: str, notes: list[str]
) -> dict[str, Array]:
    latitude, longitude = (
        _number(found, role, size, "degrees") for role in ("latitude", "longitude")
    )
    given = ~np.isnan(latitude + longitude)
    real = (abs(latitude) <= 90) & (abs(longitude) <= 180)
    turned = ~real & (abs(longitude) <= 90) & (abs(latitude) <= 180)
    # One such row among others is a slip of the hand.
    if turned.sum() > max(0.05 * given.sum(), 1) or (turned.any() and not real.any()):
        raise MarchlandError(
            f"{name}: latitudes reach {abs(latitude[turned]).max():g}, so latitude and longitude "
            f"look swapped. {swap_remedy(found['latitude'].name, found['longitude'].name)}"
        )
    # Spreadsheets and geocoders put 0, 0 where they have no place.
    real &= (latitude != 0) | (longitude != 0)
    if "latitude" in found and not real.all():
        notes.append(f"{counted((~real).sum(), 'row')} without usable latitude and longitude.")
    where, geo = (_number(found, role, size) for role in ("where_prec", "geo_precision"))
    return {
        "latitude": np.where(real, latitude, np.nan),
        "longitude": np.where(real, longitude, np.nan),
        "precision": ((where >= 4) | (geo >= 3)).astype(np.int8) + (where >= 5),
    }


def is_invented(country: str) -> bool:
    """Whether a country's name says that it does not exist."""
    return country.casefold().endswith("(invented)")


def swap_remedy(latitude: Any, longitude: Any) -> str:
    """How to read two columns the other way round."""
    return f"Swap them, or give --column latitude={longitude} --column longitude={latitude}."


def _labels(
    found: Mapping[str, pd.Series], size: int, whose: Provider, name: str
) -> dict[str, pd.Categorical]:
    empty = pd.Categorical.from_codes(np.zeros(size, dtype=np.int8), [""])

    def text(role: str, blanks: tuple[str, ...] = BLANKS) -> pd.Categorical:
        return tidied(found[role], blanks) if role in found else empty

    # NA may be a place's name or code.
    labels = {role: text(role, ()) for role in PLACES}
    codes = {side: text(f"actor{side}_code") for side in "12"}
    for side, code in codes.items():
        actor = labels[f"actor{side}"] = relabeled(without_regime, text(f"actor{side}"))
        labels[f"actor{side}_kind"] = relabeled(
            lambda a, c: actor_kind(a, actor_code(c)), actor, code
        )
        labels[f"actor{side}_id"] = relabeled(whole, text(f"actor{side}_id"))
    # HDX gives the type of a workbook's counts only in the file's name.
    titled = re.search("politicalviolence|civiliantargeting|demonstration", fold(name))
    untyped = titled[0] if titled and whose == "acled" and "type" not in found else ""
    row, written = distinct(text("type"), text("subtype"), codes["1"])
    types = [modern(a or untyped, b, actor_code(c), whose == "ucdp") for a, b, c in written]
    labels["type"], labels["subtype"] = (categories(each, row) for each in zip(*types, strict=True))
    state_based = per_label(lambda kind: fold(kind).startswith("statebased"), labels["type"])
    if whose == "other":
        # An invented country has no real communities, so whoever fights its government is named.
        against = (labels["actor1_kind"] == "government") | (labels["actor2_kind"] == "government")
        state_based |= against & per_label(is_invented, labels["country"])
    for side, code in codes.items():
        labels[f"actor{side}_standing"] = relabeled(
            lambda own, *more: standing(actor_code(own), *more),
            code,
            text("interaction"),
            state_based,
        )
    return labels


def _resolution(found: Mapping[str, pd.Series], day: Array, totals: bool) -> Resolution:
    cells = found["date"] if "date" in found else found["month"]
    days = np.unique(pd.unique(day[~np.isnat(day)].astype(int))).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    usual = len(days) - len(days) // 10  # A few mistyped dates do not change a table's kind.
    monthly = max((days == months).sum(), (days == month_end(days)).sum()) >= usual
    apart = np.gcd.reduce(np.diff(months.astype(int)))
    if (
        monthly
        and apart >= 3
        and ((totals and len(days) > 3) or re.fullmatch(r"\d{4}", cells.iloc[0]))
    ):
        raise MarchlandError(
            f"{cells.attrs['source']}, column {cells.name!r}: the dates are {apart} months apart, "
            "so the months between would look peaceful. Give events by day, week or month."
        )
    if "date" not in found or fold(cells.name) == "referenceperiodstart":
        return "month"
    weekly = np.bincount(days.astype(int) % 7).max() >= usual
    if weekly and (fold(cells.name) == "week" or (totals and len(days) > 2)):
        return "week"
    undivided = re.fullmatch(r"\d{4}[-/]\d\d?", cells.iloc[0])
    return "month" if monthly and (undivided or (totals and len(days) > 1)) else "day"


def _provisional(found: Mapping[str, pd.Series], name: str) -> bool:
    if re.search(r"candidate|\d\d[._]01?[._]\d", name, re.IGNORECASE):
        return True
    statuses = found["status"].unique() if "status" in found else ()
    return any(fold(status) not in ("", "clear", "na") for status in statuses)

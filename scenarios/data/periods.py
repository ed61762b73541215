"""Counting rows by month or week, with missing values wherever no file gives coverage."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from marchland.scenarios.data.coverage import absent_rows
from marchland.scenarios.readers.dates import month_end
from marchland.scenarios.readers.events import Events
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import DAY, Calendar
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import Panel, Shares

SATURDAY = "1970-01-03"
MAX_CELLS = 200_000_000


def covered_periods(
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


def with_absent_rows(events: Events, rows: pd.DataFrame) -> pd.DataFrame:
    """Placed rows, and one of unknown counts for each that a complete table of totals lacks."""
    if not events.totals:
        return rows
    position, first = absent_rows(rows, events.provider, events.resolution)
    last = month_end(first) if events.resolution == "month" else first + 6 * DAY
    absent = rows.iloc[np.zeros(len(first), dtype=int)]
    absent = absent.assign(position=position, first=first, last=last, events=np.nan, deaths=np.nan)
    return pd.concat([rows, absent])


def count_rows(
    events: Events, rows: pd.DataFrame, calendar: Calendar, covered: Array, by_type: bool
) -> Panel:
    """``events`` and ``deaths`` of some rows by period and ``position``.

    A row is shared among the periods that it spans. One that ends after the last gives nothing.

    Parameters
    ----------
    calendar, covered
        As :func:`covered_periods` gives them.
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
    add("deaths", counts[1])
    if events.frame["deaths"].isna().all():
        series["deaths"][:] = np.nan
    for code in np.unique(kind) if by_type else ():
        name = rows["subtype"].cat.categories[code] or "unspecified"
        add(f"events:{name}", counts[0], kind == code)
    if by_type:  # A count that is unknown may be of any type.
        for values in series.values():
            values[np.isnan(series["events"])] = np.nan
    reported = None
    if events.resolution == "week" and calendar.unit == "month":
        starts = calendar.first_day(np.arange(len(covered) + 1))
        open_days = (starts[1:] - np.datetime64(rows["first"].iloc[0], "D")).astype(int) % 7
        reported = 1 - open_days / np.diff(starts).astype(int)
    elif not early.any():
        return Panel(calendar=calendar, series=series)
    spread = Shares(
        period=period[early], place=place[early], ends=ends[early], values=shares, reported=reported
    )
    return Panel(calendar=calendar, series=series, shares=spread).before(len(covered))


def _pieces(rows: pd.DataFrame, calendar: Calendar, periods: int) -> tuple[Array, ...]:
    """Share each row among its periods by days, in whole numbers that keep its sum.

    Gives each piece's row, its period, its row's last period, and its events and deaths, shape
    (2, pieces).
    """
    first, last = (rows[name].to_numpy().astype("datetime64[D]") for name in ("first", "last"))
    starts, ends = calendar.steps_of(first), calendar.steps_of(last)
    lengths = np.where(ends < periods, np.maximum(ends - np.maximum(starts, 0) + 1, 0), 0)
    row = np.repeat(np.arange(len(rows)), lengths)
    period = ends[row] - (np.cumsum(lengths)[row] - 1 - np.arange(len(row)))
    counts = rows[["events", "deaths"]].to_numpy().T[:, row]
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

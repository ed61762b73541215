"""The days that each row of a district table speaks of."""

import re

import numpy as np
import pandas as pd

from marchland.scenarios.geography.names import fold, whole
from marchland.scenarios.readers.dates import DateOrder, dates, month_end, month_text
from marchland.scenarios.readers.labels import relabeled
from marchland.scenarios.readers.numbers import all_fit, cell_ref
from marchland.scenarios.readers.table import column, find_column
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import DAY, MONTH, YEAR
from marchland.simulation.errors import MarchlandError

# Patterns of column names in lower case, with their words apart.
_DATES = ("(.* )?date", "date .*", "(.* )?period start", "(.* )?month", "week", "period", "year")
_NOT_THE_DATE = (
    r"updated|modified|created|published|downloaded|accessed|\b(per|a|last|this) month|. to date"
)
_QUARTER_COLUMNS = ("quarter", "qtr", "year_quarter", "trimestre")
#: A year and its quarter in either order, once folded: 2024-Q1, Q1 2024, or T1 2024 in French.
_QUARTER = re.compile(r"(\d{4})(?:q|qtr|quarter|t)([1-4])|(?:q|qtr|quarter|t)([1-4])(\d{4})")
_QUARTER_ALONE = re.compile(r"(?i)\D*([1-4])(?:\.0|st|nd|rd|th)?(?: q\w*)?")


def date_column(table: pd.DataFrame) -> str | None:
    """The column that dates a table's rows, such as ``month`` or ``reportingDate``."""
    words = {
        name: re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()
        for name in sorted(table, key=len)
    }
    names = sorted(words, key=lambda name: "end" in words[name].split())
    fitting = (name for each in _DATES for name in names if re.fullmatch(each, words[name]))
    return next((name for name in fitting if not re.search(_NOT_THE_DATE, words[name])), None)


def spans(
    table: pd.DataFrame, named: str | None, order: DateOrder | None
) -> tuple[pd.DataFrame, list[str]]:
    """Each row's ``first`` and ``last`` day, if it is dated, and the columns that say so.

    ``named`` is the column of dates, ``""`` for none, or None to find it.
    """
    undated = pd.DataFrame(index=table.index)
    if named == "":
        return undated, []
    name = column(table, named).name if named else date_column(table)
    year = find_column(table, "year")
    # A column of quarters is used only if nothing finer dates the rows.
    finest = name if named or name not in (None, year) else find_column(table, *_QUARTER_COLUMNS)
    if finest and not np.isnat(starts := _quarters(table, finest, year)).all():
        for at in np.flatnonzero(np.isnat(starts))[:1]:
            raise MarchlandError(f"{cell_ref(table[finest], at)} needs a quarter, such as 2024-Q1.")
        last = month_end(starts.astype("datetime64[M]") + 2 * MONTH)
        return undated.assign(first=starts, last=last), [finest, year or finest]
    if name is None:
        return undated, []
    end = find_column(table, fold(name).replace("start", "end")) if "start" in fold(name) else None
    first, last = _days(table, name, year, end, order)
    return undated.assign(first=first, last=last), [name, year or name, end or name]


def _quarters(table: pd.DataFrame, name: str, year: str | None) -> Array:
    """The first day of the calendar quarter that each cell names, or else NaT."""
    years = [table[year]] if year and fold(name) in _QUARTER_COLUMNS else []
    months = pd.Series(relabeled(_first_month, table[name], *years), table.index, name=name)
    months.attrs = table[name].attrs
    return dates(months.astype(str))


def _first_month(text: str, year: str | None = None) -> str:
    if year is not None and (number := _QUARTER_ALONE.fullmatch(text)):
        text = f"{whole(year)}q{number[1]}"
    found = _QUARTER.fullmatch(fold(text))
    return f"{found[1] or found[4]}-{3 * int(found[2] or found[3]) - 2:02}" if found else ""


def _days(
    table: pd.DataFrame, name: str, year: str | None, end: str | None, order: DateOrder | None
) -> tuple[Array, Array]:
    cells = table[name]
    if year and "month" in fold(name):
        cells = month_text(cells, table[year])
    first = dates(cells, order=order, beside=table[end] if end else None)
    if np.isnat(first).any():
        raise MarchlandError(f"{cell_ref(cells, int(np.isnat(first).argmax()))} needs a date.")
    years = first.astype("datetime64[Y]")
    if end:
        last = np.fmax(first, dates(table[end], order=order, beside=cells))
        in_months = "month" in fold(end) or all_fit(table[end], r"\d{4}-\d\d")
        return first, month_end(last) if in_months else last
    if all_fit(cells, r"\d{4}(\.0)?") or (name == year and np.all(first == years)):
        return first, (years + YEAR).astype("datetime64[D]") - DAY
    if fold(name) == "week":
        return first, first + 6 * DAY
    return first, month_end(first) if np.all(first == first.astype("datetime64[M]")) else first

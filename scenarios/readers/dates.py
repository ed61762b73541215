"""Dates from text, with day-first or month-first settled for a whole column."""

import re
from datetime import date, timedelta
from typing import Any, Literal

import numpy as np
import pandas as pd

from marchland.scenarios.data.options import ChoiceNeededError
from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.numbers import BLANKS, cell_ref
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import DAY, MONTH, parse_day
from marchland.simulation.errors import MarchlandError

DateOrder = Literal["day-first", "month-first"]

FIRST_YEAR, LAST_YEAR = 1900, 2100
CENTURY_TURN = 69  # Two-digit years below this are of the 2000s, as in POSIX.
_SERIAL_ZERO = date(1899, 12, 30)
_TIME = r"(?i)[T ]\s*\d{1,2}:\d\d.*$"
_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d", re.ASCII)
_THREE_NUMBERS = re.compile(r"(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(\d\d|\d{4})")
# The first letters of the months in English, French, Spanish and Portuguese.
_MONTHS = (
    ("jan", "ene"),
    ("feb", "fev"),
    ("mar",),
    ("apr", "avr", "abr"),
    ("may", "mai"),
    ("jun", "juin"),
    ("jul", "juil"),
    ("aug", "aou", "ago"),
    ("sep", "set"),
    ("oct", "out"),
    ("nov",),
    ("dec", "dic", "dez"),
)


def dates(
    cells: pd.Series,
    *,
    order: DateOrder | None = None,
    strict: bool = True,
    beside: pd.Series | None = None,
) -> Array:
    """A column of :func:`read_table` as ``datetime64[D]``. Blanks become NaT.

    A month or a year stands for its first day, and a time of day is dropped. The year 0016 is
    read as 2016.

    Parameters
    ----------
    order
        How to read ``05/03/2024``. By default a day above 12 somewhere in the column decides.
    strict
        Whether a cell that is no date is an error, rather than NaT.
    beside
        Another column of dates that is written in the same order.
    """
    codes, distinct = pd.factorize(cells)
    inner, texts = pd.factorize(distinct.str.replace(_TIME, "", regex=True))
    more = [] if beside is None else [re.sub(_TIME, "", text) for text in beside.unique()]
    day_first = (order or _order(cells, [*texts.tolist(), *more])) == "day-first"
    days = np.array([_day(text, day_first) for text in texts.tolist()], dtype="datetime64[D]")
    days = days[inner[codes]]
    if strict and (bad := np.isnat(days) & ~cells.isin(BLANKS).to_numpy()).any():
        at = int(bad.argmax())
        raise MarchlandError(
            f"{cell_ref(cells, at)}: {cells.iloc[at][:60]!r} is not a date. Write YYYY-MM-DD."
        )
    return days


def month_start(day: Any) -> Any:
    """The first day of the month of a day, or of each of an array of days."""
    return day.astype("datetime64[M]").astype("datetime64[D]")


def month_end(day: Any) -> Any:
    """The last day of the month of a day, or of each of an array of days."""
    return (day.astype("datetime64[M]") + MONTH).astype("datetime64[D]") - DAY


def window(
    since: int | str | None, until: int | str | None
) -> tuple[np.datetime64 | None, np.datetime64 | None]:
    """The first and last day meant by two years, months or days."""
    since, until = (
        f"{at}-{month}" if re.fullmatch(r"\d{4}", str(at)) else at
        for at, month in ((since, "01"), (until, "12"))
    )
    first, last = (None if at is None else parse_day(str(at)) for at in (since, until))
    if last is not None and len(str(until)) == len("YYYY-MM"):
        last = month_end(last)
    if first is not None and last is not None and first > last:
        raise MarchlandError(f"since ({since}) comes after until ({until}). Swap them.")
    return first, last


def month_text(months: pd.Series, years: pd.Series) -> pd.Series:
    """Join a column of months, named or numbered, to a column of years, for :func:`dates`."""
    whole = [part.str.replace(r"\.0+$", "", regex=True) for part in (years, months)]
    joined = (whole[0] + "-" + whole[1]).where(whole[1].str.fullmatch(r"\d\d?|\D+"), months)
    joined.name, joined.attrs = months.name, months.attrs
    return joined


def _order(cells: pd.Series, texts: list[str]) -> DateOrder:
    found = filter(None, map(_THREE_NUMBERS.fullmatch, texts))
    parts = [(int(each[1]), int(each[2]), each[0]) for each in found]
    day_first = [text for first, second, text in parts if second <= 12 < first <= 31]
    month_first = [text for first, second, text in parts if first <= 12 < second <= 31]
    either = [text for first, second, text in parts if first != second and max(first, second) <= 12]
    if either and "month" in fold(str(cells.name)) and not (day_first or month_first):
        # A spreadsheet saves the month 2024-03 as its first day.
        day_first = either if all(first == 1 for first, _, _ in parts) else []
        month_first = either if all(second == 1 for _, second, _ in parts) else []
    if day_first and month_first:
        problem = f"{day_first[0]!r} is day-first but {month_first[0]!r} is month-first"
    elif either and not (day_first or month_first):
        problem = f"{either[0]!r} could be day-first or month-first, and no date settles it"
    else:
        return "month-first" if month_first else "day-first"
    raise ChoiceNeededError(
        f"{cells.attrs.get('source', 'The table')}, column {cells.name!r}: {problem}. Write "
        "YYYY-MM-DD, or give --date-order day-first or month-first (in a scenario, date_order = "
        '"day-first").',
        f"In column {cells.name!r}, {problem}. Which comes first, the day or the month?",
        "date_order",
        ["day-first", "month-first"],
    )


def _day(text: str, day_first: bool) -> date | None:
    try:
        day = _parse(text, day_first)
    except (ValueError, OverflowError):
        return None
    return day if FIRST_YEAR <= day.year <= LAST_YEAR else None


def _parse(text: str, day_first: bool) -> date:
    if _ISO.fullmatch(text):
        return date.fromisoformat(text)
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return _SERIAL_ZERO + timedelta(int(text[:5]))
    if re.fullmatch(r"\d{9,13}", text):  # Unix seconds, or the milliseconds of JSON exports.
        return date(1970, 1, 1) + timedelta(seconds=int(text) // (1000 if len(text) > 10 else 1))
    if packed := re.fullmatch(r"(\d{4})(\d\d)?(\d\d)?(\.0)?", text):
        return date(int(packed[1]), int(packed[2] or 1), int(packed[3] or 1))
    digits = re.findall(r"\d+", text)
    words = [fold(word) for word in re.findall(r"[^\W\d_]{3,}", text)]
    named = [n for word in words for n, starts in enumerate(_MONTHS, 1) if word.startswith(starts)]
    year_first = bool(digits) and len(digits[0]) == 4
    if named and len(digits) in (1, 2):
        year, day = [*(digits if year_first else digits[::-1]), "1"][:2]
        month = str(named[-1])
    elif not re.fullmatch(r"[-/. \d]+", text):
        raise ValueError(text)
    elif year_first:
        year, month, day = digits if len(digits) > 2 else [*digits, "1"]
    elif len(digits) == 2 and len(digits[1]) == 4:
        month, year, day = *digits, "1"
    else:
        day, month, year = digits
        day, month = (day, month) if day_first else (month, day)
    century = 0 if int(year) >= 100 else 2000 if int(year) < CENTURY_TURN else 1900
    return date(century + int(year), int(month), int(day))

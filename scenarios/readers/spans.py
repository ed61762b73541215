"""The days and countries that each event file covers, judged from its rows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from marchland.scenarios.data.coverage import EDGE_DATES, Coverage, Span, month_end, month_start
from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.event_rows import Part
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import DAY

#: A UCDP file with this share of its rows in its last month covers only that month.
ONE_MONTH_SHARE = 0.8
#: So few dates, after a silence this long and this many times any other, are taken for slips.
STRAY_DATES, STRAY_DAYS, STRAY_GAPS = 3, 90, 10


def coverage_of(
    parts: list[Part], frame: pd.DataFrame, since: np.datetime64 | None, until: np.datetime64 | None
) -> Coverage:
    """The coverage of files whose usable rows are ``frame``, before any selection."""
    spans, spelled = [], {fold(name): name for name in frame["country"].cat.categories}
    for part in parts:
        unusable = np.any([*part.problems.values(), part.frame["events"].isna()], axis=0)
        dated = part.frame[["date", "country"]][~unusable]
        if len(dated):
            spans.append(_span(part, dated, spelled, alone=len(parts) == 1))
    begins = {}
    if parts[0].provider == "acled":  # ACLED began to watch each country in a year of its own.
        first = frame.groupby("country", observed=True)["date"].min()
        days = first.to_numpy().astype("datetime64[D]")
        begins = dict(zip(first.index, map(month_start, days), strict=True))
    return Coverage(spans=spans, begins=begins, since=since, until=until)


def _span(part: Part, rows: pd.DataFrame, spelled: Mapping[str, str], alone: bool) -> Span:
    days = np.sort(rows["date"].unique().to_numpy().astype("datetime64[D]"))
    if part.provisional or (part.provider == "ucdp" and not alone):
        # A monthly file also holds a few late reports of months that it does not cover.
        first = month_start(days[-1])
        if (rows["date"].to_numpy() >= first).mean() >= ONE_MONTH_SHARE:
            days = days[days >= first]
    stray = _first_stray(days)
    days = days if stray is None else days[days < stray]
    if part.resolution != "day":
        ends = days + 6 * DAY if part.resolution == "week" else month_end(days)
        days = np.unique(np.concatenate(list(map(np.arange, days, ends + DAY))))
    countries = frozenset(spelled[fold(name)] for name in rows["country"].unique())
    worldwide = part.provider == "ucdp" and len(countries) > 1
    return Span(
        days=days,
        countries=None if worldwide or countries == {""} else countries,
        exact=part.resolution != "day",
        whole_months=part.provider == "ucdp",
        limit=part.access_until,
        stray=stray,
        unfinished=part.provider == "acled" and part.resolution == "month",
    )


def _first_stray(days: Array) -> np.datetime64 | None:
    """The first of a few dates far beyond the rest, which would turn the time between to peace."""
    if len(days) < EDGE_DATES:
        return None
    gaps = np.diff(days).astype(int)
    far = gaps[-STRAY_DATES:] > max(STRAY_DAYS, STRAY_GAPS * gaps[:-STRAY_DATES].max())
    return days[-STRAY_DATES:][far][0] if far.any() else None

"""What event files speak for, by source, country and district.

Silence where a file speaks is zero, and anything else is missing. The principles:

1. A file covers its countries from its first rows to its last.
2. No few rows may move that edge. Those cut off by a silence that the file's own rhythm makes
   implausible are strays, such as a mistyped year or a late report, and give no coverage.
3. A period counts only if every day of it is covered.
4. A table that lists every place in every period speaks only for the rows that it has.
5. ``until`` may extend the coverage, but by no longer a silence than the data have shown.
6. A country whose steady rows stop dead while others' go on was exported earlier, and ends there.

:mod:`marchland.scenarios.data.duplicates` decides between files that speak for the same thing.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
import pandas as pd

from marchland.scenarios.data.receipt import runs
from marchland.scenarios.data.strays import EDGE_DATES, FEW_DATES, STRAY_DAYS, STRAY_GAPS, body
from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.columns import Provider
from marchland.scenarios.readers.dates import month_end, month_start
from marchland.scenarios.readers.event_rows import PLACES, Part, Resolution
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import DAY, YEAR, Calendar
from marchland.simulation.errors import MarchlandError

Day = np.datetime64

#: This many quiet days at the edge of a file are never surprising.
QUIET_DAYS = 3
LONG_SILENCE_DAYS = 3 * 365
RECENT_DAYS = 3653
#: A country's last dates are steady if no gap is longer than this, or at a year's end than that.
STEADY_DAYS, YEAR_END_DAYS = 14, 60
#: A war that broke out within so many days may well stop dead.
SHORT_WAR_DAYS = 730
#: A UCDP file with this share of its rows in its last month covers only that month.
ONE_MONTH_SHARE = 0.8
#: The share of its places and periods that a complete table lists, and one that writes zeros.
COMPLETE, COMPLETE_WITH_ZEROS = 0.9, 0.5
#: A lone place whose counts are usually this high has no period of zero.
NEVER_ZERO = 5


@dataclass(frozen=True, kw_only=True, eq=False)
class Span:
    """The time that one file covers.

    Parameters
    ----------
    days
        The distinct days that its rows speak of, in order.
    countries
        The countries that it covers, or None for all.
    exact
        Whether its rows are weeks or months, so that its edges are known.
    whole_months
        Whether its source publishes nothing shorter than a month.
    unfinished
        Whether its source publishes the newest month before that month is over.
    finished
        Whether a row lasts to the end of the last month.
    limit
        The last day that the account which downloaded it was allowed to see.
    unlisted
        The days of the periods that it skips, if it is a complete table.
    strays
        The row numbers of its strays.
    """

    name: str
    days: Array
    countries: frozenset[str] | None
    exact: bool
    whole_months: bool
    unfinished: bool
    finished: bool
    limit: Day | None
    unlisted: Array
    strays: Array

    def start(self) -> Day:
        """Its first day: the first of the month, unless its rhythm shows that it began later."""
        first = self.days[0]
        whole = self.whole_months or self.reaches(self.days[:EDGE_DATES], month_start(first))
        return month_start(first) if whole and not self.exact else first

    def end(self, resumed: Day | None) -> Day:
        """Its last day, given the first day of the file that carries on from it, if one does."""
        last = self.days[-1]
        if self.unfinished:
            # One file of a series ends where the next begins, or with its year.
            ends_year = resumed is not None and str(last).endswith("12-31")
            return last if ends_year or resumed == last + DAY else month_start(last) - DAY
        whole = self.reaches(self.days[-EDGE_DATES:], month_end(last))
        whole = whole and self.finished if resumed is None else whole or self.whole_months
        return self.capped(month_end(last)) if whole and not self.exact else last

    def capped(self, day: Day) -> Day:
        """The day, or the account's limit if that comes first."""
        return day if self.limit is None else min(day, self.limit)

    def longest_gap(self, until: Day | None, since: Day | None = None) -> tuple[int, Day]:
        """The most days from one row to the next up to a day, and the first of those rows' days.

        With ``since``, only gaps that end after that day count.
        """
        days = self.days if until is None else self.days[self.days <= until]
        gaps = np.diff(days).astype(int)
        gaps = np.append(gaps if since is None else gaps * (days[1:] > since), 0)
        return int(gaps.max()), self.days[gaps.argmax()]

    @staticmethod
    def reaches(near: Array, edge: Day) -> bool:
        """Whether the silence from some days to an edge is a usual one among them."""
        if len(near) < FEW_DATES:
            return True
        return bool(np.abs(edge - near).min() <= max(QUIET_DAYS * DAY, 2 * np.diff(near).max()))


def span_of(part: Part, others: Sequence[Part], until: Day | None) -> Span | None:
    """The span of a file that was given with some others. It has none if no row is usable."""
    rows = part.frame.loc[part.usable, ["row", "date", "last", "country"]]
    if rows.empty:
        return None
    distinct = part.frame[part.usable].drop_duplicates(["date", *PLACES]) if part.totals else rows
    counts = distinct["date"].value_counts().sort_index()
    days, sizes = counts.index.to_numpy().astype("datetime64[D]"), counts.to_numpy()
    if part.provisional or (part.provider == "ucdp" and others):
        # A monthly file also holds a few late reports of months that it does not cover.
        recent = days >= month_start(days[-1])
        if sizes[recent].sum() >= ONE_MONTH_SHARE * sizes.sum():
            days, sizes = days[recent], sizes[recent]
    first, stop = body(part, days, sizes, others, until)
    strays = np.concatenate([days[:first], days[stop:]])
    days, ucdp = days[first:stop], part.provider == "ucdp"
    finished = ucdp and len(days) > 0 and (rows["last"] == month_end(days[-1])).any()
    if part.resolution != "day" or part.totals:
        ends = rows.groupby("date")["last"].min()[days].to_numpy().astype("datetime64[D]")
        days = np.unique(np.concatenate([days, *map(np.arange, days, ends + DAY)]))
    unlisted = days[:0]
    if (
        part.totals
        and len(days)
        and len(absent_rows(_by_place(distinct), part.provider, part.resolution)[0])
    ):
        unlisted = np.setdiff1d(np.arange(days[0], days[-1]), days)
    countries = frozenset(map(fold, rows["country"].unique()))
    return Span(
        name=part.name,
        days=days,
        countries=None if (ucdp and len(countries) > 1) or countries == {""} else countries,
        exact=part.resolution != "day",
        whole_months=ucdp,
        unfinished=part.provider == "acled" and part.resolution == "month",
        finished=bool(finished),
        limit=part.access_until,
        unlisted=unlisted,
        strays=rows["row"].to_numpy()[rows["date"].isin(strays)] if len(strays) else strays,
    )


def _dwindles(totals: pd.DataFrame) -> bool:
    """Whether the last two periods of some totals have under half the usual number of events."""
    counts = totals.groupby("date")["events"].sum().to_numpy()[-EDGE_DATES:]
    return bool(counts[-2:].mean() < np.median(counts) / 2)


def _by_place(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(position=rows.groupby(list(PLACES), observed=True).ngroup())


def absent_rows(
    rows: pd.DataFrame, provider: Provider, resolution: Resolution
) -> tuple[Array, Array]:
    """The positions and first days of the rows that a complete table of totals lacks.

    There are none if the table lists only where something happened, as ACLED's weekly files do.
    Its monthly ones write every zero out.
    """
    acled = provider == "acled"
    if resolution == "day" or (acled and resolution == "week"):
        return np.array([], dtype=int), np.array([], dtype="datetime64[D]")
    own = Calendar(resolution, f"{rows['date'].min():%Y-%m-%d}")
    period = own.steps_of(rows["date"])
    periods = own.first_day(np.arange(period.max() + 1))
    places, place = np.unique(rows["position"], return_inverse=True)
    listed = np.zeros((len(places), len(periods)), dtype=bool)
    listed[place, period] = True
    share = listed[:, listed.any(axis=0)].mean()
    complete = share >= COMPLETE and (len(places) > 1 or rows["events"].median() >= NEVER_ZERO)
    complete |= share >= COMPLETE_WITH_ZEROS and (rows["events"] == 0).any()
    place, period = np.nonzero(~listed & (acled or complete))
    return places[place], periods[period]


@dataclass(frozen=True, kw_only=True, eq=False)
class Coverage:
    """The spans of several files, cut to the dates asked for.

    Parameters
    ----------
    begins
        The day before which a country was not watched, where the source adds countries over time.
    ends
        The last day of each country whose rows stop before the others'.
    until
        The last day asked for. It also declares that the files cover the time up to it.
    """

    spans: Sequence[Span] = ()
    begins: Mapping[str, Day] = field(default_factory=dict)
    ends: Mapping[str, Day] = field(default_factory=dict)
    since: Day | None = None
    until: Day | None = None

    def watched_from(self, frame: pd.DataFrame) -> "Coverage":
        """Start each country with its first row: ACLED began to watch each in a year of its own."""
        first = frame.groupby("country", observed=True)["date"].min()
        days = first.to_numpy().astype("datetime64[D]")
        return replace(self, begins=dict(zip(first.index, map(month_start, days), strict=True)))

    def stopping(self, frame: pd.DataFrame) -> "Coverage":
        """End each country whose rows stop dead, as when downloads of two dates are joined."""
        code, names = frame["country"].cat.codes.to_numpy(), frame["country"].cat.categories
        if len(names) < 2 or not (spans := self._spans()):
            return self
        day, last = frame["date"].to_numpy().astype("datetime64[D]"), max(s.days[-1] for s in spans)
        latest = pd.Series(day).groupby(code).max()
        last, ends = min(last, self.until or last), {}
        # Totals are dated by their first days, and monthly ones can be no closer than a month.
        exact, steady = spans[0].exact, STEADY_DAYS * DAY
        if exact:
            steady = max(steady, (frame["last"] - frame["date"]).max() + DAY)
        for number in latest.index[latest < last - STRAY_DAYS * DAY]:
            own = np.unique(day[code == number])
            days, since = own[-EDGE_DATES:], max(day.min(), own[-1] - SHORT_WAR_DAYS * DAY)
            short_war = own[0] > since + YEAR_END_DAYS * DAY
            if len(days) < 2 * FEW_DATES or short_war or not names[number]:
                continue
            rows = frame[code == number]
            final = Day(rows["last"].max(), "D") if exact else days[-1]
            gap, year = np.diff(days).max(), days[-1].astype("datetime64[Y]")
            to_end = (year + YEAR).astype("datetime64[D]") - DAY - final
            yearly = to_end <= 2 * np.diff(days).mean() and str(final)[5:7] == "12"
            usual = max(steady, YEAR_END_DAYS * DAY) if yearly else steady
            if gap > usual or last - days[-1] <= STRAY_GAPS * gap or (exact and _dwindles(rows)):
                continue
            whole = not exact and Span.reaches(days, month_end(final))
            ends[names[number]] = month_end(final) if whole else final
        return replace(self, ends=ends)

    def days(self, countries: Collection[str]) -> Array:
        """The days that are covered for any of these countries, in order."""
        spans = self._spans(countries)
        if not spans:
            return np.array([], dtype="datetime64[D]")
        ranges = []
        for span in spans:
            later = [other.days[0] for other in spans if other.days[-1] > span.days[-1]]
            days = np.arange(span.start(), span.end(resumed=min(later, default=None)) + DAY)
            ranges.append(np.setdiff1d(days, span.unlisted, assume_unique=True))
        if self.until is not None:
            quiet, longest = self._silences(spans)
            if quiet <= longest:
                latest = max(spans, key=lambda span: span.days[-1])
                days = np.arange(latest.start(), latest.capped(self.until) + DAY)
                ranges.append(np.setdiff1d(days, latest.unlisted, assume_unique=True))
        days = reduce(np.union1d, ranges)
        if self.begins and len(days):
            days = days[days >= min(self.begins.get(country, days[0]) for country in countries)]
        if all(country in self.ends for country in countries):
            days = days[days <= max(self.ends[country] for country in countries)]
        days = days if self.since is None else days[days >= self.since]
        return days if self.until is None else days[days <= self.until]

    def complete(self, calendar: Calendar, countries: Collection[str]) -> Array:
        """The steps of a calendar that are covered on every day."""
        steps, days = np.unique(calendar.steps_of(self.days(countries)), return_counts=True)
        return steps[
            days == (calendar.first_day(steps + 1) - calendar.first_day(steps)).astype(int)
        ]

    def check_declared(self, countries: Collection[str]) -> None:
        """Refuse an ``until`` that would make a longer silence than any of the last ten years."""
        spans = self._spans(countries)
        if self.until is None or not spans or self.until in self.days(countries):
            return
        quiet, longest = self._silences(spans)
        if all(country in self.ends for country in countries):
            raise MarchlandError(
                f"The events of {', '.join(countries)} stop dead by {self.days(countries)[-1]}, "
                "while other countries' go on. That looks unobserved, not peaceful. Give an "
                "earlier --origin or until, or add a later file."
            )
        limit = max(spans, key=lambda span: span.days[-1]).capped(self.until)
        if limit < self.until:
            raise MarchlandError(
                f"The account that downloaded these events could see only those up to {limit}. "
                "Later days are unobserved, not peaceful. Give an earlier --origin or until."
            )
        raise MarchlandError(
            f"The events end on {self.until - quiet * DAY}, {quiet:,} days before {self.until}, "
            f"but in the last ten years their longest silence is {longest:,} days. That looks "
            "unobserved, not peaceful. Give an earlier --origin or until, or add a later file. "
            f"{' '.join(self.notes())}".strip()
        )

    def notes(self) -> list[str]:
        """What the receipt should say of strays and of long silences."""
        notes = [
            f"In {span.name}, the dates of row{'s' * (len(span.strays) > 1)} {runs(span.strays)} "
            "lie apart from the rest. They look mistyped or late, and give no coverage."
            for span in self.spans
            if len(span.strays)
        ]
        gaps = (span.longest_gap(self.until) for span in self._spans() if not span.exact)
        length, start = max(gaps, default=(0, Day("NaT", "D")))
        if length >= LONG_SILENCE_DAYS:
            end = start + length * DAY
            notes.append(f"No row is dated between {start} and {end}, so that counts as peace.")
        return notes

    def _spans(self, countries: Collection[str] | None = None) -> list[Span]:
        return [
            span
            for span in self.spans
            if len(span.days) and (self.until is None or span.days[0] <= self.until)
            if span.countries is None
            or countries is None
            or not span.countries.isdisjoint(map(fold, countries))
        ]

    def _silences(self, spans: Sequence[Span]) -> tuple[int, int]:
        """The days from the last row to ``until``, and the most days between rows of a file."""
        assert self.until is not None
        seen = [span.days[span.days <= self.until] for span in spans]
        # A quiet spell decades ago says nothing of whether today's silence is peace.
        recent = max(days[-1] for days in seen) - RECENT_DAYS * DAY
        least = 0 if spans[0].exact else QUIET_DAYS
        longest = max(span.longest_gap(self.until, recent)[0] - 1 for span in spans)
        return int((self.until - max(days[-1] for days in seen)).astype(int)), max(least, longest)

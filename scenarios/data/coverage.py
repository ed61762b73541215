"""The time that event files speak for. Silence inside it is zero, and outside it is missing."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.calendar import DAY, MONTH, Calendar, parse_day
from marchland.simulation.errors import MarchlandError

Day = np.datetime64

#: This many quiet days at the edge of a file are never surprising.
QUIET_DAYS = 3
LONG_SILENCE_DAYS = 3 * 365
RECENT_DAYS = 3653
#: How many dates at the edge of a file show its usual rhythm, at the least and at the most.
FEW_DATES, EDGE_DATES = 10, 50


def month_start(day: Day) -> Day:
    """The first day of a day's month."""
    return day.astype("datetime64[M]").astype("datetime64[D]")


def month_end(day: Any) -> Any:
    """The last day of the month of a day, or of each of an array of days."""
    return (day.astype("datetime64[M]") + MONTH).astype("datetime64[D]") - DAY


def window(since: int | str | None, until: int | str | None) -> tuple[Day | None, Day | None]:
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
    limit
        The last day that the account which downloaded it was allowed to see.
    stray
        The first of a few dates so far beyond ``days`` that they look mistyped.
    """

    days: Array
    countries: frozenset[str] | None = None
    exact: bool = False
    whole_months: bool = False
    unfinished: bool = False
    limit: Day | None = None
    stray: Day | None = None

    def start(self) -> Day:
        """Its first day: the first of the month, unless its rhythm shows that it began later."""
        return self._edge(self.days[:EDGE_DATES], self.days[0], month_start(self.days[0]))

    def end(self, followed: bool) -> Day:
        """Its last day. Only a file that another follows is taken to finish its month."""
        if self.unfinished:
            return month_start(self.days[-1]) - DAY
        if not followed:
            return self.days[-1]
        return self.capped(
            self._edge(self.days[-EDGE_DATES:], self.days[-1], month_end(self.days[-1]))
        )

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

    def _edge(self, near: Array, seen: Day, bound: Day) -> Day:
        if self.exact:
            return seen
        if self.whole_months or len(near) < FEW_DATES:
            return bound
        usual = max(QUIET_DAYS, 2 * np.diff(near).max().astype(int))
        return bound if abs(bound - seen).astype(int) <= usual else seen


@dataclass(frozen=True, kw_only=True, eq=False)
class Coverage:
    """The spans of several files, cut to the dates asked for.

    Parameters
    ----------
    begins
        The day before which a country was not watched, where the source adds countries over time.
    until
        The last day asked for. It also declares that the files cover the time up to it.
    """

    spans: Sequence[Span]
    begins: Mapping[str, Day] = field(default_factory=dict)
    since: Day | None = None
    until: Day | None = None

    def days(self, countries: Collection[str]) -> Array:
        """The days that are covered for any of these countries, in order."""
        spans = self._spans(countries)
        if not spans:
            return np.array([], dtype="datetime64[D]")
        last = max(span.days[-1] for span in spans)
        ranges = [(span.start(), span.end(followed=span.days[-1] < last)) for span in spans]
        if self.until is not None:
            quiet, longest = self._silences(spans)
            if quiet <= longest:
                latest = max(spans, key=lambda span: span.days[-1])
                ranges.append((latest.start(), latest.capped(self.until)))
        days = np.unique(np.concatenate([np.arange(start, end + DAY) for start, end in ranges]))
        if self.begins:
            days = days[days >= min(self.begins[country] for country in countries)]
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
        if self.until is None or self.until in self.days(countries):
            return
        quiet, longest = self._silences(spans := self._spans(countries))
        limit = max(spans, key=lambda span: span.days[-1]).capped(self.until)
        if limit < self.until:
            raise MarchlandError(
                f"The account that downloaded these events could see only those up to {limit}. "
                "Later days are unobserved, not peaceful. Give an earlier --origin or until."
            )
        raise MarchlandError(
            f"The events end on {self.until - quiet * DAY}, {quiet:,} days before {self.until}, "
            f"but in the last ten years their longest silence is {longest:,} days. That looks "
            "unobserved, not peaceful. Give an earlier --origin or until, or add a later file."
        )

    def silences(self) -> list[str]:
        """Notes on the long stretches with no row that a mistyped date can cause."""
        notes = [
            f"No row is dated between {span.days[-1]} and {span.stray}, so the few from then on "
            "look mistyped and give no coverage."
            for span in self.spans
            if span.stray is not None and (self.until is None or span.stray <= self.until)
        ]
        gaps = (span.longest_gap(self.until) for span in self.spans if not span.exact)
        length, start = max(gaps, default=(0, Day("NaT", "D")))
        if length >= LONG_SILENCE_DAYS:
            end = start + length * DAY
            notes.append(f"No row is dated between {start} and {end}, so that counts as peace.")
        return notes

    def _spans(self, countries: Collection[str]) -> list[Span]:
        return [
            span
            for span in self.spans
            if (span.countries is None or not span.countries.isdisjoint(countries))
            and (self.until is None or span.days[0] <= self.until)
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

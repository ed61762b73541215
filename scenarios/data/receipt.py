"""The account of what was read, kept and set aside. It holds no row of the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from marchland.simulation.arrays import Array

#: For each reason, each file's row numbers.
SetAside = Mapping[str, Mapping[str, Array]]

SINGLE_EVENTS = "single events"
SHOWN_RUNS = 5
JSON_ROWS = 1000
_PLAIN = """
    rows_read rows_kept set_aside events deaths first_date last_date vague_share provider content
    selection files notes unplaced_events unplaced_deaths
"""
CREDITS = {
    "ucdp": (
        "UCDP Georeferenced Event Dataset (Sundberg and Melander 2013), ucdp.uu.se",
        "CC BY 4.0: share and adapt with credit.",
    ),
    "acled": (
        "ACLED (Raleigh, Linke, Hegre and Karlsen 2010), acleddata.com",
        "Credit ACLED with your date of access, and do not pass on its rows. Fitting a forecast "
        "to ACLED data is subject to your own license.",
    ),
    "other": ("Your own table", "As you received it."),
}


def counted(number: Any, noun: str) -> str:
    """A number with its noun, as in "1 row" or "2,500 rows"."""
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def percent(share: float) -> str:
    """A share in whole percent, which never rounds some to none."""
    return "under 1%" if 0 < share < 0.005 else f"{share:.0%}"


def listed(items: Sequence[str], most: int = SHOWN_RUNS, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return separator.join(items[:most]) + rest


def runs(values: Array) -> str:
    """Rising row numbers or months in brief, as in "2 to 4, 9"."""
    starts = np.flatnonzero(np.diff(values.astype(int), prepend=-(2**31)) != 1)
    ends = np.append(starts[1:], len(values)) - 1
    shown = [
        str(values[start]) + (f" to {values[end]}" if end > start else "")
        for start, end in zip(starts[:SHOWN_RUNS], ends, strict=False)
    ]
    return ", ".join(shown) + (", ..." if len(starts) > SHOWN_RUNS else "")


def tally(set_aside: SetAside) -> dict[str, int]:
    """How many rows were set aside for each reason."""
    return {reason: sum(map(len, files.values())) for reason, files in set_aside.items()}


def stated(facts: Mapping[str, str]) -> dict[str, str]:
    """The labeled facts that have something to say."""
    return {label: text for label, text in facts.items() if text}


def describe(set_aside: SetAside) -> dict[str, str]:
    """Each reason as a labeled fact, with its first row numbers."""
    facts, totals = {}, tally(set_aside)
    for reason, files in set_aside.items():
        places = [
            f"{file}, row{'s' * (len(rows) > 1)} {runs(rows)}" for file, rows in files.items()
        ]
        facts[f"Set aside: {reason}"] = f"{totals[reason]:,} ({listed(places, 2)})"
    return facts


@dataclass(frozen=True, kw_only=True, eq=False)
class Receipt:
    """What became of the rows of some event files. Rows read are rows kept plus rows set aside.

    Parameters
    ----------
    rows
        For each reason, each file's row numbers as a spreadsheet shows them.
    months
        The months that the files cover completely, as ``datetime64[M]``.
    country_gaps
        Those of the ``months`` that are not covered, for each country that has any.
    unplaced_events, unplaced_deaths
        How many of those kept no district holds. They count in their province or country.
    deaths
        The sum of those known; None if none are.
    vague_share
        The share of selected events located only to a province or country, if the files tell.
    """

    files: tuple[str, ...]
    provider: str
    content: str
    selection: str
    rows_kept: int
    rows: SetAside = field(repr=False)
    events: int
    deaths: int | None
    first_date: str
    last_date: str
    months: Array = field(repr=False)
    country_gaps: Mapping[str, Array] = field(repr=False)
    unplaced_events: int
    unplaced_deaths: int
    vague_share: float | None
    notes: tuple[str, ...]

    @property
    def set_aside(self) -> dict[str, int]:
        """How many rows were set aside for each reason."""
        return tally(self.rows)

    @property
    def rows_read(self) -> int:
        """How many rows of data the files hold."""
        return self.rows_kept + sum(self.set_aside.values())

    @property
    def missing_months(self) -> Array:
        """The months between the first and the last complete one that are not covered."""
        if not len(self.months):
            return self.months
        return np.setdiff1d(np.arange(self.months[0], self.months[-1]), self.months)

    @property
    def unplaced_sentence(self) -> str:
        """The share that no district holds, in a sentence; ``""`` if there is none."""
        return f"No district is known for {self._unplaced()}." if self.unplaced_events else ""

    def _unplaced(self) -> str:
        events = f"{percent(self.unplaced_events / self.events)} of the recorded events"
        if not self.deaths:
            return events
        return f"{events} and {percent(self.unplaced_deaths / self.deaths)} of the deaths"

    def facts(self) -> dict[str, str]:
        """The receipt in words, for the head of a report."""
        credit, terms = CREDITS[self.provider]
        deaths = "deaths unknown" if self.deaths is None else counted(self.deaths, "death")
        months = f"{self.months[0]} to {self.months[-1]}" if len(self.months) else "none"
        untold = "the files do not say" if self.content == SINGLE_EVENTS else ""
        gaps = [f"{country}: {runs(gap)}" for country, gap in self.country_gaps.items()]
        gaps = list(filter(None, [runs(self.missing_months), *gaps]))
        facts = {
            "Files": f"{listed(self.files)} ({self.content})",
            "Selection": self.selection,
            "Rows": f"{self.rows_read:,} read, {self.rows_kept:,} kept",
            **describe(self.rows),
            "Kept": f"{counted(self.events, 'event')}, {deaths}, "
            f"from {self.first_date} to {self.last_date}",
            "Complete months": months,
            "Months without coverage": listed(gaps, separator="; ") or "none",
            "Located only to a province or country": (
                untold if self.vague_share is None else f"{self.vague_share:.1%}"
            ),
            "In no district": (
                f"{counted(self.unplaced_events, 'event')}: {self._unplaced()}"
                if self.unplaced_events
                else ""
            ),
            "Notes": " ".join(self.notes),
            "Credit": credit,
            "Terms": terms,
        }
        return stated(facts)

    def as_dict(self) -> dict[str, Any]:
        """The receipt as plain values, with the first thousand row numbers of each reason."""
        credit, terms = CREDITS[self.provider]
        return {
            **{name: getattr(self, name) for name in _PLAIN.split()},
            "first_complete_month": str(self.months[0]) if len(self.months) else None,
            "last_complete_month": str(self.months[-1]) if len(self.months) else None,
            "missing_months": list(map(str, self.missing_months)),
            "missing_months_by_country": {
                country: list(map(str, gap)) for country, gap in self.country_gaps.items()
            },
            "set_aside_rows": {
                reason: {file: rows[:JSON_ROWS].tolist() for file, rows in files.items()}
                for reason, files in self.rows.items()
            },
            "credit": credit,
            "terms": terms,
        }

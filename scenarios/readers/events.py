"""Event files and files of counts, from any source, as one table with its receipt."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeAlias, Unpack

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals
from pydantic import field_validator

from marchland.scenarios.data import duplicates
from marchland.scenarios.data.coverage import Coverage, Span, span_of
from marchland.scenarios.data.options import EventOptions
from marchland.scenarios.data.receipt import SINGLE_EVENTS, Receipt, SetAside, describe
from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.actors import nameable_actors, with_lasting_names
from marchland.scenarios.readers.columns import ALL, Provider, check_types, roles, selects, wanted
from marchland.scenarios.readers.dates import DateOrder, window
from marchland.scenarios.readers.event_rows import (
    OUTCOME,
    PRECISE,
    Part,
    Resolution,
    is_dated,
    is_invented,
    read_part,
)
from marchland.scenarios.readers.labels import one_spelling, per_label, relabeled
from marchland.scenarios.readers.table import Tabular, column, find_column, one_or_more, read_tables
from marchland.scenarios.settings import InputFile, OneOrMore, Settings, When, validated
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError, unknown

EventSources: TypeAlias = Tabular | Sequence[Tabular]

_INTERNAL = ["revised", "actor1_id", "actor2_id", "actor1_standing", "actor2_standing"]
_CHECK_COLUMNS = "Check the columns, or name them with --column ROLE=NAME."


class MixedSourcesError(MarchlandError):
    """Files that count violence in different ways were given together."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Events:
    """Rows of events or counts, and the account of those left out.

    Parameters
    ----------
    frame
        One row an event or a count, in the files' order: ``part`` (its place in ``parts``),
        ``row``, ``id``, ``date``, the ``first`` and ``last`` day that it may mean,
        ``events``, ``deaths``, ``latitude``, ``longitude``, ``precision`` (1 if located only to a
        province, 2 if worse), ``country``, ``province``, ``district`` and ``location`` as written,
        ``type``, ``subtype`` (the finest type known), ``actor1``, ``actor2`` and their kinds.
        Each further outcome is ``outcome:NAME``. Unknown text is ``""`` and unknown numbers NaN.
        Once placed, ``position`` is the row's place on the district axis. It is -1 if no
        district holds the row, and ``area`` is then its province, or ``""``.
    parts
        The names of the files or sheets.
    totals
        Whether rows are counts of events rather than single events.
    resolution
        The length of time that starts at a row's date.
    columns
        The column that was read for each role.
    unknown_districts
        Once placed, the districts without rows whose totals may be under a name that was not found.
    organized
        The folded names of the governments and organized groups; see :meth:`may_name`.
    """

    frame: pd.DataFrame = field(repr=False)
    parts: tuple[str, ...]
    provider: Provider
    totals: bool
    resolution: Resolution
    columns: Mapping[str, str]
    coverage: Coverage = field(default=Coverage(), repr=False)
    set_aside: SetAside = field(default_factory=dict, repr=False)
    organized: frozenset[str] = field(default=frozenset(), repr=False)
    unknown_districts: tuple[int, ...] = ()
    selection: str = ""
    vague_share: float | None = None
    notes: tuple[str, ...] = ()

    @property
    def countries(self) -> list[str]:
        """The countries of the rows, in alphabetical order."""
        return sorted(self.frame["country"].unique())

    @property
    def invented(self) -> bool:
        """Whether every row is of a country whose name ends in "(invented)"."""
        return all(map(is_invented, self.countries))

    def may_name(self, actor: str) -> bool:
        """Whether a page may name an actor: only governments and organized groups."""
        return fold(actor) in self.organized

    @property
    def receipt(self) -> Receipt:
        """What was read, kept and set aside."""
        calendar, countries = Calendar("month", "1970-01"), self.countries
        months = self.coverage.complete(calendar, countries)
        gaps = {
            country: np.setdiff1d(months, self.coverage.complete(calendar, [country]))
            for country in (countries if len(countries) > 1 else ())
        }
        period = {"day": "daily", "week": "weekly", "month": "monthly"}[self.resolution]
        kept = self.readable()
        deaths, days = kept.frame["deaths"], kept.frame["date"]
        unplaced = kept.frame.get("position", pd.Series(0, kept.frame.index)) < 0
        return Receipt(
            files=self.parts,
            provider=self.provider,
            content=f"{period} totals" if self.totals else SINGLE_EVENTS,
            selection=self.selection,
            rows_kept=len(kept.frame),
            rows=kept.set_aside,
            events=int(self.frame["events"].sum()),
            deaths=int(deaths.sum()) if deaths.count() else None,
            first_date=f"{days.min():%Y-%m-%d}",
            last_date=f"{days.max():%Y-%m-%d}",
            months=months.astype("datetime64[M]"),
            country_gaps={
                name: gap.astype("datetime64[M]") for name, gap in gaps.items() if len(gap)
            },
            unplaced_events=int(kept.frame["events"][unplaced].sum()),
            unplaced_deaths=int(deaths[unplaced].sum()),
            vague_share=self.vague_share,
            notes=self.notes,
        )

    def readable(self) -> Self:
        """Without the totals whose count is unknown, which only mark their period as missing."""
        unknown_count = self.frame["events"].isna().to_numpy()
        return self.without({"blank or unreadable count": unknown_count}, _CHECK_COLUMNS)

    def noting(self, *notes: str) -> Self:
        """The same events with more notes on the receipt."""
        return replace(self, notes=(*self.notes, *notes))

    def without(self, reasons: Mapping[str, Array], remedy: str = "") -> Self:
        """Set rows aside, each under the first reason that marks it. None left is an error."""
        aside, gone = dict(self.set_aside), np.zeros(len(self.frame), dtype=bool)
        for reason, mask in reasons.items():
            if (new := mask & ~gone).any():
                rows = self.frame["row"][new].groupby(self.frame["part"][new])
                aside[reason] = {self.parts[part]: each.to_numpy() for part, each in rows}
                gone |= new
        if gone.all():
            account = " ".join(f"{label}: {rows}." for label, rows in describe(aside).items())
            raise MarchlandError(f"No events are left. {account} {remedy}".strip())
        frame = self.frame[~gone].reset_index(drop=True) if gone.any() else self.frame
        return replace(self, frame=frame, set_aside=aside)


class EventSettings(Settings):
    """How to read event files, and which rows to keep."""

    columns: dict[str, str] = {}  # noqa: RUF012
    """Columns that cannot be told by their names, as in ``{ date = "When", deaths = "Toll" }``."""
    outcomes: dict[str, str] = {}  # noqa: RUF012
    """Further counts, as in ``["wounded"]``, or ``{ wounded = "Injured" }`` to name the column."""
    date_order: DateOrder | None = None
    """How to read ``05/03/2024`` where no date in a file settles it."""
    countries: OneOrMore[str] = []  # noqa: RUF012
    """Keep only these countries."""
    types: OneOrMore[str] = [ALL]  # noqa: RUF012
    """Keep only these event types, sub-types or classes, or ``"all"``."""
    since: When | None = None
    """The first month or day to use."""
    until: When | None = None
    """The last month or day to use. It declares that the files cover the time up to it."""
    actor_list: InputFile | None = None
    """UCDP's Actor Dataset. Pages may also name the groups to which it gives ``Org`` 1."""

    @field_validator("outcomes", mode="before")
    @classmethod
    def _outcomes_by_name(cls, given: Any) -> Any:
        given = [given] if isinstance(given, str) else given
        given = {str(name): name for name in given} if isinstance(given, list | tuple) else given
        if isinstance(given, Mapping) and given.keys() & {"events", "deaths"}:
            raise ValueError("events and deaths are always read. List only further outcomes.")
        return given

    def read(self, sources: EventSources, usual: Mapping[str, str] | None = None) -> Events:
        """The selected rows of some files or data frames. ``usual`` is as for :func:`roles`."""
        parts = _read_parts(sources, self, usual)
        since, until = window(self.since, self.until)
        spans = [span_of(part, [p for p in parts if p is not part], until) for part in parts]
        events = _once_each(_merged(parts, self.actor_list), parts, spans)
        coverage = Coverage(spans=list(filter(None, spans)), since=since, until=until)
        coverage = coverage.stopping(events.frame)
        if events.provider == "acled":
            coverage = coverage.watched_from(events.frame)
        events = self._selected(replace(events, coverage=coverage)).noting(*coverage.notes())
        frame = with_lasting_names(events.frame).drop(columns=_INTERNAL)
        told = {"where_prec", "geo_precision"} & events.columns.keys()
        share = float((frame["precision"] > PRECISE).mean()) if told else None
        return replace(events, frame=frame, vague_share=share)

    def _selected(self, events: Events) -> Events:
        frame, since, until = events.frame, events.coverage.since, events.coverage.until
        check_types(self.types, {*frame["type"].unique(), *frame["subtype"].unique()})
        reasons = {}
        if self.countries:
            chosen = [name for asked in self.countries for name in _named(asked, events.countries)]
            reasons["another country"] = ~frame["country"].isin(chosen).to_numpy()
        if since is not None:
            reasons[f"before {self.since}"] = frame["date"].to_numpy() < since
            if events.resolution == "week":  # The week that holds the first day has a share of it.
                reasons[f"before {self.since}"] = frame["last"].to_numpy() < since
        if until is not None:
            reasons[f"after {self.until}"] = frame["date"].to_numpy() > until
            reasons[f"ends after {self.until}"] = frame["last"].to_numpy() > until
        kinds = "every type" if ALL in map(fold, self.types) else ", ".join(self.types)
        reasons["another type of event"] = ~per_label(
            lambda *kind: selects(self.types, *kind), frame["type"], frame["subtype"]
        )
        remedy = (
            f"The files run from {frame['date'].min():%Y-%m-%d} to {frame['date'].max():%Y-%m-%d} "
            f"and the selection is {kinds}. Widen the dates, or choose types with --type, such as "
            '--type all (in a scenario, types = "all").'
        )
        events = events.without(reasons, remedy)
        if events.totals:
            twice = duplicates.counted_twice(events.frame)
            events = events.without({"already counted as political violence": twice})
        limits = [f"{key} {getattr(self, key)}" for key in ("since", "until") if getattr(self, key)]
        return replace(events, selection="; ".join([kinds, *self.countries, *limits]))


def read_events(sources: EventSources, **options: Unpack[EventOptions]) -> Events:
    """Read ACLED, UCDP or any table of dated events or counts, merging several files by event id.

    Parameters
    ----------
    sources
        Paths or data frames.
    **options
        ``columns``, ``date_order``, ``countries``, ``types``, ``since``, ``until`` and
        ``actor_list``, as in a scenario's ``[history]``, except that every type is kept by default.

    Returns
    -------
    Events
        Its ``frame`` has a row for each event, and its ``receipt`` accounts for the others.

    Examples
    --------
    >>> marchland.read_events("events.csv", since="2024").receipt.first_date[:7]
    '2024-01'
    """
    return validated(EventSettings, options).read(sources)


def _read_parts(
    sources: EventSources, settings: EventSettings, usual: Mapping[str, str] | None
) -> list[Part]:
    parts: list[Part] = []
    named, further = settings.columns, {OUTCOME + k: v for k, v in settings.outcomes.items()}
    for source in one_or_more(sources):
        tables = read_tables(source, wanted(named, {**(usual or {}), **further}))
        if len(tables) > 1:  # Workbooks and archives also hold terms of use and notes.
            dated = {"date": named["date"]} if "date" in named else {}
            tables = [table for table in tables if is_dated(table, dated)] or tables
        for table in tables:
            if any(part.name == table.attrs["source"] for part in parts):
                table.attrs["source"] += f" [{len(parts) + 1}]"
            found = roles(table, named, usual)
            found |= {k: column(table, v) for k, v in further.items() if find_column(table, v)}
            parts.append(read_part(table, found, settings.date_order))
            parts[-1].notes.extend(
                f"no column {further[role]!r}, so those counts are unknown, not zero."
                for role in further
                if role not in found
            )
    if not parts:
        raise MarchlandError("Give at least one file of events.")
    for role in further:
        if not any(role in part.columns for part in parts):
            column(table, further[role])  # Says which columns there are.
    for part in parts[1:]:
        if _layout(part) != _layout(parts[0]):
            raise MixedSourcesError(
                f"{parts[0].name} holds {_layout(parts[0])} and {part.name} holds {_layout(part)}. "
                "They count violence in different ways and cannot be added. Use one kind at a time."
            )
    return parts


def _layout(part: Part) -> str:
    whose = "" if part.provider == "other" else f"{part.provider.upper()} "
    return f"{whose}{'totals' if part.totals else 'events'} by {part.resolution}"


def _merged(parts: list[Part], actor_list: Path | None) -> Events:
    frames = [part.frame.assign(part=number) for number, part in enumerate(parts)]
    frame = frames[0]
    if len(frames) > 1:
        labels = frame.select_dtypes("category").columns
        frame = pd.concat([each.drop(columns=labels) for each in frames], ignore_index=True)
        for name in labels:
            frame[name] = union_categoricals([each[name] for each in frames], sort_categories=True)
    for name in ("country", "type", "subtype"):
        labels = frame[name].cat.categories
        if len(set(map(fold, labels))) < len(labels):
            frame[name] = one_spelling(frame[name])
    notes = [
        f"{part.name}: {note}" if len(parts) > 1 else note[0].upper() + note[1:]
        for part in parts
        for note in part.notes
    ]
    if parts[0].totals:
        notes.append(
            "Totals name no actors, places within a district or single days, so they cannot "
            "support armed groups' movement or the density of events within districts."
        )
    events = Events(
        frame=frame,
        parts=tuple(part.name for part in parts),
        provider=parts[0].provider,
        totals=parts[0].totals,
        resolution=parts[0].resolution,
        columns={role: name for part in parts for role, name in part.columns.items()},
        organized=nameable_actors(frame, actor_list, parts[0].provider == "ucdp"),
        notes=tuple(notes),
    )
    problems = {
        reason: np.concatenate(
            [p.problems.get(reason, np.zeros(len(p.frame), bool)) for p in parts]
        )
        for reason in dict.fromkeys(reason for part in parts for reason in part.problems)
    }
    events = events.without(problems, _CHECK_COLUMNS)
    events.readable()  # Refuses totals with no count at all.
    return events


def _once_each(events: Events, parts: list[Part], spans: list[Span | None]) -> Events:
    events = events.without(duplicates.superseded(events.frame, parts, spans))
    older, newer = duplicates.older_revisions(events.frame, parts)
    if len(older) and "actor2" not in events.columns:
        events = _with_opponents(events, older, newer)
    repeated = duplicates.copies(events.frame, parts)
    repeated[older] = True
    return events.without({duplicates.REPEATED: repeated})


def _with_opponents(events: Events, older: Array, newer: Array) -> Events:
    """ACLED's monadic export has a row for each actor, so an event's other row is its opponent."""
    frame = events.frame.copy()
    actors, part = frame["actor1"].cat.codes.to_numpy(), frame["part"].to_numpy()
    paired = (actors[older] != actors[newer]) & (part[older] == part[newer])
    for ending in ("", "_kind"):
        other = frame[f"actor2{ending}"].to_numpy(dtype=object)
        other[newer[paired]] = frame[f"actor1{ending}"].to_numpy(dtype=object)[older[paired]]
        frame[f"actor2{ending}"] = relabeled(str, other)
    return replace(events, frame=frame)


def _named(asked: str, countries: Sequence[str]) -> list[str]:
    """The countries that a name means: ``Russia`` finds ``Russia (Soviet Union)``."""
    found = [
        name for name in countries if fold(asked) in map(fold, (name, *re.split(r"[()]", name)))
    ]
    if not fold(asked) or not found:
        raise unknown("country", asked, filter(None, countries))
    return found

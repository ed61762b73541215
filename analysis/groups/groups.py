"""``marchland groups``: fit and project actors' locations, and regress conflict on distance."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np
from pydantic import Field, field_validator

from marchland.analysis.groups.expanding_window import fit_by_year, predictions, year_of
from marchland.analysis.groups.pairs import actor_hint, build_pairs, read_pairs
from marchland.analysis.groups.regression import PairYears, regress
from marchland.analysis.groups.report import report
from marchland.analysis.groups.study import GroupStudy, location_table
from marchland.analysis.reports.disclosure import name_test
from marchland.analysis.results.result import job
from marchland.scenarios.data.history import event_log
from marchland.scenarios.data.options import DistrictOptions, EventOptions
from marchland.scenarios.data.receipt import counted
from marchland.scenarios.files import PathLike
from marchland.scenarios.geography.districts import Districts, DistrictSettings, read_districts
from marchland.scenarios.readers.columns import ALL, VIOLENCE
from marchland.scenarios.readers.event_rows import PRECISE
from marchland.scenarios.readers.events import Events, EventSettings, EventSources
from marchland.scenarios.readers.table import Tabular
from marchland.scenarios.settings import OneOrMore, validated
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rules.armed_groups.encounters import Encounters


class GroupSettings(EventSettings):
    """Which events to study, and how hard to work."""

    types: OneOrMore[str] = [VIOLENCE]  # noqa: RUF012
    """The event types, sub-types or classes that locate actors, or ``"all"``."""
    vague: Literal["set_aside", "keep"] = "set_aside"
    """What to do with events located only to a province or country."""
    bootstraps: int = Field(10, ge=0, le=200)
    """How many times to resample the events and refit everything."""
    regression: bool = False
    """Run the pair regression on pair-years built from the events."""
    min_years: int = Field(5, ge=1)
    """Built pair-years take the actors whose events span this many years."""
    sweeps: int = Field(10_000, ge=100, le=200_000)
    """The draws that each chain keeps. A fold keeps a quarter as many."""
    folds: int = Field(30, ge=0, le=100)
    """Groups of cells to hold out in turn; 0 for none."""
    track: str | None = None
    """The actor whose track the report draws. By default, the busiest that a page may name."""
    seed: int = Field(0, ge=0)

    @field_validator("folds")
    @classmethod
    def _leave_some(cls, folds: int) -> int:
        if folds == 1:
            raise ValueError("One fold would hold out every pair. Give 2 or more, or 0 for none.")
        return folds


class GroupOptions(EventOptions, DistrictOptions, total=False):
    """The keywords of :func:`locate_groups`, as :class:`GroupSettings` describes them."""

    vague: Literal["set_aside", "keep"]
    bootstraps: int
    regression: bool
    min_years: int
    sweeps: int
    folds: int
    track: str | None
    seed: int


@job(GroupStudy)
def locate_groups(
    events: EventSources,
    districts: Tabular | Districts | None = None,
    *,
    pairs: Tabular | None = None,
    out: PathLike | None = None,
    workers: int | None = None,
    progress: bool = False,
    **options: Unpack[GroupOptions],
) -> GroupStudy:
    """Project each actor's location from its past events (Kim, Liu and Desmarais, 2023).

    Parameters
    ----------
    events
        Paths or data frames of single events with dates, coordinates and actors.
    districts
        Boundaries to draw, and to name each location's district. They do not change the fit.
    pairs
        Run the pair regression on this table of ``year``, ``sender``, ``receiver``, ``conflict``
        and any covariates.
    out
        A folder for the tables, ``report.html`` and ``run.json``.
    workers
        Processes to use, which never changes the results.
    progress
        Show progress bars.
    **options
        How to read the events and districts, and: ``bootstraps`` (10), resamples of the events;
        ``regression``, to regress conflict on distance in pair-years built from the events, for
        actors that span ``min_years`` (5); ``sweeps`` (10,000) of each chain; ``folds`` (30) to
        hold out; ``track``, the actor whose track is drawn; ``vague``; and ``seed``.

    Returns
    -------
    GroupStudy
        With the tables ``locations``, ``distances``, ``parameters`` and ``errors``, and from a
        regression ``coefficients`` and ``scores``. They name every actor, while the report names
        only governments and organized groups.

    Examples
    --------
    >>> study = marchland.locate_groups("events.csv", bootstraps=0)
    >>> len(study.locations.query("latest and kind == 'group'"))
    5
    """
    keys: dict[str, Any] = dict(options)
    own = {key: keys.pop(key) for key in options if key in DistrictSettings.model_fields}
    settings = validated(GroupSettings, keys)
    if districts is not None and not isinstance(districts, Districts):
        districts = read_districts(districts, **own)
    selected = _dated_when_known(settings.read(events))
    rows = _usable(selected, settings)
    log = event_log(rows)
    encounters = Encounters.from_log(log)
    actors = [log.actors[number] for number in np.unique(encounters.parts[1])]
    nameable = list(filter(name_test(rows), actors))
    if settings.track is not None and settings.track not in actors:
        hint = actor_hint(settings.track, nameable)
        raise MarchlandError(f"Unknown actor {settings.track!r}. {hint}")
    table = None
    if pairs is not None:
        table = read_pairs(pairs, actors, nameable)
    elif settings.regression:
        every_type = settings.model_copy(update={"types": [ALL]}).read(events)
        table = build_pairs(selected, every_type, encounters, log.actor_kinds, settings.min_years)

    years = np.unique(year_of(encounters.time))[1:]
    years = years if table is None else np.union1d(years, table["year"])
    effort: dict[str, Any] = {"seed": settings.seed, "workers": workers, "progress": progress}
    yearly = fit_by_year(encounters, years, bootstraps=settings.bootstraps, **effort)
    regression = None
    if table is not None:
        data = PairYears.of(table, log.actors, yearly)
        regression = regress(data, sweeps=settings.sweeps, folds=settings.folds, **effort)
    return GroupStudy(
        locations=location_table(rows, encounters, log.actor_kinds, yearly, districts),
        predictions=predictions(encounters, yearly),
        pairs=table,
        pairs_built=pairs is None,
        regression=regression,
        receipt=rows.receipt,
        encounters=encounters,
        yearly=yearly,
        districts=districts,
        reporter=partial(report, track=settings.track),
        record={"settings": settings.model_dump() | own, "seed": settings.seed},
    )


def _dated_when_known(events: Events) -> Events:
    """Date a row that spans months by its last day, so that it informs no earlier projection."""
    frame = events.frame
    spans = frame["first"].dt.to_period("M") != frame["last"].dt.to_period("M")
    return replace(events, frame=frame.assign(date=frame["last"].where(spans, frame["date"])))


def _usable(events: Events, settings: GroupSettings) -> Events:
    """The events that can locate an actor."""
    if events.totals:
        return events  # ``event_log`` says why these will not do.
    frame = events.frame
    first, second = (
        (frame[side] != "") & (frame[f"{side}_kind"] != "catch_all")
        for side in ("actor1", "actor2")
    )
    reasons = {
        "no coordinates": frame[["latitude", "longitude"]].isna().any(axis=1),
        "no actor, or only catch-alls such as Civilians": ~(first | second),
    }
    if settings.vague == "set_aside":
        reasons["located only to a province or country"] = frame["precision"] > PRECISE
    events = events.without(
        {reason: mask.to_numpy() for reason, mask in reasons.items()},
        "Locations need events with coordinates and named actors. Name such columns with "
        "--column, as in --column actor1=NAME.",
    )
    alone = (events.frame["actor1"].astype(str) == events.frame["actor2"].astype(str)).sum()
    note = f"An actor is paired with itself in {counted(alone, 'event')}, taken as one-sided."
    return events.noting(note) if alone else events

"""Events, weekly totals or a ready weekly table, as the series that the network reads."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from marchland.analysis.warning.series import Weekly
from marchland.scenarios.data.history import MAX_CELLS, country_panel, read_history
from marchland.scenarios.data.receipt import listed
from marchland.scenarios.geography.names import fold, tidy
from marchland.scenarios.readers.dates import dates, window
from marchland.scenarios.readers.events import EventSettings, EventSources, read_events
from marchland.scenarios.readers.numbers import cell_ref, numbers
from marchland.scenarios.readers.table import Tabular, column, find_column, read_table
from marchland.scenarios.settings import validated
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import DAY, Calendar
from marchland.simulation.errors import MarchlandError

PLACE = ("district", "country")
WEEK = ("week", "date")
DEATHS = ("deaths", "fatalities")
RUNNING = 12  # So many equal steps make a running number.


def read_weekly(
    events: EventSources, districts: Any = None, **keys: Any
) -> tuple[Weekly, dict[str, str]]:
    """Events by their finest type and deaths, by week and country or district, with a receipt."""
    names = {}
    if districts is None:
        rows = read_events(events, **keys)
        places, panel = country_panel(rows)
        places = [name or "Unnamed country" for name in places]
    else:
        history = read_history(
            events, districts, by_type=True, **{"types": "all", **keys, "step": "week"}
        )
        rows, panel, world = history.events, history.panel, history.districts.world
        places, names = list(world.ids), dict(zip(world.ids, world.names, strict=True))
    receipt = rows.receipt
    if receipt.deaths is None:
        raise MarchlandError(
            f"Warnings forecast deaths, and {listed(rows.parts)} gives none. Name their column "
            "with --column deaths=NAME."
        )
    kinds = {key.partition(":")[2]: key for key in sorted(panel.series) if ":" in key}
    features = kinds or {"events": "events"}
    features["deaths"], shares = "deaths", panel.shares
    if shares is not None:
        shares = replace(
            shares, values={name: shares.values[key] for name, key in features.items()}
        )
    series = Weekly(
        places=tuple(places),
        features=tuple(features),
        calendar=panel.calendar,
        values=np.stack([panel.series[key].T for key in features.values()], axis=-1),
        source=rows.provider,
        level="country" if districts is None else "district",
        names=names,
        shares=shares,
        unplaced=receipt.unplaced_sentence,
    )
    return series, receipt.facts()


def read_panel(
    source: Tabular, wanted: Collection[str] = (), **keys: Any
) -> tuple[Weekly, dict[str, str]]:
    """A table with one row a place and week, whose other numeric columns are features.

    A week without a row is missing, as is an empty cell. A column that only labels its row is left
    out, unless it is ``wanted``, as by a saved model.
    """
    if extra := keys.keys() - {"since", "until", "date_order"}:
        raise MarchlandError(f"{listed(sorted(extra))} cannot be used with a panel. Leave it out.")
    settings = validated(EventSettings, keys)
    table = read_table(source, expect=(*PLACE, *WEEK, *DEATHS))
    place, week, deaths = (column(table, *names) for names in (PLACE, WEEK, DEATHS))
    days, killed = dates(week, order=settings.date_order), numbers(deaths, kind="count")
    level = "district" if find_column(table, "district") else "country"
    spellings = {cell: tidy(cell) for cell in place.unique()}
    place = place.map(spellings)
    # Punctuation tells districts' ids apart, as in 1.11 and 11.1.
    same = fold if level == "country" else str.casefold
    first = {same(name): name for name in reversed(spellings.values())}
    for cells, wrong, remedy in (
        (place, ~place.isin(first.values()), "An earlier row spells it another way. Use one."),
        (place, place == "", "Name the place."),
        (week, np.isnat(days), "Give the week's first day."),
        (week, (days - days[0]).astype(int) % 7 != 0, "Start every week on the same weekday."),
        (week, pd.MultiIndex.from_arrays([place, days]).duplicated(), "Give a place's week once."),
        (deaths, (killed < 0) | (killed % 1 > 0), "Deaths are whole and not negative."),
    ):
        for row in np.flatnonzero(wrong)[:1]:
            raise MarchlandError(f"{cell_ref(cells, row)} has {cells.iloc[row]!r}. {remedy}")
    others = table.columns.drop([place.name, week.name, deaths.name])
    numeric = [name for name in others if np.isfinite(numbers(table[name], strict=False)).any()]

    since, until = window(settings.since, settings.until)
    kept = (days >= (since or days.min())) & (days + 6 * DAY <= (until or days.max() + 6 * DAY))
    if not kept.any():
        raise MarchlandError(f"The weeks run from {days.min()} to {days.max()}. Widen the dates.")
    calendar = Calendar("week", str(days[kept].min()))
    (rows, places), weeks = pd.factorize(place[kept], sort=True), calendar.steps_of(days[kept])
    columns = {name: numbers(table[name]) for name in sorted(numeric)}
    features = {
        name: values
        for name, values in columns.items()
        if name in wanted or not _labels(values[kept], rows, days[kept])
    } | {"deaths": killed}
    shape = (len(places), int(weeks.max()) + 1, len(features))
    if np.prod(shape) > MAX_CELLS:
        raise MarchlandError(
            f"{shape[0]:,} places by {shape[1]:,} weeks by {shape[2]:,} features is over "
            f"{MAX_CELLS:,} values. Check the dates, or use fewer."
        )
    values = np.full(shape, np.nan)
    values[rows, weeks] = np.column_stack(list(features.values()))[kept]
    facts = {
        "File": f"{table.attrs['source']} (a weekly panel)",
        "Rows": f"{len(table):,} read, {kept.sum():,} within the dates",
        "Features": ", ".join(features),
        "Columns not used": ", ".join(others.drop(list(features), errors="ignore")) or "none",
        "Missing": f"{np.isnan(values).any(axis=-1).sum():,} of {shape[0] * shape[1]:,} weeks",
    }
    series = Weekly(
        places=tuple(places),
        features=tuple(features),
        calendar=calendar,
        values=values,
        level=level,
    )
    return series, facts


def _labels(values: Array, place: Array, days: Array) -> bool:
    """Whether a column is a place's code, a part of the date, or a running number.

    The network would take those for counts of events. None says anything that the row does not.
    """
    known = np.isfinite(values)
    values, place, days = values[known], place[known], days[known]
    if len(values) <= len(np.unique(place)):
        return False  # With one week a place, there is no telling.
    order = np.lexsort((days, place))
    steps = np.diff(values[order])[np.diff(place[order]) == 0]
    ends = [pd.DatetimeIndex(days + later * DAY) for later in (0, 6)]
    parts = [part for day in ends for part in (day.year, day.quarter, day.month, day.day)]
    parts += [day.isocalendar()[unit] for day in ends for unit in ("year", "week")]
    even = not steps.any() or (len(steps) >= RUNNING and np.all(steps == steps[0]))
    return bool(even and values.any()) or any(np.array_equal(values, part) for part in parts)

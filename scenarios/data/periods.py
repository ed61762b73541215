"""Counting rows by month or week, with missing values wherever no file gives coverage."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from marchland.scenarios.readers.events import Events
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import DAY, Calendar
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import Panel

SATURDAY = "1970-01-03"
MAX_CELLS = 200_000_000


def count_panel(
    events: Events,
    position: ArrayLike,
    countries: Sequence[str],
    step: Literal["month", "week"],
    by_type: bool = False,
) -> Panel:
    """``events`` and ``deaths`` from the first complete period to the last.

    Parameters
    ----------
    position
        Each row's place on the panel's second axis.
    countries
        The country of each of those places, which decides its coverage.
    by_type
        Also give a series ``events:TYPE`` for each of the finest event types.
    """
    calendar, covered = _covered(events, countries, step)
    frame, position = events.frame, np.asarray(position, dtype=np.int64)
    day = frame["date"].to_numpy().astype("datetime64[D]")
    counts = frame[["events", "deaths"]].to_numpy().T
    kind = frame["subtype"].cat.codes.to_numpy()
    if events.resolution == "week" and step == "month":
        row, day, counts = _split_weeks(day, position, kind, counts)
        position, kind = position[row], kind[row]
    period = calendar.steps_of(day)
    inside = (period >= 0) & (period < len(covered))
    cell = period * len(countries) + position

    def total(rows: Array, values: Array) -> Array:
        sums = np.bincount(cell[rows], values[rows], covered.size).reshape(covered.shape)
        return np.where(covered, sums, np.nan)

    if events.provider == "acled" and events.resolution == "month":
        # These workbooks write their zeros out, so a row that is absent is unknown.
        covered = total(inside, np.ones(len(cell))) > 0
    series = {"events": total(inside, counts[0]), "deaths": total(inside, counts[1])}
    if frame["deaths"].isna().all():
        series["deaths"][:] = np.nan
    for code in np.unique(kind[inside]) if by_type else ():
        name = frame["subtype"].cat.categories[code] or "unspecified"
        series[f"events:{name}"] = total(inside & (kind == code), counts[0])
    return Panel(calendar=calendar, series=series)


def _covered(
    events: Events, countries: Sequence[str], step: Literal["month", "week"]
) -> tuple[Calendar, Array]:
    """The panel's calendar, and which periods are complete, shape (period, place)."""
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
    return calendar.starting_at(int(periods[0])), covered


def _split_weeks(day: Array, position: Array, kind: Array, counts: Array) -> tuple[Array, ...]:
    """Share each week between its months by days, in whole events, with no event lost.

    Rounding is carried forward within a place, so small counts lean to neither month. Gives each
    piece's row, a day in its month, and its events and deaths, shape (2, pieces).
    """
    row = np.lexsort((counts[1], counts[0], kind, day, position))
    start, (known, deaths) = day[row], counts[:, row]
    events = np.nan_to_num(known)
    month = (start + 6 * DAY).astype("datetime64[M]").astype("datetime64[D]")
    later_days = np.where(month > start, (start + 7 * DAY - month).astype(int), 0)
    after = np.cumsum(events * later_days)
    before = after - events * later_days
    origin = before[np.searchsorted(position[row], position[row])]
    moved = np.round((after - origin) / 7) - np.round((before - origin) / 7)
    moved_deaths = np.where(moved > 0, np.round(deaths * moved / np.maximum(events, 1)), 0)
    pieces = np.hstack([[events - moved, deaths - moved_deaths], [moved, moved_deaths]])
    pieces[:, np.tile(np.isnan(known), 2)] = np.nan
    return np.tile(row, 2), np.concatenate([start, start + 6 * DAY]), pieces

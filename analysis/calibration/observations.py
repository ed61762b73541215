"""What a scenario is fitted to: a table of its fields, or the last part of its history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from marchland.scenarios.data.options import ChoiceNeededError
from marchland.scenarios.data.table_dates import date_column
from marchland.scenarios.geography.names import Gazetteer, fold
from marchland.scenarios.readers.dates import dates, month_text
from marchland.scenarios.readers.numbers import cell_ref, numbers
from marchland.scenarios.readers.table import Tabular, column, find_column, read_table
from marchland.scenarios.scenario import Scenario
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import DAY, Calendar
from marchland.simulation.errors import MarchlandError, suggestion, unknown
from marchland.simulation.state import Field

MAX_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class Observations:
    """Values of some fields at some steps.

    Attributes
    ----------
    values
        Shape (field, step, district), with NaN for what was not observed.
    counts
        Which fields are counts or stocks, whose noise grows with their size.
    source
        Where they come from, in words.
    ignored
        The table's columns that were not used.
    """

    fields: tuple[str, ...]
    steps: Array
    values: Array
    counts: Array
    source: str
    ignored: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _check_size(self.values.size)

    def leveled(self, values: Array) -> Array:
        """Values shaped (field, ...), with counts as square roots, which evens out their noise."""
        values = values.copy()
        values[self.counts] = np.sign(values[self.counts]) * np.sqrt(np.abs(values[self.counts]))
        return values


def rewound(scenario: Scenario, periods: int, steps: int) -> Scenario:
    """A scenario's baseline for some steps, fitted to only the first periods of its history."""
    assert scenario.history is not None
    until = str(scenario.history.panel.calendar.first_day(periods) - DAY)
    changes = {"history.until": until, "run.steps": steps, "interventions": None}
    earlier = scenario.with_settings(changes)
    if earlier.setup.calendar != scenario.history.panel.calendar.starting_at(periods - 1):
        raise MarchlandError(f"The history has no data for the period that ends on {until}.")
    if earlier.setup.world.ids != scenario.setup.world.ids:
        raise MarchlandError(
            f"Up to {until}, the history covers other districts than it does later. Give "
            "boundaries of only the area that it covers throughout."
        )
    return earlier


def history_fields(scenario: Scenario) -> list[str]:
    """The counts that the history has observed and the scenario simulates."""
    if scenario.history is None:
        return []
    series, owned = scenario.history.panel.series, _simulated(scenario)
    known = (name for name in ("events", "deaths") if name in series and name in owned)
    return [name for name in known if np.isfinite(series[name]).any()]


def from_history(
    scenario: Scenario, outcomes: Sequence[str], periods: int | None
) -> tuple[Scenario, Observations]:
    """The scenario as it stood some periods before its history ends, and what followed."""
    if scenario.history is None or not (names := history_fields(scenario)):
        raise MarchlandError(
            "calibrate: There is nothing to fit to. Name a table, as in observed = "
            '"observed.csv", or add a [history] and a rule that gives events.'
        )
    panel, names = scenario.history.panel, _chosen(outcomes, names)
    periods = periods or min(scenario.settings.run.steps, max(len(panel) // 3, 1))
    if (kept := len(panel) - periods) < 1:
        raise MarchlandError(
            f"calibrate.periods: The history has only {len(panel)}. Ask for fewer."
        )
    values = np.array([panel.series[name][kept:] for name in names])
    span = f"the history of {panel.calendar.label(kept)} to {panel.future.label(0)}"
    if np.isnan(values).all(axis=(1, 2)).any():
        raise MarchlandError(f"calibrate: {span} lacks one of {names}. Name the other in outcomes.")
    steps, counts = np.arange(1, periods + 1), np.full(len(names), True)
    return rewound(scenario, kept, periods), Observations(tuple(names), steps, values, counts, span)


def from_table(scenario: Scenario, outcomes: Sequence[str], source: Tabular) -> Observations:
    """A table with a row a district and step. Without steps or dates, it is of the last step."""
    setup, fields, last = scenario.setup, _simulated(scenario), scenario.settings.run.steps
    table = read_table(source, expect=["district", *fields])
    labels = column(table, "district", "id", "name")
    headings = {name: found for name in fields if (found := find_column(table, name))}
    when = find_column(table, "step") or date_column(table.drop(columns=[*headings.values()]))
    columns = {name: _values(table[heading], fields[name]) for name, heading in headings.items()}
    names = [name for name in columns if np.isfinite(columns[name]).any()]
    if not names:
        raise MarchlandError(
            f"{table.attrs['source']} has no outcome to fit to. Name a column after a field that "
            f"the scenario simulates. {suggestion('', fields)}"
        )
    names = _chosen(outcomes, names)
    districts = np.array(Gazetteer(setup.world).find_all(labels))
    at = _steps(table, when, setup.calendar, last) if when else np.full(len(table), last)
    for row in np.flatnonzero(pd.MultiIndex.from_arrays([at, districts]).duplicated())[:1]:
        raise MarchlandError(
            f"{cell_ref(labels, row)}: {labels.iloc[row]!r} has a second row for "
            f"{setup.calendar.label(at[row])}. Keep one row for each district and step."
        )
    steps, rows = np.unique(at, return_inverse=True)
    _check_size(len(names) * len(steps) * len(setup.world))
    values = np.full((len(names), len(steps), len(setup.world)), np.nan)
    values[:, rows, districts] = [columns[name] for name in names]
    counts = np.array([fields[name].count or fields[name].stock for name in names])
    used = {labels.name, when, _year_beside(table, when), *(headings[name] for name in names)}
    ignored = tuple(name for name in table.columns if name not in used)
    return Observations(tuple(names), steps, values, counts, table.attrs["source"], ignored)


def _simulated(scenario: Scenario) -> Mapping[str, Field]:
    written = (field for rule in scenario.setup.rules.values() for field in rule.writes)
    return {name: field for field in written for name in field.names}


def _chosen(asked: Sequence[str], available: list[str]) -> list[str]:
    if strange := set(asked) - set(available):
        raise MarchlandError(f"calibrate.outcomes: {unknown('outcome', min(strange), available)}")
    return list(dict.fromkeys(asked)) or available


def _values(cells: pd.Series, field: Field) -> Array:
    values, (low, high) = numbers(cells, kind="count" if field.count else None), field.limits
    for row in np.flatnonzero((values < low) | (values > high))[:1]:
        raise MarchlandError(
            f"{cell_ref(cells, row)}: {values[row]:g} is outside {low:g} to {high:g}. "
            "Rescale the column to that range, or leave the cell empty if it is unknown."
        )
    return values


def _year_beside(table: pd.DataFrame, when: str | None) -> str | None:
    return find_column(table, "year") if when and "month" in fold(when) else None


def _days(table: pd.DataFrame, when: str) -> Array:
    cells, year = table[when], _year_beside(table, when)
    if fold(when) == "year":
        raise MarchlandError(f"{cell_ref(cells, 0)}: A year is no step. Add a month or a date.")
    try:
        return dates(month_text(cells, table[year]) if year else cells)
    except ChoiceNeededError as error:
        source = table.attrs["source"]
        raise MarchlandError(f"{source}: {error.question} Write YYYY-MM-DD.") from None


def _steps(table: pd.DataFrame, when: str, calendar: Calendar, last: int) -> Array:
    cells = table[when]
    if not calendar.dated or fold(when) == "step":
        steps = numbers(cells, kind="count")
    else:
        days = _days(table, when)
        steps = np.where(np.isnat(days), np.nan, calendar.steps_of(days))
    for row in np.flatnonzero(~np.isin(steps, np.arange(last + 1)))[:1]:
        raise MarchlandError(
            f"{cell_ref(cells, row)}: {cells.iloc[row]!r} is not a step of the run, which goes "
            f"from {calendar.label(0)} to {calendar.label(last)}. Correct it, or raise run.steps."
        )
    return steps.astype(int)


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise MarchlandError(
            f"calibrate: Districts, observed steps and outcomes make {cells:,} values, over the "
            f"limit of {MAX_CELLS:,}. Use fewer periods or outcomes."
        )

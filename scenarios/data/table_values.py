"""A table joined to districts, and its columns as arrays."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from marchland.scenarios.data.options import ChoiceNeededError
from marchland.scenarios.data.receipt import SetAside, counted, describe, listed, stated
from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.labels import per_label
from marchland.scenarios.readers.numbers import numbers
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import DAY, Calendar
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.panel import Panel
from marchland.simulation.rule import Rule, field_names
from marchland.simulation.world import World

#: Words in the folded names of columns of money.
MONEY = "amount|usd|commitment|disbursement|spending|budget|price|cost|value"
#: A price lapses after so many days, or so many of its table's usual intervals if that is longer.
PRICE_DAYS, PRICE_INTERVALS = 186, 3
_CONVERTED = "usd|dollar|eur"
_TOTALS = "totals?|all(ages|sectors)?|both(sexes)?|intersectoral"


def is_total(labels: pd.Series, of_money: bool) -> Array:
    """Which labels, as of sex, age or sector, stand for all the others together.

    Money for "all" may be one more project, so there only the word "total" tells.
    """
    words = "totals?" if of_money else _TOTALS
    return per_label(lambda label: bool(re.fullmatch(words, fold(label))), labels, dtype=bool)


def beside_totals(rows: pd.DataFrame, total: Array, *also: str) -> Array:
    """Which rows are parts of a total that is given for the same district, date and ``also``."""
    if not total.any():
        return total
    keys = [rows[key].to_numpy() for key in ("position", "first", *also) if key in rows]
    return pd.Series(total).groupby(keys).transform("any").to_numpy() & ~total


def check_one_kind(source: str, labels: pd.Series, what: str) -> None:
    """Refuse figures of several commodities, units or currencies, and ask for one."""
    kinds = labels[labels != ""].value_counts().index.tolist()
    if len(set(map(fold, kinds))) > 1:
        raise ChoiceNeededError(
            f"{source} gives {what} for more than one {labels.name}: "
            f"{listed(list(map(repr, kinds)), 30)}. Which one? Choose it in the table's section, "
            f'as in where = {{ "{labels.name}" = "{kinds[0]}" }} (for inspect, --where).',
            f"Which {labels.name} of {source} should be used?",
            f"where.{labels.name}",
            kinds,
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Table:
    """Numbers by district, fixed or dated.

    Parameters
    ----------
    rows
        Each row's ``position`` on the district axis, its ``sector``, if dated its ``first`` and
        ``last`` day, and any ``currency``. The index holds row numbers.
    cells
        The columns, as numbers or as text that is read when first used.
    flow
        Whether rows are amounts that add up, rather than levels that hold until replaced.
    doubtful
        Rows that found no district, each with the position of one that it may mean. Its flow is
        then unknown, and not zero.
    averaged
        Whether rows of one district and date are samples of a level, as markets' prices are.
        Such a level lapses if the table goes on without it, as when a market closes.
    at_start
        Flows that fall on a row's first day, rather than being spread over its days.
    fill
        The value of districts that have none, and of a flow's blank rows.
    """

    source: str
    world: World = field(repr=False)
    rows: pd.DataFrame = field(repr=False)
    cells: Mapping[str, pd.Series] = field(repr=False)
    flow: bool = False
    doubtful: pd.DataFrame | None = field(default=None, repr=False)
    averaged: bool = False
    at_start: tuple[str, ...] = ()
    fill: float | None = None
    set_aside: SetAside = field(default_factory=dict, repr=False)
    notes: tuple[str, ...] = ()

    @property
    def dated(self) -> bool:
        """Whether the rows have dates."""
        return "first" in self.rows

    @cached_property
    def sectors(self) -> tuple[str, ...]:
        """The sectors, in alphabetical order."""
        return tuple(sorted({*self.rows["sector"].unique()} - {""}))

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that hold numbers, and then each of them by sector, as ``amount:Health``."""
        return tuple(self._parts)

    @cached_property
    def _parts(self) -> dict[str, tuple[str, str]]:
        """The file's column and the sector behind each of :attr:`columns`."""
        whole = {name: (name, "") for name in self.cells}
        return whole | {f"{n}:{each}": (n, each) for n in self.cells for each in self.sectors}

    def values(
        self, column: str, *, before: np.datetime64 | None = None, complete: bool = True
    ) -> Array:
        """One value a district: the latest of a level, or the total of a flow.

        Parameters
        ----------
        before
            Use only what happened before this day.
        complete
            Whether a district with no value is an error, rather than NaN.
        """
        rows = self.rows_of(column)
        if self.dated:
            end = self._days(pd.concat([self.rows, self.doubtful]), "last").max() + DAY
            edges = [np.datetime64("1800-01-01"), end if before is None else before]
            values = self._between(rows, np.array(edges, dtype="datetime64[D]"))[0]
            if self.flow and edges[1] <= (start := self._days(self.rows, "first").min()):
                if complete and self.fill is None:
                    raise MarchlandError(
                        f"{self.source} begins on {start}, so it gives no {column} before "
                        f"{edges[1]}. Add earlier rows, or set fill in the table's section."
                    )
                values[:] = np.nan
        else:
            values = np.bincount(rows["position"], rows["value"], len(self.world)).astype(float)
            if not self.flow:
                values[~np.isin(np.arange(len(values)), rows["position"])] = np.nan
        values = self._filled(values)
        if complete and np.isnan(values).any():
            raise self._incomplete(column, rows, np.flatnonzero(np.isnan(values)))
        return values

    def series(self, column: str, calendar: Calendar, periods: int) -> Array:
        """A column in the calendar's first ``periods`` steps, shape (period, district).

        A level is NaN before a district's first row. A flow is shared among periods by days, and
        is NaN in periods outside the table's dates.
        """
        if not self.dated:
            return np.tile(self.values(column), (periods, 1))
        edges = calendar.first_day(np.arange(periods + 1))
        values = self._between(self.rows_of(column), edges)
        if self.flow:
            first, last = self._days(self.rows, "first").min(), self._days(self.rows, "last").max()
            values[(edges[1:] <= first) | (edges[:-1] > last)] = np.nan
        return self._filled(values)

    def facts(self) -> dict[str, str]:
        """What was understood, in words."""
        rows = self.rows
        dates = (
            f", {rows['first'].min():%Y-%m-%d} to {rows['last'].max():%Y-%m-%d}"
            if self.dated
            else ""
        )
        facts = {
            "Table": f"{self.source} ({'amounts that add up' if self.flow else 'levels'}{dates})",
            "Joined": f"{counted(rows.index.nunique(), 'row')} in "
            f"{rows['position'].nunique():,} of {len(self.world):,} districts",
            **describe(self.set_aside),
            "Columns": listed(list(self.cells), 20),
            "Sectors": listed(self.sectors, 20),
            "Table notes": " ".join(self.notes),
        }
        return stated(facts)

    def rows_of(self, column: str) -> pd.DataFrame:
        """The rows of a column, with their ``value``, in an order that ignores the file's."""
        parts = self._parts
        found = parts.get(column) or {fold(name): parts[name] for name in parts}.get(fold(column))
        if found is None:
            problem = unknown(f"column of numbers in {self.source}:", column, parts)
            raise MarchlandError(" ".join([str(problem), *self.notes]))
        name, sector = found
        cells = self.cells[name]
        rows = self.rows.assign(value=cells.to_numpy() if cells.dtype == float else numbers(cells))
        if self.doubtful is not None:
            rows = pd.concat([rows, self.doubtful])
        if name in self.at_start:
            rows["last"] = rows["first"]
        money = bool(re.search(MONEY, fold(name)))
        if sector:
            rows = rows[rows["sector"] == sector]
        else:
            rows = rows[~beside_totals(rows, is_total(rows["sector"], money))]
        if money and "currency" in rows and not re.search(_CONVERTED, fold(name)):
            check_one_kind(self.source, rows["currency"][rows["value"].notna()], name)
        if self.flow and self.fill is not None:  # The district's other rows still count.
            rows = rows.fillna({"value": self.fill})
        if self.averaged:
            keys = [rows[key] for key in ("position", "first", "sector") if key in rows]
            rows = rows.assign(value=rows["value"].groupby(keys).transform("mean"))
            rows = rows[~pd.concat(keys, axis=1).duplicated()]
        return rows.sort_values([key for key in ("first", "last", "value") if key in rows])

    def _between(self, rows: pd.DataFrame, edges: Array) -> Array:
        """The values in the periods between rising days, shape (edges - 1, district)."""
        size, periods = len(self.world), len(edges) - 1
        if not self.flow:
            known = rows.dropna(subset="value")
            period = np.searchsorted(edges, self._days(known, "first"), side="right") - 1
            known = known.assign(period=period.clip(0))[period < periods]
            latest = known.drop_duplicates(["period", "position"], keep="last")
            values, days = np.full((2, periods, size), np.nan)
            values[latest["period"], latest["position"]] = latest["value"]
            days[latest["period"], latest["position"]] = self._days(latest, "last").astype(int)
            values, days = (pd.DataFrame(each).ffill().to_numpy() for each in (values, days))
            return np.where(self._lapsed(days, known), np.nan, values)
        first, after = self._days(rows, "first"), self._days(rows, "last") + DAY
        start = (np.searchsorted(edges, first, side="right") - 1).clip(0)
        count = (np.searchsorted(edges, after).clip(max=periods) - start).clip(0)
        row = np.repeat(np.arange(len(rows)), count)
        period = start[row] + np.arange(len(row)) - (np.cumsum(count) - count)[row]
        days = np.minimum(after[row], edges[period + 1]) - np.maximum(first[row], edges[period])
        shares = rows["value"].to_numpy()[row] * (days / (after - first)[row])
        cell = period * size + rows["position"].to_numpy()[row]
        return np.bincount(cell, shares, periods * size).astype(float).reshape(periods, size)

    def _lapsed(self, days: Array, rows: pd.DataFrame) -> Array:
        """Which prices are long out of date beside the newest, given the day of each in force."""
        intervals = np.diff(np.unique(self._days(rows, "first"))).astype(int)
        if not (self.averaged and len(intervals)):
            return np.zeros(days.shape, dtype=bool)
        newest = np.fmax.reduce(days, axis=1, keepdims=True)
        return newest - days > max(PRICE_DAYS, PRICE_INTERVALS * np.median(intervals))

    @staticmethod
    def _days(rows: pd.DataFrame, name: str) -> Array:
        return rows[name].to_numpy().astype("datetime64[D]")

    def _filled(self, values: Array) -> Array:
        return values if self.fill is None else np.where(np.isnan(values), self.fill, values)

    def _incomplete(self, column: str, rows: pd.DataFrame, missing: Array) -> MarchlandError:
        rows = rows.sort_values("value", kind="stable")  # A blank row comes last, and is named.
        row = dict(zip(rows["position"], rows.index, strict=True))
        places = [
            f"{self.world.names[at]!r} (id {self.world.ids[at]}, "
            + (f"row {row[at]})" if at in row else "no row)")
            for at in missing
        ]
        return MarchlandError(
            f"{self.source} gives no {column} for {counted(len(missing), 'district')}: "
            f"{listed(places)}. Add the values, or set fill in the table's section. "
            f"{' '.join(self.notes)}".strip()
        )


def table_series(
    tables: Mapping[str, Table], rules: Iterable[Rule], panel: Panel
) -> dict[str, Array]:
    """The history of each column that these rules read or own, shape (period, district)."""
    wanted = {name for rule in rules for name in (*rule.reads, *field_names([rule]))}
    return {
        name: table.series(name, panel.calendar, len(panel))
        for name, table in _sources(tables, wanted - panel.series.keys())
    }


def table_inputs(
    tables: Mapping[str, Table],
    rules: Mapping[str, Rule],
    mentioned: set[str],
    calendar: Calendar,
    steps: int,
) -> dict[str, Array]:
    """Each column that a rule reads or the scenario mentions, unless a rule owns that name."""
    wanted = mentioned | {name for rule in rules.values() for name in rule.reads}
    inputs = {}
    for name, table in _sources(tables, wanted - field_names(rules.values())):
        inputs[name] = (
            table.series(name, calendar, steps + 1) if table.dated else table.values(name)
        )
        for *step, district in np.argwhere(np.isnan(inputs[name]))[:1]:
            when = f" in {calendar.label(step[0])}" if step else ""
            raise MarchlandError(
                f"{table.source} has no {name!r} for {table.world.names[district]}{when}. "
                "Extend the table, or shorten the run."
            )
    return inputs


def _sources(tables: Mapping[str, Table], names: set[str]) -> Iterator[tuple[str, Table]]:
    for name in sorted(names):
        holders = [key for key, table in tables.items() if name in table.columns]
        if len(holders) > 1:
            raise MarchlandError(
                f"The tables {holders[0]!r} and {holders[1]!r} both have {name!r}. Rename one."
            )
        yield from ((name, tables[key]) for key in holders)

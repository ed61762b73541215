"""District tables: population, prices and other attributes, fixed or dated, and aid."""

import re
from collections.abc import Mapping
from typing import Literal, Unpack

import numpy as np
import pandas as pd

from marchland.scenarios.data.joining import KEYS, Join, join, near_misses
from marchland.scenarios.data.options import ChoiceNeededError, PlacementOptions
from marchland.scenarios.data.receipt import counted, listed
from marchland.scenarios.data.table_dates import spans
from marchland.scenarios.data.table_values import (
    MONEY,
    Table,
    beside_totals,
    check_one_kind,
    is_total,
)
from marchland.scenarios.geography import spatial
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.geography.names import NOT_FOUND, fold, tidy, whole
from marchland.scenarios.geography.placement import UNMATCHED, VAGUE, PlacementSettings
from marchland.scenarios.readers import aiddata
from marchland.scenarios.readers.columns import ALIASES
from marchland.scenarios.readers.dates import DateOrder
from marchland.scenarios.readers.labels import one_spelling, per_label
from marchland.scenarios.readers.numbers import all_fit, numbers
from marchland.scenarios.readers.table import Tabular, Wanted, column, find_column, read_tables
from marchland.scenarios.settings import InputFile, validated
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError, unknown

_PEOPLE = r"pop|people|inhabitants|^ttl\d*$"
_NUMBER = r"[^A-Za-z0-9]*\d[^A-Za-z]*([eE][-+]?\d+)?"
_DATE = r"\d{4}-\d\d(-\d\d.*)?|\d\d?[-/.]\d\d?[-/.]\d{4}.*"
_WITH_UNIT = r"[-+]?\d[\d.,]* [A-Za-z]{1,4}"
_AMOUNTS = r"\w*(amount|usd|commitment|disbursement|spending|budget|projects)\w*|aid"
#: Columns that say what a price, or a column called value, is a measure of.
_MEASURES = "commodity|cmname|product|item|indicator|variable|unit|umname|pricetype|ptname"


class TableOptions(PlacementOptions, total=False):
    """The keys of a scenario's ``[tables.NAME]``."""

    sheet: str | None
    id: str | None
    province: str | None
    date: str | None
    date_order: DateOrder | None
    where: Mapping[str, str]
    sector: str | None
    kind: Literal["level", "flow"] | None
    fill: float | None


class TableSettings(PlacementSettings):
    """Numbers by district, such as population or aid."""

    file: InputFile | None = None
    """A table with a row for each district, or district and date; or an AidData release."""
    sheet: str | None = None
    """The sheet to read. By default, one that finds most districts."""
    id: str | None = None
    """The column of districts' ids or names. By default, the one that finds most districts."""
    province: str | None = None
    """The column of provinces, which tells districts of one name apart."""
    date: str | None = None
    """The column of days, months, quarters or years. By default found by name; ``""`` for none."""
    date_order: DateOrder | None = None
    """How to read ``05/03/2024`` where no date in the file settles it."""
    where: dict[str, str] = {}  # noqa: RUF012
    """Keep only the rows with these values, as in ``{ commodity = "Maize", currency = "USD" }``."""
    sector: str | None = None
    """The column that splits each amount into further columns, named as ``amount:Health``."""
    kind: Literal["level", "flow"] | None = None
    """A level holds until the district's next row. A flow is summed, and is zero without a row.

    By default, dated tables with sectors or with amounts of money are flows, and prices levels.
    """
    fill: float | None = None
    """The value for districts that have none. Without it, using such a column is an error."""

    def load(self, districts: Districts, frame: Tabular | None = None) -> Table:
        """Read the table and join it to the districts. A data frame may stand in for ``file``."""
        source = self.file if frame is None else frame
        if source is None:
            raise MarchlandError("A table needs the key file.")
        expect = [*KEYS, *filter(None, (self.id, self.date, districts.columns.get("id")))]
        tables = read_tables(source, Wanted({*map(fold, expect), "projectid"}))
        if (release := aiddata.find_release(tables)) is not None and self.id is None:
            return self._aid(release, districts)
        sheets = {table.attrs["part"]: table for table in tables}
        if self.sheet and self.sheet not in sheets:
            raise unknown("sheet", self.sheet, sheets)
        tables = [sheets[self.sheet]] if self.sheet else tables
        named = list(filter(None, (self.id, self.province, self.date, self.sector, *self.where)))
        tables = [t for t in tables if all(find_column(t, name) for name in named)] or tables[:1]
        joins = [
            (table, join(table, districts, self.id, self.province, self.match))
            for table in map(self._selected, tables)
        ]
        return self._joined(*_best_sheet(joins), districts)

    def _selected(self, table: pd.DataFrame) -> pd.DataFrame:
        for name, value in self.where.items():
            cells = column(table, name)
            chosen = per_label(lambda cell: fold(whole(cell)), cells) == fold(whole(value))
            if not chosen.any():
                raise unknown(f"{cells.name} in {table.attrs['source']}:", value, cells.unique())
            table = table[chosen]
        return table

    def _joined(self, table: pd.DataFrame, joined: Join, districts: Districts) -> Table:
        source, figures = table.attrs["source"], _figures(table.drop(columns=joined.key))
        prices = any("price" in fold(name) for name in figures)
        position = self._markets(table, joined.position, districts) if prices else joined.position
        found, missed = position != NOT_FOUND, ", ".join(joined.missed)
        note = f"No district found for {missed}. Pair names and ids with the key match."
        if not found.any():
            raise MarchlandError(
                f"{source}, column {joined.key!r} names none of the districts, whose ids "
                f"are like {districts.world.ids[0]!r}. Name the right column with id. {note}"
            )
        aside, whole_table, table = {UNMATCHED: table.index[~found]}, table, table[found]
        rows, used, sector = self._rows(table, position[found])
        others = table.drop(columns=[name for name in (joined.key, sector, *used) if name])
        money = any(re.fullmatch(_AMOUNTS, fold(name)) for name in figures if name in others)
        flow = self.kind == "flow" if self.kind else not prices and bool(sector or (used and money))
        doubtful = self._doubtful(whole_table, rows, joined, districts) if flow and missed else None
        for reason, unwanted in _unwanted(others, rows, money, flow).items():
            aside[reason] = table.index[unwanted]
            others, rows = (each.drop(aside[reason], errors="ignore") for each in (others, rows))
        cells = {name: others[name] for name in figures if name in others}
        cells = {name: each for name, each in cells.items() if not (used and all_fit(each, _DATE))}
        cells |= _total_population(cells)
        if prices or find_column(others, "value"):
            for name in (name for name in others if re.fullmatch(_MEASURES, fold(name))):
                check_one_kind(source, others[name], "figures")
        if used and not (flow or self.date) and rows["first"].nunique() == 1:
            rows = rows.drop(columns=["first", "last"])  # The date of one census is only a label.
        if not (flow or prices):
            _check_repeats(others, rows, districts)
        if currency := find_column(others, "currency", "cur_name"):
            rows["currency"] = others[currency]
        return Table(
            source=source,
            world=districts.world,
            rows=rows,
            cells=cells,
            flow=flow,
            doubtful=doubtful,
            averaged=prices and not flow,
            fill=self.fill,
            set_aside={why: {source: at.to_numpy()} for why, at in aside.items() if len(at)},
            notes=(*[note] * bool(missed), *_unit_notes(others)),
        )

    def _rows(
        self, table: pd.DataFrame, position: Array
    ) -> tuple[pd.DataFrame, list[str], str | None]:
        """Each row's days, position and sector; the columns of dates; and that of sectors."""
        rows, used = spans(table, self.date, self.date_order)
        sector = column(table, self.sector).name if self.sector else find_column(table, "sector")
        sectors = np.asarray(one_spelling(table[sector].map(tidy))) if sector else ""
        return rows.assign(position=position, sector=sectors), used, sector

    def _doubtful(
        self, table: pd.DataFrame, rows: pd.DataFrame, joined: Join, districts: Districts
    ) -> pd.DataFrame | None:
        """Lost rows, as those of districts with like names and no row of that date and sector."""
        lost = joined.lost.drop(rows.index, errors="ignore")  # Coordinates may have placed some.
        alike = near_misses(lost, districts.world, set(rows["position"]))
        if alike.empty:
            return None
        position = pd.concat([rows["position"], alike])
        # Read together, so that the order of dates and the sectors' spellings are the same.
        both = self._rows(table.loc[position.index], position.to_numpy())[0]
        return both[len(rows) :][~both.duplicated().to_numpy()[len(rows) :]]

    def _markets(self, table: pd.DataFrame, position: Array, districts: Districts) -> Array:
        """Place by its coordinates each market whose district's name is not on the map."""
        axes = [find_column(table, *ALIASES[axis]) for axis in ("latitude", "longitude")]
        if not all(axes) or districts.world.centers is None:
            return position
        latitude, longitude = (numbers(table[axis], kind="degrees") for axis in axes)
        located = spatial.locate(districts, latitude, longitude, self.reach_km(districts))
        return np.where(position == NOT_FOUND, located, position)

    def _aid(self, release: pd.DataFrame, districts: Districts) -> Table:
        rows, name = aiddata.aid_rows(release, self.date_order), release.attrs["source"]
        if districts.world.centers is None:
            raise MarchlandError(f"{name} gives coordinates, so it needs districts from a map.")
        latitude, longitude = rows["latitude"].to_numpy(), rows["longitude"].to_numpy()
        reach = self.reach_km(districts)
        position = spatial.locate(districts, latitude, longitude, reach)
        reasons = {
            VAGUE: self.too_vague(rows["precision"], districts),
            "no coordinates": np.isnan(latitude + longitude),
            f"over {reach:g} km from any district": position == NOT_FOUND,
            "no dates": rows["first"].isna(),
        }
        reason = np.select(list(reasons.values()), list(reasons), "")
        aside = {
            why: {name: rows.index[reason == why].to_numpy()} for why in reasons if why in reason
        }
        rows = rows.assign(position=position)[reason == ""]
        if rows.empty:
            raise MarchlandError(f"No project in {name} has a district. Is it another country's?")
        amounts = [amount for amount in aiddata.AMOUNTS if amount in rows]
        notes = [
            "A project's money is split evenly over its places, sectors and days, by assumption."
        ]
        notes += [
            f"The {amount} of {counted(rows[amount].isna().sum(), 'row')} are unknown and left out."
            for amount in amounts
            if rows[amount].isna().any()
        ]
        sectors = rows["sector"].str.split("|")
        shares = rows[amounts].fillna(0).assign(projects=1.0).div(sectors.str.len(), axis=0)
        rows = rows.assign(sector=sectors, **shares).explode("sector")
        return Table(
            source=name,
            world=districts.world,
            rows=rows[["position", "first", "last"]].assign(sector=rows["sector"].str.strip()),
            cells={amount: rows[amount] for amount in shares},
            flow=True,
            at_start=("projects",),
            fill=self.fill,
            set_aside=aside,
            notes=(*notes, f"Credit: {aiddata.CREDIT}."),
        )


def _figures(table: pd.DataFrame) -> list[str]:
    return [name for name in table if table[name].str.fullmatch(_NUMBER).any()]


def _unit_notes(table: pd.DataFrame) -> list[str]:
    return [
        f"Column {name!r} has units in its cells, as in {table[name].max()!r}, so it is not read. "
        "Leave only the numbers."
        for name in table
        if all_fit(table[name], _WITH_UNIT) and not re.fullmatch(_MEASURES, fold(name))
    ]


def _best_sheet(joins: list[tuple[pd.DataFrame, Join]]) -> tuple[pd.DataFrame, Join]:
    """Of the sheets that find most districts, one of people or money, with fewest rows to each."""
    if len(joins) == 1:
        return joins[0]
    found = [joined.position[joined.position != NOT_FOUND] for _, joined in joins]
    reached = [len(np.unique(each)) for each in found]

    def merit(at: int) -> tuple[bool, bool, bool, bool, int]:
        figures = _figures(joins[at][0].drop(columns=joins[at][1].key))
        usual = any(re.search(f"{_PEOPLE}|{MONEY}", fold(name)) for name in figures)
        most, once_each = reached[at] >= 0.8 * max(reached), len(found[at]) == reached[at]
        return most, usual, bool(figures), once_each, reached[at]

    return joins[max(range(len(joins)), key=merit)]


def _unwanted(table: pd.DataFrame, rows: pd.DataFrame, money: bool, flow: bool) -> dict[str, Array]:
    """The rows that would be counted twice, such as women beside everyone, or were not observed."""
    totals = [is_total(table[name], money) for name in table]
    if level := find_column(table, "admin_level"):
        levels = pd.Series(numbers(table[level], strict=False), table.index)
        totals.append((levels == levels.groupby(rows["position"]).transform("min")).to_numpy())
    parts = np.zeros(len(table), dtype=bool)
    for total in totals:
        beside = beside_totals(rows[~parts], total[~parts], "sector")
        # Where a district lacks its total, one part must not pass for its level.
        parts[~parts] = beside if flow or not beside.any() else ~total[~parts]
    unwanted = {"only part of a total": parts}
    if flag := find_column(table, "priceflag"):
        unwanted["a forecast, not an observed price"] = (table[flag] == "forecast").to_numpy()
    return unwanted


def _total_population(cells: dict[str, pd.Series]) -> dict[str, pd.Series]:
    """OCHA's population statistics call their total ``T_TL``."""
    folded = {fold(name): name for name in cells}
    totals = [name for key, name in folded.items() if re.fullmatch(r"ttl(\d{4})?", key)]
    return (
        {"population": cells[totals[0]]} if len(totals) == 1 and "population" not in folded else {}
    )


def _check_repeats(table: pd.DataFrame, rows: pd.DataFrame, districts: Districts) -> None:
    """Refuse two levels for one district and date, and say what tells them apart."""
    keys = rows.drop(columns=["last"], errors="ignore")
    if not (repeated := keys.duplicated()).any():
        return
    again = keys[repeated].iloc[0]
    alike = table[(keys == again).all(axis=1)]
    differing = [name for name in alike if alike[name].nunique() > 1]
    raise MarchlandError(
        f"{table.attrs['source']}, rows {listed(list(map(str, alike.index)))} are all of district "
        f"{districts.world.ids[again['position']]!r}{' at one date' if 'first' in keys else ''}, "
        f"and differ in {listed(differing) or 'nothing'}. Choose rows with where = "
        '{ COLUMN = "VALUE" }, or name a column of dates with date. Only if the rows are separate '
        'amounts, add them up with kind = "flow".'
    )


def read_population(
    source: Tabular,
    districts: Districts,
    name: str | None = None,
    before: np.datetime64 | None = None,
) -> Array:
    """People by district, and NaN where the table gives none.

    Parameters
    ----------
    name
        The column. By default ``population``, or else the only one whose name is like that.
    before
        In a dated table, use the latest figures before this day.
    """
    try:
        table = read_district_table(source, districts)
    except ChoiceNeededError as error:
        if error.key != "date_order":
            raise
        raise MarchlandError(
            f"{error.question} Write the population table's dates as YYYY-MM-DD."
        ) from None
    alike = [each for each in table.cells if re.search(_PEOPLE, fold(each))]
    if name is None and len(alike) != 1 and "population" not in map(fold, alike):
        question = f"Which column of {table.source} holds the population?"
        choices = alike or list(table.cells)
        remedy = (
            f"Name one with --population-column (in a scenario, column): {listed(choices, 20)}."
        )
        raise ChoiceNeededError(f"{question} {remedy}", question, "population_column", choices)
    name = name or (alike[0] if len(alike) == 1 else "population")
    people = table.values(name, before=before, complete=False)
    if (people < 0).any():
        district = districts.world.names[int((people < 0).argmax())]
        raise MarchlandError(f"{table.source}: the {name} of {district!r} is negative. Correct it.")
    return people


def read_district_table(
    source: Tabular, districts: Districts, **options: Unpack[TableOptions]
) -> Table:
    """Join a table of numbers, such as population, prices or aid, to districts.

    Parameters
    ----------
    source
        A path or a data frame.
    districts
        The result of :func:`read_districts`.
    **options
        The keys of a scenario's ``[tables.NAME]``, such as ``id``, ``date`` or ``where``.

    Returns
    -------
    Table
        Its ``values(column)`` has one number a district, and ``series`` one a period too.

    Examples
    --------
    >>> districts = marchland.read_districts("districts.geojson")
    >>> marchland.read_district_table("population.csv", districts).values("population").shape
    (120,)
    """
    return validated(TableSettings, options).load(districts, source)

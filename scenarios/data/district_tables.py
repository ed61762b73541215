"""District tables: population and other attributes, fixed or dated, and aid."""

import re
from typing import Any, Literal

import numpy as np
import pandas as pd

from marchland.scenarios.data.coverage import month_end
from marchland.scenarios.data.joining import KEYS, join
from marchland.scenarios.data.receipt import counted, listed
from marchland.scenarios.data.table_values import Table
from marchland.scenarios.geography import spatial
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.geography.names import NOT_FOUND, fold, tidy
from marchland.scenarios.geography.placement import UNMATCHED, VAGUE, PlacementSettings
from marchland.scenarios.readers import aiddata
from marchland.scenarios.readers.dates import DateOrder, dates, month_text
from marchland.scenarios.readers.header import Wanted
from marchland.scenarios.readers.labels import one_spelling
from marchland.scenarios.readers.numbers import place_of
from marchland.scenarios.readers.table import column, find_column, read_table, read_tables
from marchland.scenarios.settings import InputFile, validated
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import DAY, YEAR
from marchland.simulation.errors import MarchlandError

_DATES = (r"(.*[\W_])?date", r"(.*[\W_])?month", "week", "period", "year")
_NUMBER = r"[^A-Za-z0-9]*\d[^A-Za-z]*([eE][-+]?\d+)?"
_AMOUNTS = r"\w*(amount|usd|commitment|disbursement|spending|budget|projects)\w*|aid"


class TableSettings(PlacementSettings):
    """Numbers by district, such as population or aid."""

    file: InputFile | None = None
    """A table with a row for each district, or district and date; or an AidData release."""
    sheet: str | None = None
    """The sheet to read."""
    id: str | None = None
    """The column of districts' ids or names. By default, the one that finds most districts."""
    province: str | None = None
    """The column of provinces, which tells districts of one name apart."""
    date: str | None = None
    """The column of days, months or years. Found by its name if left out; ``""`` for none."""
    date_order: DateOrder | None = None
    """How to read ``05/03/2024`` where no date in the file settles it."""
    sector: str | None = None
    """The column that splits each amount into further columns, named as ``amount:Health``."""
    kind: Literal["level", "flow"] | None = None
    """A level holds until the district's next row. A flow is summed, and is zero without a row.

    By default, dated tables with sectors or with amounts of money are flows.
    """
    fill: float | None = None
    """The value for districts that have none. Without it, using such a column is an error."""

    def load(self, districts: Districts, frame: pd.DataFrame | None = None) -> Table:
        """Read the table and join it to the districts. A data frame may stand in for ``file``."""
        source = self.file if frame is None else frame
        if source is None:
            raise MarchlandError("A table needs the key file.")
        expect = [*KEYS, *filter(None, (self.id, self.date, districts.columns.get("id")))]
        tables = read_tables(source, Wanted({*map(fold, expect), "projectid"}))
        if (release := aiddata.find_release(tables)) is not None and self.id is None:
            return self._aid(release, districts)
        table = tables[0]
        if len(tables) > 1 or self.sheet:
            table = read_table(source, sheet=self.sheet, expect=expect)
        return self._joined(table, districts)

    def _joined(self, table: pd.DataFrame, districts: Districts) -> Table:
        joined = join(table, districts, self.id, self.province, self.match)
        position, key, missed = joined.position, joined.key, ", ".join(joined.missed)
        note = f"No district found for {missed}. Pair names and ids with the key match."
        found = position != NOT_FOUND
        if not found.any():
            raise MarchlandError(
                f"{table.attrs['source']}, column {key!r} names none of the districts, whose ids "
                f"are like {districts.world.ids[0]!r}. Name the right column with id. {note}"
            )
        aside = {UNMATCHED: {table.attrs["source"]: table.index[~found].to_numpy()}}
        table = table[found]
        rows, used = self._dated(table)
        rows["position"] = position[found]
        sector = column(table, self.sector).name if self.sector else find_column(table, "sector")
        rows["sector"] = np.asarray(one_spelling(table[sector].map(tidy))) if sector else ""
        cells = table.drop(columns=[name for name in (key, sector, *used) if name])
        money = any(re.fullmatch(_AMOUNTS, fold(name)) for name in cells)
        flow = self.kind == "flow" if self.kind else bool(sector) or (bool(used) and money)
        if used and not (flow or self.date) and rows["first"].nunique() == 1:
            rows = rows.drop(columns=["first", "last"])  # The date of one census is only a label.
        return Table(
            source=table.attrs["source"],
            world=districts.world,
            rows=rows,
            cells={name: cells[name] for name in cells if cells[name].str.fullmatch(_NUMBER).any()},
            flow=flow,
            fill=self.fill,
            set_aside={} if found.all() else aside,
            notes=(note,) if missed else (),
        )

    def _dated(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """The first and last day that each row speaks of, if dated, and the columns that say so."""
        named = (name for each in _DATES for name in table if re.fullmatch(each, name.lower()))
        name = column(table, self.date).name if self.date else next(named, None)
        if name is None or self.date == "":
            return pd.DataFrame(index=table.index), []
        year = find_column(table, "year")
        cells = month_text(table[name], table[year]) if year and year != name else table[name]
        cells = cells if "month" in fold(name) else table[name]
        first = dates(cells, order=self.date_order)
        if np.isnat(first).any():
            raise MarchlandError(f"{place_of(cells, int(np.isnat(first).argmax()))} needs a date.")
        last = first
        if cells.str.fullmatch(r"\d{4}(\.0)?").all():
            last = (first.astype("datetime64[Y]") + YEAR).astype("datetime64[D]") - DAY
        elif fold(name) == "week":
            last = first + 6 * DAY
        elif np.all(first == first.astype("datetime64[M]")):
            last = month_end(first)
        days = pd.DataFrame({"first": first, "last": last}, index=table.index)
        return days, [name, year or name]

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


def read_population(
    source: Any, districts: Districts, name: str | None = None, before: np.datetime64 | None = None
) -> Array:
    """People by district, and NaN where the table gives none.

    Parameters
    ----------
    name
        The column. By default ``population``, or else the only one whose name is like that.
    before
        In a dated table, use the latest figures before this day.
    """
    table = read_district_table(source, districts)
    alike = [each for each in table.cells if re.search("pop|people|inhabitants", fold(each))]
    if name is None and len(alike) != 1 and "population" not in map(fold, alike):
        raise MarchlandError(
            f"Which column of {table.source} holds the population? Name one with "
            f"--population-column: {listed(alike or list(table.cells), 20)}."
        )
    name = name or (alike[0] if len(alike) == 1 else "population")
    people = table.values(name, before=before, complete=False)
    if (people < 0).any():
        district = districts.world.names[int((people < 0).argmax())]
        raise MarchlandError(f"{table.source}: the {name} of {district!r} is negative. Correct it.")
    return people


def read_district_table(source: Any, districts: Districts, **keys: Any) -> Table:
    """Join a file or data frame to districts, with the keys of a scenario's ``[tables.NAME]``."""
    return validated(TableSettings, keys).load(districts, source)

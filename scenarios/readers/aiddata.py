"""AidData's geocoded releases, as amounts by place, time and sector."""

import numpy as np
import pandas as pd

from marchland.scenarios.readers.dates import DateOrder, dates
from marchland.scenarios.readers.event_rows import COUNTRY, PRECISE, PROVINCE
from marchland.scenarios.readers.numbers import numbers
from marchland.scenarios.readers.table import column, find_column
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import DAY, YEAR

AMOUNTS = ("commitments", "disbursements")
CREDIT = "AidData, William & Mary, aiddata.org; see the release for its terms"


def find_release(tables: list[pd.DataFrame]) -> pd.DataFrame | None:
    """A release's table of projects at places, with the projects' columns; None for other data."""
    of_projects = [table for table in tables if find_column(table, "project_id")]
    places = [table for table in of_projects if find_column(table, "project_location_id")]
    if not places:
        return None
    release = max(places, key=lambda table: (bool(find_column(table, "latitude")), table.shape[1]))
    attrs = release.attrs
    for other in of_projects:
        key = find_column(other, "project_location_id") or column(other, "project_id").name
        if other[key].is_unique:
            new = [name for name in other if not find_column(release, name)]
            release = release.join(other.set_index(key)[new], on=column(release, key).name)
    release = release.fillna("")
    release.attrs = attrs
    return release


def aid_rows(release: pd.DataFrame, order: DateOrder | None) -> pd.DataFrame:
    """One row a project and place, with its share of the money and the days that it ran."""

    def number(name: str) -> Array:
        found = find_column(release, name)
        return numbers(release[found]) if found else np.full(len(release), np.nan)

    def day(name: str) -> Array:
        found = find_column(release, name)
        return (
            dates(release[found], order=order) if found else np.full(len(release), "NaT", "M8[D]")
        )

    start, end = day("start_actual_isodate"), day("end_actual_isodate")
    start = np.where(np.isnat(start), day("transactions_start_year"), start)
    year_end = (day("transactions_end_year").astype("datetime64[Y]") + YEAR).astype("M8[D]") - DAY
    end = np.fmax(start, np.where(np.isnat(end), year_end, end))
    code = number("precision_code")
    # Code 8 is a seat of government, which stands in for money spent nationwide.
    precision = np.select([code > 4, code == 4], [COUNTRY, PROVINCE], PRECISE)
    if kinds := find_column(release, "location_type_code"):
        implied = release[kinds].map({"ADM1": PROVINCE, "PCLI": COUNTRY}).fillna(PRECISE)
        precision = np.where(np.isnan(code), implied, precision)
    sector = find_column(release, "ad_sector_names")
    rows = pd.DataFrame(
        {
            "latitude": numbers(column(release, "latitude"), kind="degrees"),
            "longitude": numbers(column(release, "longitude"), kind="degrees"),
            "precision": precision,
            "first": start,
            "last": end,
            "sector": release[sector] if sector else "",
        },
        index=release.index,
    )
    project = column(release, "project_id")
    for amount in AMOUNTS:
        # A project's total stands on each of its places, so it must never be summed.
        if find_column(release, f"even_split_{amount}"):
            rows[amount] = number(f"even_split_{amount}")
        elif find_column(release, f"total_{amount}"):
            rows[amount] = number(f"total_{amount}") / project.map(project.value_counts())
    return rows

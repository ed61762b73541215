"""What the columns and event types of a table mean, under every name that they have had."""

from collections.abc import Mapping
from itertools import chain
from typing import Literal

import pandas as pd

from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.table import Wanted, column, find_column
from marchland.simulation.errors import unknown

Provider = Literal["acled", "ucdp", "other"]

_ALIASES = {
    "id": "event_id_cnty event_id_c event_id id",
    "date": "event_date date_start week reference_period_start date date_occurred incident_date"
    " start_date datetime time day fecha",
    "end_date": "date_end end_date",
    "month": "month year_month period",
    "year": "year iyear",
    "events": "events event_count n_events number_of_events incidents count",
    "deaths": "fatalities best best_est deaths killed nkill dead total_deaths",
    "low": "low low_est",
    "high": "high high_est",
    "latitude": "latitude lat centroid_latitude y",
    "longitude": "longitude lon long lng centroid_longitude x",
    "geo_precision": "geo_precision geo_precis",
    "where_prec": "where_prec",
    "date_prec": "date_prec",
    "time_precision": "time_precision time_preci",
    "country": "country country_name location_code",
    "province": "admin1 adm_1 adm_level_1 admin1_name adm1_name adm1_en provider_admin1_name"
    " province state",
    "province_code": "admin1_pcode admin1_code adm1_pcode",
    "district": "admin2 adm_2 adm_level_2 admin2_name adm2_name adm2_en provider_admin2_name"
    " district district_name lga county",
    "district_code": "admin2_pcode admin2_code adm2_pcode district_id district_code pcode",
    "location": "location place town camp village city where_coordinates",
    "type": "event_type type_of_violence type",
    "subtype": "sub_event_type sub_event_",
    "actor1": "actor1 side_a actor group perpetrator",
    "actor2": "actor2 side_b opponent",
    "actor1_code": "inter1",
    "actor2_code": "inter2",
    "interaction": "interaction",
    "actor1_id": "side_a_new_id",
    "actor2_id": "side_b_new_id",
    "revised": "timestamp",
    "status": "code_status",
    "error": "error",
    "access_until": "access_until",
}
#: The roles that a column can play, each with its names in order of preference.
ALIASES = {role: tuple(names.split()) for role, names in _ALIASES.items()}

#: A table is a provider's if it has all the columns of any one of these sets.
_SIGNATURES: dict[Provider, tuple[str, ...]] = {
    "ucdp": ("type_of_violence", "where_prec", "date_start best"),
    "acled": (
        "event_id_cnty",
        "sub_event_type",
        "event_date fatalities inter1",
        "country month year events fatalities",
        "reference_period_start event_type fatalities",
    ),
}

#: A monthly UCDP file has been published without its header line.
_UCDP_LAYOUT = """
    id relid year active_year code_status type_of_violence conflict_dset_id conflict_new_id
    conflict_name dyad_dset_id dyad_new_id dyad_name side_a_dset_id side_a_new_id side_a
    side_b_dset_id side_b_new_id side_b number_of_sources source_article source_office source_date
    source_headline source_original where_prec where_coordinates where_description adm_1 adm_2
    latitude longitude geom_wkt priogrid_gid country country_id region event_clarity date_prec
    date_start date_end deaths_a deaths_b deaths_civilians deaths_unknown best high low gwnoa gwnob
"""


def wanted(named: Mapping[str, str], usual: Mapping[str, str] | None = None) -> Wanted:
    """The columns worth reading. The arguments are those of :func:`roles`."""
    for role in named:
        if role not in ALIASES:
            raise unknown("column role", role, ALIASES)
    names = chain(named.values(), (usual or {}).values(), *ALIASES.values())
    return Wanted(set(map(fold, names)) - {""}, only=True, headerless=_UCDP_LAYOUT.split())


def roles(
    table: pd.DataFrame, named: Mapping[str, str], usual: Mapping[str, str] | None = None
) -> dict[str, pd.Series]:
    """The column that plays each role.

    Parameters
    ----------
    named
        The user's choices. Naming a role's column as ``""`` leaves the role out.
    usual
        The boundary file's own names, which are tried if no other column gives a place.
    """
    found = {role: column(table, name) for role, name in named.items() if name}
    free = table.drop(columns=[cells.name for cells in found.values()])
    for role, aliases in ALIASES.items():
        if role not in named and (name := find_column(free, *aliases)):
            found[role] = table[name]
    if usual and found.keys().isdisjoint({"latitude", "district_code", "district", "location"}):
        free = table.drop(columns=[cells.name for cells in found.values()])
        for role, alias in usual.items():
            if role not in {*named, *found} and (name := find_column(free, alias)):
                found[role] = table[name]
    return found


def provider(table: pd.DataFrame) -> Provider:
    """Whose layout a table has."""
    present = set(map(fold, table.columns))
    for name, signatures in _SIGNATURES.items():
        if any(set(map(fold, signature.split())) <= present for signature in signatures):
            return name
    return "other"

"""What the columns and event types of a table mean, under every name that they have had."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Literal

import pandas as pd

from marchland.scenarios.geography.names import fold, whole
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


ALL = "all"
VIOLENCE = "political violence"
DEMONSTRATIONS = "demonstrations"
CIVILIAN_TARGETING = "Civilian targeting"
_STRATEGIC = "Strategic developments"

TYPES = {
    "Battles": (
        "Armed clash",
        "Government regains territory",
        "Non-state actor overtakes territory",
    ),
    "Explosions/Remote violence": (
        "Chemical weapon",
        "Air/drone strike",
        "Suicide bomb",
        "Shelling/artillery/missile attack",
        "Remote explosive/landmine/IED",
        "Grenade",
    ),
    "Violence against civilians": ("Sexual violence", "Attack", "Abduction/forced disappearance"),
    "Protests": (
        "Peaceful protest",
        "Protest with intervention",
        "Excessive force against protesters",
    ),
    "Riots": ("Violent demonstration", "Mob violence"),
    _STRATEGIC: (
        "Agreement",
        "Arrests",
        "Change to group/activity",
        "Disrupted weapons use",
        "Headquarters or base established",
        "Looting/property destruction",
        "Non-violent transfer of territory",
        "Other",
    ),
}
UCDP_TYPES = {"1": "State-based violence", "2": "Non-state violence", "3": "One-sided violence"}

_SPELLINGS = {
    **{name: (name, "") for name in (*TYPES, *UCDP_TYPES.values(), CIVILIAN_TARGETING)},
    "Battle-No change of territory": ("Battles", "Armed clash"),
    "Battle-Government regains territory": ("Battles", "Government regains territory"),
    "Battle-Non-state actor overtakes territory": ("Battles", TYPES["Battles"][2]),
    "Battle-Non-state actors overtake territory": ("Battles", TYPES["Battles"][2]),
    "Remote violence": ("Explosions/Remote violence", ""),
    "Riots/Protests": ("Riots/Protests", ""),
    **{finer: (name, finer) for name in ("Protests", "Riots") for finer in TYPES[name]},
    "Protest": ("Protests", ""),
    "Riot": ("Riots", ""),
    "Headquarters or base established": (_STRATEGIC, "Headquarters or base established"),
    "Non-violent transfer of territory": (_STRATEGIC, "Non-violent transfer of territory"),
    "Strategic development": (_STRATEGIC, ""),
    "Non-violent activity by a conflict actor": (_STRATEGIC, ""),
    "political_violence": ("Political violence", ""),
    "demonstration": ("Demonstrations", ""),
    "demonstrations": ("Demonstrations", ""),
}
_TYPES = {fold(spelling): modern for spelling, modern in _SPELLINGS.items()}
_SUBTYPES = {fold(name): name for names in TYPES.values() for name in names}
_SUBTYPES[fold("Excessive force against protestors")] = TYPES["Protests"][2]


def modern(kind: str, subtype: str, actor_code: int, ucdp: bool) -> tuple[str, str]:
    """A row's type and its finest type. Types that no provider defines are kept as written."""
    kind = UCDP_TYPES.get(whole(kind), kind) if ucdp else kind
    kind, implied = _TYPES.get(fold(kind), (kind, ""))
    if kind == "Riots/Protests":
        kind = {5: "Riots", 6: "Protests"}.get(actor_code, kind)
    subtype = _SUBTYPES.get(fold(subtype), subtype)
    kind = kind or next((name for name, finer in TYPES.items() if subtype in finer), "")
    return kind, subtype or implied or kind


def classes(kind: str, subtype: str) -> set[str]:
    """ACLED's classes. A type that it does not define counts as political violence."""
    if subtype == TYPES["Protests"][2]:
        return {VIOLENCE, DEMONSTRATIONS}
    if kind == _STRATEGIC:
        return set()
    gathering = kind in ("Protests", "Riots", "Riots/Protests", "Demonstrations")
    return {DEMONSTRATIONS if gathering and subtype != "Mob violence" else VIOLENCE}


def selects(wanted: Iterable[str], kind: str, subtype: str) -> bool:
    """Whether a row is of any of the wanted classes, types or finer types."""
    names = {fold(name) for name in (ALL, kind, subtype, *classes(kind, subtype))}
    return any(fold(UCDP_TYPES.get(name, name)) in names for name in wanted)


def check_types(wanted: Iterable[str], present: Iterable[str]) -> None:
    """Refuse a type that neither the data nor any provider has."""
    known = [ALL, VIOLENCE, DEMONSTRATIONS, *filter(None, present), *TYPES, *_SUBTYPES.values()]
    known += [*UCDP_TYPES.values(), *UCDP_TYPES]
    for name in wanted:
        if fold(name) not in map(fold, known):
            raise unknown("event type", name, known)

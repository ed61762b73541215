"""Event types under their present names, and the classes that they belong to."""

from collections.abc import Iterable

from marchland.scenarios.geography.names import fold, whole
from marchland.simulation.errors import unknown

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

"""Actors' names and kinds, and which of them a page may name."""

import re
from collections import defaultdict
from pathlib import Path

import pandas as pd

from marchland.scenarios.geography.names import fold, tidy, whole
from marchland.scenarios.readers.labels import distinct, relabeled
from marchland.scenarios.readers.table import find_column, read_table
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import ActorKind

_REGIME = re.compile(r"\s*\(\d{4}\s*[-\N{EN DASH}]\s*(\d{4})?\)")
_STATE = re.compile(r"(government|military forces|police forces) of ", re.IGNORECASE)
_CATCH_ALL = re.compile(
    r"(civilians|rioters|protest[eo]rs)\s*(\(|$)|unidentified\b|unknown\b|xxx\d*\b", re.IGNORECASE
)
_COMMUNITY = re.compile(
    r"\b(ethnic|communal|clan|tribal|tribe|caste|religious|sect|muslim|christian|hindu|buddhist"
    r"|jewish|sunni|shii?a|shiite|sikh|pastoralist) (militia|group|community)",
    re.IGNORECASE,
)
#: What a row shows of an actor.
ORGANIZED, COMMUNAL = "organized", "communal"
#: ACLED's codes for state forces, rebel groups, political militias and external forces.
_ORGANIZED_CODES = {1, 2, 3, 8}
#: How ACLED's words for its actor codes begin.
_CODES = {
    "state": 1,
    "rebel": 2,
    "politicalmilitia": 3,
    "militia": 4,
    "identity": 4,
    "communal": 4,
    "rioter": 5,
    "protest": 6,
    "civilian": 7,
    "external": 8,
    "foreign": 8,
}


def without_regime(name: str) -> str:
    """An actor's name without its regime's years, so that one army stays one actor."""
    return _REGIME.sub("", name)


def actor_code(text: str) -> int:
    """ACLED's code for a kind of actor, from its number or its words; 0 if there is none."""
    if whole(text) in tuple("12345678"):
        return int(whole(text))
    return next((code for start, code in _CODES.items() if fold(text).startswith(start)), 0)


def actor_kind(name: str, code: int = 0) -> ActorKind:
    """Whether an actor is a state's force, a label for many unrelated people, or one group."""
    if code in (5, 6, 7) or _CATCH_ALL.match(name):
        return "catch_all"
    # An army abroad has code 8, and a breakaway unit keeps its name under a code from 2 to 4.
    return "government" if code == 1 or (code in (0, 8) and _STATE.match(name)) else "group"


def standing(code: int, interaction: str, state_based: bool) -> str:
    """What one row shows of an actor: ``ORGANIZED``, ``COMMUNAL``, or ``""`` for nothing.

    ACLED's ``interaction`` holds both sides' codes but not whose is whose, so it serves only where
    both are organized.
    """
    if code:
        return ORGANIZED if code in _ORGANIZED_CODES else COMMUNAL
    digits = whole(interaction)
    sides = list(digits.rstrip("0")) if digits.isdigit() else interaction.split("-")
    both = bool(sides) and all(actor_code(side) in _ORGANIZED_CODES for side in sides)
    return ORGANIZED if state_based or both else ""


def nameable_actors(frame: pd.DataFrame, actor_list: Path | None, ucdp: bool) -> frozenset[str]:
    """The folded names of the governments and organized groups among the rows' actors.

    Something must show that an actor is organized, and nothing that it is a community.
    """
    by_number, by_name = ({}, {}) if actor_list is None else _read_actor_list(actor_list)
    shown: dict[str, set[str]] = defaultdict(set)
    actors = set()
    for side in ("actor1", "actor2"):
        columns = (frame[side + ending] for ending in ("", "_id", "_kind", "_standing"))
        for name, number, kind, seen in distinct(*columns)[1]:
            # UCDP joins the names of allies, and a government may have any ally.
            allies = name.split(", ")
            government = kind == "government" and all(map(_STATE.match, allies[1:]))
            listed = by_number.get(number) if ucdp else None
            signs = {seen} | (listed or by_name.get(fold(name), set()))
            signs |= {ORGANIZED} if government else set()
            signs |= {COMMUNAL} if kind == "catch_all" or _COMMUNITY.search(name) else set()
            shown[number or fold(name)] |= signs
            actors.add((fold(name), number or fold(name)))
    unsure = {name for name, key in actors if shown[key] - {""} != {ORGANIZED}}
    return frozenset({name for name, _ in actors} - unsure - {""})


def _read_actor_list(path: Path) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """What UCDP's actor list shows of each actor, by number and by folded name."""
    table = read_table(path)
    level, number = find_column(table, "Org"), find_column(table, "ActorId")
    names = [find_column(table, each) for each in ("NameData", "NameOrig", "NewName", "name")]
    if not level or not any(names):
        raise MarchlandError(
            f"{path.name} is not a list of actors: it needs the columns NameData and Org, as in "
            "UCDP's Actor Dataset (ucdp.uu.se/downloads)."
        )
    # Org is 1 for organized groups, 2 for supporters, 3 for communities and 4 for states.
    meanings = {"1": ORGANIZED, "2": COMMUNAL, "3": COMMUNAL, "4": ORGANIZED}
    by_number, by_name = defaultdict(set), defaultdict(set)
    for row in table.to_dict("records"):
        sign = meanings.get(whole(row[level]), "")
        if number and row[number]:
            by_number[whole(row[number])].add(sign)
        for column in filter(None, names):
            by_name[fold(without_regime(tidy(row[column])))].add(sign)
    return by_number, by_name


def with_lasting_names(frame: pd.DataFrame) -> pd.DataFrame:
    """Give each actor its earliest name: UCDP renames numbered actors, and people vary the case."""
    sides = {f"actor{side}": (frame[f"actor{side}_id"], frame[f"actor{side}"]) for side in "12"}
    written = {name for _, names in sides.values() for name in names.cat.categories}
    numbered = any(any(numbers.cat.categories) for numbers, _ in sides.values())
    if not numbered and len(set(map(fold, written))) == len(written):
        return frame
    firsts = (frame["date"].groupby(list(side), observed=True).min() for side in sides.values())
    seen = sorted(((day, *pair) for first in firsts for pair, day in first.items()), reverse=True)
    earliest = {(number, "" if number else fold(name)): name for _, number, name in seen}

    def lasting(number: str, name: str) -> str:
        return earliest[number, "" if number else fold(name)]

    return frame.assign(**{column: relabeled(lasting, *side) for column, side in sides.items()})

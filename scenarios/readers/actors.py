"""Actors' names and kinds."""

import re

import pandas as pd

from marchland.scenarios.geography.names import fold, whole
from marchland.scenarios.readers.labels import relabeled
from marchland.simulation.panel import ActorKind

_REGIME = re.compile(r"\s*\(\d{4}\s*[-\N{EN DASH}]\s*(\d{4})?\)")
_STATE = re.compile(r"(government|military forces|police forces) of ", re.IGNORECASE)
_CATCH_ALL = re.compile(
    r"(civilians|rioters|protest[eo]rs)\s*(\(|$)|unidentified\b|unknown\b|xxx\d*\b", re.IGNORECASE
)
#: How ACLED's words for its actor codes begin.
_CODES = {
    "state": 1,
    "rebel": 2,
    "political": 3,
    "militia": 3,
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

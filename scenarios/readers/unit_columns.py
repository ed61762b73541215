"""Which columns of a boundary file hold ids, names and provinces."""

import re
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.columns import ALIASES
from marchland.scenarios.readers.table import column

DISTRICT_LEVEL = 2
_LANGUAGES = ("", "en", "fr", "es", "pt", "ar", "ru")
# Patterns of folded column names, best first. {} stands for the administrative level.
_CODES = ("adm(?:in)?{}pcode?", "gid{}", "adm(?:in)?{}code")
_NAMES = (*(f"adm(?:in)?{{}}(?:name)?{language}" for language in _LANGUAGES), "name{}")
_IDS = ("shapeid", "dist(rict)?(id|code)", "pcode?", "id", "geoid", "code")
_OWN_NAMES = ("shapename", "(district|lga|county)(name)?", r"dist\w*na(me)?", "name(en)?")
_PLAIN_NAMES = (*_OWN_NAMES, *ALIASES["location"])
_PROVINCES = ("(province|state|region|governorate)(name)?", r"prov\w*na(me)?")


def unit_columns(
    table: pd.DataFrame, level: int | None, named: Mapping[str, str | None]
) -> dict[str, str]:
    """The columns of units at an administrative level, with those that the user ``named``."""
    parent = [] if level is not None and level <= 1 else [1]
    patterns = {
        "id": [*_at(_CODES, [level]), *_IDS],
        "name": [*_at(_NAMES, [level]), *_PLAIN_NAMES],
        "province": [*_at(_NAMES, parent), *_PROVINCES],
        "province_code": _at(_CODES, parent),
    }
    filled = [name for name in table if (table[name] != "").any()]
    found = {role: _first(filled, each) for role, each in patterns.items()}
    found |= {role: str(column(table, name).name) for role, name in named.items() if name}
    unique = [name for name in filled if table[name].is_unique]
    if not found["name"] and found["province"] in unique:
        found["name"] = found["province"]
    found["name"] = found["name"] or _first(unique, [r"\w*name\w*"])
    # Ids that a program added come last: they mean nothing in any other file.
    guessed = _first(unique, [r"(?!objectid|fid)\w*(id|code)", fold(found["name"]), "objectid|fid"])
    found["id"] = found["id"] or guessed
    return {role: name for role, name in found.items() if name}


def _at(patterns: Sequence[str], levels: Iterable[int | None]) -> list[str]:
    return [each.format(level) for level in levels if level is not None for each in patterns]


def _first(names: Sequence[str], patterns: Iterable[str]) -> str:
    fitting = (name for each in patterns for name in names if re.fullmatch(each, fold(name)))
    return next(fitting, "")


def level_of(names: Iterable[str]) -> int | None:
    """The deepest administrative level that column names tell of."""
    # A bare "name2" is as likely a second language, so it tells of no level.
    told = [level for level in range(6) if _first(list(names), _at(_CODES + _NAMES[:-1], [level]))]
    own = _first(list(names), ["shapeid", *_OWN_NAMES[:-1]])
    return None if not told or (own and max(told) < DISTRICT_LEVEL) else max(told)

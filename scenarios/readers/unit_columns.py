"""Which columns of a boundary file hold ids, names, provinces and countries."""

import re
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from marchland.scenarios.data.options import ChoiceNeededError
from marchland.scenarios.data.receipt import listed
from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.columns import ALIASES
from marchland.scenarios.readers.table import column, find_column

DISTRICT_LEVEL = 2
_LANGUAGES = ("", "en", "fr", "es", "pt", "ar", "ru")
# Patterns of folded column names, best first. {} stands for the administrative level.
_CODES = ("adm(?:in)?{}pcode?", "gid{}", "adm(?:in)?{}code")
_NAMES = (*(f"adm(?:in)?{{}}(?:name)?{language}" for language in _LANGUAGES), "name{}")
_IDS = ("shapeid", "dist(rict)?(id|code)", "pcode?", "id", "geoid", "code")
_OWN_NAMES = ("shapename", "(district|lga|county)(name)?", r"dist\w*na(me)?", "name(en)?")
_PLAIN_NAMES = (*_OWN_NAMES, *ALIASES["location"])
_PROVINCES = ("(province|state|region|governorate)(name)?", r"prov\w*na(me)?")
_COUNTRIES = ("country(name)?", "pa[iy]s", "shapegroup", "iso3", "gid0")
# Parts of national headings such as NOM_MUN. They only choose among columns that hold words.
_NAME_WORDS = "nom|nam|naam|nazw|naz[ei]v|^nm|libel|label"
_DISTRICT_WORDS = "mun|mpio|com+un|distr|canton|cercle|territ|w[eo]reda|kab|township|ra[iy]on"
_PROVINCE_WORDS = "prov|regi|depart|dpto|estado|wilaya|oblast|gouvern"
_OTHER_WORDS = "capital|cab$|cabec|seat|sede|chef|type|tipo|class|source|fuente"
#: A number, a word with a digit in it, or an abbreviation.
_CODE = re.compile(r"[\W\d]*|\S*\d\S*|[A-Z]{1,3}([-_.][A-Z]{1,3})?")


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
        "country": [*_at(_NAMES, [0]), *_COUNTRIES],
    }
    filled = [name for name in table if (table[name] != "").any()]
    found = {role: _first(filled, each) for role, each in patterns.items()}
    found |= {role: str(column(table, name).name) for role, name in named.items() if name}
    unique = [name for name in filled if table[name].is_unique]
    if not found["name"] and found["province"] in unique:
        found["name"] = found["province"]
    found["name"] = found["name"] or _first(unique, [r"\w*name\w*"])
    free = table.drop(columns=list(filter(None, found.values())))
    if not (named.get("name") or (found["name"] and _holds_names(table[found["name"]]))):
        legible = any(found[role] and _holds_words(table[found[role]]) for role in ("id", "name"))
        found["name"] = _name_by_contents(free, by_any_heading=not legible) or found["name"]
    if parent and not found["province"]:
        found["province"] = _province_by_contents(free)
    # Ids that a program added come last: they mean nothing in any other file.
    ids = [r"(?!objectid|fid)\w*(id|code)", r"(cod|cve|cd|kode?|id(?!p))\w+"]
    found["id"] = found["id"] or _first(unique, [*ids, fold(found["name"]), "objectid|fid"])
    return {role: name for role, name in found.items() if name}


def _holds_words(cells: pd.Series) -> bool:
    return sum(not _CODE.fullmatch(cell) for cell in cells.tolist()) > len(cells) / 2


def _holds_names(cells: pd.Series) -> bool:
    """Whether a column holds words, and different ones in most rows."""
    return cells.nunique() > len(cells) / 2 and _holds_words(cells)


def _headed(names: Iterable[str], words: str) -> list[str]:
    fitting = (name for name in names if re.search(words, fold(name)))
    return [name for name in fitting if not re.search(_OTHER_WORDS, fold(name))]


def _name_by_contents(table: pd.DataFrame, by_any_heading: bool) -> str:
    """The column whose words tell most units apart. Headings settle a tie, or else the user."""
    sizes = {name: table[name].nunique() for name in table if _holds_names(table[name])}
    best = [name for name in sizes if sizes[name] >= 0.8 * max(sizes.values())]
    as_names, as_districts = _headed(best, _NAME_WORDS), _headed(best, _DISTRICT_WORDS)
    if headed := _headed(as_names, _DISTRICT_WORDS) or as_names or as_districts:
        return max(headed, key=sizes.__getitem__)
    best = _headed(best, "") if by_any_heading else []
    if len(best) > 1:
        shown = listed([f"{name} (as in {table[name].iloc[0][:40]!r})" for name in best])
        question = f"Which column of {table.attrs['source']} holds the districts' names?"
        remedy = f"Give --name (in a scenario, name) with one of {shown}."
        raise ChoiceNeededError(f"{question} {remedy}", question, "name", best)
    return best[0] if best else ""


def _province_by_contents(table: pd.DataFrame) -> str:
    """The coarsest column of names that each stand for several units."""
    headed = _headed(table, f"{_NAME_WORDS}|{_PROVINCE_WORDS}")
    sizes = {name: table[name].nunique() for name in headed if _holds_words(table[name])}
    shared = [name for name in sizes if 1 < sizes[name] <= len(table) / 2]
    return min(shared, key=sizes.__getitem__, default="")


def unit_level(table: pd.DataFrame) -> int | None:
    """The administrative level of a file's units, if its columns tell."""
    levels = [level_of(table.columns)]
    if name := find_column(table, "shapeType"):
        levels += map(int, re.findall(r"\d", table[name].iloc[0]))
    level = max((level for level in levels if level is not None), default=None)
    # Beside finer names under a national heading, the deepest level is only the units' parent.
    own = _first(list(table), _at(_NAMES + _CODES, [level]))
    shared = own and table[own].nunique() <= len(table) / 2
    return None if shared and any(_holds_names(table[name]) for name in table) else level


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

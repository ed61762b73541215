"""Comparing names as people write them, and finding districts and countries by them."""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple

from marchland.scenarios.files import FORMULA_STARTS
from marchland.simulation.errors import MarchlandError
from marchland.simulation.world import World

if TYPE_CHECKING:
    import pandas as pd

NOT_FOUND = -1
_UNIT_WORD = re.compile(
    r"\s+(district|province|state|region|lga|county|governorate|department|municipality)$",
    re.IGNORECASE,
)


def fold(name: str) -> str:
    """A name without its case, accents, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold()))


def tidy(name: str) -> str:
    """A name with composed accents and single, plain spaces."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def whole(code: str) -> str:
    """An id without the ``.0`` that it gains when saved as a float."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", code)


def bare(name: str) -> str:
    """A folded name without a closing word such as "state" or "district"."""
    return fold(_UNIT_WORD.sub("", name))


def province_key(name: str) -> str:
    """A province's bare name, without the country in brackets that tells it from a namesake."""
    return bare(re.sub(r" \([^()]*\)$", "", name))


class Country(NamedTuple):
    """A state, with the Gleditsch and Ward number by which UCDP knows it."""

    number: str
    name: str


@cache
def countries() -> dict[str, Country]:
    """The countries, under each of their names and ISO codes."""
    table = files(__package__).joinpath("countries.csv").read_text(encoding="utf-8")
    return {
        label: Country(number, names[0])
        for number, code, *names in csv.reader(table.splitlines()[1:])
        for label in filter(None, (*names, code))
    }


def _spellings(name: str) -> tuple[str, str]:
    """A country's name folded as written, and with its words in alphabetical order."""
    words = {fold(word) for word in re.split(r"[-\s_,()]+", name)} - {"the", "of", "and"}
    return fold(name), " ".join(sorted(filter(None, words)))


@cache
def find_country(name: str) -> Country | None:
    """The country that the whole of a name means: "Sudan (South)" is not Sudan."""
    known = {key: each for label, each in countries().items() for key in _spellings(label)}

    def find(text: str) -> Country | None:
        return next((known[key] for key in _spellings(text) if key in known), None)

    # UCDP adds former names in brackets, as in "Myanmar (Burma)".
    parts = set(map(find, name.split("(")))
    return find(name) or (parts.pop() if len(parts) == 1 else None)


def same_country(one: str, other: str) -> bool:
    """Whether two names or ISO codes are of one country."""
    return (find_country(one) or fold(one)) == (find_country(other) or fold(other))


def _keys(code: str, name: str) -> list[tuple[int, str]]:
    """Ever looser spellings of an id and a name. Spreadsheets drop an id's leading zeros."""
    number = code.lstrip("0") if code.isdigit() else ""
    return list(enumerate((code.casefold(), name, fold(name), bare(name), number)))


class Gazetteer:
    """Finds the one district that a label means. A label that fits several finds none.

    Parameters
    ----------
    match
        The user's corrections: a label, and the id or name of the district that it means.
    among
        The positions of the districts whose names count, such as one country's. By default all.
    """

    def __init__(
        self,
        world: World,
        match: Mapping[str, str] | None = None,
        among: Iterable[int] | None = None,
    ) -> None:
        self.world = world
        self.match = {fold(label): world.number(to) for label, to in (match or {}).items()}
        self.provinces = set(map(province_key, set(world.provinces or ())))
        self.known: dict[tuple[int, str], list[int]] = defaultdict(list)
        for number in range(len(world)) if among is None else among:
            for key in _keys(world.ids[number], world.names[number]):
                self.known[key].append(number)

    def candidates(self, label: str, province: str = "") -> list[int]:
        """The districts that fit a label: by id, or else by name, within a province if given."""
        label = whole(tidy(label))
        if label.startswith("'") and label[1:].startswith(FORMULA_STARTS):
            label = label[1:]
        if label in self.world.numbers:
            return [self.world.numbers[label]]
        for key in filter(None, (fold(f"{province}/{label}"), fold(label))):
            if key in self.match:
                return [self.match[key]]
        keys = _keys(label, label)
        found = next((self.known[key] for key in keys if key[1] and key in self.known), [])
        if province and self.world.provinces is not None:
            above = province_key(province)
            inside = [at for at in found if province_key(self.world.provinces[at]) == above]
            inside = [at for at in inside if self.world.provinces[at] == province] or inside
            # A namesake in another known province is another district.
            if inside or above in self.provinces:
                return inside
        return found

    def find(self, label: str, province: str = "") -> int:
        """The position of the district, or ``NOT_FOUND``."""
        found = self.candidates(label, province)
        return found[0] if len(found) == 1 else NOT_FOUND

    def find_all(self, cells: "pd.Series", others: Mapping[str, int] | None = None) -> list[int]:
        """The position of each cell's district, or an error that names the first bad row.

        ``others`` gives the positions of further places, by their folded names.
        """
        others = others or {}
        found = {label: others.get(fold(label), self.find(label)) for label in cells.unique()}
        for label, position in found.items():
            if position == NOT_FOUND:
                raise MarchlandError(
                    f"{cells.attrs['source']}, row {(cells == label).idxmax()}: no one district "
                    f"is {self.why_not(label)}. Write its id."
                )
        return [found[label] for label in cells]

    def why_not(self, label: str, province: str = "") -> str:
        """A label that was not found, with the districts that it may mean."""
        found = self.candidates(label, province)
        if found:
            return f"{label!r} (several districts: {', '.join(self.world.ids[n] for n in found)})"
        provinces = self.world.provinces or ("",) * len(self.world)
        above = province_key(province)
        inside = [at for at, each in enumerate(provinces) if province_key(each) == above]
        near = inside or range(len(provinces))
        names = [labels[at] for labels in (self.world.names, self.world.ids) for at in near]
        close = get_close_matches(_UNIT_WORD.sub("", label), names, n=1)
        where = f" in {province}" if province else ""
        return f"{label!r}{where}" + (f" (did you mean {close[0]!r}?)" if close else "")

"""What a map file holds, before its answers are turned into weights, and what its cells spell."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from unicodedata import normalize

from marchland.scenarios.geography.names import tidy
from marchland.scenarios.readers.maps.fuzzy import WORDS, signed_word
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rules.cognitive_map.concept_map import MAX_CONCEPTS

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "-", ".")
# Mental Modeler's files of 2014 give weights as letters.
LETTERS = {"H+": 1.0, "M+": 0.62, "L+": 0.25, "L-": -0.25, "M-": -0.62, "H-": -1.0}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
Link = tuple[str, str]


def number_in(text: str) -> float | None:
    """The weight that a cell spells, if any. Weights are small, so a comma marks decimals."""
    plain = "".join(normalize("NFKC", text).split()).replace(",", ".")
    plain = re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", plain)
    plain = re.sub(r"^\((.*)\)$|^([^-]+)-$", r"-\1\2", plain.lstrip("'"))
    if len(plain) < 40 and _NUMBER.fullmatch(plain.removesuffix("%")):
        return float(plain.removesuffix("%")) / (100 if plain.endswith("%") else 1)
    return LETTERS.get(text)


def same_name(name: str) -> str:
    """What two spellings of one name share. R, for one, writes spaces in a header as dots."""
    plain = normalize("NFKC", name).casefold().lstrip("'")
    return re.sub(r"[\s._\0]+", " ", plain).strip()


@dataclass
class Annotations:
    """What Mental Modeler keeps beside the weights, carried along when a map is converted.

    The author is left out, since that may be a participant's name.

    Attributes
    ----------
    concepts, links
        Notes, units, screen positions and the like, under Mental Modeler's own keys.
    scenarios
        For each saved scenario, the value at which each concept is held.
    """

    title: str = ""
    concepts: dict[str, dict[str, str]] = field(default_factory=dict)
    links: dict[Link, dict[str, str]] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    scenarios: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass
class Expert:
    """One person's map or ratings.

    Attributes
    ----------
    answers
        For each link, a number or a rating, as text.
    """

    concepts: set[str] = field(default_factory=set)
    answers: dict[Link, str] = field(default_factory=dict)


@dataclass
class Contents:
    """The answers in one or more files, gathered by a reader.

    Attributes
    ----------
    layout
        The kind of file, in words.
    locations
        Where each distinct answer was first seen.
    zero_links
        Whether a weight of 0 still draws a link, as it does in a list but not in a matrix.
    """

    layout: str = ""
    experts: dict[str, Expert] = field(default_factory=dict)
    locations: dict[str, str] = field(default_factory=dict)
    zero_links: bool = False
    annotations: Annotations = field(default_factory=Annotations)
    _spellings: dict[str, str] = field(default_factory=dict)
    _names: dict[str, str] = field(default_factory=dict)

    @property
    def concepts(self) -> tuple[str, ...]:
        """Every concept, in order of first appearance and as first spelled."""
        return tuple(self._names.values())

    def concept(self, expert: str, text: str) -> str:
        """Note that an expert's map has a concept, and give the name that it goes by."""
        if text not in self._spellings:
            # An apostrophe keeps a spreadsheet from running a name as a formula.
            name = tidy(re.sub(r"^'(?=[-+=@])|\0", "", text))
            self._spellings[text] = self._names.setdefault(same_name(name), name)
            if len(self._names) > MAX_CONCEPTS:
                raise MarchlandError(
                    f"A map has at most {MAX_CONCEPTS:,} concepts, and this file would give more. "
                    "Check that it is a map, with the columns source, target and weight."
                )
        if expert not in self.experts:
            self.experts[expert] = Expert()
        self.experts[expert].concepts.add(self._spellings[text])
        return self._spellings[text]

    def add(self, expert: str, source: str, target: str, answer: str, location: str) -> None:
        """Note what an expert said of a link."""
        link = self.concept(expert, source), self.concept(expert, target)
        earlier = self.experts[expert].answers.setdefault(link, answer)
        if earlier != answer:
            raise MarchlandError(
                f"{location}: the link from {link[0]!r} to {link[1]!r} is given twice, as "
                f"{earlier} and {answer}. Keep one, or add a column named expert that says who "
                "gave each."
            )
        self.locations.setdefault(answer, location)


def filled(cells: Sequence[str]) -> int:
    """How many cells are not empty."""
    return len(cells) - cells.count("")


def is_answer(text: str) -> bool:
    """Whether a cell holds a number, a known rating or nothing."""
    return number_in(text) is not None or signed_word(text)[1] in WORDS or text in MISSING


def is_weight(text: str) -> bool:
    """Whether a cell is empty or holds a number from -1 to 1."""
    value = number_in(text or "0")
    return value is not None and abs(value) <= 1


def mostly_answers(cells: Sequence[str]) -> bool:
    """Whether most of the cells that are not empty hold numbers or known ratings."""
    counts = Counter(filter(None, cells))
    return 2 * sum(n for text, n in counts.items() if is_answer(text)) > counts.total()

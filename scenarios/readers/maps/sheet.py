"""One sheet as the table readers see it, and what its cells look like."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from marchland.scenarios.readers.maps.contents import Contents
from marchland.scenarios.readers.maps.fuzzy import WORDS, signed_word
from marchland.scenarios.readers.maps.weights import MISSING, number_in

REMARKS = ("", "id", "note", "notes", "comment", "comments", "remarks", "reference", "description")
MARGINS = ("total", "totals", "sum", "indegree", "outdegree", "centrality")
Row = tuple[int, list[str]]


@dataclass
class Sheet:
    """A sheet's rows from its header on, each with its number, and where its answers go.

    ``headed`` says whether a full row, and no mere title, stands above these.
    """

    contents: Contents
    expert: str
    file: str
    header: list[str]
    rows: list[Row]
    headed: bool

    def add(self, expert: str, link: Sequence[str], answer: str, row: int, column: int) -> None:
        """Note the answer in one cell."""
        place = f"{self.file}, row {row}, column {self.header[column]!r}"
        self.contents.add(expert, link[0], link[1], answer, place)

    def named(self, text: str) -> str:
        """The name of one of several experts on this sheet."""
        return f"{self.expert}: {text}" if self.expert else text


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

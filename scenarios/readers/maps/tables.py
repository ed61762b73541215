"""Maps and ratings in rows and columns: edge lists, matrices, and FCMpy's two rating layouts."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from marchland.scenarios.names import fold
from marchland.scenarios.readers.maps.contents import Contents, same_name
from marchland.scenarios.readers.maps.fuzzy import WORDS, signed_word
from marchland.scenarios.readers.maps.weights import MISSING, number_in
from marchland.scenarios.readers.sources import Grid
from marchland.simulation.errors import MarchlandError

MAX_TITLE_ROWS = 30
HEADINGS = {
    "source": ("source", "from", "cause", "antecedent", "sourceconcept", "fromconcept"),
    "target": ("target", "to", "consequent", "targetconcept", "toconcept", "effect"),
    "answer": ("weight", "rating", "influence", "strength", "value"),
    "sign": ("sign", "polarity", "direction"),
    "expert": ("expert", "participant", "rater", "respondent", "expertid", "participantid"),
}
SIGNS = {"": "", "+": "+", "-": "-", "1": "+", "+1": "+", "-1": "-", "pos": "+", "neg": "-"}
REMARKS = ("", "id", "note", "notes", "comment", "comments", "reference", "description")
MARGINS = ("total", "totals", "sum", "indegree", "outdegree", "centrality")
TICKS, UNTICKED = ("x", "y", "yes", "true", "\N{CHECK MARK}"), ("", "no", "false")
_ARROW = re.compile(r"(.+?)\s*(?:-+>|=>|\N{RIGHTWARDS ARROW})\s*(.+?)\s*(?:[(\[]\s*(\W)\s*[)\]])?")
_NUMBERED_EXPERT = re.compile(r"(expert|participant|rater|respondent|[epr])\d+")
Row = tuple[int, list[str]]


@dataclass
class _Sheet:
    """A sheet's rows from its header on, each with its number, and where its answers go."""

    contents: Contents
    expert: str
    file: str
    header: list[str]
    rows: list[Row]

    def add(self, expert: str, link: Sequence[str], answer: str, row: int, column: int) -> None:
        place = f"{self.file}, row {row}, column {self.header[column]!r}"
        self.contents.add(expert, link[0], link[1], answer, place)

    def named(self, text: str) -> str:
        """The name of one of several experts on this sheet."""
        return f"{self.expert}: {text}" if self.expert else text


def read_grid(grid: Grid, contents: Contents, expert: str, file: str) -> bool:
    """Add a sheet to ``contents``, and say whether it was laid out as a map at all."""
    rows = [(number, row) for number, row in enumerate(grid, 1) if any(row)]
    if rows and not any(any(row[1:]) for _, row in rows):
        # As cuda-hybrid writes edge lists: three words a line.
        rows = [(number, row[0].split()) for number, row in rows if len(row[0].split()) == 3]
    used = [at for at, cells in enumerate(zip(*(r for _, r in rows), strict=True)) if any(cells)]
    if rows and len(used) < len(rows[0][1]):
        rows = [(number, [row[at] for at in used]) for number, row in rows]
    for read in (_read_list, _read_wide, _read_bare_list, _read_matrix):
        for at, (_, row) in enumerate(rows[:MAX_TITLE_ROWS]):
            body = rows[at + (read is not _read_bare_list) :]
            title = _filled(row) == 1 < len(row)
            if not title and read(_Sheet(contents, expert, file, row, body)):
                return True
    return False


def _filled(cells: Sequence[str]) -> int:
    return len(cells) - cells.count("")


def _is_answer(text: str) -> bool:
    return number_in(text) is not None or signed_word(text)[1] in WORDS or text in MISSING


def _is_weight(text: str) -> bool:
    value = number_in(text or "0")
    return value is not None and abs(value) <= 1


def _mostly_answers(cells: Sequence[str]) -> bool:
    counts = Counter(filter(None, cells))
    return 2 * sum(n for text, n in counts.items() if _is_answer(text)) > counts.total()


def _signed(answer: str, sign: str, place: str) -> str:
    """An answer with the sign that its header or another column gives it, unless it has one."""
    mark = SIGNS.get("".join(signed_word(sign.lstrip("'"))))
    if mark is None:
        raise MarchlandError(f"{place}: {sign!r} is not a sign. Write + or -.")
    return answer if mark != "-" or signed_word(answer)[0] or answer in MISSING else f"-{answer}"


def _read_list(sheet: _Sheet) -> bool:
    """A row for each link, with a weight or rating, a column for each expert, or one a term."""
    folded = [fold(cell) for cell in sheet.header]
    at = {
        role: folded.index(name)
        for role, names in HEADINGS.items()
        for name in reversed(names)
        if name in folded
    }
    if "source" not in at or "target" not in at:
        return False
    rows = [(number, row) for number, row in sheet.rows if _filled(row) > 1 and row != sheet.header]
    if "answer" not in at and all(_is_weight(row[at["target"]]) for _, row in rows):
        return False  # A matrix with concepts such as "cause" and "effect".
    columns, ticked = _answer_columns(sheet, at, rows)
    contents = sheet.contents
    for number, row in rows:
        place = f"{sheet.file}, row {number}"
        link = row[at["source"]], row[at["target"]]
        sign = row[at["sign"]] if "sign" in at else ""
        expert = sheet.named(row[at["expert"]]) if "expert" in at else sheet.expert
        if link[0] and not link[1] and all(number_in(row[each]) == 0 for each in columns):
            contents.concept(expert, link[0])
            continue
        if not all(link) or ("expert" in at and not row[at["expert"]]):
            raise MarchlandError(f"{place} lacks its source, target or expert. Fill it in.")
        if ticked:
            for end in link:
                contents.concept(expert, end)
            for column in _ticked_columns(sheet.header, row, columns, place):
                term = sheet.header[column].lstrip("'")
                sheet.add(expert, link, _signed(term, sign, place), number, column)
            continue
        for column in columns:
            whose = sheet.named(sheet.header[column]) if len(columns) > 1 else expert
            sheet.add(whose, link, _signed(row[column], sign, place), number, column)
    contents.layout, contents.zero_links = "rating sheet" if ticked else "edge list", True
    return True


def _answer_columns(sheet: _Sheet, at: dict[str, int], rows: list[Row]) -> tuple[list[int], bool]:
    """The columns that hold the answers, and whether each is a term to be ticked."""
    if "answer" in at:
        return [at["answer"]], False
    others = {
        column: {row[column] for _, row in rows}
        for column, name in enumerate(sheet.header)
        if column not in at.values() and fold(name) not in REMARKS
    }
    experts = [each for each in others if _NUMBERED_EXPERT.fullmatch(fold(sheet.header[each]))]
    if experts:
        return experts, False
    terms = [
        column
        for column, cells in others.items()
        if signed_word(sheet.header[column].lstrip("'"))[1] in WORDS
        or all(_tick(cell) is not None for cell in cells)
    ]
    if len(terms) > 2:
        return terms, True
    answers = [column for column, cells in others.items() if _mostly_answers(list(cells))]
    numbers = any(number_in(cell) for column in answers for cell in others[column])
    if len(answers) == 1 or (answers and not numbers):
        return answers, False
    raise MarchlandError(
        f"{sheet.file} lists sources and targets, but it is not clear where the weights are. Name "
        "that column weight, or name a column for each expert: expert 1, expert 2 and so on."
    )


def _tick(cell: str) -> bool | None:
    if cell.casefold() in (*TICKS, *UNTICKED):
        return cell.casefold() in TICKS
    return {0.0: False, 1.0: True, None: None}.get(number_in(cell))


def _ticked_columns(header: list[str], row: list[str], columns: list[int], place: str) -> list[int]:
    ticks = {column: _tick(row[column]) for column in columns}
    for column in (column for column, tick in ticks.items() if tick is None):
        raise MarchlandError(
            f"{place}, column {header[column]!r} holds {row[column]!r}. Put 1 under the chosen "
            "term, and leave the others empty."
        )
    chosen = [column for column, tick in ticks.items() if tick]
    if len(chosen) > 1:
        terms = " and ".join(header[column] for column in chosen)
        raise MarchlandError(f"{place} has both {terms} ticked. Keep one.")
    return chosen


def _read_wide(sheet: _Sheet) -> bool:
    """A row for each expert, and a column for each link, headed as in ``Jobs -> Unrest (-)``."""
    found = (
        (at, _ARROW.fullmatch(cell)) for at, cell in enumerate(sheet.header) if len(cell) < 999
    )
    links = {column: match.groups("") for column, match in found if match}
    rows = [(number, row) for number, row in sheet.rows if any(row[at] for at in links)]
    cells = [row[column] for _, row in rows for column in links]
    if not links or (len(links) == 1 < len(sheet.header) and not _mostly_answers(cells)):
        return False
    for column, name in enumerate(sheet.header):
        if column not in links and ">" in name:
            raise MarchlandError(
                f"{sheet.file}: write the heading {name!r} as Source -> Target (+)."
            )
    # A lone sentence under the table is a footnote, not an expert.
    rows = [
        (n, row)
        for n, row in rows
        if _filled(row) > 1 or len(max(row, key=len).split()) < 2 or _mostly_answers(row)
    ]
    names = next((at for at, n in enumerate(sheet.header) if fold(n) in HEADINGS["expert"]), None)
    for count, (number, row) in enumerate(rows, 1):
        expert = sheet.named((names is not None and row[names]) or f"Expert {count}")
        for column, (source, target, sign) in links.items():
            answer = _signed(row[column], sign, f"{sheet.file}, column {sheet.header[column]!r}")
            sheet.add(expert, (source, target), answer, number, column)
    sheet.contents.layout, sheet.contents.zero_links = "rating table", True
    return True


def _read_bare_list(sheet: _Sheet) -> bool:
    """Source, target and weight with no header."""
    if len(sheet.header) != 3 or not all(sheet.header) or number_in(sheet.header[2]) is None:
        return False
    if all(_is_weight(row[1]) for _, row in sheet.rows[1:4] or sheet.rows):
        return False
    sheet.header = ["source", "target", "weight"]
    return _read_list(sheet)


def _read_matrix(sheet: _Sheet) -> bool:
    """A row for each source and a column for each target, matched by label where rows have one."""
    if not sheet.header[-1]:  # R leaves out the corner cell, which shifts the header to the left.
        sheet.header = ["", *sheet.header[:-1]]
    header, known = sheet.header, {same_name(name) for name in sheet.header[1:]}
    rows = [
        (number, row)
        for number, row in sheet.rows
        if (any(row[1:]) or same_name(row[0]) in known or _is_answer(row[0]))
        and fold(row[0]) not in MARGINS
    ]
    cells = [cell for _, row in rows[:50] for cell in row[1:]]
    if _filled(header) < len(header) - 1 or not _mostly_answers(cells):
        return False
    labeled = any(row[0] and same_name(row[0]) in known for _, row in rows)
    indexed = labeled or fold(header[0]) in ("", "unnamed0", "index")
    columns = {
        column: name
        for column, name in enumerate(header)
        if column >= indexed and fold(name) not in MARGINS
    }
    targets = list(columns.values())
    sources = [row[0] for _, row in rows] if labeled else targets
    if not labeled and not all(_is_answer(row[0]) for _, row in rows):
        return False
    if len(rows) != len(sources):
        if not all(map(_is_weight, cells)):
            return False
        raise MarchlandError(
            f"{sheet.file} has {len(sources)} columns but {len(rows)} rows, and the rows have no "
            "labels. Put each row's concept in a first column."
        )
    _check_labels(sheet.file, targets, "columns")
    _check_labels(sheet.file, sources, "rows")
    _check_spelling(sheet.file, sources, targets)
    for name in (*targets, *sources):
        sheet.contents.concept(sheet.expert, name)
    empty = {text for text in {*cells, "0", *MISSING} if text in MISSING or number_in(text) == 0}
    for source, (number, row) in zip(sources, rows, strict=True):
        for column in [column for column in columns if row[column] not in empty]:
            sheet.add(sheet.expert, (source, columns[column]), row[column], number, column)
    sheet.contents.layout = "matrix"
    return True


def _check_labels(file: str, labels: list[str], what: str) -> None:
    if not all(labels):
        raise MarchlandError(f"{file}: one of the matrix's {what} has no label. Name its concept.")
    if what == "columns" and all(map(_is_weight, labels)):
        raise MarchlandError(f"{file} has no labels. Put the concepts' names in its first row.")
    counts = Counter(map(same_name, labels))
    for label in (label for label in labels if counts[same_name(label)] > 1):
        raise MarchlandError(f"{file}: two {what} are labeled {label!r}. Rename or remove one.")


def _check_spelling(file: str, sources: list[str], targets: list[str]) -> None:
    """Refuse a row and a column that may be one concept, since a typo would split it in two."""
    rows, columns = ({same_name(name): name for name in names} for names in (sources, targets))
    for row in [row for row in rows if row not in columns][:50]:
        alike = [c for c in columns if c not in rows and _digits(c) == _digits(row)]
        for column in get_close_matches(row, alike, n=1, cutoff=0.8):
            raise MarchlandError(
                f"{file} has a row {rows[row]!r} and a column {columns[column]!r}. Spell them "
                "alike or, if they are two concepts, give each both a row and a column."
            )


def _digits(name: str) -> list[str]:
    return re.findall(r"\d+", name)

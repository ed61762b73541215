"""Maps laid out in sheets: edge lists, FCMpy's two layouts of ratings, and matrices."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from unicodedata import normalize

from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.maps.contents import (
    MISSING,
    Contents,
    filled,
    is_answer,
    is_weight,
    mostly_answers,
    number_in,
    same_name,
)
from marchland.scenarios.readers.maps.fuzzy import NO_LINK, UNSURE, WORDS, signed_word
from marchland.scenarios.readers.sources import Grid
from marchland.scenarios.readers.table import MAX_TITLE_ROWS
from marchland.simulation.errors import MarchlandError

REMARKS = ("", "id", "note", "notes", "comment", "comments", "remarks", "reference", "description")
MARGINS = ("total", "totals", "sum", "indegree", "outdegree", "centrality")
Row = tuple[int, list[str]]
HEADINGS = {
    "source": ("source", "from", "cause", "antecedent", "sourceconcept", "fromconcept"),
    "target": ("target", "to", "consequent", "targetconcept", "toconcept", "effect"),
    "answer": ("weight", "rating", "influence", "strength", "value"),
    "sign": ("sign", "polarity", "direction"),
    "expert": ("expert", "participant", "rater", "respondent", "expertid", "participantid"),
}
SIGNS = {"": "", "+": "+", "-": "-", "1": "+", "+1": "+", "-1": "-", "pos": "+", "neg": "-"}
TICKS, UNTICKED = ("x", "y", "yes", "true", "\N{CHECK MARK}"), ("", "no", "false")
_ARROW = re.compile(
    r"(.+?) ?(?:-+>|=>|\N{RIGHTWARDS ARROW}) ?(.+?)"
    r"(?: ?[(\[] ?([^\w\s]|pos|neg|positive|negative) ?[)\]]| ([-+]))?",
    re.IGNORECASE,
)
_NUMBERED_EXPERT = re.compile(r"(expert|participant|rater|respondent|[epr])\d+")
SAMPLED_ROWS = 50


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
        location = f"{self.file}, row {row}, column {self.header[column]!r}"
        self.contents.add(expert, link[0], link[1], answer, location)

    def named(self, text: str) -> str:
        """The name of one of several experts on this sheet."""
        return f"{self.expert}: {text}" if self.expert else text


def read_grid(grid: Grid, contents: Contents, expert: str, file: str) -> bool:
    """Add a sheet to ``contents``, and say whether it was laid out as a map at all."""
    rows = [(number, row) for number, row in enumerate(grid, 1) if any(row)]
    if not any(any(row[1:]) or "->" in row[0] for _, row in rows):
        # As cuda-hybrid writes edge lists: three words a line.
        rows = [(number, row[0].split()) for number, row in rows if len(row[0].split()) == 3]
    used = [at for at, cells in enumerate(zip(*(r for _, r in rows), strict=True)) if any(cells)]
    if rows and len(used) < len(rows[0][1]):
        rows = [(number, [row[at] for at in used]) for number, row in rows]
    for read in (read_list, read_wide, read_bare_list, read_matrix):
        for at, (_, row) in enumerate(rows[:MAX_TITLE_ROWS]):
            body = rows[at + (read is not read_bare_list) :]
            title = filled(row) == 1 < len(row)
            headed = any(filled(above) > 1 for _, above in rows[:at])
            if not title and read(Sheet(contents, expert, file, row, body, headed)):
                return True
    return False


def _signed(answer: str, sign: str, location: str) -> str:
    """An answer with the sign that its header or another column gives it, unless it has one."""
    mark = SIGNS.get("".join(signed_word(sign.lstrip("'"))))
    if mark is None:
        raise MarchlandError(f"{location}: {sign!r} is not a sign. Write + or -.")
    return answer if mark != "-" or signed_word(answer)[0] or answer in MISSING else f"-{answer}"


def read_list(sheet: Sheet) -> bool:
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
    rows = [
        (number, row)
        for number, row in sheet.rows
        if filled(row) > 1
        and row != sheet.header
        and (row[at["target"]] or fold(row[0]) not in MARGINS)
    ]
    if "answer" not in at and all(is_weight(row[at["target"]]) for _, row in rows):
        return False  # A matrix with concepts such as "cause" and "effect".
    columns, ticked = _answer_columns(sheet, at, rows)
    contents = sheet.contents
    for number, row in rows:
        location = f"{sheet.file}, row {number}"
        link = row[at["source"]], row[at["target"]]
        sign = row[at["sign"]] if "sign" in at else ""
        expert = sheet.named(row[at["expert"]]) if "expert" in at else sheet.expert
        if link[0] and not link[1] and all(number_in(row[each]) == 0 for each in columns):
            contents.concept(expert, link[0])
            continue
        if not all(link) or ("expert" in at and not row[at["expert"]]):
            raise MarchlandError(f"{location} lacks its source, target or expert. Fill it in.")
        if ticked:
            for end in link:
                contents.concept(expert, end)
            for column in _ticked_columns(sheet.header, row, columns, location):
                term = sheet.header[column].lstrip("'")
                sheet.add(expert, link, _signed(term, sign, location), number, column)
            continue
        for column in columns:
            whose = sheet.named(sheet.header[column]) if len(columns) > 1 else expert
            sheet.add(whose, link, _signed(row[column], sign, location), number, column)
    contents.layout, contents.zero_links = "rating sheet" if ticked else "edge list", True
    return True


def _answer_columns(sheet: Sheet, at: dict[str, int], rows: list[Row]) -> tuple[list[int], bool]:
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
        words = [signed_word(sheet.header[column].lstrip("'")) for column in terms]
        for (_, word), times in Counter((sign or "+", word) for sign, word in words).items():
            if times > 1 and word not in (NO_LINK, UNSURE):
                raise MarchlandError(
                    f"{sheet.file} has two columns for the rating {word!r}. Put a minus sign in "
                    "the heading of the negative one."
                )
        return terms, True
    answers = [column for column, cells in others.items() if mostly_answers(list(cells))]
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


def _ticked_columns(
    header: list[str], row: list[str], columns: list[int], location: str
) -> list[int]:
    ticks = {column: _tick(row[column]) for column in columns}
    column = next((column for column, tick in ticks.items() if tick is None), None)
    if column is not None:
        raise MarchlandError(
            f"{location}, column {header[column]!r} holds {row[column]!r}. Put 1 under the chosen "
            "term, and leave the others empty."
        )
    chosen = [column for column, tick in ticks.items() if tick]
    if len(chosen) > 1:
        terms = " and ".join(header[column] for column in chosen)
        raise MarchlandError(f"{location} has both {terms} ticked. Keep one.")
    return chosen


def read_wide(sheet: Sheet) -> bool:
    """A row for each expert, and a column for each link, headed as in ``Jobs -> Unrest (-)``."""
    links = {
        column: (match[1], match[2], match[3] or match[4] or "")
        for column, cell in enumerate(sheet.header)
        if (match := _ARROW.fullmatch(" ".join(normalize("NFKC", cell[:500]).split())))
    }
    rows = [(number, row) for number, row in sheet.rows if any(row[at] for at in links)]
    cells = [row[column] for _, row in rows for column in links]
    if not links or (len(links) == 1 < len(sheet.header) and not mostly_answers(cells)):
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
        if filled(row) > 1 or len(max(row, key=len).split()) < 2 or mostly_answers(row)
    ]
    names = next((at for at, n in enumerate(sheet.header) if fold(n) in HEADINGS["expert"]), None)
    for count, (number, row) in enumerate(rows, 1):
        expert = sheet.named((names is not None and row[names]) or f"Expert {count}")
        for column, (source, target, sign) in links.items():
            answer = _signed(row[column], sign, f"{sheet.file}, column {sheet.header[column]!r}")
            sheet.add(expert, (source, target), answer, number, column)
    sheet.contents.layout, sheet.contents.zero_links = "rating table", True
    return True


def read_bare_list(sheet: Sheet) -> bool:
    """Source, target and weight with no header."""
    if len(sheet.header) != 3 or not all(sheet.header) or number_in(sheet.header[2]) is None:
        return False
    if all(is_weight(row[1]) for _, row in sheet.rows[1:4] or sheet.rows):
        return False
    if 2 * sum(is_weight(row[2]) for _, row in sheet.rows[:50]) <= len(sheet.rows[:50]):
        return False
    if _describes_places([row[:2] for _, row in sheet.rows if filled(row) > 1], sheet.headed):
        return False
    sheet.header = ["source", "target", "weight"]
    return read_list(sheet)


def _describes_places(pairs: list[list[str]], headed: bool) -> bool:
    """Whether two columns are a key and its attribute, such as a population, province or month.

    The two ends of links are of one kind. Under headings that name no link, they must also be
    drawn from one list of concepts.
    """
    keys = [key for key, _ in pairs]
    numbered = [
        2 * sum(number_in(row[at]) is not None for row in pairs) > len(pairs) for at in (0, 1)
    ]
    sources, targets = ({same_name(row[at]) for row in pairs if row[0] != row[1]} for at in (0, 1))
    shared = len(sources & targets)
    # A few districts are named after provinces, but then each district has one row.
    one_list = shared > 0 if len(set(keys)) < len(keys) else 2 * shared >= len(targets)
    return numbered[0] != numbered[1] or (headed and not one_list)


def read_matrix(sheet: Sheet) -> bool:
    """Match rows to columns by their labels or, where rows have none, by position."""
    if filled(sheet.header) < len(sheet.header) - 1 or not sheet.rows:
        return False
    at = _label_column(sheet)
    if at == 0 and not sheet.header[-1]:  # R leaves out the corner, shifting the header left.
        sheet.header = ["", *sheet.header[:-1]]
    columns = _concept_columns(sheet, at)
    targets, known = list(columns.values()), {*map(same_name, columns.values())}
    rows = [
        (number, row)
        for number, row in sheet.rows
        if (filled(row) > 1 or same_name(row[at or 0]) in known or is_answer(max(row)))
    ]
    while rows and fold(rows[-1][1][at or 0]) in MARGINS:
        rows.pop()
    cells = [row[column] for _, row in rows[:SAMPLED_ROWS] for column in columns]
    if at is None and not (mostly_answers(cells) and mostly_answers([r[0] for _, r in rows])):
        return False
    sources = targets if at is None else [row[at] for _, row in rows]
    if len(rows) != len(sources):
        if not all(map(is_weight, cells)):
            return False
        raise MarchlandError(
            f"{sheet.file} has {len(sources)} columns but {len(rows)} rows, and the rows have no "
            "labels. Put each row's concept in a first column."
        )
    if at is None and all(map(is_weight, targets)):
        raise MarchlandError(
            f"{sheet.file} has no labels. Put the concepts' names in its first row."
        )
    _check_labels(sheet.file, targets, "columns")
    _check_labels(sheet.file, sources, "rows")
    _check_spelling(sheet.file, sources, targets)
    for name in (*targets, *sources):
        sheet.contents.concept(sheet.expert, name)
    texts = {text for _, row in rows for text in row}
    no_link = {text for text in texts if text in ("", "-", ".") or number_in(text) == 0}
    # R writes an empty cell as NA. Beside empty cells or zeros, NA means that a weight is unknown.
    if not no_link.intersection(cells):
        no_link.update(MISSING)
    for source, (number, row) in zip(sources, rows, strict=True):
        for column in [column for column in columns if row[column] not in no_link]:
            if row[column] not in MISSING or same_name(source) != same_name(columns[column]):
                sheet.add(sheet.expert, (source, columns[column]), row[column], number, column)
    sheet.contents.layout = "matrix"
    return True


def _label_column(sheet: Sheet) -> int | None:
    """The first or last column, if it repeats names from the header."""
    for at in (0, len(sheet.header) - 1):
        known = {same_name(name) for index, name in enumerate(sheet.header) if index != at}
        labels = [same_name(row[at]) for _, row in sheet.rows if row[at]]
        if known.intersection(labels) and not all(map(is_weight, sheet.header)):
            return at
    return None


def _concept_columns(sheet: Sheet, at: int | None) -> dict[int, str]:
    """The headings by position, without labels, row numbers, totals and remarks."""
    labels = (
        set() if at is None else {same_name(row[at]) for _, row in sheet.rows if filled(row) > 1}
    )
    columns = {}
    for column, name in enumerate(sheet.header):
        numbering = column == 0 and fold(name) in ("", "unnamed0", "index")
        remark = name and fold(name) in REMARKS and same_name(name) not in labels
        if column != at and not numbering and not remark:
            columns[column] = name
    while columns and fold(columns[max(columns)]) in MARGINS:
        columns.popitem()
    return columns


def _check_labels(file: str, labels: list[str], what: str) -> None:
    if not all(labels):
        raise MarchlandError(
            f"{file}: one of the matrix's {what} has no label. Name its concept, or remove it."
        )
    counts = Counter(map(same_name, labels))
    if twice := [label for label in labels if counts[same_name(label)] > 1]:
        raise MarchlandError(f"{file}: two {what} are labeled {twice[0]!r}. Rename or remove one.")


def _check_spelling(file: str, sources: list[str], targets: list[str]) -> None:
    """Refuse a row and a column that may be one concept, since a slip would split it in two."""
    rows, columns = ({same_name(name): name for name in names} for names in (sources, targets))
    facing = dict(zip(rows, columns, strict=False))
    in_order = sum(row == column for row, column in facing.items()) >= max(3, 0.75 * len(rows))
    for row in [row for row in rows if row not in columns][:SAMPLED_ROWS]:
        spare = [column for column in columns if column not in rows]
        alike = [column for column in spare if _digits(column) == _digits(row)]
        twins = get_close_matches(row, alike, n=1, cutoff=0.8)
        if in_order and facing.get(row) in spare:
            twins = [facing[row]]
        if twins:
            raise MarchlandError(
                f"{file} has a row {rows[row]!r} and a column {columns[twins[0]]!r}. Spell them "
                "alike or, if they are two concepts, give each both a row and a column."
            )


def _digits(name: str) -> list[str]:
    return re.findall(r"\d+", name)

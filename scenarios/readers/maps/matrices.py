"""A map as a matrix, with a row for each source and a column for each target."""

import re
from collections import Counter
from difflib import get_close_matches

from marchland.scenarios.geography.names import fold
from marchland.scenarios.readers.maps.contents import same_name
from marchland.scenarios.readers.maps.sheet import (
    MARGINS,
    REMARKS,
    Sheet,
    filled,
    is_answer,
    is_weight,
    mostly_answers,
)
from marchland.scenarios.readers.maps.weights import MISSING, number_in
from marchland.simulation.errors import MarchlandError

SAMPLED_ROWS = 50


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
        known = {same_name(name) for place, name in enumerate(sheet.header) if place != at}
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

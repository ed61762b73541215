"""Numbers from text, with the decimal mark settled for a whole column."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError

BLANKS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "-", ".", "..")

# 1,234 and 1.234 may be a thousand or a little over one. These spellings leave no doubt.
_EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_DECIMAL = r"[-+]?([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?"
_SPELLINGS = {
    ".": re.compile(_DECIMAL.format(mark=".", group=",")),
    ",": re.compile(_DECIMAL.format(mark=",", group=".")),
}


def all_fit(cells: pd.Series, pattern: str) -> bool:
    """Whether a column has something in it, and every cell that is not empty fits a pattern."""
    filled = cells[cells != ""]
    return len(filled) > 0 and bool(filled.str.fullmatch(pattern).all())


def cell_ref(cells: pd.Series, position: int) -> str:
    """The file, row and column of a cell, for a message."""
    source = cells.attrs.get("source", "The table")
    return f"{source}, row {cells.index[position]}, column {cells.name!r}"


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark that most of the unambiguous numbers among ``texts`` use, if any do."""
    votes = []
    for text in texts:
        if len(text) > 1 and not re.fullmatch(_EITHER, text):
            fitting = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(text)]
            votes += fitting if len(fitting) == 1 else []
    return max(".,", key=votes.count) if votes else None


def numbers(
    cells: pd.Series, *, kind: Literal["count", "degrees"] | None = None, strict: bool = True
) -> Array:
    """A column of :func:`read_table` as floats. Blanks and words such as ``NA`` become NaN.

    Parameters
    ----------
    kind
        Settles ``1.234`` where the file does not: counts are whole, and degrees are small.
    strict
        Whether a cell that is no number is an error, rather than NaN.
    """
    values = _plain(cells)
    if values is None:
        codes, distinct = pd.factorize(cells)
        texts = [_tidy(text) for text in distinct]
        mark = decimal_mark(texts) or _settled(cells, texts, kind)
        values = np.array([_number(text, mark) for text in texts], dtype=float)[codes]
    values = np.where(np.isfinite(values), values, np.nan)
    if strict and (bad := np.isnan(values) & ~cells.isin(BLANKS).to_numpy()).any():
        at = int(bad.argmax())
        raise MarchlandError(
            f"{cell_ref(cells, at)}: {cells.iloc[at][:60]!r} is not a number. "
            "Correct it, or leave the cell empty if the value is unknown."
        )
    return values


def _plain(cells: pd.Series) -> Array | None:
    """The usual column, which needs no thought: digits and the file's decimal mark."""
    text = pa.array(cells, pa.large_string())
    mark = cells.attrs.get("decimal", ".")
    if mark != "." and pc.any(pc.match_substring(text, ".")).as_py():
        return None
    text = pc.replace_substring(text, ",", ".") if mark == "," else text
    try:
        return np.asarray(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        text = pc.if_else(pc.is_in(text, pa.array(BLANKS)), None, text)
    try:
        return np.asarray(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").strip("$€£ ")
    text = re.sub(r"(?<=\d)[ '\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))", "", text)
    return re.sub(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", text)


def _settled(cells: pd.Series, texts: list[str], kind: str | None) -> str:
    """The decimal mark of a column whose own numbers do not show it."""
    doubtful = next((text for text in texts if re.fullmatch(_EITHER, text)), None)
    if doubtful is None:
        return "."
    written, other = (",", ".") if "," in doubtful else (".", ",")
    usual = cells.attrs.get("decimal", ".")
    if kind == "degrees":
        return written
    if usual or kind == "count":
        return usual or other
    raise MarchlandError(
        f"{cells.attrs['source']}, column {cells.name!r}: in {doubtful!r}, {written!r} could mark "
        "decimals or thousands. Save the file without thousands separators, or as xlsx."
    )


def _number(text: str, mark: str) -> float:
    if not _SPELLINGS[mark].fullmatch(text):
        return np.nan
    try:
        return float(text.replace("," if mark == "." else ".", "").replace(",", "."))
    except ValueError:
        return np.nan

"""Working on each distinct label once, however many rows repeat it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from marchland.scenarios.geography.names import fold, tidy
from marchland.simulation.arrays import Array


def distinct(*columns: Any) -> tuple[Array, list[tuple]]:
    """Each row's position among the distinct combinations of the columns, and those."""
    codes, combinations = _factorized(columns[0])
    for cells in columns[1:]:
        inner, labels = _factorized(cells)
        pairs: Iterable[int] = range(len(combinations))
        if len(labels) > 1:
            codes, pairs = pd.factorize(codes * len(labels) + inner)
        combinations = [combinations[at // len(labels)] + labels[at % len(labels)] for at in pairs]
    return codes, combinations


def _factorized(cells: Any) -> tuple[Array, list[tuple]]:
    if isinstance(cells.dtype, pd.CategoricalDtype) and len(cells.dtype.categories) == 1:
        return np.zeros(len(cells), dtype=np.int64), [(cells.dtype.categories[0],)]
    codes, labels = pd.factorize(cells)
    return codes, [(label,) for label in labels.tolist()]


def per_label(function: Callable[..., Any], *columns: Any, dtype: Any = None) -> Array:
    """``function`` of each row's labels."""
    codes, combinations = distinct(*columns)
    return np.array([function(*labels) for labels in combinations], dtype=dtype)[codes]


def relabeled(function: Callable[..., str], *columns: Any) -> pd.Categorical:
    """``function`` of each row's labels, as categories in alphabetical order."""
    codes, combinations = distinct(*columns)
    return categories([function(*labels) for labels in combinations], codes)


def tidied(cells: pd.Series, blanks: Sequence[str] = ()) -> pd.Categorical:
    """Labels made :func:`tidy`, as categories. Of many thousands, few need any work."""
    codes, found = pd.factorize(cells)
    labels = pd.Series(found.astype(str))
    if (untidy := labels.str.contains(r"[^ -~]|  |^ | $")).any():
        labels[untidy] = list(map(tidy, labels[untidy].tolist()))
    return categories(labels.mask(found.isin(blanks), ""), codes)


def one_spelling(labels: Any) -> pd.Categorical:
    """Labels that differ only in case, accents or punctuation, all in their commonest spelling."""
    codes, written = distinct(labels)
    rarest_first = sorted(zip(np.bincount(codes).tolist(), written, strict=True))
    usual = {fold(label): label for _, (label,) in rarest_first}
    return categories([usual[fold(label)] for (label,) in written], codes)


def categories(labels: Sequence[str] | pd.Series, codes: Array) -> pd.Categorical:
    """``labels[codes]``, as categories in alphabetical order."""
    few = pd.Categorical(labels)
    return pd.Categorical.from_codes(few.codes[codes], dtype=few.dtype, validate=False)

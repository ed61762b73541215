"""Working on each distinct label once, however many rows repeat it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from marchland.simulation.arrays import Array


def distinct(*columns: Any) -> tuple[Array, list[tuple]]:
    """Each row's position among the distinct combinations of the columns, and those."""
    codes, combinations = np.zeros(len(columns[0]), dtype=np.int64), [()]
    for cells in columns:
        if isinstance(cells.dtype, pd.CategoricalDtype):
            inner, values = pd.Categorical(cells).codes, cells.dtype.categories
        else:
            inner, values = pd.factorize(cells)
        joined = codes * len(values) + inner
        if len(combinations) * len(values) <= len(joined):
            used = np.bincount(joined) > 0
            codes, pairs = (np.cumsum(used) - 1)[joined], np.flatnonzero(used)
        else:
            codes, pairs = pd.factorize(joined)
        size, values = len(values), values.tolist()
        combinations = [(*combinations[at // size], values[at % size]) for at in pairs.tolist()]
    return codes, combinations


def per_label(function: Callable[..., Any], *columns: Any, dtype: Any = None) -> Array:
    """``function`` of each row's labels."""
    codes, combinations = distinct(*columns)
    return np.array([function(*labels) for labels in combinations], dtype=dtype)[codes]


def relabeled(function: Callable[..., str], *columns: Any) -> pd.Categorical:
    """``function`` of each row's labels, as categories in alphabetical order."""
    codes, combinations = distinct(*columns)
    labels = np.array([function(*labels) for labels in combinations], dtype=object)
    categories, inner = np.unique(labels, return_inverse=True)
    return pd.Categorical.from_codes(
        inner.astype(np.int32)[codes], list(categories), validate=False
    )

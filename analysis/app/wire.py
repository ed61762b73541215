"""Arrays as short JSON, for the browser."""

import json
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from marchland.analysis.results.records import plain


def short(values: ArrayLike, digits: int = 6) -> Any:
    """Nested lists, rounded to ``digits`` of the largest value, with None for what is missing."""
    array = np.asarray(values, dtype=float)
    finite = np.isfinite(array)
    largest = np.abs(array[finite]).max(initial=0) or 1.0
    rounded = array.round(int(np.clip(digits - np.ceil(np.log10(largest)), 0, 15)))
    return (rounded if finite.all() else np.where(finite, rounded, np.array(None))).tolist()


def encoded(value: Any) -> str:
    """Compact, strict JSON."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False, default=plain)

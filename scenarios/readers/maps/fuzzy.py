"""From the words that experts chose for a link to its weight, by fuzzy inference."""

import re
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any, Literal, Self
from unicodedata import normalize

import numpy as np
from pydantic import Field, model_validator

from marchland.scenarios.settings import Settings
from marchland.simulation.arrays import Array

NO_LINK, UNSURE = "non existent", "unsure"
SLIVER = "NA"  # FCMpy gives this one spelling of "no link" a narrow triangle at 0.
LEVELS = ("very low", "low", "medium", "high", "very high")
_SPELLINGS = {
    "very low": ("vl", "vw", "very weak"),
    "low": ("l", "w", "weak"),
    "medium": ("m", "moderate"),
    "high": ("h", "s", "strong"),
    "very high": ("vh", "vs", "very strong"),
    NO_LINK: ("na", "no causality", "nonexistent", "none", "no link", "no effect", "0"),
    UNSURE: ("not sure", "don't know", "do not know", "unknown", "?"),
}
WORDS = {each: word for word, others in _SPELLINGS.items() for each in (word, *others)}
CORNERS = {"triangle": 3, "trapezoid": 4, "gaussian": 2}
FCMPY = {"aggregation": "max", "grid_step": 0.05}
POINTS_A_TERM = 1001

AGGREGATIONS: dict[str, Callable[[Array, Array], Array]] = {
    "sum": np.add,
    "max": np.maximum,
    "algebraic_sum": lambda x, y: x + y - x * y,
    "einstein_sum": lambda x, y: (x + y) / (1 + x * y),
    "hamacher_sum": lambda x, y: (x + y - 2 * x * y) / (1 - x * y),
}


def signed_word(text: str) -> tuple[str, str]:
    """A rating's sign (``+``, ``-`` or nothing) and its word, in one spelling."""
    plain = re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", normalize("NFKC", text).casefold())
    plain = re.sub(r"\bpositive\b", "+", re.sub(r"\bnegative\b", "-", plain)).strip(" .")
    sign = next((end for end in (plain[:1], plain[-1:]) if end in ("+", "-")), "")
    word = " ".join(re.sub(r"[-+_]", " ", plain).split())
    return sign, WORDS.get(word, word)


class RatingSettings(Settings):
    """How experts' words become a weight. The defaults are those of Giabbanelli (2014)."""

    method: Literal["paper", "fcmpy"] = "paper"
    """`paper` drops "unsure" and scales a weight by the share who affirm the link. `fcmpy` counts
    every expert in the shares, lets denials barely move a weight, and changes two defaults:
    `aggregation = "max"` and `grid_step = 0.05`."""
    shape: Literal["triangle", "trapezoid", "gaussian"] = "triangle"
    """The shape of each term's membership function."""
    terms: dict[str, list[float]] = Field(default_factory=dict, max_length=100)
    """Your own terms, each with its corners from left to right, or a Gaussian's mean and
    deviation. A term with no sign is mirrored for negative links."""
    implication: Literal["mamdani", "larsen"] = "mamdani"
    """Cut each term's shape at its share of the raters (Mamdani), or scale it (Larsen)."""
    aggregation: Literal["sum", "max", "algebraic_sum", "einstein_sum", "hamacher_sum"] = "sum"
    """How the terms' shapes are joined."""
    defuzzifier: Literal["centroid", "bisector", "mom", "som", "lom"] = "centroid"
    """Reduces the joined shape to a number. The last three are the mean, smallest and largest
    of its maxima."""
    grid_step: float = Field(default=0, ge=0, le=0.25)
    """Sample the shapes this far apart, as FCMpy does. At 0, no grid affects the result."""

    @model_validator(mode="before")
    @classmethod
    def _method_defaults(cls, data: Any) -> Any:
        fcmpy = isinstance(data, dict) and data.get("method") == "fcmpy"
        return {**FCMPY, **data} if fcmpy else data

    @model_validator(mode="after")
    def _check_terms(self) -> Self:
        if 0 < self.grid_step < 1e-5:
            raise ValueError("grid_step is 0, for no grid, or else at least 0.00001.")
        for term, corners in self.terms.items():
            if len(corners) != CORNERS[self.shape]:
                raise ValueError(
                    f"{term!r} needs {CORNERS[self.shape]} numbers for a {self.shape}."
                )
            if self.shape == "gaussian":
                if abs(corners[0]) > 1 or corners[1] <= 0:
                    raise ValueError(
                        f"{term!r} needs a mean within 1 of 0 and a deviation above 0."
                    )
            elif corners != sorted(corners) or not -1 <= corners[0] < corners[-1] <= 1:
                raise ValueError(f"The corners of {term!r} must rise, between -1 and 1.")
        return self

    def scale(self) -> "Scale":
        """The terms' shapes, sampled once for these settings."""
        return _scale(self.model_dump_json())


@lru_cache(maxsize=32)
def _scale(settings: str) -> "Scale":
    return Scale(RatingSettings.model_validate_json(settings))


class Scale:
    """Terms with their membership functions.

    Attributes
    ----------
    terms
        The signed terms, then "NA", "non existent" and "unsure". Votes are counted in this order.
    centers
        The centroid of each signed term.
    """

    def __init__(self, settings: RatingSettings) -> None:
        self.settings = settings
        shapes = _shapes(settings)
        self.terms = (*list(shapes)[:-1], SLIVER, NO_LINK, UNSURE)
        self.x = _grid(settings.grid_step, [span for span, _ in shapes.values()])
        self.memberships = np.array([function(self.x) for _, function in shapes.values()])
        self.centers = np.array([_centroid(self.x, row) for row in self.memberships[:-1]])
        self.weight = lru_cache(maxsize=2**16)(self._weight)
        self._slivers = {text.casefold() for text in (SLIVER, *settings.terms)}

    def number(self, text: str) -> int | None:
        """A rating's place in ``terms``, if it has one. A word with no sign is positive."""
        sign, word = signed_word(text)
        term = word if word in (NO_LINK, UNSURE) else (sign or "+") + word
        if self.settings.method == "fcmpy" and text.casefold().lstrip("-") in self._slivers:
            term = SLIVER if term == NO_LINK else term
        return self.terms.index(term) if term in self.terms else None

    def _weight(self, votes: tuple[int, ...], experts: int) -> float:
        """The weight of a link with these votes for each term, or NaN if nobody rated it."""
        keys = self.settings
        *affirm, sliver, deny, _ = votes
        if not any(affirm):
            return 0.0 if sliver or deny else np.nan
        raters = sum(affirm) + deny
        paper = keys.method == "paper"
        shares = np.array([*affirm, 0]) / raters if paper else np.array(votes[:-2]) / experts
        imply = np.minimum if keys.implication == "mamdani" else np.multiply
        chosen = np.flatnonzero(shares)
        joined = reduce(
            AGGREGATIONS[keys.aggregation], imply(self.memberships[chosen], shares[chosen, None])
        )
        value = self._defuzzified(joined) * (sum(affirm) / raters if paper else 1)
        return round(float(value), 12) + 0.0

    def _defuzzified(self, y: Array) -> float:
        x, how = self.x, self.settings.defuzzifier
        if how in ("centroid", "bisector"):
            return _centroid(x, y) if how == "centroid" else _bisector(x, y)
        top = y >= y.max() - 1e-12
        flat = np.diff(x) * (top[1:] & top[:-1])
        if how == "mom" and not self.settings.grid_step and flat.sum() > 1e-6:
            return float(np.average((x[1:] + x[:-1]) / 2, weights=flat))
        return float({"mom": x[top].mean(), "som": x[top][0], "lom": x[top][-1]}[how])


Shape = tuple[tuple[float, float], Callable[[Array], Array]]


def _shapes(settings: RatingSettings) -> dict[str, Shape]:
    """Each signed term's span and membership function, and last those of "non existent"."""
    terms = settings.terms or {
        word: _usual_corners(settings.shape, level / 4) for level, word in enumerate(LEVELS)
    }
    shapes = {NO_LINK: _polygon([-0.001, 0, 0.001])}
    for text, corners in terms.items():
        sign, word = signed_word(text)
        if settings.shape == "gaussian":
            # The usual terms stop at 0, as the paper's triangles do: the sign is given separately.
            shape = _gaussian(*corners, low=-1 if settings.terms else 0)
        else:
            shape = _polygon(corners)
        shapes[word if word == NO_LINK else (sign or "+") + word] = shape
        if not sign and word != NO_LINK:
            shapes.setdefault(f"-{word}", _mirrored(shape))
    shapes[NO_LINK] = shapes.pop(NO_LINK)
    return shapes


def _usual_corners(shape: str, peak: float) -> list[float]:
    """Shapes whose neighbors cross at half height. The triangles are the paper's Eqs. 2 to 6."""
    if shape == "gaussian":
        return [peak, 0.125 / np.sqrt(2 * np.log(2))]
    offsets = [-4, 0, 4] if shape == "triangle" else [-3, -1, 1, 3]
    return np.clip(peak + np.array(offsets) / 16, 0, 1).tolist()


def _polygon(corners: list[float]) -> Shape:
    left, rise, fall, right = corners[0], corners[1], corners[-2], corners[-1]

    def membership(x: Array) -> Array:
        up = (x - left) / (rise - left) if rise > left else x >= left
        down = (right - x) / (right - fall) if right > fall else x <= right
        return np.clip(np.minimum(up, down), 0.0, 1.0)

    return (left, right), membership


def _gaussian(mean: float, deviation: float, *, low: float) -> Shape:
    span = max(low, mean - 8 * deviation), min(1, mean + 8 * deviation)
    return span, lambda x: np.exp(-(((x - mean) / deviation) ** 2) / 2) * (x >= low)


def _mirrored(shape: Shape) -> Shape:
    (left, right), membership = shape
    return (-right, -left), lambda x: membership(-x)


def _grid(step: float, spans: list[tuple[float, float]]) -> Array:
    if step:
        return np.arange(-1, 1 + step / 2, step).round(10).clip(-1, 1)
    # A point just outside each end keeps an upright side upright.
    outside = np.array(spans) + np.array([-1e-10, 1e-10])
    inside = [np.linspace(*span, POINTS_A_TERM) for span in spans]
    return np.unique(np.concatenate([*inside, outside.ravel()]).round(12).clip(-1, 1))


def _centroid(x: Array, y: Array) -> float:
    """The center of gravity of the area under the straight lines through the points."""
    width, moments = np.diff(x), (2 * x[:-1] + x[1:]) * y[:-1] + (x[:-1] + 2 * x[1:]) * y[1:]
    area = (width * (y[:-1] + y[1:])).sum()
    return float((width * moments).sum() / (3 * area)) if area else np.nan


def _bisector(x: Array, y: Array) -> float:
    """The point that halves the area; the middle of the gap, if a gap does."""

    def from_left(x: Array, y: Array) -> float:
        areas = np.concatenate([[0], np.cumsum(np.diff(x) * (y[:-1] + y[1:]) / 2)])
        cell = np.searchsorted(areas, areas[-1] * (0.5 - 1e-9)) - 1
        rest, slope = areas[-1] / 2 - areas[cell], np.diff(y)[cell] / np.diff(x)[cell]
        height = np.sqrt(max(y[cell] ** 2 + 2 * slope * rest, 0))
        return x[cell] + 2 * rest / (y[cell] + height)

    return (from_left(x, y) - from_left(-x[::-1], y[::-1])) / 2

"""What a report says of a map or a chart. The JavaScript in ``web`` draws it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from marchland.analysis.reports.wording import isolated
from marchland.simulation.arrays import Array

if TYPE_CHECKING:
    from marchland.analysis.reports.drawing import Drawing

# Okabe and Ito's palette.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#f0e442")
GRAY = "#56616c"
OBSERVED = "#7b8591"
NAMED_DISTRICTS = 6
Shape = Literal["speck", "dot", "square", "triangle", "diamond", "star", "cross"]


def rounded(values: ArrayLike, digits: int = 4) -> Any:
    """Nested lists of numbers that are short as text, with None for what is missing."""
    array = np.asarray(values, dtype=float)
    distinct, places = np.unique(array, return_inverse=True)
    shown = [_rounded(value, digits) for value in distinct.tolist()]
    return np.array(shown, dtype=object)[places].reshape(array.shape).tolist()


def _rounded(value: float, digits: int) -> float | None:
    if not np.isfinite(value):
        return None
    whole = abs(value) >= 10 ** (digits - 1) or value.is_integer()
    return round(value) if whole else float(f"{value:.{digits}g}")


@dataclass(frozen=True)
class Markers:
    """Symbols of one kind on a map, such as depots.

    Parameters
    ----------
    name
        What the key calls them.
    at
        Districts' numbers, or longitudes and latitudes with shape (marker, 2).
    names
        The first markers' own names, which are written where there is room.
    shape
        ``speck`` suits hundreds of points, such as events.
    routes, route_name
        Lines in the same color, each a list of places like ``at``, and what the key calls them.
    """

    name: str
    at: ArrayLike
    _: KW_ONLY
    names: Sequence[str] = ()
    shape: Shape = "dot"
    color: str = "#17293a"
    routes: Sequence[ArrayLike] = ()
    route_name: str = ""

    def described(self, drawing: "Drawing") -> dict[str, Any]:
        """For the drawing code."""

        def points(places: ArrayLike) -> Any:
            at = np.asarray(places, dtype=float)
            found = drawing.project(at) if at.ndim == 2 else drawing.points[at.astype(int)]
            # A thousandth of the map: enough to draw, and too coarse to recover a source's rows.
            return found[np.isfinite(found).all(axis=1)].round().astype(int).tolist()

        placed = points(self.at)
        if len(self.names) and len(placed) < len(np.asarray(self.at)):
            raise ValueError(f"The markers {self.name!r} have names, so each needs a place.")
        return {
            "name": isolated(self.name),
            "points": placed,
            "names": [isolated(str(name)) for name in self.names],
            "shape": self.shape,
            "color": self.color,
            "routes": [points(route) for route in self.routes],
            "routeName": self.route_name,
        }


@dataclass(frozen=True)
class Map:
    """Districts, colored by a value each. With no values, a plain ground for markers.

    Parameters
    ----------
    values
        In the world's order. NaN is gray, and the key calls it ``missing``.
    unit
        The title of the color key, such as "Events in 6 months".
    scale
        ``count`` runs from 0 by square roots, ``chance`` from 0 to 1 in percent, ``change`` from
        blue through white to red, and ``level`` evenly over the values.
    limit
        The top of the scale, which by default suits the values.
    categories
        Names, if the values are places in this list.
    named
        The numbers of the districts to name. By default, those with the largest values.
    outlined, outline
        A mask of districts to draw a line around, and what the key calls them.
    focus
        A mask of the districts to close in on. The reader can still zoom out.
    """

    title: str
    values: ArrayLike | None = None
    _: KW_ONLY
    unit: str = ""
    scale: Literal["count", "chance", "change", "level"] = "count"
    limit: float | None = None
    categories: Sequence[str] | None = None
    named: Sequence[int] | None = None
    outlined: ArrayLike = ()
    outline: str = "Where it acts"
    focus: ArrayLike = ()
    missing: str = "No data"
    markers: Sequence[Markers] = ()

    @property
    def numbers(self) -> Array:
        """The values as floats; none if there are none."""
        return np.asarray([] if self.values is None else self.values, dtype=float)

    def described(self, drawing: "Drawing", alike: Sequence[Self] = ()) -> dict[str, Any]:
        """For the drawing code, on a scale that also holds the maps ``alike``."""
        values = self.numbers
        if self.values is not None and values.shape != (len(drawing.points),):
            raise ValueError(f"The map {self.title!r} needs one value for each district.")
        sizes = np.nan_to_num(values if self.scale == "level" else np.abs(values))
        largest = np.argsort(-sizes, kind="stable")[:NAMED_DISTRICTS]
        standing_out = largest[sizes[largest] > sizes.min(initial=np.inf)]
        named = self.named if self.named is not None else () if self.categories else standing_out
        return {
            "type": "map",
            **{
                key: isolated(getattr(self, key)) for key in ("title", "unit", "outline", "missing")
            },
            "values": None if self.values is None else rounded(values, 5),
            "scale": self._scale(np.concatenate([each.numbers for each in alike or [self]])),
            "categories": self.categories and [isolated(str(name)) for name in self.categories],
            "named": [int(number) for number in named],
            "outlined": np.flatnonzero(self.outlined).tolist(),
            "focus": drawing.view(self.focus),
            "markers": [each.described(drawing) for each in self.markers],
        }

    def _scale(self, values: Array) -> dict[str, Any]:
        values = values[np.isfinite(values)]
        if self.scale == "chance":
            return {"low": 0, "high": self.limit or 1, "chances": True}
        largest = float(np.abs(values).max(initial=0))
        top = largest or 1.0
        if self.scale != "level" and len(values) >= 20:
            # One or two far above the rest, such as a capital, would leave all others pale.
            top = min(top, 2 * np.sort(np.abs(values))[-3] or top)
        high = self.limit or _round_up(top, top)
        ends = {"low": 0.0, "high": high, "root": self.scale != "level", "open": largest > high}
        if self.scale == "change" or (values < 0).any():
            return ends | {"low": -high}
        if self.scale == "level" and not self.limit and len(values) and (span := np.ptp(values)):
            return ends | {"low": -_round_up(-values.min(), span), "high": _round_up(largest, span)}
        return ends


def _round_up(value: float, span: float) -> float:
    """To a round number, by less than half of ``span``."""
    unit = 10 ** np.floor(np.log10(span)) / 2.5
    return float(f"{np.ceil(value / unit - 1e-9) * unit:.12g}")


@dataclass(frozen=True)
class Line:
    """One series of a chart. On cards, its arrays have shape (district, x).

    Parameters
    ----------
    name
        What the key calls it. With none it is left out of the key.
    at
        The place on the chart's ``x`` of the first value, or a list of each value's place.
    low, high
        The edges of a band around it.
    kind
        ``observed`` is thin and gray, and ``bars`` are gray unless given a color.
    """

    name: str
    values: ArrayLike
    _: KW_ONLY
    at: int | Sequence[int] = 0
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    color: str | None = None
    kind: Literal["solid", "dashed", "observed", "bars"] = "solid"

    @classmethod
    def of_draws(cls, name: str, draws: Array, **keys: Any) -> Self:
        """The mean and the middle 90% of draws, which run along the last axis."""
        low, high = np.quantile(draws, [0.05, 0.95], axis=-1)
        return cls(name, draws.mean(axis=-1), low=low, high=high, **keys)


@dataclass(frozen=True)
class Chart:
    """Lines, bands or bars over evenly spaced places, such as months.

    Parameters
    ----------
    title
        What is measured, with its unit.
    x
        Each place's label. As many are written as fit.
    x_name
        What those are, unless they are dates.
    covers
        Values that the upright axis must reach.
    band_name
        What the key calls the bands.
    """

    title: str
    x: Iterable[Any]
    lines: Sequence[Line]
    _: KW_ONLY
    x_name: str = ""
    covers: Sequence[float] = (0,)
    band_name: str = "9 runs in 10"

    def described(self, packed: Callable[[ArrayLike], Any] | None = None) -> dict[str, Any]:
        """For the drawing code. ``packed`` gives the form in which an array is stored."""
        packed = packed or (lambda values: rounded(values, 6))
        lines, colors = [], iter(COLORS * len(self.lines))
        for line in self.lines:
            gray = line.kind in ("observed", "bars")
            arrays = {key: getattr(line, key) for key in ("values", "low", "high")}
            lines.append(
                {
                    "name": isolated(line.name),
                    "color": line.color or (OBSERVED if gray else next(colors)),
                    "kind": {"solid": "", "dashed": "mean"}.get(line.kind, line.kind),
                    "at" if np.ndim(line.at) else "from": np.asarray(line.at).tolist(),
                    **{key: packed(each) for key, each in arrays.items() if each is not None},
                }
            )
        return {
            "type": "chart",
            "title": isolated(self.title),
            "x": [isolated(str(label)) for label in self.x],
            "lines": lines,
            "range": rounded(self.covers),
            "xName": self.x_name,
            "bandName": self.band_name,
        }

"""Weekly series of many places, the windows cut from them, and their scaling."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from marchland.analysis.warning.presets import Design
from marchland.scenarios.geography.names import fold
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.panel import Panel, Shares

QUIET = 0.02  # Added to a weekly level before a logarithm or a power: one count a year.


class TooShortError(MarchlandError):
    """The history holds too few weeks to train on."""

    def __init__(self, design: Design) -> None:
        super().__init__(
            f"Training needs a place with {design.weeks_needed} observed weeks "
            f"({design.lookback} to read, {design.horizon} to forecast and {design.validation} to "
            f"validate) and a death before the last {design.validation}. Give a longer history."
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Weekly:
    """Features by place and week.

    Parameters
    ----------
    places
        Countries, or the ids of districts.
    features
        Event types or other columns, with ``deaths`` last.
    values
        Shape (place, week, feature). NaN marks what was not observed.
    source
        Who coded the events, or ``panel`` for a table that was weekly already.
    level
        ``country`` or ``district``.
    names
        The names of places that are known by an id.
    shares
        The parts of the features that come from rows which end in a later week.
    unplaced
        By district, a sentence on the share of events that none holds.
    """

    places: tuple[str, ...]
    features: tuple[str, ...]
    calendar: Calendar
    values: Array
    source: str = "panel"
    level: str = "country"
    names: Mapping[str, str] = field(default_factory=dict)
    shares: Shares | None = None
    unplaced: str = ""

    def __len__(self) -> int:
        return self.values.shape[1]

    @property
    def deaths(self) -> Array:
        """Shape (place, week)."""
        return self.values[..., -1]

    @property
    def panel(self) -> Panel:
        """The same as a panel, with a series for each feature."""
        series = dict(zip(self.features, self.values.T, strict=True))
        return Panel(calendar=self.calendar, series=series, shares=self.shares)

    def name(self, place: str) -> str:
        """What a reader calls a place."""
        return self.names.get(place, place)

    def find(self, place: str) -> int:
        """The row of a place, by its id or by a name that no other has."""
        if place in self.places:
            return self.places.index(place)
        names = [self.name(each) for each in self.places]
        rows = [row for row, name in enumerate(names) if fold(place) == fold(name)]
        if len(rows) > 1:
            choices = ", ".join(self.places[row] for row in rows)
            raise MarchlandError(f"{place!r} may be any of {choices}. Give one of those.")
        if not rows:
            raise unknown(f"{self.level} with a forecast", place, names)
        return rows[0]

    def weeks_ahead(self, horizon: int) -> list[str]:
        """The first days of the weeks that follow."""
        return [self.calendar.label(len(self) + week) for week in range(horizon)]

    def before(self, week: int) -> Self:
        """The weeks strictly before ``week``, with nothing of rows that end later."""
        past = self.panel.before(week)
        values = np.stack([each.T for each in past.series.values()], axis=-1)
        return replace(self, values=values, shares=past.shares)

    def only(self, wanted: Array) -> Self:
        """The places where ``wanted`` is true, to forecast from as they stand."""
        places = tuple(name for name, keep in zip(self.places, wanted, strict=True) if keep)
        return replace(self, places=places, values=self.values[wanted], shares=None)

    def violent(self, earlier: Collection[str] = ()) -> Self:
        """The places that have seen a death, in these weeks or ``earlier``."""
        return self.only(np.any(self.deaths > 0, axis=1) | np.isin(self.places, list(earlier)))

    def with_features(self, features: tuple[str, ...]) -> Self:
        """The given features. An event type that never occurs counts 0 in the observed weeks."""
        none = np.where(np.isnan(self.values).all(axis=-1), np.nan, 0.0)
        columns = dict(zip(self.features, np.moveaxis(self.values, -1, 0), strict=True))
        values = np.stack([columns.get(name, none) for name in features], axis=-1)
        return replace(self, features=features, values=values, shares=None)

    def occurring(self) -> tuple[str, ...]:
        """The features that are ever other than zero."""
        seen = np.any(np.abs(self.values) > 0, axis=(0, 1))
        return tuple(name for name, keep in zip(self.features, seen, strict=True) if keep)


@dataclass(frozen=True, eq=False)
class Scaling:
    """Counts as log(1 + count), and other features as (value - low) / span.

    Parameters
    ----------
    logged
        Shape (feature,).
    low, span
        Shape (place, feature). New extremes are not clipped.
    baseline
        Each scaled feature's mean, shape (place, feature): where attributions start from.
    """

    logged: Array
    low: Array
    span: Array
    baseline: Array

    @classmethod
    def fit(cls, values: Array, logged: Array) -> Self:
        """The scaling of values shaped (place, week, feature). A zero range scales by 1."""
        low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        scaling = cls(logged, low, np.where(high > low, high - low, 1.0), low)
        weeks = np.maximum(np.isfinite(values).sum(axis=1), 1)
        return replace(scaling, baseline=np.nansum(scaling.scaled(values), 1, float) / weeks)

    def scaled(self, values: Array) -> Array:
        """Values shaped (place, week, feature), as the network reads them."""
        linear = (values - self.low[:, None]) / self.span[:, None]
        return np.log1p(values, out=linear, where=self.logged).astype(np.float32)

    def unscaled(self, scaled: Array) -> Array:
        """The values that rows shaped (place, feature) stand for."""
        return np.expm1(scaled, out=self.low + scaled * self.span, where=self.logged)

    @property
    def deaths(self) -> Array:
        """The low and the span of deaths, shape (place, 2)."""
        return np.stack([self.low[:, -1], self.span[:, -1]], axis=1).astype(np.float32)


class Windows:
    """Every lookback without a missing week that is followed by an observed one.

    Attributes
    ----------
    place, origin
        For each window, its place and the number of weeks before its first target.
    weight
        How often it is trained on. This depends on the lookback only: weighting by what
        followed would bias the forecast.
    """

    def __init__(self, series: Weekly, scaling: Scaling, design: Design) -> None:
        lookback, horizon = design.lookback, design.horizon
        scaled = scaling.scaled(series.values)
        self._scales, self._lookback = scaling.deaths, lookback
        self._inputs = sliding_window_view(scaled, lookback, axis=1).swapaxes(2, 3)
        self._targets = sliding_window_view(series.deaths.astype(np.float32), horizon, axis=1)
        observed = np.all(np.isfinite(scaled), axis=-1)
        whole = np.all(sliding_window_view(observed, lookback, axis=1), axis=-1)
        followed = np.isfinite(self._targets[:, lookback:]).any(axis=-1)
        self.place, first = np.nonzero(whole[:, :-horizon] & followed)
        self.origin = first + lookback
        logs = sliding_window_view(np.log1p(series.deaths), lookback, axis=1).mean(axis=-1)
        age = (self.origin.max(initial=0) - self.origin) / (design.half_life or np.inf)
        self.weight = (np.expm1(logs[self.place, first]) + QUIET) ** design.focus * 0.5**age

    def sample(self, among: Array, count: int, random: np.random.Generator) -> Array:
        """Draw windows by weight, with replacement, from those where ``among`` is true."""
        weight = self.weight * among
        return random.choice(len(weight), count, p=weight / weight.sum())

    def __getitem__(self, chosen: Array) -> tuple[Array, Array, Array]:
        """The scaled lookbacks, the scales of their deaths, and the deaths that followed."""
        place, origin = self.place[chosen], self.origin[chosen]
        inputs = self._inputs[place, origin - self._lookback]
        return inputs, self._scales[place], self._targets[place, origin]

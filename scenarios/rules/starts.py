"""Starting values of concepts, as a scenario writes them."""

from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat, model_validator

from marchland.scenarios.registry import Context
from marchland.scenarios.schema import PlaceSettings
from marchland.scenarios.settings import Settings
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.rules.cognitive_map import starts

SOURCES = (
    "value",
    "uniform",
    "normal",
    "inverse_gaussian",
    "same_as",
    "opposite_of",
    "table",
    "history",
    "when",
)


class AreaSettings(PlaceSettings):
    """A place with a start of its own."""

    start: "StartSettings"
    """The start there."""


class StartSettings(Settings):
    """A concept's start: a number, or a table with one source. Draws are clipped to its range."""

    value: float | None = Field(None, ge=-1, le=1)
    """The same number everywhere."""
    uniform: tuple[float, float] | None = None
    """Drawn between a low and a high value."""
    normal: tuple[float, Annotated[float, Field(ge=0)]] | None = None
    """Drawn with this mean and standard deviation."""
    inverse_gaussian: tuple[PositiveFloat, PositiveFloat] | None = None
    """Drawn with this mean and shape."""
    same_as: str | None = None
    """Another concept's start."""
    opposite_of: str | None = None
    """One minus another concept's start."""
    table: str | None = None
    """The name of one of the scenario's tables, with `column`."""
    column: str | None = None
    """The table's column. By default the concept's name."""
    history: str | None = None
    """`events` or `deaths`, totaled over the history."""
    scale: Literal["rank", "range", "none"] = "none"
    """Bring data to 0-1: as the share of the other districts that are lower, or linearly."""
    when: str | None = None
    """A concept on whose start this one depends, with `above`, `then` and `otherwise`."""
    above: float = 0.5
    """The level that `when` is compared with."""
    then: "StartSettings | None" = None
    """The start where `when` is above that level."""
    otherwise: "StartSettings | None" = None
    """The start elsewhere."""
    areas: list[AreaSettings] = Field([])
    """Places that start differently. Later ones win."""

    @model_validator(mode="before")
    @classmethod
    def _number_alone(cls, data: Any) -> Any:
        return {"value": data} if isinstance(data, int | float | str) else data

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(getattr(self, source) is not None for source in SOURCES) != 1:
            raise ValueError(f"Give a number, or exactly one of {', '.join(SOURCES)}.")
        if len({self.when is None, self.then is None, self.otherwise is None}) > 1:
            raise ValueError("when, then and otherwise go together.")
        if self.scale != "none" and self.table is None and self.history is None:
            raise ValueError("scale goes with table or history.")
        if self.column is not None and self.table is None:
            raise ValueError("column goes with table.")
        return self

    def build(self, concept: str, low: float, context: Context) -> starts.Start:
        """The start of a concept whose range begins at ``low``."""
        start = self._source(concept, low, context)
        areas = [(area.build(), area.start.build(concept, low, context)) for area in self.areas]
        for place, _ in areas:
            place.named(context.world)
        return starts.ByArea(areas, start) if areas else start

    def _source(self, concept: str, low: float, context: Context) -> starts.Start:
        drawn = self.normal or self.inverse_gaussian
        mean = sum(self.uniform) / 2 if self.uniform else drawn[0] if drawn else low
        if not low <= mean <= 1:
            raise MarchlandError(
                f"Draws for {concept!r} would pile up at an end of its range, {low:g} to 1, since "
                f"their mean is {mean:g}. Give a share, not a percentage."
            )
        if self.uniform:
            return starts.Uniform(*self.uniform)
        if self.normal:
            return starts.Normal(*self.normal)
        if self.inverse_gaussian:
            return starts.InverseGaussian(*self.inverse_gaussian)
        if self.same_as is not None:
            return starts.SameAs(self.same_as)
        if self.opposite_of is not None:
            return starts.SameAs(self.opposite_of, times=-1, plus=1)
        if self.when is not None and self.then and self.otherwise:
            branches = (each.build(concept, low, context) for each in (self.then, self.otherwise))
            return starts.Conditional(self.when, self.above, *branches)
        values = np.array([self.value]) if self.value is not None else self._data(concept, context)
        for number in np.flatnonzero(~((low <= values) & (values <= 1)))[:1]:
            raise MarchlandError(
                f"{concept!r} would start at {values[number]:g} in {context.world.names[number]}, "
                f'outside {low:g} to 1. For data, add scale = "rank" or "range".'
            )
        return values

    def _data(self, concept: str, context: Context) -> Array:
        if self.table is not None:
            if self.table not in context.tables:
                raise unknown("table", self.table, context.tables)
            before: Any = context.calendar.first_day(1) if context.calendar.dated else None
            values = context.tables[self.table].values(self.column or concept, before=before)
        elif context.panel is None:
            raise MarchlandError(
                f"{concept!r} starts from the history, so add a [history] section."
            )
        elif self.history not in context.panel.series:
            raise unknown("series of the history", str(self.history), context.panel.series)
        else:
            values = pd.DataFrame(context.panel.series[str(self.history)]).mean().to_numpy()
            values = values * len(context.panel)
        for number in np.flatnonzero(np.isnan(values))[:1]:
            raise MarchlandError(
                f"{concept!r} has no starting value for {context.world.names[number]} "
                f"({context.world.ids[number]}) in {self.table or 'the history'}. Fill it in."
            )
        return _scaled(values, self.scale)


def _scaled(values: Array, scale: Any) -> Array:
    if scale == "rank":
        return np.searchsorted(np.sort(values), values) / max(len(values) - 1, 1)
    return (values - values.min()) / (np.ptp(values) or 1.0) if scale == "range" else values

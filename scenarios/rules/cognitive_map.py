"""The ``cognitive_map`` section of a scenario."""

from functools import cache
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from marchland.scenarios.readers.maps.read import MapFileSettings
from marchland.scenarios.registry import OWN_COUPLINGS, Context, RuleSettings, typed_section
from marchland.scenarios.schema import PlaceSettings
from marchland.scenarios.settings import OneOrMore, Settings, located, validated
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.rules.cognitive_map import starts
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap
from marchland.simulation.rules.cognitive_map.couplings import COUPLINGS, Coupling, FunctionCoupling
from marchland.simulation.rules.cognitive_map.inference import Inference, Transfer
from marchland.simulation.rules.cognitive_map.rule import PRESETS, CognitiveMap

SOURCES = (
    *("value", "uniform", "normal", "inverse_gaussian"),
    *("same_as", "opposite_of", "table", "history", "when"),
)
_PASSED_ON = (
    *("memory", "gain", "steepness", "inference", "transfer", "hold_drivers", "signed"),
    *("settle", "watch", "tolerance", "patience", "max_iterations"),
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


@cache
def coupling_section(name: str) -> type[RuleSettings]:
    """The keys of a type of coupling. A registered function has those that all types share."""
    kind = COUPLINGS.get(name, Coupling)
    # Only the paper's threshold coupling has published sizes to fall back on.
    required = () if name == "threshold_impact" else ("rate", "impact", "decay")
    return typed_section(kind.__name__, kind, required)


def _with_defaults(keys: dict[str, Any]) -> dict[str, Any]:
    """A coupling with the keys that were left out, so that ``run.json`` states them."""
    known = coupling_section(str(keys.get("type"))).model_fields
    return {name: key.default for name, key in known.items() if not key.is_required()} | keys


class CognitiveMapSettings(RuleSettings, MapFileSettings):
    """One fuzzy cognitive map in every district, coupled across borders."""

    links: list[tuple[str, str, float]] = Field([])
    """The map as [source, target, weight] rows, in place of a file."""
    concepts: list[str] = Field([])
    """With `links`: the order of the concepts, and any that have no link."""
    weights: dict[str, dict[str, float]] = Field({})
    """Weights that replace the map's, as `weights.SOURCE.TARGET`."""
    preset: Literal["paper", "fcmpy", "mental_modeler"] | None = None
    """The dynamics of the paper's procedure or of another tool. Other keys override it."""
    memory: float = Field(1.0, ge=0, le=1)
    """Weight of a concept's own last value."""
    gain: float = Field(1.0, ge=0, le=5)
    """Multiplies every link and push."""
    inference: Inference = "modified"
    """Modified Kosko, Kosko (no memory), or rescaled (on 2C - 1)."""
    transfer: Transfer = "rectified_tanh"
    """The function that keeps concepts in range."""
    steepness: float = Field(1.0, ge=0, le=20)
    """Slope of the transfer function."""
    hold_drivers: bool = True
    """Concepts with no incoming link keep their values."""
    signed: bool = False
    """Concepts range from -1 even if the transfer function stays above 0."""
    settle: bool = False
    """Iterate the local map until stable within each step, not just once."""
    watch: OneOrMore[str] = Field([])
    """The concepts that must be stable. By default all."""
    tolerance: float = Field(0.001, ge=0)
    """The largest change that counts as stable."""
    patience: int = Field(2, ge=1)
    """Stable iterations needed in a row."""
    max_iterations: int = Field(100, ge=1, le=100_000)
    """When to give up. The report says how often that happened."""
    settle_first: bool | None = None
    """Take 100 coupled steps before step 0. By default, when the map bears on events."""
    initial: dict[str, StartSettings] = Field({})
    """Starting values by concept."""
    default_initial: StartSettings | None = None
    """The start of the other concepts. By default 0.5."""
    couplings: OneOrMore[Annotated[dict[str, Any], AfterValidator(_with_defaults)]] = Field([])
    """Effects across borders. Each has a `type`, a `source` and a `target`."""

    @model_validator(mode="before")
    @classmethod
    def _with_preset(cls, data: Any) -> Any:
        return {**PRESETS.get(str(data.get("preset")), {}), **data}

    def build(self, context: Context) -> CognitiveMap:
        concept_map = self._map(context)
        keys = {key: getattr(self, key) for key in _PASSED_ON}
        low = CognitiveMap(map=concept_map, **keys).bounds[0]
        initial = {}
        for concept, start in self.initial.items():
            with located(f"initial.{concept}"):
                concept_map.number(concept)
                initial[concept] = start.build(concept, low, context)
        if self.default_initial is not None:
            with located("default_initial"):
                keys["default_initial"] = self.default_initial.build("each concept", low, context)
        drives_rate = any(_drives_events(rule, concept_map) for rule in context.rules.values())
        return CognitiveMap(
            map=concept_map,
            initial=initial,
            couplings=[
                _coupling(*each, concept_map, context) for each in enumerate(self.couplings)
            ],
            settle_first=drives_rate if self.settle_first is None else self.settle_first,
            **keys,
        )

    def _map(self, context: Context) -> ConceptMap:
        inline = bool(self.links or self.concepts)
        if inline == (self.map is not None):
            raise MarchlandError("Give either map, a file, or links, and not both.")
        for key in ("transpose", "divide_by", "participant", "resample_experts") if inline else ():
            if getattr(self, key) != MapFileSettings.model_fields[key].default:
                raise MarchlandError(f"{key} goes with a map file, not with links. Remove it.")
        concept_map = ConceptMap.from_links(self.links, self.concepts) if inline else self.read()
        for source, targets in self.weights.items():
            for target, weight in targets.items():
                with located(f"weights.{source}.{target}"):
                    if not concept_map.linked[
                        concept_map.number(source), concept_map.number(target)
                    ]:
                        raise MarchlandError(
                            f"The map has no link from {source!r} to {target!r}. Write the source "
                            "first, or list the link in the map, with the weight 0 if need be."
                        )
                    concept_map = concept_map.with_weight(source, target, weight)
        return concept_map


def _drives_events(rule: RuleSettings, concept_map: ConceptMap) -> bool:
    """Whether a rule scales something by one of the concepts, or matches on one."""
    scales = getattr(rule, "elasticity", None) is not None
    read = [getattr(rule, "source", None)] if scales else getattr(rule, "simulated", ())
    return any(name in concept_map.concepts for name in read)


def _coupling(number: int, keys: dict[str, Any], concept_map: ConceptMap, context: Context) -> Any:
    with located(f"couplings.{number}"):
        name = str(keys.get("type", ""))
        if name not in COUPLINGS and name not in OWN_COUPLINGS:
            raise unknown("coupling type", name, (*COUPLINGS, *OWN_COUPLINGS))
        given = validated(coupling_section(name), keys).model_dump(exclude={"type"})
        if name in COUPLINGS:
            coupling = COUPLINGS[name](**given)
        else:
            coupling = FunctionCoupling(function=OWN_COUPLINGS[name], **given)
        concept_map.number(coupling.target)
        context.world.layer(coupling.layer)
        return coupling

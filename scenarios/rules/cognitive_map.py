"""The ``cognitive_map`` section of a scenario."""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from marchland.scenarios.readers.maps.read import MapFileSettings
from marchland.scenarios.registry import OWN_COUPLINGS, Context, RuleSettings, typed_section
from marchland.scenarios.rules.starts import StartSettings
from marchland.scenarios.settings import OneOrMore, located, validated
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.rule import EVENT_RATE
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap
from marchland.simulation.rules.cognitive_map.couplings import COUPLINGS, Coupling, FunctionCoupling
from marchland.simulation.rules.cognitive_map.inference import Inference, Transfer
from marchland.simulation.rules.cognitive_map.rule import PRESETS, CognitiveMap

_PASSED_ON = (
    *("memory", "gain", "steepness", "inference", "transfer", "hold_drivers", "signed"),
    *("settle", "watch", "tolerance", "patience", "max_iterations"),
)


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
    """Take 100 coupled steps before step 0. By default, when the map drives the event rate."""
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
        drives_rate = any(
            getattr(rule, "target", None) == EVENT_RATE.name
            and getattr(rule, "source", None) in concept_map.concepts
            for rule in context.rules.values()
        )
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


def _coupling(place: int, keys: dict[str, Any], concept_map: ConceptMap, context: Context) -> Any:
    with located(f"couplings.{place}"):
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

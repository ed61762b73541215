"""What the editors hold. It has names and numbers only, so a browser can never name a file."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, StringConstraints, model_validator

from marchland.analysis.app import limits
from marchland.analysis.app.drawing import arranged
from marchland.analysis.app.session import Session
from marchland.scenarios.settings import Settings
from marchland.simulation.rule import EVENT_RATE
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap
from marchland.simulation.rules.cognitive_map.couplings import COUPLINGS
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap
from marchland.simulation.rules.links import Link

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Size = Annotated[int, Field(le=limits.DISTRICTS)]


class Start(Settings):
    """A concept's starting value. ``kept`` leaves it as the open scenario has it."""

    kind: Literal["value", "normal", "uniform", "same_as", "opposite_of", "kept"] = "value"
    mean: float = Field(default=0.5, ge=-1, le=1)
    spread: float = Field(default=0.1, ge=0, le=1)
    """The standard deviation, or half the width of a uniform range."""
    other: str = ""

    def keys(self) -> Any:
        """The start as a scenario writes it. One that is kept is drawn to resemble itself."""
        if self.kind in ("same_as", "opposite_of"):
            return {self.kind: self.other}
        if self.kind == "uniform":
            return {"uniform": [round(self.mean + side * self.spread, 9) for side in (-1, 1)]}
        return self.mean if self.kind == "value" else {"normal": [self.mean, self.spread]}


class Concept(Settings):
    """A concept, with the name that it has in the open scenario, if any."""

    name: Name
    origin: str | None = None
    x: float = 0.5
    y: float = 0.5
    start: Start = Start()


class DraftCoupling(Settings):
    """One effect across borders."""

    type: Name
    source: Name
    target: Name
    layer: Name = "borders"
    neighbors: Literal["mean", "sum"] = "mean"
    parameters: dict[str, float] = Field(default={})

    def keys(self) -> dict[str, Any]:
        """The coupling as a scenario writes it."""
        return self.parameters | self.model_dump(exclude={"parameters"})


class Generator(Settings):
    """The keys of an invented space, within the app's limits."""

    type: Name
    rounds: int | None = Field(default=None, le=9)
    districts: Size | None = None
    rows: int | None = Field(default=None, le=44)
    columns: int | None = Field(default=None, le=44)
    degree: int | None = Field(default=None, le=20)
    rewiring: float | None = None
    seed: int | None = None

    def keys(self) -> dict[str, Any]:
        """The space as ``[districts.generate]``."""
        return self.model_dump(exclude_none=True)


class Draft(Settings):
    """A map, its couplings and the space to run them on."""

    title: Name = "My model"
    concepts: list[Concept] = Field(min_length=1, max_length=limits.CONCEPTS)
    links: list[tuple[Name, Name, float]] = Field(default=[], max_length=limits.LINKS)
    memory: float = 0.5
    gain: float = 0.75
    couplings: list[DraftCoupling] = Field(default=[], max_length=limits.COUPLINGS)
    drives: str = ""
    """The concept that scales the rate of events, where the space has events."""
    elasticity: float = 1.0
    space: Literal["current", "generated", "uploaded"] = "current"
    generator: Generator = Generator(type="planar_small_world", rounds=5)

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        names = [each.name for each in self.concepts]
        if len(set(names)) < len(names):
            raise ValueError("Two concepts have the same name. Rename one.")
        if any(end not in names for link in self.links for end in link[:2]):
            raise ValueError("A link joins a concept that is not on the map.")
        return self

    @property
    def map(self) -> ConceptMap:
        """The concepts and links."""
        return ConceptMap.from_links(self.links, [each.name for each in self.concepts])


def edited_rules(session: Session) -> tuple[str | None, str | None]:
    """The names of the map that the editors change, and of its link to the rate of events."""
    rules = session.setup.rules
    for name, rule in rules.items():
        if isinstance(rule, CognitiveMap):
            links = (
                other
                for other, link in rules.items()
                if isinstance(link, Link)
                and link.target == EVENT_RATE.name
                and link.source in rule.map.concepts
            )
            return name, next(links, None)
    return None, None


def draft_of(session: Session) -> tuple[Draft, str]:
    """The open scenario's map as a draft, or else a first pair of concepts and the reason why."""
    name, link = edited_rules(session)
    rule: Any = session.setup.rules.get(name or "")
    if (
        rule is None
        or len(rule.map.concepts) > limits.CONCEPTS
        or rule.map.linked.sum() > limits.LINKS
    ):
        pair = [Concept(name="grievance", y=0.2), Concept(name="unrest", y=0.8)]
        note = (
            f"The editor holds up to {limits.CONCEPTS} concepts and {limits.LINKS} links. This "
            "scenario's map is larger, so you start a new one."
        )
        return Draft(concepts=pair, links=[("grievance", "unrest", 0.5)]), note if rule else ""
    sections = session.document()["rules"]
    section, first = sections[name], session.tracks[0].engine(0).state
    default = section.get("default_initial", rule.default_initial)
    concepts = [
        Concept(
            name=concept,
            origin=concept,
            x=x,
            y=y,
            start=_start(section.get("initial", {}).get(concept, default), first[concept]),
        )
        for concept, (x, y) in zip(rule.map.concepts, arranged(rule.map, "flow"), strict=True)
    ]
    couplings = [
        DraftCoupling(
            **{key: getattr(each, key) for key in ("source", "target", "layer", "neighbors")},
            type=keys["type"],
            parameters={slider.name: slider.value for slider in each.parameters()},
        )
        for each, keys in zip(rule.couplings, section.get("couplings", []), strict=True)
    ]
    driving = {key: sections[link].get(key, 0) for key in ("source", "elasticity")} if link else {}
    draft = Draft(
        concepts=concepts,
        links=rule.map.links(),
        memory=rule.memory,
        gain=rule.gain,
        couplings=couplings,
        drives=driving.get("source", ""),
        elasticity=driving.get("elasticity", 1.0),
    )
    return draft, ""


def _start(given: Any, values: Any) -> Start:
    if isinstance(given, int | float):
        return Start(mean=given)
    kind, *more = given
    if not more and kind in ("same_as", "opposite_of"):
        return Start(kind=kind, other=given[kind])
    if not more and kind == "normal" and max(map(abs, given[kind])) <= 1:
        return Start(kind=kind, mean=given[kind][0], spread=given[kind][1])
    return Start(kind="kept", mean=np.round(values.mean(), 2), spread=np.round(values.std(), 2))


def coupling_templates() -> list[dict[str, Any]]:
    """Each kind of coupling, with its parameters' ranges and defaults."""
    return [
        {"type": name, "sliders": [*map(vars, kind(source="", target="").parameters())]}
        for name, kind in COUPLINGS.items()
    ]

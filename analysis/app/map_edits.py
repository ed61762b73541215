"""Edits to the scenario's first cognitive map: concepts, links, starts and couplings."""

from collections.abc import Mapping
from math import cos, pi, sin
from typing import Annotated, Any, Literal

from pydantic import Field

from marchland.analysis.app import limits
from marchland.analysis.app.loader import Loaded
from marchland.analysis.app.pruning import pruned
from marchland.analysis.app.requests import edit
from marchland.analysis.app.work import Name, Work, several, unused, with_value
from marchland.analysis.reports.concept_layout import Layout, arranged
from marchland.analysis.reports.wording import spoken
from marchland.scenarios.readers.maps.read import MapFileSettings
from marchland.scenarios.scenario import Scenario
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rule import EVENT_RATE
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap
from marchland.simulation.rules.cognitive_map.couplings import COUPLINGS
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap
from marchland.simulation.rules.links import Link

Share = Annotated[float, Field(ge=0, le=1)]
Places = Mapping[str, tuple[float, float]]
NEW_START = {"uniform": [0.25, 0.75]}
TEMPLATE_CONCEPTS = 5
#: The keys under which a scenario names a concept or a field.
_NAMING = ("source", "target", "by", "field", "same_as", "opposite_of", "when", "watch", "outcomes")
_DYNAMICS = ("memory", "gain", "steepness", "preset", "inference", "transfer", "signed", "settle")


def edited_map(scenario: Scenario) -> tuple[str, CognitiveMap | None]:
    """The map that the editors change, or else a name for a new one."""
    rules = scenario.setup.rules
    maps = ((name, rule) for name, rule in rules.items() if isinstance(rule, CognitiveMap))
    return next(maps, (unused("society", rules), None))


def driving_link(scenario: Scenario) -> tuple[str, Link | None]:
    """The link from that map to the rate of events, or else a name for a new one."""
    rules, (_, edited) = scenario.setup.rules, edited_map(scenario)
    concepts = edited.map.concepts if edited else ()
    for name, rule in rules.items():
        if isinstance(rule, Link) and rule.scales_rate and rule.source in concepts:
            return name, rule
    return unused("effect_on_events", rules), None


def places(now: Loaded) -> dict[str, tuple[float, float]]:
    """Each concept's place in the editor. Those that were never placed follow the flow."""
    rule, layout = edited_map(now.scenario)[1], now.work.extras.layout
    if rule is None or len(rule.map.concepts) > limits.CONCEPTS:
        return {}
    if not layout.keys() >= {*rule.map.concepts}:
        layout = _arranged(rule.map, "flow") | layout
    return {name: layout[name] for name in rule.map.concepts}


def _arranged(concept_map: ConceptMap, style: Layout) -> dict[str, tuple[float, float]]:
    found = arranged(concept_map, style).round(4).tolist()
    return dict(zip(concept_map.concepts, map(tuple, found), strict=True))


def written_out(now: Loaded) -> tuple[Work, list[str], dict[str, Any]]:
    """The work with its map's links in the scenario itself and every concept placed.

    Returns that work, the keys of the map's section, and the section.
    """
    name, rule = edited_map(now.scenario)
    section = {"type": "cognitive_map", "memory": 0.5, "gain": 0.75, "concepts": [], "links": []}
    if rule is not None:
        given = now.work.document["rules"][name]
        section = {k: v for k, v in given.items() if k not in {*MapFileSettings.model_fields}}
        section |= {"concepts": [*rule.map.concepts], "links": [*map(list, rule.map.links())]}
        section.pop("weights", None)
    section |= {key: several(section[key]) for key in ("couplings", "watch") if key in section}
    work = now.work.with_value(["rules", name], section).with_extras(layout=places(now))
    return work, ["rules", name], section


def _check(now: Loaded, *concepts: str) -> CognitiveMap:
    rule = edited_map(now.scenario)[1]
    if rule is None or not {*concepts} <= {*rule.map.concepts}:
        raise MarchlandError("That concept is no longer on the map.")
    return rule


def _check_name(now: Loaded, name: str) -> None:
    setup = now.scenario.setup
    fields = {each for rule in setup.rules.values() for f in rule.writes for each in f.names}
    if name in {*fields, *setup.inputs, EVENT_RATE.name}:
        raise MarchlandError(f"The model already has “{spoken(name)}”. Choose another name.")


def _with(now: Loaded, keys: list[Any], value: Any) -> Work:
    work, own, _ = written_out(now)
    return _unwaited(work, [*own, keys[0]]).with_value([*own, *keys], value)


@edit
def add_concept(now: Loaded, name: Name, x: Share, y: Share) -> Work:
    """Put a concept on the map."""
    _check_name(now, name)
    work, keys, section = written_out(now)
    work = work.with_value([*keys, "concepts"], [*section["concepts"], name])
    layout = work.extras.layout | {name: (x, y)}
    return work.with_value([*keys, "initial", name], NEW_START).with_extras(layout=layout)


@edit
def place_concept(now: Loaded, name: str, x: Share, y: Share) -> Work:
    """Move a concept."""
    _check(now, name)
    return now.work.with_extras(layout=places(now) | {name: (round(x, 4), round(y, 4))})


@edit
def arrange(now: Loaded, layout: Layout) -> Work:
    """Move every concept."""
    concept_map = _check(now).map
    limits.at_most(limits.CONCEPTS, len(concept_map.concepts), "concepts in the editor")
    return now.work.with_extras(layout=_arranged(concept_map, layout))


@edit
def rename_concept(now: Loaded, name: str, to: Name) -> Work:
    """Rename a concept, wherever the scenario names it."""
    concept_map = _check(now, name).map
    if to == name:
        return now.work
    _check_name(now, to)
    work, keys, section = written_out(now)

    def renamed(each: Any) -> Any:
        return to if each == name else each

    def followed(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {inner: followed(item, inner) for inner, item in value.items()}
        if isinstance(value, list):
            return [followed(item, key) for item in value]
        return renamed(value) if key in _NAMING else value

    starts = section.get("initial", {})
    if isinstance(start := starts.get(name), dict) and "table" in start:
        starts = starts | {name: {"column": name} | start}
    section = section | {
        "concepts": [*map(renamed, section["concepts"])],
        "links": [[renamed(a), renamed(b), weight] for a, b, weight in section["links"]],
        "initial": {renamed(concept): start for concept, start in starts.items()},
    }
    work = work.with_value(keys, section)
    for part in ("rules", "interventions", "run"):
        work = work.with_value([part], followed(work.document.get(part)))
    weights = {
        f"weights.{a}.{b}": f"weights.{renamed(a)}.{renamed(b)}" for a, b, _ in concept_map.links()
    }
    moved = {weights.get(k, k): v for k, v in work.extras.moved.get(keys[1], {}).items()}
    return pruned(
        now,
        work.with_extras(
            layout={renamed(each): at for each, at in work.extras.layout.items()},
            moved=work.extras.moved | ({keys[1]: moved} if moved else {}),
            waiting=[([*map(renamed, at)], followed(part)) for at, part in work.extras.waiting],
        ),
    )


@edit
def remove_concept(now: Loaded, name: str) -> Work:
    """Delete a concept, with its links and couplings."""
    concept_map = _check(now, name).map
    work, keys, section = written_out(now)
    if len(concept_map.concepts) == 1:
        return pruned(now, _unmoved(work, keys[1], "").with_value(keys, None))
    starts = {key: start for key, start in section.get("initial", {}).items() if key != name}
    lost = [key for key, start in starts.items() if name in _depends_on(start)]
    section = section | {
        "concepts": [each for each in section["concepts"] if each != name],
        "links": [link for link in section["links"] if name not in link[:2]],
        "initial": starts | dict.fromkeys(lost, 0.5),
        "watch": [each for each in section.get("watch", ()) if each != name],
        "couplings": [
            each
            for each in section.get("couplings", ())
            if name not in (each["source"], each["target"])
        ],
    }
    notes = [f"The start of “{spoken(each)}” followed it, and is now 0.5." for each in lost]
    work = _unmoved(work, keys[1], "couplings.").with_value(keys, section).noting(*notes)
    return pruned(now, _unwaited(work, [*keys, "initial", name]))


def _depends_on(start: Any) -> set[str]:
    if not isinstance(start, dict):
        return set()
    inner = [
        start.get("then"),
        start.get("otherwise"),
        *(a["start"] for a in start.get("areas", ())),
    ]
    return {start[key] for key in _NAMING if key in start}.union(*map(_depends_on, inner))


def _unmoved(work: Work, rule: str, prefix: str) -> Work:
    """The work without the first positions of sliders whose names now mean something else."""
    kept = {k: v for k, v in work.extras.moved.get(rule, {}).items() if not k.startswith(prefix)}
    return work.with_extras(moved=with_value(work.extras.moved, [rule], kept or None))


def _unwaited(work: Work, keys: list[str]) -> Work:
    """The work without the parts kept aside under these keys, which the visitor has since set."""
    waiting = [part for part in work.extras.waiting if part[0][: len(keys)] != keys]
    return work.with_extras(waiting=waiting)


@edit
def add_link(now: Loaded, source: str, target: str) -> Work:
    """Link two concepts, unless they are linked."""
    links = [*map(list, _check(now, source, target).map.links())]
    if [source, target] in [link[:2] for link in links]:
        return now.work
    return _with(now, ["links"], [*links, [source, target, 0.5]])


@edit
def remove_link(now: Loaded, source: str, target: str) -> Work:
    """Delete a link."""
    links = _check(now, source, target).map.links()
    work = _with(now, ["links"], [[*each] for each in links if each[:2] != (source, target)])
    return pruned(now, work)


@edit
def start_afresh(now: Loaded, shape: Literal["star", "cycle", "blank"]) -> Work:
    """Replace the map with a star, whose points feed its center, a cycle, or one lone concept."""
    turns = [2 * pi * each / TEMPLATE_CONCEPTS for each in range(TEMPLATE_CONCEPTS)]
    ring = [(round(0.5 + 0.35 * sin(at), 4), round(0.52 - 0.45 * cos(at), 4)) for at in turns]
    points = {"star": [(0.5, 0.5), *ring], "cycle": ring, "blank": [(0.5, 0.5)]}[shape]
    names = [f"concept {number}" for number in range(1, len(points) + 1)]
    links = [(each, names[0], 0.2) for each in names[1:]]
    if shape == "cycle":
        links = [(a, b, 0.9) for a, b in zip(names, [*names[1:], names[0]], strict=True)]
    concept_map = ConceptMap.from_links(links, names)
    starts = {"initial": dict.fromkeys(names, NEW_START)}
    return with_map(now, concept_map, dict(zip(names, points, strict=True)), starts)


def with_map(now: Loaded, concept_map: ConceptMap, layout: Places, more: dict[str, Any]) -> Work:
    """The work with another map, under the same dynamics."""
    limits.at_most(limits.CONCEPTS, len(concept_map.concepts), "concepts")
    limits.at_most(limits.LINKS, len(concept_map.links()), "links")
    work, keys, section = written_out(now)
    for name in {*concept_map.concepts} - {*section["concepts"]}:
        _check_name(now, name)
    section = {key: section[key] for key in ("type", *_DYNAMICS) if key in section} | more
    section |= {"concepts": [*concept_map.concepts], "links": [*map(list, concept_map.links())]}
    work = _unwaited(_unmoved(work, keys[1], ""), keys).with_value(keys, section)
    return pruned(now, work.with_extras(layout=dict(layout)))


def spelled_out(start: Any) -> dict[str, Any]:
    """A start with each plain number as a table, so that every start has keys."""
    if not isinstance(start, dict):
        return {"value": start}
    return start | {key: spelled_out(start[key]) for key in ("then", "otherwise") if key in start}


def start_of(now: Loaded, concept: str) -> dict[str, Any]:
    """A concept's start, as the scenario gives it."""
    name, rule = edited_map(now.scenario)[0], _check(now, concept)
    section = now.work.document["rules"][name]
    usual = section.get("default_initial")
    if usual is None:
        usual = getattr(rule.default_initial, "tolist", lambda: [rule.default_initial])()[0]
    return spelled_out(section.get("initial", {}).get(concept, usual))


@edit
def set_start(now: Loaded, name: str, part: list[int | str], value: Any) -> Work:
    """Change the part of a concept's start that these keys lead to, or with none all of it."""
    start = with_value(start_of(now, name), part[:3], value)
    own = ["rules", edited_map(now.scenario)[0], "initial", name]
    return _unwaited(now.work, own).with_value(own, start)


@edit
def set_dynamics(now: Loaded, key: Literal["settle", "settle_first"], value: bool) -> Work:
    """Say whether the map settles within each step, or before the first."""
    _check(now)
    return pruned(now, now.work.with_value(["rules", edited_map(now.scenario)[0], key], value))


@edit
def set_stabilizing(now: Loaded, name: str, value: bool) -> Work:
    """Say whether a concept must be stable before a step ends."""
    rule = _check(now, name)
    watched = [each for each in rule.watch if each != name] + [name] * value
    work = now.work.with_value(["rules", edited_map(now.scenario)[0], "watch"], watched or None)
    return work.with_value(["rules", edited_map(now.scenario)[0], "settle"], rule.settle or value)


def _coupling(kind: str, source: str, target: str) -> dict[str, Any]:
    usual = COUPLINGS[kind](source=source, target=target).parameters() if kind in COUPLINGS else []
    return {"type": kind, "source": source, "target": target} | {p.name: p.value for p in usual}


@edit
def add_coupling(now: Loaded) -> Work:
    """Couple the first concept to itself across borders."""
    first = _check(now).map.concepts[0]
    couplings = written_out(now)[2].get("couplings", [])
    return _with(now, ["couplings"], [*couplings, _coupling("threshold_impact", first, first)])


@edit
def set_coupling(
    now: Loaded, index: int, key: Literal["type", "source", "target"], value: str
) -> Work:
    """Change a coupling's concepts, or its template, which resets its numbers."""
    _, keys, section = written_out(now)
    work = _with(now, ["couplings", index, key], value)
    if key != "type":
        return work
    old = section["couplings"][index]
    new = _coupling(value, old["source"], old["target"])
    new |= {each: old[each] for each in ("layer", "neighbors") if each in old}
    work = _unmoved(work, keys[1], f"couplings.{index}.")
    return pruned(now, work.with_value([*keys, "couplings", index], new))


@edit
def remove_coupling(now: Loaded, index: int) -> Work:
    """Delete a coupling."""
    work = _with(now, ["couplings", index], None)
    return pruned(now, _unmoved(work, edited_map(now.scenario)[0], "couplings."))


@edit
def set_driver(now: Loaded, concept: str | None) -> Work:
    """Choose the concept that scales the rate of events, or none."""
    name, link = driving_link(now.scenario)
    work = _unwaited(now.work, ["rules", name])
    if concept is None:
        return pruned(now, work.with_value(["rules", name], None))
    _check(now, concept)
    usual = {"type": "link", "target": EVENT_RATE.name, "elasticity": 1.0}
    section = work.document["rules"][name] if link else usual
    return work.with_value(["rules", name], section | {"source": concept})

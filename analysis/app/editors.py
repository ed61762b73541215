"""What the Build page shows of a work: its map with a trial run, its couplings and its space."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from marchland.analysis.app import limits
from marchland.analysis.app.loader import Loaded
from marchland.analysis.app.map_edits import driving_link, edited_map, places, start_of
from marchland.analysis.app.own_data import reading_keys, scenario_sections
from marchland.analysis.app.space_edits import GENERATORS, violence_rule
from marchland.analysis.app.work import SPACE, Work, several
from marchland.analysis.cognitive_maps.running import MapRun
from marchland.analysis.cognitive_maps.structure import structure
from marchland.analysis.reports.drawing import short
from marchland.analysis.results.records import plain
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.geography.measures import space_measures
from marchland.simulation.rule import EVENT_RATE
from marchland.simulation.rules.cognitive_map.couplings import COUPLINGS
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap

LOOPS_SHOWN = 8
TRIAL_UPDATES = 100


def describe_map(now: Loaded) -> dict[str, Any]:
    """The values of the map's, the couplings' and the violence's controls."""
    scenario, (name, rule) = now.scenario, edited_map(now.scenario)
    link_name, link = driving_link(scenario)
    heard = {signal.name for each in scenario.setup.rules.values() for signal in each.receives}
    found = {
        "rule": name,
        "concepts": [],
        "links": [],
        "couplings": [],
        "templates": [*COUPLINGS],
        "violence": violence_rule(scenario)[1],
        "has_events": scenario.history is not None,
        "has_rate": EVENT_RATE.name in heard,
        "driver": link and {"rule": link_name, "concept": link.source},
    }
    if rule is None:
        return found
    if len(rule.map.concepts) > limits.CONCEPTS or len(rule.map.links()) > limits.LINKS:
        note = (
            f"The editor holds up to {limits.CONCEPTS} concepts and {limits.LINKS} links, and this "
            "map is larger. You can start afresh, or open another."
        )
        return found | {"too_large": note}
    couplings = several(now.work.document["rules"][name].get("couplings"))
    concepts = [
        {
            "name": concept,
            "x": x,
            "y": y,
            "start": start_of(now, concept),
            "driver": concept in rule.drivers,
            "stabilizing": concept in rule.watch,
        }
        for concept, (x, y) in places(now).items()
    ]
    return found | {
        "concepts": concepts,
        "links": rule.map.links(),
        "couplings": [{k: each[k] for k in ("type", "source", "target")} for each in couplings],
        "bounds": rule.bounds,
        "settle": rule.settle,
        "settle_first": rule.settle_first,
    }


def examine_map(now: Loaded) -> dict[str, Any] | None:
    """The map's structure, and a run of it alone from each concept's mean start."""
    name, rule = edited_map(now.scenario)
    if rule is None or not places(now):
        return None
    unsettled = replace(rule, settle_first=False)
    setup = now.scenario.setup
    starts = replace(setup, rules={**setup.rules, name: unsettled}, draws=None).engine().state
    means = {concept: float(starts[concept].mean()) for concept in rule.map.concepts}
    alone: CognitiveMap = replace(unsettled, couplings=(), initial=means, default_initial=0.5)
    run, measured = MapRun(replace(alone, max_iterations=TRIAL_UPDATES)), structure(rule.map)
    return {
        "measures": plain(measured.measures),
        "concepts": plain(measured.concepts),
        "loops": plain(measured.loops.head(LOOPS_SHOWN)),
        "loop_count": len(measured.loops),
        "trial": {name: short(values) for name, values in run.trajectory.items()},
        "ending": run.sentence(),
    }


def describe_space(now: Loaded) -> dict[str, Any]:
    """The values of the space's controls, and its measures."""
    document, opening = now.work.document, now.loader.opening
    generator = document["districts"].get("generate")
    kind = "opened"
    if all(document.get(key) == opening.document.get(key) for key in SPACE):
        kind = "opening" if now.work.extras.source == opening.extras.source else kind
    if generator and generator["type"] in GENERATORS:
        kind = "generated"
        given = dict(now.scenario.settings.districts.generate or {})
        generator = {key: given[key] for key in ("type", *GENERATORS[generator["type"]])}
    elif now.work.extras.files.keys() & now.work.extras.data.files.get("districts", {}):
        kind = "uploaded"
    return {
        "kind": kind,
        "uses_data": kind == "uploaded" and _uses_data(now.work),
        "generator": generator,
        "generators": [*GENERATORS],
        **_measures(now.scenario.districts),
    }


def _uses_data(work: Work) -> bool:
    """Whether the model reads just the form's files, as the form says."""
    data = work.extras.data
    files = data.files["districts"] | data.files.get("events", {})
    sections = scenario_sections(data, reading_keys(data))
    return files == work.extras.files and all(
        work.document.get(k) == v for k, v in sections.items()
    )


@lru_cache(maxsize=16)
def _measures(districts: Districts) -> dict[str, Any]:
    import networkx as nx

    borders, measures = districts.world.layer(), space_measures(districts.world)
    graph = nx.Graph(borders.links()[0].tolist())
    clustering: dict[int, list[float]] = {}
    for node, value in nx.clustering(graph).items():
        clustering.setdefault(graph.degree[node], []).append(value)
    return {
        "neighbors": borders.degree.tolist(),
        "degrees": list(measures.degrees.items()),
        "clustering": [(k, sum(each) / len(each)) for k, each in sorted(clustering.items())],
        "measures": measures.facts(),
    }

"""From the editors' draft to measures, a trial run and a scenario."""

from dataclasses import replace
from typing import Any

from marchland.analysis.app.draft import Draft, edited_rules
from marchland.analysis.app.drawing import drawing_of, short
from marchland.analysis.app.session import Session
from marchland.analysis.app.uploads import Uploads
from marchland.analysis.cognitive_maps.running import MapRun
from marchland.analysis.cognitive_maps.structure import structure
from marchland.analysis.results.parquet import KEY_COLUMNS
from marchland.analysis.results.records import plain
from marchland.scenarios.geography.districts import Districts, DistrictSettings
from marchland.scenarios.geography.measures import space_measures
from marchland.scenarios.readers.maps.read import MapFileSettings
from marchland.scenarios.scenario import Scenario
from marchland.scenarios.settings import validated
from marchland.simulation.rule import EVENT_RATE
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap

LOOPS_SHOWN = 8
TRIAL_UPDATES = 100
_REPLACED = {*MapFileSettings.model_fields, "weights", "default_initial", "watch"}


def examine_map(draft: Draft, session: Session) -> dict[str, Any]:
    """The map's structure, and a run of it alone from each concept's mean start."""
    measured = structure(draft.map)
    section = _map_section(draft, session, keep_data=False)
    section["couplings"] = []
    for concept in draft.concepts:
        if not concept.start.kind.endswith(("_as", "_of")):
            section["initial"][concept.name] = concept.start.mean
    alone = Scenario({"districts": {"ids": ["map"]}, "rules": {"map": section}}).setup.rules["map"]
    assert isinstance(alone, CognitiveMap)
    run = MapRun(replace(alone, settle_first=False, max_iterations=TRIAL_UPDATES))
    return {
        "measures": plain(measured.measures),
        "concepts": plain(measured.concepts),
        "loops": plain(measured.loops.head(LOOPS_SHOWN)),
        "loop_count": len(measured.loops),
        "trial": {name: short(values) for name, values in run.trajectory.items()},
        "bounds": alone.bounds,
        "ending": run.sentence(),
    }


def examine_space(draft: Draft, session: Session, uploads: Uploads) -> dict[str, Any]:
    """The space's drawing and measures, with the receipt of any data."""
    history = None
    if draft.space == "generated":
        districts: Districts = validated(DistrictSettings, _generated(draft)).load()
    else:
        scenario = session.scenario if draft.space == "current" else uploads.scenario
        districts, history = scenario.districts, scenario.history
    measures = space_measures(districts.world)
    return {
        "districts": drawing_of(districts).description,
        "neighbors": districts.world.layer().degree.tolist(),
        "degrees": list(measures.degrees.items()),
        "clustering": _clustering(districts),
        "measures": measures.facts(),
        "receipt": {} if draft.space == "generated" else districts.facts(),
        "events": history.receipt.facts() if history else None,
    }


def _clustering(districts: Districts) -> list[tuple[int, float]]:
    """The mean clustering of the districts with each number of neighbors."""
    import networkx as nx

    graph = nx.Graph(districts.world.layer().links()[0].tolist())
    found: dict[int, list[float]] = {}
    for node, value in nx.clustering(graph).items():
        found.setdefault(graph.degree[node], []).append(value)
    return [(degree, sum(values) / len(values)) for degree, values in sorted(found.items())]


def build(draft: Draft, session: Session, uploads: Uploads) -> tuple[Scenario, list[str]]:
    """The draft as a scenario, and what had to be left out or replaced, in words."""
    name, link = edited_rules(session)
    base = session.scenario
    notes: list[str] = []
    if draft.space == "current":
        document = _carried_over(draft, session, notes)
    else:
        document = {"run": {"steps": 50, "seed": session.setup.seed}}
        if draft.space == "uploaded":
            base, document = uploads.scenario, document | uploads.document
        else:
            document |= {"districts": _generated(draft), "note": "This space is invented."}
        notes += [
            f"The start of {each.name} came from other districts' data, so here it is drawn around "
            f"{each.start.mean:g}."
            for each in draft.concepts
            if each.start.kind == "kept"
        ]
    rules = {key: rule for key, rule in document.get("rules", {}).items() if key != link}
    if "history" in document and draft.drives:
        rules[link or "effect_on_events"] = {
            "type": "link",
            "source": draft.drives,
            "target": EVENT_RATE.name,
            "elasticity": draft.elasticity,
        }
    rules[name or "society"] = _map_section(draft, session, keep_data=draft.space == "current")
    outcomes = list(document["run"].get("outcomes", []))
    if not set(outcomes) & set(draft.map.concepts):
        # The concepts with the most causes make the most telling outcomes.
        causes = draft.map.linked.sum(axis=0)
        ranked = [draft.map.concepts[index] for index in (-causes).argsort(kind="stable")]
        chosen = dict.fromkeys(filter(None, [draft.drives, *ranked]))
        outcomes += [each for each in chosen if each not in KEY_COLUMNS][
            : max(1, 3 - len(outcomes))
        ]
    document |= {
        "title": draft.title,
        "rules": rules,
        "run": document["run"] | {"outcomes": outcomes},
    }
    if draft.space == "generated":
        return Scenario(document), notes
    # Replacing every section, not starting afresh, keeps the reads and fits that still hold.
    return base.with_settings(dict.fromkeys(base.document) | document), notes


def _generated(draft: Draft) -> dict[str, Any]:
    return {"generate": draft.generator.keys()}


def _map_section(draft: Draft, session: Session, keep_data: bool) -> dict[str, Any]:
    old = session.document()["rules"].get(edited_rules(session)[0], {})
    initial = {
        each.name: old.get("initial", {}).get(each.origin, old.get("default_initial", 0.5))
        if each.start.kind == "kept" and keep_data
        else each.start.keys()
        for each in draft.concepts
    }
    names = _renaming(draft)
    watched = [names[each] for each in _listed(old.get("watch", [])) if each in names]
    return {key: value for key, value in old.items() if key not in _REPLACED} | {
        "type": "cognitive_map",
        "concepts": list(initial),
        "links": [list(link) for link in draft.links],
        "memory": draft.memory,
        "gain": draft.gain,
        "initial": initial,
        "couplings": [each.keys() for each in draft.couplings],
        **({"watch": watched} if watched else {}),
    }


def _listed(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else value


def _renaming(draft: Draft) -> dict[str, str]:
    return {each.origin: each.name for each in draft.concepts if each.origin}


def _carried_over(draft: Draft, session: Session, notes: list[str]) -> dict[str, Any]:
    """The open scenario, following renamed concepts and without what used deleted ones."""
    name, link = edited_rules(session)
    rule, names = session.setup.rules.get(name or ""), _renaming(draft)
    before = rule.map.concepts if isinstance(rule, CognitiveMap) else ()
    gone = set(before) - set(names)

    def followed(kind: str, sections: dict[str, Any]) -> dict[str, Any]:
        kept = {}
        for key, section in sections.items():
            where = section.get("where", {})
            used = {section.get("source"), section.get("target"), where.get("by")}
            if used & gone and key != link:
                notes.append(f"The {kind} {key!r} used a deleted concept, so it is left out.")
                continue
            kept[key] = section | {
                end: names[section[end]]
                for end in ("source", "target")
                if section.get(end) in names
            }
            if where.get("by") in names:
                kept[key]["where"] = where | {"by": names[where["by"]]}
        return kept

    document = dict(session.document())
    arms = followed("intervention", document.get("interventions", {}))
    while broken := [key for key, arm in arms.items() if set(arm.get("combine", ())) - set(arms)]:
        notes.append(f"The intervention {broken[0]!r} has lost a part, so it is left out.")
        del arms[broken[0]]
    outcomes = [names.get(each, each) for each in session.scenario.outcomes if each not in gone]
    document.pop("sweep", None)
    return document | {
        "rules": followed("rule", document["rules"]),
        "interventions": arms,
        "run": document["run"] | {"outcomes": outcomes},
    }

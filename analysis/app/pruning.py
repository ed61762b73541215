"""What is left of a model when its space, its concepts or its rule for violence change."""

from collections.abc import Iterator
from typing import Any

from marchland.analysis.app import limits
from marchland.analysis.app.edits import without_stale_sweep
from marchland.analysis.app.loader import IDLE, Loaded
from marchland.analysis.app.work import Work, several
from marchland.analysis.reports.wording import spoken
from marchland.analysis.results.parquet import KEY_COLUMNS
from marchland.scenarios.scenario import Scenario
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap

Part = tuple[list[str], Any]
OUTCOMES = 3


def pruned(now: Loaded, work: Work, *, wait: bool = False) -> Work:
    """A work without the parts that no longer fit in it, each named in a note.

    With ``wait`` those parts are kept aside, and the ones that were kept aside are tried again.
    """
    whole = work.with_value(["run", "outcomes"], None)
    parts, left = [*(work.extras.waiting if wait else ())], list[Part]()
    limits.at_most(limits.WAITING, len(parts), "parts that are left out", "Start over.")
    try:
        scenario = now.loader.load(whole)
    except MarchlandError:
        parts = [*_parts(now, work), *parts]
        whole = whole.with_value(["rules"], {}).with_value(["interventions"], None)
        # A fault in the space itself is an error, and no part to leave out.
        scenario = now.loader.load(whole.with_value(["rules"], IDLE))
    # One part may need another, so those that fail are tried until no more succeed.
    while parts:
        left = []
        for keys, value in parts:
            try:
                scenario = now.loader.load(whole.with_value(keys, value))
                whole = whole.with_value(keys, value)
            except MarchlandError:
                left.append((keys, value))
        parts = left if len(left) < len(parts) else []
    if not whole.document["rules"]:
        raise MarchlandError("No rule would be left to run. Add a concept under Map first.")
    notes = _notes([part[0] for part in left if part not in work.extras.waiting], wait)
    outcomes = _outcomes(several(work.document.get("run", {}).get("outcomes")), now, scenario)
    arm = work.extras.arm if work.extras.arm in scenario.arms else None
    whole = whole.with_value(["run", "outcomes"], outcomes).with_extras(arm=arm).noting(*notes)
    if wait:
        whole = whole.with_extras(waiting=left)
    return without_stale_sweep(whole)


def _parts(now: Loaded, work: Work) -> Iterator[Part]:
    """Each rule and intervention. A map comes bare, and then each start and its couplings."""
    for name, section in work.document["rules"].items():
        if section["type"] != "cognitive_map":
            yield ["rules", name], section
            continue
        starts, couplings = section.get("initial", {}), several(section.get("couplings"))
        plain = [
            each
            for each in couplings
            if each["source"] in section.get("concepts", ()) and "layer" not in each
        ]
        stand_ins = {concept: _resembling(now, concept) for concept in starts}
        bare = {key: value for key, value in section.items() if key != "default_initial"}
        yield ["rules", name], bare | {"initial": stand_ins, "couplings": plain}
        yield from ((["rules", name, "initial", each], start) for each, start in starts.items())
        if "default_initial" in section:
            yield ["rules", name, "default_initial"], section["default_initial"]
        if plain != couplings:
            yield ["rules", name, "couplings"], couplings
    for name, section in work.document.get("interventions", {}).items():
        yield ["interventions", name], section


def _resembling(now: Loaded, concept: str) -> Any:
    """A start that is drawn like the present one, for a space that lacks its data."""
    setup = now.scenario.setup
    for rule in setup.rules.values():
        if isinstance(rule, CognitiveMap) and hasattr(rule.initial.get(concept), "__len__"):
            values: Any = rule.initial[concept]
            return {"normal": [round(float(each), 2) for each in (values.mean(), values.std())]}
    return 0.5


def _notes(left: list[list[str]], wait: bool) -> Iterator[str]:
    """Sentences that name the parts with these keys."""
    starts = [f"“{spoken(keys[3])}”" for keys in left if keys[2:3] == ["initial"]]
    names = [
        f"the {spoken(inner[0])} of “{spoken(name)}”"
        if inner
        else f"the {kind[:-1]} “{spoken(name)}”"
        for kind, name, *inner in left
        if inner[:1] != ["initial"]
    ]
    if names:
        yield f"Left out, for want of a place, field or data that it used: {', '.join(names)}."
    if starts:
        yield f"Starts that rest on the other districts have stand-ins here: {', '.join(starts)}."
    if left:
        yield "Each comes back with what it needs." if wait else "Undo brings it back."


def _outcomes(chosen: list[str], now: Loaded, scenario: Scenario) -> list[str]:
    """The outcomes that still exist, with new counts, and the concepts that have most causes."""
    rules = scenario.setup.rules.values()
    fields = [name for rule in rules for field in rule.writes for name in field.names]
    kept = [each for each in chosen or now.scenario.outcomes if each in fields]
    if not {"events", "deaths"} & {*kept} and scenario.history is not now.scenario.history:
        kept = [each for each in ("events", "deaths") if each in fields] + kept
    for rule in rules:
        if isinstance(rule, CognitiveMap) and not {*kept} & {*rule.map.concepts}:
            order = (-rule.map.linked.sum(axis=0)).argsort(kind="stable")
            ranked = [rule.map.concepts[index] for index in order]
            kept += [each for each in ranked if each not in KEY_COLUMNS][
                : max(1, OUTCOMES - len(kept))
            ]
    return kept

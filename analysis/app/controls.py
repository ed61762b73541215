"""What the live app offers to change: each rule's sliders, and the targets of interventions."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from marchland.analysis.app import limits
from marchland.analysis.app.edits import sliders
from marchland.analysis.app.loader import Loaded
from marchland.analysis.app.session import Session
from marchland.analysis.reports.wording import spoken
from marchland.simulation.rule import Rule
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap
from marchland.simulation.rules.links import Link


def describe_controls(now: Loaded, session: Session) -> dict[str, Any]:
    """The sliders by rule, and the fields and signals that an intervention may act on."""
    wiring, moved = session.tracks[0].engine(0).wiring, now.work.extras.moved
    rules = [
        {
            "name": name,
            "type": now.scenario.rule_settings[name].type,
            "note": _note(rule),
            "sliders": _sliders(rule, moved.get(name, {})),
        }
        for name, rule in now.scenario.setup.rules.items()
    ]
    signals = [name for name in wiring.signals if ":" not in name]
    fields = [name for name, field in session.tracks[0].fields.items() if not field.follows]
    further = [name for rule in wiring.rules.values() for name in rule.targets]
    further += [f"{name}.{each}" for name, kind in wiring.kinds.items() for each in kind.attributes]
    return {"rules": rules, "targets": list(dict.fromkeys([*signals, *fields, *further]))}


def _sliders(rule: Rule, moved: Mapping[str, float]) -> list[dict[str, Any]]:
    labels, idle = {}, {}
    if isinstance(rule, CognitiveMap):
        labels = {
            f"couplings.{index}.{each.name}": spoken(
                f"{each.name} of neighbors' {coupling.source} on {coupling.target}"
            )
            for index, coupling in enumerate(rule.couplings)
            for each in coupling.parameters()
        } | {f"weights.{a}.{b}": spoken(f"{a} → {b}") for a, b, _ in rule.map.links()}
        if rule.inference == "kosko":
            idle["memory"] = "Kosko's update, which Mental Modeler uses, has no memory."
    return [
        {
            **asdict(each),
            "label": labels.get(name, spoken(name)),
            "whole": isinstance(each.value, int),
            "idle": idle.get(name, ""),
        }
        for name, each in list(sliders(rule, moved).items())[: limits.SLIDERS]
    ]


def _note(rule: Rule) -> str:
    """Why a rule's sliders may seem to do nothing."""
    if isinstance(rule, Link) and rule.compares and rule.bounded:
        return (
            "The map settles first, and this link passes on only a departure of "
            f"{spoken(rule.source)} from where it would stay. So the baseline hardly moves: "
            "compare an intervention on the map to see it act."
        )
    return ""

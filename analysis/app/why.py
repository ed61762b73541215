"""Why one district is as it is at one step."""

from typing import Any

import numpy as np

from marchland.analysis.app.phases import signals
from marchland.analysis.app.session import Session
from marchland.analysis.app.stage import concept_maps, observed
from marchland.analysis.app.wire import short
from marchland.analysis.reports.page import spoken
from marchland.analysis.results.records import plain
from marchland.simulation.arrays import Array
from marchland.simulation.engine import Engine
from marchland.simulation.rule import Step
from marchland.simulation.rules.analog.rule import Analog
from marchland.simulation.rules.cognitive_map.couplings import (
    Coupling,
    MajorityVote,
    ThresholdImpact,
)
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap

HISTORY = 120
NEIGHBORS = 30


def explain(session: Session, step: int, field: str, district: int) -> dict[str, Any]:
    """A district's values, its history and, in the arm in view, what acted on it at this step."""
    row, first = session.tracks[0].rows[field], max(0, step - HISTORY)
    past = observed(session.scenario).get(field)
    answer: dict[str, Any] = {
        "district": district,
        "values": [
            [float(f"{value:.6g}") if np.isfinite(value) else None for value in values]
            for values in (track.values(step)[:, district] for track in session.tracks)
        ],
        "maps": concept_maps(session.setup.rules),
        "first": first,
        "history": [
            short([track.values(each)[row, district] for each in range(first, step + 1)])
            for track in session.tracks
        ],
        "past": short(past[:, district]) if past is not None and first == 0 else [],
    }
    if step == 0:
        return answer
    before = session.tracks[-1].engine(step - 1)
    after = before.fork()
    after.step()
    world = after.world
    analogs = [rule for rule in after.rules.values() if isinstance(rule, Analog)]
    heard = {name: values[district] for name, (values, _) in signals(after).items()}
    return answer | {
        "neighbors": _neighbors(before, after, field, district),
        "signals": plain([[name, value] for name, value in heard.items() if value]),
        "analogs": [
            sentence
            for rule in analogs
            for sentence in rule.explain(after.state, world, world.ids[district])
        ],
    }


def neighbor_pushes(coupling: Coupling, step: Step, district: int) -> dict[int, float]:
    """A coupling's increment in a district, shared among the neighbors that it came from.

    Each takes a part in proportion to how far its own weighted value lies from the level at which
    the coupling does nothing. The parts sum to the increment, and are exact for a rate.
    """
    borders = step.world.layer(coupling.layer)
    links = slice(borders.start[district], borders.start[district + 1])
    weight = (borders.share if coupling.neighbors == "mean" else borders.weight)[links]
    neighbors = borders.neighbor[links]
    if not len(neighbors):
        return {}
    level = 0.5 if isinstance(coupling, MajorityVote) else 0.0
    if isinstance(coupling, ThresholdImpact):
        level = step.state[coupling.target][district, 0] / weight.sum()
    pulls: Array = weight * (step.state[coupling.source][neighbors, 0] - level)
    shares = pulls / pulls.sum() if pulls.sum() else weight / weight.sum()
    parts = coupling.increment(step)[district, 0] * shares
    return dict(zip(neighbors.tolist(), parts.tolist(), strict=True))


def _neighbors(before: Engine, after: Engine, field: str, district: int) -> dict[str, Any]:
    """A table with a row for each neighbor: its last value of the field, and its pushes."""
    pushes: dict[str, dict[int, float]] = {}
    for name, variants in after.variants.items():
        shape = (len(after.world), 1)
        rule = next(r for r, area in variants[::-1] if np.broadcast_to(area, shape)[district, 0])
        if not isinstance(rule, CognitiveMap):
            continue
        step = Step(
            after.number,
            before.state,
            after.world,
            after.calendar,
            after.replicates,
            after.seed,
            name,
            lambda _, values: values,
        )
        for coupling in rule.couplings:
            total = pushes.setdefault(spoken(coupling.target), {})
            for neighbor, part in neighbor_pushes(coupling, step, district).items():
                total[neighbor] = total.get(neighbor, 0.0) + part
    linked = {*after.world.layer().of(district).tolist(), *(n for p in pushes.values() for n in p)}
    rows = sorted(linked, key=lambda n: (-before.state[field][n, 0], n))[:NEIGHBORS]
    return {
        "districts": rows,
        "unlisted": len(linked) - len(rows),
        "values": short(before.state[field][rows, 0]),
        "pushes": [
            {
                "target": target,
                "parts": short([parts.get(n, 0.0) for n in rows]),
                "total": short(sum(parts.values())),
            }
            for target, parts in pushes.items()
        ],
    }

"""Why districts are as they are: the signals that each heard, and what its neighbors pushed."""

from typing import Any

import numpy as np

from marchland.analysis.app.session import Session
from marchland.analysis.app.stage import LOOK_AHEAD, concept_maps, observed, reach
from marchland.analysis.reports.drawing import short
from marchland.analysis.reports.wording import spoken
from marchland.analysis.results.records import plain
from marchland.simulation.arrays import Array
from marchland.simulation.engine import Engine

HISTORY = 120
NEIGHBORS = 30


def signals(session: Session, engine: Engine) -> dict[str, tuple[Array, set[str]]]:
    """The last step's signals that may be shown by district, each with the rules that heard it.

    A factor is given as its change in percent, so that zero always means no influence.
    """
    wiring, shape, disclosure = engine.wiring, (len(engine.world), 1), session.disclosure
    hidden = {name for rule in session.unexplained for name in wiring.sends[rule]}

    def shown(name: str, values: Array) -> bool:
        if name in hidden or name.rpartition(":")[0] in disclosure.withheld:
            return False
        return np.shape(values) == shape and disclosure.redacted(name) == name

    found: dict[str, tuple[Array, set[str]]] = {}
    for rule, own in engine.influence.own.items():
        for name in () if rule in session.unexplained else own[0]:
            if name not in wiring.sends[rule] and shown(name, own[0][name]):
                values = own[0][name]
                for (_, area), sent in zip(engine.variants[rule], own, strict=True):
                    values = np.where(area, sent[name], values)
                found[_label(rule, name)] = values[:, 0], {rule}
    for name, values in engine.influence.shared.items():
        hearers = {rule for rule, heard in wiring.receives.items() if name in heard}
        if shown(name, values) and not name.endswith(":hold"):
            if wiring.signals[name].factor:
                found[f"change in {spoken(name.replace(':', ' '))}, %"] = (
                    100 * (values[:, 0] - 1),
                    hearers,
                )
            else:
                found[_label("", name)] = values[:, 0], hearers
    return found


def _label(rule: str, name: str) -> str:
    target, _, action = name.rpartition(":")
    if action == "neighbors":
        return f"neighbors' push on {spoken(target)}"
    if action == "push":
        return f"outside push on {spoken(target)}"
    return f"{spoken(rule)}: {spoken(name)}" if rule else spoken(name)


class Phases:
    """The signals of the arm in view, each on a fixed scale."""

    def __init__(self, session: Session) -> None:
        self.session, starts = session, session.description["starts"]
        seen: dict[str, list[Array]] = {}
        self._hearers: dict[str, set[str]] = {}
        for step in sorted({*range(1, LOOK_AHEAD + 1), *starts, *(each + 1 for each in starts)}):
            engine = session.tracks[-1].engine(min(step, session.steps))
            for name, (values, hearers) in signals(session, engine).items():
                seen.setdefault(name, []).append(values)
                self._hearers[name] = hearers
        self._reach = {name: reach(np.array(values, dtype=float)) for name, values in seen.items()}

    def at(self, step: int, field: str, signal: str | None) -> dict[str, Any]:
        """One signal at a step: the chosen one, or else the one that bears most on ``field``."""
        engine = self.session.tracks[-1].engine(step)
        owner = engine.wiring.owner.get(field)
        names = sorted(
            self._hearers,
            key=lambda name: (not name.endswith(spoken(field)), owner not in self._hearers[name]),
        )
        if not names:
            return {"names": []}
        name = signal if signal in names else names[0]
        values, _ = signals(self.session, engine).get(name, (np.zeros(len(engine.world)), None))
        return {"names": names, "name": name, "reach": self._reach[name], "values": short(values)}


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
        "history": [short(track.history(row, district, first, step)) for track in session.tracks],
        "past": short(past[:, district]) if past is not None and first == 0 else [],
    }
    if step == 0:
        return answer
    before = session.tracks[-1].engine(step - 1)
    after = session.tracks[-1].engine(step)
    wiring, told = after.wiring, before.why(after.world.ids[district], after)
    redacted, found = session.disclosure.redacted, signals(session, after)
    told = {rule: [*map(redacted, told[rule])] for rule in told if rule not in session.unexplained}
    owner = wiring.owner.get(field, "")
    heard = [(name, values[district], who) for name, (values, who) in found.items()]
    # A map hears pushes on all its concepts, of which only the one in view bears on it.
    near = {
        name
        for name, _, who in heard
        if owner in who and (" push on " not in name or name.endswith(f" on {spoken(field)}"))
    }
    sent = {name for name in wiring.receives.get(owner, ()) if ":" not in name} | {f"{field}:push"}
    own = [owner, *(rule for rule, names in wiring.sends.items() if names & sent)]
    return answer | {
        "neighbors": _neighbors(session, before, after, field, district),
        "own": [[rule, told[rule]] for rule in dict.fromkeys(own) if rule in told],
        "others": [[rule, texts] for rule, texts in told.items() if rule not in own],
        "signals": plain([[name, value] for name, value, _ in heard if value and name in near]),
        "other_signals": plain([[n, value] for n, value, _ in heard if value and n not in near]),
    }


def _neighbors(
    session: Session, before: Engine, after: Engine, field: str, district: int
) -> dict[str, Any]:
    """A row for each neighbor: its last value of the field, and its pushes on that field's rule."""
    told = before.pushes(after.world.ids[district], after)
    pushes = told.get(after.wiring.owner.get(field, ""), {})
    linked = {*after.world.layer().of(district).tolist(), *(n for p in pushes.values() for n in p)}
    rows = sorted(linked, key=lambda n: (-before.state[field][n, 0], n))[:NEIGHBORS]
    return {
        "districts": rows,
        "unlisted": len(linked) - len(rows),
        "values": short(before.state[field][rows, 0]),
        "pushes": [
            {
                "target": spoken(target),
                "parts": short([parts.get(n, 0.0) for n in rows]),
                "total": short(sum(parts.values())),
            }
            for target, parts in pushes.items()
            if target not in session.disclosure.withheld
        ],
    }

"""The first phase of a step as maps: what each district was told before it updated."""

from typing import Any

import numpy as np

from marchland.analysis.app.stage import LOOK_AHEAD, reach
from marchland.analysis.app.track import Track
from marchland.analysis.app.wire import short
from marchland.analysis.reports.page import spoken
from marchland.simulation.arrays import Array
from marchland.simulation.engine import Engine


def signals(engine: Engine) -> dict[str, tuple[Array, set[str]]]:
    """The last step's signals that have a value a district, each with the rules that heard it.

    A factor is given as its change in percent, so that zero always means no influence.
    """
    wiring, shape = engine.wiring, (len(engine.world), 1)
    found: dict[str, tuple[Array, set[str]]] = {}
    for rule, own in engine.influence.own.items():
        for name in own[0]:
            if name not in wiring.sends[rule] and np.shape(own[0][name]) == shape:
                values = own[0][name]
                for (_, area), sent in zip(engine.variants[rule], own, strict=True):
                    values = np.where(area, sent[name], values)
                found[_label(rule, name)] = values[:, 0], {rule}
    for name, values in engine.influence.shared.items():
        hearers = {rule for rule, heard in wiring.receives.items() if name in heard}
        if np.shape(values) == shape and not name.endswith(":hold"):
            if wiring.signals[name].factor:
                found[f"change in {spoken(name).replace(':', ' ')}, %"] = (
                    100 * (values[:, 0] - 1),
                    hearers,
                )
            else:
                found[_label("", name)] = values[:, 0], hearers
    return found


def _label(rule: str, name: str) -> str:
    target, _, action = spoken(name).rpartition(":")
    if action == "neighbors":
        return f"neighbors' push on {target}"
    if action == "push":
        return f"outside push on {target}"
    return f"{spoken(rule)}: {spoken(name)}" if rule else spoken(name)


class Phases:
    """The signals that a track sends, each on a fixed scale."""

    def __init__(self, track: Track, starts: list[int], steps: int) -> None:
        self.track = track
        seen: dict[str, list[Array]] = {}
        self._hearers: dict[str, set[str]] = {}
        for step in sorted({*range(1, LOOK_AHEAD + 1), *starts, *(each + 1 for each in starts)}):
            for name, (values, hearers) in signals(track.engine(min(step, steps))).items():
                seen.setdefault(name, []).append(values)
                self._hearers[name] = hearers
        self._reach = {name: reach(np.array(values, dtype=float)) for name, values in seen.items()}

    def at(self, step: int, field: str, signal: str | None) -> dict[str, Any]:
        """One signal at a step: the chosen one, or else the one that bears most on ``field``."""
        engine = self.track.engine(step)
        owner = engine.wiring.owner.get(field)
        names = sorted(
            self._hearers,
            key=lambda name: (not name.endswith(spoken(field)), owner not in self._hearers[name]),
        )
        if not names:
            return {"names": []}
        name = signal if signal in names else names[0]
        values, _ = signals(engine).get(name, (np.zeros(len(engine.world)), None))
        return {"names": names, "name": name, "reach": self._reach[name], "values": short(values)}

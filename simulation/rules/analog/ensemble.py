"""The analog rule as a forecaster: draws among the nearest rows, with a memory of its own."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.panel import Panel
from marchland.simulation.rule import Basis, Rule, Step, fitted
from marchland.simulation.rules.analog.layout import CONTEXT_DIVISOR, OUTCOME_DIVISOR
from marchland.simulation.rules.analog.rule import Analog
from marchland.simulation.state import Field
from marchland.simulation.world import World

RECENT = "recent_events"
NEAREST, WINDOW, HALF_LIFE = 30, 60, 6
KEPT = 0.5 ** (1 / HALF_LIFE)
WEIGHTS = {"recent": 2.0, "deaths": 0.5, CONTEXT_DIVISOR: 3.0, OUTCOME_DIVISOR: 3.0}


@dataclass(frozen=True, kw_only=True)
class RecentEvents(Rule):
    """The square root of a fading mean of the events before the latest step.

    One quiet month looks the same in a peaceful district and in a violent one. This tells them
    apart, and the root keeps the few worst districts from setting the scale.
    """

    last: Array | None = fitted()

    reads = ("events",)
    writes = (Field(RECENT),)

    def fit(self, panel: Panel, world: World) -> Self:
        return replace(self, last=self.replay(panel, world)[RECENT][-1])

    def replay(self, panel: Panel, world: World) -> Arrays:
        events = panel.series["events"]
        levels = np.zeros(events.shape)
        for period in range(1, len(events)):
            level, counts = levels[period - 1], events[period - 1]
            levels[period] = np.where(np.isnan(counts), level, _faded(level, counts))
        return {RECENT: levels}

    def start(self, step: Step) -> Arrays:
        return {} if self.last is None else {RECENT: self.last[:, None]}

    def update(self, step: Step, signals: Arrays) -> Arrays:
        return {RECENT: _faded(step.state[RECENT], step.state["events"])}

    def basis(self) -> list[Basis]:
        return [Basis("assumed", "Recent events", f"They fade by half in {HALF_LIFE} steps.")]


def _faded(level: Array, events: Array) -> Array:
    return np.sqrt(KEPT * level**2 + (1 - KEPT) * events)


def ensemble_rules() -> dict[str, Rule]:
    """Unfitted rules that forecast ``events`` and ``deaths`` from their history alone.

    The weights are fixed. The paper's search minimizes the error of a single analog, which rewards
    predicting zero and says nothing about spread.
    """
    analog = Analog(
        columns={"recent": (RECENT,)},
        simulated=(RECENT,),
        weights=dict.fromkeys(("events", "deaths"), WEIGHTS),
        nearest=NEAREST,
        window=WINDOW,
    )
    return {"analog": analog, "recent": RecentEvents()}

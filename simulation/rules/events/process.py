"""The ``event_process`` rule."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from marchland.simulation.arrays import Arrays, ordered_sum
from marchland.simulation.panel import Panel
from marchland.simulation.rule import EVENT_RATE, Rule, Signal, Step, fitted, parameter
from marchland.simulation.rules.events.sampling import negative_binomial
from marchland.simulation.state import Field
from marchland.simulation.world import World

EVENT_TOTAL = Signal("event_total")
KEEP = 0.5 ** (1 / np.array([0.7, 3, 12, 48]))[:, None, None]
OWN = np.array([0.15, 0.25, 0.25, 0.15])[:, None, None]


@dataclass(frozen=True, kw_only=True)
class EventProcess(Rule):
    """Events that follow a district's own past and its neighbors', and their deaths."""

    rate: float = parameter(1.0, 0.0, 3.0, "Multiplies the fitted rate of events.")
    spread: float = parameter(1.0, 0.0, 3.0, "Multiplies the fitted pull of neighbors' events.")
    model: Any = fitted()

    writes = (
        Field("events", count=True),
        Field("deaths", count=True),
        Field("expected_events", bounds=(0.0, np.inf)),
        Field("event_memory", hidden=True),
    )
    receives = (EVENT_RATE, EVENT_TOTAL)

    def fit(self, panel: Panel, world: World) -> Self:
        events, deaths = (np.nan_to_num(panel.series[name]) for name in ("events", "deaths"))
        memory = np.zeros((4, len(world), 1))
        for row in events[:-1]:
            memory = KEEP * memory + (1 - KEEP) * row[:, None]
        toll = deaths.sum() / max(events.sum(), 1)
        return replace(self, model=(memory, events[-1, :, None], deaths[-1, :, None], toll))

    def start(self, step: Step) -> Arrays:
        memory, events, deaths, _ = self.model
        return {"event_memory": memory, "events": events, "deaths": deaths}

    def influence(self, step: Step) -> Arrays:
        memory = KEEP * step.state["event_memory"] + (1 - KEEP) * step.state["events"]
        return {"memory": memory, "nearby": step.world.neighbor_mean(memory[1])}

    def update(self, step: Step, signals: Arrays) -> Arrays:
        mean = ordered_sum(OWN * signals["memory"]) + 0.15 * self.spread * signals["nearby"] + 1e-3
        if "event_total" in signals:
            mean = mean * signals["event_total"] / ordered_sum(mean)
        mean = np.minimum(mean * self.rate * signals.get("event_rate", 1.0), 200)
        events = step.adjust("events", negative_binomial(step.random.uniform("events"), mean, 0.7))
        return {
            "events": events,
            "deaths": np.round(events * self.model[3]),
            "expected_events": mean,
            "event_memory": signals["memory"],
        }

"""Civilians who leave violence along roads. This is an assumption: it forecasts no displacement."""

from dataclasses import dataclass

from marchland import Field, Rule, parameter
from marchland.simulation.rule import Basis


@dataclass(frozen=True, kw_only=True)
class Flight(Rule):
    """A share of a district's people leaves for each event, toward calmer districts."""

    share: float = parameter(0.002, 0, 0.1, "Share of the people who leave for each event.")

    reads = ("events", "population")
    writes = (Field("civilians", stock=True), Field("civilians_amid_violence", stock=True))

    def start(self, step):
        return {"civilians": step.state["population"]}

    def update(self, step, signals):
        people, events = step.state["civilians"], step.state["events"]
        calm = 1 / (1 + events)
        return {"civilians": step.world.flow(people, self.share * events, "roads", toward=calm)}

    def observe(self, step):
        return {"civilians_amid_violence": step.state["civilians"] * (step.state["events"] > 0)}

    def basis(self):
        detail = f"{self.share:.1%} of people leave for each event. No data support this."
        return [Basis("assumed", "Displacement", detail)]

"""The ``exposure`` rule: the distinct people who live near a run's events."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from marchland.simulation.arrays import Arrays
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import Panel
from marchland.simulation.rule import EVENT_RATE, Basis, Rule, Step, fitted
from marchland.simulation.rules.exposure.residents import Residents
from marchland.simulation.rules.exposure.sites import Sites
from marchland.simulation.state import Field
from marchland.simulation.world import World

EXPOSED = "exposed"


@dataclass(frozen=True, kw_only=True)
class Exposure(Rule):
    """Counts each person once: in the step of the first event near their home.

    So ``exposed``, summed over steps and districts, is the distinct people exposed in the run.
    """

    residents: Residents = field(repr=False)
    sites: Sites | None = fitted()

    reads = ("events",)
    writes = (
        Field(EXPOSED, count=True, follows=EVENT_RATE.name),
        Field("events_so_far", hidden=True),
    )

    def fit(self, panel: Panel, world: World) -> Self:
        return replace(self, sites=Sites.fit(panel, self.residents))

    def observe(self, step: Step) -> Arrays:
        if self.sites is None:
            raise MarchlandError("Exposure must be fitted first. Add a [history], or call fit.")
        events = np.stack([step.state["events_so_far"], step.state["events"]])
        people = self.sites.newly_exposed(events, step.random.key("sites"), step.replicates)
        return {EXPOSED: people[1], "events_so_far": events.sum(axis=0)}

    def basis(self) -> list[Basis]:
        residents, located = self.residents, self.sites is not None and len(self.sites.weights) > 1
        counted = (
            f"Everyone who lives within {residents.radius_km:g} km of at least one event counts "
            "once, in the district where they live. It measures nearness, not harm or displacement."
        )
        placed = (
            "An event falls where its district's recent ones did or, as often as new places have "
            "appeared, where a random resident lives."
            if located
            else "The data give no recent coordinates, so an event is assumed to fall where a "
            "random resident lives, or where an earlier one of its future did."
        )
        return [
            Basis(
                "assumed" if residents.approximate else "observed",
                "People exposed",
                f"{counted} {residents.source}",
            ),
            Basis("fitted" if located else "assumed", "Where events fall", placed),
        ]

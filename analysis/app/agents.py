"""Agents of any kind, for the page: markers for a few, head counts for many, and one's details."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pyproj import Geod

from marchland.analysis.reports.disclosure import UNNAMED, Disclosure
from marchland.analysis.reports.drawing import Drawing
from marchland.analysis.reports.wording import isolated, spoken
from marchland.analysis.results.records import plain
from marchland.simulation.agents.population import Population
from marchland.simulation.arrays import Array
from marchland.simulation.engine import Engine
from marchland.simulation.rule import AgentFacts

MOST_MARKERS = 300
TRAIL = 24
PARTNERS = 12
AZIMUTHS = np.linspace(0, 360, 49)


def few_agents(engine: Engine) -> dict[str, Population]:
    """The kinds that have few enough agents for each to have a marker."""
    kinds = {name: engine.agents(name) for name in engine.kinds}
    return {name: agents for name, agents in kinds.items() if len(agents) <= MOST_MARKERS}


class Markers:
    """Turns agents into what the page may show of them, under the naming rule.

    An agent stands at its ``longitude`` and ``latitude`` if it has them, and else in its district.
    """

    def __init__(self, engine: Engine, drawing: Drawing, disclosure: Disclosure) -> None:
        self.drawing, self.disclosure, self._first = drawing, disclosure, engine
        self.kinds = list(filter(disclosure.places, engine.kinds))

    def of(self, few: Mapping[str, Population]) -> tuple[list[list[Any]], dict[str, str]]:
        """Each agent as [key, kind's number, district, x, y], and the names of those with one."""
        markers, names = [], dict[str, str]()
        for number, kind in enumerate(self.kinds):
            if kind in few:
                points = self._points(few[kind]).round(1).tolist()
                homes = few[kind]["district"].tolist()
                for key, (row, name) in self._shown(few[kind]).items():
                    markers.append([key, number, homes[row], *points[row]])
                    names |= {key: isolated(name)} if name else {}
        return markers, names

    def trails(self) -> dict[str, list[list[float]]]:
        """Where the first agents were before step 0, by key, if their rule knows."""
        trails = {}
        for kind, agents in few_agents(self._first).items():
            past = self._first.rules[_owner(self._first, kind)].past_places(kind)
            if kind in self.kinds and past is not None:
                points = self.drawing.project(past[-TRAIL:]).round(1)
                for key, (row, _) in self._shown(agents).items():
                    trails[key] = points[np.isfinite(points[:, row, 0]), row].tolist()
        return trails

    def details(self, engine: Engine, key: str) -> dict[str, Any]:
        """All that may be said of one agent; nothing if it has no marker now."""
        for kind, agents in few_agents(engine).items():
            if kind in self.kinds and key in (shown := self._shown(agents)):
                return self._details(engine, agents, shown, key)
        return {}

    def _details(
        self, engine: Engine, agents: Population, shown: dict[str, tuple[int, str]], key: str
    ) -> dict[str, Any]:
        (row, name), kind = shown[key], agents.kind.label
        owner = _owner(engine, kind)
        rule = engine.rules[owner]
        about = rule.about(engine.next_step(owner), kind, row) or AgentFacts({}, [])
        facts = {each: float(agents[each][row]) for each in agents.kind.attributes} | about.facts
        partners: dict[str, float] = {}
        for partner, rate in about.partners:
            label = partner if self.disclosure.shows(partner) else UNNAMED
            partners[label] = partners.get(label, 0.0) + rate
        reach = None
        if about.reach_km and np.isfinite(center := _degrees(agents)[row]).all():
            facts["reach in km"] = about.reach_km
            east, north = np.tile(center, (len(AZIMUTHS), 1)).T
            meters = np.full(len(AZIMUTHS), 1000 * about.reach_km)
            ring = Geod(ellps="WGS84").fwd(east, north, AZIMUTHS, meters)[:2]
            reach = self.drawing.project(np.transpose(ring)).round(1).tolist()
        return {
            "id": name,
            "name": isolated(name) or f"One of the {spoken(kind)}",
            "district": int(agents["district"][row]),
            "place": self._points(agents)[row].tolist(),
            "facts": plain([*map(list, facts.items())]),
            "partners": sorted(partners.items(), key=lambda pair: -pair[1])[:PARTNERS],
            "reach": reach,
            "actions": rule.carries_out if name else (),
            "opponents": [each for each in partners if each in agents.kind.roster],
            "others": [other for _, other in shown.values() if other and other != name],
        }

    def _shown(self, agents: Population) -> dict[str, tuple[int, str]]:
        """The row and any name of each agent that is on the map and may be shown, by its key."""
        kind, ids = agents.kind, agents["unique_id"].tolist()
        listed = agents["roster"].tolist() if kind.roster else [-1] * len(ids)
        names = [kind.roster[each] if each >= 0 else "" for each in listed]
        return {
            f"{kind.label} {ids[row]}": (row, names[row])
            for row in np.flatnonzero(agents["district"] >= 0).tolist()
            if self.disclosure.shows(names[row])
        }

    def _points(self, agents: Population) -> Array:
        homes = self.drawing.points[agents["district"]]
        if "latitude" not in agents.columns or self._first.world.centers is None:
            return homes
        own = self.drawing.project(_degrees(agents))
        return np.where(np.isfinite(own), own, homes)


def _owner(engine: Engine, kind: str) -> str:
    return engine.wiring.owner[engine.kinds[kind].name]


def _degrees(agents: Population) -> Array:
    """Longitudes and latitudes, shape (agent, 2), with NaN where an agent has none."""
    none = np.full(len(agents), np.nan)
    return np.stack([agents.columns.get(each, none) for each in ("longitude", "latitude")], axis=1)

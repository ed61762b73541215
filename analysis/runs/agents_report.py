"""The part of a run's report that shows agents of any kind, in one run of the baseline."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
import pandas as pd

from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import COLORS, Chart, Line, Map, Markers
from marchland.analysis.reports.wording import spoken, titled
from marchland.analysis.runs.places_report import timeline
from marchland.analysis.runs.result import RunResult
from marchland.scenarios.data.receipt import listed
from marchland.simulation.agents.population import DISTRICT, ID, Population
from marchland.simulation.arrays import Array

FEW, FEW_TOGETHER = 150, 12  # More agents of a kind, in all or in a district, are drawn as shading.
TRAILS, LISTED = 40, 15


@dataclass
class _Course:
    """One kind through a run: its first and last agents, its heads, and a few agents' districts."""

    first: Population
    last: Population
    heads: list[int] = field(default_factory=list)
    paths: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))

    def add(self, agents: Population) -> None:
        self.last = agents
        self.heads.append(len(agents))
        if max(self.heads) <= FEW:
            for agent, district in zip(agents[ID].tolist(), agents[DISTRICT].tolist(), strict=True):
                self.paths[agent].append(district)
        else:
            self.paths.clear()

    def path(self, agent: int) -> list[int]:
        """The districts that an agent passed through."""
        return [district for district, _ in groupby(self.paths.get(agent, ())) if district >= 0]


def add_agents(page: Page, result: RunResult) -> None:
    """Add a section for each kind: markers if its agents are few, and shading if they are many."""
    scenario, disclosure = result.scenario, result.disclosure
    for kind, course in _follow(result).items():
        page.heading(titled(kind))
        first, last = (_shown(result, each) for each in (course.first, course.last))
        if first.kind.roster and disclosure.note:
            page.text(disclosure.note)
        if not course.heads:
            if len(first):
                page.text(f"Active at the start: {listed(sorted(first.names), LISTED)}.")
            continue
        titles = "At the start", "At the end"
        heads = np.array([_heads(first), _heads(last)])
        if heads.sum(axis=1).max() <= FEW and heads.max() <= FEW_TOGETHER:
            maps = [_markers(titles[0], first), _markers(titles[1], last, course)]
        else:
            unit = f"{titled(kind)} in the district"
            maps = [Map(*each, unit=unit) for each in zip(titles, heads, strict=True)]
        page.maps(
            f"Where {spoken(kind)} are in one run of the baseline. Others differ.",
            *maps,
            alike=True,
        )
        if np.ptp(course.heads) and kind not in scenario.outcomes:
            time = timeline(result, np.arange(len(course.heads)))
            lines = [Line("", course.heads)]
            chart = Chart(f"Number of {spoken(kind)}", time.labels, lines, x_name=time.name)
            page.charts("In the same run.", chart)
        if last.kind.roster and course.paths:
            _add_roster(page, result, last, course)


def _follow(result: RunResult) -> dict[str, _Course]:
    """Run the baseline's first replicate again."""
    engine = result.scenario.setup.engine([0])
    courses = {kind: _Course(engine.agents(kind), engine.agents(kind)) for kind in engine.kinds}
    moving = [kind for kind in courses if result.disclosure.places(kind)]
    for step in range(result.scenario.settings.run.steps + 1 if moving else 0):
        engine.step(min(step, 1))
        for kind in moving:
            courses[kind].add(engine.agents(kind))
    return courses


def _shown(result: RunResult, agents: Population) -> Population:
    """The agents on the map, without any whose name a page may not give."""
    agents = agents.select(agents[DISTRICT] >= 0)
    if not agents.kind.roster:
        return agents
    return agents.select(np.array([*map(result.disclosure.shows, agents.names)], dtype=bool))


def _heads(agents: Population) -> Array:
    return np.bincount(agents[DISTRICT], minlength=agents.shape[0])


def _markers(title: str, agents: Population, course: _Course | None = None) -> Map:
    paths = [course.path(agent) for agent in agents[ID][:TRAILS].tolist()] if course else []
    at = agents[DISTRICT]
    if {"longitude", "latitude"} <= agents.columns.keys():
        points = np.column_stack([agents["longitude"], agents["latitude"]])
        at = points if np.isfinite(points).all() else at
    markers = Markers(
        f"{titled(agents.kind.label)}, one each",
        at,
        names=agents.names if agents.kind.roster else (),
        color=COLORS[0],
        routes=[path for path in paths if len(path) > 1],
        route_name="Its path" if len(agents) <= TRAILS else f"The paths of {TRAILS}",
    )
    return Map(title, markers=[markers])


def _add_roster(page: Page, result: RunResult, agents: Population, course: _Course) -> None:
    places = result.scenario.setup.world.names
    if not len(agents):
        return
    paths = [
        course.path(agent) or [end]
        for agent, end in zip(agents[ID].tolist(), agents[DISTRICT], strict=True)
    ]
    table = pd.DataFrame(
        {
            "Name": agents.names,
            "Starts in": [places[path[0]] for path in paths],
            "Ends in": [places[path[-1]] for path in paths],
            "Moves": [len(path) - 1 for path in paths],
        }
    )
    cut = f"The {LISTED} of {len(table)} that move most. " * (len(table) > LISTED)
    page.table(table.nlargest(LISTED, "Moves"), f"{cut}These are simulated places, not known ones.")

"""Edits to where a model runs, and to the rule that makes its violence."""

from collections.abc import Mapping
from typing import Any, Literal

from marchland.analysis.app.loader import Loaded
from marchland.analysis.app.map_edits import written_out
from marchland.analysis.app.own_data import reading_keys, scenario_sections
from marchland.analysis.app.pruning import pruned
from marchland.analysis.app.requests import edit
from marchland.analysis.app.work import SPACE, Work, unused
from marchland.scenarios.scenario import Scenario
from marchland.simulation.errors import MarchlandError

Violence = Literal["event_process", "analog", "national_events"]
VIOLENCE: tuple[Violence, ...] = ("event_process", "analog", "national_events")
_SIZES: dict[str, float] = {"districts": 100, "seed": 0}
#: Each generator's keys, with the values that it starts from.
GENERATORS: dict[str, dict[str, float]] = {
    "planar_small_world": {"rounds": 5},
    "planar_power_law": _SIZES,
    "voronoi": _SIZES,
    "grid": {"rows": 10, "columns": 10},
    "watts_strogatz": _SIZES | {"degree": 4, "rewiring": 0.1},
    "barabasi_albert": _SIZES | {"degree": 4},
    "erdos_renyi": _SIZES | {"degree": 4},
}


def violence_rule(scenario: Scenario) -> tuple[str, str | None]:
    """The name and type of the rule that makes events, or else a name for a new one."""
    types = ((name, each.type) for name, each in scenario.rule_settings.items())
    none = unused("violence", scenario.rule_settings), None
    return next(((name, kind) for name, kind in types if kind in VIOLENCE), none)


@edit
def set_violence(now: Loaded, kind: Violence | None) -> Work:
    """Choose the rule that makes events, or none."""
    name, history = violence_rule(now.scenario)[0], now.scenario.history
    if kind and history is None:
        raise MarchlandError("That rule is fitted to past events. Upload some under Space.")
    section: Any = kind and {"type": kind}
    if kind == "analog" and history:
        counts = [each for each in ("events", "deaths") if each in history.panel.series]
        section |= {"outcomes": counts, "weights": "standardized"}
    extras = now.work.extras
    work = now.work.with_extras(
        moved={rule: before for rule, before in extras.moved.items() if rule != name},
        waiting=[part for part in extras.waiting if part[0] != ["rules", name]],
    )
    if section:  # If the rule itself cannot be fitted, that is an error and no part to leave out.
        alone = work.with_value(["rules"], {name: section}).with_value(["interventions"], None)
        now.loader.load(alone.with_value(["run", "outcomes"], None))
    return pruned(now, work.with_value(["rules", name], section), wait=True)


@edit
def use_opening_space(now: Loaded) -> Work:
    """Go back to the districts that the app opened on."""
    opening = now.loader.opening
    run = opening.document.get("run", {})
    work = _moved(now, opening.document, opening.extras.source, {})
    for key in ("unit", "origin"):
        work = work.with_value(["run", key], run.get(key))
    return pruned(now, work, wait=True)


@edit
def generate_space(now: Loaded, key: str, value: int | float | str) -> Work:
    """Choose a generator by the key ``type``, or change one of its other keys."""
    keys = now.work.document["districts"].get("generate", {}) | {key: value}
    if key == "type":
        keys = {"type": value, **GENERATORS.get(str(value), {})}
    sections = {"districts": {"generate": keys}, "note": "This space is invented."}
    return pruned(now, _moved(now, sections, "uploaded", {}), wait=True)


@edit
def use_own_data(now: Loaded) -> Work:
    """Run on the visitor's boundaries, and fit violence to any events."""
    data = now.work.extras.data
    files = data.files.get("districts", {}) | data.files.get("events", {})
    work = _moved(now, scenario_sections(data, reading_keys(data)), "uploaded", files)
    parts = [*work.document["rules"].values(), *(part for _, part in work.extras.waiting)]
    types = {part.get("type") for part in parts if isinstance(part, Mapping)}
    if "history" in work.document and types.isdisjoint(VIOLENCE):
        rules = {"violence": "event_process", "groups": "armed_groups"}
        for name, kind in rules.items():
            if kind not in types:
                name = unused(name, work.document["rules"])
                work = work.with_value(["rules", name], {"type": kind})
    return pruned(now, work, wait=True)


def _moved(now: Loaded, sections: Mapping[str, Any], source: str, files: dict[str, str]) -> Work:
    """The work on other districts, with its dates as steps since the calendar may change too."""
    work, keys, section = written_out(now)
    if not section["concepts"]:
        work = work.with_value(keys, None)
    for key in (*SPACE, "note"):
        work = work.with_value([key], sections.get(key))
    work = work.with_value(["run", "unit"], None).with_value(["run", "origin"], None)
    calendar = now.scenario.setup.calendar
    for name, change in work.document.get("interventions", {}).items():
        for key in {"start", "end"} & change.keys():
            work = work.with_value(["interventions", name, key], calendar.step_of(change[key]))
    given = now.loader.opening.document.get("title")
    if work.extras.lesson is not None or work.document.get("title") == given:
        work = work.with_value(["title"], sections.get("title", "My model"))
    return work.with_extras(source=source, files=files, lesson=None)

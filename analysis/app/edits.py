"""Edits to a run: its length and luck, its sliders and its interventions."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from marchland.analysis.app import limits
from marchland.analysis.app.loader import Loaded
from marchland.analysis.app.requests import edit
from marchland.analysis.app.work import Name, Work, several, unused
from marchland.scenarios.schema import InterventionSettings
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.rule import Parameter, Rule
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap

TOGETHER = "together"


@edit
def start_over(now: Loaded) -> Work:
    """Go back to the scenario that the app opened on."""
    return now.loader.opening


@edit
def set_title(now: Loaded, title: Name) -> Work:
    """Name the model."""
    return now.work.with_value(["title"], title)


@edit
def set_run(
    now: Loaded,
    key: Literal["steps", "seed", "replicate"],
    value: Annotated[int, Field(ge=0, le=2**31)],
) -> Work:
    """Change the length, the seed or the run in view."""
    if key == "replicate":
        limits.at_most(limits.REPLICATE, value, "as a run's number", "Change the seed instead.")
        return now.work.with_extras(replicate=value)
    return now.work.with_value(["run", key], value)


@edit
def set_parameter(now: Loaded, rule: str, name: str, value: float) -> Work:
    """Move a slider."""
    rules, moved = now.scenario.setup.rules, now.work.extras.moved
    if rule not in rules:
        raise unknown("rule", rule, rules)
    declared = sliders(rules[rule], moved.get(rule, {}))
    if name not in declared:
        raise unknown("parameter", name, declared)
    slider = declared[name]
    if not slider.low <= value <= slider.high:
        raise MarchlandError(f"That must lie between {slider.low:g} and {slider.high:g}.")
    before = {name: slider.value, **moved.get(rule, {})}
    work = _with_parameter(now.work, rule, rules[rule], slider, value)
    return work.with_extras(moved=moved | {rule: before})


@edit
def restore_parameters(now: Loaded) -> Work:
    """Put every slider back."""
    work = now.work
    for name, rule in now.scenario.setup.rules.items():
        before = now.work.extras.moved.get(name, {})
        for slider in rule.parameters():
            if slider.name in before:
                work = _with_parameter(work, name, rule, slider, before[slider.name])
    return work.with_extras(moved={})


def sliders(rule: Rule, before: Mapping[str, float]) -> dict[str, Parameter]:
    """A rule's parameters. A range that was guessed from a value stays as it first was."""
    found = {each.name: each for each in rule.parameters()}
    for name, now in found.items():
        if name in before and not now.about:
            first = {p.name: p for p in rule.with_parameter(name, before[name]).parameters()}
            ends = first.get(name, now)
            found[name] = Parameter(name, now.value, ends.low, ends.high, "")
    return found


def _with_parameter(work: Work, name: str, rule: Rule, slider: Parameter, value: float) -> Work:
    value = round(value) if isinstance(slider.value, int) else value
    keys: list[Any] = [int(part) if part.isdecimal() else part for part in slider.name.split(".")]
    if isinstance(rule, CognitiveMap):
        # A concept's name may hold periods, so a weight's keys come from its link.
        links = {f"weights.{a}.{b}": ["weights", a, b] for a, b, _ in rule.map.links()}
        keys = links.get(slider.name, keys)
        if keys[0] == "couplings":
            couplings = several(work.document["rules"][name]["couplings"])
            work = work.with_value(["rules", name, "couplings"], couplings)
    return work.with_value(["rules", name, *keys], value)


@edit
def compare(now: Loaded, arm: str | None) -> Work:
    """Show an arm beside the baseline, or none."""
    if arm is not None and arm not in now.scenario.settings.interventions:
        raise unknown("intervention", arm, now.scenario.settings.interventions)
    return now.work.with_extras(arm=arm)


@edit
def intervene(now: Loaded, change: InterventionSettings) -> Work:
    """Start an intervention, on top of the arm in view."""
    if change.combine:
        raise MarchlandError("Give one action.")
    work, arm = now.work, now.work.extras.arm
    sections = work.document.get("interventions", {})
    keys = change.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    name = unused(_name_of(keys, now), work.taken("interventions"))
    work = work.with_value(["interventions", name], keys)
    if arm is None:
        return work.with_extras(arm=name)
    parts = sections[arm].get("combine", []) if re.fullmatch(rf"{TOGETHER}(_\d+)?", arm) else []
    both = arm if parts else unused(TOGETHER, work.taken("interventions"))
    combined = {"combine": [*(parts or [arm]), name]}
    return work.with_value(["interventions", both], combined).with_extras(arm=both)


def _name_of(keys: Mapping[str, Any], now: Loaded) -> str:
    """A name that says what an intervention is on and where, such as ``jobs_in_Highmoor``."""
    world, where = now.scenario.setup.world, keys.get("where", {})
    places = [*where.get("province", ())]
    places += [world.names[world.number(each)] for each in where.get("district", ())]
    place = f"{len(places)} places" if places[1:] else "".join(places)
    verb = next((key for key in ("isolate", "move_to", "split", "merge") if key in keys), "")
    subject = keys.get("target") or {"isolate": "closed borders", "move_to": "move"}.get(verb, verb)
    words = [subject or "links", *(f"of {each}" for each in several(keys.get("group"))[:1])]
    return re.sub(r"[\W_]+", "_", " ".join([*words, place and f"in {place}"]))[:60].strip("_")


@edit
def remove_intervention(now: Loaded, name: str) -> Work:
    """Delete an intervention. Others go on without it."""
    if name not in now.scenario.settings.interventions:
        raise unknown("intervention", name, now.scenario.settings.interventions)
    sections, arm = dict(now.work.document["interventions"]), now.work.extras.arm
    leaving: list[tuple[str, list[str]]] = [(name, [])]
    while leaving:
        gone, instead = leaving.pop()
        if sections.pop(gone, None) is None:
            continue
        instead = [each for each in instead if each in sections]
        arm = next(iter(instead), None) if arm == gone else arm
        for other, section in sections.items():
            if gone in section.get("combine", ()):
                parts = [each for each in section["combine"] if each != gone] + instead
                sections[other] = {"combine": list(dict.fromkeys(parts))}
                if len(sections[other]["combine"]) < 2:  # A combination of one is that one.
                    leaving.append((other, sections[other]["combine"]))
    return without_stale_sweep(now.work.with_value(["interventions"], sections)).with_extras(
        arm=arm
    )


def without_stale_sweep(work: Work) -> Work:
    """The work without a sweep that names a rule or an intervention which is gone."""
    named = re.findall(r"\b(rules|interventions)\.([\w-]+)", repr(work.document.get("sweep")))
    if all(name in work.document.get(section, {}) for section, name in named):
        return work
    return work.with_value(["sweep"], None).noting("The scenario's sweep is left out too.")

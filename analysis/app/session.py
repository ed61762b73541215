"""One tab's model: a scenario, the sliders that were moved and the arm that is compared.

Every picture follows from :meth:`Session.document`, so `marchland run` can reproduce it. A slider
therefore acts from step 0; a change in mid-run is an intervention.
"""

import base64
import copy
import io
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from math import prod
from typing import Any, Self
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import tomli_w

from marchland.analysis.app import limits
from marchland.analysis.app.drawing import drawing_of, short
from marchland.analysis.app.stage import LOOK_AHEAD, describe_stage, reaches
from marchland.analysis.app.track import Track
from marchland.analysis.reports.disclosure import Disclosure
from marchland.analysis.reports.page import spoken
from marchland.analysis.results.records import plain
from marchland.analysis.results.workers import replicate_blocks
from marchland.analysis.runs.result import in_words
from marchland.analysis.runs.summary import RunSummary
from marchland.scenarios.document import Document, with_changes
from marchland.scenarios.scenario import Scenario
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.interventions import Intervention
from marchland.simulation.recording import BASELINE, simulate
from marchland.simulation.rule import EVENT_RATE, Rule
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap

REPLICATES = 200


class Session:
    """A scenario in play. Each change gives a new session, so a refused one spoils nothing.

    Attributes
    ----------
    moved
        The sliders' values, by rule and parameter.
    arm
        The intervention that runs beside the baseline, or None.
    disclosure
        Which groups may be named and placed. Nothing about the others reaches the browser.
    tracks
        The baseline, and then the arm if there is one.
    steps
        The last step of the timeline.
    """

    def __init__(self, scenario: Scenario, replicate: int = 0, show_groups: bool = True) -> None:
        self.scenario = self.opened = scenario
        self.moved: dict[tuple[str, str], float] = {}
        self.arm: str | None = None
        self.replicate = replicate
        self.drawing = drawing_of(scenario.districts)
        self.disclosure = Disclosure.of(scenario, show_groups)
        self._start()
        self.reaches: dict[str, list[float]] = {}
        self.stage = describe_stage(scenario, self.tracks[0], self.steps, self.disclosure)

    def traces(self, first: int, last: int) -> list[dict[str, Any]]:
        """Each track's totals over some steps, with the places of the groups that may be shown."""
        groups = list(self.disclosure.placed)
        return [track.trace(first, last, self.drawing, groups) for track in self.tracks]

    def with_parameter(self, rule: str, name: str, value: float) -> Self:
        """The session with one slider moved."""
        if rule not in self.setup.rules:
            raise unknown("rule", rule, self.setup.rules)
        declared = {each.name: each for each in self.opened.setup.rules[rule].parameters()}
        if name not in declared:
            raise unknown("parameter", name, declared)
        slider = declared[name]
        if not slider.low <= value <= slider.high:
            raise MarchlandError(f"{name} must lie between {slider.low:g} and {slider.high:g}.")
        value = round(value) if isinstance(slider.value, int) else value
        return self._changed(moved={**self.moved, (rule, name): value})

    def without_sliders(self) -> Self:
        """The session with every slider where the scenario has it."""
        return self._changed(moved={})

    def with_run(self, steps: int, seed: int, replicate: int) -> Self:
        """The session with another length or other random numbers."""
        limits.at_most(self.most_steps, steps, "steps of this model", "Use marchland run for more.")
        scenario = self.scenario.with_settings({"run.steps": steps, "run.seed": seed})
        return self._changed(scenario=scenario, replicate=replicate)

    def with_arm(self, arm: str | None) -> Self:
        """The session that compares one of the scenario's arms with the baseline, or none."""
        if arm is not None and (arm == BASELINE or arm not in self.scenario.arms):
            raise unknown("intervention", arm, self.scenario.settings.interventions)
        twin = self._changed(arm=arm)
        if arm is not None:
            first = min(twin.starts[0], twin.steps)
            last = min(twin.starts[-1] + LOOK_AHEAD, twin.steps)
            twin.reaches = reaches(twin.tracks[0], twin.tracks[1], first, last)
        return twin

    def with_intervention(self, keys: Mapping[str, Any]) -> Self:
        """The session with a new intervention, on top of the arm in view."""
        sections = dict(self.scenario.document.get("interventions", {}))
        added = len(self.scenario.arms) - len(self.opened.arms)
        limits.at_most(limits.ARMS, added + 2, "new arms", "Start over.")
        name = _unused("yours", sections)
        sections[name] = dict(keys)
        if self.arm is not None:
            parts, name = [self.arm, name], _unused(f"{self.arm}_and_{name}"[-40:], sections)
            sections[name] = {"combine": parts}
        changes: dict[str, Any] = {"interventions": sections}
        if keys["start"] > self.steps:
            changes["run.steps"] = min(2 * self.steps, self.most_steps)
        twin = copy.copy(self)
        twin.scenario = self.scenario.with_settings(changes)
        if twin.scenario.setup.inputs.keys() != self.scenario.setup.inputs.keys():
            raise unknown("intervention target", keys["target"], self.tracks[0].fields)
        twin._check_size(twin.scenario.arms[name])
        return twin.with_arm(name)

    def _check_size(self, changes: Sequence[Intervention]) -> None:
        """Each simulated event takes time, so a visitor cannot call for them without end."""
        fields = self.tracks[0].fields
        factor = prod(max(1.0, each.amount.max()) for each in changes if each.scale is not None)
        counts = {EVENT_RATE.name, *(name for name, field in fields.items() if field.count)}
        added = sum(abs(c.amount).max() for c in changes if c.scale is None and c.target in counts)
        if factor > limits.FACTOR or added > limits.ADDED_COUNT:
            raise MarchlandError(
                f"In the app, interventions together multiply by at most {limits.FACTOR}, and push "
                f"or hold a count by at most {limits.ADDED_COUNT}. Choose a smaller amount."
            )

    @property
    def starts(self) -> list[int]:
        """The steps at which the arm's interventions begin, in order."""
        changes = self.tracks[-1].interventions
        return sorted({self.setup.calendar.step_of(each.start) for each in changes})

    def document(self) -> Document:
        """The contents of a scenario file whose run holds this replicate and its ensemble."""
        sections = copy.deepcopy(dict(self.scenario.document["rules"]))
        for (rule, name), value in self.moved.items():
            model = self.setup.rules[rule]
            links = model.map.links() if isinstance(model, CognitiveMap) else []
            ends = [link[:2] for link in links if name == f"weights.{link[0]}.{link[1]}"]
            # A concept's name may hold periods, so a weight is not set by its dotted key.
            for source, target in ends:
                sections[rule].setdefault("weights", {}).setdefault(source, {})[target] = value
            if not ends:
                sections[rule] = with_changes(sections[rule], {name: value})
        replicates = max(REPLICATES, self.replicate + 1)
        changes = {"format_version": 1, "rules": sections, "run.replicates": replicates}
        return with_changes(self.scenario.document, changes)

    @cached_property
    def description(self) -> dict[str, Any]:
        """All that the browser shows of the settings."""
        setup, calendar = self.setup, self.setup.calendar
        return {
            "steps": self.steps,
            "most_steps": self.most_steps,
            "dates": [calendar.label(step) for step in range(self.steps + 1)],
            "seed": setup.seed,
            "replicate": self.replicate,
            "arm": self.arm,
            "arms": [
                {"name": name, "does": [in_words(each, calendar) for each in changes]}
                for name, changes in self.scenario.arms.items()
                if name != BASELINE
            ],
            "starts": self.starts,
            "reaches": self.reaches,
            "signals": [
                name for name in self.tracks[0].engine(0).wiring.signals if ":" not in name
            ],
            "rules": [self._sliders(name) for name in setup.rules],
            "basis": [asdict(each) for rule in setup.rules.values() for each in rule.basis()],
        }

    def _sliders(self, rule: str) -> dict[str, Any]:
        labels = _labels(self.opened.setup.rules[rule])
        sliders = [
            {
                **asdict(each),
                "label": labels.get(each.name, spoken(each.name)),
                "value": self.moved.get((rule, each.name), each.value),
                "whole": isinstance(each.value, int),
            }
            for each in self.opened.setup.rules[rule].parameters()[: limits.SLIDERS]
        ]
        return {"name": rule, "type": self.scenario.rule_settings[rule].type, "sliders": sliders}

    def _changed(self, **attributes: Any) -> Self:
        twin = copy.copy(self)
        vars(twin).pop("description", None)
        vars(twin).update(attributes)
        twin._start()
        return twin

    def _start(self) -> None:
        scenario = self.scenario
        rules: dict[str, Rule] = dict(scenario.setup.rules)
        for (rule, name), value in self.moved.items():
            rules[rule] = rules[rule].with_parameter(name, value)
        self.setup = replace(scenario.setup, rules=rules)
        arms = [BASELINE] if self.arm is None else [BASELINE, self.arm]
        self.tracks = [Track(self.setup, self.replicate, scenario.arms[arm]) for arm in arms]
        kept = limits.KEPT_VALUES // self.tracks[0].values(0).size
        self.most_steps = max(1, min(limits.STEPS, kept))
        self.steps = min(scenario.settings.run.steps, self.most_steps)


def summarize(session: Session, outcomes: list[str]) -> RunSummary:
    """Run the baseline and the arm in view 200 times, as `marchland run` does."""
    districts, steps = len(session.setup.world), session.steps
    limits.at_most(
        limits.ENSEMBLE_CELLS // (REPLICATES * districts),
        steps,
        f"steps in {REPLICATES} runs of these districts",
        "Shorten the run under Settings, or download the scenario for marchland run.",
    )
    arms = {name: session.scenario.arms[name] for name in (BASELINE, session.arm) if name}
    summary = RunSummary()
    with limits.LONG_JOBS:
        for block in replicate_blocks(REPLICATES, districts, 2 * len(outcomes) * (steps + 1)):
            summary.add(simulate(session.setup, arms, block, steps=steps, outcomes=outcomes))
    return summary


def bands(session: Session, outcomes: list[str]) -> dict[str, Any]:
    """For each outcome, the middle 90% and the mean of each arm and of their difference."""
    summary = summarize(session, outcomes)
    arms = [name for name in (BASELINE, session.arm) if name]
    found = {}
    for outcome in outcomes:
        paths = [summary.trajectory(arm, outcome) for arm in arms]
        found[outcome] = {
            "arms": [_band(each) for each in paths],
            "difference": _band(paths[-1] - paths[0]),
            "overall": _band(summary.paired(BASELINE, "all", outcome)[0]),
        }
    return {"bands": found, "effects": plain(summary.effects(arms, outcomes))}


def _band(draws: Array) -> dict[str, Any]:
    low, high = np.quantile(draws, [0.05, 0.95], axis=-1)
    return {"low": short(low), "mean": short(draws.mean(axis=-1)), "high": short(high)}


def scenario_file(session: Session, with_data: bool, own_events: str = "") -> dict[str, str]:
    """The ``name``, base-64 ``data`` and any ``note`` of a download for `marchland run`.

    ``with_data`` zips it with its files. That is for the invented country and a visitor's uploads,
    never the server's files. Real events, which the visitor has as ``own_events``, stay out.
    """
    scenario, document, note = session.scenario, session.document(), ""
    files = set(scenario.files) if with_data else set()
    if scenario.files and not with_data:
        note = "Save it beside the original scenario."
    elif scenario.history is not None and not scenario.history.events.invented:
        files -= {scenario.folder / name for name in document["history"]["files"]}
        document = with_changes(document, {"history.files": [own_events]})
        note = (
            "Your events are left out, since their rows may name communities. "
            f"To run it, put {own_events!r} beside scenario.toml."
        )
    head = (
        f"# Run this file with `marchland run`. The app showed its replicate {session.replicate}."
    )
    text = f"{head}\n{note and f'# {note}'}\n{tomli_w.dumps(document)}"
    name, data = "from_the_app.toml", text.encode()
    if files:
        packed = io.BytesIO()
        with ZipFile(packed, "w", ZIP_DEFLATED) as archive:
            archive.writestr("scenario.toml", text)
            for file in sorted(files):
                archive.write(file, file.relative_to(scenario.folder).as_posix())
        name, data = "from_the_app.zip", packed.getvalue()
    return {"name": name, "data": base64.b64encode(data).decode(), "note": note}


def _labels(rule: Rule) -> dict[str, str]:
    """Words for the parameters whose names are keys, such as ``couplings.0.rate``."""
    if not isinstance(rule, CognitiveMap):
        return {}
    return {
        f"couplings.{index}.{each.name}": spoken(
            f"{each.name} of neighbors' {coupling.source} on {coupling.target}"
        )
        for index, coupling in enumerate(rule.couplings)
        for each in coupling.parameters()
    } | {f"weights.{a}.{b}": spoken(f"{a} → {b}") for a, b, _ in rule.map.links()[: limits.SLIDERS]}


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    names = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 3)))
    return next(each for each in names if each not in taken)

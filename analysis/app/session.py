"""A scenario in play: one replicate of its baseline, and of the arm that is compared with it."""

from dataclasses import asdict
from functools import cached_property
from typing import Any

from marchland.analysis.app import limits
from marchland.analysis.app.agents import Markers
from marchland.analysis.app.stage import LOOK_AHEAD, describe_stage, reaches
from marchland.analysis.app.track import Track
from marchland.analysis.reports.disclosure import Disclosure
from marchland.analysis.reports.drawing import drawing_of
from marchland.analysis.runs.wording import in_words
from marchland.scenarios.data.receipt import counted
from marchland.scenarios.scenario import Scenario
from marchland.simulation.errors import unknown
from marchland.simulation.recording import BASELINE


class Session:
    """Run ``replicate`` of a scenario, just as ``marchland run`` has it.

    Attributes
    ----------
    arm
        The intervention that runs beside the baseline, or None.
    disclosure
        Which groups may be named and placed. Nothing about the others reaches the browser.
    arms, outcomes
        Those of the scenario's that may be shown, with the baseline first.
    tracks
        The baseline, and then the arm if there is one.
    steps
        The last step of the timeline.
    """

    def __init__(
        self,
        scenario: Scenario,
        arm: str | None = None,
        replicate: int = 0,
        show_groups: bool = True,
    ) -> None:
        self.scenario, self.setup, self.arm = scenario, scenario.setup, arm
        self.replicate = replicate
        self.disclosure = Disclosure.of(scenario, show_groups)
        self.arms = [name for name, own in scenario.arms.items() if self.disclosure.maps(own)]
        if arm is not None and arm not in self.arms[1:]:
            raise unknown("intervention", arm, self.arms[1:])
        arms, withheld = [BASELINE] if arm is None else [BASELINE, arm], self.disclosure.withheld
        self.tracks = [Track(self.setup, replicate, scenario.arms[name], withheld) for name in arms]
        self.markers = Markers(
            self.tracks[0].engine(0), drawing_of(scenario.districts), self.disclosure
        )
        self.outcomes = self.disclosure.mappable(scenario.outcomes) or [*self.tracks[0].fields][:1]
        kept = limits.KEPT_VALUES // self.tracks[0].values(0).size
        self.most_steps = max(1, min(limits.STEPS, kept))
        self.steps = min(scenario.settings.run.steps, self.most_steps)

    @cached_property
    def stage(self) -> dict[str, Any]:
        """The map, and the fields with their scales."""
        return describe_stage(self.scenario, self.tracks[0], self.steps, self.markers)

    @cached_property
    def unexplained(self) -> set[str]:
        """The rules whose signals and sentences would show where groups are."""
        rules = self.setup.rules
        return {name for name in rules if not self.disclosure.explains(rules[name])}

    def traces(self, first: int, last: int) -> list[dict[str, Any]]:
        """Each track's totals over some steps, with the places of the agents that may be shown."""
        return [track.trace(first, last, self.markers) for track in self.tracks]

    @property
    def comparison(self) -> dict[str, Any]:
        """The arm, the steps at which its interventions begin, and the scales of its effects."""
        changes = self.tracks[-1].interventions
        starts = sorted({self.setup.calendar.step_of(each.start) for each in changes})
        scales = {}
        if starts:
            last = min(starts[-1] + LOOK_AHEAD, self.steps)
            scales = reaches(self.tracks[0], self.tracks[1], min(starts[0], last), last)
        return {"arm": self.arm, "starts": starts, "reaches": scales}

    @cached_property
    def description(self) -> dict[str, Any]:
        """All that the live app and the replay show of the settings."""
        scenario, calendar = self.scenario, self.setup.calendar
        running = scenario.arms[self.arm or BASELINE]
        arms = [
            {
                "name": name,
                "does": [
                    in_words(each, calendar, self.disclosure, self.setup.world)
                    for each in scenario.arms[name]
                ],
                "combines": bool(section.combine),
                "running": {*scenario.arms[name]} <= {*running},
            }
            for name, section in scenario.settings.interventions.items()
            if name in self.arms
        ]
        notes = [scenario.settings.note]
        # They are counted and not named, since an intervention is often named after its group.
        if aimed := len(scenario.arms) - len(self.arms):
            left_out = counted(aimed, "intervention")
            notes.append(f"Left out, so as not to show where groups are: {left_out}.")
        redacted = self.disclosure.redacted
        return self.comparison | {
            "title": redacted(scenario.settings.title),
            "note": redacted(" ".join(notes).strip()),
            "outcomes": self.outcomes,
            "steps": self.steps,
            "most_steps": self.most_steps,
            "dates": [calendar.label(step) for step in range(self.steps + 1)],
            "seed": self.setup.seed,
            "replicate": self.replicate,
            "arms": arms,
            "basis": [
                {k: redacted(v) for k, v in asdict(each).items()} for each in scenario.basis()
            ],
        }

"""A scenario's interventions, as arms to run beside the baseline."""

from collections.abc import Mapping, Sequence

from marchland.scenarios.schema import InterventionSettings
from marchland.scenarios.settings import located
from marchland.simulation.agenda import bind
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.interventions import Intervention
from marchland.simulation.recording import BASELINE, Arms
from marchland.simulation.wiring import Wiring
from marchland.simulation.world import World

FIRST_YEAR = 1900


def build_arms(sections: Mapping[str, InterventionSettings]) -> dict[str, tuple[Intervention, ...]]:
    """Each arm's interventions. One that a combination reaches twice applies once."""
    if BASELINE in sections:
        raise MarchlandError(f"interventions.{BASELINE}: That name is taken. Choose another.")
    arms: dict[str, tuple[Intervention, ...]] = {}

    def build(name: str, within: tuple[str, ...]) -> tuple[Intervention, ...]:
        if name not in arms:
            section = sections[name]
            with located(f"interventions.{name}"):
                for part in section.combine:
                    if part not in sections:
                        raise unknown("intervention", part, sections)
                    if part in (*within, name):
                        raise MarchlandError(f"Combining {part!r} goes round in a circle.")
                own = [] if section.combine else [section.build()]
            parts = [each for part in section.combine for each in build(part, (*within, name))]
            arms[name] = tuple(dict.fromkeys(own + parts))
        return arms[name]

    return {BASELINE: (), **{name: build(name, ()) for name in sections}}


def check_arms(
    arms: Arms,
    wiring: Wiring,
    world: World,
    calendar: Calendar,
    steps: int,
    outcomes: Sequence[str],
) -> None:
    """Raise now what would otherwise fail, or silently do nothing, in the middle of a run."""
    used = {*outcomes, *(name for rule in wiring.rules.values() for name in rule.reads)}
    checked: set[Intervention] = set()
    for name in sorted(arms, key=lambda name: len(arms[name])):
        with located(f"interventions.{name}"):
            for intervention in set(arms[name]) - checked:
                entry = bind(intervention, wiring, world, calendar)
                for when in (intervention.start, intervention.end) if calendar.dated else ():
                    if isinstance(when, int) and when >= FIRST_YEAR and when > steps:
                        raise MarchlandError(
                            f'{when} would be a step number. Write a date as "{when}-01".'
                        )
                if entry.first > steps:
                    raise MarchlandError(
                        f"It starts at {intervention.start}, after the last step, "
                        f"{calendar.label(steps)}. Start it earlier, or raise run.steps."
                    )
                if entry.kind == "input" and entry.target not in used:
                    raise MarchlandError(
                        f"No rule reads the column {entry.target!r}, so changing it would do "
                        "nothing. Add a link with it as the source."
                    )
                checked.add(intervention)

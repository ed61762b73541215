"""Refusing a run that is too long, or interventions that would call for events without end."""

from math import prod

import numpy as np

from marchland.analysis.app import limits
from marchland.analysis.app.loader import Loaded
from marchland.analysis.app.session import Session
from marchland.simulation.errors import MarchlandError
from marchland.simulation.interventions import Intervention
from marchland.simulation.rule import EVENT_RATE


def _largest(change: Intervention) -> float:
    """The size of an intervention where and when it is largest."""
    if change.target is None:
        return 0.0
    scheduled = 1.0 if change.schedule is None else np.nanmax(abs(change.schedule))
    return float(abs(change.amount).max() * scheduled)


def check_cost(now: Loaded, session: Session) -> None:
    """Check a visitor's model. What the server's own scenario asks for always passes."""
    scenario, home = now.scenario, now.loader.home
    if scenario.settings.run.steps != home.settings.run.steps:
        remedy = "Use marchland run for more."
        limits.at_most(
            session.most_steps, scenario.settings.run.steps, "steps of this model", remedy
        )
    given = {
        change
        for name, section in scenario.settings.interventions.items()
        if not section.combine and section == home.settings.interventions.get(name)
        for change in scenario.arms[name]
        if _largest(change) <= _largest(home.arms[name][0])
    }
    changes = [each for each in session.tracks[-1].interventions if each not in given]
    sized = [each for each in changes if each.target is not None]
    fields = session.tracks[0].fields
    counts = {EVENT_RATE.name, *(name for name, field in fields.items() if field.count)}
    counts |= {name for rule in scenario.setup.rules.values() for name in rule.carries_out}
    factor = prod(max(1.0, _largest(each)) for each in sized if each.scale is not None)
    added = sum(
        _largest(each)
        for each in sized
        if each.scale is None and str(each.target).rpartition(".")[2] in counts
    )
    if factor > limits.FACTOR or added > limits.ADDED_COUNT:
        raise MarchlandError(
            f"In the app, interventions together multiply by at most {limits.FACTOR}, and push "
            f"or hold a count by at most {limits.ADDED_COUNT}. Choose a smaller amount."
        )

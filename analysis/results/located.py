"""Simulated events one by one, for a rule that knows where within a district they fall."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from marchland.simulation.arrays import Array
from marchland.simulation.engine import Setup
from marchland.simulation.rules.national_events.rule import NationalEvents


def locating_rule(setup: Setup) -> NationalEvents | None:
    """The rule that can give a setup's events their places, if it has one."""
    rules = (each for each in setup.rules.values() if isinstance(each, NationalEvents))
    return next((each for each in rules if each.learned.density is not None), None)


def located_events(
    setup: Setup, events: Array, steps: Array, replicates: Sequence[int]
) -> pd.DataFrame:
    """A row for each event of counts shaped (step, district, replicate). Step 0 was observed."""
    rule = locating_rule(setup)
    assert rule is not None
    table = pd.DataFrame(rule.locate(events[steps > 0], steps[steps > 0], replicates, setup.seed))
    labels = np.array([setup.calendar.label(step) for step in range(steps.max() + 1)])
    table.insert(2, "date", labels[table["step"]])
    return table.assign(district=np.array(setup.world.ids)[table["district"]])

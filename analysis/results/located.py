"""Simulated events one by one, from a rule that knows where within a district they fall."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from marchland.simulation.arrays import Array
from marchland.simulation.engine import Setup

LOCATED = "located_events.parquet"


def locating_rule(setup: Setup) -> Any:
    """The rule that ``locates`` a setup's events, or None."""
    return next((each for each in setup.rules.values() if getattr(each, "locates", False)), None)


def located_events(
    setup: Setup, events: Array, steps: Array, replicates: Sequence[int], arm: str | None = None
) -> pa.Table:
    """A row for each event of counts shaped (step, district, replicate). Step 0 was observed."""
    simulated = steps > 0
    found = locating_rule(setup).locate(events[simulated], steps[simulated], replicates, setup.seed)
    dates = pa.array([setup.calendar.label(step) for step in range(steps.max() + 1)])
    table = pa.table({**found, "district": pa.array(setup.world.ids).take(found["district"])})
    table = table.add_column(2, "date", dates.take(found["step"]))
    return table if arm is None else table.add_column(0, "arm", pa.repeat(arm, len(table)))

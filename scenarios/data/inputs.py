"""Table columns as the rules meet them: past series to fit on, and inputs during a run."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from marchland.scenarios.data.table_values import Table
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import Panel
from marchland.simulation.rule import Rule


def table_series(
    tables: Mapping[str, Table], rules: Iterable[Rule], panel: Panel
) -> dict[str, Array]:
    """The history of each column that these rules read or own, shape (period, district)."""
    wanted = {name for rule in rules for name in (*rule.reads, *_owned([rule]))}
    return {
        name: table.series(name, panel.calendar, len(panel))
        for name, table in _sources(tables, wanted - panel.series.keys())
    }


def table_inputs(
    tables: Mapping[str, Table],
    rules: Mapping[str, Rule],
    mentioned: set[str],
    calendar: Calendar,
    steps: int,
) -> dict[str, Array]:
    """Each column that a rule reads or the scenario mentions, unless a rule owns that name."""
    wanted = mentioned | {name for rule in rules.values() for name in rule.reads}
    inputs = {}
    for name, table in _sources(tables, wanted - _owned(rules.values())):
        inputs[name] = (
            table.series(name, calendar, steps + 1) if table.dated else table.values(name)
        )
        for *step, district in np.argwhere(np.isnan(inputs[name]))[:1]:
            when = f" in {calendar.label(step[0])}" if step else ""
            raise MarchlandError(
                f"{table.source} has no {name!r} for {table.world.names[district]}{when}. "
                "Extend the table, or shorten the run."
            )
    return inputs


def _owned(rules: Iterable[Rule]) -> set[str]:
    return {name for rule in rules for field in rule.writes for name in field.names}


def _sources(tables: Mapping[str, Table], names: set[str]) -> Iterator[tuple[str, Table]]:
    for name in sorted(names):
        holders = [key for key, table in tables.items() if name in table.columns]
        if len(holders) > 1:
            raise MarchlandError(
                f"The tables {holders[0]!r} and {holders[1]!r} both have {name!r}. Rename one."
            )
        yield from ((name, tables[key]) for key in holders)

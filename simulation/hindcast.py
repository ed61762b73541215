"""A past for simulated fields, such as a map's concepts, that a fitted rule learns from.

No history records them. So the rules behind them are run through it, with the observed series in
place of the fitted rules' fields. A link compares its source with the last period, as in a run.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from marchland.simulation.arrays import Array, Arrays, ordered_sum
from marchland.simulation.engine import Engine
from marchland.simulation.panel import Panel
from marchland.simulation.rule import Rule, field_names, fit_rules, has_fit
from marchland.simulation.wiring import named_rules
from marchland.simulation.world import World

REPLICATES = 16
#: Rules replay in the order of their names, and this one may need the others' series.
LAST = "\U0010ffff"


def hindcast_rules(rules: Mapping[str, Rule]) -> dict[str, Rule]:
    """The rules with no fit that lead to a field which a fitted rule lists as ``simulated``."""
    wanted = _simulated(rules)
    assumed = {name: rule for name, rule in rules.items() if not has_fit(rule)}
    heard, found = set[str](), dict[str, Rule]()
    while wanted and (
        more := {
            name: rule
            for name, rule in named_rules(assumed).items()
            if name not in found
            and (wanted & field_names([rule]) or heard & {s.name for s in rule.sends})
        }
    ):
        found |= more
        wanted |= {name for rule in more.values() for name in (*rule.reads, *rule.meets)}
        heard |= {signal.name for rule in more.values() for signal in rule.receives}
    return found


def fit_after_hindcast(
    rules: Mapping[str, Rule], assumed: Mapping[str, Rule], panel: Panel, world: World
) -> dict[str, Rule]:
    """Fit rules to a history that also holds what the ``assumed`` rules would have given."""
    hindcast = _Hindcast(
        rules=assumed, wanted=_simulated(rules), lagged=field_names(rules.values())
    )
    done = fit_rules({**rules, LAST: hindcast}, panel, world)
    return {name: done[name] for name in rules}


def _simulated(rules: Mapping[str, Rule]) -> set[str]:
    return {name for rule in rules.values() for name in getattr(rule, "simulated", ())}


@dataclass(frozen=True, kw_only=True)
class _Hindcast(Rule):
    """Replays the ``wanted`` fields of some rules, which see ``lagged`` series a step late."""

    rules: Mapping[str, Rule]
    wanted: set[str]
    lagged: set[str]

    def replay(self, panel: Panel, world: World) -> Arrays:
        owned = field_names(self.rules.values())
        if not (names := sorted(self.wanted & owned - panel.series.keys())):
            return {}
        read = {name for rule in self.rules.values() for name in rule.reads} - owned
        inputs = {name: self._rows(name, panel) for name in read & panel.series.keys()}
        inputs = {name: rows for name, rows in inputs.items() if np.isfinite(rows).all()}
        # A link whose source has no past passes nothing on.
        rules = {
            name: rule
            for name, rule in self.rules.items()
            if field_names([rule]) or set(rule.reads) <= {*owned, *inputs}
        }
        calendar = panel.calendar.starting_at(-1)
        engine = Engine(world, rules, inputs=inputs, calendar=calendar, replicates=REPLICATES)
        past = np.empty((len(names), len(panel), len(world)))
        for period in range(len(panel)):
            engine.step()
            past[:, period] = [ordered_sum(engine.state[name].T) / REPLICATES for name in names]
        return dict(zip(names, past, strict=True))

    def _rows(self, name: str, panel: Panel) -> Array:
        """A series as an input: its last period, then all. A gap takes the value before it."""
        series = np.array(panel.series[name], dtype=float)
        for period in range(1, len(series)):
            series[period] = np.where(np.isnan(series[period]), series[period - 1], series[period])
        series = np.where(np.isnan(series), series[-1], series)
        return np.vstack([series[-1]] * (1 + (name in self.lagged)) + [series])

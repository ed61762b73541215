"""An analog rule fitted before some held-out periods, and run through them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.engine import Engine
from marchland.simulation.interventions import Intervention
from marchland.simulation.panel import Panel
from marchland.simulation.recording import record_run
from marchland.simulation.rules.analog.rule import Analog
from marchland.simulation.world import World


@dataclass(frozen=True, eq=False)
class Trial:
    """A panel whose periods from ``first`` on are held out. Forecasts start there."""

    panel: Panel
    world: World
    first: int

    def fit(self, rule: Analog) -> Analog:
        """The rule, fitted to the periods before the held-out ones."""
        return rule.fit(self.panel.before(self.first), self.world)

    def one_step(self, rule: Analog) -> dict[str, Array]:
        """Each period from the observed one before it, shape (period, district)."""
        return rule.learned.one_step(self.panel, self.world, self.first)

    def recursive(
        self,
        rule: Analog,
        interventions: Sequence[Intervention] = (),
        replicates: int = 1,
        seed: int = 0,
    ) -> dict[str, Array]:
        """Each period from the predicted one before it, shape (period, district, replicate).

        The context columns are the observed ones, as in the paper.
        """
        engine = Engine(
            self.world,
            [rule],
            inputs={name: self.panel.series[name][self.first - 1 :] for name in rule.reads},
            calendar=self.panel.calendar.starting_at(self.first - 1),
            replicates=replicates,
            seed=seed,
        )
        steps = len(self.panel) - self.first
        run = record_run(engine, steps, rule.outcomes, "all", interventions)
        return {name: values[1:] for name, values in run.values.items()}

    def what_if(self, rule: Analog, group: str, scale: float) -> dict[str, Array]:
        """The change in each district's predicted total when a group of columns is scaled."""
        changes = [Intervention(target=name, scale=scale) for name in rule.columns[group]]
        usual, scaled = self.recursive(rule), self.recursive(rule, changes)
        return {name: (scaled[name] - usual[name]).sum(axis=(0, 2)) for name in usual}

    def cells_with(self, columns: Sequence[str]) -> int:
        """How many held-out district-periods before the last have any of some columns."""
        values = [self.panel.series[name][self.first : -1] for name in columns]
        return int(np.any(values, axis=0).sum())

    def shuffled(self, columns: Sequence[str], order: Array) -> "Trial":
        """The trial with each district given another's whole history of some columns."""
        series = {name: np.take(self.panel.series[name], order, axis=1) for name in columns}
        return replace(self, panel=self.panel.with_series(series))

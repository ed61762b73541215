"""What is kept of a run, and the block of work that a worker is handed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from marchland.simulation.arrays import Array, Arrays, ordered_sum
from marchland.simulation.engine import Engine, Setup
from marchland.simulation.errors import unknown
from marchland.simulation.interventions import Intervention

BASELINE = "baseline"
Record = int | Literal["all", "final", "none"]
Arms = Mapping[str, Sequence[Intervention]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Recording:
    """One arm's block of replicates.

    Attributes
    ----------
    steps
        The recorded steps.
    values
        Each outcome at those steps, shape (recorded, district, replicate).
    totals
        Each outcome over all steps taken, recorded or not, shape (district, replicate). Counts
        are summed and other fields averaged.
    counts
        The outcomes that are counts.
    groups
        Each group's district, or -1 while it is dormant, shape (recorded, group, replicate).
    targeted
        Where the arm's interventions acted, shape (district, replicate).
    """

    steps: Array
    values: Arrays
    totals: Arrays
    counts: frozenset[str]
    groups: Array
    targeted: Array

    def over(self, outcome: str, area: Array | None = None) -> Array:
        """An outcome over an area's districts (by default all), shape (replicate,)."""
        totals = self.totals[outcome]
        total = ordered_sum(totals if area is None else np.where(area, totals, 0.0))
        if outcome in self.counts:
            return total
        return total / (len(totals) if area is None else area.sum(axis=0))


def recorded_steps(steps: int, record: Record) -> list[int]:
    """The steps to keep. Recording every few steps also keeps the first and the last."""
    if record in ("none", "final"):
        return [steps] if record == "final" else []
    return [*range(0, steps, record if isinstance(record, int) else 1), steps]


def record_run(
    engine: Engine,
    steps: int,
    outcomes: Sequence[str],
    record: Record = "all",
    interventions: Sequence[Intervention] = (),
) -> Recording:
    """Run a fork of ``engine`` for ``steps`` more steps, with further interventions."""
    for outcome in outcomes:
        if outcome not in engine.fields:
            raise unknown("outcome", outcome, engine.fields)
    engine = engine.fork(interventions)
    first = engine.number
    rows = {step: row for row, step in enumerate(recorded_steps(steps, record))}
    shape = (len(engine.world), len(engine.replicates))
    values = {outcome: np.empty((len(rows), *shape)) for outcome in outcomes}
    totals = {outcome: np.zeros(shape) for outcome in outcomes}
    groups = np.empty((len(rows), len(engine.groups), shape[1]), dtype=np.int32)
    for step in range(steps + 1):
        if step:
            engine.step()
            for outcome, total in totals.items():
                total += engine.state[outcome]
        if step in rows:
            for outcome, kept in values.items():
                kept[rows[step]] = engine.state[outcome]
            if groups.size:
                groups[rows[step]] = engine.state["group_district"]
    counts = frozenset(outcome for outcome in outcomes if engine.fields[outcome].count)
    for outcome in totals.keys() - counts:
        totals[outcome] /= max(steps, 1)
    return Recording(
        steps=first + np.array(list(rows), dtype=int),
        values=values,
        totals=totals,
        counts=counts,
        groups=groups,
        targeted=engine.targeted(interventions),
    )


def simulate(
    setup: Setup,
    arms: Arms,
    replicates: int | Iterable[int],
    *,
    steps: int,
    outcomes: Sequence[str],
    record: Record = "all",
) -> dict[str, Recording]:
    """Run each arm from one shared start, on common random numbers. An arm may be empty."""
    start = setup.engine(replicates)
    return {name: record_run(start, steps, outcomes, record, arm) for name, arm in arms.items()}

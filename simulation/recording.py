"""What is kept of a run, and the block of work that a worker is handed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import numpy as np

from marchland.simulation.agents.population import Population
from marchland.simulation.arrays import Array, Arrays, ordered_sum
from marchland.simulation.draws import Arms as Arms
from marchland.simulation.engine import Engine, Setup
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.interventions import Intervention

BASELINE = "baseline"
Record = int | Literal["all", "final", "none"]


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
    counts, stocks
        The outcomes that are counts, and those that are summed over districts only.
    targeted
        Where the arm's interventions acted, shape (district, replicate).
    cost
        What they cost over all steps, shape (district, replicate).
    agents
        For each kind that was asked for, its agents at the recorded steps.
    """

    steps: Array
    values: Arrays
    totals: Arrays
    counts: frozenset[str]
    targeted: Array
    cost: Array
    stocks: frozenset[str] = frozenset()
    agents: Mapping[str, list[Population]] = field(default_factory=dict)

    def over(self, outcome: str, area: Array | None = None) -> Array:
        """An outcome over an area's districts (by default all), shape (replicate,).

        A mean is NaN in a replicate whose area is empty, as it is if a trigger never fires.
        """
        totals = self.totals[outcome]
        total = ordered_sum(totals if area is None else np.where(area, totals, 0.0))
        if outcome in self.counts | self.stocks:
            return total
        with np.errstate(invalid="ignore"):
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
    kinds: Sequence[str] = (),
) -> Recording:
    """Run a fork of ``engine`` for ``steps`` more steps, with further interventions.

    The agents of ``kinds`` are kept too. Any kind's head count is an outcome, and far smaller.
    """
    for outcome in outcomes:
        if outcome not in engine.fields:
            raise unknown("outcome", outcome, engine.fields)
    engine = engine.fork(interventions)
    first = engine.number
    rows = {step: row for row, step in enumerate(recorded_steps(steps, record))}
    shape = (len(engine.world), len(engine.replicates))
    values = {outcome: np.empty((len(rows), *shape)) for outcome in outcomes}
    totals = {outcome: np.zeros(shape) for outcome in outcomes}
    agents: dict[str, list[Population]] = {kind: [] for kind in kinds}
    for step in range(steps + 1):
        if step:
            engine.step()
            for outcome, total in totals.items():
                total += engine.state[outcome]
        if step in rows:
            for outcome, kept in values.items():
                kept[rows[step]] = engine.state[outcome]
            for kind, populations in agents.items():
                populations.append(engine.agents(kind))
    counts = frozenset(outcome for outcome in outcomes if engine.fields[outcome].count)
    for outcome in totals.keys() - counts:
        totals[outcome] /= max(steps, 1)
    return Recording(
        steps=first + np.array(list(rows), dtype=int),
        values=values,
        totals=totals,
        counts=counts,
        targeted=engine.targeted(interventions),
        cost=engine.cost(interventions),
        stocks=frozenset(outcome for outcome in outcomes if engine.fields[outcome].stock),
        agents=agents,
    )


def simulate(
    setup: Setup,
    arms: Arms,
    replicates: int | Iterable[int],
    *,
    steps: int,
    outcomes: Sequence[str],
    record: Record = "all",
    kinds: Sequence[str] = (),
) -> dict[str, Recording]:
    """Run each arm from one shared start, on common random numbers. An arm may be empty."""
    if setup.draws is not None:
        parts = [
            simulate(*block, steps=steps, outcomes=outcomes, record=record, kinds=kinds)
            for block in setup.draws.in_turn(setup, arms, replicates)
        ]
        return {name: _side_by_side([part[name] for part in parts]) for name in arms}
    start = setup.engine(replicates)
    return {
        name: record_run(start, steps, outcomes, record, arm, kinds) for name, arm in arms.items()
    }


def _side_by_side(parts: Sequence[Recording]) -> Recording:
    """The recordings of several blocks as one."""
    if not parts[1:]:
        return parts[0]
    if parts[0].agents:
        raise MarchlandError("Under these draws, agents can be kept of one replicate at a time.")
    joined: dict[str, Any] = {}
    for name in {each.name for each in fields(Recording)} - {"steps"}:
        values = [getattr(part, name) for part in parts]
        if isinstance(values[0], np.ndarray):
            joined[name] = np.concatenate(values, axis=-1)
        elif isinstance(values[0], dict):
            joined[name] = {k: np.concatenate([v[k] for v in values], axis=-1) for k in values[0]}
    return replace(parts[0], **joined)

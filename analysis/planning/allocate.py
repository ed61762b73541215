"""Where an intervention's budget does most good."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from marchland.analysis.planning.allocation_report import (
    ALLOCATED,
    EVEN,
    WORST_FIRST,
    allocation_finding,
    allocation_page,
)
from marchland.analysis.planning.spending import SEARCH_STEPS, Allocation, Spending
from marchland.analysis.results.districts import district_table
from marchland.analysis.results.effects import paired_effect
from marchland.analysis.results.result import job
from marchland.analysis.results.workers import progress_bar
from marchland.analysis.runs.run import MAX_DISTRICT_STEPS
from marchland.scenarios.files import PathLike
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.scenarios.settings import Settings, validated
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError, unknown

SMOOTH_REPLICATES = 48
SIMULATED_ARMS = 100  # About the most that a search takes.


class AllocationSettings(Settings):
    """The bounds on what ``allocate`` is asked for."""

    budget: float = Field(gt=0)
    intervention: str
    outcome: str | None
    maximize: bool
    most: float = Field(gt=0, le=100)
    cost: str | None
    anywhere: bool


@job(Allocation)
def allocate(
    scenario: PathLike | Scenario,
    budget: float,
    *,
    intervention: str | None = None,
    outcome: str | None = None,
    maximize: bool = False,
    most: float = 1.0,
    cost: str | None = None,
    anywhere: bool = False,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    workers: int | None = None,
    out: PathLike | None = None,
    progress: bool = False,
) -> Allocation:
    """Spread an intervention over districts so as to lower an outcome most.

    The scenario's replicates choose the doses, and as many fresh ones test them. If a simple rule
    does better in that test, it becomes the plan.

    Parameters
    ----------
    scenario
        A file or a loaded scenario.
    budget
        Doses to spend. One dose is the intervention at its written strength in one district.
    intervention
        Which of the scenario's interventions. By default the first.
    outcome, maximize
        What to lower, or else to raise. By default the scenario's first outcome.
    most
        The largest dose in one district.
    cost
        A table column with the price of a dose in each district, in the budget's unit.
    anywhere
        Consider every district, and not only those that the intervention names.
    settings, seed
        Dotted scenario keys to change, and a seed in place of the scenario's.
    workers
        Processes to use, which never changes the result.
    out
        A folder to save the result in.
    progress
        Show a progress bar.

    Returns
    -------
    Allocation
        The tables ``allocation``, by district, and ``comparison``, with two simpler rules.

    Examples
    --------
    >>> short = {"run.replicates": 4, "run.steps": 8}
    >>> list(marchland.allocate("scenario.toml", budget=2, settings=short).comparison["plan"])
    ['this plan', 'even', 'worst first']
    """
    scenario = load_scenario(scenario, settings, seed)
    name = intervention or next(iter(scenario.settings.interventions), "")
    aim = {"budget": budget, "intervention": name, "outcome": outcome, "maximize": maximize}
    asked = validated(AllocationSettings, aim | {"most": most, "cost": cost, "anywhere": anywhere})
    spending = _spending(scenario, name, asked)
    plans, whole, local = _tested(scenario, spending, workers, progress)
    doses = np.array(list(plans.values()))
    lead = paired_effect(whole[1:], np.broadcast_to(whole[1], whole[1:].shape))
    comparison = pd.DataFrame(
        {
            "plan": list(plans),
            "outcome": spending.outcome,
            "districts": np.count_nonzero(doses, axis=1),
            "spent": doses @ spending.costs,
            **paired_effect(np.broadcast_to(whole[0], whole[1:].shape), whole[1:]),
            "lead": lead["difference"],
            "lead_low": lead["low"],
            "lead_high": lead["high"],
        }
    )
    table = district_table(scenario.setup.world).assign(
        dose=doses[0],
        spent=doses[0] * spending.costs,
        baseline=local[0],
        difference=local[1] - local[0],
    )
    used = scenario.resolved() | {"allocate": asked.model_dump()}
    return Allocation(
        allocation=table.sort_values(["spent", "baseline"], ascending=False, ignore_index=True),
        comparison=comparison,
        finding=allocation_finding(name, comparison, spending.sign),
        scenario=scenario,
        spending=spending,
        reporter=allocation_page,
        record={"settings": used, "seed": scenario.setup.seed},
    )


def _tested(
    scenario: Scenario, spending: Spending, workers: int | None, progress: bool
) -> tuple[dict[str, Array], Array, Array]:
    """The doses of the plan and its rivals, and their :meth:`Spending.measure` after a baseline."""
    count, nothing = scenario.settings.run.replicates, np.zeros(len(spending.costs))
    first, fresh, third = (range(n * count, (n + 1) * count) for n in range(3))
    with progress_bar("Allocating", SEARCH_STEPS + 1, progress) as advance:
        guide, choosing = _guide(scenario, spending)
        proposals = guide.search(choosing, workers, advance)
        usual = spending.measure(nothing[None], first, workers)[1][0]
        rivals = {EVEN: spending.even(), WORST_FIRST: spending.in_turn(-spending.sign * usual)}
        # The search can be misled by chance and by effects that travel far, so whole plans are
        # compared on replicates that it has not seen.
        options = np.array([nothing, *proposals, *rivals.values()])
        favorite = options[spending.best(guide.measure(options, third, workers)[0])]
        options = np.array([nothing, favorite, *rivals.values()])
        whole, local = spending.measure(options, fresh, workers)
        advance(1)
    chosen = spending.best(whole)
    shown = [0, chosen, 2, 3]
    return {ALLOCATED: options[chosen], **rivals}, whole[shown], local[shown]


def _spending(scenario: Scenario, name: str, asked: AllocationSettings) -> Spending:
    run, world = scenario.settings.run, scenario.setup.world
    if not scenario.settings.interventions:
        raise MarchlandError("There is nothing to allocate. Add an [interventions.NAME] section.")
    if name not in scenario.settings.interventions:
        raise unknown("intervention", name, scenario.settings.interventions)
    if SIMULATED_ARMS * len(world) * run.steps * run.replicates > MAX_DISTRICT_STEPS:
        raise MarchlandError("This search is too large. Lower run.replicates or run.steps.")
    arm, fields = scenario.arms[name], scenario.engine().fields
    outcome = asked.outcome or scenario.outcomes[0]
    if outcome not in fields:
        raise unknown("outcome", outcome, fields)
    for each in arm:
        is_parameter = each.target not in fields and "." in str(each.target)
        if each.relinks or each.hold is not None or is_parameter:
            raise MarchlandError(
                f"interventions.{name} cannot be given in parts. Choose one with --intervention "
                "that pushes or scales a concept, field, table column or event_rate."
            )
    allowed = np.all([each.where.named(world)[:, 0] for each in arm], axis=0) | asked.anywhere
    if not allowed.any():
        raise MarchlandError(f"The parts of {name!r} share no district. Add --anywhere.")
    return Spending(
        setup=scenario.setup,
        arm=arm,
        steps=run.steps,
        outcome=outcome,
        sign=1 if asked.maximize else -1,
        costs=_costs(scenario, asked.cost, allowed),
        most=asked.most * allowed,
        budget=asked.budget,
    )


def _guide(scenario: Scenario, spending: Spending) -> tuple[Spending, int]:
    """What the search follows, and on how many replicates.

    A count's expected value has the same mean with far less noise. It will not do if an
    intervention changes the count after it is drawn.
    """
    fields, count = scenario.engine().fields, scenario.settings.run.replicates
    expected = f"expected_{spending.outcome}"
    targets = {str(each.target) for each in spending.arm}
    if expected in fields and not any(name in fields and fields[name].count for name in targets):
        return replace(spending, outcome=expected), min(count, SMOOTH_REPLICATES)
    return spending, count if fields[spending.outcome].count else min(count, SMOOTH_REPLICATES)


def _costs(scenario: Scenario, column: str | None, allowed: Array) -> Array:
    if column is None:
        return np.ones(len(allowed))
    fixed = {
        c: table for table in scenario.tables.values() if not table.dated for c in table.columns
    }
    if column not in fixed:
        raise unknown("table column", column, fixed)
    costs = np.where(allowed, fixed[column].values(column), 1.0)
    if not (costs > 0).all():
        district = int((costs > 0).argmin())
        raise MarchlandError(
            f"The {column} of {scenario.setup.world.names[district]!r} is {costs[district]:g}. "
            "Every district that may get a dose needs a cost above zero."
        )
    return costs

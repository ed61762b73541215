"""Where and when an intervention's budget does most good."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from marchland.analysis.planning.allocation import ALLOCATED, EVEN, STEADY, WORST_FIRST, Allocation
from marchland.analysis.planning.allocation_report import allocation_page
from marchland.analysis.planning.spending import Spending
from marchland.analysis.results.effects import paired_effect
from marchland.analysis.results.result import Rules, job, scenario_record
from marchland.analysis.results.workers import progress_bar
from marchland.analysis.runs.run import MAX_DISTRICT_STEPS
from marchland.scenarios.files import PathLike
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.scenarios.settings import Settings, validated
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.interventions import Intervention
from marchland.simulation.rules.armed_groups.details import ACTIVITY

SMOOTH_REPLICATES = 48
SIMULATED_ARMS = 250  # About the most that a search takes.
SHORTLIST = 4  # Budgets' worth of districts that pass the screening; twice as many for timing.
FRACTIONS = (1 / 2, 1 / 4)
WORTH_TIMING = 0.02  # The share by which timing must add to the effect.


class AllocationSettings(Settings):
    """The bounds on what ``allocate`` is asked for."""

    budget: float = Field(gt=0)
    intervention: str
    outcome: str | None
    maximize: bool
    most: float = Field(gt=0, le=100)
    cost: str | None
    anywhere: bool
    phases: int = Field(ge=1, le=24)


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
    phases: int = 4,
    rules: Rules = (),
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    workers: int | None = None,
    out: PathLike | None = None,
    progress: bool = False,
) -> Allocation:
    """Spread an intervention over districts and time so as to lower an outcome most.

    The plan is chosen in full before it is scored, on as many fresh replicates as the scenario has.

    Parameters
    ----------
    scenario
        A file or a loaded scenario.
    budget
        Doses to spend. One is the intervention at its written strength and dates in one district.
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
    phases
        Into how many stretches to cut the intervention's dates. Each may have its own dose, at its
        share of the price. With 1, only the place is chosen.
    rules
        Python files whose rules, agents and couplings the scenario may name.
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
        The tables ``allocation``, by district, ``schedule``, by district and phase, and
        ``comparison``, with simpler rules.

    Examples
    --------
    >>> short = {"run.replicates": 4, "run.steps": 8}
    >>> result = marchland.allocate("scenario.toml", budget=2, settings=short)
    >>> list(result.comparison["plan"][:3])
    ['this plan', 'even', 'worst first']
    """
    scenario = load_scenario(scenario, settings, seed)
    name = intervention or next(iter(scenario.settings.interventions), "")
    aim = {"budget": budget, "intervention": name, "outcome": outcome, "maximize": maximize}
    limits = {"most": most, "cost": cost, "anywhere": anywhere, "phases": phases}
    asked = validated(AllocationSettings, aim | limits)
    spending = _spending(scenario, name, asked, workers)
    count = scenario.settings.run.replicates
    with progress_bar("Allocating", 2 * len(FRACTIONS) + 2, progress) as advance:
        plans = _chosen(scenario, spending, advance)
        options = np.array([0 * spending.prices, *plans.values()])
        whole, local = spending.measure(options, range(count, 2 * count))
        advance(1)
    record = scenario_record(scenario)
    record["settings"] |= {"allocate": asked.model_dump()}
    return Allocation(
        intervention=name,
        priced_by=cost,
        plans=plans,
        whole=whole,
        local=local,
        scenario=scenario,
        spending=spending,
        reporter=allocation_page,
        record=record,
    )


def _chosen(
    scenario: Scenario, spending: Spending, advance: Callable[[int], None]
) -> dict[str, Array]:
    """The doses of the plan and of its rivals. The second set of replicates is left for scoring."""
    count, nothing = scenario.settings.run.replicates, 0 * spending.prices
    guide, searching = _guide(scenario, spending)
    steady, timed = _proposals(guide, searching, advance)
    usual = spending.measure(nothing[None], range(count))[1][0]
    rivals = {EVEN: spending.even(), WORST_FIRST: spending.in_turn(-spending.sign * usual)}
    rivals = {name: nothing + doses for name, doses in rivals.items()}
    # The search can be misled by chance and by effects that travel far, so whole plans are
    # compared on replicates that it has not seen.
    options = np.array([nothing, *steady, *rivals.values(), *timed])
    outcomes = guide.measure(options, range(2 * count, 3 * count))[0]
    plain, best = guide.best(outcomes[: len(options) - len(timed)]), guide.best(outcomes)
    if _clearly_better(guide.sign * outcomes[[0, plain, best]]):
        return {ALLOCATED: options[best], **rivals, STEADY: options[plain]}
    return {ALLOCATED: options[plain], **rivals}


def _proposals(
    guide: Spending, replicates: int, advance: Callable[[int], None]
) -> tuple[list[Array], list[Array]]:
    """Doses that are steady through time, and doses by phase for as long as those do better."""
    by_place, half = guide.steady(), range(max(replicates // 2, 1))
    ranked = by_place.ranked(half)
    advance(1)
    doses, nothing, steady = 0 * by_place.prices, 0 * guide.prices, []
    for fraction in FRACTIONS:
        tried = by_place.shortlist(ranked, SHORTLIST)
        doses = by_place.improved(doses, tried, fraction, range(replicates))
        steady.append(nothing + doses)
        advance(1)
    doses, timed = steady[-1], []
    for fraction in FRACTIONS if len(guide.phases) > 1 else ():
        doses = guide.improved(doses, guide.shortlist(ranked, 2 * SHORTLIST), fraction, half)
        timed.append(doses)
        outcomes = guide.measure(np.array([nothing, steady[-1], doses]), range(replicates))[0]
        if not _clearly_better(guide.sign * outcomes):
            break
    advance(len(FRACTIONS))
    return steady, timed


def _clearly_better(outcomes: Array) -> bool:
    """Whether timing pays, from the gains by replicate of no doses, steady ones and timed ones."""
    nothing, steady, timed = outcomes
    lead = paired_effect(steady, timed)
    return lead["difference"] > WORTH_TIMING * (steady - nothing).mean() and not lead["low"] <= 0


def _phases(
    scenario: Scenario, arm: Sequence[Intervention], count: int
) -> tuple[list[Array], Array]:
    """The steps in which the arm may act, cut into stretches, and each one's share of the price.

    Each part of a combination bears an equal share, spread over its own dates. A trigger or a table
    sets its own timing.
    """
    steps, step_of = np.arange(scenario.settings.run.steps + 1), scenario.setup.calendar.step_of
    shares = np.zeros(len(steps))
    for each in arm:
        last = np.inf if each.end is None else step_of(each.end)
        active = (step_of(each.start) <= steps) & (steps <= last)
        shares += active / (active.sum() or 1)
    if not shares.any():
        raise MarchlandError("The intervention starts after the last step. Raise run.steps.")
    if any(each.when is not None or each.schedule is not None for each in arm):
        count = 1
    phases = np.array_split(steps[shares > 0], min(count, int(np.count_nonzero(shares))))
    weights = np.array([shares[phase].sum() for phase in phases])
    return phases, weights / weights.sum()


def _spending(
    scenario: Scenario, name: str, asked: AllocationSettings, workers: int | None
) -> Spending:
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
    if any(each.push is None and each.scale is None for each in arm):
        raise MarchlandError(
            f"interventions.{name} cannot be given in parts. Choose one with --intervention that "
            "pushes or scales its target."
        )
    if any(_scales_to_zero(each, run.steps) for each in arm):
        raise MarchlandError(
            f"interventions.{name} scales its target by 0, and any part of a dose would then do as "
            "much as the whole. Give a scale above 0, such as 0.1."
        )
    allowed = np.all([each.where.named(world)[:, 0] for each in arm], axis=0) | asked.anywhere
    if not allowed.any():
        raise MarchlandError(f"The parts of {name!r} share no district. Add --anywhere.")
    if allowed.all() and any(getattr(each.details, "relocate", 0) for each in arm):
        raise MarchlandError(
            f"interventions.{name} relocates events, so some districts must be left to take them. "
            "Name the eligible provinces or districts in its where, without --anywhere."
        )
    phases, weights = _phases(scenario, arm, asked.phases)
    return Spending(
        setup=scenario.setup,
        arm=arm,
        steps=run.steps,
        phases=phases,
        weights=weights,
        outcome=outcome,
        sign=1 if asked.maximize else -1,
        costs=_costs(scenario, asked.cost, allowed),
        most=asked.most * allowed,
        budget=asked.budget,
        workers=workers,
    )


def _scales_to_zero(change: Intervention, steps: int) -> bool:
    amounts = (change.amount_at(number) for number in range(1, steps + 1))
    return change.scale is not None and any((amount == 0).any() for amount in amounts)


def _guide(scenario: Scenario, spending: Spending) -> tuple[Spending, int]:
    """What the search follows, and on how many replicates.

    A count's expected value has the same mean with far less noise. It will not do if an
    intervention may change the count after it is drawn, as one on a group's activity does.
    """
    engine, count = scenario.engine(), scenario.settings.run.replicates
    # Copies take no draws. The search then has a drawn strength's median, and is much quicker.
    spending = replace(spending, arm=[replace(each) for each in spending.arm])
    fields, expected = engine.fields, f"expected_{spending.outcome}"
    targets = {str(each.target) for each in spending.arm}
    driven = (signal.name for rule in engine.rules.values() for signal in rule.receives)
    # Armed groups revise the events only through their activity. Another rule may do so at will.
    others = (rule for rule in engine.rules.values() if ACTIVITY not in rule.carries_out)
    after_the_draw = (
        any(name in fields and fields[name].count for name in targets)
        or any(re.split("[:.]", name)[-1] == ACTIVITY for name in (*targets, *driven))
        or any(spending.outcome in rule.revises for rule in others)
        or any(each.details is not None for each in spending.arm)
    )
    if expected in fields and not after_the_draw:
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

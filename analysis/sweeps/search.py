"""The design ``search``: the settings that lower an outcome most within a budget."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from marchland.analysis.results.effects import COST, paired_effect
from marchland.analysis.results.result import reserve_file, scenario_record
from marchland.analysis.results.workers import progress_bar
from marchland.analysis.sweeps.designs import Design
from marchland.analysis.sweeps.experiment import Experiment
from marchland.analysis.sweeps.rounds import Answer, Rounds, in_rounds
from marchland.analysis.sweeps.search_report import search_page
from marchland.analysis.sweeps.search_result import BEST, Goal, Search, budget_of
from marchland.analysis.sweeps.store import DESIGN, Store
from marchland.analysis.sweeps.trials import ALL, Trial, reason
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.recording import BASELINE

FEWEST_FRESH = 32


class _Point(NamedTuple):
    shares: Array
    changes: Mapping[str, Any]
    fresh: bool = False


def search(experiment: Experiment, store: Store, progress: bool, **running: Any) -> Search:
    """Try settings round by round on the same replicates, then score the best on fresh ones."""
    scenario, settings, goal = experiment.scenario, experiment.settings, _goal(experiment)
    reserve_file(BEST)
    prepare, total = partial(_prepared, experiment, goal), settings.search_points
    question = {DESIGN: repr(settings)}
    with (
        in_rounds(
            prepare, store, scenario, experiment.files, question, jobs=total, **running
        ) as rounds,
        progress_bar("Searching", total + 2, progress) as advance,
    ):
        design, answers = _explored(experiment, goal, rounds, lambda _: advance(1))
        objective, cost = _means(answers)
        allowed = ~np.isnan(objective) & (cost <= budget_of(experiment))
        if not allowed.any():
            raise MarchlandError(
                f"sweep.budget: No settings that were tried cost {settings.budget:g} or less. The "
                f"cheapest cost {np.nanmin(cost):g}. Raise the budget, or widen the ranges."
            )
        # Of equally good points, the cheapest.
        winner = np.lexsort((cost, np.where(allowed, goal.sign * objective, np.inf)))[0]
        best = _Point(design.coordinates[winner], design.point(winner), fresh=True)
        fresh = rounds.run([best, _Point(np.empty(0), {}, fresh=True)], lambda _: advance(1))
        advance(total - len(design))
    errors = [each if isinstance(each, str) else None for each in answers]
    columns = {goal.outcome: objective, COST: cost, "within_budget": allowed, "error": errors}
    columns[goal.outcome] = objective  # A field of the user's that is called cost keeps its place.
    return Search(
        best=dict(best.changes),
        points=design.table().assign(**columns),
        comparison=_comparison(goal, fresh),
        scenario=scenario,
        experiment=experiment,
        goal=goal,
        record=scenario_record(scenario) | {"points": len(design), "best": dict(best.changes)},
        reporter=search_page,
    )


def _explored(
    experiment: Experiment, goal: Goal, rounds: Rounds, done: Callable[[Any], None]
) -> tuple[Design, list[Answer]]:
    from marchland.analysis.sweeps.optimizer import propose  # Other designs need no optimizer.

    settings = experiment.settings
    random = np.random.default_rng(experiment.scenario.settings.run.seed)

    def snap(shares: Array) -> Array:
        pairs = zip(settings.vary.values(), shares.T, strict=True)
        return np.column_stack([factor.snapped(column) for factor, column in pairs])

    new = np.unique(snap(experiment.design.coordinates), axis=0)
    tried, answers = new[:0], list[Answer]()
    while len(new := new[: settings.search_points - len(tried)]):
        tried, first = np.vstack([tried, new]), len(tried)
        values = {
            key: factor.at(tried[:, at]) for at, (key, factor) in enumerate(settings.vary.items())
        }
        design = Design(settings, values, tried)
        points = [_Point(tried[at], design.point(at)) for at in range(first, len(tried))]
        answers += rounds.run(points, done)
        objective, cost = _means(answers)
        if np.isnan(objective).all():
            raise MarchlandError(f"Every point failed. With {design.point(0)}: {answers[0]}")
        excess = cost - min(budget_of(experiment), np.nanmax(cost) * 2 + 1)
        new = propose(tried, goal.sign * objective, excess, snap, random)
    return design, answers


def _goal(experiment: Experiment) -> Goal:
    settings, arms = experiment.settings, experiment.scenario.arms
    asked, sign = (settings.minimize, 1) if settings.minimize else (settings.maximize[0], -1)
    name = asked.removesuffix(".difference")
    outcomes = experiment.outcomes
    if name in outcomes:
        sections = [key.replace('"', "").split(".") for key in settings.vary]
        searched = {
            each for part in sections if part[0] == "interventions" for each in arms[part[1]]
        }
        holders = sorted(
            (arm for arm in arms if searched <= set(arms[arm])), key=lambda arm: len(arms[arm])
        )
        if not holders:
            raise MarchlandError(
                "sweep.minimize: No arm has all the interventions that are searched. Add one that "
                f'combines them, or name an arm, as in "{list(arms)[-1]}.{name}".'
            )
        return Goal(holders[0], name, name != asked, sign)
    named = {f"{arm}.{outcome}": (arm, outcome) for arm in arms for outcome in outcomes}
    if name not in named:
        raise MarchlandError(f"sweep.minimize: {unknown('outcome', name, [*outcomes, *named])}")
    return Goal(*named[name], name != asked, sign)


def _prepared(experiment: Experiment, goal: Goal, point: _Point) -> Callable[[], Answer]:
    trial = experiment.trial(point.changes)
    if isinstance(trial, str):
        return partial(str, trial)
    names = (BASELINE, goal.arm) if point.fresh or goal.difference else (goal.arm,)
    trial = replace(trial, arms={name: trial.arms[name] for name in names}, cost=experiment.cost)
    if point.fresh:
        used = experiment.scenario.settings.run.replicates
        trial = replace(trial, replicates=range(used, used + max(used, FEWEST_FRESH)))
    return partial(_scored, trial, goal)


def _scored(trial: Trial, goal: Goal) -> Answer:
    """The goal, the cost, the arm's outcome and the first arm's, shape (4, replicate)."""
    try:
        values = trial.run()[1][0, ALL]
    except Exception as error:  # A user's rule may raise anything; other points must go on.
        return reason(error)
    first, own = values[[0, -1], trial.outcomes.index(goal.outcome)]
    if not np.isfinite(own).all():
        return f"{goal.outcome} is not a finite number."
    cost = values[-1, -1] if trial.cost else 0 * own
    return np.array([own - first if goal.difference else own, cost, own, first])


def _means(answers: list[Answer]) -> Array:
    """The goal and the cost at each point."""
    rows = [np.full(4, np.nan) if isinstance(each, str) else each for each in answers]
    return np.array([row.reshape(4, -1)[:2].mean(axis=1) for row in rows]).T


def _comparison(goal: Goal, fresh: list[Answer]) -> pd.DataFrame:
    scored = {}
    for name, answer in zip(("best", "scenario"), fresh, strict=True):
        if isinstance(answer, str):
            raise MarchlandError(f"On fresh replicates, the {name} settings fail: {answer}")
        scored[name] = answer.reshape(4, -1)
    rows = []
    for name, (objective, cost, own, baseline) in scored.items():
        paired = paired_effect(scored["scenario"][0], objective)
        rows.append(
            {"settings": name, "arm": goal.arm, "outcome": goal.outcome, "replicates": len(own)}
            | {"mean": own.mean(), "effect": (own - baseline).mean(), COST: cost.mean()}
            | {column: float(paired[column]) for column in ("difference", "low", "high")}
        )
    return pd.DataFrame(rows)

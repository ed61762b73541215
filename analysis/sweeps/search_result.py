"""A search's result: its goal, its tables and its finding."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from marchland.analysis.reports.wording import number, spoken
from marchland.analysis.results.effects import COST
from marchland.analysis.results.naming import Redaction
from marchland.analysis.results.result import Result, final_folder
from marchland.analysis.sweeps.experiment import Experiment
from marchland.scenarios.data.receipt import counted, listed
from marchland.scenarios.draws import write_scenario
from marchland.scenarios.scenario import Scenario

BEST = "best.toml"


@dataclass(frozen=True)
class Goal:
    """An arm's outcome, or its ``difference`` from the baseline. A ``sign`` of -1 raises it."""

    arm: str
    outcome: str
    difference: bool
    sign: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Search(Result):
    """The results of a search.

    Attributes
    ----------
    best
        The best settings by dotted key. ``best.toml`` is the scenario with them.
    points
        The settings tried, in order, with their mean outcome and cost and any ``error``.
    comparison
        The ``best`` settings and the ``scenario``'s own, on replicates that the search did not
        use: the outcome's ``mean``, its ``effect`` against the baseline, the ``cost``, and the
        paired ``difference`` from the scenario's own with its 95% interval.
    """

    COMMAND = "sweep"
    TABLES: ClassVar = {"points": "points.csv", "comparison": "comparison.csv"}

    best: dict[str, Any]
    points: pd.DataFrame
    comparison: pd.DataFrame
    scenario: Scenario = field(repr=False)
    experiment: Experiment = field(repr=False)
    goal: Goal = field(repr=False)

    @property
    def finding(self) -> str:
        """The best settings, and how they fare on fresh replicates."""
        goal, budget = self.goal, self.experiment.settings.budget
        best, own = (row for _, row in self.comparison.iterrows())
        values = {key: str(v) if isinstance(v, list) else v for key, v in self.best.items()}
        settings = listed([f"{key} = {number(value)}" for key, value in values.items()])
        what = f"the effect on {spoken(goal.outcome)}" if goal.difference else spoken(goal.outcome)
        column = "effect" if goal.difference else "mean"
        tried = f"{counted(len(self.points), 'point')} tried"
        if budget is not None and self.experiment.cost:
            tried = f"the {self.points['within_budget'].sum():,} within the budget among {tried}"
        words = [
            f"Under the scenario's assumptions, of {tried}, "
            f"{what} under {goal.arm!r} is {'lowest' if goal.sign > 0 else 'highest'} with "
            f"{settings}. On {best['replicates']:,} fresh replicates it is {number(best[column])}, "
            f"against {number(own[column])} with the scenario's own settings."
        ]
        if not best["low"] * best["high"] > 0:
            words.append("That is no clear difference.")
        elif goal.sign * best["difference"] > 0:
            dear = own[COST] > budget_of(self.experiment)
            words.append(f"Those do better{', but break the budget' * bool(dear)}.")
        if self.experiment.cost:
            limit = "" if budget is None else f", with a budget of {number(budget)}"
            costs = f"{number(best[COST])}, against {number(own[COST])}"
            words.append(f"The settings found cost {costs}{limit}.")
        elif budget is not None:
            words.append("No intervention has a cost, so the budget ruled nothing out.")
        if failed := self.points["error"].notna().sum():
            words.append(f"{counted(failed, 'point')} failed: see points.csv.")
        return Redaction(self.scenario)(" ".join(words))

    def write_files(self, folder: Path) -> None:
        best = self.scenario.with_settings(self.best)
        write_scenario(best, {"sweep": None}, folder / BEST, final_folder(folder))


def budget_of(experiment: Experiment) -> float:
    """The budget, with room for the rounding in a sum of costs."""
    budget = experiment.settings.budget
    return np.inf if budget is None else budget * (1 + 1e-12)

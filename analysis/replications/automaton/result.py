"""What ``study_automaton`` returns, and the paper's measures of a point forecast."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd

from marchland.analysis.reports.wording import number
from marchland.analysis.results.backtest import POINT_BENCHMARKS
from marchland.analysis.results.result import Result
from marchland.scenarios.scenario import Scenario
from marchland.simulation.arrays import Array
from marchland.simulation.rules.analog.equations import half_up
from marchland.simulation.rules.analog.rule import Analog

ONE_STEP, RECURSIVE = "one_step", "recursive"
WEIGHTED, STANDARDIZED, PUBLISHED = "weighted", "standardized", "weighted, paper's matching"
ENSEMBLE = "ensemble median"
NEAREST, DRAWS = 20, 100
ALL_ZERO = "all zero"
HIT_RATES = {"exact": 0, "one_away": 1, "three_away": 3}


@dataclass(frozen=True, kw_only=True, eq=False)
class AutomatonStudy(Result):
    """How an analog rule did on held-out periods.

    Attributes
    ----------
    scores
        One row a ``mode``, ``outcome`` and ``model``, the naive baselines included.
    forecasts
        The same keys with ``period``, ``district``, ``predicted`` and ``observed``.
    weights
        Every setting that the search tried, by ``outcome``, with its validation ``mae``.
    what_if
        The change in each district's predicted totals. Empty if no group was scaled.
    placebos
        By ``outcome`` and ``shuffle``, the districts that go ``down`` and ``up`` and the total
        ``change``. Shuffle 0 is the real table.
    scaled_cells
        The number of district-periods in which the what-if had anything to scale.
    left_out
        The rule's columns that other rules simulate, which the study did without.
    """

    COMMAND = "study_automaton"
    TABLES: ClassVar = {
        **{name: f"{name}.csv" for name in ("scores", "weights", "what_if", "placebos")},
        "forecasts": "forecasts.parquet",
    }

    scores: pd.DataFrame
    forecasts: pd.DataFrame
    weights: pd.DataFrame
    what_if: pd.DataFrame
    placebos: pd.DataFrame
    group: str | None
    scale: float
    scaled_cells: int
    left_out: tuple[str, ...]
    rule: Analog = field(repr=False)
    scenario: Scenario = field(repr=False)

    @property
    def main_outcome(self) -> str:
        """The outcome that summaries speak of: deaths, as in the paper, if they are predicted."""
        return "deaths" if "deaths" in self.rule.outcomes else self.rule.outcomes[0]

    @property
    def finding(self) -> str:
        """Whether the automaton beat the naive forecasts, and the what-if its placebo."""
        outcome = self.main_outcome
        sentence = f"One step ahead, on {outcome}, the automaton {self.verdict()}."
        return sentence if self.group is None else f"{sentence} {self.placebo_finding(outcome)}"

    def scores_of(self, outcome: str, mode: str = ONE_STEP) -> pd.DataFrame:
        """The scores of one outcome, by model."""
        scores = self.scores
        return scores[(scores["outcome"] == outcome) & (scores["mode"] == mode)].set_index("model")

    def verdict(self) -> str:
        """How the one-step mean absolute error compares with the naive ones, as a predicate."""
        errors = self.scores_of(self.main_outcome)["mae"]
        ours, rival = errors[WEIGHTED], errors[list(POINT_BENCHMARKS)].idxmin()
        if errors[ALL_ZERO] < ours:
            words, rival = "loses to always predicting zero", ALL_ZERO
        else:
            words = "beats" if ours < errors[rival] else "does not beat"
            words += f" the best naive forecast, {rival}"
        return f"{words} (mean error {number(ours)} against {number(errors[rival])})"

    def placebo_finding(self, outcome: str) -> str:
        """The what-if on one outcome, beside its placebo."""
        rows = self.placebos[self.placebos["outcome"] == outcome]
        real, shuffled = rows.iloc[0], rows.iloc[1:]
        scaling = f"Multiplying {self.group} by {self.scale:g}"
        if not real["down"] + real["up"]:
            return f"{scaling} changes no prediction of {outcome}."
        as_large = int((shuffled["change"].abs() >= abs(real["change"])).sum())
        return (
            f"{scaling} lowers predicted {outcome} in {real['down']} districts and raises them in "
            f"{real['up']}, for a total of {real['change']:+,.0f}. With {self.group} shuffled "
            f"among districts, the total moved at least as far in {as_large} of {len(shuffled)} "
            "tries."
        )


def measures(predicted: Array, observed: Array, previous: Array) -> dict[str, float]:
    """Errors of unrounded forecasts, and hit rates of rounded ones. An empty share is NaN.

    An onset is a count above zero where the observed one before it, ``previous``, was zero.
    """
    miss, rounded = np.abs(predicted - observed), half_up(predicted)
    onset, alarm = (previous == 0) & (observed > 0), (previous == 0) & (rounded > 0)
    return {
        "mae": _mean(miss),
        "rmse": _mean(miss**2) ** 0.5,
        **{name: _mean(np.abs(rounded - observed) <= away) for name, away in HIT_RATES.items()},
        "mae_nonzero": _mean(miss[observed > 0]),
        "onset_precision": _mean(onset[alarm]),
        "onset_recall": _mean(alarm[onset]),
        "zero_share": _mean(observed == 0),
    }


def _mean(values: Array) -> float:
    return float(values.mean()) if values.size else np.nan

"""What ``warn`` returns."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from marchland.analysis.reports.wording import chance
from marchland.analysis.results.result import Result
from marchland.analysis.warning.backtest import summarize
from marchland.analysis.warning.explanations import Attributions, Explanation
from marchland.analysis.warning.outlook import Escalation, Outlook

if TYPE_CHECKING:
    from marchland.analysis.warning.model import WarningModel


@dataclass(frozen=True, kw_only=True, eq=False)
class Warnings(Result):
    """The weeks ahead in every place, the reasons, and how such forecasts did before.

    Attributes
    ----------
    ranking
        One row a place, by its ``probability`` of escalation.
    backtest
        One row a past origin and model. Empty if it was not asked for or nothing can be scored.
    seed_ranks
        Each place's rank under each training seed.
    cautions
        What was left out and why, and whether a naive forecast won the backtest.
    """

    COMMAND = "warn"
    TABLES: ClassVar = {
        "ranking": "warnings.csv",
        "forecast": "forecast.csv",
        "attributions": "attributions.csv",
        "stability": "stability.csv",
        "backtest": "backtest.csv",
        "draws": "draws.parquet",
        "history": "history.parquet",
    }

    ranking: pd.DataFrame
    backtest: pd.DataFrame
    seed_ranks: pd.DataFrame
    cautions: list[str]
    facts: dict[str, str]
    escalation: Escalation
    outlook: Outlook
    reasons: Attributions
    model: "WarningModel"

    @cached_property
    def draws(self) -> pd.DataFrame:
        """One row a place, week and draw. A draw is one path through all the weeks."""
        return self.outlook.draws()

    @cached_property
    def attributions(self) -> pd.DataFrame:
        """One row a place, feature and lag, summed over the weeks ahead."""
        return self.reasons.table()

    @cached_property
    def forecast(self) -> pd.DataFrame:
        """One row a place and week, with the ``median`` and the band from ``low`` to ``high``."""
        return self.outlook.bands()

    @cached_property
    def stability(self) -> pd.DataFrame:
        """Each feature's rank under each training seed."""
        return self.reasons.stability()

    @cached_property
    def history(self) -> pd.DataFrame:
        """The observed deaths, one row a place and week."""
        return self.outlook.history()

    def explain(self, place: str, week: int | None = None) -> Explanation:
        """One place's forecast in plain words, for a week ahead (from 1) or for all together."""
        return self.reasons.explain(place, week)

    @property
    def finding(self) -> str:
        """The result in a few sentences."""
        series, weeks = self.outlook.series, self.outlook.weeks
        top = self.ranking.head(3)
        named = zip(top[series.level], top["probability"], strict=True)
        chances = ", ".join(f"{series.name(place)} ({chance(share)})" for place, share in named)
        period = f"the {len(weeks)} weeks from {weeks[0]}"
        highest = f"Highest chance of escalation in {period}: {chances}."
        return f"{highest} {self.definition} {series.unplaced}".strip()

    @property
    def definition(self) -> str:
        """What counts as escalation."""
        return (
            f"Escalation means at least {self.escalation.rise:.0%} and {self.escalation.deaths} "
            f"more deaths than in the last {len(self.outlook.weeks)} weeks."
        )

    def summary(self) -> dict[str, Any]:
        """The result without its draws and attributions."""
        return {
            "weeks": self.outlook.weeks,
            "ranking": self.ranking,
            "features": self.stability,
            "backtest": [] if self.backtest.empty else summarize(self.backtest),
            "cautions": self.cautions,
        }

    def write_files(self, folder: Path) -> None:
        self.model.save(folder / "model.npz")

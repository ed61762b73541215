"""All that a study of actors' locations finds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from marchland.analysis.groups.expanding_window import BASELINES, MODELS, March, described
from marchland.analysis.groups.regression import MAX_R_HAT, MIN_EFFECTIVE_DRAWS, Regression
from marchland.scenarios.data.receipt import Receipt, counted
from marchland.scenarios.geography.districts import Districts
from marchland.simulation.rules.armed_groups.encounters import Encounters
from marchland.simulation.rules.armed_groups.fit import Fit

LOG_FORM = "log, four parameters"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GroupStudy:
    """Projected actor locations, their errors, and the pair regression if it was asked for.

    Attributes
    ----------
    locations
        One row an actor and date: each year's, from earlier years, and the ``latest``.
    distances
        Between the actors that are active at the end of the data.
    predictions
        Each event's error in km under each method, predicted from earlier years.
    pairs
        The regression's pair-years.
    """

    locations: pd.DataFrame
    distances: pd.DataFrame
    predictions: pd.DataFrame
    pairs: pd.DataFrame | None
    regression: Regression | None
    receipt: Receipt
    encounters: Encounters
    marched: March
    districts: Districts | None

    @property
    def fits(self) -> tuple[Fit, Fit]:
        """The one- and four-parameter fits, with each event predicted from all earlier days."""
        return self.marched.fits[0][-1]

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """Every fit, by ``sample`` (0 is the data as observed), ``year`` and ``model``."""
        return self.marched.parameters()

    @property
    def errors(self) -> pd.DataFrame:
        """Each year's mean error in km, for both models and the baselines."""
        years = self.predictions.groupby("year")
        return years[[*MODELS, *BASELINES]].mean().assign(events=years.size()).reset_index()

    @property
    def finding(self) -> str:
        """The result in a few sentences."""
        four, active = self.fits[1], self.locations.query("latest and active")
        text = f"Located {counted(len(active), 'active actor')}. "
        if four.assumed:
            return f"{text}Too few actors recur for a fit, so the paper's alpha is assumed."
        text += (
            f"From all earlier days, the mean error in placing an event is {four.mean_km:,.0f} km."
        )
        if len(self.predictions):
            ahead = self.predictions[[MODELS[1], BASELINES[0]]].mean()
            text += (
                f" From earlier years alone it is {ahead.iloc[0]:,.0f} km, against "
                f"{ahead.iloc[1]:,.0f} km for the plain center of each actor's past."
            )
        if self.regression is not None:
            row = self.coefficient(LOG_FORM, "log_distance_m")
            clear = abs(row["estimate"]) > 1.96 * row["se"]
            direction = "less" if row["estimate"] < 0 else "more"
            link = f"{direction} often" if clear else "not clearly more or less often"
            text += (
                f" Pairs that are farther apart fight {link} "
                f"(log distance {row['estimate']:.3f}, SE {row['se']:.3f})."
            )
            if row["ess"] < MIN_EFFECTIVE_DRAWS or row["r_hat"] > MAX_R_HAT:
                text += " That estimate is rough, since its chains have not settled."
        return text

    def coefficient(self, form: str, term: str) -> pd.Series:
        """One row of the regression's coefficients."""
        assert self.regression is not None
        return self.regression.coefficients.set_index(["form", "term"]).loc[form, term]

    def summary(self) -> dict[str, Any]:
        """What ``marchland groups --json`` prints. Like the report, it names no community."""
        summary: dict[str, Any] = dict(zip(MODELS, map(described, self.fits), strict=True))
        whole = self.parameters[self.parameters["year"].isna() & (self.parameters["sample"] > 0)]
        for model in MODELS:
            summary[model]["alpha_se"] = whole["alpha"][whole["model"] == model].std()
        summary["year_ahead_km"] = self.predictions[[*MODELS, *BASELINES]].mean().to_dict()
        summary["locations"] = self.locations.query("latest and active and nameable").drop(
            columns=["latest", "nameable"]
        )
        if self.regression is not None:
            summary["coefficients"] = self.regression.coefficients
            summary["scores"] = self.regression.scores
        return summary

"""All that a study of actors' locations finds."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from marchland.analysis.groups.expanding_window import BASELINES, MODELS, YearlyFits, described
from marchland.analysis.groups.regression import MAX_R_HAT, MIN_EFFECTIVE_DRAWS, Regression
from marchland.analysis.reports.disclosure import name_test
from marchland.analysis.results.result import Result
from marchland.scenarios.data.receipt import Receipt, counted
from marchland.scenarios.files import write_csv
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.geography.spatial import containing
from marchland.scenarios.readers.events import Events
from marchland.simulation.distance import haversine_km
from marchland.simulation.rules.armed_groups.encounters import Encounters, Projector
from marchland.simulation.rules.armed_groups.fit import Fit
from marchland.simulation.rules.armed_groups.tracks import DAYS_PER_MONTH, DORMANT_MONTHS

LOG_FORM = "log, four parameters"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GroupStudy(Result):
    """Projected actor locations, their errors, and the pair regression if it was asked for.

    Attributes
    ----------
    locations
        One row an actor and date: each year's, from earlier years, and the ``latest``.
    predictions
        Each event's error in km under each method, predicted from earlier years.
    pairs
        The regression's pair-years, which are saved if they were built from the events.
    """

    COMMAND = "groups"
    TABLES: ClassVar = {
        name: f"{name}.csv"
        for name in ("locations", "distances", "parameters", "errors", "coefficients", "scores")
    }

    locations: pd.DataFrame
    predictions: pd.DataFrame
    pairs: pd.DataFrame | None
    pairs_built: bool
    regression: Regression | None
    receipt: Receipt
    encounters: Encounters
    yearly: YearlyFits
    districts: Districts | None

    @property
    def fits(self) -> tuple[Fit, Fit]:
        """The one- and four-parameter fits, with each event predicted from all earlier days."""
        return self.yearly.fits[0][-1]

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """Every fit, by ``sample`` (0 is the data as observed), ``year`` and ``model``."""
        return self.yearly.parameters()

    @property
    def errors(self) -> pd.DataFrame:
        """Each year's mean error in km, for both models and the baselines."""
        years = self.predictions.groupby("year")
        return years[[*MODELS, *BASELINES]].mean().assign(events=years.size()).reset_index()

    @cached_property
    def distances(self) -> pd.DataFrame:
        """Distances between the actors that are active at the end of the data, nearest first."""
        now = self.locations.query("latest and active")
        first, second = np.triu_indices(len(now), 1)
        names, points = now["group"].to_numpy(), now[["latitude", "longitude"]].to_numpy().T
        km = haversine_km(*points[:, first], *points[:, second])
        table = pd.DataFrame({"group": names[first], "other": names[second], "distance_km": km})
        return table.sort_values("distance_km", kind="stable", ignore_index=True)

    @property
    def coefficients(self) -> pd.DataFrame | None:
        """The regression's coefficients, by ``form`` and ``term``."""
        return None if self.regression is None else self.regression.coefficients

    @property
    def scores(self) -> pd.DataFrame | None:
        """The regression's scores on held-out pair-years."""
        return None if self.regression is None else self.regression.scores

    def write_files(self, folder: Path) -> None:
        # It is not among the tables, so that an edited copy may stay here as the next input.
        if self.pairs is not None and self.pairs_built:
            write_csv(self.pairs, folder / "pair_years.csv")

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
            summary |= {"coefficients": self.coefficients, "scores": self.scores}
        return summary


def location_table(
    events: Events,
    encounters: Encounters,
    kinds: tuple[str, ...],
    yearly: YearlyFits,
    districts: Districts | None,
) -> pd.DataFrame:
    """One row for each actor and date at which it has a past."""
    actor, date = np.nonzero(np.isfinite(yearly.located[0, 0, 0]))
    cutoff = yearly.cutoffs[date]
    past = Projector(encounters, actor, cutoff).own
    located = yearly.located[..., actor, date]
    one, four = located[0]
    moved = np.ma.masked_invalid(haversine_km(*located[1:, 1].swapaxes(0, 1), *four))
    table = pd.DataFrame(
        {
            "group": np.array(encounters.actors)[actor],
            "kind": np.array(kinds)[actor],
            "nameable": np.array(list(map(name_test(events), encounters.actors)))[actor],
            "date": yearly.days[date].astype("datetime64[D]").astype(str),
            "events_before": cutoff.astype("datetime64[D]").astype(str),
            "latest": date == len(yearly.years),
            "latitude": four[0],
            "longitude": four[1],
            "uncertainty_km": moved.mean(axis=0).filled(np.nan) if len(moved) else np.nan,
            "one_parameter_latitude": one[0],
            "one_parameter_longitude": one[1],
            "past_events": past.count.astype(int),
            "last_event": past.latest_time.astype("datetime64[D]").astype(str),
            "active": cutoff - past.latest_time < DORMANT_MONTHS * DAYS_PER_MONTH,
        }
    )
    if districts is not None and districts.shapes is not None:
        inside, world = containing(districts, *four), districts.world
        table["district"] = np.array([*world.ids, None])[inside]
        table["district_name"] = np.array([*world.names, None])[inside]
    return table.sort_values(["group", "events_before"], kind="stable", ignore_index=True)

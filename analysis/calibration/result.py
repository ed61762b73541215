"""A calibration's result: its tables, its finding and the calibrated scenario."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from marchland.analysis.calibration.simulator import Simulator
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.wording import number
from marchland.analysis.results.naming import Redaction
from marchland.analysis.results.result import Result, final_folder, scenario_record
from marchland.scenarios.data.receipt import listed
from marchland.scenarios.draws import write_scenario
from marchland.scenarios.scenario import Scenario
from marchland.simulation.arrays import Array

SCENARIO, POSTERIOR, CARRIED = "scenario.toml", "posterior.csv", "carried.csv"
#: Data inform a key if, below some value, the posterior's share differs this much from the prior's.
INFORMED = 0.2
#: The finding says so if fitting multiplies an error by more than this.
WORSE = 1.1
NAMED_KEYS = 4


@dataclass(frozen=True, kw_only=True, eq=False)
class Inferred:
    """What the rounds of simulation gave.

    Attributes
    ----------
    draws
        The posterior, as shares of the priors, shape (draw, key).
    predicted, before
        Runs under the posterior and with the scenario's own values, (field, step, district, run).
    noise
        The variance that was added to each leveled field, as noise of observation.
    missed
        What no run of the last round reproduced.
    failed, runs
        The share of that round's runs that failed, and the number of replicates in all.
    """

    draws: Array
    predicted: Array
    before: Array
    noise: Array
    missed: list[str]
    failed: float
    runs: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Calibration(Result):
    """A fitted scenario. Saving it also writes the ``scenario.toml`` that uses its draws.

    Attributes
    ----------
    posterior
        A row a draw, and a column a key.
    keys
        Each key's ``median``, ``mean`` and 90% interval from ``low`` to ``high``, its prior's
        range, the share of the prior's variance that was ``learned``, and whether the data have
        ``informed`` it.
    fit
        Each ``observed`` value beside the mean of runs ``before`` fitting and ``simulated`` after
        it, with the range from ``low`` to ``high`` that holds 9 such runs in 10.
    """

    COMMAND = "calibrate"
    TABLES: ClassVar = {
        "posterior": POSTERIOR,
        "keys": "keys.csv",
        "fit": "fit.csv",
        "carried": CARRIED,
    }

    posterior: pd.DataFrame
    keys: pd.DataFrame
    fit: pd.DataFrame
    scenario: Scenario = field(repr=False)
    simulator: Simulator = field(repr=False)
    inferred: Inferred = field(repr=False)

    @property
    def carried(self) -> pd.DataFrame | None:
        """The draws that other keys already had, cut or repeated to the posterior's length."""
        others = {k: each for k, each in self.scenario.drawn.items() if k not in self.posterior}
        columns = {key: np.resize(each.values, len(self.posterior)) for key, each in others.items()}
        return pd.DataFrame(columns) if columns else None

    @property
    def ignored(self) -> tuple[str, ...]:
        """The columns of the observed table that were not used."""
        return self.simulator.observations.ignored

    @property
    def errors(self) -> pd.DataFrame:
        """By outcome, the root mean square error of the runs' mean ``before`` and ``simulated``."""
        squares = self.fit[["before", "simulated"]].sub(self.fit["observed"], axis=0) ** 2
        return squares.groupby(self.fit["outcome"], sort=False).mean() ** 0.5

    @property
    def finding(self) -> str:
        """The informed keys with their intervals, the others, and any misfit."""
        informed = self.keys[self.keys["informed"]]
        told = [
            f"{key} is {number(median)} ({number(low)} to {number(high)})"
            for key, median, low, high in informed[["key", "median", "low", "high"]].to_numpy()
        ]
        source, words = self.simulator.observations.source, []
        if told:
            keys = listed(told, NAMED_KEYS)
            words.append(f"Fitted to {source}, and with 90% intervals, {keys}.")
        if idle := self.keys.loc[~self.keys["informed"], "key"].tolist():
            subject = "The data do" if told else f"The data, from {source}, do"
            words.append(f"{subject} not clearly inform {listed(idle, NAMED_KEYS)}.")
        if self.inferred.missed:
            missed = listed(self.inferred.missed, 2)
            words.append(f"No run reproduces {missed}, so the intervals may be too narrow.")
        errors = self.errors
        if worse := list(errors.index[errors["simulated"] > WORSE * errors["before"]]):
            words.append(
                f"On average, the scenario's own values come closer to the observed "
                f"{listed(worse)} than the draws do."
            )
        if self.inferred.failed:
            words.append(f"{self.inferred.failed:.1%} of runs failed, and count as not fitting.")
        return Redaction(self.scenario)(" ".join(words))

    def write_files(self, folder: Path) -> None:
        marks = {
            key: {"draws": CARRIED, "column": key, "fitted": each.settings.fitted}
            for key, each in self.scenario.drawn.items()
        } | {
            key: {"draws": POSTERIOR, "column": key, "fitted": bool(informed)}
            for key, informed in zip(self.keys["key"], self.keys["informed"], strict=True)
        }
        changes = {"calibrate": None, **marks}
        write_scenario(self.scenario, changes, folder / SCENARIO, final_folder(folder))


def calibration_of(
    scenario: Scenario, simulator: Simulator, inferred: Inferred, reporter: Callable[[Any], Page]
) -> Calibration:
    """Put what was inferred into tables."""
    posterior = pd.DataFrame(simulator.values(inferred.draws))
    ordered = np.sort(inferred.draws, axis=0)
    evenly = (np.arange(len(ordered))[:, None] + 0.5) / len(ordered)
    prior = pd.DataFrame(simulator.values(np.tile(evenly, len(simulator.priors))))
    ranges = np.array([each.range for each in simulator.priors.values()])
    columns = {
        "median": posterior.median(),
        "mean": posterior.mean(),
        "low": posterior.quantile(0.05),
        "high": posterior.quantile(0.95),
        "prior_low": ranges[:, 0],
        "prior_high": ranges[:, 1],
        "learned": (1 - posterior.var() / prior.var()).clip(0),
        # Few draws stray from any distribution by chance.
        "informed": np.abs(ordered - evenly).max(axis=0) > max(INFORMED, 3 / len(ordered) ** 0.5),
    }
    return Calibration(
        posterior=posterior,
        keys=pd.DataFrame(columns).rename_axis("key").reset_index(),
        fit=_fit(simulator, inferred),
        scenario=scenario,
        simulator=simulator,
        inferred=inferred,
        record=scenario_record(scenario) | {"runs": inferred.runs},
        reporter=reporter,
    )


def _fit(simulator: Simulator, inferred: Inferred) -> pd.DataFrame:
    observations, setup = simulator.observations, simulator.scenario.setup
    seen = np.isfinite(observations.values)
    fields, rows, districts = np.nonzero(seen)
    low, high = np.quantile(inferred.predicted[seen], [0.05, 0.95], axis=-1)
    dates = np.array([setup.calendar.label(step) for step in observations.steps.tolist()])
    return pd.DataFrame(
        {
            "outcome": np.array(observations.fields)[fields],
            "district": np.array(setup.world.ids)[districts],
            "step": observations.steps[rows],
            **({"date": dates[rows]} if setup.calendar.dated else {}),
            "observed": observations.values[seen],
            "before": inferred.before[seen].mean(axis=-1),
            "simulated": inferred.predicted[seen].mean(axis=-1),
            "low": low,
            "high": high,
        }
    )

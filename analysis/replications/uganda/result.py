"""A study of space-time events: the paper's checks on the count and on the slice sampler."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from marchland.analysis.results.chains import autocorrelation, gelman_rubin, geweke
from marchland.analysis.results.located import LOCATED, located_events
from marchland.analysis.results.result import Result
from marchland.scenarios.data.history import History
from marchland.scenarios.scenario import Scenario
from marchland.simulation.arrays import Array
from marchland.simulation.kernels.counts import negative_binomial
from marchland.simulation.kernels.streams import Random
from marchland.simulation.rules.national_events.counts import CountModel
from marchland.simulation.rules.national_events.density import Density, slice_sample
from marchland.simulation.rules.national_events.rule import NationalEvents

RAW, LOG = "raw lags", "log lags"
SAMPLES = 2000
THINNING = 10
RUNS, RUN_STEPS = 200, 120
AXES = ("latitude", "longitude")


@dataclass(frozen=True, eq=False)
class SamplerCheck:
    """Four slice-sampling chains, shape (chain, draw, 2), beside as many exact samples."""

    density: Density
    chains: Array
    exact: Array

    @classmethod
    def of(cls, density: Density, seed: int) -> "SamplerCheck":
        """Run both samplers."""
        chains = slice_sample(density, SAMPLES, thinning=THINNING, seed=seed)
        return cls(density, chains, density.sample(len(chains) * SAMPLES, seed))

    @property
    def correlations(self) -> Array:
        """The chains' mean autocorrelation, shape (axis, lag)."""
        return autocorrelation(self.chains.transpose(2, 0, 1)).mean(axis=1)

    @property
    def thinning_needed(self) -> int:
        """The least multiple of the thinning that brings autocorrelation below 0.1."""
        return THINNING * int(np.argmax((self.correlations < 0.1).all(axis=0)))

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row an axis. ``geweke`` pools the chains' independent scores into one."""
        from scipy.stats import ks_2samp

        draws = self.chains.transpose(2, 0, 1)
        scores = geweke(draws)
        return pd.DataFrame(
            {
                "axis": AXES,
                "autocorrelation": self.correlations[:, 1],
                "gelman_rubin": gelman_rubin(draws),
                "geweke": scores.sum(axis=1) / len(self.chains) ** 0.5,
                "geweke_worst_chain": np.abs(scores).max(axis=1),
                "gap_to_exact": ks_2samp(draws.reshape(2, -1), self.exact.T, axis=1).statistic,
            }
        )


def diverging_share(model: CountModel, seed: int) -> float:
    """The share of ten-year Poisson runs that diverge, uncapped, after a spell at the peak."""
    recent = np.full((len(model.coefficients) - 1, RUNS), model.peak)
    uniforms = Random(seed, "national_events", 0, np.arange(RUNS), RUN_STEPS).uniform("divergence")
    diverged = np.zeros(RUNS, dtype=bool)
    for uniform in uniforms:
        mean = model.unbounded_mean(recent)
        diverged |= model.diverged(mean)
        recent = np.vstack([negative_binomial(uniform, np.where(diverged, 0, mean)), recent])[:-1]
    return float(diverged.mean())


def model_table(models: dict[str, CountModel], seed: int) -> pd.DataFrame:
    """One row a model: its coefficients, fit and stability."""
    return pd.DataFrame(
        {
            "model": name,
            **{f"b{lag}": value for lag, value in enumerate(model.coefficients)},
            "deviance": model.deviance,
            "dispersion": model.dispersion,
            "diverging": diverging_share(model, seed),
        }
        for name, model in models.items()
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class SpaceTimeStudy(Result):
    """A fitted ``national_events`` rule, checked.

    Attributes
    ----------
    models
        The count model in both forms: coefficients, deviance, dispersion, and the share of runs
        that diverge.
    futures
        Simulated events, shape (step, district, replicate). ``run`` stores them for ``plan``.
    history
        What the rule was fitted to.
    """

    COMMAND = "study_space_time"
    TABLES: ClassVar = {
        **{name: f"{name}.csv" for name in ("models", "sampler", "places")},
        "located_events": LOCATED,
    }

    models: pd.DataFrame
    futures: Array = field(repr=False)
    history: History = field(repr=False)
    fits: Mapping[str, CountModel] = field(repr=False)
    check: SamplerCheck = field(repr=False)
    rule: NationalEvents = field(repr=False)
    scenario: Scenario = field(repr=False)

    @cached_property
    def located_events(self) -> pd.DataFrame:
        """The futures' events, each with its replicate, step, date, district and place."""
        steps, _, replicates = self.futures.shape
        return located_events(
            self.scenario.setup, self.futures, np.arange(1, steps + 1), range(replicates)
        ).to_pandas()

    @property
    def sampler(self) -> pd.DataFrame:
        """The slice sampler's diagnostics."""
        return self.check.table

    @property
    def places(self) -> pd.DataFrame:
        """Its samples, with ``chain``, ``latitude`` and ``longitude``."""
        chains = {n: pd.DataFrame(chain, columns=AXES) for n, chain in enumerate(self.check.chains)}
        return pd.concat(chains, names=["chain"]).reset_index(0).reset_index(drop=True)

    @property
    def finding(self) -> str:
        """The simulated total, and how variable the counts are."""
        model = self.rule.learned
        low, middle, high = np.quantile(self.futures.sum(axis=(0, 1)), [0.05, 0.5, 0.95])
        return (
            f"The next {len(self.futures)} {model.unit}s bring {middle:,.0f} events in the middle "
            f"simulation, and from {low:,.0f} to {high:,.0f} in nine of ten. Past counts vary "
            f"{model.counts.dispersion:.1f} times as much as Poisson counts would. "
            f"{self.history.receipt.unplaced_sentence}"
        ).strip()

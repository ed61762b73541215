"""The paper's checks on a count model and on the slice sampler."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from marchland.analysis.results.chains import autocorrelation, gelman_rubin, geweke
from marchland.simulation.arrays import Array
from marchland.simulation.kernels.counts import negative_binomial
from marchland.simulation.kernels.streams import Random
from marchland.simulation.rules.national_events.counts import CountModel
from marchland.simulation.rules.national_events.density import Density
from marchland.simulation.rules.national_events.slicing import slice_sample

SAMPLES = 2000
THINNING = 10
RUNS, RUN_STEPS = 200, 120
AXES = ("latitude", "longitude")


@dataclass(frozen=True, eq=False)
class SamplerCheck:
    """Four slice-sampling chains, shape (chain, draw, 2), beside as many exact samples."""

    chains: Array
    exact: Array

    @classmethod
    def of(cls, density: Density, seed: int, samples: int = SAMPLES) -> "SamplerCheck":
        """Run both samplers."""
        chains = slice_sample(density, samples, thinning=THINNING, seed=seed)
        return cls(chains, density.sample(len(chains) * samples, seed))

    @property
    def correlations(self) -> Array:
        """The chains' mean autocorrelation, shape (axis, lag)."""
        return autocorrelation(self.chains.transpose(2, 0, 1)).mean(axis=1)

    @property
    def thinning_needed(self) -> int:
        """The least multiple of the thinning that brings autocorrelation below 0.1."""
        return THINNING * int(np.argmax((self.correlations < 0.1).all(axis=0)))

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
    luck = Random(seed, "national_events", 0, np.arange(RUNS), RUN_STEPS).uniform("divergence")
    diverged = np.zeros(RUNS, dtype=bool)
    for uniform in luck:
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

"""How often calibrate's intervals hold planted truths, and its accuracy beside pyABC's.

    python benchmarks/calibrate.py coverage [--truths 100]
    python benchmarks/calibrate.py reloading [--truths 100]     the same, if two keys force a load
    python benchmarks/calibrate.py pyabc [--truths 5]       pyABC must be importable
    python benchmarks/calibrate.py somalia

All but the last use an invented contagion of counts, whose likelihood is known, so that both
methods can be held against the exact posterior. Neither is told of it. Times are of the processor,
on one worker. pyABC runs the same engine, by its quickest route, with statistics chosen by hand.
"""

import argparse
import logging
import time
from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory

from timing import SHARED, print_table

# isort: split
import numpy as np
import pandas as pd

import marchland
from marchland.analysis.calibration.calibrate import calibrate
from marchland.simulation.kernels.counts import negative_binomial

STEPS = 40
RANGES = {"base": (0.2, 5.0), "memory": (0.0, 0.6), "spread": (0.0, 0.35), "idle": (0.0, 1.0)}
INFORMATIVE = ("base", "memory", "spread")


@dataclass(frozen=True, kw_only=True)
class Contagion(marchland.Rule):
    """Poisson counts that follow a district's last count and its neighbors'."""

    base: float = 1.0
    memory: float = 0.3
    spread: float = 0.1
    idle: float = 0.5

    writes = (marchland.Field("clashes", count=True),)
    by_replicate = tuple(RANGES)

    def update(self, step, signals):
        last = step.state["clashes"]
        mean = self.base + self.memory * last + self.spread * step.world.neighbor_mean(last)
        return {"clashes": negative_binomial(step.random.uniform("clashes"), mean)}


def contagion():
    marchland.register("contagion", Contagion)
    return marchland.Scenario(
        {
            "districts": {"generate": {"type": "grid", "rows": 6, "columns": 6}},
            "run": {"steps": STEPS},
            "rules": {"model": {"type": "contagion"}},
        }
    )


def counts(setup, values, seed):
    """One run, shape (step from 0, district)."""
    engine = replace(setup, rules={"model": Contagion(**values)}, seed=seed).engine()
    rows = [engine.state["clashes"]]
    for _ in range(STEPS):
        engine.step()
        rows.append(engine.state["clashes"])
    return np.hstack(rows).T


def planted(scenario, number):
    random = np.random.default_rng([99, number])
    truth = {name: random.uniform(*RANGES[name]) for name in RANGES}
    return truth, counts(scenario.setup, truth, 10_000 + number)


def ours(scenario, data, seed, names=tuple(RANGES), simulations=None):
    step, district = np.indices(data[1:].shape).reshape(2, -1)
    ids = np.array(scenario.setup.world.ids)
    table = pd.DataFrame({"district": ids[district], "step": step + 1, "clashes": data[1:].ravel()})
    keys = {f"rules.model.{name}": {"range": RANGES[name]} for name in names}
    return calibrate(
        scenario, keys=keys, observed=table, simulations=simulations, seed=seed, workers=1
    )


def coverage(truths):
    scenario, tables = contagion(), []
    for number in range(truths):
        truth, data = planted(scenario, number)
        values, (mean, sd) = np.array(list(truth.values())), exact(scenario.setup.world, data)
        inside = [*(np.abs(values[:3] - mean) < 1.645 * sd), abs(values[3] - 0.5) < 0.45]
        tables.append(ours(scenario, data, number).keys.assign(truth=values, exactly=inside))
    table = pd.concat(tables).eval(
        "covered = low <= truth <= high\nwidth = (high - low) / (prior_high - prior_low)"
    )
    means = table.groupby("key", sort=False)[["covered", "exactly", "width", "informed"]].mean()
    rows = [(key, *(f"{value:.0%}" for value in row)) for key, row in means.iterrows()]
    print_table(
        (
            f"{truths} truths",
            "Covered",
            "By the exact posterior",
            "Width / prior's",
            "Called informed",
        ),
        rows,
    )


def reloading(truths):
    Contagion.by_replicate = ("memory", "spread")
    coverage(truths)


def exact(world, data):
    """The posterior's mean and standard deviation, by importance sampling around its mode."""
    from scipy.optimize import minimize
    from scipy.stats import multivariate_t

    last = data[:-1].T.copy()
    x = np.stack([np.ones_like(last), last, world.neighbor_mean(last)]).reshape(3, -1)
    y, (low, high) = data[1:].T.ravel(), np.array([RANGES[name] for name in INFORMATIVE]).T

    def log_likelihood(keys):
        return np.log(keys @ x) @ y - keys @ x.sum(axis=1)

    mode = minimize(lambda k: -log_likelihood(k), (low + high) / 2, bounds=np.c_[low, high]).x
    proposal = multivariate_t(mode, np.linalg.inv(x / (mode @ x) @ x.T), df=5, seed=0)
    draws = proposal.rvs(3_000)
    draws = draws[((low <= draws) & (draws <= high)).all(axis=1)]
    logs = log_likelihood(draws) - proposal.logpdf(draws)
    return moments(draws, np.exp(logs - logs.max()))


def moments(draws, weights=None):
    mean = np.average(draws, axis=0, weights=weights)
    return mean, np.average((draws - mean) ** 2, axis=0, weights=weights) ** 0.5


def theirs(scenario, data, seed, simulations):
    """Sequential Monte Carlo with an adaptive distance: seconds and moments by generation."""
    import pyabc

    logging.getLogger("ABC").setLevel(logging.ERROR)
    world, seeds = scenario.setup.world, iter(range(1_000_000 * (seed + 1), 10**9))

    def statistics(values):
        last, now = values[:-1].T.copy(), values[1:].T
        x = np.stack([np.ones_like(last), last, world.neighbor_mean(last)]).reshape(3, -1).T
        fitted = np.linalg.lstsq(x, now.ravel())[0]
        return {**dict(zip(INFORMATIVE, fitted, strict=True)), "level": np.log1p(now.mean())}

    def model(values):
        return statistics(counts(scenario.setup, dict(values), next(seeds)))

    np.random.seed(seed)
    priors = {k: pyabc.RV("uniform", RANGES[k][0], np.ptp(RANGES[k])) for k in INFORMATIVE}
    study = pyabc.ABCSMC(
        model,
        pyabc.Distribution(**priors),
        pyabc.AdaptivePNormDistance(p=2),
        population_size=200,
        sampler=pyabc.SingleCoreSampler(),
    )
    with TemporaryDirectory() as scratch:
        study.new(f"sqlite:///{scratch}/abc.db", statistics(data))
        history = study.run(max_total_nr_simulations=simulations)
        draws, weights = history.get_distribution()
    return moments(draws[list(INFORMATIVE)].to_numpy(), weights)


def beside_pyabc(truths):
    scenario, rows = contagion(), []
    methods = {
        "marchland, 3,000 runs": lambda data, seed: moments(
            ours(scenario, data, seed, INFORMATIVE).posterior.to_numpy()
        ),
        "pyABC, 3,000 runs or more": lambda data, seed: theirs(scenario, data, seed, 3000),
    }
    sets = [planted(scenario, number)[1] for number in range(truths)]
    right = np.array([exact(scenario.setup.world, data) for data in sets])
    ours(scenario, sets[0], 0, INFORMATIVE, 300)
    for name, method in methods.items():
        begun = time.process_time()
        found = np.array([method(data, seed) for seed, data in enumerate(sets)])
        seconds = (time.process_time() - begun) / truths
        error = np.sqrt((((found[:, 0] - right[:, 0]) / right[:, 1]) ** 2).mean())
        rows.append(
            (name, f"{seconds:.2f}", f"{error:.2f}", f"{(found[:, 1] / right[:, 1]).mean():.2f}")
        )
    print_table((f"{truths} truths", "Seconds", "Mean's error, in exact SDs", "SD / exact"), rows)


def somalia(_):
    ranges = {"rate": [0.3, 3], "spread": [0, 4], "shocks": [0, 3]}
    scenario = {
        "districts": {"file": SHARED / "data/somalia/districts.geojson"},
        "history": {"files": [SHARED / "data/somalia/events.csv.gz"], "until": "2019-12"},
        "run": {"steps": 24},
        "rules": {"violence": {"type": "event_process"}, "groups": {"type": "armed_groups"}},
        "calibrate": {f"rules.violence.{key}": {"range": ranges[key]} for key in ranges},
    }
    begun = time.process_time()
    with TemporaryDirectory() as scratch:
        print(calibrate(scenario, workers=1, out=scratch).finding)
    print(f"{time.process_time() - begun:.0f} s")


def main():
    parts = {
        "coverage": (coverage, 100),
        "reloading": (reloading, 100),
        "pyabc": (beside_pyabc, 5),
        "somalia": (somalia, 0),
    }
    parser = argparse.ArgumentParser()
    parser.add_argument("part", choices=parts)
    parser.add_argument("--truths", type=int)
    options = parser.parse_args()
    measure, truths = parts[options.part]
    measure(options.truths or truths)


if __name__ == "__main__":
    main()

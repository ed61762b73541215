"""The event kernel beside NumPy's generator: python benchmarks/counts.py."""

from timing import best_of, print_table  # isort: skip

import numpy as np
from scipy.stats import nbinom

from marchland.simulation.kernels.counts import negative_binomial
from marchland.simulation.kernels.streams import Random
from marchland.simulation.rules.events.strata import stratified

DISTRICTS, REPLICATES, STEPS = 774, 128, 40
DISPERSION = 0.7
MEDIANS = {"mostly quiet": 0.03, "at war": 0.5, "intense everywhere": 5.0}


def ours(mean):
    for step in range(STEPS):
        uniform = stratified(Random(1, "events", step, np.arange(REPLICATES), DISTRICTS), "events")
        counts = negative_binomial(uniform, mean, DISPERSION)
    return uniform, counts


def generator(mean):
    random = np.random.default_rng(1)
    for _ in range(STEPS):
        counts = random.negative_binomial(1 / DISPERSION, 1 / (1 + DISPERSION * mean))
    return counts


def main():
    rows = []
    for name, median in MEDIANS.items():
        random = np.random.default_rng(0)
        mean = random.lognormal(np.log(median), 1.2, (DISTRICTS, 1))
        mean = mean * random.lognormal(0, 0.3, (DISTRICTS, REPLICATES))
        fast, (uniform, counts) = best_of(5, lambda mean=mean: ours(mean))
        slow, _ = best_of(3, lambda mean=mean: generator(mean))
        exact = nbinom.ppf(uniform[::10], 1 / DISPERSION, 1 / (1 + DISPERSION * mean[::10]))
        assert np.array_equal(counts[::10], exact), "the counts differ from SciPy's quantiles"
        each = [f"{seconds * 1e9 / mean.size / STEPS:.1f}" for seconds in (fast, slow)]
        rows.append([name, f"{mean.mean():.2f}", *each, f"{slow / fast:.1f}"])
    print_table(["Districts", "Mean count", "marchland, ns", "NumPy, ns", "Times as fast"], rows)


if __name__ == "__main__":
    main()

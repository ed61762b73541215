"""The parts of the space-time model beside scikit-learn and NumPy, on invented events."""

from timing import best_of, print_table  # isort: skip

import numpy as np
from scipy.stats import ks_2samp
from sklearn.linear_model import PoissonRegressor
from sklearn.neighbors import KernelDensity

from marchland.simulation.rules.national_events.counts import fit_counts
from marchland.simulation.rules.national_events.density import fit_density, slice_sample

RANDOM = np.random.default_rng(0)


def invented_places(count):
    towns = RANDOM.uniform(0, 5, (30, 2))
    return towns[RANDOM.integers(30, size=count)] + RANDOM.normal(0, 0.2, (count, 2))


def compare_counts():
    counts = RANDOM.negative_binomial(4, 0.1, 204)
    lags = np.log1p(np.column_stack([counts[5 - lag : -lag] for lag in range(1, 6)]))
    model = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-8)
    peer, _ = best_of(20, lambda: model.fit(lags, counts[5:]))
    ours, fit = best_of(20, lambda: fit_counts(counts))
    np.testing.assert_allclose(fit.coefficients[1:], model.coef_, atol=1e-6)
    return "Count model, 204 months", "scikit-learn", peer, ours


def compare_density():
    density = fit_density(invented_places(2000), kernel="gaussian", length_km=12)
    places = invented_places(20_000)
    model = KernelDensity(bandwidth=12, rtol=1e-9).fit(density.sites.T)
    peer, expected = best_of(2, lambda: model.score_samples(density.plane.flatten(places)))
    ours, values = best_of(2, lambda: density.at(places))
    np.testing.assert_allclose(values, np.exp(expected), rtol=1e-6, atol=1e-15)
    return "Density of 2,000 sites at 20,000 places", "scikit-learn", peer, ours


def numpy_slices(density, count):
    def height(point):
        s = 3**0.5 / density.length_km * np.sqrt(((density.sites.T - point) ** 2).sum(axis=1))
        return density.shares @ ((1 + s) * np.exp(-s))

    widths, point, kept = np.ptp(density.sites, axis=1), density.sites[:, 0], []
    for _ in range(100 + 10 * count):
        level, low = height(point) * RANDOM.random(), point - widths * RANDOM.random(2)
        high = low + widths
        while height(trial := low + (high - low) * RANDOM.random(2)) < level:
            low, high = np.where(trial < point, trial, low), np.where(trial < point, high, trial)
        kept.append(point := trial)
    return density.plane.restore(np.array(kept[100::10]))


def compare_slices():
    density = fit_density(invented_places(640))
    peer, expected = best_of(1, lambda: numpy_slices(density, 2000))
    ours, chains = best_of(2, lambda: slice_sample(density, 500))
    assert (ks_2samp(chains.reshape(-1, 2), expected).statistic < 0.06).all()
    return "2,000 slice samples, 640 sites", "NumPy", peer, ours


if __name__ == "__main__":
    rows = [compare_counts(), compare_density(), compare_slices()]
    print_table(
        ["Work", "Peer", "Peer (s)", "marchland (s)", "Times faster"],
        [
            (*names, f"{peer:.3g}", f"{ours:.3g}", f"{peer / ours:.1f}")
            for *names, peer, ours in rows
        ],
    )

"""The forecast's peer: scikit-learn's gradient boosting, with negative-binomial draws.

One Poisson-loss model an outcome predicts all horizons from fading means of a district's, its
neighbors' and the country's events and deaths. The dispersion is chosen by CRPS on the training
cases, for each tenth of their means.
"""

import numpy as np
from scipy.signal import lfilter
from sklearn.ensemble import HistGradientBoostingRegressor

from marchland.analysis.forecast.models import OUTCOMES, Futures
from marchland.analysis.results.scores import crps
from marchland.simulation.kernels.counts import negative_binomial

HALF_LIVES = (0.7, 3, 12, 48)
TRAINING_MONTHS, TRAINING_CASES = 96, 60_000
DISPERSIONS = np.geomspace(0.1, 300, 12)


def features(panel, world):
    """Shape (month, district, feature)."""
    columns = []
    for outcome in OUTCOMES:
        for kept in 0.5 ** (1 / np.array(HALF_LIVES)):
            own = lfilter([1 - kept], [1, -kept], np.nan_to_num(panel.series[outcome]), axis=0)
            near = world.neighbor_mean(own.T).T
            columns += [own, near, np.broadcast_to(own.mean(axis=1, keepdims=True), own.shape)]
    return np.stack(columns, axis=-1)


def binned(values):
    """Steps of a tenth, few enough that scikit-learn need not look for weighted quantiles."""
    return np.round(10 * np.log(values + 1e-3))


def boosted(panel, world, horizon, draws, seed):
    random, known = np.random.default_rng(seed), features(panel, world)
    last = len(panel) - 1

    def inputs(month, district, ahead):
        return np.column_stack([binned(known[month, district]), ahead, (month + ahead) % 12])

    months = np.arange(max(last - TRAINING_MONTHS, 0), last)
    month, district, ahead = (
        each.ravel() for each in np.meshgrid(months, range(len(world)), range(1, horizon + 1))
    )
    # Places with no past are nearly all zeros, so they are sampled thinly and weighted up.
    chance = np.where(known[month, district, 9] > 0.01, 1.0, 0.05) * (month + ahead <= last)
    chance *= min(1, TRAINING_CASES / chance.sum())
    taken = random.random(len(chance)) < chance
    month, district, ahead, weight = month[taken], district[taken], ahead[taken], 1 / chance[taken]
    later, everywhere = np.indices((horizon, len(world))).reshape(2, -1)
    past, future = inputs(month, district, ahead), inputs(last, everywhere, later + 1)
    result = {}
    for outcome in OUTCOMES:
        observed = np.nan_to_num(panel.series[outcome][month + ahead, district])
        # One massacre can make Poisson boosting diverge, so targets and means are capped.
        cap = np.quantile(observed[observed > 0], 0.95 if outcome == "deaths" else 0.995)
        model = HistGradientBoostingRegressor(
            loss="poisson",
            learning_rate=0.1,
            max_iter=60,
            max_leaf_nodes=8,
            min_samples_leaf=200,
            l2_regularization=10 * observed[observed > 0].clip(max=cap).mean() ** 2,
            early_stopping=False,
        ).fit(past, np.minimum(observed, cap), sample_weight=weight / weight.min())
        mean = np.minimum(model.predict(future), cap)
        dispersion = chosen_dispersion(model.predict(past), observed, mean)
        evenly = random.permuted(np.tile((np.arange(draws) + 0.5) / draws, (len(mean), 1)), axis=1)
        counts = negative_binomial(evenly, mean[:, None], dispersion[:, None])
        result[outcome] = counts.reshape(horizon, len(world), draws)
    return Futures(result)


def chosen_dispersion(fitted, observed, mean):
    order = np.argsort(fitted)
    tenths = np.searchsorted(np.cumsum(fitted[order]), np.arange(1, 10) / 10 * fitted.sum())
    evenly, centers, best = (np.arange(100) + 0.5) / 100, [], []
    for cases in filter(len, np.split(order, tenths)):
        center = np.median(fitted[cases])
        cases = cases[:: 1 + len(cases) // 1000]
        draws = negative_binomial(evenly, center, DISPERSIONS[:, None])
        errors = [crps(each, observed[cases]).mean() for each in draws]
        centers.append(center)
        best.append(DISPERSIONS[np.argmin(errors)])
    return np.exp(np.interp(mean, centers, np.log(best)))

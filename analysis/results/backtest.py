"""Forecasts from earlier origins, scored beside naive benchmarks.

The benchmarks are those of the VIEWS prediction challenge (Hegre and others, 2024). An origin is
the last period that a forecast may use.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from marchland.analysis.results import scores
from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.kernels.counts import negative_binomial
from marchland.simulation.panel import Panel
from marchland.simulation.world import World

OURS = "marchland"
ORIGINS, SPACING, YEAR = 6, 6, 12
POISSON_DRAWS = 1000
NEIGHBORHOOD, NEIGHBORHOOD_DRAWS = "conflictology_n", 216

#: From recent counts (period, place) and the horizon to draws (horizon, place, draw).
Benchmark = Callable[[Array, int], Array]


def all_zero(recent: Array, horizon: int) -> Array:
    """Nothing happens."""
    return np.zeros((horizon, recent.shape[1], 1))


def last_value(recent: Array, horizon: int) -> Array:
    """The last period repeats."""
    return np.tile(recent[-1, :, None], (horizon, 1, 1))


def poisson_last_value(recent: Array, horizon: int) -> Array:
    """Poisson counts whose mean is the last period's."""
    draws, active = np.zeros((recent.shape[1], POISSON_DRAWS), dtype=np.int32), recent[-1] > 0
    evenly = np.tile((np.arange(POISSON_DRAWS) + 0.5) / POISSON_DRAWS, (active.sum(), 1))
    uniform = np.random.default_rng(0).permuted(evenly, axis=1)
    draws[active] = negative_binomial(uniform, recent[-1, active, None])
    return np.broadcast_to(draws, (horizon, *draws.shape))


def trailing(recent: Array, horizon: int) -> Array:
    """Each recent period is a draw, which runs on through those after it: "conflictology"."""
    return np.array([np.roll(recent, -ahead, axis=0).T for ahead in range(horizon)])


def neighborhood(recent: Array, horizon: int, world: World) -> Array:
    """The recent periods of a place and of its neighbors, pooled: "conflictology_n".

    Pools differ in size, so the draws are evenly spaced quantiles of each. That is exact for a
    year of a cell and its eight neighbors.
    """
    draws, borders = np.zeros((len(world), NEIGHBORHOOD_DRAWS), dtype=np.int32), world.layer()
    levels = (np.arange(NEIGHBORHOOD_DRAWS) + 0.5) / NEIGHBORHOOD_DRAWS
    random = np.random.default_rng(0)
    total = np.nansum(recent, axis=0)[:, None]
    for place in np.flatnonzero(total + world.neighbor_sum(total)).tolist():
        pool = recent[:, np.append(borders.of(place), place)]
        pool = np.sort(pool[np.isfinite(pool)])
        draws[place] = random.permutation(pool[(levels * len(pool)).astype(int)])
    return np.broadcast_to(draws, (horizon, *draws.shape))


def recent_periods(past: Array, window: int) -> Array:
    """What benchmarks see: the last observed periods, or a row of NaN. Gaps are passed over."""
    recent = past[np.isfinite(past).any(axis=1)][-window:]
    return recent if len(recent) else np.full((1, past.shape[1]), np.nan)


#: Benchmarks as single numbers, to stand beside a model that gives no draws.
POINT_BENCHMARKS: dict[str, tuple[Benchmark, Callable[..., Array]]] = {
    "all zero": (all_zero, np.mean),
    "last period": (last_value, np.mean),
    "trailing median": (trailing, np.nanmedian),
    "trailing mean": (trailing, np.nanmean),
}


def point_benchmarks(counts: Array, first: int, *, recursive: bool) -> dict[str, Array]:
    """Forecasts of the periods from ``first`` on, shape (period, place).

    Each is made one period ahead, or if ``recursive`` only from what came before ``first``.
    """
    ends = [first if recursive else period for period in range(first, len(counts))]
    windows = [recent_periods(counts[:end], YEAR) for end in ends]
    return {
        name: np.concatenate([statistic(benchmark(recent, 1), axis=-1) for recent in windows])
        for name, (benchmark, statistic) in POINT_BENCHMARKS.items()
    }


@dataclass(frozen=True, eq=False)
class Hindcast:
    """One model's forecast of one outcome from one origin, beside what followed.

    Its scores are arrays, with NaN for what is not scored.

    Attributes
    ----------
    draws, observed
        Shapes (horizon, place, draw) and (horizon, place). ``observed`` is NaN where it is missing
        or some model has no forecast.
    recent, active
        What the benchmarks saw, shape (period, place), and which places had violence then.
    """

    draws: Array
    observed: Array
    recent: Array
    active: Array

    def crps(self) -> Array:
        """The continuous ranked probability score of each place and period."""
        return self._errors(scores.crps)

    def brier(self) -> Array:
        """The Brier score of any event or death."""
        return self._errors(scores.brier)

    def coverage(self) -> Array:
        """That of 90% intervals by randomized PIT, in the active places."""
        return scores.coverage(self.draws[:, self.active], self.observed[:, self.active])

    def national_coverage(self) -> Array:
        """That of each period's sum over places."""
        scored = np.isfinite(self.observed)
        totals = np.where(scored.any(axis=1), np.nansum(self.observed, axis=1), np.nan)
        return scores.coverage(self.draws.sum(axis=1, where=scored[..., None]), totals)

    @cached_property
    def _nonzero(self) -> Array:
        return np.isfinite(self.observed) & ((self.observed > 0) | self.draws.any(axis=-1))

    def _errors(self, score: Callable[[Array, Array], Array]) -> Array:
        # Where a model foresaw nothing and nothing came, every score of error is zero.
        errors = 0.0 * self.observed
        errors[self._nonzero] = score(self.draws[self._nonzero], self.observed[self._nonzero])
        return errors


#: A score, and the column that counts what it is a mean of.
Metric = tuple[Callable[[Hindcast], Array], str]


@dataclass(frozen=True, kw_only=True)
class Backtest:
    """How forecasts from past origins are judged.

    Parameters
    ----------
    benchmarks, window
        The naive forecasts by name, and how many past periods they see.
    metrics
        The scores, by column.
    activity
        The series that makes a place active, by being above zero within the window.
    by_horizon
        Score each period ahead on its own, or else whole paths, under the last horizon.
    """

    benchmarks: Mapping[str, Benchmark]
    window: int
    metrics: Mapping[str, Metric]
    activity: str = "events"
    by_horizon: bool = True

    @property
    def counts(self) -> list[str]:
        """The columns that count what was scored."""
        return list(dict.fromkeys(count for _, count in self.metrics.values()))

    def run(
        self,
        panel: Panel,
        origins: Iterable[int],
        predict: Callable[[Panel], Mapping[str, Arrays]],
        world: World | None = None,
    ) -> pd.DataFrame:
        """Mean scores, one row an origin, outcome, horizon and model.

        ``predict`` is handed the past up to each origin. It gives draws by model and outcome,
        shaped (horizon, place, draw), with NaN where it has no forecast. All models and
        benchmarks are scored on the same places. If the places are the districts of a ``world``,
        :func:`neighborhood` is a benchmark too.
        """
        benchmarks = dict(self.benchmarks)
        if world is not None:
            benchmarks[NEIGHBORHOOD] = partial(neighborhood, world=world)
        rows: list[dict] = []
        for origin in origins:
            past = panel.before(origin + 1)
            rows += self._scored(panel, past, predict(past), benchmarks)
        keys = ["origin", "outcome", "model", "horizon"]
        return pd.DataFrame(rows, columns=[*keys, *self.metrics, *self.counts])

    def mean(self, table: pd.DataFrame, by: Sequence[str] = ()) -> pd.DataFrame:
        """Scores pooled by model and other columns, with the skill against the best benchmark."""
        sums = {name: table[name] * table[count] for name, (_, count) in self.metrics.items()}
        groups = table.assign(**sums).groupby([*by, "model"], sort=False, as_index=False)
        table = groups[[*self.metrics, *self.counts]].sum()
        for name, (_, count) in self.metrics.items():
            table[name] = table[name] / table[count].where(table[count] > 0)
        rivals = table["crps"].where(table["model"].isin([*self.benchmarks, NEIGHBORHOOD]))
        best = rivals.groupby([table[key] for key in by]).transform("min") if by else rivals.min()
        return table.assign(skill=scores.skill(table["crps"], best))

    def _scored(
        self,
        panel: Panel,
        past: Panel,
        predicted: Mapping[str, Arrays],
        benchmarks: Mapping[str, Benchmark],
    ) -> Iterator[dict]:
        origin = panel.calendar.label(len(past) - 1)
        active = np.nansum(past.series[self.activity][-self.window :], axis=0) > 0
        for outcome, first in next(iter(predicted.values())).items():
            horizon, recent = len(first), recent_periods(past.series[outcome], self.window)
            forecasts = {model: draws[outcome] for model, draws in predicted.items()}
            known = [np.isfinite(draws[0, :, 0]) for draws in forecasts.values()]
            comparable = np.all([*known, *np.isfinite(recent)], axis=0)
            observed = np.where(comparable, panel.series[outcome][len(past) :][:horizon], np.nan)
            forecasts |= {name: each(recent, horizon) for name, each in benchmarks.items()}
            periods = 1 if self.by_horizon else horizon
            for ahead in range(periods, horizon + 1):
                span = slice(ahead - periods, ahead)
                for model, draws in forecasts.items() if np.isfinite(observed[span]).any() else ():
                    means = self.means(Hindcast(draws[span], observed[span], recent, active))
                    yield dict(origin=origin, outcome=outcome, model=model, horizon=ahead, **means)

    def means(self, hindcast: Hindcast) -> dict[str, float]:
        """Each metric's mean, and how many cases it has."""
        means: dict[str, float] = {}
        for name, (metric, count) in self.metrics.items():
            values = metric(hindcast)
            values = values[~np.isnan(values)]
            means |= {name: values.mean() if len(values) else np.nan, count: len(values)}
        return means


MONTHLY = Backtest(
    benchmarks={"all_zero": all_zero, "last_value": poisson_last_value, "last_12_months": trailing},
    window=YEAR,
    metrics={
        "crps": (Hindcast.crps, "cases"),
        "brier": (Hindcast.brier, "cases"),
        "coverage": (Hindcast.coverage, "active_cases"),
        "national_coverage": (Hindcast.national_coverage, "origins"),
    },
)


def origins(panel: Panel, horizon: int) -> list[int]:
    """Up to six periods, six apart, each with a year before it and the horizon after it."""
    observed = np.cumsum(np.isfinite(panel.series["events"]).any(axis=1))
    latest = range(len(panel) - 1 - horizon, -1, -SPACING)[:ORIGINS]
    return sorted(period for period in latest if observed[period] >= YEAR)


def backtest(
    panel: Panel,
    horizon: int,
    predict: Callable[[Panel], Arrays],
    model: str = OURS,
    protocol: Backtest = MONTHLY,
    world: World | None = None,
) -> pd.DataFrame:
    """One model's ``backtest.csv``, from the usual :func:`origins`. See :meth:`Backtest.run`.

    It has one row an outcome, model and horizon, and is empty if the history is too short.
    """
    table = protocol.run(panel, origins(panel, horizon), lambda past: {model: predict(past)}, world)
    columns = ["outcome", "model", "horizon", *protocol.metrics, "skill", *protocol.counts]
    if table.empty:
        return pd.DataFrame(columns=columns)
    return protocol.mean(table, ["outcome", "horizon"])[columns]


def overall(table: pd.DataFrame, protocol: Backtest = MONTHLY) -> pd.DataFrame:
    """A :func:`backtest` over all horizons: one row an outcome and model."""
    return protocol.mean(table, ["outcome"])

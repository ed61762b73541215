"""Attributions of forecasts: by feature, by lag, across places and seeds, and in plain words."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from marchland.analysis.reports.wording import number
from marchland.analysis.warning.gradients import importances, shortfall
from marchland.analysis.warning.series import Weekly
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError

NAMED_FEATURES = 4


@dataclass(frozen=True)
class Explanation:
    """One forecast, taken apart.

    Attributes
    ----------
    expected, reference
        Mean deaths, and what they would be after a lookback of usual weeks.
    parts
        One row a feature, largest first: its ``attribution`` in deaths, its weekly mean in the
        ``lookback`` and in a ``usual`` week, and its ``strongest_week`` with that week's ``lag``,
        ``value`` and ``week_attribution``.
    by_lag
        The attributions, with the same rows and one column a lag.
    """

    place: str
    period: str
    expected: float
    reference: float
    parts: pd.DataFrame
    by_lag: pd.DataFrame

    def sentences(self) -> list[str]:
        """The explanation in plain words."""
        lines = [
            f"{self.place}, {self.period}: the model expects {number(self.expected)} deaths. Had "
            f"every recent week been a usual one there, it would expect {number(self.reference)}."
        ]
        named = self.parts[self.parts.attribution != 0].head(NAMED_FEATURES)
        lines += [
            f"The record of {part.feature} {_moves(part.attribution)}. The week of "
            f"{part.strongest_week} counts most: it had {number(part.value)} against a usual "
            f"{number(part.usual)}, which {_moves(part.week_attribution)}."
            for part in named.itertuples()
        ]
        rest = self.parts.attribution.drop(named.index).sum()
        return lines + ([f"Everything else {_moves(rest)}."] if rest else [])

    def __str__(self) -> str:
        return "\n".join(self.sentences())


@dataclass(frozen=True, kw_only=True, eq=False)
class Attributions:
    """Integrated gradients of every place's forecast. Lag 1 is the last observed week.

    Parameters
    ----------
    values
        In deaths, shape (network, place, horizon, lag, feature). The pooled forecast's are the
        mean over networks.
    expected, reference
        Mean deaths after the lookback and after the baseline, shape (network, place, horizon).
    usual
        The baseline's week in the features' own units, shape (place, feature).
    """

    series: Weekly
    values: Array
    expected: Array
    reference: Array
    usual: Array

    def table(self) -> pd.DataFrame:
        """Over the weeks ahead, the sum of the attributions and the sum of their sizes."""
        series, pooled = self.series, self.values.mean(axis=0).swapaxes(2, 3)
        levels = {
            series.level: series.places,
            "feature": series.features,
            "lag": range(1, pooled.shape[-1] + 1),
        }
        index = pd.MultiIndex.from_product(levels.values(), names=levels)
        sums = {"attribution": pooled.sum(axis=1), "importance": np.abs(pooled).sum(axis=1)}
        return pd.DataFrame({k: v.ravel() for k, v in sums.items()}, index).reset_index()

    def importance(self, network: int | None = None) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Each place's importance of features and of lags, for one network or the pool.

        Features are ordered by their median over places.
        """
        values = self.values.mean(axis=0) if network is None else self.values[network]
        by_feature, by_lag = importances(np.abs(values).sum(axis=1))
        features = pd.DataFrame(by_feature, self.series.places, self.series.features)
        order = features.median().sort_values(ascending=False, kind="stable").index
        lags = range(1, by_lag.shape[1] + 1)
        return features[order], pd.DataFrame(by_lag, self.series.places, lags)

    def stability(self) -> pd.DataFrame:
        """Each feature's median importance, and its rank in the pool and under each seed."""
        medians = self.importance()[0].median()
        each = {"rank": medians} | {
            f"seed_{n + 1}": self.importance(n)[0].median() for n in range(len(self.values))
        }
        ranks = pd.DataFrame(each).rank(ascending=False, method="min").astype(int)
        return medians.rename("importance").to_frame().join(ranks).reset_index(names="feature")

    def shortfall(self) -> float:
        """The worst miss of any network's attributions, as a share of its output difference."""
        return float(shortfall(self.values, self.expected - self.reference).max())

    def explain(self, place: str, week: int | None = None) -> Explanation:
        """Explain one place's forecast for a week ahead, counted from 1, or for all together."""
        series, (horizon, lookback) = self.series, self.values.shape[2:4]
        if week is not None and not 1 <= week <= horizon:
            raise MarchlandError(f"The week ahead must lie between 1 and {horizon}, not {week}.")
        row = series.find(place)
        weeks = slice(None) if week is None else slice(week - 1, week)
        values, expected, reference = (
            each[:, row, weeks].sum(axis=1, dtype=float).mean(axis=0)
            for each in (self.values, self.expected, self.reference)
        )
        recent = series.values[row, ::-1][:lookback]
        totals = values.sum(axis=0)
        strongest = (values * np.sign(totals)).argmax(axis=0), np.arange(len(totals))
        parts = pd.DataFrame(
            {
                "feature": series.features,
                "attribution": totals,
                "lookback": recent.mean(axis=0),
                "usual": self.usual[row],
                "strongest_week": [
                    series.calendar.label(len(series) - 1 - n) for n in strongest[0]
                ],
                "lag": strongest[0] + 1,
                "value": recent[strongest],
                "week_attribution": values[strongest],
            }
        ).sort_values("attribution", key=abs, ascending=False, ignore_index=True)
        first = series.calendar.label(len(series) + (week or 1) - 1)
        period = f"the week of {first}" if week else f"the {horizon} weeks from {first}"
        name = series.name(series.places[row])
        by_lag = pd.DataFrame(values.T, series.features, range(1, lookback + 1)).loc[parts.feature]
        return Explanation(name, period, float(expected), float(reference), parts, by_lag)


def _moves(deaths: float) -> str:
    return f"{'raises' if deaths > 0 else 'lowers'} the forecast by {number(abs(deaths))}"

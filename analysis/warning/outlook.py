"""A model's draws for the weeks ahead, as tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from marchland.analysis.results.scores import quantiles
from marchland.analysis.warning.draws import Escalation
from marchland.analysis.warning.series import Weekly
from marchland.simulation.arrays import Array

BAND = {"low": 0.05, "median": 0.5, "high": 0.95}


@dataclass(frozen=True, eq=False)
class Outlook:
    """Paths of deaths that follow ``series``, shaped (place, horizon, draw)."""

    series: Weekly
    paths: Array

    @property
    def weeks(self) -> list[str]:
        """The first day of each week ahead."""
        return self.series.weeks_ahead(self.paths.shape[1])

    def draws(self) -> pd.DataFrame:
        """One row a place, week and draw."""
        index = self._index(week=self.weeks, draw=np.arange(self.paths.shape[2]))
        return index.assign(deaths=self.paths.ravel().astype(np.int64))

    def history(self) -> pd.DataFrame:
        """The observed deaths, one row a place and week."""
        weeks = [self.series.calendar.label(week) for week in range(len(self.series))]
        return self._index(week=weeks).assign(deaths=self.series.deaths.ravel())

    def bands(self) -> pd.DataFrame:
        """Each week's median and 5-95% band."""
        return self._index(week=self.weeks).assign(**_band(self.paths))

    def ranking(self, escalation: Escalation) -> pd.DataFrame:
        """Places by their chance of escalation, with the band of their total deaths."""
        series, totals = self.series, self.paths.sum(axis=1)
        recent = series.deaths[:, -self.paths.shape[1] :].sum(axis=1)
        threshold = escalation.threshold(recent)
        table = self._index().assign(
            **({"name": list(map(series.name, series.places))} if series.names else {}),
            probability=(totals >= threshold[:, None]).mean(axis=1),
            recent=recent.astype(np.int64),
            threshold=threshold.astype(np.int64),
            **_band(totals),
        )
        order = ["probability", "median", "high"]
        table = table.sort_values(order, ascending=False, kind="stable", ignore_index=True)
        table.insert(0, "rank", table.index + 1)
        return table

    def _index(self, **levels: list | Array) -> pd.DataFrame:
        every = {self.series.level: self.series.places, **levels}
        return pd.MultiIndex.from_product(every.values(), names=every).to_frame(index=False)


def _band(draws: Array) -> dict[str, Array]:
    levels = quantiles(draws, list(BAND.values())).astype(np.int64)
    return {name: values.ravel() for name, values in zip(BAND, levels, strict=True)}

"""People exposed: in a forecast's futures, in the past, and in the backtest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from marchland.analysis.results.backtest import MONTHLY, OURS, YEAR, Hindcast
from marchland.simulation.arrays import Array
from marchland.simulation.kernels.streams import stream_key
from marchland.simulation.panel import Panel
from marchland.simulation.rules.exposure.residents import Residents
from marchland.simulation.rules.exposure.rule import EXPOSED
from marchland.simulation.rules.exposure.sites import Sites

#: Past exposure is unknown unless this share of the events has coordinates.
LOCATED_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Exposed:
    """The people near futures of ``events``. Arrays have the shape (month, district, draw)."""

    sites: Sites
    events: Array
    seed: int

    @cached_property
    def newly(self) -> Array:
        """Those first exposed in each month, who add up to the horizon's distinct people."""
        return self._of(self.events)

    def in_month(self, month: int) -> Array:
        """Everyone near that month's events, shape (district, draw)."""
        return self._of(self.events[month : month + 1])[0]

    def _of(self, events: Array) -> Array:
        key = stream_key(self.seed, EXPOSED, "sites")
        return self.sites.newly_exposed(events, key, np.arange(events.shape[-1]))


def observed_exposure(panel: Panel, residents: Residents, first: int, months: int) -> Array:
    """By district, the distinct people near the events of some months; NaN where unknown."""
    unknown = np.full(len(residents.totals), np.nan)
    if (log := panel.log) is None or first < 0:
        return unknown
    within = slice(*np.searchsorted(log.day, panel.calendar.first_day([first, first + months])))
    points = np.column_stack([log.latitude[within], log.longitude[within]])
    located = ~np.isnan(points[:, 0])
    if located.sum() < LOCATED_SHARE * len(located):
        return unknown
    covered = np.isfinite(panel.series["events"][first : first + months]).all(axis=0)
    return np.where(covered, residents.exposed(points[located]), np.nan)


def tested_exposure(panel: Panel, past: Panel, exposed: Exposed) -> pd.DataFrame:
    """The scores of one origin's whole horizon, beside nobody and as many as before."""
    months, residents = len(exposed.events), exposed.sites.residents
    before, observed = (
        observed_exposure(panel, residents, first, months)[None]
        for first in (len(past) - months, len(past))
    )
    observed = observed + 0 * before
    if np.isnan(observed).all():
        return pd.DataFrame()
    active = np.nansum(past.series["events"][-YEAR:], axis=0) > 0
    as_before = np.nan_to_num(before[..., None])
    models = {OURS: exposed.newly.sum(0)[None], "all_zero": 0 * as_before, "last_value": as_before}
    rows = []
    for model, draws in models.items():
        row = {"outcome": EXPOSED, "model": model, "horizon": months}
        rows.append(row | MONTHLY.means(Hindcast(draws, observed, before, active)))
    return pd.DataFrame(rows)

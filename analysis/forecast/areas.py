"""The areas and months that a forecast reports on. Every figure comes from summed draws."""

from calendar import month_name
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from marchland.analysis.results.scores import quantiles
from marchland.scenarios.data.history import History
from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.panel import Panel

TOTAL = "total"
LEVELS = ("district", "province", "country", "all")
KEYS = ["district", "name", "province", "country"]
QUANTILES = {"median": 0.5, "q05": 0.05, "q25": 0.25, "q75": 0.75, "q95": 0.95}


@dataclass(frozen=True, eq=False)
class Areas:
    """The districts, the provinces, the countries and the whole.

    Attributes
    ----------
    table
        A row an area: its ``level`` and ``KEYS``.
    members
        For each area above the districts, the districts and then areas of unplaced events that it
        sums. A district with no counts is left out, as of past totals, unless there is no other.
    """

    table: pd.DataFrame
    members: list[Array]

    @classmethod
    def of(cls, history: History) -> Self:
        """The areas of a history."""
        panel, world = history.panel, history.districts.world
        wider = () if panel.unplaced is None else panel.unplaced.areas
        provinces = np.array([*(world.provinces or [""] * len(world)), *wider])
        countries, seen = np.array(history.countries), np.append(panel.observed, [1] * len(wider))
        places = zip(world.ids, world.names, provinces, countries, strict=False)
        rows: list[tuple] = [("district", *place) for place in places]
        members = []
        for name in sorted(set(provinces) - {""}):
            members.append(provinces == name)
            rows.append(("province", "", name, name, countries[members[-1].argmax()]))
        for name in sorted(set(countries) - {""}):
            members.append(countries == name)
            rows.append(("country", "", name, "", name))
        members.append(np.ones(len(seen), dtype=bool))
        rows.append(("all", "", "All districts", "", ""))
        table = pd.DataFrame([[str(cell) or None for cell in row] for row in rows])
        members = [each * seen if (each * seen).any() else each for each in members]
        return cls(table.set_axis(["level", *KEYS], axis=1), list(map(np.flatnonzero, members)))

    def summed(self, placed: Array, unplaced: Array | None = None) -> Array:
        """Values by district, followed by the sums for each wider area."""
        parts = placed if unplaced is None else np.concatenate([placed, unplaced])
        sums = [parts[each[each < len(parts)]].sum(axis=0) for each in self.members]
        return np.concatenate([placed, sums])

    def recorded(self, panel: Panel, outcome: str) -> Array:
        """An outcome's past, shape (area, month); NaN where any part of an area is unknown."""
        series = (each.series[outcome].T for each in (panel, panel.unplaced) if each is not None)
        return self.summed(*series)

    def at(self, level: str) -> Array:
        """Which areas are of a level."""
        return (self.table["level"] == level).to_numpy()


def figures(counts: Array, thresholds: Sequence[int] = ()) -> Arrays:
    """The mean, quantiles and chances of counts shaped (area, draw)."""
    return {
        "mean": counts.mean(axis=1),
        **dict(zip(QUANTILES, quantiles(counts, list(QUANTILES.values())), strict=True)),
        **{f"chance_{least}": (counts >= least).mean(axis=1) for least in thresholds},
    }


def latest_sum(values: Array, months: int) -> Array:
    """The sum of the last months, which are on the last axis; NaN if there are fewer."""
    return values[..., -months:].sum(axis=-1) * (1 if values.shape[-1] >= months else np.nan)


def span(months: list[str]) -> str:
    """Months written ``YYYY-MM`` as a stretch, such as "January to June 2021"."""
    (year, first), (last_year, last) = (
        map(int, each.split("-")) for each in (months[0], months[-1])
    )
    if len(months) == 1:
        return f"{month_name[first]} {year}"
    return (
        f"{month_name[first]}{f' {year}' * (year != last_year)} to {month_name[last]} {last_year}"
    )

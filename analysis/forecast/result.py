"""A forecast's result: its draws as the tables and sentences that an analyst reads.

Every figure for an area comes from summed draws.
"""

from calendar import month_name
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field

from marchland.analysis.forecast.models import OUTCOMES, Futures
from marchland.analysis.reports.page import number
from marchland.analysis.results.backtest import OURS, overall
from marchland.analysis.results.districts import district_table, history_table, write_geojson
from marchland.analysis.results.parquet import write_parquet
from marchland.analysis.results.result import Result
from marchland.analysis.results.scores import quantiles
from marchland.scenarios.data.history import History
from marchland.scenarios.data.receipt import counted
from marchland.scenarios.files import write_csv
from marchland.scenarios.settings import OneOrMore, Settings
from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.world import World

TOTAL = "total"
LEVELS = {"median": 0.5, "q05": 0.05, "q25": 0.25, "q75": 0.75, "q95": 0.95}
THRESHOLDS = {"events": (1, 5, 25), "deaths": (1, 10, 25, 100)}
REASONS = ("own_history", "neighbors", "groups", "season", "national_trend")
PEOPLE = 100_000
QUIET_MONTHS, RISE, WORTH_LISTING = 6, 1.25, 0.1
NAMED_DISTRICTS = 3


class ForecastSettings(Settings):
    """What is asked of a forecast; see :func:`forecast`."""

    horizon: int = Field(ge=1, le=120)
    draws: int = Field(ge=1, le=1_000_000)
    seed: int = Field(ge=0)
    backtest: bool
    models: dict[str, float]
    thresholds: dict[Literal["events", "deaths"], OneOrMore[Annotated[int, Field(ge=1)]]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Forecast(Result):
    """Futures of events and deaths, their reasons, and the method's track record.

    Attributes
    ----------
    reasons
        Each district's expected events, and parts that add up to them.
    backtest
        Scores by outcome, model and horizon. It is empty if there was no backtest.
    unplaced_draws
        The futures of events that no district holds, shape (month, area, draw).
    growth
        The event process's expected events by reason, now and half a year ago, shape (2, reason,
        district); None if the history is too short.
    """

    COMMAND = "forecast"
    TABLES: ClassVar = {
        "summary": "forecast.csv",
        "districts": "forecast.geojson",
        "draws": "draws.parquet",
        "unplaced": "unplaced.parquet",
        "reasons": "reasons.csv",
        "rising": "rising.csv",
        "backtest": "backtest.csv",
        "history": "history.parquet",
    }

    months: list[str]
    settings: ForecastSettings
    reasons: pd.DataFrame = field(repr=False)
    backtest: pd.DataFrame = field(repr=False)
    history: History = field(repr=False)
    futures: Futures = field(repr=False)
    unplaced_draws: Arrays = field(repr=False)
    growth: Array | None = field(repr=False)
    population: Array | None = field(repr=False)

    @property
    def world(self) -> World:
        """The districts."""
        return self.history.districts.world

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Means, quantiles and chances by area and month, and for the months' total."""
        table = self._areas.merge(pd.DataFrame({"month": [*self.months, TOTAL]}), how="cross")
        if self.population is not None:
            own = (each[each < len(self.world)] for each in self._members)
            people = np.r_[self.population, [self.population[each].sum() for each in own]]
            table["population"] = people.repeat(len(self.months) + 1)
        for outcome in OUTCOMES:
            known = outcome in self.futures.draws
            placed, unplaced = (
                each[outcome if known else "events"]
                for each in (self.futures.draws, self.unplaced_draws)
            )
            asked = next((v for name, v in self.settings.thresholds.items() if name == outcome), ())
            months = [
                _figures(self._by_area(*counts), sorted({*THRESHOLDS[outcome], *asked}))
                for counts in (
                    *zip(placed, unplaced, strict=True),
                    (placed.sum(0), unplaced.sum(0)),
                )
            ]
            for name in months[0]:
                figures = np.column_stack([month[name] for month in months]).ravel()
                table[f"{outcome}_{name}"] = figures if known else np.nan
            if self.population is not None:
                per_head = table[f"{outcome}_mean"] / table["population"].replace(0, np.nan)
                table[f"{outcome}_per_100k"] = PEOPLE * per_head
        return table

    def totals(self, level: str) -> pd.DataFrame:
        """The summary of the whole horizon for ``"district"``, ``"province"`` or ``"all"``."""
        rows = self.summary[(self.summary["level"] == level) & (self.summary["month"] == TOTAL)]
        return rows.drop(columns=["level", "month"]).reset_index(drop=True)

    def recent_events(self, level: str) -> Array:
        """Each area's events in as many months before the origin; NaN if any is unknown."""
        panel, months = self.history.panel, len(self.months)
        series = (each.series["events"] for each in (panel, panel.unplaced) if each is not None)
        past = self._by_area(*(values[-months:].sum(axis=0) for values in series))
        return past[self._areas["level"] == level] * (1 if len(panel) >= months else np.nan)

    @property
    def districts(self) -> pd.DataFrame:
        """One row a district: its place, and its own and its province's totals."""
        table = district_table(self.world, self.population)
        own, provinces = self.totals("district"), self.totals("province")
        figures = [name for name in own if name not in table]
        table = table.join(own[figures])
        of_province = provinces.set_index("province")[figures].add_prefix("province_")
        return table.join(of_province, on="province") if len(provinces) else table

    @cached_property
    def draws(self) -> pd.DataFrame:
        """One row a district, month and draw. A draw is one future for the whole map."""
        months = self._draws_by_month(self.futures.draws, "district", self.world.ids)
        return pa.concat_tables(months).to_pandas()

    @property
    def unplaced(self) -> pd.DataFrame | None:
        """The draws of events that no district holds, by province; None if there are none."""
        if (past := self.history.panel.unplaced) is None:
            return None
        months = self._draws_by_month(self.unplaced_draws, "province", past.areas)
        return pa.concat_tables(months).to_pandas()

    @cached_property
    def rising(self) -> pd.DataFrame | None:
        """Districts with no event for half a year, whose expected events have risen by a quarter.

        The season is left out. It is None if the history is too short to tell.
        """
        if self.growth is None:
            return None
        reasons = np.array(REASONS) != "season"
        now, before = self.growth[:, reasons]
        columns = ["district", "name", "province", "events_chance_1", "events_mean"]
        table = self.totals("district")[columns].assign(
            times_earlier=now.sum(axis=0) / before.sum(axis=0),
            main_reason=np.array(REASONS)[reasons][(now - before).argmax(axis=0)],
        )
        quiet = (self.history.panel.series["events"][-QUIET_MONTHS:] == 0).all(axis=0)
        risen = (table["times_earlier"] >= RISE) & (table["events_chance_1"] >= WORTH_LISTING)
        return table[quiet & risen].sort_values("events_chance_1", ascending=False, kind="stable")

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The backtest over all horizons."""
        return overall(self.backtest)

    @property
    def winning_benchmarks(self) -> dict[str, pd.Series]:
        """For each outcome on which a benchmark won the backtest, its row of the scores."""
        if self.backtest.empty:
            return {}
        winners = self.scores.loc[self.scores.groupby("outcome", sort=False)["crps"].idxmin()]
        return {row["outcome"]: row for _, row in winners.iterrows() if row["model"] != OURS}

    @property
    def finding(self) -> str:
        """What to expect, where, and how such forecasts have done."""
        whole, months = self.totals("all").iloc[0], len(self.months)
        expected = " and ".join(
            f"{(mean := _about(whole[f'{name}_mean']))} {name[:-1] if mean == '1' else name} "
            f"(90% range {_about(whole[f'{name}_q05'])} to {_about(whole[f'{name}_q95'])})"
            for name in self.futures.draws
        )
        sentences = [f"For {span(self.months)}, expect about {expected}."]
        if not np.isnan(before := self.recent_events("all")[0]):
            earlier = "The month" if months == 1 else f"The {months} months"
            sentences.append(f"{earlier} before had {counted(before, 'event')}.")
        if unplaced := self.history.receipt.unplaced_sentence:
            sentences.append(f"{unplaced} Such events are in the totals, but not on the maps.")
        worst = self.totals("district").nlargest(NAMED_DISTRICTS, "events_mean")
        if names := list(worst["name"][worst["events_mean"] >= 1]):
            where = " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
            sentences.append(f"The most events are expected in {where}.")
        return " ".join([*sentences, self._track_record()])

    def write_files(self, folder: Path) -> None:
        months = self._draws_by_month(self.futures.draws, "district", self.world.ids)
        write_parquet(months, folder / "draws.parquet")
        write_parquet(history_table(self.history.panel, self.world), folder / "history.parquet")
        write_geojson(self.districts, self.history.districts.shapes, folder / "forecast.geojson")
        if self.rising is None:
            write_csv(pd.DataFrame(columns=["district"]), folder / "rising.csv")

    def _track_record(self) -> str:
        if self.backtest.empty:
            return "The method was not tested on this history."
        if lost := self.winning_benchmarks:
            return f"A simple benchmark did better on past {' and '.join(lost)}."
        ours = self.scores[self.scores["model"] == OURS].dropna(subset="skill")
        gains = " and ".join(f"{row.skill:.1%} on {row.outcome}" for row in ours.itertuples())
        if not gains:
            return "The months that tested the method had no events."
        return f"In past tests it beat the best simple benchmark by {gains}."

    @cached_property
    def _areas(self) -> pd.DataFrame:
        """The districts, the provinces and the whole."""
        districts = district_table(self.world)[["district", "name", "province"]]
        provinces = sorted(set(self.world.provinces or ()) - {""})
        rows = [
            *({"level": "district", **row} for row in districts.to_dict("records")),
            *({"level": "province", "name": name, "province": name} for name in provinces),
            {"level": "all", "name": "All districts"},
        ]
        return pd.DataFrame(rows)

    @cached_property
    def _members(self) -> list[Array]:
        """Which districts, and then areas of unplaced events, each province and the whole sum.

        A district with no counts is left out, as of past totals, unless its province has no other.
        """
        panel, world = self.history.panel, self.world
        wider = () if panel.unplaced is None else panel.unplaced.areas
        within = np.array([*(world.provinces or [""] * len(world)), *wider])
        seen = np.append(panel.observed, np.ones(len(wider), dtype=bool))
        members = [within == name for name in self._areas["name"][len(world) : -1]]
        members = [each & seen if (each & seen).any() else each for each in members]
        return [np.flatnonzero(each) for each in (*members, seen)]

    def _by_area(self, placed: Array, *unplaced: Array) -> Array:
        """Counts by district, followed by the sums for each province and the whole."""
        parts = np.concatenate([placed, *unplaced])
        return np.concatenate([placed, [parts[each].sum(axis=0) for each in self._members]])

    def _draws_by_month(self, draws: Arrays, key: str, places: tuple) -> Iterator[pa.Table]:
        place, draw = np.indices(draws["events"].shape[1:], dtype=np.int32).reshape(2, -1)
        for ahead, month in enumerate(self.months):
            counts = {name: values[ahead].ravel() for name, values in draws.items()}
            yield pa.table(
                {
                    key: pa.DictionaryArray.from_arrays(place, pa.array(places)),
                    "month": pa.DictionaryArray.from_arrays(np.zeros_like(draw), pa.array([month])),
                    "draw": draw,
                    "events": counts["events"],
                    "deaths": counts.get("deaths", pa.nulls(len(draw), pa.int32())),
                }
            )


def _figures(counts: Array, thresholds: list[int]) -> Arrays:
    """The mean, quantiles and chances of counts shaped (area, draw)."""
    return {
        "mean": counts.mean(axis=1),
        **dict(zip(LEVELS, quantiles(counts, list(LEVELS.values())), strict=True)),
        **{f"chance_{least}": (counts >= least).mean(axis=1) for least in thresholds},
    }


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


def _about(value: float) -> str:
    """A forecast figure, to the two digits that it can bear."""
    return number(float(f"{value:.2g}") if value >= 1 else round(value, 1))

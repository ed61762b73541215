"""A forecast's result: its draws as the tables and sentences that an analyst reads."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field

from marchland.analysis.forecast.areas import KEYS, TOTAL, Areas, figures, latest_sum, span
from marchland.analysis.forecast.escalation import sharp_rises
from marchland.analysis.forecast.exposure import Exposed, observed_exposure
from marchland.analysis.forecast.models import OUTCOMES, POOL, Futures
from marchland.analysis.forecast.previous import Comparison
from marchland.analysis.forecast.sides import actor_table, pair_shares, stories
from marchland.analysis.forecast.track_record import TrackRecord
from marchland.analysis.forecast.workbook import WORKBOOK, level_sheets, write_workbook
from marchland.analysis.reports.wording import in_a_row, number
from marchland.analysis.results.backtest import OURS, overall
from marchland.analysis.results.districts import district_table, history_table, write_geojson
from marchland.analysis.results.parquet import write_parquet
from marchland.analysis.results.result import Result
from marchland.scenarios.data.history import History
from marchland.scenarios.data.receipt import counted
from marchland.scenarios.files import write_csv
from marchland.scenarios.readers.rasters import Unit
from marchland.scenarios.settings import OneOrMore, Settings
from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.rules.exposure.residents import RADIUS_KM, Residents
from marchland.simulation.rules.exposure.rule import EXPOSED
from marchland.simulation.world import World

THRESHOLDS = {"events": (1, 5, 25), "deaths": (1, 10, 25, 100)}
REASONS = ("own_history", "neighbors", "groups", "season", "national_trend")
PEOPLE = 100_000
QUIET_MONTHS, RISE, WORTH_LISTING = 6, 1.25, 0.1
#: The share of events or deaths in no district from which the finding gives it.
WORTH_SAYING = 0.01
NAMED_DISTRICTS, NAMED_COUNTRIES = 3, 5


class ForecastSettings(Settings):
    """What is asked of a forecast; see :func:`forecast`."""

    horizon: int = Field(6, ge=1, le=120)
    draws: int = Field(1000, ge=1, le=1_000_000)
    seed: int = Field(0, ge=0)
    backtest: bool = True
    models: dict[str, float] = Field(default_factory=lambda: dict(POOL))
    thresholds: dict[Literal["events", "deaths"], OneOrMore[Annotated[int, Field(ge=1)]]] = Field(
        {}
    )
    population_column: str | None = None
    population_unit: Unit | None = None
    radius_km: float = Field(RADIUS_KM, ge=0.5, le=100)


@dataclass(frozen=True, kw_only=True, eq=False)
class Forecast(Result):
    """Futures of events, deaths and people exposed, their reasons, and the method's track record.

    A table that does not apply, such as ``actors`` for counts, is None.

    Attributes
    ----------
    past
        The history that was read, with its districts and its receipt.
    unplaced_draws
        The futures of events that no district holds, shape (month, area, draw).
    growth
        The event process's expected events by district and reason, now and half a year ago; None
        if the history is too short.
    """

    COMMAND = "forecast"
    TABLES: ClassVar = {
        "summary": "forecast.csv",
        "districts": "forecast.geojson",
        "draws": "draws.parquet",
        "unplaced": "unplaced.parquet",
        "reasons": "reasons.csv",
        "actors": "actors.csv",
        "escalation": "escalation.csv",
        "rising": "rising.csv",
        "covariates": "covariates.csv",
        "backtest": "backtest.csv",
        "history": "history.parquet",
        "changes": "changes.csv",
        "scored": "scored.csv",
        "revisions": "revisions.csv",
    }

    months: list[str]
    settings: ForecastSettings
    past: History = field(repr=False)
    futures: Futures = field(repr=False)
    unplaced_draws: Arrays = field(repr=False)
    residents: Residents | None = field(repr=False)
    exposed: Exposed | None = field(repr=False)
    growth: tuple[pd.DataFrame, pd.DataFrame] | None = field(repr=False)
    track_record: TrackRecord = field(repr=False)
    comparison: Comparison | None = field(repr=False)

    @property
    def world(self) -> World:
        """The districts."""
        return self.past.districts.world

    @cached_property
    def areas(self) -> Areas:
        """The districts, the provinces, the countries and the whole."""
        return Areas.of(self.past)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Means, quantiles and chances by area and month, and for the months' total."""
        areas, months = self.areas, len(self.months)
        table = areas.table.merge(pd.DataFrame({"month": [*self.months, TOTAL]}), how="cross")
        if self.residents is not None:
            table["population"] = areas.summed(self.residents.totals).repeat(months + 1)
        for outcome in (*OUTCOMES, *[EXPOSED] * (self.exposed is not None)):
            asked = next((v for name, v in self.settings.thresholds.items() if name == outcome), ())
            thresholds = sorted({*THRESHOLDS.get(outcome, ()), *asked})
            known, before, stretches = self._by_area(outcome)
            columns = [figures(counts, thresholds) for counts in stretches]
            for name in columns[0]:
                values = np.column_stack([each[name] for each in columns])
                values = values if known.all() else np.where(known[:, None], values, np.nan)
                table[f"{outcome}_{name}"] = values.ravel()
            table.loc[table["month"] == TOTAL, f"{outcome}_before"] = before
            if self.residents is not None and outcome != EXPOSED:
                per_head = table[f"{outcome}_mean"] / table["population"].replace(0, np.nan)
                table[f"{outcome}_per_100k"] = PEOPLE * per_head
        return table

    def totals(self, level: str) -> pd.DataFrame:
        """The summary of the whole horizon by district, province or country, or for ``"all"``."""
        rows = self.summary[(self.summary["level"] == level) & (self.summary["month"] == TOTAL)]
        return rows.drop(columns=["level", "month"]).reset_index(drop=True)

    def monthly(self, level: str, column: str) -> Array:
        """A column of the summary, shape (area, month)."""
        values = self.summary[column].to_numpy(dtype=float).reshape(len(self.areas.table), -1)
        return values[self.areas.at(level), :-1]

    @cached_property
    def districts(self) -> pd.DataFrame:
        """One row a district: its place, its story, and its own and its province's totals."""
        own, provinces = self.totals("district"), self.totals("province")
        people = None if self.residents is None else self.residents.totals
        table = district_table(self.world, people, own["country"])
        totals = [name for name in own if name not in table]
        table = table.join(own[totals]).assign(
            escalation_chance=self.escalation["chance"].sort_index(),
            summary=stories(self.past, self._pairs, len(self.months)),
        )
        of_province = provinces.set_index("province")[totals].add_prefix("province_")
        return table.join(of_province, on="province") if len(provinces) else table

    @cached_property
    def draws(self) -> pd.DataFrame:
        """One row a district, month and draw. A draw is one future for the whole map."""
        return pa.concat_tables(self._district_draws()).to_pandas()

    @property
    def unplaced(self) -> pd.DataFrame | None:
        """The draws of events that no district holds, by province and country."""
        if (past := self.past.panel.unplaced) is None:
            return None
        places = {"province": past.areas, "country": self.past.countries[len(self.world) :]}
        return pa.concat_tables(self._by_month(self.unplaced_draws, places)).to_pandas()

    @property
    def history(self) -> pd.DataFrame:
        """The recorded counts by district and month."""
        return history_table(self.past.panel, self.world, self.past.countries * self.regional)

    @cached_property
    def reasons(self) -> pd.DataFrame:
        """Each district's expected events, and parts that add up to them."""
        parts = dict.fromkeys(REASONS, np.zeros(len(self.world)))
        parts |= {name: values.sum(axis=0) for name, values in self.futures.explain().items()}
        return self._places[KEYS[:3]].assign(expected_events=sum(parts.values()), **parts)

    @cached_property
    def actors(self) -> pd.DataFrame | None:
        """The outlook by side, for the events that districts hold."""
        if self._pairs is None:
            return None
        return actor_table(self.past, self._pairs, self.futures.draws["events"], self.settings.seed)

    @cached_property
    def escalation(self) -> pd.DataFrame:
        """Each district's chance of a sharp rise, the likeliest first."""
        table = self._places.join(sharp_rises(self.past.panel, self.futures.draws["events"]))
        return table.sort_values("chance", ascending=False, kind="stable")

    @cached_property
    def rising(self) -> pd.DataFrame | None:
        """Districts with no event for half a year, whose expected events have risen by a quarter.

        The season is left out. It is None if the history is too short to tell.
        """
        if self.growth is None:
            return None
        now, before = (each.drop(columns="season", errors="ignore") for each in self.growth)
        table = self.totals("district")[[*KEYS[:3], "events_chance_1", "events_mean"]].assign(
            times_earlier=now.sum(axis=1) / before.sum(axis=1),
            main_reason=(now - before).idxmax(axis=1),
        )
        quiet = (self.past.panel.series["events"][-QUIET_MONTHS:] == 0).all(axis=0)
        risen = (table["times_earlier"] >= RISE) & (table["events_chance_1"] >= WORTH_LISTING)
        return table[quiet & risen].sort_values("events_chance_1", ascending=False, kind="stable")

    @property
    def covariates(self) -> pd.DataFrame | None:
        """What each covariate added to the skill in the backtest."""
        return self.track_record.gains if len(self.track_record.gains) else None

    @property
    def backtest(self) -> pd.DataFrame:
        """Scores by outcome, model and horizon. It is empty if there was no backtest."""
        return self.track_record.scores

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The backtest over all horizons."""
        return overall(self.backtest)

    @property
    def changes(self) -> pd.DataFrame | None:
        """Each district's previous and current expected events, over the months of both."""
        return self.comparison and self.comparison.changes

    @property
    def scored(self) -> pd.DataFrame | None:
        """The previous forecast beside what has been recorded since."""
        return self.comparison and self.comparison.scored

    @property
    def revisions(self) -> pd.DataFrame | None:
        """The counts that the source has changed since the previous forecast."""
        return self.comparison and self.comparison.revisions

    @property
    def winning_benchmarks(self) -> dict[str, pd.Series]:
        """For each outcome on which a benchmark won the backtest, its row of the scores."""
        if self.backtest.empty:
            return {}
        winners = self.scores.loc[self.scores.groupby("outcome", sort=False)["crps"].idxmin()]
        return {row["outcome"]: row for _, row in winners.iterrows() if row["model"] != OURS}

    @property
    def place(self) -> str:
        """The countries, in words; empty if neither the map nor the events name any."""
        names = sorted(set(self.past.countries) - {""})
        whole = in_a_row(names) if len(names) <= NAMED_COUNTRIES else f"{len(names)} countries"
        provinces = sorted(set(self.world.provinces or ()))
        if self.past.districts.left_out and 0 < len(provinces) <= NAMED_COUNTRIES:
            return in_a_row(provinces) + f" ({whole})" * bool(whole)
        return whole

    @property
    def finding(self) -> str:
        """What to expect, where, and how such forecasts have done."""
        whole, months = self.totals("all").iloc[0], len(self.months)

        def expected(name: str, noun: str) -> str:
            mean, low, high = (about(whole[f"{name}_{end}"]) for end in ("mean", "q05", "q95"))
            return f"{mean} {noun.removesuffix('s' * (mean == '1'))} (90% range {low} to {high})"

        counts = " and ".join(expected(name, name) for name in self.futures.draws)
        where = f" in {self.place}" * bool(self.place)
        sentences = [f"For {span(self.months)}{where}, expect about {counts}."]
        if not np.isnan(before := whole["events_before"]):
            earlier = "The month" if months == 1 else f"The {months} months"
            sentences.append(f"{earlier} before had {counted(before, 'event')}.")
        receipt = self.past.receipt
        shares = (
            receipt.unplaced_events / (receipt.events or 1),
            receipt.unplaced_deaths / (receipt.deaths or 1),
        )
        if max(shares) >= WORTH_SAYING:
            unplaced = receipt.unplaced_sentence
            sentences.append(f"{unplaced} Such events are in the totals, but not on the maps.")
        worst = self.totals("district").nlargest(NAMED_DISTRICTS, "events_mean")
        if names := list(worst["name"][worst["events_mean"] >= 1]):
            sentences.append(f"The most events are expected in {in_a_row(names)}.")
        if self.exposed is not None and self.residents is not None:
            how = "On a rough estimate," if self.residents.approximate else "About"
            near = f"within {self.residents.radius_km:g} km of an event"
            if unknown := np.isnan(self.residents.totals).sum():
                near += f", leaving out {counted(unknown, 'district')} of unknown population"
            sentences.append(f"{how} {expected(EXPOSED, 'people')} will live {near}.")
        if self.comparison is not None and self.comparison.shared_months:
            sentences.append(self.comparison.sentence)
        return " ".join([*sentences, self._tested()])

    def write_files(self, folder: Path) -> None:
        write_parquet(self._district_draws(), folder / "draws.parquet")
        write_geojson(self.districts, self.past.districts.shapes, folder / "forecast.geojson")
        if self.rising is None:
            write_csv(pd.DataFrame(columns=["district"]), folder / "rising.csv")
        more = self.districts[["escalation_chance", "summary"]]
        if codes := self.past.districts.province_codes:
            more = more.assign(province_code=codes)
        facts = {"Finding": self.finding, "Last month of data": self.past.panel.future.label(0)}
        facts |= {"People": self.residents.source} if self.residents else {}
        facts |= self.past.receipt.facts() | self.past.districts.facts()
        write_workbook(level_sheets(self.summary, more), facts, folder / WORKBOOK)

    def _tested(self) -> str:
        if self.backtest.empty:
            return "The method was not tested on this history."
        if lost := self.winning_benchmarks:
            outcomes = in_a_row([name.replace(EXPOSED, "people exposed") for name in lost])
            return f"A simple benchmark did better on past {outcomes}."
        ours = self.scores[(self.scores["model"] == OURS) & self.scores["outcome"].isin(OUTCOMES)]
        ours = ours.dropna(subset="skill")
        gains = " and ".join(f"{row.skill:.1%} on {row.outcome}" for row in ours.itertuples())
        if not gains:
            return "The months that tested the method had no events."
        return f"In past tests it beat the best simple benchmark by {gains}."

    @property
    def regional(self) -> bool:
        """Whether the map has several countries."""
        return len(set(self.past.countries) - {""}) > 1

    @property
    def _places(self) -> pd.DataFrame:
        return self.areas.table[self.areas.at("district")][KEYS]

    @cached_property
    def _pairs(self) -> pd.DataFrame | None:
        return pair_shares(self.past)

    def _by_area(self, outcome: str) -> tuple[Array, Array, Iterator[Array]]:
        """Which areas have a forecast, their past, and their draws of each month and of all."""
        areas, panel, months = self.areas, self.past.panel, len(self.months)
        if outcome == EXPOSED:
            assert self.exposed is not None
            exposed, residents = self.exposed, self.exposed.sites.residents
            counted = np.isfinite(residents.totals)
            past = observed_exposure(panel, residents, len(panel) - months, months)
            known, before = areas.summed(counted) > 0, areas.summed(np.where(counted, past, 0))
            stretches = (
                exposed.in_month(month) if month < months else exposed.newly.sum(axis=0)
                for month in range(months + 1)
            )
            return known, np.where(known, before, np.nan), map(areas.summed, stretches)
        known = np.full(len(areas.table), outcome in self.futures.draws)
        placed, unplaced = (
            [*each[outcome if known[0] else "events"], each.get(outcome, each["events"]).sum(0)]
            for each in (self.futures.draws, self.unplaced_draws)
        )
        before = latest_sum(areas.recorded(panel, outcome), months)
        return known, before, map(areas.summed, placed, unplaced)

    def _district_draws(self) -> Iterator[pa.Table]:
        tables = self._by_month(self.futures.draws, {"district": self.world.ids})
        if self.exposed is None:
            return tables
        unknown = np.isnan(self.exposed.sites.residents.totals).repeat(self.settings.draws)
        people = (pa.array(each.ravel(), mask=unknown) for each in self.exposed.newly)
        return (table.append_column(EXPOSED, next(people)) for table in tables)

    def _by_month(self, draws: Arrays, places: dict[str, tuple]) -> Iterator[pa.Table]:
        place, draw = np.indices(draws["events"].shape[1:], dtype=np.int32).reshape(2, -1)
        keys: dict[str, Any] = {
            key: pa.array(labels).dictionary_encode().take(place) for key, labels in places.items()
        }
        for ahead, month in enumerate(self.months):
            counts = {name: values[ahead].ravel() for name, values in draws.items()}
            yield pa.table(
                {
                    **keys,
                    "month": pa.DictionaryArray.from_arrays(np.zeros_like(draw), pa.array([month])),
                    "draw": draw,
                    "events": counts["events"],
                    "deaths": counts.get("deaths", pa.nulls(len(draw), pa.int32())),
                }
            )


def about(value: float) -> str:
    """A forecast figure, to the two digits that it can bear."""
    return number(float(f"{value:.2g}") if value >= 1 else round(value, 1))

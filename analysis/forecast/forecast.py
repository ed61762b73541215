"""The analyst's monthly job: district risk for the coming months, scored and explained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field

from marchland.analysis.forecast import areas as tables
from marchland.analysis.forecast.findings import finding
from marchland.analysis.forecast.models import POOL, Futures, event_process, pooled, unplaced_draws
from marchland.analysis.results import backtest as backtesting
from marchland.analysis.results.districts import district_table, history_table, write_geojson
from marchland.analysis.results.parquet import TableStream
from marchland.analysis.results.records import results_folder, run_record, write_parquet
from marchland.analysis.results.scores import quantiles
from marchland.analysis.results.workers import progress_bar
from marchland.scenarios.data.district_tables import read_population
from marchland.scenarios.data.history import History, read_history
from marchland.scenarios.files import PathLike, write_csv
from marchland.scenarios.readers.events import EventSources
from marchland.scenarios.settings import OneOrMore, Settings, validated
from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import Panel

MAX_VALUES = 200_000_000
BACKTEST_DRAWS = 1000
THRESHOLDS = {"events": (1, 5, 25), "deaths": (1, 10, 25, 100)}


class ForecastSettings(Settings):
    """What is asked of a forecast; see :func:`forecast`."""

    horizon: int = Field(ge=1, le=120)
    draws: int = Field(ge=1, le=1_000_000)
    seed: int = Field(ge=0)
    backtest: bool
    models: dict[str, float]
    thresholds: dict[Literal["events", "deaths"], OneOrMore[Annotated[int, Field(ge=1)]]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Forecast:
    """A forecast's tables.

    Attributes
    ----------
    summary
        Means, quantiles and chances by area and month, as in ``forecast.csv``.
    reasons
        Each district's expected events in parts, as in ``reasons.csv``.
    rising
        The quiet districts whose risk is rising; None if the history is too short to tell.
    backtest
        Scores by outcome, model and horizon. It is empty if there was no backtest.
    """

    summary: pd.DataFrame = field(repr=False)
    reasons: pd.DataFrame = field(repr=False)
    rising: pd.DataFrame | None = field(repr=False)
    backtest: pd.DataFrame = field(repr=False)
    months: list[str]
    settings: ForecastSettings
    history: History = field(repr=False)
    futures: Futures = field(repr=False)
    unplaced_draws: Arrays = field(repr=False)
    population: Array | None = field(repr=False)

    @property
    def finding(self) -> str:
        """The forecast and its track record, in a few sentences."""
        return finding(self)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The backtest over all horizons."""
        return backtesting.overall(self.backtest)

    @cached_property
    def draws(self) -> pd.DataFrame:
        """One row a district, month and draw. A draw is one future for the whole map."""
        return pa.concat_tables(map(self.month_table, range(len(self.months)))).to_pandas()

    @property
    def unplaced(self) -> pd.DataFrame | None:
        """The draws of events that no district holds, by province; None if there are none."""
        if (past := self.history.panel.unplaced) is None:
            return None
        months = (
            tables.draws_table(
                {name: values[number] for name, values in self.unplaced_draws.items()},
                past.areas,
                month,
                "province",
            )
            for number, month in enumerate(self.months)
        )
        return pa.concat_tables(months).to_pandas()

    @property
    def districts(self) -> pd.DataFrame:
        """One row a district: its place, and its own and its province's totals."""
        table = district_table(self.history.districts.world, self.population)
        own, provinces = (tables.totals(self.summary, each) for each in ("district", "province"))
        figures = [name for name in own if name not in table]
        table = table.join(own[figures])
        of_province = provinces.set_index("province")[figures].add_prefix("province_")
        return table.join(of_province, on="province") if len(provinces) else table

    def month_table(self, month: int) -> pa.Table:
        """The rows of :attr:`draws` for one month, counted from 0."""
        draws = {name: values[month] for name, values in self.futures.draws.items()}
        return tables.draws_table(draws, self.history.districts.world.ids, self.months[month])


def forecast(
    events: EventSources,
    districts: Any,
    *,
    origin: str | None = None,
    horizon: int = 6,
    draws: int = 1000,
    backtest: bool = True,
    population: Any = None,
    population_column: str | None = None,
    thresholds: Mapping[str, int | Sequence[int]] | None = None,
    models: Mapping[str, float] | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    progress: bool = False,
    **keys: Any,
) -> Forecast:
    """Draw futures of events and deaths by district and month.

    Parameters
    ----------
    events, districts
        Paths or data frames. Events may be single ones or counts.
    origin
        The last month to use, as ``YYYY-MM``. By default, the last that is wholly covered.
    backtest
        Whether to forecast from six earlier origins too, and score those forecasts.
    population
        A table of people by district, for figures per head.
    thresholds
        Further counts whose chance is wanted, as in ``{"deaths": [50]}``.
    models
        The weights of the models that are pooled, by name.
    **keys
        How to read the files: the keys of a scenario's ``[history]`` and ``[districts]``.
    """
    asked = {"horizon": horizon, "draws": draws, "seed": seed, "backtest": backtest}
    chosen = {"models": models or POOL, "thresholds": thresholds or {}}
    settings = validated(ForecastSettings, asked | chosen)
    quantiles(np.zeros(settings.draws), list(tables.LEVELS.values()))  # Refuses too few at once.
    keys = keys if origin is None else {**keys, "until": origin}
    history = read_history(events, districts, **keys)
    people = None
    if population is not None:
        after = np.datetime64(history.panel.future.label(1), "D")
        people = read_population(population, history.districts, population_column, before=after)
    result = _forecast(history, settings, people, progress)
    if out is not None:
        given = [*(events if isinstance(events, list | tuple) else [events]), districts, population]
        files = [each for each in (*given, keys.get("edges")) if isinstance(each, str | Path)]
        used = {"origin": history.panel.future.origin, **settings.model_dump(), **keys}
        used |= {} if people is None else {"population_column": population_column}
        record = run_record("forecast", used, files, settings.seed)
        _write(result, record | {"receipt": history.receipt.facts()}, out)
    return result


def _forecast(
    history: History, settings: ForecastSettings, people: Array | None, progress: bool
) -> Forecast:
    panel, world, horizon = history.panel, history.districts.world, settings.horizon
    if horizon * len(world) * settings.draws > MAX_VALUES:
        raise MarchlandError(
            f"{settings.draws:,} draws of {len(world):,} districts and {horizon} months are too "
            f"many to hold. Use at most {MAX_VALUES // (horizon * len(world)):,} draws."
        )
    rounds = 1 + settings.backtest * len(backtesting.origins(panel, horizon))
    with progress_bar("Forecasting", rounds, progress) as advance:

        def predict(past: Panel) -> Arrays:
            draws = min(settings.draws, BACKTEST_DRAWS)
            futures = pooled(past, world, horizon, draws, settings.seed, settings.models)
            advance(1)
            return futures.draws

        # The backtest goes first, so that its draws and the forecast's are never held together.
        scored = backtesting.backtest(
            panel if settings.backtest else panel.before(0), horizon, predict
        )
        futures = pooled(panel, world, horizon, settings.draws, settings.seed, settings.models)
        advance(1)
    months = [panel.future.label(step) for step in range(1, horizon + 1)]
    further: Mapping[Any, list[int]] = settings.thresholds
    wanted = {name: sorted({*usual, *further.get(name, ())}) for name, usual in THRESHOLDS.items()}
    unplaced = unplaced_draws(panel, futures.draws, settings.seed, settings.models)
    summary = tables.summary_table(futures.draws, unplaced, panel, world, months, wanted, people)
    return Forecast(
        summary=summary,
        reasons=tables.reasons_table(futures.explain(), world),
        rising=_rising(history, futures, summary, settings),
        backtest=scored,
        months=months,
        settings=settings,
        history=history,
        futures=futures,
        unplaced_draws=unplaced,
        population=people,
    )


def _rising(
    history: History, futures: Futures, summary: pd.DataFrame, settings: ForecastSettings
) -> pd.DataFrame | None:
    panel, world = history.panel, history.districts.world
    earlier = panel.before(max(len(panel) - tables.QUIET_MONTHS, 0))
    if np.isnan(earlier.series["events"]).all():
        return None
    fit = partial(event_process, world=world, horizon=settings.horizon, draws=0, seed=settings.seed)
    now = (futures.explain_alone.get("event_process") or fit(panel).explain)()
    before = fit(earlier).explain()
    districts = tables.totals(summary, "district")
    return tables.rising_table(districts, panel.series["events"], now, before)


def _write(result: Forecast, record: dict[str, Any], out: PathLike) -> None:
    from marchland.analysis.forecast.report import brief  # Matplotlib is slow to import.

    history = result.history
    with results_folder(out, record) as folder:
        stream = TableStream(folder / "draws.parquet")
        for month in range(len(result.months)):
            stream.write(result.month_table(month))
        stream.close()
        write_csv(result.summary, folder / "forecast.csv")
        write_geojson(result.districts, history.districts.shapes, folder / "forecast.geojson")
        write_csv(result.reasons, folder / "reasons.csv")
        rising = pd.DataFrame(columns=["district"]) if result.rising is None else result.rising
        write_csv(rising, folder / "rising.csv")
        write_csv(result.backtest, folder / "backtest.csv")
        if result.unplaced is not None:
            write_parquet(result.unplaced, folder / "unplaced.parquet")
        observed = history_table(history.panel, history.districts.world)
        write_parquet(observed, folder / "history.parquet")
        brief(result).write(folder / "report.html")

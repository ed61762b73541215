"""The analyst's monthly job: district risk for the coming months, scored and explained."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Unpack

import numpy as np
import pandas as pd

from marchland.analysis.forecast.models import POOL, Futures, event_process, pooled, unplaced_draws
from marchland.analysis.forecast.result import (
    LEVELS,
    QUIET_MONTHS,
    REASONS,
    Forecast,
    ForecastSettings,
)
from marchland.analysis.reports.page import Page
from marchland.analysis.results import backtest as backtesting
from marchland.analysis.results.districts import district_table
from marchland.analysis.results.result import job
from marchland.analysis.results.scores import quantiles
from marchland.analysis.results.workers import progress_bar
from marchland.scenarios.data.district_tables import read_population
from marchland.scenarios.data.history import History, read_history
from marchland.scenarios.data.options import HistoryOptions
from marchland.scenarios.files import PathLike
from marchland.scenarios.geography.districts import Districts, DistrictSources
from marchland.scenarios.readers.events import EventSources
from marchland.scenarios.readers.table import Tabular
from marchland.scenarios.settings import validated
from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import Panel
from marchland.simulation.world import World

MAX_VALUES = 200_000_000
BACKTEST_DRAWS = 1000


@job(Forecast)
def forecast(
    events: EventSources,
    districts: DistrictSources | Districts,
    *,
    origin: str | None = None,
    horizon: int = 6,
    draws: int = 1000,
    backtest: bool = True,
    population: Tabular | None = None,
    population_column: str | None = None,
    thresholds: Mapping[str, int | Sequence[int]] | None = None,
    models: Mapping[str, float] | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    progress: bool = False,
    **options: Unpack[HistoryOptions],
) -> Forecast:
    """Draw futures of events and deaths by district and month.

    Parameters
    ----------
    events, districts
        Paths or data frames. Events may be single ones or counts.
    origin
        The last month to use, as ``YYYY-MM``. By default, the last that is wholly covered.
    horizon, draws, seed
        How many months ahead, how many futures, and the seed of their random numbers.
    backtest
        Whether to forecast from six earlier origins too, and score those forecasts.
    population, population_column
        A table of people by district, for figures per head, and its column if several could be.
    thresholds
        Further counts whose chance is wanted, as in ``{"deaths": [50]}``.
    models
        The weights of the models that are pooled, by name.
    out
        A folder to save the result in.
    progress
        Whether to show a progress bar.
    **options
        How to read the files: the keys of a scenario's ``[history]`` and ``[districts]``.

    Returns
    -------
    Forecast
        With the tables ``summary``, ``districts``, ``draws``, ``unplaced``, ``reasons``,
        ``rising``, ``backtest`` and ``scores``.

    Examples
    --------
    >>> result = marchland.forecast("events.csv", "districts.geojson", draws=50, backtest=False)
    >>> len(result.months), int(result.draws["draw"].nunique())
    (6, 50)
    """
    asked = {"horizon": horizon, "draws": draws, "seed": seed, "backtest": backtest}
    chosen = {"models": models or POOL, "thresholds": thresholds or {}}
    settings = validated(ForecastSettings, asked | chosen)
    quantiles(np.zeros(settings.draws), list(LEVELS.values()))  # Refuses too few at once.
    if origin is not None:
        options["until"] = origin
    history = read_history(events, districts, **options)
    panel, world, people = history.panel, history.districts.world, None
    used = {"origin": panel.future.origin, **settings.model_dump(), **options}
    if population is not None:
        after = np.datetime64(panel.future.label(1), "D")
        people = read_population(population, history.districts, population_column, before=after)
        used["population_column"] = population_column
    futures, scored = _drawn_and_scored(history, settings, progress)
    parts = dict.fromkeys(REASONS, np.zeros(len(world)))
    parts |= {name: values.sum(axis=0) for name, values in futures.explain().items()}
    reasons = district_table(world)[["district", "name", "province"]]
    return Forecast(
        months=[panel.future.label(step) for step in range(1, settings.horizon + 1)],
        settings=settings,
        reasons=reasons.assign(expected_events=sum(parts.values()), **parts),
        backtest=scored,
        history=history,
        futures=futures,
        unplaced_draws=unplaced_draws(panel, futures.draws, settings.seed, settings.models),
        growth=_growth(panel, world, futures, settings),
        population=people,
        reporter=_brief,
        record={"settings": used, "seed": settings.seed, "receipt": history.receipt.facts()},
    )


def _drawn_and_scored(
    history: History, settings: ForecastSettings, progress: bool
) -> tuple[Futures, pd.DataFrame]:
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
    return futures, scored


def _growth(
    panel: Panel, world: World, futures: Futures, settings: ForecastSettings
) -> Array | None:
    """The event process's reasons at this origin and half a year before it."""
    earlier = panel.before(max(len(panel) - QUIET_MONTHS, 0))
    if not earlier.observed.any():
        return None
    fit = partial(event_process, world=world, horizon=settings.horizon, draws=0, seed=settings.seed)
    now = futures.explain_alone.get("event_process") or fit(panel).explain
    both = now(), fit(earlier).explain()
    return np.array([[reasons[name].sum(axis=0) for name in REASONS] for reasons in both])


def _brief(result: Forecast) -> Page:
    from marchland.analysis.forecast.report import brief  # Matplotlib is slow to import.

    return brief(result)

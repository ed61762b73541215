"""The analyst's monthly job: district risk for the coming months, scored and explained."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from marchland.analysis.forecast.areas import QUANTILES
from marchland.analysis.forecast.covariates import Covariate, as_keys, read_covariates
from marchland.analysis.forecast.exposure import Exposed
from marchland.analysis.forecast.models import Futures, event_process, pooled, unplaced_draws
from marchland.analysis.forecast.previous import (
    Comparison,
    check_comparable,
    inherited,
    open_previous,
    recorded_options,
)
from marchland.analysis.forecast.report import brief, gaps
from marchland.analysis.forecast.result import QUIET_MONTHS, Forecast, ForecastSettings
from marchland.analysis.forecast.track_record import TrackRecord
from marchland.analysis.forecast.workbook import WORKBOOK
from marchland.analysis.results.backtest import origins
from marchland.analysis.results.result import job, reserve_file
from marchland.analysis.results.scores import quantiles
from marchland.analysis.results.workers import progress_bar
from marchland.scenarios.data.history import History, read_placed
from marchland.scenarios.data.options import HistoryOptions
from marchland.scenarios.data.population import PopulationSources, read_residents
from marchland.scenarios.files import PathLike
from marchland.scenarios.geography.districts import Districts, DistrictSources
from marchland.scenarios.readers.events import EventSources
from marchland.scenarios.readers.rasters import Unit
from marchland.scenarios.readers.table import one_or_more
from marchland.scenarios.settings import validated
from marchland.simulation.arrays import Arrays
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import Panel
from marchland.simulation.rules.events.covariates import PREFIX
from marchland.simulation.rules.exposure.residents import Residents
from marchland.simulation.rules.exposure.sites import Sites
from marchland.simulation.world import World

MAX_VALUES = 200_000_000
BACKTEST_DRAWS = 1000


@job(Forecast)
def forecast(
    events: EventSources,
    districts: DistrictSources | Districts | None = None,
    *,
    origin: str | None = None,
    horizon: int | None = None,
    draws: int | None = None,
    backtest: bool | None = None,
    population: PopulationSources | None = None,
    population_column: str | None = None,
    population_unit: Unit | None = None,
    radius_km: float | None = None,
    covariates: Covariate | Sequence[Covariate] | None = None,
    previous: PathLike | None = None,
    thresholds: Mapping[str, int | Sequence[int]] | None = None,
    models: Mapping[str, float] | None = None,
    whole_map: bool | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    progress: bool | Callable[[str, int, int], None] = False,
    **options: Unpack[HistoryOptions],
) -> Forecast:
    """Draw futures of events, deaths and people exposed, by district and month.

    An option that is None takes the value that it had in ``previous``, or else its default.

    Parameters
    ----------
    events, districts
        Paths or data frames. Events may be single ones or counts.
    origin
        The last month to use, as ``YYYY-MM``. By default, the last that is wholly covered.
    horizon, draws, seed
        How many months ahead (6), how many futures (1,000), and their random numbers' seed (0).
    backtest
        Whether to forecast from six earlier origins too, and score those forecasts. It does.
    population
        GeoTIFF rasters or tables by district, for people exposed and figures per head.
    population_column, population_unit
        A table's column of people, and whether a raster holds a ``"count"`` or a ``"density"``,
        where the files leave that open.
    radius_km
        How near to an event someone must live to be exposed (5).
    covariates
        Tables of drivers, fixed or dated. Each may be a dict, as in
        ``{"file": "prices.csv", "column": "price", "commodity": "Maize"}``.
    previous
        The folder of an earlier forecast, to compare with and to score.
    thresholds
        Further counts whose chance is wanted, as in ``{"deaths": [50]}``.
    models
        The weights of the models that are pooled, by name.
    whole_map
        Count provinces and countries that look unreported as peaceful. They are otherwise left out.
    out
        A folder to save the result in.
    progress
        Whether to show a progress bar, or a function to tell the label, units done and total.
    **options
        How to read the files: the keys of a scenario's ``[history]`` and ``[districts]``.

    Returns
    -------
    Forecast
        With the tables ``summary``, ``districts``, ``draws``, ``unplaced``, ``history``,
        ``reasons``, ``actors``, ``escalation``, ``rising``, ``covariates``, ``backtest`` and
        ``scores``, and given ``previous`` also ``changes``, ``scored`` and ``revisions``.

    Examples
    --------
    >>> result = marchland.forecast("events.csv", "districts.geojson", draws=50, backtest=False)
    >>> len(result.months), int(result.draws["draw"].nunique())
    (6, 50)
    """
    if covariates is not None:
        several = [covariates] if isinstance(covariates, Mapping) else one_or_more(covariates)
        covariates = list(map(as_keys, several))
    given: dict[str, Any] = {
        "districts": districts,
        "horizon": horizon,
        "draws": draws,
        "backtest": backtest,
        "population": population,
        "population_column": population_column,
        "population_unit": population_unit,
        "radius_km": radius_km,
        "covariates": covariates,
        "thresholds": thresholds,
        "models": models or None,
        "whole_map": whole_map,
        "seed": seed,
    }
    given = {key: value for key, value in given.items() if value is not None} | options
    saved = None if previous is None else open_previous(previous, out)
    given = given if saved is None else inherited(saved, given)
    if origin is not None:
        given["until"] = origin
    files: dict[str, Any] = {
        key: given.pop(key) for key in ("districts", "population", "covariates") if key in given
    }
    asked = {key: given.pop(key) for key in ForecastSettings.model_fields if key in given}
    settings = validated(ForecastSettings, asked)
    quantiles(np.zeros(settings.draws), list(QUANTILES.values()))  # Refuses too few at once.
    reserve_file(WORKBOOK)
    if callable(progress):
        progress("Reading the files", 0, 1)
    if "districts" not in files:
        raise MarchlandError("Give the boundaries with --districts, or a folder with --previous.")
    rows, mapped, reading = read_placed(events, files["districts"], **given)
    history = reading.count(*reading.reported(rows, mapped))
    if saved is not None:
        check_comparable(saved, history)
    series, notes = read_covariates(files.get("covariates", ()), history.districts, history.panel)
    panel = history.panel.with_series({PREFIX + name: values for name, values in series.items()})
    world, residents = history.districts.world, _residents(history, files, settings)
    futures, track_record = _drawn_and_tested(panel, world, residents, settings, progress)
    drawn, exposed = futures.draws["events"], None
    if residents is not None and world.centers is not None:
        exposed = Exposed(Sites.fit(panel, residents), drawn, settings.seed)
    kept = recorded_options({**files, **asked, **given})
    used = {"origin": panel.future.origin, **settings.model_dump(), **given}
    record = {"settings": used, "options": kept, "seed": settings.seed}
    record |= {"receipt": history.receipt.facts(), "closed_borders": history.districts.closed}
    if notes:
        record["covariate_notes"] = notes
    if residents is not None:
        record["population_from_table"] = residents.approximate
    result = Forecast(
        months=[panel.future.label(step) for step in range(1, settings.horizon + 1)],
        settings=settings,
        past=history,
        futures=futures,
        unplaced_draws=unplaced_draws(panel, futures.draws, settings.seed, settings.models),
        residents=residents,
        exposed=exposed,
        growth=_growth(panel, world, futures, settings),
        track_record=track_record,
        comparison=None if saved is None else Comparison.of(saved, history, drawn.mean(-1), used),
        reporter=brief,
        record=record,
    )
    result.record["gaps"] = gaps(result)  # A plan repeats them.
    return result


def _residents(
    history: History, files: Mapping[str, Any], settings: ForecastSettings
) -> Residents | None:
    if not one_or_more(files.get("population")):
        return None
    return read_residents(
        files["population"],
        history.districts,
        radius_km=settings.radius_km,
        unit=settings.population_unit,
        column=settings.population_column,
        before=np.datetime64(history.panel.future.label(1), "D"),
    )


def _drawn_and_tested(
    panel: Panel,
    world: World,
    residents: Residents | None,
    settings: ForecastSettings,
    progress: bool | Callable[[str, int, int], None],
) -> tuple[Futures, TrackRecord]:
    horizon, seed = settings.horizon, settings.seed
    if horizon * len(world) * settings.draws > MAX_VALUES:
        raise MarchlandError(
            f"{settings.draws:,} draws of {len(world):,} districts and {horizon} months are too "
            f"many to hold. Use at most {MAX_VALUES // (horizon * len(world)):,} draws."
        )
    tested = panel if settings.backtest else panel.before(0)
    tests = 1 + sum(name.startswith(PREFIX) for name in panel.series)
    with progress_bar(
        "Forecasting", 1 + tests * len(origins(tested, horizon)), progress
    ) as advance:

        def predict(past: Panel) -> Arrays:
            draws = min(settings.draws, BACKTEST_DRAWS)
            futures = pooled(past, world, horizon, draws, seed, settings.models)
            advance(1)
            return futures.draws

        # The backtest goes first, so that its draws and the forecast's are never held together.
        track_record = TrackRecord.of(tested, world, horizon, predict, residents, seed)
        futures = pooled(panel, world, horizon, settings.draws, seed, settings.models)
        advance(1)
    return futures, track_record


def _growth(
    panel: Panel, world: World, futures: Futures, settings: ForecastSettings
) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """The event process's reasons by district, at this origin and half a year before it."""
    earlier = panel.before(max(len(panel) - QUIET_MONTHS, 0))
    if not earlier.observed.any():
        return None
    fit = partial(event_process, world=world, horizon=settings.horizon, draws=0, seed=settings.seed)
    explain = futures.explain_alone.get("event_process") or fit(panel).explain
    now, before = (
        pd.DataFrame({name: values.sum(axis=0) for name, values in reasons.items()})
        for reasons in (explain(), fit(earlier).explain())
    )
    return now.align(before, fill_value=0)

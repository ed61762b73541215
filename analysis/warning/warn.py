"""From event files to weekly warnings with their reasons."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from typing import TYPE_CHECKING, Unpack

import pandas as pd
from platformdirs import user_cache_path

from marchland.analysis.results.result import job
from marchland.analysis.results.scores import draws_needed
from marchland.analysis.warning.backtest import (
    SKIP,
    TRANSFORMER,
    last_origins,
    score_origins,
    summarize,
)
from marchland.analysis.warning.outlook import BAND, Escalation, Outlook
from marchland.analysis.warning.presets import design_of
from marchland.analysis.warning.reading import read_panel, read_weekly
from marchland.analysis.warning.report import warning_page
from marchland.analysis.warning.result import Warnings
from marchland.analysis.warning.series import TooShortError, Weekly
from marchland.scenarios.data.options import HistoryOptions
from marchland.scenarios.data.receipt import listed
from marchland.scenarios.files import PathLike
from marchland.scenarios.geography.districts import Districts, DistrictSources
from marchland.scenarios.readers.events import EventSources
from marchland.scenarios.readers.table import one_or_more
from marchland.simulation.errors import MarchlandError

if TYPE_CHECKING:
    from marchland.analysis.warning.model import WarningModel

EXTRA = ("jax", "equinox", "optax")
MAX_DRAWN = 50_000_000


def model_class() -> type["WarningModel"]:
    """The model, which needs the ``warning`` extra."""
    if not all(map(find_spec, EXTRA)):
        raise MarchlandError(
            'Warnings need JAX. In marchland\'s folder, run: pip install ".[warning]"'
        )
    from marchland.analysis.warning.model import WarningModel

    return WarningModel


def keep_compiled_networks() -> None:
    """Have JAX keep what it compiles in the user's cache folder, which saves ten seconds a run.

    It holds for the whole process, so only commands call this, before JAX is imported.
    """
    folder = user_cache_path("marchland", appauthor=False) / "jax"
    with suppress(OSError):  # With nowhere to write, it compiles each time.
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


@job(Warnings)
def warn(
    events: EventSources,
    districts: DistrictSources | Districts | None = None,
    *,
    panel: bool = False,
    origin: str | None = None,
    preset: str | None = None,
    settings: Mapping[str, object] | None = None,
    model: "PathLike | WarningModel | None" = None,
    draws: int = 1000,
    rise: float = Escalation.rise,
    more_deaths: int = Escalation.deaths,
    explain: str | Sequence[str] = (),
    week: int | None = None,
    backtest: bool = True,
    seed: int = 0,
    out: PathLike | None = None,
    progress: bool = False,
    **options: Unpack[HistoryOptions],
) -> Warnings:
    """Forecast weekly deaths by country or district, rank escalation, and explain each forecast.

    Parameters
    ----------
    events, districts, **options
        As for ``read_history``, with every event type kept. Without districts, by country.
    panel
        ``events`` is one table with a row a place and week.
    origin
        The last day or month to use.
    preset, settings
        ``default`` or ``paper``, and changes to it.
    model
        A trained model or its file, to use without training.
    draws
        How many paths to draw for each place.
    rise, more_deaths
        The least growth, and the least number of further deaths, that count as escalation.
    explain, week
        The places and the week ahead that the report explains. By default, the first three in the
        ranking and all weeks together.
    backtest
        Whether to forecast from up to eight earlier origins too, and score those forecasts.
    seed
        Of the training and the draws.
    out
        A folder for the report, the tables and the model. Without it, nothing is written.
    progress
        Whether to show progress bars.

    Returns
    -------
    result : Warnings
        The ``ranking``, the ``forecast`` and its ``draws``, their ``attributions``, the
        ``backtest`` and the trained ``model``.

    Examples
    --------
    >>> quick = {"networks": 1, "rounds": 1}
    >>> result = marchland.warn("events.csv", settings=quick, backtest=False, draws=100)
    >>> list(result.forecast)
    ['country', 'week', 'low', 'median', 'high']
    """
    kind = model_class()
    escalation = Escalation(rise, more_deaths)
    if model is not None and (preset or settings):
        raise MarchlandError("A trained model has its own settings. Drop the preset and settings.")
    saved = kind.load(model) if isinstance(model, str | os.PathLike) else model
    design = design_of(preset or "default", settings) if saved is None else saved.design
    sources = one_or_more(events)
    if origin is not None:
        options["until"] = origin
    if panel and (len(sources) != 1 or districts is not None):
        raise MarchlandError("A panel is one table that names its places. Give only that file.")
    if panel:
        series, facts = read_panel(sources[0], saved.features if saved else (), **options)
    else:
        series, facts = read_weekly(sources, districts, **options)
    least, most = draws_needed(BAND["high"]), MAX_DRAWN // (len(series.places) * design.horizon)
    if not least <= draws <= most:
        raise MarchlandError(f"Ask for between {least} and {most:,} draws, not {draws:,}.")
    if week is not None and not 1 <= week <= design.horizon:
        raise MarchlandError(f"Explain a week between 1 and {design.horizon}, not {week}.")
    for place in (explain := one_or_more(explain)):  # A misspelling is told before training.
        series.violent(saved.places if saved else ()).find(place)

    trained = kind.train(series, design, seed, progress) if saved is None else saved
    ready = trained.ready(series)
    if not ready.places:
        raise MarchlandError(
            f"No {series.level} has seen a death and has its last {design.lookback} weeks "
            "observed. Fill the gap with another file, or give an --origin before it."
        )
    outlook = Outlook(ready, trained.draws(ready, draws, seed))
    reasons = trained.attribute(ready, progress)
    cautions = _left_out(series, ready, trained)
    try:
        scored = _backtest(series, trained, saved is None, backtest, escalation, seed, progress)
    except TooShortError:
        scored = score_origins(series, {TRANSFORMER: trained}, [], escalation)
    if not scored.empty and summarize(scored).set_index("model")["skill"][TRANSFORMER] <= 0:
        cautions.append("In the backtest, a naive forecast did as well. Read these with care.")
    asked = {"panel": panel, "draws": draws, "backtest": backtest, "reading": options}
    return Warnings(
        ranking=outlook.ranking(escalation),
        backtest=scored,
        seed_ranks=_seed_ranks(trained, ready, escalation, draws, seed),
        cautions=cautions,
        facts=facts,
        escalation=escalation,
        outlook=outlook,
        reasons=reasons,
        model=trained,
        reporter=partial(warning_page, explain=explain, week=week),
        record={
            "settings": {"design": design.model_dump(), "escalation": asdict(escalation), **asked},
            "seed": seed,
            "versions": {name: version(name) for name in EXTRA},
        },
    )


def _backtest(
    series: Weekly,
    model: "WarningModel",
    fresh: bool,
    wanted: bool,
    escalation: Escalation,
    seed: int,
    progress: bool,
) -> pd.DataFrame:
    """Score a saved model on the weeks since, or else a twin trained before the first origin."""
    design, models = model.design, {TRANSFORMER: model}
    # A twin that saw under half of the history would say little about the model.
    enough = max(design.weeks_needed, len(series) // 2)
    earliest = enough if fresh else series.calendar.step_of(model.last_week) + 1
    origins = last_origins(series, design, max(earliest, design.lookback)) if wanted else range(0)
    if fresh and origins:
        designs = {TRANSFORMER: design, SKIP: design.skip_alone()}
        past = series.before(origins[0])
        models = {
            name: model.train(past, each, seed, progress, f"Backtest: {name}")
            for name, each in designs.items()
        }
    return score_origins(series, models, origins, escalation, seed)


def _seed_ranks(
    model: "WarningModel", series: Weekly, escalation: Escalation, draws: int, seed: int
) -> pd.DataFrame:
    ranks = {}
    for number, network in enumerate(model.networks, 1):
        paths = replace(model, networks=(network,)).draws(series, draws, seed)
        ranking = Outlook(series, paths).ranking(escalation)
        ranks[f"seed_{number}"] = ranking.set_index(series.level)["rank"]
    return pd.DataFrame(ranks).reset_index()


def _left_out(series: Weekly, ready: Weekly, model: "WarningModel") -> list[str]:
    violent, forecast = set(series.violent(model.places).places), set(ready.places)
    reasons = {
        "No forecast, for no death is recorded there": [
            series.name(place) for place in series.places if place not in violent
        ],
        f"No forecast, for some of the last {model.design.lookback} weeks are missing there": [
            series.name(place) for place in sorted(violent - forecast)
        ],
        "Not used, for the model was not trained on it": [
            name for name in series.occurring() if name not in model.features
        ],
        "Counted as zero, for the files have no event of the type": [
            name for name in model.features if name not in series.features
        ],
    }
    return [f"{reason}: {listed(names, 20)}." for reason, names in reasons.items() if names]

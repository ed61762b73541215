"""``marchland replicate early-warning``: the experiment of Macis and colleagues (2024)."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from marchland.analysis.replications.frame import Claim, Replication, data_files
from marchland.analysis.reports.page import Page
from marchland.analysis.warning.backtest import DRAWS, TRANSFORMER, score_origins, summarize
from marchland.analysis.warning.explanations import Attributions
from marchland.analysis.warning.gradients import TOLERANCE, importances
from marchland.analysis.warning.outlook import Escalation, Outlook
from marchland.analysis.warning.presets import Design, design_of
from marchland.analysis.warning.reading import read_weekly
from marchland.analysis.warning.report import (
    NO_CAUSE,
    feature_figure,
    forecast_figure,
    lag_figure,
    model_basis,
    score_table,
    stability_section,
)
from marchland.analysis.warning.series import Weekly
from marchland.analysis.warning.warn import model_class
from marchland.scenarios.presets.fictional import country_folder
from marchland.simulation.calendar import Calendar

SEEDS = 2
SHOWN, PAPERS_EXAMPLE = 6, "Mexico"
DRIVER, LAG = "protests", 6
#: Invented data is small, and is learned with less training.
INVENTED_ROUNDS, INVENTED_BATCH = 8, 32
OTHER_DATA = (
    "The paper used ACLED's 25 sub-event types in 168 countries up to 2024. This uses UCDP's three "
    "types, so its figures can match the paper's in kind but not in detail."
)
FEATURES = ("arrests", "clashes", "looting", "protests", "riots", "shelling")


def planted_series(
    driver: str = DRIVER, lag: int = LAG, places: int = 24, weeks: int = 400, seed: int = 0
) -> Weekly:
    """Event types that are all alike, except that deaths follow one of them ``lag`` weeks later."""
    random = np.random.default_rng(seed)
    events = random.negative_binomial(1, 1 / 3, (places, lag + weeks, len(FEATURES)))
    rate = random.uniform(1, 4, (places, 1)) * (1 + events[:, :weeks, FEATURES.index(driver)])
    return Weekly(
        places=tuple(f"Invented {number:02}" for number in range(1, places + 1)),
        features=(*FEATURES, "deaths"),
        calendar=Calendar("week", "2010-01-02"),
        values=np.dstack([events[:, lag:], random.poisson(rate)]).astype(float),
    )


def strongest(reasons: Attributions) -> tuple[str, int]:
    """The feature and the lag that rank first, by median over places, for the first week ahead."""
    features, lags = (np.median(each, 0) for each in importances(reasons.values.mean(0)[:, 0]))
    return reasons.series.features[features.argmax()], int(lags.argmax()) + 1


def replicate(
    data: Path | None, *, seed: int, progress: bool, settings: Mapping[str, Any] | None = None
) -> Replication:
    """Train the paper's model, hold out the last 12 weeks, and draw its figures 2 to 4.

    ``settings`` changes the ``paper`` preset.
    """
    kind = model_class()

    def design(**changes: Any) -> Design:
        return design_of("paper", {**(settings or {}), **changes})

    def explained(series: Weekly, rounds: int) -> Attributions:
        model = kind.train(series, design(networks=1, rounds=rounds), seed, progress and rounds > 0)
        return model.attribute(model.ready(series), progress)

    if data is None:
        files = (country_folder() / "events.csv", country_folder() / "districts.geojson")
        series, facts = read_weekly(*files, province="province", level="province")
        chosen = design(networks=SEEDS, rounds=INVENTED_ROUNDS, batch=INVENTED_BATCH)
    else:
        series, facts = read_weekly(data_files(data, "world/events.csv.gz")[0])
        chosen = design(networks=SEEDS)
    origin = len(series) - chosen.horizon
    model = kind.train(series.before(origin), chosen, seed, progress)
    past = model.ready(series.before(origin))
    reasons, untrained = model.attribute(past, progress), explained(past, 0)
    scores = score_origins(series, {TRANSFORMER: model}, [origin], Escalation(), seed)
    planted = planted_series(places=12, weeks=800, seed=seed)
    found, guessed = (strongest(explained(planted, rounds)) for rounds in (INVENTED_ROUNDS, 0))

    def report(result: Replication) -> Page:
        page = result.start_page("Early warning with integrated gradients")
        page.receipt("What was read", facts)
        if data is not None:
            page.caution(OTHER_DATA)
        page.heading("Figure 2: forecasts of the last 12 weeks")
        deadliest = np.argsort(-past.deaths[:, -chosen.lookback :].sum(axis=1), kind="stable")
        places = sorted((past.places[row] for row in deadliest), key=PAPERS_EXAMPLE.__ne__)[:SHOWN]
        forecast_figure(page, Outlook(past, model.draws(past, DRAWS, seed)), places, series)
        score_table(page, scores)
        _add_importances(page, reasons, untrained)
        page.basis(model_basis(model))
        return page

    claims = [
        _features(reasons),
        _lags(reasons, untrained),
        _completeness(reasons),
        _planted(found, guessed),
        _accuracy(scores),
    ]
    return Replication(claims=claims, invented=data is None, reporter=report)


def _add_importances(page: Page, reasons: Attributions, untrained: Attributions) -> None:
    features, lags = reasons.importance()
    page.heading("Figure 3: the importance of variables")
    page.caution(NO_CAUSE)
    feature_figure(page, features)
    stability_section(page, reasons)
    page.heading("Figure 4: the importance of past weeks")
    lag_figure(page, lags)
    page.heading("The same for a network that was never trained", 3)
    lag_figure(page, untrained.importance()[1])


def _features(reasons: Attributions) -> Claim:
    features, ranks = reasons.importance()[0], reasons.stability().filter(like="seed_")
    share = (features.iloc[:, 0] == 1).mean()
    agreeing = int((ranks.iloc[0] == 1).sum())
    ours = (
        f"{features.columns[0]} ranks first in {share:.0%} of places, and overall under "
        f"{agreeing} of {ranks.shape[1]} training seeds"
    )
    holds = share > 0.5 and agreeing == ranks.shape[1]
    return Claim("Some variables matter everywhere", "Figure 3", ours, holds)


def _lags(reasons: Attributions, untrained: Attributions) -> Claim:
    def tilt(each: Attributions) -> float:
        oldest, *_, newest = np.array_split(each.importance()[1].median().to_numpy()[::-1], 4)
        return newest.mean() / oldest.mean()

    ours = (
        f"The newest quarter of the weeks is {tilt(reasons):.2f} times as important as the oldest; "
        f"{tilt(untrained):.2f} times in an untrained network"
    )
    holds = bool(tilt(reasons) > max(1, tilt(untrained)))
    return Claim("Recent weeks matter more", "Mildly, in figure 4", ours, holds)


def _completeness(reasons: Attributions) -> Claim:
    worst = reasons.shortfall()
    ours = f"Within {worst:.2%} in every place and week"
    return Claim("Attributions add up", "An axiom", ours, worst <= TOLERANCE)


def _planted(found: tuple[str, int], guessed: tuple[str, int]) -> Claim:
    ours = (
        f"{'Found' if found == (DRIVER, LAG) else 'Not found'}. Invented deaths follow {DRIVER} by "
        f"{LAG} weeks. Trained: {found[0]}, lag {found[1]}. "
        f"Untrained: {guessed[0]}, lag {guessed[1]}"
    )
    return Claim("A planted driver", None, ours)


def _accuracy(scores: pd.DataFrame) -> Claim:
    row = summarize(scores).set_index("model").loc[TRANSFORMER]
    side = "below" if row["skill"] > 0 else "above"
    ours = (
        f"CRPS {abs(row['skill']):.0%} {side} the best naive forecast's; the 90% band covers "
        f"{row['coverage']:.0%}. One window establishes little"
    )
    return Claim("Accuracy", None, ours)

"""``marchland replicate early-warning``: the experiment of Macis and colleagues (2024)."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from marchland.analysis.replications.early_warning.planted import planted_series, strongest
from marchland.analysis.replications.papers import Replication, data_files
from marchland.analysis.reports.page import Page
from marchland.analysis.warning import figures
from marchland.analysis.warning.backtest import DRAWS, TRANSFORMER, score_origins, summarize
from marchland.analysis.warning.draws import Escalation
from marchland.analysis.warning.explanations import Attributions
from marchland.analysis.warning.gradients import TOLERANCE
from marchland.analysis.warning.outlook import Outlook
from marchland.analysis.warning.presets import Design, design_of
from marchland.analysis.warning.reading import read_weekly
from marchland.analysis.warning.report import NO_CAUSE, model_basis, score_table, stability_section
from marchland.analysis.warning.series import Weekly
from marchland.analysis.warning.warn import model_class
from marchland.scenarios.presets.fictional import country_folder

SEEDS = 2
SHOWN, PAPERS_EXAMPLE = 6, "Mexico"
DRIVER, LAG = "protests", 6
#: Invented data is small, and is learned in this many rounds.
INVENTED_ROUNDS = 8
INVENTED = (
    "No --data was given, so this ran on the provinces of the fictional country. Its events are "
    "invented, and the results say nothing about the paper's."
)
OTHER_DATA = (
    "The paper used ACLED's 25 sub-event types in 168 countries up to 2024. This uses UCDP's three "
    "types, so its figures can match the paper's in kind but not in detail."
)
Row = tuple[str, str, str, str]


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

    files: tuple[Path, ...]
    if data is None:
        files = (country_folder() / "events.csv", country_folder() / "districts.geojson")
        series, facts = read_weekly(*files, province="province", level="province")
        chosen = design(networks=SEEDS, rounds=INVENTED_ROUNDS)
    else:
        files = data_files(data, "world/events.csv.gz")
        series, facts = read_weekly(files[0])
        chosen = design(networks=SEEDS)
    origin = len(series) - chosen.horizon
    model = kind.train(series.before(origin), chosen, seed, progress)
    past = model.ready(series.before(origin))
    reasons, untrained = model.attribute(past, progress), explained(past, 0)
    scores = score_origins(series, {TRANSFORMER: model}, [origin], Escalation(), seed)
    planted = planted_series(DRIVER, LAG, places=12, weeks=800, seed=seed)
    found, guessed = (strongest(explained(planted, rounds)) for rounds in (INVENTED_ROUNDS, 0))

    rows = [
        _features(reasons),
        _lags(reasons, untrained),
        _completeness(reasons),
        _planted(found, guessed),
        _accuracy(scores),
    ]
    comparison = pd.DataFrame(rows, columns=["finding", "published", "ours", "verdict"])
    if data is None:  # Invented events can reproduce nothing.
        comparison = comparison.replace({"Reproduced": "Seen", "Not reproduced": "Not seen"})
    finding = " ".join(comparison["finding"] + ": " + comparison["verdict"].str.lower() + ".")
    page = Page("Early warning with integrated gradients", finding, kind="Replication")
    page.facts("Data", facts)
    page.caution(INVENTED if data is None else OTHER_DATA)
    page.table(comparison.rename(columns=str.capitalize))

    page.heading("Figure 2: forecasts of the last 12 weeks")
    deadliest = np.argsort(-past.deaths[:, -chosen.lookback :].sum(axis=1), kind="stable")
    places = sorted((past.places[row] for row in deadliest), key=PAPERS_EXAMPLE.__ne__)[:SHOWN]
    figures.forecast_figure(page, Outlook(past, model.draws(past, DRAWS, seed)), places, series)
    score_table(page, scores)
    features, lags = reasons.importance()
    page.heading("Figure 3: the importance of variables")
    page.caution(NO_CAUSE)
    figures.feature_figure(page, features)
    stability_section(page, reasons)
    page.heading("Figure 4: the importance of past weeks")
    figures.lag_figure(page, lags)
    page.heading("The same for a network that was never trained", 3)
    figures.lag_figure(page, untrained.importance()[1])
    page.basis(model_basis(model))
    return Replication(page, comparison, files)


def _verdict(holds: bool) -> str:
    return "Reproduced" if holds else "Not reproduced"


def _features(reasons: Attributions) -> Row:
    features, ranks = reasons.importance()[0], reasons.stability().filter(like="seed_")
    share = (features.iloc[:, 0] == 1).mean()
    agreeing = int((ranks.iloc[0] == 1).sum())
    ours = (
        f"{features.columns[0]} ranks first in {share:.0%} of places, and overall under "
        f"{agreeing} of {ranks.shape[1]} training seeds"
    )
    holds = share > 0.5 and agreeing == ranks.shape[1]
    return "Some variables matter everywhere", "Figure 3", ours, _verdict(holds)


def _lags(reasons: Attributions, untrained: Attributions) -> Row:
    def tilt(each: Attributions) -> float:
        oldest, *_, newest = np.array_split(each.importance()[1].median().to_numpy()[::-1], 4)
        return newest.mean() / oldest.mean()

    ours = (
        f"The newest quarter of the weeks is {tilt(reasons):.2f} times as important as the oldest; "
        f"{tilt(untrained):.2f} times in an untrained network"
    )
    holds = tilt(reasons) > max(1, tilt(untrained))
    return "Recent weeks matter more", "Mildly, in figure 4", ours, _verdict(holds)


def _completeness(reasons: Attributions) -> Row:
    worst = reasons.shortfall()
    ours = f"Within {worst:.2%} in every place and week"
    return "Attributions add up", "An axiom", ours, _verdict(worst <= TOLERANCE)


def _planted(found: tuple[str, int], guessed: tuple[str, int]) -> Row:
    ours = "Invented deaths follow {} by {} weeks. Trained: {}, lag {}. Untrained: {}, lag {}"
    verdict = "Found" if found == (DRIVER, LAG) else "Not found"
    return "A planted driver", "Not tested", ours.format(DRIVER, LAG, *found, *guessed), verdict


def _accuracy(scores: pd.DataFrame) -> Row:
    row = summarize(scores).set_index("model").loc[TRANSFORMER]
    side = "below" if row["skill"] > 0 else "above"
    ours = (
        f"CRPS {abs(row['skill']):.0%} {side} the best naive forecast's; the 90% band covers "
        f"{row['coverage']:.0%}. One window establishes little"
    )
    return (
        "Accuracy",
        "No score",
        ours,
        "Better than naive" if row["skill"] > 0 else "Worse than naive",
    )

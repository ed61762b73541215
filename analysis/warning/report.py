"""The page of ``marchland warn``."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from marchland.analysis.reports.page import Page, spoken
from marchland.analysis.warning import figures
from marchland.analysis.warning.backtest import NAIVE, SKIP, TRANSFORMER, summarize
from marchland.analysis.warning.explanations import Attributions
from marchland.scenarios.data.receipt import counted
from marchland.simulation.rule import Basis

if TYPE_CHECKING:
    from marchland.analysis.warning.model import WarningModel
    from marchland.analysis.warning.warn import Warnings

LISTED, DRAWN, EXPLAINED = 15, 6, 3
NO_CAUSE = (
    "Attributions say what the model leans on. They do not say what causes violence, or what "
    "would follow from changing it."
)
SCORES = {
    "model": "Model",
    "crps": "CRPS",
    "skill": "Below best naive",
    "mae": "MAE",
    "coverage": "Weeks in 90% band",
    "width": "Band width",
    "total_coverage": "Totals in 90% band",
    "escalation_brier": "Escalation Brier",
}


def warning_page(result: "Warnings", explain: Sequence[str] = (), week: int | None = None) -> Page:
    """The ranking, the forecasts, their reasons and their record."""
    series = result.outlook.series
    ranked = list(result.ranking[series.level])
    page = Page("Weekly early warning", result.finding, kind="Forecast")
    page.facts("Data", result.facts)
    for caution in result.cautions:
        page.caution(caution)

    page.heading("Where escalation is most likely")
    _ranking(page, result)
    figures.forecast_figure(page, result.outlook, ranked[:DRAWN])

    page.heading("Why the model says so")
    page.caution(NO_CAUSE)
    for place in explain or ranked[:EXPLAINED]:
        explanation = result.explain(place, week)
        first, *rest = explanation.sentences()
        page.heading(explanation.place, 3)
        page.text(first)
        page.bullets(rest)
        figures.signed_figure(page, explanation)

    page.heading("What the model leans on everywhere")
    features, lags = result.reasons.importance()
    figures.feature_figure(page, features)
    figures.lag_figure(page, lags)
    stability_section(page, result.reasons)

    page.heading("How such forecasts did before")
    if result.backtest.empty:
        page.caution(
            "These forecasts are unchecked: the backtest was turned off, or there are too few "
            "weeks that the model was not trained on."
        )
    else:
        _record(page, result)
    page.basis([*model_basis(result.model), Basis("assumed", "Escalation", result.definition)])
    return page


def stability_section(page: Page, reasons: Attributions) -> None:
    """The ranking of features under each training seed, and how well the attributions add up."""
    table = reasons.stability().head(figures.TOP_FEATURES)
    if len(reasons.values) == 1:
        page.text("One network was trained. Set networks to 2 or more to compare training seeds.")
    else:
        caption = (
            "Median importance, and the rank of each feature in the pooled model and under each "
            "training seed. Trust an order only where the seeds agree."
        )
        page.table(table.rename(columns=lambda name: spoken(name).capitalize()), caption)
    page.text(
        "In every place and week, the attributions add up to the forecast less its reference "
        f"within {reasons.shortfall():.2%}."
    )


def score_table(page: Page, backtest: pd.DataFrame) -> None:
    """Each model's scores over all origins."""
    shares = {"skill": "+.1%", "coverage": ".0%", "total_coverage": ".0%"}
    page.table(
        summarize(backtest).rename(columns=SCORES),
        "CRPS and MAE are in deaths per place and week; lower is better, as for the Brier score. "
        "Bands are judged where the lookback has deaths, with ties split at random.",
        {SCORES[name]: spec for name, spec in shares.items()},
    )


def model_basis(model: "WarningModel") -> list[Basis]:
    """What a model took from the data, and what it takes for granted."""
    trained = (
        f"{counted(len(model.networks), 'network')} on {counted(len(model.places), 'place')}, with "
        f"weeks up to that of {model.last_week}. The last {model.design.validation} only decided "
        "when to stop."
    )
    return [
        Basis("observed", "Features", f"By week: {', '.join(model.features)}."),
        Basis("fitted", "Forecast", trained),
        Basis("fitted", "Totals", "Weeks are joined by the correlation of the model's errors."),
        Basis("assumed", "Reference", "A usual week has each scaled feature at the place's mean."),
        Basis("assumed", "Reporting", "The last weeks are as fully reported as earlier ones."),
    ]


def _ranking(page: Page, result: "Warnings") -> None:
    series, weeks = result.outlook.series, len(result.outlook.weeks)
    top = result.ranking.head(LISTED)
    table = pd.DataFrame(
        {
            "Rank": top["rank"],
            series.level.capitalize(): top[series.level].map(series.name),
            "Chance": top["probability"],
            f"Last {weeks} weeks": top["recent"],
            "Escalation from": top["threshold"],
            f"Next {weeks}, median": top["median"],
            "5-95%": [f"{low:,} to {high:,}" for low, high in zip(top.low, top.high, strict=True)],
        }
    )
    if len(result.model.networks) > 1:
        ranks = result.seed_ranks.set_index(series.level).loc[top[series.level]]
        table["Rank by seed"] = [", ".join(map(str, row)) for row in np.asarray(ranks)]
    caption = (
        "Counts are deaths. The last few weeks set the bar, so a lull raises the chance of "
        "escalation, and a place at war may rank low. warnings.csv lists every place."
    )
    page.table(table, caption, {"Chance": ".0%"})


def _record(page: Page, result: "Warnings") -> None:
    origins = result.backtest["origin"].unique()
    summary = summarize(result.backtest).set_index("model")
    skill, best = summary["skill"][TRANSFORMER], summary["crps"][list(NAIVE)].idxmin()
    which = "A model trained before the first" if SKIP in summary.index else "The saved model"
    page.text(
        f"There are {counted(len(origins), 'origin')}, from {origins[0]} to {origins[-1]}. {which} "
        "forecast from each, with no sight of later weeks."
    )
    side = "below" if skill > 0 else "above"
    page.text(f"Its CRPS was {abs(skill):.1%} {side} that of the best naive forecast, {best}.")
    score_table(page, result.backtest)

"""The page of ``marchland warn``, with figures 2 to 4 of Macis and colleagues (2024)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from marchland.analysis.reports.figures import DIVERGING, panels
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import GRAY, Chart, Line
from marchland.analysis.reports.wording import Format, chance, titled
from marchland.analysis.warning.backtest import NAIVE, SKIP, TRANSFORMER, summarize
from marchland.analysis.warning.explanations import Attributions, Explanation
from marchland.analysis.warning.outlook import Outlook
from marchland.analysis.warning.result import Warnings
from marchland.analysis.warning.series import Weekly
from marchland.scenarios.data.receipt import counted
from marchland.simulation.rule import Basis

if TYPE_CHECKING:
    from marchland.analysis.warning.model import WarningModel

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
SHOWN_WEEKS = 48
TOP_FEATURES = 10
BOXES: dict[str, Any] = {
    "patch_artist": True,
    "boxprops": {"facecolor": "#d5e9f6", "edgecolor": GRAY},
    "medianprops": {"color": "C0", "linewidth": 2},
    "whiskerprops": {"color": GRAY},
    "showcaps": False,
    "flierprops": {"marker": ".", "markersize": 2, "markeredgecolor": GRAY},
}


def warning_page(result: Warnings, explain: Sequence[str] = (), week: int | None = None) -> Page:
    """The ranking, the forecasts, their reasons and their record."""
    series = result.outlook.series
    ranked = list(result.ranking[series.level])
    page = Page("Weekly early warning", result.finding, kind="Forecast")
    page.receipt("What was read", result.facts)
    for caution in result.cautions:
        page.caution(caution)

    page.heading("Where escalation is most likely")
    _ranking(page, result)
    forecast_figure(page, result.outlook, ranked[:DRAWN])

    page.heading("Why the model says so")
    page.caution(NO_CAUSE)
    for place in explain or ranked[:EXPLAINED]:
        explanation = result.explain(place, week)
        first, *rest = explanation.sentences()
        page.heading(explanation.place, 3)
        page.text(first)
        page.bullets(rest)
        signed_figure(page, explanation)

    page.heading("What the model leans on everywhere")
    features, lags = result.reasons.importance()
    feature_figure(page, features)
    lag_figure(page, lags)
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
    page.files(
        {
            "warnings.csv": "every place's chance of escalation",
            "forecast.csv": "each week's forecast",
        }
    )
    return page


def stability_section(page: Page, reasons: Attributions) -> None:
    """The ranking of features under each training seed, and how well the attributions add up."""
    table = reasons.stability().head(TOP_FEATURES)
    if len(reasons.values) == 1:
        page.text("One network was trained. Set networks to 2 or more to compare training seeds.")
    else:
        caption = (
            "Median importance, and the rank of each feature in the pooled model and under each "
            "training seed. Trust an order only where the seeds agree."
        )
        page.table(table.rename(columns=titled), caption)
    page.text(
        "In every place and week, the attributions add up to the forecast less its reference "
        f"within {reasons.shortfall():.2%}."
    )


def score_table(page: Page, backtest: pd.DataFrame) -> None:
    """Each model's scores over all origins."""
    shares: dict[str, Format] = {
        "skill": lambda skill: f"{skill:+.1%}" if skill else "best naive",
        "coverage": ".0%",
        "total_coverage": ".0%",
    }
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


def _ranking(page: Page, result: Warnings) -> None:
    series, weeks = result.outlook.series, len(result.outlook.weeks)
    top = result.ranking.head(LISTED)
    table = pd.DataFrame(
        {
            series.level.capitalize(): top[series.level].map(series.name),
            "Rank": top["rank"],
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
    page.table(table, caption, {"Chance": chance}, bars=["Chance"])


def _record(page: Page, result: Warnings) -> None:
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


def forecast_figure(
    page: Page, outlook: Outlook, places: Sequence[str], observed: Weekly | None = None
) -> None:
    """Figure 2: past deaths, then the median and band. ``observed`` may run past the origin."""
    observed = observed or outlook.series
    bands = outlook.bands().groupby(observed.level)
    weeks = np.arange(len(observed))[max(len(outlook.series) - SHOWN_WEEKS, 0) :]
    ahead = np.array(outlook.weeks, dtype="datetime64[D]")
    days = np.union1d(observed.calendar.first_day(weeks), ahead)
    at, charts = np.searchsorted(days, ahead).tolist(), []
    for place in places:
        band, deaths = bands.get_group(place), observed.deaths[observed.find(place), weeks]
        lines = [
            Line("Recorded", deaths, kind="observed"),
            Line("Forecast's median", band["median"], at=at, low=band.low, high=band.high),
        ]
        title = f"{observed.name(place)}: deaths a week"
        charts.append(Chart(title, days, lines, covers=(0, 1), band_name="5-95%"))
    page.charts("Each week is dated by its first day.", *charts)


def feature_figure(page: Page, features: pd.DataFrame) -> None:
    """Figure 3: the most important features, as boxes over places."""
    top = features.iloc[:, :TOP_FEATURES].iloc[:, ::-1]
    caption = (
        "Importance of each feature, where a place's most important one is 1. Boxes span the "
        f"middle half of the {len(features):,} places."
    )
    with panels(page, caption, height=0.9 + 0.3 * top.shape[1]) as (axes,):
        axes.boxplot(top, tick_labels=top.columns, orientation="horizontal", widths=0.6, **BOXES)
        axes.set(xlabel="Importance", xlim=(0, 1.02))


def lag_figure(page: Page, lags: pd.DataFrame) -> None:
    """Figure 4: the importance of each past week, oldest first, as boxes over places."""
    caption = "Importance of each past week, where a place's most important one is 1."
    with panels(page, caption) as (axes,):
        axes.boxplot(lags, positions=lags.columns, manage_ticks=False, widths=0.7, **BOXES)
        axes.set(ylabel="Importance", ylim=(0, 1.02))
        _lag_axis(axes, lags.shape[1])


def signed_figure(page: Page, explanation: Explanation) -> None:
    """One forecast's attributions by feature and past week."""
    grid = explanation.by_lag.head(TOP_FEATURES)
    caption = f"{explanation.place}: deaths that each feature in each past week adds or takes away."
    with panels(page, caption, height=1.0 + 0.25 * len(grid)) as (axes,):
        mesh = axes.pcolormesh(grid.columns, grid.index, grid, cmap=DIVERGING, norm=CenteredNorm())
        axes.figure.colorbar(mesh, ax=axes, label="Deaths", aspect=10, pad=0.02)
        axes.invert_yaxis()
        _lag_axis(axes, grid.shape[1])


def _lag_axis(axes: Axes, lookback: int) -> None:
    ticks = [1, *range(0, lookback + 1, max(lookback // 6, 2))[1:]]
    axes.set(xlim=(lookback + 0.5, 0.5), xticks=ticks, xlabel="Weeks back (1 is the last observed)")

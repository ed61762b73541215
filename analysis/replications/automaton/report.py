"""The report of a study of the analog automaton."""

from typing import Any

import numpy as np
import pandas as pd

from marchland.analysis.replications.automaton.result import (
    ALL_ZERO,
    DRAWS,
    ENSEMBLE,
    HIT_RATES,
    NEAREST,
    ONE_STEP,
    RECURSIVE,
    WEIGHTED,
    AutomatonStudy,
    measures,
)
from marchland.analysis.reports.figures import panels
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import COLORS, GRAY, Chart, Line, Map
from marchland.analysis.reports.receipts import add_districts, add_history
from marchland.analysis.reports.wording import number, spoken, titled

MAPPED_PERIODS = 12
SHARES = {
    "exact": "Exact",
    "one_away": "One away",
    "three_away": "Three away",
    "onset_precision": "Onset precision",
    "onset_recall": "Onset recall",
}
ERRORS = {"mae": "MAE", "rmse": "RMSE", "mae_nonzero": "MAE above zero"}
MODES = {
    ONE_STEP: "one step ahead, each period from the observed one before it",
    RECURSIVE: "recursive, each period from the predicted one before it",
}


def study_page(study: AutomatonStudy) -> Page:
    """The whole report."""
    page = Page(study.scenario.settings.title, study.finding, kind="Analog automaton")
    add_study(page, study)
    page.basis(study.rule.basis())
    return page


def add_study(page: Page, study: AutomatonStudy) -> None:
    """Add every section but the basis."""
    page.districts = study.scenario.districts
    add_history(page, study.scenario)
    add_districts(page, study.scenario)
    if study.left_out:
        page.caution(
            "The study runs the analog rule alone, so it does not match on "
            f"{', '.join(study.left_out)}, which other rules simulate."
        )
    page.heading("Forecasts beside naive ones")
    _add_scores(page, study)
    _add_hit_rates(page, study)
    page.heading("Forecasts on the map")
    for outcome in study.rule.outcomes:
        page.heading(titled(outcome), 3)
        _add_maps(page, study, outcome)
    page.heading("Weights")
    _add_weights(page, study)
    if study.group is not None:
        page.heading(f"What if {study.group} were multiplied by {study.scale:g}?")
        _add_what_if(page, study)


def _add_scores(page: Page, study: AutomatonStudy) -> None:
    periods = study.forecasts["period"]
    page.text(
        f"The periods {periods.iloc[0]} to {periods.iloc[-1]} were held out. Errors (MAE and RMSE) "
        "are lower, and shares higher, for a better forecast. An onset is a count above zero that "
        "follows a zero. The trailing baselines use 12 periods."
    )
    for mode, meaning in MODES.items():
        for outcome in study.rule.outcomes:
            scores = study.scores_of(outcome, mode)
            caption = (
                f"{outcome.capitalize()}, {meaning}. Of {scores['cells'].iloc[0]:,} "
                f"district-periods, {scores['zero_share'].iloc[0]:.1%} had none."
            )
            if ENSEMBLE in scores.index:
                caption += (
                    f" The ensemble has {DRAWS} runs that draw among {NEAREST} near analogs. "
                    f"Its CRPS, which compares with the others' MAE, is "
                    f"{number(scores.loc[ENSEMBLE, 'crps'])}."
                )
            names = {
                "model": f"{outcome.capitalize()}, {mode.replace('_', ' ')}",
                **ERRORS,
                **SHARES,
            }
            table = scores.reset_index()[list(names)].rename(columns=names)
            page.table(table, caption, dict.fromkeys(SHARES.values(), ".1%"))


def _add_hit_rates(page: Page, study: AutomatonStudy) -> None:
    outcome, forecasts = study.main_outcome, study.forecasts
    rows = forecasts[(forecasts["outcome"] == outcome) & (forecasts["mode"] == ONE_STEP)]
    periods, rates = list(rows["period"].unique()), {}
    for model in (WEIGHTED, ALL_ZERO):
        scored = rows[rows["model"] == model].dropna().groupby("period")
        table = pd.DataFrame({period: _rates(cells) for period, cells in scored})
        rates[model] = 100 * table.reindex(index=list(HIT_RATES), columns=periods)
    charts = []
    for name in HIT_RATES:
        lines = [
            Line("Automaton", rates[WEIGHTED].loc[name]),
            Line("All zero", rates[ALL_ZERO].loc[name], color=GRAY),
        ]
        charts.append(Chart(f"{SHARES[name]}, %", periods, lines, covers=()))
    caption = f"Hit rates for {outcome}, one step ahead. A high rate mostly counts the zeros."
    page.charts(caption, *charts)


def _add_maps(page: Page, study: AutomatonStudy, outcome: str) -> None:
    """Totals, and then each period's forecast, as in the paper's Figure 8."""
    forecasts, unit = study.forecasts, titled(outcome)
    rows = forecasts[(forecasts["outcome"] == outcome) & (forecasts["model"] == WEIGHTED)]
    periods = list(rows["period"].unique())
    shape = (len(MODES), len(periods), -1)
    observed = rows["observed"].to_numpy().reshape(shape)[0]
    stepwise, fed_back = rows["predicted"].to_numpy().reshape(shape)
    totals = {"Observed": observed, "One step ahead": stepwise, "Recursive": fed_back}
    maps = [Map(title, values.sum(axis=0), unit=unit) for title, values in totals.items()]
    page.maps(f"{unit} over the held-out periods.", *maps, alike=True)
    maps = [Map(*each, unit=unit, named=()) for each in zip(periods, stepwise, strict=True)]
    rest = " Earlier ones are in forecasts.parquet." * (len(maps) > MAPPED_PERIODS)
    caption = f"{unit} predicted for each period, from the observed one before it.{rest}"
    page.maps(caption, *maps[-MAPPED_PERIODS:], alike=True)


def _rates(cells: pd.DataFrame) -> dict[str, float]:
    observed = cells["observed"].to_numpy()
    return measures(cells["predicted"].to_numpy(), observed, observed)


def _add_weights(page: Page, study: AutomatonStudy) -> None:
    memory = study.rule.learned
    rows: list[dict[str, Any]] = []
    for outcome, weights in memory.weights.items():
        rows.append({"Predicting": outcome, **{spoken(k): w for k, w in weights.items()}})
        if (search := memory.searches.get(outcome)) is not None:
            errors = search.errors
            rows[-1] |= {"Best MAE": errors.min(), "Worst MAE": errors.max()}
            rows[-1]["Within 5%"] = f"{np.sum(errors <= 1.05 * errors.min()):,} of {len(errors):,}"
    page.table(
        pd.DataFrame(rows),
        "A neighbor's weight is the district's own over a divisor. Searched weights were scored "
        "on periods before the held-out ones. Where many settings come within 5% of the best, the "
        "choice says little about what drives violence.",
    )


def _add_what_if(page: Page, study: AutomatonStudy) -> None:
    outcomes = study.rule.outcomes
    page.caution(
        f"This is no estimate of what {study.group} does. Scaling a column changes which past "
        "months are matched, so predictions move even if the column has nothing to do with "
        "violence. The placebo shows by how much: it gives each district another's history."
    )
    page.text(
        f"Among the held-out district-periods that lead to a forecast, {study.scaled_cells:,} had "
        f"any {study.group} to scale. A column that never varied in the library is ignored."
    )
    page.bullets(study.placebo_finding(outcome) for outcome in outcomes)
    caption = "Change in the recursive forecast's total, by district. Blue is fewer."
    maps = (Map(titled(n), study.what_if[n], unit="Change", scale="change") for n in outcomes)
    page.maps(caption, *maps)
    caption = f"Districts that go down and up with the real {study.group} and with shuffled ones."
    with panels(page, caption, len(outcomes), columns=2) as row:
        for axes, outcome in zip(row, outcomes, strict=True):
            rows = study.placebos[study.placebos["outcome"] == outcome]
            axes.scatter(rows["down"][1:], rows["up"][1:], color=GRAY, alpha=0.6, label="shuffled")
            axes.scatter(rows["down"][:1], rows["up"][:1], color=COLORS[1], s=70, label="real")
            axes.set(title=outcome, xlabel="Districts down", ylabel="Districts up")
            axes.locator_params(integer=True)
        row[0].legend()

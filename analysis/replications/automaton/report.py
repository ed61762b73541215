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
from marchland.analysis.reports.figures import COLORS, GRAY, panels
from marchland.analysis.reports.maps import DistrictMap
from marchland.analysis.reports.page import Page, number, spoken
from marchland.analysis.reports.receipts import add_districts, add_history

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
    add_study(page, study, level=2)
    page.basis(study.rule.basis())
    return page


def add_study(page: Page, study: AutomatonStudy, level: int) -> None:
    """Add every section but the basis, with headings of one level."""
    districts = DistrictMap(study.scenario.setup.world, study.scenario.districts.shapes)
    add_history(page, study.scenario)
    add_districts(page, study.scenario)
    page.heading("Forecasts beside naive ones", level)
    _add_scores(page, study)
    _add_forecasts(page, study, districts)
    page.heading("Weights", level)
    _add_weights(page, study)
    if study.group is not None:
        page.heading(f"What if {study.group} were multiplied by {study.scale:g}?", level)
        _add_what_if(page, study, districts)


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


def _add_forecasts(page: Page, study: AutomatonStudy, districts: DistrictMap) -> None:
    outcome, forecasts = study.main_outcome, study.forecasts
    rows = forecasts[(forecasts["outcome"] == outcome) & (forecasts["mode"] == ONE_STEP)]
    caption = f"Hit rates for {outcome}, one step ahead. A high rate mostly counts the zeros."
    with panels(page, caption, len(HIT_RATES), height=2.6) as row:
        for model, color in ((WEIGHTED, COLORS[0]), (ALL_ZERO, GRAY)):
            periods = rows[rows["model"] == model].dropna().groupby("period")
            rates = pd.DataFrame({period: _rates(cells) for period, cells in periods}).T
            for axes, name in zip(row, HIT_RATES, strict=True):
                days = pd.to_datetime(rates.index)
                axes.plot(days, 100 * rates[name], color=color, marker=".", label=model)
                axes.set_title(f"{SHARES[name]} (%)")
        row[0].legend()
    chosen = forecasts[(forecasts["outcome"] == outcome) & (forecasts["model"] == WEIGHTED)]
    shape = (len(MODES), -1, len(districts.world))
    totals = {"Observed": chosen["observed"].to_numpy().reshape(shape)[0].sum(axis=0)}
    predicted = chosen["predicted"].to_numpy().reshape(shape).sum(axis=1)
    totals |= dict(zip(("One step ahead", "Recursive"), predicted, strict=True))
    limit = float(np.nan_to_num(list(totals.values())).max())
    with panels(page, f"{outcome.capitalize()} over the held-out periods.", 3) as row:
        for axes, (title, values) in zip(row, totals.items(), strict=True):
            districts.draw(axes, values, title, skewed=True, limit=limit)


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


def _add_what_if(page: Page, study: AutomatonStudy, districts: DistrictMap) -> None:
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
    with panels(page, caption, len(outcomes), columns=2, height=3.6) as row:
        for axes, outcome in zip(row, outcomes, strict=True):
            districts.draw(axes, study.what_if[outcome].to_numpy(), outcome, diverging=True)
    caption = f"Districts that go down and up with the real {study.group} and with shuffled ones."
    with panels(page, caption, len(outcomes), columns=2) as row:
        for axes, outcome in zip(row, outcomes, strict=True):
            rows = study.placebos[study.placebos["outcome"] == outcome]
            axes.scatter(rows["down"][1:], rows["up"][1:], color=GRAY, alpha=0.6, label="shuffled")
            axes.scatter(rows["down"][:1], rows["up"][:1], color=COLORS[1], s=70, label="real")
            axes.set(title=outcome, xlabel="Districts down", ylabel="Districts up")
            axes.locator_params(integer=True)
        row[0].legend()

"""The pair regression's part of a report."""

import numpy as np
import pandas as pd

from marchland.analysis.groups.design import FORMS
from marchland.analysis.groups.regression import MAX_R_HAT, MIN_EFFECTIVE_DRAWS, Regression, curves
from marchland.analysis.reports.figures import COLORS, panels
from marchland.analysis.reports.page import Page


def add_regression(page: Page, pairs: pd.DataFrame, regression: Regression) -> None:
    """The paper's table 1 and figures 5 and 6, with the chains' diagnostics."""
    page.heading("Distance and conflict between pairs")
    page.text(
        f"{len(pairs):,} directed pair-years of {pairs['sender'].nunique()} actors, "
        f"{pairs['conflict'].sum():,.0f} of them with conflict. The probit allows for how often "
        "each actor fights and for whom it tends to fight. Distance is between locations projected "
        "from earlier years."
    )
    page.caution(
        "These are associations. Actors that fought before are projected close together because "
        "they fought, so the coefficient is not the effect of moving them apart."
    )
    if regression.notes:
        page.bullets(regression.notes)
    rows = regression.coefficients
    terms = sorted(rows["term"].unique(), key=lambda term: term == "rho")
    cells = [f"{each.estimate:.3g} ({each.se:.2g})" for each in rows.itertuples()]
    table = rows.assign(cell=cells).pivot(index="term", columns="form", values="cell")
    page.table(
        table.loc[terms, list(regression.traces)].reset_index(),
        "Coefficients and standard errors, pooled over bootstraps by Rubin's rules. Rho is the "
        "correlation between a pair's two directions.",
    )
    _by_distance(page, regression.by_distance)
    if len(regression.scores):
        _scores(page, regression)
    _diagnostics(page, regression)


def _by_distance(page: Page, table: pd.DataFrame) -> None:
    caption = (
        "The chance of conflict in a year by projected distance, with its 95% interval, for "
        "average covariates and average actors."
    )
    forms = [form for form, (model, _) in FORMS.items() if model == 1]
    with panels(page, caption, len(forms)) as grid:
        for axes, form in zip(grid, forms, strict=True):
            rows = table[table["form"] == form]
            axes.fill_between("distance_km", "low", "high", data=rows, alpha=0.15, linewidth=0)
            axes.plot("distance_km", "chance", data=rows)
            axes.set(title=form.capitalize(), xlabel="km", ylim=(0, None))


def _scores(page: Page, regression: Regression) -> None:
    page.heading("Predicting held-out pair-years", 3)
    conflict = regression.held_out["conflict"].to_numpy()
    page.table(
        regression.scores.set_axis(["Form", "ROC area", "Precision-recall area"], axis=1),
        "Random cells are held out, so later years inform earlier ones: this is not a forecast. "
        f"Guessing would score 0.5 and {conflict.mean():.3f}.",
        {"ROC area": ".3f", "Precision-recall area": ".3f"},
    )
    with panels(page, "ROC and precision-recall curves.", 2, height=3.6) as (left, right):
        for form in regression.scores["form"]:
            false, recall, precision = curves(conflict, regression.held_out[form].to_numpy())
            left.plot(false, recall, label=form, linewidth=1)
            right.plot(recall, precision, linewidth=1)
        left.set(xlabel="False-positive rate", ylabel="Recall")
        right.set(xlabel="Recall", ylabel="Precision", ylim=(0, 1.02))
        left.legend(loc="lower right")


def _diagnostics(page: Page, regression: Regression) -> None:
    page.heading("Did the chains settle?", 3)
    rows = regression.coefficients
    worst = rows.groupby("form", sort=False).agg({"ess": "min", "r_hat": "max", "geweke": "max"})
    if worst["ess"].min() < MIN_EFFECTIVE_DRAWS or worst["r_hat"].max() > MAX_R_HAT:
        page.caution("Some chains have not settled, so their estimates are rough. Raise --sweeps.")
    worst["term"] = rows.sort_values("ess").groupby("form")["term"].first()
    names = ["Form", "Effective draws", "R-hat", "Geweke |z|", "Slowest term"]
    page.table(
        worst.reset_index().set_axis(names, axis=1),
        "Each form's worst term. Effective draws are summed over its chains; the others are "
        f"medians. R-hat should be under {MAX_R_HAT} and Geweke's |z| under 2.",
        {"R-hat": ".3f", "Geweke |z|": ".2f"},
    )
    caption = "The distance coefficient along the first chain of each form."
    with panels(page, caption, len(FORMS), columns=2, height=1.7) as grid:
        for axes, form in zip(grid, FORMS, strict=True):
            trace = regression.traces[form][-2]
            shown = np.arange(0, len(trace), max(len(trace) // 2000, 1))
            axes.plot(shown, trace[shown], color=COLORS[0], linewidth=0.4)
            axes.set_title(form.capitalize(), x=0.1)

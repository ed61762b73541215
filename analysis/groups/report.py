"""The report of ``marchland groups``."""

import numpy as np
import pandas as pd

from marchland.analysis.groups import figures
from marchland.analysis.groups.expanding_window import MODELS
from marchland.analysis.groups.regression import (
    FORMS,
    MAX_R_HAT,
    MIN_EFFECTIVE_DRAWS,
    Regression,
    curves,
)
from marchland.analysis.groups.study import GroupStudy
from marchland.analysis.reports.disclosure import UNNAMED, unnamed_note
from marchland.analysis.reports.figures import panels
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import COLORS
from marchland.analysis.reports.wording import titled
from marchland.simulation.rule import Basis
from marchland.simulation.rules.armed_groups.tracks import DORMANT_MONTHS

LISTED_ACTORS = 20
LISTED_PAIRS = 10
COLUMNS = {
    "group": "Actor",
    "district_name": "District",
    "latitude": "Latitude",
    "longitude": "Longitude",
    "uncertainty_km": "Bootstrap spread, km",
    "past_events": "Events",
    "last_event": "Last event",
}


def report(study: GroupStudy, track: str | None = None) -> Page:
    """The whole report."""
    page = Page("Projected actor locations", study.finding, kind="Armed groups")
    page.receipt("The events", study.receipt.facts())
    add_study(page, study, track)
    return page


def add_study(page: Page, study: GroupStudy, track: str | None = None) -> None:
    """Add the findings, the paper's figures and the basis to a page."""
    page.districts = figures.ground(study)
    latest = study.locations.query("latest").sort_values(
        "past_events", ascending=False, kind="stable"
    )
    _add_latest(page, study, latest[latest["active"]])
    _add_fit(page, study)
    _add_year_ahead(page, study)
    named = latest[latest["nameable"]]
    busiest = [*named.query("kind == 'group'")["group"], *named["group"], None][0]
    if actor := track or busiest:
        page.heading("One actor's track")
        label = actor if actor in set(named["group"]) else f"The chosen actor ({UNNAMED})"
        figures.track(page, study, actor, label)
    if study.pairs is not None and study.regression is not None:
        _add_regression(page, study.pairs, study.regression)
    else:
        page.heading("Distance and conflict between pairs")
        page.text("Not run. Add --regression, or --pairs with a table of pair-years.")
    page.basis(_basis(study))


def _add_latest(page: Page, study: GroupStudy, active: pd.DataFrame) -> None:
    page.heading(f"Locations on {active['date'].iloc[0]}")
    page.caution(
        "A location is the center of an actor's recent fighting, not its base or the place of its "
        "next attack. An actor on two fronts is projected between them."
    )
    if unnamed := unnamed_note((~active["nameable"]).sum()):
        page.text(
            f"{unnamed} The CSV files of marchland groups name every actor, so do not forward them."
        )
    active = active[active["nameable"]]
    if active.empty:
        return
    figures.latest_map(page, active, LISTED_ACTORS)
    table = active.head(LISTED_ACTORS).filter(list(COLUMNS)).rename(columns=COLUMNS)
    table["Last event"] = table["Last event"].str.replace("-", "\N{NON-BREAKING HYPHEN}")
    page.table(
        table,
        f"The busiest of the {len(active):,} named actors with an event in the last "
        f"{DORMANT_MONTHS} months. The bootstrap spread is how far resampling moves a location; "
        "events lie farther.",
        {"Latitude": ".2f", "Longitude": ".2f", "Bootstrap spread, km": ",.0f"},
    )
    named = study.distances[["group", "other"]].isin(set(active["group"])).all(axis=1)
    if named.any():
        nearest = (
            study.distances[named].head(LISTED_PAIRS).set_axis(["Actor", "Other", "km"], axis=1)
        )
        page.table(nearest, "The nearest pairs of those actors.", {"km": ",.0f"})


def _add_fit(page: Page, study: GroupStudy) -> None:
    page.heading("The fit")
    summary, four = study.summary(), study.fits[1]
    names = {"alpha": "Alpha", "alpha_se": "Its bootstrap SE"}
    if four.identified:
        names |= {"beta": "Beta", "gamma": "Gamma", "eta": "Eta"}
    names |= {"opponent_share": "Opponents' share", "mean_km": "Mean km", "events": "Events"}
    table = pd.DataFrame([summary[model] for model in MODELS]).filter(list(names))
    table.insert(0, "Model", [figures.METHODS[model] for model in MODELS])
    page.table(
        table.rename(columns=names),
        "Each event is predicted from all earlier days. The higher alpha is, the faster an "
        "actor's old events lose weight.",
        {"Alpha": ".4f", "Mean km": ",.3f", "Opponents' share": ".1%"},
    )
    if not four.identified and not four.assumed:
        page.text("Opponents' locations get no weight, so beta, gamma and eta are not identified.")


def _add_year_ahead(page: Page, study: GroupStudy) -> None:
    page.heading("A year ahead")
    if study.predictions.empty:
        page.text("No actor has events in two calendar years, so this cannot be tested.")
        return
    means = study.predictions[list(figures.METHODS)].agg(["mean", "median"]).T
    page.table(
        means.rename(figures.METHODS)
        .reset_index()
        .set_axis(["Method", "Mean km", "Median km"], axis=1),
        f"Errors over {len(study.predictions):,} events, each predicted with the events and "
        "parameters of earlier years only. The last three methods fit nothing.",
    )
    figures.errors_by_year(page, study)
    figures.error_maps(page, study)
    figures.parameters_by_year(page, study)


def _basis(study: GroupStudy) -> list[Basis]:
    assumed = study.fits[0].assumed
    basis = [
        Basis("observed", "Events", "Dates, places and actors as the source reports them."),
        Basis(
            "assumed" if assumed else "fitted",
            "Locations",
            "Recency-weighted means of an actor's events and its opponents' (Kim, Liu and "
            "Desmarais, 2023). Where under ten events can be predicted, alpha is the paper's 0.9.",
        ),
        Basis(
            "assumed",
            "Actors",
            "Each name is one actor in one place. Catch-alls such as Civilians are not actors.",
        ),
    ]
    if study.regression is not None:
        basis += [
            Basis(
                "fitted", "Pair regression", "A probit with actor effects and two latent factors."
            ),
            Basis(
                "assumed",
                "Direction and priors",
                "In pair-years built from events, the sender is the actor named first, which in "
                "UCDP is a convention and not the attacker. The priors are weak, and our own.",
            ),
        ]
    return basis


def _add_regression(page: Page, pairs: pd.DataFrame, regression: Regression) -> None:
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
        page.bullets(titled(note) for note in regression.notes)
    rows = regression.coefficients
    terms = sorted(rows["term"].unique(), key=lambda term: term == "rho")
    cells = [f"{each.estimate:.3g} ({each.se:.2g})" for each in rows.itertuples()]
    table = rows.assign(cell=cells).pivot(index="term", columns="form", values="cell")
    page.table(
        table.loc[terms, list(regression.traces)]
        .rename(index=_term, columns=titled)
        .reset_index(names="Term"),
        "Coefficients and standard errors, pooled over bootstraps by Rubin's rules. Rho is the "
        "correlation between a pair's two directions.",
    )
    _by_distance(page, regression.by_distance)
    if len(regression.scores):
        _scores(page, regression)
    _diagnostics(page, regression)


def _term(name: str) -> str:
    units = {"_m": ", meters", "_100km": ", 100 km"}
    suffix = next((each for each in units if name.endswith(each)), "")
    return titled(name.removesuffix(suffix)) + units.get(suffix, "")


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
        regression.scores.assign(form=regression.scores["form"].map(titled)).set_axis(
            ["Form", "ROC area", "Precision-recall area"], axis=1
        ),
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
        page.caution(
            "Some chains have not settled, so their estimates are rough. "
            "The option --sweeps of marchland groups runs longer ones."
        )
    worst["term"] = rows.sort_values("ess").groupby("form")["term"].first().map(_term)
    names = ["Form", "Effective draws", "R-hat", "Geweke |z|", "Slowest term"]
    page.table(
        worst.rename(titled).reset_index().set_axis(names, axis=1),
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

"""The report of ``marchland groups``."""

import pandas as pd

from marchland.analysis.groups import figures
from marchland.analysis.groups.expanding_window import MODELS
from marchland.analysis.groups.regression_report import add_regression
from marchland.analysis.groups.study import GroupStudy
from marchland.analysis.reports.disclosure import UNNAMED, unnamed_note
from marchland.analysis.reports.page import Page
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
    page.facts("The events", study.receipt.facts())
    add_study(page, study, track)
    return page


def add_study(page: Page, study: GroupStudy, track: str | None) -> None:
    """Add the findings, the paper's figures and the basis to a page."""
    ground = figures.Backdrop(study)
    latest = study.locations.query("latest").sort_values(
        "past_events", ascending=False, kind="stable"
    )
    _add_latest(page, study, latest[latest["active"]], ground)
    _add_fit(page, study)
    page.heading("A year ahead")
    if len(study.predictions):
        means = study.predictions[list(figures.METHODS)].agg(["mean", "median"]).T
        page.table(
            means.rename(figures.METHODS)
            .reset_index()
            .set_axis(["Method", "Mean km", "Median km"], axis=1),
            f"Errors over {len(study.predictions):,} events, each predicted with the events and "
            "parameters of earlier years only. The last three methods fit nothing.",
        )
        figures.errors_by_year(page, study)
        figures.error_maps(page, study, ground)
        figures.parameters_by_year(page, study)
    else:
        page.text("No actor has events in two calendar years, so this cannot be tested.")
    named = latest[latest["nameable"]]
    for actor in [
        *filter(None, [track]),
        *named.query("kind == 'group'")["group"],
        *named["group"],
    ][:1]:
        page.heading("One actor's track")
        label = actor if actor in set(named["group"]) else f"The chosen actor ({UNNAMED})"
        figures.track(page, study, actor, label, ground)
    if study.regression is not None:
        add_regression(page, study.pairs, study.regression)
    else:
        page.heading("Distance and conflict between pairs")
        page.text("Not run. Add --regression, or --pairs with a table of pair-years.")
    page.basis(_basis(study))


def _add_latest(
    page: Page, study: GroupStudy, active: pd.DataFrame, ground: figures.Backdrop
) -> None:
    page.heading(f"Locations on {active['date'].iloc[0]}")
    page.caution(
        "A location is the center of an actor's recent fighting, not its base or the place of its "
        "next attack. An actor on two fronts is projected between them."
    )
    if unnamed := unnamed_note((~active["nameable"]).sum()):
        page.text(f"{unnamed} The CSV files name every actor, so do not forward them.")
    active = active[active["nameable"]]
    if active.empty:
        return
    figures.latest_map(page, active, LISTED_ACTORS, ground)
    table = active.head(LISTED_ACTORS).filter(list(COLUMNS)).rename(columns=COLUMNS)
    table["Last event"] = table["Last event"].str.replace("-", "\N{NON-BREAKING HYPHEN}")
    table.insert(0, "No.", range(1, len(table) + 1))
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

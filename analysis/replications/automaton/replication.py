"""``marchland replicate automaton``: the paper's method on open data, since its own is not."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from marchland.analysis.replications.automaton import report
from marchland.analysis.replications.automaton.result import (
    ALL_ZERO,
    STANDARDIZED,
    WEIGHTED,
    AutomatonStudy,
)
from marchland.analysis.replications.automaton.study import study_automaton
from marchland.analysis.replications.frame import Claim, Replication, data_files, with_rule
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.wording import number
from marchland.scenarios.presets.fictional import COUNTRY, country_folder
from marchland.scenarios.scenario import Scenario
from marchland.simulation.rule import Basis

HOLDOUT = 12
#: The files of each country, and its six years: the paper's, and the last of the war in Uganda.
COUNTRIES = {
    "Afghanistan": ("aid.csv", "population.csv", 2005),
    "Uganda": ("aid.csv.gz", None, 2000),
}


def replicate(data: Path | None, *, seed: int, progress: bool) -> Replication:
    """Run the paper's experiment for each country in ``data``, or for the fictional one."""
    if data is None:
        scenarios = [_scenario(COUNTRY, country_folder(), "events.csv", "aid.csv")]
    else:
        scenarios = [_real(data, country, *rest) for country, rest in COUNTRIES.items()]
    studies = {
        scenario.settings.title: study_automaton(scenario, seed=seed, progress=progress)
        for scenario in scenarios
    }
    verdicts = (f"in {country} it {study.verdict()}" for country, study in studies.items())
    return Replication(
        claims=[
            claim._replace(finding=f"{country}: {claim.finding}") if data else claim
            for country, study in studies.items()
            for claim in _claims(study)
        ],
        invented=data is None,
        remark="The paper's data are not available, so the automaton was tried on others. "
        f"Predicting next month's deaths, {', and '.join(verdicts)}.",
        reporter=partial(_report, studies),
        pages={_file(name): study.report for name, study in studies.items() if len(studies) > 1},
    )


def on_scenario(scenario: Scenario, *, progress: bool) -> Replication:
    """Run the paper's experiment on a user's scenario."""
    series = scenario.history.panel.series if scenario.history else {}
    default = {
        "type": "analog",
        "outcomes": [name for name, counts in series.items() if np.isfinite(counts).any()],
        "columns": {name: name for name in scenario.tables},
    }
    scenario, told = with_rule(
        scenario.with_settings({"run.steps": 1, "interventions": {}}), default
    )
    periods = len(scenario.history.panel) if scenario.history else 0
    holdout = min(HOLDOUT, max(periods // 3, 1))
    study = study_automaton(scenario, holdout=holdout, seed=scenario.setup.seed, progress=progress)
    return Replication(
        claims=_claims(study),
        study=study,
        remark=f"{study.finding} {told}",
        reporter=partial(_report, {scenario.settings.title: study}),
    )


def _file(country: str) -> str:
    return f"{country.lower()}.html"


def _report(studies: dict[str, AutomatonStudy], result: Replication) -> Page:
    page = result.start_page("The analog cellular automaton")
    page.text(
        "The paper predicts the killed, wounded and hijacked of 400 Afghan districts in 2010 from "
        "WITS incidents and USAID projects. That panel is not available, so its figures cannot be "
        "reproduced, and only its claims can be tried on other data. UCDP counts other events, and "
        "no wounded or hijacked. The paper gives no naive forecast: always predicting zero would "
        "have matched its error on the killed if 3,600 people died in its test year."
    )
    for country, study in studies.items():
        if result.pages:  # A page maps one country.
            page.heading(country)
            page.text(f"{study.finding} Its scores, maps and data are in {_file(country)}.")
            page.files({_file(country): f"the study of {country}"})
        else:
            report.add_study(page, study)
    page.basis(
        Basis(item.status, item.subject + f" ({country})" * bool(result.pages), item.detail)
        for country, study in studies.items()
        for item in study.rule.basis()
    )
    return page


def _real(data: Path, country: str, aid: str, population: str | None, year: int) -> Scenario:
    names = ("districts.geojson", "events.csv.gz", aid, population)
    data_files(data, *(f"{country.lower()}/{name}" for name in names if name))
    years = {"since": f"{year}-01", "until": f"{year + 5}-12"}
    return _scenario(country, data / country.lower(), "events.csv.gz", aid, population, **years)


def _scenario(
    title: str,
    folder: Path,
    events: str,
    aid: str,
    population: str | None = "population.csv",
    **years: str,
) -> Scenario:
    files = {"aid": aid, "population": population}
    tables = {name: {"file": file} for name, file in files.items() if file}
    document = {
        "title": title,
        "districts": {"file": "districts.geojson"},
        "history": {"files": [events], **years},
        "tables": tables,
        "run": {"steps": 1},
        "rules": {"violence": {"type": "analog", "columns": {name: name for name in tables}}},
    }
    return Scenario(document, folder)


def _claims(study: AutomatonStudy) -> list[Claim]:
    scores = study.scores_of(study.main_outcome)
    of = "killed" if study.main_outcome == "deaths" else f"killed (ours: {study.main_outcome})"
    ours, plain, zero = (scores.T[model] for model in (WEIGHTED, STANDARDIZED, ALL_ZERO))

    def errors(row: pd.Series) -> str:
        return f"{number(row['mae'])} / {number(row['rmse'])}"

    def hits(row: pd.Series) -> str:
        return " / ".join(f"{100 * row[name]:.2f}" for name in ("exact", "one_away", "three_away"))

    return [
        Claim(f"standardized MAE / RMSE, {of}", "0.92 / 3.81", errors(plain)),
        Claim(f"weighted MAE / RMSE, {of}", "0.75 / 3.07", errors(ours)),
        Claim(
            "weights lower the MAE",
            "by 18%",
            f"{number(plain['mae'])} to {number(ours['mae'])}",
            bool(ours["mae"] < plain["mae"]),
        ),
        Claim("exact / one / three away (%)", "83.29 / 88.90 / 93.90", hits(ours)),
        Claim(
            "the same for all zero (%)",
            None,
            f"{hits(zero)}: all zero {'wins' if zero['exact'] > ours['exact'] else 'loses'}",
        ),
        Claim(
            "all-zero MAE / RMSE",
            None,
            f"{errors(zero)}: all zero {'wins' if zero['mae'] < ours['mae'] else 'loses'} on MAE",
        ),
        *(_aid_claims(study) if study.group else ()),
    ]


def _aid_claims(study: AutomatonStudy) -> list[Claim]:
    placebos = study.placebos[study.placebos["outcome"] == study.main_outcome]
    real, shuffled = placebos.iloc[0], placebos.iloc[1:]
    lead = placebos["down"] - placebos["up"]
    as_large = int((lead.iloc[1:] >= lead.iloc[0]).sum())
    beyond_chance = (1 + as_large) / len(placebos) <= 0.05
    return [
        Claim(
            "doubled aid, districts down / up",
            "155 / 57",
            f"{real['down']} / {real['up']}",
            bool(real["down"] > real["up"]),
        ),
        Claim(
            "the same with shuffled aid (median)",
            None,
            f"{shuffled['down'].median():g} / {shuffled['up'].median():g}. Real aid "
            f"{'stands' if beyond_chance else 'does not stand'} out: {as_large} of "
            f"{len(shuffled)} shuffles lean as far toward down",
        ),
    ]

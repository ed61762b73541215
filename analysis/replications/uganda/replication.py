"""``marchland replicate uganda``: Bull and Slavitt's (2014) model on their own events."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from marchland.analysis.replications.frame import Claim, Replication, data_files, rule_of, with_rule
from marchland.analysis.replications.uganda.report import (
    add_futures,
    add_space,
    add_study,
    add_time,
    study_page,
)
from marchland.analysis.replications.uganda.result import (
    LOG,
    RAW,
    THINNING,
    SamplerCheck,
    SpaceTimeStudy,
    model_table,
)
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.receipts import add_districts, add_history
from marchland.analysis.results.result import Rules, job
from marchland.scenarios.files import PathLike
from marchland.scenarios.presets.fictional import country_folder
from marchland.scenarios.readers.events import read_events
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError
from marchland.simulation.recording import record_run
from marchland.simulation.rule import Basis
from marchland.simulation.rules.national_events.counts import CountModel, fit_counts
from marchland.simulation.rules.national_events.density import fit_density
from marchland.simulation.rules.national_events.rule import NationalEvents

TITLE = "Space-time events in Uganda"
FILES = (
    "replication/uganda_events.csv.gz",
    "uganda/events.csv.gz",
    "uganda/districts.geojson",
    "uganda/water.geojson",
)
#: From the authors' notebook.
COEFFICIENTS = "2.3284, 0.0137, 0.0085, 0.0021, -0.0014, 0.0051"
DEVIANCE = "1448.4"
NOTEBOOK = "raw lags, empty months left out"
FUTURES, FUTURES_FROM = 200, "2004-12"
DEPARTURES = (
    "The paper gives no kernel length, and its authors' code samples a Gaussian kernel, so ours is "
    "another density. A narrower one mixes more slowly. Their Gelman-Rubin factor is always 1, "
    "through an integer division, and their Geweke score divides by standard deviations in place "
    "of standard errors; ours are the textbook forms. Their monthly series leaves out the months "
    "with no event."
)


def replicate(data: Path | None, *, seed: int, progress: bool) -> Replication:
    """Refit the paper's model to its events, or else run its analysis on the invented country."""
    if data is not None:
        return _on_the_papers_events(data_files(data, *FILES), seed)
    study = _study(country_folder(), seed, {"files": ["events.csv"]}, {})
    claims, report = _claims(study.fits[RAW], study.models, study.check), partial(_report, study)
    return Replication(claims=claims, invented=True, remark=study.finding, reporter=report)


def on_scenario(scenario: Scenario, *, progress: bool) -> Replication:
    """Run the paper's analysis on a user's scenario."""
    deaths = scenario.history is not None and scenario.history.receipt.deaths is not None
    scenario, told = with_rule(scenario, {"type": "national_events", "deaths": deaths})
    study = study_space_time(scenario)
    claims, report = _claims(study.fits[RAW], study.models, study.check), partial(_report, study)
    return Replication(
        claims=claims, study=study, remark=f"{study.finding} {told}", reporter=report
    )


def _report(study: SpaceTimeStudy, result: Replication) -> Page:
    page = result.start_page(TITLE if result.invented else "Space-time events", DEPARTURES)
    add_study(page, study)
    page.basis(study.rule.basis())
    return page


def _on_the_papers_events(files: tuple[Path, ...], seed: int) -> Replication:
    # The authors' events come from ACLED, whose terms bar forecasting, so futures rest on UCDP.
    history = {"files": [files[1].name], "until": FUTURES_FROM}
    study = _study(files[1].parent, seed, history, {"water": files[3].name})
    events = read_events(files[0])
    # As in the notebook, every event counts: on a lake, abroad or in the unfinished last month.
    days = events.frame["date"].to_numpy()
    calendar = Calendar("month", str(days.min().astype("datetime64[M]")))
    counts = np.bincount(calendar.steps_of(days), events.frame["events"])
    fits = {
        NOTEBOOK: fit_counts(counts[counts > 0], form="raw"),
        RAW: fit_counts(counts, form="raw"),
        LOG: fit_counts(counts, form="log"),
    }
    models = model_table(fits, seed)
    density = fit_density(events.frame[["latitude", "longitude"]].dropna(), land=study.rule.land)
    check = SamplerCheck.of(density, seed)

    def report(result: Replication) -> Page:
        page = result.start_page(TITLE, DEPARTURES)
        credit = {"Credit": "ACLED, acleddata.com"}
        page.receipt("The paper's events", events.receipt.facts() | credit)
        page.districts = study.scenario.districts
        add_time(page, calendar, counts, fits, models)
        add_space(page, check)
        add_futures(page, study)
        page.text(
            f"These futures are fitted to UCDP's events up to {FUTURES_FROM}. The paper's events "
            "come from ACLED, and serve here only to check its results."
        )
        add_history(page, study.scenario)
        add_districts(page, study.scenario)
        page.basis(Basis(b.status, f"{b.subject} (futures)", b.detail) for b in study.rule.basis())
        return page

    return Replication(claims=_claims(fits[NOTEBOOK], models, check), reporter=report)


def _study(folder: Path, seed: int, history: dict[str, Any], rule: dict) -> SpaceTimeStudy:
    document = {
        "districts": {"file": "districts.geojson"},
        "history": history,
        "run": {"seed": seed},
        "rules": {"violence": {"type": "national_events", **rule}},
    }
    return study_space_time(Scenario(document, folder))


def _claims(model: CountModel, models: pd.DataFrame, check: SamplerCheck) -> list[Claim]:
    def same(finding: str, published: str, ours: str) -> Claim:
        return Claim(finding, published, ours, ours == published)

    def below(finding: str, column: str, limit: float, remedy: str = "") -> Claim:
        worst = check.table[column].abs().max()
        holds = bool(worst < limit)
        return Claim(finding, f"below {limit:g}", f"{worst:.3f}{'' if holds else remedy}", holds)

    raw, log = models.set_index("model")["diverging"][[RAW, LOG]]
    exploding = f"{raw:.0%} of runs from the peak explode with raw lags; with log lags {log:.0%}"
    thinning = f"; it takes a thinning of {check.thinning_needed}"
    return [
        same("Coefficients", COEFFICIENTS, ", ".join(f"{b:.4f}" for b in model.coefficients)),
        same("Deviance", DEVIANCE, f"{model.deviance:.1f}"),
        below(f"Autocorrelation at a thinning of {THINNING}", "autocorrelation", 0.1, thinning),
        below("Gelman-Rubin factor", "gelman_rubin", 1.1),
        below("Size of the pooled Geweke score", "geweke", 2),
        Claim("Stable simulation", "assumed", exploding, not raw),
    ]


@job(SpaceTimeStudy)
def study_space_time(
    scenario: PathLike | Scenario,
    *,
    rules: Rules = (),
    settings: Mapping[str, object] | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
) -> SpaceTimeStudy:
    """Fit the count in both forms, check the slice sampler, and simulate the scenario's future.

    Parameters
    ----------
    scenario
        A scenario or its file, with a ``national_events`` rule and districts that are polygons.
    rules
        Python files whose rules, agents and couplings the scenario may name.
    settings
        Changes to the scenario, by dotted key.
    seed
        Replaces the scenario's.
    out
        A folder for the report, the tables and ``run.json``. Without it, nothing is written.

    Returns
    -------
    SpaceTimeStudy
        The count ``models``, the ``sampler``'s diagnostics, its ``places``, the ``futures`` and
        their ``located_events``.

    Examples
    --------
    >>> document = {
    ...     "districts": {"file": "districts.geojson"},
    ...     "history": {"files": ["events.csv"], "since": "2024-01"},
    ...     "rules": {"violence": {"type": "national_events", "lags": 1}},
    ... }
    >>> study = marchland.study_space_time(marchland.Scenario(document))
    >>> list(study.models["model"])
    ['raw lags', 'log lags']
    """
    scenario = load_scenario(scenario, settings, seed)
    rule, seed = rule_of(scenario, NationalEvents, "national_events"), scenario.setup.seed
    density = rule.learned.density
    if scenario.history is None or density is None or rule.learned.counts.peaceful:
        raise MarchlandError("This study needs past events, and districts that are polygons.")
    national = scenario.history.panel.series["events"].sum(axis=1)
    fits = {RAW: fit_counts(national, rule.lags, "raw"), LOG: fit_counts(national, rule.lags)}
    run = record_run(scenario.engine(replicates=FUTURES), scenario.settings.run.steps, ["events"])
    return SpaceTimeStudy(
        models=model_table(fits, seed),
        futures=run.values["events"][1:],
        history=scenario.history,
        fits=fits,
        check=SamplerCheck.of(density, seed),
        rule=rule,
        scenario=scenario,
        reporter=study_page,
        record={"settings": scenario.resolved(), "seed": seed},
    )

"""``marchland replicate uganda``: Bull and Slavitt's (2014) model on their own events."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from marchland.analysis.replications.papers import Replication, data_files
from marchland.analysis.replications.uganda import report
from marchland.analysis.replications.uganda.checks import THINNING, SamplerCheck, model_table
from marchland.analysis.replications.uganda.study import LOG, RAW, SpaceTimeStudy, study_space_time
from marchland.analysis.reports.maps import DistrictMap
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.receipts import add_districts, add_history
from marchland.scenarios.presets.fictional import country_folder
from marchland.scenarios.readers.events import read_events
from marchland.scenarios.scenario import Scenario
from marchland.simulation.calendar import Calendar
from marchland.simulation.rule import Basis
from marchland.simulation.rules.national_events.counts import CountModel, fit_counts
from marchland.simulation.rules.national_events.density import fit_density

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
FUTURES_FROM = "2004-12"
INVENTED = (
    "No --data was given, so this ran on the fictional country. Its events are invented, and the "
    "coefficients say nothing about the paper's."
)
Row = tuple[str, str, str, str]


def replicate(data: Path | None, *, seed: int, progress: bool) -> Replication:
    """Refit the paper's model to its events, or else run its analysis on the fictional country."""
    if data is None:
        study = _study(country_folder(), seed, {"files": ["events.csv"]}, {})
        comparison = _compare(study.fits[RAW], study.models, study.check, real=False)
        page = Page(TITLE, f"On the fictional country: {report.finding(study)}", kind="Replication")
        page.caution(INVENTED)
        _add_comparison(page, comparison)
        report.add_study(page, study)
        page.basis(study.rule.basis())
        return Replication(page, comparison, study.scenario.files)
    return _on_the_papers_events(data_files(data, *FILES), seed)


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
    comparison = _compare(fits[NOTEBOOK], models, check, real=True)
    missed = comparison[comparison["verdict"].str.startswith("Not")]["finding"]
    finding = f"Of {len(comparison)} findings, {len(comparison) - len(missed)} are reproduced."
    if len(missed):
        finding += f" These are not: {'; '.join(each[0].lower() + each[1:] for each in missed)}."
    page = Page(TITLE, finding, kind="Replication")
    page.facts("The paper's events", events.receipt.facts() | {"Credit": "ACLED, acleddata.com"})
    _add_comparison(page, comparison)
    districts = DistrictMap(study.scenario.setup.world, study.scenario.districts.shapes)
    report.add_time(page, calendar, counts, fits, models)
    report.add_space(page, districts, density, check)
    report.add_futures(page, study, districts)
    page.text(
        f"These futures are fitted to UCDP's events up to {FUTURES_FROM}. The paper's events come "
        "from ACLED, and serve here only to check its results."
    )
    add_history(page, study.scenario)
    add_districts(page, study.scenario)
    page.basis(Basis(b.status, f"{b.subject} (futures)", b.detail) for b in study.rule.basis())
    return Replication(page, comparison, files)


def _study(folder: Path, seed: int, history: dict[str, Any], rule: dict) -> SpaceTimeStudy:
    document = {
        "districts": {"file": "districts.geojson"},
        "history": history,
        "run": {"seed": seed},
        "rules": {"violence": {"type": "national_events", **rule}},
    }
    return study_space_time(Scenario(document, folder))


def _add_comparison(page: Page, comparison: pd.DataFrame) -> None:
    page.heading("Published and ours")
    page.table(comparison.rename(columns=str.capitalize))
    page.text(
        "The paper gives no kernel length, and its authors' code samples a Gaussian kernel, so "
        "ours is another density. A narrower one mixes more slowly. Their Gelman-Rubin factor is "
        "always 1, through an integer division, and their Geweke score divides by standard "
        "deviations in place of standard errors; ours are the textbook forms. Their monthly series "
        "leaves out the months with no event."
    )


def _compare(
    model: CountModel, models: pd.DataFrame, check: SamplerCheck, *, real: bool
) -> pd.DataFrame:
    def same(finding: str, published: str, ours: str) -> Row:
        verdict = "Reproduced" if ours == published else "Not reproduced"
        return finding, published, ours, verdict if real else "Not comparable: invented data"

    def below(finding: str, column: str, limit: float, remedy: str = "") -> Row:
        worst = check.table()[column].abs().max()
        verdict = "Reproduced" if worst < limit else f"Not reproduced{remedy}"
        return finding, f"below {limit:g}", f"{worst:.3f}", verdict

    diverging = models.set_index("model")["diverging"]
    rows = [
        same("Coefficients", COEFFICIENTS, ", ".join(f"{b:.4f}" for b in model.coefficients)),
        same("Deviance", DEVIANCE, f"{model.deviance:.1f}"),
        below(
            f"Autocorrelation at a thinning of {THINNING}",
            "autocorrelation",
            0.1,
            f": it takes a thinning of {check.thinning_needed}",
        ),
        below("Gelman-Rubin factor", "gelman_rubin", 1.1),
        below("Size of the pooled Geweke score", "geweke", 2),
        (
            "Stable simulation",
            "assumed",
            f"{diverging[RAW]:.0%} of runs from the peak explode; log lags {diverging[LOG]:.0%}",
            "Not reproduced with raw lags" if diverging[RAW] else "Reproduced",
        ),
    ]
    return pd.DataFrame(rows, columns=["finding", "published", "ours", "verdict"])

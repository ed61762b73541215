"""The paper's analysis of any scenario that has a ``national_events`` rule."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from marchland.analysis.replications.subjects import rule_of
from marchland.analysis.replications.uganda.checks import AXES, SamplerCheck, model_table
from marchland.analysis.results.records import results_folder, run_record
from marchland.scenarios.files import PathLike, write_csv
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.recording import record_run
from marchland.simulation.rules.national_events.counts import CountModel, fit_counts
from marchland.simulation.rules.national_events.rule import NationalEvents

if TYPE_CHECKING:
    from marchland.analysis.reports.page import Page

RAW, LOG = "raw lags", "log lags"
FUTURES = 200


@dataclass(frozen=True, kw_only=True, eq=False)
class SpaceTimeStudy:
    """A fitted ``national_events`` rule, checked.

    Attributes
    ----------
    models
        The count model in both forms: coefficients, deviance, dispersion, and the share of runs
        that diverge.
    sampler
        The slice sampler's diagnostics.
    places
        Its samples, with ``chain``, ``latitude`` and ``longitude``.
    futures
        Simulated events, shape (step, district, replicate). ``run`` stores them for ``plan``.
    """

    models: pd.DataFrame
    sampler: pd.DataFrame
    places: pd.DataFrame
    futures: Array = field(repr=False)
    fits: Mapping[str, CountModel] = field(repr=False)
    check: SamplerCheck = field(repr=False)
    rule: NationalEvents = field(repr=False)
    scenario: Scenario = field(repr=False)

    def report(self) -> "Page":
        """The page of ``report.html``."""
        from marchland.analysis.replications.uganda.report import study_page

        return study_page(self)


def study_space_time(
    scenario: PathLike | Scenario,
    *,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
) -> SpaceTimeStudy:
    """Fit the count in both forms, check the slice sampler, and simulate the scenario's future.

    ``out`` is a folder for ``report.html``, the tables and ``run.json``. Without it, nothing is
    written.
    """
    scenario = load_scenario(scenario, settings, seed)
    rule, seed = rule_of(scenario, NationalEvents, "national_events"), scenario.setup.seed
    density = rule.learned.density
    if density is None or rule.learned.counts.peaceful:
        raise MarchlandError("This study needs past events, and districts that are polygons.")
    assert scenario.history is not None
    national = scenario.history.panel.series["events"].sum(axis=1)
    fits = {RAW: fit_counts(national, rule.lags, "raw"), LOG: fit_counts(national, rule.lags)}
    check = SamplerCheck.of(density, seed)
    chains = {n: pd.DataFrame(chain, columns=AXES) for n, chain in enumerate(check.chains)}
    run = record_run(scenario.engine(replicates=FUTURES), scenario.settings.run.steps, ["events"])
    study = SpaceTimeStudy(
        models=model_table(fits, seed),
        sampler=check.table(),
        places=pd.concat(chains, names=["chain"]).reset_index(0).reset_index(drop=True),
        futures=run.values["events"][1:],
        fits=fits,
        check=check,
        rule=rule,
        scenario=scenario,
    )
    if out is not None:
        inputs = (*scenario.own_file, *scenario.files)
        record = run_record("study_space_time", scenario.resolved(), inputs, seed)
        with results_folder(out, record) as folder:
            for name in ("models", "sampler", "places"):
                write_csv(getattr(study, name), folder / f"{name}.csv")
            study.report().write(folder / "report.html")
    return study

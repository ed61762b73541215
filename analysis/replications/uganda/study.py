"""The paper's analysis of any scenario that has a ``national_events`` rule."""

from collections.abc import Mapping

from marchland.analysis.replications.frame import rule_of
from marchland.analysis.replications.uganda.report import study_page
from marchland.analysis.replications.uganda.result import (
    LOG,
    RAW,
    SamplerCheck,
    SpaceTimeStudy,
    model_table,
)
from marchland.analysis.results.result import job
from marchland.scenarios.files import PathLike
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.errors import MarchlandError
from marchland.simulation.recording import record_run
from marchland.simulation.rules.national_events.counts import fit_counts
from marchland.simulation.rules.national_events.rule import NationalEvents

FUTURES = 200


@job(SpaceTimeStudy)
def study_space_time(
    scenario: PathLike | Scenario,
    *,
    settings: Mapping[str, object] | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
) -> SpaceTimeStudy:
    """Fit the count in both forms, check the slice sampler, and simulate the scenario's future.

    Parameters
    ----------
    scenario
        A scenario or its file, with a ``national_events`` rule and districts that are polygons.
    settings
        Changes to it, by dotted key.
    seed
        Replaces the scenario's.
    out
        A folder for the report, the tables and ``run.json``. Without it, nothing is written.

    Returns
    -------
    SpaceTimeStudy
        The count ``models``, the ``sampler``'s diagnostics, its ``places`` and the ``futures``.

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

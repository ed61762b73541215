"""The job ``calibrate``: a scenario's keys, fitted to its history or to a table."""

import hashlib
import logging
import re
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from marchland.analysis.calibration.fitting import SMALLEST_JOB, Fitting
from marchland.analysis.calibration.observations import from_history, from_table
from marchland.analysis.calibration.result import POSTERIOR, SCENARIO, Calibration, calibration_of
from marchland.analysis.calibration.simulator import Simulator
from marchland.analysis.reports.page import Page
from marchland.analysis.results.records import SIMULATIONS
from marchland.analysis.results.result import Rules, job, reserve_file
from marchland.analysis.results.workers import progress_bar
from marchland.analysis.sweeps.rounds import in_rounds
from marchland.analysis.sweeps.store import open_store
from marchland.scenarios.document import Document
from marchland.scenarios.draws import slot_of
from marchland.scenarios.expert_ranges import with_expert_ranges
from marchland.scenarios.files import PathLike
from marchland.scenarios.readers.table import Tabular
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.scenarios.settings import located, validated
from marchland.scenarios.sweep import CalibrateSettings, Prior
from marchland.simulation.errors import MarchlandError

SIMULATIONS_BY_DEFAULT, SIMULATIONS_A_KEY = 3000, 300
SLOW_SECONDS = 0.5


@job(Calibration)
def calibrate(
    scenario: PathLike | Document | Scenario,
    *,
    rules: Rules = (),
    keys: Mapping[str, Mapping[str, object]] | None = None,
    observed: Tabular | None = None,
    simulations: int | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    out: PathLike | None = None,
    restart: bool = False,
    progress: bool = False,
) -> Calibration:
    """Fit numeric keys of a scenario to its history or to a table, without a likelihood.

    Parameters
    ----------
    scenario
        A scenario, its file, or that file's contents as nested dicts.
    rules
        Python files whose rules, agents and couplings the scenario may name.
    keys
        Dotted keys with their priors, as ``{"range": [low, high]}``, in place of those under
        ``[calibrate]``.
    observed, simulations
        In place of those keys of ``[calibrate]``. ``observed`` may be a data frame.
    settings
        Dotted keys to change first.
    seed
        In place of the scenario's ``run.seed``.
    workers, cluster
        Local processes, or the address of a Dask scheduler. Results depend on neither.
    out
        A folder for the results and the calibrated ``scenario.toml``. Runs are stored there as
        they finish, and the same call later resumes.
    restart
        Discard the runs stored in ``out``.
    progress
        Show a progress bar.

    Returns
    -------
    Calibration
        The ``finding``, the ``posterior``, each key's interval in ``keys``, and simulated beside
        observed values in ``fit``.

    Examples
    --------
    >>> keys, short = {"rules.violence.rate": {"range": [0.2, 3]}}, {"calibrate.periods": 2}
    >>> result = marchland.calibrate("scenario.toml", keys=keys, simulations=300, settings=short)
    >>> list(result.posterior)
    ['rules.violence.rate']
    """
    loaded = load_scenario(scenario, settings, seed)
    asked = _settings(loaded, keys, simulations, own_table=observed is not None)
    priors = {key: _checked(loaded, key, prior) for key, prior in asked.vary.items()}
    for name in (SCENARIO, POSTERIOR):
        reserve_file(name)
    # Draws that a key has from an earlier calibration would take the place of its new values.
    model = loaded
    if medians := {key: each.middle for key, each in loaded.drawn.items() if key in priors}:
        model = loaded.with_settings(medians)
    if (table := asked.observed if observed is None else observed) is None:
        model, observations = from_history(model, asked.outcomes, asked.periods)
    else:
        observations = from_table(model, asked.outcomes, table)
    simulator = Simulator(model, priors, observations)
    total = asked.simulations or max(SIMULATIONS_BY_DEFAULT, SIMULATIONS_A_KEY * len(asked.vary))
    data = observations.values.tobytes() + repr((observations.fields, observations.steps)).encode()
    question = {
        "the keys of [calibrate]": repr((asked.vary, total)),
        "the observations": hashlib.sha256(data).hexdigest(),
    }
    running: dict[str, Any] = {"workers": workers, "cluster": cluster, "restart": restart}
    jobs = total // max(simulator.lanes, SMALLEST_JOB)
    with (
        open_store(out, SIMULATIONS) as store,
        in_rounds(
            simulator.prepare, store, model, model.files, question, jobs=jobs, **running
        ) as rounds,
        progress_bar("Calibrating", total, progress) as advance,
        threadpool_limits(1),  # Sums over several threads would round differently.
    ):
        inferred = Fitting(simulator, rounds, advance).run(total)
    return calibration_of(loaded, simulator, inferred, _report)


def _report(result: Calibration) -> Page:
    from marchland.analysis.calibration.report import calibration_page  # It imports Matplotlib.

    return calibration_page(result)


def _settings(
    scenario: Scenario, keys: Mapping | None, simulations: int | None, *, own_table: bool
) -> CalibrateSettings:
    section = dict(scenario.settings.calibrate)
    if keys is not None:
        own = CalibrateSettings.model_fields.keys() & section.keys()
        section = {name: section[name] for name in own} | {"vary": keys}
    if simulations is not None:
        section["simulations"] = simulations
    if own_table:
        section.pop("observed", None)
    return validated(
        CalibrateSettings,
        with_expert_ranges(section, scenario, "calibrate"),
        "calibrate",
        scenario.folder,
    )


def _checked(scenario: Scenario, key: str, prior: Prior) -> Prior:
    """The prior, if the key takes values all over it. A key of whole numbers gets only those."""
    probes, begun = np.array([0.00013, 0.4987, 0.99987]), time.process_time()
    try:
        for value in prior.at(probes):
            with located(f"calibrate: With {key} = {value:g}", separator=": "):
                scenario.with_settings({key: value})
    except MarchlandError as error:
        whole = re.search("valid integer|whole number", str(error))
        if not whole or prior.integer or prior.normal or any(end % 1 for end in prior.range or ()):
            raise
        return _checked(scenario, key, prior.model_copy(update={"integer": True}))
    seconds = (time.process_time() - begun) / len(probes)
    if seconds > SLOW_SECONDS and not slot_of(scenario, key, prior.at(probes)):
        logging.getLogger(__name__).warning(
            f"The scenario is loaded or fitted anew for each of some hundreds of values of {key}, "
            f"which takes {seconds:.1f} s each time. More workers would shorten the wait."
        )
    return prior

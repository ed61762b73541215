"""The five replications, behind one function."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

from marchland.analysis.replications import PAPERS
from marchland.analysis.replications.frame import Replication
from marchland.analysis.results.result import Rules, job
from marchland.scenarios.files import PathLike
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.errors import MarchlandError, unknown


@job(Replication)
def replicate(
    paper: str,
    *,
    data: PathLike | None = None,
    scenario: PathLike | Scenario | None = None,
    rules: Rules = (),
    settings: Mapping[str, object] | None = None,
    out: PathLike | None = None,
    seed: int | None = None,
    progress: bool = False,
) -> Replication:
    """Rerun one paper's experiment, and set its findings beside ours.

    Parameters
    ----------
    paper
        ``"cognitive-maps"``, ``"automaton"``, ``"actor-locations"``, ``"uganda"`` or
        ``"early-warning"``.
    data
        A folder with the files that the paper's page in the manual lists. By default invented
        data stand in, and nothing can be compared.
    scenario
        For ``"automaton"`` and ``"uganda"``, a scenario to run the paper's study on instead. The
        result then has that study's tables too.
    rules, settings
        Python files whose rules the scenario may name, and dotted keys to change in it.
    out
        A folder for ``comparison.csv``, ``report.html`` and ``run.json``.
    seed
        Seed of the random streams: by default 0, or the scenario's.
    progress
        Show progress bars.

    Returns
    -------
    Replication
        Its ``comparison`` has a row for each finding. The ``verdict`` is ``reproduced``,
        ``not reproduced``, ``not comparable`` or ``not in the paper``.

    Examples
    --------
    >>> list(marchland.replicate("uganda").comparison.columns)
    ['finding', 'published', 'ours', 'verdict']
    """
    if paper not in PAPERS:
        raise unknown("paper", paper, PAPERS)
    study = import_module(f"marchland.analysis.replications.{paper.replace('-', '_')}.replication")
    if scenario is None:
        if rules or settings:
            raise MarchlandError("--rules and --set go with --scenario. Add that, or remove them.")
        seed, resolved = seed or 0, {}
        result = study.replicate(None if data is None else Path(data), seed=seed, progress=progress)
    elif data is not None or not hasattr(study, "on_scenario"):
        raise MarchlandError("--scenario is for automaton and uganda, in place of --data.")
    else:
        result = study.on_scenario(load_scenario(scenario, settings, seed), progress=progress)
        seed, resolved = result.study.record["seed"], result.study.record["settings"]
    result.record.update(settings={"paper": paper, **resolved}, seed=seed)
    return result

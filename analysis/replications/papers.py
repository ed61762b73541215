"""The five replications, behind one function."""

from importlib import import_module
from pathlib import Path

from marchland.analysis.replications import PAPERS
from marchland.analysis.replications.frame import Replication
from marchland.analysis.results.result import job
from marchland.scenarios.files import PathLike
from marchland.simulation.errors import unknown


@job(Replication)
def replicate(
    paper: str,
    *,
    data: PathLike | None = None,
    out: PathLike | None = None,
    seed: int = 0,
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
    out
        A folder for ``comparison.csv``, ``report.html`` and ``run.json``.
    seed
        Seed of the random streams.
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
    result = study.replicate(None if data is None else Path(data), seed=seed, progress=progress)
    result.record.update(settings={"paper": paper}, seed=seed)
    return result

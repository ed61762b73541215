"""The five replications, behind one function."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from marchland.scenarios.files import PathLike, write_csv
from marchland.simulation.errors import MarchlandError, unknown

if TYPE_CHECKING:
    import pandas as pd

    from marchland.analysis.reports.page import Page

PAPERS = ("cognitive-maps", "automaton", "actor-locations", "uganda", "early-warning")


@dataclass(frozen=True)
class Replication:
    """A paper's experiment, rerun.

    Attributes
    ----------
    comparison
        One row a finding, with the columns ``finding``, ``published``, ``ours`` and ``verdict``.
    inputs
        The files that were read.
    """

    page: "Page"
    comparison: "pd.DataFrame"
    inputs: tuple[Path, ...] = ()


def data_files(data: Path, *names: str) -> tuple[Path, ...]:
    """The files that a replication needs, inside the user's ``--data`` folder."""
    missing = [name for name in names if not (data / name).exists()]
    if missing:
        raise MarchlandError(
            f"{data} lacks {', '.join(missing)}. The paper's page under docs/ says where each is "
            "published. Leave out --data to use the fictional country."
        )
    return tuple(data / name for name in names)


def replicate(
    paper: str,
    *,
    data: PathLike | None = None,
    out: PathLike | None = None,
    seed: int = 0,
    progress: bool = False,
) -> Replication:
    """Rerun one paper's experiment, on the files in ``data`` or else on invented ones."""
    from marchland.analysis.results.records import results_folder, run_record

    if paper not in PAPERS:
        raise unknown("paper", paper, PAPERS)
    study = import_module(f"marchland.analysis.replications.{paper.replace('-', '_')}.replication")
    result = study.replicate(None if data is None else Path(data), seed=seed, progress=progress)
    if out is not None:
        record = run_record("replicate", {"paper": paper}, result.inputs, seed)
        with results_folder(out, record) as folder:
            result.page.write(folder / "report.html")
            write_csv(result.comparison, folder / "comparison.csv")
    return result

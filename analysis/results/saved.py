"""Any job's folder of results, read back."""

import html
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from marchland.analysis.reports.page import Page
from marchland.analysis.results.districts import read_geojson
from marchland.analysis.results.records import REPORT, ResultsFolder, read_record
from marchland.analysis.results.result import TEXT, TEXT_OR_MISSING, Result
from marchland.scenarios.files import FORMULA_STARTS, PathLike, file_hash
from marchland.simulation.errors import MarchlandError

#: Format 1 lists neither tables nor types. A table has its file's name, but for these.
FIRST_NAMES = {
    ("forecast", "forecast.csv"): "summary",
    ("forecast", "forecast.geojson"): "districts",
    ("warn", "warnings.csv"): "ranking",
}
FIRST_TEXTS = ("district", "name", "province", "country", "arm", "site", "actor", "concept")
SHOWN_ROWS = 20


@dataclass(frozen=True, kw_only=True, eq=False)
class SavedResult(Result):
    """Results in a folder. Each table is read on first use, under the name that the job gave it.

    Attributes
    ----------
    tables
        The file of each table, and the types of its columns.
    """

    folder: Path
    finding: str
    tables: dict[str, dict[str, Any]] = field(repr=False)

    def __getattr__(self, name: str) -> pd.DataFrame:
        tables = vars(self).get("tables", {})
        if name not in tables:
            raise AttributeError(f"These results have no {name!r}. They have: {', '.join(tables)}.")
        path = self._file(tables[name]["file"])
        if path.suffix == ".parquet":
            table = pd.read_parquet(path)
        elif path.suffix == ".geojson":
            table = read_geojson(path)
        else:
            usual = dict.fromkeys(FIRST_TEXTS, TEXT_OR_MISSING)
            table = _read_csv(path, tables[name].get("columns", usual))
        return vars(self).setdefault(name, table)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.tables})

    def _file(self, name: str) -> Path:
        """One of the files, if it is still the one that the record describes."""
        path = self.folder / Path(name).name
        if not path.exists() or file_hash(path) != self.record["outputs"].get(name):
            raise MarchlandError(
                f"{path} has been edited, replaced or removed since these results were written. "
                "Open the folder again, or rerun its command."
            )
        return path

    def _save(self, claimed: ResultsFolder) -> None:
        for name in self.record["outputs"]:
            if name != REPORT or (self.folder / name).exists():
                shutil.copyfile(self._file(name), claimed.scratch / Path(name).name)
        claimed.commit(self.record)


class _SavedPage(Page):
    def __init__(self, result: SavedResult) -> None:
        super().__init__(result.folder.name, result.finding)
        self._html = result._file(REPORT).read_text(encoding="utf-8")

    def html(self) -> str:
        return self._html


def open_results(folder: PathLike) -> SavedResult:
    """Read back the folder that any job wrote, in this release or an earlier one.

    Parameters
    ----------
    folder
        What was given as ``out``, or to ``save``.

    Returns
    -------
    SavedResult
        It has the job's ``finding``, tables, ``report()`` and ``save(folder)``, and the contents
        of ``run.json`` as ``record``. A file that has changed since it was written is refused.

    Examples
    --------
    >>> _ = marchland.run("scenario.toml", settings={"run.replicates": 2}, out="first")
    >>> list(marchland.open_results("first").effects.columns[:3])
    ['arm', 'area', 'outcome']
    """
    path, record = Path(folder).resolve(), read_record(folder)
    record.setdefault("outputs", {})
    tables = record.get("tables") or {
        FIRST_NAMES.get((record["command"], name), Path(name).stem): {"file": name}
        for name in record["outputs"]
        if name.endswith((".csv", ".parquet", ".geojson"))
    }
    finding = record.get("finding") or _finding_of_page(path, record["command"])
    return SavedResult(folder=path, finding=finding, tables=tables, record=record, reporter=_page)


def _finding_of_page(folder: Path, command: str) -> str:
    """Format 1 states its finding only in the report."""
    page = (folder / REPORT).read_text(encoding="utf-8") if (folder / REPORT).exists() else ""
    if found := re.search(r'<p class="finding">(.*?)</p>', page, re.DOTALL):
        return html.unescape(found[1])
    return f"These are the results of {command!r}. Their finding was in {REPORT}, which is gone."


def _page(result: SavedResult) -> Page:
    if (result.folder / REPORT).exists():
        return _SavedPage(result)
    page = Page(result.folder.name, result.finding, kind="Saved results")
    for name, entry in result.tables.items():
        if entry["file"].endswith(".csv") and len(table := getattr(result, name)):
            page.heading(entry["file"])
            shown = table.head(SHOWN_ROWS)
            page.table(shown, f"Rows shown: {len(shown)} of {len(table):,}.")
    return page


def _read_csv(path: Path, kinds: Mapping[str, str]) -> pd.DataFrame:
    """A table of results as it was before ``write_csv``, given its columns' types."""
    if not path.read_bytes().strip():
        return pd.DataFrame()
    header = pd.read_csv(path, nrows=0).columns
    types = {name: kinds.get(_unguarded(name), "") for name in header}
    dates = [name for name, kind in types.items() if kind.startswith("datetime")]
    texts = [name for name, kind in types.items() if kind in (TEXT, TEXT_OR_MISSING)]
    table = pd.read_csv(
        path,
        dtype={n: str if n in texts else k for n, k in types.items() if k and n not in dates},
        parse_dates=dates,
        keep_default_na=False,
        na_values={name: [""] for name, kind in types.items() if kind != TEXT},
    )
    for name in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        table[name] = table[name].map(_unguarded).astype(table[name].dtype)
    return table.astype({name: types[name] for name in dates}).rename(columns=_unguarded)


def _unguarded(cell: Any) -> Any:
    guarded = isinstance(cell, str) and cell[:1] == "'" and cell.startswith(FORMULA_STARTS, 1)
    return cell[1:] if guarded else cell

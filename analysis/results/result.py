"""What every job returns, and the one way in which it is recorded and saved."""

import hashlib
import html
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, ParamSpec, TypeVar

import cloudpickle
import pandas as pd

from marchland.analysis.reports.page import Page
from marchland.analysis.results.calls import UNRECORDED, encoded
from marchland.analysis.results.fingerprint import own_code
from marchland.analysis.results.locating import remember_inputs
from marchland.analysis.results.parquet import StoredTable, write_parquet
from marchland.analysis.results.records import RECORD, REPORT, ResultsFolder, claim, stamp
from marchland.scenarios import registry
from marchland.scenarios.files import PathLike, note_input, noting_inputs, write_csv
from marchland.scenarios.scenario import Scenario
from marchland.simulation.errors import MarchlandError

Arguments = ParamSpec("Arguments")
Made = TypeVar("Made", bound="Result")
#: Python files of the user's own rules, agents and couplings.
Rules = PathLike | Iterable[PathLike]
TEXT, TEXT_OR_MISSING = "text", "text or missing"
_claimed: ContextVar[ResultsFolder | None] = ContextVar("claimed", default=None)


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """What a job found: its ``finding`` in words, its tables as attributes, and its report.

    ``save(folder)`` writes them all, and :func:`open_results` reads them back. In a notebook, a
    result shows its report.

    A job's own class names its ``COMMAND``, and in ``TABLES`` the file of each attribute that is
    saved. An attribute that is None is left out.

    Attributes
    ----------
    record
        The contents of ``run.json``: versions, seed, settings and the hash of each input.
    reporter
        The function that makes the report from this result.
    streamed
        Tables that were written as the work went on, by attribute.
    input_paths
        Where the inputs lie, which ``run.json`` does not say.
    """

    COMMAND: ClassVar[str]
    TABLES: ClassVar[Mapping[str, str]] = {}

    record: dict[str, Any] = field(default_factory=dict, repr=False)
    reporter: Callable[[Any], Page] = field(repr=False)
    streamed: Mapping[str, StoredTable] = field(default_factory=dict, repr=False)
    input_paths: list[Path] = field(default_factory=list, repr=False)

    if TYPE_CHECKING:

        @property
        def finding(self) -> str:
            """The result in a few sentences. Each job gives it, as a field or a property."""

    def report(self) -> Page:
        """The page of ``report.html``."""
        return self.reporter(self)

    def save(self, folder: PathLike) -> None:
        """Write the tables, ``report.html`` and ``run.json``, as the job's ``out`` would.

        Parameters
        ----------
        folder
            Where to write. It may hold this job's earlier results, and files of other names.
        """
        with claim(folder, self.record.get("command") or self.COMMAND) as claimed:
            self._save(claimed)

    def write_files(self, folder: Path) -> None:
        """Write what is no plain table, such as shapes, a model, or a large table in pieces."""

    def _save(self, claimed: ResultsFolder) -> None:
        self.write_files(claimed.scratch)
        tables: dict[str, Any] = {}
        for name, file in self.TABLES.items():
            path = claimed.scratch / file
            if name in self.streamed:
                self.streamed[name].copy_to(path)
            if path.exists():
                tables[name] = {"file": file}
            elif (table := getattr(self, name)) is None:
                continue
            elif path.suffix == ".parquet":
                write_parquet(table, path)
                tables[name] = {"file": file}
            else:
                write_csv(table, path)
                tables[name] = {"file": file, "columns": _column_kinds(table)}
        page = self.report()
        page.files(dict.fromkeys([*(each["file"] for each in tables.values()), RECORD], ""))
        (claimed.scratch / REPORT).write_text(page.html(), encoding="utf-8")
        record = stamp(self.COMMAND, {}, ()) | self.record
        claimed.commit(record | {"finding": self.finding, "tables": tables})
        remember_inputs(claimed.path, record, self.input_paths)
        for name, stored in self.streamed.items():
            stored.moved_to(claimed.path / self.TABLES[name])

    def _repr_html_(self) -> str:
        page = html.escape(self.report().html())
        style = "width: 100%; height: 40em; border: 0; background: white"
        frame = f'title="Report" sandbox="allow-scripts" style="{style}"'
        return f'<iframe {frame} srcdoc="{page}"></iframe>'


def _column_kinds(table: pd.DataFrame) -> dict[str, str]:
    """The types that a CSV file loses, by column. A column of mixed values has none."""
    kinds = {}
    for name, column in table.items():
        if pd.api.types.infer_dtype(column.astype(object)) == "string":
            kinds[str(name)] = TEXT_OR_MISSING if column.hasnans else TEXT
        elif column.dtype.kind in "biufM":
            kinds[str(name)] = str(column.dtype)
    return kinds


def job(
    kind: type[Result], *, outputs: tuple[str, ...] = ()
) -> Callable[[Callable[Arguments, Made]], Callable[Arguments, Made]]:
    """Make a function that computes a ``kind`` of result into a job.

    The function need only declare ``out``: that folder is claimed before the work, and the
    result is saved there after it. Every input is hashed into the result's ``record``, be it a
    file that a reader opens or data among the arguments. Iterators arrive as lists. If it
    declares ``rules``, those files are loaded first. The other arguments are recorded, so that
    :func:`verify` can make the call again.

    Parameters
    ----------
    outputs
        Arguments besides ``out`` that name a file to write, and so are no inputs.
    """

    def decorate(compute: Callable[Arguments, Made]) -> Callable[Arguments, Made]:
        @wraps(compute)
        def recorded(*args: Any, **keys: Any) -> Made:
            args, keys = tuple(map(_listed, args)), {k: _listed(v) for k, v in keys.items()}
            given = inspect.signature(compute).bind(*args, **keys).arguments
            _check_scenario(given.get("scenario"))
            out = given.get("out")
            names = kind.TABLES.values()
            claiming = nullcontext() if out is None else claim(out, kind.COMMAND, names)
            with claiming as claimed, noting_inputs() as files:
                if claimed:
                    claimed.inputs = files
                use_rules(given.get("rules") or ())
                data = [
                    entry
                    for name, value in given.items()
                    if name not in ("out", *outputs)
                    for entry in _inputs(name, value)
                ]
                token = _claimed.set(claimed)
                try:
                    result = compute(*args, **keys)
                finally:
                    _claimed.reset(token)
                for value in vars(result).values():
                    if isinstance(value, Scenario):
                        data += [e for e in _inputs("scenario", value) if e[0] not in dict(data)]
                hashes = {path.resolve(): (path.name, digest) for path, digest in files.items()}
                result.record["call"] = _call(compute, given, outputs, hashes)
                result.input_paths[:] = files
                result.record.update(stamp(kind.COMMAND, result.record, [*hashes.values(), *data]))
                if claimed:
                    result._save(claimed)
            return result

        vars(recorded)["unrecorded"] = (*UNRECORDED, *outputs)
        return recorded

    return decorate


def use_rules(rules: Rules) -> None:
    """Run the user's Python files, and register their rules, agents and couplings by name."""
    for path in several(rules):
        note_input(path)
        registry.load_rules(path)


def several(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    """One path or several, as a list."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _call(
    compute: Callable[..., Any],
    given: Mapping[str, Any],
    outputs: tuple[str, ...],
    hashes: Mapping[Path, tuple[str, str]],
) -> dict[str, Any]:
    files = {path: digest for path, (_, digest) in hashes.items()}
    arguments: dict[str, Any] = {}
    for name in (name for name in given if name not in (*UNRECORDED, *outputs)):
        declared = inspect.signature(compute).parameters[name]
        value = encoded(given[name], files, Path.cwd(), paths="PathLike" in str(declared))
        arguments |= value if declared.kind is declared.VAR_KEYWORD else {name: value}
    rules = [Path(path).name for path in several(given.get("rules") or ())]
    return {"function": compute.__name__, "arguments": arguments, "rules": rules}


def _check_scenario(scenario: Any) -> None:
    if isinstance(scenario, str | os.PathLike) and Path(scenario).suffix == ".py":
        raise MarchlandError(
            f"{scenario} is Python, not a scenario. Write its agents as subclasses of "
            'marchland.Agent, name them in a TOML scenario as type = "YourAgent", and add '
            f"--rules {Path(scenario).name}."
        )


def final_folder(scratch: Path) -> Path:
    """The folder into which the files that ``write_files`` is writing will move."""
    return scratch.parents[1]


def reserve_file(name: str) -> Path | None:
    """Where the job under way may write a file as it works; None if it has no ``out``.

    A file of the user's that it would replace is refused now.
    """
    if (claimed := _claimed.get()) is None:
        return None
    claimed.check([name])
    return claimed.scratch / name


def scenario_record(scenario: Scenario) -> dict[str, Any]:
    """The ``record`` of a job on a scenario: its seed, its settings and its data's receipt."""
    districts = scenario.districts
    if_any = {
        "receipt": scenario.history and scenario.history.receipt.facts(),
        "closed_borders": districts.closed,
        "gaps": districts.left_out and [districts.left_out],  # A plan repeats them.
    }
    record = {"seed": scenario.setup.seed, "settings": scenario.resolved()}
    return record | {key: value for key, value in if_any.items() if value}


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, Iterator) else value


def _inputs(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Note the files in an argument, and yield the name and hash of any data that it holds."""
    if isinstance(value, Scenario):
        for path in (*value.own_file, *value.files):  # It may have read them before the job began.
            note_input(path)
        yield from ((f"<code of {what}>", digest) for what, digest in own_code(value).items())
    elif isinstance(value, str | os.PathLike):
        if os.path.isfile(value):  # noqa: PTH113  Unlike Path's, it takes text of any length.
            note_input(value)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _inputs(str(key), item)
    elif isinstance(value, list | tuple | set):
        for item in value:
            yield from _inputs(name, item)
    elif isinstance(value, pd.DataFrame):
        plain = value.to_wkb() if hasattr(value, "to_wkb") else value
        rows = pd.util.hash_pandas_object(plain.apply(_hashable)).to_numpy()
        digest = hashlib.sha256(repr(list(value.columns)).encode() + rows.tobytes())
        yield f"<data frame {name}>", digest.hexdigest()
    elif is_dataclass(value):
        digest = hashlib.sha256(cloudpickle.dumps(value))
        yield f"<{type(value).__name__} {name}>", digest.hexdigest()


def _hashable(column: pd.Series) -> pd.Series:
    return column.map(repr) if column.dtype == object else column

"""The job ``verify``: a folder of results, made again from its record."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from inspect import signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import pandas as pd

from marchland.analysis.reports.page import Page
from marchland.analysis.results.calls import decoded, public
from marchland.analysis.results.comparison import VIEWS, difference
from marchland.analysis.results.locating import Entry, entries, locate
from marchland.analysis.results.records import read_record, versions
from marchland.analysis.results.result import Result, Rules, several, use_rules
from marchland.scenarios.document import read_document, with_changes
from marchland.scenarios.files import PathLike, file_hash, with_texts
from marchland.scenarios.scenario import Scenario
from marchland.simulation.errors import MarchlandError

INPUT, CODE, VERSION, NUMBERS, RERUN = "input", "code", "version", "numbers", "rerun"
#: The kind of thing that differs, its name, and how.
Difference = tuple[str, str, str]


@dataclass(frozen=True, kw_only=True, eq=False)
class Verification(Result):
    """What a rerun showed.

    Attributes
    ----------
    agrees
        Whether the job was rerun and gave the stored results.
    differences
        One row for each thing that differs: its ``kind`` (input, code, version, numbers, or rerun
        if there could be none), ``name`` and ``detail``.
    """

    COMMAND = "verify"
    TABLES: ClassVar = {"differences": "differences.csv"}

    agrees: bool
    differences: pd.DataFrame
    finding: str


def verify(
    folder: PathLike,
    *,
    rules: Rules = (),
    inputs: PathLike | Iterable[PathLike] = (),
    arguments: Mapping[str, Any] | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Verification:
    """Rerun a folder of results from its ``run.json``, and say what differs. It is not changed.

    Parameters
    ----------
    folder
        The results of any job.
    rules
        The Python files that the job was given. No other code is run, whatever the record says.
    inputs
        Files, or folders that hold them, to use as the inputs. The rest are looked for where the
        job read them, and in and beside the results and the working folder.
    arguments
        Those of the job's arguments that were no files, such as data frames.
    workers
        Processes to use, if the job can.
    progress
        Show a progress bar.

    Returns
    -------
    Verification
        Whether it ``agrees``, and the ``differences``.

    Examples
    --------
    >>> _ = marchland.run("scenario.toml", settings={"run.replicates": 2}, out="sent")
    >>> marchland.verify("sent").agrees
    True
    """
    folder, record = Path(folder).resolve(), read_record(folder)
    own = [Path(each).resolve() for each in several(rules)]
    found = locate(folder, record, [*own, *(Path(each).resolve() for each in several(inputs))])
    use_rules(own)
    with TemporaryDirectory() as scratch:
        extras = {"out": scratch, "rules": own, "workers": workers, "progress": progress}
        rerun: Mapping[str, Any] = {}
        try:
            _rerun(record, found, arguments or {}, extras)
            rerun = read_record(scratch)
            outcome = list(_numbers(folder, record, Path(scratch), rerun))
        except MarchlandError as error:
            outcome = [(RERUN, str(record.get("command")), " ".join(str(error).splitlines()))]
    rows = [*_inputs(record, rerun, found, own), *_versions(record), *_edits(folder, record)]
    table = pd.DataFrame([*rows, *outcome], columns=["kind", "name", "detail"])
    agrees = not table["kind"].isin([NUMBERS, RERUN]).any()
    return Verification(agrees=agrees, differences=table, finding=_finding(table), reporter=_page)


def _rerun(
    record: Mapping[str, Any],
    found: Mapping[Entry, Path],
    supplied: Mapping[str, Any],
    extras: Mapping[str, Any],
) -> None:
    def find(name: str, digest: str) -> Path:
        if (name, digest) not in found:
            raise MarchlandError(f"It needs {name}.")
        return found[name, digest]

    call = record.get("call") or _first_format_call(record)
    name = call.get("function")
    job = public(name)
    if not hasattr(job, "unrecorded"):
        raise MarchlandError(f"This version of marchland has no job {name!r}.")
    arguments = dict(supplied)
    for key in call["arguments"].keys() - {*job.unrecorded, *supplied}:
        try:
            arguments[key] = decoded(call["arguments"][key], find)
        except TypeError as error:
            raise MarchlandError(
                f"{error} In Python, give verify arguments={{{key!r}: ...}}."
            ) from None
    if isinstance(arguments.get("scenario"), str | Mapping):
        arguments |= _relocated(arguments["scenario"], arguments.get("settings"), found)
    arguments |= {key: extras[key] for key in extras if key in signature(job).parameters}
    try:
        signature(job).bind(**arguments)
    except TypeError as error:
        raise MarchlandError(f"The record does not fit this version's {name}: {error}.") from None
    job(**arguments)


def _relocated(scenario: Any, settings: Any, found: Mapping[Entry, Path]) -> dict[str, Any]:
    """A scenario and its settings, pointing at the inputs wherever these now lie."""
    if isinstance(scenario, str) and Path(scenario).suffix == ".zip":
        return {}
    folder = Path(scenario).parent if isinstance(scenario, str) else Path.cwd()

    def moved(text: str) -> str:
        name = Path(text).name
        paths = [path for entry, path in found.items() if entry[0] == name]
        paths = paths or list(
            {path.parent for path in found.values() if "/" in text and path.parent.name == name}
        )
        stays = not paths or (folder / text).resolve() in map(Path.resolve, paths)
        return text if stays else str(paths[0])

    moves = {"settings": with_texts(settings, moved)} if settings else {}
    if not isinstance(scenario, str):
        return moves | {"scenario": with_texts(scenario, moved)}
    document = read_document(scenario)
    if (changed := with_texts(document, moved)) != document:
        changed = with_changes(changed, moves.get("settings", {}))
        moves["scenario"] = Scenario(changed, folder, Path(scenario).name)
    return moves


def _first_format_call(record: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 has no call, but some of its jobs recorded enough to make one."""
    command, settings = record.get("command"), dict(record.get("settings", {}))
    files = [{"$file": name, "sha256": digest} for name, digest in entries(record)]
    if command in ("run", "sweep"):
        return {"function": command, "arguments": {"scenario": settings}}
    if command == "forecast" and len(files) > 1 + ("population_column" in settings):
        if "population_column" in settings:
            settings["population"] = files.pop()
        *settings["events"], settings["districts"] = files
        return {"function": command, "arguments": settings}
    raise MarchlandError("Its record does not say how it was called. Run the command again.")


def _numbers(
    folder: Path, record: Mapping[str, Any], scratch: Path, rerun: Mapping[str, Any]
) -> Iterator[Difference]:
    outputs = {Path(name).name: digest for name, digest in record.get("outputs", {}).items()}
    if not (tables := [name for name in outputs if not name.endswith(VIEWS)]):
        yield RERUN, "run.json", "It lists no table to compare."
    for name in tables:
        if name not in rerun["outputs"]:
            yield NUMBERS, name, "The rerun did not write it."
        elif rerun["outputs"][name] != outputs[name]:
            kept = (folder / name).is_file() and file_hash(folder / name) == outputs[name]
            detail = difference(folder / name, scratch / name) if kept else "Its hash differs."
            yield from [(NUMBERS, name, detail)] if detail else []
    reworded = record.get("finding", rerun["finding"]) != rerun["finding"]
    if reworded and record["versions"] == rerun["versions"]:
        yield NUMBERS, "finding", f"The rerun's is: {rerun['finding']}"


def _edits(folder: Path, record: Mapping[str, Any]) -> Iterator[Difference]:
    for name, digest in record.get("outputs", {}).items():
        path = folder / Path(name).name
        if path.is_file() and file_hash(path) != digest:
            yield NUMBERS, path.name, "It has been edited since it was written."


def _inputs(
    record: Mapping[str, Any],
    rerun: Mapping[str, Any],
    found: Mapping[Entry, Path],
    own: list[Path],
) -> Iterator[Difference]:
    then, now = entries(record), entries(rerun)
    scripts = record.get("call", {}).get("rules", [])
    given = {file_hash(path) for path in own}
    # Compiled code differs between versions of Python, so a file's own hash is the better guide.
    same_scripts = scripts and all(digest in given for name, digest in then if name in scripts)
    for name, digest in then:
        is_code = name.startswith("<code")
        if (name, digest) in now or digest in given or (is_code and same_scripts):
            continue
        if name in scripts:
            advice = "The file given differs." if own else f"Read it, then add --rules {name}."
            yield CODE, name, advice
        elif name in dict(now):
            yield CODE if is_code else INPUT, name.strip("<>"), "It has changed."
        elif is_code and not scripts:
            yield CODE, name.strip("<>"), "Read the file that defines it, then add --rules FILE.py."
        elif (path := found.get((name, digest))) and file_hash(path) != digest:
            yield INPUT, name, f"It has changed: see {path}."
        elif not (path or rerun or name.startswith("<")):
            yield INPUT, name, "It was not found. Give its folder with --inputs."
    for name, digest in now:
        if name not in dict(then) and digest not in given and not name.startswith("<"):
            yield from [] if digest in dict(then).values() else [(INPUT, name, "It is new.")]


def _versions(record: Mapping[str, Any]) -> Iterator[Difference]:
    for name, then in record.get("versions", {}).items():
        now = versions().get(name, "none")
        with suppress(PackageNotFoundError, ValueError):
            now = versions().get(name) or version(name)
        if now != then:
            yield VERSION, name, f"It was {then}, and is {now} here."


def _finding(table: pd.DataFrame) -> str:
    kinds = set(table["kind"])
    words = {INPUT: "an input", CODE: "the user's code", VERSION: "a library's version"}
    causes = " and ".join(words[kind] for kind in words if kind in kinds)
    differ = f"{causes} {'differ' if ' and ' in causes else 'differs'}"
    if RERUN in kinds:
        return "These results could not be rerun, so they are not verified."
    if NUMBERS in kinds:
        cause = f"Also, {differ}." if causes else "The inputs, code and versions are as recorded."
        return f"The results do not agree with the rerun. {cause}"
    return "The results agree with the rerun" + (f", though {differ}." if causes else ".")


def _page(result: Verification) -> Page:
    page = Page("Verification", result.finding, kind="Rerun")
    if len(result.differences):
        page.table(result.differences.rename(columns=str.capitalize), "What differs.")
    return page

"""A first, commented scenario for a user's own files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import tomli_w

from marchland.scenarios.data.history import History, read_history, split_keys
from marchland.scenarios.data.options import HistoryOptions
from marchland.scenarios.data.receipt import counted, listed
from marchland.scenarios.files import PathLike, check_replaceable, replacing
from marchland.scenarios.readers.columns import VIOLENCE
from marchland.scenarios.readers.table import one_or_more
from marchland.scenarios.schema import FORMAT_VERSION
from marchland.simulation.errors import MarchlandError

TARGETED = 10

_TEMPLATE = """\
format_version = {version}
{title}
# Run this file with `marchland run`. Paths start from its folder.

# {district_summary}
[districts]
{districts}{islands}
# {history_summary}
# Other choices for types: "all", "demonstrations", or a list of event types.
[history]
{history}{until}
[run]
steps = 12        # months
replicates = 200  # runs of each arm
seed = 1
outcomes = {outcomes}

# Fitted to the history: events follow recent events, in each district and next door.
[rules.violence]
type = "event_process"

{groups}
# Each intervention is an arm beside the baseline. This one is a what-if: it assumes that something
# cuts the rate of events by 30% in the {top} most violent districts, and shows what would follow.
[interventions.protection]
target = "event_rate"
scale = 0.7
where = {{ top = {top}, by = "events" }}
# where = {{ {place} }}
# start = "{start}"

# Read by `marchland sweep` only.
[sweep]
"interventions.protection.scale" = [0.5, 0.7, 0.9]
"""
_GROUPS = """\
# Fitted to the history: armed groups move with their own and their opponents' recent events.
[rules.groups]
type = "armed_groups"
"""
_NO_GROUPS = "# The files name no armed groups, so their movement is not simulated.\n"


@dataclass(frozen=True, eq=False)
class NewScenario:
    """A scenario's text, the history that it reads, and its file if one was written."""

    text: str
    history: History
    path: Path | None


def new_scenario(
    events: PathLike | Sequence[PathLike],
    districts: PathLike | Sequence[PathLike],
    *,
    out: PathLike | None = None,
    force: bool = False,
    **options: Unpack[HistoryOptions],
) -> NewScenario:
    """Write a scenario that fits violence to these files and tries one example intervention.

    Parameters
    ----------
    events, districts
        Files of events and of boundaries.
    out
        A ``.toml`` file, or a folder to put ``scenario.toml`` in.
    force
        Whether to replace a file that has been edited, or that marchland did not write.
    **options
        The keys of a scenario's ``[history]`` and ``[districts]``.

    Returns
    -------
    NewScenario
        The ``text``, the ``history`` that it reads, and the ``path`` written.

    Examples
    --------
    >>> new = marchland.new_scenario("events.csv", "districts.geojson", out="my-study")
    >>> new.path.name
    'scenario.toml'
    """
    path = Path(out or ".")
    path = path if path.suffix.lower() == ".toml" else path / "scenario.toml"
    history = read_history(events, districts, **options)
    folder = path.resolve().parent
    files, maps = (
        [_relative(each, folder) for each in one_or_more(s)] for s in (events, districts)
    )
    given: dict[str, Any] = dict(options)
    given |= {
        key: _relative(given[key], folder) for key in ("edges", "actor_list") if given.get(key)
    }
    own, rest = split_keys(given)
    level = {"level": "province"} if history.districts.level == "province" else {}
    text = _text(
        history,
        {"file": maps if maps[1:] else maps[0], **history.districts.columns, **level, **own},
        {"files": files, "types": VIOLENCE, **rest},
    )
    if out is None:
        return NewScenario(text, history, None)
    if not force and path.is_file() and path.read_bytes() != text.encode():
        try:
            check_replaceable(path)
        except MarchlandError as error:
            raise MarchlandError(f"{error} To replace it, give --force.") from None
    with replacing(path, force=force) as scratch:
        scratch.write_bytes(text.encode())
    return NewScenario(text, history, path)


def _relative(path: PathLike, folder: Path) -> str:
    """A path from the scenario's folder, unless the two share too little to move together."""
    target = Path(path).resolve()
    if folder.anchor != target.anchor or len(Path(os.path.commonpath([folder, target])).parts) < 2:
        return target.as_posix()
    return Path(os.path.relpath(target, folder)).as_posix()


def _value(value: Any) -> str:
    """TOML on one line."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_value(k)} = {_value(v)}" for k, v in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    return tomli_w.dumps({"value": value}).removeprefix("value = ").rstrip("\n")


def _lines(keys: dict[str, Any]) -> str:
    return "".join(f"{key} = {_value(value)}\n" for key, value in keys.items() if value is not None)


def _text(history: History, districts: dict[str, Any], files: dict[str, Any]) -> str:
    panel, world, receipt = history.panel, history.districts.world, history.receipt
    country = listed(sorted(filter(None, history.events.frame["country"].unique())))
    busiest = int(np.nansum(panel.series["events"][-12:], axis=0).argmax())
    place = {"district": [world.ids[busiest]]}
    if world.provinces is not None:
        place = {"province": [world.provinces[busiest]]}
    islands = ""
    if world.islands and len(world) > 1:
        pair = [world.islands[0], next(each for each in world.ids if each != world.islands[0])]
        islands = (
            f"# Districts with no neighbor: {len(world.islands)}. Link them by hand, as in\n"
            f"# add = {_value([pair])}\n"
        )
    has_groups = panel.log is not None and "group" in panel.log.actor_kinds
    until = f'# until = "{panel.future.origin}"  # the last month to fit to\n'
    return _TEMPLATE.format(
        version=FORMAT_VERSION,
        title=_lines({"title": f"{country or 'Violence'}: the next twelve months"}),
        district_summary=f"{counted(len(world), history.districts.level)} and "
        f"{counted(len(world.edges()), 'link')}.",
        districts=_lines(districts),
        islands=islands,
        history_summary=f"{counted(receipt.events, 'event')} from {panel.calendar.origin} to "
        f"{panel.future.origin}. `marchland inspect` shows the rows that were set aside.",
        history=_lines(files),
        until="" if "until" in files else until,
        outcomes=_value(["events"] if receipt.deaths is None else ["events", "deaths"]),
        groups=_GROUPS if has_groups else _NO_GROUPS,
        top=min(TARGETED, max(1, len(world) // 3)),
        place=_lines(place).strip(),
        start=panel.future.label(3),
    )

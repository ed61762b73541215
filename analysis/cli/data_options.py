"""The options of every command that reads event files."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from marchland.analysis.cli.options import INPUT, pairs

_EVENTS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "columns": (
        "--column",
        "Name a column that is not recognized, as in date=When. May be repeated.",
        {"metavar": "ROLE=NAME"},
    ),
    "date_order": (
        "--date-order",
        "How to read 05/03/2024 where no date in a file settles it.",
        {"type": click.Choice(["day-first", "month-first"])},
    ),
    "countries": ("--country", "Keep only this country. May be repeated.", {"multiple": True}),
    "types": (
        "--type",
        "Keep only this event type, sub-type or class, or 'all'. May be repeated.",
        {"multiple": True},
    ),
    "actor_list": (
        "--actor-list",
        "UCDP's actor list, so that pages may name its organized groups.",
        {"type": INPUT},
    ),
    "since": ("--since", "First month or day to use.", {"metavar": "YYYY-MM"}),
    "until": ("--until", "Last month or day to use.", {"metavar": "YYYY-MM"}),
}
_DISTRICTS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "id": ("--id", "The districts' column of ids.", {"metavar": "COLUMN"}),
    "name": ("--name", "The districts' column of names.", {"metavar": "COLUMN"}),
    "province": ("--province", "The districts' column of provinces.", {"metavar": "COLUMN"}),
    "layer": ("--layer", "The layer of the districts' file to read.", {}),
    "crs": ("--crs", "The districts' projection, if their file has lost it.", {}),
    "level": (
        "--level",
        "'province' merges districts into provinces, or says that they are provinces.",
        {"type": click.Choice(["district", "province"])},
    ),
    "tolerance_km": ("--tolerance-km", "The widest gap between neighbors.", {"type": float}),
    "edges": ("--edges", "A table of routes, in place of shared borders.", {"type": INPUT}),
    "snap_km": ("--snap-km", "How far an event may lie from its district.", {"type": float}),
    "vague": (
        "--vague",
        "What to do with events located only to a province or country.",
        {"type": click.Choice(["set_aside", "keep"])},
    ),
    "match": (
        "--match",
        "Pair a name in the data with a district. May be repeated.",
        {"metavar": "NAME=ID"},
    ),
}

events = click.argument("events", nargs=-1, required=True, type=INPUT)


def reading(*, districts: bool | None, without: tuple[str, ...] = ()) -> Callable[[Any], Any]:
    """Add the reading options, and hand those that were given to the command as a dict ``keys``.

    Parameters
    ----------
    districts
        Whether ``--districts`` is required. None leaves it out, with the options that need it.
    without
        Keys to leave out, such as ``until`` in a command that has ``--origin``.
    """
    offered = _EVENTS if districts is None else _DISTRICTS | _EVENTS
    offered = {key: option for key, option in offered.items() if key not in without}

    def decorate(command: Callable[..., Any]) -> Any:
        @wraps(command)
        def gathered(**given: Any) -> Any:
            values = {key: given.pop(key) for key in offered}
            keys = {key: value for key, value in values.items() if value not in (None, (), {})}
            return command(**given, keys=keys)

        decorated: Any = gathered
        for key, (flag, text, more) in reversed(offered.items()):
            option: Any = pairs if "=" in more.get("metavar", "") else click.option
            decorated = option(flag, key, help=text, **more)(decorated)
        if districts is None:
            return decorated
        return click.option(
            "--districts",
            type=INPUT,
            multiple=True,
            required=districts,
            callback=lambda _context, _option, paths: paths or None,
            help="Boundaries, or a table of places with coordinates. May be repeated.",
        )(decorated)

    return decorate

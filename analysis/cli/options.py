"""Options that mean the same in every command, and the printing of results."""

import shutil
import textwrap
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import click

INPUT = click.Path(exists=True, path_type=Path)


def out(default: str) -> Callable[[Any], Any]:
    """``--out``, with a command's own default folder."""
    folder = click.Path(file_okay=False, path_type=Path)
    return click.option(
        "--out", type=folder, default=default, show_default=True, help="Folder for the results."
    )


def _distinct(given: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in given:
        if values.setdefault(key, value) != value:
            raise click.BadParameter(
                f"{key!r} is given as {values[key]!r} and {value!r}. Keep one."
            )
    return values


def pairs(
    *names: str,
    metavar: str,
    help: str,
    value: Callable[[str], Any] = str,
    default: str | None = None,
    collect: Callable[[list[tuple[str, Any]]], Any] = _distinct,
) -> Callable[[Any], Any]:
    """An option that takes ``KEY=VALUE``, and may be repeated.

    Parameters
    ----------
    value
        Reads the text of a value. A number has no ``=`` in it, so its key may.
    default
        The value of a key that is given alone. Without it, that is an error.
    collect
        Makes what the command receives from the list of pairs. By default that is a dict, and two
        values for one key are an error.
    """

    def pair(text: str) -> tuple[str, Any]:
        if "=" not in text and default is not None:
            text = f"{text}={default}"
        key, equals, given = text.rpartition("=") if value in (int, float) else text.partition("=")
        with suppress(ValueError):
            if equals and key.strip():
                return key.strip(), value(given.strip())
        number = {int: ", with a whole number", float: ", with a number"}.get(value, "")  # type: ignore[call-overload]
        raise click.BadParameter(f"Write {metavar}{number}, not {text!r}.")

    def read(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
        return collect([pair(text) for text in texts])

    return click.option(*names, multiple=True, metavar=metavar, callback=read, help=help)


def _toml_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text  # A shell strips the quotes from text.


seed = click.option("--seed", type=click.IntRange(0), help="Seed of the random streams.")
workers = click.option(
    "--workers", type=click.IntRange(1, 256), help="Worker processes. Results do not depend on it."
)
settings = pairs(
    "--set",
    "settings",
    metavar="KEY=VALUE",
    value=_toml_value,
    collect=dict,  # A later setting replaces an earlier one.
    help="Change a setting; a scenario's are dotted, as in run.steps=24. May be repeated.",
)
rules = click.option(
    "--rules",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    metavar="FILE.py",
    help="Run this Python file for its rules, agents and couplings. May be repeated.",
)
cluster = click.option(
    "--cluster", metavar="ADDRESS", help="Run on the Dask scheduler at this address."
)
restart = click.option("--restart", is_flag=True, help="Discard the runs stored in --out.")
replay = click.option("--replay", is_flag=True, help="Also write a page that plays with no Python.")
show_groups = click.option(
    "--show-groups", is_flag=True, help="Show real armed groups' simulated positions in the pages."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print only the result, as JSON.")


def announce(result: Any, sentence: str, report: Path | None, as_json: bool) -> None:
    """Print a command's result: as JSON, or as a sentence with the place of the report."""
    if as_json:
        from marchland.analysis.results.records import to_json

        click.echo(to_json(result))
    else:
        click.echo(sentence if report is None else f"{sentence}\nOpen {report}")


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
    "closed_borders": (
        "--close-border",
        "Close a national border to spread: a country, two as Chad/Niger, or 'all'. "
        "May be repeated.",
        {"multiple": True},
    ),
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


LABEL_WIDTH = 20


def show(facts: Mapping[str, str]) -> None:
    """Print labels and their texts in two columns."""
    width = max(shutil.get_terminal_size((100, 24)).columns - 1, 3 * LABEL_WIDTH)
    indent = " " * (LABEL_WIDTH + 2)
    for label, text in facts.items():
        # A name in a file must not be able to steer the terminal.
        plain = "".join(letter if letter.isprintable() else " " for letter in text)
        line = f"{label + ':':{LABEL_WIDTH + 1}} {plain}"
        click.echo(textwrap.fill(line, width, subsequent_indent=indent, break_on_hyphens=False))

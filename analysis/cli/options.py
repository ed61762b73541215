"""Options that mean the same in every command."""

import tomllib
from collections.abc import Callable
from contextlib import suppress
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


def pairs(
    *names: str,
    metavar: str,
    help: str,
    value: Callable[[str], Any] = str,
    default: str | None = None,
    collect: Callable[[list[tuple[str, Any]]], Any] = dict,
) -> Callable[[Any], Any]:
    """An option that takes ``KEY=VALUE``, and may be repeated.

    Parameters
    ----------
    value
        Reads the text of a value. A number has no ``=`` in it, so its key may.
    default
        The value of a key that is given alone. Without it, that is an error.
    collect
        Makes what the command receives from the list of pairs.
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
    help="Change a setting; a scenario's are dotted, as in run.steps=24. May be repeated.",
)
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

"""Options that mean the same in every command."""

import tomllib
from collections.abc import Callable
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


def _settings(ctx: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict:
    settings = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"Write key=value, as in run.steps=24, not {pair!r}.")
        try:
            settings[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except (tomllib.TOMLDecodeError, RecursionError):
            settings[key.strip()] = text  # A shell strips the quotes from text.
    return settings


seed = click.option("--seed", type=click.IntRange(0), help="Seed of the random streams.")
workers = click.option(
    "--workers", type=click.IntRange(1, 256), help="Worker processes. Results do not depend on it."
)
settings = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_settings,
    help="Change a setting; a scenario's are dotted, as in run.steps=24. May be repeated.",
)
replay = click.option("--replay", is_flag=True, help="Also write a page that plays with no Python.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print only the result, as JSON.")


def announce(result: Any, sentence: str, report: Path | None, as_json: bool) -> None:
    """Print a command's result: as JSON, or as a sentence with the place of the report."""
    if as_json:
        from marchland.analysis.results.records import to_json

        click.echo(to_json(result))
    else:
        click.echo(sentence if report is None else f"{sentence}\nOpen {report}")

"""``marchland inspect``."""

from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import data_options, facts, options


@click.command()
@click.argument("files", nargs=-1, required=True, type=options.INPUT)
@data_options.reading(districts=False)
@options.pairs(
    "--where",
    "where",
    metavar="COLUMN=VALUE",
    help="Keep only these rows of a district table. May be repeated.",
)
@options.as_json
def command(
    files: tuple[Path, ...],
    districts: tuple[Path, ...] | None,
    keys: dict[str, Any],
    where: dict[str, str],
    as_json: bool,
) -> None:
    """Show what is understood of events, counts, boundaries, a district table or a map."""
    from marchland.scenarios.inspection import inspect

    found = inspect(files, districts, where=where, **keys)
    if as_json:
        summaries = [{"kind": each.kind, **each.summary} for each in found]
        options.announce(summaries[0] if len(found) == 1 else summaries, "", None, as_json)
        return
    for each in found:
        facts.show(each.facts)
        click.echo(nl=each is not found[-1])

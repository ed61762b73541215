"""``marchland new``."""

from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import data_options, facts, options


@click.command()
@data_options.events
@data_options.reading(districts=True)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="scenario.toml",
    show_default=True,
    help="A .toml file, or a folder for scenario.toml.",
)
@click.option("--force", is_flag=True, help="Replace a scenario that is there already.")
@options.as_json
def command(
    events: tuple[Path, ...],
    districts: tuple[Path, ...],
    keys: dict[str, Any],
    out: Path,
    force: bool,
    as_json: bool,
) -> None:
    """Write a commented scenario for your own events and districts."""
    from marchland.scenarios.starter import new_scenario

    new = new_scenario(events, districts, out=out, force=force, **keys)
    receipt = new.history.receipt
    if not as_json:
        facts.show(receipt.facts() | new.history.districts.facts())
    sentence = f'\nWrote {new.path}. Next: marchland run "{new.path}"'
    options.announce({"scenario": new.path, **receipt.as_dict()}, sentence, None, as_json)

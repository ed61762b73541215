"""``marchland demo``."""

from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import options
from marchland.analysis.cli.commands.run import command as run


@click.command()
@options.out("demo-results")
@options.seed
@options.workers
@options.settings
@options.replay
@options.as_json
@click.pass_context
def command(context: click.Context, out: Path, **choices: Any) -> None:
    """Run interventions on an invented country. Needs no data.

    Its input files are put in OUT/inputs, to copy and change. Files already there are kept.
    """
    from marchland.scenarios.presets.fictional import copy_country, country_folder

    context.invoke(run, scenario=country_folder() / "scenario.toml", out=out, **choices)
    copy_country(out / "inputs")

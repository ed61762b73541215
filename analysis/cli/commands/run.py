"""``marchland run``."""

from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import options


@click.command()
@click.argument("scenario", type=options.INPUT, default="scenario.toml")
@options.out("run-results")
@options.seed
@options.workers
@options.settings
@options.replay
@options.show_groups
@options.as_json
def command(scenario: Path, out: Path, as_json: bool, **choices: Any) -> None:
    """Run a scenario's baseline and each intervention."""
    from marchland.analysis.run import run

    result = run(scenario, out=out, progress=True, **choices)
    answer = {"finding": result.finding, "effects": result.effects}
    options.announce(answer, result.finding, out / "report.html", as_json)

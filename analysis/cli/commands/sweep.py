"""``marchland sweep``."""

from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import options


@click.command()
@click.argument("scenario", type=options.INPUT, default="scenario.toml")
@options.out("sweep-results")
@options.seed
@options.workers
@click.option("--cluster", metavar="ADDRESS", help="Run on the Dask scheduler at this address.")
@click.option("--restart", is_flag=True, help="Discard the points stored in --out.")
@options.settings
@options.as_json
def command(scenario: Path, out: Path, as_json: bool, **choices: Any) -> None:
    """Run every point of a scenario's [sweep]. Run it again to resume."""
    from marchland.analysis.sweeps.sweep import sweep

    result = sweep(scenario, out=out, progress=True, **choices)
    tables = ("effects", "sensitivity", "rankings", "failures")
    summary = {"points": len(result.points), **{name: getattr(result, name) for name in tables}}
    options.announce(summary, result.finding, out / "report.html", as_json)
    if len(result.failures):
        raise click.ClickException(f"Some points failed: see {out / 'failures.csv'}.")

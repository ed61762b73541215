"""``marchland allocate``."""

from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import options


@click.command()
@click.argument("scenario", type=options.INPUT)
@click.option(
    "--budget",
    type=float,
    required=True,
    help="Doses to spend. One is the intervention at its written strength in one district.",
)
@click.option("--intervention", help="Which intervention; by default the first.")
@click.option("--outcome", help="What to lower; by default the first outcome.")
@click.option("--maximize", is_flag=True, help="Raise the outcome instead.")
@click.option("--most", default=1.0, show_default=True, help="The largest dose in one district.")
@click.option("--cost", metavar="COLUMN", help="Table column with each district's price of a dose.")
@click.option("--anywhere", is_flag=True, help="Also districts outside the intervention's place.")
@options.out("allocate-results")
@options.seed
@options.workers
@options.settings
@options.as_json
def command(scenario: Path, out: Path, as_json: bool, **choices: Any) -> None:
    """Spread an intervention's budget over the districts where it helps most."""
    from marchland.analysis.planning.allocate import allocate

    result = allocate(scenario, out=out, progress=True, **choices)
    summary = {"allocation": result.allocation, "comparison": result.comparison}
    options.announce(summary, result.finding, out / "report.html", as_json)

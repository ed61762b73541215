"""``marchland replicate``."""

from pathlib import Path

import click

from marchland.analysis.cli import options
from marchland.analysis.replications import PAPERS


@click.command()
@click.argument("paper", type=click.Choice(PAPERS))
@click.option("--data", type=options.INPUT, help="Folder of real data; else invented data is used.")
@options.out("replication-results")
@options.seed
@options.as_json
def command(paper: str, data: Path | None, out: Path, seed: int | None, as_json: bool) -> None:
    """Rerun a paper's experiment and set its figures beside ours."""
    from marchland.analysis.replications.papers import replicate

    result = replicate(paper, data=data, out=out, seed=seed or 0, progress=True)
    options.announce(result.comparison, result.finding, out / "report.html", as_json)

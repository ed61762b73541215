"""``marchland groups``."""

from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import data_options, options


@click.command()
@data_options.events
@data_options.reading(districts=False, without=("tolerance_km", "edges", "snap_km", "match"))
@click.option("--bootstraps", type=int, help="Resamples of the events.  [default: 10]")
@click.option("--track", metavar="ACTOR", help="The actor whose track the report draws.")
@click.option("--regression", is_flag=True, help="Also regress pairs' conflict on their distance.")
@click.option("--pairs", type=options.INPUT, help="Run the regression on this table of pair-years.")
@click.option("--min-years", type=int, help="Years an actor's events must span.  [default: 5]")
@click.option("--sweeps", type=int, help="Draws that each chain keeps.  [default: 10000]")
@click.option("--folds", type=int, help="Folds to hold out, or 0 for none.  [default: 30]")
@options.out("groups-results")
@options.seed
@options.workers
@options.as_json
def command(
    events: tuple[Path, ...], keys: dict[str, Any], out: Path, as_json: bool, **choices: Any
) -> None:
    """Fit and project armed actors' locations from their past events."""
    from marchland.analysis.groups.groups import locate_groups

    given = {name: value for name, value in choices.items() if value is not None}
    study = locate_groups(events, out=out, progress=True, **given, **keys)
    options.announce(study.summary(), study.finding, out / "report.html", as_json)

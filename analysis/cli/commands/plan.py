"""``marchland plan``."""

from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import options

PLACES: dict[str, Any] = {"multiple": True, "metavar": "FILE|DISTRICT"}


@click.command(context_settings={"show_default": True})
@click.argument("forecast_dir", type=options.INPUT)
@click.option("--sites", type=click.IntRange(1), required=True, help="How many depots to open.")
@click.option(
    "--weight",
    type=click.Choice(["events", "deaths", "people"]),
    default="events",
    help="What need follows.",
)
@click.option("--population", type=options.INPUT, help="A table of people by district.")
@click.option("--population-column", help="Its column of people, if several could be.")
@click.option("--per-unit", default=1.0, help="Units of stock per event, death or person-month.")
@click.option("--level", default=0.95, help="Chance that each depot's stock lasts.")
@click.option("--total-stock", type=float, help="Share out this stock, in place of --level.")
@click.option("--capacity", type=float, help="The most that a site holds, unless its row says.")
@click.option("--candidates", **PLACES, help="Sites to choose from; else every district.")
@click.option("--current", **PLACES, help="Sites in use now, to compare with.")
@click.option("--keep", is_flag=True, help="Keep the current sites open, as part of --sites.")
@click.option("--no-go", **PLACES, help="Districts that may host no depot.")
@click.option("--no-go-province", "no_go_provinces", multiple=True, help="Likewise a province.")
@click.option("--travel", type=options.INPUT, help="Table of from, to and hours.")
@options.out("plan-results")
@options.as_json
def command(forecast_dir: Path, out: Path, as_json: bool, **choices: Any) -> None:
    """Choose depots and their stock for a forecast or a run."""
    from marchland.analysis.planning.plan import plan

    result = plan(forecast_dir, out=out, **choices)
    summary = {name: getattr(result, name) for name in ("sites", "scores", "gap", "unit")}
    options.announce(summary, result.finding, out / "report.html", as_json)

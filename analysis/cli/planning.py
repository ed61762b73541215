"""The commands ``plan`` and ``allocate``."""

from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import options

PLACES: dict[str, Any] = {"multiple": True, "metavar": "FILE|DISTRICT"}


@click.command("plan", context_settings={"show_default": True})
@click.argument("forecast_dir", type=options.INPUT)
@click.option("--sites", type=click.IntRange(1), required=True, help="How many depots to open.")
@click.option(
    "--weight",
    type=click.Choice(["events", "deaths", "exposed", "people"]),
    default="events",
    help="What need follows.",
)
@click.option("--arm", default="baseline", help="The intervention of a run to stock for.")
@click.option("--population", type=options.INPUT, help="A table of people by district.")
@click.option("--population-column", help="Its column of people, if several could be.")
@click.option("--per-unit", default=1.0, help="Units of stock per event, death or person.")
@click.option("--stock-unit", metavar="NAME", help="What the stock is counted in, such as kits.")
@click.option("--level", default=0.95, help="Chance that each depot's stock lasts.")
@click.option("--total-stock", type=float, help="Share out this stock, in place of --level.")
@click.option("--capacity", type=float, help="The most that a site holds, unless its row says.")
@click.option("--resupply", type=int, metavar="MONTHS", help="Reorder this often; else never.")
@click.option("--lead-time", type=float, metavar="MONTHS", help="How long an order takes to come.")
@click.option("--candidates", **PLACES, help="Sites to choose from; else every district.")
@click.option("--current", **PLACES, help="Sites in use now, to compare with.")
@click.option("--keep", is_flag=True, help="Keep the current sites open, as part of --sites.")
@click.option("--min-gain", default=0.05, help="The share of the distance that a move must save.")
@options.pairs(
    "--risk",
    metavar="OUTCOME=COUNT",
    value=int,
    help="The harm in a site's district whose chance is its risk.  [default: deaths=25]",
)
@click.option("--max-risk", type=float, help="The highest risk that a site may have, as in 0.2.")
@click.option("--no-go", **PLACES, help="Districts that may host no depot.")
@click.option("--no-go-province", "no_go_provinces", multiple=True, help="Likewise a province.")
@click.option(
    "--close-border",
    "closed_borders",
    multiple=True,
    metavar="A/B",
    help="Close a border to supplies, a country's or 'all'. 'none' opens those of the forecast.",
)
@click.option("--travel", type=options.INPUT, help="Table of from, to and hours.")
@options.out("plan-results")
@options.as_json
def plan_command(forecast_dir: Path, out: Path, as_json: bool, **choices: Any) -> None:
    """Choose depots and their stock for a forecast or a run."""
    from marchland.analysis.planning.plan import plan

    result = plan(forecast_dir, out=out, **choices)
    shown = ("advice", "sites", "scores", "moves", "gap", "unit")
    summary = {name: getattr(result, name) for name in shown}
    options.announce(summary, result.finding, out / "report.html", as_json)


@click.command("allocate")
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
@click.option(
    "--phases",
    default=4,
    show_default=True,
    help="Stretches of the intervention's dates that may have their own doses.",
)
@options.rules
@options.out("allocate-results")
@options.seed
@options.workers
@options.settings
@options.as_json
def allocate_command(scenario: Path, out: Path, as_json: bool, **choices: Any) -> None:
    """Spread an intervention's budget over the districts and months where it helps most."""
    from marchland.analysis.planning.allocate import allocate

    result = allocate(scenario, out=out, progress=True, **choices)
    summary = {name: getattr(result, name) for name in result.TABLES}
    options.announce(summary, result.finding, out / "report.html", as_json)

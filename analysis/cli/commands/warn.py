"""``marchland warn``."""

from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import data_options, options


@click.command()
@data_options.events
@click.option("--origin", metavar="YYYY-MM[-DD]", help="Last month or day to use.")
@click.option("--panel", is_flag=True, help="EVENTS is one table with a row a place and week.")
@click.option("--preset", type=click.Choice(["default", "paper"]), help="The model to train.")
@options.settings
@click.option("--model", type=options.INPUT, help="A model.npz to use without training.")
@click.option("--draws", default=1000, show_default=True, help="Paths to draw for each place.")
@click.option("--rise", default=0.5, show_default=True, help="Least growth that is an escalation.")
@click.option(
    "--more-deaths", default=25, show_default=True, help="Least further deaths of an escalation."
)
@click.option("--explain", multiple=True, metavar="PLACE", help="Explain it. May be repeated.")
@click.option("--week", type=click.IntRange(1), help="Explain this week ahead, not all together.")
@click.option("--no-backtest", is_flag=True, help="Skip the check on past origins.")
@data_options.reading(districts=False, without=("until",))
@options.out("warn-results")
@options.seed
@options.as_json
def command(
    keys: dict[str, Any], no_backtest: bool, seed: int | None, as_json: bool, **given: Any
) -> None:
    """Warn of escalation in the next twelve weeks, by country or district, and say why.

    Needs the extra: pip install "marchland[warning]"
    """
    from marchland.analysis.warning.warn import warn

    result = warn(**given, **keys, backtest=not no_backtest, seed=seed or 0, progress=True)
    explained = [str(result.explain(place, given["week"])) for place in given["explain"]]
    words = "\n\n".join([result.finding, *result.cautions, *explained])
    options.announce(result.summary(), words, Path(given["out"], "report.html"), as_json)

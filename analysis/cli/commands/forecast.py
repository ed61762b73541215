"""``marchland forecast``."""

from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import data_options, options


def _by_outcome(pairs: list[tuple[str, int]]) -> dict[str, list[int]]:
    return {outcome: [count for own, count in pairs if own == outcome] for outcome, _ in pairs}


@click.command()
@data_options.events
@click.option("--origin", metavar="YYYY-MM", help="The last month to use.")
@click.option("--horizon", default=6, show_default=True, help="Months to forecast.")
@click.option("--draws", default=1000, show_default=True, help="Futures to simulate.")
@click.option(
    "--backtest/--no-backtest",
    default=True,
    show_default=True,
    help="Score forecasts from six earlier origins beside simple benchmarks.",
)
@click.option("--population", type=options.INPUT, help="A table of people by district.")
@click.option("--population-column", help="Its column of people, if several could be.")
@options.pairs(
    "--threshold",
    "thresholds",
    metavar="OUTCOME=COUNT",
    value=int,
    collect=_by_outcome,
    help="Also give the chance of reaching a count, as in deaths=50. May be repeated.",
)
@options.pairs(
    "--model",
    "models",
    metavar="NAME[=WEIGHT]",
    value=float,
    default="1",
    help="event_process, recent_months or analog. Repeat it to pool models.",
)
@data_options.reading(districts=True, without=("until",))
@options.out("forecast-results")
@options.seed
@options.as_json
def command(keys: dict, out: Path, seed: int | None, as_json: bool, **choices: Any) -> None:
    """Forecast events and deaths by district and month."""
    from marchland.analysis.forecast.forecast import forecast

    result = forecast(**choices, **keys, seed=seed or 0, out=out, progress=True)
    answer = {
        "finding": result.finding,
        "months": result.months,
        "total": result.totals("all").iloc[0].dropna().to_dict(),
        "districts": result.totals("district"),
        "rising": result.rising,
        "scores": result.scores,
    }
    options.announce(answer, result.finding, out / "report.html", as_json)

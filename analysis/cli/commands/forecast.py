"""``marchland forecast``."""

from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import data_options, options


def _weights(ctx: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict:
    split = (pair.partition("=") for pair in pairs)
    return {name.strip(): click.FLOAT(weight or "1", option, ctx) for name, _, weight in split}


def _thresholds(ctx: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict:
    thresholds: dict[str, list[int]] = {}
    for outcome, equals, count in (pair.partition("=") for pair in pairs):
        if not equals:
            raise click.BadParameter(f"Write OUTCOME=COUNT, as in deaths=50, not {outcome!r}.")
        thresholds.setdefault(outcome.strip(), []).append(click.INT(count, option, ctx))
    return thresholds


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
@click.option(
    "--threshold",
    "thresholds",
    multiple=True,
    metavar="OUTCOME=COUNT",
    callback=_thresholds,
    help="Also give the chance of reaching a count, as in deaths=50. May be repeated.",
)
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NAME[=WEIGHT]",
    callback=_weights,
    help="event_process, recent_months or analog. Repeat it to pool models.",
)
@data_options.reading(districts=True, without=("until",))
@options.out("forecast-results")
@options.seed
@options.as_json
def command(keys: dict, out: Path, seed: int | None, as_json: bool, **choices: Any) -> None:
    """Forecast events and deaths by district and month."""
    from marchland.analysis.forecast.areas import totals
    from marchland.analysis.forecast.forecast import forecast

    result = forecast(**choices, **keys, seed=seed or 0, out=out, progress=True)
    answer = {
        "finding": result.finding,
        "months": result.months,
        "total": totals(result.summary, "all").iloc[0].dropna().to_dict(),
        "districts": totals(result.summary, "district"),
        "rising": result.rising,
        "scores": result.scores,
    }
    options.announce(answer, result.finding, out / "report.html", as_json)

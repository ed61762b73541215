"""The commands ``forecast`` and ``warn``."""

import re
from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import options


def _by_outcome(pairs: list[tuple[str, int]]) -> dict[str, list[int]]:
    return {outcome: [count for own, count in pairs if own == outcome] for outcome, _ in pairs}


def _covariates(_context: Any, _option: Any, texts: tuple[str, ...]) -> list[dict] | None:
    """Each ``FILE,KEY=VALUE,...`` as a dict. A comma before no key belongs to a name."""
    covariates = []
    for text in texts:
        file, *pairs = [text] if Path(text).exists() else re.split(r",(?=[^,=]+=)", text)
        keys = {key.strip(): value for key, _, value in (each.partition("=") for each in pairs)}
        covariates.append({**keys, "file": options.INPUT.convert(file, _option, _context)})
    return covariates or None


@click.command("forecast")
@options.events
@click.option("--origin", metavar="YYYY-MM", help="The last month to use.")
@click.option("--horizon", type=int, show_default="6", help="Months to forecast.")
@click.option("--draws", type=int, show_default="1000", help="Futures to simulate.")
@click.option(
    "--backtest/--no-backtest",
    default=None,
    help="Score forecasts from six earlier origins beside simple benchmarks. On by default.",
)
@click.option(
    "--previous",
    type=options.INPUT,
    metavar="DIR",
    help="An earlier forecast, to compare with and score. Its options become the defaults.",
)
@click.option(
    "--population",
    type=options.INPUT,
    multiple=True,
    help="A population raster (GeoTIFF), or a table by district. May be repeated.",
)
@click.option("--population-column", help="A table's column of people, if several could be.")
@click.option(
    "--population-unit",
    type=click.Choice(["count", "density"]),
    help="Whether a raster holds people in each cell, or per square kilometer.",
)
@click.option(
    "--radius-km", type=float, show_default="5", help="How near an event exposes someone."
)
@click.option(
    "--covariate",
    "covariates",
    multiple=True,
    metavar="FILE[,KEY=VALUE]",
    callback=_covariates,
    help="A table of a driver, as in prices.csv,commodity=Maize. May be repeated.",
)
@click.option(
    "--whole-map/--no-whole-map",
    default=None,
    help="Count provinces that look unreported as peaceful, instead of leaving them out.",
)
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
    help="event_process, direct, recent_months or analog. Repeat it to pool models.",
)
@options.reading(districts=False, without=("until",))
@options.out("forecast-results")
@options.seed
@options.as_json
def forecast_command(keys: dict, out: Path, as_json: bool, **choices: Any) -> None:
    """Forecast events, deaths and people exposed by district and month."""
    from marchland.analysis.forecast.forecast import forecast

    given = {key: value for key, value in choices.items() if value not in ((), {})}
    result = forecast(**given, **keys, out=out, progress=True)
    answer = {
        "finding": result.finding,
        "months": result.months,
        "total": result.totals("all").iloc[0].dropna().to_dict(),
        "countries": result.totals("country"),
        "districts": result.totals("district"),
        "actors": result.actors,
        "escalation": result.escalation[result.escalation["listed"]],
        "rising": result.rising,
        "scores": result.scores,
        "covariates": result.covariates,
        "changes": result.changes,
    }
    options.announce(answer, result.finding, out / "report.html", as_json)


@click.command("warn")
@options.events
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
@options.reading(districts=False, without=("until",))
@options.out("warn-results")
@options.seed
@options.as_json
def warn_command(
    keys: dict[str, Any], no_backtest: bool, seed: int | None, as_json: bool, **given: Any
) -> None:
    """Warn of escalation in the next twelve weeks, by country or district, and say why.

    Needs an extra. In marchland's folder, run: pip install ".[warning]"
    """
    if given["week"] and not given["explain"]:
        raise click.UsageError("--week goes with --explain PLACE.")
    from marchland.analysis.warning.warn import keep_compiled_networks, warn

    keep_compiled_networks()
    result = warn(**given, **keys, backtest=not no_backtest, seed=seed or 0, progress=True)
    explained = [str(result.explain(place, given["week"])) for place in given["explain"]]
    words = "\n\n".join([result.finding, *result.cautions, *explained])
    options.announce(result.summary(), words, Path(given["out"], "report.html"), as_json)

"""The commands that study a scenario."""

from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import options, precompile


@click.command("demo")
@options.out("demo-results")
@options.seed
@options.workers
@options.settings
@options.replay
@options.as_json
@click.pass_context
def demo_command(context: click.Context, out: Path, **choices: Any) -> None:
    """Run interventions on an invented country. Needs no data.

    Its input files are put in OUT/inputs, to copy and change. Files already there are kept.
    """
    precompile.start_early()
    from marchland.scenarios.presets.fictional import copy_country, country_folder

    context.invoke(run_command, scenario=country_folder() / "scenario.toml", out=out, **choices)
    copy_country(out / "inputs")


@click.command("run")
@click.argument("scenario", type=options.INPUT, default="scenario.toml")
@options.rules
@options.out("run-results")
@options.seed
@options.workers
@options.settings
@options.replay
@options.show_groups
@options.as_json
def run_command(scenario: Path, out: Path, as_json: bool, **choices: Any) -> None:
    """Run a scenario's baseline and each intervention."""
    from marchland.analysis.run import run

    result = run(scenario, out=out, progress=True, **choices)
    answer = {"finding": result.finding, "effects": result.effects}
    options.announce(answer, result.finding, out / "report.html", as_json)


@click.command("sweep")
@click.argument("scenario", type=options.INPUT, default="scenario.toml")
@options.rules
@options.out("sweep-results")
@options.seed
@options.workers
@options.cluster
@options.restart
@options.settings
@options.as_json
def sweep_command(scenario: Path, out: Path, as_json: bool, **choices: Any) -> None:
    """Run every point of a scenario's [sweep], or search them. Run it again to resume."""
    from marchland.analysis.sweeps.search_result import Search
    from marchland.analysis.sweeps.sweep import sweep

    result = sweep(scenario, out=out, progress=True, **choices)
    if isinstance(result, Search):
        answer = {"finding": result.finding, "best": result.best, "comparison": result.comparison}
        options.announce(answer, result.finding, out / "report.html", as_json)
        return
    tables = ("effects", "sensitivity", "rankings", "failures")
    summary = {"points": len(result.points), **{name: getattr(result, name) for name in tables}}
    options.announce(summary, result.finding, out / "report.html", as_json)
    if len(result.failures):
        raise click.ClickException(f"Some points failed: see {out / 'failures.csv'}.")


@click.command("calibrate")
@click.argument("scenario", type=options.INPUT, default="scenario.toml")
@options.rules
@options.out("calibrate-results")
@options.seed
@options.workers
@options.cluster
@options.restart
@options.settings
@options.as_json
def calibrate_command(scenario: Path, out: Path, as_json: bool, **choices: Any) -> None:
    """Fit the keys under a scenario's [calibrate] to data. Run it again to resume."""
    from marchland.analysis.calibration.calibrate import calibrate

    result = calibrate(scenario, out=out, progress=True, **choices)
    answer = {"finding": result.finding, "keys": result.keys}
    options.announce(answer, result.finding, out / "report.html", as_json)


@click.command("backtest")
@click.argument("scenario", type=options.INPUT, default="scenario.toml")
@click.option("--horizon", type=click.IntRange(1), help="Periods ahead: 6, or run.steps if fewer.")
@options.rules
@options.out("backtest-results")
@options.seed
@options.workers
@options.settings
@options.as_json
def backtest_command(scenario: Path, out: Path, as_json: bool, **choices: Any) -> None:
    """Score a scenario's baseline on its history, beside the default forecast and benchmarks."""
    from marchland.analysis.forecast.scenario_backtest import backtest

    result = backtest(scenario, out=out, progress=True, **choices)
    answer = {"finding": result.finding, "scores": result.scores}
    options.announce(answer, result.finding, out / "report.html", as_json)


@click.command("verify")
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False))
@options.rules
@click.option(
    "--inputs",
    type=options.INPUT,
    multiple=True,
    help="An input, or a folder that holds the inputs. May be repeated.",
)
@options.workers
@options.as_json
@click.pass_context
def verify_command(context: click.Context, folder: str, as_json: bool, **choices: Any) -> None:
    """Rerun a folder of results, and say what differs. Exits 0 only if the results agree."""
    from marchland.analysis.results.verify import verify

    result = verify(folder, progress=True, **choices)
    answer = {"finding": result.finding, "agrees": result.agrees, "differences": result.differences}
    options.announce(answer, result.finding, None, as_json)
    for kind, name, detail in () if as_json else result.differences.to_numpy():
        options.show({kind.capitalize(): f"{name}: {detail}"})
    context.exit(0 if result.agrees else 1)

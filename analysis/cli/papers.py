"""The commands for the papers' methods: ``map``, ``groups`` and ``replicate``."""

from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import options
from marchland.analysis.replications import PAPERS

Pairs = list[tuple[str, float]]


def _by_concept(name: str, about: str) -> Any:
    return options.pairs(name, metavar="CONCEPT=X", help=about, value=float, collect=list)


@click.command("map")
@click.argument("file", type=options.INPUT)
@click.option(
    "--preset",
    type=click.Choice(["paper", "fcmpy", "mental_modeler"]),
    help="Whose dynamics to use. By default Mental Modeler's for its files, else the paper's.",
)
@click.option(
    "--ratings", type=click.Choice(["paper", "fcmpy"]), help="How ratings become weights."
)
@click.option("--transpose", is_flag=True, help="Turn every link around.")
@click.option("--participant", help="Use only this expert, sheet or file.")
@_by_concept("--start", "A starting value, in the baseline too.")
@_by_concept("--push", "What if an extra input acted on the concept with this weight?")
@_by_concept("--hold", "What if the concept were held at this value?")
@_by_concept("--shock", "What if the concept started at this value?")
@click.option("--fit", type=options.INPUT, help="Fit the weights to this table of cases.")
@click.option("--spread", type=float, help="Standard deviation of each weight before the fit.")
@click.option(
    "--save-as",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Convert the map to a .csv, .mmp, .xml or .json file.",
)
@click.option(
    "--layout",
    type=click.Choice(["edges", "matrix", "xml", "json"]),
    help="Of --save-as. By default edges for .csv and xml for .mmp.",
)
@options.settings
@options.out("map-results")
@options.seed
@options.as_json
def map_command(
    file: Path,
    start: Pairs,
    push: Pairs,
    hold: Pairs,
    shock: Pairs,
    settings: dict[str, Any],
    out: Path,
    seed: int | None,
    as_json: bool,
    **keys: Any,
) -> None:
    """Weights, structure, what-ifs and conversion of one cognitive map.

    FILE is an edge list, matrix, rating sheet or Mental Modeler file, or a folder with one for
    each participant. --set takes the keys of a cognitive_map rule, as in gain=0.5. Each --push,
    --hold and --shock is tried alone, and then all together.
    """
    from marchland.analysis.cognitive_maps.running import alone_and_together
    from marchland.analysis.cognitive_maps.study import study_map

    named = {key: keys.pop(key) for key in ("preset", "transpose", "participant")}
    named["ratings.method"] = keys.pop("ratings")
    named["initial"] = dict(start)
    study = study_map(
        file,
        settings={**{key: value for key, value in named.items() if value}, **settings},
        what_ifs=alone_and_together(push=push, hold=hold, shock=shock),
        seed=seed or 0,
        out=out,
        **keys,
    )
    lines = [study.finding, study.file.example(), *study.largest_changes()]
    options.announce(study.summary(), "\n".join(lines), out / "report.html", as_json)


@click.command("groups")
@options.events
@options.reading(districts=False, without=("tolerance_km", "edges", "snap_km", "match"))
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
def groups_command(
    events: tuple[Path, ...], keys: dict[str, Any], out: Path, as_json: bool, **choices: Any
) -> None:
    """Fit and project armed actors' locations from their past events."""
    from marchland.analysis.groups.groups import locate_groups

    given = {name: value for name, value in choices.items() if value is not None}
    study = locate_groups(events, out=out, progress=True, **given, **keys)
    options.announce(study.summary(), study.finding, out / "report.html", as_json)


@click.command("replicate")
@click.argument("paper", type=click.Choice(PAPERS))
@click.option("--data", type=options.INPUT, help="Folder of real data; else invented data is used.")
@click.option(
    "--scenario", type=options.INPUT, help="Run the automaton's or Uganda's study on this scenario."
)
@options.rules
@options.settings
@options.out("replication-results")
@options.seed
@options.as_json
def replicate_command(paper: str, out: Path, as_json: bool, **choices: Any) -> None:
    """Rerun a paper's experiment and set its figures beside ours."""
    from marchland.analysis.replications.papers import replicate

    if paper == "early-warning":
        from marchland.analysis.warning.warn import keep_compiled_networks

        keep_compiled_networks()
    result = replicate(paper, out=out, progress=True, **choices)
    options.announce(result.comparison, result.finding, out / "report.html", as_json)

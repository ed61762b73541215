"""Everything about one map file: its weights, structure, behavior, what-ifs and fit."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd

from marchland.analysis.cognitive_maps import running
from marchland.analysis.cognitive_maps.fitting import SPREAD, fit_weights
from marchland.analysis.cognitive_maps.report import map_report
from marchland.analysis.cognitive_maps.result import MapStudy
from marchland.analysis.cognitive_maps.running import DRAWS, ONE_PLACE, SHORT, MapRun, WhatIf
from marchland.analysis.cognitive_maps.structure import structure
from marchland.analysis.results.result import job
from marchland.scenarios.document import with_changes
from marchland.scenarios.files import PathLike
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.readers.maps.mental_modeler import LAYOUT as MENTAL_MODELER
from marchland.scenarios.readers.maps.read import MapFile
from marchland.scenarios.readers.maps.write import Layout, write_map
from marchland.scenarios.readers.table import Tabular
from marchland.scenarios.registry import Context
from marchland.scenarios.rules.cognitive_map import CognitiveMapSettings
from marchland.scenarios.settings import validated
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap

TERM_SPREAD = 0.1  # The standard deviation of one term's triangle: even a unanimous word is vague.
STOPPING_KEYS = {"preset", "tolerance", "patience", "max_iterations", "watch"}


@job(MapStudy, outputs=("save_as",))
def study_map(
    path: PathLike,
    *,
    settings: Mapping[str, object] | None = None,
    what_ifs: Mapping[str, WhatIf] | None = None,
    fit: Tabular | None = None,
    spread: float | None = None,
    save_as: PathLike | None = None,
    layout: Layout | None = None,
    seed: int = 0,
    out: PathLike | None = None,
) -> MapStudy:
    """Read a map, measure it, run it and try what-ifs on it.

    Parameters
    ----------
    path
        A map file, or a folder with one for each participant.
    settings
        Dotted keys of a ``cognitive_map`` rule, such as ``preset``, ``gain``, ``transpose`` or
        ``initial.jobs``. The preset is ``mental_modeler`` for that tool's files, else ``paper``.
    what_ifs
        Changes by name, tried along with any scenarios saved in the file.
    fit, spread
        Cases to fit the weights to, and the prior's standard deviation. By default that is 0.2
        or, with several experts, follows their disagreement on each link.
    save_as, layout
        Where to save the map, fitted if it was; see :func:`write_map`.
    seed
        Keys the draws of random starts.
    out
        A folder for the report, the tables and ``run.json``.

    Returns
    -------
    MapStudy
        With the tables ``weights``, ``concepts``, ``loops``, ``trajectory`` and ``what_ifs``.

    Examples
    --------
    >>> aid = marchland.WhatIf(push={"jobs": 0.3})
    >>> study = marchland.study_map("map.csv", what_ifs={"aid": aid})
    >>> study.run.ending
    'fixed point'
    """
    if (spread is not None and fit is None) or (layout is not None and save_as is None):
        raise MarchlandError("--spread goes with --fit, and --layout with --save-as.")
    if save_as is not None:
        _check_save_as(Path(save_as), [path, fit], out)
    settings = settings or {}
    keys = _section(path, settings)
    file, preset = keys.open(), str(keys.preset)
    context = Context(
        world=ONE_PLACE,
        districts=Districts(ONE_PLACE),
        calendar=Calendar(),
        panel=None,
        tables={},
        rules={},
    )
    rule, weights, fitted = keys.build(context), file.panel.agreement(), None
    if fit is not None:
        fitted = fit_weights(rule, fit, spread=_spread(weights) if spread is None else spread)
        rule = replace(rule, map=fitted.map)
    changes = {**_saved_scenarios(file, rule), **(what_ifs or {})}
    if preset == "paper" and not STOPPING_KEYS & settings.keys():
        rule = _run_to_the_limit(rule, changes, seed)
    draws, measured = running.draws_of(rule), structure(rule.map)
    ends = running.final_values([rule] * draws, {}, preset, seed)[:, 0]
    final = pd.DataFrame({"concept": rule.map.concepts, "final": ends.mean(axis=0)})
    if draws > 1:
        final["final_low"], final["final_high"] = np.quantile(ends, running.MIDDLE_90, axis=0)
    of_panel = changes and len(file.panel.experts) > 1 and fitted is None and not keys.weights
    redrawn = map(file.panel.map, range(DRAWS)) if of_panel else None
    table = running.what_ifs(rule, changes, preset, seed, redrawn)
    starts = int(np.clip(100_000 // (len(weights) + 1), 8, 256))
    resting_states = running.resting_states(rule, starts, seed)
    if save_as is not None:
        write_map(rule.map, save_as, layout, file.annotations)
    asked = {"what_ifs": {name: asdict(each) for name, each in changes.items()}, "spread": spread}
    return MapStudy(
        file=file,
        preset=preset,
        weights=weights,
        structure=measured,
        run=MapRun(rule, seed=seed),
        draws=draws,
        concepts=measured.concepts.merge(final, on="concept"),
        resting_states=resting_states,
        what_ifs=table,
        fit=fitted,
        reporter=map_report,
        record={"settings": {"preset": preset, **settings, **asked}, "seed": seed},
    )


def _section(path: PathLike, settings: Mapping[str, object]) -> CognitiveMapSettings:
    if not Path(path).exists():
        raise MarchlandError(f"There is no file {str(path)!r}.")
    given = with_changes({"type": "cognitive_map", "map": path}, settings)
    keys = validated(CognitiveMapSettings, given)
    usual = "mental_modeler" if keys.open().layout == MENTAL_MODELER else "paper"
    return keys if keys.preset else validated(CognitiveMapSettings, {**given, "preset": usual})


def _check_save_as(save_as: Path, inputs: list[Tabular | None], out: PathLike | None) -> None:
    taken = [Path(each) for each in inputs if isinstance(each, str | Path)]
    taken += [Path(out, file) for file in MapStudy.TABLES.values() if out is not None]
    if save_as.resolve() in {each.resolve() for each in taken}:
        raise MarchlandError(
            f"The map would replace {save_as.name}, which is an input or one of the results. "
            "Give --save-as another place."
        )


def _saved_scenarios(file: MapFile, rule: CognitiveMap) -> dict[str, WhatIf]:
    """Those that the rule can run. Mental Modeler can hold a concept below 0, where others end."""
    return {
        name: WhatIf(hold=held)
        for name, held in file.annotations.scenarios.items()
        if min(held.values()) >= rule.bounds[0] and held.keys() <= set(rule.map.concepts)
    }


def _run_to_the_limit(rule: CognitiveMap, changes: Mapping[str, WhatIf], seed: int) -> CognitiveMap:
    """The rule, with a stricter stop if the paper's would halt a run that is still on its way."""
    baseline = MapRun(rule, seed=seed)
    runs = [baseline, *(change.run(baseline) for change in changes.values())]
    if any(run.period == 1 and (run.drift > SHORT or not run.settled) for run in runs):
        # The slowest approach, that of a concept which nothing feeds, meets this within the cap.
        return replace(rule, tolerance=3e-6, max_iterations=running.TO_THE_LIMIT["max_iterations"])
    return rule


def _spread(weights: pd.DataFrame) -> float | dict[tuple[str, str], float]:
    if "error" not in weights:
        return SPREAD
    links = zip(weights.source, weights.target, strict=True)
    return dict(zip(links, np.hypot(weights.error, TERM_SPREAD), strict=True))

"""Everything about one map file: its weights, structure, behavior, what-ifs and fit."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from marchland.analysis.cognitive_maps.posterior import SPREAD, MapFit
from marchland.analysis.cognitive_maps.running import (
    ONE_PLACE,
    MapRun,
    WhatIf,
    resting_states,
)
from marchland.analysis.cognitive_maps.running import what_ifs as compare
from marchland.analysis.cognitive_maps.structure import Structure, structure
from marchland.analysis.results.records import results_folder, run_record
from marchland.scenarios.document import with_changes
from marchland.scenarios.files import PathLike, write_csv
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.readers.maps.mental_modeler import LAYOUT as MENTAL_MODELER
from marchland.scenarios.readers.maps.read import MapFile
from marchland.scenarios.readers.maps.weights import REDRAWS
from marchland.scenarios.readers.maps.write import Layout, edge_list, write_map
from marchland.scenarios.readers.table import Tabular
from marchland.scenarios.registry import Context
from marchland.scenarios.rules.cognitive_map import CognitiveMapSettings
from marchland.scenarios.settings import validated
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap

TERM_SPREAD = 0.1  # The standard deviation of one term's triangle: even a unanimous word is vague.
TABLES = ("weights", "concepts", "loops", "trajectory", "what_ifs", "fit", "fitted_map")


@dataclass(frozen=True, kw_only=True)
class MapStudy:
    """What :func:`study_map` found. After a fit, all but ``weights`` describe the fitted map.

    Attributes
    ----------
    weights
        A row for each link, with the experts' disagreement where there are several.
    run
        The map from its starting values.
    resting_states
        Where random starts end; the index is each state's share of them.
    what_ifs
        A row for each what-if and concept. With several experts, ``low`` and ``high`` hold 90% of
        the differences under redrawn panels.
    """

    file: MapFile
    preset: str
    weights: pd.DataFrame
    structure: Structure
    run: MapRun
    resting_states: pd.DataFrame
    what_ifs: pd.DataFrame
    fit: MapFit | None

    def sentence(self) -> str:
        """The finding."""
        measures, top = self.structure.measures, self.structure.concepts.concept[0]
        return (
            f"The map has {measures['concepts']} concepts and {measures['links']} links, and "
            f"'{top}' is the most central. {self.run.sentence()}"
        )

    def largest_changes(self) -> list[str]:
        """A line for each what-if, with the three concepts that it moves most."""
        lines = []
        for name, rows in self.what_ifs.groupby("what_if", sort=False):
            changes = rows[~rows.held].set_index("concept").difference.round(3)
            top = changes[changes != 0].sort_values(key=abs, ascending=False).head(3)
            moved = ", ".join(f"{concept} {change:+.3f}" for concept, change in top.items())
            lines.append(f"{name}: {moved or 'nothing else changes'}")
        return lines

    def summary(self) -> dict[str, Any]:
        """The result as plain values and tables, for JSON."""
        run = self.run
        return {
            **self.file.summary(),
            "weights": self.weights,
            "measures": self.structure.measures,
            "centrality": self.structure.concepts,
            "loops": self.structure.loops,
            "preset": self.preset,
            "ending": run.ending,
            "iterations": run.iterations,
            "period": run.period,
            "final": run.final.to_dict(),
            "what_ifs": self.what_ifs,
            "fit": self.fit and {"links": self.fit.links, "errors": self.fit.errors},
        }


def study_map(
    path: PathLike,
    *,
    settings: Mapping[str, Any] | None = None,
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
    """
    if (spread is not None and fit is None) or (layout is not None and save_as is None):
        raise MarchlandError("--spread goes with --fit, and --layout with --save-as.")
    inputs = [path, *([] if fit is None or isinstance(fit, pd.DataFrame) else [fit])]
    _check_overwrites(inputs, save_as, out)
    keys = _section(path, settings or {})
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
        from marchland.analysis.cognitive_maps.fitting import fit_weights

        fitted = fit_weights(rule, fit, spread=_spread(weights) if spread is None else spread)
        rule = replace(rule, map=fitted.map)
    # Mental Modeler can hold a concept below 0, where other dynamics end.
    saved = {
        name: WhatIf(hold=held)
        for name, held in file.annotations.scenarios.items()
        if min(held.values()) >= rule.bounds[0] and held.keys() <= set(rule.map.concepts)
    }
    changes = {**saved, **(what_ifs or {})}
    table = compare(rule, changes, preset, seed)
    if changes and len(file.panel.experts) > 1 and fitted is None and not keys.weights:
        table["low"], table["high"] = _redrawn(file, rule, changes, preset, seed)
    study = MapStudy(
        file=file,
        preset=preset,
        weights=weights,
        structure=structure(rule.map),
        run=MapRun(rule, seed=seed),
        resting_states=resting_states(
            rule, int(np.clip(100_000 // (len(weights) + 1), 8, 256)), seed
        ),
        what_ifs=table,
        fit=fitted,
    )
    if save_as is not None:
        write_map(rule.map, save_as, layout, file.annotations)
    if out is not None:
        resolved = {
            "preset": preset,
            **(settings or {}),
            "what_ifs": {name: asdict(change) for name, change in changes.items()},
            "spread": spread,
        }
        _write(study, run_record("map", resolved, inputs, seed), Path(out))
    return study


def _section(path: PathLike, settings: Mapping[str, Any]) -> CognitiveMapSettings:
    if not Path(path).exists():
        raise MarchlandError(f"There is no file {str(path)!r}.")
    given = with_changes({"type": "cognitive_map", "map": path}, settings)
    keys = validated(CognitiveMapSettings, given)
    usual = "mental_modeler" if keys.open().layout == MENTAL_MODELER else "paper"
    return keys if keys.preset else validated(CognitiveMapSettings, {**given, "preset": usual})


def _check_overwrites(
    inputs: list[PathLike], save_as: PathLike | None, out: PathLike | None
) -> None:
    read = {Path(each).resolve() for each in inputs}
    results = {Path(out, f"{name}.csv").resolve() for name in TABLES if out is not None}
    saved = set() if save_as is None else {Path(save_as).resolve()}
    if clashes := (read & (results | saved)) | (results & saved):
        raise MarchlandError(
            f"The results would replace {min(clashes).name}, which is an input or the saved "
            "map. Give --out or --save-as another place."
        )


def _spread(weights: pd.DataFrame) -> float | dict[tuple[str, str], float]:
    if "error" not in weights:
        return SPREAD
    links = zip(weights.source, weights.target, strict=True)
    return dict(zip(links, np.hypot(weights.error, TERM_SPREAD), strict=True))


def _redrawn(
    file: MapFile, rule: CognitiveMap, changes: Mapping[str, WhatIf], preset: str, seed: int
) -> Any:
    count, differences = len(rule.map.concepts), []
    for draw in range(REDRAWS):
        baseline = MapRun(replace(rule, map=file.panel.map(draw)), seed=seed)
        runs = (change.run(baseline, preset, seed) for change in changes.values())
        differences.append(np.ravel([run.values[:count] - baseline.values for run in runs]))
    return np.quantile(differences, [0.05, 0.95], axis=0)


def _write(study: MapStudy, record: dict[str, Any], out: Path) -> None:
    from marchland.analysis.cognitive_maps.report import map_report

    concepts = study.structure.concepts
    tables = {
        "weights.csv": study.weights,
        "concepts.csv": concepts.assign(final=concepts.concept.map(study.run.final)),
        "loops.csv": study.structure.loops,
        "what_ifs.csv": study.what_ifs,
        "trajectory.csv": study.run.trajectory.reset_index(allow_duplicates=True),
    }
    if study.fit is not None:
        tables |= {"fit.csv": study.fit.links, "fitted_map.csv": edge_list(study.fit.map)}
    with results_folder(out, record) as folder:
        for name, table in tables.items():
            write_csv(table, folder / name)
        map_report(study).write(folder / "report.html")

"""A scenario joined to its design: each point as a trial."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from marchland.analysis.results.effects import COST, has_cost
from marchland.analysis.results.parquet import check_outcome_names
from marchland.analysis.sweeps.designs import CASE, EXPERTS, make_design
from marchland.analysis.sweeps.trials import Batch, Trial, reason, run_batch
from marchland.scenarios.draws import draws_of, slot_of
from marchland.scenarios.expert_ranges import with_expert_ranges
from marchland.scenarios.files import file_stamps
from marchland.scenarios.readers.maps.read import MapFileSettings
from marchland.scenarios.scenario import Scenario
from marchland.scenarios.settings import validated
from marchland.scenarios.sweep import SweepSettings
from marchland.simulation.errors import MarchlandError, unknown

PROBES = 8


class Experiment:
    """The sweep that a scenario describes.

    Attributes
    ----------
    files, stamps
        The scenario's inputs and any that a point puts in their place, and how they were at first.
    shared
        The swept keys that may differ among the replicates of one block.
    combinations
        For each combined arm, the single interventions that it is made of.
    signs
        For each outcome, 1 if more is better and -1 if less is.
    """

    def __init__(self, scenario: Scenario) -> None:
        if not scenario.settings.sweep:
            raise MarchlandError(
                f"{scenario.name or 'The scenario'} has no [sweep] section. Add one with a line "
                'for each swept key, as in "run.steps" = [12, 24].'
            )
        self.scenario = scenario
        section = with_expert_ranges(scenario.settings.sweep, scenario, "sweep")
        self.settings = settings = validated(SweepSettings, section, "sweep")
        self.design = make_design(settings, scenario.settings.run.seed)
        self.keys = [*settings.vary, *dict.fromkeys(key for case in settings.cases for key in case)]
        self.cost = has_cost(scenario.arms) or any(
            key.startswith("interventions.") and key.endswith(f".{COST}") for key in self.keys
        )
        check_outcome_names(scenario.outcomes, [COST] * self.cost)
        self.arms, self.outcomes = list(scenario.arms), [*scenario.outcomes, *[COST] * self.cost]
        self.shared = [k for k in settings.vary if slot_of(scenario, k, self.design.values[k])]
        if settings.design != "search" and (missing := set(settings.maximize) - set(self.outcomes)):
            problem = unknown("outcome", min(missing), self.outcomes)
            raise MarchlandError(f"sweep.maximize: {problem}")
        check_outcome_names(self.outcomes, ("point", "arm", "replicate", "alarms", "error", CASE))
        self.signs = np.where(np.isin(self.outcomes, settings.maximize), 1, -1)
        sections = scenario.settings.interventions
        single = {scenario.arms[name][0]: name for name in sections if not sections[name].combine}
        self.combinations = {
            name: [single[part] for part in arm] for name, arm in scenario.arms.items() if arm[1:]
        }
        self._panels = self._maps_with_experts() if settings.resample_experts else []
        self._check_keys()
        listed = [settings.cases, *(factor.values for factor in settings.vary.values())]
        swapped = _files_named(listed, scenario.folder)
        self.files = tuple(dict.fromkeys([*scenario.files, *swapped]))
        self.stamps = file_stamps(self.files)

    def changes(self, point: int) -> dict[str, Any]:
        """The dotted keys that turn the scenario into one point."""
        changes = self.design.point(point)
        draw = changes.pop(EXPERTS, None)
        return changes | {f"rules.{name}.{EXPERTS}": draw for name in self._panels}

    def trial(self, changes: Mapping[str, Any]) -> Trial | str:
        """The scenario with these changes, loaded and fitted, or the reason that it cannot be."""
        changed = self._changed(changes)
        return changed if isinstance(changed, str) else Trial.of(changed, cost=self.cost)

    def trials(self, points: Iterable[int]) -> list[tuple[list[int], Trial | str]]:
        """Points with their trials. Those that differ only in ``shared`` keys have one together."""
        groups: dict[str, list[int]] = {}
        for point in points:
            rest = [value for key, value in self.changes(point).items() if key not in self.shared]
            groups.setdefault(repr((rest, self.design.point(point).keys())), []).append(point)
        return [each for group in groups.values() for each in self._together(group)]

    def run(self, points: Iterable[int]) -> Batch:
        """Load, fit and run points, as :func:`run_batch` does."""
        return run_batch(self.trials(points))

    def _changed(self, changes: Mapping[str, Any]) -> Scenario | str:
        try:
            changed = self.scenario.with_settings(changes)
        except Exception as error:  # A user's rule may raise anything; other points must go on.
            return reason(error)
        if (list(changed.arms), changed.outcomes) != (self.arms, self.scenario.outcomes):
            return "Every point must keep the scenario's outcomes and its interventions' names."
        return changed

    def _together(self, points: list[int]) -> list[tuple[list[int], Trial | str]]:
        if self.shared and points[1:]:
            first = self._changed(self.changes(points[0]))
            table = {key: [self.design.values[key][n] for n in points] for key in self.shared}
            if not isinstance(first, str):
                draws = draws_of(first, {key: np.array(table[key]) for key in table}, len(points))
                if not draws.rebuilt:
                    return [(points, replace(Trial.of(first, cost=self.cost), points=draws))]
        return [([point], self.trial(self.changes(point))) for point in points]

    def _maps_with_experts(self) -> list[str]:
        names = [
            name
            for name, section in self.scenario.rule_settings.items()
            if isinstance(section, MapFileSettings)
            and section.map is not None
            and len(getattr(section.open().panel, "experts", ())) > 1
        ]
        if not names:
            raise MarchlandError(
                f"sweep.{EXPERTS}: No map here comes from several experts. Give a rating file, "
                "or a workbook with a sheet for each participant."
            )
        return names

    def _check_keys(self) -> None:
        for key in self.keys:
            if key.partition(".")[0] == "sweep":
                raise MarchlandError(f"sweep: {key!r} is a key of the sweep itself. Remove it.")
        for key, factor in self.settings.vary.items():
            written: Any = self.scenario.document
            for part in key.split("."):
                written = written.get(part) if isinstance(written, Mapping) else None
            items = [value for value in factor.values or () if not isinstance(value, list | tuple)]
            if isinstance(written, list) and items and len(items) == len(factor.values or ()):
                raise MarchlandError(
                    f"sweep: {key!r} takes a list, so give a list of lists: {[items]} for one "
                    f"point with them all, or {[[item] for item in items]} for a point each."
                )
        # A misspelled key fails everywhere, and should not cost a whole sweep to find.
        spread = np.unique(np.linspace(0, len(self.design) - 1, PROBES).astype(int))
        if all(isinstance(self.trial(self.changes(int(point))), str) for point in spread):
            raise MarchlandError(f"sweep: At {self.changes(0)}: {self.trial(self.changes(0))}")


def _files_named(values: Iterable[Any], folder: Path) -> Iterator[Path]:
    for value in values:
        if isinstance(value, Mapping | list | tuple):
            yield from _files_named(value.values() if isinstance(value, Mapping) else value, folder)
        elif value and isinstance(value, str | Path) and (folder / value).exists():
            yield (folder / value).resolve()

"""The paper's experiment on any scenario that has an analog rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from marchland.analysis.replications.automaton.report import study_page
from marchland.analysis.replications.automaton.result import (
    DRAWS,
    ENSEMBLE,
    NEAREST,
    ONE_STEP,
    PUBLISHED,
    RECURSIVE,
    STANDARDIZED,
    WEIGHTED,
    AutomatonStudy,
    measures,
)
from marchland.analysis.replications.frame import rule_of
from marchland.analysis.results.backtest import point_benchmarks
from marchland.analysis.results.result import Rules, job
from marchland.analysis.results.scores import crps
from marchland.analysis.results.workers import progress_bar
from marchland.scenarios.data.table_values import table_series
from marchland.scenarios.files import PathLike
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.arrays import Array
from marchland.simulation.engine import Engine
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.interventions import Intervention
from marchland.simulation.kernels.streams import Random
from marchland.simulation.panel import Panel
from marchland.simulation.recording import record_run
from marchland.simulation.rules.analog.rule import Analog
from marchland.simulation.world import World

MAX_PLACEBOS = 9999
#: Forecasts by mode, outcome and model, shape (period, district).
Forecasts = dict[tuple[str, str, str], Array]


@dataclass(frozen=True, eq=False)
class Trial:
    """A panel whose periods from ``first`` on are held out. Forecasts start there."""

    panel: Panel
    world: World
    first: int

    def fit(self, rule: Analog) -> Analog:
        """The rule, fitted to the periods before the held-out ones."""
        return rule.fit(self.panel.before(self.first), self.world)

    def one_step(self, rule: Analog) -> dict[str, Array]:
        """Each period from the observed one before it, shape (period, district)."""
        return rule.learned.one_step(self.panel, self.world, self.first)

    def recursive(
        self,
        rule: Analog,
        interventions: Sequence[Intervention] = (),
        replicates: int = 1,
        seed: int = 0,
    ) -> dict[str, Array]:
        """Each period from the predicted one before it, shape (period, district, replicate).

        The context columns are the observed ones, as in the paper.
        """
        engine = Engine(
            self.world,
            [rule],
            inputs={name: self.panel.series[name][self.first - 1 :] for name in rule.reads},
            calendar=self.panel.calendar.starting_at(self.first - 1),
            replicates=replicates,
            seed=seed,
        )
        steps = len(self.panel) - self.first
        run = record_run(engine, steps, rule.outcomes, "all", interventions)
        return {name: values[1:] for name, values in run.values.items()}

    def what_if(self, rule: Analog, group: str, scale: float) -> dict[str, Array]:
        """The change in each district's predicted total when a group of columns is scaled."""
        changes = rule.expand(Intervention(target=group, scale=scale))
        usual, scaled = self.recursive(rule), self.recursive(rule, changes)
        return {name: (scaled[name] - usual[name]).sum(axis=(0, 2)) for name in usual}

    def cells_with(self, columns: Sequence[str]) -> int:
        """How many held-out district-periods before the last have any of some columns."""
        values = [self.panel.series[name][self.first : -1] for name in columns]
        return int(np.any(values, axis=0).sum())

    def shuffled(self, columns: Sequence[str], order: Array) -> Self:
        """The trial with each district given another's whole history of some columns."""
        series = {name: np.take(self.panel.series[name], order, axis=1) for name in columns}
        return replace(self, panel=self.panel.with_series(series))


@job(AutomatonStudy)
def study_automaton(
    scenario: PathLike | Scenario,
    *,
    rules: Rules = (),
    holdout: int = 12,
    group: str | None = None,
    scale: float = 2.0,
    placebos: int = 19,
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    progress: bool = False,
) -> AutomatonStudy:
    """Score a scenario's analog rule on the end of its history, and ask what more aid would do.

    Parameters
    ----------
    scenario
        A scenario or its file, with a history and one ``analog`` rule.
    rules
        Python files whose rules, agents and couplings the scenario may name.
    holdout
        The number of last periods that no library, scale or weight may see.
    group, scale
        The column group of the what-if, by default ``aid`` if there is one, and its factor.
    placebos
        How often to repeat the what-if with that group's histories shuffled among districts.
    settings
        Dotted scenario keys to change.
    seed
        Keys the ensemble's draws and the shuffles.
    out
        A folder for ``report.html``, the tables and ``run.json``. Without it, nothing is written.
    progress
        Show a progress bar.

    Returns
    -------
    AutomatonStudy
        With the tables ``scores``, ``forecasts``, ``weights``, ``what_if`` and ``placebos``.

    Examples
    --------
    >>> rules = {"violence": {"type": "analog", "weights": "standardized"}}
    >>> alone = {"rules": rules, "run.outcomes": ["events"]}
    >>> study = marchland.study_automaton("scenario.toml", holdout=3, settings=alone)
    >>> sorted(set(study.scores["mode"]))
    ['one_step', 'recursive']
    """
    scenario = load_scenario(scenario, {"run.steps": 1, "interventions": {}, **(settings or {})})
    given = rule_of(scenario, Analog, "analog")
    rule = _alone(given)
    group = group or ("aid" if "aid" in rule.columns else None)
    if group is not None and group not in rule.columns:
        raise unknown("group of columns", group, rule.columns)
    if not 1 <= placebos <= MAX_PLACEBOS:
        raise MarchlandError(f"placebos must lie between 1 and {MAX_PLACEBOS:,}, not {placebos}.")
    trial = _trial(scenario, rule, holdout)
    rule = trial.fit(rule)
    forecasts, draws = _forecasts(trial, rule, seed)
    effects = [] if group is None else _effects(trial, rule, group, scale, placebos, seed, progress)
    world = trial.world
    asked = {"holdout": holdout, "group": group, "scale": scale, "placebos": placebos}
    return AutomatonStudy(
        scores=_scores(trial, forecasts, draws),
        forecasts=_long(trial, forecasts),
        weights=_weights(rule),
        what_if=pd.DataFrame(
            {"district": world.ids, "name": world.names, **effects[0]} if effects else {}
        ),
        placebos=pd.DataFrame(
            [
                (name, shuffle, np.sum(change < 0), np.sum(change > 0), change.sum())
                for shuffle, effect in enumerate(effects)
                for name, change in effect.items()
            ],
            columns=["outcome", "shuffle", "down", "up", "change"],
        ),
        group=group,
        scale=scale,
        scaled_cells=0 if group is None else trial.cells_with(rule.columns[group]),
        left_out=given.simulated,
        rule=rule,
        scenario=scenario,
        reporter=study_page,
        record={"settings": asked | scenario.resolved(), "seed": seed},
    )


def _alone(rule: Analog) -> Analog:
    """The rule as the paper has it: with one analog, and no column from another rule."""

    def kept(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(name for name in names if name not in rule.simulated)

    columns = {group: kept(names) for group, names in rule.columns.items() if kept(names)}
    alone = replace(
        rule, columns=columns, own_only=kept(rule.own_only), simulated=(), weights="search"
    )
    weights, keys = rule.weights, alone.layout.keys
    if not isinstance(weights, str):
        weights = {
            name: {k: w for k, w in own.items() if k in keys} for name, own in weights.items()
        }
    return replace(alone, weights=weights, nearest=1)


def _trial(scenario: Scenario, rule: Analog, holdout: int) -> Trial:
    assert scenario.history is not None
    panel, world = scenario.history.panel, scenario.setup.world
    if not 1 <= holdout <= len(panel) - 3:
        raise MarchlandError(
            f"holdout must lie between 1 and {len(panel) - 3}, since the history has "
            f"{len(panel)} periods and three are needed to learn from. It is {holdout}."
        )
    panel = panel.with_series(table_series(scenario.tables, [rule], panel))
    return Trial(panel, world, len(panel) - holdout)


def _forecasts(trial: Trial, rule: Analog, seed: int) -> tuple[Forecasts, dict[str, Array]]:
    """Every model's point forecasts, and the ensemble's draws."""
    models = {WEIGHTED: rule, STANDARDIZED: trial.fit(replace(rule, weights="standardized"))}
    if rule.match_zeros:
        models[PUBLISHED] = trial.fit(replace(rule, match_zeros=False))
    forecasts = {}
    for model, fitted in models.items():
        stepwise, fed_back = trial.one_step(fitted), trial.recursive(fitted)
        for name in rule.outcomes:
            forecasts[ONE_STEP, name, model] = stepwise[name]
            forecasts[RECURSIVE, name, model] = fed_back[name][..., 0]
    draws = trial.recursive(replace(rule, nearest=NEAREST), replicates=DRAWS, seed=seed)
    for name in rule.outcomes:
        forecasts[RECURSIVE, name, ENSEMBLE] = np.median(draws[name], axis=-1)
        for mode in (ONE_STEP, RECURSIVE):
            naive = point_benchmarks(
                trial.panel.series[name], trial.first, recursive=mode == RECURSIVE
            )
            forecasts |= {(mode, name, model): values for model, values in naive.items()}
    return dict(sorted(forecasts.items(), key=lambda item: item[0][:2])), draws


def _scores(trial: Trial, forecasts: Forecasts, draws: Mapping[str, Array]) -> pd.DataFrame:
    """Every model is scored on the same cells: those that were observed and that all predict."""
    rows = []
    for (mode, name, model), predicted in forecasts.items():
        counts = trial.panel.series[name]
        observed, previous = counts[trial.first :], counts[trial.first - 1 : -1]
        rivals = [values for key, values in forecasts.items() if key[:2] == (mode, name)]
        cells = np.isfinite([observed, *rivals]).all(axis=0)
        row = measures(predicted[cells], observed[cells], previous[cells])
        # The CRPS of a single number is its absolute error.
        spread = crps(draws[name][cells], observed[cells]).mean() if model == ENSEMBLE else None
        row["crps"] = row["mae"] if spread is None else spread
        rows.append({"mode": mode, "outcome": name, "model": model, **row, "cells": cells.sum()})
    return pd.DataFrame(rows)


def _long(trial: Trial, forecasts: Forecasts) -> pd.DataFrame:
    periods = [trial.panel.calendar.label(each) for each in range(trial.first, len(trial.panel))]
    cells = pd.MultiIndex.from_product([periods, trial.world.ids], names=["period", "district"])
    tables = {
        key: pd.DataFrame(
            {
                "predicted": values.ravel(),
                "observed": trial.panel.series[key[1]][trial.first :].flat,
            },
            cells,
        )
        for key, values in forecasts.items()
    }
    return pd.concat(tables, names=["mode", "outcome", "model"]).reset_index()


def _weights(rule: Analog) -> pd.DataFrame:
    memory = rule.learned
    tables = []
    for name, weights in memory.weights.items():
        search = memory.searches.get(name)
        rows = [weights] if search is None else {**search.settings, "mae": search.errors}
        tables.append(pd.DataFrame(rows).assign(outcome=name).set_index("outcome"))
    return pd.concat(tables).reset_index()


def _effects(
    trial: Trial, rule: Analog, group: str, scale: float, placebos: int, seed: int, progress: bool
) -> list[dict[str, Array]]:
    """The what-if on the real table and then on shuffled ones, all with the same weights."""
    effects = [trial.what_if(rule, group, scale)]
    fixed = replace(rule, weights=rule.learned.weights)
    random = Random(seed, "automaton", 0, np.arange(placebos), len(trial.world))
    with progress_bar("Placebos", placebos, progress) as advance:
        for order in random.uniform("shuffle").argsort(axis=0).T:
            shuffled = trial.shuffled(rule.columns[group], order)
            effects.append(shuffled.what_if(shuffled.fit(fixed), group, scale))
            advance(1)
    return effects

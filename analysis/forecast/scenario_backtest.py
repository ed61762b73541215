"""The job ``backtest``: a scenario's baseline, scored on its own history."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd

from marchland.analysis.calibration.observations import history_fields, rewound
from marchland.analysis.forecast.models import pooled
from marchland.analysis.forecast.review import MODEL_NAMES
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import Chart, Line
from marchland.analysis.reports.receipts import add_districts, add_history
from marchland.analysis.reports.wording import percent, signed_percent, titled
from marchland.analysis.results.backtest import MONTHLY, OURS, YEAR, Backtest, origins, overall
from marchland.analysis.results.naming import add_basis
from marchland.analysis.results.result import Result, Rules, job, scenario_record
from marchland.analysis.results.workers import in_order, progress_bar, replicate_blocks
from marchland.scenarios.data.receipt import counted
from marchland.scenarios.document import Document
from marchland.scenarios.files import PathLike
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.arrays import Arrays
from marchland.simulation.errors import MarchlandError
from marchland.simulation.recording import BASELINE, simulate

SCENARIO = "scenario"
HORIZON, ENOUGH_DRAWS = 6, 100
NAMES = MODEL_NAMES | {SCENARIO: "This scenario", OURS: "The default forecast"}
MAX_VALUES = 50_000_000


@dataclass(frozen=True, kw_only=True, eq=False)
class ScenarioBacktest(Result):
    """A scenario's scores beside those of the default forecast and the benchmarks.

    Attributes
    ----------
    backtest
        One row an outcome, model and horizon, as for a forecast. The scenario's baseline is the
        model ``scenario``, and the default forecast is ``marchland``.
    scores
        The same over all horizons.
    origins
        The last period that each of the forecasts could see.
    """

    COMMAND = "backtest"
    TABLES: ClassVar = {"backtest": "backtest.csv", "scores": "scores.csv"}

    backtest: pd.DataFrame
    scores: pd.DataFrame
    origins: list[str]
    scenario: Scenario = field(repr=False)

    @property
    def finding(self) -> str:
        """The scenario's error in its first outcome, beside the others'."""
        outcome = self.scores["outcome"].iloc[0]
        errors = self.scores[self.scores["outcome"] == outcome].set_index("model")["crps"]
        own, rivals = errors[SCENARIO], errors.drop([SCENARIO, OURS], errors="ignore")
        best = _named(rivals.idxmin()).lower()
        against = [f"{_compared(own, rivals.min())} the best benchmark's ({best})"]
        if OURS in errors:
            against.append(f"{_compared(own, errors[OURS])} the default forecast's")
        ahead = counted(self.backtest["horizon"].max(), self.scenario.setup.calendar.unit)
        sentence = (
            f"From {counted(len(self.origins), 'past origin')}, up to {ahead} ahead, the "
            f"scenario's error in {outcome} is {', and '.join(against)}."
        )
        if any(each.settings.fitted for each in self.scenario.drawn.values()):
            sentence += " If its keys were calibrated to these same periods, that flatters it."
        return sentence


@job(ScenarioBacktest)
def backtest(
    scenario: PathLike | Document | Scenario,
    *,
    rules: Rules = (),
    horizon: int | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int | None = None,
    workers: int | None = None,
    out: PathLike | None = None,
    progress: bool = False,
) -> ScenarioBacktest:
    """Fit a scenario to its history up to each of several origins, and score what it foresaw.

    Parameters
    ----------
    scenario
        A scenario, its file, or that file's contents as nested dicts. It needs a history.
    rules
        Python files whose rules, agents and couplings the scenario may name.
    horizon
        How many periods ahead: by default 6, or ``run.steps`` if that is fewer.
    settings, seed
        Dotted keys to change, and a value in place of ``run.seed``.
    workers
        Processes to use, which never changes the results.
    out
        A folder for the results.
    progress
        Show a progress bar.

    Returns
    -------
    ScenarioBacktest
        The ``finding``, and the tables ``backtest`` and ``scores``.

    Examples
    --------
    >>> result = marchland.backtest("scenario.toml", horizon=1, settings={"run.replicates": 20})
    >>> result.scores["model"].tolist()[:3]
    ['scenario', 'marchland', 'all_zero']
    """
    loaded = load_scenario(scenario, settings, seed)
    if loaded.history is None or "events" not in history_fields(loaded):
        raise MarchlandError(
            "A backtest compares simulated events with recorded ones. Give the scenario a "
            "[history], and a rule that writes events."
        )
    panel, world, run = loaded.history.panel, loaded.setup.world, loaded.settings.run
    horizon = min(HORIZON, run.steps) if horizon is None else horizon
    if horizon < 1 or not (past := origins(panel, horizon)):
        raise MarchlandError(
            f"The history has {counted(len(panel), panel.calendar.unit)}. A backtest needs {YEAR}, "
            f"and after them a horizon of 1 or more (not {horizon})."
        )
    if horizon * len(world) * run.replicates > MAX_VALUES:
        most = MAX_VALUES // (horizon * len(world))
        raise MarchlandError(
            f"A backtest here holds up to {most:,} replicates. Lower run.replicates."
        )
    protocol = _protocol(panel.calendar.unit)
    forecasts = in_order(partial(_forecasts, loaded, horizon), past, workers)
    with closing(forecasts), progress_bar("Backtesting", len(past), progress) as advance:

        def predict(_: object) -> Mapping[str, Arrays]:
            draws = next(forecasts)
            advance(1)
            return draws

        table = protocol.mean(protocol.run(panel, past, predict, world), ["outcome", "horizon"])
    if table.empty:
        raise MarchlandError("The history has no observed period after any origin.")
    table = table[["outcome", "model", "horizon", *protocol.metrics, "skill", *protocol.counts]]
    return ScenarioBacktest(
        backtest=table,
        scores=overall(table, protocol),
        origins=[panel.calendar.label(origin) for origin in past],
        scenario=loaded,
        record=scenario_record(loaded) | {"horizon": horizon},
        reporter=_page,
    )


def _protocol(unit: str) -> Backtest:
    named = {k.replace("months", f"{unit}s"): v for k, v in MONTHLY.benchmarks.items()}
    return replace(MONTHLY, benchmarks=named)


def _forecasts(scenario: Scenario, horizon: int, origin: int) -> dict[str, Arrays]:
    """Each model's draws by outcome, shape (period, district, draw). All have equally many."""
    earlier = rewound(scenario, origin + 1, horizon)
    setup, count, outcomes = (
        earlier.setup,
        earlier.settings.run.replicates,
        history_fields(scenario),
    )
    outcomes = [name for name in outcomes if name in history_fields(earlier)]
    blocks = [
        simulate(setup, {BASELINE: ()}, block, steps=horizon, outcomes=outcomes)[BASELINE].values
        for block in replicate_blocks(count, len(setup.world), horizon, setup.size)
    ]
    own = {name: np.concatenate([each[name][1:] for each in blocks], axis=-1) for name in outcomes}
    if setup.calendar.unit != "month" or earlier.history is None:
        return {SCENARIO: own}
    usual = pooled(earlier.history.panel, setup.world, horizon, count, setup.seed).draws
    return {SCENARIO: {name: own[name] for name in own if name in usual}, OURS: usual}


def _named(model: object) -> str:
    return NAMES.get(str(model), titled(str(model)))


def _compared(error: float, other: float) -> str:
    if error == other or not other:
        return "the same as" if error == other else "above"
    return f"{percent(abs(error / other - 1))} {'below' if error < other else 'above'}"


def _page(result: ScenarioBacktest) -> Page:
    scenario, unit = result.scenario, result.scenario.setup.calendar.unit
    page = Page(scenario.settings.title, result.finding, kind="Backtest")
    add_history(page, scenario)
    page.text(
        f"The scenario was fitted anew to the history up to each of {', '.join(result.origins)}, "
        f"and ran {scenario.settings.run.replicates:,} replicates with no intervention. The "
        "default forecast, where there is one, has as many draws."
    )
    if scenario.settings.run.replicates < ENOUGH_DRAWS:
        page.caution(
            "So few draws add to both models' errors. Raise run.replicates to 100 or more."
        )
    if any(table.dated for table in scenario.tables.values()):
        page.caution(
            "The scenario's dated tables run on past each origin, so it may know what no "
            "forecaster then could."
        )
    names = {"model": "Model", "crps": "Error (CRPS)", "skill": "Skill", "coverage": "In 90% range"}
    for outcome, rows in result.backtest.groupby("outcome", sort=False):
        page.heading(titled(str(outcome)))
        scores = result.scores.loc[result.scores["outcome"] == outcome, list(names)]
        page.table(
            scores.sort_values("crps")
            .assign(model=scores["model"].map(_named))
            .rename(columns=names),
            "A lower error is better. Skill is the share of the best benchmark's error that is "
            "avoided. Of what happened in active districts, 90% should lie in the 90% range.",
            {"Skill": signed_percent, "In 90% range": ".0%"},
        )
        errors = rows.pivot_table("crps", "horizon", "model", sort=False)
        best = errors.drop(columns=[SCENARIO, OURS], errors="ignore").mean().idxmin()
        lines = [
            Line(_named(name), errors[name]) for name in (SCENARIO, OURS, best) if name in errors
        ]
        chart = Chart(
            "Error (CRPS)", list(errors.index), lines, x_name=f"{titled(unit)}s ahead", covers=()
        )
        page.charts("The error at each horizon, beside the best benchmark's.", chart)
    add_basis(page, scenario, scenario.basis())
    add_districts(page, scenario)
    return page

"""A run's result: its tables, and its finding in plain words."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from marchland.analysis.reports.disclosure import Disclosure
from marchland.analysis.reports.wording import number, spoken, titled
from marchland.analysis.results.districts import district_table, history_table, write_geojson
from marchland.analysis.results.located import LOCATED
from marchland.analysis.results.result import Result
from marchland.analysis.runs.summary import RunSummary
from marchland.scenarios.data.receipt import counted, listed
from marchland.scenarios.scenario import Scenario
from marchland.simulation.recording import BASELINE
from marchland.simulation.rules.exposure.rule import EXPOSED, Exposure


@dataclass(frozen=True, kw_only=True, eq=False)
class RunResult(Result):
    """A finished run. The long tables, ``results`` and ``groups``, are read on first use.

    Attributes
    ----------
    effects
        Each intervention's paired effect, by area and outcome.
    show_groups
        Whether the pages may show real armed groups' simulated positions.
    """

    COMMAND = "run"
    TABLES: ClassVar = {
        "results": "results.parquet",
        "groups": "groups.parquet",
        "located_events": LOCATED,
        "effects": "effects.csv",
        "places": "places.csv",
        "districts": "districts.geojson",
        "history": "history.parquet",
    }

    effects: pd.DataFrame
    scenario: Scenario = field(repr=False)
    summary: RunSummary = field(repr=False)
    show_groups: bool = field(repr=False)
    write_replay: Callable[[Path], None] | None = field(repr=False)

    @cached_property
    def results(self) -> pd.DataFrame:
        """One row an arm, replicate, recorded step and district, with a column an outcome."""
        return self.streamed["results"].read()

    @cached_property
    def groups(self) -> pd.DataFrame:
        """Each armed group's district by arm, replicate and recorded step."""
        return self.streamed["groups"].read()

    @cached_property
    def located_events(self) -> pd.DataFrame | None:
        """Each simulated event's latitude and longitude, if its rule gives them."""
        return self.streamed["located_events"].read() if "located_events" in self.streamed else None

    @cached_property
    def places(self) -> pd.DataFrame:
        """One row an arm, outcome and district: the mean, its range, and its paired change."""
        scenario = self.scenario
        return self.summary.places.table(scenario.setup.world, [*scenario.arms], scenario.outcomes)

    @cached_property
    def disclosure(self) -> Disclosure:
        """What the pages may show of armed groups."""
        return Disclosure.of(self.scenario, self.show_groups)

    @property
    def summed(self) -> frozenset[str]:
        """The outcomes that add up over districts: counts, and stocks such as heads."""
        return self.summary.counts | self.summary.stocks

    def label(self, name: str) -> str:
        """An outcome or an arm in words, without any actor that a page may not name."""
        return outcome_words(name, self.scenario, self.disclosure)

    def measure(self, outcome: str) -> str:
        """What an outcome is called once it is summed or averaged over the run."""
        return titled(self.label(outcome)) + ", average" * (outcome not in self.summary.counts)

    @property
    def districts(self) -> pd.DataFrame:
        """One row a district, with its center and, where known, its population."""
        return district_table(
            self.scenario.setup.world, self.scenario.population, self.scenario.districts.countries
        )

    @property
    def history(self) -> pd.DataFrame | None:
        """Observed events and deaths by district and month, if the scenario has a history."""
        history = self.scenario.history
        return None if history is None else history_table(history.panel, self.scenario.setup.world)

    @property
    def finding(self) -> str:
        """The baseline's first outcome, the arm that changes it most, and arms that do nothing."""
        scenario, summary = self.scenario, self.summary
        arms = [arm for arm in scenario.arms if arm != BASELINE]
        idle = [quoted(self.label(arm)) for arm in arms if summary.idle(arm, scenario.outcomes)]
        change = _largest_change(self)
        sentence = f"{change} {left_out(scenario)}".strip()
        if not idle:
            return sentence
        few = "Where counts are low, a small change needs more runs to show. Otherwise check"
        advice = few if summary.counts & set(scenario.outcomes) else "Check"
        return (
            f"{sentence} No outcome changes at all under {listed(idle)}. {advice} that a rule "
            "leads from its target to an outcome, and that it has time to act."
        )

    def write_files(self, folder: Path) -> None:
        write_geojson(self.districts, self.scenario.districts.shapes, folder / "districts.geojson")
        if self.write_replay:
            self.write_replay(folder / "replay.html")


def outcome_words(name: str, scenario: Scenario, disclosure: Disclosure) -> str:
    """What a page may call an outcome."""
    if name == EXPOSED and any(isinstance(r, Exposure) for r in scenario.setup.rules.values()):
        return "people exposed"
    return spoken(disclosure.redacted(name))


def period(scenario: Scenario) -> str:
    """The simulated stretch of time."""
    calendar, steps = scenario.setup.calendar, scenario.settings.run.steps
    length = counted(steps, calendar.unit)
    return f"the {length} to {calendar.label(steps)}" if calendar.dated else length


def left_out(scenario: Scenario) -> str:
    """What totals over districts lack of the source's totals; empty if nothing."""
    unplaced = scenario.history and scenario.history.receipt.unplaced_sentence
    return f"These figures cover the districts only. {unplaced}" if unplaced else ""


def quoted(arm: str) -> str:
    """An arm's name in quotation marks."""
    return f"\N{LEFT DOUBLE QUOTATION MARK}{arm}\N{RIGHT DOUBLE QUOTATION MARK}"


def _largest_change(result: RunResult) -> str:
    scenario, summary, effects = result.scenario, result.summary, result.effects
    outcome = scenario.outcomes[0]
    level = summary.paired(BASELINE, "all", outcome)[0]
    low, high = np.quantile(level, [0.05, 0.95], method="nearest")
    spread = f" (9 runs in 10 give {number(low)} to {number(high)})" if len(level) >= 20 else ""
    if outcome in summary.counts:
        amount = f"the model averages {number(level.mean())} {result.label(outcome)}"
    else:
        amount = f"{result.label(outcome)} averages {number(level.mean())}"
    sentence = f"Over {period(scenario)}, with no intervention, {amount}{spread}."
    rows = effects[(effects["outcome"] == outcome) & (effects["area"] == "all")]
    if rows.empty:
        return sentence
    clear = rows[(rows["difference"] != 0) & ~(rows["low"] * rows["high"] <= 0)]
    if clear.empty:
        return f"{sentence} No intervention clearly changes that."
    best = clear.loc[clear["difference"].abs().idxmax()]
    inside = effects.set_index(["arm", "area", "outcome"]).loc[best["arm"], "targeted", outcome]
    local = (
        f", and {_change(inside)} where it acts"
        if inside["baseline"] != best["baseline"] and pd.notna(inside["difference"])
        else ""
    )
    which = "changes that most" if len(rows) > 1 else "changes that"
    return (
        f"{sentence} Under the scenario's assumptions, {quoted(result.label(best['arm']))} "
        f"{which}: {_change(best)} overall{local}."
    )


def _change(row: pd.Series) -> str:
    percent = float(f"{100 * abs(row['relative']):.2g}")
    size = number(abs(row["difference"])) if np.isnan(percent) else f"{number(percent)}%"
    return f"{size} {'lower' if row['difference'] < 0 else 'higher'}"

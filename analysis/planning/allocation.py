"""An allocation's result: its tables, and its finding."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from marchland.analysis.planning.plan_result import stretch
from marchland.analysis.planning.spending import Spending
from marchland.analysis.reports.disclosure import Disclosure
from marchland.analysis.reports.wording import between, in_a_row, number, percent
from marchland.analysis.results.districts import district_table
from marchland.analysis.results.effects import paired_effect
from marchland.analysis.results.result import Result
from marchland.analysis.runs.result import outcome_words
from marchland.scenarios.data.receipt import counted
from marchland.scenarios.scenario import Scenario
from marchland.simulation.arrays import Array
from marchland.simulation.interventions import Intervention, Place

ALLOCATED, EVEN, WORST_FIRST, STEADY = "this plan", "even", "worst first", "steady"
NAMED = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class Allocation(Result):
    """A budget, spread.

    Attributes
    ----------
    priced_by
        The column of prices, if the budget is not in doses.
    plans
        The doses of this plan and of each rival, shape (phase, district).
    whole, local
        The outcome on fresh replicates, for the baseline and then each plan: by replicate, and its
        mean by district.
    """

    COMMAND = "allocate"
    TABLES: ClassVar = {name: f"{name}.csv" for name in ("allocation", "schedule", "comparison")}

    intervention: str
    priced_by: str | None
    plans: dict[str, Array] = field(repr=False)
    whole: Array = field(repr=False)
    local: Array = field(repr=False)
    scenario: Scenario = field(repr=False)
    spending: Spending = field(repr=False)

    @cached_property
    def allocation(self) -> pd.DataFrame:
        """One row a district: its mean dose and spending, its outcome and the plan's effect."""
        spent = (self.plans[ALLOCATED] * self.spending.prices).sum(axis=0)
        table = district_table(self.scenario.setup.world).assign(
            dose=(spent / self.spending.costs).round(12),
            spent=spent.round(12),
            baseline=self.local[0],
            difference=self.local[1] - self.local[0],
        )
        return table.sort_values(["spent", "baseline"], ascending=False, ignore_index=True)

    @cached_property
    def schedule(self) -> pd.DataFrame:
        """One row for each stretch in which a district has one dose."""
        world, label = self.scenario.setup.world, self.scenario.setup.calendar.label
        doses, phases = self.plans[ALLOCATED], self.spending.phases
        spent, rows = doses * self.spending.prices, []
        for at in np.flatnonzero(doses.any(axis=0)).tolist():
            changes = np.flatnonzero(np.diff(doses[:, at])) + 1
            for same in np.split(np.arange(len(phases)), changes):
                dates = label(int(phases[same[0]][0])), label(int(phases[same[-1]][-1]))
                amounts = doses[same[0], at], spent[same, at].sum()
                rows.append((world.ids[at], world.names[at], *dates, *amounts))
        table = pd.DataFrame(rows, columns=["district", "name", "start", "end", "dose", "spent"])
        return table[table["dose"] > 0].reset_index(drop=True)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """Each plan's paired effect. The ``lead`` columns give this plan's less its rival's."""
        doses = np.array([*self.plans.values()])
        baseline, own, plans = self.whole[0], self.whole[1], self.whole[1:]
        lead = paired_effect(plans, np.broadcast_to(own, plans.shape))
        return pd.DataFrame(
            {
                "plan": list(self.plans),
                "outcome": self.spending.outcome,
                "districts": doses.any(axis=1).sum(axis=1),
                "spent": (doses * self.spending.prices).sum(axis=(1, 2)),
                **paired_effect(np.broadcast_to(baseline, plans.shape), plans),
                "lead": lead["difference"],
                "lead_low": lead["low"],
                "lead_high": lead["high"],
            }
        )

    @cached_property
    def disclosure(self) -> Disclosure:
        """What the report may show of armed groups."""
        return Disclosure.of(self.scenario)

    @property
    def outcome_name(self) -> str:
        """The outcome, as the report may call it."""
        return outcome_words(self.spending.outcome, self.scenario, self.disclosure)

    @property
    def one_dose(self) -> list[Intervention]:
        """The arm in a single district, to be put in words."""
        one = Place(districts=["one district"])
        return [replace(each, where=one) for each in self.spending.arm]

    @property
    def shows_places(self) -> bool:
        """Whether the report may name districts, which can give away where a group is."""
        shown = self.disclosure
        return self.spending.outcome not in shown.withheld and shown.maps(self.one_dose)

    @property
    def finding(self) -> str:
        """Where and when to spend, the effect, and whether it beats simpler rules."""
        rows, sign = self.comparison.set_index("plan"), self.spending.sign
        own, outcome = rows.loc[ALLOCATED], self.outcome_name
        if not own["districts"]:
            aim = "raise" if sign > 0 else "lower"
            return f"No way was found to {aim} {outcome} with {self.intervention!r}."
        where = in_a_row(list(self.allocation["name"][: own["districts"]]), NAMED)
        where = where if self.shows_places else counted(own["districts"], "district")
        spread = (
            "" if np.isnan(own["low"]) else f" (95% interval {between(own['low'], own['high'])})"
        )
        unit = "" if self.priced_by else " dose" if number(own["spent"]) == "1" else " doses"
        rivals = {
            EVEN: "if spread evenly",
            WORST_FIRST: "if the worst districts come first",
            STEADY: "for the best steady doses",
        }
        against = [f"{number(rows['difference'][n])} {rivals[n]}" for n in rows.index[1:]]
        return (
            f"Spend {number(own['spent'])}{unit} on {self.intervention!r} in {where}"
            f"{self._when()}. Under the scenario's assumptions, that changes {outcome} by "
            f"{number(own['difference'])}{spread}, against {in_a_row(against)}. {self._verdict()}"
        )

    def phase_names(self) -> list[str]:
        """The dates of each phase, in words."""
        label = self.scenario.setup.calendar.label
        return [stretch([label(step) for step in each.tolist()]) for each in self.spending.phases]

    def _when(self) -> str:
        if STEADY not in self.plans:
            return ", steadily through time" if len(self.spending.phases) > 1 else ""
        spent = (self.plans[ALLOCATED] * self.spending.prices).sum(axis=1)
        return (
            f", {percent(spent.max() / spent.sum())} of it in {self.phase_names()[spent.argmax()]}"
        )

    def _verdict(self) -> str:
        rivals = self.comparison.set_index("plan").loc[[EVEN, WORST_FIRST]]
        ends = self.spending.sign * rivals[["lead_low", "lead_high"]]
        # A single replicate has no interval, and is then never called clear.
        ahead, behind = ends.index[ends.min(axis=1) > 0], ends.index[ends.max(axis=1) < 0]
        same = [name for name in ends.index if (self.plans[name] == self.plans[ALLOCATED]).all()]
        effect = self.spending.sign * self.comparison.iloc[0][["low", "high"]]
        if len(behind):
            better = ends.loc[behind].sum(axis=1).idxmin()
            return f"But {better} spending did clearly better in this test: use more replicates."
        if effect.min() <= 0:
            return "It is not clear from this test that the plan helps: use more replicates."
        if same:
            return f"Nothing better than {same[0]} spending was found, so the plan does the same."
        if len(ahead):
            beaten = "both simple rules" if len(ahead) > 1 else f"{ahead[0]} spending"
            return f"It is clearly better than {beaten}."
        return "It is not clearly better than either."

"""The ``national_level`` rule: a country's warning sets the level of its district events."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array, Arrays, ordered_sum
from marchland.simulation.calendar import DAY, Calendar
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import Panel
from marchland.simulation.rule import EVENT_RATE, Basis, Rule, Step, fitted
from marchland.simulation.rules.events.process import EventProcess
from marchland.simulation.state import Field, State
from marchland.simulation.world import World

COMPARED_MONTHS = 24
TWIN = "national_level:"


@dataclass(frozen=True, kw_only=True, eq=False)
class NationalLevel(Rule):
    """Scales the event rate so that the districts expect the deaths of one draw of a warning.

    The factor is worked out on a hidden twin of the event process, which has the same random
    numbers but feels no intervention or link. It is therefore the same in every arm: violence
    prevented in one district is not pushed into the others to keep up the total.

    Parameters
    ----------
    weeks
        The warning's calendar, with the first forecast week as step 0.
    draws
        Deaths, shape (week, draw). Replicates take the draws in turn.
    past
        The deaths in the weeks up to the warning, shape (week,). NaN where missing.
    process, process_name
        The twin, and the name of the event process whose random numbers it shares.
    share
        The districts' part of the warning's deaths. By default, their part in recent months.
    """

    weeks: Calendar
    draws: Array = field(repr=False)
    past: Array = field(repr=False)
    process: EventProcess = field(default_factory=EventProcess)
    process_name: str = "event_process"
    share: float | None = None
    observed_share: float | None = fitted()

    sends = (EVENT_RATE,)
    unit = "month"

    @property
    def reads(self) -> tuple[str, ...]:
        return self.process.reads

    @property
    def writes(self) -> tuple[Field, ...]:
        fields = (*self.process.writes, *map(Field, self.reads))
        return tuple(Field(TWIN + each.name, hidden=True, per_district=False) for each in fields)

    def fit(self, panel: Panel, world: World) -> Self:
        process = self.process.fit(panel, world)
        if process.learned.deaths is None:
            raise MarchlandError("A warning forecasts deaths, so the history must give deaths too.")
        if self._months(panel.future)[-1] < 1:
            raise MarchlandError(
                f"The warning ends with the week of {self.weeks.label(len(self.draws) - 1)}, "
                f"before the run begins in {panel.future.label(1)}. Make a later warning, or end "
                "the history earlier with until."
            )
        share = self._share_in(panel) if self.share is None else None
        return replace(self, process=process, observed_share=share)

    def start(self, step: Step) -> Arrays:
        # What the twin reads from other rules stays as it is now, for later it differs by arm.
        read = {name: step.state[name] for name in self.reads}
        values = dict(self.process.start(self._twin(step, read)))
        for each in self.process.writes:
            if not each.hidden:  # As the engine would, which leaves hidden fields as they are.
                values[each.name] = np.broadcast_to(values[each.name], step.shape).copy()
        return {TWIN + name: value for name, value in {**values, **read}.items()}

    def influence(self, step: Step) -> Arrays:
        months = self._months(step.calendar)
        if step.number > months[-1]:
            return {}
        twin = self._twin(
            step, {f.name.removeprefix(TWIN): step.state[f.name] for f in self.writes}
        )
        signals, per_event = self.process.influence(twin), self.process.learned.deaths
        assert per_event is not None
        unaided = ordered_sum(self.process.expected(twin, signals) * per_event.mean[:, None])
        days = np.flatnonzero(months == step.number)
        deaths = ordered_sum(self.draws[:, step.replicates % self.draws.shape[1]][days // 7]) / 7
        length = np.diff(step.calendar.first_day([step.number, step.number + 1])).astype(int)
        warned = np.divide(self._share * deaths, unaided, out=0 * unaided, where=unaided > 0)
        # Days of the month that the warning does not reach keep the process's own level.
        factor = np.broadcast_to(warned + 1 - len(days) / length, step.shape)
        following = self.process.update(twin, {**signals, EVENT_RATE.name: factor})
        return {EVENT_RATE.name: factor} | {TWIN + key: value for key, value in following.items()}

    def update(self, step: Step, signals: Arrays) -> Arrays:
        return {name: values for name, values in signals.items() if name.startswith(TWIN)}

    def basis(self) -> list[Basis]:
        first, last = self._days(0, len(self.draws))[[0, -1]]
        how = f"as in the last {COMPARED_MONTHS} months that both observed"
        return [
            Basis(
                "fitted",
                "National level",
                f"Each replicate follows one of a warning's {self.draws.shape[1]:,} paths of "
                f"weekly deaths, from {first} to {last}. Outside those days the event process "
                "sets the level.",
            ),
            Basis(
                "assumed",
                "From the warning to districts",
                f"A week's deaths fall evenly on its days. The districts take {self._share:.0%} of "
                f"them, {how if self.share is None else 'as given'}. Every district's rate is "
                "multiplied alike, so that at the usual deaths per event they expect that total. "
                "Interventions and links act on top of it. Events and deaths are then drawn, so "
                "totals vary more than the warning's do.",
            ),
        ]

    @property
    def _share(self) -> float:
        share = self.observed_share if self.share is None else self.share
        assert share is not None
        return share

    def _days(self, first_week: int, weeks: int) -> Array:
        return self.weeks.first_day(first_week) + np.arange(7 * weeks) * DAY

    def _months(self, calendar: Calendar) -> Array:
        """The step in which each day of the warning falls."""
        return calendar.steps_of(self._days(0, len(self.draws)))

    def _share_in(self, panel: Panel) -> float:
        """The history's deaths over the warning's, which may count other places or events."""
        days = self._days(-len(self.past), len(self.past))
        months, month = np.unique(panel.calendar.steps_of(days), return_inverse=True)
        theirs = np.bincount(month, np.repeat(self.past / 7, 7))
        length = (panel.calendar.first_day(months + 1) - panel.calendar.first_day(months)).astype(
            int
        )
        observed = np.flatnonzero(np.isfinite(panel.series["deaths"]).any(axis=1))
        both = (np.bincount(month) == length) & np.isfinite(theirs) & np.isin(months, observed)
        if not both.any():
            raise MarchlandError(
                "The warning and the history have no observed month in common. Give share, the "
                "districts' part of the warning's deaths."
            )
        ours = np.nansum(panel.series["deaths"][months[both][-COMPARED_MONTHS:]])
        # One death more on each side gives a share of 1 after a long peace.
        return float((ours + 1) / (theirs[both][-COMPARED_MONTHS:].sum() + 1))

    def _twin(self, step: Step, fields: Arrays) -> Step:
        state, untouched = State(fields, {}), lambda name, values: values
        return replace(step, state=state, rule=self.process_name, adjust=untouched)

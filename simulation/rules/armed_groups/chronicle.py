"""Who fought in each period and district of a history, and who was silent."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import EventLog, Panel
from marchland.simulation.rules.armed_groups.roster import GROUP, Roster
from marchland.simulation.rules.armed_groups.tracks import DAYS_PER_MONTH, DORMANT_MONTHS

DEATHS_HALF_LIFE_MONTHS, USUAL_EVENTS = 24, 10


@dataclass(frozen=True, kw_only=True, eq=False)
class Chronicle:
    """A history's events by period, district and pair.

    Attributes
    ----------
    period, district, pair, deaths
        Of each event, in order of time.
    observed
        Which periods have data.
    silent
        Observed months since each actor's last event, shape (actor, period + 1).
    """

    roster: Roster
    period: Array
    district: Array
    pair: Array
    deaths: Array
    observed: Array
    months_per_step: float
    silent: Array
    dormant_after: float

    @classmethod
    def of(cls, panel: Panel, dormant_after: float = DORMANT_MONTHS) -> Self:
        """Read a history. Events that no district holds break an actor's silence too."""
        log, period = counted_events(panel)
        observed = np.asarray(np.isfinite(panel.series["events"]).any(axis=1))
        roster, kept = Roster.of(log), period >= 0
        months = 1.0 if panel.calendar.unit == "month" else 7 / DAYS_PER_MONTH
        fought = np.zeros((len(log.actors) + 1, len(panel)), bool)
        fought[log.sides[kept].T, period[kept]] = True
        if panel.unplaced is not None and panel.unplaced.log is not None:
            vague, when = counted_events(panel.unplaced)
            numbers = {name: number for number, name in enumerate(log.actors)}
            actors = np.array([*(numbers.get(name, -1) for name in vague.actors), -1])
            fought[actors[vague.sides[when >= 0].T], when[when >= 0]] = True
        return cls(
            roster=roster,
            period=period[kept],
            district=log.district[kept].astype(np.int64),
            pair=roster.pairs(log.sides[kept].T),
            deaths=log.deaths[kept],
            observed=observed,
            months_per_step=months,
            silent=_silent_months(fought[:-1], observed * months),
            dormant_after=dormant_after,
        )

    def during(self, period: int) -> slice:
        """A period's events."""
        return slice(*np.searchsorted(self.period, [period, period + 1]))

    def deadliness(self) -> Array:
        """Each pair's recent deaths over those of average events in the same districts.

        Pairs are in rising order. Each starts from ``USUAL_EVENTS`` average ones.
        """
        age = (len(self.observed) - self.period) * self.months_per_step
        weight = np.isfinite(self.deaths) * 0.5 ** (age / DEATHS_HALF_LIFE_MONTHS)
        deaths = weight * np.nan_to_num(self.deaths)
        pairs, pair = np.unique(self.pair, return_inverse=True)
        if not deaths.any():
            return np.ones(len(pairs))
        events = np.maximum(np.bincount(self.district, weight), np.finfo(float).tiny)
        expected = weight * (np.bincount(self.district, deaths) / events)[self.district]
        usual = USUAL_EVENTS * deaths.sum() / weight.sum()
        return (np.bincount(pair, deaths) + usual) / (np.bincount(pair, expected) + usual)

    def dormant(self, period: int) -> Array:
        """Which actors of the roster are dormant groups as a period begins, and last nobody."""
        dormant, silent = np.zeros(len(self.roster.roles), bool), self.silent[:, period]
        dormant[: len(silent)] = np.isfinite(silent) & (silent >= self.dormant_after)
        return dormant & (self.roster.roles == GROUP)


def counted_events(panel: Panel) -> tuple[EventLog, Array]:
    """A history's single events, and the period of each, which is negative before the first."""
    if panel.log is None:
        raise MarchlandError(
            "The history has only counts, which do not say who fought. So events cannot be split "
            "by side or type, and armed groups cannot be placed or intervened on. Give an export "
            "of single events in [history], or remove the rule armed_groups."
        )
    log = panel.log.before(panel.calendar.first_day(len(panel)))
    return log, panel.calendar.steps_of(log.day)


def _silent_months(fought: Array, months: Array) -> Array:
    """Months since each row of (row, period) last fought, before each period and after the last.

    ``months`` are those observed in each period. Until its first event a row has infinity.
    """
    clock = np.concatenate([[0], np.cumsum(months)])
    last = np.maximum.accumulate(np.where(fought, clock[1:], -np.inf), axis=1)
    return np.round(clock - np.column_stack([np.full(len(fought), -np.inf), last]), 6)

"""Where each group was in each period of the history, and how active and far-ranging."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.calendar import Calendar
from marchland.simulation.distance import haversine_km, unit_vectors
from marchland.simulation.rules.armed_groups.encounters import Encounters, Projector
from marchland.simulation.rules.armed_groups.ground import Ground
from marchland.simulation.rules.armed_groups.projection import Projection

DAYS_PER_MONTH = 365.25 / 12
DORMANT_MONTHS = 24
ACTIVITY_HALF_LIFE_MONTHS = 12.0
# With this, steady encounters give an activity equal to their number a month.
ACTIVITY_PER_ENCOUNTER = 1 - 0.5 ** (1 / ACTIVITY_HALF_LIFE_MONTHS)
REACH_HALF_LIFE_MONTHS = 24.0
MIN_REACH_KM = 10.0  # Events are seldom located more finely than this.
PRIOR_REACH_KM = 50.0
PRIOR_EVENTS = 1.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Tracks:
    """Every group of the history, dormant ones included. Arrays end in (group, period).

    A period's values come from earlier periods only, except that a group appears, at the mean of
    its events, in the period of its first. The last column is the period after the history.

    Attributes
    ----------
    calendar
        Its step 0 is the first period.
    position
        Latitude and longitude, shape (2, group, period); NaN before a group's first event and
        while it is dormant.
    district
        Its position on the district axis, or -1.
    activity
        Recent encounters a month. One between two groups counts half for each.
    reach_km
        The usual distance from its location to its events.
    silent_months
        Observed months since its last event, whether or not a district holds that.
    """

    names: tuple[str, ...]
    calendar: Calendar
    position: Array
    district: Array
    activity: Array
    reach_km: Array
    silent_months: Array

    @classmethod
    def follow(
        cls,
        encounters: Encounters,
        actors: Array,
        projection: Projection,
        *,
        ground: Ground,
        calendar: Calendar,
        observed: Array,
        silent: Array,
        dormant_after: float,
    ) -> Self:
        """Follow ``actors`` through the periods, of which ``observed`` marks those with data."""
        months = observed * (encounters.days_per_tick / DAYS_PER_MONTH)
        shape = (len(actors), len(observed) + 1)
        row = np.full(len(encounters.actors) + 1, -1)
        row[actors] = np.arange(len(actors))
        event, actor, opponent = (part[row[encounters.parts[1]] >= 0] for part in encounters.parts)
        cell = (row[actor], encounters.time[event])

        def total(values: Array | float) -> Array:
            sums = np.zeros((shape[0], len(observed)))
            np.add.at(sums, cell, values)
            return sums

        counts = total(1.0)
        group, period = np.nonzero(silent < dormant_after)
        position = np.full((2, *shape), np.nan)
        position[:, group, period] = Projector(encounters, actors[group], period).locations(
            projection
        )

        missed_km = haversine_km(*position[:, *cell], *encounters.points[:, event])
        log_km = np.log(np.maximum(missed_km, MIN_REACH_KM) / PRIOR_REACH_KM)
        summed, seen = (
            faded(total(values), months, REACH_HALF_LIFE_MONTHS)
            for values in (np.nan_to_num(log_km), np.isfinite(log_km))
        )
        credit = total(np.where(row[opponent] >= 0, 0.5, 1.0))

        group, period = np.arange(shape[0]), np.argmax(counts > 0, axis=1)
        position[:, group, period] = Projector(encounters, actors, period + 1).locations(
            Projection(0)
        )
        return cls(
            names=tuple(encounters.actors[number] for number in actors),
            calendar=calendar,
            position=position,
            district=ground.districts(unit_vectors(position)),
            activity=faded(credit, months, ACTIVITY_HALF_LIFE_MONTHS) * ACTIVITY_PER_ENCOUNTER,
            reach_km=PRIOR_REACH_KM * np.exp(summed / (seen + PRIOR_EVENTS)),
            silent_months=silent,
        )


def faded(values: Array, months: Array, half_life: float) -> Array:
    """Fading sums of (row, period) values, before each period and after the last."""
    sums = np.zeros((len(values), len(months) + 1))
    for period, kept in enumerate(0.5 ** (months / half_life)):
        sums[:, period + 1] = kept * sums[:, period] + values[:, period]
    return sums

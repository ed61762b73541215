"""How simulated events become groups' encounters. This is our assumption, not the paper's.

A projection fed only by groups' own positions collapses to a point. So each event is placed at a
past site of its district, a group claims it by distance and activity, and an opponent is drawn.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array, kernel
from marchland.simulation.distance import EARTH_RADIUS_KM
from marchland.simulation.rule import Step
from marchland.simulation.rules.armed_groups.encounters import Encounters
from marchland.simulation.rules.armed_groups.ground import Ground, closeness, tightness
from marchland.simulation.rules.armed_groups.tracks import (
    ACTIVITY_HALF_LIFE_MONTHS,
    ACTIVITY_PER_ENCOUNTER,
    DAYS_PER_MONTH,
    PRIOR_REACH_KM,
)
from marchland.simulation.streams import uniform_at

MAX_DRAWS = 64  # Beyond this many events in a district and step, each draw stands for several.


@dataclass(frozen=True, kw_only=True, eq=False)
class Rivalries:
    """The groups' past pairs. Parties are the groups, then their other opponents, then nobody.

    Attributes
    ----------
    recent
        Each group's encounters with each party, faded with age, shape (group, party).
    watchers
        Which groups have each party as a past opponent, shape (party, group).
    background
        The weight with which an event goes unclaimed, in the units of a group's claim.
    """

    recent: Array
    watchers: Array
    background: float

    @classmethod
    def recall(cls, encounters: Encounters, groups: Array, moving: Array, now: int) -> Self:
        """The pairs of the active ``groups``. ``moving`` marks actors that can fall dormant."""
        months = (now - 1 - encounters.time) * encounters.days_per_tick / DAYS_PER_MONTH
        fade = 0.5 ** (months / ACTIVITY_HALF_LIFE_MONTHS)
        event, actor, opponent = (
            part[np.isin(encounters.parts[1], groups)] for part in encounters.parts
        )
        parties = np.concatenate([groups, np.setdiff1d(opponent[~moving[opponent]], [-1]), [-1]])
        party = np.full(len(moving), -1)
        party[parties] = np.arange(len(parties))
        met = party[opponent] >= 0
        recent = np.zeros((len(groups), len(parties)))
        np.add.at(recent, (party[actor[met]], party[opponent[met]]), fade[event[met]])
        watchers = np.ascontiguousarray(recent.T > 0)
        watchers[-1] = False

        # Events of no group, or of a group's first period, are spread evenly over the conflict.
        debut = np.full(len(moving), now)
        np.minimum.at(debut, encounters.parts[1], encounters.time[encounters.parts[0]])
        claimed = moving[encounters.sides] & (debut[encounters.sides] < encounters.time[:, None])
        rate = fade[~claimed.any(axis=1)].sum() * ACTIVITY_PER_ENCOUNTER
        variance = np.radians(encounters.points).var(axis=1).sum() if len(encounters) else 0.0
        radius_squared = max(2 * variance * EARTH_RADIUS_KM**2, PRIOR_REACH_KM**2)
        return cls(recent=recent, watchers=watchers, background=float(rate / radius_squared))

    def claim(
        self, step: Step, ground: Ground, vectors: Array, activity: Array, reach_km: Array
    ) -> tuple[Array, Array]:
        """Share out the last step's events among the groups at ``vectors`` (3, group, replicate).

        Returns the sums of 1, latitude and longitude over each group's own and its opponents'
        encounters (2, 3, group, replicate), and its credit for them (group, replicate).
        """
        events = np.broadcast_to(step.state["events"], step.shape)
        peak = np.where(np.isnan(vectors[0]), 0.0, activity / reach_km[:, None] ** 2)
        return _claim(
            np.ascontiguousarray(events),
            (step.random.key("claims"), step.number, step.replicates),
            (ground.first_site, ground.sites),
            (vectors, peak, tightness(reach_km)),
            (self.recent, self.watchers, self.background),
        )


@kernel
def _pick(weights: Array, rest: float, uniform: float) -> int:
    """Draw a position by weight, or -1 with the weight ``rest``."""
    left = uniform * (weights.sum() + rest)
    for position in range(len(weights)):
        left -= weights[position]
        if left < 0:
            return position
    return -1


@kernel
def _claim(
    events: Array, luck: tuple, places: tuple, groups: tuple, rivalries: tuple
) -> tuple[Array, Array]:
    key, step, replicates = luck
    first_site, sites = places
    vectors, peak, tight = groups
    recent, watchers, background = rivalries
    count = len(peak)
    sums, credit = np.zeros((2, 3, count, len(replicates))), np.zeros((count, len(replicates)))
    near, claims, foes = np.empty(count), np.empty(count), np.empty(recent.shape[1])
    for district in range(len(events)):
        first, choices = first_site[district], first_site[district + 1] - first_site[district]
        for lane in range(len(replicates)):
            if not events[district, lane] > 0:
                continue
            draws = int(np.ceil(min(events[district, lane], MAX_DRAWS)))
            size = events[district, lane] / draws
            for draw in range(draws):
                replicate = replicates[lane]
                site = first + int(choices * uniform_at(key, step, replicate, district, 3 * draw))
                for group in range(count):
                    cosine = 0.0
                    for axis in range(3):
                        cosine += vectors[axis, group, lane] * sites[site, 2 + axis]
                    near[group] = closeness(cosine, tight[group]) if peak[group, lane] > 0 else 0.0
                    claims[group] = peak[group, lane] * near[group]
                uniform = uniform_at(key, step, replicate, district, 3 * draw + 1)
                claimer = _pick(claims, background, uniform)
                if claimer < 0:
                    continue
                for party in range(len(foes)):
                    # Another group is a full candidate within its reach, where closeness is 1/4.
                    able = min(4 * near[party], 1.0) if party < count else 1.0
                    foes[party] = recent[claimer, party] * able
                foe = _pick(foes, 0.0, uniform_at(key, step, replicate, district, 3 * draw + 2))
                for group in range(count):
                    own = group in (claimer, foe)
                    if own:
                        credit[group, lane] += size / 2 if 0 <= foe < count else size
                    watched = watchers[claimer, group] or watchers[foe, group]
                    for history, counted in enumerate((own, watched)):
                        if counted:
                            sums[history, 0, group, lane] += size
                            sums[history, 1, group, lane] += size * sites[site, 0]
                            sums[history, 2, group, lane] += size * sites[site, 1]
    return sums, credit

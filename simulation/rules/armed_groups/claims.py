"""How simulated events become groups' encounters. This is our assumption, not the paper's.

A projection fed only by groups' own positions collapses to a point. So each event is placed at a
past site of its district, a group claims it by distance and activity, and an opponent is drawn.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.distance import EARTH_RADIUS_KM
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.kernels.streams import uniform_at
from marchland.simulation.rule import Step
from marchland.simulation.rules.armed_groups.encounters import Encounters
from marchland.simulation.rules.armed_groups.ground import Ground, closeness, tightness
from marchland.simulation.rules.armed_groups.tracks import (
    ACTIVITY_HALF_LIFE_MONTHS,
    ACTIVITY_PER_ENCOUNTER,
    DAYS_PER_MONTH,
    PRIOR_REACH_KM,
)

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
        events = np.ascontiguousarray(np.broadcast_to(step.state["events"], step.shape))
        peak = np.where(np.isnan(vectors[0]), 0.0, activity / reach_km[:, None] ** 2)
        groups = (
            np.concatenate([np.where(peak > 0, vectors, 0.0), peak[None]]).transpose(2, 0, 1).copy()
        )
        stream = (step.random.key("claims"), step.number, step.replicates)
        lanes, drawn = _draw(events, stream, ground.first_site, ground.sites)
        rivalries = (self.recent, self.watchers, self.background)
        sums = np.moveaxis(
            _claim(lanes, drawn, groups, tightness(reach_km), *rivalries), 0, -1
        ).copy()
        return sums[:6].reshape(2, 3, *peak.shape), sums[6]


@kernel
def _draw(events: Array, stream: tuple, first_site: Array, sites: Array) -> tuple[Array, Array]:
    """Each event's lane, and a row of its site, the events it stands for and two uniforms."""
    key, step, replicates = stream
    counts, total = events.ravel(), 0
    cells, busy = np.empty(len(counts), np.int64), np.uint64(0)
    for cell in range(len(counts)):
        cells[busy] = cell
        busy += np.uint64(counts[cell] > 0)
    for cell in cells[:busy]:
        total += int(np.ceil(min(counts[cell], MAX_DRAWS)))
    lanes, rows, event = np.empty(total, np.int64), np.empty((total, 8)), 0
    for cell in cells[:busy]:
        district, lane = divmod(cell, len(replicates))
        first, choices = first_site[district], first_site[district + 1] - first_site[district]
        draws, replicate = int(np.ceil(min(counts[cell], MAX_DRAWS))), replicates[lane]
        for draw in range(draws):
            site = first + int(choices * uniform_at(key, step, replicate, district, 3 * draw))
            for column in range(5):
                rows[event, column] = sites[site, column]
            lanes[event], rows[event, 5] = lane, counts[cell] / draws
            for more in range(1, 3):
                rows[event, 5 + more] = uniform_at(key, step, replicate, district, 3 * draw + more)
            event += 1
    return lanes, rows


@inlined
def _pick(weights: Array, rest: float, uniform: float) -> int:
    """Draw a position by weight, or -1 with the weight ``rest``. It spoils ``weights``."""
    total, passed = 0.0, 0
    for position in range(len(weights)):
        total += weights[position]
        weights[position] = total
    wanted = uniform * (total + rest)
    for position in range(len(weights)):
        passed += weights[position] <= wanted
    return passed if passed < len(weights) else -1


@kernel
def _claim(
    lanes: Array,
    events: Array,
    groups: Array,
    tight: Array,
    recent: Array,
    watchers: Array,
    background: float,
) -> Array:
    """Three own sums, three of opponents' and the credit, shape (lane, 7, group)."""
    count = len(tight)
    sums = np.zeros((len(groups), 7, count))
    near, claims, foes = np.empty(count), np.empty(count), np.empty(recent.shape[1])
    able = np.ones(len(foes))
    for event in range(len(lanes)):
        lane, size = np.uint64(lanes[event]), events[event, 5]
        x, y, z = events[event, 2], events[event, 3], events[event, 4]
        for group in range(count):
            cosine = (
                x * groups[lane, 0, group] + y * groups[lane, 1, group] + z * groups[lane, 2, group]
            )
            near[group] = closeness(cosine, tight[group])
        for group in range(count):
            claims[group] = groups[lane, 3, group] * near[group]
            # Another group is a full candidate within its reach, where closeness is 1/4.
            able[group] = min(4 * near[group], 1.0) if groups[lane, 3, group] > 0 else 0.0
        claimer = _pick(claims, background, events[event, 6])
        if claimer < 0:
            continue
        for party in range(len(foes)):
            foes[party] = recent[claimer, party] * able[party]
        foe = _pick(foes, 0.0, events[event, 7])
        shared = 0 <= foe < count
        for part, added in enumerate((size, size * events[event, 0], size * events[event, 1])):
            sums[lane, part, claimer] += added
            if shared:
                sums[lane, part, foe] += added
            for group in range(count):
                sums[lane, 3 + part, group] += added * (
                    watchers[claimer, group] | watchers[foe, group]
                )
        sums[lane, 6, claimer] += size / 2 if shared else size
        if shared:
            sums[lane, 6, foe] += size / 2
    return sums

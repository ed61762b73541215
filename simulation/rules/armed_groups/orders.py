"""Interventions on groups: their activity, and moves, splits and mergers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from marchland.simulation.agents.population import DISTRICT, LANE, ROSTER, Population
from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.distance import unit_vectors
from marchland.simulation.errors import MarchlandError
from marchland.simulation.interventions import ACTIONS, Intervention, Order
from marchland.simulation.rule import Step
from marchland.simulation.rules.armed_groups.details import ACTIVITY, GroupDetails
from marchland.simulation.rules.armed_groups.past import Past
from marchland.simulation.rules.armed_groups.roster import GOVERNMENT, GROUP, Roster, sides_of
from marchland.simulation.rules.armed_groups.theater import Theater
from marchland.simulation.rules.armed_groups.tracks import PRIOR_REACH_KM
from marchland.simulation.world import World

MAX_ACTIVITY = 100.0


def details_of(change: Intervention) -> GroupDetails:
    """An intervention's keys for groups. With none, it acts on every group."""
    return change.details if isinstance(change.details, GroupDetails) else GroupDetails()


def check(change: Intervention, past: Past, world: World) -> None:
    """Refuse an intervention on groups that cannot be carried out."""
    roster, keys = past.roster, details_of(change)
    keys.check(change.target)
    actors, opponents = _numbers(roster, keys.group), _numbers(roster, keys.opponent)
    if change.target is not None:
        if change.action != "push" and np.any((change.amount < 0) | (change.amount > MAX_ACTIVITY)):
            raise MarchlandError(
                f"activity lies between 0 and {MAX_ACTIVITY:g}, and is 1 as fitted."
            )
        if keys.relocate and change.everywhere:
            raise MarchlandError("relocate needs a place that events leave. Give where or when.")
        if len(opponents) and np.array_equal(np.unique(actors), opponents[:1]):
            raise MarchlandError("A group is not its own opponent. Name another actor.")
        return
    heirs = _numbers(roster, [keys.merge] if keys.merge is not None else [])
    for actor in (*actors, *heirs):
        if not past.moving[actor]:
            hint = ", or set governments = true" * bool(roster.roles[actor] == GOVERNMENT)
            raise MarchlandError(
                f"{roster.names[actor]!r} is a side with no position, so it takes no "
                f"{keys.deeds[0]}. Change its activity{hint}."
            )
    if np.isin(heirs, actors).any():
        raise MarchlandError("A group cannot merge with itself. Under group, name those that join.")
    if keys.split is not None and actors.max() >= len(roster.actors):
        raise MarchlandError("Only a group of the history can split. Split its parent again.")
    if keys.move_to is not None:
        world.number(keys.move_to)


def _numbers(roster: Roster, names: Iterable[str]) -> Array:
    return np.array([roster.number(name) for name in names], dtype=int)


def regrouped(theater: Theater, step: Step) -> Theater:
    """The groups after the splits and mergers that are due, and in the districts they move to."""
    for order in step.orders:
        change, mask = order.intervention, np.broadcast_to(order.mask, step.shape)
        keys = details_of(change)
        actors = np.unique(_numbers(theater.past.roster, keys.group))
        if keys.move_to is not None:
            moving = np.isin(theater.groups[ROSTER], actors) & theater.groups.at(mask)
            theater = theater.stationed(np.where(moving, step.world.number(keys.move_to), -1))
        elif change.target is None and keys.split != 0:
            done = theater.done.get(change, np.zeros(step.shape[1], bool))
            if (due := mask.any(axis=0) & ~done).any():
                theater = replace(theater, done={**theater.done, change: done | due})
                for actor in actors:
                    theater = _handed_over(theater, step, order, actor, due)
    return theater


def _handed_over(theater: Theater, step: Step, order: Order, actor: int, lanes: Array) -> Theater:
    """Give an actor's remembered events to its splinter, in part, or to the group that it joins."""
    keys, roster = details_of(order.intervention), theater.past.roster
    merges, part = keys.merge is not None, keys.split or 1.0
    heir = roster.number(str(keys.merge)) if merges else len(roster.actors) + actor
    lanes = lanes & ~(theater.entered[:, actor] & (theater.rows[:, actor] < 0))
    mask = np.broadcast_to(merges | order.mask, step.shape)

    def handed(lane: Array, district: Array, pairs: Array) -> tuple[Array, Array]:
        sides = sides_of(pairs)
        # The two stop fighting each other: those events stay with the group that is no more.
        taken = (sides == actor).any(axis=0) & (sides != heir).all(axis=0) & mask[district, lane]
        return roster.pairs(np.where(sides == actor, heir, sides)), part * taken

    lane = np.flatnonzero(lanes)
    new = theater.admitting(np.tile(lane, 2), np.repeat([actor, heir], len(lane)), step.number)
    new = replace(new, recall=new.recall.recast(lanes, handed))
    giver, taker = new.rows[lane, actor], new.rows[lane, heir]
    gone, giver, taker = giver, giver[taker >= 0], taker[taker >= 0]
    columns = {name: new.groups[name].copy() for name in ("pace", "silence")}
    share = part * _inside(theater, actor, lanes, mask)[new.groups[LANE][giver]]
    columns["pace"][taker] += share * columns["pace"][giver]
    columns["pace"][giver] *= 1 - share
    placeless = new.groups[DISTRICT][taker] < 0
    for name in ("latitude", "longitude", DISTRICT, "placed", "reach_km", "silence"):
        columns[name] = new.groups[name].copy()
        columns[name][taker[placeless]] = columns[name][giver[placeless]]
    groups = new.groups.changed(**columns)
    if merges:
        groups = groups.select(np.setdiff1d(np.arange(len(groups)), gone))
    return replace(new, groups=groups)


def _inside(theater: Theater, actor: int, lanes: Array, mask: Array) -> Array:
    """The share of an actor's remembered events that lies in a mask, shape (replicate,)."""
    lane, district, pairs, weight = theater.recall.weights(lanes)
    weight = weight * (sides_of(pairs) == actor).any(axis=0)
    whole, part = (
        np.bincount(lane, w, len(lanes)) for w in (weight, weight * mask[district, lane])
    )
    return part / np.where(whole > 0, whole, 1)


@dataclass(frozen=True)
class Conduct:
    """What the interventions and links in force, and the groups' own state, make of events."""

    theater: Theater
    step: Step
    signals: Arrays
    roaming: float

    @property
    def as_fitted(self) -> bool:
        """Whether every event stands as it is drawn."""
        groups = self.theater.groups
        return not (
            self.step.orders
            or self.signals
            or np.count_nonzero(self.theater.entered) != len(groups)
            or np.any((groups[ACTIVITY] != 1) | (groups["base"] >= 0))
            or np.any(groups[DISTRICT] != groups["placed"])
        )

    def applied(self, events: Population) -> Population:
        """The events after moves, thinned or multiplied by activity, and with some relocated."""
        events = self._moved(events)
        size, activity = events["events"], self.activity(events)
        uniform = events.uniform(self.step.random, ACTIVITY)
        kept = np.where(activity == 1, size, np.floor(size * activity + uniform))
        result, level, counted = events.changed(events=kept), activity, kept
        for order in self.step.orders:
            if share := details_of(order.intervention).relocate:
                unpressed = self.activity(events, without=order)
                level = level + share * np.maximum(unpressed - activity, 0)
                before, counted = counted, np.maximum(np.floor(size * level + uniform), counted)
                rows = np.flatnonzero(counted > before)
                leaving = events.changed(events=counted - before).select(rows)
                result = result.joined(self._relocated(leaving, order, unpressed[rows]).columns)
        return result.select(result["events"] > 0)

    def activity(self, events: Population, without: Order | None = None) -> Array:
        """The factor on each event: the product of those of its sides and of its pair."""
        theater, roster = self.theater, self.theater.past.roster
        sides, rows = sides_of(events["pair"]), theater.sides(events)
        own = np.append(np.maximum(theater.groups[ACTIVITY], 0), 1.0)[rows]
        own[(rows < 0) & theater.entered[events[LANE], sides]] = 0
        factor = own[0] * np.where(sides[0] == sides[1], 1, own[1])
        for name, values in self.signals.items():
            driven = roster.involving([name.rpartition(":")[0]])[sides].any(axis=0)
            factor = factor * np.where(driven, events.at(values), 1)
        levels: dict[tuple, Array] = {}
        orders = [o for o in self.step.orders if o.intervention.target and o is not without]
        for order in sorted(orders, key=lambda each: ACTIONS.index(each.intervention.action)):
            change, keys = order.intervention, details_of(order.intervention)
            subject = frozenset(keys.group), frozenset(keys.opponent)
            level = levels.get(subject, np.ones(len(events)))
            changed = change.change(level, events.at(order.amount))
            levels[subject] = np.where(self._covered(events, order).any(axis=0), changed, level)
        for level in levels.values():
            factor = factor * np.maximum(level, 0)
        return np.minimum(factor, MAX_ACTIVITY)

    def _covered(self, events: Population, order: Order) -> Array:
        """Which side of each event an order acts on, shape (2, event). With no group, on all."""
        keys, roster = details_of(order.intervention), self.theater.past.roster
        sides = sides_of(events["pair"])
        named = roster.involving(keys.group) if keys.group else roster.roles == GROUP
        against = roster.involving(keys.opponent)[sides[::-1]] if keys.opponent else True
        return named[sides] & against & events.at(order.mask)

    def _moved(self, events: Population) -> Population:
        """The events of groups that have a base or are told to move, placed around there."""
        rows = self.theater.sides(events)
        target = np.append(self.theater.groups["base"], -1)[rows]
        for order in self.step.orders:
            if (name := details_of(order.intervention).move_to) is not None:
                target[self._covered(events, order)] = self.step.world.number(name)
        event = np.flatnonzero((target >= 0).any(axis=0))
        if not len(event):
            return events
        side = (target[0, event] < 0).astype(int)
        centers = self.theater.past.ground.centers[:, target[side, event]]
        district = events[DISTRICT].copy()
        district[event] = self._around(events.select(event), centers, rows[side, event], True)
        return events.changed(district=district)

    def _relocated(self, events: Population, order: Order, unpressed: Array) -> Population:
        """Events around their groups, outside an order's place. Others may stop them there."""
        theater, rows = self.theater, self.theater.sides(events)
        covered = self._covered(events, order)
        # A side with no position, such as a government, acts from where the event would have been.
        row = np.where(covered[0] & ((rows[0] >= 0) | ~covered[1]), rows[0], rows[1])
        centers = unit_vectors(np.pad(theater.position, ((0, 0), (0, 1)), constant_values=np.nan))
        centers = centers[:, row]
        centers = np.where(
            np.isnan(centers), theater.past.ground.centers[:, events[DISTRICT]], centers
        )
        events = events.changed(district=self._around(events, centers, row, ~order.mask))
        events, unpressed = events.select(placed := events[DISTRICT] >= 0), unpressed[placed]
        chance = self.activity(events) / unpressed
        return events.select(events.uniform(self.step.random, "arrival") < chance)

    def _around(
        self, events: Population, centers: Array, rows: Array, allowed: Array | bool
    ) -> Array:
        reach_km = np.append(self.theater.groups["reach_km"], PRIOR_REACH_KM)[rows] * self.roaming
        uniform = events.uniform(self.step.random, "destination")
        allowed = np.broadcast_to(allowed, self.step.shape)
        return self.theater.past.ground.around(centers, reach_km, allowed, events[LANE], uniform)

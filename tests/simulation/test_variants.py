"""A parameter that is changed in one place never creates people."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

from marchland import (
    Engine,
    Field,
    Intervention,
    MarchlandError,
    Place,
    Rule,
    Signal,
    World,
    district_rule,
)

RING = World.from_edges(["ab", "bc", "cd", "da"])
PEOPLE = [100.0, 200.0, 300.0, 700.0]


@dataclass(frozen=True, kw_only=True)
class Moving(Rule):
    way: str
    rate: float = 0.1
    growth: float = 0.0

    writes = (Field("people", stock=True),)

    def start(self, step):
        return {"people": [[each] for each in PEOPLE]}

    def influence(self, step):
        people = step.state["people"]
        if self.way == "pool":
            return {"coming": self.rate * people.mean(axis=0)}
        if self.way == "after":
            return {"coming": self.rate * step.world.neighbor_mean(people)}
        return {"coming": step.world.neighbor_mean(self.rate * people)}

    def update(self, step, signals):
        return {"people": (1 - self.rate + self.growth) * step.state["people"] + signals["coming"]}


def spread(district, neighbors, rate=0.1):
    return (1 - rate) * district.people + rate * sum(each.people for each in neighbors) / 2


def changed(rule, parameter="rate", hold=0.5, steps=1, seed=0):
    change = Intervention(target=f"rule.{parameter}", hold=hold, where=Place(districts=["a"]))
    engine = Engine(RING, {"rule": rule}, interventions=[change], seed=seed)
    engine.step(steps)
    return engine.state["people"].ravel()


@pytest.mark.parametrize(
    "rule",
    [
        Moving(way="pool"),
        Moving(way="after"),
        Moving(way="after", growth=0.02),
        district_rule(people=PEOPLE)(spread),
    ],
)
def test_a_change_that_would_create_people_is_refused(rule):
    with pytest.raises(MarchlandError, match="only moves 'people'"):
        changed(rule)


def test_what_is_sent_at_the_senders_rate_is_conserved():
    assert_allclose(changed(Moving(way="before")), [95, 220, 315, 670])


def test_a_parameter_that_changes_the_total_may_change_in_one_place():
    assert changed(Moving(way="pool"), "growth").sum() == pytest.approx(1350)


def test_a_level_may_spread_faster_in_one_place():
    level = district_rule(Field("people", initial=PEOPLE, bounds=(0, 1000)))(spread)
    assert changed(level)[0] == pytest.approx(275)


def test_totals_that_agree_by_chance_are_not_taken_for_conserved():
    @district_rule(people=[0, 1, 0, 1])
    def flipping(district, neighbors, rate=0.1):
        return 1 - district.people if district.random() < rate else district.people

    assert set(changed(flipping(compiled=False), steps=200)) <= {0, 1}


@dataclass(frozen=True, kw_only=True)
class Leaving(Rule):
    """Sends net migration to the rule that owns the people."""

    by_flow: bool
    rate: float = 0.1

    reads, sends = ("people",), (Signal("net"),)

    def influence(self, step):
        people = step.state["people"]
        if self.by_flow:
            return {"net": step.world.flow(people, self.rate) - people}
        return {"net": self.rate * (np.roll(people, 1, axis=0) - people)}


class Staying(Rule):
    writes, receives = (Field("people", stock=True),), (Signal("net"),)

    def start(self, step):
        return {"people": np.array(PEOPLE)[:, None]}

    def update(self, step, signals):
        return {"people": step.state["people"] + signals["net"]}


def test_a_flow_that_is_split_between_two_rules_is_conserved_or_refused():
    def total(by_flow):
        faster = Intervention(target="leaving.rate", scale=3, where=Place(districts="a"))
        engine = Engine(RING, [Leaving(by_flow=by_flow), Staying()], interventions=[faster])
        engine.step(3)
        return engine.state["people"].sum()

    assert total(by_flow=True) == pytest.approx(sum(PEOPLE))
    with pytest.raises(MarchlandError, match="created or lost"):
        total(by_flow=False)

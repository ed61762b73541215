from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from marchland import (
    Calendar,
    Engine,
    Field,
    Intervention,
    MarchlandError,
    Place,
    Rule,
    Signal,
    World,
    district_rule,
    parameter,
)
from marchland.simulation.recording import record_run

WORLD = World.from_edges([("a", "b"), ("b", "c")], provinces=["North", "North", "South"])


@dataclass(frozen=True, kw_only=True)
class Growth(Rule):
    speed: float = parameter(1.0, 0, 10)

    reads = ("aid",)
    writes = (Field("Economy"), Field("nearby"), Field("events", count=True), Field("deaths"))

    def update(self, step, signals):
        events = step.adjust("events", np.full(step.shape, 3.0))
        return {
            "Economy": step.state["Economy"] + self.speed,
            "nearby": step.world.neighbor_sum(step.state["aid"]),
            "events": events,
            "deaths": 2 * events,
        }


def course(outcome, *changes, steps=5, replicates=1):
    """An outcome by step, district and replicate."""
    engine = Engine(
        WORLD,
        [Growth()],
        inputs={"aid": [1, 10, 100]},
        calendar=Calendar("month", "2018-12"),
        replicates=replicates,
    )
    return record_run(engine, steps, [outcome], interventions=changes).values[outcome].squeeze()


@pytest.mark.parametrize(("start", "end"), [(3, 4), ("2019-03", "2019-04")])
def test_an_intervention_first_shows_in_its_start_step_and_last_acts_in_its_end(start, end):
    push = Intervention(target="Economy", push=10, start=start, end=end)
    assert course("Economy", push)[:, 0].tolist() == [0, 1, 2, 13, 24, 25]


def test_held_at_zero_is_held():
    hold = Intervention(target="Economy", hold=0, where=Place(provinces=["North"]))
    assert course("Economy", hold)[-1].tolist() == [0, 0, 5]


def test_a_scaled_input_does_not_compound_and_returns_afterwards():
    double = Intervention(target="aid", scale=2, end=2)
    assert course("nearby", double)[1:, 0].tolist() == [20, 20, 10, 10, 10]


def test_scales_come_before_pushes_whatever_the_order_given():
    scale, push = Intervention(target="aid", scale=2), Intervention(target="aid", push=1)
    assert course("aid", push, scale)[1, 0] == course("aid", scale, push)[1, 0] == 3


def test_parameters_change_only_in_their_places_and_overlaps_combine():
    double = Intervention(target="growth.speed", scale=2, where=Place(districts=["a", "b"]))
    add = Intervention(target="growth.speed", push=3, where=Place(districts=["b", "c"]))
    assert course("Economy", double, add)[1].tolist() == [2, 5, 4]


def test_the_top_is_chosen_once_and_within_the_named_area():
    top = Intervention(target="aid", hold=0, where=Place(provinces=["North"], top=1, by="aid"))
    assert course("aid", top)[-1].tolist() == [1, 0, 100]


def test_a_scaled_count_stays_whole_keeps_its_mean_and_carries_through():
    half = Intervention(target="events", scale=0.5)
    events = course("events", half, replicates=400)[1:]
    assert set(np.unique(events)) == {1, 2}
    assert events.mean() == pytest.approx(1.5, abs=0.03)
    assert_array_equal(course("deaths", half, replicates=400)[1:], 2 * events)


def test_links_are_cut_and_added_only_while_it_lasts():
    change = Intervention(cut=[("b", "a")], add=[("a", "c")], start=2, end=2)
    assert course("nearby", change)[1:4].tolist() == [[10, 101, 10], [100, 100, 11], [10, 101, 10]]


def test_a_parameter_written_as_a_whole_number_is_not_rounded():
    slower = Intervention(target="growth.speed", scale=0.5)
    engine = Engine(WORLD, [Growth(speed=1)], inputs={"aid": [0, 0, 0]}, interventions=[slower])
    engine.step()
    assert engine.state["Economy"][0] == 0.5


def test_one_name_is_not_taken_letter_by_letter():
    world = World.from_edges([(1, 2), (2, 12)])
    for name in ("12", 12, [12]):
        assert Place(districts=name).named(world).ravel().tolist() == [False, False, True]


def test_an_absurd_count_is_refused():
    with pytest.raises(MarchlandError, match="above 1,000,000"):
        course("events", Intervention(target="events", push=1e12))


def test_isolating_a_province_keeps_its_inner_links():
    cordon = Intervention(isolate=True, where=Place(provinces=["North"]))
    assert course("nearby", cordon)[1].tolist() == [10, 1, 0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"target": "Econmy", "push": 1}, "Did you mean 'Economy'"),
        ({"target": "aid", "push": 1, "where": Place(provinces=["Nort"])}, "Did you mean 'North'"),
        ({"target": "aid", "push": 1, "start": "2018-12"}, "first simulated step is 2019-01"),
        ({"target": "aid", "push": 1, "start": 3, "end": 2}, "before it starts"),
        ({"target": "aid", "push": 1, "hold": 1}, "exactly one"),
        ({"target": "growth.speed", "hold": 11}, "between 0 and 10"),
        ({"cut": [("a", "c")]}, "no link between"),
    ],
)
def test_a_bad_intervention_is_refused_before_any_step(keys, message):
    with pytest.raises(MarchlandError, match=message):
        course("aid", Intervention(**keys), steps=0)


@dataclass(frozen=True, kw_only=True)
class Leave(Rule):
    rate: float = parameter(0.1, 0, 1)
    moves: int = parameter(1, 1, 3)

    writes = (Field("people", initial=1000.0),)

    def influence(self, step):
        leaving = arriving = self.rate * step.state["people"]
        for _ in range(self.moves):
            arriving = step.world.neighbor_sum(arriving / step.world.layer().degree[:, None])
        return {"out": leaving, "in": arriving}

    def update(self, step, signals):
        return {"people": step.state["people"] - signals["out"] + signals["in"]}


class LeaveLate(Leave):
    def influence(self, step):
        return {}

    def update(self, step, signals):
        return super().update(step, super().influence(step))


@pytest.mark.parametrize("rule", [Leave, LeaveLate])
def test_a_parameter_changed_in_one_place_conserves_people(rule):
    hurry = Intervention(target="leave.rate", hold=0.5, where=Place(districts="b"))
    engine = Engine(WORLD, {"leave": rule()}, interventions=[hurry])
    engine.step()
    assert engine.state["people"][:, 0].tolist() == [1150, 700, 1150]

    slow = Intervention(target="leave.rate", scale=0.3, where=Place(top=2, by="people"))
    engine = Engine(WORLD, {"leave": rule(moves=3)}, interventions=[hurry, slow], replicates=2)
    engine.step(5)
    assert engine.state["people"].sum(axis=0) == pytest.approx([3000, 3000])


def test_a_local_parameter_that_changes_the_sums_taken_is_refused():
    further = Intervention(target="leave.moves", hold=2, where=Place(districts="b"))
    with pytest.raises(MarchlandError, match="cannot change in one place"):
        Engine(WORLD, [Leave()], interventions=[further]).step()


@pytest.mark.parametrize(("push", "expected"), [(None, 1), (0, 1), (0.1, 1), (-0.25, 0.75)])
def test_bounds_hold_in_every_arm(push, expected):
    @district_rule(Field("x", bounds=(0, 1), initial=0.9))
    def grow(district, neighbors):
        return district.x * 2

    changes = [] if push is None else [Intervention(target="x", push=push)]
    engine = Engine(WORLD, [grow], interventions=changes)
    engine.step(4)
    assert_array_equal(engine.state["x"], expected)


def test_a_factor_is_never_negative_in_the_baseline_either():
    class Echo(Rule):
        writes = (Field("heard"),)
        sends = receives = (Signal("rate", factor=True),)

        def influence(self, step):
            return {"rate": np.full(step.shape, -2.0)}

        def update(self, step, signals):
            return {"heard": signals["rate"]}

    engine = Engine(WORLD, [Echo()])
    engine.step()
    assert_array_equal(engine.state["heard"], 0)


@pytest.mark.parametrize(
    "keys",
    [{"districts": []}, {"provinces": set()}, {"districts": np.array([]), "top": 1, "by": "aid"}],
)
def test_a_place_of_no_districts_is_not_everywhere(keys):
    with pytest.raises(MarchlandError, match="is empty"):
        Place(**keys)


def test_a_field_that_only_reports_is_no_target():
    class Gauge(Rule):
        writes = (Field("expected", follows="event_rate"),)

    engine = Engine(WORLD, [Gauge()])
    with pytest.raises(MarchlandError, match="Change event_rate instead"):
        engine.intervene([Intervention(target="expected", scale=0.5)])
    with pytest.raises(MarchlandError, match="Change event_rate instead"):
        engine.set("expected", 1)


def test_a_rule_may_offer_a_target_that_stands_for_several():
    class Both(Growth):
        targets = ("all",)

        def expand(self, intervention):
            return tuple(replace(intervention, target=name) for name in ("aid", "Economy"))

    push = Intervention(target="all", push=5, where=Place(districts="a"))
    engine = Engine(WORLD, [Both()], inputs={"aid": [0, 0, 0]}, interventions=[push])
    engine.step()
    assert [engine.state[name][0, 0] for name in ("aid", "Economy")] == [5, 6]
    assert engine.targeted([push]).ravel().tolist() == [True, False, False]

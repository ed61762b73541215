from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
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
    Trigger,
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


def test_adding_a_link_that_exists_gives_it_the_weight_while_it_lasts():
    change = Intervention(add=[("b", "a")], weight=3, start=2, end=2)
    assert course("nearby", change)[1:4].tolist() == [[10, 101, 10], [30, 103, 10], [10, 101, 10]]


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


def watched(*changes, steps=6):
    """The Economy's growth by step and district, and the engine, under rain that passes 5."""
    rain = [[0, 9, 0], [9, 0, 0], [0, 0, 0], [0, 0, 0], [0, 9, 9], [0, 9, 0], [0, 0, 0]]
    engine = Engine(WORLD, [Growth(speed=0)], inputs={"aid": rain})
    recording = record_run(engine, steps, ["Economy"], interventions=changes)
    return np.diff(recording.values["Economy"][..., 0], axis=0).T.tolist(), recording


@pytest.mark.parametrize("target", ["Economy", "growth.speed"])
def test_a_triggers_path_and_cost_match_a_hand_calculation(target):
    relief = Intervention(
        target=target,
        push=1,
        when=Trigger("aid", above=5),
        lasts=2,
        cost=2.5,
        where=Place(provinces="North"),
    )
    growth, recording = watched(relief)
    assert growth == [[0, 1, 1, 0, 0, 0], [1, 1, 0, 0, 1, 1], [0] * 6]
    assert recording.cost.ravel().tolist() == [5, 10, 0]


def test_targeted_is_where_it_really_acted():
    relief = Intervention(target="Economy", push=1, when=Trigger("aid", above=5), start=2, end=4)
    assert watched(relief)[1].targeted.ravel().tolist() == [True, False, False]


def test_the_top_can_be_chosen_anew():
    relief = Intervention(target="Economy", push=1, where=Place(top=1, by="aid", every=3))
    assert watched(relief)[0] == [[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1], [0] * 6]


@pytest.mark.parametrize("target", ["Economy", "growth.speed"])
def test_a_schedule_gives_the_amount_by_step_and_district(target):
    plan = [[9, 9, 9], [1, 0, np.nan], [2, 3, np.nan]]
    growth, recording = watched(Intervention(target=target, push=2, schedule=plan, cost=1), steps=3)
    assert growth == [[2, 4, 0], [0, 6, 0], [0, 0, 0]]
    assert recording.cost.ravel().tolist() == [2, 1, 0]


def test_amounts_with_no_dates_act_however_far_a_model_is_stepped():
    growth, _ = watched(Intervention(target="Economy", push=2, schedule=[[1, 3, np.nan]]), steps=3)
    assert growth == [[2, 2, 2], [6, 6, 6], [0, 0, 0]]


def test_a_trigger_closes_links_only_where_it_fires():
    cut = Intervention(cut=["ab", "bc"], when=Trigger("aid", below=5))
    assert course("nearby", cut)[1].tolist() == [0, 100, 10]


@dataclass(frozen=True, kw_only=True)
class Flee(Rule):
    share: float = parameter(0.1, 0, 1)

    reads, writes = ("safety",), (Field("people", initial=1000.0, stock=True),)

    def update(self, step, signals):
        people, safety = step.state["people"], step.state["safety"]
        return {"people": step.world.flow(people, self.share, "roads", toward=safety)}


ROADS = WORLD.with_layer("roads", ["ab", "ac", "ba"], [1, 3, 5], directed=True)


def test_a_flow_follows_directed_weights_and_the_pull_of_destinations():
    engine = Engine(ROADS, [Flee()], inputs={"safety": [1, 2, 1]})
    engine.step()
    assert engine.state["people"].ravel().tolist() == pytest.approx([1000, 940, 1060])


@given(st.floats(0, 1), st.sampled_from("abc"), st.floats(0, 5), st.sampled_from(["ab", "ba"]))
def test_a_flow_conserves_under_any_intervention(share, district, scale, link):
    changes = [
        Intervention(target="flee.share", hold=share, where=Place(districts=district)),
        Intervention(target="flee.share", scale=0.5, when=Trigger("people", below=990)),
        Intervention(target="safety", scale=scale, where=Place(top=1, by="people", every=1)),
        Intervention(cut=[link], layer="roads", start=3),
    ]
    engine = Engine(ROADS, [Flee()], inputs={"safety": [1, 2, 1]}, interventions=changes)
    recording = record_run(engine, 5, ["people"])
    assert recording.over("people") == pytest.approx(3000)
    assert recording.values["people"].min() >= 0


def test_a_start_may_be_a_numpy_number_or_a_date():
    calendar = Calendar("month", "2020-01")
    assert [calendar.step_of(each) for each in (np.int64(3), date(2020, 4, 9))] == [3, 3]

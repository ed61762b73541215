import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import marchland
from marchland import Engine, Field, Intervention, Link, Rule, World, district_rule
from marchland.simulation.recording import record_run
from marchland.simulation.rule import EVENT_RATE

ROW = World.from_edges([("a", "b"), ("b", "c")])


class Rate(Rule):
    writes, receives = (Field("rate"),), (EVENT_RATE,)

    def update(self, step, signals):
        return {"rate": signals["event_rate"]}


class Warming(Rule):
    """Rises toward the rain, with noise."""

    reads, writes = ("rain",), (Field("x", bounds=(0, 1)),)

    def update(self, step, signals):
        return {"x": (step.state["x"] + step.state["rain"] * step.random.uniform("u")) / 2}


class Lagging(Rule):
    reads, writes, starts_at_rest = ("x",), (Field("y"),), True

    def update(self, step, signals):
        return {"y": step.state["x"]}


def rates(rules, source, *changes, inputs=None, steps=4, **keys):
    """The factor on the event rate by step, from step 1, and district."""
    link = Link(source=source, target="event_rate", **{"elasticity": 0.5, **keys})
    engine = Engine(ROW, [*rules, link, Rate()], inputs=inputs, interventions=changes)
    return record_run(engine, steps, ["rate"]).values["rate"][1:, :, 0]


@pytest.mark.parametrize("unit", [1e-6, 1, 40_000])
def test_an_elasticity_is_the_same_in_any_unit(unit):
    prices = unit * np.array([[1, 500, 2], [1.01, 1000, 1]])
    assert_allclose(rates([], "price", inputs={"price": prices})[0], np.sqrt([1.01, 2, 0.5]))


@pytest.mark.parametrize("elasticity", [0.5, -0.5])
def test_zeros_give_finite_factors(elasticity):
    aid = [[0, 1e6, 1e6], [1e6, 0, 1e6]]
    factors = rates([], "aid", inputs={"aid": aid}, elasticity=elasticity)[0]
    assert_allclose(factors, np.exp(elasticity * np.array([1, -1 - np.log(10), 0])))


def test_a_count_has_a_true_elasticity_from_one_up():
    class Count(Rule):
        writes = (Field("n", count=True),)

        def start(self, step):
            return {"n": np.array([[0], [1], [100]])}

    held = Intervention(target="n", hold=4)
    assert_allclose(rates([Count()], "n", held)[1], [2 * np.exp(0.5), 2, 0.2])


@pytest.mark.parametrize("source", ["x", "y"])
def test_warming_up_is_not_passed_on_but_a_changed_input_is(source):
    rules, rain = [Warming(), Lagging()], [1, 1, 1]
    assert_array_equal(rates(rules, source, inputs={"rain": rain}), 1)
    drought = rates(rules, source, inputs={"rain": [rain, [0, 1, 1]]})[-1]
    assert drought[0] < 1 == drought[1]


def test_an_intervention_on_a_warming_source_is_passed_on():
    push = Intervention(target="x", push=0.2)
    factors = rates([Warming()], "x", push, inputs={"rain": [0.5] * 3}, elasticity=2)
    assert_allclose(factors[:3, 0], np.exp(2 * np.array([0, 0.2, 0.3])))


def test_a_change_by_date_is_passed_on():
    @district_rule(price=100.0)
    def shock(district, neighbors):
        return 400.0 if district.step >= 2 else 100.0

    assert_allclose(rates([shock], "price")[:, 0], [1, 1, 2, 2])


def test_a_rules_own_growth_is_passed_on_when_asked():
    @district_rule(price=100.0)
    def inflation(district, neighbors):
        return 4 * district.price

    assert_allclose(rates([inflation], "price", reference="start")[:, 0], [1, 2, 4, 8])


@pytest.mark.parametrize("source", ["fear", "events"])
def test_a_loop_through_fitted_events_leaves_the_baseline_and_amplifies_a_change(source):
    @district_rule(fear=0.0, reads=["events"])
    def fear(district, neighbors):
        return (district.fear + district.events) / 2

    demo = marchland.load_scenario(marchland.demo_scenario()).engine()
    fitted = {name: demo.rules[name] for name in ("violence", "groups")}
    link = Link(source=source, target="event_rate", elasticity=0.5)
    halved = Intervention(target="event_rate", scale=0.5)

    def events(rules, *changes):
        engine = Engine(demo.world, rules, calendar=demo.calendar, replicates=8).fork(changes)
        return record_run(engine, 14, ["events"]).values["events"]

    looped = {**fitted, "fear": fear, "link": link}
    assert_array_equal(events(looped), events(fitted))
    assert events(looped, halved).sum() < 0.95 * events(fitted, halved).sum()


def test_a_loop_through_a_concept_leaves_the_baseline_as_fitted():
    def totals(push, arm="baseline"):
        settings = {"rules.disruption.push": push, "rules.unrest.elasticity": 6}
        engine = marchland.demo_scenario().with_settings(settings).engine(arm, 8)
        return record_run(engine, 14, ["events", "jobs"], "none").totals

    looped, plain = totals(-1), totals(0)
    assert_array_equal(looped["events"], plain["events"])
    assert not np.allclose(looped["jobs"], plain["jobs"])
    assert totals(-1, "patrols")["events"].sum() < totals(0, "patrols")["events"].sum()


@pytest.mark.parametrize("room", [0, 6, 1000])
def test_forks_share_an_undisturbed_path_in_any_order(monkeypatch, room):
    monkeypatch.setattr("marchland.simulation.engine.MAX_SHARED_VALUES", room)
    push, rain = Intervention(target="x", push=0.2), {"rain": [0.5] * 3}
    link = Link(source="x", target="event_rate", elasticity=0.5)
    start = Engine(ROW, [Warming(), link, Rate()], inputs=rain)
    expected = rates([Warming()], "x", push, inputs=rain, steps=5)
    for steps in (1, 4, 2, 5):
        fork = start.fork([push])
        fork.step(steps)
        assert_array_equal(fork.state["rate"][:, 0], expected[steps - 1])


def test_a_loop_through_loosely_paired_events_is_refused():
    class Jumpy(Rate):
        stays_paired = False

        def fit(self, panel, world):
            return self

    with pytest.raises(marchland.MarchlandError, match="back to their own rate"):
        Engine(ROW, [Jumpy(), Link(source="rate", target="event_rate", elasticity=0.5)])

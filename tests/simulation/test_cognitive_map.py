import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from marchland import (
    CognitiveMap,
    ConceptMap,
    Engine,
    Intervention,
    Link,
    MarchlandError,
    Place,
    World,
    check_rule,
)
from marchland.simulation.recording import record_run
from marchland.simulation.rules.cognitive_map import couplings, starts

ROW = World.from_edges([("1", "2"), ("2", "3")])
EXAMPLE = CognitiveMap(
    map=ConceptMap.from_links([("D", "R", -0.3), ("K", "R", 0.3), ("R", "D", -0.2)]),
    couplings=[
        couplings.ThresholdImpact(source="D", target="D", threshold=0.05, impact=0.05),
        couplings.Rate(source="K", target="D", rate=-0.1),
    ],
    initial={"D": [0.8, 0.5, 0.49], "K": [0.1, 0.2, 0.6], "R": [0.1, 0.1, 0.3]},
)
TRANSFERS = {
    "rectified_tanh": lambda x: np.maximum(np.tanh(x), 0),
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh_outside": lambda x: np.where((x < 0) | (x > 1), np.tanh(x), x),
    "bivalent": lambda x: 1.0 * (x > 0),
    "trivalent": np.sign,
    "linear": lambda x: np.clip(x, 0, 1),
}


def course(rule, concept, *changes, steps=4):
    engine = Engine(ROW, [rule])
    return record_run(engine, steps, [concept], interventions=changes).values[concept][..., 0]


def test_three_districts_follow_the_hand_calculation():
    development = [[0.616909, 0.438199, 0.388473], [0.512463, 0.399042, 0.311837]]
    assert_allclose(course(EXAMPLE, "D")[1:3], development, atol=1e-6)
    assert_allclose(
        course(EXAMPLE, "R")[1:3], [[0, 0.012999, 0.326584], [0, 0, 0.371546]], atol=1e-6
    )
    assert_array_equal(course(EXAMPLE, "K")[-1], [0.1, 0.2, 0.6])


def test_the_first_phase_can_be_read_apart():
    engine = Engine(ROW, [EXAMPLE])
    engine.step()
    moved = engine.influence.own["cognitive_map"][0]["D:neighbors"].ravel()
    assert_allclose(EXAMPLE.initial["D"] + moved, [0.74, 0.49, 0.47])


@pytest.mark.parametrize("transfer", TRANSFERS)
@given(
    inference=st.sampled_from(["modified", "kosko", "rescaled"]),
    size=st.integers(1, 6),
    replicates=st.integers(1, 40),
    seed=st.integers(0, 99),
)
def test_a_step_matches_plain_numpy(transfer, inference, size, replicates, seed):
    random = np.random.default_rng(seed)
    weights = random.uniform(-1, 1, (size, size)) * (random.random((size, size)) < 0.5)
    names = tuple("abcdef"[:size])
    keys = {"inference": inference, "transfer": transfer, "memory": 0.7, "gain": 3.0}
    rule = CognitiveMap(
        map=ConceptMap(names, weights), default_initial=starts.Uniform(0, 1), **keys
    )
    engine = Engine(ROW, [rule], replicates=replicates, seed=seed)
    before = np.stack([engine.state[name] for name in names], axis=-1)

    engine.step()

    values = 2 * before - 1 if inference == "rescaled" else before
    total = 0.7 * values * (inference != "kosko") + 3 * values @ weights
    expected = np.where(weights.any(axis=0), TRANSFERS[transfer](total), before)
    assert_allclose(np.stack([engine.state[name] for name in names], axis=-1), expected, atol=1e-13)


def test_tanh_is_exact_to_rounding_from_tiny_to_huge_arguments():
    values = np.geomspace(1e-12, 1, 500)
    world = World.from_edges([], ids=range(500))
    link = ConceptMap.from_links([("in", "out", 1.0)])
    engine = Engine(
        world, [CognitiveMap(map=link, memory=0, gain=5, steepness=9, initial={"in": values})]
    )
    engine.step()
    assert_allclose(engine.state["out"].ravel(), np.tanh(45 * values), rtol=4e-15)


def test_each_district_stops_settling_for_itself():
    link = ConceptMap.from_links([("in", "out", 1.0)])
    rule = CognitiveMap(map=link, settle=True, initial={"in": [0.9, 0.02, 0.0], "out": 0.5})
    engine = Engine(ROW, [rule])
    engine.step()
    for district, drive in enumerate(rule.initial["in"]):
        value, stable, iterations = 0.5, 0, 0
        while stable < 2 and iterations < 100:
            before, value, iterations = value, np.tanh(value + drive), iterations + 1
            stable = stable + 1 if abs(value - before) <= 0.001 else 0
        assert engine.state["out"][district, 0] == pytest.approx(value)
        assert engine.state[rule.keys["iterations"]][district, 0] == iterations
        assert engine.state[rule.keys["unsettled"]][district, 0] == (stable < 2)


def test_settling_first_equals_a_hundred_steps():
    assert_array_equal(
        course(replace(EXAMPLE, settle_first=True), "R")[0], course(EXAMPLE, "R", steps=100)[-1]
    )


def test_a_push_is_an_extra_input_held_at_one():
    rule = replace(EXAMPLE, gain=0.5)
    wider = ConceptMap.from_links([*rule.map.links(), ("aid", "D", 0.4)])
    literal = replace(rule, map=wider, initial={**rule.initial, "aid": 1.0})
    assert_allclose(course(rule, "R", Intervention(target="D", push=0.4)), course(literal, "R"))


@pytest.mark.parametrize("target", ["D", "K"])
@pytest.mark.parametrize("nothing", [{"push": 0}, {"scale": 1}])
def test_an_empty_intervention_is_exactly_the_baseline(target, nothing):
    assert_array_equal(
        course(EXAMPLE, "R", Intervention(target=target, **nothing)), course(EXAMPLE, "R")
    )


@pytest.mark.parametrize(
    ("action", "value"), [({"push": 0.2}, 0.8), ({"scale": 0.5}, 0.3), ({"hold": 0}, 0)]
)
def test_a_driver_is_displaced_only_while_the_intervention_lasts(action, value):
    change = Intervention(target="K", end=2, where=Place(districts=["3"]), **action)
    values = course(EXAMPLE, "K", change)
    assert_allclose(values[:, 2], [0.6, value, value, 0.6, 0.6])
    assert_array_equal(values[:, 0], 0.1)


def test_a_held_concept_acts_on_others_in_the_same_step():
    hold = Intervention(target="D", hold=0)
    assert_array_equal(course(EXAMPLE, "D", hold)[1:], 0)
    assert course(EXAMPLE, "R", hold)[1, 0] == pytest.approx(np.tanh(0.1 + 0.3 * 0.1))


@pytest.mark.parametrize(
    ("coupling", "keys", "moves"),
    [
        (couplings.Rate, {"rate": 0.1, "neighbors": "sum"}, [0.19, 0.19]),
        (couplings.ThresholdImpact, {"threshold": 0.3, "impact": 0.1}, [0, 0]),
        (couplings.ThresholdImpact, {"threshold": 0.2, "impact": 0.1}, [0.05, 0]),
        (couplings.DecayingImpact, {"impact": 0.3, "decay": 1}, [0.19, 0.19 / np.e]),
        (couplings.MajorityVote, {"impact": 0.1}, [0.1, 0.1]),
        (couplings.FractionalVote, {"impact": 0.1, "share": 2 / 3}, [0.1, 0.1]),
        (couplings.FractionalVote, {"impact": 0.1, "share": 0.7}, [0, 0]),
        (couplings.FunctionCoupling, {"function": lambda e, near: near - e}, [0.4 / 3, 0]),
    ],
)
def test_couplings_move_the_hub_of_a_star_and_never_an_island(coupling, keys, moves):
    star = World.from_edges([("hub", "a"), ("hub", "b"), ("hub", "c")], ids=["hub", *"abc", "isle"])
    rule = CognitiveMap(
        map=ConceptMap.from_links([], ["mood", "news"]),
        couplings=[coupling(source="news", target="mood", **keys)],
        initial={"news": [0, 0.9, 0.8, 0.2, 1], "mood": 0.5},
    )
    mood = record_run(Engine(star, [rule]), 2, ["mood"]).values["mood"][..., 0]
    assert_allclose(np.diff(mood[:, 0]), moves, atol=1e-12)
    assert_array_equal(mood[:, -1], 0.5)


def test_starts_follow_their_distributions_and_one_another():
    initial = {
        "copy": starts.SameAs("normal", times=-1, plus=1),
        "normal": starts.Normal(0.7, 0.4),
        "skewed": starts.InverseGaussian(0.1, 0.3),
        "either": starts.Conditional("normal", 0.5, then=1.0, otherwise=0.25),
        "area": starts.ByArea([(Place(districts=["2"]), 0.9)], otherwise=0.1),
    }
    rule = CognitiveMap(map=ConceptMap.from_links([], initial), initial=initial)
    state = Engine(ROW, [rule], replicates=2000).state
    assert (state["normal"] == 1).mean() == pytest.approx(stats.norm.sf(0.75), abs=0.02)
    assert (
        stats.kstest(state["skewed"].ravel(), stats.invgauss(0.1 / 0.3, scale=0.3).cdf).pvalue
        > 0.01
    )
    assert_array_equal(state["copy"], 1 - state["normal"])
    assert_array_equal(state["either"], np.where(state["normal"] > 0.5, 1, 0.25))
    assert state["area"][:, 0].tolist() == [0.1, 0.9, 0.1]


def test_a_link_pushes_a_concept_by_the_saturated_change():
    link = Link(source="events", target="D", push=-0.4)
    engine = Engine(ROW, [EXAMPLE, link], inputs={"events": [[1, 1, 1], [3, 3, 3]]})
    engine.step()
    pushed = course(EXAMPLE, "D", Intervention(target="D", push=-0.4 * (3 / 4 - 1 / 2)))
    assert_allclose(engine.state["D"].ravel(), pushed[1])


@pytest.mark.parametrize("settle", [False, True])
def test_the_map_and_its_links_keep_the_contract(settle):
    rule = replace(EXAMPLE, initial={}, default_initial=starts.Uniform(0, 1), settle=settle)
    link = Link(source="R", target="K", push=0.5)
    assert check_rule(rule, others=[link]) is check_rule(link, others=[rule]) is None


def test_a_bad_map_is_refused():
    with pytest.raises(MarchlandError, match="from 'a' to 'b' has the weight 2"):
        ConceptMap.from_links([("a", "b", 2)])
    with pytest.raises(MarchlandError, match="depends on itself"):
        Engine(ROW, [replace(EXAMPLE, initial={"D": starts.SameAs("K"), "K": starts.SameAs("D")})])


@pytest.mark.parametrize("value", [1.5, np.nan])
def test_a_concept_cannot_be_set_outside_its_range(value):
    with pytest.raises(MarchlandError, match="between 0 and 1"):
        Engine(ROW, [EXAMPLE]).set("D", value, "1")


@pytest.mark.parametrize("neighbors", ["mean", "sum"])
@pytest.mark.parametrize(
    ("kind", "keys", "level"),
    [
        (couplings.ThresholdImpact, {}, 0.5),
        (couplings.ThresholdImpact, {"threshold": 0}, 0.1),
        (couplings.FractionalVote, {"share": 0}, 0.5),
        (couplings.MajorityVote, {}, 0.5),
    ],
)
def test_couplings_that_compare_leave_identical_neighbors_alone(kind, keys, level, neighbors):
    random = np.random.default_rng(0)
    pairs = [(str(a), str(b)) for a in range(12) for b in range(a) if random.random() < 0.6]
    world = World.from_edges(pairs, weights=random.uniform(0.1, 3, len(pairs)))
    coupling = kind(source="x", target="x", neighbors=neighbors, **keys)
    rule = CognitiveMap(map=ConceptMap(("x",), [[0]]), couplings=[coupling], default_initial=level)
    engine = Engine(world, [rule])
    engine.step()
    assert (engine.state["x"] == level).all()


def test_summed_differences_can_pass_a_threshold_that_their_mean_does_not():
    world = World.from_edges([("a", "b"), ("b", "c")])
    for neighbors, middle in (("mean", 0.5), ("sum", 0.525)):
        coupling = couplings.ThresholdImpact(source="x", target="x", neighbors=neighbors)
        start = {"x": [0.52, 0.5, 0.52]}
        rule = CognitiveMap(map=ConceptMap(("x",), [[0]]), couplings=[coupling], initial=start)
        engine = Engine(world, [rule])
        engine.step()
        assert engine.state["x"][:, 0] == pytest.approx([0.52, middle, 0.52])


def increments(coupling, world, values):
    rule = CognitiveMap(map=ConceptMap(("x",), [[0]]), couplings=[coupling], initial={"x": values})
    engine = Engine(world, [rule], replicates=3)
    engine.step()
    return engine.state["x"][:, 2] - values


def test_a_coupling_can_act_once_for_each_neighbor():
    star = World.from_edges(["ab", "ac", "ad"], ids="abcde")
    values, keys = [0.4, 0.8, 0.6, 0.1, 0.3], {"source": "x", "target": "x", "neighbors": "each"}
    # Two neighbors lift a by 5% each, and one lowers it. Their mean would lift it once too.
    paper = couplings.ThresholdImpact(**keys)
    assert_allclose(increments(paper, star, values), [0.02, -0.04, -0.03, 0.005, 0], atol=1e-12)
    assert increments(paper, star, [0.4, 0.8, 0.6, 0.5, 0.3])[0] == pytest.approx(0.06)
    vote = couplings.MajorityVote(impact=0.1, **keys)
    assert_allclose(increments(vote, star, values), [0.1, -0.1, -0.1, -0.1, 0], atol=1e-12)

    def catch_up(own, nearby):
        return 0.5 * (nearby - own) if nearby > own else 0.0

    own = couplings.FunctionCoupling(function=catch_up, **keys)
    assert_allclose(increments(own, star, values), [0.3, 0, 0, 0.15, 0], atol=1e-12)
    assert not increments(paper, World.from_edges([], ids="ab"), [0.2, 0.7]).any()


@pytest.mark.parametrize(
    "keys", [{}, {"inference": "rescaled", "transfer": "sigmoid", "settle": True}]
)
def test_parameters_that_differ_by_replicate_give_the_bits_of_separate_runs(keys):
    ends = {"source": "R", "target": "D"}
    more = [
        couplings.DecayingImpact(**ends, neighbors="each"),
        couplings.FractionalVote(**ends),
    ]
    rule = replace(EXAMPLE, couplings=[*EXAMPLE.couplings, *more], **keys)
    table = np.random.default_rng(0).uniform(0, 0.9, (len(rule.by_replicate), 37))
    table[:, 5] = 0
    pushes = [Intervention(target="R", push=0.2), Intervention(target="K", push=0.1)]

    def final(values, replicates):
        changed = rule
        for name, value in zip(rule.by_replicate, values, strict=True):
            changed = changed.with_parameter(name, value)
        engine = Engine(ROW, [changed], replicates=replicates, interventions=pushes)
        engine.step(3)
        return np.array([engine.state[name] for name in "DRK"])

    assert {"gain", "weights.D.R", "couplings.1.rate"} < set(rule.by_replicate)
    apart = np.concatenate([final(column.tolist(), 1) for column in table.T], axis=-1)
    assert_array_equal(final(table, 37), apart)
    with pytest.raises(MarchlandError, match="between -1 and 1"):
        rule.with_parameter("weights.D.R", np.array([0.5, -1.5]))


@pytest.mark.parametrize(
    ("neighbors", "expected"),
    # Next door are 0.9 and 0.4. Their mean lifts 0.5 by 0.05; one by one they cancel.
    [("mean", {0: 0.05 * 4 / 3, 2: -0.05 / 3}), ("each", {0: 0.05, 2: -0.05})],
)
def test_a_couplings_increment_is_shared_among_the_neighbors(neighbors, expected):
    coupling = couplings.ThresholdImpact(source="a", target="a", impact=0.1, neighbors=neighbors)
    rule = CognitiveMap(
        map=ConceptMap.from_links([("a", "b", 0.5)]),
        couplings=[coupling],
        initial={"a": [0.9, 0.5, 0.4, 0.1]},
    )
    step = Engine(World.from_edges(["xy", "yz"], ids="xyzw"), {"map": rule}).next_step("map")

    assert rule.pushes(step, 1) == {"a": pytest.approx(expected)}
    assert rule.pushes(step, 3) == {"a": {}}


def test_a_dropped_engine_frees_its_arrays_without_the_garbage_collector():
    Engine(ROW, [EXAMPLE]).step()  # Compiling leaves garbage of its own.
    gc.disable()
    try:
        engine = Engine(ROW, [EXAMPLE])
        values = weakref.ref(engine.state[EXAMPLE.keys["driven"]].base)
        engine.step()
        del engine
        assert values() is None
    finally:
        gc.enable()

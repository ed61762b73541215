from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from marchland.analysis.cognitive_maps import structure as structures
from marchland.analysis.cognitive_maps.running import (
    MapRun,
    WhatIf,
    alone_and_together,
    resting_states,
    what_ifs,
)
from marchland.analysis.cognitive_maps.structure import structure
from marchland.analysis.results.washout import find_washout
from marchland.scenarios.geography.generators import generate_space
from marchland.scenarios.readers.maps.read import open_map, read_map
from marchland.simulation.engine import Setup
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap
from marchland.simulation.rules.cognitive_map.rule import PRESETS, CognitiveMap
from marchland.simulation.rules.cognitive_map.starts import Uniform

CHAIN = ConceptMap.from_links([("aid", "jobs", 0.8), ("jobs", "unrest", -0.5)])
RIVALS = ConceptMap(("a", "b", "c"), np.eye(3) - 1)
TUTORIAL_START = {"initial": {"C1": 1, "C2": 1}, "default_initial": 0}


def map_rule(concept_map, preset="paper", **keys):
    return CognitiveMap(map=concept_map, **PRESETS[preset] | keys)


def run_map(concept_map, preset="paper", **keys):
    return MapRun(map_rule(concept_map, preset, **keys))


def numbers(text):
    return np.array(text.split(), dtype=float)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.fixture
def tutorial(shared):
    return read_map(shared / "data/maps/fcmpy_tutorial_weights.csv")


@pytest.mark.parametrize(
    ("inference", "updates", "expected"),
    [
        ("kosko", 6, ".5481291 .6004012 .5814756 .6208720 .6279569 .6653852 .7617789 .8416584"),
        ("modified", 6, ".7258851 .7907061 .7694508 .8124733 .8192938 .8399006 .9099403 .9557739"),
        ("rescaled", 48, ".4998427 .4985174 .4989474 .4984212 .4980938 .4885541 .4855651 .4853266"),
    ],
)
def test_fcmpys_tutorial(tutorial, inference, updates, expected):
    run = run_map(tutorial, "fcmpy", inference=inference, **TUTORIAL_START)
    assert (run.iterations, run.ending, len(run.trajectory)) == (
        updates,
        "fixed point",
        updates + 1,
    )
    assert_allclose(run.final, numbers(expected), atol=1e-7, rtol=0)
    assert_allclose(run.trajectory.iloc[-1], run.final, atol=1e-15)


def test_the_tutorials_stopping_points_are_not_its_limits(tutorial):
    keys = {**TUTORIAL_START, "tolerance": 1e-13, "max_iterations": 10_000}
    assert run_map(tutorial, "fcmpy", **keys).final["C1"] == pytest.approx(0.7258082, abs=1e-7)
    assert_allclose(run_map(tutorial, "fcmpy", inference="rescaled", **keys).final, 0.5, atol=1e-9)
    stopped = run_map(tutorial, "fcmpy", inference="rescaled", **TUTORIAL_START)
    assert stopped.drift == pytest.approx(0.5 - 0.4853266, abs=1e-6)
    assert "short of the limit" in stopped.sentence()


@pytest.mark.parametrize(
    ("push", "expected"),
    [
        (
            {"C1": -0.3, "C2": 0.5},
            ".644651 .870060 .758786 .798947 .817735 .838350 .911004 .954652",
        ),
        ({"C4": -0.5}, ".715704 .790580 .768132 .699316 .819160 .823430 .909917 .955427"),
        ({"C5": -1}, ".723417 .790708 .769141 .812073 .563879 .871834 .909778 .952199"),
    ],
)
def test_fcmpys_continuous_interventions(tutorial, push, expected):
    run = WhatIf(push=push).run(run_map(tutorial, "fcmpy", **TUTORIAL_START), "fcmpy")
    assert run.iterations == 5
    assert_allclose(run.values[:8], numbers(expected), atol=1e-6, rtol=0)


@pytest.mark.parametrize("name", ["wetland_legacy_letters.mmp", "wetland_numeric_xml.mmp"])
@pytest.mark.parametrize(("transfer", "livelihood"), [("sigmoid", -0.3800), ("tanh", -0.7616)])
def test_mental_modelers_saved_scenario(shared, name, transfer, livelihood):
    file = open_map(shared / "data/maps" / name)
    changes = {title: WhatIf(hold=held) for title, held in file.annotations.scenarios.items()}
    table = what_ifs(
        map_rule(file.map, "mental_modeler", transfer=transfer), changes, "mental_modeler"
    )
    assert table.held.tolist() == [True, False, False, False, False]
    assert_allclose(table.difference[1:], [0, 0, livelihood, 0], atol=5e-5)
    if transfer == "sigmoid":
        assert_allclose(table.baseline, [0.6045, 0.5067, 0.5, 0.6672, 0.3925], atol=5e-5)
        turned = map_rule(read_map(shared / "data/maps" / name, transpose=True), "mental_modeler")
        difference = what_ifs(turned, changes, "mental_modeler").difference
        assert_allclose(difference[[1, 3]], [-0.41, 0], atol=5e-3)
    else:
        assert table.percent.isna().all()


@pytest.mark.parametrize("seed", range(6))
def test_mental_modelers_procedure_picks_the_same_one_of_several_resting_states(seed):
    weights = np.random.default_rng(seed).uniform(-0.3, 1, (5, 5))
    state = np.ones(5)
    for _ in range(1000):
        state = np.tanh(state @ weights)
        state[:2] = -1
    baseline = run_map(ConceptMap(tuple("abcde"), weights), "mental_modeler", transfer="tanh")
    held = WhatIf(hold={"a": -1, "b": -1}).run(baseline, "mental_modeler")
    assert_allclose(held.values, state, atol=1e-3)


def test_a_pushed_driver_is_displaced_but_in_fcmpy_gains_an_input():
    push = WhatIf(push={"aid": 0.4}, effectiveness=0.5)
    assert push.run(run_map(CHAIN)).final["aid"] == pytest.approx(0.7)
    aid = push.run(run_map(CHAIN, "fcmpy", tolerance=1e-12), "fcmpy").final["aid"]
    assert aid == pytest.approx(sigmoid(aid + 0.2))


def test_a_single_shot_lasts_only_on_a_driver():
    changes = {name: WhatIf(shock={name: 1}) for name in ("aid", "jobs")}
    rule = map_rule(CHAIN, "fcmpy", inference="kosko")
    table = what_ifs(rule, changes, "fcmpy").set_index(["what_if", "concept"])
    assert table.percent["aid", "jobs"] == pytest.approx(100 * (sigmoid(0.8) / sigmoid(0.4) - 1))
    assert not table.difference["jobs"].any()


def test_a_concept_held_at_zero_is_held_and_bad_what_ifs_are_refused():
    baseline = run_map(CHAIN)
    assert WhatIf(hold={"jobs": 0}).run(baseline).final["jobs"] == 0
    with pytest.raises(MarchlandError, match="Did you mean 'jobs'"):
        WhatIf(push={"job": 1}).run(baseline)
    with pytest.raises(MarchlandError, match="set signed"):
        WhatIf(hold={"jobs": -1}).run(baseline)


def test_alternatives_are_not_combined():
    assert list(alone_and_together(push=[("a", 1)], hold=[("b", 0)]))[-1] == "all together"
    assert list(alone_and_together(push=[("a", 1), ("a", 0.5)])) == ["push a = 1", "push a = 0.5"]


def test_a_cycle_is_reported():
    run = run_map(RIVALS, "mental_modeler", transfer="tanh")
    assert (run.ending, run.period, run.settled) == ("cycle", 2, False)
    assert_allclose(run.trajectory.a.tail(2), [-0.9575, 0.9575], atol=5e-5)
    ring = ConceptMap(tuple("abcde"), np.roll(np.eye(5), 1, axis=1))
    keys = {"inference": "kosko", "transfer": "bivalent", "initial": {"a": 1}, "default_initial": 0}
    assert run_map(ring, **keys).period == 5


def test_no_convergence_is_told_from_too_few_iterations():
    slow = run_map(CHAIN, max_iterations=2)
    assert slow.ending == "no convergence"
    assert "raise max_iterations" in slow.sentence()
    # A turn by an angle that is no simple fraction of a circle never repeats.
    turning = ConceptMap(("a", "b"), [[0.6, 0.83], [-0.83, 0.6]])
    run = run_map(turning, inference="kosko", transfer="tanh")
    assert (run.ending, run.period) == ("no convergence", None)


def test_random_starts_find_both_resting_states():
    pair = ConceptMap.from_links([("a", "b", 1), ("b", "a", 1)])
    states = resting_states(map_rule(pair, transfer="tanh"))
    assert sorted(states.a) == pytest.approx([-0.9575, 0.9575], abs=1e-4)
    assert list(states.index) == pytest.approx([0.5, 0.5], abs=0.1)


def test_structure_by_hand():
    links = [("d", "a", 1), ("a", "b", 0.5), ("b", "a", -0.4), ("b", "r", 0.2), ("b", "b", 0.1)]
    found = structure(ConceptMap.from_links(links, ["alone"]))
    table = found.concepts.set_index("concept")
    assert table.kind.to_dict() == {
        "a": "ordinary", "b": "ordinary", "d": "driver", "r": "receiver", "alone": "isolated",
    }  # fmt: skip
    assert table.centrality.tolist() == pytest.approx([1.9, 1.3, 1, 0.2, 0])
    # Of the 12 pairs of other concepts, two have their path through a: d to b, and d to r.
    assert (table.betweenness["a"], table.reach["d"], table.loops["b"]) == (
        pytest.approx(2 / 12),
        3,
        2,
    )
    assert found.loops.values.tolist() == [
        ["a → b → a", 2, "balancing", -0.2],
        ["b → b", 1, "reinforcing", 0.1],
    ]
    assert (found.measures["density"], found.measures["complexity"]) == (0.25, 1)


def test_the_target_of_a_link_with_no_weight_is_no_driver():
    concept_map = ConceptMap.from_links([("a", "b", 0), ("b", "c", 0.5)])
    table = structure(concept_map).concepts
    assert tuple(table.concept[table.kind == "driver"]) == concept_map.drivers == ("a",)


def test_too_many_loops_are_cut_by_length(monkeypatch):
    monkeypatch.setattr(structures, "MAX_LOOPS", 1000)
    found = structure(ConceptMap(tuple("abcdefghijkl"), 0.1 * (1 - np.eye(12))))
    assert (found.longest, len(found.loops)) == (3, 66 + 440)


def setup_with(**keys):
    links = [("terrain", "control", 0.5), ("control", "unrest", 1), ("unrest", "control", 1)]
    keys = {"initial": {"terrain": Uniform(0, 1)}, **keys}
    rule = map_rule(ConceptMap.from_links(links), settle=False, **keys)
    return Setup(world=generate_space("grid")[0], rules={"society": rule})


@pytest.mark.parametrize(
    ("keys", "cause"), [({}, "saturated"), ({"hold_drivers": False}, "drivers fade")]
)
def test_washout_is_found_and_its_remedy_works(keys, cause):
    setup = setup_with(**keys)
    (found,) = find_washout(setup, 50, ["unrest"])
    assert (found.rule, found.concepts, found.cause) == ("society", ("unrest",), cause)
    assert f"gain = {found.remedy['gain']} in rules.society" in found.message
    mended = replace(setup, rules={"society": replace(setup.rules["society"], **found.remedy)})
    engine = mended.engine()
    engine.step(50)
    assert engine.state["unrest"].std() > 10 * found.spread
    assert find_washout(mended, 50, ["unrest"]) == []


def test_washout_of_mere_starting_values_points_to_a_driver():
    (found,) = find_washout(setup_with(initial={"unrest": Uniform(0, 1)}, settle_first=True), 5)
    assert (found.cause, found.remedy) == ("no lasting difference", {})
    assert "such as terrain" in found.message
    assert find_washout(setup_with(initial={}), 50) == []

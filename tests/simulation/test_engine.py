from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from marchland import Calendar, Engine, Field, MarchlandError, Rule, Signal, World, check_rule
from marchland.simulation.recording import record_run

ROW = World.from_edges([("west", "middle"), ("middle", "east")])


@dataclass(frozen=True, kw_only=True)
class Fear(Rule):
    memory: float = 0.5

    reads = ("events",)
    writes = (Field("fear"),)

    def influence(self, step):
        return {"nearby": step.world.neighbor_mean(step.state["events"])}

    def update(self, step, signals):
        exposure = step.state["events"] + signals["nearby"]
        return {"fear": self.memory * step.state["fear"] + (1 - self.memory) * exposure}


def rule(name="x", update=None, start=None, **declared):
    """A rule with one field, from functions of the step."""
    body = {"writes": (Field(name),), **declared}
    if update:
        body["update"] = lambda self, step, signals: {name: update(step)}
    if start:
        body["start"] = lambda self, step: {name: start(step)}
    return type(f"Own_{name}", (Rule,), body)()


def test_fear_travels_one_border_per_step():
    engine = Engine(ROW, [Fear()], inputs={"events": [4, 0, 0]})
    engine.step()
    assert_allclose(engine.state["fear"], [[2], [1], [0]])


def test_every_rule_reads_the_state_before_the_step():
    left = rule("left", lambda step: step.state["right"], lambda step: 1.0)
    right = rule("right", lambda step: step.state["left"], lambda step: 2.0)
    engine = Engine(ROW, [left, right])
    engine.step()
    assert (engine.state["left"][0, 0], engine.state["right"][0, 0]) == (2, 1)


def test_signals_combine_to_the_same_bits_however_rules_are_listed():
    def sender(value):
        influence = lambda self, step: {"s": np.full(step.shape, value)}  # noqa: E731
        return rule(f"from {value}", sends=(Signal("s"),), influence=influence)

    class Listener(Rule):
        writes, receives = (Field("heard"),), (Signal("s"),)

        def update(self, step, signals):
            return {"heard": signals["s"]}

    heard = set()
    for rules in permutations([sender(0.1), sender(0.2), sender(0.3), Listener()]):
        engine = Engine(ROW, rules)
        engine.step()
        heard.add(engine.state["heard"][0, 0])
    assert list(heard) == [pytest.approx(0.6)]


def test_a_start_may_depend_on_a_rule_listed_later():
    first = rule("a", start=lambda step: 2 * step.state["z"])
    assert Engine(ROW, [first, rule("z", start=lambda step: 3.0)]).state["a"][0, 0] == 6


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"one": rule(), "two": rule()}, "Both the rule 'one' and the rule 'two' supply 'x'"),
        ([Fear(), rule("event")], "reads 'events'.*Did you mean 'event'"),
        ([rule(unit="month")], "fitted to months"),
        ([rule(sends=(Signal("rate"),))], "no rule responds"),
        ([rule(start=lambda step: step.state["x"])], "depends on itself"),
    ],
)
def test_bad_wiring_is_refused_when_the_engine_is_built(rules, message):
    with pytest.raises(MarchlandError, match=message):
        Engine(ROW, rules)


def test_recording_every_two_steps_keeps_the_first_and_the_last():
    engine = Engine(ROW, [rule(update=lambda step: step.state["x"] + 1)])
    recording = record_run(engine, 5, ["x"], record=2)
    assert recording.steps.tolist() == [0, 2, 4, 5]
    assert recording.values["x"][:, 0, 0].tolist() == [0, 2, 4, 5]
    assert recording.over("x") == 3  # The mean of steps 1 to 5, recorded or not.


def test_changing_one_district_changes_nothing_else():
    start, events = np.ones((3, 1)), np.array([4.0, 0, 0])
    rules = [rule(start=lambda step: start), Fear()]
    engine = Engine(ROW, rules, inputs={"events": events})
    engine.step()
    bookmark, recording = engine.fork(), record_run(engine, 1, ["x"])

    engine.set("x", 9, "west")
    events[0] = 100
    engine.step()

    assert engine.state["x"].ravel().tolist() == [9, 1, 1]
    assert engine.state["fear"][0, 0] == 3
    for untouched in (start, bookmark.state["x"], recording.values["x"]):
        assert_array_equal(untouched, 1)
    assert start.flags.writeable
    assert_array_equal(Engine(ROW, rules, inputs={"events": events}).state["x"], 1)


def test_dated_inputs_follow_the_step():
    copy = rule(update=lambda step: step.state["rain"])
    engine = Engine(ROW, [copy], inputs={"rain": [[0] * 3, [5] * 3, [7] * 3]})
    assert record_run(engine, 3, ["x"]).values["x"][:, 0, 0].tolist() == [0, 5, 7, 7]


def test_a_changed_parameter_leaves_earlier_forks_alone():
    engine = Engine(ROW, [Fear()], inputs={"events": [4, 0, 0]})
    before = engine.fork()
    engine.set_parameter("fear", "memory", 0.0)
    engine.step()
    before.step()
    assert (engine.state["fear"][0, 0], before.state["fear"][0, 0]) == (4, 2)
    with pytest.raises(MarchlandError, match="Did you mean 'fear'"):
        engine.set_parameter("feer", "memory", 0.0)


def test_a_billion_replicates_are_refused_at_once():
    with pytest.raises(MarchlandError, match="replicates"):
        Engine(ROW, [rule()], replicates=10**9)


def _in_place(step):
    values = step.state["x"]
    values += 1
    return values


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (_in_place, "in place"),
        (lambda step: np.random.default_rng().random(step.shape), "Use step.random"),
        (lambda step: step.random.uniform("u").mean(), "which replicates run together"),
        (lambda step: np.zeros(len(step.world)), "ending in district and replicate"),
        (lambda step: np.nan, "NaN"),
    ],
)
def test_the_checker_names_the_broken_promise(update, message):
    with pytest.raises(MarchlandError, match=message):
        check_rule(rule(update=update))


def test_the_checker_passes_a_sound_rule():
    assert check_rule(Fear()) is None


def test_calendars_label_steps_and_find_them_again():
    months, weeks = Calendar("month", "2018-12"), Calendar("week", "2024-02-24")
    assert [months.label(step) for step in (0, 1, 13)] == ["2018-12", "2019-01", "2020-01"]
    assert (months.step_of("2019-02-28"), months.step_of("2018-11")) == (2, -1)
    assert (weeks.label(1), weeks.step_of("2024-03-08")) == ("2024-03-02", 1)
    with pytest.raises(MarchlandError, match="not a date"):
        months.step_of("2019-13")


def test_the_checker_finds_an_undeclared_read():
    with pytest.raises(MarchlandError, match=r"'fear'.*reads"):
        check_rule(rule(update=lambda step: step.state["fear"]), others=[Fear()])


def test_the_checker_takes_and_checks_a_rule_that_sends_the_event_rate():
    def sender(value):
        influence = lambda self, step: {"event_rate": value - step.state["x"]}  # noqa: E731
        return rule(sends=(Signal("event_rate", factor=True),), influence=influence)

    check_rule(sender(1))
    with pytest.raises(MarchlandError, match="'event_rate' became NaN"):
        check_rule(sender(np.nan))


def test_a_part_of_a_field_can_be_got():
    state = Engine(ROW, [rule(writes=(Field("map", parts=("jobs", "trust"), initial=2),))]).state
    assert state.get("trust").tolist() == [[2], [2], [2]]
    assert state.get("rain", "none") == "none"


def test_a_rule_may_observe_the_new_state():
    meter = rule("seen", reads=("x",), observe=lambda self, step: {"seen": 2 * step.state["x"]})
    engine = Engine(ROW, [meter, rule(update=lambda step: step.state["x"] + 1)])
    engine.step(3)
    assert engine.state["seen"][0, 0] == 6

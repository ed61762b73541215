"""Interventions on armed groups, on an invented war along a road of six districts."""

import copy
from dataclasses import dataclass, fields, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import marchland
from marchland import Engine, Field, Intervention, Link, MarchlandError, Place, Rule, Trigger, World
from marchland.simulation.calendar import Calendar
from marchland.simulation.panel import EventLog, Panel
from marchland.simulation.recording import record_run
from marchland.simulation.rule import fit_rules
from marchland.simulation.rules.analog.rule import Analog
from marchland.simulation.rules.armed_groups.details import GroupDetails
from marchland.simulation.rules.armed_groups.rule import ArmedGroups
from marchland.simulation.rules.events.process import EventProcess
from marchland.simulation.rules.national_events.rule import NationalEvents

IDS = list("abcdef")
WORLD = World.from_edges(
    zip("abcd", "bcde", strict=True), ids=IDS, centers=[(9, x) for x in (7, 7.5, 8, 8.5, 9, 17)]
)
ACTORS = ("Army", "West", "Civilians", "Rival", "East")
# Each month: district, sides and number.
MONTH = [(0, 0, 1, 6), (0, 1, 2, 2), (0, 1, 3, 2), (1, 0, 3, 4), (5, 4, 2, 5)]
TALLIES = ("West", "West vs Army", "West vs Rival", "West (splinter)", "Rival", "East")
WEST = {"group": "West", "target": "activity"}


def on_groups(**keys):
    """An intervention from a scenario's keys."""
    own = {each.name: keys.pop(each.name) for each in fields(GroupDetails) if each.name in keys}
    return Intervention(**keys, details=GroupDetails(**own) if own else None)


def history(months=36):
    rows = [(month, *row[:3]) for month in range(months) for row in MONTH for _ in range(row[3])]
    month, district, *sides = np.array(rows).T
    counts, calendar = np.zeros((months, len(IDS))), Calendar("month", "2020-01")
    np.add.at(counts, (month, district), 1)
    log = EventLog(
        day=calendar.first_day(month),
        district=district,
        latitude=WORLD.centers[district, 0],
        longitude=WORLD.centers[district, 1],
        deaths=np.full(len(rows), 2.0),
        sides=np.transpose(sides),
        actors=ACTORS,
        actor_kinds=("government", "group", "catch_all", "group", "group"),
        nameable=frozenset({"Army", "West"}),
    )
    return Panel(calendar=calendar, series={"events": counts, "deaths": 2 * counts}, log=log)


PANEL = history()


@dataclass(frozen=True, kw_only=True)
class Steady(Rule):
    """A user's rule that repeats the history's month, and leaves adjusting to the engine."""

    writes = (Field("events", count=True),)

    def update(self, step, signals):
        return {"events": PANEL.series["events"][-1][:, None]}


@pytest.fixture(scope="module")
def rules():
    groups = ArmedGroups(tallies=tuple(f"events:{name}" for name in TALLIES))
    return fit_rules({"groups": groups, "violence": EventProcess()}, PANEL, WORLD)


def engine_of(rules, *changes, replicates=200, **others):
    return Engine(
        WORLD,
        {**rules, **others},
        calendar=PANEL.future,
        replicates=replicates,
        interventions=changes,
    )


def means(rules, *changes, steps=1, **others):
    """Each outcome's mean a step by district, under steady violence unless another is given."""
    engine = engine_of(rules, *changes, **{"violence": Steady(), **others})
    names = [name for name in engine.fields if name.startswith(("events", "deaths"))]
    totals = record_run(engine, steps, names, "none").totals
    return {name.removeprefix("events:"): v.mean(axis=1) / steps for name, v in totals.items()}


def test_groups_as_fitted_leave_every_districts_counts_alone(rules):
    alone = fit_rules({"violence": EventProcess()}, PANEL, WORLD)
    engines = [engine_of(alone), engine_of(rules, violence=alone["violence"])]
    for engine in engines:
        engine.step(6)
    for name in ("events", "deaths"):
        assert_array_equal(engines[0].state[name], engines[1].state[name])


@pytest.mark.parametrize(
    "change",
    [
        {**WEST, "scale": 1},
        {**WEST, "push": 0, "where": Place(districts="a"), "relocate": 1},
        {"group": "West", "split": 0},
    ],
)
def test_an_intervention_of_no_strength_is_the_baseline(rules, change):
    engines = [
        engine_of(rules, replicates=20),
        engine_of(rules, on_groups(**change), replicates=20),
    ]
    for engine in engines:
        engine.step(5)
    for name in engines[0].fields:
        assert_array_equal(engines[0].state[name], engines[1].state[name])


def test_a_ceasefire_removes_that_pairs_events_and_no_others(rules):
    before, after = means(rules), means(rules, on_groups(**WEST, opponent="Army", hold=0))
    assert before["West vs Army"][0] == pytest.approx(6, abs=0.6)
    assert_allclose(after["events"], before["events"] - before["West vs Army"])
    assert_array_equal(after["West vs Rival"], before["West vs Rival"])


def test_a_deadly_pairs_ceasefire_removes_its_share_of_the_deaths():
    """In the first district, West kills 10 in each of 2 attacks a month, and 1 in 8 clashes."""
    deaths = np.where(PANEL.log.district == 0, np.where(PANEL.log.sides[:, 1] == 2, 10.0, 1), 2)
    panel = replace(PANEL, log=replace(PANEL.log, deaths=deaths))
    groups = ArmedGroups(tallies=("deaths:against civilians",))
    rules = fit_rules({"groups": groups, "violence": EventProcess()}, panel, WORLD)
    truce = on_groups(**WEST, opponent="Civilians", hold=0)
    before, after = (means(rules, *arm, violence=rules["violence"]) for arm in ([], [truce]))

    # The attacks have a fifth of the events, and had 71% of the deaths.
    share = before["deaths:against civilians"][0] / before["deaths"][0]
    assert 0.5 < share < 0.71
    assert 1 - after["deaths"][0] / before["deaths"][0] == pytest.approx(share, abs=0.05)


def test_others_do_not_step_in_for_a_group_that_stops(rules):
    peace = on_groups(**WEST, hold=0)
    before, after = (
        means(rules, *arm, steps=18, violence=rules["violence"]) for arm in ([], [peace])
    )
    others = (before["events"] - before["West"]).sum()
    assert after["events"].sum() == pytest.approx(others, rel=0.06)
    assert_allclose(after["deaths"], 2 * after["events"])


@pytest.mark.parametrize(("action", "factor"), [({"scale": 0.25}, 0.25), ({"push": 1.5}, 2.5)])
def test_activity_multiplies_a_groups_events(rules, action, factor):
    changed = means(rules, on_groups(**WEST, **action), steps=3)
    assert changed["West"].sum() == pytest.approx(
        factor * means(rules, steps=3)["West"].sum(), 0.06
    )


def test_a_government_and_violence_against_civilians_are_sides_too(rules):
    spared = means(rules, on_groups(group="Civilians", target="activity", hold=0))
    assert spared["East"].sum() < 0.05  # But for a rare first clash.
    assert means(rules, on_groups(group="Army", target="activity", hold=0))["West vs Army"][0] == 0


def test_a_group_that_stops_also_stops_under_a_joint_label(rules):
    allied = replace(PANEL, log=replace(PANEL.log, actors=(*ACTORS[:4], "East, West")))
    groups = ArmedGroups(tallies=("events:West",)).fit(allied, WORLD)
    assert means(rules, groups=groups)["West"][5] == pytest.approx(5, abs=0.1)
    assert means(rules, on_groups(**WEST, hold=0), groups=groups)["events"][5] < 0.1


def test_relocated_events_are_conserved_and_stay_within_reach(rules):
    pressure = on_groups(**WEST, hold=0, where=Place(districts="a"), relocate=1)
    before, after = means(rules), means(rules, pressure)
    assert after["West"][0] == 0
    assert after["events"].sum() == pytest.approx(before["events"].sum())
    assert after["West"][1] > after["West"][2] > after["West"][4] > after["West"][5]
    half = means(rules, replace(pressure, details=GroupDetails(group="West", relocate=0.5)))
    assert (half["West"] - before["West"])[1:].sum() == pytest.approx(before["West"][0] / 2, 0.08)


def test_relocated_events_do_not_break_a_ceasefire_elsewhere(rules):
    pressure = on_groups(**WEST, hold=0, where=Place(districts="a"), relocate=1)
    assert (
        means(rules, pressure, on_groups(**WEST, hold=0, where=Place(districts="b")))["West"][1]
        == 0
    )


def test_a_group_takes_its_events_along_when_it_moves(rules):
    engine = engine_of(rules, on_groups(group="West", move_to="e", start=2), violence=Steady())
    engine.step(2)
    groups = engine.agents("groups")
    assert set(groups["district"][np.array(groups.names) == "West"]) == {4}
    assert engine.state["events:West"].mean(axis=1).argmax() == 4
    assert set(engine.state["events"].sum(axis=0)) == {19}


def test_a_splinter_takes_its_share_and_keeps_it(rules):
    schism = on_groups(group="West", split=0.4)
    after = means(rules, schism, steps=12)
    splinter, rest = after["West (splinter)"].sum(), after["West"].sum()
    assert splinter / (splinter + rest) == pytest.approx(0.4, abs=0.03)
    stopped = on_groups(group="West (splinter)", target="activity", hold=0)
    assert means(rules, schism, stopped, steps=12)["West"].sum() == pytest.approx(rest, 0.03)


def test_groups_that_merge_stop_fighting_each_other(rules):
    before, merger = means(rules), on_groups(group="Rival", merge="West")
    after, engine = means(rules, merger), engine_of(rules, merger, replicates=1)
    engine.step()
    assert "Rival" not in engine.agents("groups").names
    assert after["Rival"].sum() == 0
    lost = before["West vs Rival"].sum()
    assert after["events"].sum() == pytest.approx(19 - lost, abs=0.3)
    assert after["West"].sum() == pytest.approx(14 - lost, abs=0.4)


@pytest.mark.parametrize(
    "change",
    [
        {"split": 0.5},
        {"merge": "Rival"},
        {"move_to": "d"},
        {"target": "activity", "scale": 0.3, "relocate": 0.7},
    ],
)
def test_a_trigger_fires_in_its_own_replicate_whatever_the_block(rules, change):
    triggered = on_groups(group="West", when=Trigger("events:West", above=13), lasts=2, **change)
    halved = Intervention(target="events", scale=0.8, where=Place(districts="b"))
    block = engine_of(rules, triggered, halved, replicates=12)
    block.step(4)
    assert 0 < block.targeted([triggered]).any(axis=0).sum() < 12
    for replicate in range(12):
        alone = engine_of(rules, triggered, halved, replicates=[replicate])
        alone.step(4)
        for name in block.fields:
            assert_array_equal(alone.state[name][:, 0], block.state[name][:, replicate], name)


@pytest.mark.parametrize("action", [{"scale": 0.5}, {"push": 3}])
def test_sides_add_up_after_an_intervention_on_events(rules, action):
    changes = on_groups(**WEST, hold=0), Intervention(target="events", **action)
    engine = engine_of(rules, *changes, replicates=30)
    engine.step(2)
    events, found = engine.rules["groups"].events(engine.state), np.zeros((2, len(IDS), 30))
    for total, name in zip(found, ("events", "deaths"), strict=True):
        np.add.at(total, (events["district"], events["lane"]), events[name])
        assert_array_equal(total, engine.state[name])
    assert not engine.state["events:West"].any()


@pytest.mark.parametrize("rule", [Analog(weights="standardized"), NationalEvents(lags=1)])
def test_it_works_beside_the_other_rules_of_events(rules, rule):
    fitted, peace = rule.fit(PANEL, WORLD), on_groups(group="East", target="activity", hold=0)
    before, after = (means(rules, *arm, steps=6, violence=fitted) for arm in ([], [peace]))
    assert after["events"][5] < 0.1 * before["events"][5]
    assert after["deaths"][5] < 0.1 * before["deaths"][5]
    assert after["events"][0] > 0.6 * before["events"][0]


def test_a_link_drives_one_groups_activity(rules):
    link = Link(source="aid", target="activity", group="West", elasticity=-1)
    engine = Engine(
        WORLD,
        {**rules, "violence": Steady(), "link": link},
        inputs={"aid": [[1] * 6, [2] * 6]},
        calendar=PANEL.future,
        replicates=200,
    )
    engine.step()
    assert engine.state["events:West"].sum() / 200 == pytest.approx(5, rel=0.08)
    assert engine.state["events"][5].min() >= 4


def test_a_groups_events_are_a_field_that_a_link_may_read(rules):
    link = Link(source="deaths:Rival", target="event_rate", elasticity=0.5)
    assert engine_of(rules, link=link).state["deaths:Rival"][:, 0].tolist() == [4, 8, 0, 0, 0, 0]


def test_mesas_idioms_change_the_running_model(rules):
    model = marchland.ConflictModel(engine_of(rules, replicates=1, violence=Steady()))
    west, rival, east = model.groups
    assert [(each.name, each.district) for each in (west, east)] == [("West", "a"), ("East", "f")]
    assert model.district("f").groups == [east]
    assert isinstance(west, marchland.ArmedGroup)
    west.move_to(model.district("e"))
    rival.activity = 0
    east.remove()
    model = copy.deepcopy(model)
    for _ in range(3):
        model.step()
    west, rival = list(model.groups)[:2]

    assert (west.district, west.location, rival.events) == ("e", (9, 9), 0)
    assert model.district("e").events > model.district("a").events
    assert model.district("f")["events:East"] == 0
    with pytest.raises(MarchlandError, match="split"):
        west.spawn()


def test_the_app_is_told_a_groups_pairs_and_reach(rules):
    engine = engine_of(rules, replicates=1)
    facts = engine.rules["groups"].about(engine.next_step("groups"), "groups", 0)
    assert dict(facts.partners) == pytest.approx({"Army": 6, "Civilians": 2, "Rival": 2})
    assert 10 <= facts.reach_km < 12


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"group": "Wesst", "split": 0.5}, "Did you mean 'West'"),
        ({"group": "Rivals", "split": 0.5}, "Choose from 'Army', 'West'\\."),
        ({"group": "Army", "move_to": "a"}, "no position"),
        ({"group": "West", "move_to": "z"}, "district 'z'"),
        ({"group": "West", "merge": "West"}, "itself"),
        ({"group": "West", "split": 1.5}, "from 0 to 1"),
        ({"group": [], "target": "activity", "hold": 0}, "empty"),
        ({"group": "West", "target": "event_rate", "scale": 0}, "go with"),
        ({"group": "West"}, "exactly one"),
        ({"group": "West", "split": 0.5, "merge": "Rival"}, "exactly one"),
        ({"target": "split", "scale": 0.5}, "go with"),
        ({"move_to": "a"}, "Give the group"),
        ({**WEST, "hold": -1}, "between 0 and"),
        ({**WEST, "hold": 0, "relocate": 0.5}, "needs a place"),
        ({**WEST, "hold": 0, "opponent": "West"}, "own opponent"),
        ({"target": "events:West", "hold": 0}, "Change activity"),
    ],
)
def test_what_cannot_be_done_is_refused_before_the_run(rules, change, message):
    with pytest.raises(MarchlandError, match=message):
        engine_of(rules, on_groups(**change))


def test_totals_say_what_they_cannot_do():
    totals = replace(PANEL, log=None)
    with pytest.raises(MarchlandError, match="do not say who fought"):
        ArmedGroups().fit(totals, WORLD)
    with pytest.raises(MarchlandError, match="do not say who fought"):
        engine_of({"violence": EventProcess().fit(totals, WORLD)}, on_groups(**WEST, hold=0))


def test_the_keys_for_groups_can_be_swept(tmp_path):
    front = {"group": "Highland Front"}
    settings = {
        "interventions": {
            "schism": {**front, "split": 0.5},
            "advance": {**front, "move_to": "D001"},
            "pressure": {
                **front,
                "target": "activity",
                "hold": 0,
                "where": {"top": 30, "by": "presence"},
            },
        },
        "run": {"steps": 3, "replicates": 4, "outcomes": ["events:Highland Front"]},
        "sweep": {
            "interventions.schism.split": [0.0, 1.0],
            "interventions.pressure.relocate": [0.0, 1.0],
            "interventions.advance.move_to": ["D007"],
            "rules.groups.alpha": [0.5],
        },
    }
    swept = marchland.sweep(
        marchland.write_country(tmp_path), settings=settings, workers=1
    ).outcomes

    def means_by(arm, key):
        rows = swept[swept["arm"] == arm]
        return rows.groupby(f"interventions.{arm}.{key}")["events:Highland Front"].mean().tolist()

    usual = swept.query("arm == 'baseline'")["events:Highland Front"].mean()
    assert means_by("schism", "split") == pytest.approx([usual, 0], abs=0.5)
    stopped, relocated = means_by("pressure", "relocate")
    assert stopped < usual / 2 < relocated


def test_nigerias_what_ifs(shared):
    pair = "events:IS vs Government of Nigeria"
    path = shared / "scenarios/actors.toml"
    scenario = marchland.load_scenario(path, {"rules.groups.tallies": [pair]})
    world, start = scenario.setup.world, scenario.setup.engine(30)
    runs = {
        arm: record_run(start, 12, ["events", pair], "none", changes).totals
        for arm, changes in scenario.arms.items()
    }
    borno, benue = (np.array(world.provinces) == name for name in ("Borno", "Benue"))
    potiskum = [world.number("Potiskum"), *world.layer().of(world.number("Potiskum"))]

    def ratio(arm, area=...):
        return runs[arm]["events"][area].sum() / runs["baseline"]["events"][area].sum()

    share = runs["baseline"][pair].sum() / runs["baseline"]["events"].sum()
    assert ratio("peace", borno) < 0.15
    assert ratio("peace", benue) == pytest.approx(1, abs=0.03)
    assert 1 - ratio("ceasefire") == pytest.approx(share, rel=0.25)
    assert ratio("pressure", ~borno) > 1.05
    assert ratio("advance", potiskum) > 2
    assert ratio("schism") == pytest.approx(1, abs=0.02)

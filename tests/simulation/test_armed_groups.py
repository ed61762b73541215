import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from marchland.scenarios.data.history import read_history
from marchland.scenarios.scenario import load_scenario
from marchland.simulation.calendar import DAY, Calendar
from marchland.simulation.checks import check_rule
from marchland.simulation.distance import haversine_km, unit_vectors
from marchland.simulation.engine import Engine
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import EventLog, Panel
from marchland.simulation.rule import fit_rules
from marchland.simulation.rules.armed_groups import rule as module
from marchland.simulation.rules.armed_groups.ground import Ground
from marchland.simulation.rules.armed_groups.projection import Projection
from marchland.simulation.rules.armed_groups.rule import ArmedGroups
from marchland.simulation.rules.events.process import EventProcess
from marchland.simulation.world import World

IDS = ["AF0101", "007", "7", "far"]
WORLD = World.from_edges([IDS[:2], IDS[1:3]], ids=IDS, centers=[(9, 7), (9, 8), (9, 9), (9, 17)])
CALENDAR = Calendar("month", "2020-01")
KINDS = {"Army": "government", "Civilians": "catch_all"}


def monthly_movement_km(position):
    """The mean distance that an active group moves in a step, from (2, group, step, ...)."""
    return float(np.nanmean(haversine_km(*position[:, :, :-1], *position[:, :, 1:])))


def spread_km(position):
    """The mean distance between active groups, from positions (2, group, ...)."""
    first, second = np.triu_indices(position.shape[1], 1)
    return float(np.nanmean(haversine_km(*position[:, first], *position[:, second])))


def panel_of(rows, months):
    """From rows of (month, district, first actor, second actor), placed at districts' centers."""
    rows = sorted(rows, key=lambda row: row[0])
    actors = tuple(dict.fromkeys(name for row in rows for name in row[2:] if name))
    month, district = (np.array([row[at] for row in rows], dtype=int) for at in (0, 1))
    counts = np.zeros((months, len(WORLD)))
    np.add.at(counts, (month, district), 1)
    sides = [[actors.index(name) if name else -1 for name in row[2:]] for row in rows]
    log = EventLog(
        day=CALENDAR.first_day(month) + 14 * DAY,
        district=district,
        latitude=WORLD.centers[district, 0],
        longitude=WORLD.centers[district, 1],
        deaths=np.ones(len(rows)),
        sides=np.array(sides, dtype=int).reshape(-1, 2),
        actors=actors,
        actor_kinds=tuple(KINDS.get(name, "group") for name in actors),
    )
    return Panel(calendar=CALENDAR, series={"events": counts, "deaths": counts}, log=log)


def engine_of(panel, events, rule=None, **more):
    rule = (rule or ArmedGroups()).fit(panel, WORLD)
    return Engine(WORLD, [rule], inputs={"events": events}, calendar=panel.future, **more)


def war(months=36):
    rng = np.random.default_rng(0)
    rows = [(month, rng.integers(2), "West", "Army") for month in range(months) for _ in range(3)]
    rows += [(month, rng.integers(1, 3), "Middle", "West") for month in range(0, months, 2)]
    return panel_of([*rows, *((month, 3, "East", "Civilians") for month in range(months))], months)


@pytest.mark.parametrize("settings", [{}, {"model": "one_parameter"}, {"governments": True}])
def test_contract(settings):
    rule = ArmedGroups(**settings).fit(war(), WORLD)
    check_rule(pickle.loads(pickle.dumps(rule)), world=WORLD, calendar=war().future, steps=6)
    assert [item.status for item in rule.basis()] == ["observed", "fitted", "assumed"]


def test_governments_and_catch_alls_are_not_groups():
    assert ArmedGroups().fit(war(), WORLD).groups == ("West", "Middle", "East")
    assert "Army" in ArmedGroups(governments=True).fit(war(), WORLD).groups


def test_three_groups_in_one_district_stay_three():
    engine = engine_of(panel_of([(0, 1, name, "Army") for name in "ABC"], 1), [0, 2, 0, 0])
    for _ in range(3):
        assert engine.state["group_district"].tolist() == [[1], [1], [1]]
        engine.step()
    assert engine.rules["armed_groups"].basis()[1].status == "assumed"


@pytest.mark.parametrize("rows", [[], [(0, 1, "", "")], [(0, 1, "Army", "Civilians")]])
def test_no_groups_is_not_an_error(rows):
    engine = engine_of(panel_of(rows, 3), [1, 2, 3, 4], replicates=2)
    engine.step(3)
    assert engine.groups == ()
    assert engine.state["presence"].tolist() == [[0, 0]] * 4


def test_what_the_rule_lacks_is_named():
    with pytest.raises(MarchlandError, match="only counts"):
        ArmedGroups().fit(replace(war(), log=None), WORLD)
    with pytest.raises(MarchlandError, match="where the districts are"):
        ArmedGroups().fit(war(), replace(WORLD, centers=None))
    with pytest.raises(MarchlandError, match=r"\[history\]"):
        Engine(WORLD, [ArmedGroups()], inputs={"events": [0] * 4})


def test_an_event_without_coordinates_stands_at_its_districts_center():
    panel = war()
    unplaced = replace(panel.log, latitude=np.full(len(panel.log), np.nan))
    tracks = [
        ArmedGroups().fit(each, WORLD).tracks for each in (panel, replace(panel, log=unplaced))
    ]
    assert_array_equal(tracks[0].position, tracks[1].position)


def test_a_groups_district_is_that_of_the_nearest_site_or_center():
    rng = np.random.default_rng(0)
    centers, sites, asked = (rng.uniform(4, 13, (2, size)) for size in (50, 3000, 200))
    owner = np.r_[rng.integers(50, size=3000), np.arange(50)]
    asked[:, 0] = 60, -100
    km = haversine_km(*asked[..., None], *np.hstack([sites, centers]))

    found = Ground.survey(centers, sites, owner[:3000]).districts(unit_vectors(asked))

    assert_array_equal(found, owner[km.argmin(axis=1)])


def test_a_group_falls_dormant_after_24_silent_months():
    rows = [(0, 0, "Gone", "Army"), (30, 2, "Fading", "Army")]
    engine = engine_of(panel_of(rows, 40), [0] * 4)
    tracks = engine.rules["armed_groups"].tracks

    assert engine.groups == ("Fading",)
    assert np.flatnonzero(tracks.district[0] >= 0).tolist() == list(range(25))
    engine.step(15)  # This is month 54: months 31 to 53 are 23 silent ones.
    assert engine.state["group_district"] == 2
    engine.step()
    assert engine.state["group_district"] == -1
    assert not engine.state["presence"].any()


def test_unobserved_months_are_not_silence():
    panel = panel_of([(0, 0, "Hidden", "Army")], 40)
    panel.series["events"][5:35] = np.nan
    assert ArmedGroups().fit(panel, WORLD).groups == ("Hidden",)


def test_groups_follow_the_events_near_them():
    engine = engine_of(war(), [0, 0, 8, 1], replicates=20)
    engine.step(18)
    west, _, east = engine.state["group_position"][1].mean(axis=1)
    assert west > 8.5
    assert east == pytest.approx(17, abs=0.1)
    assert (engine.state["presence"][2] > engine.state["presence"][0]).all()


def lone_pair(months):
    """Two groups that meet every month, so that every simulated event is theirs too."""
    past = [(month, month % 2, "A", "B") for month in range(24)]
    return panel_of([*past, *((month, 2, "A", "B") for month in range(24, months))], months)


def test_simulated_encounters_move_a_group_as_observed_ones_would(monkeypatch):
    monkeypatch.setattr("marchland.simulation.rules.armed_groups.fit.MIN_EVENTS", np.inf)
    projection = Projection(1.3, 0.4, 0.2, -0.7)
    monkeypatch.setattr("marchland.simulation.rules.armed_groups.fit.PAPER_PROJECTION", projection)
    rule = ArmedGroups().fit(lone_pair(24), WORLD)
    certain = replace(rule.past.rivalries, background=0.0)
    rule = replace(rule, past=replace(rule.past, rivalries=certain))
    engine = Engine(WORLD, [rule], inputs={"events": [0, 0, 1, 0]}, calendar=lone_pair(24).future)
    tracks = ArmedGroups().fit(lone_pair(36), WORLD).tracks

    for period in range(23, 36):
        assert_allclose(engine.state["group_position"][..., 0], tracks.position[..., period])
        engine.step()


def test_replay_is_what_a_run_starts_from_and_never_looks_ahead(monkeypatch):
    monkeypatch.setattr("marchland.simulation.rules.armed_groups.fit.MIN_EVENTS", np.inf)
    panel = war()
    replayed = ArmedGroups().fit(panel, WORLD).replay(panel, WORLD)["presence"]
    engine = engine_of(panel.before(20), [0] * 4)

    assert_allclose(engine.state["presence"][:, 0], replayed[19])
    engine.step()
    assert_allclose(engine.state["presence"][:, 0], replayed[20])


def test_memory_stops_growing_and_loses_no_encounter():
    engine = engine_of(war(), [1, 2, 1, 1])
    engine.step(module.MEMORY_STEPS + 40)
    counted = engine.state["group_memory"][:, 0, 0, 2].sum()

    assert len(engine.state["group_memory"]) == module.MEMORY_STEPS
    assert counted == pytest.approx(module.MEMORY_STEPS + 39, abs=3)  # East claims its district.
    assert engine.state["group_position"][1, 2, 0] == pytest.approx(17, abs=0.1)


def test_a_flood_of_events_is_sampled_but_counted_in_full():
    engine = engine_of(war(), [0, 0, 0, 1e9])
    engine.step(2)
    assert engine.state["group_memory"][0, 0, 0, 2, 0] == pytest.approx(1e9, rel=0.05)


def assert_groups_keep_apart_and_keep_moving(engine):
    positions = [engine.state["group_position"]]
    for _ in range(60):
        engine.step()
        positions.append(engine.state["group_position"])
    history = next(rule.tracks for rule in engine.rules.values() if rule.groups).position

    spreads = [spread_km(position) for position in positions]
    assert min(spreads) > spreads[0] / 2
    assert 0.5 < monthly_movement_km(np.stack(positions, 2)) / monthly_movement_km(history) < 2


def test_nigerias_groups_do_not_collapse(shared):
    scenario = load_scenario(shared / "scenarios" / "nigeria.toml")
    assert_groups_keep_apart_and_keep_moving(scenario.setup.engine(8))


@pytest.mark.parametrize("country", ["somalia", "afghanistan"])
def test_other_countries_groups_do_not_collapse(shared, country):
    folder = shared / "data" / country
    history = read_history(folder / "events.csv.gz", folder / "districts.geojson", until="2019-12")
    world, panel = history.districts.world, history.panel
    rules = fit_rules({"groups": ArmedGroups(), "violence": EventProcess()}, panel, world)
    assert_groups_keep_apart_and_keep_moving(
        Engine(world, rules, calendar=panel.future, replicates=8)
    )

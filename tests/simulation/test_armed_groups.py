import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from marchland.scenarios.data.history import read_history
from marchland.scenarios.presets.fictional import demo_scenario
from marchland.scenarios.scenario import load_scenario
from marchland.simulation.calendar import DAY, Calendar
from marchland.simulation.checks import check_rule
from marchland.simulation.distance import haversine_km, unit_vectors
from marchland.simulation.engine import Engine
from marchland.simulation.errors import MarchlandError
from marchland.simulation.memories import USUAL, Memories
from marchland.simulation.panel import EventLog, Panel
from marchland.simulation.rule import fit_rules
from marchland.simulation.rules.armed_groups import trail
from marchland.simulation.rules.armed_groups.encounters import Encounters, Projector
from marchland.simulation.rules.armed_groups.ground import Ground
from marchland.simulation.rules.armed_groups.onsets import Onsets
from marchland.simulation.rules.armed_groups.rule import THEATER, ArmedGroups
from marchland.simulation.rules.armed_groups.sides import side_shares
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


def column(engine, name):
    """A column of the first groups, shape (group, replicate)."""
    groups = engine.agents("groups")
    return groups[name][groups["birth_step"] == 0].reshape(len(engine.replicates), -1).T


def position(engine):
    return np.stack([column(engine, "latitude"), column(engine, "longitude")])


def without_newcomers(rule):
    rule.past._sides[USUAL] = replace(rule.past.sides(USUAL), novelty=0.0)
    return rule


def war(months=36):
    rng = np.random.default_rng(0)
    rows = [(month, rng.integers(2), "West", "Army") for month in range(months) for _ in range(3)]
    rows += [(month, rng.integers(1, 3), "Middle", "West") for month in range(0, months, 2)]
    return panel_of([*rows, *((month, 3, "East", "Civilians") for month in range(months))], months)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model": "one_parameter"},
        {"governments": True},
        {"model": "extended", "gamma": 0, "zeta": 1, "tallies": ("events:West",)},
    ],
)
def test_contract(settings):
    rule = ArmedGroups(**settings).fit(war(), WORLD)
    check_rule(pickle.loads(pickle.dumps(rule)), world=WORLD, calendar=war().future, steps=6)
    status = {item.subject: item.status for item in rule.basis()}
    assert (status["Who fights where"], status["Changes to groups"]) == ("fitted", "assumed")
    assert status["Groups' locations"] == ("assumed" if "gamma" in settings else "fitted")


def test_governments_and_catch_alls_are_not_groups():
    assert ArmedGroups().fit(war(), WORLD).groups == ("West", "Middle", "East")
    assert "Army" in ArmedGroups(governments=True).fit(war(), WORLD).groups


def test_three_groups_in_one_district_stay_three():
    engine = engine_of(panel_of([(0, 1, name, "Army") for name in "ABC"], 1), [0, 2, 0, 0])
    for _ in range(3):
        assert column(engine, "district").tolist() == [[1], [1], [1]]
        engine.step()
    assert engine.rules["armed_groups"].basis()[2].status == "assumed"


@pytest.mark.parametrize("rows", [[], [(0, 1, "", "")], [(0, 1, "Army", "Civilians")]])
def test_no_groups_is_not_an_error(rows):
    engine = engine_of(panel_of(rows, 3), [1, 2, 3, 4], replicates=2)
    assert engine.rules["armed_groups"].groups == ()
    assert engine.state["presence"].tolist() == [[0, 0]] * 4
    engine.step(3)
    assert engine.rules["armed_groups"].events(engine.state)["events"].sum() == 20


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

    assert engine.rules["armed_groups"].groups == ("Fading",)
    assert np.flatnonzero(tracks.district[0] >= 0).tolist() == list(range(25))
    engine.step(15)  # This is month 54: months 31 to 53 are 23 silent ones.
    assert column(engine, "district") == 2
    engine.step()
    assert column(engine, "district") == -1
    assert not engine.state["presence"].any()


def test_unobserved_months_are_not_silence():
    panel = panel_of([(0, 0, "Hidden", "Army")], 40)
    panel.series["events"][5:35] = np.nan
    assert ArmedGroups().fit(panel, WORLD).groups == ("Hidden",)


def test_events_that_no_district_holds_keep_a_group_active():
    panel = panel_of([(0, 0, "Vague", "Army"), (0, 1, "Gone", "Army")], 40)
    unplaced = panel_of([(1, 0, "Unseen", "Army"), (20, 0, "Army", "Vague")], 40)
    assert ArmedGroups().fit(replace(panel, unplaced=unplaced), WORLD).groups == ("Vague",)


def test_shares_by_hand():
    rows = [(0, 0, "A", "Army"), (1, 0, "Civilians", "A"), (1, 1, "A", "B")]
    memories = Memories(half_lives=(1.0,), own=(1.0,), nearby=(0.5,), background=0.0)
    split = side_shares(panel_of(rows, 2), WORLD, memories)
    here = (split.district == 0) & (split.share > 1e-6)

    # The months weigh 1/3 and 2/3, and the only neighbor half as much.
    found = {
        (*(split.actors[side] for side in sides), kind): share
        for sides, kind, share in zip(
            split.sides[here], split.type[here], split.share[here], strict=True
        )
    }
    assert found == pytest.approx(
        {
            ("Army", "A", "state-based"): 1 / 4,
            ("A", "Civilians", "against civilians"): 1 / 2,
            ("A", "B", "non-state"): 1 / 4,
        }
    )
    assert_allclose(np.bincount(split.district, split.share), 1)


def test_drawn_sides_agree_with_the_shares():
    panel, counts = war(), np.array([100, 100, 100, 100])
    engine = engine_of(panel, counts, ArmedGroups(tallies=("events:West vs Army",)), replicates=50)
    engine.step()
    split = side_shares(panel, WORLD)
    pair = (split.sides == [split.actors.index("Army"), split.actors.index("West")]).all(axis=1)
    expected = counts * np.bincount(split.district, split.share * pair)
    assert_allclose(engine.state["events:West vs Army"].mean(axis=1), expected, atol=2.5)


def test_every_event_has_sides_a_type_a_place_and_its_deaths():
    panel = panel_of(
        [(0, 0, "West", "Army"), (0, 2, "Middle", "Army"), (0, 3, "Civilians", "East")] * 9, 1
    )
    rule = ArmedGroups(tallies=("deaths:East", "events:against civilians")).fit(panel, WORLD)
    inputs = {"events": [3, 0, 0, 4], "deaths": [10, 0, 0, 7]}
    engine = Engine(WORLD, [without_newcomers(rule)], inputs=inputs, calendar=panel.future)
    engine.step()
    events = engine.rules["armed_groups"].events(engine.state)

    assert events["side_a"].tolist() == ["Army"] * 3 + ["East"] * 4
    assert events["side_b"].tolist() == ["West"] * 3 + ["Civilians"] * 4
    assert events["type"].tolist() == ["state-based"] * 3 + ["against civilians"] * 4
    assert events["longitude"].tolist() == [7] * 3 + [17] * 4
    assert sorted(events["deaths"]) == [1, 2, 2, 2, 3, 3, 4]
    assert engine.state["deaths:East"].ravel().tolist() == [0, 0, 0, 7]
    assert engine.state["events:against civilians"].ravel().tolist() == [0, 0, 0, 4]
    assert column(engine, "deaths").ravel().tolist() == [10, 0, 7]


def test_groups_follow_the_events_near_them():
    engine = engine_of(war(), [0, 0, 8, 1], replicates=20)
    engine.step(18)
    west, _, east = position(engine)[1].mean(axis=1)
    assert west > 8.5
    assert east == pytest.approx(17, abs=0.1)
    assert (engine.state["presence"][2] > engine.state["presence"][0]).all()


def lone_pair(months):
    """Two groups that meet every month, so that every simulated event is theirs too."""
    past = [(month, month % 2, "A", "B") for month in range(24)]
    past += [(month, 3, "B", "Civilians") for month in range(3)]
    return panel_of([*past, *((month, 2, "A", "B") for month in range(24, months))], months)


@pytest.mark.parametrize("extension", [{}, {"zeta": 0.8, "delta": 0.5}])
def test_simulated_events_move_a_group_as_observed_ones_would(extension):
    rule = ArmedGroups(alpha=1.3, beta=0.4, gamma=0.2, eta=-0.7, **extension)
    engine = Engine(
        WORLD,
        [without_newcomers(rule.fit(lone_pair(24), WORLD))],
        inputs={"events": [0, 0, 1, 0], "deaths": [0, 0, 1, 0]},
        calendar=lone_pair(24).future,
    )
    log = lone_pair(36).log
    observed = Encounters.from_log(log, CALENDAR.steps_of(log.day), 365.25 / 12)
    observed = replace(observed, delta=extension.get("delta", 0))

    for period in range(24, 36):
        engine.step()
        projector = Projector(observed, np.arange(2), np.full(2, period))
        expected = projector.locations(engine.rules["armed_groups"].projection)
        assert_allclose(position(engine)[..., 0], expected)


def test_alpha_can_be_slid_in_a_running_model():
    engine = engine_of(lone_pair(24), [0, 0, 1, 0], ArmedGroups(alpha=0))
    engine.step(2)
    assert column(engine, "longitude")[0] == pytest.approx((12 * 7 + 12 * 8 + 9) / 25)
    engine.set_parameter("armed_groups", "alpha", 20)
    engine.step()
    assert column(engine, "longitude")[0] == pytest.approx(9)


def test_another_alpha_needs_no_new_fit():
    demo = demo_scenario()
    slow = demo.with_settings({"rules.groups.alpha": 0.1})
    rule, fitted = slow.setup.rules["groups"], demo.setup.rules["groups"]
    assert (rule.past is fitted.past, rule.projection.alpha) == (True, 0.1)
    assert "set by hand instead: alpha = 0.1" in rule.basis()[2].detail
    back = slow.with_settings({"rules.groups.alpha": None})
    assert back.setup.rules["groups"].projection == fitted.projection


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
    engine.step(3 * trail.KEPT_APART)
    kept = engine.state[THEATER].trail

    assert len(np.unique(kept.step[kept.keys == kept.keys[-1]])) <= trail.KEPT_APART + 1
    assert kept.sums[:, trail.WEIGHTED].sum() == 5 * 3 * trail.KEPT_APART
    assert column(engine, "longitude")[2] == pytest.approx(17, abs=0.1)


def test_a_flood_of_events_is_sampled_but_counted_in_full():
    engine = engine_of(war(), [0, 0, 0, 1e9])
    engine.step(2)
    assert engine.rules["armed_groups"].events(engine.state)["events"].sum() == 1e9


def test_groups_appear_and_return_as_often_as_they_did():
    """Each year brings a group that fights once, and once more after three years."""
    rows = [(month, 0, "Steady", "Army") for month in range(144)]
    rows += [(12 * n + gap, 1, f"G{n}", "Army") for n in range(-3, 12) for gap in (0, 41)]
    panel = panel_of([row for row in rows if 0 <= row[0] < 144], 144)
    counts = panel.series["events"][-12:]
    engine = engine_of(panel, np.vstack([counts[-1], counts]), replicates=300)
    engine.step(12)
    groups = engine.agents("groups")
    names = np.array(groups.names)[groups["birth_step"] > 0]
    new = np.char.startswith(names, "New group")

    assert 0.5 < new.sum() / 300 < 1.5
    assert 0.4 < (~new).sum() / 300 < 1.5


def test_the_slope_is_fitted_to_who_first_clashed():
    """Twenty groups at each end of the map, of which forty pairs come to blows."""
    rows = [(m, 3 * (g % 2), f"G{g}", "Civilians") for m in range(42) for g in range(40)]
    slopes = []
    for gap in (2, 1):
        clashes = [(g + 1, 3 * (g % 2), f"G{g}", f"G{(g + gap) % 40}") for g in range(40)]
        rule = ArmedGroups(model="one_parameter").fit(panel_of(rows + clashes, 42), WORLD)
        assert rule.past.onsets.clashes == 40
        slopes.append(rule.past.onsets.slope)
    assert slopes[0] < -1.2
    assert slopes[1] > 0


def test_first_clashes_follow_the_fitted_slope():
    rows = [
        (m, d, name, "Civilians") for m in range(6) for d, name in ((0, "A"), (1, "B"), (3, "C"))
    ]
    rule = ArmedGroups(tallies=("events:A vs B", "events:A vs C")).fit(panel_of(rows, 6), WORLD)
    onsets = replace(rule.past.onsets, rate=0.1, slope=-1.0)
    rule = replace(without_newcomers(rule), past=replace(rule.past, onsets=onsets))
    inputs, calendar = {"events": [1, 1, 0, 1]}, panel_of(rows, 6).future
    engine = Engine(WORLD, [rule], inputs=inputs, calendar=calendar, replicates=4000)
    engine.step()

    # Each of the two has the chance 0.1 * 100 km / d, and they stand 110 and 1,100 km apart.
    near, far = (engine.state[name].sum() / 4000 for name in rule.tallies)
    assert near == pytest.approx(2 * 0.091, rel=0.2)
    assert far == pytest.approx(2 * 0.0091, rel=0.35)


@pytest.mark.parametrize(("crowd", "chance"), [(11, 0.08), (5, 0.04)])
def test_each_opponent_has_its_own_chance_until_groups_outnumber_the_historys(crowd, chance):
    """Eleven groups in one place and one off the map, in replicates with evenly spread luck."""
    lanes, uniform = np.repeat(np.arange(100), 12), np.repeat(np.arange(0.005, 1, 0.01), 12)
    vectors = np.tile(unit_vectors([[9] * 11 + [np.nan], [7] * 12]), 100)
    chosen = Onsets(0.02, -1, 0, crowd).opponents(np.arange(0, 1200, 12), lanes, vectors, uniform)
    shares = np.bincount(chosen[chosen >= 0] % 12, minlength=12) / 100
    assert_allclose(shares, [0, *[chance] * 10, 0])


def assert_groups_keep_apart_and_keep_moving(engine):
    positions = [position(engine)]
    for _ in range(60):
        engine.step()
        positions.append(position(engine))
    history = engine.rules["groups"].tracks.position[..., -61:]

    spreads = [spread_km(each) for each in positions]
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
        Engine(world, rules, calendar=panel.future, replicates=64)
    )

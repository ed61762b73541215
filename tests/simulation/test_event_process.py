import os
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import gammaln

from marchland.scenarios.data.history import read_history
from marchland.simulation.calendar import Calendar
from marchland.simulation.checks import check_rule
from marchland.simulation.engine import Engine
from marchland.simulation.errors import MarchlandError
from marchland.simulation.interventions import Intervention, Place
from marchland.simulation.kernels.streams import Random
from marchland.simulation.panel import Panel
from marchland.simulation.rule import Step, fit_rules
from marchland.simulation.rules.armed_groups.rule import ArmedGroups
from marchland.simulation.rules.events import fit
from marchland.simulation.rules.events.deaths import DeathsPerEvent
from marchland.simulation.rules.events.drivers import Drivers, fit_season, regional_season
from marchland.simulation.rules.events.equations import GROUPS, NEIGHBORS, OWN, YEAR, damped
from marchland.simulation.rules.events.kernels import remembered
from marchland.simulation.rules.events.process import EventProcess
from marchland.simulation.world import World

IDS = "abcdefgh"
WORLD = World.from_edges(pairwise(IDS[:-1]), ids=IDS)  # A row of seven, and an island.
RATES = np.array([6, 2, 0.5, 0, 0, 0.2, 1, 3])


def panel_of(events, deaths=None, **more):
    events = np.asarray(events, dtype=float)
    series = {"events": events, "deaths": 3 * events if deaths is None else deaths, **more}
    return Panel(calendar=Calendar("month", "2010-01"), series=series)


def steady(months=60):
    return panel_of(np.random.default_rng(0).poisson(RATES, (months, len(RATES))))


def run(rule, panel, steps, *interventions, replicates=64, field="events", **more):
    engine = Engine(
        WORLD,
        [rule],
        calendar=panel.future,
        replicates=replicates,
        interventions=interventions,
        **more,
    )
    return np.array([engine.step() or engine.state[field] for _ in range(steps)])


@pytest.fixture(scope="module")
def rule():
    return EventProcess().fit(steady(), WORLD)


def test_the_rule_keeps_the_contract(rule):
    check_rule(rule, world=WORLD, calendar=steady().future, steps=10)


def test_blocks_of_any_size_give_the_same_bits(rule):
    whole = run(rule, steady(), 8, replicates=70, field="expected_events")
    part = run(rule, steady(), 8, replicates=range(31, 40), field="expected_events")
    assert_array_equal(whole[..., 31:40], part)


def test_a_steady_history_is_continued(rule):
    assert_allclose(run(rule, steady(), 12, replicates=256).mean(axis=(0, 2)), RATES, 0.25, 0.25)


def test_the_first_step_is_the_fitted_model_even_after_a_short_history():
    panel = steady(5)
    engine = Engine(WORLD, [EventProcess().fit(panel, WORLD)], calendar=panel.future)
    engine.step()
    memory = Drivers.of(panel, WORLD).sources[OWN, :, -1]
    assert_allclose(engine.state["event_memory"][..., 0], memory, atol=1e-12)


def test_a_burst_is_damped_by_hand():
    # One event counts in full, and 9 more have room for 3 + 5 * 1.2 = 9.
    assert [damped(0.0, 0.0), damped(1.0, 0.0), damped(10.0, 1.2)] == [0, 1, 1 + 4.5]


def test_missing_months_are_not_remembered_as_peace():
    ones = np.ones((1, 30))
    ones[0, [10, 11, 12, 28, 29]] = np.nan
    assert_allclose(remembered(ones, np.ones((30, 1)), 3), 1)


def test_a_gap_in_the_history_leaves_the_forecast_where_it_was(rule):
    events = steady().series["events"]
    events[-9:-3] = np.nan
    gap, peace = (panel_of(each) for each in (events, np.nan_to_num(events)))
    whole, with_gap, with_peace = (
        run(EventProcess().fit(each, WORLD), each, 3, field="expected_events").mean()
        for each in (steady(), gap, peace)
    )
    assert with_gap == pytest.approx(whole, rel=0.12)
    assert abs(with_gap - whole) < abs(with_peace - whole)


def log_likelihoods(cases, coefficients):
    mean = cases.mean(coefficients)
    size = 1 / cases.dispersion(coefficients, mean)
    return stats.nbinom.logpmf(cases.events, size, size / (size + mean))


def gradient(function, at):
    return [(function(at + h) - function(at - h)) / 2e-5 for h in 1e-5 * np.eye(len(at))]


def test_the_likelihood_and_its_scores_are_scipys():
    cases = fit.Cases.of(Drivers.of(steady(), WORLD))
    values, scores = cases.log_likelihood(fit.PRIOR_MEAN)
    assert_allclose(values - gammaln(cases.events + 1), log_likelihoods(cases, fit.PRIOR_MEAN))
    numeric = gradient(lambda each: log_likelihoods(cases, each), fit.PRIOR_MEAN)
    assert_allclose(scores, numeric, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_the_fit_reaches_the_mode_of_odd_histories(seed):
    random = np.random.default_rng(seed)
    pattern = random.choice([0, 1, 40, 3000], (random.integers(1, 7), len(WORLD)))
    events = np.tile(pattern, (40, 1))[: random.integers(3, 150)]
    cases = fit.Cases.of(Drivers.of(panel_of(events), WORLD))
    mode, covariance = fit.fit_coefficients(cases)
    cap = np.floor(fit.SURPRISE * (1 + cases.mean(fit.PRIOR_MEAN)))
    cases = replace(cases, events=np.minimum(cases.events, cap))

    def posterior(each):
        prior = stats.norm.logpdf(each, fit.PRIOR_MEAN, fit.PRIOR_SD).sum()
        return log_likelihoods(cases, each) @ cases.weight + prior

    assert np.abs(gradient(posterior, mode) * np.sqrt(np.diag(covariance))).max() < 0.25


def test_a_fit_that_stops_short_says_so(monkeypatch):
    monkeypatch.setattr("marchland.simulation.likelihood.MAX_STEPS", 0)
    with pytest.raises(MarchlandError, match="event process did not converge"):
        EventProcess().fit(steady(), WORLD)


def test_planted_spread_and_presence_are_found():
    world = World.from_edges([(str(n), str((n + 1) % 60)) for n in range(60)])
    presence = np.random.default_rng(1).random((100, 60)) ** 4

    def weights(spread, pull):
        random, events, recent = np.random.default_rng(2), np.zeros((100, 60)), np.zeros(60)
        for month in range(1, 100):
            recent += 0.2 * (events[month - 1] - recent)
            near = (np.roll(recent, 1) + np.roll(recent, -1)) / 2
            own = (0.8 - spread) * recent
            events[month] = random.poisson(0.1 + own + spread * near + pull * presence[month - 1])
        learned = EventProcess().fit(panel_of(events, presence=presence), world).learned
        return np.exp(learned.coefficients[fit.WEIGHTS] + learned.coefficients[fit.LEVEL])

    plain = weights(0, 0)
    assert weights(0.7, 0)[NEIGHBORS].sum() > 0.3 > 0.1 > plain[NEIGHBORS].sum()
    assert weights(0, 1)[GROUPS] > 0.5 > 0.05 > plain[GROUPS]


def test_a_season_is_found_in_a_cycle_and_not_in_noise():
    months, random = np.arange(120) % 12, np.random.default_rng(3)
    cycle = 1 + 0.5 * np.cos((months - 6) * np.pi / 6)
    assert_allclose(fit_season(random.poisson(100 * cycle) * 1.0, months), cycle[:12], atol=0.1)
    lengths = np.array([31, 28.25, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]) / 30.4375
    even = random.poisson(20 * lengths[months]) * 1.0
    assert_allclose(fit_season(even, months), lengths, atol=0.02)


def test_two_ends_of_a_country_keep_their_opposite_seasons():
    world = World.from_edges(pairwise(map(str, range(80))), ids=map(str, range(80)))
    summer = np.cos((np.arange(120) - 6) * np.pi / 6)
    rates = 0.4 * np.exp(0.7 * np.outer(summer, np.repeat([1, -1], 40)))
    events = np.random.default_rng(4).poisson(rates) * 1.0
    events[50:56] = np.nan
    panel = panel_of(events)
    engine = Engine(world, [EventProcess().fit(panel, world)], calendar=panel.future, replicates=64)
    expected = np.array([engine.step() or engine.state["expected_events"] for _ in range(12)])
    north, south = (expected[:, end].mean(axis=(1, 2)) for end in (slice(30), slice(50, 80)))
    assert north[6] / north[0] == pytest.approx(np.exp(1.4), rel=0.35)
    assert south[0] / south[6] == pytest.approx(np.exp(1.4), rel=0.35)


def test_a_season_that_all_share_and_a_single_battle_make_no_regional_one():
    months = np.arange(120) % 12
    events = np.tile(1.0 * (months < 5), (len(WORLD), 1))
    events[2, 50] = 200
    assert_allclose(regional_season(events, months, WORLD), 1, atol=0.1)


def test_a_country_that_has_swung_gets_larger_shocks_and_a_short_history_usual_ones(rule):
    swings = np.repeat([1, 1, 9, 9, 9, 1, 1, 1, 1, 9, 9, 1], 5)[:, None] * steady().series["events"]
    swung, short = (EventProcess().fit(each, WORLD) for each in (panel_of(swings), steady(2)))
    assert fit.LEAST_SHOCK < rule.learned.shock < 0.15 < 0.3 < swung.learned.shock
    assert short.learned.shock == pytest.approx(fit.USUAL_SHOCK, rel=0.15)


def test_less_history_leaves_replicates_more_uncertain_coefficients(rule):
    random = Random(0, "rule", 0, np.arange(400), len(WORLD))
    short = EventProcess().fit(steady(3), WORLD)
    weight = [each.learned.draw(random)[YEAR] for each in (rule, short)]
    assert 0 < weight[0].std() < weight[1].std()
    assert weight[0].mean() == pytest.approx(np.exp(rule.learned.coefficients[YEAR]), rel=0.05)


@pytest.mark.parametrize("field", ["events", "deaths"])
def test_a_lower_rate_never_gives_more_on_the_same_random_numbers(rule, field):
    lowered = Intervention(target="event_rate", scale=0.7, where=Place(districts=["a"]))
    baseline, arm = (run(rule, steady(), 24, *each, field=field) for each in ([], [lowered]))
    assert np.all(arm <= baseline)
    assert arm[:, 0].sum() < 0.7 * baseline[:, 0].sum()
    assert_array_equal(arm[:, -1], baseline[:, -1])  # The island hears nothing of it.


def test_violence_spreads_across_a_border_unless_it_is_cut(rule):
    war = Intervention(target="events", hold=30, where=Place(districts=["c"]))
    wall = Intervention(cut=[("c", "d")])

    def next_door(rule, *arm):
        return run(rule, steady(), 12, *arm, field="expected_events")[:, 3]

    assert next_door(rule, war).mean() > 1.5 * next_door(rule).mean()
    assert_array_equal(next_door(rule, war, wall), next_door(rule, wall))
    assert next_door(rule.with_parameter("spread", 5), war).mean() > 2 * next_door(rule, war).mean()


@pytest.mark.parametrize(
    ("target", "words"),
    [("expected_events", "Change event_rate"), ("event_process.group_pull", "group_pull")],
)
def test_a_target_that_would_change_nothing_is_refused(rule, target, words):
    with pytest.raises(MarchlandError, match=words):
        run(rule, steady(), 1, Intervention(target=target, scale=0.5))


def test_deaths_follow_events_that_are_held(rule):
    held = Intervention(target="events", hold=2)
    assert_array_equal(run(rule, steady(), 2, held, field="deaths"), 6)


def test_deaths_per_event_lean_to_the_districts_own_and_skip_the_unknown():
    events = np.full((24, len(WORLD)), 20.0)
    deaths = events * [10, 1, 1, 1, 1, 1, 1, np.nan]
    per_event = DeathsPerEvent.fit(panel_of(events, deaths), WORLD)
    assert_array_equal(per_event.values, [1, 10])
    assert per_event.mean[0] > 8 > per_event.mean[-1] > per_event.mean[5]
    drawn = per_event.draw(np.full((8, 500), 4.0), Random(0, "rule", 1, np.arange(500), 8))
    assert_allclose(drawn.mean(axis=1), 4 * per_event.mean, rtol=0.1)


def test_reasons_add_up_and_a_dead_input_gets_exactly_zero(rule):
    engine = Engine(WORLD, [rule], calendar=steady().future, replicates=4)
    engine.step(2)
    step = Step(
        3, engine.state, WORLD, engine.calendar, engine.replicates, 0, "event_process", None
    )
    parts = rule.reasons(step, rule.influence(step))
    engine.step()
    assert_allclose(sum(parts.values()), engine.state["expected_events"], rtol=1e-12)
    assert np.all(parts["groups"] == 0)
    assert np.all(parts["neighbors"][-1] == 0)
    assert np.all(parts["neighbors"][3] != 0)


@pytest.mark.parametrize("events", [np.zeros((36, 8)), np.zeros((1, 8)), [RATES // 1]])
def test_a_peaceful_or_very_short_history_runs(events):
    panel = panel_of(events)
    mean = run(EventProcess().fit(panel, WORLD), panel, 6).sum(axis=1).mean()
    assert mean == pytest.approx(np.sum(events[-1]), rel=0.35, abs=0.02)


def test_unknown_deaths_are_not_simulated_as_zero():
    panel = steady().with_series({"deaths": np.full((60, 8), np.nan)})
    assert "deaths" not in [field.name for field in EventProcess().fit(panel, WORLD).writes]


UNCOMPILED = """
import numpy as np
from marchland import Calendar, Engine, EventProcess, NationalEvents, World
from marchland.simulation.panel import Panel
from marchland.simulation.rules.national_events.density import fit_density, slice_sample

world, random = World.from_edges(["ab", "bc"]), np.random.default_rng(0)
events = 1.0 * random.poisson([6, 2, 1], (30, 3))
series = {"events": events, "deaths": 1.0 * random.poisson(3 * events)}
panel = Panel(calendar=Calendar("month", "2010-01"), series=series)
found = []
for rule in (EventProcess(), NationalEvents()):
    engine = Engine(world, [rule.fit(panel, world)], calendar=panel.future, replicates=3)
    engine.step(3)
    found += [*engine.state["events"].flat, *engine.state["deaths"].flat]
found += [*slice_sample(fit_density(random.random((5, 2))), 1, thinning=1, burn_in=2).flat]
"""


def test_both_rules_of_events_give_the_same_as_plain_python():
    compiled = {}
    exec(UNCOMPILED, compiled)
    words = [sys.executable, "-W", "error::RuntimeWarning", "-c", UNCOMPILED + "print(*found)"]
    plain = subprocess.check_output(words, env={**os.environ, "NUMBA_DISABLE_JIT": "1"}, text=True)
    assert_allclose(np.array(plain.split(), dtype=float), compiled["found"], rtol=1e-6)


def test_what_cannot_be_fitted_is_refused_with_a_remedy():
    with pytest.raises(MarchlandError, match="no whole month"):
        EventProcess().fit(panel_of(np.full((3, 8), np.nan)), WORLD)
    with pytest.raises(MarchlandError, match='step = "month"'):
        EventProcess().fit(replace(steady(), calendar=Calendar("week", "2010-01-02")), WORLD)
    with pytest.raises(MarchlandError, match="must be fitted"):
        Engine(WORLD, [EventProcess()], calendar=steady().future)


def test_the_highest_settings_stay_under_the_ceiling(rule):
    wild = replace(rule, rate=3, spread=10, shocks=3)
    assert (
        run(wild, steady(), 120, replicates=8, field="expected_events").max()
        == rule.learned.ceiling
    )


@pytest.mark.parametrize(
    ("country", "until"),
    [
        ("afghanistan", "2020-12"),
        ("somalia", "2020-12"),
        ("nigeria", "2018-12"),
        ("uganda", "2004-12"),
    ],
)
def test_ten_years_of_a_real_war_do_not_explode(shared, country, until):
    folder = shared / "data" / country
    history = read_history(folder / "events.csv.gz", folder / "districts.geojson", until=until)
    panel, world = history.panel, history.districts.world
    rules = fit_rules({"violence": EventProcess(), "groups": ArmedGroups()}, panel, world)
    engine = Engine(world, rules, calendar=panel.future, replicates=32)
    months = [engine.step() or engine.state["events"].sum(axis=0) for _ in range(120)]
    years = np.reshape(months, (10, 12, -1)).sum(axis=1) / panel.series["events"][-12:].sum()
    assert years[0].mean() == pytest.approx(1, abs=0.3)
    assert np.all((years.mean(axis=1) > 0.4) & (years.mean(axis=1) < 2))
    assert years.max() < 15

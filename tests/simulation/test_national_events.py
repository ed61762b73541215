from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ks_2samp
from sklearn.linear_model import PoissonRegressor

from marchland import Calendar, Engine, Intervention, MarchlandError, Place, World, check_rule
from marchland.simulation.distance import haversine_km
from marchland.simulation.likelihood import poisson_regression
from marchland.simulation.panel import Panel
from marchland.simulation.rules.events.process import EventProcess
from marchland.simulation.rules.national_events.counts import fit_counts
from marchland.simulation.rules.national_events.density import (
    SHAPES,
    Land,
    Plane,
    fit_density,
    slice_sample,
)
from marchland.simulation.rules.national_events.rule import NationalEvents

EXAMPLE = np.array([2.0, 3, 6, 7, 8, 9, 5, 4])
KM = 1 / 111.19508  # In degrees of latitude.
BOXES = shapely.box([0, 1, 2], 0, [1, 2, 3], 1)
LAND = Land(BOXES, np.array([shapely.box(1.2, 0.2, 1.8, 0.8)]))
WORLD = World.from_edges(["ab", "bc"], centers=[(0.5, 0.5), (0.9, 1.5), (0.5, 2.5)])


def history(national=None):
    random = np.random.default_rng(0)
    national = random.negative_binomial(4, 0.1, 120) if national is None else national
    events = 1.0 * random.multinomial(np.asarray(national, dtype=int), [0.7, 0.2, 0.1])
    series = {"events": events, "deaths": 2.5 * 2 * (events // 2) + events % 2}
    return Panel(calendar=Calendar("month", "2001-01"), series=series)


def stepped(rule, panel, steps=1, **keys):
    engine = Engine(WORLD, [rule], calendar=panel.future, **keys)
    engine.step(steps)
    return engine.state


def test_the_worked_example_of_the_count():
    model = fit_counts(EXAMPLE, lags=1, form="raw")
    assert_allclose(model.coefficients, [1.299400, 0.082845], atol=1e-6)
    assert model.deviance == pytest.approx(3.277954, abs=1e-6)
    assert model.mean(np.array([[4.0]])).item() == pytest.approx(5.107861, abs=1e-6)


def test_the_fit_agrees_with_scikit_learn_and_skips_windows_with_a_gap():
    counts = history().series["events"].sum(axis=1)
    counts[50] = np.nan
    rows = np.array([t for t in range(2, 120) if not 50 <= t <= 52])
    lags = np.log1p(np.column_stack([counts[rows - 1], counts[rows - 2]]))
    peer = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10).fit(lags, counts[rows])
    assert_allclose(fit_counts(counts, 2).coefficients, [peer.intercept_, *peer.coef_], atol=1e-6)


def test_a_penalized_regression_agrees_with_scikit_learn():
    inputs = np.random.default_rng(0).normal(size=(50, 3))
    counts = np.random.default_rng(1).poisson(np.exp(inputs[:, 0]))
    peer = PoissonRegressor(alpha=2 * 5 / 50, tol=1e-10).fit(inputs, counts)
    assert_allclose(poisson_regression(inputs, counts, 5), [peer.intercept_, *peer.coef_], 0, 1e-6)


def test_edge_cases_of_the_count():
    assert fit_counts(np.zeros(12)).peaceful
    assert_allclose(fit_counts(np.full(12, 3)).coefficients, [np.log(3), 0, 0, 0, 0, 0], atol=1e-9)
    with pytest.raises(MarchlandError, match="5 lags need 12"):
        fit_counts(np.ones(11))


@given(st.lists(st.sampled_from([0, 0, 0, 1, 5, 400]), min_size=12, max_size=30))
def test_the_default_form_never_explodes(counts):
    assert np.isfinite(fit_counts(counts, form="raw").deviance)
    model = fit_counts(counts)
    means = model.mean(np.random.default_rng(0).choice([0, 3, 1e6], (5, 50)))
    assert np.all((means >= 0) & (means <= 2 * max(counts)))
    assert np.isfinite(model.dispersion)


def test_raw_lags_that_diverge_are_an_error():
    panel = history([1, 1, 2, 2, 3, 4, 6, 12, 60])
    rule = NationalEvents(lags=1, form="raw", draws="poisson").fit(panel, WORLD)
    with pytest.raises(MarchlandError, match='form = "log"'):
        stepped(rule, panel, 10)
    assert stepped(replace(rule, form="log").fit(panel, WORLD), panel, 50)["events"].sum() < 200


def test_the_worked_example_of_the_kernel():
    density = fit_density([(10, 20)], length_km=1)
    assert_allclose(density.at([(10, 20), (10 + KM, 20)]), [0.159155, 0.076929], atol=1e-6)
    radii = haversine_km(10, 20, *density.sample(200_000).T)
    assert radii.mean() == pytest.approx(1.539601, abs=0.008)


@pytest.mark.parametrize("kernel", SHAPES)
def test_each_kernel_sums_to_one_and_the_exact_sampler_follows_it(kernel):
    density = fit_density([(0, 0)], kernel=kernel, length_km=2)
    radii = np.arange(0.005, 60, 0.01)
    mass = np.cumsum(density.at(np.outer(radii, [KM, 0])) * 2 * np.pi * radii * 0.01)
    drawn = np.sort(haversine_km(0, 0, *density.sample(40_000).T))
    assert mass[-1] == pytest.approx(1, abs=1e-4)
    assert_allclose(np.searchsorted(drawn, radii + 0.005) / 40_000, mass, atol=0.01)


def test_the_projection_keeps_distances_across_the_date_line():
    places = np.array([(-17.0, 179.5), (-16.0, -179.0), (-18.0, 178.0)])
    plane = Plane(places)
    points = plane.flatten(places)
    assert_allclose(plane.restore(points), places)
    assert np.hypot(*(points[0] - points[1])) == pytest.approx(haversine_km(*places[:2].flat), 1e-3)


def test_repeated_coordinates_do_not_shrink_the_length():
    places = np.random.default_rng(1).normal(0, 0.5, (60, 2))
    length = fit_density(places).length_km
    assert 10 < length < 60
    assert fit_density(np.repeat(places, 30, axis=0)).length_km == pytest.approx(length)


def test_slice_sampling_matches_the_exact_sampler_and_both_stay_on_land():
    density = fit_density([(0.5, 0.3), (0.5, 0.3), (0.5, 1.3), (0.9, 2.8)], land=LAND, length_km=25)
    exact, sliced = density.sample(8000), slice_sample(density, 1000).reshape(-1, 2)
    for places in (exact, sliced):
        assert shapely.intersects_xy(shapely.union_all(BOXES), *places.T[::-1]).all()
        assert not shapely.contains_xy(LAND.water[0], *places.T[::-1]).any()
    for axis in range(2):
        assert ks_2samp(exact[:, axis], sliced[:, axis]).statistic < 0.035
    assert density.at([(0.5, 1.3), (5, 5)]).tolist() == [0, 0]


def test_a_density_with_no_land_is_an_error():
    density = fit_density([(40, 40)], land=LAND, length_km=1)
    for sample in (density.sample, lambda count: slice_sample(density, count)):
        with pytest.raises(MarchlandError, match="on land"):
            sample(5)


def test_shares_are_the_density_summed_over_each_districts_land():
    model = NationalEvents(land=LAND, length_km=40).fit(history(), WORLD).learned
    grid = np.mgrid[0.005:1:0.01, 0.005:3:0.01].reshape(2, -1).T
    mass = model.density.at(grid).reshape(100, 3, 100).sum(axis=(0, 2))
    assert_allclose(model.shares, mass / mass.sum(), atol=0.003)


@pytest.mark.parametrize("draws", ["poisson", "negative_binomial"])
def test_simulated_counts_have_the_fitted_mean_variance_shares_and_deaths(draws):
    panel = history()
    rule = NationalEvents(draws=draws).fit(panel, WORLD)
    model, state = rule.learned, stepped(rule, panel, replicates=20_000)
    total, mean = state["events"].sum(axis=0), model.counts.mean(model.recent[:, None]).item()
    spread = 1 if draws == "poisson" else model.counts.dispersion
    assert_allclose([total.mean(), total.var()], [mean, spread * mean], rtol=0.04)
    assert_allclose(state["events"].sum(axis=1) / total.sum(), [0.7, 0.2, 0.1], atol=0.02)
    per_event = EventProcess().fit(panel, WORLD).learned.deaths.mean
    assert_allclose(state["deaths"].sum(axis=1) / state["events"].sum(axis=1), per_event, rtol=0.01)


def test_weekly_deaths_per_event_fade_by_the_month():
    events, weeks = np.ones((520, 3)), np.arange(520)[:, None]
    series = {"events": events, "deaths": events * (weeks >= 520 - 26)}
    panel = Panel(calendar=Calendar("week", "2001-01-06"), series=series)
    # The last 26 weeks are one half-life.
    assert_allclose(NationalEvents().fit(panel, WORLD).learned.deaths.mean, 0.45, atol=0.05)


def test_each_step_sees_the_counts_before_it_in_order():
    panel = history([10, 200, 50] * 20)
    rule = NationalEvents(lags=3, draws="poisson").fit(panel, WORLD)
    means = [stepped(rule, panel, n, replicates=200)["events"].sum(0).mean() for n in (1, 2, 3, 4)]
    assert_allclose(means, [10, 200, 50, 10], rtol=0.15)


@pytest.mark.parametrize("target", ["events", "event_rate"])
def test_an_intervention_in_one_district_spares_its_deaths_and_no_one_elses(target):
    panel = history()
    rule = NationalEvents().fit(panel, WORLD)
    calm = Intervention(target=target, hold=0, where=Place(districts=["a"]))
    baseline, changed = (stepped(rule, panel, replicates=9, interventions=i) for i in ([], [calm]))
    assert baseline["deaths"][0].any()
    assert not changed["deaths"][0].any()
    assert_array_equal(changed["deaths"][1:], baseline["deaths"][1:])


@pytest.mark.parametrize("keys", [{}, {"lags": 0}, {"lags": 1, "deaths": False}])
@pytest.mark.parametrize("national", [None, [0] * 20])
def test_the_rule_keeps_the_contract(keys, national):
    panel = history(national)
    rule = NationalEvents(**keys).fit(panel, WORLD)
    check_rule(rule, world=WORLD, calendar=panel.future)
    assert rule.basis()


def test_deaths_unknown_in_the_last_period_start_as_usual_ones():
    panel = history()
    panel.series["deaths"][:] = 3 * panel.series["events"]
    panel.series["deaths"][-1, 0] = np.nan
    state = stepped(NationalEvents().fit(panel, WORLD), panel, 0)
    assert_array_equal(state["deaths"], 3 * state["events"])


def test_a_gap_among_the_starting_lags_is_named():
    panel = history()
    panel.series["events"][-3] = np.nan
    with pytest.raises(MarchlandError, match="2010-10 was not observed"):
        NationalEvents().fit(panel, WORLD)


def test_a_district_that_was_never_observed_is_named():
    panel = history()
    panel.series["events"][:, 1] = np.nan
    with pytest.raises(MarchlandError, match="no counts for 'b'"):
        NationalEvents().fit(panel, WORLD)

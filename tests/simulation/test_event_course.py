"""The learned course of violence, conflicts' trends and covariates, on invented histories."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri

from marchland.analysis.forecast.models import pooled
from marchland.analysis.results.backtest import neighborhood
from marchland.analysis.results.scores import crps
from marchland.simulation.calendar import Calendar
from marchland.simulation.checks import check_rule
from marchland.simulation.engine import Engine
from marchland.simulation.errors import MarchlandError
from marchland.simulation.interventions import Intervention
from marchland.simulation.panel import EventLog, Panel
from marchland.simulation.rules.events.equations import log_turn, regional_path
from marchland.simulation.rules.events.process import EventProcess
from marchland.simulation.world import World

SIZE, MONTHS, PRICE = 30, 72, "covariate:price"
WORLD = World.from_edges(pairwise(map(str, range(SIZE))))
CALENDAR = Calendar("month", "2010-01")


def planted(elasticity, seed=0, shared=False, kept=0.6):
    """Events that follow a price three months later."""
    random = np.random.default_rng(seed)
    logs = 0.25 * random.standard_normal((MONTHS + 3, 1 if shared else SIZE))
    for month in range(1, len(logs)):
        logs[month] += kept * logs[month - 1]
    events = random.poisson(random.gamma(2, 1, SIZE) * np.exp(elasticity * logs[:-3])) * 1.0
    price = random.uniform(50, 90, SIZE) * np.exp(logs[3:])
    return Panel(calendar=CALENDAR, series={"events": events, "deaths": 2 * events, PRICE: price})


def fitted(panel):
    return EventProcess(covariates=[PRICE]).fit(panel, WORLD)


def expected(rule, panel, *interventions):
    engine = Engine(
        WORLD, [rule], calendar=panel.future, replicates=64, interventions=interventions
    )
    return np.array([engine.step() or engine.state["expected_events"].mean() for _ in range(5)])


def test_paths_and_turns_leave_the_mean_alone():
    evenly = (np.arange(2000) + 0.5) / 2000
    assert np.mean([regional_path(0.9, z) for z in ndtri(evenly)]) == pytest.approx(1, abs=0.002)
    assert np.exp(log_turn(5, evenly, 0.3)).mean() == pytest.approx(1)


def test_a_district_follows_its_own_conflict_wherever_it_is_fought():
    # Districts 0 and 29 are alike, but only the first one's sides have stopped fighting elsewhere.
    rows = [(m, d, side) for m in range(36) for d, side in ((0, 0), (29, 2), (15, 2 * (m >= 28)))]
    month, district, side = np.repeat(rows, 4, axis=0).T
    events = np.zeros((36, SIZE))
    np.add.at(events, (month, district), 1)
    log = EventLog(
        day=CALENDAR.first_day(month),
        district=district,
        latitude=0.0 * month,
        longitude=0.0 * month,
        deaths=np.ones(len(month)),
        sides=np.column_stack([side, side + 1]),
        actors=tuple("abcd"),
        actor_kinds=("group",) * 4,
    )
    model = EventProcess().fit(Panel(calendar=CALENDAR, series={"events": events}, log=log), WORLD)
    trend = model.learned.course.situation["conflict events quarter"]
    assert trend[0] < 0 < trend[29]
    assert model.learned.conflict[1] == model.learned.conflict[0] != model.learned.conflict[29]


@pytest.mark.parametrize("shared", [False, True])
def test_a_planted_covariate_is_found_at_its_lag(shared):
    (found,) = fitted(planted(1.0, shared=shared)).learned.covariates
    assert np.argmax(found.slopes) == 3
    assert found.slopes[1:].sum() / found.scales[1] == pytest.approx(1, abs=0.35)
    assert "3 months later" in found.basis().detail


def test_it_improves_the_forecast_even_with_gaps():
    panel = planted(1.5)
    panel.series[PRICE][:20, :10] = panel.series[PRICE][:, -3:] = np.nan
    plain = Panel(calendar=CALENDAR, series={"events": panel.series["events"]})

    def error(each, end):
        draws = pooled(each.before(end), WORLD, 3, 100, 0).draws["events"]
        return crps(draws, panel.series["events"][end : end + 3]).mean()

    assert sum(error(panel, end) - 0.95 * error(plain, end) for end in (57, 63, 69)) < 0


@pytest.mark.parametrize("shared", [False, True])
def test_useless_covariates_are_shrunk_away(shared):
    found = [fitted(planted(0, seed, shared, 0.9)).learned.covariates[0] for seed in range(8)]
    assert max(np.abs(each.slopes).sum() for each in found) < 0.03


@pytest.mark.parametrize("value", [np.nan, 0.0, -3.0, 7.0])
def test_a_covariate_that_is_unknown_or_constant_changes_no_draw(value):
    panel = planted(0)
    plain = Panel(calendar=CALENDAR, series={"events": panel.series["events"]})
    flat = plain.with_series({PRICE: np.full((MONTHS, SIZE), value)})
    assert_array_equal(*(pooled(each, WORLD, 3, 20, 0).draws["events"] for each in (plain, flat)))


def test_nothing_after_the_origin_changes_a_draw_and_the_reasons_add_up():
    panel, other = planted(1.0), planted(1.0)
    for values in other.series.values():
        values[60:] = 9 * values[60:] + 1
    first, second = (pooled(each.before(60), WORLD, 6, 40, 0) for each in (panel, other))
    assert_array_equal(first.draws["deaths"], second.draws["deaths"])
    reasons = first.explain()
    assert_allclose(sum(reasons.values()), first.draws["events"].mean(axis=-1))
    assert reasons[PRICE].any()


def test_a_shock_acts_by_the_fitted_association_after_its_lag():
    panel = planted(1.0)
    rule = fitted(panel)
    check_rule(rule, world=WORLD, calendar=panel.future, steps=5)
    ratio = expected(rule, panel, Intervention(target=PRICE, scale=1.3)) / expected(rule, panel)
    assert ratio[0] == 1
    assert_allclose(ratio[:3], 1, atol=0.04)
    assert ratio[3] == pytest.approx(1.3, abs=0.08)


def test_an_unknown_covariate_is_refused():
    with pytest.raises(MarchlandError, match="'rain' is no table's column"):
        EventProcess(covariates=["rain"]).fit(planted(0), WORLD)


def test_the_neighborhood_benchmark_pools_known_months_by_hand():
    recent = np.array([[4, 0, 0, 0], [0, 1, np.nan, 0]])
    draws = neighborhood(recent, 1, World.from_edges(["ab", "bc"], ids="abcd"))[0]
    assert_allclose(draws.mean(axis=1), [5 / 4, 1, 1 / 3, 0], atol=0.01)


def test_districts_whose_record_ends_early_keep_their_level():
    events = np.full((48, SIZE), 3.0)
    events[-12:, :10] = np.nan
    draws = pooled(Panel(calendar=CALENDAR, series={"events": events}), WORLD, 3, 200, 0).draws
    assert_allclose(draws["events"].mean(axis=(0, 2)), 3, rtol=0.2)

"""The forecast's direct model, on invented counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from marchland.analysis.forecast.direct.distribution import Counts, foreseen
from marchland.analysis.forecast.direct.draws import _lowest, rates
from marchland.analysis.forecast.direct.inputs import inputs
from marchland.analysis.forecast.models import direct, pooled
from marchland.simulation.calendar import Calendar
from marchland.simulation.panel import Panel
from marchland.simulation.rules.events.model import EventModel
from marchland.simulation.world import World

RATES = np.array([20, 4, 1, 0.2, 0, 0, 0, 0])
ROW = World.from_edges(zip("abcdefg", "bcdefgh", strict=True))


def history(months=60, seed=0, **series):
    random = np.random.default_rng(seed)
    events = 1.0 * random.poisson(RATES, (months, len(RATES)))
    series = {"events": events, "deaths": 1.0 * random.poisson(3 * events), **series}
    known = {name: values for name, values in series.items() if values is not None}
    return Panel(calendar=Calendar("month", "2015-01"), series=known)


def test_a_count_passes_two_as_by_hand():
    counts = Counts(*np.array([[0.5], [np.log(2)], [1], [1]]))
    # The variable exceeds x with the chance 1 / (1 + x / 2): 4/5 at a half, and 4/9 at 2.5.
    assert_allclose(counts.above(np.array([0, 2])), [0.5, 0.5 * 5 / 9])


@pytest.mark.parametrize("seed", range(5))
def test_counts_are_scipys_burr_variable_rounded(seed):
    scale, steepness, tail = np.random.default_rng(seed).uniform([0.5, 0.5, 0.7], [40, 3, 5])
    counts = Counts(*np.array([[1], [np.log(scale)], [steepness], [tail]]))
    burr = stats.burr12(steepness, tail, scale=scale * tail ** (1 / steepness))
    shares, whole = np.linspace(0.01, 0.99, 50), np.arange(30)
    assert_allclose(counts.above(whole), burr.sf(whole + 0.5) / burr.sf(0.5))
    assert_array_equal(counts.exceeded(shares), np.round(burr.isf(shares * burr.sf(0.5))))


@pytest.mark.parametrize("most", [1, 5, 20])
def test_the_lowest_scores_are_those_of_a_full_sort(most):
    random = np.random.default_rng(most)
    scores, number = random.normal(size=(30, 20)), random.integers(1, most + 1, 30)
    row, rank, column = _lowest(scores.copy(), number)
    assert_array_equal([row, rank], np.nonzero(np.arange(20) < number[:, None]))
    assert_array_equal(column, np.argsort(scores)[row, rank])


def test_the_copula_leaves_each_districts_chances_as_foreseen():
    panel = history()
    model = EventModel.fit(panel, ROW)
    expected = foreseen(inputs(panel, ROW, model), rates(panel, model, 4))
    draws = direct(panel, ROW, 4, 2000, 1).draws
    for name, counts in zip(("events", "deaths"), expected, strict=True):
        for level in (0, 3, 25):
            chances = counts.above(np.array(level))
            assert_allclose((draws[name] > level).mean(axis=-1), chances, atol=0.002)


def test_deaths_need_events_and_busy_months_go_together():
    draws = direct(history(), ROW, 2, 1000, 0).draws
    events, deaths = draws["events"], draws["deaths"]
    assert not deaths[events == 0].any()
    for other in (deaths[0, 0], events[1, 0]):
        assert stats.spearmanr(events[0, 0], other).statistic > 0.15


def test_districts_rise_together_more_where_a_war_has_swung():
    world = World.from_edges([], ids=map(str, range(40)))

    def spread_of_the_total(levels):
        events = 1.0 * np.random.default_rng(0).poisson(np.repeat(levels, 6)[:, None], (48, 40))
        draws = direct(history(events=events, deaths=None), world, 1, 1000, 0).draws["events"][0]
        return draws.sum(axis=0).var() / draws.var(axis=1).sum()

    assert spread_of_the_total([1, 8] * 4) > 1.5 * spread_of_the_total([8] * 8) > 1.5


@pytest.mark.parametrize("seed", range(3))
def test_a_steady_history_is_expected_to_go_on(seed):
    draws = direct(history(seed=seed), ROW, 6, 500, seed).draws
    assert_allclose(draws["events"].mean(axis=(0, 2)), RATES, rtol=0.35, atol=0.2)
    assert draws["deaths"].sum() / draws["events"].sum() == pytest.approx(3, rel=0.25)


def test_missing_months_are_not_peace():
    whole = history()
    gaps = {name: values.copy() for name, values in whole.series.items()}
    for values in gaps.values():
        values[-5:], values[-30:-20, 0] = np.nan, np.nan
    apart, clean = (direct(each, ROW, 3, 500, 0).draws for each in (history(**gaps), whole))
    for name, values in clean.items():
        assert apart[name].mean() == pytest.approx(values.mean(), rel=0.15)


def test_deaths_that_were_never_given_or_never_came_are_not_invented():
    assert list(direct(history(deaths=None), ROW, 2, 50, 0).draws) == ["events"]
    assert not direct(history(deaths=np.zeros((60, 8))), ROW, 2, 50, 0).draws["deaths"].any()


def test_a_planted_covariate_moves_the_draws():
    random = np.random.default_rng(0)
    world = World.from_edges([], ids=map(str, range(60)))
    price = np.exp(random.normal(0, 0.5, (90, 60)))
    events = 1.0 * random.poisson(3 * np.roll(price, 1, axis=0))
    series = {"events": events, "covariate:price": price}
    panel = Panel(calendar=Calendar("month", "2015-01"), series=series)
    expected = direct(panel, world, 1, 200, 0).draws["events"][0].mean(axis=-1)
    assert stats.spearmanr(expected, price[-1]).statistic > 0.8


def test_a_pool_fits_once_and_keeps_nothing_for_the_next(monkeypatch):
    fits, fit = [], EventModel.fit
    monkeypatch.setattr(EventModel, "fit", lambda *given: fits.append(1) or fit(*given))
    panel = history()
    before = pooled(panel, ROW, 1, 100, 0).draws["events"].mean()
    panel.series["events"][:] *= 3
    assert pooled(panel, ROW, 1, 100, 0).draws["events"].mean() > 2 * before
    assert len(fits) == 2

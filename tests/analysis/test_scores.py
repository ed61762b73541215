from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from marchland.analysis.results import scores
from marchland.analysis.results.backtest import (
    MONTHLY,
    OURS,
    backtest,
    origins,
    overall,
    point_benchmarks,
    recent_periods,
    trailing,
)
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import Panel


@given(st.lists(st.integers(0, 30), min_size=1, max_size=20), st.integers(0, 40))
def test_crps_is_the_squared_distance_between_distributions(draws, observed):
    counts = np.arange(41)
    below = (np.array(draws)[:, None] <= counts).mean(axis=0)
    assert scores.crps(draws, observed) == pytest.approx(
        ((below - (observed <= counts)) ** 2).sum()
    )


def test_scores_by_hand():
    draws = [0, 0, 0, 2]
    assert scores.brier(draws, 5) == 0.75**2
    assert scores.randomized_pit(draws, 0, 0.5) == 0.375
    # The PIT of 0 is uniform on (0, 0.75), and of 2 on (0.75, 1); 5 lies beyond every draw.
    assert_allclose(scores.coverage(draws, [0, 2, 5]), [0.7 / 0.75, 0.2 / 0.25, 0])


def test_a_missing_observation_has_no_score():
    for score in (scores.crps, scores.brier, scores.coverage):
        assert np.isnan(score([0, 1], np.nan))


def test_a_true_forecast_of_rare_counts_has_the_nominal_coverage():
    random = np.random.default_rng(0)
    covered = scores.coverage(random.poisson(0.3, 2000), random.poisson(0.3, 2000))
    assert covered.mean() == pytest.approx(0.9, abs=0.02)


def test_a_tail_needs_enough_draws():
    with pytest.raises(MarchlandError, match="at least 20 draws"):
        scores.quantiles(np.arange(5), 0.95)
    assert_array_equal(scores.quantiles(np.arange(20), [0.5, 0.95]), [9, 18])


def test_the_benchmarks_pass_over_a_gap():
    past = np.r_[np.arange(20.0), np.nan][:, None]
    made = {name: each(recent_periods(past, 12), 1)[0] for name, each in MONTHLY.benchmarks.items()}
    assert_array_equal(made["all_zero"], [[0]])
    assert_array_equal(made["last_12_months"], [np.arange(8, 20)])
    assert (made["last_value"].mean(), made["last_value"].var()) == pytest.approx((19, 19), 0.01)


def test_trailing_draws_are_paths():
    assert trailing(np.array([[1.0], [2], [3]]), 2).tolist() == [[[1, 2, 3]], [[2, 3, 1]]]


def test_point_benchmarks_by_hand():
    counts = np.array([[0.0], [0], [6], [2], [9]])
    stepwise, fixed = (point_benchmarks(counts, 3, recursive=each) for each in (False, True))
    assert [each.ravel().tolist() for each in stepwise.values()] == [[0, 0], [6, 2], [0, 1], [2, 2]]
    assert [each.ravel().tolist() for each in fixed.values()] == [[0, 0], [6, 6], [0, 0], [2, 2]]


def test_any_model_and_benchmark_are_scored_on_the_places_that_all_forecast():
    panel = Panel(
        calendar=Calendar("month", "2000-01"), series={"events": np.tile([4.0, 9], (18, 1))}
    )
    mine = replace(MONTHLY, benchmarks={"two": lambda recent, horizon: np.full((horizon, 2, 1), 2)})
    table = backtest(panel, 1, lambda past: {"events": np.array([[[3], [np.nan]]])}, "mine", mine)
    shown = table[["model", "crps", "skill", "cases"]].to_numpy().tolist()
    assert shown == [["mine", 1, 0.5, 1], ["two", 2, 0, 1]]


def test_a_backtest_by_hand():
    # A district alternates between 0 and 2, beside one at peace. One month is missing.
    events = np.column_stack([np.arange(26) % 2 * 2.0, np.zeros(26)])
    events[24] = np.nan
    panel, seen = Panel(calendar=Calendar("month", "2000-01"), series={"events": events}), []

    def predict(past):
        seen.append(len(past))
        return {"events": np.broadcast_to([[2], [0]], (2, 2, 1))}

    table = backtest(panel, 2, predict)
    assert origins(panel, 2) == [11, 17, 23]
    assert seen == [12, 18, 24]
    ours = table[table["model"] == OURS]
    assert_array_equal(ours[["horizon", "crps", "cases"]], [[1, 1, 4], [2, 0, 6]])
    totals = overall(table).set_index("model")
    assert_allclose(totals.loc[[OURS, "all_zero", "last_12_months"], "crps"], [0.4, 0.6, 0.25])
    assert totals.loc[OURS, "skill"] == pytest.approx(1 - 0.4 / 0.25)

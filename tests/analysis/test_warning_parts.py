"""The parts of the warnings that need no JAX."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from marchland import Calendar, MarchlandError
from marchland.analysis.warning.backtest import score_origins
from marchland.analysis.warning.gradients import importances, integrated_gradients, shortfall
from marchland.analysis.warning.outlook import (
    Escalation,
    Outlook,
    draw_weeks,
    error_correlation,
    join_weeks,
)
from marchland.analysis.warning.presets import design_of
from marchland.analysis.warning.reading import read_panel, read_weekly
from marchland.analysis.warning.series import Scaling, Weekly, Windows
from marchland.scenarios.geography.districts import read_districts
from marchland.scenarios.presets.fictional import country_folder
from marchland.simulation.kernels.streams import Random

DISTRICTS = country_folder() / "districts.geojson"
NAN = np.nan
PANEL = """Country,Week,Region,Price,Riots,Fatalities
NA,2024-01-06,South,1.5,2,0
NA,2024-01-20,South,,1,4
Borduria,2024-01-13,East,-0.5,0,7
"""


def weekly(deaths):
    deaths = np.array(deaths, dtype=float)
    places = tuple("abcdef"[: len(deaths)])
    calendar = Calendar("week", "2024-01-06")
    return Weekly(places=places, features=("deaths",), calendar=calendar, values=deaths[..., None])


def test_the_worked_example_of_integrated_gradients():
    def gradient(x):  # Of x11 * x22 + 2 * x21 - x12 ** 2.
        rows = [[x[:, 1, 1], -2 * x[:, 0, 1]], [np.full(len(x), 2), x[:, 0, 0]]]
        return np.moveaxis(rows, -1, 0)

    found = integrated_gradients(gradient, np.eye(2), np.array([0.25, 0.5]))
    assert_allclose(found, [[0.5625, 0.25], [-0.5, 0.3125]])
    assert_allclose(found.sum(), 0.625)
    assert_allclose(importances(found), [[1, 0.529412], [1, 1]], atol=1e-6)


@given(st.integers(0, 1000))
def test_attributions_add_up_across_kinks_and_a_dead_input_gets_none(seed):
    random = np.random.default_rng(seed)
    inner, outer = random.normal(size=(6, 30)), random.normal(size=30)
    inner[0] = 0
    window, baseline = random.normal(size=(2, 3, 2))

    def gradient(points):
        return (((points.reshape(-1, 6) @ inner > 0) * outer) @ inner.T).reshape(points.shape)

    high, low = (np.maximum(x.ravel() @ inner, 0) @ outer for x in (window, baseline))
    found = integrated_gradients(gradient, window, baseline, high - low)
    assert shortfall(found, high - low) <= 0.01
    assert found[0, 0] == 0


def test_importances_of_nothing_stay_zero():
    assert not np.any(importances(np.zeros((2, 2))))


def test_scaling_ignores_missing_weeks_and_does_not_clip():
    values = np.array([[[2, 5, 0], [NAN, NAN, NAN], [6, 5, 3]]])
    scaling = Scaling.fit(values, np.array([False, False, True]))
    assert_allclose(scaling.scaled(np.array([[[10.0, 7, 7]]]))[0, 0], [2, 2, np.log(8)])
    assert_allclose(scaling.unscaled(scaling.baseline), [[4, 5, 1]], rtol=1e-6)


def test_no_window_reads_a_missing_week():
    series = weekly([[NAN, 1, 2, 3, 4, 5, NAN, 7], [NAN] * 4 + [1] * 4])
    design = design_of(settings={"lookback": 4, "horizon": 2})
    windows = Windows(series, Scaling.fit(series.values, np.array([True])), design)
    assert (list(windows.place), list(windows.origin)) == ([0, 0], [5, 6])
    inputs, _, targets = windows[np.array([0])]
    assert_allclose(np.expm1(inputs.ravel()), [1, 2, 3, 4], rtol=1e-6)
    assert_array_equal(targets, [[5, NAN]])


def test_draws_follow_the_mixture_and_joining_them_keeps_each_week():
    random = Random(1, "test", 0, np.arange(8000), 1)
    weight, mean, spread = np.tile([[[0.75, 0.25]], [[2, 20]], [[0, 0.5]]], (1, 2, 1))
    weeks = draw_weeks(weight, mean, spread, False, random, "weeks")
    assert_allclose(weeks.mean(), 6.5, rtol=0.03)
    assert_allclose((weeks == 0).mean(), 0.75 * np.exp(-2) + 0.25 / 11**2, atol=0.01)
    joined = join_weeks(weeks, np.array([[1, 0.6], [0.6, 1]]), random, "paths")
    assert_array_equal(np.sort(joined), np.sort(weeks))
    forecasts = np.broadcast_to(weeks[:, ::20], (2000, 2, 400))
    found = error_correlation(forecasts, joined.T[:2000], np.random.default_rng(0))
    assert found[0, 1] == pytest.approx(0.6, abs=0.08)


def test_places_are_ranked_by_the_chance_of_reaching_their_own_threshold():
    paths = np.zeros((2, 2, 20))
    paths[0, 0, :5], paths[0, 0, 5:] = 150, 149
    paths[1, 0, :10] = paths[1, 1, 2:12] = 13
    outlook = Outlook(weekly([[999, 40, 60], [0, 0, 0]]), paths)
    ranking = outlook.ranking(Escalation())
    shown = ranking[["country", "recent", "threshold", "probability"]].to_numpy().tolist()
    assert shown == [["b", 0, 25, 0.4], ["a", 100, 150, 0.25]]
    assert outlook.bands().iloc[0].tolist() == ["a", "2024-01-27", 149, 149, 150]


def test_a_panels_absent_rows_and_empty_cells_are_missing(tmp_path):
    (tmp_path / "panel.csv").write_text(PANEL, encoding="utf-8")
    series, facts = read_panel(tmp_path / "panel.csv")
    assert (series.places, series.features) == (("Borduria", "NA"), ("Price", "Riots", "deaths"))
    assert_array_equal(series.values[1], [[1.5, 2, 0], [NAN] * 3, [NAN, 1, 4]])
    assert facts["Columns not used"] == "Region"
    assert len(read_panel(tmp_path / "panel.csv", until="2024-01-25")[0]) == 2


def test_a_panels_years_codes_and_row_numbers_are_no_features():
    weeks = pd.date_range("2023-10-07", periods=30, freq="7D").repeat(2)
    table = pd.DataFrame({"country": ["a", "b"] * 30, "week": weeks.astype(str), "deaths": 1})
    table = table.assign(gwno=[475, 520] * 30, jahr=weeks.year, m=weeks.month, n=range(60))
    table = table.assign(riots=np.arange(60) % 7, price=np.arange(60) ** 1.5, coups=0)
    series, facts = read_panel(table)
    assert series.features == ("coups", "price", "riots", "deaths")
    assert facts["Columns not used"] == "gwno, jahr, m, n"
    assert "jahr" in read_panel(table, wanted=["jahr"])[0].features


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("01-20", "01-21", "row 3, column 'Week'.*same weekday"),
        ("01-20", "01-06", "row 3.*once"),
        ("Borduria", "na", "row 4.*spells it another way"),
        (",7", ",-7", "row 4.*not negative"),
        ("1.5", "high", "row 2, column 'Price'.*not a number"),
        ("Fatalities", "Toll", "no column 'deaths'"),
    ],
)
def test_a_faulty_panel_is_refused_with_its_place(tmp_path, old, new, words):
    (tmp_path / "panel.csv").write_text(PANEL.replace(old, new), encoding="utf-8")
    with pytest.raises(MarchlandError, match=words):
        read_panel(tmp_path / "panel.csv")


def test_weekly_totals_are_summed_and_weeks_before_coverage_are_missing():
    rows = [
        ("2024-01-06", "Borduria", "North", "Battles", "Armed clash", 3, 7),
        ("2024-01-06", "Borduria", "South", "Battles", "Armed clash", 2, 1),
        ("2024-02-03", "Syldavia", "East", "Protests", "Peaceful protest", 4, 0),
    ]
    names = ["WEEK", "COUNTRY", "ADMIN1", "EVENT_TYPE", "SUB_EVENT_TYPE", "EVENTS", "FATALITIES"]
    series, _ = read_weekly(pd.DataFrame(rows, columns=names))
    assert series.features == ("Armed clash", "Peaceful protest", "deaths")
    assert_array_equal(series.values[0], [[5, 0, 8]] + [[0, 0, 0]] * 4)
    assert_array_equal(series.values[1], [[NAN] * 3] * 4 + [[0, 4, 0]])


def ucdp(*more):
    """An invented event a day through 2023, each with one death, and some further rows."""
    days = pd.date_range("2023-01-01", "2023-12-31").astype(str)
    rows = [(day, day, 1, 1, 1) for day in days] + list(more)
    table = pd.DataFrame(
        rows, columns=["date_start", "date_end", "date_prec", "where_prec", "best"]
    )
    latitude, longitude = read_districts(DISTRICTS).world.centers[0]
    place = {"country": "Borduria", "latitude": latitude, "longitude": longitude}
    return table.assign(id=table.index + 1, type_of_violence=1, side_a="A", side_b="B", **place)


def test_events_with_no_exact_place_count_for_their_country_and_in_no_district():
    events = ucdp(*[("2023-03-08", "2023-03-08", 1, 6, 10)] * 40)
    national, local = (read_weekly(events, each)[0] for each in (None, DISTRICTS))
    week = national.calendar.step_of("2023-03-08")
    assert national.values[0, week].tolist() == [47, 407]
    assert local.values[:, week].sum(axis=0).tolist() == [7, 7]
    assert not national.unplaced
    assert "10% of the recorded events" in local.unplaced


def test_events_dated_only_to_a_month_are_spread_over_its_weeks():
    series, _ = read_weekly(ucdp(*[("2023-04-01", "2023-04-30", 4, 1, 1)] * 30))
    first = series.calendar.step_of("2023-04-01")
    assert series.deaths[0, first - 1 : first + 6].tolist() == [7, 14, 14, 14, 14, 9, 7]


def test_a_row_that_ends_after_an_origin_leaks_into_no_model_and_no_benchmark():
    series, _ = read_weekly(ucdp(("2023-04-01", "2023-09-29", 5, 1, 2600)))
    origin, seen = series.calendar.step_of("2023-07-01"), []
    assert series.deaths[0, origin - 1 : origin + 1].tolist() == [107, 107]

    def ready(past):
        seen.append(past.values)
        return past

    design = design_of(settings={"lookback": 4, "horizon": 2})
    model = SimpleNamespace(design=design, ready=ready, draws=lambda *_: 7)
    table = score_origins(series, {"seven": model}, [origin], Escalation())
    assert np.all(seen[0] == 7)
    assert table["crps"].tolist() == [100, 107, 100, 100]


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"lookbak": 24}, "Did you mean 'lookback'"), ({"lookback": 50}, "multiple of patch")],
)
def test_faulty_settings_are_refused(settings, words):
    with pytest.raises(MarchlandError, match=words):
        design_of(settings=settings)


def test_without_the_extra_the_command_says_what_to_install(tmp_path):
    code = "import runpy, sys; sys.modules['jax'] = None; "
    code += "runpy.run_module('marchland', run_name='__main__')"
    words = [sys.executable, "-c", code, "warn", __file__]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert 'pip install ".[warning]"' in line


def test_events_with_no_deaths_column_are_refused_for_that():
    events = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=700), "country": "Examplia"})
    with pytest.raises(MarchlandError, match="--column deaths=NAME"):
        read_weekly(events)

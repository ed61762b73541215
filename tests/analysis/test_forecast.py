import json
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from marchland.analysis.forecast.forecast import forecast
from marchland.analysis.forecast.models import pooled
from marchland.analysis.forecast.report import brief
from marchland.analysis.forecast.result import REASONS
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.presets.fictional import country_folder
from marchland.simulation.engine import Engine
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rule import fit_rules
from marchland.simulation.rules.events.process import EventProcess
from marchland.simulation.world import World

FAULTS = Path(__file__).parents[1] / "faults"
QUICK = {"draws": 100, "horizon": 3, "backtest": False}
ROW = Districts(
    World.from_edges(
        [("007", "7"), ("7", "c"), ("c", "d")],
        names=["=Alpha", "<b>Beta", "Gamma", "Delta"],
        provinces=["West", "West", "East", "East"],
    )
)


def counts(events, first="2015-01"):
    """Invented monthly totals for the four districts of ROW."""
    months = pd.period_range(first, periods=len(events), freq="M").astype(str)
    index = pd.MultiIndex.from_product([months, ROW.world.ids], names=["month", "district"])
    return pd.DataFrame(
        {"events": np.ravel(events), "deaths": 2 * np.ravel(events)}, index
    ).reset_index()


def steady(months=30):
    return np.random.default_rng(0).poisson([5, 1, 0.3, 2], (months, 4))


@pytest.fixture(scope="module")
def country():
    return country_folder() / "events.csv", country_folder() / "districts.geojson"


@pytest.fixture(scope="module")
def result(country):
    population = country_folder() / "population.csv"
    return forecast(*country, population=population, thresholds={"deaths": 7}, **QUICK)


def test_the_command_writes_a_folder_that_plan_reads(command, country, tmp_path):
    ran = command("forecast", country[0], "--districts", country[1], "--draws", 100, "--json")
    assert ran.exit_code == 0, ran.output
    folder = tmp_path / "forecast-results"
    draws = pd.read_parquet(folder / "draws.parquet")
    features = json.loads((folder / "forecast.geojson").read_text("utf-8"))["features"]
    answer = json.loads(ran.stdout)
    assert list(draws) == ["district", "month", "draw", "events", "deaths"]
    assert len(draws) == len(features) * 6 * 100
    assert list(draws["month"].unique()) == answer["months"]
    assert answer["total"]["deaths_mean"] == pytest.approx(draws["deaths"].sum() / 100)
    first = features[0]["properties"]
    own = draws["events"][draws["district"] == first["district"]]
    assert first["events_mean"] == pytest.approx(own.sum() / 100)
    assert first["province_events_mean"] >= first["events_mean"]
    scored = pd.read_csv(folder / "backtest.csv")
    assert len(scored) == 2 * 5 * 6
    assert (scored["origins"] == 6).all()
    assert "How well it has done" in (folder / "report.html").read_text("utf-8")
    assert command("plan", folder, "--sites", 2).exit_code == 0


def test_a_province_is_summed_draws_and_not_summed_bounds(result):
    province = result.districts["province"][0]
    members = result.districts[result.districts["province"] == province]
    drawn = result.draws[result.draws["district"].isin(members["district"])]
    summed = drawn.groupby("draw")["deaths"].sum()
    row = result.totals("province").set_index("province").loc[province]
    assert row["deaths_q95"] == np.sort(summed)[94] < members["deaths_q95"].sum()
    assert row["deaths_chance_7"] == (summed >= 7).mean()
    assert row["deaths_per_100k"] == pytest.approx(
        1e5 * summed.mean() / members["population"].sum()
    )


def test_reasons_add_up_to_the_mean_of_the_draws(result):
    assert_allclose(result.reasons[list(REASONS)].sum(axis=1), result.districts["events_mean"])
    assert_allclose(result.reasons["expected_events"], result.districts["events_mean"])


def test_counts_have_no_groups_and_a_short_history_no_season():
    reasons = forecast(counts(steady(18)), ROW, **QUICK).reasons
    assert (reasons[["groups", "season"]] == 0).all(axis=None)
    assert (reasons[["own_history", "neighbors"]] != 0).all(axis=None)


def test_a_draw_is_a_replicate_of_the_scenario_engine(result):
    panel, world = result.past.panel, result.world
    rules = fit_rules({"violence": EventProcess()}, panel, world)
    engine = Engine(world, rules, calendar=panel.future, seed=4, replicates=[9])
    engine.step(3)
    draws = pooled(panel, world, 3, 20, 4, {"event_process": 1}).draws
    assert_array_equal(draws["deaths"][2, :, 9], engine.state["deaths"][:, 0])


def test_changing_everything_after_the_origin_changes_nothing(country):
    events = pd.read_csv(country[0])
    origin = sorted(events["date"])[len(events) // 2][:7]
    later = events["date"].str[:7] > origin
    changed = events.copy()
    changed.loc[later, ["deaths", "actor2", "latitude"]] = [900, "New group", events["latitude"][0]]
    asked = {**QUICK, "origin": origin, "backtest": True, "draws": 40}
    first, *others = (
        forecast(each, country[1], **asked) for each in (events, changed, events[~later])
    )
    for other in others:
        for table in ("draws", "reasons", "rising", "backtest"):
            assert_frame_equal(getattr(first, table), getattr(other, table))


def test_a_gap_between_files_is_missing_and_not_peace(country, tmp_path):
    events = pd.read_csv(country[0])
    month = events["date"].str[:7]
    gap = sorted(set(month))[-7:-2]
    parts = [events[month < gap[0]], events[month > gap[-1]]]
    apart, whole = (
        forecast(each, country[1], **QUICK, out=out)
        for each, out in ((parts, tmp_path), (events, None))
    )
    stored = pd.read_parquet(tmp_path / "history.parquet")
    assert stored["events"][stored["month"].isin(gap)].isna().all()
    assert apart.draws["events"].mean() == pytest.approx(whole.draws["events"].mean(), rel=0.2)


def test_a_quiet_district_beside_a_new_war_is_listed_as_rising():
    events = np.zeros((36, 4), dtype=int)
    events[:, 3], events[-5:, 0] = 1, [3, 8, 12, 15, 20]
    rising = forecast(counts(events), ROW, **QUICK).rising
    assert list(rising["district"])[:1] == ["7"]
    assert rising["main_reason"].iloc[0] == "neighbors"
    assert not {"007", "d"} & set(rising["district"])


def test_a_winning_benchmark_heads_the_report_and_names_stay_text(tmp_path):
    always = np.tile([3, 1, 0, 2], (30, 1))
    result = forecast(counts(always), ROW, draws=40, out=tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "benchmark did better" in result.finding
    assert page.index("A benchmark wins on events") < page.index("Expected events, split")
    assert "<b>Beta" not in page
    table = pd.read_csv(tmp_path / "forecast.csv", dtype=str)
    assert {"007", "7"} <= set(table["district"])
    assert "'=Alpha" in set(table["name"])


def test_unknown_deaths_stay_unknown():
    result = forecast(counts(steady()).drop(columns="deaths"), ROW, draws=40, horizon=1)
    assert result.draws["deaths"].isna().all()
    assert result.summary["deaths_mean"].isna().all()
    assert "deaths are not forecast" in brief(result).html()


def test_the_brief_says_when_most_provinces_have_never_had_an_event():
    world = World.from_edges([], ids=ROW.world.ids, provinces=list("ABCD"))
    result = forecast(counts(steady() * [1, 0, 0, 0]), Districts(world), **QUICK)
    assert "no event in 3 of the 4 provinces" in brief(result).html()


def test_one_month_of_history_gives_a_forecast_that_says_so():
    page = brief(forecast(counts([[2, 0, 0, 1]]), ROW, draws=40)).html()
    assert "only 1 month" in page
    assert "not tested" in page


def test_a_district_with_no_counts_is_not_forecast_as_peaceful():
    table = counts(steady()).replace({"district": {"d": "nowhere"}})
    result = forecast(table, ROW, **QUICK)
    assert result.districts["events_mean"].iloc[-1] > 2
    assert "no counts for Delta" in brief(result).html()


def test_a_plan_repeats_what_the_forecasts_data_lack(command, country, tmp_path):
    shapes, events = geopandas.read_file(country[1]), pd.read_csv(country[0])
    province = shapes[shapes["province"] == "Westshore"].union_all()
    events = events[shapely.contains_xy(province, events["longitude"], events["latitude"])]
    result = forecast(events, country[1], out=tmp_path / "part", **QUICK)

    assert command("plan", tmp_path / "part", "--sites", 1).exit_code == 0
    assert "look unreported" in result.past.districts.left_out
    assert "look unreported" in (tmp_path / "plan-results/report.html").read_text("utf-8")


def test_the_analog_model_joins_the_pool_under_its_own_name():
    result = forecast(counts(steady()), ROW, models={"event_process": 1, "analog": 1}, **QUICK)
    parts = result.reasons[[*REASONS, "analog"]]
    assert_allclose(parts.sum(axis=1), result.districts["events_mean"])
    assert parts["analog"].sum() / parts.sum(axis=None) == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"draws": 5}, "at least 20 draws"),
        ({"draws": 10**9}, "draws"),
        ({"draws": 10**6, "horizon": 120}, "too many"),
        ({"horizon": 0}, "horizon"),
        ({"models": {"anolog": 1}}, "Did you mean 'analog'"),
        ({"models": {"analog": 0}}, "weight"),
        ({"thresholds": {"deaths": 0}}, "thresholds"),
    ],
)
def test_bad_requests_are_refused(asked, message):
    with pytest.raises(MarchlandError, match=message):
        forecast(counts(steady()), ROW, **asked)


def test_somalia_beats_the_benchmarks_with_honest_ranges(shared):
    folder = shared / "data/somalia"
    result = forecast(folder / "events.csv.gz", folder / "districts.geojson", origin="2020-12")
    ours = result.scores[result.scores["model"] == "marchland"]
    assert (ours["skill"] > 0.03).all()
    assert ours["coverage"].between(0.85, 0.95).all()
    assert (ours["national_coverage"] >= 0.8).all()


@pytest.mark.parametrize(
    ("file", "right"),
    [
        ("vague-share/events.csv", 94),
        ("mistyped-year/events.csv", 94),
        ("deaths-unknown/events.csv", 94),
        ("absent-month/counts.csv", 420),
        ("unknown-row/counts.csv", 140),
    ],
)
def test_a_flawed_file_gives_the_clean_total(file, right):
    result = forecast(FAULTS / file, FAULTS / "districts.geojson", draws=200, backtest=False)
    assert result.months[0] == "2024-01"
    # Where events have turned vague, their old districts are still expected to have some.
    within = 0.2 if file.startswith("vague") else 0.12
    assert result.totals("all")["events_mean"][0] == pytest.approx(right, rel=within)


def test_events_in_no_district_are_in_the_totals_and_make_no_hotspot(tmp_path):
    table = counts(steady())
    vague = table[table["district"] == "007"].assign(district="Unknown", province="East")
    vague["events"] *= 2
    clean = forecast(table, ROW, **QUICK)
    result = forecast(pd.concat([table, vague], ignore_index=True), ROW, **QUICK, out=tmp_path)
    assert_frame_equal(result.draws, clean.draws)
    added = pd.read_parquet(tmp_path / "unplaced.parquet").groupby("draw")["events"].sum()
    placed = result.draws.groupby("draw")["events"].sum()
    assert added.mean() == pytest.approx(3 * vague["events"].mean(), rel=0.2)
    recorded = np.corrcoef(steady()[:, 0], steady().sum(axis=1))[0, 1]
    assert 0.4 < added.corr(placed, method="spearman") < recorded + 0.2
    assert result.totals("all")["events_q95"][0] == np.sort(added + placed)[94]
    gained = result.totals("province")["events_mean"]
    gained -= clean.totals("province")["events_mean"]
    assert_allclose(gained, [added.mean(), 0])
    source = table["events"].tail(12).sum() + vague["events"].tail(3).sum()
    assert f"before had {source} events. No district is known for 5" in result.finding
    stored = pd.read_parquet(tmp_path / "history.parquet")
    assert stored["events"].sum() == table["events"].sum() + vague["events"].sum()


def test_files_from_a_glob_are_hashed(tmp_path):
    files = (FAULTS / "same-file-twice").glob("*.csv")
    forecast(files, FAULTS / "districts.geojson", **QUICK, out=tmp_path)
    assert "events.csv" in str(json.loads((tmp_path / "run.json").read_text("utf-8"))["inputs"])

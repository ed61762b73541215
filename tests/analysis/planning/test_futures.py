"""What a plan reads: folders, tables of draws, the past and the measure of need."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from marchland.analysis.planning.plan import plan
from marchland.analysis.results.records import write_json
from marchland.analysis.results.saved import open_results
from marchland.simulation.errors import MarchlandError


def test_five_draws_cannot_give_a_95_percent_stock(planned, table):
    with pytest.raises(MarchlandError, match="needs 40 draws"):
        planned(table(np.ones((5, 5))))


def test_a_plan_is_not_tested_on_futures_with_no_need(planned, table):
    with pytest.raises(MarchlandError, match="Too few futures hold events"):
        planned(table(np.eye(5, 40) * [[1], [0], [0], [0], [0]]))


def test_a_district_with_no_draws_is_not_taken_to_have_no_need(planned, steady):
    with pytest.raises(MarchlandError, match="no row for e"):
        planned(steady(1, 1, 1, 1))


def test_an_unobserved_month_is_left_out_of_the_past(planned, steady, table):
    history = np.zeros((5, 3))
    history[1], history[:, 1] = [1, 0, 3], np.nan

    scores = planned(steady(2, 0, 0, 0, 0), history=table(history, "month")).scores

    past = scores[scores["tested_on"] == "real past"].iloc[0]
    assert (past["need_met"], past["no_shortage"]) == (0.75, 0.5)


def test_a_plan_says_what_share_of_need_no_district_holds(planned, steady, table):
    located = table(np.ones((5, 3)), "month")
    vague = pd.DataFrame({"district": [None], "month": "2020-02", "events": 5})

    whole, part = (
        planned(steady(2, 0, 0, 0, 0), history=pd.concat(rows))
        for rows in ([located], [located, vague])
    )

    assert part.finding == (
        f"{whole.finding} The plan has no stock for events that no district holds, "
        "which were 25% of recent ones."
    )
    pd.testing.assert_frame_equal(part.scores, whole.scores)


def test_a_forecast_with_events_in_no_district_is_planned_for(command):
    faults = Path(__file__).parents[2] / "faults"
    data = faults / "vague-share/events.csv", "--districts", faults / "districts.geojson"
    command("forecast", *data, "--no-backtest", "--draws", 40)

    said = command("plan", "forecast-results", "--sites", 2).stdout

    assert "no district holds, which were 25% of recent ones" in said  # 45 of 183.


def test_a_forecast_of_format_1_is_planned_for(tmp_path):
    folder = Path(__file__).parents[2] / "released/format-1/forecast"
    draws = pd.read_parquet(folder / "draws.parquet")
    choosing = draws[draws["draw"] % 2 == 0].groupby("draw")["events"].sum()

    result = plan(folder, 2, total_stock=100)

    assert result.sites["expected_need"].sum() == pytest.approx(choosing.mean())
    result.save(tmp_path)
    saved = open_results(tmp_path)
    assert (saved.finding, saved.sites["stock"].sum()) == (result.finding, 100)
    assert {"draws.parquet", "history.parquet"} < {each["file"] for each in saved.record["inputs"]}


def test_people_count_where_there_is_an_event(planned, steady, districts):
    people = pd.DataFrame({"district": districts["district"], "population": [10, 1, 1, 1, 500]})

    result = planned(steady(50, 0, 0, 0, 2), weight="people", population=people)

    assert result.sites[["district", "stock"]].iloc[0].tolist() == ["e", 510]
    assert "enough for 510 person-months in all" in result.finding
    weekly = steady(50, 0, 0, 0, 2).assign(month="2021-01-04")
    kits = planned(weekly, weight="people", population=people, per_unit=0.2)
    assert "102 units in all, at 0.2 for each person-week" in kits.finding
    with pytest.raises(MarchlandError, match="population of Ash, with most of the events"):
        planned(steady(50, 0, 0, 0, 2), weight="people", population=people[1:])


def test_the_command_reads_a_forecast_folder(steady, table, districts, command, tmp_path):
    import geopandas as gpd
    import shapely

    folder = tmp_path / "forecast"
    folder.mkdir()
    boxes = [shapely.box(x - 0.5, -0.5, x + 0.5, 0.5) for x in districts["longitude"]]
    gpd.GeoDataFrame(districts, geometry=boxes, crs=4326).to_file(folder / "forecast.geojson")
    steady(3, 0, 0, 0, 4).to_parquet(folder / "draws.parquet")
    table(np.ones((5, 3)), "month").to_parquet(folder / "history.parquet")
    write_json(
        {"format_version": 1, "command": "forecast", "receipt": {"Credit": "Invented"}},
        folder / "run.json",
    )

    result = command("plan", folder, "--sites", 2, "--current", "Cedar", "--json")

    assert [site["district"] for site in json.loads(result.stdout)["sites"]] == ["e", "007"]
    assert len(pd.read_csv("plan-results/sites.csv")) == 2
    report = (tmp_path / "plan-results/report.html").read_text(encoding="utf-8")
    assert "straight lines" in report
    assert "Invented" in report
    assert "&lt;b&gt;Elm" in report
    assert "another folder" in command("plan", folder, "--sites", 1, "--out", folder).stderr
    (folder / "draws.parquet").write_bytes(b"PAR1")
    assert command("plan", folder, "--sites", 2).exit_code == 1


def test_the_baseline_of_a_run_serves_as_futures(command, tmp_path):
    from marchland.analysis.run import run
    from marchland.scenarios.presets.fictional import demo_scenario

    changes = {"run.replicates": 40, "run.steps": 6, "run.outcomes": ["events"]}
    rows = run(demo_scenario(), settings=changes, out=tmp_path / "run", workers=1).results

    result = plan(tmp_path / "run", 3)

    choosing = rows.query("arm == 'baseline' and step > 0 and replicate % 2 == 0")
    assert result.sites["expected_need"].sum() == pytest.approx(choosing["events"].sum() / 20)
    assert set(result.scores["tested_on"]) == {"held-out futures", "real past"}
    assert "no deaths" in command("plan", "run", "--sites", 3, "--weight", "deaths").stderr

    calmer = plan(tmp_path / "run", 3, arm="patrols")

    choosing = rows.query("arm == 'patrols' and step > 0 and replicate % 2 == 0")
    assert calmer.sites["expected_need"].sum() == pytest.approx(choosing["events"].sum() / 20)
    assert calmer.sites["stock"].sum() < calmer.sites["baseline_stock"].sum()
    assert "under 'patrols'" in calmer.finding
    assert "5 or more events" in calmer.finding  # This run has no deaths to measure risk by.
    assert (
        "Did you mean 'patrols'" in command("plan", "run", "--sites", 3, "--arm", "patrol").stderr
    )


def test_tables_may_be_keyed_by_the_boundary_file_s_own_id_column(planned, steady, districts):
    people = pd.DataFrame({"ADM2_PCODE": districts["district"], "pop_2020": [10, 1, 1, 1, 500]})
    sites = pd.DataFrame({"DISTID": ["7", "d"], "capacity": [900, 800]})

    result = planned(steady(1, 0, 0, 0, 1), weight="people", population=people, candidates=sites)

    assert result.sites[["district", "stock", "capacity"]].iloc[0].tolist() == ["d", 510, 800]


def test_a_folder_made_by_hand_needs_only_draws_and_shapes(steady, districts, command, tmp_path):
    import geopandas as gpd
    import shapely

    folder = tmp_path / "mine"
    folder.mkdir()
    steady(4, 0, 2, 0, 3).to_parquet(folder / "draws.parquet")
    assert "forecast.geojson" in command("plan", folder, "--sites", 1).stderr
    boxes = [shapely.box(x - 0.5, -0.5, x + 0.5, 0.5) for x in districts["longitude"]]
    shapes = gpd.GeoDataFrame(districts[["district"]], geometry=boxes, crs=4326)
    shapes.to_file(folder / "forecast.geojson")

    result = command("plan", folder, "--sites", 1, "--json")

    (site,) = json.loads(result.stdout)["sites"]
    assert (site["district"], site["longitude"], site["stock"]) == ("c", 2, 9)


def test_need_can_follow_people_exposed(planned, steady):
    draws = steady(9, 0, 0, 0, 1).assign(exposed=steady(100, 0, 0, 0, 700)["events"])

    result = planned(draws, weight="exposed")

    assert result.sites[["district", "stock"]].iloc[0].tolist() == ["e", 800]
    with pytest.raises(MarchlandError, match="draws of exposed are missing"):
        planned(draws.assign(exposed=draws["exposed"].where(draws["draw"] > 0)), weight="exposed")


@pytest.mark.parametrize("weight", ["exposed", "people"])
def test_a_district_of_unknown_population_is_set_aside_by_name(steady, districts, weight):
    people = [100, np.nan, 0, 0, 700]
    draws = steady(1, 1, 0, 0, 2).assign(exposed=steady(*people)["events"])

    result = plan(draws, 1, weight=weight, districts=districts.assign(population=people))

    assert result.sites[["district", "stock"]].iloc[0].tolist() == ["e", 800]
    assert "unknown population, with 25% of the expected events: Birch." in result.finding
    assert result.assignments["expected_need"].tolist() == pytest.approx(people, nan_ok=True)
    assert "Population unknown" in result.report().html()

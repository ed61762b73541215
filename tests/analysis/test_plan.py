import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from marchland.analysis.planning.plan import plan
from marchland.analysis.results.records import write_json
from marchland.analysis.results.saved import open_results
from marchland.simulation.errors import MarchlandError

DEGREE_KM = 111.195
# Five invented districts along the equator, one degree apart.
DISTRICTS = pd.DataFrame(
    {
        "district": ["007", "7", "c", "d", "e"],
        "name": ["Ash", "Birch", "Cedar", "NA", "<b>Elm"],
        "province": ["West", "West", "Middle", "East", "East"],
        "latitude": 0.0,
        "longitude": np.arange(5.0),
    }
)


def table(events, key="draw"):
    """Long rows from events shaped (district, draw), or (district, month) for a history."""
    events = np.asarray(events, dtype=float)
    district, other = np.indices(events.shape).reshape(2, -1)
    rows = {"district": DISTRICTS["district"].to_numpy()[district], "events": events.ravel()}
    if key == "draw":
        return pd.DataFrame(rows | {"month": "2021-01", "draw": other, "deaths": 0.0})
    return pd.DataFrame(rows | {"month": [f"2020-{month + 1:02}" for month in other]})


def steady(*events):
    return table(np.repeat(np.array(events)[:, None], 40, axis=1))


def planned(draws, sites=1, **choices):
    return plan(draws, sites, districts=DISTRICTS, **choices)


def test_one_depot_goes_to_the_median_and_not_to_the_worst_district():
    result = planned(steady(4, 0, 2, 0, 3), current=["Birch"], per_unit=10)

    assert result.sites[["district", "stock"]].to_numpy().tolist() == [["c", 90]]
    assert result.gap == 0
    distance = result.scores.set_index("option")["mean_distance"] / DEGREE_KM
    expected = {"plan": 14 / 9, "top districts": 16 / 9, "current sites": 15 / 9}
    assert distance.to_dict() == pytest.approx(expected, rel=1e-4)


def test_stock_comes_from_summed_draws_and_not_from_summed_bounds():
    either = np.arange(80) // 2 % 2
    events = np.zeros((5, 80))
    events[0], events[1] = 10 * either, 10 * (1 - either)

    assert planned(table(events)).sites["stock"].tolist() == [10]


def test_five_draws_cannot_give_a_95_percent_stock():
    with pytest.raises(MarchlandError, match="needs 40 draws"):
        planned(table(np.ones((5, 5))))


def test_a_plan_is_not_tested_on_futures_with_no_need():
    with pytest.raises(MarchlandError, match="Too few futures hold events"):
        planned(table(np.eye(5, 40) * [[1], [0], [0], [0], [0]]))


def test_a_district_with_no_draws_is_not_taken_to_have_no_need():
    with pytest.raises(MarchlandError, match="no row for e"):
        planned(steady(1, 1, 1, 1))


def test_the_draws_that_score_a_plan_do_not_choose_it():
    events = np.zeros((5, 40))
    events[0, ::2], events[4, 1::2] = 1, 100

    result = planned(table(events))

    assert result.sites[["site", "stock", "chance_enough"]].iloc[0].tolist() == ["Ash", 1, 0]
    assert result.scores["mean_distance"][0] == pytest.approx(4 * DEGREE_KM, rel=1e-4)


def test_an_unobserved_month_is_left_out_of_the_past():
    history = np.zeros((5, 3))
    history[1], history[:, 1] = [1, 0, 3], np.nan

    scores = planned(steady(2, 0, 0, 0, 0), history=table(history, "month")).scores

    past = scores[scores["tested_on"] == "real past"].iloc[0]
    assert (past["need_met"], past["no_shortage"]) == (0.75, 0.5)


def test_a_plan_says_what_share_of_need_no_district_holds():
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
    faults = Path(__file__).parents[1] / "faults"
    data = faults / "vague-share/events.csv", "--districts", faults / "districts.geojson"
    command("forecast", *data, "--no-backtest", "--draws", 40)

    said = command("plan", "forecast-results", "--sites", 2).stdout

    assert "no district holds, which were 25% of recent ones" in said  # 45 of 183.


def test_a_forecast_of_format_1_is_planned_for(tmp_path):
    folder = Path(__file__).parents[1] / "released/format-1/forecast"
    draws = pd.read_parquet(folder / "draws.parquet")
    choosing = draws[draws["draw"] % 2 == 0].groupby("draw")["events"].sum()

    result = plan(folder, 2, total_stock=100)

    assert result.sites["expected_need"].sum() == pytest.approx(choosing.mean())
    result.save(tmp_path)
    saved = open_results(tmp_path)
    assert (saved.finding, saved.sites["stock"].sum()) == (result.finding, 100)
    assert {"draws.parquet", "history.parquet"} < {each["file"] for each in saved.record["inputs"]}


def test_no_go_districts_are_served_but_host_nothing():
    draws = steady(9, 1, 0, 0, 0)

    assert planned(draws, no_go=["007"]).sites["district"].tolist() == ["7"]
    result = planned(draws, no_go_provinces=["west"])
    assert result.sites[["site", "stock"]].iloc[0].tolist() == ["Cedar", 10]


def test_a_site_given_by_coordinates_respects_its_no_go_district():
    sites = pd.DataFrame({"Site": ["Port", "Mill"], "Lat": 0.1, "Lon": [0.2, 2.9]})

    result = planned(steady(9, 0, 0, 0, 0), candidates=sites, no_go="Ash")

    assert result.sites[["site", "district"]].iloc[0].tolist() == ["Mill", "d"]


def test_a_full_depot_passes_need_to_the_next():
    result = planned(steady(10, 0, 0, 0, 2), 2, capacity=6, candidates=["Ash", "Birch", "e"])

    assert result.sites["stock"].tolist() == [6, 6]
    assert set(result.sites["site"]) == {"Ash", "Birch"}


def test_too_little_capacity_shows_as_unmet_need():
    sites = pd.DataFrame({"district": ["Ash", "Cedar"], "Capacity (kits)": [2, 5]})

    result = planned(steady(10, 0, 0, 0, 0), candidates=sites)

    assert result.sites[["site", "stock"]].iloc[0].tolist() == ["Cedar", 5]
    assert result.scores["need_met"][0] == 0.5


def test_kept_sites_stay_open():
    result = planned(steady(9, 0, 0, 0, 8), 2, current="Cedar", keep=True)

    assert set(result.sites["site"]) == {"Ash", "Cedar"}


def test_people_count_where_there_is_an_event():
    people = pd.DataFrame({"district": DISTRICTS["district"], "population": [10, 1, 1, 1, 500]})

    result = planned(steady(50, 0, 0, 0, 2), weight="people", population=people)

    assert result.sites[["district", "stock"]].iloc[0].tolist() == ["e", 510]
    assert "enough for 510 person-months in all" in result.finding
    weekly = steady(50, 0, 0, 0, 2).assign(month="2021-01-04")
    kits = planned(weekly, weight="people", population=people, per_unit=0.2)
    assert "102 units in all, at 0.2 for each person-week" in kits.finding
    with pytest.raises(MarchlandError, match="population of 1 districts, such as 'Ash'"):
        planned(steady(50, 0, 0, 0, 2), weight="people", population=people[1:])


def test_travel_times_replace_straight_lines():
    links = [("Ash", "Cedar", 30), ("Ash", "e", 1), ("e", "Cedar", 2), ("Birch", "e", 0)]
    roads = pd.DataFrame(links, columns=["From", "To", "Hours"])

    result = planned(steady(1, 1, 1, 0, 0), travel=roads, candidates="Ash")

    # A listed pair keeps its own time; Birch is reached by way of Elm.
    assert result.unit == "hours"
    assert result.sites["mean_distance"][0] == pytest.approx((0 + 1 + 30) / 3)
    with pytest.raises(MarchlandError, match=r"no route .* such as 'NA'"):
        planned(steady(1, 1, 1, 1, 0), travel=roads)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"sites": 6}, "only 5 candidates"),
        ({"no_go": "Cedr"}, "did you mean 'Cedar'"),
        ({"weight": "deaths"}, "hold no deaths"),
        ({"level": 1}, "less than 1"),
        ({"total_stock": 1e300}, "less than or equal"),
        ({"arm": "surge"}, "folder of a run"),
        ({"lead_time": -1}, "greater than or equal to 0"),
        ({"max_risk": 20}, "less than or equal to 1"),
        ({"risk": {"events": 1}, "max_risk": 0.5}, "only 0 candidates are not no-go or over"),
        ({"closed_borders": "all"}, "several countries"),
        ({"weight": "exposed"}, "lack the column 'exposed'"),
        ({"keep": True}, "needs --current"),
        ({"keep": True, "current": "Ash", "no_go": "Ash"}, "both kept and no-go"),
        ({"candidates": pd.DataFrame({"lat": [40], "lon": [0]})}, "swapped"),
    ],
)
def test_bad_requests_are_explained(choices, message):
    with pytest.raises(MarchlandError, match=message):
        planned(steady(1, 1, 1, 1, 1), **choices)


def test_the_command_reads_a_forecast_folder(command, tmp_path):
    import geopandas as gpd
    import shapely

    folder = tmp_path / "forecast"
    folder.mkdir()
    boxes = [shapely.box(x - 0.5, -0.5, x + 0.5, 0.5) for x in DISTRICTS["longitude"]]
    gpd.GeoDataFrame(DISTRICTS, geometry=boxes, crs=4326).to_file(folder / "forecast.geojson")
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


def test_tables_may_be_keyed_by_the_boundary_file_s_own_id_column():
    people = pd.DataFrame({"ADM2_PCODE": DISTRICTS["district"], "pop_2020": [10, 1, 1, 1, 500]})
    sites = pd.DataFrame({"DISTID": ["7", "d"], "capacity": [900, 800]})

    result = planned(steady(1, 0, 0, 0, 1), weight="people", population=people, candidates=sites)

    assert result.sites[["district", "stock", "capacity"]].iloc[0].tolist() == ["d", 510, 800]


def test_a_folder_made_by_hand_needs_only_draws_and_shapes(command, tmp_path):
    import geopandas as gpd
    import shapely

    folder = tmp_path / "mine"
    folder.mkdir()
    steady(4, 0, 2, 0, 3).to_parquet(folder / "draws.parquet")
    assert "forecast.geojson" in command("plan", folder, "--sites", 1).stderr
    boxes = [shapely.box(x - 0.5, -0.5, x + 0.5, 0.5) for x in DISTRICTS["longitude"]]
    shapes = gpd.GeoDataFrame(DISTRICTS[["district"]], geometry=boxes, crs=4326)
    shapes.to_file(folder / "forecast.geojson")

    result = command("plan", folder, "--sites", 1, "--json")

    (site,) = json.loads(result.stdout)["sites"]
    assert (site["district"], site["longitude"], site["stock"]) == ("c", 2, 9)


def test_a_small_gain_keeps_the_current_sites():
    # From Birch need travels 81 degrees, and from Cedar 80.
    draws = steady(20, 0, 1, 0, 20)

    result = planned(draws, current="Birch")

    assert result.finding.startswith("Keep your sites: Birch.")
    assert "single move, from Birch to Cedar, would make it 217 km: too small" in result.finding
    assert result.sites[["site", "stock"]].to_numpy().tolist() == [["Birch", 41]]
    assert set(result.assignments["site"]) == {"Birch"}
    assert result.moves["gain"][0] == pytest.approx(1 / 81)
    assert planned(draws, current="Birch", min_gain=0.01).finding.startswith("Move one depot")


def test_a_gain_within_the_noise_keeps_the_current_sites():
    events = np.zeros((5, 40))
    events[0, :18], events[4, 18:] = 1, 1  # Elm is closer in 11 of 20 futures.

    result = planned(table(events), current="Ash")

    assert (result.advice, result.moves["closer_in"][0]) == ("current sites", 0.55)
    assert result.moves["gain"][0] == pytest.approx(2 / 11)
    assert "within the noise" in result.finding


def test_a_current_site_that_is_ruled_out_is_moved_whatever_the_gain():
    result = planned(steady(9, 1, 0, 0, 5), 2, current=["Ash", "NA"], no_go="Ash", min_gain=0.9)

    assert set(result.sites["site"]) == {"Birch", "NA"}
    assert "rule out Ash" in result.finding


def test_an_extra_site_that_gains_little_is_said_to():
    result = planned(steady(1, 0, 0, 0, 99), 2, current="Ash", candidates=["Birch"], min_gain=0.3)

    assert result.finding.startswith("Open Birch.")
    assert "may as well keep your sites" in result.finding


@pytest.mark.parametrize("seed", range(4))
def test_the_best_single_move_is_the_best_of_all_moves(seed):
    random = np.random.default_rng(seed)
    need, place = random.integers(1, 50, 5), random.uniform(0, 9, 5)

    result = plan(steady(*need), 2, current=["c", "d"], districts=DISTRICTS.assign(longitude=place))

    away = np.abs(place[:, None] - place) * DEGREE_KM
    moves = [away[[*sites]].min(axis=0) @ need / need.sum() for sites in product([2, 3], [0, 1, 4])]
    assert result.moves["mean_distance"][0] == pytest.approx(min(moves), rel=1e-4)


def test_scores_by_hand():
    events = np.zeros((5, 40))
    events[0, ::2], events[0, 1::2], events[1, 1::4] = 5, [2, 6] * 10, 2

    scores = planned(table(events)).scores.iloc[0]

    assert scores["mean_distance"] == pytest.approx(0.2 * DEGREE_KM, rel=1e-4)
    assert scores["distance_90"] == pytest.approx(DEGREE_KM, rel=1e-4)
    assert scores[["need_met", "no_shortage"]].tolist() == pytest.approx([0.9, 0.5])


def test_a_site_s_own_risk_is_shown_and_can_be_capped():
    deaths = np.zeros((5, 40))
    deaths[0, :10], deaths[1, :2] = 13, 13  # Twice over, 26 in a quarter of futures at Ash.
    month = steady(9, 1, 0, 0, 0).assign(deaths=deaths.ravel())
    draws = pd.concat([month, month.assign(month="2021-02")])

    result, capped = planned(draws), planned(draws, max_risk=0.2)

    assert result.sites[["site", "risk"]].iloc[0].tolist() == ["Ash", 0.25]
    assert "25 or more deaths in a depot's own district is 25% at Ash" in result.finding
    assert capped.sites[["site", "risk"]].iloc[0].tolist() == ["Birch", 0.05]
    assert "danger" not in capped.finding
    assert planned(draws, risk={"deaths": 27}).sites["risk"][0] == 0
    with pytest.raises(MarchlandError, match="draws of deaths are missing"):
        planned(draws.assign(deaths=np.nan), risk={"deaths": 25})


@pytest.mark.parametrize(
    ("orders", "stock"),
    [
        ({}, 21),
        ({"resupply": 1}, 6),
        ({"resupply": 2}, 11),
        ({"lead_time": 0.5}, 11),
        ({"resupply": 2, "lead_time": 1}, 12),
        ({"resupply": 2, "lead_time": 9}, 21),
    ],
)
def test_stock_covers_the_time_between_orders_and_the_lead_time(orders, stock):
    months = [steady(n, 0, 0, 0, 0).assign(month=f"2021-0{n}") for n in range(1, 7)]

    result = planned(pd.concat(months[::-1]), **orders)

    assert result.sites[["stock", "chance_enough"]].iloc[0].tolist() == [stock, 1]


def test_need_that_waits_for_a_delivery_is_not_met_on_time():
    months = [steady(10, 0, 0, 0, 0).assign(month=f"2021-0{n}") for n in range(1, 4)]

    result = planned(pd.concat(months), lead_time=1, total_stock=15, stock_unit="kits")

    assert result.scores["need_met"][0] == pytest.approx((10 + 5 + 5) / 30)
    assert "January to March 2021, hold 15 kits" in result.finding
    assert "Every month, reorder what was issued, and allow 1 month" in result.finding


def test_need_can_follow_people_exposed():
    draws = steady(9, 0, 0, 0, 1).assign(exposed=steady(100, 0, 0, 0, 700)["events"])

    result = planned(draws, weight="exposed")

    assert result.sites[["district", "stock"]].iloc[0].tolist() == ["e", 800]
    with pytest.raises(MarchlandError, match="draws of exposed are missing"):
        planned(draws.assign(exposed=draws["exposed"].replace(0, np.nan)), weight="exposed")


def across_borders(draws, sites, **choices):
    """Ash and Birch lie in Westia, Cedar in Midia and the others in Eastia."""
    import shapely

    boxes = [shapely.box(x - 0.5, -0.5, x + 0.5, 0.5) for x in DISTRICTS["longitude"]]
    countries = ["Westia", "Westia", "Midia", "Eastia", "Eastia"]
    districts = DISTRICTS.assign(country=countries, geometry=boxes)
    return plan(draws, sites, districts=districts, **choices)


def test_supplies_do_not_cross_a_closed_border():
    draws = steady(50, 40, 1, 1, 0)

    assert set(across_borders(draws, 2).sites["site"]) == {"Ash", "Birch"}
    result = across_borders(draws, 2, closed_borders="Midia/Westia")

    # Nor do they reach Eastia from Westia, whose only way there is through Midia.
    served = result.assignments.set_index("name")["site"]
    assert served["Ash"] == served["Birch"] != served["Cedar"] == served["NA"]
    assert result.scores["out_of_reach"].tolist() == pytest.approx([0, 2 / 92])
    assert result.gap == 0


def test_need_behind_closed_borders_is_named_and_counted_as_unmet():
    result = across_borders(steady(5, 0, 1, 0, 4), 2, closed_borders="all", current=["Ash", "c"])

    assert set(result.sites["country"]) == {"Westia", "Eastia"}
    assert "keep every depot from Midia, so the plan has no stock for 10%" in result.finding
    assert result.scores["need_met"].tolist() == pytest.approx([0.9, 0.9, 0.6])
    assert "None can reach it" in result.report().html()


def test_spare_room_behind_a_closed_border_serves_nobody():
    result = across_borders(steady(20, 10, 0, 0, 1), 3, closed_borders="all", capacity=10)

    assert result.sites.groupby("country")["stock"].sum().to_dict() == {"Eastia": 1, "Westia": 20}
    assert result.scores[["need_met", "out_of_reach"]].iloc[0].tolist() == [21 / 31, 0]


def test_a_road_goes_round_a_closed_border():
    links = [("Birch", "Cedar", 1), ("Birch", "e", 5), ("e", "Cedar", 2)]
    roads = pd.DataFrame(links, columns=["from", "to", "hours"])

    result = across_borders(
        steady(0, 0, 1, 0, 0), 1, travel=roads, candidates="Birch", closed_borders="Westia/Midia"
    )

    assert result.sites["mean_distance"][0] == 7


def test_the_lake_chad_plan_respects_the_forecast_s_closed_borders(command, shared):
    data = shared / "data"
    files = [data / "nigeria/districts.geojson", *sorted((data / "lake_chad").iterdir())]
    maps = [word for file in files for word in ("--districts", file)]
    quick = "--since", "2018-01", "--horizon", 3, "--draws", 40, "--no-backtest"
    command("forecast", data / "world/events.csv.gz", *maps, *quick, "--close-border", "all")
    home = open_results("forecast-results").districts.set_index("district")["country"]

    def crossing(**choices):
        served = plan("forecast-results", 5, **choices).assignments
        assert len(served) == len(home)
        return (served["district"].map(home) != served["site_district"].map(home)).sum()

    assert crossing() == 0 < crossing(closed_borders="none")

"""Travel times and closed borders."""

import pandas as pd
import pytest

from marchland.analysis.planning.plan import plan
from marchland.analysis.results.saved import open_results
from marchland.simulation.errors import MarchlandError


@pytest.fixture
def across_borders(districts):
    def make(draws, sites, **choices):
        """Ash and Birch lie in Westia, Cedar in Midia and the others in Eastia."""
        import shapely

        boxes = [shapely.box(x - 0.5, -0.5, x + 0.5, 0.5) for x in districts["longitude"]]
        countries = ["Westia", "Westia", "Midia", "Eastia", "Eastia"]
        shaped = districts.assign(country=countries, geometry=boxes)
        return plan(draws, sites, districts=shaped, **choices)

    return make


def test_travel_times_replace_straight_lines(planned, steady):
    links = [("Ash", "Cedar", 30), ("Ash", "e", 1), ("e", "Cedar", 2), ("Birch", "e", 0)]
    roads = pd.DataFrame(links, columns=["From", "To", "Hours"])

    result = planned(steady(1, 1, 1, 0, 0), travel=roads, candidates="Ash")

    # A listed pair keeps its own time; Birch is reached by way of Elm.
    assert result.unit == "hours"
    assert result.sites["mean_distance"][0] == pytest.approx((0 + 1 + 30) / 3)
    with pytest.raises(MarchlandError, match=r"no route .* such as 'NA'"):
        planned(steady(1, 1, 1, 1, 0), travel=roads)


def test_supplies_do_not_cross_a_closed_border(across_borders, steady):
    draws = steady(50, 40, 1, 1, 0)

    assert set(across_borders(draws, 2).sites["site"]) == {"Ash", "Birch"}
    result = across_borders(draws, 2, closed_borders="Midia/Westia")

    # Nor do they reach Eastia from Westia, whose only way there is through Midia.
    served = result.assignments.set_index("name")["site"]
    assert served["Ash"] == served["Birch"] != served["Cedar"] == served["NA"]
    assert result.scores["out_of_reach"].tolist() == pytest.approx([0, 2 / 92])
    assert result.gap == 0


def test_need_behind_closed_borders_is_named_and_counted_as_unmet(across_borders, steady):
    result = across_borders(steady(5, 0, 1, 0, 4), 2, closed_borders="all", current=["Ash", "c"])

    assert set(result.sites["country"]) == {"Westia", "Eastia"}
    assert "keep every depot from Midia, so the plan has no stock for 10%" in result.finding
    assert result.scores["need_met"].tolist() == pytest.approx([0.9, 0.9, 0.6])
    assert "None can reach it" in result.report().html()


def test_spare_room_behind_a_closed_border_serves_nobody(across_borders, steady):
    result = across_borders(steady(20, 10, 0, 0, 1), 3, closed_borders="all", capacity=10)

    assert result.sites.groupby("country")["stock"].sum().to_dict() == {"Eastia": 1, "Westia": 20}
    assert result.scores[["need_met", "out_of_reach"]].iloc[0].tolist() == [21 / 31, 0]


def test_a_road_goes_round_a_closed_border(across_borders, steady):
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


def test_need_that_kept_sites_have_no_route_to_is_named(planned, table):
    events = [[9] * 40, [9] * 40, [0] * 40, [0] * 40, [1] + [0] * 39]
    roads = pd.DataFrame([("Ash", "Birch", 1), ("d", "e", 1)], columns=["from", "to", "hours"])

    result = planned(table(events), 2, travel=roads, current=["Ash", "Birch"])

    assert result.advice == "current sites"
    assert "No route leads from these depots to <b>Elm" in result.finding

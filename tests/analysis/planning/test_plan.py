"""Where depots go, what they hold and how they are scored."""

import numpy as np
import pandas as pd
import pytest

from marchland.simulation.errors import MarchlandError

DEGREE_KM = 111.195


def test_one_depot_goes_to_the_median_and_not_to_the_worst_district(planned, steady):
    result = planned(steady(4, 0, 2, 0, 3), current=["Birch"], per_unit=10)

    assert result.sites[["district", "stock"]].to_numpy().tolist() == [["c", 90]]
    assert result.gap == 0
    distance = result.scores.set_index("option")["mean_distance"] / DEGREE_KM
    expected = {"plan": 14 / 9, "top districts": 16 / 9, "current sites": 15 / 9}
    assert distance.to_dict() == pytest.approx(expected, rel=1e-4)


def test_stock_comes_from_summed_draws_and_not_from_summed_bounds(planned, table):
    either = np.arange(80) // 2 % 2
    events = np.zeros((5, 80))
    events[0], events[1] = 10 * either, 10 * (1 - either)

    assert planned(table(events)).sites["stock"].tolist() == [10]


def test_the_draws_that_score_a_plan_do_not_choose_it(planned, table):
    events = np.zeros((5, 40))
    events[0, ::2], events[4, 1::2] = 1, 100

    result = planned(table(events))

    assert result.sites[["site", "stock", "chance_enough"]].iloc[0].tolist() == ["Ash", 1, 0]
    assert result.scores["mean_distance"][0] == pytest.approx(4 * DEGREE_KM, rel=1e-4)


def test_no_go_districts_are_served_but_host_nothing(planned, steady):
    draws = steady(9, 1, 0, 0, 0)

    assert planned(draws, no_go=["007"]).sites["district"].tolist() == ["7"]
    result = planned(draws, no_go_provinces="west")
    assert result.sites[["site", "stock"]].iloc[0].tolist() == ["Cedar", 10]


def test_a_site_given_by_coordinates_respects_its_no_go_district(planned, steady):
    sites = pd.DataFrame({"Site": ["Port", "Mill"], "Lat": 0.1, "Lon": [0.2, 2.9]})

    result = planned(steady(9, 0, 0, 0, 0), candidates=sites, no_go="Ash")

    assert result.sites[["site", "district"]].iloc[0].tolist() == ["Mill", "d"]


def test_a_full_depot_passes_need_to_the_next(planned, steady):
    result = planned(steady(10, 0, 0, 0, 2), 2, capacity=6, candidates=["Ash", "Birch", "e"])

    assert result.sites["stock"].tolist() == [6, 6]
    assert set(result.sites["site"]) == {"Ash", "Birch"}


def test_too_little_capacity_shows_as_unmet_need(planned, steady):
    sites = pd.DataFrame({"district": ["Ash", "Cedar"], "Capacity (kits)": [2, 5]})

    result = planned(steady(10, 0, 0, 0, 0), candidates=sites)

    assert result.sites[["site", "stock"]].iloc[0].tolist() == ["Cedar", 5]
    assert result.scores["need_met"][0] == 0.5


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
def test_bad_requests_are_explained(planned, steady, choices, message):
    with pytest.raises(MarchlandError, match=message):
        planned(steady(1, 1, 1, 1, 1), **choices)


def test_scores_by_hand(planned, table):
    events = np.zeros((5, 40))
    events[0, ::2], events[0, 1::2], events[1, 1::4] = 5, [2, 6] * 10, 2

    scores = planned(table(events)).scores.iloc[0]

    assert scores["mean_distance"] == pytest.approx(0.2 * DEGREE_KM, rel=1e-4)
    assert scores["distance_90"] == pytest.approx(DEGREE_KM, rel=1e-4)
    assert scores[["need_met", "no_shortage"]].tolist() == pytest.approx([0.9, 0.5])


def test_a_site_s_own_risk_is_shown_and_can_be_capped(planned, steady):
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
def test_stock_covers_the_time_between_orders_and_the_lead_time(planned, steady, orders, stock):
    months = [steady(n, 0, 0, 0, 0).assign(month=f"2021-0{n}") for n in range(1, 7)]

    result = planned(pd.concat(months[::-1]), **orders)

    assert result.sites[["stock", "chance_enough"]].iloc[0].tolist() == [stock, 1]


def test_need_that_waits_for_a_delivery_is_not_met_on_time(planned, steady):
    months = [steady(10, 0, 0, 0, 0).assign(month=f"2021-0{n}") for n in range(1, 4)]

    result = planned(pd.concat(months), lead_time=1, total_stock=15, stock_unit="kits")

    assert result.scores["need_met"][0] == pytest.approx((10 + 5 + 5) / 30)
    assert "January to March 2021, hold 15 kits" in result.finding
    assert "Every month, reorder what was issued, and allow 1 month" in result.finding

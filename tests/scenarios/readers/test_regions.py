"""Several countries on one map, and maps that the data cover in part. The events are invented."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

import marchland
from marchland.scenarios.data.extent import reported
from marchland.scenarios.data.history import read_placed
from marchland.simulation.errors import MarchlandError

SIDE = 12


@pytest.fixture(scope="module")
def region():
    """Three countries side by side, each of two districts that have the same names."""
    table = {
        "id": list("abcdef"),
        "name": ["North", "South"] * 3,
        "province": "Central",
        "country": np.repeat(["Niger", "Chad", "Sudan"], 2),
    }
    boxes = [shapely.box(x, y, x + 1, y + 1) for x in (10, 11, 12) for y in (6, 5)]
    return geopandas.GeoDataFrame(table, geometry=boxes, crs=4326)


def rows(country, longitude, end="2021-12-31", start="2019-01-01", **more):
    days = pd.date_range(start, end, freq="D")
    place = {"latitude": 6.5, "longitude": longitude}
    return pd.DataFrame({"date_start": days, "country": country, "best": 1, **place, **more})


def as_ucdp(*parts):
    table = pd.concat(parts, ignore_index=True)
    sides = {"side_a": "Government of Examplia", "side_b": "Invented Front"}
    return table.assign(id=table.index, type_of_violence=1, **sides)


@pytest.mark.parametrize(
    ("closed", "crossings"), [([], 4), ("chad", 0), ("Niger/TCD", 2), (["all"], 0), ("Sudan", 2)]
)
def test_a_closed_border_has_no_links(region, closed, crossings):
    districts = marchland.read_districts(region, closed_borders=closed)
    assert len(districts.world.edges()) == 3 + crossings


def test_a_border_must_be_on_the_map(region):
    with pytest.raises(MarchlandError, match="Did you mean 'Chad'"):
        marchland.read_districts(region, closed_borders="Chadd")
    with pytest.raises(MarchlandError, match="several countries"):
        marchland.read_districts(region[:2], closed_borders="all")


@pytest.mark.parametrize("apart", [False, True])
def test_a_country_whose_rows_stop_dead_is_missing_afterwards(region, apart):
    table = as_ucdp(rows("Niger", 10.5, "2021-06-30"), rows("Chad", 11.5), rows("Sudan", 12.5))
    files = [each for _, each in table.groupby(table["country"] == "Niger")] if apart else table
    history = marchland.read_history(files, region, until="2021-12")
    missing = np.isnan(history.panel.series["events"]).sum(axis=0)
    assert missing.tolist() == [6, 6, 0, 0, 0, 0]
    assert history.receipt.facts()["Months without coverage"] == "Niger: 2021-07 to 2021-12"


@pytest.mark.parametrize(
    ("column", "every", "end"), [("month", "MS", "2021-06-01"), ("week", "W-SAT", "2021-07-17")]
)
def test_a_country_whose_totals_stop_dead_is_missing_afterwards(region, column, every, end):
    periods = pd.date_range("2019-01-01", "2022-01-08", freq=every)
    cells = [("Niger", day) for day in periods[periods <= end]] + [("Chad", d) for d in periods]
    table = pd.DataFrame(cells, columns=["country", column]).assign(district="North", events=3)
    table = pd.concat([table, table[-3:].assign(district="South")], ignore_index=True)
    history = marchland.read_history(table, region)
    missing = np.isnan(history.panel.series["events"][-7:, :4]).sum(axis=0)
    assert missing.tolist() == [7 if column == "month" else 6] * 2 + [0, 0]


def test_totals_that_dwindle_end_in_peace(region):
    months = pd.date_range("2018-01-01", "2021-12-01", freq="MS")
    niger = pd.DataFrame({"month": months[:36], "country": "Niger", "events": [9] * 34 + [3, 1]})
    chad = pd.DataFrame({"month": months, "country": "Chad", "events": 5})
    table = pd.concat([niger, chad], ignore_index=True).assign(district="North")
    table = pd.concat([table, table[-3:].assign(district="South")], ignore_index=True)
    assert (marchland.read_history(table, region).panel.series["events"][36:, 0] == 0).all()


def test_a_short_war_may_end_at_once(region):
    table = as_ucdp(rows("Niger", 10.5, "2021-06-30", "2021-02-01"), rows("Chad", 11.5))
    assert np.isfinite(marchland.read_history(table, region).panel.series["events"]).all()


def test_an_event_goes_to_the_country_that_it_names_or_to_none(region):
    day = {"start": "2020-05-05", "end": "2020-05-05"}
    strays = [rows("Mexico", 11.5, **day), rows("Niger", 11.02, **day)]
    table = as_ucdp(rows("Niger", 10.5), rows("Chad", 11.5), *strays)
    history = marchland.read_history(table, region)
    assert history.panel.series["events"].sum(axis=0).tolist() == [1097, 0, 1096, 0, 0, 0]
    assert history.receipt.set_aside == {"in another country than the districts": 1}


def test_namesakes_are_told_apart_by_country_and_each_has_its_total(region):
    named = [("Niger", "North"), ("Chad", "South"), ("Chad", "Unknown"), ("Sudan", "Unknown")]
    table = pd.concat(
        [rows(c, 0, district=d).drop(columns=["latitude", "longitude"]) for c, d in named],
        ignore_index=True,
    )
    result = marchland.forecast(table, region, horizon=1, draws=100, backtest=False)
    assert result.totals("district")["events_before"].tolist() == [31, 0, 0, 31, 0, 0]
    countries = result.totals("country").set_index("name")
    assert countries["events_before"].to_dict() == {"Chad": 62, "Niger": 31, "Sudan": 31}
    assert countries["events_mean"].sum() == pytest.approx(result.totals("all")["events_mean"][0])
    assert len(result.totals("province")) == 3
    assert "Chad, Niger and Sudan" in result.finding


def test_a_country_that_no_file_covers_is_left_out(region):
    result = marchland.forecast(as_ucdp(rows("Chad", 11.5)), region, draws=20, backtest=False)
    assert result.world.ids == ("c", "d")
    assert "look unreported, not peaceful" in result.report().html()


@pytest.fixture(scope="module")
def checkered():
    x, y = np.indices((SIDE, SIDE)).reshape(2, -1)
    table = {"id": x * SIDE + y, "province": [f"Strip {column // 2}" for column in x]}
    return geopandas.GeoDataFrame(table, geometry=shapely.box(x, y, x + 1, y + 1), crs=4326)


@pytest.mark.parametrize(("reach", "left"), [(4, 4 * SIDE), (3, SIDE * SIDE)])
def test_a_war_that_stops_dead_at_a_provinces_edge_was_a_download(checkered, reach, left):
    random = np.random.default_rng(0)
    table = rows("Examplia", 0)
    table["longitude"], table["latitude"] = random.uniform(0, [reach, SIDE], (len(table), 2)).T
    events, districts = reported(*read_placed(table, checkered)[:2])
    assert len(districts.world) == left
    assert (
        events.frame["position"] == table["longitude"] // 1 * SIDE + table["latitude"] // 1
    ).all()


def test_north_east_nigeria_is_told_from_the_whole(shared):
    folder = shared / "data/nigeria"
    whole = marchland.read_districts(folder / "districts.geojson")
    for name, provinces in (("north_east_events", 3), ("events", 37)):
        _, districts = reported(*read_placed(folder / f"{name}.csv.gz", whole)[:2])
        assert len(set(districts.world.provinces)) == provinces


def test_a_scenario_simulates_only_what_is_reported(region, tmp_path):
    region.to_file(tmp_path / "region.geojson")
    as_ucdp(rows("Chad", 11.5)).to_csv(tmp_path / "events.csv", index=False)
    region[["id"]].assign(population=range(6)).to_csv(tmp_path / "people.csv", index=False)
    document = {
        "districts": {"file": "region.geojson"},
        "history": {"files": "events.csv"},
        "tables": {"people": {"file": "people.csv"}},
        "rules": {"violence": {"type": "event_process"}},
    }
    scenario = marchland.Scenario(document, tmp_path)
    assert (scenario.setup.world.ids, list(scenario.population)) == (("c", "d"), [2, 3])
    assert len(scenario.with_settings({"history.whole_map": True}).population) == 6


def test_sparse_totals_that_end_in_november_end_in_peace(region):
    months = pd.date_range("2018-01-01", "2021-12-01", freq="MS")
    niger = pd.DataFrame({"month": months[:35].delete([3, 20]), "country": "Niger", "events": 4})
    chad = pd.DataFrame({"month": months, "country": "Chad", "events": 5})
    table = pd.concat([niger, chad], ignore_index=True).assign(district="North")
    assert not marchland.read_events(table).coverage.ends


def test_a_sparse_download_of_one_province_leaves_the_others_unknown(checkered):
    table = rows("Examplia", 0)[::36].reset_index(drop=True)
    spots = np.random.default_rng(0).uniform(0, [2, SIDE], (len(table), 2))
    table["longitude"], table["latitude"] = spots.T
    history = marchland.read_history(table, checkered)
    assert np.isnan(history.panel.series["events"]).all(axis=0).sum() == SIDE * (SIDE - 2)
    assert "speak only of Strip 0" in history.receipt.facts()["Notes"]
    whole = marchland.read_history(table, checkered, whole_map=True)
    assert np.isfinite(whole.panel.series["events"]).all()

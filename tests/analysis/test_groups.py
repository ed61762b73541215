import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import marchland
from marchland.analysis.groups.groups import locate_groups
from marchland.analysis.groups.pairs import read_pairs
from marchland.scenarios.presets.fictional import country_folder
from marchland.simulation.calendar import DAY
from marchland.simulation.distance import haversine_km
from marchland.simulation.errors import MarchlandError

NAMES = ["<b>Bold</b>", "=1+1", *(f"Band {letter}" for letter in "CDEFGHIJKL")]
QUICK = {"bootstraps": 0, "sweeps": 200, "folds": 0, "workers": 1}


@pytest.fixture(scope="module")
def battles():
    """Twelve invented bands along a line, which mostly fight their neighbors."""
    rng = np.random.default_rng(0)
    first = rng.integers(12, size=260)
    second = first + rng.choice([-2, -1, -1, 1, 1, 2], 260)
    second = np.where((second < 0) | (second > 11), 2 * first - second, second)
    days = np.datetime64("2010-01-01") + np.r_[0, rng.integers(2190, size=258), 2190] * DAY
    return pd.DataFrame(
        {
            "date": days.astype(str),
            "type": "Battles",
            "actor1": np.array(NAMES)[first],
            "actor2": np.array(NAMES)[second],
            "latitude": rng.normal(9, 0.1, 260),
            "longitude": (first + second) / 2,
        }
    )


def test_the_command_writes_locations_and_prints_both_fits(command):
    folder = country_folder()
    districts = ("--districts", folder / "districts.geojson")
    result = command("groups", folder / "events.csv", *districts, "--bootstraps", 2, "--json")

    printed, table = json.loads(result.stdout), pd.read_csv("groups-results/locations.csv")
    assert {"alpha", "beta", "gamma", "eta", "mean_km"} <= printed["four_parameter"].keys()
    assert printed["four_parameter"]["mean_km"] <= printed["one_parameter"]["mean_km"]
    ahead = printed["year_ahead_km"]
    assert ahead["one_parameter"] < ahead["own_centroid"] < ahead["overall_centroid"]
    assert "Civilians" not in set(table["group"])
    assert table.query("latest")[["district", "uncertainty_km"]].notna().all(axis=None)
    assert json.loads(Path("groups-results/run.json").read_bytes())["settings"]["bootstraps"] == 2


def test_regression_on_own_events_finds_that_neighbors_fight(battles, tmp_path):
    effort = {"bootstraps": 2, "sweeps": 400, "folds": 3, "workers": 1}
    organized = pd.DataFrame({"NameData": NAMES, "Org": 1})
    organized.to_csv(tmp_path / "actors.csv", index=False)
    study = locate_groups(
        battles, regression=True, out=tmp_path, actor_list=tmp_path / "actors.csv", **effort
    )

    row = study.coefficient("log, one parameter", "log_distance_m")
    scores = study.regression.scores.set_index("form")["roc_area"]
    assert row["estimate"] < -2 * row["se"]
    assert scores["linear, one parameter"] > 0.9 > scores["plain probit"]
    assert "farther apart fight less often" in study.finding
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;Bold" in page
    assert "<b>Bold" not in page
    assert "'=1+1" in (tmp_path / "locations.csv").read_text(encoding="utf-8")
    again = locate_groups(battles, pairs=tmp_path / "pair_years.csv", **effort)
    assert_frame_equal(again.regression.coefficients, study.regression.coefficients, atol=1e-6)


def test_built_pair_years_match_a_hand_count(battles):
    extra = pd.DataFrame(
        [
            ("2012-03-01", "Violence against civilians", "Band C", "Civilians (X)", 9, 2),
            ("2012-04-01", "Protests", "Protesters (X)", "Band D", 9, 3),
            ("2013-05-01", "Battles", "Band C", "Band L", 9, 7),
        ],
        columns=battles.columns,
    )
    pairs = locate_groups(pd.concat([battles, extra]), regression=True, **QUICK).pairs
    pairs = pairs.set_index(["year", "sender", "receiver"])

    assert pairs.index.unique("year").tolist() == [2011, 2012, 2013, 2014, 2015]
    assert pairs.loc[(2013, "Band C", "Band L"), "conflict"] == 1
    assert pairs.loc[(2013, "Band L", "Band C"), "conflict"] == 0
    counted = ["sender_civilian_violence", "receiver_riots"]
    assert pairs.loc[(2013, "Band C", "Band D"), counted].tolist() == [1, 1]
    assert pairs.loc[(2012, "Band C", "Band D"), counted].tolist() == [0, 0]


def test_a_fight_with_no_exact_place_still_counts_for_its_pair(battles):
    unplaced = pd.DataFrame(
        [("2013-05-01", "Battles", "Band C", "Band L")], columns=battles.columns[:4]
    )
    pairs = locate_groups(pd.concat([battles, unplaced]), regression=True, **QUICK).pairs
    assert pairs.query("sender == 'Band C' and receiver == 'Band L'")["conflict"].tolist() == [
        0,
        0,
        1,
        0,
        0,
    ]


def test_covariates_that_say_nothing_are_left_out_with_a_note(battles):
    pairs = locate_groups(battles, regression=True, **QUICK).pairs
    pairs = pairs.assign(remarks="checked", time=pairs["year"], twice=2 * pairs["year"])
    regression = locate_groups(battles, pairs=pairs, **QUICK).regression

    assert {"remarks", "time", "twice"} & set(regression.coefficients["term"]) == {"time"}
    assert {"remarks", "twice"} <= {note.split()[0] for note in regression.notes}


def test_a_years_locations_ignore_that_year_and_later_ones(battles):
    changed = battles.copy()
    changed.loc[changed["date"] >= "2013", "latitude"] += 3
    before, after = (locate_groups(each, **QUICK).locations for each in (battles, changed))

    early = before["events_before"] <= "2013-01-01"
    assert_frame_equal(before[early], after[early])
    assert (after["latitude"][~early] > before["latitude"][~early]).all()


def test_row_order_does_not_matter_and_distances_join_the_latest_locations(battles):
    study, turned = (locate_groups(each, bootstraps=1) for each in (battles, battles[::-1]))
    now = study.locations.query("latest").set_index("group")[["latitude", "longitude"]]
    pair = study.distances.iloc[0]

    assert_frame_equal(study.locations, turned.locations)
    assert len(study.distances) == 12 * 11 / 2
    assert pair["distance_km"] == haversine_km(*now.loc[pair["group"]], *now.loc[pair["other"]])


def test_one_event_gives_a_location_and_says_that_nothing_was_fitted(battles, tmp_path):
    study = locate_groups(battles[:1], out=tmp_path)
    assert study.locations["latitude"].tolist() == pytest.approx([battles["latitude"][0]] * 2)
    assert "assumed" in study.finding


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        ({"actor1": "Civilians", "actor2": ""}, {}, "named actors"),
        ({}, {"track": "Bnad C"}, "'Bnad C'. A run without --track"),
        ({}, {"regression": True, "min_years": 9}, "lower --min-years"),
        ({"actor2": "Civilians"}, {"regression": True}, "10 pair-years with conflict"),
        ({}, {"folds": 1}, "2 or more"),
        ({}, {"sweeps": 10**9}, "sweeps"),
    ],
)
def test_bad_requests_say_what_to_change(battles, change, keys, message):
    with pytest.raises(MarchlandError, match=message):
        locate_groups(battles.assign(**change), **QUICK | keys)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2012,Nroth,South,0,1", r"row 4, column 'sender': 'Nroth' is no actor .* 'North'"),
        ("2012,North,North,0,1", "row 4.* paired with itself"),
        ("2011,North,South,0,1", "row 4.* repeats"),
        ("2012,North,South,0,1", "row 4.* no row as this pair's sender"),
        ("2012,North,South,2,1", "row 4.* must be 1, 0"),
        ("12,North,South,0,1", "row 4.* not a year"),
    ],
)
def test_a_bad_pair_table_names_its_row(tmp_path, row, message):
    path = tmp_path / "pairs.csv"
    rows = ["year,sender,receiver,conflict,x", "2011,North,South,1,2", "2011,South,North,,3", row]
    path.write_text("\n".join(rows), encoding="utf-8")
    with pytest.raises(MarchlandError, match=message):
        read_pairs(path, ["North", "South"], nameable=["North"])


def test_a_study_saved_later_opens_with_its_tables(battles, tmp_path):
    study = locate_groups(battles, **QUICK)
    study.save(tmp_path / "saved")
    saved = marchland.open_results(tmp_path / "saved")

    assert saved.finding == study.finding
    assert_frame_equal(saved.distances, study.distances)
    assert len(saved.record["inputs"]) == 1


def test_a_row_that_ends_in_a_later_year_informs_no_earlier_location():
    rows = pd.DataFrame(
        {
            "id": [1, 2, 3],
            "type_of_violence": 1,
            "date_start": ["2010-03-01", "2010-11-01", "2011-03-01"],
            "date_end": ["2010-03-01", "2011-02-01", "2011-03-01"],
            "side_a": "Government of Nowhere",
            "side_b": "Band C",
            "latitude": [9.0, 12.0, 10.0],
            "longitude": 7.0,
            "best": 1,
        }
    )
    locations = locate_groups(rows, **QUICK).locations
    assert locations.query("not latest")["latitude"].tolist() == pytest.approx([9, 9])


@pytest.mark.parametrize("key", ["track", "pairs"])
def test_an_error_offers_no_actor_that_may_be_a_community(battles, key):
    events = battles.replace({"Band C": "Velmari Herders", "Band D": "Government of Borduria"})
    pairs = pd.DataFrame({"year": [2012], "sender": "Velmari", "receiver": "Band E", "conflict": 1})
    with pytest.raises(MarchlandError, match="'Velmari'") as error:
        locate_groups(events, **{key: "Velmari" if key == "track" else pairs})
    assert "Herders" not in str(error.value)
    assert "Government of Borduria" in str(error.value)

import re

import pandas as pd
import pytest

from marchland.scenarios.data.history import event_log
from marchland.scenarios.readers.columns import wanted
from marchland.scenarios.readers.events import read_events
from marchland.simulation.errors import MarchlandError


def test_every_real_export_gives_its_published_reading(shared):
    table = (shared / "data" / "SOURCES.md").read_text(encoding="utf-8")
    readings = re.findall(r"^\| `(\S+)` \| (\d+) \| (\d+) \| (\S+) \| (\S+) \|", table, re.M)
    exports = shared / "data" / "exports"

    assert len(readings) == len(list(exports.iterdir())) - 1
    for name, *expected in readings:
        receipt = read_events(exports / name).receipt
        found = [receipt.rows_kept, receipt.deaths, receipt.first_date, receipt.last_date]
        assert list(map(str, found)) == expected, name
    totals = read_events(exports / "acled_hdx_monthly_aggregate.xlsx").receipt
    assert (totals.events, totals.deaths, totals.content) == (1424, 1605, "monthly totals")


@pytest.mark.parametrize("name", ["acled_2022_data_id.csv", "ucdp_ged191.csv"])
def test_a_real_export_saved_by_a_european_spreadsheet_reads_the_same(shared, tmp_path, name):
    clean, saved = shared / "data" / "exports" / name, tmp_path / "saved.csv"
    rows = pd.read_csv(clean).rename(columns=lambda column: column.upper().replace("_", " "))
    for column in {"EVENT DATE", "DATE START"} & {*rows}:
        rows[column] = pd.to_datetime(rows[column]).dt.strftime("%d.%m.%Y")
    text = rows.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    saved.write_bytes(f"My export\r\n\r\n{text}\r\n".encode("utf-16"))

    first, second = (read_events(path).frame.drop(columns="row") for path in (clean, saved))

    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize("order", [1, -1])
def test_a_revised_event_counts_once_at_its_later_revision(acled, order):
    old = acled({"event_id_cnty": "EXA7", "fatalities": 9, "timestamp": 1}, {}, name="a.csv")
    new = acled({"event_id_cnty": "EXA7", "fatalities": 4, "timestamp": 2}, name="b.csv")

    receipt = read_events([old, new][::order]).receipt

    assert (receipt.rows_read, receipt.rows_kept, receipt.deaths) == (3, 2, 5)
    assert receipt.as_dict()["set_aside_rows"] == {"duplicate or earlier revision": {"a.csv": [2]}}


def test_like_rows_without_ids_are_not_merged_and_long_ids_are_told_apart(acled):
    ids = ["", "", "NA", "NA", "A" + "0" * 20, "B" + "0" * 20, "15", "15.0"]

    assert read_events(acled(*({"event_id_cnty": each} for each in ids))).receipt.rows_kept == 7


@pytest.mark.parametrize("order", [1, -1])
def test_ucdps_later_release_wins_and_the_yearly_one_replaces_candidates(ucdp, order):
    yearly = ucdp({"date_start": "2020-01-02"}, {"date_start": "2020-12-20"}, name="ged211.csv")
    december = ucdp({"date_start": "2020-12-28", "best": 100}, name="GEDEvent_v20_0_12.csv")
    ninth = ucdp({"id": 5, "date_start": "2021-09-09", "best": 7}, name="GEDEvent_v21_0_9.csv")
    tenth = ucdp({"id": 5, "date_start": "2021-09-08", "best": 3}, name="GEDEvent_v21_0_10.csv")

    receipt = read_events([yearly, december, ninth, tenth][::order]).receipt

    assert receipt.deaths == 1 + 1 + 3
    assert receipt.set_aside["replaced by UCDP's yearly release"] == 1


def test_a_ucdp_file_without_its_header_is_read(write):
    row = dict.fromkeys(wanted({}).headerless, "1") | {"year": "2024", "best": "6"}
    row["date_start"] = "2024-01-05"

    receipt = read_events(write(",".join(row.values()) + "\n")).receipt

    assert (receipt.provider, receipt.deaths, receipt.first_date) == ("ucdp", 6, "2024-01-05")


def test_a_monadic_export_counts_each_event_once_with_both_actors(write):
    text = "event_id_cnty,event_date,actor1,fatalities\nE1,2020-01-15,Reds,4\nE1,2020-01-15,Blues,4"

    log = event_log(read_events(write(text)))

    assert log.deaths.tolist() == [4]
    assert sorted(log.actors) == ["Blues", "Reds"]


def test_bad_rows_are_set_aside_by_reason_and_unknown_deaths_stay_unknown(acled):
    rows = [{}, {"event_date": "soon"}, {"fatalities": "many"}, {"fatalities": -1}]

    events = read_events(acled(*rows, {"fatalities": ""}))

    assert events.receipt.set_aside == {"unreadable date": 1}
    assert events.frame["deaths"].isna().tolist() == [False, True, True, True]
    assert "3 rows without a number of deaths (4 to 6)" in events.receipt.facts()["Notes"]
    assert "with a comma" not in str(events.receipt.facts()) + str(events.receipt.as_dict())


@pytest.mark.parametrize(
    ("kind", "subtype", "violent"),
    [
        ("Battles", "Armed clash", True),
        ("RIOTS", "mob violence", True),
        ("Riots", "Violent demonstration", False),
        ("Protests", "Excessive force against protestors", True),
        ("Protests", "Peaceful protest", False),
        ("Strategic Developments", "Arrests", False),
        ("Battle-No change of territory", "", True),
        ("Remote violence", "", True),
        ("Riots/Protests", "", False),
        ("Headquarters or base established", "", False),
    ],
)
def test_political_violence_follows_acleds_classes_in_every_era(acled, kind, subtype, violent):
    path = acled({}, {"event_type": kind, "sub_event_type": subtype})

    assert read_events(path).receipt.rows_kept == 2
    assert read_events(path, types="political violence").receipt.rows_kept == 1 + violent


def test_filters_by_country_date_and_type(ucdp):
    path = ucdp(
        {"country": "Niger (old name)"},
        {"country": "Nigeria"},
        {"country": "NIGER (old name)", "date_start": "2020-02-29", "type_of_violence": 3},
        {"country": "Niger (old name)", "date_start": "2020-03-01"},
    )

    def rows(**keys):
        return read_events(path, **keys).frame["row"].tolist()

    assert rows(countries="niger") == [2, 4, 5]
    assert rows(since="2020-02", until="2020-02") == rows(types="one-sided violence") == [4]
    with pytest.raises(MarchlandError, match="Did you mean 'Nigeria'"):
        rows(countries="Nigeriia")
    with pytest.raises(MarchlandError, match=r"No events are left.*ged\.csv, rows 2 to 5.*Widen"):
        rows(since="2021-01")


def test_an_army_is_one_actor_across_regimes_and_kinds_are_told(acled):
    path = acled(
        {"actor1": "Military Forces of Examplia (1990-2011)", "inter1": "State forces"},
        {"actor1": "Military Forces of Farland (2000-)", "inter1": 8, "actor2": "NA"},
        {"actor1": "Unidentified Armed Group (Examplia)", "inter1": 3},
        {"actor2": "Civilians (Examplia)", "inter2": 7},
        {"actor1": "INVENTED FRONT", "event_date": "2020-02-01"},
    )

    log = event_log(read_events(path))

    assert dict(zip(log.actors, log.actor_kinds, strict=True)) == {
        "Military Forces of Examplia": "government",
        "Military Forces of Farland": "government",
        "Unidentified Armed Group (Examplia)": "catch_all",
        "Civilians (Examplia)": "catch_all",
        "Invented Front": "group",
    }
    assert (log.sides == -1).sum() == 1


def test_a_numbered_actor_keeps_its_earliest_name(ucdp):
    renamed = {"side_b": "New Front", "side_b_new_id": 9, "date_start": "2020-05-01"}

    log = event_log(read_events(ucdp(renamed, {"side_b_new_id": 9})))

    assert log.actors == ("Government of Examplia", "Invented Front")


def test_any_table_is_read_once_its_columns_are_named(write):
    path = write("When,Toll,district\n05/03/2024,2,west\n")
    columns = {"date": "when", "deaths": "Toll"}

    with pytest.raises(MarchlandError, match=r"--column date=NAME.*When, Toll"):
        read_events(path)
    receipt = read_events(path, columns=columns, date_order="month-first").receipt
    assert (receipt.first_date, receipt.deaths) == ("2024-05-03", 2)


def test_an_id_column_that_is_not_of_events_is_refused_rather_than_merged(write):
    path = write([{"id": 1, "date": f"2020-01-{day:02}"} for day in range(1, 9)])

    with pytest.raises(MarchlandError, match="does not identify events"):
        read_events(path)
    assert read_events(path, columns={"id": ""}).receipt.rows_kept == 8


def test_sources_that_count_differently_are_not_added(acled, ucdp):
    with pytest.raises(MarchlandError, match="cannot be added"):
        read_events([acled({}), ucdp({})])


def test_impossible_latitudes_are_called_swapped(acled):
    with pytest.raises(MarchlandError, match="look swapped"):
        read_events(acled({"latitude": 98.7, "longitude": 23.6}))

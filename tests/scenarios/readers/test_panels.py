import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from marchland.scenarios.data.history import country_panel, read_history
from marchland.scenarios.geography.districts import DistrictSettings
from marchland.scenarios.readers.events import read_events
from marchland.simulation.errors import MarchlandError

NAN = np.nan


def daily(first, last, column="event_date", **more):
    return [{column: f"{day:%Y-%m-%d}", **more} for day in pd.date_range(first, last)]


def weekly(first, weeks, province="Lowland", events=7, **more):
    common = {"COUNTRY": "Examplia", "ADMIN1": province, "EVENT_TYPE": "Battles", "ID": 1}
    common |= {"SUB_EVENT_TYPE": "Armed clash", "EVENTS": events, "FATALITIES": 2 * events}
    days = pd.date_range(first, periods=weeks, freq="7D")
    return [{"WEEK": f"{day:%Y-%m-%d}", **common, **more} for day in days]


def test_a_gap_between_files_is_missing_and_a_quiet_month_inside_one_is_zero(ucdp, squares):
    def on(*days):
        return [{"date_start": day} for day in days]

    yearly = ucdp(*on("2019-10-05", "2019-12-20"))
    january = ucdp(*on("2020-01-09"), name="january.csv")
    # A monthly file also brings a late report of February.
    march = ucdp(*on("2020-02-11", *["2020-03-04"] * 4, "2020-03-31"), name="march.csv")

    history = read_history([march, yearly, january], squares)

    assert history.panel.calendar.origin == "2019-10"
    assert_array_equal(history.panel.series["events"][:, 0], [1, 0, 1, 1, NAN, 5])
    assert history.receipt.facts()["Months without coverage"] == "2020-02"


def test_partly_covered_months_are_left_out_with_a_note(acled, squares):
    history = read_history(acled(*daily("2020-01-20", "2020-04-10")), squares)

    assert history.panel.series["events"][:, 0].tolist() == [29, 31]
    assert len(history.panel.log) == history.receipt.rows_kept == 60
    assert history.receipt.set_aside == {"in a month that is only partly covered": 22}
    assert "leaving 2020-02 to 2020-03" in history.receipt.notes[-1]


def test_a_file_that_stops_mid_month_leaves_that_month_missing(acled, squares):
    first = acled(*daily("2020-01-01", "2020-02-12"), name="a.csv")
    second = acled(*daily("2020-03-01", "2020-03-31"), name="b.csv")

    events = read_history([first, second], squares).panel.series["events"]

    assert_array_equal(events[:, 0], [31, NAN, 31])


def test_until_declares_coverage_but_not_past_the_longest_silence(acled, squares):
    path = acled({"event_date": "2020-01-01"}, {"event_date": "2020-03-10"})

    assert len(read_history(path, squares).panel) == 2
    declared = read_history(path, squares, until="2020-04").panel
    assert declared.series["events"][:, 0].tolist() == [1, 0, 1, 0]
    with pytest.raises(MarchlandError, match="longest silence is 68 days"):
        read_history(path, squares, until="2020-05")


def test_a_silence_long_ago_does_not_make_missing_months_peace(acled, squares):
    months = [f"{year}-{month:02}-28" for year in range(2009, 2021) for month in range(1, 13)]
    path = acled(*({"event_date": day} for day in ["2008-01-28", *months]))
    with pytest.raises(MarchlandError, match="longest silence is 30 days"):
        read_history(path, squares, until="2021-03")


def test_scenarios_count_political_violence_and_say_so(acled, squares):
    protest = {"event_type": "Protests", "sub_event_type": "Peaceful protest"}

    history = read_history(acled({"event_date": "2020-01-31"}, protest), squares)

    assert history.receipt.facts()["Selection"].startswith("political violence")
    assert history.receipt.set_aside["another type of event"] == 1


def test_unknown_deaths_are_not_zero(acled, squares):
    rows = [{"event_date": "2020-01-31"}, {"longitude": 31.5, "fatalities": ""}]

    assert_array_equal(read_history(acled(*rows), squares).panel.series["deaths"], [[1, NAN, 0]])


ROWS = st.lists(
    st.tuples(
        st.integers(0, 58), st.sampled_from("abc"), st.sampled_from("PQRS"), st.integers(0, 3)
    ),
    max_size=12,
)


@given(ROWS, ROWS, st.randoms())
def test_neither_row_order_nor_later_rows_change_a_history(early, late, random):
    districts = DistrictSettings(ids=list("abc")).load()

    def history(rows):
        frame = pd.DataFrame(rows, columns=["date", "district", "actor1", "deaths"])
        frame["date"] = np.datetime64("2020-01-01") + frame["date"].to_numpy().astype("m8[D]")
        return read_history(frame, districts, until="2020-02").panel

    early = [*early, (0, "a", "P", 1), (59, "b", "Q", 2)]
    everything = early + [(day + 60, place, actor.lower(), n) for day, place, actor, n in late]
    random.shuffle(everything)
    first, second = history(early), history(everything)

    np.testing.assert_equal(dict(first.series), dict(second.series))
    np.testing.assert_equal(vars(first.log), vars(second.log))
    assert first.series["events"].sum() == len(early)


def test_weekly_province_totals_become_whole_monthly_counts(write, squares):
    rows = weekly("2019-12-28", 14) + weekly("2019-12-28", 14, "Highland", events=1)

    history = read_history(write(rows), squares)

    assert history.districts.world.ids == ("Highland", "Lowland")
    assert (history.panel.calendar.origin, history.panel.log) == ("2020-01", None)
    # Seven events a week are one a day; one a week gives whole numbers near a seventh of that.
    events, deaths = (history.panel.series[name].T for name in ("events", "deaths"))
    assert (events[1].tolist(), deaths[1].tolist()) == ([31, 29, 31], [62, 58, 62])
    assert set(events[0]) <= {4, 5}
    assert "armed groups' movement" in history.receipt.facts()["Notes"]


def test_weekly_totals_by_country_start_when_each_country_does(write):
    rows = weekly("2020-01-25", 4) + weekly("2020-02-01", 1, COUNTRY="Farland", events=2)

    countries, panel = country_panel(read_events(write(rows)))

    assert (countries, panel.calendar.origin) == (["Examplia", "Farland"], "2020-01-25")
    assert_array_equal(panel.series["events:Armed clash"].T, [[7, 7, 7, 7], [NAN, 2, 0, 0]])


def test_a_later_download_of_totals_replaces_the_earlier(write):
    old, new = write(weekly("2020-01-04", 2), "a.csv"), write(weekly("2020-01-04", 3, events=1))

    assert read_events([new, old]).receipt.events == 3


def test_a_province_of_unknown_name_is_found_by_its_center_or_is_missing(write, squares):
    center = {"CENTROID_LATITUDE": 1.5, "CENTROID_LONGITUDE": 32.5}
    known = weekly("2020-02-01", 5)

    centered = read_history(write(known + weekly("2020-02-01", 5, "Alto", **center)), squares)
    lost = read_history(write(known + weekly("2020-02-01", 5, "Alto")), squares)

    assert_array_equal(centered.panel.series["events"], [[29, 29]])
    assert_array_equal(lost.panel.series["events"], [[NAN, 29]])


def test_other_countries_in_a_regional_file_leave_a_quiet_province_at_zero(write, squares):
    abroad = [weekly("2020-02-01", 5, name, COUNTRY="Farland") for name in ("Highland", "A", "B")]

    history = read_history(write(sum(abroad, weekly("2020-02-01", 5))), squares)

    assert history.panel.series["events"].tolist() == [[0, 29]]
    assert history.receipt.set_aside["in another country than the districts"] == 15


def test_a_monthly_workbook_joins_by_code_and_drops_its_unfinished_month(tmp_path, squares):
    rows = [
        {"Country": "Examplia", "Admin2": "Other", "Admin2 Pcode": code, "Month": month}
        | {"Year": "2020", "Events": events, "Fatalities": 0}
        for events, month in enumerate(["January", "February", "March"])
        for code in ("west", "east")
    ]
    with pd.ExcelWriter(tmp_path / "hdx.xlsx") as book:
        pd.DataFrame({"Licensing": ["Invented terms"]}).to_excel(book, sheet_name="TOU")
        pd.DataFrame(rows[::-1]).to_excel(book, sheet_name="HRP_1", index=False)

    panel = read_history(tmp_path / "hdx.xlsx", squares).panel

    assert_array_equal(panel.series["events"], [[0, NAN, 0], [1, NAN, 1]])
    with pytest.raises(MarchlandError, match="cannot be counted by week"):
        read_history(tmp_path / "hdx.xlsx", squares, step="week")


def test_overlapping_classes_of_totals_are_not_added(write):
    month = {"admin2_code": "west", "reference_period_start": "2020-01-01", "fatalities": 0}
    kinds = [("political_violence", 5, ""), ("civilian_targeting", 2, ""), ("demonstration", 1, "")]
    kinds.append(("political_violence", 99, "bad code"))
    path = write([{**month, "event_type": k, "events": n, "error": e} for k, n, e in kinds])

    assert read_events(path).receipt.events == 6
    assert read_events(path, types="political violence").receipt.events == 5
    assert read_events(path, types="civilian targeting").receipt.events == 2


def monthly(*counts, key="district", place="west"):
    return [{key: place, "month": f"2020-{n:02}", "events": c} for n, c in enumerate(counts, 1)]


def test_a_blank_or_unreadable_total_is_missing_and_not_zero(write, squares):
    rows = monthly(1, "", "many", 4, "") + monthly(1, 1, 1, 1, place="east")

    history = read_history(write(rows), squares)

    assert_array_equal(history.panel.series["events"].T[::2], [[1, NAN, NAN, 4], [1, 1, 1, 1]])
    assert history.receipt.set_aside["blank or unreadable count"] == 2
    assert (history.receipt.rows_read, history.receipt.rows_kept) == (9, 6)


def test_a_blank_week_leaves_only_its_own_months_missing(write, squares):
    rows = weekly("2019-12-28", 19)
    rows[4]["EVENTS"] = ""  # 25 to 31 January.

    events = read_history(write(rows), squares).panel.series["events"]

    assert_array_equal(events[:, 1], [NAN, 29, 31, 30])


def test_overlapping_files_of_your_own_totals_count_once(write, squares):
    files = [write(monthly(1, 5, 3), "new.csv"), write(monthly(1, 2), "old.csv")]
    files.append(write(monthly(7, 7, 7, place="east"), "east.csv"))

    events = read_history(files, squares).panel.series["events"]

    assert events.T[::2].tolist() == [[1, 5, 3], [7, 7, 7]]


@pytest.mark.parametrize("key", ["ZONE", "id"])
def test_totals_may_be_keyed_by_the_boundary_file_s_own_id_column(write, geojson, key):
    zones = geojson(({key: 11}, (30, 1, 31, 2)), ({key: 12}, (31, 1, 32, 2)))

    history = read_history(write(monthly(3, 4, key=key, place=12)), zones, id=key)

    assert history.panel.series["events"].tolist() == [[0, 3], [0, 4]]


def test_one_mistyped_year_does_not_make_years_of_peace(acled, squares):
    path = acled(*daily("2020-01-01", "2020-03-31"), {"event_date": "2021-03-02"})

    history = read_history(path, squares)

    assert history.panel.series["events"][:, 0].tolist() == [31, 29, 31]
    assert "look mistyped" in history.receipt.facts()["Notes"]


@pytest.mark.parametrize("dates", [("2019", "2020"), ("2020-01", "2020-04", "2020-07", "2020-10")])
def test_yearly_and_quarterly_totals_are_refused(write, dates):
    with pytest.raises(MarchlandError, match="months apart"):
        read_events(write([{"district": "west", "date": date, "events": 5} for date in dates]))


@pytest.mark.parametrize(
    ("column", "dates"),
    [
        ("date", ("2020-01-31", "2020-02-29")),
        ("month", ("01/01/2020", "01/02/2020")),
        ("month", ("1/1/2020", "2/1/2020")),
    ],
)
def test_months_may_be_saved_as_their_first_or_last_days(write, column, dates):
    events = read_events(write([{"district": "west", column: date, "events": 5} for date in dates]))

    assert (events.resolution, events.receipt.last_date) == ("month", "2020-02-01")


def test_a_year_selects_all_its_days_and_a_peaceful_protest_is_no_violence(write):
    days = ["2019-12-31", "2020-01-01", "2020-12-31", "2021-01-01"]
    rows = [{"date": day, "type": kind} for day in days for kind in ("Raid", "Peaceful protest")]

    events = read_events(write(rows), since=2020, until="2020", types="political violence")

    assert events.frame["row"].tolist() == [4, 6]

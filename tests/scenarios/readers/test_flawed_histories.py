"""Small flaws in a file change nothing, and every event counts somewhere. The data are invented."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from marchland.analysis.results.districts import history_table
from marchland.scenarios.data.history import country_panel, read_history
from marchland.scenarios.geography.districts import DistrictSettings, read_districts
from marchland.scenarios.readers.events import read_events
from marchland.simulation.errors import MarchlandError

FAULTS = Path(__file__).parents[2] / "faults"
NAMES = ["Alder", "Birch", "Cedar", "Damson", "Elm", "Fir"]
LISTED = DistrictSettings(ids=NAMES).load()
YEAR = [{"date_start": "2020-01-01"}, {"date_start": "2020-12-31"}]


@pytest.fixture(scope="module")
def six():
    return read_districts(FAULTS / "districts.geojson")


def events_of(files, districts, **keys):
    return read_history(files, districts, **keys).panel.series["events"]


@pytest.mark.parametrize("fault", ["absent-month", "unknown-row"])
def test_a_flawed_table_gives_the_right_ones_counts(six, fault):
    flawed, right = (events_of(FAULTS / fault / name, six) for name in ("counts.csv", "right.csv"))

    assert_array_equal(flawed, right)


def test_absent_months_are_on_the_receipt(six):
    path = FAULTS / "absent-month/counts.csv"

    for receipt in (read_events(path).receipt, read_history(path, six).receipt):
        assert receipt.facts()["Months without coverage"] == "2023-10 to 2023-11"


def test_a_mistyped_year_moves_no_edge_and_is_named(six):
    history = read_history(FAULTS / "mistyped-year/events.csv", six)

    assert (history.panel.future.origin, history.panel.total("events").sum()) == ("2023-12", 182)
    assert "row 36 lie apart" in history.receipt.facts()["Notes"]
    with pytest.raises(MarchlandError, match=r"unobserved.*row 36"):
        read_history(FAULTS / "mistyped-year/events.csv", six, until="2024-03")


def test_a_publishers_lone_late_event_is_believed_only_after_a_war_has_faded(ucdp, squares):
    def last_month(every):
        days = [
            *pd.date_range(end="2020-12-31", periods=20, freq=every),
            pd.Timestamp("2023-05-31"),
        ]
        path = ucdp(*({"date_start": f"{day:%Y-%m-%d}"} for day in days))
        return read_history(path, squares).panel.future.origin

    assert (last_month("5D"), last_month("60D")) == ("2020-12", "2023-05")


def test_a_release_keeps_the_first_and_last_events_of_a_war_that_ended(ucdp, squares):
    war = pd.date_range(end="2006-12-31", periods=146, freq="5D").strftime("%Y-%m-%d")
    days = ["1999-03-04", *war, "2015-06-07", "2016-01-31"]

    def counted(year):
        return events_of(ucdp(*({"date_start": d, "year": year(d)} for d in days)), squares).sum()

    assert counted(lambda day: day[:4]) == len(days)
    assert counted(lambda day: {"1999": 2000, "2016": 2015}.get(day[:4], day[:4])) == len(war)


def test_a_mistyped_year_is_noticed_among_few_and_uneven_events():
    days = pd.Timestamp("2023-12-31") - pd.to_timedelta(np.cumsum([0, *[2, 1, 25, 3, 4] * 8]), "D")
    rows = pd.DataFrame({"date": [*days, pd.Timestamp("2024-03-01")], "district": "Alder"})

    assert read_history(rows, LISTED).panel.future.origin == "2023-12"


@pytest.mark.parametrize(
    ("least", "wrong"), [(5, ["2024-01"]), (2, ["2024-02"]), (2, ["2002-03", "2024-08"])]
)
def test_a_mistyped_year_moves_no_edge_of_a_table_without_zeros(least, wrong):
    names = [f"District {n}" for n in range(12)]
    months = pd.period_range("2022-01", "2023-12", freq="M").astype(str)
    cells = [(month, name) for n, month in enumerate(months) for name in names[: least + n % 7]]
    cells += [(month, names[0]) for month in wrong]
    rows = pd.DataFrame(cells, columns=["month", "district"]).assign(events=2)

    panel = read_history(rows, DistrictSettings(ids=names).load()).panel

    assert (panel.calendar.origin, panel.future.origin) == ("2022-01", "2023-12")


def test_a_copy_that_a_spreadsheet_saved_counts_once():
    rows = pd.DataFrame({"date": pd.date_range("2023-01-01", periods=40), "longitude": 10.25})
    first = rows.assign(latitude=5.123456789012, district_code="0101")

    assert len(read_events([first, rows.assign(latitude=5.1234568, district_code=101)]).frame) == 40


def test_an_event_with_unknown_deaths_still_counts(six):
    assert events_of(FAULTS / "deaths-unknown/events.csv", six).sum() == 183


def test_a_file_given_twice_or_with_its_copy_counts_once(six, tmp_path):
    path = FAULTS / "same-file-twice/events.csv"

    assert events_of([path, path, shutil.copy(path, tmp_path / "copy.csv")], six).sum() == 183


def test_a_week_that_straddles_the_origin_leaks_nothing(six):
    weeks = pd.read_csv(FAULTS / "week-straddles-origin/weeks.csv")
    later = weeks.tail(1).assign(week="2024-01-06"), weeks.tail(1).assign(week="2024-01-13")
    later += weeks.tail(1).assign(week="2024-01-20"), weeks.tail(1).assign(week="2024-01-27")
    longer = read_history(pd.concat([weeks, *later], ignore_index=True), six).panel

    cut = events_of(weeks, six, until="2023-12")

    assert cut[-1, 0] == 31
    assert longer.series["events"][-2, 0] == 229
    assert_array_equal(longer.before(len(cut)).before(len(cut)).series["events"], cut)


def test_a_mistyped_year_leaves_weekly_totals_weekly(six):
    weeks = pd.read_csv(FAULTS / "week-straddles-origin/weeks.csv")
    weeks.loc[9, "week"] = "2024-03-11"

    history = read_history(weeks, six)

    assert_array_equal(history.panel.series["events"][:4, 0], [28, np.nan, 30, 31])
    assert history.receipt.set_aside["not the first day of a week"] == 1


def test_yearly_files_of_monthly_totals_have_no_gaps():
    receipt = read_events(sorted(FAULTS.glob("hapi-yearly-files/*.csv"))).receipt

    assert (len(receipt.missing_months), str(receipt.months[-1])) == (0, "2024-01")


@pytest.mark.parametrize("order", [1, -1])
def test_a_later_export_withdraws_what_it_lacks(order):
    files = [FAULTS / "acled-deleted" / name for name in ("old.csv", "new.csv")]

    receipt = read_events(files[::order]).receipt

    assert (receipt.deaths, receipt.set_aside["withdrawn by a later export"]) == (6, 1)


@pytest.mark.parametrize("kept", [{"admin1": "A"}, {"event_type": "Battles"}, {"fatalities": 1}])
def test_a_later_export_that_was_filtered_withdraws_nothing(acled, kept):
    other = {"admin1": "B", "event_type": "Riots", "fatalities": 0}
    rows = [
        {"event_id_cnty": n, "event_date": f"2020-01-{n + 1:02}", "admin1": "A"}
        | ({key: other[key] for key in kept} if n % 3 == 1 else {})
        for n in range(30)
    ]
    newer = [row | {"timestamp": 1700000000} for n, row in enumerate(rows) if n % 3 != 1]

    assert read_events([acled(*rows), acled(*newer, name="new.csv")]).receipt.events == 30


def test_coverage_goes_by_country(acled, squares):
    def days(last, **more):
        return [{"event_date": f"{d:%Y-%m-%d}", **more} for d in pd.date_range("2020-01-01", last)]

    short = acled(*days("2020-01-31"), *days("2020-01-31"), name="short.csv")
    long = acled(*days("2020-02-29", country="Farland", longitude=31.5), name="long.csv")

    history = read_history([short, long], squares)

    assert_array_equal(history.panel.series["events"], [[62, 31, 0], [np.nan, 29, 0]])
    assert history.receipt.facts()["Months without coverage"] == "Examplia: 2020-02"


def test_a_vague_row_counts_in_the_finest_place_that_it_names(ucdp, squares):
    rows = [
        {"where_prec": 5, "adm_2": "Eastfield lga"},
        {"where_prec": 5, "adm_2": "Spelled otherwise", "longitude": 31.5},
        {"where_prec": 4, "adm_1": "Highland state", "where_coordinates": "Highland state"},
        {"where_prec": 4},
        {"where_prec": 6},
        {"where_prec": 4, "adm_1": "Off the map", "longitude": 35},
    ]

    history = read_history(ucdp(*YEAR, *rows), squares)

    panel = history.panel
    assert panel.series["events"].sum(axis=0).tolist() == [2, 1, 1]
    assert panel.unplaced.areas == ("", "Highland", "Lowland")
    assert panel.unplaced.series["events"].sum(axis=0).tolist() == [1, 1, 1]
    assert (len(panel.log), sum(history.receipt.set_aside.values())) == (4, 1)
    assert history.receipt.unplaced_sentence.startswith("No district is known for 43% of the")


def test_a_place_that_other_rows_locate_gives_its_district(write, squares):
    known = {"date": "2020-01-31", "location": "Ford", "latitude": 1.5, "longitude": 32.5}

    assert events_of(write([known, {"date": "2020-01-09", "location": "Ford"}]), squares)[0, 2] == 2


def test_a_map_of_part_of_a_country_takes_no_events_of_the_rest(ucdp, squares):
    beyond = {"adm_1": "Lowland", "longitude": 29}
    vague = [{"where_prec": 6}, {"where_prec": 4, "adm_1": "Lowland"}]
    within = [row | {"adm_1": "Lowland"} for row in YEAR]

    assert read_history(ucdp(*within, beyond, beyond, *vague), squares).panel.unplaced is None


def test_a_row_of_many_months_keeps_its_sum_and_leaks_into_no_origin(ucdp, squares):
    long = {"date_start": "2020-03-01", "date_end": "2020-05-31", "best": 92, "longitude": 32.5}
    quiet = [{"date_start": f"2020-{month:02}-28"} for month in range(1, 12)]
    path = ucdp(*YEAR, *quiet, long, long | {"where_prec": 6})

    panel = read_history(path, squares).panel

    assert panel.series["deaths"][2:5, 2].tolist() == [31, 30, 31]
    assert (panel.total("events").sum(), panel.total("deaths").sum()) == (15, 197)
    for origin, deaths in ((4, 5), (5, 190)):
        past, read = (
            panel.before(origin),
            read_history(path, squares, until=f"2020-0{origin}").panel,
        )
        assert past.total("deaths").sum() == read.total("deaths").sum() == deaths
        assert_array_equal(past.series["events"], read.series["events"])
        assert_array_equal(past.log.deaths, read.log.deaths)


def test_events_dated_to_a_month_pile_up_in_no_week(ucdp, acled):
    ucdps = ucdp(*YEAR, *[{"date_start": "2020-02-01", "date_prec": 4}] * 29)
    edges = [{"event_date": row["date_start"]} for row in YEAR]
    acleds = acled(*edges, *[{"event_date": "2020-02-15", "time_precision": 3}] * 29)

    for path in (ucdps, acleds):
        weeks = country_panel(read_events(path))[1].series["events"][:, 0]
        assert weeks[weeks > 0].tolist() == [7, 7, 7, 7, 1]


def clean_events(random):
    days = pd.date_range("2022-01-01", "2023-12-31")
    days = days[[0, *np.sort(random.integers(len(days), size=500)), -1]]
    columns = {
        "district": random.choice(NAMES[:4], len(days)),
        "deaths": random.poisson(2, len(days)),
    }
    return pd.DataFrame({"date": days.strftime("%Y-%m-%d"), **columns})


def clean_totals(random):
    months = pd.period_range("2022-01", "2023-12", freq="M").astype(str)
    rows = pd.MultiIndex.from_product([months, NAMES[:4]], names=["date", "district"]).to_frame(
        False
    )
    return rows.assign(events=random.poisson(6, len(rows)), deaths=random.poisson(9, len(rows)))


def spoiled(flaw, rows, random):
    """The same rows as files with a flaw."""
    one, cut = rows.sample(1, random_state=random), int(random.integers(10, len(rows) - 10))
    year, rest = int(one["date"].iloc[0][:4]), one["date"].iloc[0][4:]
    match flaw:
        case "file twice":
            return [rows, rows.sample(frac=1, random_state=random)]
        case "copy in capitals":
            return [rows, rows.assign(district=rows["district"].str.upper())]
        case "overlapping files":
            return [rows[: cut + 10], rows[cut - 10 :]]
        case "pasted twice":
            return [pd.concat([rows, rows[cut:]])]
        case "pasted twice and sorted":
            return [pd.concat([rows, rows[rows["date"] >= "2023-03"]]).sort_values("date")]
        case "thrice and shuffled":
            return [pd.concat([rows] * 3).sample(frac=1, random_state=random)]
        case "year mistyped":
            return [
                pd.concat([rows, one.assign(date=f"{year + random.choice([-10, -3, 3])}{rest}")])
            ]
        case "late report":
            return [
                rows[rows["date"] < "2023-12"],
                pd.concat([one, rows[rows["date"] >= "2023-12"]]),
            ]
        case "unknown place":
            return [pd.concat([rows, one.assign(district=random.choice(["Unknown", "", "Zzz"]))])]
        case "deaths unknown":
            return [
                rows.assign(deaths=rows["deaths"].astype(str).mask(rows.index < cut, "unknown"))
            ]


FLAWS = ["file twice", "overlapping files", "pasted twice", "year mistyped", "late report"]
FLAWS += ["pasted twice and sorted", "thrice and shuffled", "copy in capitals"]


@settings(max_examples=3, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32))
@pytest.mark.parametrize("flaw", [*FLAWS, "unknown place", "deaths unknown"])
@pytest.mark.parametrize("clean", [clean_events, clean_totals])
def test_a_spoiled_file_gives_the_clean_counts(clean, flaw, seed):
    random = np.random.default_rng(seed)
    rows = clean(random)
    files = [each.reset_index(drop=True) for each in spoiled(flaw, rows, random)]

    right, found = (read_history(each, LISTED).panel for each in (rows, files))

    assert found.calendar == right.calendar
    # A late report with no id is one more event, since nothing shows that it was known.
    added = found.series["events"] - right.series["events"]
    assert np.abs(added).sum() <= (flaw == "late report" and clean is clean_events)


def test_totals_that_disagree_are_refused_by_row_and_subtotals_are_not_added():
    rows = clean_totals(np.random.default_rng(0))
    sums = rows.groupby("date", as_index=False)[["events", "deaths"]].sum()
    summed = pd.concat([rows, sums.assign(district="Examplia")], ignore_index=True)

    assert read_history(summed, LISTED).panel.total("events").sum() == rows["events"].sum()
    with pytest.raises(MarchlandError, match="rows 1 and 97 give different totals"):
        read_history(pd.concat([rows, rows[:1].assign(events=99)], ignore_index=True), LISTED)


def test_north_east_nigerias_months_equal_the_files(shared):
    path = shared / "data/nigeria/north_east_events.csv.gz"
    rows = pd.read_csv(path).assign(events=1).rename(columns={"best": "deaths"})
    start, end = (rows[name].str[:7] for name in ("date_start", "date_end"))
    history = read_history(path, shared / "data/nigeria/districts.geojson")

    found = history_table(history.panel, history.districts.world).groupby("month")

    for name in ("events", "deaths"):
        months = found[name].sum()
        spread = months.sub(rows[start == end].groupby(start)[name].sum(), fill_value=0)
        spanned = [
            ((start <= month) & (month <= end) & (start < end)).any() for month in spread.index
        ]
        assert spread.sum() == rows[name][start < end].sum()
        assert (spread >= 0).all() and (spread[~np.array(spanned)] == 0).all()


def test_real_events_that_are_alike_all_count(shared):
    table = pd.read_csv(shared / "data/replication/pal_nigeria_events.csv")
    assert len(read_events(table).frame) == len(table)


@pytest.mark.parametrize("order", [1, -1])
def test_any_number_of_mistyped_years_move_no_edge_of_a_file_in_date_order(order):
    rows = clean_events(np.random.default_rng(0))
    wrong = rows.copy()
    for year, at in (("2032", np.arange(100, 300, 20)), ("2012", np.arange(350, 365))):
        wrong.loc[at, "date"] = year + wrong.loc[at, "date"].str[4:]

    history = read_history(wrong[::order].reset_index(drop=True), LISTED)

    assert history.panel.calendar == read_history(rows, LISTED).panel.calendar
    assert (len(history.panel), history.receipt.events) == (24, len(rows) - 25)


def test_a_war_that_resumes_is_no_stray():
    days = [*pd.date_range("2020-01-01", "2021-12-31"), *pd.date_range("2023-12-20", "2023-12-31")]
    rows = pd.DataFrame({"date": days, "district": "Alder"})
    late_report = pd.concat([rows, rows[5:6].assign(district="Fir")], ignore_index=True)

    assert read_history(late_report, LISTED).receipt.events == len(days) + 1


def test_a_few_pasted_rows_count_once_where_no_others_are_alike():
    rows = pd.DataFrame({"date": pd.date_range("2023-01-01", periods=300)})
    rows = rows.assign(district=np.resize(NAMES, 300), deaths=rows.index % 7)
    on_one_day = rows[:3].assign(date=pd.Timestamp("2023-06-01"), deaths=9)

    assert len(read_events(pd.concat([rows, rows[40:43]], ignore_index=True)).frame) == 300
    assert len(read_events(pd.concat([rows, *[on_one_day] * 2], ignore_index=True)).frame) == 306


def test_two_series_on_the_same_days_in_one_place_both_count():
    siege = pd.DataFrame({"date": pd.date_range("2023-03-01", periods=15), "district": "Alder"})
    others = clean_events(np.random.default_rng(0)).drop(columns="deaths").drop_duplicates()
    rows = pd.concat([siege.astype(str), siege.astype(str), others], ignore_index=True)

    assert len(read_events(rows).frame) == len(rows)

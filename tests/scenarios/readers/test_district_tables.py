from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from marchland.scenarios.data.district_tables import read_district_table, read_population
from marchland.scenarios.geography.districts import read_districts
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError

FAULTS = Path(__file__).parents[2] / "faults"
NAN = np.nan
JANUARY = Calendar("month", "2020-01")


@pytest.fixture
def table(write, squares):
    districts = read_districts(squares)
    return lambda text, **keys: read_district_table(write(text), districts, **keys)


@pytest.mark.parametrize(
    "text",
    [
        "district,population,terrain\nwest,1200,0.5\nmiddle,30,1\neast,45000,0.25\n",
        "Census\r\n\r\nTERRAIN;POPULATION;Where\r\n0,25;45.000;EASTFIELD\r\n;;\r\n"
        "0,5;1.200;westfield\r\n1;30;Middlefield\r\n;46.230;Total\r\n",
    ],
)
def test_a_table_gives_the_same_values_however_it_is_saved(table, text):
    assert table(text).values("population").tolist() == [1200, 30, 45000]
    assert table(text).values("terrain").tolist() == [0.5, 1, 0.25]


def test_a_district_without_a_value_names_the_file_row_and_remedy(table):
    text = "district,population\nwest,10\nmiddle,\neasst,5\n"

    with pytest.raises(MarchlandError, match=r"table\.csv.*row 3.*no row.*fill.*mean 'east'"):
        table(text).values("population")
    assert table(text, fill=1, match={"easst": "east"}).values("population").tolist() == [10, 1, 5]


def test_two_rows_for_one_district_are_refused_unless_they_add_up(table):
    text = "district,wells\nwest,1\nWestfield,2\n"

    with pytest.raises(MarchlandError, match="rows 2, 3"):
        table(text)
    assert table(text, kind="flow").values("wells").tolist() == [3, 0, 0]


def test_a_dated_level_holds_until_the_next_row_and_never_reaches_back(table):
    dated = table("district,year,people\nwest,2021,20\nwest,2019,10\neast,2021,5\n")

    series = dated.series("people", Calendar("month", "2020-12"), 2)

    assert_array_equal(series, [[10, NAN, NAN], [20, NAN, 5]])
    assert dated.values("people", before=np.datetime64("2021-01-01"), complete=False)[0] == 10


def test_aid_adds_up_by_sector_and_is_missing_outside_its_dates(table):
    aid = table(
        "district,month,sector,amount\nwest,2020-02,Health,10\nwest,2020-02,Water,5\n"
        "west,2020-02,Health,1\neast,2020-04,HEALTH,31\n"
    )

    assert aid.columns == ("amount", "amount:Health", "amount:Water")
    assert_array_equal(aid.series("amount", JANUARY, 5)[:, 0], [NAN, 16, 0, 0, NAN])
    assert aid.values("amount:Health").tolist() == [11, 0, 31]
    weeks = aid.series("amount", Calendar("week", "2020-02-01"), 5)[:, 0]
    assert_allclose(weeks, np.array([7, 7, 7, 7, 1]) * 16 / 29)


def test_an_aiddata_release_splits_each_total_and_leaves_out_the_capital(tmp_path, write, squares):
    (tmp_path / "release").mkdir()
    write(
        "project_id,start_actual_isodate,end_actual_isodate,transactions_start_year,"
        "transactions_end_year,ad_sector_names,total_commitments\n"
        "1,2020-01-01,2020-02-29,2020,2020,Health|Water,180\n2,,,2020,2020,Health,366\n",
        "release/projects.csv",
    )
    write(
        "project_id,project_location_id,latitude,longitude,precision_code\n"
        "1,1_a,1.5,30.5,1\n1,1_b,1.5,31.5,3\n1,1_c,1.5,31.5,8\n2,2_a,1.5,32.5,2\n",
        "release/locations.csv",
    )

    aid = read_district_table(tmp_path / "release", read_districts(squares))

    assert_allclose(aid.series("commitments", JANUARY, 3), [[31, 31, 31], [29, 29, 29], [0, 0, 31]])
    assert_allclose(aid.values("commitments:Water"), [30, 30, 0])
    assert_allclose(aid.series("projects", JANUARY, 2), [[1, 1, 1], [0, 0, 0]])


def test_real_tables_join_and_keep_their_totals(shared):
    data = shared / "data"
    afghanistan = read_districts(data / "afghanistan" / "districts.geojson")
    people = read_district_table(data / "afghanistan" / "population.csv", afghanistan)
    uganda = read_districts(data / "uganda" / "districts.geojson")
    aid = read_district_table(data / "uganda" / "aid.csv.gz", uganda)
    rows = pd.read_csv(data / "uganda" / "aid.csv.gz")

    assert people.values("population")[afghanistan.world.number("101")] == 3678034
    expected = rows["even_split_commitments"][rows["precision_code"] <= 3].sum()
    assert_allclose(aid.values("commitments").sum(), expected)


@pytest.mark.parametrize(
    "text",
    [
        "DISTID,Pop. 2020\n2,20\n1,10\n3,30\n",  # A spreadsheet has dropped the zeros.
        "id,district,population\n1,Cedar,30\n2,Ash,10\n3,Birch,20\n",  # These ids number rows.
    ],
)
def test_population_finds_its_districts_and_its_column(write, geojson, text):
    names = enumerate(["Ash", "Birch", "Cedar"], 1)
    path = geojson(*(({"id": f"0{n}", "name": name}, (n, 1, n + 1, 2)) for n, name in names))

    assert read_population(write(text), read_districts(path)).tolist() == [10, 20, 30]


def test_two_columns_of_population_need_a_choice(write, squares):
    path, districts = write("district,pop_2014,pop_2024\nwest,1,2\n"), read_districts(squares)

    with pytest.raises(MarchlandError, match=r"--population-column .*: pop_2014, pop_2024"):
        read_population(path, districts)
    assert_array_equal(read_population(path, districts, "pop_2024"), [2, NAN, NAN])


def test_rows_by_sex_and_age_give_their_totals():
    folder = FAULTS / "hapi-population"

    people = read_population(
        folder / "population.csv", read_districts(folder / "districts.geojson")
    )

    assert people.tolist() == [100, 200, 300, 400]


def test_a_total_among_sectors_is_not_added_to_them(table):
    aid = table("district,sector,amount\nwest,Health,1\nwest,Total,3\nwest,Water,2\neast,Water,5\n")

    assert aid.values("amount").tolist() == [3, 0, 5]
    assert aid.values("amount:Water").tolist() == [2, 0, 5]


@pytest.mark.parametrize(("file", "name"), [("idps", "population"), ("dtm", "numPresentIdpInd")])
def test_rounds_of_displacement_are_dated_levels(file, name):
    folder = FAULTS / "hapi-idps-dates"

    rounds = read_district_table(
        folder / f"{file}.csv", read_districts(folder / "districts.geojson")
    )

    assert rounds.values(name).tolist() == [20, 40, 60, 80]
    assert rounds.values(name, before=np.datetime64("2023-01-01")).tolist() == [30, 60, 90, 120]


PRICES = """date,admin2,market,latitude,longitude,commodity,unit,priceflag,currency,price,usdprice
2020-01-15,Westfield,A,1.5,30.5,Maize,KG,actual,AAA,10,1
2020-01-15,Unlisted,B,1.5,30.6,Maize,KG,actual,AAA,30,3
2020-02-15,Westfield,A,1.5,30.5,Maize,KG,forecast,AAA,99,9
2020-02-15,Eastfield,C,1.5,32.5,Maize,KG,actual,BBB,500,5
2020-01-15,Westfield,A,1.5,30.5,Maize,50 KG,actual,AAA,400,40
2020-01-15,Westfield,A,1.5,30.5,Goat,Head,actual,AAA,900,90
"""


def test_prices_are_of_one_thing_in_one_currency_and_missing_without_a_market(table):
    maize = {"commodity": "maize", "unit": "kg"}

    with pytest.raises(MarchlandError, match="more than one commodity: 'Maize', 'Goat'"):
        table(PRICES)
    with pytest.raises(MarchlandError, match="more than one unit"):
        table(PRICES, where={"commodity": "Maize"})
    with pytest.raises(MarchlandError, match="more than one currency"):
        table(PRICES, where=maize).values("price")
    dollars = table(PRICES, where=maize).series("usdprice", JANUARY, 2)
    assert_array_equal(dollars, [[2, NAN, NAN], [2, NAN, 5]])
    local = table(PRICES, where={**maize, "currency": "AAA"})
    assert_array_equal(local.values("price", complete=False), [20, NAN, NAN])


def test_real_prices_and_population_statistics(shared):
    data = shared / "data"
    somalia = read_districts(data / "somalia" / "districts.geojson")
    where = {"commodity": "Sorghum (red)", "currency": "SOS"}
    prices = read_district_table(data / "somalia" / "food_prices.csv.gz", somalia, where=where)
    workbook = data / "nigeria" / "population.xlsx"
    areas = read_population(workbook, read_districts(data / "nigeria" / "districts.geojson"))
    states = read_population(workbook, read_districts(data / "nigeria" / "states.geojson"))

    assert prices.series("price", JANUARY, 1)[0, somalia.world.number("Baydhaba")] == 5975
    assert np.isfinite(areas).sum() == 741 - 2  # The map has two of the names in another state.
    assert np.nansum(areas) < 204_909_220
    assert np.isfinite(states).sum() >= 36
    assert states[0] == 3_878_977


def test_neither_a_misspelled_district_nor_a_lone_part_passes_for_a_figure(table):
    aid = table("district,month,amount\nWestfield,2020-01,1\nEastfeild,2020-01,2\n")
    people = table("district,sex,people\nwest,all,9\nwest,f,4\neast,f,3\n")

    assert_array_equal(aid.values("amount", complete=False), [1, 0, NAN])
    assert_array_equal(people.values("people", complete=False), [9, NAN, NAN])


def test_one_misspelled_row_leaves_its_own_month_and_sector_unknown(table):
    text = (
        "district,month,sector,amount\nEastfield,2020-01,Health,1\nEastfeild,2020-02,health,2\n"
        "Eastfield,2020-03,Health,3\nWestfield,2020-02,Water,4\nTotal,,,10\n"
    )
    aid, paired = table(text), table(text, match={"Eastfeild": "east"})

    assert_array_equal(aid.series("amount:Health", JANUARY, 3)[:, 2], [1, NAN, 3])
    assert_array_equal(aid.series("amount:Water", JANUARY, 3).T, [[0, 4, 0], [0] * 3, [0] * 3])
    with pytest.raises(MarchlandError, match=r"'Eastfield' \(id east, row 3\).*match"):
        aid.values("amount")
    assert paired.series("amount", JANUARY, 3)[:, 2].tolist() == [1, 2, 3]
    assert table(text, fill=0).values("amount").tolist() == [4, 0, 4]


def test_filling_a_blank_amount_keeps_the_districts_other_amounts(table):
    text = "district,month,amount\nwest,2020-01,5\nwest,2020-01,\nwest,2020-02,2\n"

    assert_array_equal(table(text).series("amount", JANUARY, 2)[:, 0], [NAN, 2])
    assert table(text, fill=0).series("amount", JANUARY, 2)[:, 0].tolist() == [5, 2]
    assert table(text, fill=0).values("amount").tolist() == [7, 0, 0]


def test_a_like_name_beside_the_districts_own_row_is_another_place(table):
    aid = table("district,month,amount\nEastfield,2020-01,1\nEastfields,2020-01,2\nwest,2020-02,3")

    assert aid.values("amount").tolist() == [3, 0, 1]


def test_a_closed_markets_price_lapses(write, squares):
    months = [f"2020-{month:02}-15" for month in range(1, 13)]
    rows = [{"district": "west", "date": day, "price": 5} for day in months]
    rows += [{"district": "east", "date": day, "price": 9} for day in months[:2]]
    table = read_district_table(write(rows), read_districts(squares))
    prices = table.series("price", Calendar("month", "2020-01"), 30)
    assert (prices[:, 0] == 5).all()
    assert np.flatnonzero(prices[:, 2] == 9).tolist() == list(range(8))


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("start_date,end_date", "2020-01-01,2020-03-31"),
        ("date_end,date_start", "31/03/2020,01/01/2020"),
        ("Start date,End date", "01/01/2020,31/03/2020"),
        ("start_month,end_month", "2020-01,2020-03"),
    ],
)
def test_a_flow_with_a_start_and_an_end_is_shared_between_them(table, headings, cells):
    aid = table(f"district,{headings},amount\nwest,{cells},91\n")

    assert aid.columns == ("amount",)
    assert_allclose(aid.series("amount", JANUARY, 4)[:, 0], [31, 29, 31, NAN])


def test_the_ends_settle_the_order_of_the_starts(table):
    aid = table("district,start_date,end_date,amount\nwest,01/02/2020,31/03/2020,60\n")

    assert_allclose(aid.series("amount", JANUARY, 3)[:, 0], [NAN, 29, 31])


def test_a_year_that_was_saved_as_its_first_day_is_still_a_year(table):
    aid = table("district,year,amount\nwest,2020-01-01,366\n")

    assert_allclose(aid.series("amount", JANUARY, 2)[:, 0], [31, 29])


@pytest.mark.parametrize("heading", ["income per month", "cases_last_month", "Spent to date"])
def test_a_figure_for_some_time_is_not_the_date(table, heading):
    found = table(f"district,{heading}\nwest,15000\nmiddle,22000\neast,41000\n")

    assert found.values(heading).tolist() == [15000, 22000, 41000]


def test_a_second_column_of_dates_is_no_figure(table):
    assert table("district,month,rain,updated\nwest,2020-01,5,2020-06-30\n").columns == ("rain",)


def test_a_flow_is_missing_before_its_table_begins(table):
    aid = table("district,month,amount\nwest,2020-02,5\n")

    def before(day):
        return aid.values("amount", before=np.datetime64(day), complete=False)

    assert_array_equal(before("2020-02-01"), [NAN, NAN, NAN])
    assert_array_equal(before("2020-03-01"), [5, 0, 0])
    with pytest.raises(MarchlandError, match="begins on 2020-02-01, so it gives no amount before"):
        aid.values("amount", before=np.datetime64("2020-01-01"))


def test_months_with_points_do_not_show_the_decimal_mark(table):
    text = "district;month;people\nwest;09.2020;1.200\nwest;10.2020;{}\n"

    assert table(text.format("1.250.000")).rows_of("people")["value"].tolist() == [1200, 1250000]
    with pytest.raises(MarchlandError, match="could mark decimals or thousands"):
        table(text.format("12.350")).rows_of("people")


def test_a_column_with_units_in_its_cells_is_not_dropped_in_silence(table):
    found = table("district,rain,wells\nwest,12.5 mm,1\nmiddle,,2\neast,7 mm,3\n")

    assert "'7 mm'" in found.facts()["Table notes"]
    with pytest.raises(MarchlandError, match=r"'rain' has units in its cells, as in '7 mm'"):
        found.values("rain")


def test_a_population_with_doubtful_dates_is_not_sent_to_an_option_that_it_lacks(write, squares):
    path = write("district,date,population\nwest,01/02/2020,5\n")

    with pytest.raises(MarchlandError, match=r"^(?!.*date.order).*population.*YYYY-MM-DD"):
        read_population(path, read_districts(squares))


@pytest.mark.parametrize(
    ("heading", "first", "second"),
    [
        ("quarter", "2020-Q1", "2020-Q2"),
        ("Period", "Q1 2020", "q2/2020"),
        ("Trimestre", "T1 2020", "T2 2020"),
        ("year,quarter", "2020,1", "2020,2"),
        ("Qtr,Year", "Q1,2020.0", "2nd quarter,2020.0"),
        ("year,quarter", "2020,2020Q1", "2020,2020Q2"),
    ],
)
def test_a_quarters_amount_is_shared_among_its_days(table, heading, first, second):
    aid = table(f"district,{heading},amount\nwest,{first},91\neast,{second},182\n")

    series = aid.series("amount", JANUARY, 7)

    assert aid.columns == ("amount",)
    assert_allclose(series[:, 0], [31, 29, 31, 0, 0, 0, NAN])
    assert_allclose(series[:, 2], [0, 0, 0, 60, 62, 60, NAN])


def test_only_quarters_of_a_year_date_a_row_and_only_if_nothing_finer_does(table):
    def days(text, **keys):
        return table(text, **keys).facts()["Table"].partition(", ")[2]

    assert days("district,quarter,wells\nwest,Old Town,1\n") == ""
    assert days("district,date,quarter,amount\nwest,2020-02-10,2020-Q1,1\n").endswith("02-10)")
    assert days("district,year,quarter,amount\nwest,2020,1,1\n", date="year").endswith("12-31)")
    with pytest.raises(MarchlandError, match=r"row 3.*needs a quarter"):
        table("district,quarter,amount\nwest,2020-Q1,1\neast,2020-Q5,1\n")

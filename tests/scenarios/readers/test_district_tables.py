import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from marchland.scenarios.data.district_tables import read_district_table, read_population
from marchland.scenarios.geography.districts import read_districts
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError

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

    with pytest.raises(MarchlandError, match="--population-column: pop_2014, pop_2024"):
        read_population(path, districts)
    assert_array_equal(read_population(path, districts, "pop_2024"), [2, NAN, NAN])

import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio

from marchland.scenarios.scenario import load_scenario


def summary(command, *words):
    result = command("inspect", *words, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def three_years(column="event_date", **more):
    days = pd.date_range("2018-01-01", "2020-12-31", freq="5D")
    return [
        {column: f"{day:%Y-%m-%d}", "longitude": 30.5 + n % 7 % 3, **more}
        for n, day in enumerate(days)
    ]


def test_inspect_keeps_every_type_and_counts_by_district(command, acled, squares):
    protest = {"event_type": "Protests", "event_date": "2020-03-02", "longitude": 31.5}
    events = acled({"fatalities": 4}, protest, {"longitude": 40}, {"event_date": "?"})

    alone, placed = summary(command, events), summary(command, events, "--districts", squares)

    assert (alone["rows_read"], alone["rows_kept"], alone["deaths"]) == (4, 3, 6)
    assert (alone["first_date"], alone["last_date"]) == ("2020-01-15", "2020-03-02")
    assert placed["set_aside"] == {"unreadable date": 1, "over 5 km from any district": 1}
    assert placed["events_by_district"] == {"west": 1, "middle": 1, "east": 0}
    assert "acleddata.com" in command("inspect", events).output


def test_inspect_gives_no_count_for_a_district_whose_counts_are_unknown(command, write, squares):
    counts = {"west": 2, "middle": "", "east": 0}
    rows = [f"{name},2020-0{month},{n}" for name, n in counts.items() for month in (1, 2, 3)]
    totals = write("\n".join(["district,month,events", *rows]), "totals.csv")

    found = summary(command, totals, "--districts", squares)

    assert found["events_by_district"] == {"west": 6, "middle": None, "east": 0}


def test_inspect_tells_the_kinds_of_file_apart(command, write, squares, acled, ucdp):
    shapes = squares.rename(squares.with_suffix(".json"))
    concepts = write("source,target,weight\njobs,anger,-0.5\n", "map.csv")
    aid = write("district,month,sector,amount\nwest,2020-01,Health,5\n", "aid.csv")
    people = write("district,population\nwest,5\n", "people.csv")

    assert summary(command, shapes)["links"] == [["west", "middle"], ["middle", "east"]]
    assert summary(command, write("town,lat,lon\na,1,2\n"))["islands"] == ["a"]
    assert summary(command, concepts)["links"] == [["jobs", "anger", -0.5]]
    tables = summary(command, aid, people, "--districts", shapes)
    assert [each["columns"] for each in tables] == [["amount", "amount:Health"], ["population"]]
    assert [each["provider"] for each in summary(command, acled({}), ucdp({}))] == ["acled", "ucdp"]


@pytest.mark.parametrize(
    ("keep", "message"), [(0, "is empty"), (-30, "truncated"), (-12, "truncated")]
)
def test_inspect_names_the_cause_of_a_cut_file(command, acled, keep, message):
    path = acled({}, {}, {})
    path.write_bytes(path.read_bytes()[: keep - 3 * bool(keep)])

    result = command("inspect", path)

    assert result.exit_code == 1
    assert message in result.stderr


def test_new_writes_the_options_down_and_never_replaces_edits(command, acled, squares):
    words = ["new", acled(*three_years()), "--districts", squares, "--out", "study"]
    words += ["--until", "2020-06", "--column", "deaths=fatalities", "--type", "Battles"]
    path = Path("study", "scenario.toml")

    assert command(*words).exit_code == 0
    text = path.read_text(encoding="utf-8")
    assert text.startswith("format_version = 1\n")
    assert tomllib.loads(text)["history"]["files"] == ["../acled.csv"]
    assert set(tomllib.loads(text)["rules"]) == {"violence", "groups"}
    assert load_scenario(path).history.panel.future.origin == "2020-06"
    path.write_text(text + "# mine", encoding="utf-8")
    assert "--force" in command(*words).stderr
    assert path.read_text(encoding="utf-8").endswith("# mine")
    assert command(*words, "--force").exit_code == 0


def test_new_then_run_works_on_weekly_province_totals(command, write, squares):
    weeks = pd.date_range("2018-01-06", periods=160, freq="7D")
    rows = [
        {"WEEK": f"{week:%Y-%m-%d}", "ADMIN1": name, "SUB_EVENT_TYPE": "Attack"}
        | {"EVENTS": 1 + n % 4, "FATALITIES": n % 3}
        for n, week in enumerate(weeks)
        for name in ("Lowland", "Highland")
    ]

    assert command("new", write(rows), "--districts", squares).exit_code == 0
    assert command("run", "scenario.toml", "--out", "out").exit_code == 0
    effects = pd.read_csv("out/effects.csv").query("area == 'targeted' and outcome == 'events'")
    assert effects["difference"].item() < 0


def test_hostile_names_stay_text(command, geojson, acled):
    names = ["<script>alert(1)</script>", "=1+1", '" [rules.x]']
    districts = geojson(
        *(({"id": name, "province": name}, (30 + n, 1, 31 + n, 2)) for n, name in enumerate(names))
    )
    events = acled(*three_years(country=names[0]))

    assert command("new", events, "--districts", districts).exit_code == 0
    assert command("run", "scenario.toml", "--out", "out").exit_code == 0
    words = ["--districts", districts, "--out", "ahead", "--no-backtest", "--draws", 200]
    assert command("forecast", events, *words).exit_code == 0
    for folder in ("out", "ahead"):
        page = Path(folder, "report.html").read_text(encoding="utf-8")
        assert "&lt;script&gt;" in page
        assert names[0] not in page
    assert "'=1+1" in set(pd.read_csv("ahead/forecast.csv")["district"])


@pytest.mark.parametrize("country", ["nigeria", "afghanistan", "somalia", "uganda"])
def test_new_then_run_works_untouched_on_real_countries(command, shared, country):
    folder = shared / "data" / country

    made = command("new", folder / "events.csv.gz", "--districts", folder / "districts.geojson")
    ran = command("run", "scenario.toml", "--out", "out", "--set", "run.replicates=8")

    assert (made.exit_code, ran.exit_code) == (0, 0), made.output + ran.output
    assert pd.read_csv("out/effects.csv")["arm"].eq("protection").any()


def test_a_district_table_is_no_map_and_dated_points_are_no_boundaries(command, write):
    faults = Path(__file__).parents[2] / "faults"
    people, moves = (
        faults / "population-as-map/population.csv",
        faults / "dated-points-total/moves.csv",
    )
    unheaded = write(people.read_text(encoding="utf-8").replace("district", "lieu"))
    prices = write(
        "date,admin2,lat,lon,commodity,price\n2020-01,Fir,1,1,Oil,2\n2020-01,Fir,1,1,Tea,3\n",
        "p.csv",
    )
    districts = ["--districts", faults / "districts.geojson"]

    for path in (people, unheaded):
        assert summary(command, path, *districts)["columns"] == ["population", "poverty"]
    assert "add --districts" in command("inspect", people).stderr
    assert '--column "date=displacement_date"' in command("inspect", moves).stderr
    assert summary(command, moves, "--column", "date=displacement_date")["rows_kept"] == 3
    assert "Which one?" in command("inspect", prices, *districts).stderr
    assert summary(command, prices, *districts, "--where", "commodity=Tea")["rows_kept"] == 1


def test_a_large_file_is_known_by_its_header(command, write, acled, squares, monkeypatch):
    monkeypatch.setattr("marchland.scenarios.inspection.LARGE_BYTES", 1)
    prices = write("date,district,price\n2020-01,west,5\n")

    found = summary(command, acled({}), prices, "--districts", squares)

    assert [each["kind"] for each in found] == ["events", "table"]


def test_new_writes_down_every_boundary_file(command, acled, squares, geojson):
    beyond = geojson(({"id": "far"}, (33, 1, 34, 2)), name="beyond.geojson")

    made = command("new", acled(*three_years()), "--districts", squares, "--districts", beyond)

    assert made.exit_code == 0, made.output
    assert ("east", "far") in load_scenario("scenario.toml").districts.world.edges()


def test_inspect_counts_a_rasters_people(command, squares, tmp_path):
    told, untold = tmp_path / "people_count.tif", tmp_path / "people.tif"
    grid = rasterio.Affine(0.1, 0, 30, 0, -0.1, 2)
    with rasterio.open(told, "w", "GTiff", 20, 10, 1, 4326, grid, "float32") as file:
        file.write(np.full((10, 20), 3, dtype="float32"), 1)
    untold.write_bytes(told.read_bytes())

    assert summary(command, told) == {
        "kind": "raster",
        "width": 20,
        "height": 10,
        "crs": "EPSG:4326",
    }
    found = summary(command, told, "--districts", squares)
    assert found["people_by_district"] == {"west": 300, "middle": 300}
    either = summary(command, untold, "--districts", squares)["people_by_unit"]
    assert either == {"count": 600, "density": pytest.approx(3 * 2 * 111.2**2, rel=0.01)}

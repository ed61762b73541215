"""What the analyst gets each month beside the draws. The data are invented."""

import json
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import marchland
from marchland.analysis.forecast.covariates import as_keys, read_covariates
from marchland.analysis.forecast.escalation import hit_rates, sharp_rises
from marchland.analysis.forecast.escalation import tested_rises as rises_beside_outcomes
from marchland.scenarios.data.options import ChoiceNeededError
from marchland.scenarios.geography.districts import Districts
from marchland.simulation.calendar import Calendar
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import Panel
from marchland.simulation.world import World

QUICK = {"draws": 40, "horizon": 3, "backtest": False}
NAMES = ["=1+1", "https://example.org", "0012"]
ROW = Districts(
    World.from_edges(
        [("007", "b")], ids=["007", "b", "c"], names=NAMES, provinces=["+West", "+West", "East"]
    ),
    province_codes=("01", "01", "02"),
)


def fighting():
    """Rebels fight the army in 007, and two communities fight in c, less and less often."""
    war = {"district": "007", "actor1": "Government of Examplia", "actor2": "Invented Front"}
    feud = {"district": "c", "actor1": "Hill Folk", "actor2": "River Folk"}
    feud_days = [*pd.date_range("2021-01-01", "2022-09-30", freq="3D"), pd.Timestamp("2022-11-11")]
    rows = [
        *(
            war | {"date": day, "type": "state-based"}
            for day in pd.date_range("2021", "2022-12-31")
        ),
        *(feud | {"date": day, "type": "non-state"} for day in feud_days),
    ]
    codes = {"Government of Examplia": 1, "Invented Front": 2, "Hill Folk": 4, "River Folk": 4}
    table = pd.DataFrame(rows).assign(deaths=2, country="Examplia")
    return table.assign(inter1=table["actor1"].map(codes), inter2=table["actor2"].map(codes))


@pytest.fixture(scope="module")
def outlook(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outlook")
    return marchland.forecast(fighting(), ROW, **QUICK, out=folder), folder


def test_each_district_has_its_story_and_no_community_is_named(outlook):
    result, folder = outlook
    war, quiet, feud = result.districts["summary"]
    assert war.startswith("92 events in the last 3 months, after 92 in the 3 months before.")
    assert "between Government of Examplia and Invented Front" in war
    assert quiet.startswith("No event has been recorded here")
    assert "down from 31" in feud
    assert "communal or other violence" in feud
    cells = str([list(sheet.values) for sheet in openpyxl.load_workbook(folder / "forecast.xlsx")])
    texts = [path.read_text("utf-8") for path in folder.glob("*.[chg]*")]
    assert not any("Folk" in text for text in (cells, *texts))
    assert "Examplia: conflict outlook" in (folder / "report.html").read_text("utf-8")


def test_a_sides_outlook_is_that_of_the_districts_where_it_fights(outlook):
    actors, expected = outlook[0].actors.set_index("actor"), outlook[0].districts["events_mean"]
    front = actors.loc["Invented Front"]
    assert (front["events_before"], front["main_opponent"]) == (92, "Government of Examplia")
    assert front["events_q05"] < front["events_mean"] < front["events_q95"]
    assert front["events_mean"] == pytest.approx(expected[:2].sum(), rel=0.1)


def test_the_workbook_keeps_text_as_text_and_equals_the_tables(outlook):
    result, folder = outlook
    book = openpyxl.load_workbook(folder / "forecast.xlsx")
    assert book.sheetnames == ["district", "province", "country", "all", "guide", "about"]
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in cells)
    sheets = pd.read_excel(folder / "forecast.xlsx", None, dtype=object, engine="openpyxl")
    assert list(sheets["district"]["name"]) == NAMES
    assert sheets["district"]["district"][0] == "007"
    assert list(sheets["province"]["province_code"]) == ["01", "02"]
    assert_allclose(list(sheets["district"]["deaths_q95"]), result.districts["deaths_q95"])
    assert sheets["all"]["events_mean_2023-02"][0] == result.monthly("all", "events_mean")[0, 1]
    assert set(sheets["district"]) <= set(sheets["guide"]["column"])
    assert "Credit" in set(sheets["about"]["about"])


def test_a_saved_forecast_has_the_same_history(outlook):
    saved = marchland.open_results(outlook[1])
    assert_frame_equal(saved.history, outlook[0].history, check_dtype=False)


def test_progress_is_told_to_a_function():
    told = []
    marchland.forecast(fighting(), ROW, draws=20, horizon=1, progress=lambda *x: told.append(x))
    assert told[0][0] == "Reading the files"
    assert [done for _, done, _ in told[1:]] == list(range(told[-1][2] + 1))


def monthly(events):
    return Panel(calendar=Calendar("month", "2022-01"), series={"events": np.array(events, float)})


def test_a_sharp_rise_is_twice_as_many_and_three_more():
    panel = monthly([[0, 10, np.nan, 0, 0], [3, 19, 50, 0, 0]])
    futures = np.array([[[2, 3, 3, 9], [19, 20, 0, 0], [9] * 4, [0] * 4, [0] * 4]])
    table = sharp_rises(panel.before(1), futures)
    assert_array_equal(table["chance"], [0.75, 0.25, np.nan, 0, 0])
    rates = hit_rates([rises_beside_outcomes(panel, panel.before(1), futures)])
    assert (rates["listed"], rates["hit_rate"], rates["base_rate"]) == (1, 1, 0.25)


def covariate(table, months=12, **keys):
    panel = monthly(np.zeros((months, 3)))
    return read_covariates([as_keys({"file": table, **keys})], ROW, panel)[0]


def test_ten_day_figures_are_averaged_and_go_stale():
    days = ["2022-01-01", "2022-01-11", "2022-01-21", "2022-02-01", "2023-01-01"]
    table = pd.DataFrame({"district": "b", "date": days, "rain": [1, 2, 6, 10, 99]})
    rain = covariate(table)["rain"]
    assert_array_equal(rain[:, 1], [3, *[10] * 7, *[np.nan] * 4])
    assert np.isnan(rain[:, 0]).all()


def test_a_years_figure_is_unknown_until_the_year_ends():
    table = pd.DataFrame({"district": "b", "year": [2021, 2022], "harvest": [5, 7]})
    assert_array_equal(covariate(table)["harvest"][:, 1], [*[5] * 11, 7])


def test_a_blank_amount_is_unknown_where_an_absent_one_is_none():
    table = pd.DataFrame(
        {"district": ["b", "b", "c"], "month": ["2022-01", "2022-02", "2022-01"]}
    ).assign(amount=[None, 7, 3])
    assert_array_equal(covariate(table, 2)["amount"], [[0, np.nan, 3], [0, 7, 0]])


def test_the_brief_names_a_covariates_places_that_are_not_on_the_map():
    table = pd.DataFrame({"district": ["007", "b", "Atlantis"], "slope": [1, 2, 3]})
    result = marchland.forecast(fighting(), ROW, covariates=table, **QUICK)
    assert "No district found for 'Atlantis'" in " ".join(result.record["gaps"])


def test_several_commodities_are_a_question():
    table = pd.DataFrame(
        {"district": "b", "date": "2022-03-15", "commodity": ["Maize", "Oil"], "price": [3, 40]}
    )
    with pytest.raises(ChoiceNeededError, match="commodity=") as asked:
        covariate(table)
    assert (asked.value.key, asked.value.choices) == ("covariates.0.commodity", ["Maize", "Oil"])
    assert covariate(table, commodity="oil")["price (oil)"][-1, 1] == 40


def test_each_covariates_gain_is_reported(command, tmp_path):
    fighting().to_csv("events.csv", index=False)
    Path("places.csv").write_text("id,lat,lon\n007,1,30\nb,1,31\nc,1,32\n", encoding="utf-8")
    Path("a,b.csv").write_text("id,height,slope\n007,5,1\nb,7,2\nc,9,0\n", encoding="utf-8")
    words = "--districts places.csv --draws 40 --horizon 1 --covariate a,b.csv,column=slope"
    assert command("forecast", "events.csv", *words.split()).exit_code == 0
    gains = pd.read_csv(tmp_path / "forecast-results/covariates.csv")
    assert list(gains["covariate"]) == ["slope"]
    assert command("forecast", "events.csv", *words.split()[:-2], "--out", "plain").exit_code == 0
    informed, plain = (
        pd.read_csv(f"{folder}/backtest.csv").query("model == 'marchland'").set_index("outcome")
        for folder in ("forecast-results", "plain")
    )
    for outcome, gain in (informed["skill"] - plain["skill"]).items():
        assert gains[f"gain_{outcome}"][0] == pytest.approx(gain)
    assert "The covariate slope" in (tmp_path / "forecast-results/report.html").read_text("utf-8")


def test_months_in_a_row_keep_their_options_and_are_compared(command, tmp_path):
    events = fighting()
    events.to_csv("events.csv", index=False)
    Path("places.csv").write_text("key,lat,lon\n007,1,30\nb,1,31\nc,1,32\n", encoding="utf-8")
    Path("people.csv").write_text("key,old,pop\n007,1,10\nb,1,20\nc,1,30\n", encoding="utf-8")
    first = "--districts places.csv --id key --population people.csv --draws 40 --horizon 3"
    first += " --no-backtest --threshold deaths=7 --origin 2022-09 --out 09"
    assert command("forecast", "events.csv", *first.split()).exit_code == 0
    late = events.iloc[[40] * 2].assign(district="b", deaths=[1, 5])
    pd.concat([events, late]).to_csv("events.csv", index=False)
    command("forecast", "events.csv", "--previous", "09", "--origin", "2022-10", "--out", "10")
    old, new = (marchland.open_results(name) for name in ("09", "10"))

    both = old.summary.query("level == 'district' and month in ['2022-11', '2022-12']")
    changes = new.changes.set_index("district").sort_index()
    assert_allclose(changes["previous"], both.groupby("district")["events_mean"].sum())
    drawn = new.draws[new.draws["month"] < "2023"].groupby("district")["events"].sum()
    assert_allclose(changes["current"], drawn / 40)
    revised = new.revisions[["district", "month", "events_previous", "events_current"]]
    assert revised.to_numpy().tolist() == [["b", "2021-02", 0, 2]]
    scored = new.scored.query("level == 'district'").set_index("district")
    assert list(scored["events_observed"]) == [31, 0, 0]
    assert scored.loc["c", "events_outside"] == -scored.loc["c", "events_q05"] < 0
    assert "worst misses" in new.report().html()

    Path("places.csv").unlink()
    third = marchland.forecast("events.csv", previous="10", horizon=2)
    assert (third.settings.draws, len(third.months), third.backtest.empty) == (40, 2, True)
    assert list(third.districts["population"]) == [10, 20, 30]
    assert "deaths_chance_7" in third.summary
    assert "options differ now: horizon" in third.report().html()
    again = command("forecast", "events.csv", "--previous", "10", "--out", "10")
    assert "another folder" in again.output


def test_changes_that_are_not_the_sources_doing_are_told_apart(tmp_path):
    days = pd.date_range("2021", "2022-12-31", freq="2D")
    rows = pd.DataFrame({"district": "007", "date_start": days, "date_end": days, "deaths": 1})
    rows.loc[len(rows)] = ["b", pd.Timestamp("2022-08-01"), pd.Timestamp("2022-10-20"), 1]
    rows = rows.rename(columns={"deaths": "best"}).assign(type_of_violence=1, id=rows.index)
    marchland.forecast(rows, ROW, origin="2022-09", **QUICK, out=tmp_path)

    result = marchland.forecast(rows, ROW, previous=tmp_path, origin="2022-11", since="2021-06")

    assert set(result.revisions["district"]) == {"b"}
    assert "could not count 1 record" in result.report().html()
    assert result.comparison.changed_options == ["since"]


def test_a_folder_of_the_first_format_serves_as_the_previous(tmp_path):
    released = Path(__file__).parents[1] / "released/format-1"
    old = shutil.copytree(released / "forecast", tmp_path / "old")
    events = released / "inputs/events.csv"
    result = marchland.forecast(events, previous=old, origin="2024-12", backtest=False)
    assert (result.months, result.settings.draws) == (["2025-01", "2025-02"], 100)
    features = json.loads((old / "forecast.geojson").read_bytes())["features"]
    assert result.districts["population"][0] == features[0]["properties"]["population"]
    assert result.scored.query("level == 'all'")["events_observed"].tolist() == [36]
    assert result.revisions.empty
    with pytest.raises(MarchlandError, match="other districts"):
        marchland.forecast(
            fighting().assign(date=lambda t: t["date"] + pd.DateOffset(years=3)), ROW, previous=old
        )


def test_a_planted_covariate_gains_and_its_future_is_never_read():
    random, world = np.random.default_rng(0), World.from_edges([], ids=map(str, range(12)))
    months = pd.period_range("2018-01", periods=48, freq="M").astype(str)
    rows = pd.MultiIndex.from_product([months, world.ids], names=["month", "district"])
    stress = random.normal(size=(48, 12))
    events = random.poisson(4 * np.exp(0.6 * np.roll(stress, 1, axis=0)))
    counts = pd.DataFrame({"events": events.ravel()}, rows).reset_index()
    driver = pd.DataFrame({"stress": stress.ravel()}, rows).reset_index()
    asked = {"origin": "2021-06", "horizon": 1, "draws": 100}
    result = marchland.forecast(counts, Districts(world), covariates=driver, **asked)
    assert result.covariates["gain_events"][0] > 0.05
    assert "The covariate stress helped" in result.report().html()
    cut = driver[driver["month"] <= "2021-06"]
    again = marchland.forecast(counts, Districts(world), covariates=cut, backtest=False, **asked)
    assert_frame_equal(again.draws, result.draws)

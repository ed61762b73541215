"""What earlier releases stored still opens whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import marchland
from marchland.analysis.results.verify import verify

TABLES = {
    "run": "districts effects groups history results",
    "full-run": "districts effects groups history results",
    "forecast": "backtest districts draws history reasons rising summary",
    "sweep": "combinations effects failures outcomes points rankings sensitivity",
    "warning": "attributions backtest draws forecast history ranking stability",
}


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(Path(__file__).parent / "released/format-1", tmp_path / "format-1")


def points(path):
    with closing(sqlite3.connect(path)) as database:
        return dict(database.execute("SELECT * FROM points"))


@pytest.mark.parametrize("name", TABLES)
def test_every_table_opens(released, name):
    result = marchland.open_results(released / name)

    assert sorted(result.tables) == TABLES[name].split()
    for table, entry in result.tables.items():
        path = released / name / entry["file"]
        if path.suffix == ".geojson":
            assert len(getattr(result, table)) == len(json.loads(path.read_bytes())["features"])
        else:
            plain = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
            assert_frame_equal(getattr(result, table), plain, check_dtype=False)
    assert result.record["format_version"] == 1
    assert result.record["command"] in result.report().html()
    result.save(released / "copy")
    assert marchland.open_results(released / "copy").record["outputs"].items() == {
        each for each in result.record["outputs"].items() if each[0] != "report.html"
    }


def test_the_finding_comes_from_the_page(released):
    page = '<p class="finding">Jobs &amp; patrols</p>'
    (released / "run/report.html").write_text(page, encoding="utf-8")
    assert marchland.open_results(released / "run").finding == "Jobs & patrols"


def test_the_scenario_runs_into_its_old_folder(released):
    old = marchland.open_results(released / "run")
    effects, history = old.effects, old.history

    new = marchland.run(released / "inputs/scenario.toml", out=released / "run")

    assert_frame_equal(new.effects.iloc[:, :3], effects.iloc[:, :3])
    assert_frame_equal(new.history[history.columns], history, check_dtype=False)
    assert {(each["file"], each["sha256"]) for each in new.record["inputs"]} == {
        (each["file"], each["sha256"]) for each in old.record["inputs"]
    }


def test_futures_serve_a_plan(released):
    for name in ("forecast", "full-run"):
        plan = marchland.plan(released / name, 2)
        assert (len(plan.sites), len(plan.assignments)) == (2, 120)
    # This run recorded every sixth step, which no release can sum into a need.
    with pytest.raises(marchland.MarchlandError, match="leaves steps out"):
        marchland.plan(released / "run", 2)


def test_the_warning_model_forecasts_as_it_did(released, require):
    require(find_spec("jax"), "needs the warning extra")
    stored = marchland.open_results(released / "warning")
    warned = marchland.warn(
        released / "inputs/events.csv",
        model=released / "warning/model.npz",
        draws=stored.record["settings"]["draws"],
        backtest=False,
    )
    assert warned.forecast["week"].tolist() == stored.forecast["week"].tolist()
    assert warned.forecast["median"].sum() == pytest.approx(stored.forecast["median"].sum(), 0.05)


@pytest.mark.parametrize("name", ["half-sweep", "sweep"])
def test_a_sweep_resumes_to_todays_numbers_and_loses_no_old_one(released, name):
    scenario, folder = released / "inputs/scenario.toml", released / name
    old = points(folder / "points.sqlite")
    with pytest.raises(marchland.MarchlandError, match=r"Changed since: run\.seed\."):
        marchland.sweep(scenario, out=folder, seed=2, workers=1)

    resumed = marchland.sweep(scenario, out=folder, workers=1)

    assert_frame_equal(resumed.outcomes, marchland.sweep(scenario, workers=1).outcomes)
    assert any(old.items() <= points(file).items() for file in folder.glob("points*.sqlite"))


@pytest.mark.parametrize("name", ["run", "sweep", "forecast"])
def test_an_old_record_is_enough_for_a_rerun(released, name):
    assert not {"input", "rerun"} & set(verify(released / name).differences["kind"])

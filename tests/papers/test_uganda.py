import json
from hashlib import sha256

import numpy as np
import pandas as pd
import pytest
import shapely
from scipy.stats import ks_2samp

from marchland import MarchlandError, open_results, run, write_country
from marchland.analysis.replications.papers import replicate
from marchland.analysis.replications.uganda.replication import study_space_time
from marchland.scenarios.presets.fictional import country_folder
from marchland.scenarios.scenario import Scenario


def scenario(**districts):
    document = {
        "districts": {"file": "districts.geojson", **districts},
        "history": {"files": ["events.csv"], "since": "2023-01"},
        "rules": {"violence": {"type": "national_events", "lags": 1}},
    }
    return Scenario(document, country_folder())


def test_the_ugandan_coefficients_and_diagnostics(shared):
    result = replicate("uganda", data=shared / "data")
    tables = [block for block in result.report().blocks if block["type"] == "table"]
    notebook, restored, logs = (row[1:] for row in tables[1]["rows"])
    assert notebook[:7] == ["2.3284", "0.0137", "0.0085", "0.0021", "-0.0014", "0.0051", "1448.4"]
    assert restored[:7] == ["2.3140", "0.0138", "0.0086", "0.0021", "-0.0014", "0.0051", "1490.8"]
    assert float(restored[7]) == pytest.approx(8.3, abs=0.05)
    assert (logs[6], restored[-1], logs[-1]) == ("1358.0", "100%", "0%")
    verdicts = result.comparison.set_index("finding")["verdict"]
    assert (verdicts[["Coefficients", "Deviance", "Gelman-Rubin factor"]] == "reproduced").all()


def test_a_study_of_ones_own_events(tmp_path):
    study = study_space_time(scenario(), out=tmp_path)
    assert (study.sampler["gelman_rubin"] < 1.1).all()
    assert (study.sampler["gap_to_exact"] < 0.04).all()
    assert list(pd.read_csv(tmp_path / "places.csv")) == ["chain", "latitude", "longitude"]
    observed = study.scenario.history.panel.series["events"].sum(axis=1).mean()
    assert study.futures.sum(axis=1).mean() == pytest.approx(observed, rel=0.25)


def test_a_study_hashes_its_scenario_and_every_file_that_it_names(tmp_path):
    write_country(tmp_path)
    lake = shapely.to_geojson(shapely.Point(scenario().setup.world.centers[0, ::-1]).buffer(0.01))
    (tmp_path / "lake.geojson").write_text(lake, encoding="utf-8")
    (tmp_path / "mine.toml").write_text(
        'districts.file = "districts.geojson"\n'
        'history = {files = "events.csv", since = "2024-01"}\n'
        'rules.violence = {type = "national_events", lags = 1, water = "lake.geojson"}',
        encoding="utf-8",
    )
    study_space_time(tmp_path / "mine.toml", out=tmp_path / "out")
    inputs = json.loads((tmp_path / "out/run.json").read_text(encoding="utf-8"))["inputs"]
    assert {each["file"]: each["sha256"] for each in inputs} == {
        name: sha256((tmp_path / name).read_bytes()).hexdigest()
        for name in ("mine.toml", "districts.geojson", "events.csv", "lake.geojson")
    }


def test_a_study_needs_polygons(tmp_path):
    world = scenario().setup.world
    points = pd.DataFrame(world.centers, world.ids, ["latitude", "longitude"])
    points.to_csv(tmp_path / "points.csv", index_label="id")
    with pytest.raises(MarchlandError, match="polygons"):
        study_space_time(scenario(file=str(tmp_path / "points.csv")))


def test_the_replication_without_data_says_that_it_is_invented():
    result = replicate("uganda")
    assert "invented country" in result.report().finding
    assert result.comparison["verdict"][0] == "not comparable"


def test_the_study_of_a_scenario_locates_every_simulated_event(tmp_path):
    mine = scenario().with_settings({"run.steps": 2})
    result = replicate("uganda", scenario=mine, out=tmp_path)
    events, world = pd.read_parquet(tmp_path / "located_events.parquet"), mine.setup.world
    cells = events["step"] - 1, events["district"].map(world.numbers), events["replicate"]
    counts = np.zeros(result.study.futures.shape)
    np.add.at(counts, cells, 1)
    assert (counts == result.study.futures).all()
    inside = mine.districts.shapes[cells[1]]
    assert shapely.intersects_xy(inside, events["longitude"], events["latitude"]).all()
    exact = result.study.check.exact
    assert ks_2samp(events[["latitude", "longitude"]], exact).statistic.max() < 0.04
    assert set(result.comparison["verdict"]) == {"not comparable"}


def test_an_event_keeps_its_place_in_any_block_and_arm():
    rule = scenario().setup.rules["violence"]
    everywhere = np.ones((1, len(rule.learned.shares), 2))
    few = pd.DataFrame(rule.locate(everywhere[..., :1], [3], [7], seed=1))
    many = pd.DataFrame(rule.locate(2 * everywhere, [3], [6, 7], seed=1))
    assert len(few.merge(many).drop_duplicates()) == len(few)
    places = few[["latitude", "longitude"]].to_numpy()
    assert (rule.land.locate(places) == few["district"]).all()


def test_a_run_stores_each_arms_located_events(tmp_path):
    calm = {"target": "event_rate", "scale": 0}
    settings = {"run.steps": 2, "run.replicates": 3, "interventions.calm": calm}
    result = run(scenario(), settings=settings, out=tmp_path)
    keys = ["arm", "replicate", "step", "district"]
    counts = result.results.query("step > 0 and events > 0").set_index(keys)["events"]
    assert open_results(tmp_path).located_events.groupby(keys).size().to_dict() == counts.to_dict()

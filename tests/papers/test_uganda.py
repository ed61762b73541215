import pandas as pd
import pytest

from marchland import MarchlandError
from marchland.analysis.replications.papers import replicate
from marchland.analysis.replications.uganda.study import study_space_time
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
    tables = [block for block in result.page.blocks if block["type"] == "table"]
    notebook, restored, logs = (row[1:] for row in tables[1]["rows"])
    assert notebook[:7] == ["2.3284", "0.0137", "0.0085", "0.0021", "-0.0014", "0.0051", "1448.4"]
    assert restored[:7] == ["2.3140", "0.0138", "0.0086", "0.0021", "-0.0014", "0.0051", "1490.8"]
    assert float(restored[7]) == pytest.approx(8.3, abs=0.05)
    assert (logs[6], restored[-1], logs[-1]) == ("1358.0", "100%", "0%")
    verdicts = result.comparison.set_index("finding")["verdict"]
    assert (verdicts[["Coefficients", "Deviance", "Gelman-Rubin factor"]] == "Reproduced").all()


def test_a_study_of_ones_own_events(tmp_path):
    study = study_space_time(scenario(), out=tmp_path)
    assert (study.sampler["gelman_rubin"] < 1.1).all()
    assert (study.sampler["gap_to_exact"] < 0.04).all()
    assert list(pd.read_csv(tmp_path / "places.csv")) == ["chain", "latitude", "longitude"]
    observed = study.scenario.history.panel.series["events"].sum(axis=1).mean()
    assert study.futures.sum(axis=1).mean() == pytest.approx(observed, rel=0.25)


def test_a_study_needs_polygons(tmp_path):
    world = scenario().setup.world
    points = pd.DataFrame(world.centers, world.ids, ["latitude", "longitude"])
    points.to_csv(tmp_path / "points.csv", index_label="id")
    with pytest.raises(MarchlandError, match="polygons"):
        study_space_time(scenario(file=str(tmp_path / "points.csv")))


def test_the_replication_without_data_says_that_it_is_invented():
    result = replicate("uganda")
    assert "fictional country" in result.page.finding
    assert result.comparison["verdict"][0] == "Not comparable: invented data"

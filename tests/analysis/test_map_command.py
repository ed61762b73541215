import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

from marchland.analysis.cognitive_maps.running import WhatIf
from marchland.analysis.cognitive_maps.study import study_map
from marchland.scenarios.readers.maps.read import read_map

RATINGS = "aid -> jobs (+),jobs -> <i>unrest</i> (-)\nH,M\nM,VH\nH,+L\n"


@pytest.fixture
def ratings(tmp_path):
    (tmp_path / "ratings.csv").write_text(RATINGS, encoding="utf-8")
    return tmp_path / "ratings.csv"


def test_the_command_reports_fits_and_converts(command, ratings):
    aid = np.linspace(0.1, 1, 12)
    pd.DataFrame({"aid": aid, "jobs": np.tanh(0.4 * aid)}).to_csv("cases.csv", index=False)
    words = ["--set", "memory=0", "--start", "aid=1", "--hold", "aid=0", "--fit", "cases.csv"]
    result = command("map", ratings, *words, "--save-as", "fitted.mmp", "--json")
    found = json.loads(result.stdout)
    assert found["concepts"] == ["aid", "jobs", "<i>unrest</i>"]
    assert (found["ending"], found["experts"]) == ("fixed point", 3)
    assert found["what_ifs"][1]["difference"] == pytest.approx(-np.tanh(0.4), abs=0.01)
    assert read_map("fitted.mmp").links() == read_map("map-results/fitted_map.csv").links()
    page = Path("map-results/report.html").read_text(encoding="utf-8")
    assert "Experts disagree on the sign of 1" in page
    assert "Fitted weights" in page
    assert "<i>" not in page
    record = json.loads(Path("map-results/run.json").read_text(encoding="utf-8"))
    assert [each["file"] for each in record["inputs"][:2]] == ["ratings.csv", "cases.csv"]


def test_what_ifs_carry_the_experts_disagreement(ratings):
    changes = {"none": WhatIf(hold={"aid": 0})}
    row = study_map(ratings, settings={"memory": 0}, what_ifs=changes).what_ifs.iloc[1]
    assert row.low < row.difference < row.high < 0


def test_the_fcmpy_preset_brings_its_rating_method_unless_told_otherwise(ratings):
    def links(**settings):
        return study_map(ratings, settings={"preset": "fcmpy", **settings}).file.map.links()

    assert links() == read_map(ratings, ratings="fcmpy").links() != links(ratings="paper")


def test_a_mental_modeler_file_runs_as_it_does_there(command, shared):
    result = command("map", shared / "data/maps/wetland_legacy_letters.mmp")
    assert "A lot of fish die: Livelihood -0.380" in result.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--push", "job=0.5"], "Did you mean 'jobs'"),
        (["--push", "jobs"], "CONCEPT=X"),
        (["--hold", "jobs=nan"], "give 0 to 1"),
        (["--set", "gian=1"], "Did you mean 'gain'"),
        (["--save-as", "ratings.csv"], "which is an input"),
        (["--save-as", "map.pdf"], "Cannot write map.pdf"),
    ],
)
def test_bad_input_gives_a_message_and_changes_nothing(command, ratings, words, message):
    result = command("map", ratings, *words)
    assert result.exit_code != 0
    assert message in result.stderr
    assert [file.name for file in Path().iterdir()] == ["ratings.csv"]
    assert ratings.read_text(encoding="utf-8") == RATINGS


@pytest.mark.parametrize(
    "words", [("--spread", 0.1), ("--layout", "matrix"), ("--save-as", "map-results/weights.csv")]
)
def test_an_option_that_would_come_to_nothing_is_refused(command, words):
    Path("small.csv").write_text("source,target,weight\na,b,0.5\n", encoding="utf-8")
    result = command("map", "small.csv", *words)
    assert result.exit_code == 1
    assert words[0] in result.stderr


def test_random_starts_give_the_spread_over_draws(command):
    Path("small.csv").write_text("source,target,weight\naid,jobs,0.5\n", encoding="utf-8")
    words = ["--set", "memory=0", "--set", "initial.aid.uniform=[0, 1]", "--hold", "aid=1"]
    for seed in (0, 1):
        found = json.loads(command("map", "small.csv", *words, "--seed", seed, "--json").stdout)
        ends = [found[key]["jobs"] for key in ("final_low", "final", "final_high")]
        # The mean of tanh(x / 2) over 0 to 1 is 2 ln cosh(1 / 2).
        expected = np.array([np.tanh(0.025), 2 * np.log(np.cosh(0.5)), np.tanh(0.475)])
        assert ends == pytest.approx(expected, abs=0.025)
        changes = [found["what_ifs"][1][key] for key in ("high", "difference", "low")]
        assert changes == pytest.approx(np.tanh(0.5) - np.array(ends))
    assert "means of 200 draws" in command("map", "small.csv", *words).stdout
    assert "final_high" in pd.read_csv("map-results/concepts.csv")


def test_a_driver_with_a_random_start_and_no_column_is_fitted_at_its_mean(tmp_path):
    (tmp_path / "small.csv").write_text("source,target,weight\naid,jobs,0.5\n", encoding="utf-8")
    settings = {"memory": 0, "initial.aid.uniform": [0, 1]}
    cases = pd.DataFrame({"jobs": np.full(20, np.tanh(0.4))})
    fit = study_map(tmp_path / "small.csv", settings=settings, fit=cases).fit
    assert fit.links.fitted[0] == pytest.approx(0.8, abs=0.02)


def test_a_slow_map_is_run_to_its_limit_unless_a_stopping_rule_is_named(tmp_path):
    (tmp_path / "slow.csv").write_text("source,target,weight\naid,jobs,0.01\n", encoding="utf-8")
    settings = {"memory": 0.97, "initial": {"aid": 0.2, "jobs": 0}}
    limit = brentq(lambda jobs: np.tanh(0.97 * jobs + 0.002) - jobs, 0, 1)
    usual = study_map(tmp_path / "slow.csv", settings=settings)
    named = study_map(tmp_path / "slow.csv", settings={**settings, "preset": "paper"})
    assert usual.run.final["jobs"] == pytest.approx(limit, abs=0.001)
    assert named.run.final["jobs"] < limit - 0.02


def test_every_participants_file_is_hashed_each_time(tmp_path):
    for name, weight in (("a.csv", 0.2), ("b.csv", 0.4)):
        (tmp_path / name).write_text(f"source,target,weight\nx,y,{weight}\n", encoding="utf-8")
    for _ in range(2):
        assert [each["file"] for each in study_map(tmp_path).record["inputs"]] == ["a.csv", "b.csv"]

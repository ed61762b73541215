import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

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
    assert [each["file"] for each in record["inputs"]] == ["ratings.csv", "cases.csv"]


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
        (["--push", "jobs"], "a concept and a number"),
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

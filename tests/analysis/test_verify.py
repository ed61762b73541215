"""A folder of results is rerun from its record, here or on a reviewer's computer."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import marchland
from marchland.analysis.results.verify import verify
from marchland.scenarios import registry
from marchland.scenarios.files import file_hash

SCENARIO = """
districts.links = [["a", "b"], ["b", "c"]]
run = { steps = 3, replicates = 4, outcomes = ["unrest"] }
interventions.jobs = { target = "jobs", push = 0.3 }
sweep."rules.society.gain" = [0.5, 1.0]

[rules.society]
type = "cognitive_map"
map = "../data/map.csv"
default_initial.uniform = [0, 1]
"""
MAP = "source,target,weight\njobs,unrest,-0.3\n"


@pytest.fixture
def study(tmp_path, monkeypatch):
    for name, text in {"model/study.toml": SCENARIO, "data/map.csv": MAP}.items():
        (tmp_path / "author" / name).parent.mkdir(parents=True)
        (tmp_path / "author" / name).write_text(text, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "author/model/study.toml"


def named(result):
    return set(zip(result.differences["kind"], result.differences["name"], strict=True))


def edit_record(folder, change):
    record = json.loads(Path(folder, "run.json").read_bytes())
    change(record)
    Path(folder, "run.json").write_text(json.dumps(record), encoding="utf-8")


@pytest.mark.parametrize("job", ["run", "sweep"])
def test_a_command_agrees_with_its_settings_and_leaves_the_folder_alone(study, command, job):
    command(job, study, "--seed", 5, "--set", "run.steps=2", "--out", "out")
    before = {file: file.read_bytes() for file in Path("out").iterdir()}

    result = command("verify", "out")

    assert (result.exit_code, result.stdout) == (0, "The results agree with the rerun.\n")
    assert {file: file.read_bytes() for file in Path("out").iterdir()} == before
    assert "author" not in Path("out/run.json").read_text(encoding="utf-8")


def test_a_changed_input_is_named_though_an_unchanged_copy_is_near(study, command):
    marchland.run(study, out="out")
    shutil.copy("author/data/map.csv", "map.csv")
    Path("author/data/map.csv").write_text(MAP.replace("3", "4"), encoding="utf-8")

    assert {("input", "map.csv"), ("numbers", "effects.csv")} <= named(verify("out"))
    assert command("verify", "out").exit_code == 1
    assert verify("out", inputs="map.csv").agrees


def test_a_comment_or_a_version_that_changes_no_number_is_told_and_passes(study):
    marchland.run(study, out="out")
    study.write_text(SCENARIO + "# A comment.", encoding="utf-8")
    edit_record("out", lambda record: record["versions"].update(numpy="1.0"))

    result = verify("out")

    assert result.agrees
    assert named(result) == {("input", "study.toml"), ("version", "numpy")}


@pytest.mark.parametrize(("change", "agrees"), [(1e-13, True), (1e-6, False)])
def test_numbers_may_differ_only_by_rounding(study, change, agrees):
    effects = marchland.run(study, out="out").effects
    effects.assign(low=effects["low"] * (1 + change)).to_csv("out/effects.csv", index=False)
    assert named(verify("out")) == {("numbers", "effects.csv")}

    digest = {"effects.csv": file_hash("out/effects.csv")}
    edit_record("out", lambda record: record["outputs"].update(digest))

    assert verify("out").agrees == agrees


@pytest.mark.parametrize("loaded", [Path, marchland.load_scenario])
def test_a_reviewer_needs_only_the_record_and_the_files_in_any_layout(
    study, loaded, tmp_path_factory, monkeypatch
):
    marchland.run(loaded(study), out="out")
    inbox, mail = (tmp_path_factory.mktemp("review") / "a/b/c/d" for _ in range(2))
    for folder, files in {inbox: ["out/run.json"], mail: [study, "author/data/map.csv"]}.items():
        folder.mkdir(parents=True)
        for file in files:
            shutil.move(file, folder)
    monkeypatch.chdir(inbox)

    lost = verify(inbox)

    assert not lost.agrees
    assert ("input", "map.csv") in named(lost)
    assert named(verify(inbox, inputs=mail)) == set()


def test_code_runs_only_if_it_is_passed(study, command):
    code = """
from pathlib import Path
from marchland import district_rule
Path("ran").touch()

@district_rule(unrest=1.0)
def fading(district, neighbors):
    return 0.5 * district.unrest
"""
    Path("mine.py").write_text(code, encoding="utf-8")
    own = ("--set", "rules={own={type='fading'}}", "--set", "interventions={}")
    assert command("run", study, "--rules", "mine.py", *own, "--out", "out").exit_code == 0
    Path("ran").unlink()
    registry.OWN_RULES.clear()
    registry.settings_for.cache_clear()
    edit_record("out", lambda record: record["call"]["arguments"].update(rules="mine.py"))

    refused = command("verify", "out")

    assert (refused.exit_code, Path("ran").exists()) == (1, False)
    assert "--rules mine.py" in refused.stdout
    assert named(verify("out", rules="mine.py")) == set()
    Path("mine.py").write_text(code.replace("0.5", "0.6"), encoding="utf-8")
    assert {("code", "mine.py"), ("numbers", "results.parquet")} <= named(
        verify("out", rules="mine.py")
    )


def test_a_record_can_call_only_a_job(study):
    marchland.run(study, out="out")
    edit_record("out", lambda record: record["call"].update(function="write_country"))

    assert "no job 'write_country'" in verify("out").differences["detail"].item()


def test_what_ifs_are_recorded_and_a_data_frame_is_asked_for(study):
    cases = pd.DataFrame({"jobs": [0.1, 0.5, 0.9], "unrest": [0.2, 0.1, 0.0]})
    what_ifs = {"more": marchland.WhatIf(push={"unrest": 0.2})}
    marchland.study_map("author/data/map.csv", what_ifs=what_ifs, fit=cases, out="out")

    assert "arguments={'fit': ...}" in verify("out").differences["detail"].item()
    assert named(verify("out", arguments={"fit": cases})) == set()

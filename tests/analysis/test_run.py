import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats

import marchland
from marchland import MarchlandError, Scenario
from marchland.analysis.results.workers import in_order
from marchland.scenarios import registry
from marchland.scenarios.presets.fictional import copy_country

SMALL = {
    "title": "<script>alert(1)</script>",
    "districts": {"links": [["AF0101", "007"], ["007", "7"]]},
    "run": {"steps": 3, "replicates": 4, "seed": 7},
    "rules": {
        "society": {
            "type": "cognitive_map",
            "links": [["jobs", "unrest", -0.5], ["calm", "unrest", -0.1]],
            "default_initial": {"uniform": [0, 1]},
            "initial": {"calm": 0},
        }
    },
    "interventions": {
        "nothing": {"target": "unrest", "push": 0},
        "=aid": {"target": "calm", "push": 0.5, "where": {"district": "007"}},
    },
}


def test_replicates_differ_and_an_empty_intervention_is_the_baseline():
    results = marchland.run(Scenario(SMALL)).results.set_index("arm")
    baseline = results.loc["baseline"].reset_index(drop=True)
    assert_frame_equal(results.loc["nothing"].reset_index(drop=True), baseline)
    assert baseline.groupby("replicate")["jobs"].sum().nunique() == 4
    assert baseline["district"].unique().tolist() == ["AF0101", "007", "7"]


def test_no_workers_are_refused():
    with pytest.raises(MarchlandError, match="at least 1 worker"):
        list(in_order(abs, [1], 0))


def test_tables_are_identical_for_one_and_two_workers():
    settings = {"run.replicates": 300, "run.steps": 6}
    one, two = (
        marchland.run(marchland.demo_scenario(), settings=settings, workers=n) for n in (1, 2)
    )
    for table in ("results", "groups", "effects"):
        assert_frame_equal(getattr(one, table), getattr(two, table), check_exact=True)


def test_effects_can_be_recomputed_from_the_results():
    result = marchland.run(marchland.demo_scenario(), settings={"run.replicates": 12})
    world = result.scenario.setup.world
    north = np.array(world.ids)[np.isin(world.provinces, ["Highmoor", "Northmark", "Eastfell"])]
    rows = result.results[(result.results["step"] > 0) & result.results["district"].isin(north)]
    effects = result.effects.set_index(["arm", "area", "outcome"])
    for outcome, how in (("deaths", "sum"), ("rebelliousness", "mean")):
        runs = rows.groupby(["arm", "replicate"])[outcome].agg(how)
        level, change = runs["baseline"].mean(), (runs["jobs"] - runs["baseline"]).mean()
        interval = stats.ttest_rel(runs["jobs"], runs["baseline"]).confidence_interval()
        assert_allclose(
            effects.loc["jobs", "targeted", outcome], [level, change, *interval, change / level]
        )


def test_the_relative_change_from_zero_is_empty_and_text_stays_text(tmp_path):
    marchland.run(Scenario(SMALL), out=tmp_path)
    effects = pd.read_csv(tmp_path / "effects.csv").set_index(["arm", "area", "outcome"])
    calm = effects.loc["'=aid", "targeted", "calm"]
    assert (calm["baseline"], calm["difference"]) == (0, 0.5)
    assert np.isnan(calm["relative"])
    assert "<script>" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_demo_writes_everything_and_teaches_its_lesson(command, tmp_path):
    answer = json.loads(
        command("demo", "--out", "d", "--json", "--set", "run.replicates=32").stdout
    )
    effects = pd.DataFrame(answer["effects"]).query("area == 'all' and outcome == 'events'")
    change = effects.set_index("arm")["relative"]
    assert change["both"] < min(change["jobs"], change["patrols"])
    assert max(change) < -0.05
    groups = pd.read_parquet(tmp_path / "d/groups.parquet")
    first = groups[groups["group"].isin(groups.loc[groups["step"] == 0, "group"])]
    assert first.groupby("group")["district"].nunique().min() > 1
    record = json.loads((tmp_path / "d/run.json").read_text(encoding="utf-8"))
    assert record["settings"]["run"]["replicates"] == 32
    assert "events.csv" in record["receipt"]["Files"]
    assert {"scenario.toml", "events.csv", "map.csv"} < {each["file"] for each in record["inputs"]}
    assert pq.read_metadata(tmp_path / "d/results.parquet").metadata[b"marchland_format_version"]
    report = (tmp_path / "d/report.html").read_text(encoding="utf-8")
    assert "is invented" in report
    assert "UCDP" not in report
    assert not re.search(r"""(src=|href=|url\()["']?(https?:|//)""", report)


def test_the_demo_keeps_a_users_edits(tmp_path):
    (tmp_path / "d/inputs").mkdir(parents=True)
    (tmp_path / "d/inputs/map.csv").write_text("mine", encoding="utf-8")
    copy_country(tmp_path / "d/inputs")
    assert (tmp_path / "d/inputs/map.csv").read_text(encoding="utf-8") == "mine"
    assert (tmp_path / "d/inputs/scenario.toml").exists()


def test_a_refused_demo_adds_nothing(command, tmp_path):
    (tmp_path / "report.html").write_text("mine", encoding="utf-8")
    assert "a file of your own" in command("demo", "--out", ".").stderr
    assert [file.name for file in tmp_path.iterdir()] == ["report.html"]


def test_real_groups_are_mapped_only_on_request(tmp_path):
    scenario = marchland.write_country(tmp_path)
    events = pd.read_csv(tmp_path / "events.csv").assign(country="Tarsavia")
    events.to_csv(tmp_path / "events.csv", index=False)
    small = {"run.replicates": 2, "run.outcomes": ["events", "presence"]}

    hidden, shown = (
        marchland.run(scenario, settings=small, show_groups=show).report().html()
        for show in (False, True)
    )

    for title in ("Presence, average", "patrols: change in events"):
        assert (title in hidden, title in shown) == (False, True)
    assert "jobs: change in events" in hidden


def test_the_finding_tells_what_no_district_holds():
    faults = Path(__file__).parents[1] / "faults"
    scenario = {
        "districts": {"file": faults / "districts.geojson"},
        "history": {"files": [faults / "vague-share/events.csv"]},
        "rules": {"violence": {"type": "event_process"}},
        "run": {"replicates": 2},
    }
    assert "cover the districts only. No district is known for" in marchland.run(scenario).finding


def test_a_map_that_never_settles_is_reported():
    rivals = [[a, b, -1.0] for a in "abc" for b in "abc" if a != b]
    rule = {
        "type": "cognitive_map",
        "links": rivals,
        "preset": "mental_modeler",
        "transfer": "tanh",
    }
    scenario = Scenario({**SMALL, "rules": {"map": rule}, "interventions": {}})
    assert "had not settled" in marchland.run(scenario).report().html()


def test_results_replace_neither_another_commands_nor_an_input(tmp_path):
    scenario = marchland.write_country(tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    small = {"run.replicates": 1, "run.outcomes": "events", "interventions": {}}
    with pytest.raises(MarchlandError, match=r"districts\.geojson, which is an input"):
        marchland.run(scenario, settings=small, out=tmp_path)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before

    marchland.run(scenario, settings=small, out=tmp_path / "out")
    with pytest.raises(MarchlandError, match="holds the results of 'run'"):
        marchland.sweep(scenario, out=tmp_path / "out")
    assert not (tmp_path / "out/points.sqlite").exists()


def test_a_result_never_reads_a_later_runs_table(tmp_path):
    plain = {**SMALL, "interventions": {}}
    first = marchland.run(Scenario(plain, name="Not a file"), out=tmp_path)
    second = marchland.run(plain, settings={"run.steps": 1}, out=tmp_path)
    assert second.results["step"].max() == 1
    with pytest.raises(MarchlandError, match="has been replaced"):
        _ = first.results


def test_the_finding_names_an_intervention_that_does_nothing():
    idle = marchland.run(SMALL).finding.partition("No outcome changes at all")[2]
    assert "nothing" in idle
    assert "aid" not in idle


@pytest.mark.parametrize("rule", ["event_process", "analog", "national_events"])
def test_a_peaceful_history_runs(rule, tmp_path):
    months = pd.period_range("2022-01", "2024-12", freq="M")
    rows = "".join(f"{district},{month},0,0\n" for district in "ab" for month in months)
    (tmp_path / "peace.csv").write_text(f"district,month,events,deaths\n{rows}", encoding="utf-8")
    scenario = {
        "districts": {"links": [["a", "b"]]},
        "history": {"files": [tmp_path / "peace.csv"]},
        "run": {"replicates": 2},
        "rules": {"violence": {"type": rule}},
    }
    assert marchland.run(scenario).results["events"].sum() == 0


def test_a_killed_worker_is_reported():
    with pytest.raises(MarchlandError, match="worker process was killed"):
        list(in_order(lambda job: os.kill(os.getpid(), signal.SIGTERM), range(2), workers=2))


def test_workers_need_no_main_guard_and_take_a_lambda(tmp_path):
    script = f"""
import marchland
marchland.register("own", marchland.district_rule(luck=0.0)(lambda d, neighbors: d.random()))
scenario = {{**{SMALL!r}, "rules": {{"r": {{"type": "own"}}}}, "interventions": {{}}}}
results = marchland.run(scenario, workers=2, settings={{"run.replicates": 600}}).results
print(results.query("step > 0")["luck"].nunique())
"""
    (tmp_path / "analysis.py").write_text(script, encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "analysis.py"], cwd=tmp_path, capture_output=True, timeout=120
    )
    assert done.stdout.split() == [b"5400"], done.stderr


def test_a_rule_class_of_the_running_script_is_swept_on_two_workers(tmp_path):
    script = """
from __future__ import annotations
from dataclasses import dataclass
from typing import Literal
import marchland

@dataclass(frozen=True, kw_only=True)
class Grow(marchland.Rule):
    by: float
    sign: Literal[1, -1] = 1
    writes = (marchland.Field("x", initial=0.0),)

    def update(self, step, signals):
        return {"x": step.state["x"] + self.sign * self.by}

marchland.register("grow", Grow)
scenario = {
    "districts": {"ids": ["a"]},
    "run": {"steps": 1, "replicates": 1},
    "rules": {"r": {"type": "grow", "by": 0}},
    "sweep": {"rules.r.by": [2, 3]},
}
print(*marchland.sweep(scenario, workers=2).points["x"])
"""
    (tmp_path / "study.py").write_text(script, encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "study.py"], cwd=tmp_path, capture_output=True, timeout=240
    )
    assert done.stdout.split() == [b"2.0", b"3.0"], done.stderr


def test_workers_end_when_their_program_is_killed():
    script = """
import os, time
from marchland.analysis.results.workers import in_order
for pid in in_order(lambda job: os.getpid(), range(2), workers=2):
    print(pid, flush=True)
    time.sleep(120)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as program:
        worker = psutil.Process(int(program.stdout.readline()))
        program.kill()
    deadline = time.monotonic() + 60
    with suppress(psutil.NoSuchProcess):
        while worker.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_a_run_too_large_to_record_is_refused():
    with pytest.raises(MarchlandError, match=r"run\.record"):
        marchland.run(Scenario(SMALL), settings={"run.replicates": 10**6, "run.steps": 1000})


def test_the_worked_example_runs_from_its_file(shared):
    results = marchland.run(shared / "scenarios/three_districts.toml").results.query("step == 2")
    assert_allclose(results["development"], [0.512463, 0.399042, 0.311837], atol=1e-6)
    assert_allclose(results["rebelliousness"], [0, 0, 0.371546], atol=1e-6)


def test_nigeria_follows_its_history_and_any_replicate_replays_in_mesa(shared):
    result = marchland.run(shared / "scenarios/nigeria.toml", settings={"run.replicates": 40})
    scenario, effects = result.scenario, result.effects.set_index(["arm", "area", "outcome"])
    last_year = scenario.history.panel.series["events"][-12:].sum()
    assert effects.loc[("both", "all", "events"), "baseline"] == pytest.approx(last_year, rel=0.3)
    assert effects.loc[("both", "targeted", "events"), "high"] < 0

    model = scenario.model("both", replicate=37)
    for _ in range(12):
        model.step()
    chosen = "arm == 'both' and replicate == 37 and step == 12"
    for outcome in scenario.outcomes:
        assert_array_equal(model.districts.get(outcome), result.results.query(chosen)[outcome])
    places = result.groups.query(chosen)["district"].fillna("").tolist()
    assert result.groups.query(chosen)["events"].tolist() == model.groups.get("events")
    assert [place or "" for place in model.groups.get("district")] == places


def test_the_results_file_grows_no_faster_than_its_rows(tmp_path):
    def size(side):
        grid = {"districts": {"generate": {"type": "grid", "rows": side, "columns": side}}}
        start = {"rules.society.default_initial": 0.5, "run.steps": 24, "interventions": None}
        result = marchland.run(SMALL | grid, settings=start, workers=1)
        return result.streamed["results"].source.size

    assert size(60) < 4.4 * size(30)


def test_a_users_own_groups_get_the_table(monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Bands(marchland.Rule):
        writes = (marchland.Kind("groups", names=["Ash"]),)

        def start(self, step):
            return {"groups": marchland.Population.placed(self.writes[0], step.shape, [1, 0])}

    monkeypatch.setitem(registry.OWN_RULES, "bands", Bands)
    document = {"districts": {"ids": ["a", "b"]}, "rules": {"bands": {"type": "bands"}}}
    table = marchland.run(document, settings={"run": {"steps": 1, "replicates": 1}}).groups

    assert table["district"].tolist() == ["b", "a"] * 2
    assert table["group"].dropna().tolist() == ["Ash"] * 2
    assert table["events"].isna().all()

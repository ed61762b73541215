"""What the page is told of each step."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from marchland import Scenario, demo_scenario, load_scenario
from marchland.analysis.app import replay
from marchland.scenarios.registry import load_rules


def test_each_neighbors_push_matches_a_hand_calculation(new_page, in_a_row):
    frame = new_page(Scenario(in_a_row)).frame(1, "D", district=1, phases=True)

    # The rate adds -0.1 x (0.1, 0.6) / 2. The threshold's 0.025 is shared as 0.3 to -0.01.
    (push,) = frame["why"]["neighbors"]["pushes"]
    assert frame["why"]["neighbors"]["districts"] == [0, 2]
    assert_allclose(push["parts"], [-0.005 + 0.025 * 30 / 29, -0.03 - 0.025 / 29], atol=1e-7)
    assert push["total"] == pytest.approx(-0.01)
    assert_allclose(frame["phase"]["values"], [-0.06, -0.01, -0.02])
    assert_allclose(frame["maps"][0], [0.616909, 0.438199, 0.388473], atol=1e-6)


def test_pushes_follow_a_parameter_that_is_changed_in_one_district(new_page, in_a_row):
    page = new_page(Scenario(in_a_row))
    change = {
        "target": "society.couplings.1.rate",
        "hold": 0,
        "where": {"district": "2"},
        "start": 1,
    }
    page.edit("intervene", change=change)
    frame = page.frame(1, "D", district=1, phases=True)

    assert frame["why"]["neighbors"]["pushes"][0]["total"] == pytest.approx(0.025)
    assert_allclose(frame["phase"]["values"], [-0.06, 0.025, -0.02])


@given(st.lists(st.integers(0, 24), min_size=1, max_size=5))
def test_the_timeline_gives_the_same_step_in_any_order(new_page, steps):
    track = new_page().tab.session.tracks[0]
    for step in steps:
        found = track.engine(step)
    engine = demo_scenario().engine()
    engine.step(steps[-1])
    assert_array_equal(found.state["deaths"], engine.state["deaths"])


def test_a_frame_does_not_grow_with_the_step(page):
    page.edit("set_run", key="steps", value=500)
    sizes = []
    for step in (130, 500):
        frame = page.frame(step, "jobs", known=step, district=3)
        # Groups are born as the run goes on. Each has one marker, for this step alone.
        (markers,), names = (frame["traces"][0].pop(key) for key in ("agents", "names"))
        groups = page.tab.session.tracks[0].engine(step).agents("groups")
        assert len(markers) == len(names) == (groups["district"] >= 0).sum()
        sizes.append(len(json.dumps(frame)))
    early, late = sizes
    assert late < 1.1 * early


@pytest.mark.parametrize("name", ["rebellion", "bands"])
def test_users_agents_play_as_markers_when_few_and_as_counts_when_many(
    new_page, recorded, shared, name, tmp_path
):
    load_rules(shared / "examples" / f"{name}.py")
    fewer = {"rules.citizens.count": 2000, "rules.police.count": 80, "run.steps": 50}
    scenario = load_scenario(
        shared / "examples" / f"{name}.toml", fewer if name == "rebellion" else {}
    )
    kind, page, engine = (
        "police" if name == "rebellion" else "bands",
        new_page(scenario),
        scenario.engine(),
    )
    engine.step(3)
    stage = page.ask("describe")["stage"]

    frame = page.frame(3, kind, district=0)

    markers = [each for each in frame["traces"][0]["agents"][3] if stage["kinds"][each[1]] == kind]
    homes = engine.agents(kind)["district"]
    assert [each[3:] for each in markers] == [stage["districts"]["points"][at] for at in homes]
    assert [sum(each["counts"]) for each in frame["crowds"][0]] == [2000] * (name == "rebellion")
    assert frame["why"]["own"][0][0] == kind
    assert page.frame(3, kind, agent=markers[1][0])["agent"]["district"] == homes[1]
    replay.write_replay(scenario, tmp_path / "replay.html")
    assert markers[0] in recorded(tmp_path / "replay.html")["arms"][0]["agents"][3]


def test_a_long_replay_keeps_the_outcomes_and_says_that_it_is_cut(recorded, tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "MAX_VALUES", 4 * 120 * 3 * 11)
    replay.write_replay(demo_scenario(), tmp_path / "replay.html")

    recording = recorded(tmp_path / "replay.html")
    assert np.shape(recording["arms"][3]["values"]) == (3, 11, 120)
    assert "the first 10 of 24 steps" in recording["settings"]["note"]


def test_a_district_with_no_counts_does_not_hide_the_recorded_past(new_page, tmp_path):
    months = pd.period_range("2020-01", periods=30, freq="M").astype(str)
    rows = [
        (each, month, count) for month in months for each, count in zip("ab", (1, 2), strict=True)
    ]
    rows += [("c", month, None) for month in months]
    pd.DataFrame(rows, columns=["district", "month", "events"]).to_csv(
        tmp_path / "counts.csv", index=False
    )
    document = {
        "districts": {"links": [["a", "b"], ["b", "c"]]},
        "history": {"files": ["counts.csv"]},
        "rules": {"violence": {"type": "event_process"}},
    }
    fields = new_page(Scenario(document, tmp_path)).ask("describe")["stage"]["fields"]
    assert (fields[0]["name"], fields[0]["past"]) == ("events", [3] * 12)

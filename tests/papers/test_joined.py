from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from marchland import Intervention, MarchlandError, Scenario
from marchland.scenarios.document import read_document
from marchland.scenarios.draws import slot_of
from marchland.scenarios.presets.fictional import country_folder
from marchland.simulation.recording import record_run
from marchland.simulation.rules.analog.rule import INPUTS

FIELDS = {"automaton": "events", "map": "rebelliousness", "groups": "presence"}
#: Each method, with the links and columns that cannot stand without it. Groups need events.
WITHOUT = {
    "automaton": {"rules.violence": {"type": "event_process"}, "rules.access": None},
    "map": {
        **dict.fromkeys(f"rules.{name}" for name in ("society", "disruption", "access")),
        **dict.fromkeys(["rules.foothold", "rules.recruits", "rules.violence.columns.mood"]),
        "rules.violence.simulated": ["presence"],
    },
    "groups": {
        **dict.fromkeys(["rules.groups", "rules.foothold", "rules.recruits"]),
        "rules.violence.columns.groups": None,
        "rules.violence.simulated": ["rebelliousness"],
    },
}


@pytest.fixture(scope="module")
def joined():
    document = read_document(files("marchland.scenarios.presets") / "joined.toml")
    document["history"]["since"] = "2023-01"
    return Scenario(document, country_folder())


def course(scenario, fields, arm="baseline"):
    return record_run(scenario.setup.engine(2), 5, fields, "all", scenario.arms[arm]).values


@pytest.mark.parametrize("removed", FIELDS)
def test_removing_any_method_changes_the_other_two(joined, removed):
    others = [field for method, field in FIELDS.items() if method != removed]
    rest = joined.with_settings({**WITHOUT[removed], "interventions": None, "run.outcomes": others})
    whole, part = course(joined, others), course(rest, others)
    for field in others:
        assert_allclose(whole[field][0], part[field][0])
        assert np.abs(whole[field] - part[field]).max() > 0.005, field


@pytest.mark.parametrize("arm", ["aid", "jobs", "ceasefire"])
def test_an_intervention_on_any_method_reaches_all_three(joined, arm):
    usual, changed = (course(joined, list(FIELDS.values()), each) for each in ("baseline", arm))
    assert all((usual[field] != changed[field]).any() for field in usual)


@pytest.fixture
def small(tmp_path):
    """An invented district whose events follow its last month's: 2, 6, 2, 6 and so on."""
    months = np.arange("2020-01", "2021-01", dtype="datetime64[M]").astype(str)
    table = pd.DataFrame({"district": "a", "month": months, "events": [2, 6] * 6, "amount": 10})
    table.drop(columns="amount")[:10].to_csv(tmp_path / "counts.csv", index=False)
    table.drop(columns="events").to_csv(tmp_path / "aid.csv", index=False)
    analog = {"type": "analog", "outcomes": "events", "weights": "standardized"}
    linear = {"transfer": "linear", "memory": 0, "initial": {"base": 0.5}}
    rules = {
        "violence": {**analog, "columns": {"aid": "amount", "mood": "fear"}, "simulated": "fear"},
        "society": {"type": "cognitive_map", "links": [["base", "fear", 1.0]], **linear},
        "alarm": {"type": "link", "source": "events", "target": "fear", "push": 0.4, "half": 2},
        "access": {"type": "link", "source": "fear", "target": "aid", "elasticity": -2},
    }
    document = {
        "districts": {"ids": ["a"]},
        "history": {"files": ["counts.csv"]},
        "tables": {"aid": {"file": "aid.csv"}},
        "run": {"steps": 2},
        "rules": rules,
    }
    return Scenario(document, tmp_path)


def test_a_concepts_past_follows_the_observed_events(small):
    def past(scenario):
        memory = scenario.setup.rules["violence"].learned
        return memory.library.vectors[:, 2 + memory.layout.own.index("fear")]

    # After 2 events, against the last month's 6, the push is 0.4 (2 / 4 - 6 / 8).
    assert_allclose(past(small), [0.5, 0.4] * 4 + [0.5])
    assert_allclose(past(small.with_settings({"rules.alarm.push": 0.8}))[1], 0.3)
    assert slot_of(small, "rules.alarm.push", [0.1]) is None
    assert slot_of(small, "rules.access.elasticity", [0.1]) is not None


def test_a_link_scales_the_aid_that_is_matched_on(small):
    def aid(scenario, *changes):
        engine = scenario.setup.engine(1, changes)
        engine.step(2)
        return engine.state[INPUTS][0, 0, 0]

    afraid = Intervention(target="fear", hold=0.75)
    assert aid(small, afraid) == pytest.approx(10 * np.exp(-2 * 0.25))
    assert_array_equal(aid(small.with_settings({"rules.access.elasticity": 0}), afraid), 10)
    with pytest.raises(MarchlandError, match="takes elasticity, not push"):
        small.with_settings({"rules.access.elasticity": None, "rules.access.push": 1})

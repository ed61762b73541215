"""Every built-in rule, fitted and run as plain Python, gives what its compiled kernels give."""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import marchland
from marchland.scenarios import registry
from marchland.scenarios.scenario import Scenario

SOCIETY = {
    "type": "cognitive_map",
    "map": "map.csv",
    "memory": 0.6,
    "settle_first": False,
    "default_initial": {"uniform": [0, 1]},
    "couplings": [{"type": "threshold_impact", "source": "jobs", "target": "jobs"}],
}
LINK = {"type": "link", "source": "rebelliousness", "target": "event_rate", "elasticity": 1.0}
MODELS = {
    "map": {"society": {**SOCIETY, "settle": True, "transfer": "sigmoid", "max_iterations": 6}},
    "events": {"violence": {"type": "event_process"}, "society": SOCIETY, "link": LINK},
    "level": {
        "violence": {"type": "event_process"},
        "level": {"type": "national_level", "warning": "warning"},
    },
    "groups": {"violence": {"type": "event_process"}, "groups": {"type": "armed_groups"}},
    "analog": {"violence": {"type": "analog", "nearest": 3, "window": 3, "validation": 1}},
    "national": {"violence": {"type": "national_events"}},
    "exposure": {
        "violence": {"type": "event_process"},
        "exposure": {"type": "exposure", "population": "population.csv"},
    },
}


@patch("marchland.simulation.rules.national_events.rule.SHARE_SAMPLES", 300)
def final_state(folder, rules):
    document = {
        "districts": {"file": "districts.geojson"},
        "history": {"files": ["events.csv"], "since": "2023-11", "until": "2024-12"},
        "run": {"steps": 2},
        "rules": rules,
    }
    engine = Scenario(document, folder).setup.engine(2)
    engine.step(2)
    return {name: engine.state[name] for name in engine.fields}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = marchland.write_country(tmp_path_factory.mktemp("country")).parent
    weeks = pd.date_range("2022-12-31", periods=116, freq="7D").strftime("%Y-%m-%d")
    warning = pd.DataFrame({"country": "Tarsavia", "week": weeks, "draw": 0, "deaths": 70.0})
    (folder / "warning").mkdir()
    warning[:104].to_parquet(folder / "warning" / "history.parquet")
    warning[104:].to_parquet(folder / "warning" / "draws.parquet")
    plain = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-P", __file__, folder], env=plain, check=True)
    return folder


@pytest.mark.parametrize("model", MODELS)
def test_a_model_runs_without_the_compiler(folder, model):
    plain = pickle.loads((folder / f"{model}.pickle").read_bytes())
    compiled = final_state(folder, MODELS[model])

    assert any(values.any() for values in compiled.values())
    for name, values in compiled.items():
        assert_allclose(plain[name], values, rtol=1e-6, atol=1e-9, err_msg=name)


def test_every_built_in_rule_is_among_the_models():
    tried = {rule["type"] for rules in MODELS.values() for rule in rules.values()}
    assert tried == registry._TYPES.keys()


if __name__ == "__main__":
    for model, rules in MODELS.items():
        state = final_state(Path(sys.argv[1]), rules)
        Path(sys.argv[1], f"{model}.pickle").write_bytes(pickle.dumps(state))

"""The rules `analog` and `national_events` in scenario files, and through the commands."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose

from marchland import MarchlandError
from marchland.analysis.planning.allocate import allocate
from marchland.analysis.run import run
from marchland.analysis.sweeps.sweep import sweep
from marchland.scenarios.presets.fictional import write_country
from marchland.scenarios.scenario import load_scenario
from marchland.simulation.rules.analog.layout import PAPER_LAYOUT
from marchland.simulation.rules.analog.rule import INPUTS

DATA = """
districts.file = "districts.geojson"
history = { files = ["events.csv"], since = "2022-01", until = "2024-12" }
tables.aid.file = "aid.csv"
tables.people.file = "population.csv"
run = { steps = 4, replicates = 4, seed = 1 }
"""
ANALOG = """
rules.violence = { type = "analog", columns = { aid = "aid", population = "population" } }
interventions.doubled = { target = "aid", scale = 2 }
"""
TOGETHER = """
rules.groups.type = "armed_groups"
rules.society = { type = "cognitive_map", map = "map.csv", memory = 0.6, gain = 0.6 }
rules.unrest = { type = "link", source = "rebelliousness", target = "event_rate", elasticity = 3 }
interventions.jobs = { target = "jobs", push = 0.5 }
[rules.violence]
type = "analog"
columns = { aid = "aid", groups = "presence" }
simulated = "presence"
nearest = 10
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_country(tmp_path_factory.mktemp("country")).parent


def written(folder, text):
    path = folder / "learned.toml"
    path.write_text(DATA + text, encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def analog(folder):
    return load_scenario(written(folder, ANALOG))


def test_a_tables_name_stands_for_all_its_columns(analog):
    columns = analog.setup.rules["violence"].columns
    sectors = [f"amount:{name}" for name in ("health", "roads", "schools", "water")]
    assert columns == {"aid": ("amount", *sectors), "population": ("population",)}


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ({"hold": 1e5}, lambda usual: np.full_like(usual, 1e5)),
        ({"push": 1e5}, lambda usual: usual + 1e5),
        ({"scale": 3}, lambda usual: usual * 3),
    ],
)
def test_a_group_is_changed_in_its_own_unit_for_every_rule_that_reads_it(analog, action, expected):
    scenario = analog.with_settings(
        {
            "rules.society": {"type": "cognitive_map", "map": "map.csv", "memory": 0.6},
            "rules.spending": {"type": "link", "source": "amount", "target": "jobs", "push": 0.5},
            "interventions": {"more": {"target": "aid", **action}},
        }
    )
    usual, changed = (scenario.setup.engine(1, arm) for arm in scenario.arms.values())
    usual.step()
    changed.step()

    total, *sectors, _ = changed.state[INPUTS]
    assert_allclose(total, expected(usual.state["amount"]))
    assert_allclose(sum(sectors), total)
    assert (changed.state["jobs"] != usual.state["jobs"]).any()


def test_one_amount_is_not_added_to_columns_of_different_units(analog):
    mixed = {"rules.violence.columns": {"aid": ["aid", "population"]}}
    with pytest.raises(MarchlandError, match="may differ in unit"):
        analog.with_settings({**mixed, "interventions.doubled": {"target": "aid", "push": 1e5}})


def test_a_misspelled_column_is_named_with_its_key(analog):
    with pytest.raises(MarchlandError, match=r"columns\.aid.*Did you mean 'amount'"):
        analog.with_settings({"rules.violence.columns.aid": "amout"})


def test_doubled_aid_gives_the_same_effect_through_run_and_sweep(analog):
    expected = run(analog).effects.query("area == 'all'").set_index("outcome")["difference"]
    swept = sweep(analog, settings={"sweep": {"interventions.doubled.scale": [1.0, 2.0]}})
    totals = swept.outcomes.groupby(["arm", "interventions.doubled.scale"])["deaths"].mean()
    assert totals["doubled", 1.0] == totals["baseline", 1.0]
    assert totals["doubled", 2.0] - totals["baseline", 2.0] == expected["deaths"] != 0


def test_doubled_aid_can_be_allocated(analog):
    result = allocate(analog, 5, settings={"run.replicates": 2}, outcome="deaths")
    assert 0 < result.allocation["spent"].sum() <= 5
    effects = result.comparison["difference"]
    assert effects.iloc[0] == effects.min() < 0


def test_the_automaton_a_map_and_moving_groups_run_together(folder):
    settings = {"run.replicates": 24, "run.steps": 6, "run.outcomes": ["events", "rebelliousness"]}
    result = run(written(folder, TOGETHER), settings=settings)
    effects = result.effects.query("area == 'all'").set_index("outcome")
    assert (effects["high"] < 0).all()
    assert result.groups.groupby("group", observed=True)["district"].nunique().max() > 1
    assert {item.status for item in result.scenario.basis()} == {"observed", "fitted", "assumed"}


def test_the_papers_preset_runs_on_a_table_of_its_columns(folder, analog):
    random = np.random.default_rng(0)
    months = np.arange("2022-01", "2025-06", dtype="datetime64[M]").astype(str)
    ids = analog.setup.world.ids
    rows = pd.DataFrame({"district": random.choice(ids, 200), "month": np.resize(months, 200)})
    names = [name for name in PAPER_LAYOUT.own if name not in ("events", "deaths", "population")]
    counts = pd.DataFrame(random.poisson(0.5, (200, len(names))), columns=names)
    rows.join(counts).to_csv(folder / "wide.csv", index=False)
    text = 'tables.wide = { file = "wide.csv", kind = "flow" }\n'
    text += 'rules.violence = { type = "analog", preset = "paper" }'
    scenario = load_scenario(written(folder, text))
    memory = scenario.setup.rules["violence"].learned
    assert memory.library.vectors.shape[1] == 357
    assert (memory.weights["wounded"]["wounded"], memory.match_zeros) == (0.9, False)
    engine = scenario.engine()
    engine.step(2)
    assert engine.state["hijacked"].any()


def test_plan_accepts_the_futures_of_national_events(folder, command, tmp_path):
    path = written(folder, 'rules.violence.type = "national_events"')
    ran = command("run", path, "--set", "run.replicates=100", "--out", "futures")
    planned = command("plan", "futures", "--sites", 3, "--out", "depots")
    assert (ran.exit_code, planned.exit_code) == (0, 0), ran.output + planned.output
    assert len(pd.read_csv(tmp_path / "depots" / "sites.csv")) == 3


def test_a_flooded_district_gets_no_events(folder, analog):
    busiest = int(analog.history.panel.series["events"].sum(axis=0).argmax())
    lake = json.loads(shapely.to_geojson(analog.districts.shapes[busiest]))
    (folder / "lake.geojson").write_text(json.dumps(lake), encoding="utf-8")
    text = 'rules.violence = { type = "national_events", water = "lake.geojson" }'
    scenario = load_scenario(written(folder, text))
    shares = scenario.setup.rules["violence"].learned.shares
    assert shares[busiest] == 0
    assert shares.sum() == pytest.approx(1)
    assert folder / "lake.geojson" in scenario.files

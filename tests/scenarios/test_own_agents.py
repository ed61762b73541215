"""Users' agents in scenarios: rule files, the examples, and a second rebellion to compare with."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import marchland
from marchland import Engine, MarchlandError, World, load_rules, load_scenario
from marchland.scenarios.registry import OWN_RULES
from marchland.simulation.agents.compiler import CompilationWarning

ROOT = Path(__file__).resolve().parents[2]
pytestmark = pytest.mark.filterwarnings(
    f"error::{CompilationWarning.__module__}.CompilationWarning"
)
RULES = """
from marchland import Agent, district_rule, parameter
from {helpers} import doubled

class Scout(Agent):
    supplies: float = 1.0
    armed: bool = False
    pace: int = parameter(1, 0, 5)

    def step(self):
        self.supplies = doubled(self.supplies) + self.district.wells * self.pace

@district_rule(seen=0.0, reads="scouts")
def sightings(district, neighbors):
    return district.seen + district.scouts

def catch_up(own, nearby):
    return 0.1 if nearby > own else 0.0
"""
SCENARIO = """
districts.links = [["a", "b"], ["b", "c"]]
tables.land.file = "land.csv"
run = { steps = 3, replicates = 2, origin = "2024-12" }
rules.scouts = { type = "Scout", file = "scouts.csv", pace = 2 }
"""


@pytest.fixture
def folder(tmp_path):
    helpers = f"helpers_{tmp_path.name}"
    files = {
        "mine.py": RULES.format(helpers=helpers),
        f"{helpers}.py": "def doubled(value):\n    return 2 * value\n",
        "s.toml": SCENARIO,
        "land.csv": "district,wells\na,1\nb,0\nc,5\n",
        "scouts.csv": "District,Name,Supplies,armed\nc,Kite,3,yes\na,Wren,0.5,FALSE\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    assert load_rules(tmp_path / "mine.py") == ["Scout", "catch_up", "sightings"]
    return tmp_path


def test_agents_come_from_a_table_and_read_a_column(folder):
    engine = load_scenario(folder / "s.toml").engine()
    engine.step()
    scouts = engine.agents("scouts")
    assert scouts.names == ["Kite", "Wren"]
    assert (scouts["supplies"].tolist(), scouts["armed"].tolist()) == ([16, 3], [True, False])


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        ("district,suplies\na,1\n", {}, "Did you mean 'supplies'"),
        ("district,supplies\na,1\nb,\n", {}, "row 3.*finite number"),
        ("district,armed\na,2\n", {}, "True or False"),
        ("district,name\nz,Kite\n", {}, "'z'"),
        ("", {"rules.scouts.count": 5}, "either count"),
        ("", {"rules.scouts.pase": 1}, "Did you mean 'pace'"),
        ("", {"rules.scouts.pace": 9}, "rules.scouts.pace"),
        ("", {"interventions.x": {"target": "scouts.suplies", "push": 1}}, "'scouts.supplies'"),
    ],
)
def test_a_slip_is_named(folder, table, settings, message):
    if table:
        (folder / "scouts.csv").write_text(table, encoding="utf-8")
    with pytest.raises(MarchlandError, match=message):
        load_scenario(folder / "s.toml", settings)


def test_an_intervention_takes_its_amounts_from_a_dated_table(folder):
    plan = "district,date,amount\na,2025-01,10\na,2025-03,30\nc,2025-02,20\n"
    (folder / "plan.csv").write_text(plan, encoding="utf-8")
    column = {"table": "plan", "column": "amount"}
    drop = {"target": "scouts.supplies", "push": column, "cost": 1}
    settings = {"tables.plan.file": "plan.csv", "interventions.drop": drop}
    scenario = load_scenario(folder / "s.toml", settings)
    arm, baseline = scenario.engine("drop"), scenario.engine()
    arm.step(3)
    baseline.step(3)
    gain = arm.state["scouts_supplies"] - baseline.state["scouts_supplies"]
    assert gain.ravel().tolist() == [4 * 10 + 30, 0, 2 * 20]
    assert arm.cost(scenario.arms["drop"]).ravel().tolist() == [2, 0, 1]


def test_a_directed_layer_has_a_weight_each_way(folder):
    (folder / "roads.csv").write_text("source,target,weight\na,b,1\nb,a,7\n", encoding="utf-8")
    with pytest.raises(MarchlandError, match="directed = true"):
        load_scenario(folder / "s.toml", {"layers.roads.edges": "roads.csv"})
    roads = {"layers.roads": {"edges": "roads.csv", "directed": True}}
    assert load_scenario(folder / "s.toml", roads).setup.world.layer("roads").weight.tolist() == [
        1,
        7,
    ]


def test_a_rule_file_compiles_in_a_process_that_lacks_it(folder):
    packed = cloudpickle.dumps(load_scenario(folder / "s.toml").setup)
    for file in folder.glob("*.py"):
        file.unlink()
    code = (
        "import pickle, sys, warnings; engine = pickle.load(sys.stdin.buffer).engine();"
        "warnings.simplefilter('error', UserWarning); engine.step();"
        "print(engine.state['scouts_supplies'].sum())"
    )
    assert float(subprocess.check_output([sys.executable, "-c", code], input=packed)) == 19


def test_a_mesa_model_is_told_what_to_do_instead(folder):
    model = load_scenario(folder / "s.toml").model()
    for job, given in ((marchland.run, model), (marchland.sweep, type(model))):
        with pytest.raises(MarchlandError, match=r"mesa\.batch_run"):
            job(given)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own") / "examples"
    shutil.copytree(ROOT / "examples", folder, ignore=shutil.ignore_patterns("country"))
    marchland.write_country(folder / "country")
    return folder


@pytest.mark.parametrize(
    ("name", "arm", "outcome", "sign"),
    [
        ("rebellion", "scandal", "citizens_active", 1),
        ("bands", "amnesty", "bands_strength", -1),
        ("flight", "evacuation", "civilians_amid_violence", -1),
    ],
)
def test_the_examples_run(examples, name, arm, outcome, sign):
    load_rules(examples / f"{name}.py")
    result = marchland.run(examples / f"{name}.toml", settings={"run.replicates": 4}, workers=1)
    effects = result.effects.set_index(["arm", "area", "outcome"])["difference"]
    assert sign * effects[arm, "all", outcome] > 0
    assert name != "flight" or np.allclose(effects[:, "all", "civilians"], 0, atol=1e-3)


@pytest.mark.parametrize("name", ["rebellion", "bands"])
def test_the_shared_models_are_alike_in_a_batch_and_in_mesa(shared, name):
    load_rules(shared / f"examples/{name}.py")
    fewer = {"rules.citizens.count": 2000, "rules.police.count": 50} if name == "rebellion" else {}
    scenario = load_scenario(shared / f"examples/{name}.toml", fewer)
    arm = list(scenario.arms)[-1]
    engine, model = scenario.engine(arm, 3), scenario.model(arm, replicate=2)
    for _ in range(4):
        engine.step()
        model.step()
    for outcome in scenario.outcomes:
        assert_array_equal(model.districts.get(outcome), engine.state[outcome][:, 2])


def test_the_rebellion_agrees_in_distribution_with_one_in_plain_mesa():
    peer = runpy.run_path(str(ROOT / "benchmarks/peers/mesa_rebellion.py"))["Rebellion"]
    people, links = [5, 1, 2, 2, 3, 1], [(0, 1), (1, 2), (2, 3), (3, 0), (3, 4)]
    theirs = []
    for seed in range(150):
        model = peer(people, links, 120, 4, 0.6, seed)
        for _ in range(12):
            model.step()
        theirs.append([model.active.total(), sum(model.citizens.get("jail"))])
    load_rules(ROOT / "examples/rebellion.py")
    rules = {
        "citizens": OWN_RULES["Citizen"].rule(120, by="people", legitimacy=0.6),
        "police": OWN_RULES["Officer"].rule(4, by="people"),
    }
    world = World.from_edges(links, ids=range(6))
    engine = Engine(world, rules, inputs={"people": people}, replicates=2000)
    engine.step(12)
    for name, sample in zip(
        ("citizens_active", "citizens_jail"), np.transpose(theirs), strict=True
    ):
        assert stats.ks_2samp(engine.state[name].sum(axis=0), sample).pvalue > 0.01

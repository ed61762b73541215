import pickle
from dataclasses import dataclass

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import marchland
from marchland import MarchlandError, Scenario, load_scenario
from marchland.scenarios import registry
from marchland.scenarios.document import parse_document, with_changes
from marchland.simulation.interventions import Details

TEXT = """
title = "Vallée"
[districts]
links = [["a", "b"], ["b", "c"]]
[tables.start]
file = "start.csv"
[run]
steps = 3
replicates = 2
[rules.society]
type = "cognitive_map"
links = [["Economy", "unrest", -0.5], ["unrest", "Economy", -0.2]]
initial.Economy = { table = "start", column = "income", scale = "range" }
couplings = [{ type = "rate", source = "unrest", target = "unrest", rate = 0.1 }]
[interventions.aid]
target = "Economy"
push = 0.2
"""
LINK = {"type": "link", "source": "Economy"}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "start.csv").write_text("district,income\na,10\nb,10\nc,50\n", encoding="utf-8")
    (tmp_path / "s.toml").write_text(TEXT, encoding="utf-8")
    return tmp_path / "s.toml"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"run.stepz": 1}, "s.toml: run.stepz: Unknown key. Did you mean 'steps'"),
        ({"run.replicates": 10**9}, "run.replicates: .* less than or equal to 1000000"),
        ({"run.outcomes": ["unrst"]}, "run.outcomes: .*Did you mean 'unrest'"),
        ({"rules.society.type": "cognitive"}, "rules.society: .*Did you mean 'cognitive_map'"),
        ({"rules.society.memroy": 1}, "rules.society.memroy: .*Did you mean 'memory'"),
        ({"rules.society.initial.unrst": 1}, "rules.society.initial.unrst: .*'unrest'"),
        ({"rules.society.initial.Economy.scale": "none"}, 'initial.Economy: .*scale = "rank"'),
        ({"rules.society.couplings.0.rtae": 1}, "rules.society.couplings.0.rtae: .*'rate'"),
        ({"rules.society.couplings.3.rate": 1}, "a list of 1"),
        ({"rules.society.weights.unrest.Economy": 4}, "weights.unrest.Economy: .*-1 and 1"),
        ({"rules.war": {"type": "event_process"}}, r"rules.war: .*\[history\]"),
        ({"interventions.aid.target": "Econmy"}, "interventions.aid: .*Did you mean 'Economy'"),
        ({"interventions.aid.start": 4}, "interventions.aid: .*after the last step"),
        ({"interventions.aid.where.province": []}, "where.province: .*at least 1"),
        ({"interventions.x.combine": ["x"]}, "interventions.x: .*circle"),
        ({"interventions.x.combine": ["ad"]}, "interventions.x: .*Did you mean 'aid'"),
        ({"tables.start.file": "gone.csv"}, "tables.start.file: There is no file"),
        ({"rules.socity.gain": 1}, "Did you mean the rule 'society'"),
        ({"run.record": 0}, "run.record: [^\n]*$"),
        ({"rules.l": {**LINK, "target": "event_rate"}}, "rules.l: .*elasticity = "),
        ({"rules.l": {**LINK, "target": "unrest"}}, "rules.l: .*push = "),
        ({"rules.l": {**LINK, "target": "un: rest", "push": 1}}, "'un: rest'.*mean 'unrest'"),
        ({"rules.society.couplings.0.rate": None}, "couplings.0.rate: This key is required"),
        ({"rules.society.weights.unrest.unrest": 0.2}, "no link from 'unrest' to 'unrest'"),
        ({"rules.society.transpose": True}, "goes with a map file"),
        ({"rules.society.initial.unrest.uniform": [0, 100]}, "initial.unrest: .*percentage"),
        ({"rules.society.initial.unrest.normal": [70, 4]}, "initial.unrest: .*percentage"),
        ({"rules.society.initial.Economy.areas": [{"district": "z", "start": 0}]}, "district 'z'"),
        ({"interventions.aid.target": "income", "run.outcomes": "unrest"}, "No rule reads"),
        ({"interventions.aid.weight": 3}, "not with a target"),
        ({"interventions.x.add": [["a", "a"]]}, "linked to itself"),
        ({"run.origin": "2024-12", "interventions.aid.end": 2025}, '"2025-01"'),
        ({"format_version": 2}, "Upgrade marchland"),
    ],
)
def test_an_error_names_the_key_and_the_near_miss(path, settings, message):
    with pytest.raises(MarchlandError, match=message):
        load_scenario(path, settings)


@pytest.mark.parametrize(("scale", "expected"), [("range", [0, 0, 1]), ("rank", [0, 0, 1])])
def test_tied_data_start_alike(path, scale, expected):
    scenario = load_scenario(path, {"rules.society.initial.Economy.scale": scale})
    assert scenario.engine().state["Economy"].ravel().tolist() == expected


def test_a_district_missing_from_a_table_is_not_zero(path):
    (path.parent / "start.csv").write_text("district,income\na,10\nc,50\n", encoding="utf-8")
    with pytest.raises(MarchlandError, match=r"start\.csv.*\bb\b"):
        load_scenario(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_scenario_reads_the_same_however_an_editor_saves_it(path, encoding):
    clean = load_scenario(path).resolved()
    path.write_text(TEXT, encoding=encoding, newline="\r\n")
    assert load_scenario(path).resolved() == clean


@pytest.mark.parametrize(
    "text", ["a = " + "[" * 10**5, "a" + ".a" * 10**5 + " = 1"], ids=["list", "key"]
)
def test_deep_nesting_is_refused(text):
    with pytest.raises(MarchlandError, match="levels deep"):
        parse_document(text)


def test_changes_leave_the_original_alone():
    document = {"a": {"b": [1, {"c": 2}]}, "d": 3}
    changed = with_changes(document, {"a.b.1.c": 5, "d": None, 'e."f.g"': 6})
    assert changed == {"a": {"b": [1, {"c": 5}]}, "e": {"f.g": 6}}
    assert document == {"a": {"b": [1, {"c": 2}]}, "d": 3}


def test_resolved_settings_load_as_the_same_model():
    scenario = marchland.demo_scenario()
    engines = [
        each.engine("both") for each in (scenario, Scenario(scenario.resolved(), scenario.folder))
    ]
    for engine in engines:
        engine.step(6)
    assert_array_equal(*(engine.state["deaths"] for engine in engines))


def test_changed_settings_reuse_fits_and_survive_pickling():
    scenario = pickle.loads(pickle.dumps(marchland.demo_scenario()))
    changed = scenario.with_settings({"rules.unrest.elasticity": 0.5})
    assert changed.setup.rules["violence"] is scenario.setup.rules["violence"]
    assert changed.setup.rules["unrest"].elasticity == 0.5
    earlier = scenario.with_settings({"history.until": "2024-06"})
    assert earlier.setup.rules["violence"] is not scenario.setup.rules["violence"]


def test_a_loaded_scenario_notices_that_its_data_have_changed(path):
    scenario = load_scenario(path)
    assert load_scenario(scenario) is scenario
    (path.parent / "start.csv").write_text("district,income\na,500\nb,10\nc,10\n", encoding="utf-8")
    for again in (load_scenario(scenario), scenario.with_settings({"run.steps": 2})):
        assert again.engine().state["Economy"].ravel().tolist() == [1, 0, 0]


def test_a_rule_that_is_registered_again_replaces_the_first(path):
    scenario = load_scenario(path)
    for value in (1, 2):
        marchland.register("level", marchland.district_rule(level=value)(lambda d, n: d.level))
        scenario = scenario.with_settings({"rules.level.type": "level"})
        assert scenario.engine().state["level"][0] == value


def test_resolved_settings_state_a_couplings_defaults(path):
    coupling = {"type": "threshold_impact", "source": "unrest", "target": "unrest"}
    resolved = load_scenario(path, {"rules.society.couplings": coupling}).resolved()
    assert resolved["rules"]["society"]["couplings"][0]["impact"] == 0.05


def test_a_map_settles_first_only_when_it_drives_the_event_rate():
    scenario = marchland.demo_scenario()
    assert scenario.setup.rules["society"].settle_first
    assert not scenario.with_settings({"rules.unrest": None}).setup.rules["society"].settle_first


def test_a_layers_links_open_and_close(path):
    roads = "source,target,weight,start,end\na,b,1,,1\na,c,2,2,2\n"
    (path.parent / "roads.csv").write_text(roads, encoding="utf-8")
    engine = load_scenario(path, {"layers.roads.edges": "roads.csv"}).engine()
    seen = []
    for _ in range(3):
        engine.step()
        seen.append(engine.world.edges("roads"))
    assert seen == [[("a", "b")], [("a", "c")], []]


def test_registered_functions_can_be_named_in_a_scenario(path):
    @marchland.district_rule(tax=0.0, reads=["income"])
    def tax(district, neighbors, share=0.1):
        return share * district.income

    marchland.register("tax", tax)
    marchland.register_coupling("nothing", lambda own, nearby: 0 * nearby)
    coupling = {"type": "nothing", "source": "unrest", "target": "unrest"}
    settings = {"rules.t": {"type": "tax", "share": 0.5}, "rules.society.couplings.0": coupling}
    engine = load_scenario(path, settings).engine()
    engine.step()
    assert engine.state["tax"].ravel().tolist() == [5, 5, 25]
    assert_allclose(engine.state["unrest"].ravel(), [0.462117, 0.462117, 0], atol=1e-6)


def test_an_empty_place_is_not_everywhere(path):
    with pytest.raises(MarchlandError, match=r"interventions\.aid: The place is empty"):
        load_scenario(path, {"interventions.aid.where": {}})


def test_a_link_from_a_rule_that_is_warming_up_leaves_the_baseline_alone():
    @marchland.district_rule(fear=0.0, reads=["events"])
    def fear(district, neighbors, memory=0.5):
        nearby = sum(other.events for other in neighbors) / max(len(neighbors), 1)
        return memory * district.fear + (1 - memory) * (district.events + nearby)

    marchland.register("fear", fear)
    link = {"type": "link", "source": "fear", "target": "event_rate", "elasticity": 0.05}
    totals = []
    for settings in ({}, {"rules.fear.type": "fear", "rules.link": link}):
        engine = load_scenario(marchland.demo_scenario(), settings).engine(replicates=16)
        engine.step(8)
        totals.append(engine.state["expected_events"].sum())
    assert totals[1] == pytest.approx(totals[0], rel=0.1)


@dataclass(frozen=True, kw_only=True)
class Convoy(Details):
    trucks: int
    to: str | None = None


@dataclass(frozen=True, kw_only=True)
class Depot(marchland.Rule):
    """A user's rule that adds keys to interventions."""

    writes, details = (marchland.Field("food"),), Convoy

    def update(self, step, signals):
        sent = (order.mask * order.intervention.details.trucks for order in step.orders)
        return {"food": step.state["food"] + sum(sent)}


def test_a_users_rule_adds_keys_to_interventions(monkeypatch, tmp_path):
    monkeypatch.setitem(registry.OWN_RULES, "depot", Depot)
    document = {
        "districts": {"ids": ["a", "b"]},
        "run": {"steps": 2, "replicates": 1},
        "rules": {"depot": {"type": "depot"}},
        "interventions": {"aid": {"trucks": 3, "where": {"district": "b"}}},
    }
    result = marchland.run(document, out=tmp_path / "out")

    assert result.results.query("arm == 'aid' and step == 2")["food"].tolist() == [0, 6]
    assert "with trucks = 3 in b" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    for keys, message in [
        ({"truks": 3}, "aid.truks: Unknown key. Did you mean 'trucks'"),
        ({"trucks": 1, "wher": {}}, "aid.wher: Unknown key. Did you mean 'where'"),
        ({"trucks": "many"}, "aid.trucks: .*integer"),
        ({"to": "a"}, "aid.trucks: This key is required"),
        ({"trucks": 1, "target": "food", "scale": 2}, "target for these keys"),
        ({"group": "West", "split": 0.5}, "aid: No rule has groups"),
    ]:
        with pytest.raises(marchland.MarchlandError, match=message):
            marchland.load_scenario(document, {"interventions.aid": keys})


def test_draws_may_be_saved_with_their_index(tmp_path):
    (tmp_path / "draws.csv").write_text(",x\n0,0.1\n1,0.2\n", encoding="utf-8")
    society = {"type": "cognitive_map", "links": [["a", "b", 0.5]]}
    society["gain"] = {"draws": "draws.csv", "column": "x"}
    scenario = marchland.Scenario({"districts": {"ids": ["d"]}, "rules": {"s": society}}, tmp_path)
    assert scenario.drawn["rules.s.gain"].values.tolist() == [0.1, 0.2]

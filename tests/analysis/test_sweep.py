import pickle
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import marchland
from marchland import Field, MarchlandError, OutcomeFunction, Rule, run
from marchland.scenarios import registry
from marchland.scenarios.scenario import Scenario

sweep = partial(marchland.sweep, workers=1)  # A worker could not import this file's rule.
X, Y, Z = (f"rules.known.{name}" for name in "xyz")
FUNCTIONS = {
    "ishigami": lambda x, y, z: np.sin(x) + 7 * np.sin(y) ** 2 + 0.1 * z**4 * np.sin(x),
    "linear": lambda x, y, z: 3 * x - y,
    "product": lambda x, y, z: x * y,
    "fragile": lambda x, y, z: 1 / x + y,
}


@dataclass(frozen=True, kw_only=True)
class Known(Rule):
    """A function with known sensitivities."""

    function: str = "linear"
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    noise: float = 0.0

    writes = (Field("harm"),)

    def update(self, step, signals):
        value = FUNCTIONS[self.function](self.x, self.y, self.z)
        return {"harm": value + self.noise * step.random.uniform("noise")}


@pytest.fixture(autouse=True)
def known_rule(monkeypatch):
    monkeypatch.setitem(registry.OWN_RULES, "known", Known)
    registry.settings_for.cache_clear()


def known(section, function="linear", replicates=1, noise=0.0, **interventions):
    return Scenario(
        {
            "districts": {"ids": ["a"], "links": []},
            "run": {"steps": 1, "replicates": replicates},
            "rules": {"known": {"type": "known", "function": function, "noise": noise}},
            "interventions": interventions,
            "sweep": section,
        }
    )


def society(section, folder=".", **keys):
    """An invented map in three districts, with random starts."""
    rule = {"type": "cognitive_map", "default_initial": {"uniform": [0, 1]}, "gain": 0.5}
    links = [["jobs", "anger", -0.5], ["anger", "unrest", 0.7], ["unrest", "jobs", -0.2]]
    return Scenario(
        {
            "districts": {"links": [["a", "b"], ["b", "c"]]},
            "run": {"steps": 3, "replicates": 4, "seed": 7, "outcomes": ["unrest"]},
            "rules": {"society": rule | (keys or {"links": links})},
            "interventions": {
                "jobs": {"target": "jobs", "push": 0.3, "where": {"district": ["a"]}},
                "talks": {"target": "anger", "push": -0.05, "where": {"district": ["a"]}},
                "both": {"combine": ["jobs", "talks"]},
            },
            "sweep": section,
        },
        folder,
    )


def index(result, name, column="value"):
    table = result.sensitivity
    return table.loc[(table["index"] == name) & (table["arm"] == "baseline"), column].to_numpy()


def test_each_point_equals_a_run_with_its_settings():
    weight, push = "rules.society.weights.anger.unrest", "interventions.jobs.push"
    scenario = society({weight: [0.2, 0.9], push: [0, 0.4]})

    result = sweep(scenario)

    assert list(result.outcomes) == ["point", "arm", "replicate", weight, push, "unrest"]
    assert len(result.outcomes) == 4 * 4 * 4
    alone = run(scenario, settings={weight: 0.9, push: 0.4}).effects
    last = result.effects[result.effects["point"] == 3].reset_index(drop=True)
    assert_frame_equal(last[alone.columns], alone)
    idle = result.effects[(result.effects[push] == 0) & (result.effects["arm"] == "jobs")]
    assert not idle["difference"].any()


def test_sobol_indices_match_the_ishigami_function():
    ranges = {key: {"range": [-np.pi, np.pi]} for key in (X, Y, Z)}

    result = sweep(known({"design": "sobol", "samples": 1024, **ranges}, "ishigami"))

    # The closed forms for a = 7 and b = 0.1.
    first, second = 0.5 * (1 + 0.1 * np.pi**4 / 5) ** 2, 49 / 8
    joint = 0.01 * np.pi**8 * (1 / 18 - 1 / 50)
    exact = {"first_order": [first, second, 0], "total": [first + joint, second, joint]}
    for name, parts in exact.items():
        shares = np.array(parts) / (first + second + joint)
        assert index(result, name) == pytest.approx(shares, abs=0.025)
        assert np.all(index(result, name, "low") <= shares)
        assert np.all(index(result, name, "high") >= shares)


def test_morris_effects_of_a_linear_function_are_its_slopes_times_the_ranges():
    ranges = {X: {"range": [0, 2]}, Y: {"range": [5, 6]}, Z: {"range": [0, 1]}}

    result = sweep(known({"design": "morris", "samples": 5, **ranges}))

    assert index(result, "mu") == pytest.approx([6, -1, 0])
    assert index(result, "mu_star") == pytest.approx([6, 1, 0])
    assert index(result, "sigma") == pytest.approx([0, 0, 0], abs=1e-9)


def test_a_latin_hypercube_fills_every_stratum_and_finds_the_directions():
    ranges = {key: {"range": [0, 1]} for key in (X, Y, Z)}

    result = sweep(known({"design": "latin_hypercube", "samples": 200, **ranges}))

    assert sorted((result.points[X] * 200).astype(int)) == list(range(200))
    assert index(result, "first_order") == pytest.approx([0.9, 0.1, 0], abs=0.08)
    up, down, flat = index(result, "rank_correlation")
    assert (up > 0.9, down < -0.9, abs(flat) < 0.2) == (True, True, True)


def test_grid_indices_by_hand():
    # x * y over {0, 1} squared has the variance 3/16: 1/16 from each key and 1/16 from both.
    result = sweep(known({X: [0, 1], Y: [0, 1]}, "product", replicates=3, noise=1.0))

    assert index(result, "first_order") == pytest.approx([1 / 3, 1 / 3])
    assert index(result, "total") == pytest.approx([2 / 3, 2 / 3])
    # Both keys meet the same draws, so noise that merely adds leaves no doubt.
    assert index(result, "total", "low") == pytest.approx([2 / 3, 2 / 3])


def test_rankings_and_combinations_by_hand():
    arms = {
        "halve": {"target": "harm", "scale": 0.5},
        "trim": {"target": "harm", "scale": 0.8},
        "less": {"target": "harm", "push": -1},
        "scaled": {"combine": ["halve", "trim"]},
        "mixed": {"combine": ["halve", "less"]},
    }
    # The harm is 3x. Halving does more than taking 1 away once the harm passes 2.
    section = {X: [0.5, 1, 2, 3]}

    lower = sweep(known(section, replicates=2, **arms))
    higher = sweep(known(section | {"maximize": "harm"}, replicates=2, **arms))

    first = lower.rankings.query("among == 'single'").set_index("arm")["first"]
    assert first.to_dict() == {"halve": 0.75, "trim": 0, "less": 0.25}
    at_three = lower.combinations.query("point == 1").set_index("arm")
    assert at_three.loc["scaled", ["together", "sum_of_parts"]].tolist() == pytest.approx(
        [-1.8, -2.1]
    )
    assert at_three["verdict"].tolist() == ["falls short", "no clear difference"]
    assert higher.combinations["verdict"][0] == "beats the sum"


def test_resampled_experts_say_how_often_each_intervention_ranks_first(tmp_path):
    # Jobs matter to one expert in three, who is missing from (2/3)^3 of the panels.
    with pd.ExcelWriter(tmp_path / "experts.xlsx") as book:
        for name, weight in {"one": -0.9, "two": 0.01, "three": 0.01}.items():
            links = [("jobs", "anger", weight), ("anger", "unrest", 0.7)]
            table = pd.DataFrame(links, columns=["source", "target", "weight"])
            table.to_excel(book, sheet_name=name, index=False)
    scenario = society({"resample_experts": 100}, tmp_path, map="experts.xlsx")

    result = sweep(scenario, settings={"interventions.talks.push": -0.001})

    jobs = result.rankings.query("among == 'single' and arm == 'jobs'").iloc[0]
    assert jobs["low"] < 1 - (2 / 3) ** 3 < jobs["high"] < jobs["low"] + 0.2


def test_cases_keep_lists_and_tables_whole():
    where, start = "interventions.jobs.where.district", "rules.society.default_initial"
    cases = [{where: ["a", "b"]}, {start: {"normal": [0.5, 0.1]}}]

    points = sweep(society({"cases": cases, "run.replicates": [1, 3]})).points

    assert points["case"].tolist() == [0, 0, 1, 1]
    assert (points[where][0], points[start][3]) == ('["a", "b"]', '{"normal": [0.5, 0.1]}')


def test_a_failed_point_is_reported_and_the_others_are_kept():
    result = sweep(known({X: [1, 0, 2, "many"]}, "fragile"))

    assert result.failures[X].tolist() == ["0", "many"]
    assert result.failures["error"][0].startswith("ZeroDivisionError")
    assert result.outcomes["harm"].tolist() == [1, 0.5]
    assert result.finding.startswith("2 of 4 points failed")


def test_a_map_that_never_settles_is_counted():
    scenario = society({"rules.society.max_iterations": [1, 500]})

    alarms = sweep(scenario, settings={"rules.society.settle": True}).points["alarms"]

    assert (alarms > 0).tolist() == [True, False]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({}, r"no \[sweep\] section"),
        ({"rules.society.gian": [1, 2]}, "Did you mean 'gain'"),
        ({"interventions.jobs.where.district": ["a", "b"]}, "list of lists"),
        ({"run.steps": 3}, "list of values"),
        ({"run.steps": {"range": [1, 3]}}, "a count"),
        ({"run.steps": {"range": [3, 1], "count": 2}}, "low to high"),
        ({"design": "sobol", "samples": 100, "run.steps": [1, 2]}, "such as 128"),
        ({key: {"range": [0, 1], "count": 1000} for key in (X, Y, Z)}, "1,000,000,000 points"),
        ({"design": "morris", "run.steps": [1, 2, 3, 4, 5]}, "would skip"),
        ({"resample_experts": 5}, "several experts"),
        ({"run.steps": [1], "maximize": "unrst"}, "Did you mean 'unrest'"),
        ({"run.outcomes": [["jobs"]]}, "keep the scenario's outcomes"),
    ],
)
def test_bad_designs_are_explained(section, message):
    with pytest.raises(MarchlandError, match=message):
        sweep(society(section))


def test_a_sweep_of_billions_of_rows_is_refused():
    with pytest.raises(MarchlandError, match="rows of outcomes, over the limit"):
        sweep(known({X: {"range": [0, 1], "count": 5000}}, replicates=1_000_000))


@pytest.mark.parametrize("design", ["grid", "latin_hypercube", "morris", "sobol"])
def test_each_design_writes_its_files_and_figures(design, tmp_path):
    section = {
        "design": design,
        "rules.society.gain": {"range": [0.1, 1], "count": 3, "log": True},
        "rules.society.inference": ["kosko", "modified"],
    }
    scenario = society(section | ({} if design == "grid" else {"samples": 8}))
    lone = {f"interventions.{name}": None for name in ("both", "talks") if design != "grid"}

    result = sweep(scenario, settings=lone, out=tmp_path)

    assert len(pd.read_csv(tmp_path / "sensitivity.csv")) == len(result.sensitivity) > 0
    assert result.outcomes["point"].nunique() == len(result.points)
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<figure>") >= 2


def test_the_outcome_function_pickles_and_agrees_with_a_run():
    scenario = society({})
    function = pickle.loads(pickle.dumps(OutcomeFunction(scenario)))

    outcomes = function({"rules.society.gain": 0.8}, seed=3)

    effect = run(scenario, settings={"rules.society.gain": 0.8}, seed=3).effects.iloc[0]
    assert outcomes["baseline.unrest"] == effect["baseline"]
    assert outcomes["jobs.unrest.difference"] == effect["difference"]
    assert function(seed=3, **{"rules.society.gain": 0.8}) == outcomes
    assert function({"rules.society.gain": 0.8}, seed=4) != outcomes


def test_a_concept_with_a_period_can_be_swept_from_the_command_line():
    scenario = {
        "districts": {"ids": ["a"]},
        "run": {"steps": 1, "replicates": 1, "outcomes": "calm"},
        "rules": {"map": {"type": "cognitive_map", "links": [["U.S. aid", "calm", 0.5]]}},
    }
    result = sweep(scenario, settings={'sweep.rules.map.weights."U.S. aid".calm': [0, 1]})
    assert result.points["calm"].tolist() == pytest.approx(np.tanh([0.5, 1]))


def test_the_finding_names_keys_and_arms_that_move_nothing():
    scenario = known({X: [0, 1], Z: [0, 1]}, nothing={"target": "harm", "push": 0})
    assert f"No outcome responds at all to {Z}, 'nothing'." in sweep(scenario).finding


@pytest.mark.parametrize("replicates", [1, 3])
def test_points_that_share_a_block_have_the_numbers_of_their_own_runs(replicates):
    coupling = {"type": "rate", "source": "jobs", "target": "unrest", "rate": 0.1}
    design = {
        "rules.society.couplings.0.rate": [0.0, 0.2, 9.0],
        "rules.society.steepness": [1.0, 2.0],
        "interventions.aid.push": [0.1, 0.4],
    }
    rule = {"type": "cognitive_map", "links": [["jobs", "unrest", -0.2]], "couplings": [coupling]}
    scenario = Scenario(
        {
            "districts": {"links": [["a", "b"], ["b", "c"]]},
            "run": {"steps": 3, "replicates": replicates},
            "rules": {"society": rule | {"default_initial": {"uniform": [0, 1]}}},
            "interventions": {"aid": {"target": "jobs", "push": 0.2, "where": {"district": "a"}}},
            "sweep": design,
        }
    )

    result = sweep(scenario)

    assert len(result.tally.experiment.trials(range(8))) == 2
    assert result.failures["point"].tolist() == [8, 9, 10, 11]
    for point, effects in result.effects.groupby("point"):
        own = run(scenario, settings=result.tally.experiment.changes(point), workers=1).effects
        assert_frame_equal(effects[own.columns].reset_index(drop=True), own, check_exact=True)

"""A search finds planted optima within a budget. Costs appear in runs and sweeps."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import marchland
from marchland import Field, MarchlandError, Rule, Scenario
from marchland.analysis.results.verify import verify

sweep = partial(marchland.sweep, workers=1)  # A worker could not import this file's rule.
X, Y, Z = (f"rules.own.{name}" for name in "xyz")
UNIT = {"range": [0, 1]}


@dataclass(frozen=True, kw_only=True)
class Valley(Rule):
    """Harm that is least at (0.3, 0.7, 0.5), with a shallower dip far from there."""

    x: float = 0.0
    y: float = 0.0
    z: float = 0.5

    writes = (Field("harm"),)

    def update(self, step, signals):
        point = np.array([self.x, self.y, self.z])
        deep, shallow = (np.sum((point - at) ** 2) for at in ([0.3, 0.7, 0.5], [0.95, 0.05, 0.1]))
        level = 2 - np.exp(-3 * deep) - 0.4 * np.exp(-20 * shallow)
        return {"harm": level * (0.5 + step.random.uniform("luck"))}


def valley(design, **interventions):
    marchland.register("valley", Valley)
    return Scenario(
        {
            "districts": {"links": [["a", "b"]]},
            "run": {"steps": 10, "replicates": 4},
            "rules": {"own": {"type": "valley"}},
            "interventions": interventions,
            "sweep": {"design": "search", "minimize": "harm", **design},
        }
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_search_finds_the_optimum_and_beats_a_hypercube_of_twice_the_runs(seed):
    scenario = valley({"samples": 40, X: UNIT, Y: UNIT, Z: UNIT})
    cube = {"sweep.design": "latin_hypercube", "sweep.minimize": None, "sweep.samples": 80}

    found = sweep(scenario, seed=seed)

    assert list(found.best.values()) == pytest.approx([0.3, 0.7, 0.5], abs=0.03)
    assert len(found.points) == 40
    assert (
        found.points["harm"].min() < sweep(scenario, settings=cube, seed=seed).points["harm"].min()
    )


def test_the_budget_binds_and_best_toml_gives_the_fresh_scores(tmp_path):
    aid = {"target": "harm", "scale": 0.9, "end": 2, "cost": 1.5}
    keys = {"aid.end": {"range": [1, 10], "integer": True}, "aid.scale": {"range": [0.5, 1]}}
    design = {f"interventions.{key}": values for key, values in keys.items()}

    found = sweep(valley(design | {"budget": 20, "samples": 30}, aid=aid), out=tmp_path)

    # Two districts at 1.5 a step can be helped for six steps.
    assert list(found.best.values()) == pytest.approx([6, 0.5], abs=0.005)
    assert found.comparison["cost"].tolist() == [18, 6]
    rerun = marchland.run(tmp_path / "best.toml", settings={"run.replicates": 36}, workers=1)
    fresh = rerun.results.query("arm == 'aid' and replicate >= 4 and step > 0")["harm"].mean()
    best, own = found.comparison["mean"]
    assert best == pytest.approx(fresh)
    assert found.comparison["difference"][0] == pytest.approx(best - own)
    assert verify(tmp_path, workers=1).agrees


def test_a_few_listed_values_are_each_tried_once_and_an_outcome_can_be_raised():
    design = {X: [0.0, 0.3, 0.6], Y: [0.1, 0.7], "minimize": None, "maximize": "baseline.harm"}

    found = sweep(valley(design))

    assert len(found.points) == 6
    assert (
        found.points["harm"].max() == found.points.set_index([X, Y])["harm"][*found.best.values()]
    )


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"minimize": "ham"}, "Did you mean 'harm'"),
        ({"minimize": None}, "needs one goal"),
        ({"design": "sobol"}, 'go with design = "search"'),
        ({"budget": 1, "minimize": "aid.harm", "samples": 6}, "The cheapest cost 20"),
        ({"run.seed": [1, 2]}, "luckiest"),
    ],
)
def test_mistakes_are_named(design, message):
    with pytest.raises(MarchlandError, match=message):
        sweep(valley({X: UNIT} | design, aid={"target": "harm", "scale": 0.5, "cost": 1.0}))


def test_cost_and_the_targeted_area_follow_a_trigger_in_runs_and_sweeps():
    when = {"field": "harm", "above": 2.58}
    aid = {"target": "harm", "scale": 0.5, "when": when, "cost": 3.0}
    scenario = valley({}, aid=aid).with_settings(
        {"sweep": {"interventions.aid.scale": [0.5, 0.1]}, "run.replicates": 16}
    )

    run = marchland.run(scenario, workers=1)

    aided = run.results.query("arm == 'aid' and step < 10")
    fired = (aided["harm"] > 2.58).groupby(aided["replicate"]).sum()
    effects = run.effects.set_index(["area", "outcome"])
    assert 0 < np.count_nonzero(fired) < 16
    assert effects.loc["all", "difference"]["cost"] == pytest.approx(3 * fired.mean())
    assert effects.loc["targeted", "difference"]["harm"] < effects.loc["all", "difference"]["harm"]
    swept = sweep(scenario).effects.query("point == 0")
    assert_frame_equal(swept[run.effects.columns], run.effects)


def test_a_field_called_cost_can_be_the_goal():
    document = {
        "districts": {"links": [["a", "b"]]},
        "rules": {"prices": {"type": "cognitive_map", "links": [["tolls", "cost", 0.5]]}},
        "run": {"steps": 2, "replicates": 1, "outcomes": ["cost"]},
        "sweep": {"design": "search", "minimize": "cost", "samples": 4},
    }
    result = sweep(document, settings={"sweep.rules.prices.gain": {"range": [0.5, 1]}})
    assert result.points["cost"].min() == pytest.approx(result.comparison["mean"][0])
    assert ">Cost</th>" in result.report().html()

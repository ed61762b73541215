from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from marchland import Field, MarchlandError, Rule, Signal
from marchland.analysis.planning.allocate import allocate
from marchland.analysis.planning.spending import Spending
from marchland.scenarios import registry
from marchland.scenarios.scenario import Scenario

IDS = [f"d{number}" for number in range(60)]


@dataclass(frozen=True, kw_only=True)
class Harm(Rule):
    """Harm that aid lowers with diminishing returns, at home and next door."""

    reads = ("usual", "at_home", "next_door")
    writes = (Field("harm"),)
    receives = (Signal("aid"),)

    def update(self, step, signals):
        state, effect = step.state, np.sqrt(signals.get("aid", 0.0)) * np.ones(step.shape)
        relief = state["at_home"] * effect + step.world.neighbor_sum(state["next_door"] * effect)
        return {"harm": (state["usual"] - relief) * (0.5 + step.random.uniform("luck"))}


@pytest.fixture
def planted(tmp_path, monkeypatch):
    """Sixty districts in a row. The worst is d3, where aid does little."""
    monkeypatch.setitem(registry.OWN_RULES, "harm", Harm)
    registry.settings_for.cache_clear()

    def build(aid=(), **columns):
        usual = {"usual": 10.0, "at_home": 0.1, "next_door": 0.0, "price": 1.0}
        table = pd.DataFrame(usual, index=pd.Index(IDS, name="district"))
        for column, values in {"usual": {"d3": 50}, **columns}.items():
            table.loc[list(values), column] = list(values.values())
        table.to_csv(tmp_path / "table.csv")
        document = {
            "districts": {"ids": IDS, "links": [list(pair) for pair in pairwise(IDS)]},
            "tables": {"facts": {"file": "table.csv", "id": "district"}},
            "run": {"steps": 2, "replicates": 16, "outcomes": ["harm"]},
            "rules": {"harm": {"type": "harm"}},
            "interventions": {"aid": {"target": "aid", "push": 1.0, **dict(aid)}},
        }
        return Scenario(document, tmp_path)

    return build


def doses(result):
    return result.allocation.query("dose > 0").set_index("district")["dose"].to_dict()


def test_a_planted_best_district_is_found(planted, tmp_path):
    result = allocate(planted(at_home={"d41": 5}), 1, out=tmp_path / "out")

    assert doses(result) == {"d41": 1}
    rows = result.comparison.set_index("plan")
    assert rows["spent"].tolist() == pytest.approx([1, 1, 1])
    expected = np.array([5, (5 + 59 * 0.1) / np.sqrt(60), 0.1]) / 60
    assert -rows["difference"].to_numpy() == pytest.approx(expected, rel=0.15)
    assert "clearly better than both" in result.finding
    assert pd.read_csv(tmp_path / "out/allocation.csv")["district"][0] == "d41"
    assert "assumed" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_a_district_is_credited_with_what_it_does_for_its_neighbors(planted):
    assert doses(allocate(planted(at_home={"d41": 3}, next_door={"d20": 6}), 1)) == {"d20": 1}


def test_diminishing_returns_split_the_budget_as_calculus_does(planted):
    # The best of a sqrt(x) + b sqrt(y) has x : y = a squared : b squared.
    result = allocate(planted(at_home={"d10": 3 * np.sqrt(3), "d41": 3}), 1)

    assert doses(result) == {"d10": 0.75, "d41": 0.25}


def test_prices_and_the_place_limit_the_choice(planted):
    place = {"where": {"district": ["d10", "d11"]}}
    scenario = planted(place, at_home={"d10": 2, "d11": 3, "d41": 9}, price={"d11": 100})

    assert doses(allocate(scenario, 1, cost="price")) == {"d10": 1}
    assert doses(allocate(scenario, 1, anywhere=True))["d41"] >= 0.75


def test_a_plan_that_loses_the_fresh_test_gives_way_to_the_simple_rule(planted, monkeypatch):
    # Aid seems to work at d41 in every replicate but the fresh ones, where it works at d3.
    misled, true = planted(at_home={"d41": 5}), planted(at_home={"d3": 5})
    measure = Spending.measure

    def fickle(spending, options, replicates, workers):
        setup = (true if replicates == range(16, 32) else misled).setup
        return measure(replace(spending, setup=setup), options, replicates, workers)

    monkeypatch.setattr(Spending, "measure", fickle)
    result = allocate(misled, 1)

    assert doses(result) == {"d3": 1}
    assert result.comparison["lead"].max() == 0
    assert "Nothing better than worst first" in result.finding


def test_nothing_is_spent_where_nothing_helps(planted):
    result = allocate(planted(), 5, maximize=True)

    assert not doses(result)
    assert result.finding.startswith("No way was found to raise")


def test_the_test_uses_fresh_replicates():
    links = [["jobs", "unrest", -0.4]]
    scenario = Scenario(
        {
            "districts": {"links": [["a", "b"], ["b", "c"]]},
            "run": {"steps": 2, "replicates": 3, "outcomes": ["unrest"]},
            "rules": {
                "map": {
                    "type": "cognitive_map",
                    "links": links,
                    "default_initial": {"uniform": [0, 1]},
                }
            },
            "interventions": {"calm": {"target": "unrest", "scale": 0.5}},
        }
    )

    result = allocate(scenario, 1.5)

    engine = scenario.engine(replicates=range(3, 6))
    levels = [(engine.step(), engine.state["unrest"].mean())[1] for _ in range(2)]
    assert result.comparison["baseline"][0] == pytest.approx(np.mean(levels))
    assert result.allocation["spent"].sum() == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("aid", "choices", "message"),
    [
        ({}, {"budget": -1}, "greater than 0"),
        ({}, {"intervention": "aids"}, "Did you mean 'aid'"),
        ({}, {"outcome": "hram"}, "Did you mean 'harm'"),
        ({}, {"cost": "next_door"}, "cost above zero"),
        ({"target": "harm", "push": None, "hold": 0}, {}, "cannot be given in parts"),
    ],
)
def test_bad_requests_are_explained(planted, aid, choices, message):
    with pytest.raises(MarchlandError, match=message):
        allocate(planted(aid), **{"budget": 1, **choices})

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from marchland import Field, MarchlandError, Rule, Signal, write_country
from marchland.analysis.planning.allocate import allocate
from marchland.analysis.planning.spending import Spending
from marchland.scenarios import registry
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.recording import simulate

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


@dataclass(frozen=True, kw_only=True)
class Usual(Rule):
    """Harm, and its expected value."""

    reads = ("usual",)
    writes = (Field("harm"), Field("expected_harm"))

    def update(self, step, signals):
        return dict.fromkeys(["harm", "expected_harm"], step.state["usual"] * np.ones(step.shape))


@dataclass(frozen=True, kw_only=True)
class Relief(Rule):
    """Aid that lowers harm after it is made."""

    reads = ("at_home",)
    receives = (Signal("aid"),)
    revises = ("harm",)

    def revise(self, step, signals, name, values):
        return {name: values - step.state["at_home"] * signals.get("aid", 0.0)}


def test_an_expected_value_is_no_guide_to_a_revised_outcome(planted, monkeypatch):
    monkeypatch.setitem(registry.OWN_RULES, "usual", Usual)
    monkeypatch.setitem(registry.OWN_RULES, "relief", Relief)
    rules = {"rules.harm.type": "usual", "rules.relief.type": "relief"}

    assert doses(allocate(planted(at_home={"d41": 5}), 1, settings=rules)) == {"d41": 1}


def test_diminishing_returns_split_the_budget_as_calculus_does(planted):
    # The best of a sqrt(x) + b sqrt(y) has x : y = a squared : b squared.
    result = allocate(planted(at_home={"d10": 3 * np.sqrt(3), "d41": 3}), 1)

    assert doses(result) == {"d10": 0.75, "d41": 0.25}


def test_prices_and_the_place_limit_the_choice(planted):
    place = {"where": {"district": ["d10", "d11"]}}
    scenario = planted(place, at_home={"d10": 2, "d11": 3, "d41": 9}, price={"d11": 100})

    assert doses(allocate(scenario, 1, cost="price")) == {"d10": 1}
    assert doses(allocate(scenario, 1, anywhere=True))["d41"] >= 0.75


@pytest.mark.parametrize(
    ("differing", "chosen", "verdict"),
    [
        (range(32, 48), "d3", "even spending did clearly better"),
        (range(16, 32), "d41", "worst first spending did clearly better"),
    ],
)
def test_the_replicates_that_score_a_plan_never_choose_it(
    planted, monkeypatch, differing, chosen, verdict
):
    # Aid works at d41 in all replicates but one set, where it works at d3.
    usual, other = planted(at_home={"d41": 5}), planted(at_home={"d3": 5})
    measure = Spending.measure

    def fickle(spending, options, replicates):
        setup = (other if replicates == differing else usual).setup
        return measure(replace(spending, setup=setup), options, replicates)

    monkeypatch.setattr(Spending, "measure", fickle)
    result = allocate(usual, 1)

    assert doses(result) == {chosen: 1}
    assert verdict in result.finding


SEASONS = """
from dataclasses import dataclass

import numpy as np
from marchland import Field, Rule, Signal


@dataclass(frozen=True, kw_only=True)
class Seasons(Rule):
    # Aid saves 6 a step in the first district in steps 5 and 6, and 4 in the last in steps 1 and 2.
    writes = (Field("harm"),)
    receives = (Signal("aid"),)

    def update(self, step, signals):
        saves = np.array([[6 if step.number in (5, 6) else 0], [2], [4 if step.number < 3 else 1]])
        return {"harm": (10 - saves * signals.get("aid", 0.0)) * np.ones(step.shape)}
"""
SEASONAL = """
districts.links = [["a", "b"], ["b", "c"]]
run = { steps = 8, replicates = 2, outcomes = ["harm"] }
rules.seasons.type = "Seasons"
interventions.aid = { target = "aid", push = 1.0 }
"""


def test_a_planted_best_timing_is_found(command, tmp_path):
    (tmp_path / "seasons.py").write_text(SEASONS, encoding="utf-8")
    (tmp_path / "scenario.toml").write_text(SEASONAL, encoding="utf-8")
    words = "allocate", "scenario.toml", "--rules", "seasons.py", "--budget", 0.5

    assert "50% of it in steps 1 to 2" in command(*words).output

    schedule = pd.read_csv("allocate-results/schedule.csv").drop(columns="name")
    assert schedule.to_numpy().tolist() == [["a", 5, 6, 1, 0.25], ["c", 1, 2, 1, 0.25]]
    effects = pd.read_csv("allocate-results/comparison.csv", index_col="plan")["difference"] * 24
    assert effects[["this plan", "steady"]].tolist() == pytest.approx([-(12 + 8), -8])

    command(*words, "--phases", 1)

    assert pd.read_csv("allocate-results/schedule.csv").iloc[0].tolist() == [
        "b",
        "b",
        1,
        8,
        0.5,
        0.5,
    ]

    command(*words, "--set", "interventions.aid.start=3", "--phases", 3)

    schedule = pd.read_csv("allocate-results/schedule.csv")
    assert schedule.iloc[0].tolist() == ["a", "a", 5, 6, 1, pytest.approx(1 / 3)]
    assert schedule["spent"].sum() == pytest.approx(0.5)


def test_each_part_of_a_combination_is_paid_for_over_its_own_dates(planted):
    parts = {"brief": {"target": "aid", "push": 1, "end": 1}, "both": {"combine": ["aid", "brief"]}}
    scenario = planted().with_settings({f"interventions.{k}": v for k, v in parts.items()})

    result = allocate(scenario, 1, intervention="both")

    assert result.spending.prices[:, 0].tolist() == [0.75, 0.25]


def test_doses_stay_steady_where_timing_gains_nothing(planted):
    result = allocate(planted(at_home={"d41": 5, "d7": 4}), 1.5)

    assert result.schedule["district"].is_unique
    assert "steadily through time" in result.finding


def test_a_triggered_intervention_is_dosed_only_where_it_fires(planted):
    trigger = {"when": {"field": "usual", "above": 20}}

    result = allocate(planted(trigger, at_home={"d41": 5}), 2)

    assert doses(result) == {"d3": 1}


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
        ({"start": 3}, {}, "after the last step"),
        ({}, {"cost": "next_door"}, "cost above zero"),
        ({"target": "harm", "push": None, "hold": 0}, {}, "cannot be given in parts"),
    ],
)
def test_bad_requests_are_explained(planted, aid, choices, message):
    with pytest.raises(MarchlandError, match=message):
        allocate(planted(aid), **{"budget": 1, **choices})


def test_the_report_does_not_place_real_groups(tmp_path):
    path = write_country(tmp_path)
    events = pd.read_csv(path.parent / "events.csv").assign(country="Tarsavia")
    events.to_csv(path.parent / "events.csv", index=False)  # Nothing now says that it is invented.
    short = {"run.replicates": 2, "run.steps": 6}

    result = allocate(path, 1, intervention="patrols", outcome="presence", phases=1, settings=short)

    assert result.allocation["dose"][0] > 0
    assert result.allocation["name"][0] not in result.report().html()


def test_a_scale_of_zero_cannot_be_dosed(planted):
    scenario = planted().with_settings({"interventions.aid": {"target": "harm", "scale": 0}})

    with pytest.raises(MarchlandError, match="scale above 0"):
        allocate(scenario, 1)


@pytest.mark.parametrize("rebuilt", [{}, {"start": {"draws": "draws.csv", "column": "start"}}])
def test_a_drawn_strength_is_drawn_when_the_plan_is_scored(planted, tmp_path, rebuilt):
    draws = pd.DataFrame({"push": [0.01, 1.0, 1.0, 9.0], "start": 1})
    draws.to_csv(tmp_path / "draws.csv", index=False)
    drawn = {"push": {"draws": "draws.csv", "column": "push"}, **rebuilt}

    fixed, varied = (allocate(planted(aid, at_home={"d41": 5}), 1, phases=1) for aid in ({}, drawn))

    assert doses(varied) == {"d41": 1}
    effects = [each.whole[1] - each.whole[0] for each in (fixed, varied)]
    assert effects[1] == pytest.approx(effects[0] * np.tile([0.1, 1, 1, 3], 4))


def test_events_that_are_relocated_are_not_counted_as_prevented(tmp_path):
    write_country(tmp_path)
    pressure = {"group": "Highland Front", "target": "activity", "scale": 0.2, "relocate": 0.5}
    pressure["where"] = {"province": "Highmoor"}
    settings = {"interventions": {"pressure": pressure}, "run.steps": 3, "run.replicates": 8}
    scenario = load_scenario(tmp_path / "scenario.toml", settings)

    result = allocate(scenario, 120, phases=1, workers=1)

    # This budget buys the whole intervention, which a run can check on the same replicates.
    runs = simulate(scenario.setup, scenario.arms, range(8, 16), steps=3, outcomes=["events"])
    assert result.whole[2].tolist() == runs["pressure"].over("events").tolist()
    assert "happens elsewhere" in result.report().html()
    with pytest.raises(MarchlandError, match="must be left to take them"):
        allocate(scenario, 1, anywhere=True)

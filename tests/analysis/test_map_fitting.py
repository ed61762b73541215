from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from marchland.analysis.cognitive_maps.fitting import fit_scenario_weights, fit_weights
from marchland.scenarios.scenario import Scenario
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap
from marchland.simulation.rules.cognitive_map.rule import PRESETS, CognitiveMap

LINKS = [("aid", "jobs", 0.3), ("roads", "jobs", 0.3), ("jobs", "trust", 0.6)]
RULE = CognitiveMap(
    map=ConceptMap.from_links(LINKS), settle=True, inference="kosko", transfer="linear"
)


def cases(count, seed=0, weights=(0.55, 0.2), noise=0.02):
    """Invented cases in which jobs is linear in aid and roads."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.uniform(0.2, 1, (count, 2)), columns=["aid", "roads"])
    return table.assign(jobs=table.to_numpy() @ weights + random.normal(0, noise, count))


def test_a_linear_map_gives_bayesian_ridge_regression():
    table = cases(30)
    fit = fit_weights(RULE, table, spread=0.05)
    x, y = table[["aid", "roads"]].to_numpy(), table.jobs.to_numpy()

    def ridge(x, y, noise):
        covariance = np.linalg.inv(x.T @ x / noise**2 + np.eye(2) / 0.05**2)
        return covariance @ (x.T @ y / noise**2 + 0.3 / 0.05**2), np.sqrt(np.diag(covariance))

    noise = fit.errors.after[0] * (30 / 28) ** 0.5
    mean, error = ridge(x, y, noise)
    links = fit.links.set_index("source").loc[["aid", "roads"]]
    assert_allclose(links.fitted, mean, atol=2e-3)
    assert_allclose(links.high - links.low, 3.92 * error, rtol=0.08)
    left_out = [
        x[i] @ ridge(np.delete(x, i, 0), np.delete(y, i), noise)[0] - y[i] for i in range(30)
    ]
    assert fit.errors.held_out[0] == pytest.approx(np.sqrt(np.mean(np.square(left_out))), rel=0.02)


def test_intervals_cover_weights_drawn_from_the_prior():
    covered = []
    for seed in range(40):
        truth = np.random.default_rng(1000 + seed).normal(0.3, 0.08, 2)
        links = fit_weights(RULE, cases(20, seed, truth, 0.01), spread=0.08).links
        links = links.set_index("source").loc[["aid", "roads"]]
        covered += ((links.low <= truth) & (truth <= links.high)).tolist()
    assert 0.87 <= np.mean(covered) < 1


def test_unseen_and_unlisted_links_keep_the_experts_weights():
    fit = fit_weights(RULE, cases(30).assign(place="x"), links=[("aid", "jobs"), ("jobs", "trust")])
    assert fit.links.learned.tolist() == [pytest.approx(1, abs=0.01), 0]
    assert {("roads", "jobs", 0.3), ("jobs", "trust", 0.6)} < set(fit.map.links())
    assert (fit.ignored, fit.assumed) == (("place",), ())
    assert fit_weights(RULE, cases(5).drop(columns="roads")).assumed == ("roads",)


def test_an_empty_outcome_is_skipped_and_not_taken_as_zero():
    table = cases(30)
    gaps = fit_weights(RULE, table.assign(jobs=table.jobs.where(table.index < 20)))
    assert_allclose(gaps.links.fitted, fit_weights(RULE, table[:20]).links.fitted)
    assert gaps.errors.observed[0] == 20


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        (cases(5).assign(aid=[0.1, None, 0.1, 0.1, 0.1]), {}, "a driver needs a value"),
        (cases(5).assign(jobs=40), {}, "40 is outside 0 to 1"),
        (cases(5).drop(columns="jobs"), {}, "no outcome to fit to"),
        (cases(5), {"links": [("aid", "trust")]}, "no link from 'aid' to 'trust'"),
        (cases(5), {"spread": 0}, "spread above 0"),
    ],
)
def test_bad_input(table, keys, message):
    with pytest.raises(MarchlandError, match=message):
        fit_weights(RULE, table, **keys)


def test_a_map_that_cycles_is_not_fitted():
    rule = CognitiveMap(
        map=ConceptMap(tuple("abc"), np.eye(3) - 1),
        **PRESETS["mental_modeler"] | {"transfer": "tanh"},
    )
    with pytest.raises(MarchlandError, match="never comes to rest"):
        fit_weights(
            rule, pd.DataFrame({"a": [0.9, 0.95], "b": 0.9}), links=[("a", "b")], spread=0.01
        )


def test_a_scenarios_weight_is_recovered_from_dated_values_through_couplings(tmp_path):
    ids = list("abcdefghi")
    pd.DataFrame({"id": ids, "aid": np.linspace(0, 1, 9)}).to_csv(tmp_path / "aid.csv", index=False)
    society = {
        "type": "cognitive_map",
        "links": [list(link) for link in LINKS],
        "memory": 0.5,
        "initial": {"aid": {"table": "known"}},
        "couplings": [{"type": "rate", "source": "jobs", "target": "trust", "rate": 0.2}],
    }
    scenario = Scenario(
        {
            "districts": {"links": list(pairwise(ids))},
            "tables": {"known": {"file": "aid.csv"}},
            "run": {"steps": 6, "origin": "2020-01"},
            "rules": {"society": society},
        },
        tmp_path,
    )
    engine = scenario.with_settings({"rules.society.weights.jobs.trust": 0.25}).engine(
        replicates=16
    )
    rows = []
    for month in ("2020-03", "2020-05"):
        engine.step(2)
        rows += zip(engine.world.ids, [month] * 9, engine.state["trust"].mean(axis=1), strict=True)
    seen = pd.DataFrame(rows[::-1], columns=["district", "month", "trust"])
    fit = fit_scenario_weights(scenario, seen, links=[("jobs", "trust")])
    assert fit.links.fitted[0] == pytest.approx(0.25, abs=0.005)
    assert fit.errors.after[0] < fit.errors.before[0] / 20
    unknown = scenario.with_settings({"rules.society.initial.aid": {"uniform": [0, 1]}})
    wider = fit_scenario_weights(unknown, seen, links=[("jobs", "trust")]).links
    assert wider.low[0] < fit.links.low[0] < 0.25 < fit.links.high[0] < wider.high[0]
    with pytest.raises(MarchlandError, match="not a step of the run"):
        fit_scenario_weights(scenario, seen.assign(month="2021-01"))


def test_repeating_a_districts_error_does_not_narrow_the_interval():
    society = {"type": "cognitive_map", "links": [["aid", "jobs", 0.5]], "memory": 0.0}
    grid = {"generate": {"type": "grid", "rows": 5, "columns": 6}}
    scenario = Scenario({"districts": grid, "run": {"steps": 9}, "rules": {"society": society}})
    jobs = np.tanh(0.25) + np.random.default_rng(0).normal(0, 0.05, 30)
    once = pd.DataFrame({"district": scenario.setup.world.ids, "step": 1, "jobs": jobs})
    often = pd.concat([once.assign(step=step) for step in range(1, 10)], ignore_index=True)
    fits = (fit_scenario_weights(scenario, seen, replicates=1).links for seen in (once, often))
    narrow, repeated = ((fit.high - fit.low).item() for fit in fits)
    assert repeated == pytest.approx(narrow, rel=0.1)

"""Planted values are found again, and the written scenario carries their doubt."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import marchland
from marchland import Field, MarchlandError, Rule, Scenario
from marchland.analysis.calibration.calibrate import calibrate as calibrate_on_any_workers
from marchland.analysis.calibration.observations import from_table
from marchland.analysis.forecast.scenario_backtest import backtest
from marchland.analysis.results.verify import verify
from marchland.simulation.rule import fitted

calibrate = partial(calibrate_on_any_workers, workers=1)  # A worker could not import this file.
MEAN, SD, IDLE, COPIES = (f"rules.own.{name}" for name in ("mean", "sd", "idle", "copies"))
DISTRICTS, STEPS = 25, 4


@dataclass(frozen=True, kw_only=True)
class Normal(Rule):
    mean: float = 0.0
    sd: float = 1.0
    idle: float = 0.0
    copies: int = 1
    squared: bool = False
    broken_above: float = 99.0

    writes = (Field("harm"),)
    by_replicate = ("mean", "sd", "idle")

    def update(self, step, signals):
        if np.any(self.mean > self.broken_above):
            raise OverflowError("too much")
        mean = self.mean**2 if self.squared else self.mean
        return {"harm": self.copies * mean + self.sd * step.random.normal("noise")}


def normal(**keys):
    marchland.register("normal", Normal)
    return Scenario(
        {
            "districts": {"generate": {"type": "grid", "rows": 5, "columns": 5}},
            "run": {"steps": STEPS, "replicates": 6},
            "rules": {"own": {"type": "normal", **keys}},
            "interventions": {"calm": {"target": "harm", "push": -1.0}},
        }
    )


def table(values):
    index = pd.MultiIndex.from_product([range(1, STEPS + 1), normal().setup.world.ids])
    harm = np.broadcast_to(values, (STEPS, DISTRICTS)).ravel()
    return index.to_frame(index=False, name=["step", "district"]).assign(harm=harm)


def noise(seed, size=(STEPS, DISTRICTS)):
    return np.random.default_rng(seed).standard_normal(size)


def ranges(**keys):
    return {f"rules.own.{key}": {"range": ends} for key, ends in keys.items()}


def test_the_posterior_is_the_textbooks_and_an_idle_key_keeps_its_prior():
    values = 1.5 + 2.5 * noise(1)
    keys = ranges(mean=[-5, 5], sd=[0.1, 4], idle=[2, 3])

    result = calibrate(normal(), keys=keys, observed=table(values))

    # Under flat priors, the posterior mean of the deviation has n - 3.5 in its divisor.
    deviation = values.std(ddof=3.5)
    draws, error = result.posterior, deviation / 10
    assert list(draws) == [MEAN, SD, IDLE]
    assert_allclose(draws[[MEAN, SD]].mean(), [values.mean(), deviation], atol=0.4 * error)
    assert_allclose(draws[[MEAN, SD]].std(), [error, error / 2**0.5], rtol=0.2)
    assert_allclose(draws[IDLE].quantile([0.05, 0.5, 0.95]), [2.05, 2.5, 2.95], atol=0.1)
    assert result.keys["informed"].tolist() == [True, True, False]
    assert f"do not clearly inform {IDLE}" in result.finding


def test_intervals_cover_planted_truths():
    covered, scenario = 0, normal()
    for seed, truth in enumerate(np.linspace(-4.9, 4.9, 30)):
        observed = table(truth + noise(seed))
        found = calibrate(
            scenario, keys=ranges(mean=[-5, 5]), observed=observed, simulations=900, seed=seed
        ).keys.iloc[0]
        covered += found["low"] <= truth <= found["high"]
        assert found["high"] - found["low"] < 0.6
    assert covered >= 23


def test_a_normal_prior_is_weighed_with_the_data():
    values, prior = 0.5 + noise(2), {MEAN: {"range": [-1, 1], "normal": [0.3, 0.1]}}

    draws = calibrate(normal(), keys=prior, observed=table(values)).posterior[MEAN]

    # The prior and the data are equally precise.
    assert draws.mean() == pytest.approx((0.3 + values.mean()) / 2, abs=0.03)
    assert draws.std() == pytest.approx(0.1 / 2**0.5, rel=0.2)


@pytest.mark.parametrize(("size", "error"), [((STEPS, DISTRICTS), 0.05), (DISTRICTS, 0.1), (0, 0)])
def test_a_model_without_chance_is_as_sure_as_the_datas_noise_allows(size, error):
    values = 2 + (0.5 * noise(3, size) if size else 0)

    result = calibrate(normal(sd=0.0), keys=ranges(mean=[-5, 9]), observed=table(values))

    assert result.posterior[MEAN].mean() == pytest.approx(np.mean(values), abs=error / 2 + 1e-3)
    assert result.posterior[MEAN].std() == pytest.approx(error, rel=0.35, abs=1e-3)


def test_a_curved_response_is_not_mistaken_for_noise(tmp_path):
    society = {"type": "cognitive_map", "links": [["jobs", "harm", -0.3], ["anger", "harm", 0.6]]}
    anger = {"district": normal().setup.world.ids, "anger": np.linspace(0, 1, DISTRICTS)}
    pd.DataFrame(anger).to_csv(tmp_path / "anger.csv", index=False)
    society |= {"memory": 0.5, "initial": {"anger": {"table": "start", "column": "anger"}}}
    scenario = normal().with_settings(
        {"rules.own": society, "tables.start.file": tmp_path / "anger.csv"}
    )
    truth = {"rules.own.weights.jobs.harm": -0.6, "rules.own.gain": 1.3}
    results = marchland.run(scenario, settings=truth, workers=1).results
    observed = results.query("arm == 'baseline' and replicate == 0").round(3)
    keys = dict(zip(truth, ({"range": [-1, 0]}, {"range": [0.5, 4]}), strict=True))

    found = calibrate(scenario, keys=keys, observed=observed[["district", "step", "harm"]]).keys

    assert found["median"].tolist() == pytest.approx(list(truth.values()), abs=0.01)


def test_both_signs_are_kept_if_the_data_cannot_tell_them_apart():
    keys, observed = ranges(mean=[-3, 3]), table(4 + noise(4))

    draws = calibrate(normal(squared=True), keys=keys, observed=observed).posterior[MEAN]

    assert 0.2 < (draws > 0).mean() < 0.8
    assert draws.abs().between(1.5, 2.5).mean() > 0.8


def test_runs_that_fail_count_as_not_fitting():
    fit = partial(calibrate, keys=ranges(mean=[-5, 5]), observed=table(noise(5)), simulations=600)

    assert abs(fit(normal(broken_above=3.0)).keys["median"].item()) < 0.4
    with pytest.raises(MarchlandError, match="OverflowError: too much"):
        fit(normal(broken_above=-9.0))


@pytest.mark.parametrize("key", [MEAN, COPIES])
def test_each_replicate_of_the_written_scenario_takes_a_draw(key, tmp_path):
    keys = {key: {"range": [1, 9]}, "interventions.calm.push": {"range": [-2, 0]}}
    observed = table(4 + 5 * noise(6))
    result = calibrate(normal(mean=1.0, sd=5.0), keys=keys, observed=observed, simulations=600)
    result.save(tmp_path / "fit")
    path, draws = tmp_path / "fit/scenario.toml", result.posterior.head(6)
    quiet = {SD: 0.0}

    run = marchland.run(path, settings=quiet, workers=1)

    harm = run.results.query("step == 1").groupby(["arm", "replicate"])["harm"].mean()
    assert draws[key].nunique() > 1
    assert_allclose(harm["baseline"], draws[key])
    assert_allclose(harm["calm"], draws.sum(axis=1))
    status = {each.subject.removeprefix("The key "): each.status for each in run.scenario.basis()}
    assert (status[key], status["interventions.calm.push"]) == ("fitted", "assumed")
    model = run.scenario.model("calm", 4)
    model.step()
    assert_allclose(model.districts.get("harm"), harm["calm", 4])
    design = {"sweep": {IDLE: [0.0, 1.0], MEAN if key == COPIES else COPIES: [1, 2]}}
    swept = marchland.sweep(path, settings=quiet | design, workers=1).outcomes
    assert_allclose(swept.query("point == 3 and arm == 'baseline'")["harm"], 2 * draws[key])
    fixed = marchland.run(path, settings=quiet | {key: 7}, workers=1).results
    assert set(fixed.query("step == 1 and arm == 'baseline'")["harm"]) == {7}


def test_a_fit_that_is_worse_than_the_scenarios_own_values_says_so():
    fit = partial(calibrate, keys=ranges(mean=[3, 9]), observed=table(noise(7)), simulations=300)

    assert "own values come closer to the observed harm" in fit(normal(mean=0.0)).finding
    assert "come closer" not in fit(normal(mean=9.0)).finding


def test_a_calibrated_scenario_can_be_calibrated_again(tmp_path):
    fit = partial(calibrate, observed=table(4 + 2 * noise(7)), simulations=300)
    first = fit(normal(), keys=ranges(mean=[3, 9]), out=tmp_path / "first")
    path = tmp_path / "first/scenario.toml"

    again = fit(path, keys=ranges(mean=[-9, 9]), observed=table(-4 + noise(7)))
    further = fit(path, keys=ranges(sd=[0.1, 9]), simulations=900, out=tmp_path / "further")

    assert again.posterior[MEAN].median() == pytest.approx(-4, abs=0.5)
    drawn = marchland.load_scenario(tmp_path / "further/scenario.toml").drawn
    assert_allclose(drawn[SD].values, further.posterior[SD])
    assert_allclose(drawn[MEAN].values[: len(first.posterior)], first.posterior[MEAN])
    assert drawn[MEAN].settings.fitted


def test_a_scenario_that_the_results_would_replace_is_refused_before_any_run(tmp_path):
    fit = partial(calibrate, keys=ranges(mean=[3, 9]), observed=table(4.0), out=tmp_path)
    fit(normal(), simulations=300)

    with pytest.raises(MarchlandError, match="which is an input"):
        fit(tmp_path / "scenario.toml", settings={"rules.own.broken_above": -9.0}, restart=True)


def test_runs_share_the_loads_of_a_key_that_cannot_vary_within_a_block(monkeypatch):
    loads, load = [], Scenario.with_settings
    monkeypatch.setattr(Normal, "by_replicate", ("sd",))
    monkeypatch.setattr(Scenario, "with_settings", lambda *given: loads.append(1) or load(*given))
    values = 1.5 + 2.5 * noise(1)

    result = calibrate(normal(), keys=ranges(mean=[-5, 5], sd=[0.1, 4]), observed=table(values))

    error = values.std(ddof=3.5) / 10
    assert result.posterior[MEAN].mean() == pytest.approx(values.mean(), abs=0.4 * error)
    assert result.posterior[MEAN].std() == pytest.approx(error, rel=0.2)
    assert result.posterior[MEAN].autocorr() < 0.15
    assert len(loads) < result.inferred.runs / 10


@pytest.mark.parametrize(
    ("keys", "change", "message"),
    [
        ({"rules.own.maen": {"range": [0, 1]}}, {}, "Did you mean 'mean'"),
        ({MEAN: [0, 1]}, {}, "its range"),
        ({"run.steps": {"range": [1, 9]}}, {}, "no part of it"),
        ({}, {}, "Nothing is to be fitted"),
        (None, {"step": 9}, "not a step of the run"),
        (None, {"step": 1}, "second row"),
        (None, {"harm": None}, "no outcome to fit to"),
    ],
)
def test_mistakes_are_named(keys, change, message):
    keys = ranges(mean=[0, 1]) if keys is None else keys
    with pytest.raises(MarchlandError, match=message):
        calibrate(normal(), keys=keys, observed=table(0.0).assign(**change))


@dataclass(frozen=True, kw_only=True)
class Repeat(Rule):
    """The last month's events again, times a factor."""

    factor: float = 1.0
    last: object = fitted()

    writes = (Field("events", count=True),)
    by_replicate = ("factor",)

    def fit(self, panel, world):
        return Repeat(factor=self.factor, last=panel.series["events"][-1][:, None])

    def update(self, step, signals):
        return {"events": self.last * self.factor + np.zeros(step.shape)}


@pytest.fixture
def history(tmp_path):
    """Two districts, whose events triple for the last half year."""
    months = pd.period_range("2020-01", "2021-12", freq="M")
    rows = [
        (d, m, n * (3 if m > months[17] else 1)) for d, n in (("a", 2), ("b", 8)) for m in months
    ]
    counts = pd.DataFrame(rows, columns=["district", "month", "events"])
    counts.to_csv(tmp_path / "counts.csv", index=False)
    (tmp_path / "study.toml").write_text(
        """
        districts.links = [["a", "b"]]
        history.files = ["counts.csv"]
        run = { steps = 6, replicates = 40 }
        rules.again.type = "repeat"
        interventions.late = { target = "events", scale = 0.5, start = "2022-05" }
        calibrate."rules.again.factor".range = [0.5, 5]
        """,
        encoding="utf-8",
    )
    marchland.register("repeat", Repeat)
    return tmp_path / "study.toml"


@pytest.mark.parametrize(
    ("when", "steps"),
    [
        ({"period": ["2022-02", "2022-03"]}, [2, 3]),
        ({"Survey date": ["14 Feb 2022", "2022-04-30"]}, [2, 4]),
        ({"year": 2022, "month": [1, 5]}, [1, 5]),
        ({"year": 2022}, "A year is no step"),
        ({"date": ["02/03/2022", "04/03/2022"]}, "Write YYYY-MM-DD"),
    ],
)
def test_observed_rows_are_dated_as_a_district_tables_are(history, when, steps):
    scenario = marchland.load_scenario(history)
    observed = pd.DataFrame({"district": ["a", "b"], "events": [3, 4], **when})
    if isinstance(steps, str):
        with pytest.raises(MarchlandError, match=steps):
            from_table(scenario, (), observed)
    else:
        found = from_table(scenario, (), observed)
        assert (found.steps.tolist(), found.ignored) == (steps, ())


def test_the_historys_last_periods_are_simulated_from_those_before(history, command):
    assert command("calibrate", history, "--workers", 1, "--out", "a/fit").exit_code == 0

    saved = marchland.open_results("a/fit")
    assert saved.keys["median"].item() == pytest.approx(3, abs=0.01)
    assert (saved.fit["date"].min(), set(saved.fit["before"])) == ("2021-07", {2, 8})
    assert marchland.load_scenario("a/fit/scenario.toml").setup.calendar.origin == "2021-12"
    assert verify("a/fit", workers=1).agrees
    assert "flatters" in backtest("a/fit/scenario.toml", workers=1).finding


def test_a_backtest_scores_the_scenario_by_hand_beside_distinct_rivals(history, command):
    assert command("backtest", history, "--workers", 1, "--horizon", 2).exit_code == 0

    table = marchland.open_results("backtest-results").backtest
    assert not table.duplicated(["outcome", "model", "horizon"]).any()
    assert {"scenario", "marchland", "all_zero", "last_value"} <= set(table["model"])
    # The origins are April and October of 2021. Neither is followed by the rise of July.
    assert table.query("model == 'scenario'")["crps"].tolist() == [0, 0]
    longer = backtest(history, horizon=6, workers=1).backtest.query("model == 'scenario'")
    # From June the forecast misses by 4 and 16, and from December 2020 not at all.
    assert longer["crps"].tolist() == [5.0] * 6
    with pytest.raises(MarchlandError, match="a rule that writes events"):
        backtest(normal())

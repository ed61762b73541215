"""Trained models. All have six event types and the default sizes, so they compile only once."""

import json
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats

from marchland import MarchlandError, open_results
from marchland.analysis.replications.early_warning.replication import (
    planted_series,
    replicate,
    strongest,
)
from marchland.analysis.warning.presets import PRESETS, Design, design_of
from marchland.analysis.warning.warn import model_class, warn
from marchland.simulation.calendar import DAY

QUICK = {"networks": 1, "rounds": 1}
KINDS = {
    "Armed clash": "Battles",
    "Attack": "Violence against civilians",
    "Grenade": "Explosions/Remote violence",
    "Arrests": "Strategic developments",
    "Mob violence": "Riots",
    "Peaceful protest": "Protests",
}
ODD_NAME = "=Syldavia <b>"


@pytest.fixture(scope="module", autouse=True)
def extra(require):
    require(find_spec("jax"), "needs the warning extra")


@pytest.fixture(scope="module")
def events():
    """Four invented years in ACLED's layout. One country is covered only for the last months."""
    random, count = np.random.default_rng(0), 4000
    days = np.datetime64("2020-01-04") + random.integers(0, 208 * 7, count) * DAY
    countries = random.choice(["Borduria", ODD_NAME], count).astype(object)
    countries[(days > np.datetime64("2023-09-01")) & (random.random(count) < 0.3)] = "Latecomer"
    kinds = random.choice(list(KINDS), count)
    return pd.DataFrame(
        {
            "event_id_cnty": [f"INV{number}" for number in range(count)],
            "event_date": days.astype(str),
            "event_type": [KINDS[kind] for kind in kinds],
            "sub_event_type": kinds,
            "country": countries,
            "fatalities": random.negative_binomial(0.5, 0.2, count),
        }
    )


@pytest.fixture(scope="module")
def june(events):
    return warn(events, origin="2023-06-30", settings=QUICK, backtest=False, draws=100)


def test_a_planted_driver_and_its_lag_rank_first_only_after_training():
    series, found = planted_series("looting", lag=15, places=12), {}
    for rounds in (5, 0):
        model = model_class().train(series, Design(networks=1, rounds=rounds))
        reasons = model.attribute(model.ready(series))
        found[rounds] = (*strongest(reasons), reasons.stability()["feature"][0])
        assert reasons.shortfall() <= 0.01
    assert found[5] == ("looting", 15, "looting")
    assert not {"looting", 15} & set(found[0])


def test_training_stops_early_and_keeps_the_best_round():
    series = planted_series(places=1, weeks=90)
    model = model_class().train(series, Design(networks=1, rounds=40, patience=1))
    (losses,) = model.losses
    assert len(losses) < 40
    # The step size is constant over the first half of the rounds, whatever their number.
    other = model_class().train(series, Design(networks=1, rounds=40, patience=2))
    assert np.argmin(other.losses[0]) == np.argmin(losses) == len(losses) - 2
    assert_array_equal(np.sort(model.draws(series, 50)), np.sort(other.draws(series, 50)))


def test_the_likelihoods_agree_with_scipy():
    import jax

    from marchland.analysis.warning.network import Mixture

    weight, mean, deaths = (
        np.array([0.5, 0.3, 0.2]),
        np.array([1.0, 9, 400]),
        np.array([0.0, 7, 900]),
    )
    mixture = Mixture(np.log(weight), mean, np.array([0.5, 2.0]))
    spread = np.array([0.5, 0.5, 2])
    logs = jax.jit(Mixture.log_likelihood, static_argnums=2)
    counts = stats.nbinom.pmf(deaths[:, None], 1 / spread, 1 / (1 + spread * mean))
    assert_allclose(logs(mixture, deaths, False), np.log(counts @ weight), rtol=1e-4)
    normal = stats.norm.pdf(deaths[:2, None], mean, spread)
    assert_allclose(logs(mixture, deaths[:2], True), np.log(normal @ weight), rtol=1e-4)


def test_the_paper_preset_has_the_papers_sizes_and_is_linear_without_its_decoder():
    import equinox as eqx
    import jax

    from marchland.analysis.warning.network import new_network

    random = np.random.default_rng(0)
    network = new_network((False,) * 26, design_of("paper", {"head": "gaussian"}), random)
    layers = network.transformer
    assert layers.projection.skip.weight.shape == (16, 25)
    assert layers.encoder.attention.query_proj.weight.shape == (3 * 16, 17)
    assert layers.unflatten.weight.size + layers.unflatten.bias.size == 2_509_824
    skip, window = random.normal(size=(12, 48)), random.random((48, 26))
    changed = (jax.tree.map(np.zeros_like, layers.decoder), skip)
    linear = eqx.tree_at(lambda n: (n.transformer.decoder, n.head.skip), network, changed)
    forecast = eqx.filter_jit(linear)(window, np.array([3.0, 10.0]))
    assert_allclose(forecast.mean[:, 0], 3 + 10 * skip @ window[:, -1], atol=1e-3)


def test_changing_the_weeks_after_the_origin_changes_nothing(events, june):
    changed, later = events.copy(), events["event_date"] > "2023-06-30"
    changed.loc[later, ["fatalities", "country", "sub_event_type"]] = [999, "Aaa", "Suicide bomb"]
    again = warn(changed, origin="2023-06-30", settings=QUICK, backtest=False, draws=100)
    assert_frame_equal(again.draws, june.draws)
    assert_frame_equal(again.attributions, june.attributions)


def test_an_explanation_adds_up_and_names_the_right_week(june):
    explanation = june.explain("borduria", week=2)
    parts, series = explanation.parts, june.outlook.series
    assert parts["attribution"].sum() == pytest.approx(
        explanation.expected - explanation.reference, rel=0.01
    )
    assert "Borduria, the week of 2023-07-08" in str(explanation)
    deaths = parts.set_index("feature").loc["deaths"]
    week = series.calendar.step_of(deaths["strongest_week"])
    assert series.deaths[series.find("Borduria"), week] == deaths["value"]
    assert week == len(series) - deaths["lag"]
    draws = june.draws.query("country == 'Borduria'")["deaths"]
    assert 12 * draws.mean() == pytest.approx(june.explain("Borduria").expected, rel=0.1)


def test_a_saved_model_gives_the_same_and_serves_later_weeks(events, june, tmp_path):
    june.model.save(tmp_path / "model.npz")
    same = warn(events, origin="2023-06-30", model=tmp_path / "model.npz", draws=100)
    assert_frame_equal(same.draws, june.draws)
    assert same.backtest.empty
    later = warn(events, model=tmp_path / "model.npz", draws=100)
    assert later.outlook.weeks[0] == "2023-12-30"
    assert list(later.backtest["origin"].unique()) == ["2023-07-08", "2023-09-30"]
    with pytest.raises(MarchlandError, match="later than the origin"):
        warn(events, origin="2023-01", model=june.model)
    with pytest.raises(MarchlandError, match="same kind of file"):
        june.model.ready(replace(june.outlook.series, source="ucdp"))


def test_a_place_that_the_model_knows_is_forecast_after_a_quiet_file(june):
    series = june.outlook.series
    assert june.model.ready(replace(series, values=0 * series.values)).places == series.places


def test_the_released_model_gives_its_stored_forecast():
    released = Path(__file__).parents[1] / "released/format-1"
    stored, events = released / "warning", released / "inputs/events.csv"
    result = warn(events, model=stored / "model.npz", draws=100)
    assert_frame_equal(result.forecast, pd.read_csv(stored / "forecast.csv"))
    assert_frame_equal(result.ranking, pd.read_csv(stored / "warnings.csv"))
    assert_array_equal(result.draws["deaths"], pd.read_parquet(stored / "draws.parquet")["deaths"])
    reasons = pd.read_csv(stored / "attributions.csv")["attribution"]
    assert_allclose(result.attributions["attribution"], reasons, atol=1e-3)


def test_a_file_that_is_no_model_is_refused_and_never_unpickled(tmp_path):
    np.savez(tmp_path / "objects.npz", about=np.array([{}], dtype=object))
    np.savez(tmp_path / "newer.npz", about=json.dumps({"format_version": 99}))
    (tmp_path / "text.npz").write_text("no model", encoding="utf-8")
    for name, words in [("objects", "no warning"), ("text", "no warning"), ("newer", "Upgrade")]:
        with pytest.raises(MarchlandError, match=words):
            model_class().load(tmp_path / f"{name}.npz")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"origin": "2020-12"}, "84 observed weeks"),
        ({"draws": 10**9}, "between 20 and"),
        ({"explain": ["Bordurai"]}, "Did you mean 'Borduria'"),
        ({"rise": -1}, "rise of 0 or more"),
    ],
)
def test_what_cannot_be_done_is_refused(events, given, words):
    with pytest.raises(MarchlandError, match=words):
        warn(events, **given)


def test_the_command_writes_its_files(events, command, tmp_path):
    events.to_csv(tmp_path / "events.csv", index=False)
    result = command("warn", "events.csv", "--set", "rounds=1", "--set", "networks=2", "--json")
    summary, folder = json.loads(result.stdout), tmp_path / "warn-results"
    assert {row["country"] for row in summary["ranking"]} == {"Borduria", ODD_NAME}
    assert "are missing there: Latecomer" in summary["cautions"][0]
    assert {"seed_1", "seed_2"} < summary["features"][0].keys()
    scores = {row["model"]: row for row in summary["backtest"]}
    assert len(scores) == 5
    assert scores["transformer"]["crps"] < scores["last value"]["crps"]
    assert len(pd.read_parquet(folder / "draws.parquet")) == 2 * 12 * 1000
    attributions = pd.read_csv(folder / "attributions.csv")
    assert list(attributions)[:4] == ["country", "feature", "lag", "attribution"]
    assert (len(attributions), attributions["country"][0]) == (2 * 7 * 48, f"'{ODD_NAME}")
    assert pd.read_csv(folder / "backtest.csv")["origin"].nunique() == 8
    assert list(open_results(folder).stability["feature"]) == [
        row["feature"] for row in summary["features"]
    ]
    assert (folder / "model.npz").exists()
    assert ODD_NAME not in (folder / "report.html").read_text(encoding="utf-8")


def test_the_replication_draws_the_papers_figures(events, tmp_path):
    (tmp_path / "world").mkdir()
    events.to_csv(tmp_path / "world/events.csv.gz", index=False)
    small = Design(rounds=1).model_dump(include=set(PRESETS["paper"]))
    result = replicate(tmp_path, seed=0, progress=False, settings=small)
    table = result.comparison.set_index("finding")
    assert table["verdict"]["Attributions add up"] == "reproduced"
    assert table["ours"]["A planted driver"].startswith("Found")
    assert sum(block["type"] in ("figure", "pictures") for block in result.report().blocks) == 4

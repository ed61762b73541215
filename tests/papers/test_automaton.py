import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from marchland import MarchlandError, open_results
from marchland.analysis.replications.automaton.result import measures
from marchland.analysis.replications.automaton.study import study_automaton
from marchland.analysis.results.backtest import POINT_BENCHMARKS, point_benchmarks
from marchland.scenarios.scenario import Scenario

IDS = [f"d{n}" for n in range(30)]


def planted(folder, *, spoil_the_end=False):
    """An invented country in which each unit of aid is followed by one death fewer."""
    random = np.random.default_rng(0)
    months = np.arange("2010-01", "2013-03", dtype="datetime64[M]").astype(str)
    cells = pd.MultiIndex.from_product([months, IDS], names=["month", "district"])
    aid = random.choice([0, 1, 1, 2], (len(months), len(IDS)))
    deaths = 5 - np.roll(aid, 1, axis=0)
    if spoil_the_end:
        deaths[30:] *= 7
    pd.DataFrame({"amount": aid.ravel()}, cells).to_csv(folder / "aid.csv")
    counts = pd.DataFrame({"events": 1, "fatalities": deaths.ravel()}, cells)
    counts[: 36 * len(IDS)].to_csv(folder / "counts.csv")
    document = {
        "districts": {"ids": IDS},
        "history": {"files": ["counts.csv"]},
        "tables": {"aid": {"file": "aid.csv"}},
        "run": {"steps": 1},
        "rules": {"violence": {"type": "analog", "outcomes": "deaths", "columns": {"aid": "aid"}}},
    }
    return Scenario(document, folder)


def test_measures_by_hand():
    found = measures(np.array([0.5, 0, 6, 1]), np.array([1, 0, 2, 0]), np.array([0, 0, 3, 0]))
    assert found == pytest.approx(
        {
            "mae": 5.5 / 4,
            "rmse": (17.25 / 4) ** 0.5,
            "exact": 0.5,
            "one_away": 0.75,
            "three_away": 0.75,
            "mae_nonzero": 2.25,
            "onset_precision": 0.5,
            "onset_recall": 1,
            "zero_share": 0.5,
        }
    )


def test_baselines_by_hand():
    counts = np.array([100, *[0] * 10, 12, 24, 5, 9.0])[:, None]
    one_step, recursive = (point_benchmarks(counts, 13, recursive=each) for each in (False, True))
    assert_allclose(np.hstack(list(one_step.values())), [[0, 24, 0, 3], [0, 5, 0, 41 / 12]])
    assert_allclose(np.hstack(list(recursive.values())), [[0, 24, 0, 3]] * 2)


def test_a_planted_effect_of_aid_beats_the_baselines_and_its_placebo(tmp_path):
    study = study_automaton(planted(tmp_path), holdout=6, placebos=5, out=tmp_path / "out")
    errors = study.scores.query("mode == 'one_step'").set_index("model")["mae"]
    assert errors["weighted"] < 0.1 * errors[list(POINT_BENCHMARKS)].min()
    real, *shuffled = study.placebos["change"]
    assert real < -3 * np.abs(shuffled).max()
    assert study.what_if["deaths"].sum() == real
    assert "beats the best naive" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_nothing_in_the_held_out_periods_reaches_a_recursive_forecast(tmp_path):
    usual, spoiled = (
        study_automaton(planted(tmp_path, spoil_the_end=spoil), holdout=6, placebos=1)
        for spoil in (False, True)
    )
    pd.testing.assert_frame_equal(usual.weights, spoiled.weights)
    first, second = (each.forecasts.query("mode == 'recursive'") for each in (usual, spoiled))
    assert_allclose(first["predicted"], second["predicted"])
    assert (first["observed"] != second["observed"]).all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"holdout": 34}, "between 1 and 33"),
        ({"group": "aids"}, "Did you mean 'aid'"),
        ({"placebos": 10**9}, "placebos must"),
        ({"settings": {"rules": {"v": {"type": "national_events"}}}}, 'type = "analog"'),
    ],
)
def test_bad_requests_are_explained(tmp_path, keys, message):
    with pytest.raises(MarchlandError, match=message):
        study_automaton(planted(tmp_path), **keys)


def test_the_replication_without_data_says_that_it_is_invented(command, tmp_path):
    assert command("replicate", "automaton", "--out", "out").exit_code == 0
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "invented country" in page
    comparison = pd.read_csv(tmp_path / "out" / "comparison.csv")
    assert "0.75 / 3.07" in set(comparison["published"])


def test_missing_files_are_named(command):
    result = command("replicate", "automaton", "--data", ".")
    assert "afghanistan/aid.csv" in result.output


def test_every_input_is_hashed_and_the_scenario_file_too(tmp_path):
    document = planted(tmp_path).document
    sections = (f"{key} = {_inline(value)}" for key, value in document.items())
    (tmp_path / "study.toml").write_text("\n".join(sections), encoding="utf-8")
    study = study_automaton(tmp_path / "study.toml", holdout=3, placebos=1)
    hashed = {each["file"] for each in study.record["inputs"]}
    assert hashed == {"study.toml", "counts.csv", "aid.csv"}


def _inline(value):
    if not isinstance(value, dict):
        return repr(value)
    return "{" + ", ".join(f"{key} = {_inline(item)}" for key, item in value.items()) + "}"


def test_the_study_runs_on_a_scenario_with_its_own_rules_and_maps_each_month(command, tmp_path):
    document = planted(tmp_path).document | {"rules": {"mine": {"type": "calm"}}}
    sections = (f"{key} = {_inline(value)}" for key, value in document.items())
    (tmp_path / "study.toml").write_text("\n".join(sections), encoding="utf-8")
    (tmp_path / "mine.py").write_text(
        "import marchland\n@marchland.district_rule(peace=0.0)\ndef calm(district, neighbors):\n"
        "    return 1.0\n"
    )
    given = ("--scenario", "study.toml", "--rules", "mine.py", "--out", "out")
    result = command("replicate", "automaton", *given)
    assert "no 'analog' rule" in result.output, result.output
    saved = open_results(tmp_path / "out")
    assert set(saved.comparison["verdict"]) == {"not comparable", "not in the paper"}
    assert set(saved.scores["outcome"]) == {"events", "deaths"}
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert all(page.count(f'"title":"2012-{month:02}"') == 2 for month in range(1, 13))
    assert "in place of --data" in command("replicate", "early-warning", *given).output

import numpy as np
import pytest

from marchland import Calendar, MarchlandError
from marchland.analysis.results.parquet import write_parquet
from marchland.analysis.warning.outlook import Outlook
from marchland.analysis.warning.series import Weekly
from marchland.scenarios.presets.fictional import demo_scenario

LEVEL = "rules.level"


def store(folder, level="country"):
    """A warning of 70 deaths a week in Tarsavia and none elsewhere, from 28 December 2024."""
    series = Weekly(
        places=("Elsewhere", "Tarsavia"),
        features=("deaths",),
        calendar=Calendar("week", "2022-12-31"),
        values=np.full((2, 104, 1), 70.0),
        level=level,
    )
    outlook = Outlook(series, np.ones((2, 12, 20)) * [[[0]], [[70]]])
    write_parquet(outlook.draws(), folder / "draws.parquet")
    write_parquet(outlook.history(), folder / "history.parquet")
    return {"type": "national_level", "warning": str(folder)}


def test_a_stored_warning_becomes_district_deaths_and_interventions_still_act(tmp_path):
    rule = store(tmp_path) | {"country": "tarsavia", "share": 1.5}
    scenario = demo_scenario().with_settings({LEVEL: rule, "interventions.patrols.start": 1})
    totals = {}
    for arm in ("baseline", "patrols"):
        engine = scenario.engine(arm, 200)
        engine.step(2)
        totals[arm] = engine.state["deaths"].sum(axis=0).mean()
    assert totals["baseline"] == pytest.approx(1.5 * 10 * 28, rel=0.1)
    assert totals["patrols"] < 0.9 * totals["baseline"]


@pytest.mark.parametrize(
    ("level", "keys", "words"),
    [
        ("country", {"country": "Tarsavya"}, "Did you mean 'Tarsavia'"),
        ("country", {}, "Set country"),
        ("district", {}, "no warning by country"),
    ],
)
def test_a_warning_that_cannot_serve_is_refused(tmp_path, level, keys, words):
    with pytest.raises(MarchlandError, match=words):
        demo_scenario().with_settings({LEVEL: store(tmp_path, level) | keys})


def test_a_damaged_warning_is_named(tmp_path):
    rule = store(tmp_path)
    (tmp_path / "draws.parquet").write_text("cut short", encoding="utf-8")
    with pytest.raises(MarchlandError, match=r"draws\.parquet is truncated or damaged"):
        demo_scenario().with_settings({LEVEL: rule})

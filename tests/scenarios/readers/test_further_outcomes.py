import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from marchland import MarchlandError, Scenario, read_events

ROWS = pd.DataFrame(
    [
        ("2020-01-01", "a", 1, 4),
        ("2020-01-20", "a", 0, 3),
        ("2020-02-10", "a", 2, None),
        ("2020-02-11", "b", 2, 0),
        ("2020-03-05", "b", 1, -99),
        ("2020-04-30", "b", 1, 5),
    ],
    columns=["date", "district", "deaths", "Injured"],
)


def scenario(folder, *tables, **sections):
    for number, table in enumerate(tables):
        table.to_csv(folder / f"{number}.csv", index=False)
    files = [f"{number}.csv" for number in range(len(tables))]
    document = {
        "districts": {"ids": ["a", "b"]},
        "history": {"files": files, "outcomes": {"wounded": "injured"}, "until": "2020-04"},
        "rules": {"society": {"type": "cognitive_map", "concepts": ["x"]}},
    }
    return Scenario(document | sections, folder)


def test_an_outcome_is_summed_and_what_is_missing_stays_missing(tmp_path):
    history = scenario(tmp_path, ROWS).history
    assert_array_equal(history.panel.series["wounded"].T, [[7, np.nan, 0, 0], [0, 0, np.nan, 5]])
    assert_array_equal(history.panel.series["deaths"].T, [[1, 2, 0, 0], [0, 2, 1, 1]])
    assert any("2 rows without a number of wounded" in note for note in history.receipt.notes)


def test_a_file_without_the_column_leaves_its_events_unknown(tmp_path):
    history = scenario(tmp_path, ROWS[:2].drop(columns="Injured"), ROWS[2:]).history
    assert_array_equal(history.panel.series["wounded"][[0, 3]], [[np.nan, 0], [0, 5]])


def test_the_automaton_predicts_it(tmp_path):
    rule = {"type": "analog", "outcomes": ["events", "wounded"], "weights": "standardized"}
    engine = scenario(tmp_path, ROWS.assign(Injured=3), rules={"violence": rule}).engine()
    engine.step()
    assert_array_equal(engine.state["wounded"], 3 * engine.state["events"])
    assert engine.state["wounded"].any()


@pytest.mark.parametrize(("name", "message"), [("Injure", "'Injured'"), ("deaths", "always read")])
def test_a_wrong_name_is_explained(name, message):
    with pytest.raises(MarchlandError, match=message):
        read_events(ROWS, outcomes=[name])

"""The lessons and the example notebooks."""

import json
import linecache
from pathlib import Path

import numpy as np
import pytest

from marchland.analysis.app import lessons


def run_notebook(name):
    """Run an example's code, and return its variables. It must store no output."""
    notebook = Path(__file__).resolve().parents[3] / "examples" / name
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    code, names = [cell for cell in cells if cell["cell_type"] == "code"], {"__name__": "__main__"}
    assert not any(cell["outputs"] for cell in code)
    for cell in code:
        # A notebook keeps each cell's source, from which agents are compiled.
        source, label = "".join(cell["source"]), f"<{name} {cell['id']}>"
        linecache.cache[label] = len(source), None, source.splitlines(keepends=True), label
        exec(compile(source, label, "exec"), names)
    return names


def test_the_example_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_notebook("notebook.ipynb")
    assert (tmp_path / "replay.html").is_file()


def test_the_lesson_on_agents_runs_to_the_answer_in_the_teachers_key():
    left = run_notebook("write_an_agent.ipynb")["left"]
    assert left["baseline"] < 100 < left["patient"]


@pytest.mark.parametrize(("lesson", "choice"), list(enumerate([1, 0, 1, 1, 2])))
def test_each_answer_key_picks_the_choice_that_its_moral_explains(lesson, choice):
    assert lessons.answer_key(lesson).choice == choice


def test_a_warnings_parts_sum_to_its_gap(page):
    page.edit("open_lesson", number=4)
    for reference in ("calm", "usual"):
        warning = page.frame(3, "events", district=29, reference=reference)["warning"]
        gap = warning["forecast"] - warning["reference"]
        assert np.sum(warning["parts"]) == pytest.approx(gap, abs=1e-4)
        assert warning["values"][29] == pytest.approx(warning["forecast"], abs=1e-4)
    page.edit("set_run", key="steps", value=30)
    assert list(page.frame(25, "events")["warning"]) == ["none"]

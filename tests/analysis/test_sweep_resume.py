"""A resumed sweep never mixes numbers of two models, and never loses stored points."""

import sqlite3
import sys
from contextlib import closing
from functools import partial
from types import ModuleType

import pytest

import marchland
from marchland import MarchlandError, district_rule
from marchland.analysis.results.fingerprint import code_hash
from marchland.analysis.sweeps import store
from marchland.analysis.sweeps.experiment import Experiment

sweep = partial(marchland.sweep, workers=1)
MINE = {
    "districts": {"ids": ["a"]},
    "run": {"steps": 1, "replicates": 1, "outcomes": ["x"]},
    "rules": {"mine": {"type": "mine"}},
    "sweep": {"rules.mine.k": [1.0, 2.0]},
}
MAP = {
    "districts": {"links": [["a", "b"]]},
    "run": {"steps": 2, "replicates": 1, "outcomes": ["unrest"]},
    "rules": {"map": {"type": "cognitive_map", "links": [["jobs", "unrest", 0.5]]}},
    "sweep": {"rules.map.gain": {"range": [0.1, 1], "count": 20}},
}
SOURCE = """
import functools, numpy as np
RATES = {"up": np.array([1.0])}
@functools.cache
def helper(k):
    return k * RATES["up"][0]
class Shift:
    size = 10
    @property
    def value(self):
        return self.size + 100
def make(offset):
    def rule(district, neighbors, k=0.1):
        return helper(k) + offset + Shift().value + sum(library.extra() for _ in "a")
    return rule
rule = make(1000)
"""


def defined(source, extra="0"):
    library = ModuleType("library")
    library.__file__ = "library.py"
    exec(f"def extra(): return {extra}", vars(library))
    script = {"__name__": "script", "library": library}
    exec(source, script)
    return script["rule"]


@pytest.fixture
def computed(monkeypatch):
    points, run = [], Experiment.run
    monkeypatch.setattr(
        Experiment, "run", lambda self, some: points.extend(some) or run(self, some)
    )
    return points


def edit(folder, *statements):
    with closing(sqlite3.connect(folder / "points.sqlite")) as database, database:
        for statement in statements:
            database.execute(statement)


def stored(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT * FROM points").fetchall()


@pytest.mark.parametrize(
    ("old", "new"),
    [("k * R", "-k * R"), ("[1.0]", "[2.0]"), ("1000", "2000"), ("= 10", "= 20"), ("+ 100", "- 1")],
    ids=["helper", "global", "closure", "class", "property"],
)
def test_a_sweep_does_not_resume_over_changed_code(tmp_path, old, new):
    marchland.register("mine", district_rule(x=0.0)(defined(SOURCE)))
    (code,) = sweep(MINE, out=tmp_path).record["inputs"]
    assert code["file"] == "<code of the rule 'mine'>"
    marchland.register("mine", district_rule(x=0.0)(defined(SOURCE.replace(old, new))))
    with pytest.raises(MarchlandError, match="since: the code of the rule 'mine'"):
        sweep(MINE, out=tmp_path)
    assert len(stored(tmp_path / "points.sqlite")) == 2


def test_code_is_hashed_by_what_it_does(tmp_path, monkeypatch):
    assert code_hash(defined(SOURCE)) == code_hash(defined(f"# A comment.\nunused = 1\n{SOURCE}"))
    assert code_hash(defined(SOURCE)) != code_hash(defined(SOURCE, extra="1"))

    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    hashes = set()
    for size in "12":
        (tmp_path / "late.py").write_text(f"size = {size}", encoding="utf-8")
        hashes.add(code_hash(defined("def rule():\n    from late import size")))
    assert len(hashes) == 2


def test_an_edit_that_changes_no_stored_number_resumes(tmp_path):
    for source in (SOURCE, SOURCE.replace("helper(k) + offset", "offset + helper(k)")):
        marchland.register("mine", district_rule(x=0.0)(defined(source)))
        assert sweep(MINE, out=tmp_path).points["x"].tolist() == [1111, 1112]


def test_a_change_that_no_hash_sees_is_refused(tmp_path):
    file = tmp_path / "rate.txt"
    source = f"def rule(district, neighbors, k=0.1): return k * len(open({str(file)!r}).read())"
    marchland.register("mine", district_rule(x=0.0)(defined(source)))
    file.write_text("a", encoding="utf-8")
    sweep(MINE, out=tmp_path / "out")
    file.write_text("ab", encoding="utf-8")
    with pytest.raises(MarchlandError, match="'mine'"):
        sweep(MINE, out=tmp_path / "out")


def test_a_sweep_does_not_resume_over_a_changed_coupling(tmp_path):
    coupled = {"rules.map.couplings": [{"type": "echo", "source": "jobs", "target": "unrest"}]}
    marchland.register_coupling("echo", lambda own, nearby: 0.1 * nearby)
    sweep(MAP, settings=coupled, out=tmp_path)
    marchland.register_coupling("echo", lambda own, nearby: 0.2 * nearby)
    with pytest.raises(MarchlandError, match="the coupling 'echo'"):
        sweep(MAP, settings=coupled, out=tmp_path)


def test_a_release_that_adds_a_key_checks_some_points_and_says_so(tmp_path, monkeypatch, computed):
    first = sweep(MAP, out=tmp_path)
    edit(tmp_path, "DELETE FROM identity WHERE key = 'rules.map.memory'")
    monkeypatch.setattr(store, "build_hash", lambda: "next")
    with pytest.raises(MarchlandError, match=r"since: run\.steps\."):
        sweep(MAP, settings={"run.steps": 3}, out=tmp_path)
    computed.clear()

    sweep(MAP, out=tmp_path)
    again = sweep(MAP, out=tmp_path)

    assert len(computed) == 16
    assert {0, 19} < set(computed)
    assert again.points.equals(first.points)
    assert "20 points were stored by another build" in again.report().html()


def test_a_release_with_other_numbers_keeps_the_old_ones_apart(tmp_path, monkeypatch, caplog):
    first = sweep(MAP, out=tmp_path)
    other = "(SELECT numbers FROM points WHERE point = 0)"
    edit(tmp_path, f"UPDATE points SET numbers = {other} WHERE point > 17")
    old = stored(tmp_path / "points.sqlite")
    monkeypatch.setattr(store, "build_hash", lambda: "next")

    assert sweep(MAP, out=tmp_path).points.equals(first.points)

    assert stored(tmp_path / "points-earlier-1.sqlite") == old
    assert "points-earlier-1.sqlite" in caplog.text


def test_a_database_of_the_users_own_is_left_alone(tmp_path):
    edit(tmp_path, "CREATE TABLE points (name)", "INSERT INTO points VALUES ('well')")
    with pytest.raises(MarchlandError, match="did not write"):
        sweep(MAP, out=tmp_path, restart=True)
    assert stored(tmp_path / "points.sqlite") == [("well",)]

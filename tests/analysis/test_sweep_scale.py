"""However a sweep is run or interrupted, it gives the same files."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec

import pytest

from marchland import MarchlandError
from marchland.analysis.calibration.calibrate import calibrate
from marchland.analysis.results import workers as cluster
from marchland.analysis.sweeps.store import Store
from marchland.analysis.sweeps.sweep import sweep

POINTS = 192
SCENARIO = f"""
districts.links = [["a", "b"], ["b", "c"]]
run = {{ steps = 30, replicates = 32, seed = 7, outcomes = ["unrest"] }}
rules.society = {{ type = "cognitive_map", map = "map.csv", default_initial.uniform = [0, 1] }}
interventions.jobs = {{ target = "jobs", push = 0.3 }}
[sweep]
"rules.society.gain" = {{ range = [0.1, 1], count = {POINTS} }}
"""
MAP = "source,target,weight\njobs,unrest,-0.3\nunrest,jobs,-0.2\n"


def write_scenario(folder):
    (folder / "map.csv").write_text(MAP, encoding="utf-8")
    (folder / "scenario.toml").write_text(SCENARIO, encoding="utf-8")
    return folder / "scenario.toml"


def contents(folder):
    names = ("outcomes.parquet", "effects.csv", "sensitivity.csv", "run.json")
    return {name: (folder / name).read_bytes() for name in names}


@contextmanager
def started(*words, cwd):
    command = [sys.executable, "-m", *map(str, words)]
    with subprocess.Popen(command, cwd=cwd, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def start_cluster(stack, folder, workers):
    card = folder / "scheduler.json"
    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    words = ("distributed.cli.dask_scheduler", "--port", 0, "--scheduler-file", card, *local)
    stack.enter_context(started(*words, cwd=folder))
    wait_for(lambda: card.exists() and card.read_bytes().endswith(b"}"))
    address = json.loads(card.read_bytes())["address"]
    words = ("distributed.cli.dask_worker", address, "--nthreads", 1, "--no-nanny", *local)
    return address, [stack.enter_context(started(*words, cwd=folder)) for _ in range(workers)]


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    sweep(write_scenario(folder), out=folder / "out", workers=1)
    return folder / "out"


@pytest.fixture
def stored(monkeypatch):
    """The points that this process stores, and functions to call after each batch."""
    points, after, add = [], [], Store.add

    def watched(store, batch):
        batch = list(batch)
        add(store, batch)
        points.extend(point for point, _ in batch)
        for function in after:
            function()

    monkeypatch.setattr(Store, "add", watched)
    return points, after


def test_a_killed_sweep_resumes_on_two_workers_to_the_same_files(uninterrupted, tmp_path, stored):
    scenario, out = write_scenario(tmp_path), tmp_path / "out"
    store, full = out / "points.sqlite", (uninterrupted / "points.sqlite").stat().st_size
    with started("marchland", "sweep", scenario, "--out", out, "--workers", 1, cwd=tmp_path):
        wait_for(lambda: store.exists() and store.stat().st_size > full / 4)
    assert not (out / "outcomes.parquet").exists()

    sweep(scenario, out=out, workers=2)

    assert 0 < len(stored[0]) < POINTS
    assert contents(out) == contents(uninterrupted)
    assert not list(out.glob(".*"))


def test_a_cluster_that_loses_a_worker_gives_the_same_files(
    uninterrupted, tmp_path, stored, require
):
    require(find_spec("distributed"), "needs the cluster extra")
    from distributed import Client

    scenario = write_scenario(tmp_path)
    with ExitStack() as stack:
        address, workers = start_cluster(stack, tmp_path, workers=2)
        client = stack.enter_context(Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        stored[1].append(lambda: len(stored[0]) > POINTS / 4 and workers[0].kill())

        sweep(scenario, out=tmp_path / "out", cluster=address)

        assert len(client.nthreads()) == 1
    assert sorted(stored[0]) == list(range(POINTS))
    assert contents(tmp_path / "out") == contents(uninterrupted)


def test_a_malformed_cluster_address_is_explained(require):
    require(find_spec("distributed"), "needs the cluster extra")
    with pytest.raises(MarchlandError, match="No Dask scheduler"):
        next(cluster.on_cluster(abs, [1], "unknown://127.0.0.1"))


def test_a_moved_sweep_resumes_but_a_changed_one_is_refused(
    uninterrupted, tmp_path, stored, command
):
    scenario, out = write_scenario(tmp_path), shutil.copytree(uninterrupted, tmp_path / "out")
    words = ("sweep", scenario, "--out", out)

    assert command(*words, "--set", "title=Renamed").exit_code == 0
    assert not stored[0]
    before = contents(out)
    assert "Changed since: run.seed" in command(*words, "--seed", 8).stderr
    assert "points of [sweep]" in command(*words, "--set", "sweep.run.steps=[5]").stderr
    assert "is swept" in command(*words, "--set", "rules.society.gain=1").stderr
    (tmp_path / "map.csv").write_text(MAP.replace("0.3", "0.4"), encoding="utf-8")
    assert "the file map.csv" in command(*words).stderr
    assert contents(out) == before

    result = command(*words, "--restart", "--json", "--set", "sweep.rules.society.gain=[1, 99]")
    assert result.exit_code == 1
    assert json.loads(result.stdout)["failures"][0]["rules.society.gain"] == 99
    assert stored[0] == [0]


def test_an_input_that_changes_during_a_sweep_stops_it(tmp_path, stored):
    scenario = write_scenario(tmp_path)
    stored[1].append(lambda: (tmp_path / "map.csv").write_text(MAP + "\n", encoding="utf-8"))

    with pytest.raises(MarchlandError, match=r"map\.csv changed during the sweep"):
        sweep(scenario, workers=1)


def test_a_cluster_worker_that_lacks_marchland_says_so(tmp_path, require):
    require(find_spec("distributed"), "needs the cluster extra")
    # The scheduler and the worker start in this folder, and so find this module first.
    (tmp_path / "marchland.py").write_text("import not_installed", encoding="utf-8")
    with ExitStack() as stack:
        address, _ = start_cluster(stack, tmp_path, workers=1)
        with pytest.raises(MarchlandError, match=r"lacks a package .*Install marchland on each"):
            sweep(write_scenario(tmp_path), cluster=address)


AGENTS = """
from marchland import Agent, parameter


class Walker(Agent):
    tired: float = 0.0
    pace: float = parameter(0.5, 0, 1)

    def step(self):
        self.tired += self.pace * self.random.random()
"""
STUDY = """
districts.links = [["a", "b"]]
run = { steps = 3, replicates = 4, outcomes = ["walkers_tired"] }
rules.walkers = { type = "Walker", count = 4, compiled = false }

calibrate = { observed = "seen.csv", simulations = 300, "rules.walkers.pace".range = [0, 1] }

[sweep]
design = "search"
minimize = "walkers_tired"
samples = 8
"rules.walkers.pace".range = [0, 1]
"""


@pytest.mark.parametrize("job", [calibrate, sweep])
def test_work_in_rounds_resumes_and_is_the_same_on_workers_and_a_cluster(
    job, tmp_path, stored, require
):
    require(find_spec("distributed"), "needs the cluster extra")
    files = {"own.py": AGENTS, "study.toml": STUDY, "seen.csv": "district,walkers_tired\na,2\nb,1"}
    (home := tmp_path / "home").mkdir()
    for name, text in files.items():
        (home / name).write_text(text, encoding="utf-8")
    call = partial(job, home / "study.toml", rules=home / "own.py")

    def outputs(name, **running):
        call(out=tmp_path / name, **running)
        return json.loads((tmp_path / name / "run.json").read_bytes())["outputs"]

    def interrupt():
        if len(stored[0]) == 5:
            raise KeyboardInterrupt

    stored[1].append(interrupt)
    with pytest.raises(KeyboardInterrupt):
        outputs("resumed", workers=1)
    with pytest.raises(MarchlandError, match=r"Changed since: run\.seed"):
        outputs("resumed", seed=1)
    resumed = outputs("resumed", workers=2)

    assert sorted(stored[0]) == list(range(len(stored[0])))
    assert outputs("whole", workers=1) == resumed
    with ExitStack() as stack:
        assert outputs("far", cluster=start_cluster(stack, tmp_path, workers=1)[0]) == resumed

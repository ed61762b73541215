"""A sweep beside Mesa's batch_run, on one and two workers, with its memory.

    python benchmarks/sweep.py [--points 10000] [--replicates 16]

The model is that of benchmark.toml, and the swept key is the rate of a coupling. marchland's times
are of the whole command, with its start, files and report. Mesa runs a few points, and its time is
projected from theirs. The lead is in processor time, and the gain from workers is by the clock.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import SHARED, print_table

# isort: split
import mesa
import numpy as np
import pandas as pd
import psutil
from peers import Workload
from peers.mesa_agents import MapModel

from marchland.scenarios.scenario import load_scenario

SCENARIO = SHARED / "scenarios/benchmark.toml"
KEY, OUTCOME = "rules.society.couplings.1.rate", "rebelliousness"
LOW, HIGH = -0.2, 0.0
MESA_REPLICATES = 4


def command(folder, points, replicates, workers):
    """Seconds by the clock and of the processor, and the peak memory, workers included."""
    words = [
        *(sys.executable, "-m", "marchland", "sweep", SCENARIO, "--out", folder),
        *("--workers", workers, "--set", f"run.replicates={replicates}"),
        *("--set", f"sweep.{KEY}={{range=[{LOW},{HIGH}],count={points}}}"),
    ]
    begun, used, peak = time.perf_counter(), os.times(), 0
    process = psutil.Popen(list(map(str, words)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(True)]))
        time.sleep(0.1)
    assert process.returncode == 0
    now = os.times()
    processor = now.children_user + now.children_system - used.children_user - used.children_system
    return time.perf_counter() - begun, processor, peak / 2**20


def batch_run(replicates):
    """Seconds a run, and the outcomes at both ends of the range, from marchland's own starts."""
    scenario = load_scenario(SCENARIO)
    rule = scenario.setup.rules["society"]
    workload, row = Workload.of(rule, scenario.setup.world), rule.map.number(OUTCOME)
    state = scenario.engine(replicates=replicates).state
    starts = np.array([state[concept] for concept in rule.map.concepts])
    steps = scenario.settings.run.steps

    class SweptModel(MapModel):
        def __init__(self, rate, replicate, seed=None, rng=None):
            super().__init__(replace(workload, rate=rate), starts[..., replicate])
            self.total = 0.0
            self.datacollector = mesa.DataCollector({OUTCOME: "total"})

        def step(self):
            super().step()
            self.total += sum(agent.values[row] for agent in self.agents) / len(self.agents) / steps
            self.running = self.steps < steps
            self.datacollector.collect(self)

    grid = {"rate": [LOW, HIGH], "replicate": range(replicates)}
    begun = time.process_time()
    rows = mesa.batch_run(SweptModel, grid, max_steps=steps, display_progress=False)
    seconds = time.process_time() - begun
    return seconds / len(rows), np.array([row[OUTCOME] for row in rows])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--points", type=int, default=8000)
    parser.add_argument("--replicates", type=int, default=16)
    options = parser.parse_args()
    points, replicates = options.points, options.replicates
    compared = min(replicates, MESA_REPLICATES)
    each, expected = batch_run(compared)
    peer = each * points * replicates
    rows = [("Mesa batch_run, 1 process (projected)", f"{peer:,.0f}", "1", "", "")]
    with TemporaryDirectory() as scratch:
        command(Path(scratch, "warm"), 2, replicates, 1)
        folders = [Path(scratch, str(workers)) for workers in (1, 2)]
        times = [command(folder, points, replicates, int(folder.name)) for folder in folders]
        one, two = (pd.read_parquet(folder / "outcomes.parquet") for folder in folders)
    assert one.equals(two)
    ends = one[one[KEY].isin([LOW, HIGH]) & (one["replicate"] < compared)]
    np.testing.assert_allclose(ends[OUTCOME], expected, rtol=1e-9)
    for workers, (clock, seconds, memory) in enumerate(times, 1):
        ratios = f"{peer / seconds:.0f}", f"{times[0][0] / clock:.2f}"
        rows.append((f"marchland, --workers {workers}", f"{seconds:.1f}", *ratios, f"{memory:.0f}"))
    title = f"{points:,} points of {replicates} replicates"
    print_table((title, "Processor seconds", "Times Mesa", "Times one worker", "Peak MB"), rows)


if __name__ == "__main__":
    main()

"""Users' agents and district functions through the public engine, beside Mesa and AMBER.

    python benchmarks/agents.py [--amber PYTHON]

``PYTHON`` is the interpreter of another environment, in which ``ambr`` is installed. Times are the
processor's, on one thread, for the median step after a warm-up.
"""

import timing  # isort: skip

import argparse
import json
import resource
import runpy
import subprocess
import sys
import time
from pathlib import Path

import networkx as nx
import numpy as np

from marchland import (
    Engine,
    World,
    district_rule,
    load_rules,
    read_district_table,
    read_districts,
)
from marchland.scenarios.registry import OWN_RULES

HERE = Path(__file__).parent
CITIZENS, OFFICERS, BANDS = 100_000, 4_000, 20_000
MOODS = {"smoldering": 0.8, "in revolt": 0.5}  # Legitimacy, before and after the scandal.
DATA = timing.SHARED / "data/afghanistan"


@district_rule(fear=0.0, reads=["events"])
def fear(district, neighbors, memory=0.5):
    nearby = sum(other.events for other in neighbors) / max(len(neighbors), 1)
    return memory * district.fear + (1 - memory) * (district.events + nearby)


def step_seconds(model, warm_up=10, steps=10):
    times = []
    for _ in range(warm_up + steps):
        start = time.process_time()
        model.step()
        times.append(time.process_time() - start)
    return np.median(times[warm_up:])


def rebellion(citizens, officers, legitimacy):
    rules = {
        "citizens": OWN_RULES["Citizen"].rule(citizens, by="people", legitimacy=legitimacy),
        "police": OWN_RULES["Officer"].rule(officers, by="people"),
    }
    return Engine(world, rules, inputs={"people": people})


def row(name, units, ours, peer, theirs):
    each = [f"{1e9 * seconds / units:,.1f}" for seconds in (ours, theirs)]
    return name, each[0], peer, each[1], f"{theirs / ours:.1f}"


def beside_mesa():
    peers = runpy.run_path(str(HERE / "peers/mesa_rebellion.py"))
    links, events = world.layer().links()[0].tolist(), np.arange(len(world)) % 7 // 5 * 2.0
    for name, legitimacy in MOODS.items():
        ours = rebellion(CITIZENS, OFFICERS, legitimacy)
        theirs = peers["Rebellion"](people.tolist(), links, CITIZENS, OFFICERS, legitimacy)
        times = step_seconds(ours), step_seconds(theirs)
        rebels = f"{ours.state['citizens_active'].sum():,.0f} and {theirs.active.total():,} rebels"
        yield row(f"Rebellion, {name} ({rebels})", CITIZENS + OFFICERS, times[0], "Mesa", times[1])
    ours = Engine(world, {"bands": OWN_RULES["Band"].rule(BANDS)}, inputs={"events": events})
    theirs = peers["Bands"](events.tolist(), links, BANDS)
    times = step_seconds(ours), step_seconds(theirs)
    alive = len(ours.agents("bands"))
    yield row(f"Bands ({alive:,} and {len(theirs.agents):,})", alive, times[0], "Mesa", times[1])
    grid = World.from_edges(nx.grid_2d_graph(200, 200).edges)
    for space, replicates, steps in (
        (world, 64, 200),
        (world, 1, 200),
        (grid, 1, 10),
    ):
        events = np.arange(len(space)) % 7 // 5 * 2.0
        theirs = peers["Fear"](events.tolist(), space.layer().links()[0].tolist())
        ours = Engine(space, [fear], inputs={"events": events}, replicates=replicates)
        each, seconds = step_seconds(ours, 3, steps) / replicates, step_seconds(theirs, 3, steps)
        assert np.allclose(ours.state["fear"][:, 0], theirs.agents.get("fear"))
        name = f"Fear, {len(space):,} districts by {replicates}"
        yield row(name, len(space), each, "Mesa", seconds)


def beside_amber(python):
    arrays = {"people": people, "start": world.layer().start, "neighbor": world.layer().neighbor}
    for name, legitimacy in MOODS.items():
        given = {key: values.tolist() for key, values in arrays.items()}
        given |= {"citizens": CITIZENS, "officers": OFFICERS, "legitimacy": legitimacy}
        command = [python, str(HERE / "peers/amber_rebellion.py")]
        printed = subprocess.check_output(command, input=json.dumps(given), text=True)
        seconds, rebels = json.loads(printed.splitlines()[-1])
        ours = rebellion(CITIZENS, OFFICERS, legitimacy)
        each = step_seconds(ours)
        name += f" ({ours.state['citizens_active'].sum():,.0f} and {rebels:,} rebels)"
        yield row(f"Rebellion, {name}", CITIZENS + OFFICERS, each, "AMBER", seconds)


def new_class_seconds():
    """The first step of a class that no cache has seen."""
    novelty = time.time() % 1

    class Novel(OWN_RULES["Band"]):
        def step(self):
            super().step()
            self.strength += novelty

    engine = Engine(world, {"bands": Novel.rule(100)}, inputs={"events": people})
    return step_seconds(engine, 0, 1)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--amber", metavar="PYTHON")
amber = parser.parse_args().amber
districts = read_districts(DATA / "districts.geojson", id="DISTID")
world = districts.world
people = read_district_table(DATA / "population.csv", districts).values("population")
for example in ("rebellion", "bands"):
    load_rules(HERE.parent / f"examples/{example}.py")

rebellion(1_000_000, 40_000, 0.8).step(3)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
    1e6 if sys.platform == "darwin" else 1e3
)
print(f"A million agents: the process peaks at {peak:,.0f} MB.")
print(f"A new class compiles in {new_class_seconds():.1f} s.\n")
rows = [*beside_mesa(), *(beside_amber(amber) if amber else [])]
timing.print_table(["Workload", "ns each", "Peer", "Its ns", "Lead"], rows)

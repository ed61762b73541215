"""The cognitive-map workload through the public engine, beside Mesa, NumPy and JAX.

One thread, float64, results checked equal. Each peer is timed at its best block size, after
compiling, and is handed its starting values; the engine's time includes drawing them.
"""

import os
import sys
from dataclasses import replace

from timing import SHARED, best_of, print_table

# isort: split
import numpy as np
from peers import Workload, blocked_numpy, jitted_jax, mesa_agents

import marchland
from marchland.analysis.results.workers import replicate_blocks
from marchland.scenarios.geography.generators import generate_space
from marchland.simulation.recording import BASELINE, simulate

STEPS, REPEATS = 100, 5


def batch(setup, replicates, outcome):
    """What ``marchland run`` does with each block. Returns the outcome's final values."""
    blocks = [
        simulate(setup, {BASELINE: ()}, block, steps=STEPS, outcomes=[outcome], record="final")
        for block in replicate_blocks(replicates, len(setup.world))
    ]
    return np.hstack([block[BASELINE].values[outcome][0] for block in blocks])


def compare(label, ours, expected, peers):
    """Rows of rates. ``peers`` maps names to alternative ways of calling, and the best counts."""
    rate = expected.size * STEPS / ours / 1e6
    yield label, "marchland", f"{rate:.1f}", ""
    for name, ways in peers.items():
        seconds, final = min((best_of(3, way) for way in ways), key=lambda timed: timed[0])
        np.testing.assert_allclose(final, expected[:, : final.shape[1]], rtol=0, atol=1e-9)
        theirs = final.size * STEPS / seconds / 1e6
        yield label, name, f"{theirs:.3g}", f"{rate / theirs:,.1f}"


def rows(scenario):
    setup, (outcome,) = scenario.setup, scenario.outcomes
    (rule,) = setup.rules.values()
    row = rule.map.number(outcome)

    def start(setup, replicates):
        state = setup.engine(replicates).state
        return np.array([state[concept] for concept in rule.map.concepts])

    work, values = Workload.of(rule, setup.world), start(setup, 256)
    jitted = [jitted_jax.compiled(work, STEPS, unrolled) for unrolled in (True, False)]
    agents = [lambda: mesa_agents.run(work, values[..., :2], STEPS)[row]]
    peers = {
        "Mesa agents": agents,
        "blocked NumPy": [
            lambda block=block: blocked_numpy.run(work, values, STEPS, block)[row]
            for block in (4, 8, 16, 32, 64)
        ],
        "jitted JAX": [
            lambda run=run, block=block: run(values, block)[row]
            for run in jitted
            for block in (4, 8, 32)
        ],
    }
    timed = best_of(3 * REPEATS, lambda: batch(setup, 256, outcome))
    yield from compare("398 districts, 256 replicates", *timed, peers)

    models = [scenario.model() for _ in range(REPEATS)]

    def step_model():
        model = models.pop()
        for _ in range(STEPS):
            model.step()
        return model.engine.state[outcome]

    # Only stepping is timed here, on both sides.
    others = [mesa_agents.MapModel(work, values[..., 0]) for _ in range(3)]
    peers = {"Mesa agents": [lambda: mesa_agents.stepped(others.pop(), STEPS)[row][:, None]]}
    yield from compare("398 districts as a Mesa model", *best_of(REPEATS, step_model), peers)

    large = replace(setup, world=generate_space("grid", rows=250, columns=400)[0])
    wide, first = Workload.of(rule, large.world), start(large, 1)
    peers = {"NumPy": [lambda: blocked_numpy.run(wide, first, STEPS)[row]]}
    timed = best_of(REPEATS, lambda: batch(large, 1, outcome))
    yield from compare("100,000 districts, 1 replicate", *timed, peers)


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):  # JAX has no dependable setting for one thread.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    path = sys.argv[1] if len(sys.argv) > 1 else SHARED / "scenarios/benchmark.toml"
    header = ("Workload", "Program", "Million district-steps a second", "marchland's lead")
    print_table(header, list(rows(marchland.load_scenario(path))))

"""Nigeria's scenario through the public engine, beside the same model in NumPy.

The comparison leaves out the armed groups, whose cost is timed apart.
One thread, float64. Both sides settle the map and record every step of every arm; reading and
fitting are not timed. NumPy is timed at its best block size, with its own fast generator, and is
handed its starting values. Given marchland's random numbers instead, it must give equal results.
"""

from timing import SHARED, best_of, print_table  # isort: skip

from dataclasses import replace
from functools import partial

import numpy as np
from peers.numpy_scenario import Model

import marchland
from marchland.analysis.results.workers import replicate_blocks
from marchland.simulation.kernels.streams import Random, stream_key, uniform_at
from marchland.simulation.recording import simulate
from marchland.simulation.rules.events.strata import stratified

STEPS, REPLICATES, CHECKED = 12, 200, 8


def engine_run(scenario, replicates):
    """What ``marchland run`` does with each block."""
    return [
        simulate(scenario.setup, scenario.arms, block, steps=STEPS, outcomes=scenario.outcomes)
        for block in replicate_blocks(replicates, len(scenario.setup.world))
    ]


def starts(setup, replicates):
    """The state at step 0 before the map settles."""
    rules = {**setup.rules, "society": replace(setup.rules["society"], settle_first=False)}
    engine = replace(setup, rules=rules).engine(replicates)
    return {name: engine.state[name] for name in (*engine.state, *engine.fields)}


def same_luck(seed, label, step, unit, lane, index=0):
    if label == "events":
        return stratified(Random(seed, "violence", step, lane, len(unit)), label)
    key = stream_key(seed, "violence", label)
    return np.vectorize(lambda *counter: uniform_at(key, step, *counter))(lane, unit, index)


def own_luck(rng, label, step, *counters):
    return rng.random(np.broadcast(*counters).shape)


def check_equal(scenario, model):
    (ours,) = engine_run(scenario, CHECKED)
    theirs = model.run(starts(scenario.setup, CHECKED), partial(same_luck, scenario.setup.seed))
    for arm, outcomes in theirs.items():
        for name, values in zip(scenario.outcomes, outcomes, strict=True):
            np.testing.assert_allclose(values, ours[arm].values[name][1:], rtol=0, atol=1e-9)
    print(f"Equal on {CHECKED} replicates of each arm: {', '.join(scenario.outcomes)}.")


def numpy_seconds(scenario, model, size):
    blocks = [
        starts(scenario.setup, min(size, REPLICATES - first))
        for first in range(0, REPLICATES, size)
    ]
    luck = partial(own_luck, np.random.Generator(np.random.SFC64(0)))
    return best_of(2, lambda: [model.run(block, luck) for block in blocks])[0]


if __name__ == "__main__":
    whole = marchland.load_scenario(SHARED / "scenarios/nigeria.toml")
    nigeria = whole.with_settings({"rules.groups": None})
    peer = Model(nigeria, STEPS)
    check_equal(nigeria, peer)
    seconds, _ = best_of(5, lambda: engine_run(nigeria, REPLICATES))
    slower, size = min((numpy_seconds(nigeria, peer, size), size) for size in (8, 16, 32, 100))
    rows = [
        ("marchland", f"{seconds:.2f}", ""),
        (f"NumPy, blocks of {size}", f"{slower:.2f}", f"{slower / seconds:.2f}"),
        (
            "marchland with groups",
            f"{best_of(5, lambda: engine_run(whole, REPLICATES))[0]:.2f}",
            "",
        ),
    ]
    print_table(("Program", f"Seconds for {REPLICATES} replicates", "marchland's lead"), rows)

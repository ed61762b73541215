"""The analog automaton beside scikit-learn's brute force, at the size of the paper's data.

The panel is invented: 400 districts, 357 columns, five years in the library and one to predict.
"""

from timing import best_of, print_table  # isort: skip

import numpy as np
from sklearn.neighbors import NearestNeighbors

from marchland import Calendar, Engine, World
from marchland.simulation.panel import Panel
from marchland.simulation.rules.analog.layout import PAPER_LAYOUT, PAPER_WEIGHTS
from marchland.simulation.rules.analog.memory import validation_split
from marchland.simulation.rules.analog.rule import MATCH, Analog
from marchland.simulation.rules.analog.search import search_weights

LAYOUT = PAPER_LAYOUT
SETTINGS_TIMED = 3
REPLICATES = 64


def invented(side, months, funded):
    """A square country in which a share ``funded`` of the aid cells is above zero."""
    random = np.random.default_rng(0)
    cells = np.arange(side * side).reshape(side, side)
    edges = [*zip(cells[:-1].flat, cells[1:].flat, strict=True)]
    edges += zip(cells[:, :-1].flat, cells[:, 1:].flat, strict=True)
    world = World.from_edges(edges, ids=cells.flat, provinces=map(str, cells.ravel() // 12))
    shape = (months, cells.size)
    events = random.poisson(random.gamma(0.4, 1.7, cells.size) * random.gamma(2, 0.5, shape))
    series = {name: 1.0 * random.poisson(events) for name in LAYOUT.outcomes}
    series["events"] = 1.0 * events
    for name in LAYOUT.context["aid"]:
        series[name] = (random.random(shape) < funded) * random.lognormal(10, 1, shape)
    for name in LAYOUT.context["population"]:
        series[name] = np.tile(random.lognormal(10, 1, cells.size), (months, 1))
    return world, Panel(calendar=Calendar("month", "2004-12"), series=series)


def peer_rows(library, weights, vectors, nearest=1):
    scale = library.scale * weights[LAYOUT.blocks]
    center = library.vectors.mean(axis=0)
    finder = NearestNeighbors(n_neighbors=nearest, algorithm="brute", n_jobs=1)
    finder.fit((library.vectors - center) * scale)
    return finder.kneighbors((vectors - center) * scale, return_distance=False)


def peer_forecast(library, trial, weights, outcome):
    rows = peer_rows(library, weights, trial.vectors)[:, 0]
    change = library.after[outcome][rows] / np.maximum(library.before[outcome][rows], 1)
    return change * np.maximum(trial.before[outcome], 1)


def compare_search(label, funded):
    world, panel = invented(20, 73, funded)
    library, trial = validation_split(LAYOUT, panel, world, 12, None)
    ours, search = best_of(1, lambda: search_weights(LAYOUT, library, trial, "deaths", False))
    weights = LAYOUT.block_weights(search.settings).T
    timed = np.linspace(100, len(weights) - 100, SETTINGS_TIMED).astype(int)
    peer, forecasts = best_of(
        1, lambda: [peer_forecast(library, trial, weights[each], "deaths") for each in timed]
    )
    errors = np.abs(np.array(forecasts) - trial.after["deaths"]).mean(axis=1)
    np.testing.assert_allclose(search.errors[timed], errors, rtol=1e-12)
    return f"6,561 weightings, {label} (peer scaled up)", peer * len(weights) / len(timed), ours


def paper_rule(**keys):
    return Analog(columns=LAYOUT.context, own_only=LAYOUT.own_only, match_zeros=False, **keys)


def compare_one_step():
    world, panel = invented(20, 73, 0.01)
    library, trial = validation_split(LAYOUT, panel, world, 12, None)
    rule = paper_rule(outcomes=LAYOUT.outcomes, weights=PAPER_WEIGHTS)
    memory = rule.fit(panel.before(61), world).learned
    ours, predicted = best_of(1, lambda: memory.one_step(panel, world, 61))
    weights = {name: LAYOUT.block_weights(each) for name, each in memory.weights.items()}
    peer, expected = best_of(
        1, lambda: {name: peer_forecast(library, trial, w, name) for name, w in weights.items()}
    )
    for name, values in expected.items():
        np.testing.assert_allclose(predicted[name].ravel(), values)
    return "One-step forecasts of a year, four outcomes", peer, ours


def compare_ensemble():
    world, panel = invented(20, 61, 0.01)
    rule = paper_rule(outcomes=LAYOUT.outcomes, weights=PAPER_WEIGHTS, nearest=20)
    rule = rule.fit(panel, world)
    inputs = {name: panel.series[name][-1] for name in rule.reads}
    engine = Engine(world, [rule], inputs=inputs, calendar=panel.future, replicates=REPLICATES)
    engine.step()
    own = np.array(np.broadcast_arrays(*(engine.state[name] for name in LAYOUT.own)))
    vectors = LAYOUT.vectors(panel.future, [1] * REPLICATES, own, world.neighbor_sum(own))
    ours, _ = best_of(1, engine.step)
    weights = LAYOUT.block_weights(rule.learned.weights["deaths"])
    library, flat = rule.learned.library, vectors.reshape(-1, vectors.shape[-1])
    peer, rows = best_of(1, lambda: peer_rows(library, weights, flat, 20))
    assert (rows == engine.state[MATCH][0].T.reshape(-1, 1)).any(axis=1).all()
    return f"A step of {REPLICATES} replicates, 20 nearest (peer: one outcome x 4)", 4 * peer, ours


def warm_up():
    world, panel = invented(3, 6, 0.1)
    paper_rule(outcomes=LAYOUT.outcomes).fit(panel, world).learned.one_step(panel, world, 5)


if __name__ == "__main__":
    warm_up()
    rows = [
        compare_search("1% of aid cells funded", 0.01),
        compare_search("all funded", 1.0),
        compare_one_step(),
        compare_ensemble(),
    ]
    print_table(
        ["Work", "scikit-learn (s)", "marchland (s)", "Times faster"],
        [(work, f"{peer:,.2f}", f"{ours:.2f}", f"{peer / ours:,.1f}") for work, peer, ours in rows],
    )

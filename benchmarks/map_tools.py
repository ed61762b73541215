"""One map without space, beside FCMpy: weights from ratings, a run, and a run from many starts.

FCMpy is not a dependency. Install it with `pip install --no-deps fcmpy scikit-fuzzy tqdm xlrd`.
Its `build` fails on pandas 3, so its fuzzy steps are called link by link, which spares it time.
"""

from timing import best_of, print_table  # isort: skip

import contextlib
import io
import tempfile
import warnings
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
from fcmpy import ExpertFcm, FcmSimulator

from marchland.analysis.cognitive_maps.running import ONE_PLACE, MapRun
from marchland.scenarios.readers.maps.read import read_map
from marchland.simulation.engine import Engine
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap
from marchland.simulation.rules.cognitive_map.rule import PRESETS, CognitiveMap
from marchland.simulation.rules.cognitive_map.starts import Uniform

WORDS = ("VL", "L", "M", "H", "VH")
random = np.random.default_rng(0)


def weights_from_ratings(folder, links, experts):
    ratings = random.choice(WORDS, (experts, links))
    header = [f"c{n} -> c{n + 1} (+)" for n in range(links)]
    path = folder / f"{links}.csv"
    pd.DataFrame(ratings, columns=header).to_csv(path, index=False)
    fcm = ExpertFcm()
    corners = {w: np.clip([(k - 1) / 4, k / 4, (k + 1) / 4], 0, 1) for k, w in enumerate(WORDS)}
    fcm.linguistic_terms, fcm.universe = corners, np.arange(-1, 1.05, 0.05)
    shapes = fcm.automf("trimf")

    def theirs():
        found = []
        for _, column in pd.read_csv(path).items():
            shares = column.value_counts(normalize=True)
            cut = [fcm.fuzzy_implication(shapes[w.lower()], share) for w, share in shares.items()]
            found.append(fcm.defuzz(fcm.universe, reduce(fcm.aggregate, cut)))
        return found

    def ours():
        return [link[2] for link in read_map(path, ratings="fcmpy").links()]

    # Once only: a second read would come from the cache.
    return f"Weights of {links} links from {experts} experts", best_of(1, theirs), best_of(1, ours)


def simulate(concept_map, start):
    names = list(concept_map.concepts)
    weights = pd.DataFrame(concept_map.weights, columns=names)
    with contextlib.redirect_stdout(io.StringIO()):
        table = FcmSimulator.simulate(
            dict(zip(names, start, strict=True)), weights, "sigmoid", "mKosko", l=1
        )
    return table.iloc[-1].to_numpy()


def random_map(count):
    weights = random.uniform(-1, 1, (count, count)) * (random.random((count, count)) < 3 / count)
    return ConceptMap(tuple(f"c{n}" for n in range(count)), weights)


def one_run(count):
    concept_map = random_map(count)
    theirs = best_of(20, lambda: simulate(concept_map, [0.5] * count))
    return (
        f"One run of {count} concepts",
        theirs,
        best_of(20, lambda: MapRun(CognitiveMap(map=concept_map, **PRESETS["fcmpy"])).values),
    )


def many_starts(count, runs):
    concept_map = random_map(count)

    def engine(steps):
        made = Engine(
            ONE_PLACE,
            [CognitiveMap(map=concept_map, **PRESETS["fcmpy"], default_initial=Uniform(0, 1))],
            replicates=runs,
        )
        made.step(steps)
        return np.array([made.state[name][0] for name in concept_map.concepts]).T

    starts = engine(0)
    theirs = best_of(1, lambda: [simulate(concept_map, start) for start in starts])
    return f"{runs:,} runs of {count} concepts", theirs, best_of(3, lambda: engine(1))


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        weights_from_ratings(Path(folder), 2, 2)  # Imports, on both sides.
        results = [weights_from_ratings(Path(folder), *size) for size in [(44, 6), (1000, 30)]]
    results += [one_run(24), one_run(240), many_starts(24, 1000)]
    rows = []
    for work, (slow, expected), (fast, found) in results:
        np.testing.assert_allclose(found, expected, atol=1e-9)
        rows.append([work, f"{1000 * slow:.2f}", f"{1000 * fast:.2f}", f"{slow / fast:.1f}"])
    print_table(["Work", "FCMpy, ms", "marchland, ms", "Times as fast"], rows)


if __name__ == "__main__":
    main()

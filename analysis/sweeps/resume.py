"""Whether stored points still answer the sweep that is asked for.

A changed question (a setting, a file, the design) is refused. Changed code may or may not change
the numbers, so stored points are run again to see.
"""

import hashlib
import json
import logging
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from typing import Any

import numpy as np

from marchland import __version__
from marchland.analysis.results.records import to_json
from marchland.analysis.sweeps.experiment import Experiment
from marchland.analysis.sweeps.fingerprint import build_hash, code_hash
from marchland.analysis.sweeps.store import Store
from marchland.analysis.sweeps.trials import Batch
from marchland.scenarios import registry
from marchland.scenarios.data.receipt import counted
from marchland.scenarios.files import file_hash, files_of
from marchland.simulation.errors import MarchlandError

VERSION, BUILD, NOTE = "the version of marchland", "the build of marchland", "the note on resuming"
CODE, FILE = "the code of ", "the file "
ARMS, DESIGN = "the order of arms", "the points of [sweep]"
SPOT_CHECKS = 16
NAMED_CHANGES = 4


def resume(
    experiment: Experiment,
    store: Store,
    run: Callable[[list[int]], Generator[Batch, None, None]],
    restart: bool,
) -> str:
    """Leave in the store only points that this sweep would give. ``run`` computes points afresh.

    Returns
    -------
    str
        What a reader must be told of points from another build, if any were kept unchecked.
    """
    now, before, finished = identity(experiment), store.identity(), store.finished()
    if restart or not finished:
        store.adopt(now, keep_points=False)
        return ""
    note = before.pop(NOTE, "")
    differing = [key for key in before | now if before.get(key) != now.get(key)]
    changed = [key for key in differing if key not in (VERSION, BUILD)]
    upgraded = changed != differing
    asked = [key for key in changed if not key.startswith(CODE)]
    if upgraded:
        # Releases add keys, drop keys and change defaults, which is no change of the user's.
        written = dict(_leaves(experiment.scenario.document))
        own = {key for key in now if key.startswith("the ") or written.get(key) == now[key]}
        asked = [key for key in asked if key in before and key in own]
        changed = [key for key in changed if key in before or key in own or key in written]
    if asked:
        raise _refusal(store, asked)

    own_code = [key for key in now if key.startswith(CODE)]
    checked = finished
    if not changed:
        checked = _spread(experiment, finished) if upgraded or own_code else []
    keep = _agree(store, run(checked))
    if not keep and not upgraded:
        raise _refusal(store, changed or [f"the results of {key}" for key in own_code])
    if not keep:
        note = ""
        logging.getLogger(__name__).warning(
            "The stored points come from another build of marchland, and this one gives other "
            f"numbers, so all points are run again. The old ones are kept in {store.back_up()}."
        )
    elif len(checked) == len(finished):
        note = ""
    elif upgraded:
        note = (
            f"{counted(len(finished), 'point')} were stored by another build of marchland "
            f"({json.loads(before[VERSION])}). {len(checked)} of them, spread over the design, "
            "were run again and gave the same numbers. To run them all, add --restart."
        )
        logging.getLogger(__name__).warning(note)
    store.adopt(now | ({NOTE: note} if note else {}), keep_points=keep)
    return note


def identity(experiment: Experiment) -> dict[str, str]:
    """All that the points' results depend on. It stays the same if the folder moves."""
    scenario = experiment.scenario
    found = {k: v for k, v in scenario.resolved().items() if k not in ("title", "note", "sweep")}
    for path in experiment.files:
        for part in [path] if path.is_dir() else files_of(path):
            found.setdefault(FILE + part.name, []).append(file_hash(part))
    named = repr(scenario.document)
    for kind, own in {"rule": registry.OWN_RULES, "coupling": registry.OWN_COUPLINGS}.items():
        found |= {f"{CODE}the {kind} {n!r}": code_hash(own[n]) for n in own if repr(n) in named}
    points = repr((list(experiment.design.values.items()), experiment.settings.cases))
    found |= {ARMS: experiment.arms, DESIGN: hashlib.sha256(points.encode()).hexdigest()}
    return dict(_leaves(found | {VERSION: __version__, BUILD: build_hash()}))


def _leaves(table: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{above}{key}.")
        else:
            yield f"{above}{key}", json.dumps(json.loads(to_json(value)))


def _spread(experiment: Experiment, finished: list[int]) -> list[int]:
    """A few of these points, each as far as can be from those before it in the design."""
    coordinates = experiment.design.coordinates[finished]
    coordinates = coordinates / np.maximum(np.ptp(coordinates, axis=0), 1e-12)
    distance, chosen = np.full(len(finished), np.inf), set()
    for _ in range(SPOT_CHECKS):
        chosen.add(farthest := int(distance.argmax()))
        distance = np.minimum(distance, np.abs(coordinates - coordinates[farthest]).sum(axis=1))
    return [finished[row] for row in sorted(chosen)]


def _agree(store: Store, batches: Generator[Batch, None, None]) -> bool:
    """Whether these points come out as they are stored, but for another processor's rounding."""
    with closing(batches):
        return all(
            not isinstance(numbers, str)
            and numbers.shape == store[point].shape
            and np.allclose(numbers, store[point], rtol=1e-12, atol=0, equal_nan=True)
            for batch in batches
            for point, numbers in batch
        )


def _refusal(store: Store, changed: list[str]) -> MarchlandError:
    return MarchlandError(
        f"{store.folder} holds points of a different sweep. Changed since: "
        f"{', '.join(changed[:NAMED_CHANGES])}. Undo the change to resume, give another --out, "
        "or add --restart to discard those points."
    )

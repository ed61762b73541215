"""Work in rounds, each chosen from the last one's answers, that can be killed and resumed.

The choices follow from the seed and the answers alone. So a second attempt asks for the same jobs
in the same order, and finds the finished ones in the store.
"""

import logging
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from marchland.analysis.results.workers import Workers, on_cluster
from marchland.analysis.sweeps.store import BUILD, CODE, VERSION, Store, identity_of, refusal
from marchland.scenarios.files import check_unchanged, file_stamps
from marchland.scenarios.scenario import Scenario
from marchland.simulation.arrays import Array

#: Numbers, or the reason that a job failed.
Answer = Array | str


class Job(Protocol):
    """A piece of work."""

    @property
    def shares(self) -> Array:
        """Where it lies among the keys' ranges, which tells it from other jobs."""


@dataclass
class Rounds:
    """Runs jobs, but for those that are stored. ``later`` counts the jobs still to come."""

    prepare: Callable[[Any], Callable[[], Answer]]
    store: Store
    workers: Workers
    cluster: str | None
    stamps: dict[Path, Any]
    recheck: bool
    later: int
    count: int = 0

    def run(self, jobs: Sequence[Job], done: Callable[[Any], None]) -> list[Answer]:
        """The jobs' answers, which lose their shape. ``done`` is told of each job."""
        numbered = dict(enumerate(jobs, self.count))
        self.count, self.later = self.count + len(jobs), max(self.later - len(jobs), 0)
        answers: dict[int, Answer] = {}
        for number in numbered.keys() & self.store.finished():
            if (stored := self.store[number])[0] == _checksum(numbered[number]):
                answers[number] = stored[1:]
                done(numbered[number])
        if self.recheck and answers:  # A user's rule may read what no hash covers.
            self.recheck, first = False, min(answers)
            again = self.prepare(numbered[first])()
            if isinstance(again, str) or not np.allclose(
                again.ravel(), answers[first], rtol=1e-9, atol=0, equal_nan=True
            ):
                raise refusal(self.store, ["the results of your own code"])
        missing = [(number, job) for number, job in numbered.items() if number not in answers]
        if self.cluster and missing:
            ready = ((number, self.prepare(job)) for number, job in missing)
            arriving = on_cluster(partial(_answer, None), ready, self.cluster)
        else:
            arriving = self.workers.map(missing, self.later)
        for number, answer in arriving:
            check_unchanged(self.stamps, "the work")
            if not isinstance(answer, str):
                answer = answer.ravel()
                self.store.add([(number, np.append(_checksum(numbered[number]), answer))])
            answers[number] = answer
            done(numbered[number])
        return [answers[number] for number in numbered]


@contextmanager
def in_rounds(
    prepare: Callable[[Any], Callable[[], Answer]],
    store: Store,
    scenario: Scenario,
    files: Sequence[Path],
    question: dict[str, Any],
    *,
    jobs: int,
    workers: int | None,
    cluster: str | None,
    restart: bool,
) -> Iterator[Rounds]:
    """Begin or resume.

    Parameters
    ----------
    prepare
        Reads and fits what a job needs, and gives a function that a worker with no files can call.
    scenario, files, question
        All that the answers depend on. A change in any of them refuses the stored answers.
    jobs
        About how many there will be.
    """
    now, before = identity_of(scenario, files, question), store.identity()
    changed = [key for key in before | now if before.get(key) != now.get(key)]
    if changed and store.finished() and not restart:
        if not {VERSION, BUILD} & set(changed):
            raise refusal(store, changed)
        logging.getLogger(__name__).warning(
            "The stored runs come from another build of marchland, so all are run again. The old "
            f"ones are kept in {store.back_up()}."
        )
    store.adopt(now, keep_points=not (restart or changed))
    recheck = any(key.startswith(CODE) for key in now)
    with closing(Workers(partial(_answer, prepare), workers)) as pool:
        yield Rounds(prepare, store, pool, cluster, file_stamps(files), recheck, jobs)


def _answer(prepare: Any, numbered: tuple[int, Any]) -> tuple[int, Answer]:
    number, job = numbered
    return number, (prepare(job) if prepare else job)()


def _checksum(job: Job) -> int:
    return zlib.crc32(job.shares.tobytes())

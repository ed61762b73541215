"""Independent jobs over worker processes."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from operator import length_hint
from threading import Thread
from typing import Any, TypeVar

from loky import ProcessPoolExecutor, cpu_count

from marchland.simulation.errors import MarchlandError

Job = TypeVar("Job")
Result = TypeVar("Result")
WORTH_SHARING_SECONDS = 4.0
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_received: dict[str, Callable[[Any], Any]] = {}


def in_order(
    work: Callable[[Job], Result], jobs: Iterable[Job], workers: int | None
) -> Iterator[Result]:
    """Yield ``work(job)`` for each job, in order, with only a few results in memory at a time.

    ``work`` is sent to each worker once, so let it carry what the jobs share. Loky's workers take
    lambdas and do not rerun the user's script, which therefore needs no main guard.

    With ``workers`` None, jobs run here, and move to every core if enough work remains to pay for
    starting processes.
    """
    if workers is None:
        jobs, times = iter(jobs), list[float]()
        for job in jobs:
            begun = time.perf_counter()
            result = work(job)
            times.append(time.perf_counter() - begun)
            yield result
            # The first job also loads or compiles kernels, so it is no guide.
            if len(times) > 1 and times[-1] * length_hint(jobs, len(times)) > WORTH_SHARING_SECONDS:
                break
        else:
            return
        workers = cpu_count()
    if workers <= 1:
        yield from map(work, jobs)
        return
    pool = ProcessPoolExecutor(workers, initializer=_receive, initargs=(work,), env=ONE_THREAD)
    waiting: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            waiting.append(pool.submit(_do, job))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except BrokenExecutor as error:
        raise MarchlandError(
            "A worker process was killed, perhaps for lack of memory. Earlier results are "
            "untouched. Run again, with fewer workers if it recurs."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _receive(work: Callable[[Any], Any]) -> None:
    _received["work"] = work
    Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()


def _end_with_parent(parent: int) -> None:
    """A program that is killed outright cannot stop its workers, so they watch for that."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def _do(job: Any) -> Any:
    return _received["work"](job)

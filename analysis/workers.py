"""Independent jobs over worker processes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from typing import Any, TypeVar

from loky import ProcessPoolExecutor

from marchland.simulation.errors import MarchlandError

Job = TypeVar("Job")
Result = TypeVar("Result")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_received: dict[str, Callable[[Any], Any]] = {}


def in_order(work: Callable[[Job], Result], jobs: Iterable[Job], workers: int) -> Iterator[Result]:
    """Yield ``work(job)`` for each job, in order, with only a few results in memory at a time.

    ``work`` is sent to each worker once, so let it carry what the jobs share. Loky's workers take
    lambdas and do not rerun the user's script, which therefore needs no main guard.
    """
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


def _do(job: Any) -> Any:
    return _received["work"](job)

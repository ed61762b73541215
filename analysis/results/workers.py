"""Independent jobs over worker processes or a Dask cluster, their blocks and their progress."""

import copyreg
import io
import logging
import os
import pickle
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import closing, contextmanager, suppress
from dataclasses import MISSING, is_dataclass
from itertools import islice
from operator import length_hint
from pkgutil import resolve_name
from threading import Thread
from typing import Any, Generic, TypeVar, get_type_hints

import cloudpickle
import psutil
from loky import ProcessPoolExecutor, cpu_count
from rich.console import Console
from rich.progress import Progress

from marchland import __version__
from marchland.simulation.errors import MarchlandError
from marchland.simulation.kernels.lanes import WIDTH

Job = TypeVar("Job")
Answer = TypeVar("Answer")
WORTH_SHARING_SECONDS = 4.0
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_received: dict[str, Any] = {}

# A script's dataclass travels by value, and a copy of this marker would pass for a default.
copyreg.pickle(type(MISSING), lambda _: (resolve_name, ("dataclasses:MISSING",)))  # type: ignore[arg-type, return-value]


def in_order(
    work: Callable[[Job], Answer], jobs: Iterable[Job], workers: int | None
) -> Generator[Answer, None, None]:
    """Yield ``work(job)`` for each job, in order. See :class:`Workers`."""
    with closing(Workers(work, workers)) as pool:
        yield from pool.map(jobs)


class Workers(Generic[Job, Answer]):
    """Processes that last, until closed, through several rounds of jobs.

    ``work`` is sent to each worker once, so let it carry what the jobs share. Loky's workers take
    lambdas and do not rerun the user's script, which therefore needs no main guard.

    With ``count`` None, jobs run here, and move to every core if enough work remains to pay for
    starting processes.
    """

    def __init__(self, work: Callable[[Job], Answer], count: int | None) -> None:
        if count is not None and count < 1:
            raise MarchlandError(f"Give at least 1 worker, not {count}, or None to leave it open.")
        self.work, self.count = work, count
        self._done = 0
        self._pool: ProcessPoolExecutor | None = None

    def map(self, jobs: Iterable[Job], later: int = 0) -> Iterator[Answer]:
        """Yield the answers in order, with few in memory at a time. ``later`` jobs will follow."""
        jobs = iter(jobs)
        for job in jobs if self.count in (None, 1) else ():
            begun = time.perf_counter()
            answer = self.work(job)
            seconds, self._done = time.perf_counter() - begun, self._done + 1
            yield answer
            # The first job also loads or compiles kernels, so it is no guide.
            remaining = seconds * (later + length_hint(jobs, self._done)) * (self._done > 1)
            if self.count is None and remaining > WORTH_SHARING_SECONDS:
                self.count = cpu_count()
                if self.count > 1:
                    break
        waiting: deque[Future[Answer]] = deque()
        try:
            for job in jobs:
                waiting.append(self._started().submit(_do, job))
                if len(waiting) > 2 * (self.count or 1):
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        except BrokenExecutor as error:
            raise MarchlandError(
                "A worker process was killed, perhaps for lack of memory. Earlier results are "
                "untouched. Run again, with fewer workers if it recurs."
            ) from error

    def close(self) -> None:
        """End the processes."""
        if self._pool:
            self._pool.shutdown(kill_workers=True)

    def _started(self) -> ProcessPoolExecutor:
        if self._pool is None:
            sent = _packed(self.work), os.getpid()
            self._pool = ProcessPoolExecutor(
                self.count, initializer=_receive, initargs=sent, env=ONE_THREAD
            )
        return self._pool


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and is_dataclass(value) and value.__module__ == "__main__":
            # Annotations that are text name things in the script, which a worker does not run.
            with suppress(NameError):
                hints = get_type_hints(value, include_extras=True)
                value.__annotations__ = {name: hints[name] for name in value.__annotations__}
        return super().reducer_override(value)


def _packed(value: Any) -> bytes:
    """Work as bytes, so that a failure to unpack it is a job's error and ends no worker."""
    try:
        _Pickler(sink := io.BytesIO()).dump(value)
    except (TypeError, pickle.PicklingError) as error:
        raise MarchlandError(
            f"A rule holds something that cannot be sent to workers ({error}). Use --workers 1."
        ) from error
    return sink.getvalue()


def _receive(packed: bytes, parent: int) -> None:
    _received["packed"] = packed
    Thread(target=_end_with_parent, args=(parent,), daemon=True).start()


def _end_with_parent(pid: int) -> None:
    """A program that is killed outright cannot stop its workers, so they watch for that."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    os._exit(1)


def _do(job: Any) -> Any:
    if "work" not in _received:
        try:
            _received["work"] = pickle.loads(_received["packed"])
        except ImportError as error:
            raise MarchlandError(
                f"A worker cannot load your code ({error}). Put it in the script itself or in a "
                "module beside it, or use --workers 1."
            ) from error
    return _received["work"](job)


CONNECT_SECONDS = 10
RESUME = "Finished runs are kept: run the command again to resume."


def on_cluster(
    work: Callable[[Job], Answer], jobs: Iterable[Job], address: str
) -> Iterator[Answer]:
    """Yield ``work(job)`` for each job, as it arrives. Dask reruns the jobs of a lost worker."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise MarchlandError(
            'A cluster needs Dask. In marchland\'s folder, run: pip install ".[cluster]"'
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise MarchlandError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, and give "
            "the address that it prints, such as tcp://HOST:8786."
        ) from None
    with client:
        if not client.nthreads():
            logging.getLogger(__name__).warning(f"Waiting for a worker: dask worker {address}")
        waiting, running = iter(jobs), as_completed(loop=client.loop)
        try:
            while True:
                # Workers may join and leave, so the queue follows their number.
                room = 2 * sum(client.nthreads().values()) + 2 - running.count()
                for job in islice(waiting, max(room, 0)):
                    running.add(client.submit(pickle.loads, _packed(_Task(work, job)), pure=False))
                if running.is_empty():
                    return
                for future in running.next_batch():
                    yield future.result()
                    future.release()
        except KilledWorker:
            problem = "One job ended several workers, perhaps for lack of memory."
        except ImportError as error:
            problem = f"A worker lacks a package ({error}). Install marchland on each."
        except (CancelledError, OSError, RuntimeError) as error:
            problem = f"The cluster at {address} stopped or refused the work ({error})."
    raise MarchlandError(f"{problem} {RESUME}")


class _Task:
    """A job that runs as it is unpickled.

    Dask then needs only ``pickle`` to start it. A worker that cannot import a task's own function
    drops it without a word, whereas this one fails with an ``ImportError`` that comes back.
    """

    def __init__(self, work: Callable[[Any], Any], job: Any) -> None:
        self.packed = _packed((work, job))

    def __reduce__(self) -> tuple:
        return _do_on_cluster, (self.packed, __version__)


def _do_on_cluster(packed: bytes, version: str) -> Any:
    if version != __version__:
        raise MarchlandError(f"A worker has marchland {__version__}, not {version}. {RESUME}")
    work, job = pickle.loads(packed)
    return work(job)


CACHED_CELLS = 28_000
LARGEST_BLOCK_CELLS = 100_000
LARGEST_BLOCK_AGENTS = 250_000
RECORDED_VALUES = 20_000_000


def replicate_blocks(
    replicates: int, districts: int, recorded: int = 1, units: int = 0
) -> list[range]:
    """Blocks that fill the vector lanes yet stay in cache through all steps.

    ``recorded`` is how many values are kept for each district and replicate, and ``units`` how
    many districts and agents a replicate starts with.
    """
    size = WIDTH * max(1, min(CACHED_CELLS // (districts * WIDTH), 8))
    size = min(size, LARGEST_BLOCK_CELLS // districts, RECORDED_VALUES // (districts * recorded))
    size = min(size, LARGEST_BLOCK_AGENTS // max(units, 1))
    size = size if size >= 8 else 1  # A lone replicate fills the lanes with districts instead.
    return [range(first, min(first + size, replicates)) for first in range(0, replicates, size)]


@contextmanager
def progress_bar(
    label: str, total: int, show: bool | Callable[[str, int, int], None] = True
) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar by a number of units.

    A function as ``show`` takes the bar's place, and is told the label, units done and total.
    """
    hidden = callable(show) or not show
    with Progress(console=Console(stderr=True), disable=hidden, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)

        def advance(units: int) -> None:
            bar.advance(task, units)
            if callable(show):
                show(label, int(bar.tasks[0].completed), total)

        advance(0)
        yield advance

"""Independent jobs over a Dask cluster. Jobs carry all they need, so no disk is shared."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from itertools import islice
from typing import Any

from marchland import __version__
from marchland.analysis.workers import Job, Result
from marchland.simulation.errors import MarchlandError

CONNECT_SECONDS = 10
RESUME = "Finished points are kept: run the command again to resume."


def on_cluster(
    work: Callable[[Job], Result], jobs: Iterable[Job], address: str
) -> Iterator[Result]:
    """Yield ``work(job)`` for each job, as it arrives. Dask reruns the jobs of a lost worker."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise MarchlandError('A cluster needs Dask: pip install "marchland[cluster]".') from None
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
                    running.add(client.submit(_do, work, job, __version__, pure=False))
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


def _do(work: Callable[[Any], Any], job: Any, version: str) -> Any:
    if version != __version__:
        raise MarchlandError(f"A worker has marchland {__version__}, not {version}. {RESUME}")
    return work(job)

"""Compiling kernels on spare cores, while the first command after installing compiles others.

``precompile.csv`` lists the kernels of a usual run, with their arguments' types. Other processes
put those that a run needs last into Numba's cache, where the command then finds them. Nothing
waits for those processes, so a failure or an outdated row costs only time.
``benchmarks/first_command.py --record`` writes the list.
"""

import csv
import logging
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

LIST = Path(__file__).with_suffix(".csv")
MAX_PROCESSES = 3


class Precompiler(logging.Handler):
    """Starts the processes when the log says that a listed kernel is being compiled."""

    def emit(self, record: logging.LogRecord) -> None:
        kernel = vars(record)["kernel"]
        if kernel.stats.cache_path and f"{kernel.__module__}:{kernel.__name__}" in dict(listed()):
            _processes()


def start_early() -> None:
    """For a command that will need every listed kernel: start before its slow imports."""
    with suppress(ImportError, AttributeError):  # The row is outdated, or compiling is off.
        kernel = resolve_name(listed()[-1][0])
        folder = kernel.stats.cache_path
        if folder and not any(Path(folder).glob(f"*.{kernel.py_func.__qualname__}-*")):
            _processes()


def listed() -> list[tuple[str, str]]:
    """Each kernel as ``module:name``, and its signature, in the order for compiling."""
    with LIST.open(encoding="utf-8", newline="") as file:
        return [(row["kernel"], row["signature"]) for row in csv.DictReader(file)]


@cache
def _processes() -> list[subprocess.Popen]:
    from loky import cpu_count

    count = min(cpu_count() - 1, MAX_PROCESSES)
    with suppress(OSError):
        return [_started(first, count) for first in range(count)]
    return []


def _started(first: int, stride: int) -> subprocess.Popen:
    # It must import the same files as this process, whatever lies in the working folder.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(first), str(stride)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def _compile(rows: Sequence[tuple[str, str]]) -> None:
    from numba.core.sigutils import normalize_signature

    for name, signature in rows:
        # Once the command has ended, however it did, this raises and so ends the process.
        os.write(sys.stdout.fileno(), b".")
        with suppress(Exception):  # The row is outdated, which Numba reports in many ways.
            resolve_name(name).compile(normalize_signature(signature)[0])


if __name__ == "__main__":
    _compile(listed()[int(sys.argv[1]) :: int(sys.argv[2])])

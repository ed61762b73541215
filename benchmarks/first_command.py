"""Time `marchland demo` with nothing compiled yet, and again, with every core and thread.

With --record, rewrite the list of kernels that the command line compiles on spare cores.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time

#: Slow kernels move up the list, so that the command and the others meet at a quick one.
SLOW_FIRST = 4


def measure(folder):
    command = [sys.executable, "-m", "marchland", "demo", "--out", f"{folder}/out"]
    for turn in ("First", "Second", "Third"):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        print(f"{turn}: {time.perf_counter() - start:.1f} s")


def record(folder):
    from numba.core import event

    from marchland.analysis.cli.main import cli
    from marchland.analysis.cli.precompile import LIST

    os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # No other process may compile.
    with event.install_recorder("numba:compile") as recorder:
        cli(["demo", "--out", f"{folder}/out"], standalone_mode=False)
    starts, urgency = [], {}
    for now, each in recorder.buffer:
        if each.is_start:
            starts.append(now)
            continue
        start, kernel = starts.pop(), each.data["dispatcher"]
        if not starts and getattr(sys.modules[kernel.__module__], kernel.__name__, None) is kernel:
            row = f"{kernel.__module__}:{kernel.__name__}", repr(tuple(each.data["args"]))
            urgency[row] = start + SLOW_FIRST * (now - start)
    rows = sorted(urgency, key=urgency.get, reverse=True)
    with LIST.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([("kernel", "signature"), *rows])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["NUMBA_CACHE_DIR"] = f"{scratch}/cache"
        (record if "--record" in sys.argv else measure)(scratch)

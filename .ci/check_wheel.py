"""Install marchland outside the checkout, and run the demo, a forecast and the app from there.

Usage: check_wheel.py [PYTHON [REQUIREMENT]]. By default it uses this Python and a new wheel.
"""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

ROOT = Path(__file__).resolve().parents[1]
NOT_UTF8 = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
APP_SECONDS = 120


def check(folder: Path, python: str, requirement: str | None) -> None:
    """Install into ``folder`` and use the product there, beside a user's own ``analysis.py``."""
    if requirement is None:
        subprocess.run([sys.executable, "-m", "build", "-q", "-o", folder, ROOT], check=True)
        requirement = str(next(folder.glob("*.whl")))
    subprocess.run([python, "-m", "venv", folder / "env"], check=True)
    scripts = folder / "env" / ("Scripts" if os.name == "nt" else "bin")
    subprocess.run([scripts / "python", "-m", "pip", "install", "-q", requirement], check=True)
    for name in ("analysis", "scenarios", "simulation"):
        (folder / f"{name}.py").write_text("raise SystemExit('a user module')", encoding="utf-8")
    marchland = [scripts / "python", "-m", "marchland"]
    for words in (
        "demo --out demo --workers 2",
        "forecast demo/inputs/events.csv --districts demo/inputs/districts.geojson --out risk",
    ):
        subprocess.run([*marchland, *words.split()], cwd=folder, env=NOT_UTF8, check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(
        [*marchland, "app", "--port", str(port)], cwd=folder, env=NOT_UTF8
    ) as app:
        try:
            wait_for_page(port, app)
        finally:
            app.terminate()


def wait_for_page(port: int, app: subprocess.Popen) -> None:
    """Return once the app serves its page."""
    deadline = time.monotonic() + APP_SECONDS
    while app.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}", timeout=30).close()
            return
        time.sleep(0.5)
    raise SystemExit("The installed app did not serve its page.")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        python = sys.argv[1] if len(sys.argv) > 1 else sys.executable
        check(Path(scratch), python, sys.argv[2] if len(sys.argv) > 2 else None)

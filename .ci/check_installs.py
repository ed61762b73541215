"""Install marchland outside the checkout, on the oldest and the newest versions, and use it there.

Usage: check_installs.py [oldest] [newest]. By default both run, side by side.
"""

import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory
from typing import TextIO
from urllib.request import ProxyHandler, build_opener

ROOT = Path(__file__).resolve().parents[1]
# Raised by hand, so that a release which Numba or we have yet to follow fails no other change.
NEWEST_PYTHON = "3.15"
NEXT_MESA = "4.0.0a0"

UV = (sys.executable, "-m", "uv", "--no-progress")
EXTRAS = "cluster,warning"
TEST_TOOLS = ("altair", "hypothesis", "openpyxl", "pytest", "scikit-learn")
MESA_TESTS = (
    "simulation/test_mesa_model.py",
    "simulation/test_agents.py",
    "test_docs.py::test_the_examples_run[coming-from-mesa.md]",
)
#: Quick tests that, between them, lean on every dependency and on Python's own syntax trees.
FAST_TESTS = (
    *MESA_TESTS,
    "simulation/test_compilation.py",
    "simulation/test_engine.py",
    "scenarios",
    "analysis/app/test_serving.py",
    "analysis/planning/test_plan.py",
    "analysis/test_cli.py",
    "analysis/test_exposure.py",
    "analysis/test_page.py",
    "analysis/test_results.py",
    "analysis/test_sweep.py",
    "analysis/test_sweep_scale.py",
    "analysis/test_warning_parts.py",
    "test_released.py",
)
DEMO = "demo --out demo --workers 2"
OWN_AGENT = "run bands.toml --rules bands.py --set run.replicates=8"
FORECAST = "forecast country/events.csv --districts country/districts.geojson --draws 100"
NOT_UTF8 = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
APP_SECONDS = 300
STEP_SECONDS = 1800


@dataclass(frozen=True)
class Install:
    """A virtual environment in a scratch folder, where commands run and write to ``log``."""

    folder: Path
    log: TextIO

    @property
    def scripts(self) -> Path:
        return self.folder / "env" / "bin"

    def start(self, *words: object, **variables: str) -> subprocess.Popen:
        print("$", *words, file=self.log, flush=True)
        return subprocess.Popen(
            [str(word) for word in words],
            cwd=self.folder,
            env=os.environ | variables,
            stdout=self.log,
            stderr=subprocess.STDOUT,
        )

    def run(self, *words: object, **variables: str) -> None:
        with self.start(*words, **variables) as process:
            try:
                status = process.wait(STEP_SECONDS)
            finally:
                process.kill()
        if status:
            raise subprocess.CalledProcessError(status, process.args)

    def pip(self, *words: object) -> None:
        """Unless it is told which Python, uv changes the one that runs this script."""
        self.run(*UV, "pip", *words, "--python", self.scripts / "python")

    def add_wheel(self, *options: str) -> None:
        """Install the wheel that lies in the folder, and show which versions came with it."""
        (wheel,) = self.folder.glob("*.whl")
        self.pip("install", f"{wheel}[{EXTRAS}]", *TEST_TOOLS, *options)
        self.pip("tree", "--package", "marchland", "--depth", "1")

    def command(self, line: str) -> None:
        self.run(self.scripts / "python", "-m", "marchland", *line.split(), **NOT_UTF8)

    def test(self, names: tuple[str, ...]) -> None:
        paths = (f"{ROOT}/tests/{name}" for name in names)
        options = ("-q", "--basetemp=tests", "-p", "no:cacheprovider", "--disable-warnings")
        self.run(self.scripts / "pytest", *options, *paths)

    def use(self) -> None:
        """Do what a new user does, beside modules of theirs that bear our layers' names."""
        for name in ("analysis", "scenarios", "simulation"):
            (self.folder / f"{name}.py").write_text("raise SystemExit('not ours')", "utf-8")
        self.command(DEMO)
        copytree(self.folder / "demo" / "inputs", self.folder / "country")
        copytree(ROOT / "examples", self.folder, dirs_exist_ok=True)
        self.command(OWN_AGENT)
        self.command(FORECAST)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        with self.start(self.scripts / "marchland", "app", "--port", port, **NOT_UTF8) as app:
            try:
                wait_for_page(port, app)
            finally:
                app.terminate()


def oldest(install: Install) -> None:
    """A wheel on this Python, with every dependency at its floor in ``pyproject.toml``."""
    install.run(sys.executable, "-m", "build", "-q", "-o", ".", ROOT)
    install.run(*UV, "venv", "--python", sys.executable, "env")
    floors = ("--resolution=lowest-direct", f"--extra={EXTRAS}", "--output-file=floors.txt")
    install.pip("compile", ROOT / "pyproject.toml", *floors)
    install.add_wheel("--constraints=floors.txt")
    install.use()
    install.test(FAST_TESTS)


def newest(install: Install) -> None:
    """The last commit by its git URL, on the newest Python and libraries, and on the next Mesa."""
    install.run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", f"git+{ROOT.as_uri()}")
    python = install.folder / "python"
    conda = ("-q", "-y", "-p", python, "-c", "conda-forge", f"python={NEWEST_PYTHON}")
    install.run("micromamba", "create", *conda)
    install.run(*UV, "venv", "--python", python / "bin" / "python", "env")
    install.add_wheel()
    install.use()
    install.test(FAST_TESTS)
    install.pip("install", f"mesa=={NEXT_MESA}")
    install.command(OWN_AGENT)
    install.test(MESA_TESTS)


def wait_for_page(port: int, app: subprocess.Popen) -> None:
    """Return once the app serves its page."""
    deadline = time.monotonic() + APP_SECONDS
    while app.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}", timeout=30).close()
            return
        time.sleep(0.5)
    raise SystemExit("The installed app did not serve its page.")


def check(name: str) -> None:
    """Run one install's steps, and print their output in one piece, whether or not they pass."""
    with TemporaryDirectory() as scratch:
        output = Path(scratch, "output.txt")
        try:
            with output.open("a", encoding="utf-8") as log:
                CHECKS[name](Install(Path(scratch), log))
        finally:
            sys.stdout.write(f"=== {name} ===\n{output.read_text('utf-8', 'replace')}")
            sys.stdout.flush()


CHECKS = {"oldest": oldest, "newest": newest}

if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        list(pool.map(check, sys.argv[1:] or CHECKS))

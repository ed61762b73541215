"""The live app in headless Chromium: first picture, frame rates, 200 runs and a class of tabs.

    python benchmarks/app.py [start] [frames] [class]

It talks only to the servers that it starts on 127.0.0.1, and stops them. The browser shares the
machine with the server, which a real class would not. The frame rates need the real data in
../shared. Their peer is what Mesa's SolaraViz does for each frame: draw the map in Matplotlib and
encode a PNG, here with nothing charged for sending or showing it.
"""

import io
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from timing import SHARED, best_of, print_table

# isort: split
import numpy as np
import tomli_w
from playwright.sync_api import sync_playwright

from marchland import demo_scenario, load_scenario
from marchland.scenarios.document import read_document

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
TABS, SECONDS, STEPS = 30, 15, 500
PIXEL_DEGREES = 0.01

# Resolves with the time of each painted step.
PLAY = """(last) => new Promise((resolve) => {
  const [app, times] = [document.querySelector(".marchland"), []];
  new MutationObserver(() => requestAnimationFrame(() => {
    times.push(performance.now());
    if (times.length === last) resolve(times);
  })).observe(app, { attributeFilter: ["data-step"] });
  app.querySelector(".transport button").click();
})"""
# Presses Step once a second from a given moment, and keeps how long each took to be painted.
STUDENT = """([start, seconds]) => {
  const app = document.querySelector(".marchland");
  const step = app.querySelectorAll(".transport button")[2];
  window.waits = [];
  const due = (count) => start + 1000 * count;
  new MutationObserver(() => requestAnimationFrame(() => {
    while (waits.length < app.dataset.step) waits.push(Date.now() - due(waits.length));
  })).observe(app, { attributeFilter: ["data-step"] });
  for (let count = 0; count < seconds; count++) {
    setTimeout(() => step.click(), due(count) - Date.now());
  }
}"""


@contextmanager
def app(*words):
    command = [sys.executable, "-m", "marchland", "app", "--port", "0", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        finally:
            server.terminate()


@contextmanager
def profile(browser):
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        context.set_default_timeout(90_000)
        yield context


def opened(page, address):
    page.goto(address, wait_until="commit")
    page.wait_for_selector(".marchland[data-step] .transport")
    return page


def check(page, scenario, step):
    engine = scenario.engine()
    engine.step(step)
    shown = page.locator(".trends figcaption > span > span").first.inner_text()
    assert shown == f"{engine.state['events'].sum():,.0f}", shown


def start(browser):
    pictures, ensembles = [], []
    for _ in range(3):
        with profile(browser) as context:
            page, began = context.new_page(), time.perf_counter()
            with app() as address:
                opened(page, address)
                pictures.append(time.perf_counter() - began)
                page.get_by_label("Compare", exact=True).select_option("both")
                page.get_by_text("Difference in events").wait_for()
                began = time.perf_counter()
                page.get_by_role("button", name="Run 200 times").click()
                page.wait_for_function("document.querySelector('.band')")
                ensembles.append(time.perf_counter() - began)
    yield "First picture after the command", f"{np.median(pictures[1:]):.2f} s"
    yield "200 runs of the demo, with an arm", f"{np.median(ensembles[1:]):.2f} s"


def country(name, folder):
    """Nigeria's scenario, with events, groups and a 24-concept map, on a country's own data."""
    document, data = read_document(SHARED / "scenarios" / "nigeria.toml"), SHARED / "data" / name
    document["rules"]["society"]["map"] = str(SHARED / "scenarios" / "insurgency_map.csv")
    document |= {
        "districts": {"file": str(data / "districts.geojson")},
        "history": {"files": [str(data / "events.csv.gz")]},
        "interventions": {"economic": {"target": "economic_development", "push": 0.5}},
        "sweep": {},
    }
    document["run"]["steps"] = STEPS
    (folder / "scenario.toml").write_text(tomli_w.dumps(document), encoding="utf-8")
    return folder / "scenario.toml"


def matplotlib_rate(scenario):
    from matplotlib.collections import PathCollection
    from matplotlib.figure import Figure
    from shapely.plotting import patch_from_polygon

    # The paths are made once. GeoPandas's plot would make them for each frame, at half the rate.
    shapes = (shape.simplify(PIXEL_DEGREES) for shape in scenario.districts.shapes)
    paths = [patch_from_polygon(shape).get_path() for shape in shapes]
    engine = scenario.engine()

    def frame():
        engine.step()
        figure = Figure()
        axes = figure.add_subplot()
        shaded = PathCollection(paths, array=engine.state["events"][:, 0], edgecolors="gray")
        figure.colorbar(axes.add_collection(shaded))
        axes.set_aspect("equal")
        axes.autoscale_view()
        axes.set_axis_off()
        figure.savefig(io.BytesIO(), format="png")

    return 1 / best_of(8, frame)[0]


def frames(browser):
    for name in ("afghanistan", "nigeria"):
        with tempfile.TemporaryDirectory() as folder, profile(browser) as context:
            path = country(name, Path(folder))
            scenario = load_scenario(path)
            title = f"{name.title()}, {len(scenario.setup.world)} districts"
            with app(path) as address:
                page = opened(context.new_page(), address)
                page.get_by_label("Speed").select_option("Fastest")
                times = np.array(page.evaluate(PLAY, STEPS)) / 1000
                check(page, scenario, STEPS)
                first, last = 99 / np.ptp(times[:100]), 99 / np.ptp(times[-100:])
                rate = f"{(STEPS - 1) / np.ptp(times):.0f} frames/s"
                yield title, f"{rate} (first 100 steps {first:.0f}, last {last:.0f})"
                page.get_by_role("button", name="Reset").click()
                page.get_by_label("Compare", exact=True).select_option("economic")
                page.get_by_label("District", exact=True).select_option(index=1)
                page.get_by_text("Events here").wait_for()
                times = np.array(page.evaluate(PLAY, 100)) / 1000
                yield f"{title}: three maps and Why", f"{99 / np.ptp(times):.0f} frames/s"
            yield f"{title}: Matplotlib alone", f"{matplotlib_rate(scenario):.0f} frames/s"


def classroom(browser):
    with app() as address, ExitStack() as stack:
        # A window each, as students have: Chromium paints a covered tab only once a second.
        windows = [stack.enter_context(profile(browser)) for _ in range(TABS)]
        pages = [opened(window.new_page(), address) for window in windows]
        begin = 1000 * time.time() + 3000
        for page, offset in zip(
            pages, np.random.default_rng(0).uniform(0, 1000, TABS), strict=True
        ):
            page.evaluate(STUDENT, [begin + offset, SECONDS])
        time.sleep(SECONDS + 4)
        waits = []
        for page in pages:
            page.wait_for_function(f"waits.length === {SECONDS}")
            waits += page.evaluate("waits")
            check(page, demo_scenario(), SECONDS)
    figures = f"{np.quantile(waits, 0.95):.0f} ms (median {np.median(waits):.0f})"
    yield f"{TABS} tabs, a step a second: 95th percentile", figures


if __name__ == "__main__":
    parts = {"start": start, "frames": frames, "class": classroom}
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        rows = [row for name in sys.argv[1:] or parts for row in parts[name](chromium)]
        chromium.close()
    print_table(["Measure", "Result"], rows)

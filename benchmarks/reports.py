"""Each report's size, and the time that Chromium takes to open it.

    python benchmarks/reports.py forecast-results/report.html ...

The clock stops when the first frame is drawn. Processor time is read a second later, so that it
includes the maps that come alive.
"""

import shutil
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

PAINTED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def main() -> None:
    """Open each file in a new tab."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        for path in map(Path, sys.argv[1:]):
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            tools = page.context.new_cdp_session(page)
            tools.send("Performance.enable")
            start = time.perf_counter()
            page.goto(path.resolve().as_uri())
            page.evaluate(PAINTED)
            seconds = time.perf_counter() - start
            page.wait_for_timeout(1000)
            metrics = tools.send("Performance.getMetrics")["metrics"]
            used = next(each["value"] for each in metrics if each["name"] == "ProcessTime")
            size = path.stat().st_size / 1e6
            print(f"{path}: {size:.1f} MB, {seconds:.2f} s, {used:.2f} s of processor time")
            page.close()


if __name__ == "__main__":
    main()

"""One server and one Chromium for all browser tests.

A page fails its test if it asks for anything but the app's own files, or logs an error.
"""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
# The command, on a machine that mistakes the types of files, as some Windows registries do.
MARCHLAND = """
import mimetypes, runpy
for suffix in (".js", ".css"):
    mimetypes.add_type("text/plain", suffix)
runpy.run_module("marchland", run_name="__main__")
"""
PATIENCE_MILLISECONDS = 60_000  # The first run compiles kernels.


@pytest.fixture(scope="session")
def browser(require):
    chromium = require(shutil.which("chromium"), "needs chromium on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield launched
        launched.close()


@contextmanager
def serving(*words):
    command = [sys.executable, "-c", MARCHLAND, "app", "--port", "0", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def address():
    with serving() as found:
        yield found


class Tab:
    """A page, with the app's controls by name."""

    def __init__(self, page):
        self.page = page

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def open(self, name):
        self.page.get_by_role("tab", name=name).click()

    def control(self, label):
        return self.page.get_by_label(label, exact=True)

    def text(self, words):
        return self.page.get_by_text(words).locator("visible=true").first

    def wait_for(self, words):
        self.text(words).wait_for()

    def at(self, step):
        self.page.wait_for_selector(f'.marchland[data-step="{step}"]')

    def go(self, step):
        self.control("Timeline").fill(str(step))
        self.at(step)

    @property
    def step(self):
        return int(self.page.locator(".marchland").get_attribute("data-step"))

    def district(self, code):
        return self.page.locator(f'.watch [data-district="{code}"]').first

    def colors(self, pane=0):
        paths = self.page.locator(".watch .pane").nth(pane).locator("[data-district]")
        return paths.evaluate_all("paths => paths.map(path => path.getAttribute('fill'))")

    def reading(self, chart):
        return self.page.locator(".trends figcaption", has_text=chart).locator("> span").first

    def download(self, folder):
        with self.page.expect_download() as started:
            self.press("Download scenario")
        path = folder / started.value.suggested_filename
        started.value.save_as(path)
        return path


@pytest.fixture
def visit(browser):
    """Open tabs of one browser profile, and check afterward that none misbehaved."""
    context = browser.new_context(viewport={"width": 1366, "height": 768})
    context.set_default_timeout(PATIENCE_MILLISECONDS)
    faults, own = [], ["blob:", "data:"]

    def refuse(route):
        faults.append(f"asked for {route.request.url}")
        route.abort()

    def note_socket(socket):
        if not socket.url.replace("ws", "http", 1).startswith(tuple(own)):
            faults.append(f"opened {socket.url}")

    context.route(lambda url: not url.startswith(tuple(own)), refuse)
    context.on("console", lambda entry: entry.type == "error" and faults.append(entry.text))
    context.on("weberror", lambda error: faults.append(str(error.error)))

    def open_tab(url):
        own.append(url)
        tab = Tab(context.new_page())
        tab.page.on("websocket", note_socket)
        tab.page.goto(url)
        tab.at(0)
        return tab

    yield open_tab
    context.close()
    assert not faults


@pytest.fixture
def tab(visit, address):
    return visit(address)


@pytest.fixture
def serve():
    return serving

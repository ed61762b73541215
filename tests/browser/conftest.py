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
def serving(*words, port=0):
    command = [sys.executable, "-c", MARCHLAND, "app", *map(str, ("--port", port, *words))]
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

    def idle(self):
        self.page.wait_for_selector(".marchland:not([data-busy])")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=isinstance(name, str))

    def press(self, *names):
        for name in names:
            self.button(name).click()
            self.idle()

    def open(self, *names):
        for name in names:
            self.page.get_by_role("tab", name=name).click()
            self.idle()

    def control(self, label):
        return self.page.get_by_label(label, exact=True).locator("visible=true")

    def choose(self, label, value):
        self.control(label).select_option(value)
        self.idle()

    def enter(self, label, value):
        self.control(label).fill(str(value))
        self.control(label).press("Enter")
        self.idle()

    def give(self, label, *files):
        self.control(label).set_input_files(files)
        self.idle()

    def reload(self):
        self.page.reload()
        self.page.wait_for_selector(".marchland:not([data-busy]) .tools button")

    def concept(self, name):
        return self.button(f"Concept {name}")

    @property
    def notice(self):
        return self.page.locator(".notice")

    def text(self, words):
        return self.page.get_by_text(words).locator("visible=true").first

    def wait_for(self, words):
        self.text(words).wait_for()

    def at(self, step):
        self.page.wait_for_selector(f'.marchland[data-step="{step}"]')

    def go(self, step):
        self.control("Timeline").fill(str(step))
        self.at(step)
        self.idle()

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

    def download(self, folder, name="Download scenario"):
        with self.page.expect_download() as started:
            self.press(name)
        path = folder / started.value.suggested_filename
        started.value.save_as(path)
        return path


@pytest.fixture
def visit(browser):
    """Open tabs of one browser profile, and check afterward that none misbehaved."""
    context = browser.new_context(viewport={"width": 1366, "height": 768}, has_touch=True)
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
        tab.idle()
        return tab

    open_tab.faults = faults
    yield open_tab
    context.close()
    assert not faults


@pytest.fixture
def tab(visit, address):
    return visit(address)


@pytest.fixture
def serve():
    return serving

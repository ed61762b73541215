"""The one document: it survives, it can be undone, and every control shows it."""

import random
import re
import tomllib
import zipfile
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from marchland import demo_scenario
from marchland.analysis.app.work import saved_extras
from marchland.scenarios.presets.fictional import country_folder


def saved_text(tab, folder):
    with zipfile.ZipFile(tab.download(folder)) as archive:
        return archive.read("scenario.toml").decode()


def test_work_outlasts_a_reload_a_lesson_starting_over_and_its_tab(visit, address, tmp_path):
    tab = visit(address)
    tab.open("Build")
    tab.enter("Title", "Ours")
    tab.concept("jobs").click()
    tab.enter("Name", "work")
    tab.choose("Starts", "uniform")
    tab.enter("To, value", 0.6)
    tab.concept("work").press("ArrowDown")
    tab.idle()
    place = tab.concept("work").get_attribute("transform")
    tab.open("Watch", "Settings")
    tab.enter("Gain, value", 0.6)
    tab.go(5)
    colors, title = tab.colors(), tab.page.locator("h1")

    tab.page.goto("about:blank")
    tab.page.go_back()
    tab.at(5)
    assert tab.colors() == colors
    tab.open("Lessons")
    tab.press(re.compile("4. Many futures"))
    tab.reload()
    expect(title).to_contain_text("Lesson 4")
    tab.press("Back to my model", "Start over", "Cancel")
    expect(title).to_have_text("Ours")
    tab.press("Start over", "Yes, start over")
    expect(title).to_contain_text("Tarsavia")
    tab.page.keyboard.press("Control+z")
    expect(title).to_have_text("Ours")
    tab.go(5)
    file = tab.download(tmp_path)
    tab.open("Build")
    tab.enter("Title", "A slip")
    tab.press("Undo")

    other = visit(address)
    expect(other.page.locator("h1")).to_contain_text("Tarsavia")
    other.press("Continue it")
    expect(other.page.locator("h1")).to_have_text("Ours")
    other.press("Undo")
    other.give("Open", file)
    other.at(5)
    assert other.colors() == colors
    other.open("Build")
    expect(other.control("Gain")).to_have_value("0.6")
    expect(other.control("Title")).to_have_value("Ours")
    expect(other.concept("work")).to_have_attribute("transform", place)
    other.concept("work").click()
    expect(other.control("To, value")).to_have_value("0.6")


def test_uploads_and_unsent_edits_outlast_the_server(visit, serve):
    with serve() as address:
        tab = visit(address)
        tab.open("Build", "3. Space")
        tab.choose("Space", "uploaded")
        tab.give("Boundaries", country_folder() / "districts.geojson")
        expect(tab.page.locator("h1")).to_have_text("My model")
    tab.control("Title").fill("Typed while it was gone")
    tab.control("Title").press("Enter")

    with serve(port=urlsplit(address).port):
        tab.reload()
        expect(tab.page.locator("h1")).to_have_text("Typed while it was gone")
        expect(tab.control("Space")).to_have_value("uploaded")
        tab.press("Undo", "Undo")
        expect(tab.page.locator("h1")).to_contain_text("Tarsavia")
        tab.page.close()
    # The browser logs its attempts to reach the stopped server.
    visit.faults[:] = [each for each in visit.faults if each.startswith(("asked", "opened"))]


class Monkey:
    """Makes random edits. Each changes the document, and is one step of Undo."""

    def __init__(self, tab, seed):
        self.tab, self.random, self.count = tab, random.Random(seed), 0

    def fresh(self):
        self.count += 1
        return round(0.3 + self.count / 128, 4)

    def pick_concept(self):
        self.tab.open("Build")
        concepts = self.tab.page.locator(".canvas .concept")
        concepts.nth(self.random.randrange(concepts.count())).press("Enter")

    def rename(self):
        self.pick_concept()
        self.tab.enter("Name", f"idea {self.fresh()}")

    def move(self):
        self.pick_concept()
        high = self.tab.page.locator(".picked").bounding_box()["y"] < 350
        self.tab.page.keyboard.press("ArrowDown" if high else "ArrowUp")

    def delete(self):
        self.pick_concept()
        self.tab.press("Delete concept")

    def add(self):
        self.tab.open("Build")
        self.tab.button("Add concept").dblclick()

    def weigh(self):
        self.tab.open("Build")
        self.tab.page.locator(".canvas .link").first.press("Enter")
        self.tab.enter("Weight, value", self.fresh())

    def gain(self):
        self.tab.open(*self.random.choice([["Build"], ["Watch", "Settings"]]))
        self.tab.enter("Gain, value", self.fresh())

    def seed(self):
        self.tab.open("Watch", "Settings")
        self.tab.enter("Seed", int(1000 * self.fresh()))

    def intervene(self):
        self.tab.open("Watch", "Intervene")
        self.tab.press(re.compile("Start intervention"))


def check_agreement(tab, folder):
    """Compare the controls and the picture with the download, and return what that holds."""
    tab.idle()
    tab.open("Watch", "Settings")
    text = saved_text(tab, folder)
    document, extras = tomllib.loads(text), saved_extras(text)
    scenario = demo_scenario().with_settings(dict.fromkeys(demo_scenario().document) | document)
    rule = scenario.setup.rules["society"]
    engines = [scenario.engine(arm) for arm in ("baseline", extras.arm) if arm]
    for engine in engines:
        engine.step(tab.step)

    totals = " → ".join(f"{each.state['events'].sum():.0f}" for each in engines)
    assert tab.reading("Events").inner_text() == totals
    assert tab.control("Compare").input_value() == (extras.arm or "")
    assert int(tab.control("Seed").input_value()) == scenario.setup.seed
    assert float(tab.control("Gain, value").input_value()) == rule.gain
    tab.open("Build")
    assert float(tab.control("Gain, value").input_value()) == rule.gain
    names, weights = (
        tab.page.locator(f".canvas .{part}").all_text_contents()
        for part in ("concept title", "link text")
    )
    assert names == [each.replace("_", " ") for each in rule.map.concepts]
    shown = [float(each.replace("\N{MINUS SIGN}", "-")) for each in weights]
    assert shown == pytest.approx([weight for *_, weight in rule.map.links()], abs=1e-3)
    return document, extras.model_copy(update={"view": {}})


def test_random_edits_undos_and_reloads_keep_controls_download_and_model_agreed(tab, tmp_path):
    monkey = Monkey(tab, seed=3)
    edits = ["rename", "move", "delete", "add", "weigh", "gain", "seed", "intervene"]
    moves = [*edits, "rename", *["Undo"] * 5, *["Redo"] * 3, *["reload"] * 2]
    monkey.random.shuffle(moves)
    tab.go(4)
    past, now, future = [], check_agreement(tab, tmp_path), []

    for move in moves:
        expected = now
        if move == "reload":
            tab.reload()
        elif move in ("Undo", "Redo"):
            source, sink = (past, future) if move == "Undo" else (future, past)
            assert tab.button(move).is_enabled() == bool(source)
            if source:
                tab.press(move)
                sink.append(now)
                expected = source.pop()
        else:
            getattr(monkey, move)()
            past, future = [*past, now], []
        now = check_agreement(tab, tmp_path)
        assert (now == expected) == (move not in edits), move


def test_no_control_shows_before_it_can_act(tab):
    tab.page.add_init_script(
        """new MutationObserver((_, observer) => {
          const step = document.querySelectorAll(".transport button")[2];
          if (step?.checkVisibility()) observer.disconnect(), step.click();
        }).observe(document, { subtree: true, childList: true, attributes: true })"""
    )
    tab.page.reload()
    tab.at(1)

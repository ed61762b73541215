"""The app, a replay and a brief in Firefox, driven by Selenium."""

import shutil

import pytest

from marchland import demo_scenario, forecast, load_scenario
from marchland.analysis.app.replay import write_replay
from marchland.analysis.app.work import saved_extras
from marchland.scenarios.archive import unpacked
from marchland.scenarios.presets.fictional import country_folder

PATIENCE_SECONDS = 90
QUIET = {
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.proxy.type": 0,
    "browser.download.folderList": 2,
}


class Firefox:
    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads

    def until(self, test):
        from selenium.webdriver.support.wait import WebDriverWait

        return WebDriverWait(self.driver, PATIENCE_SECONDS, 0.1).until(lambda _: test())

    def find(self, selector, text=""):
        script = """return [...document.querySelectorAll(arguments[0])].find(
            (each) => each.checkVisibility() && each.textContent.includes(arguments[1]))"""
        return self.until(lambda: self.driver.execute_script(script, selector, text))

    def press(self, name):
        self.find("button", name).click()
        self.find(".marchland:not([data-busy])")


@pytest.fixture(scope="module")
def firefox(require, tmp_path_factory):
    program = require(shutil.which("firefox-esr") or shutil.which("firefox"), "needs Firefox")
    geckodriver = require(shutil.which("geckodriver"), "needs geckodriver on PATH")
    from selenium import webdriver

    options, downloads = webdriver.FirefoxOptions(), tmp_path_factory.mktemp("downloads")
    options.binary_location = program
    options.add_argument("--headless")
    for name, value in (QUIET | {"browser.download.dir": str(downloads)}).items():
        options.set_preference(name, value)
    # With both programs named, Selenium neither downloads any nor reports on itself.
    with webdriver.Firefox(options, webdriver.FirefoxService(geckodriver)) as driver:
        driver.set_window_size(1366, 900)
        yield Firefox(driver, downloads)


def test_the_app_takes_an_upload_a_drag_and_a_reload_and_downloads_them(firefox, address):
    from selenium.webdriver import ActionChains

    firefox.driver.get(address)
    firefox.find('.marchland[data-step="0"]')
    for name in ("Build", "3. Space"):
        firefox.press(name)
    firefox.find('[aria-label="Space"]').find_element("css selector", "[value=uploaded]").click()
    firefox.find('[aria-label="Boundaries"]').send_keys(str(country_folder() / "districts.geojson"))
    firefox.find("h1", "My model")
    firefox.press("1. Map")
    concept = firefox.find('[aria-label="Concept terrain"]')
    ActionChains(firefox.driver).drag_and_drop_by_offset(concept, 40, -70).perform()
    firefox.find(".marchland:not([data-busy])")
    moved = concept.get_attribute("transform")
    firefox.press("Undo")
    assert concept.get_attribute("transform") != moved
    firefox.press("Redo")
    firefox.driver.refresh()
    assert firefox.find('[aria-label="Concept terrain"]').get_attribute("transform") == moved
    for name in ("Run this model", "Step", "Download scenario"):
        firefox.press(name)

    file = firefox.downloads / "from_the_app.zip"
    firefox.until(
        lambda: file.exists() and file.stat().st_size and not any(firefox.downloads.glob("*.part"))
    )
    scenario = load_scenario(file)
    engine = scenario.engine()
    engine.step()
    firefox.find(".trends figcaption", f"{engine.state[scenario.outcomes[0]].mean():.3g}")
    assert saved_extras(unpacked(file).read_text("utf-8")).layout["terrain"][0] > 0


def test_a_replay_plays_and_a_brief_answers_a_click(firefox, tmp_path):
    write_replay(demo_scenario(), tmp_path / "replay.html")
    engine = demo_scenario().engine()
    engine.step()
    firefox.driver.get((tmp_path / "replay.html").as_uri())
    firefox.find('.marchland[data-step="0"]')
    firefox.press("Step")
    firefox.find(".trends figcaption > span", f"{engine.state['events'].sum():.0f}")
    assert firefox.find(".map").size["height"] > 200

    files = (country_folder() / name for name in ("events.csv", "districts.geojson"))
    forecast(*files, draws=50, backtest=False, horizon=2, out=tmp_path / "brief")
    firefox.driver.get((tmp_path / "brief" / "report.html").as_uri())
    firefox.find('[data-district="D100"]').click()
    firefox.find('[aria-label="District card"]', engine.world.names[99])

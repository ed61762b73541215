"""Reports as their readers use them: on a phone and a laptop, without scripts, and on paper."""

import re

import numpy as np
import pandas as pd
import pytest

import marchland
from marchland.analysis.reports.page import Page
from marchland.analysis.reports.pictures import Chart, Line, Map
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.presets.fictional import country_folder
from marchland.simulation.world import World

WIDTHS = [390, 1366]
SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("svg text")]
    .filter((text) => text.checkVisibility())
    .map((text) => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a || 99))"""
OVERPRINTED = """() => [...document.querySelectorAll(".names, .plot")].flatMap((layer) => {
    const texts = [...layer.querySelectorAll("text")];
    const boxes = texts.map((text) => text.getBoundingClientRect());
    const touch = (a, b) =>
        a.left < b.right && b.left < a.right && a.top + 4 < b.bottom && b.top + 4 < a.bottom;
    return texts
        .filter((_, at) => boxes.slice(0, at).some((other) => touch(boxes[at], other)))
        .map((text) => text.textContent);
})"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A brief, a plan and a run on the invented country."""
    out, country = tmp_path_factory.mktemp("reports"), country_folder()
    events, districts = country / "events.csv", country / "districts.geojson"
    marchland.forecast(events, districts, draws=200, backtest=False, out=out / "brief")
    marchland.plan(out / "brief", sites=2, out=out / "plan")
    marchland.run(
        country / "scenario.toml", settings={"run.replicates": 20}, workers=1, out=out / "run"
    )
    return out


@pytest.fixture(scope="module")
def quiet(folder):
    """The id and name of the district with the fewest expected events."""
    rows = pd.read_csv(folder / "run/places.csv").query("arm == 'baseline' and outcome == 'events'")
    return rows.sort_values("mean").iloc[0][["district", "name"]].tolist()


@pytest.fixture
def read(browser):
    """Open a page, and check afterward that it logged no error and asked for nothing."""
    faults, contexts = [], []

    def open_page(path, width, **options):
        viewport = {"width": width, "height": 800}
        contexts.append(browser.new_context(viewport=viewport, has_touch=width < 400, **options))
        page = contexts[-1].new_page()
        page.on("request", lambda asked: asked.url == path.as_uri() or faults.append(asked.url))
        page.on("console", lambda entry: entry.type == "error" and faults.append(entry.text))
        page.on("pageerror", faults.append)
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


def find(page, words):
    page.get_by_role("combobox", name="Find a district").fill(words)
    page.get_by_role("option").first.click()
    return page.get_by_role("complementary", name="District card")


def figure(card, label, nth=0):
    """The text of a card's figure whose label matches."""
    labels = card.page.locator("dt", has_text=re.compile(label))
    return card.locator("dl div", has=labels).nth(nth).locator("dd").inner_text()


def assert_shows(text, value):
    """A figure equals a value to the last digit shown."""
    digits = text.replace(",", "")
    assert abs(float(digits) - value) <= 0.5001 * 10.0 ** -len(digits.partition(".")[2])


def assert_legible(page, width):
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(SMALLEST_TEXT) >= 10.9
    assert page.evaluate(OVERPRINTED) == []
    tables = page.locator(".table .scroll")
    assert not tables.evaluate_all(
        "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).length"
    )


@pytest.mark.parametrize("width", WIDTHS)
def test_a_quiet_district_in_the_brief(read, folder, quiet, width):
    page = read(folder / "brief/report.html", width)
    card = find(page, quiet[1])

    rows = pd.read_csv(folder / "brief/forecast.csv").query("district == @quiet[0]")
    total = rows.set_index("month").loc["total"]
    assert_shows(figure(card, "^Expected events$"), total["events_mean"])
    assert_shows(figure(card, "^Expected deaths$"), total["deaths_mean"])
    assert_shows(
        figure(card, "^Chance of any event$").strip("under %"),
        max(100 * total["events_chance_1"], 1),
    )
    assert figure(card, "^Events, 90%") == f"{total['events_q05']:g} to {total['events_q95']:g}"
    assert card.get_by_role("img", name="Chart: Events a month").is_visible()
    assert_legible(page, width)


@pytest.mark.parametrize("width", WIDTHS)
def test_a_quiet_district_in_the_plan(read, folder, quiet, width):
    page = read(folder / "plan/report.html", width)
    card = find(page, quiet[1])

    row = pd.read_csv(folder / "plan/assignments.csv").set_index("district").loc[quiet[0]]
    assert figure(card, "^Depot$") == row["site"]
    assert_shows(figure(card, "^Trip"), row["distance"])
    assert_shows(figure(card, "^Expected need"), row["expected_need"])
    assert_legible(page, width)


@pytest.mark.parametrize("width", WIDTHS)
def test_a_quiet_district_in_a_run(read, folder, quiet, width):
    page = read(folder / "run/report.html", width)
    card = find(page, quiet[1].upper())

    rows = pd.read_csv(folder / "run/places.csv").query("district == @quiet[0]")
    events, deaths = (rows[rows["outcome"] == outcome] for outcome in ("events", "deaths"))
    assert_shows(figure(card, "^Events$"), events["mean"].iloc[0])
    assert_shows(figure(card, "^Deaths$"), deaths["mean"].iloc[0])
    for arm, change in enumerate(events["difference"].iloc[1:]):
        assert_shows(figure(card, "^Change in events$", arm), change)
    assert_legible(page, width)


@pytest.mark.parametrize("width", WIDTHS)
def test_a_map_gives_figures_and_its_zoom_follows_the_chosen_district(read, folder, quiet, width):
    page = read(folder / "run/report.html", width)
    picture = page.locator("[data-picture]").first
    picture.scroll_into_view_if_needed()
    shape = picture.locator(f'[data-district="{quiet[0]}"]')
    shape.hover()
    assert re.match(rf"{quiet[1]}.*\nEvents: [\d.]+\nDeaths", picture.locator(".tip").inner_text())

    shape.tap() if width < 400 else shape.click()
    assert page.locator("aside h2").inner_text() == quiet[1]
    for _ in range(3):
        picture.get_by_role("button", name="Zoom in").dispatch_event("click")
    box, frame = shape.bounding_box(), picture.get_by_role("application").bounding_box()
    assert box["width"] > frame["width"] / 3
    for start, size in (("x", "width"), ("y", "height")):
        assert frame[start] < box[start] + box[size] / 2 < frame[start] + frame[size]


@pytest.mark.parametrize("kind", ["brief", "plan", "run"])
def test_a_report_reads_without_scripts_and_prints_on_a4(read, folder, quiet, kind):
    page = read(folder / kind / "report.html", 390, java_script_enabled=False)
    page.get_by_text("Every district (").click()
    assert page.locator(".all td", has_text=quiet[1]).first.is_visible()
    assert page.locator(".map .ground path[fill]").first.is_visible()
    assert_legible(page, 390)
    for link in page.locator('a[href^="./"]').all():
        assert (folder / kind / link.inner_text()).exists()

    page = read(folder / kind / "report.html", 1366)
    size = re.search(rb"/MediaBox \[0 0 ([\d.]+) ([\d.]+)", page.pdf(prefer_css_page_size=True))
    assert [float(side) for side in size.groups()] == pytest.approx([595, 842], abs=1)


def test_a_wide_ranking_keeps_its_main_columns_on_a_phone(read, folder):
    page = read(folder / "brief/report.html", 390, java_script_enabled=False)
    table = page.locator(".brief").first
    cells = table.locator("tbody tr").first.locator("td")
    assert cells.first.is_visible() and table.locator("td.barred").first.is_visible()
    assert cells.locator("visible=true").count() < cells.count()

    table.get_by_label("All columns").check()
    assert cells.locator("visible=true").count() == cells.count()
    assert_legible(page, 390)


def test_search_ignores_case_accents_and_vowel_marks(read, tmp_path):
    names = ["Ménaka", "أم درمان", "ደቡብ ጎንደር", "Bu'aale", "Bu'aale East", "<b>x</b>"]
    world = World.from_edges([], ids="abcdef", names=names, provinces="PPPPQQ")
    report = Page("Title", "Finding", districts=Districts(world))
    report.cards({"": pd.DataFrame({"Events": range(6)})})
    report.write(tmp_path / "report.html")

    page = read(tmp_path / "report.html", 390)
    for place, words in enumerate(["menaka", "ام دَرمان", "ጎንደር", "buaale", "buaale q", "<b>x"]):
        assert figure(find(page, words), "Events") == str(place)
        page.keyboard.press("Escape")


def test_a_chart_gives_its_values_and_no_line_hides_another(read, tmp_path):
    months = pd.period_range("2015-01", periods=60, freq="M").astype(str)
    values = np.arange(60.0)
    lines = [Line("First", values, low=values - 1, high=values + 2), Line("Second", values)]
    report = Page("Title", "Finding")
    report.charts("", Chart("Events", months, lines))
    report.write(tmp_path / "report.html")

    page = read(tmp_path / "report.html", 390)
    plot = page.locator(".plot[tabindex]")
    plot.tap(position={"x": plot.bounding_box()["width"] - 2, "y": 60})
    assert plot.locator(".tip").inner_text() == "2019-12\nFirst: 59 (58 to 61)\nSecond: 59"
    under, over = (
        float(line.get_attribute("stroke-width")) for line in plot.locator(".line").all()
    )
    assert under >= over + 2
    assert_legible(page, 390)


@pytest.mark.parametrize("kind", ["brief", "plan", "run"])
def test_results_come_before_the_receipt_and_name_places_in_plain_words(read, folder, kind):
    page = read(folder / kind / "report.html", 390, java_script_enabled=False)
    text = page.locator("main").inner_text()

    assert page.locator(".finding").bounding_box()["y"] < 400
    data = page.locator("#data").bounding_box()["y"]
    assert all(each.bounding_box()["y"] > data for each in page.locator(".facts").all())
    assert page.locator(".names text").first.is_visible()
    assert page.locator(".map path.province").count()
    assert page.locator('a[href$=".csv"]').count()
    assert not re.search(r"insurgent_control|event_rate|[+-]0\.0%", text)
    assert kind == "plan" or "Tarsavia" in text
    assert kind != "run" or page.get_by_role("img", name="Cognitive map").is_visible()


def test_a_key_says_when_values_pass_its_end(read, tmp_path):
    world = World.from_edges([], ids=[str(each) for each in range(20)])
    report = Page("Title", "Finding", districts=Districts(world))
    report.maps("", Map("Events", [100, *[2.1] * 19]))
    report.write(tmp_path / "report.html")

    page = read(tmp_path / "report.html", 390, java_script_enabled=False)
    assert page.locator(".ticks span").all_inner_texts() == ["0", "1", "≥ 4.4"]

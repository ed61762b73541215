import re
import zipfile

import pandas as pd
import pytest
from playwright.sync_api import expect

from marchland import load_scenario
from marchland.scenarios.presets.fictional import country_folder

MARKUP = "<img src=x>"


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def test_a_model_built_in_the_three_editors_downloads_and_reruns(tab, tmp_path):
    page = tab.page
    concept = tab.concept
    tab.open("Build")
    tab.wait_for("10 concepts, 18 links and 4 loops")
    tab.press("Star")
    tab.wait_for("6 concepts, 5 links and 0 loops")
    tab.press("Undo")
    tab.wait_for("10 concepts, 18 links and 4 loops")
    tab.press("Cycle")
    tab.wait_for("5 concepts, 5 links and 1 loop")
    tab.press("Add concept")
    expect(tab.control("Name")).to_be_focused()
    page.keyboard.type("events")
    page.keyboard.press("Enter")
    expect(tab.notice).to_contain_text("already has “events”")
    expect(tab.control("Name")).to_have_value("concept 6")
    tab.control("Name").fill(MARKUP)
    tab.control("Name").blur()
    tab.choose("Starts", "normal")
    tab.control("Mean").fill("0.8")
    tab.wait_for(re.compile(f"{MARKUP} ends at 0.[78]"))

    x, y = middle(concept(MARKUP))
    drag(page, (x, y), (x + 40, y - 30))
    assert middle(concept(MARKUP)) == pytest.approx((x + 40, y - 30), abs=3)
    drag(page, middle(concept(MARKUP).locator(".handle")), middle(concept("concept 1")))
    tab.control("Weight").fill("-0.25")
    concept("concept 2").focus()
    page.keyboard.press("Enter")
    tab.control("Link to").select_option("concept 4")
    tab.press("Link")
    tab.wait_for("6 concepts, 7 links and 2 loops")
    before = concept("concept 3").get_attribute("transform")
    tab.press("Circle")
    expect(concept("concept 3")).not_to_have_attribute("transform", before)

    tab.press("Next")
    tab.press("Add coupling")
    tab.control("Next door, coupling 1").select_option(MARKUP)
    tab.control("Template, coupling 1").select_option("rate")
    tab.control("Rate").fill("0.3")
    tab.press("Next")
    tab.control("Space").select_option("generated")
    tab.wait_for("96 districts and 189 links")
    expect(tab.notice).to_contain_text("the intervention “patrols”")
    tab.press("Run this model")
    tab.wait_for("Step 0 of 24")
    tab.go(5)

    scenario = load_scenario(tab.download(tmp_path))
    rule, engine = scenario.setup.rules["society"], scenario.engine()
    engine.step(5)
    assert (MARKUP, "concept 1", -0.25) in rule.map.links()
    assert (rule.couplings[0].source, rule.couplings[0].rate) == (MARKUP, 0.3)
    outcome = scenario.outcomes[0]
    expect(tab.reading(outcome.capitalize())).to_have_text(f"{engine.state[outcome].mean():.3g}")
    assert page.locator(".watch .links").get_attribute("d").count("M") == 189
    expect(page.locator(".marchland img")).to_have_count(0)


def test_uploads_get_a_receipt_and_travel_with_the_scenario(tab, tmp_path):
    (tmp_path / "notes.geojson").write_text("not boundaries", encoding="utf-8")
    tab.open("Build", "3. Space")
    tab.choose("Space", "generated")
    tab.control("Rounds").fill("9")
    tab.control("Rounds").press("Enter")
    tab.choose("Space", "uploaded")  # While the large network is still on its way.
    expect(tab.control("Rounds")).to_have_count(0)
    tab.give("Boundaries", tmp_path / "notes.geojson")
    expect(tab.notice).to_contain_text("notes.geojson is damaged")
    tab.give("Boundaries", country_folder() / "districts.geojson")
    tab.wait_for("120 districts and")
    tab.give("Events", country_folder() / "events.csv")
    tab.wait_for("Complete months")
    tab.open("2. Couplings")
    expect(tab.control("Concept that scales the event rate")).to_have_value("rebelliousness")
    tab.choose("Rule for violence", "national_events")
    tab.press("Run this model")
    tab.go(4)

    scenario = load_scenario(tab.download(tmp_path))
    engine = scenario.engine()
    engine.step(4)
    assert scenario.rule_settings["violence"].type == "national_events"
    expect(tab.reading("Events")).to_have_text(f"{engine.state['events'].sum():.0f}")


def test_a_forecast_is_made_from_dropped_files_after_a_question(tab, tmp_path):
    events = pd.read_csv(country_folder() / "events.csv").query("date >= '2022'")
    events.rename(columns={"date": "Quand"}).to_csv(tmp_path / "export.csv", index=False)
    tab.open("Forecast")
    tab.give("Events", tmp_path / "export.csv")
    tab.give("Boundaries", country_folder() / "districts.geojson")
    tab.choose("Which column of export.csv holds the dates?", "Quand")
    tab.wait_for("Complete months")
    tab.enter("Months ahead", 2)
    tab.press("Make the forecast")
    tab.page.set_viewport_size({"width": 390, "height": 844})
    expect(tab.control("Progress")).to_be_in_viewport()
    tab.page.set_viewport_size({"width": 1366, "height": 768})
    tab.reload()

    brief = tab.page.frame_locator(".brief")
    expect(brief.get_by_role("application").first).to_be_visible()
    brief.get_by_role("link", name="The data").click()
    expect(brief.locator("#data")).to_be_in_viewport()
    assert "December 2024 to January 2025" in tab.download(
        tmp_path, "Download the brief"
    ).read_text("utf-8")
    tab.reload()
    expect(brief.get_by_role("application").first).to_be_visible()
    assert zipfile.is_zipfile(tab.download(tmp_path, "Download the workbook"))
    tab.enter("Months ahead", 3)
    expect(tab.button("Download the brief")).to_be_hidden()
    tab.press("Undo")
    expect(tab.button("Download the brief")).to_be_visible()


def test_another_space_keeps_starts_and_its_generator_and_gives_back_what_it_left_out(tab):
    tab.open("Build")
    tab.concept("trust").click()
    tab.choose("Starts", "uniform")
    tab.enter("To, value", 0.6)
    tab.open("3. Space")
    tab.choose("Space", "generated")
    expect(tab.notice).to_contain_text(re.compile("the rule “unrest”.*the intervention “jobs”"))
    tab.choose("Generator", "erdos_renyi")
    tab.enter("Districts", 3000)
    expect(tab.control("Districts")).to_have_value("100")
    tab.enter("Districts", 30)
    tab.open("Watch", "About")
    tab.wait_for("30 districts from a generated Erdos-Renyi network")
    tab.open("Build")
    expect(tab.control("Generator")).to_have_value("erdos_renyi")
    expect(tab.control("Districts")).to_have_value("30")

    tab.choose("Space", "uploaded")
    tab.give("Boundaries", country_folder() / "districts.geojson")
    tab.open("1. Map")
    expect(tab.control("To, value")).to_have_value("0.6")
    tab.open("3. Space")
    tab.choose("Space", "opening")
    tab.open("Watch")
    assert tab.control("Compare").locator("option").count() == 4


def test_a_control_that_would_do_nothing_says_why(tab, tmp_path):
    tab.open("Build")
    tab.concept("trust").click()
    tab.wait_for("a concept with causes forgets its start")
    tab.open("2. Couplings")
    tab.wait_for("The map settles first")

    (tmp_path / "kosko.toml").write_text(
        'districts.generate = { type = "grid", rows = 3, columns = 3 }\n'
        "[rules.society]\n"
        'type = "cognitive_map"\npreset = "mental_modeler"\nlinks = [["a", "b", 0.5]]\n',
        encoding="utf-8",
    )
    tab.give("Open", tmp_path / "kosko.toml")
    tab.open("Build", "1. Map")
    expect(tab.control("Memory")).to_be_disabled()
    tab.wait_for("has no memory")
    tab.wait_for("2 concepts, 1 link and 0 loops")


# The names that are wider than their boxes, and the weights that lie on another.
CROWDED = """(canvas) => {
  const box = (each) => each.getBoundingClientRect();
  const spilled = [...canvas.querySelectorAll(".concept text")].filter(
    (each) => box(each).width > box(each.parentNode.querySelector("rect")).width);
  const meet = (a, b) =>
    a.left < b.right && b.left < a.right && a.top + 3 < b.bottom && b.top + 3 < a.bottom;
  const weights = [...canvas.querySelectorAll(".link text")];
  const covered = weights.filter((a) => weights.some((b) => a !== b && meet(box(a), box(b))));
  return [...spilled, ...covered].map((each) => each.textContent);
}"""


def test_names_stay_in_their_boxes_and_weights_off_one_another(tab):
    tab.open("Build")
    tab.concept("jobs").click()
    tab.enter("Name", "Unemployment among young men and women who have left school")
    tab.concept("trust").click()
    tab.enter("Name", "WOMEN'S GROUPS AND HOUSEHOLD WELFARE")
    for layout in ("Flow", "Circle", "Spring"):
        tab.press(layout)
        assert tab.page.locator(".canvas").evaluate(CROWDED) == [], layout

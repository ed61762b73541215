import zipfile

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

    def concept(name):
        return page.get_by_role("button", name=f"Concept {name}", exact=True)

    tab.open("Build")
    tab.wait_for("10 concepts, 18 links and 4 loops")
    tab.press("Star")
    tab.wait_for("6 concepts, 5 links and 0 loops")
    tab.press("Undo")
    tab.wait_for("10 concepts, 18 links and 4 loops")
    tab.press("Cycle")
    tab.wait_for("5 concepts, 5 links and 1 loop")
    tab.press("Add concept")
    page.keyboard.type(MARKUP)
    page.keyboard.press("Enter")
    tab.control("Starts").select_option("normal")
    tab.control("Mean").fill("0.8")
    tab.wait_for(f"{MARKUP} ends at 0.8")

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
    tab.control("Rate").locator("visible=true").fill("0.3")
    tab.press("Next")
    tab.control("Space").select_option("generated")
    tab.wait_for("96 districts and 189 links")
    expect(page.locator(".build .bar")).to_have_count(12)
    tab.press("Run this model")
    tab.wait_for("Step 0 of 50")
    tab.go(5)

    scenario = load_scenario(tab.download(tmp_path))
    rule, engine = scenario.setup.rules["society"], scenario.engine()
    engine.step(5)
    assert (MARKUP, "concept 1", -0.25) in rule.map.links()
    assert (rule.couplings[0].source, rule.couplings[0].rate) == (MARKUP, 0.3)
    outcome = scenario.outcomes[0]
    expect(tab.reading(outcome)).to_have_text(f"{engine.state[outcome].mean():.3g}")
    expect(page.locator(".watch .links polyline")).to_have_count(189)
    expect(page.locator(".marchland img")).to_have_count(0)


def test_uploads_get_a_receipt_and_travel_with_the_scenario(tab, tmp_path):
    page = tab.page
    (tmp_path / "notes.geojson").write_text("not boundaries", encoding="utf-8")
    tab.open("Build")
    tab.open("3. Space")
    tab.control("Space").select_option("uploaded")
    page.get_by_label("Boundaries").set_input_files(tmp_path / "notes.geojson")
    expect(page.locator(".notice")).to_contain_text("notes.geojson is neither")
    page.get_by_label("Boundaries").set_input_files(country_folder() / "districts.geojson")
    tab.wait_for("120 districts from")
    page.get_by_label("Events (CSV").set_input_files(country_folder() / "events.csv")
    tab.wait_for("my_events.csv")
    tab.press("Run this model")
    tab.wait_for("Step 0 of 12")
    tab.go(4)

    zipfile.ZipFile(tab.download(tmp_path)).extractall(tmp_path)
    engine = load_scenario(tmp_path / "scenario.toml").engine()
    engine.step(4)
    expect(tab.reading("Events")).to_have_text(f"{engine.state['events'].sum():.0f}")
    expect(page.locator(".group")).to_have_count(5)

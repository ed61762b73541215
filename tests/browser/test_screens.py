"""The app and the replay on a phone, a tablet and laptops, and by touch."""

import pytest
from playwright.sync_api import expect

from marchland import demo_scenario
from marchland.analysis.app.replay import write_replay

# The titles, buttons and charts' labels that are cut, off the screen, or printed over one another.
SPOILED = """() => {
  const seen = (selector) =>
    [...document.querySelectorAll(`.marchland ${selector}`)].filter((e) => e.checkVisibility());
  const box = (each) => each.getBoundingClientRect();
  const cut = seen(":is(h1, h3, .note, figcaption, button)").filter(
    (each) => box(each).right > innerWidth || each.scrollWidth > each.clientWidth + 1);
  const meet = (a, b) =>
    a.left < b.right && b.left < a.right && a.top + 3 < b.bottom && b.top + 3 < a.bottom;
  const labels = seen(".plot text");
  const covered = labels.filter((a) => labels.some((b) => a !== b && meet(box(a), box(b))));
  return [...cut, ...covered].map((each) => each.textContent);
}"""
# The height of the districts as they are drawn, in each map.
HEIGHTS = """(maps) => maps.filter((each) => each.checkVisibility())
  .map((each) => each.getBBox().height * each.getScreenCTM().d)"""


@pytest.mark.parametrize("live", [True, False])
def test_no_map_chart_or_title_is_lost_at_any_width(visit, address, tmp_path, live):
    if not live:
        write_replay(demo_scenario(), tmp_path / "replay.html")
    tab = visit(address if live else (tmp_path / "replay.html").as_uri())
    page = tab.page
    tab.choose("Compare", "both")
    tab.go(12)
    for width, height in [(390, 844), (768, 1024), (1024, 768), (1366, 768)]:
        page.set_viewport_size({"width": width, "height": height})
        page.evaluate(
            "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )
        heights = page.locator(".ground").evaluate_all(HEIGHTS)
        assert len(heights) == 3
        assert min(heights) >= 200, width
        expect(page.locator(".trends .chart:visible")).to_have_count(4)
        assert page.evaluate(SPOILED) == []
        for names in (
            ["Build", "1. Map"],
            ["2. Couplings"],
            ["3. Space"],
            ["Forecast"],
            ["Watch"],
        ) * live:
            tab.open(*names)
            assert page.evaluate(SPOILED) == [], (width, names)


def test_a_finger_picks_reads_zooms_and_drags(tab):
    page = tab.page
    page.set_viewport_size({"width": 390, "height": 844})
    tab.go(6)
    tab.district("D100").tap()
    expect(tab.control("District")).to_have_value("99")
    for _ in range(3):
        tab.button("Zoom in").tap()
    view, district = page.locator(".watch .map").bounding_box(), tab.district("D100").bounding_box()
    assert view["x"] < district["x"] + district["width"] / 2 < view["x"] + view["width"]
    assert district["width"] > 100
    page.locator(".trends .plot").first.tap()
    expect(page.locator(".trends .tip").first).to_contain_text("Baseline: ")

    expect(page.get_by_role("tab", name="Settings")).to_be_in_viewport()
    tab.open("Settings")
    for shown in (tab.control("Seed"), tab.button("Play")):
        expect(shown).to_be_in_viewport()
    tab.open("Build")
    expect(page.get_by_role("tab", name="1. Map")).to_be_in_viewport()
    tab.concept("terrain").scroll_into_view_if_needed()
    box, touch = tab.concept("terrain").bounding_box(), page.context.new_cdp_session(page)
    for kind, down in [("touchStart", 0), ("touchMove", 30), ("touchMove", 60), ("touchEnd", None)]:
        points = [] if down is None else [{"x": box["x"] + 30, "y": box["y"] + 20 + down}]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(tab.button("Undo")).to_be_enabled()
    assert tab.concept("terrain").bounding_box()["y"] == pytest.approx(box["y"] + 60, abs=3)

import json
import re

import numpy as np
import tomli_w
from playwright.sync_api import expect

from marchland import Scenario, demo_scenario
from marchland.analysis.app.replay import write_replay


def test_each_lesson_shows_the_figures_of_its_answer(tab):
    page = tab.page
    tab.open("Lessons")
    tab.press(re.compile("1. Borders leak"), "Show the answer")
    tab.wait_for("Make a prediction first")
    for lesson, right in enumerate([1, 0, 1, 1, 2], start=1):
        expect(tab.control("Lesson")).to_have_value(str(lesson - 1))
        tab.at(0)
        page.get_by_role("radio").nth(right).check()
        figures = page.locator(".panel:visible td.number")
        if lesson <= 3:
            tab.press("Start the intervention")
            tab.go(int(tab.control("Timeline").get_attribute("max")))
        if lesson == 4:
            tab.press("Run 200 times")
        if lesson == 5:
            shades = [sum(map(int, re.findall(r"\d+", each))) for each in tab.colors(0)]
            page.locator(".watch [data-district]").nth(np.argmin(shades)).dispatch_event("click")
            figures = page.locator(".reasons b")
        tab.press("Show the answer")
        tab.wait_for("You were right")
        answer = tab.text("With seed 1").inner_text()
        shown = [each.lstrip("+\N{MINUS SIGN}") for each in figures.all_inner_texts()]
        assert shown
        assert [each for each in shown if each not in answer] == []
        if lesson == 2:
            tab.district("D030").click()
            expect(page.locator(".told").first).to_contain_text("Events: like")
            tab.open("Settings")
            tab.enter("Nearest, value", 20)
            expect(tab.control("Nearest")).to_have_value("20")
            tab.open("Lessons")
        if lesson < 5:
            tab.press("Next lesson")
    tab.open("Settings")
    tab.enter("Steps", 30)
    tab.open("Lessons")
    tab.go(25)
    tab.wait_for("there is no later warning")


def test_a_replay_plays_every_arm_from_one_file(visit, tmp_path):
    write_replay(demo_scenario(), tmp_path / "replay.html")
    tab = visit((tmp_path / "replay.html").as_uri())
    tab.control("Compare").select_option("both")
    tab.control("Speed").select_option("Fastest")
    tab.press("Play")
    tab.at(24)
    tab.page.locator(".marker").first.click()

    engines = [demo_scenario().engine(arm) for arm in ("baseline", "both")]
    for engine in engines:
        engine.step(24)
    totals = [f"{engine.state['events'].sum():.0f}" for engine in engines]
    expect(tab.reading("Events")).to_have_text(" → ".join(totals))
    expect(tab.page.locator("[data-concept]")).to_have_count(10)
    living = sum(int((each.agents("groups")["district"] >= 0).sum()) for each in engines)
    expect(tab.page.locator(".marker")).to_have_count(living)


def write_three_districts(folder, groups=("Red", "Blue", "Green")):
    """Invented: ids that a careless reader would merge, and groups that fight in one spot."""
    features = [
        {
            "type": "Feature",
            "properties": {"id": code, "name": "</script><b>Centre"},
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[x, 0], [x + 1, 0], [x + 1, 1], [x, 1], [x, 0]]],
            },
        }
        for x, code in enumerate(["AF0101", "007", "7"])
    ]
    shapes = json.dumps({"type": "FeatureCollection", "features": features})
    (folder / "districts.geojson").write_text(shapes, encoding="utf-8")
    rows = [
        f"{year}-{month:02}-28,Battles,{group} Front,2,Government of Nowhere,0.5,1.5,1"
        for year in (2020, 2021, 2022)
        for month in range(1, 13)
        for group in groups
    ]
    header = "date,type,actor1,inter1,actor2,latitude,longitude,deaths"
    (folder / "events.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return {
        "districts": {"file": "districts.geojson", "id": "id", "name": "name"},
        "history": {"files": ["events.csv"], "until": "2022-12"},
        "rules": {"violence": {"type": "event_process"}, "groups": {"type": "armed_groups"}},
    }


def test_ids_stay_apart_and_groups_in_one_district_all_show(visit, serve, tmp_path):
    document = write_three_districts(tmp_path)
    (tmp_path / "three.toml").write_text(tomli_w.dumps(document), encoding="utf-8")
    with serve(tmp_path / "three.toml") as address:
        tab = visit(address)
        codes = tab.page.locator("[data-district]").evaluate_all(
            "p => p.map(e => e.dataset.district)"
        )
        boxes = [each.bounding_box() for each in tab.page.locator(".marker circle").all()]
        home = tab.district("007").bounding_box()
        assert codes == ["AF0101", "007", "7"]
        assert len(boxes) == 3
        for place, box in enumerate(boxes):
            assert home["x"] < box["x"] < home["x"] + home["width"]
            for other in boxes[:place]:
                apart = abs(complex(box["x"] - other["x"], box["y"] - other["y"]))
                assert apart > 0.7 * box["width"]
        assert tab.download(tmp_path).suffix == ".toml"  # The server's data stay there.
        tab.page.close()

    del document["rules"]["groups"]
    write_replay(Scenario(document, tmp_path), tmp_path / "replay.html")
    tab = visit((tmp_path / "replay.html").as_uri())
    tab.press("Step")
    tab.at(1)
    tab.district("7").click()
    expect(tab.page.locator(".marker")).to_have_count(0)
    expect(tab.control("District")).to_have_value("2")
    expect(tab.page.locator(".map .tip")).to_contain_text("</script><b>Centre")


def test_each_of_many_groups_has_its_own_initials_and_is_named_under_the_pointer(visit, tmp_path):
    groups = [f"Red {number}" for number in range(32)]
    scenario = Scenario(write_three_districts(tmp_path, groups), tmp_path)
    write_replay(scenario, tmp_path / "replay.html", show_groups=True)
    page = visit((tmp_path / "replay.html").as_uri()).page

    names = set()
    for marker in page.locator(".marker circle").all():
        box = marker.bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        names.add(page.locator(".map .tip").inner_text())
    assert names == {f"{group} Front" for group in groups}
    assert len(set(page.locator(".marker text").all_text_contents())) == 32

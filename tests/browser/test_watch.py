import re
import time

import numpy as np
from playwright.sync_api import expect

from marchland import demo_scenario
from marchland.analysis.run import run


def events_at(step, scenario=None):
    engine = (scenario or demo_scenario()).engine()
    engine.step(step)
    return f"{engine.state['events'].sum():,.0f}"


def test_the_map_plays_rewinds_and_keeps_its_scale(tab):
    page = tab.page
    assert len(tab.colors()) == 120
    expect(tab.control("Show")).to_have_value("events")
    expect(page.locator(".marker")).to_have_count(5)
    legend, start = page.locator(".legend").inner_text(), tab.colors()
    marker = page.locator(".marker").first.get_attribute("transform")

    tab.press("Step")
    tab.at(1)
    first = tab.colors()
    tab.control("Speed").select_option("Fastest")
    tab.press("Play")
    tab.at(24)

    expect(tab.reading("Events")).to_have_text(events_at(24))
    assert page.locator(".legend").inner_text() == legend
    assert page.locator(".marker").first.get_attribute("transform") != marker
    assert len(page.locator(".trail").first.get_attribute("points").split()) > 10
    tab.control("Speed").select_option("1")
    tab.press("Step", "Play")  # At the end, Play starts again and Step does nothing.
    page.wait_for_function("document.querySelector('.marchland').dataset.step < 24")
    tab.press("Pause")
    tab.go(1)
    assert tab.colors() == first != start
    tab.control("Show").select_option("jobs")
    expect(page.locator(".legend")).to_have_attribute(
        "aria-label", re.compile("Jobs, index from 0 to 1")
    )
    tab.control("Two phases").check()
    tab.wait_for("Phase 1, influence: neighbors' push on jobs")
    tab.wait_for("Phase 2, update: jobs")


def test_a_slider_survives_resets_and_a_second_tab_stays_put(visit, address):
    tab, other = visit(address), visit(address)
    tab.page.bring_to_front()
    tab.open("Settings")
    tab.control("Rate").fill("2.5")
    tab.idle()
    runs = []
    for _ in range(2):
        tab.press("Reset")
        tab.press("Reset")
        tab.at(0)
        tab.press("Step")
        tab.at(1)
        runs.append(tab.colors())

    faster = demo_scenario().with_settings({"rules.violence.rate": 2.5})
    assert runs[0] == runs[1]
    expect(tab.control("Rate")).to_have_value("2.5")
    expect(tab.reading("Events")).to_have_text(events_at(1, faster))
    assert other.step == 0
    other.press("Step")
    expect(other.reading("Events")).to_have_text(events_at(1))
    assert events_at(1) != events_at(1, faster)


def test_a_district_tells_why_by_mouse_and_by_keyboard(tab):
    page, engine = tab.page, demo_scenario().engine()
    world = engine.world
    engine.step(2)
    page.get_by_role("button", name="Step", exact=True).focus()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")  # The timeline.
    tab.at(2)
    tab.choose("Show", "jobs")
    tab.district(world.ids[40]).click()

    jobs = page.locator('[data-concept="jobs"] text').last
    expect(jobs).to_have_text(f"{engine.state['jobs'][40, 0]:.2f}")
    tab.wait_for("Jobs here")
    rows = page.locator("table", has_text="Push on jobs").locator("tbody td:first-child")
    assert set(rows.all_inner_texts()) == {
        "Together",
        *(world.names[n] for n in world.layer().of(40)),
    }

    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    expect(tab.control("District")).not_to_have_value("40")
    assert world.centers[int(tab.control("District").input_value()), 0] > world.centers[40, 0]
    page.get_by_role("tab", name="Why").focus()
    page.keyboard.press("ArrowLeft")
    tab.wait_for("What is fitted and what is assumed")


def test_an_intervention_runs_beside_the_baseline_and_downloads(tab, tmp_path):
    page, world = tab.page, demo_scenario().setup.world
    chosen = np.argsort(-demo_scenario().history.panel.series["events"][-12:].sum(axis=0))[:2]
    tab.go(3)
    tab.open("Intervene")
    for number in chosen:
        tab.district(world.ids[number]).click()
    tab.control("Amount").fill("0")
    page.get_by_role("button", name="Start intervention after 2025-03").click()
    expect(page.locator(".watch .pane")).to_have_count(3)
    assert tab.colors(0) == tab.colors(1)
    assert len(set(tab.colors(2))) == 1

    tab.go(12)
    assert tab.colors(0) != tab.colors(1)
    expect(page.locator(".targeted mask")).to_have_count(2)
    tab.press("Run 200 times")
    expect(page.locator(".band")).to_have_count(7)
    shown = page.locator("table", has_text="Everywhere").locator("b").first.inner_text()

    others = dict.fromkeys(f"interventions.{name}" for name in ("jobs", "patrols", "both"))
    result = run(tab.download(tmp_path), settings=others, workers=1)
    effect = result.effects.query("area == 'all' and outcome == 'events'")["difference"].item()
    assert shown.replace("\N{MINUS SIGN}", "-") == f"{effect:.3g}"
    totals = result.results.query("replicate == 0 and step == 12").groupby("arm")["events"].sum()
    expect(tab.reading("Events")).to_have_text(
        f"{totals['baseline']:.0f} → {totals['event_rate_in_2_places']:.0f}"
    )


def test_a_dropped_connection_loses_no_step(tab):
    tab.page.evaluate("""async () => {
        const socket = solara.debug.ws();
        socket.send = () => socket.close();  // The next request is lost with the connection.
        [...document.querySelectorAll("button")].find((each) => each.innerText === "Step").click();
    }""")
    expect(tab.reading("Events")).to_have_text(events_at(1))
    assert tab.page.evaluate("solara.debug.reconnectCount") == 1


def test_a_long_play_does_not_slow_and_pauses_at_once(tab):
    page = tab.page
    tab.open("Build")
    tab.open("3. Space")
    tab.choose("Space", "generated")
    tab.choose("Generator", "voronoi")
    tab.enter("Districts", 400)
    tab.wait_for("400 districts")
    tab.press("Run this model")
    tab.open("Settings")
    tab.enter("Steps", 2000)
    tab.wait_for("Step 0 of 2000")
    tab.control("Speed").select_option("Fastest")
    # The time of a frame is for the benchmark. Here, nothing that a frame costs may pile up.
    sizes = []
    tab.button("Play").click()  # At this speed the page is never idle.
    for step in (50, 150, 300, 500):  # Each stretch must fit in one wait on a slow machine.
        page.wait_for_function(f"document.querySelector('.marchland').dataset.step >= {step}")
        sizes.append(page.locator(".marchland *").count())
    tab.press("Pause")
    paused = tab.step
    time.sleep(0.5)

    assert len(tab.colors()) == 400
    assert max(sizes) <= sizes[0] + 20
    assert paused <= tab.step <= paused + 1
    expect(page.locator(".clock")).to_have_text(re.compile(f"Step {tab.step} of"))


def test_interventions_act_where_the_form_says_once_and_are_removed_one_by_one(tab):
    start = tab.button(re.compile("Start intervention"))
    tab.open("Intervene")
    tab.control("Province or district").select_option(label="All of Highmoor")
    start.dblclick()
    tab.wait_for("It multiplies event rate by 0.5 in Highmoor")
    tab.district("D030").click()
    tab.control("Only after a field passes a level there").check()
    tab.enter("Level", 2)
    start.click()
    running = tab.page.locator(".running")
    expect(running).to_have_count(2)
    expect(running.last).to_contain_text(re.compile("Lorholm.*above 2"))

    tab.button("Remove event rate in Highmoor").dblclick()

    expect(tab.control("Compare")).to_have_value("event_rate_in_Lorholm")
    tab.idle()
    assert tab.control("Compare").locator("option").count() == 5


def test_boxes_take_what_is_typed_and_refuse_what_is_out_of_range(tab):
    page = tab.page
    tab.open("Settings")
    tab.control("Steps").click(click_count=3)
    for text in ("36", "42", "5"):
        page.keyboard.type(text, delay=60)
        page.keyboard.press("Tab")
    tab.wait_for("Baseline, run 5")
    for label, wrong, kept in [("Steps", 5000, "36"), ("Seed", -3, "42"), ("Seed", 1.5, "42")]:
        tab.enter(label, wrong)
        expect(tab.notice).to_contain_text(f"“{label}” takes a whole number")
        expect(tab.control(label)).to_have_value(kept)

    tab.control("Gain").fill("2")
    tab.button("Restore the sliders").click()
    tab.control("Gain").fill("0.9")
    tab.idle()
    expect(tab.notice).to_be_empty()
    expect(tab.control("Gain, value")).to_have_value("0.9")

    tab.button("Run 200 times").click()
    for label, value in (("Seed", "7"), ("Run", "2")):
        tab.control(label).fill(value)
        tab.control(label).press("Enter")
    tab.wait_for("Baseline, run 2")
    tab.open("Settings")
    assert [tab.control(each).input_value() for each in ("Seed", "Gain")] == ["7", "0.9"]


def test_a_clicked_group_shows_its_pairs_and_reach_and_can_be_split_and_moved(tab):
    marker = tab.page.get_by_role("button", name="Shore Guard", exact=True)
    marker.click()
    expect(tab.page.locator("table", has_text="Pairs")).to_contain_text("Government of Tarsavia")
    expect(tab.page.locator(".map .reach")).to_have_count(1)
    tab.choose("Do", "split")
    tab.press(re.compile("Split it after"))
    tab.choose("Do", "move_to")
    tab.control("To").select_option(label="Lorholm, Midvale")
    tab.press(re.compile("Move it after"))
    tab.go(6)

    baseline, arm = (tab.page.locator(".watch .pane").nth(each) for each in (0, 1))
    names = [each.locator('[aria-label^="Shore Guard"]').count() for each in (baseline, arm)]
    assert names == [1, 2]
    tab.open("Intervene")
    tab.wait_for("centers the events of Shore Guard on Lorholm")


def test_keys_maps_and_reasons_say_what_and_whose_they_are(tab):
    page = tab.page
    tab.choose("Compare", "jobs")
    tab.go(6)
    for entry in ("Path over the last 24 months", "It starts", "Where it acts"):
        expect(page.locator(".key", has_text=entry)).to_be_visible()
    tab.choose("District", "29")
    expect(page.locator(".whose")).to_have_text("With “jobs”, in 2025-06:")
    expect(page.locator(".told").first).to_contain_text("Expected events")
    tab.control("Two phases").check()
    expect(page.locator(".watch .pane h3")).to_have_text([re.compile("With “jobs”$")] * 2)
    assert not re.search(r"\de-\d", page.locator(".watch").inner_text())

    page.locator(".watch .panel:visible").evaluate("(panel) => (panel.scrollTop = 300)")
    tab.open("Settings")
    expect(tab.control("Seed")).to_be_in_viewport()


def test_playing_again_keeps_the_length_and_the_200_runs(tab):
    tab.press("Run 200 times")
    tab.go(24)
    tab.control("Speed").select_option("1")
    tab.press("Play")
    tab.page.wait_for_function("document.querySelector('.marchland').dataset.step < 24")
    tab.press("Pause")
    expect(tab.control("Timeline")).to_have_attribute("max", "24")
    expect(tab.page.locator(".band")).to_have_count(3)

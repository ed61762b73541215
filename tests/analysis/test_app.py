"""The app's model, asked as the page asks it."""

import base64
import gzip
import io
import json
import re
import socket
import tomllib
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from marchland import Field, Rule, Scenario, demo_scenario, load_scenario, parameter, register, run
from marchland.analysis.app import lessons, limits, replay, web
from marchland.analysis.app.actions import Tab
from marchland.analysis.app.drawing import Drawing, arranged, column, short
from marchland.analysis.app.gate import allowed
from marchland.analysis.app.server import patient_client
from marchland.analysis.app.view import view
from marchland.scenarios import registry
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.presets.fictional import country_folder, write_country
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap
from marchland.simulation.world import World

# The worked example of the cognitive-map rule: three districts in a row.
PATH = {
    "districts": {"links": [["1", "2"], ["2", "3"]]},
    "rules": {
        "society": {
            "type": "cognitive_map",
            "links": [["D", "R", -0.3], ["K", "R", 0.3], ["R", "D", -0.2]],
            "initial": {
                name: {
                    "value": values[0],
                    "areas": [
                        {"district": d, "start": v} for d, v in zip("123", values, strict=True)
                    ],
                }
                for name, values in {
                    "D": (0.8, 0.5, 0.49),
                    "K": (0.1, 0.2, 0.6),
                    "R": (0.1, 0.1, 0.3),
                }.items()
            },
            "couplings": [
                {"type": "threshold_impact", "source": "D", "target": "D"},
                {"type": "rate", "source": "K", "target": "D", "rate": -0.1},
            ],
        }
    },
}


class Page:
    def __init__(self, scenario):
        self.tab = Tab(scenario)

    def refusal(self, action, /, **arguments):
        return json.loads(self.tab.answer(action, arguments))["error"]

    def ask(self, action, /, **arguments):
        reply = json.loads(self.tab.answer(action, arguments))
        assert "error" not in reply, reply
        return reply

    def frame(self, step, field, **more):
        query = {"known": 0, "district": None, "phases": False, "signal": None} | more
        return self.ask("frame", revision=self.tab.revision, step=step, field=field, **query)

    def upload(self, kind, name, data):
        arguments = {"kind": kind, "name": name, "data": base64.b64encode(data).decode()}
        return json.loads(self.tab.answer("upload", arguments))

    def saved(self, folder):
        file = self.ask("download")
        (folder / file["name"]).write_bytes(base64.b64decode(file["data"]))
        if file["name"].endswith(".toml"):
            return folder / file["name"]
        zipfile.ZipFile(folder / file["name"]).extractall(folder)
        return folder / "scenario.toml"


@pytest.fixture
def page():
    return Page(demo_scenario())


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def recorded(path):
    packed = re.search('data-recording="(.*?)"', path.read_text("utf-8"))[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


@pytest.fixture(scope="module")
def passing_for_real(tmp_path_factory):
    """The invented country without its label, and with one group turned into a community."""
    file = write_country(tmp_path_factory.mktemp("country"))
    events = pd.read_csv(file.with_name("events.csv")).assign(country="Tarsavia")
    events = events.replace("Highland Front", "Heather Ethnic Militia")
    codes = {"Government of Tarsavia": 1, "Heather Ethnic Militia": 4, "Civilians": 7}
    for side in "12":
        events[f"inter{side}"] = [codes.get(name, 2) for name in events[f"actor{side}"]]
    events.to_csv(file.with_name("events.csv"), index=False)
    return load_scenario(file, {"run.steps": 8, "run.outcomes": ["presence", "events"]})


def test_a_replay_of_real_data_holds_nothing_that_places_a_group(passing_for_real, tmp_path):
    replay.write_replay(passing_for_real, tmp_path / "replay.html")

    recording = recorded(tmp_path / "replay.html")
    stage, arms = recording["stage"], recording["arms"]
    assert not re.search("Heather|Shore Guard", json.dumps(recording))
    assert "presence" not in [field["name"] for field in stage["fields"]]
    assert (stage["outcomes"], stage["trails"]) == (["events"], [])
    assert [arm["name"] for arm in arms] == [None, "jobs"]  # Patrols go where presence is highest.
    assert all(np.size(arm["groups"]) == np.size(arm["homes"]) == 0 for arm in arms)
    assert all(len(arm["values"]) == len(stage["fields"]) for arm in arms)


def test_only_organized_groups_are_placed_when_asked_or_live(passing_for_real, tmp_path):
    replay.write_replay(passing_for_real, tmp_path / "replay.html", show_groups=True)
    recording, page = recorded(tmp_path / "replay.html"), Page(passing_for_real)
    described, frame = page.ask("describe"), page.frame(0, "presence", district=0)

    homes = passing_for_real.engine().state["group_district"][:, 0]
    expected = dict(zip(passing_for_real.setup.groups, homes, strict=True))
    del expected["Heather Ethnic Militia"]
    assert "Heather" not in json.dumps([recording, described, frame])
    for stage, trace in (
        (recording["stage"], recording["arms"][0]),
        (described["stage"], frame["traces"][0]),
    ):
        assert dict(zip(stage["groups"], trace["homes"][0], strict=True)) == expected
        assert len(stage["trails"][0]) == len(trace["groups"][0]) == 4


def test_real_events_stay_out_of_a_download(page, passing_for_real, tmp_path):
    events = gzip.compress((passing_for_real.folder / "events.csv").read_bytes())
    page.upload("boundaries", "d.geojson", (country_folder() / "districts.geojson").read_bytes())
    page.upload("events", "my export.csv.gz", events)
    page.ask("build", draft=page.ask("draft")["draft"] | {"space": "uploaded"})

    file = page.saved(tmp_path)

    assert not any(b"Heather" in each.read_bytes() for each in tmp_path.iterdir())
    assert "put 'my export.csv.gz' beside" in page.ask("download")["note"]
    (tmp_path / "my export.csv.gz").write_bytes(events)
    engine = load_scenario(file).engine()
    engine.step(3)
    assert page.frame(3, "events")["maps"] == [engine.state["events"][:, 0].tolist()]


def test_each_neighbors_push_matches_a_hand_calculation():
    frame = Page(Scenario(PATH)).frame(1, "D", district=1, phases=True)

    # The rate adds -0.1 x (0.1, 0.6) / 2. The threshold's 0.025 is shared as 0.3 to -0.01.
    (push,) = frame["why"]["neighbors"]["pushes"]
    assert frame["why"]["neighbors"]["districts"] == [0, 2]
    assert_allclose(push["parts"], [-0.005 + 0.025 * 30 / 29, -0.03 - 0.025 / 29], atol=1e-7)
    assert push["total"] == pytest.approx(-0.01)
    assert_allclose(frame["phase"]["values"], [-0.06, -0.01, -0.02])
    assert_allclose(frame["maps"][0], [0.616909, 0.438199, 0.388473], atol=1e-6)


def test_pushes_follow_a_parameter_that_is_changed_in_one_district():
    page = Page(Scenario(PATH))
    change = {
        "target": "society.couplings.1.rate",
        "hold": 0,
        "where": {"district": "2"},
        "start": 1,
    }
    page.ask("intervene", change=change)
    frame = page.frame(1, "D", district=1, phases=True)

    assert frame["why"]["neighbors"]["pushes"][0]["total"] == pytest.approx(0.025)
    assert_allclose(frame["phase"]["values"], [-0.06, 0.025, -0.02])


@given(st.lists(st.integers(0, 24), min_size=1, max_size=5))
def test_the_timeline_gives_the_same_step_in_any_order(steps):
    track = Tab(demo_scenario()).session.tracks[0]
    for step in steps:
        found = track.engine(step)
    engine = demo_scenario().engine()
    engine.step(steps[-1])
    assert_array_equal(found.state["deaths"], engine.state["deaths"])


def test_a_frame_does_not_grow_with_the_step(page):
    page.ask("set_run", steps=500, seed=1, replicate=0)
    early, late = (
        len(json.dumps(page.frame(step, "jobs", known=step, district=3))) for step in (130, 500)
    )
    assert late < 1.1 * early


def test_the_download_reruns_sliders_and_interventions_bit_for_bit(page, tmp_path):
    page.ask("set_run", steps=6, seed=5, replicate=3)
    for rule, name, value in [
        ("violence", "spread", 2),
        ("society", "weights.jobs.services", -0.3),
        ("society", "couplings.1.rate", 0.2),
        ("society", "memory", 0.4),
    ]:
        page.ask("set_parameter", rule=rule, name=name, value=value)
    page.ask("compare", arm="patrols")
    change = {"isolate": True, "where": {"district": ["D030", "D031"]}, "start": 2, "end": 4}
    arm = page.ask("intervene", change=change)["settings"]["arm"]
    shown = page.ask("ensemble", field="events")["effects"]

    result = run(page.saved(tmp_path), workers=1)

    rows = result.results.query(f"arm == {arm!r} and replicate == 3 and step == 6")
    state = page.tab.session.tracks[1].engine(6).state
    for outcome in ("events", "rebelliousness"):
        assert_array_equal(rows[outcome], state[outcome][:, 0])
    effects = result.effects.query(f"arm == {arm!r}")
    assert [row["difference"] for row in shown] == effects["difference"].tolist()


def test_an_untouched_draft_builds_the_same_model(page):
    before = page.frame(5, "rebelliousness")["maps"]
    assert page.ask("build", draft=page.ask("draft")["draft"])["notes"] == []
    assert page.frame(5, "rebelliousness")["maps"] == before


def test_a_renamed_concept_is_followed_and_a_deleted_one_is_reported(page):
    draft = page.ask("draft")["draft"]
    renamed = json.loads(json.dumps(draft).replace('"jobs"', '"work"'))
    next(each for each in renamed["concepts"] if each["name"] == "work")["origin"] = "jobs"
    page.ask("build", draft=renamed)
    assert page.tab.session.scenario.arms["jobs"][0].target == "work"

    draft = page.ask("draft")["draft"]
    draft["concepts"] = [each for each in draft["concepts"] if each["name"] != "work"]
    draft |= {"links": [link for link in draft["links"] if "work" not in link], "couplings": []}
    reply = page.ask("build", draft=draft)
    assert [arm["name"] for arm in reply["settings"]["arms"]] == ["patrols"]
    assert re.findall(r"'(\w+)'", " ".join(reply["notes"])) == ["jobs", "both", "disruption"]


def test_a_users_rule_gets_sliders(monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Drift(Rule):
        pace: float = parameter(1.0, 0, 3, "Rise a step.")
        writes = (Field("level"),)

        def update(self, step, signals):
            return {"level": step.state["level"] + self.pace}

    monkeypatch.setattr(registry, "_TYPES", dict(registry._TYPES))
    register("drift", Drift)
    page = Page(Scenario({"districts": {"ids": ["a"]}, "rules": {"mine": {"type": "drift"}}}))

    reply = page.ask("set_parameter", rule="mine", name="pace", value=2.5)
    (slider,) = reply["settings"]["rules"][0]["sliders"]
    assert (slider["value"], slider["high"], slider["about"]) == (2.5, 3, "Rise a step.")
    assert page.frame(4, "level", district=0, phases=True)["maps"] == [[10]]


@pytest.mark.parametrize(
    ("action", "arguments", "message"),
    [
        ("_open", {}, "Unknown action"),
        ("set_run", {"steps": 10**9, "seed": 0, "replicate": 0}, "at most 2,000 steps"),
        ("set_parameter", {"rule": "society", "name": "map", "value": 1}, "Unknown parameter"),
        ("set_parameter", {"rule": "violence", "name": "rate", "value": 9}, "between 0 and 3"),
        ("intervene", {"change": {"target": "jbos", "push": 1}}, "Did you mean 'jobs'"),
        ("intervene", {"change": {"target": "events", "hold": 1e12}}, "smaller amount"),
        ("intervene", {"change": {"target": "event_rate", "scale": 1e3}}, "smaller amount"),
        ("ensemble", {"field": "nothing"}, "Unknown field"),
        ("open_lesson", {"number": 5}, "less than or equal to 4"),
    ],
)
def test_a_bad_request_gets_a_message_and_changes_nothing(page, action, arguments, message):
    before = page.ask("describe")
    assert message in page.refusal(action, **arguments)
    assert page.ask("describe") == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"map": "map.csv"}, "Unknown key"),
        ({"generator": {"type": "graphml", "file": "map.csv"}}, "Unknown key"),
        ({"generator": {"type": "voronoi", "districts": 10**6}}, "2000"),
        ({"concepts": [{"name": "a"}, {"name": "a"}]}, "same name"),
    ],
)
def test_a_draft_names_no_file_and_keeps_within_limits(page, change, message):
    draft = page.ask("draft")["draft"] | {"space": "generated"} | change
    assert message in page.refusal("build", draft=draft)


def test_too_large_an_ensemble_is_refused(page, monkeypatch):
    monkeypatch.setattr(limits, "ENSEMBLE_CELLS", 200 * 120 * 10)
    assert "at most 10 steps" in page.refusal("ensemble", field="events")


def test_uploads_are_rewritten_from_their_plain_parts(page, tmp_path, monkeypatch):
    import geopandas

    shapes = geopandas.read_file(country_folder() / "districts.geojson").to_crs(3857)
    shapes.to_file(tmp_path / "d.shp")
    members = {f"in/{file.name}": file.read_bytes() for file in tmp_path.glob("d.*")}
    for name, data in [("../a b.geojson", shapes.to_json().encode()), ("d.zip", zipped(members))]:
        (file,) = page.upload("boundaries", name, data).values()
        assert [each.name for each in page.tab.uploads.folder.iterdir()] == [file]
        world = page.tab.uploads.scenario.setup.world
        assert_allclose(world.centers, demo_scenario().setup.world.centers, atol=1e-6)

    other_format = b"<OGRVRTDataSource></OGRVRTDataSource>"
    assert "is neither" in page.upload("boundaries", "d.geojson", other_format)["error"]
    assert (
        "no shapefile"
        in page.upload("boundaries", "d.zip", zipped({"d.shp": other_format}))["error"]
    )
    assert "damaged" in page.upload("events", "e.csv.gz", b"\x1f\x8b cut")["error"]
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    assert "unpacked" in page.upload("events", "e.csv.gz", gzip.compress(b"0" * 2000))["error"]
    assert "unpacked" in page.upload("boundaries", "d.zip", zipped(members))["error"]


def test_a_download_holds_none_of_the_servers_data(tmp_path):
    file = Page(load_scenario(write_country(tmp_path))).ask("download")
    assert tomllib.loads(base64.b64decode(file["data"]).decode())["history"]["files"] == [
        "events.csv"
    ]


@pytest.mark.parametrize(
    ("data", "passes"),
    [
        ({"method": "custom", "content": {"event": "ask", "data": {"id": 1}}}, True),
        ({"method": "custom", "content": {"event": "other", "data": {"id": 1}}}, False),
        (
            {
                "method": "custom",
                "content": {"event": "ask", "data": {"id": 1}, "create_widget": []},
            },
            False,
        ),
        ({"method": "custom", "content": {"update_ref": {}}}, False),
        ({"method": "update", "state": {}}, False),
        (None, False),
    ],
)
def test_only_the_pages_requests_pass_the_gate(data, passes):
    message = {"header": {"msg_type": "comm_msg"}, "content": {"data": data}}
    assert allowed(json.dumps(message)) == passes
    assert not allowed(None)


def test_a_busy_port_is_a_message(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = command("app", "--port", taken.getsockname()[1])
    assert result.exit_code == 1
    assert "Choose another --port" in result.output


def test_a_solara_client_that_cannot_be_patched_is_refused():
    assert patient_client("(new Error('app-status timeout')), 500);").endswith("60000);")
    with pytest.raises(MarchlandError, match="tested version"):
        patient_client("(new Error('app-status timeout')), LIMIT);")


def test_the_notebook_view_answers_once_and_hands_back_its_scenario(monkeypatch):
    widget, sent = view(settings={"run.steps": 6}), []
    monkeypatch.setattr(widget, "send", sent.append)
    change = {"target": "jobs", "push": 0.1, "start": 2}
    request = {"id": 1, "action": "intervene", "args": {"change": change}}
    for each in (request, request, {"id": 1}, {"id": 2}):
        widget.vue_ask(each)

    replies = [each["args"][1] for each in sent]
    assert replies[0] == replies[1] == replies[2] and replies[3] is None
    assert list(widget.scenario.arms) == ["baseline", "jobs", "patrols", "both", "yours"]


def test_the_example_notebook_runs_and_stores_no_output(tmp_path, monkeypatch):
    notebook = Path(__file__).resolve().parents[2] / "examples" / "notebook.ipynb"
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_TYPES", dict(registry._TYPES))
    exec("\n".join("".join(cell["source"]) for cell in code), {})
    assert not any(cell["outputs"] for cell in code)
    assert (tmp_path / "replay.html").is_file()


@pytest.mark.parametrize(("lesson", "choice"), list(enumerate([1, 0, 2, 1, 2])))
def test_each_answer_key_picks_the_choice_that_its_moral_explains(lesson, choice):
    assert lessons.answer_key(lesson).choice == choice


def test_a_warnings_parts_sum_to_its_gap(page):
    page.ask("open_lesson", number=4)
    for reference in ("calm", "usual"):
        warning = page.ask("warning", step=3, district=29, reference=reference)
        gap = warning["forecast"] - warning["reference"]
        assert np.sum(warning["parts"]) == pytest.approx(gap, abs=1e-4)


def test_a_long_replay_keeps_the_outcomes_and_says_that_it_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "MAX_VALUES", 4 * 120 * 3 * 11)
    replay.write_replay(demo_scenario(), tmp_path / "replay.html")

    recording = recorded(tmp_path / "replay.html")
    assert np.shape(recording["arms"][3]["values"]) == (3, 11, 120)
    assert "the first 10 of 24 steps" in recording["stage"]["note"]


def test_a_country_across_the_date_line_is_drawn_in_one_piece():
    world = World.from_edges([], ids="abc", centers=[(0, 178), (0, 179), (0, -179)])
    assert_allclose(np.diff(Drawing(Districts(world)).points[:, 0]), [886 / 3, 886 * 2 / 3])


def test_causes_are_laid_out_before_their_effects():
    chain = ConceptMap(tuple("abc"), np.eye(3, k=1))
    assert (np.diff(arranged(chain, "flow")[:, 0]) > 0).all()
    assert (np.diff(column(chain)["positions"][:, 1]) > 0).all()


@pytest.mark.parametrize("count", [1, 2, 13, 29, limits.CONCEPTS])
def test_layouts_give_each_concept_its_own_place(count):
    chain = ConceptMap(tuple(map(str, range(count))), np.eye(count, k=1))
    for places in (
        column(chain)["positions"],
        *(arranged(chain, each) for each in ("flow", "circle", "spring")),
    ):
        assert len(np.unique(places.round(3), axis=0)) == count
        assert places.min() >= 0 and places.max() <= 1


def test_missing_values_stay_missing():
    assert short([1.23456789, np.nan, np.inf]) == [1.23457, None, None]


@pytest.mark.parametrize("entry", ["live.js", "recorded.js"])
def test_joined_modules_share_no_name(entry):
    script = web.script(entry)
    names = re.findall(r"^(?:export )?(?:async )?(?:const|function|class) (\w+)", script, re.M)
    assert len(names) == len(set(names)) > 30
    assert not re.search(r"^import |</script", script, re.M)

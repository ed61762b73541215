"""The app's model, asked as the page asks it."""

import base64
import gzip
import io
import json
import linecache
import re
import socket
import sqlite3
import tomllib
import zipfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from marchland import Field, Rule, Scenario, demo_scenario, load_scenario, parameter, register, run
from marchland.analysis.app import lessons, limits, replay, web
from marchland.analysis.app.actions import Tab
from marchland.analysis.app.gate import allowed
from marchland.analysis.app.saving import opened
from marchland.analysis.app.server import patient_client
from marchland.analysis.app.view import view
from marchland.analysis.app.wording import in_page_words
from marchland.analysis.reports.concept_layout import arranged, column
from marchland.analysis.reports.drawing import Drawing, short
from marchland.scenarios import registry
from marchland.scenarios.document import with_changes
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.presets.fictional import country_folder, write_country
from marchland.scenarios.readers.maps.read import open_map
from marchland.scenarios.registry import load_rules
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
    def __init__(self, scenario=None):
        self.tab = Tab(opened(scenario))

    def answer(self, action, /, **arguments):
        return json.loads(self.tab.answer(action, arguments))

    def ask(self, action, /, **arguments):
        reply = self.answer(action, **arguments)
        assert "error" not in reply, reply
        return reply

    def edit(self, name, /, **arguments):
        return self.ask("change", name=name, arguments=arguments)

    def refusal(self, name, /, **arguments):
        return self.answer("change", name=name, arguments=arguments)["error"]

    @property
    def document(self):
        return self.tab.now.work.document

    def frame(self, step, field, **more):
        query = dict.fromkeys(["district", "agent", "signal"]) | {"known": 0, "phases": False}
        query |= {"reference": "calm", "revision": self.tab.revision}
        return self.ask("frame", step=step, field=field, **query | more)

    def upload(self, file, data=None):
        data = base64.b64encode(file.read_bytes() if data is None else data).decode()
        return self.answer("upload", name=getattr(file, "name", file), data=data)

    def give(self, slot, *file):
        self.edit("set_files", slot=slot, files=self.upload(*file)["files"])
        return self.ask("describe_data")

    def open(self, *files):
        sent = {name: key for file in files for name, key in self.upload(file)["files"].items()}
        return self.answer("change", name="open_files", arguments={"files": sent})

    def saved(self, folder, with_events=False):
        file = self.ask("download", view={"step": 3}, with_events=with_events)
        (folder / file["name"]).write_bytes(base64.b64decode(file["data"]))
        return folder / file["name"]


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
    assert not {"presence", "groups"} & {field["name"] for field in stage["fields"]}
    assert (recording["settings"]["outcomes"], stage["trails"]) == (["events"], {})
    assert [arm["name"] for arm in arms] == [None, "jobs"]  # Patrols go where presence is highest.
    assert all(np.size(arm["agents"]) == np.size(arm["crowds"]) == 0 for arm in arms)
    assert all(len(arm["values"]) == len(stage["fields"]) for arm in arms)


def test_only_organized_groups_are_placed_when_asked_or_live(passing_for_real, tmp_path):
    replay.write_replay(passing_for_real, tmp_path / "replay.html", show_groups=True)
    recording, page = recorded(tmp_path / "replay.html"), Page(passing_for_real)
    described, frame = page.ask("describe"), page.frame(2, "presence", district=0)
    names = frame["traces"][0]["names"]
    clicked = [page.frame(2, "events", agent=key)["agent"] for key in names]
    refusals = [
        page.refusal("intervene", change={"group": name, "split": 0.5})
        for name in ("Heather Ethnic Militia", "Heather Ethnic Militi")
    ]

    assert "Ethnic Militia" not in "".join(refusals)
    assert "Heather" not in json.dumps([recording, described, frame, clicked])
    assert "groups" not in [each["name"] for each in described["stage"]["fields"]]
    for stage, trace in (
        (recording["stage"], recording["arms"][0]),
        (described["stage"], frame["traces"][0]),
    ):
        first = {trace["names"][key] for key, *_ in trace["agents"][0]}
        assert first == set(passing_for_real.setup.groups) - {"Heather Ethnic Militia"}
        assert len(stage["trails"]) == 4


def test_real_events_are_in_a_download_only_for_oneself(page, passing_for_real, tmp_path):
    export = tmp_path / "my export.csv.gz"
    events = gzip.compress((passing_for_real.folder / "events.csv").read_bytes())
    page.give("districts", country_folder() / "districts.geojson")
    page.give("events", export.name, events)
    page.edit("use_own_data")
    expected = page.frame(3, "events")["maps"]

    forwarded, private = page.saved(tmp_path), page.saved(tmp_path, with_events=True)

    with zipfile.ZipFile(forwarded) as archive:
        assert archive.namelist() == ["scenario.toml", "districts.geojson"]
        assert b"Heather" not in archive.read("scenario.toml")
    assert list(Page().open(forwarded)["missing"].values()) == [export.name]
    with pytest.raises(MarchlandError, match="Put that beside it"):
        load_scenario(forwarded)
    export.write_bytes(events)
    for files in ([private], [forwarded, export]):
        other = Page()
        assert other.open(*files)["view"] == {"step": 3}
        assert other.frame(3, "events")["maps"] == expected
        assert other.ask("describe_space")["uses_data"]
    assert Page(forwarded).frame(3, "events")["maps"] == expected
    (again := tmp_path / "again").mkdir()
    started = Page(private)
    assert export.name not in zipfile.ZipFile(started.saved(again)).namelist()
    assert Page(started.saved(again, with_events=True)).frame(3, "events")["maps"] == expected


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
    page.edit("intervene", change=change)
    frame = page.frame(1, "D", district=1, phases=True)

    assert frame["why"]["neighbors"]["pushes"][0]["total"] == pytest.approx(0.025)
    assert_allclose(frame["phase"]["values"], [-0.06, 0.025, -0.02])


@given(st.lists(st.integers(0, 24), min_size=1, max_size=5))
def test_the_timeline_gives_the_same_step_in_any_order(steps):
    track = Page().tab.session.tracks[0]
    for step in steps:
        found = track.engine(step)
    engine = demo_scenario().engine()
    engine.step(steps[-1])
    assert_array_equal(found.state["deaths"], engine.state["deaths"])


def test_a_frame_does_not_grow_with_the_step(page):
    page.edit("set_run", key="steps", value=500)
    early, late = (
        len(json.dumps(page.frame(step, "jobs", known=step, district=3))) for step in (130, 500)
    )
    assert late < 1.1 * early


def test_the_download_reruns_sliders_and_interventions_bit_for_bit(page, tmp_path):
    for key, value in {"steps": 6, "seed": 5, "replicate": 3}.items():
        page.edit("set_run", key=key, value=value)
    for rule, name, value in [
        ("violence", "spread", 2),
        ("society", "weights.jobs.services", -0.3),
        ("society", "couplings.1.rate", 0.2),
        ("society", "memory", 0.4),
    ]:
        page.edit("set_parameter", rule=rule, name=name, value=value)
    page.edit("compare", arm="patrols")
    change = {"isolate": True, "where": {"district": ["D030", "D031"]}, "start": 2, "end": 4}
    arm = page.edit("intervene", change=change)["settings"]["arm"]
    shown = page.ask("ensemble", field="events")["effects"]

    result = run(page.saved(tmp_path), workers=1)

    rows = result.results.query(f"arm == {arm!r} and replicate == 3 and step == 6")
    state = page.tab.session.tracks[1].engine(6).state
    for outcome in ("events", "rebelliousness"):
        assert_array_equal(rows[outcome], state[outcome][:, 0])
    effects = result.effects.query(f"arm == {arm!r}")
    assert [row["difference"] for row in shown] == effects["difference"].tolist()


def test_a_download_opens_whole_in_the_page_and_from_the_command(page, tmp_path):
    page.edit("set_title", title="Ours")
    page.edit("place_concept", name="jobs", x=0.125, y=1)
    page.edit("set_start", name="trust", part=[], value={"inverse_gaussian": [0.3, 2]})
    page.edit("compare", arm="jobs")
    page.edit("set_run", key="replicate", value=2)
    file, other = page.saved(tmp_path), Page()

    other.open(file)

    for each in (other, Page(file)):
        assert each.ask("describe_map") == page.ask("describe_map")
        assert each.ask("describe")["settings"] == page.ask("describe")["settings"]
        assert each.frame(4, "trust")["maps"] == page.frame(4, "trust")["maps"]


@pytest.mark.parametrize(
    "name", ["wetland_json.mmp", "public_health_xml.mmp", "fcmpy_expert_ratings_unsure.xlsx"]
)
def test_a_map_file_opens_with_its_positions(page, shared, name):
    found = open_map(shared / "data" / "maps" / name)

    assert "Left out" in page.open(shared / "data" / "maps" / name)["notes"][0]

    for each in (page, Page(shared / "data" / "maps" / name)):
        drawn = each.ask("describe_map")
        assert [*map(tuple, drawn["links"])] == found.map.links()
        if name.endswith(".mmp"):
            given = [float(found.annotations.concepts[c["name"]]["x"]) for c in drawn["concepts"]]
            assert np.corrcoef(given, [c["x"] for c in drawn["concepts"]])[0, 1] > 0.9999


def test_a_renamed_concept_is_followed_and_a_deleted_one_is_reported(page):
    before = page.frame(5, "rebelliousness")["maps"]
    for name, to in [("jobs", "paid. work"), ("terrain", "hills")]:
        assert page.edit("rename_concept", name=name, to=to)["notes"] == []
    assert page.tab.session.scenario.arms["jobs"][0].target == "paid. work"
    assert page.frame(5, "rebelliousness")["maps"] == before

    reply = page.edit("remove_concept", name="paid. work")
    assert [arm["name"] for arm in reply["settings"]["arms"]] == ["patrols"]
    assert re.findall("“(.*?)”", reply["notes"][0]) == ["disruption", "jobs", "both"]


def test_what_another_space_cannot_take_is_named_and_comes_back(page):
    page.edit("set_start", name="trust", part=[], value={"uniform": [0.1, 0.3]})
    page.edit("intervene", change={"target": "trust", "push": 0.2, "start": "2025-06"})
    before = page.frame(8, "events")["maps"]

    notes = page.edit("generate_space", key="type", value="grid")["notes"]
    page.edit("generate_space", key="rows", value=3)

    assert {"unrest", "patrols", "violence"} <= set(re.findall("“(.*?)”", notes[0]))
    assert page.ask("describe_space")["generator"] == {"type": "grid", "rows": 3, "columns": 10}
    assert page.document["interventions"] == {"trust": {"target": "trust", "push": 0.2, "start": 6}}
    assert page.document["rules"]["society"]["initial"]["trust"] == {"uniform": [0.1, 0.3]}
    page.edit("intervene", change={"target": "jobs", "push": 0.1})
    assert page.edit("use_opening_space")["notes"] == []
    assert page.frame(8, "events")["maps"][0] == before[0]
    assert [page.document["interventions"][each]["push"] for each in ("jobs", "jobs_2")] == [
        0.5,
        0.1,
    ]


@pytest.mark.parametrize("kind", ["analog", "national_events", None])
def test_another_rule_can_make_the_violence(page, kind):
    before = page.frame(2, "events")["maps"]
    page.edit("set_violence", kind=kind)
    assert page.ask("describe_map")["violence"] == kind
    assert ("events" in page.tab.session.tracks[0].fields) == bool(kind)
    page.edit("set_violence", kind="event_process")
    assert page.frame(2, "events")["maps"] == before


def test_each_intervention_is_removed_alone(page):
    for province in ("Delta", "Highmoor", "Midvale"):
        change = {"target": "jobs", "push": 0.1, "where": {"province": [province]}, "start": 20}
        page.edit("intervene", change=change)
    assert "Remove it first" in page.refusal("set_run", key="steps", value=6)

    assert (
        page.edit("remove_intervention", name="jobs_in_Highmoor")["settings"]["arm"] == "together"
    )
    assert (
        page.edit("remove_intervention", name="jobs_in_Delta")["settings"]["arm"]
        == "jobs_in_Midvale"
    )
    assert page.edit("remove_intervention", name="jobs_in_Midvale")["settings"]["arm"] is None

    assert list(page.document["interventions"]) == ["jobs", "patrols", "both"]
    page.edit("set_run", key="steps", value=6)


def test_a_concept_can_be_stabilizing_and_start_by_another(page):
    page.edit("set_stabilizing", name="trust", value=True)
    page.edit("set_dynamics", key="settle_first", value=False)
    start = {"when": "terrain", "above": 0.5, "then": 0.9, "otherwise": 0.2}
    page.edit("set_start", name="trust", part=[], value=start)
    page.edit("set_start", name="trust", part=["then", "value"], value=0.75)

    rule = page.tab.session.setup.rules["society"]
    terrain, trust = (np.array(page.frame(0, name)["maps"][0]) for name in ("terrain", "trust"))
    assert (rule.settle, list(rule.watch)) == (True, ["trust"])
    assert_allclose(trust, np.where(terrain > 0.5, 0.75, 0.2))


def test_memory_is_disabled_where_it_does_nothing():
    society = PATH["rules"]["society"] | {"preset": "mental_modeler"}
    (rule,) = Page(PATH | {"rules": {"society": society}}).ask("describe")["settings"]["rules"]
    assert [each["name"] for each in rule["sliders"] if each["idle"]] == ["memory"]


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

    reply = page.edit("set_parameter", rule="mine", name="pace", value=2.5)
    (slider,) = reply["settings"]["rules"][0]["sliders"]
    assert (slider["value"], slider["high"], slider["about"]) == (2.5, 3, "Rise a step.")
    assert page.frame(4, "level", district=0, phases=True)["maps"] == [[10]]


@pytest.mark.parametrize(
    ("edit", "arguments", "message"),
    [
        ("_adopt", {}, "Unknown edit"),
        ("set_run", {"key": "steps", "value": 10**9}, "at most 2,000 steps"),
        ("set_run", {"key": "steps", "value": 0}, "The steps: It must be at least 1"),
        ("set_parameter", {"rule": "society", "name": "map", "value": 1}, "Unknown parameter"),
        ("set_parameter", {"rule": "violence", "name": "rate", "value": 9}, "between 0 and 3"),
        ("intervene", {"change": {"target": "jbos", "push": 1}}, "Did you mean 'jobs'"),
        ("intervene", {"change": {"target": "events", "hold": 1e12}}, "smaller amount"),
        ("intervene", {"change": {"target": "event_rate", "scale": 1e3}}, "smaller amount"),
        ("intervene", {"change": {"target": "jobs", "hold": 7}}, "The intervention “jobs 2”: "),
        ("rename_concept", {"name": "jobs", "to": "events"}, "already has “events”"),
        ("set_start", {"name": "jobs", "part": [], "value": {"same_as": "jobs"}}, "on itself"),
        ("generate_space", {"key": "districts", "value": 5}, "required"),
        ("open_lesson", {"number": 5}, "at most 4"),
    ],
)
def test_a_bad_edit_gets_a_plain_message_and_changes_nothing(page, edit, arguments, message):
    before = page.ask("describe")
    refusal = page.refusal(edit, **arguments)
    assert message in refusal
    assert not re.search(r"toml|--\w|\w\.\w+:|Input should", refusal)
    assert page.ask("describe") == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rules.society.map": "../private.csv"}, "not among those"),
        ({"rules.society.map": "../absent.csv"}, "not among those"),
        ({"rules.society.map": "events.csv"}, "not among those"),
        ({"interventions.jobs.push": {"draws": "events.csv", "column": "id"}}, "not among those"),
        ({"run.steps": {"draws": "events.csv"}}, "no table of draws"),
        ({"districts.name": "id"}, "not among those"),
        ({"districts": {"generate": {"type": "graphml", "file": "map.csv"}}}, "not among those"),
        ({"districts": {"generate": {"type": "voronoi", "districts": 10**5}}}, "2,000 districts"),
        ({"districts.crs": "+init=../private.csv"}, "as a code"),
        ({"rules.society.max_iterations": "100000"}, "1,000 iterations"),
        ({"run.outcomes": ["population"]}, "only the columns"),
    ],
)
def test_a_kept_work_names_no_other_file_and_keeps_within_limits(tmp_path, changes, message):
    (tmp_path / "private.csv").write_text("source,target,weight\na,b,1\n", encoding="utf-8")
    page = Page(write_country(tmp_path / "served"))
    text = tomli_w.dumps(with_changes(page.document, changes))
    assert message in page.answer("restore", text=text)["error"]


def test_an_upload_cannot_be_named_as_a_path(page):
    (key,) = page.upload(country_folder() / "map.csv")["files"].values()
    for name in ("../map.csv", "map.geojson"):
        assert "not the name of an uploaded" in page.refusal("open_files", files={name: key})


def test_too_large_an_ensemble_is_refused(page, monkeypatch):
    monkeypatch.setattr(limits, "ENSEMBLE_CELLS", 200 * demo_scenario().setup.size * 10)
    assert "at most 10 steps" in page.answer("ensemble", field="events")["error"]


@pytest.mark.parametrize(
    "name", ["d.geojson", "d.gpkg", "d.fgb", "d.kml", "d.gml", "d.parquet", "d.shp", "d.gdb"]
)
def test_boundaries_come_in_the_formats_that_the_commands_read(page, tmp_path, name):
    import geopandas

    shapes = geopandas.read_file(country_folder() / "districts.geojson")[:9].to_crs(3857)
    save = shapes.to_parquet if name == "d.parquet" else shapes.to_file
    save(tmp_path / name, **{"driver": "KML"} if name == "d.kml" else {})
    file = [tmp_path / name]
    if name in ("d.shp", "d.gdb"):
        parts = filter(Path.is_file, tmp_path.rglob("*"))
        file = "../d.zip", zipped({f"in/{p.relative_to(tmp_path)}": p.read_bytes() for p in parts})

    assert page.give("districts", *file)["problem"] is None
    page.edit("use_own_data")

    found, expected = page.tab.session.setup.world.centers, demo_scenario().setup.world.centers[:9]
    assert_allclose(np.sort(found, axis=0), np.sort(expected, axis=0), atol=1e-6)


def test_an_upload_must_be_what_its_name_says(page, monkeypatch):
    other_format = b"<OGRVRTDataSource></OGRVRTDataSource>"
    for suffix in ("geojson", "json", "jsonl", "kml", "gml", "mmp", "gpkg", "shp", "fgb", "tif"):
        assert "not a" in page.upload(f"d.{suffix}", other_format)["error"]
        assert "not a" in page.upload("d.zip", zipped({f"d.{suffix}": other_format}))["error"]
    assert "does not take" in page.upload("d.vrt", other_format)["error"]
    assert "holds no" in page.upload("d.zip", zipped({"d.gdb": other_format}))["error"]
    assert "damaged" in page.upload("e.csv.gz", b"\x1f\x8b cut")["error"]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE VIRTUAL TABLE other USING fts5(text)")
        assert "not a" in page.upload("d.gpkg", database.serialize())["error"]
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    assert "unpacked" in page.upload("e.csv.gz", gzip.compress(b"0" * 2000))["error"]
    assert "unpacked" in page.upload("d.zip", zipped({"e.csv": b"0" * 2000}))["error"]


def test_a_download_holds_none_of_the_servers_data(tmp_path):
    page = Page(write_country(tmp_path))
    file = page.saved(tmp_path)
    assert tomllib.loads(file.read_text("utf-8"))["history"]["files"] == ["events.csv"]
    assert "error" not in page.open(file)


def test_messages_name_the_forms_boxes_and_not_options():
    message = (
        "scenario.toml: history: e.csv has no column of dates. Name it with --column date=NAME "
        "(in a scenario, columns = { date = ... }). Give another --out. "
        "Give an earlier --origin or until."
    )
    assert in_page_words(message) == (
        "e.csv has no column of dates. Name it with “Column of dates”. "
        "Give an earlier “Last month”."
    )


@pytest.mark.parametrize("name", ["rebellion", "bands"])
def test_users_agents_play_as_markers_when_few_and_as_counts_when_many(shared, name, tmp_path):
    load_rules(shared / "examples" / f"{name}.py")
    fewer = {"rules.citizens.count": 2000, "rules.police.count": 80, "run.steps": 50}
    scenario = load_scenario(
        shared / "examples" / f"{name}.toml", fewer if name == "rebellion" else {}
    )
    kind, page, engine = (
        "police" if name == "rebellion" else "bands",
        Page(scenario),
        scenario.engine(),
    )
    engine.step(3)
    stage = page.ask("describe")["stage"]

    frame = page.frame(3, kind, district=0)

    markers = [each for each in frame["traces"][0]["agents"][3] if stage["kinds"][each[1]] == kind]
    homes = engine.agents(kind)["district"]
    assert [each[3:] for each in markers] == [stage["districts"]["points"][at] for at in homes]
    assert [sum(each["counts"]) for each in frame["crowds"][0]] == [2000] * (name == "rebellion")
    assert frame["why"]["own"][0][0] == kind
    assert page.frame(3, kind, agent=markers[1][0])["agent"]["district"] == homes[1]
    replay.write_replay(scenario, tmp_path / "replay.html")
    assert markers[0] in recorded(tmp_path / "replay.html")["arms"][0]["agents"][3]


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
    request = {
        "id": 1,
        "action": "change",
        "args": {"name": "intervene", "arguments": {"change": change}},
    }
    for each in (request, request, {"id": 1}, {"id": 2}):
        widget.vue_ask(each)

    replies = [each["args"][1] for each in sent]
    assert replies[0] == replies[1] == replies[2] and replies[3] is None
    assert list(widget.scenario.arms) == ["baseline", "jobs", "patrols", "both", "jobs_2"]


def run_notebook(name):
    """Run an example's code, and return its variables. It must store no output."""
    notebook = Path(__file__).resolve().parents[2] / "examples" / name
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    code, names = [cell for cell in cells if cell["cell_type"] == "code"], {"__name__": "__main__"}
    assert not any(cell["outputs"] for cell in code)
    for cell in code:
        # A notebook keeps each cell's source, from which agents are compiled.
        source, label = "".join(cell["source"]), f"<{name} {cell['id']}>"
        linecache.cache[label] = len(source), None, source.splitlines(keepends=True), label
        exec(compile(source, label, "exec"), names)
    return names


def test_the_example_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_notebook("notebook.ipynb")
    assert (tmp_path / "replay.html").is_file()


def test_the_lesson_on_agents_runs_to_the_answer_in_the_teachers_key():
    left = run_notebook("write_an_agent.ipynb")["left"]
    assert left["baseline"] < 100 < left["patient"]


@pytest.mark.parametrize(("lesson", "choice"), list(enumerate([1, 0, 1, 1, 2])))
def test_each_answer_key_picks_the_choice_that_its_moral_explains(lesson, choice):
    assert lessons.answer_key(lesson).choice == choice


def test_a_warnings_parts_sum_to_its_gap(page):
    page.edit("open_lesson", number=4)
    for reference in ("calm", "usual"):
        warning = page.frame(3, "events", district=29, reference=reference)["warning"]
        gap = warning["forecast"] - warning["reference"]
        assert np.sum(warning["parts"]) == pytest.approx(gap, abs=1e-4)
        assert warning["values"][29] == pytest.approx(warning["forecast"], abs=1e-4)
    page.edit("set_run", key="steps", value=30)
    assert list(page.frame(25, "events")["warning"]) == ["none"]


def test_a_long_replay_keeps_the_outcomes_and_says_that_it_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "MAX_VALUES", 4 * 120 * 3 * 11)
    replay.write_replay(demo_scenario(), tmp_path / "replay.html")

    recording = recorded(tmp_path / "replay.html")
    assert np.shape(recording["arms"][3]["values"]) == (3, 11, 120)
    assert "the first 10 of 24 steps" in recording["settings"]["note"]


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

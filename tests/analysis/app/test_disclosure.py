"""What the app, its downloads and its replays show of real actors."""

import gzip
import json
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
import tomli_w

from marchland import load_scenario
from marchland.analysis.app import replay
from marchland.scenarios.presets.fictional import country_folder, write_country
from marchland.simulation.errors import MarchlandError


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


def test_a_replay_of_real_data_holds_nothing_that_places_a_group(
    recorded, passing_for_real, tmp_path
):
    replay.write_replay(passing_for_real, tmp_path / "replay.html")

    recording = recorded(tmp_path / "replay.html")
    stage, arms = recording["stage"], recording["arms"]
    assert not re.search("Heather|Shore Guard", json.dumps(recording))
    assert not {"presence", "groups"} & {field["name"] for field in stage["fields"]}
    assert (recording["settings"]["outcomes"], stage["trails"]) == (["events"], {})
    assert [arm["name"] for arm in arms] == [None, "jobs"]  # Patrols go where presence is highest.
    assert all(np.size(arm["agents"]) == np.size(arm["crowds"]) == 0 for arm in arms)
    assert all(len(arm["values"]) == len(stage["fields"]) for arm in arms)


def test_only_organized_groups_are_placed_when_asked_or_live(
    new_page, recorded, passing_for_real, tmp_path
):
    replay.write_replay(passing_for_real, tmp_path / "replay.html", show_groups=True)
    recording, page = recorded(tmp_path / "replay.html"), new_page(passing_for_real)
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
        assert first == set(passing_for_real.setup.rules["groups"].groups) - {
            "Heather Ethnic Militia"
        }
        assert len(stage["trails"]) == 4


def test_real_events_are_in_a_download_only_for_oneself(new_page, page, passing_for_real, tmp_path):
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
    assert list(new_page().open(forwarded)["missing"].values()) == [export.name]
    with pytest.raises(MarchlandError, match="Put that beside it"):
        load_scenario(forwarded)
    export.write_bytes(events)
    for files in ([private], [forwarded, export]):
        other = new_page()
        assert other.open(*files)["view"] == {"step": 3}
        assert other.frame(3, "events")["maps"] == expected
        assert other.ask("describe_space")["uses_data"]
    assert new_page(forwarded).frame(3, "events")["maps"] == expected
    (again := tmp_path / "again").mkdir()
    started = new_page(private)
    assert export.name not in zipfile.ZipFile(started.saved(again)).namelist()
    assert new_page(started.saved(again, with_events=True)).frame(3, "events")["maps"] == expected


AIMED = {"target": "activity", "group": "Heather Ethnic Militia", "scale": 0}


def test_a_replay_names_no_community_in_its_title_or_its_arms(recorded, passing_for_real, tmp_path):
    changes = {"title": "If Heather Ethnic Militia stop", "interventions.stop_Heather": AIMED}
    replay.write_replay(passing_for_real.with_settings(changes), tmp_path / "replay.html")

    recording = recorded(tmp_path / "replay.html")
    assert "Heather" not in json.dumps(recording)
    assert "<title>If an unnamed actor stop" in (tmp_path / "replay.html").read_text("utf-8")
    assert "3 interventions" in recording["settings"]["note"]


def test_a_model_that_names_a_community_is_saved_only_for_oneself(
    new_page, zipped, passing_for_real, tmp_path
):
    scenario = passing_for_real.with_settings({"interventions.truce": AIMED})
    files = {each.name: each.read_bytes() for each in scenario.files}
    (file := tmp_path / "given.zip").write_bytes(
        zipped(files | {"scenario.toml": tomli_w.dumps(scenario.document)})
    )
    page = new_page(file)

    assert (
        "not saved for forwarding" in page.answer("download", view={}, with_events=False)["error"]
    )
    assert page.saved(tmp_path, with_events=True).name == "private_with_events.zip"
    assert new_page(scenario).saved(tmp_path).name == "private.toml"


def test_no_signal_or_reason_names_or_maps_a_community(new_page, passing_for_real):
    events = f"events:{AIMED['group']}"
    links = {
        "fear": {"source": events, "target": "rebelliousness", "push": 1},
        "revenge": {"source": events, "target": "event_rate", "elasticity": 1},
        "anger": {
            "source": "trust",
            "target": "activity",
            "group": AIMED["group"],
            "elasticity": 1,
        },
    }
    changes = {f"rules.{name}": {"type": "link", **keys} for name, keys in links.items()}
    scenario = passing_for_real.with_settings(changes)
    engine = scenario.engine()
    engine.step()
    home = int(engine.state[events].argmax())

    frame = new_page(scenario).frame(2, "events", district=home, phases=True)

    assert engine.state[events][home] > 0
    assert "outside push on jobs" in frame["phase"]["names"]
    told = json.dumps([frame["phase"], *(frame["why"][key] for key in ("own", "others"))])
    told += json.dumps([frame["why"][key] for key in ("signals", "other_signals")])
    assert not re.search("Heather|unnamed actor|on rebelliousness|event rate", told)

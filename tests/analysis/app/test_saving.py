"""Download and Open."""

import tomllib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from marchland import run
from marchland.scenarios.presets.fictional import write_country
from marchland.scenarios.readers.maps.read import open_map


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


def test_a_download_opens_whole_in_the_page_and_from_the_command(new_page, page, tmp_path):
    page.edit("set_title", title="Ours")
    page.edit("place_concept", name="jobs", x=0.125, y=1)
    page.edit("set_start", name="trust", part=[], value={"inverse_gaussian": [0.3, 2]})
    page.edit("compare", arm="jobs")
    page.edit("set_run", key="replicate", value=2)
    file, other = page.saved(tmp_path), new_page()

    other.open(file)

    for each in (other, new_page(file)):
        assert each.ask("describe_map") == page.ask("describe_map")
        assert each.ask("describe")["settings"] == page.ask("describe")["settings"]
        assert each.frame(4, "trust")["maps"] == page.frame(4, "trust")["maps"]


@pytest.mark.parametrize(
    "name", ["wetland_json.mmp", "public_health_xml.mmp", "fcmpy_expert_ratings_unsure.xlsx"]
)
def test_a_map_file_opens_with_its_positions(new_page, page, shared, name):
    found = open_map(shared / "data" / "maps" / name)

    assert "Left out" in page.open(shared / "data" / "maps" / name)["notes"][0]

    for each in (page, new_page(shared / "data" / "maps" / name)):
        drawn = each.ask("describe_map")
        assert [*map(tuple, drawn["links"])] == found.map.links()
        if name.endswith(".mmp"):
            given = [float(found.annotations.concepts[c["name"]]["x"]) for c in drawn["concepts"]]
            assert np.corrcoef(given, [c["x"] for c in drawn["concepts"]])[0, 1] > 0.9999


def test_a_download_holds_none_of_the_servers_data(new_page, tmp_path):
    page = new_page(write_country(tmp_path))
    file = page.saved(tmp_path)
    assert tomllib.loads(file.read_text("utf-8"))["history"]["files"] == ["events.csv"]
    assert "error" not in page.open(file)

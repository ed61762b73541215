"""No page, figure, embedded data or terminal line names a community or places a real group."""

import base64
import html
import re
import zlib
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

import marchland
from marchland.analysis.reports.disclosure import UNNAMED, Disclosure
from marchland.scenarios.presets.fictional import country_folder

RELEASED = Path(__file__).parents[1] / "released/format-1/inputs/scenario.toml"
SHORT = ("--set", "run.replicates=2", "--set", "run.steps=4", "--workers", 1)
RENAMED = {"Shore Guard": "Velmari Herders", "Northern League": "Ostrani Ethnic Militia"}


def everything_in(text):
    """The text with its escapes undone, and with whatever it holds in base 64."""
    parts = [html.unescape(re.sub(r"\\u(\w{4})", lambda code: chr(int(code[1], 16)), text))]
    for blob in re.findall(r"[A-Za-z0-9+/]{200,}={0,2}", text):
        with suppress(ValueError):
            raw = base64.b64decode(blob)
            with suppress(zlib.error):
                raw = zlib.decompress(raw, wbits=47)
            parts.append(raw.decode())  # An image is no text, and its bytes spell anything.
    return "\n".join(parts)


def shown_by(command, *words):
    """What a command prints, and every page that it writes."""
    result = command(*words, "--out", words[0])
    assert result.exit_code == 0, result.output
    pages = [page.read_text(encoding="utf-8") for page in Path(words[0]).glob("*.html")]
    assert pages
    return everything_in("\n".join([result.output, *pages]))


def named_in(text, names):
    return [name for name in names if re.search(rf"(?<![\w+/]){re.escape(name)}(?![\w+/])", text)]


@pytest.fixture(scope="module")
def real_looking(tmp_path_factory):
    """The invented country with no sign of being invented, and with two communities."""
    path = marchland.write_country(tmp_path_factory.mktemp("country"))
    events = pd.read_csv(path.parent / "events.csv").replace(RENAMED).assign(country="Tarsavia")
    for side in "12":
        codes = {"Government of Tarsavia": 1, "Civilians": 7, **dict.fromkeys(RENAMED.values(), 4)}
        events[f"inter{side}"] = events[f"actor{side}"].map(codes).fillna(2).astype(int)
    events.to_csv(path.parent / "events.csv", index=False)
    return path


def test_real_groups_are_placed_only_on_request_and_communities_never(real_looking):
    scenario = marchland.load_scenario(real_looking)
    default, asked = Disclosure.of(scenario), Disclosure.of(scenario, show_groups=True)
    organized = {0: "Highland Front", 1: "Eastern Brigades", 4: "Salt Road Militia"}

    assert (default.named, default.unnamed, default.placed) == (organized, 2, {})
    assert default.mappable(["events", "presence"]) == ["events"]
    assert asked.placed == organized
    assert asked.mappable(["events", "presence"]) == ["events", "presence"]


def test_a_concept_that_presence_pushes_is_withheld_with_it(real_looking):
    link = {"type": "link", "source": "presence", "target": "rebelliousness", "push": 1.0}
    disclosure = Disclosure.of(marchland.load_scenario(real_looking, {"rules.near": link}))
    assert disclosure.mappable(["events", "deaths", "rebelliousness"]) == ["events", "deaths"]


@pytest.mark.parametrize("path", [RELEASED, None])
def test_the_invented_country_shows_all_its_groups(path):
    disclosure = Disclosure.of(marchland.load_scenario(path or country_folder() / "scenario.toml"))
    assert (len(disclosure.placed), disclosure.note) == (5, "")


@pytest.mark.parametrize("asked", [[], ["--show-groups"]])
def test_a_runs_pages(command, real_looking, asked):
    outcomes = ("--set", 'run.outcomes=["events", "presence"]')
    text = shown_by(command, "run", real_looking, "--replay", *SHORT, *outcomes, *asked)

    assert named_in(text, [*RENAMED.values(), "Highland Front", UNNAMED]) == [
        "Highland Front",
        UNNAMED,
    ]
    assert ("Most often ends in" in text) == ("Presence, average" in text) == bool(asked)
    assert set(RENAMED.values()) < set(pd.read_parquet("run/groups.parquet")["group"])


def test_groups_names_no_community_even_one_that_it_tracks(command, real_looking):
    events, track = real_looking.parent / "events.csv", ("--track", "Velmari Herders")
    text = shown_by(command, "groups", events, "--bootstraps", 0, "--json", *track)

    assert named_in(text, [*RENAMED.values(), "Highland Front"]) == ["Highland Front"]
    unnamed = pd.read_csv("groups/locations.csv").query("not nameable")
    assert set(unnamed["group"]) == set(RENAMED.values())


@pytest.mark.parametrize(("country", "since"), [("nigeria", "2016"), ("somalia", "2012")])
def test_ucdp_communities_stay_out_of_every_page(command, shared, country, since):
    events, districts = (
        shared / "data" / country / n for n in ("events.csv.gz", "districts.geojson")
    )
    listed = pd.read_csv(shared / "data/world/ucdp_actors.csv", dtype=str)
    reading = (events, "--districts", districts, "--since", since)
    assert command("new", *reading).exit_code == 0
    text = shown_by(command, "run", "scenario.toml", "--replay", "--show-groups", *SHORT)
    text += shown_by(command, "groups", *reading, "--bootstraps", 0, "--json")

    actors = set(pd.read_csv("groups/locations.csv")["group"])
    communities = actors & set(listed["NameData"][listed["Org"].isin(["2", "3"])])
    # Many a district bears its people's name.
    places = " | ".join(marchland.read_districts(districts).world.names)
    assert len(communities) > 10
    assert set(named_in(text, communities)) <= set(named_in(places, communities))


@pytest.mark.parametrize("name", ["2016_uppercase_africa", "2018_data_id_no_subevent"])
def test_acled_communities_stay_out_of_every_page(command, shared, name):
    path = shared / f"data/exports/acled_{name}.csv"
    rows = pd.read_csv(path, dtype=str, encoding_errors="replace").rename(columns=str.lower)
    communities = {*rows["actor1"][rows["inter1"] == "4"], *rows["actor2"][rows["inter2"] == "4"]}
    text = shown_by(command, "groups", path, "--bootstraps", 0, "--json")

    assert communities & set(pd.read_csv("groups/locations.csv")["group"])
    assert not named_in(text, communities)


def test_acled_communities_stay_out_of_a_runs_pages(command, shared):
    path = shared / "data/exports/acled_hdx_hxl_uganda.csv"
    rows = pd.read_csv(path, dtype=str)
    communities = {*rows["actor1"][rows["inter1"] == "4"], *rows["actor2"][rows["inter2"] == "4"]}
    districts = shared / "data/uganda/districts.geojson"
    assert command("new", path, "--districts", districts).exit_code == 0
    text = shown_by(command, "run", "scenario.toml", "--replay", "--show-groups", *SHORT)

    assert communities & set(pd.read_parquet("run/groups.parquet")["group"])
    assert not named_in(text, communities)

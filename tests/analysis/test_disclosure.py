"""No page, figure, embedded data or terminal line names a community or places a real group."""

import base64
import html
import re
import zlib
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
import tomli_w

import marchland
from marchland.analysis.reports.disclosure import UNNAMED, Disclosure
from marchland.scenarios.document import read_document, with_changes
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
    organized = ["Highland Front", "Eastern Brigades", "Salt Road Militia"]

    groups = scenario.setup.rules["groups"].groups
    assert (list(filter(asked.shows, groups)), default.unnamed) == (organized, 2)
    assert (default.places("groups"), asked.places("groups")) == (False, True)
    assert default.mappable(["events", "presence"]) == ["events"]
    assert asked.mappable(["events", "presence"]) == ["events", "presence"]


def test_a_concept_that_presence_pushes_is_withheld_with_it(real_looking):
    link = {"type": "link", "source": "presence", "target": "rebelliousness", "push": 1.0}
    disclosure = Disclosure.of(marchland.load_scenario(real_looking, {"rules.near": link}))
    assert disclosure.mappable(["events", "deaths", "rebelliousness"]) == ["events", "deaths"]


@pytest.mark.parametrize("path", [RELEASED, None])
def test_the_invented_country_shows_all_its_groups(path):
    disclosure = Disclosure.of(marchland.load_scenario(path or country_folder() / "scenario.toml"))
    assert (disclosure.secret, disclosure.places("groups"), disclosure.note) == (set(), True, "")


@pytest.mark.parametrize("asked", [[], ["--show-groups"]])
def test_a_runs_pages(command, real_looking, asked):
    outcomes = ("--set", 'run.outcomes=["events", "presence"]')
    text = shown_by(command, "run", real_looking, "--replay", *SHORT, *outcomes, *asked)

    assert named_in(text, [*RENAMED.values(), "Highland Front", UNNAMED]) == [
        "Highland Front",
        UNNAMED,
    ]
    assert ("Ends in" in text) == ("Presence, average" in text) == bool(asked)
    assert set(RENAMED.values()) < set(pd.read_parquet("run/groups.parquet")["group"])


HERDERS = "Velmari Herders"
ON_A_COMMUNITY = {
    "run.outcomes": [
        "events",
        f"events:{HERDERS}",
        f"deaths:Highland Front vs {HERDERS}",
        "events:non-state",
    ],
    "rules.fear": {
        "type": "link",
        "source": f"events:{HERDERS}",
        "target": "rebelliousness",
        "push": 1,
    },
    "rules.anger": {
        "type": "link",
        "source": "trust",
        "target": "activity",
        "group": HERDERS,
        "elasticity": -1,
    },
    "interventions": {
        "calm": {"group": HERDERS, "target": "activity", "hold": 0},
        "truce": {
            "group": "Highland Front",
            "opponent": HERDERS,
            "target": "activity",
            "scale": 0.5,
        },
        "leave": {"group": HERDERS, "move_to": "D007"},
        "divide": {"group": HERDERS, "split": 0.5},
        "join": {"group": "Highland Front", "merge": HERDERS},
        "react": {
            "target": "event_rate",
            "scale": 0.5,
            "when": {"field": f"events:{HERDERS}", "above": 0},
        },
        "break": {"group": "Highland Front", "split": 0.5},
    },
    "sweep": {"interventions.calm.group": [HERDERS, "Highland Front"]},
    "run.steps": 3,
    "run.replicates": 3,
}


def test_what_singles_out_a_community_is_neither_named_nor_mapped(real_looking):
    scenario = marchland.load_scenario(real_looking, ON_A_COMMUNITY)
    disclosure = Disclosure.of(scenario, show_groups=True)

    assert [arm for arm, each in scenario.arms.items() if disclosure.maps(each)] == [
        "baseline",
        "break",
    ]
    assert disclosure.mappable([*scenario.outcomes, "groups", "rebelliousness"]) == [
        "events",
        "events:non-state",
    ]
    names = (f"{HERDERS} (splinter)", "New group 1", "Highland Front (splinter)", "Civilians")
    assert [disclosure.shows(name) for name in names] == [False, False, True, True]


@pytest.mark.parametrize("job", [["run", "--replay", "--show-groups"], ["sweep"]])
def test_no_page_names_a_community_that_the_scenario_names(command, real_looking, job):
    path = real_looking.with_name("community.toml")
    path.write_text(tomli_w.dumps(with_changes(read_document(real_looking), ON_A_COMMUNITY)))
    assert not named_in(shown_by(command, job[0], path, *job[1:]), RENAMED.values())


@pytest.mark.parametrize("search", [{}, {"design": "search", "minimize": "events", "samples": 4}])
def test_a_sweep_of_an_arm_that_bears_a_communitys_name_has_a_page(real_looking, tmp_path, search):
    events = pd.read_csv(real_looking.with_name("events.csv")).replace(HERDERS, "Velmari")
    events.to_csv(tmp_path / "events.csv", index=False)
    halved = {"target": "event_rate", "scale": 0.5}
    settings = {
        "history.files": [str(tmp_path / "events.csv")],
        "run": {"steps": 2, "replicates": 2, "outcomes": ["events"]},
        "interventions": {"Velmari": halved, "other": halved},
        "sweep": search | {"interventions.Velmari.scale": {"range": [0, 1]} if search else [0, 1]},
    }
    page = marchland.sweep(real_looking, settings=settings, workers=1).report().html()
    assert not named_in(everything_in(page), ["Velmari"])


def test_no_plan_maps_an_arm_that_singles_out_a_community(real_looking, tmp_path):
    marchland.run(real_looking, settings=ON_A_COMMUNITY, out=tmp_path)
    with pytest.raises(marchland.MarchlandError, match="would map a community"):
        marchland.plan(tmp_path, 2, arm="truce")


def test_a_users_own_agents_with_real_names_follow_the_same_rule(real_looking):
    class Side(marchland.Agent):
        pass

    table = real_looking.with_name("sides.csv")
    table.write_text(f"district,name\nD007,{HERDERS}\nD008,Highland Front\n")
    marchland.register("Side", Side)
    disclosure = Disclosure.of(
        marchland.load_scenario(real_looking, {"rules.sides": {"type": "Side", "file": table.name}})
    )
    assert (disclosure.places("sides"), disclosure.mappable(["sides"])) == (False, [])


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

"""Who may be named. Every actor here is invented."""

import pytest

from marchland.scenarios.data.history import HistorySettings, event_log
from marchland.scenarios.data.options import (
    DistrictOptions,
    EventOptions,
    HistoryOptions,
    PlacementOptions,
)
from marchland.scenarios.geography.districts import DistrictSettings
from marchland.scenarios.geography.placement import PlacementSettings
from marchland.scenarios.presets.fictional import country_folder
from marchland.scenarios.readers.events import EventSettings, read_events
from marchland.simulation.errors import MarchlandError

GOVERNMENT, ARMY = "Government of Examplia", "Military Forces of Examplia"


def named(path, **keys):
    return event_log(read_events(path, **keys)).nameable


def clash(one, other, **more):
    return {"type_of_violence": 2, "side_a": one, "side_b": other, **more}


def test_ucdp_names_parties_to_state_based_conflict_whatever_is_selected(ucdp):
    path = ucdp(
        {"side_b": "Later Name", "side_b_new_id": 9, "date_start": "2020-02-01"},
        {"side_b": "XXX999"},
        clash("First Name", "Hillfolk", side_a_new_id=9),
        clash(f"{GOVERNMENT}, Riverfolk", "Civilians", type_of_violence=3),
    )

    assert named(path) == {GOVERNMENT, "First Name"}
    assert named(path, types="non-state violence") == {"First Name"}


def test_the_actor_list_adds_organized_groups_by_number_or_else_by_name(ucdp, write):
    path = ucdp(clash("Cartel", "Hillfolk"), clash("Renamed", "Twin", side_a_new_id=7))
    listed = "ActorId,NameData,Org\n5,Cartel,1\n6,Hillfolk,3\n7,Band,1\n8,Twin,1\n9,Twin,3\n"

    assert named(path) == set()
    assert named(path, actor_list=write(listed)) == {"Cartel", "Renamed"}
    with pytest.raises(MarchlandError, match="not a list of actors"):
        named(path, actor_list=path)


@pytest.mark.parametrize(
    ("actor", "code", "shown"),
    [
        ("Front", "2", True),
        ("Front", "3.0", True),
        ("Front", "Political militia", True),
        ("Front", "External/Other forces", True),
        ("Hillfolk", "4", False),
        ("Hillfolk", "Identity militia", False),
        ("Hillfolk", "", False),
        ("Hillfolk Ethnic Militia (Examplia)", "3", False),
        ("Civilians (Hillfolk)", "", False),
        ("Unidentified Armed Group (Hillfolk)", "3", False),
    ],
)
def test_acled_names_rebels_political_militias_and_external_forces(acled, actor, code, shown):
    assert named(acled({"actor1": actor, "inter1": code})) == {ARMY, *[actor] * shown}


def test_an_interaction_code_serves_only_where_both_sides_are_organized(acled):
    codes = {"A": "12", "B": "14", "C": "State forces-Rebel group", "D": "30", "E": "47"}
    rows = [{"actor1": name, "inter1": "", "interaction": code} for name, code in codes.items()]

    assert named(acled(*rows)) == {ARMY, "A", "C", "D"}


def test_a_plain_table_names_only_governments_unless_its_country_is_invented(write):
    row = {"date": "2020-01-01", "type": "Battles", "actor1": GOVERNMENT, "actor2": "Hillfolk"}
    invented = event_log(read_events(country_folder() / "events.csv"))

    assert named(write([row])) == {GOVERNMENT}
    assert set(invented.actors) - invented.nameable == {"Civilians"}


@pytest.mark.parametrize(
    ("keywords", "sections"),
    [
        (EventOptions, [EventSettings]),
        (PlacementOptions, [PlacementSettings]),
        (DistrictOptions, [DistrictSettings]),
        (HistoryOptions, [HistorySettings, DistrictSettings]),
    ],
)
def test_the_keywords_are_the_keys_of_a_scenario(keywords, sections):
    keys = {key for section in sections for key in section.model_fields}

    # A function takes its files as arguments. Only forecast cuts the map, and it names that key.
    named = {"file", "files", "ids", "generate", "whole_map"}
    assert set(keywords.__annotations__) == keys - named

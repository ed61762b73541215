"""Edits to the one document."""

import re
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

from marchland import Field, Rule, Scenario, parameter, register
from marchland.analysis.app.wording import in_page_words
from marchland.scenarios import registry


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


def test_memory_is_disabled_where_it_does_nothing(new_page, in_a_row):
    society = in_a_row["rules"]["society"] | {"preset": "mental_modeler"}
    (rule,) = new_page(in_a_row | {"rules": {"society": society}}).ask("describe")["settings"][
        "rules"
    ]
    assert [each["name"] for each in rule["sliders"] if each["idle"]] == ["memory"]


def test_a_users_rule_gets_sliders(new_page, monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Drift(Rule):
        pace: float = parameter(1.0, 0, 3, "Rise a step.")
        writes = (Field("level"),)

        def update(self, step, signals):
            return {"level": step.state["level"] + self.pace}

    monkeypatch.setattr(registry, "_TYPES", dict(registry._TYPES))
    register("drift", Drift)
    page = new_page(Scenario({"districts": {"ids": ["a"]}, "rules": {"mine": {"type": "drift"}}}))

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


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        (
            {"memory": 1, "gain": 1, "steepness": 3},
            r"Under Settings, set memory to 0\.\d",
        ),
        ({"initial": {"b": {"uniform": [0, 1]}}}, "Under Build, give a start that varies"),
    ],
)
def test_a_map_that_washes_out_gets_advice_in_the_pages_words(new_page, keys, advice):
    starts = {name: {"uniform": [0.5, 1]} for name in "ab"}
    rule = {"type": "cognitive_map", "links": [["a", "b", 0.5]], "memory": 0.5, "initial": starts}
    document = {
        "districts": {"generate": {"type": "grid", "rows": 4, "columns": 4}},
        "rules": {"society": rule | keys},
    }
    (caution,) = new_page(Scenario(document)).ask("cautions")
    assert re.search(advice, caution)

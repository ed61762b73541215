import copy
import gc
import weakref

import mesa
import numpy as np
import pytest

from marchland import (
    ArmedGroup,
    ConflictModel,
    Field,
    Intervention,
    MarchlandError,
    Rule,
    World,
    check_rule,
    district_rule,
)

WORLD = World.from_edges([("AF0101", "007"), ("007", "7")])
EVENTS = {"events": [4, 0, 0]}


@district_rule(fear=0.0, reads=["events"])
def fear(district, neighbors, memory=0.5):
    nearby = sum(other.events for other in neighbors) / max(len(neighbors), 1)
    return memory * district.fear + (1 - memory) * (district.events + nearby)


class March(Rule):
    """Three groups that start together. One stays, one walks east and one goes dormant."""

    groups = ("stays", "walks", "fades")
    writes = (Field("group_district", hidden=True, per_district=False),)

    def start(self, step):
        return {"group_district": np.ones((3, 1), dtype=int)}

    def update(self, step, signals):
        return {"group_district": np.array([[1], [2], [-1]])}


def test_agent_sets_and_a_data_collector_see_the_fields():
    model = ConflictModel(WORLD, [fear], inputs=EVENTS)
    model.datacollector = mesa.DataCollector(
        {"total": lambda model: model.districts.agg("fear", sum)}, {"fear": "fear"}
    )
    model.step()
    assert model.districts.select(lambda each: each.fear > 0).get("id") == ["AF0101", "007"]
    assert model.datacollector.get_model_vars_dataframe()["total"].tolist() == [3]
    assert model.datacollector.get_agent_vars_dataframe()["fear"].tolist() == [2, 1, 0]
    assert (model.steps, len(model.groups)) == (1, 0)


def test_assigning_to_an_agent_changes_the_running_model():
    model = ConflictModel(WORLD, [fear(memory=1.0)], inputs=EVENTS)
    model.district("7").fear = 8
    model.step()
    assert model.districts.get("fear") == [0, 0, 8]


def test_groups_share_a_cell_and_change_it():
    model = ConflictModel(WORLD, [March()])
    assert [len(district.groups) for district in model.districts] == [0, 3, 0]
    model.step()
    assert model.agents_by_type[ArmedGroup].get("district") == ["007", "7", None]
    assert [len(district.groups) for district in model.districts] == [0, 1, 1]


def test_the_network_follows_cut_and_added_borders():
    change = Intervention(cut=[("007", "7")], add=[("AF0101", "7")])
    model = ConflictModel(WORLD, [fear], inputs=EVENTS, interventions=[change])
    model.step()
    east = model.district("7")
    assert [cell.coordinate for cell in east.cell.connections.values()] == ["AF0101"]
    assert east.neighbors == [model.district("AF0101")]


def test_a_long_network_can_be_copied_and_is_freed():
    chain = World.from_edges(zip(range(1500), range(1, 1501), strict=True))
    model = ConflictModel(chain, [fear], inputs={"events": np.ones(1501)})
    model.step()
    twin = copy.deepcopy(model)
    twin.step()
    assert (model.district("5").fear, twin.district("5").fear, twin.steps) == (1, 1.5, 2)
    watcher = weakref.ref(model)
    del model
    gc.collect()
    assert watcher() is None


def test_a_function_rule_draws_repeatably_and_anew_each_call():
    @district_rule(first=0.0, second=0.0)
    def luck(district, neighbors):
        return {"first": district.random(), "second": district.random()}

    check_rule(luck)
    model = ConflictModel(WORLD, [luck])
    model.step()
    assert len({*model.districts.get("first"), *model.districts.get("second")}) == 6


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda district, neighbors: district.faer, "Did you mean 'fear'"),
        (lambda district, neighbors: None, "Return the new value"),
        (lambda district, neighbors: setattr(district, "fear", 1), "cannot assign"),
    ],
)
def test_a_students_slips_get_plain_messages(function, message):
    with pytest.raises(MarchlandError, match=message):
        check_rule(district_rule(fear=0.0)(function))

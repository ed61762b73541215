import copy
import gc
import pickle
import sys
import weakref
from types import SimpleNamespace

import mesa
import numpy as np
import pytest

from marchland import (
    Agent,
    ConflictModel,
    Field,
    Intervention,
    Kind,
    MarchlandError,
    Population,
    Rule,
    World,
    check_rule,
    district_rule,
    parameter,
)

WORLD = World.from_edges([("AF0101", "007"), ("007", "7")])
EVENTS = {"events": [4, 0, 0]}
needs_batch_run = pytest.mark.skipif(not hasattr(mesa, "batch_run"), reason="Mesa 4 has none")


def clock(model):
    """The steps taken. Mesa 3.3 has only ``steps``, Mesa 4 only ``time``, and 3.5 both."""
    (steps,) = {getattr(model, name) for name in ("steps", "time") if hasattr(model, name)}
    return steps


@district_rule(fear=0.0, reads=["events"])
def fear(district, neighbors, memory=0.5):
    nearby = sum(other.events for other in neighbors) / max(len(neighbors), 1)
    return memory * district.fear + (1 - memory) * (district.events + nearby)


class March(Rule):
    """Three groups that start together. One stays, one walks east and one goes dormant."""

    writes = (Kind("groups", names=("stays", "walks", "fades")),)

    def start(self, step):
        return {"groups": Population.placed(self.writes[0], step.shape, [1, 1, 1])}

    def update(self, step, signals):
        return {"groups": step.agents("groups").changed(district=[1, 2, -1])}


def test_agent_sets_and_a_data_collector_see_the_fields():
    model = ConflictModel(WORLD, [fear], inputs=EVENTS)
    model.datacollector = mesa.DataCollector(
        {"total": lambda model: model.districts.agg("fear", sum)}, {"fear": "fear"}
    )
    model.step()
    assert model.districts.select(lambda each: each.fear > 0).get("id") == ["AF0101", "007"]
    assert model.datacollector.get_model_vars_dataframe()["total"].tolist() == [0, 3]
    assert model.datacollector.get_agent_vars_dataframe()["fear"].tolist() == [0, 0, 0, 2, 1, 0]
    assert (clock(model), len(model.groups)) == (1, 0)


class Fearful(ConflictModel):
    def __init__(self, memory=0.5, seed=0):
        super().__init__(WORLD, fear(memory=memory), inputs=EVENTS, seed=seed)
        self.memory = memory
        self.datacollector = mesa.DataCollector(
            {"west": lambda model: model.district("AF0101").fear}, {"fear": "fear"}
        )


@needs_batch_run
def test_batch_run_labels_each_row_with_its_own_step():
    options = {"max_steps": 2, "data_collection_period": 1, "display_progress": False}
    rows = mesa.batch_run(Fearful, {"memory": [0.5]}, **options)
    west = [(row["Step"], row["west"], row["fear"]) for row in rows if row["AgentID"] == 1]
    assert west == [(0, 0, 0), (1, 2, 2), (2, 3, 3)]


def test_a_subclass_with_its_own_step_collects_for_itself_and_can_be_copied():
    class Own(Fearful):
        def step(self):
            super().step()
            self.datacollector.collect(self)

    model = copy.deepcopy(Own(memory=0.75))
    model.step()
    assert (model.memory, model.datacollector.model_vars["west"]) == (0.75, [1])


def test_no_seed_is_a_new_seed_as_in_mesa():
    assert len({Fearful(seed=None).engine.seed for _ in range(3)}) > 1
    assert ConflictModel(WORLD, [March()], rng=5).engine.seed == 5


def test_options_beside_an_engine_are_refused_and_not_ignored():
    with pytest.raises(MarchlandError, match="an engine alone"):
        ConflictModel(Fearful().engine, seed=5)


def test_a_function_rule_starts_by_district_within_its_bounds():
    share = Field("share", initial=[0.1, 0.2, 0.3], bounds=(0, 1))
    rule = district_rule(share, reads="events")(lambda district, neighbors: district.share)
    model = ConflictModel(WORLD, [rule], inputs=EVENTS)
    assert model.districts.get("share") == [0.1, 0.2, 0.3]
    with pytest.raises(MarchlandError, match="between 0 and 1"):
        model.district("7").share = 7


def test_assigning_to_an_agent_changes_the_running_model():
    model = ConflictModel(WORLD, [fear(memory=1.0)], inputs=EVENTS)
    model.district("7").fear = 8
    model.step()
    assert model.districts.get("fear") == [0, 0, 8]


def test_groups_share_a_cell_and_change_it():
    model = ConflictModel(WORLD, [March()])
    assert [len(district.groups) for district in model.districts] == [0, 3, 0]
    model.step()
    assert [each.district and each.district.id for each in model.groups] == ["007", "7", None]
    assert [len(district.groups) for district in model.districts] == [0, 1, 1]


def test_the_network_follows_cut_and_added_borders():
    change = Intervention(cut=[("007", "7")], add=[("AF0101", "7")])
    model = ConflictModel(WORLD, [fear], inputs=EVENTS, interventions=[change])
    model.step()
    east = model.district("7")
    assert list(east.cell.connections.values()) == [model.grid["AF0101"]]
    assert east.neighbors == [model.district("AF0101")]


def test_a_long_network_can_be_copied_and_is_freed():
    chain = World.from_edges(zip(range(1500), range(1, 1501), strict=True))
    model = ConflictModel(chain, [fear], inputs={"events": np.ones(1501)})
    model.step()
    twin = copy.deepcopy(model)
    twin.step()
    assert (model.district("5").fear, twin.district("5").fear, clock(twin)) == (1, 1.5, 2)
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
        (lambda district, neighbors: np.nan, "the value nan in a"),
        (lambda district, neighbors: "high", "finite number"),
        (lambda district: 1, r"takes \(district, neighbors\)"),
    ],
)
def test_a_students_slips_get_plain_messages(function, message):
    with pytest.raises(MarchlandError, match=message):
        check_rule(district_rule(fear=0.0)(function))


@pytest.mark.parametrize("name", ["Fear", "faer", "fears"])
def test_a_misspelled_field_is_not_silently_set(name):
    with pytest.raises(AttributeError, match="Did you mean 'fear'"):
        ConflictModel(WORLD, [fear], inputs=EVENTS).districts.set(name, 0)


class Visitor(mesa.discrete_space.CellAgent):
    pass


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_keeps_the_clock_the_random_state_and_the_users_own_agents(copied, monkeypatch):
    monkeypatch.setitem(sys.modules, __name__, SimpleNamespace(Visitor=Visitor, March=March))
    monkeypatch.setitem(sys.modules, __name__.partition(".")[0], sys.modules[__name__])
    model = ConflictModel(WORLD, [March()])
    visitor = Visitor(model)
    visitor.cell, visitor.home = model.district("7").cell, model.district("007")
    model.district("7").visited = True
    model.step()
    model.step()
    model.random.random()
    model.rng.random()

    twin = copied(model)
    twin.step()

    (guest,) = twin.agents_by_type[Visitor]
    assert guest is not visitor
    assert (guest.model, guest.home) == (twin, twin.district("007"))
    assert guest in twin.district("7").cell.agents
    assert twin.district("7").visited
    assert (guest.unique_id, mesa.Agent(twin).unique_id) == (4, 5)
    assert (clock(twin), twin.engine.number) == (3, 3)
    assert (clock(model), model.engine.number) == (2, 2)
    assert (twin.random.random(), twin.rng.random()) == (model.random.random(), model.rng.random())


class Trader(Agent):
    goods: float = 1.0
    gain: float = parameter(1.0, 0, 5)

    def step(self):
        self.goods += self.gain * self.district.traders
        if self.goods > 50:
            self.spawn(goods=0)
            self.remove()


def traders(**keys):
    table = {"district": ["007", "007", "7"]}
    return ConflictModel(WORLD, {"traders": Trader.rule(table=table, **keys)})


def test_mesas_idioms_change_the_running_model():
    model = traders()
    first, second, third = everyone = model.agents_by_type[Trader]
    assert isinstance(first, mesa.discrete_space.CellAgent)
    assert (type(first), first.model, first.district) == (Trader, model, model.district("007"))

    everyone.select(lambda each: each.district.id == "007").set("goods", 10)
    first.move_to(model.district("7"))
    second.cell = model.grid["AF0101"]
    third.remove()
    newcomer, twin = Trader(model, "7", goods=60), second.spawn(goods=20)
    assert model.districts.get("traders") == [2, 0, 2]
    assert model.district("7").agents(Trader) == [first, newcomer]

    model.step()

    assert model.districts.get("traders_goods") == [34, 0, 12]
    assert [each.goods for each in (first, second, twin)] == [12, 12, 22]
    assert {third, newcomer}.isdisjoint([*model.agents, *model.grid.agents])
    assert model.agents_of("traders").get("goods") == [12, 12, 22, 0]
    assert len(set(model.agents.get("unique_id"))) == len(model.agents) == 7


def test_a_step_called_by_hand_acts_too():
    model = traders()
    model.engine.set_parameter("traders", "gain", 2)
    model.agents_by_type[Trader].do("step")
    assert model.engine.agents("traders")["goods"].tolist() == [5, 5, 3]


def test_what_cannot_work_raises():
    model, marching = traders(), ConflictModel(WORLD, [March()])
    trader, gone, _ = model.agents_by_type[Trader]
    gone.remove()
    for attempt in (
        model.district("7").remove,
        lambda: setattr(model.district("7"), "traders", 5),
        lambda: setattr(trader, "gain", 2),
        lambda: setattr(trader, "good", 2),
        lambda: trader.move_to(marching.district("7")),
        lambda: gone.move_to("7"),
        lambda: Trader(marching),
    ):
        with pytest.raises((MarchlandError, AttributeError)):
            attempt()


def test_a_copy_has_agents_of_its_own():
    model = traders()
    *_, model.favorite = model.agents_by_type[Trader]
    model.favorite.goods = 7
    twin = copy.deepcopy(model)
    twin.favorite.move_to("007")
    twin.step()
    assert twin.agents_of("traders").get("goods") == [4, 4, 10]
    assert (model.favorite.goods, model.favorite.district.id) == (7, "7")


@needs_batch_run
def test_batch_run_collects_users_agents():
    class Market(ConflictModel):
        def __init__(self, gain, seed=0):
            super().__init__(WORLD, {"traders": Trader.rule(1, gain=gain)}, seed=seed)
            goods = {"goods": lambda agent: getattr(agent, "goods", None)}
            self.datacollector = mesa.DataCollector(agent_reporters=goods)

    options = {"max_steps": 2, "data_collection_period": 1, "display_progress": False}
    rows = mesa.batch_run(Market, {"gain": [1, 3]}, **options)
    assert [row["goods"] for row in rows if row["AgentID"] > 3] == [1, 2, 3, 1, 4, 7]


def test_mesas_own_space_component_draws_every_agent():
    pytest.importorskip("altair")
    solara = pytest.importorskip("solara")
    from mesa.visualization import make_space_component
    from mesa.visualization.components import AgentPortrayalStyle

    axes = []
    draw = make_space_component(lambda _: AgentPortrayalStyle(), post_process=axes.append)
    solara.render(draw(traders()), handle_error=False)
    assert 6 in [len(each.get_offsets()) for each in axes[0].collections]


def test_changes_behind_the_engines_back_reach_it_or_are_refused():
    class Idler(Agent):
        pass

    model = ConflictModel(World.from_edges(["ab", "bc"]), {"idlers": Idler.rule(count=3)})
    agent, grid = next(iter(model.agents_of("idlers"))), model.grid
    for change in (grid["a"].add_agent, agent.cell.remove_agent):
        with pytest.raises(MarchlandError, match="move_to"):
            change(agent)
    for change in (grid.add_connection, grid.remove_connection):
        with pytest.raises(MarchlandError, match="intervention"):
            change(grid["a"], grid["b"])
    for change in (grid.add_cell, grid.remove_cell):
        with pytest.raises(MarchlandError, match="fixed"):
            change(grid["a"])
    model.deregister_agent(agent)
    model.step()
    assert model.engine.state["idlers"].sum() == len(model.agents_by_type[Idler]) == 2

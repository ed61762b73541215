"""Agents against known answers."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from marchland import (
    Agent,
    Engine,
    Intervention,
    Kind,
    MarchlandError,
    Place,
    Population,
    Rule,
    World,
    check_rule,
    district_rule,
    parameter,
)
from marchland.simulation.agents import compiler, population
from marchland.simulation.recording import record_run

WORLD = World.from_edges(["ab", "bc", "cd", "ac", "ce"])
pytestmark = pytest.mark.filterwarnings(f"error::{compiler.__name__}.CompilationWarning")


class Family(Agent):
    """Splits in two or dies out."""

    wealth: float = 1.0
    turns: int = 0
    proud: bool = True
    splitting: float = parameter(0.55, 0, 1)

    def step(self):
        self.turns += 1
        if self.random.random() < self.splitting:
            self.spawn(turns=0)
        else:
            self.remove()


class Walker(Agent):
    def step(self):
        self.move_to(self.random.choice(self.district.neighbors))


class Hunter(Walker):
    kills: int = 0

    def step(self):
        prey = self.district.agents("prey")
        if len(prey) > 0:
            self.random.choice(prey).remove()
            self.kills += 1
        super().step()


def test_a_branching_process_has_its_known_mean_and_chance_of_extinction():
    engine = Engine(WORLD, {"families": Family.rule(1)}, replicates=20_000)
    engine.step(8)
    sizes, extinct = engine.state["families"].sum(axis=0), 0.0
    for _ in range(8):
        extinct = 0.45 + 0.55 * extinct**2
    assert sizes.mean() == pytest.approx(1.1**8, abs=4 * stats.sem(sizes))
    assert (sizes == 0).mean() == pytest.approx(extinct, abs=0.013)


def test_a_random_walk_rests_in_proportion_to_degree():
    engine = Engine(WORLD, [Walker.rule(50_000, by="home")], inputs={"home": [1, 0, 0, 0, 0]})
    assert engine.state["walker"].ravel().tolist() == [50_000, 0, 0, 0, 0]
    engine.step(60)
    expected = 5000 * np.array([2, 2, 4, 1, 1])
    assert stats.chisquare(engine.state["walker"].ravel(), expected).pvalue > 0.01


def test_heads_are_conserved_under_hunting_and_moving():
    rules = {"hunters": Hunter.rule(40, shuffle=True), "prey": Walker.rule(200)}
    engine = Engine(WORLD, rules, replicates=7)
    for step in range(1, 12):
        engine.step()
        assert_array_equal((engine.state["prey"] + engine.state["hunters_kills"]).sum(axis=0), 200)
        assert_array_equal(engine.state["hunters"].sum(axis=0), 40)
        assert step > 1 or np.all(engine.state["prey"].sum(axis=0) == 160)
    assert engine.state["prey"].sum(axis=0).max() < 10


def test_the_newborn_wait_a_step_and_storage_grows():
    engine = Engine(WORLD, {"f": Family.rule(500, splitting=1)}, replicates=2)
    engine.step(3)
    agents = engine.agents("f")
    assert np.bincount(agents["turns"]).tolist() == [4000, 2000, 1000, 1000]
    assert len(set(agents["unique_id"][agents["lane"] == 0])) == 4000


@pytest.mark.parametrize("compiled", [True, False])
def test_growth_past_the_limit_is_refused(monkeypatch, compiled):
    for module in (population, compiler):
        monkeypatch.setattr(module, "MAX_AGENTS", 1000)
    engine = Engine(WORLD, {"f": Family.rule(500, splitting=1, compiled=compiled)})
    engine.step()
    with pytest.raises(MarchlandError, match="more than 1,000 f"):
        engine.step()


@pytest.mark.parametrize("target", ["f.wealth", "f.turns", "f.proud", "f.splitting"])
@pytest.mark.parametrize("action", [{"push": 0}, {"scale": 1}])
def test_an_intervention_of_strength_zero_is_the_baseline(target, action):
    baseline = Engine(WORLD, {"f": Family.rule(50)}, replicates=3)
    arm = baseline.fork([Intervention(target=target, where=Place(districts="c"), **action)])
    baseline.step(5)
    arm.step(5)
    for name, values in baseline.agents("f").columns.items():
        assert_array_equal(arm.agents("f")[name], values)


def test_arms_stay_paired_though_their_births_differ():
    baseline = Engine(WORLD, {"f": Family.rule(200, shuffle=True)})
    arm = baseline.fork([Intervention(target="f.splitting", hold=0.3, where=Place(districts="c"))])
    baseline.step(6)
    arm.step(6)
    assert set(arm.agents("f")["unique_id"]) < set(baseline.agents("f")["unique_id"])
    assert_array_equal(*(np.delete(each.state["f"], 2) for each in (arm, baseline)))


def test_attributes_are_outcomes_and_targets():
    engine = Engine(WORLD, {"f": Family.rule(1000, even=True, splitting=1)})
    tax = Intervention(target="f.wealth", scale=0.5, where=Place(districts="a"))
    shame = Intervention(target="f.proud", scale=0.25)
    recording = record_run(engine, 2, ["f", "f_wealth", "f_proud"], interventions=[tax, shame])
    assert recording.values["f_wealth"][:, :2, 0].tolist() == [[200, 200], [200, 400], [200, 800]]
    assert recording.values["f_proud"][1].sum() == pytest.approx(500, abs=60)
    assert recording.over("f") == 3000  # Summed over districts and averaged over steps.
    with pytest.raises(MarchlandError, match=r"Change f\.wealth"):
        engine.fork([Intervention(target="f_wealth", scale=0.5)])


def test_a_shuffled_order_is_fair_and_creation_order_is_kept_otherwise():
    def first_wins(shuffle):
        hunters = Hunter.rule(table={"district": "aaa"}, shuffle=shuffle)
        rules = {"hunters": hunters, "prey": Walker.rule(table={"district": "a"})}
        engine = Engine(WORLD, rules, replicates=3000)
        engine.step()
        return engine.agents("hunters")["kills"].reshape(-1, 3).mean(axis=0)

    assert_array_equal(first_wins(False), [1, 0, 0])
    assert_allclose(first_wins(True), 1 / 3, atol=0.03)


def test_parameters_and_amounts_by_replicate_equal_separate_runs():
    @district_rule(x=0.0, reads="f")
    def tally(district, neighbors, weight=1.0):
        return district.x + weight * district.f

    def run(splitting, weight, push, replicates):
        family = Family.rule(30).with_parameter("splitting", splitting)
        change = Intervention(target="f.splitting", push=0 if np.ndim(push) else push, start=2)
        change = change.with_amounts(push) if np.ndim(push) else change
        rules = {"f": family, "t": tally.with_parameter("weight", weight)}
        engine = Engine(WORLD, rules, replicates=replicates, interventions=[change])
        engine.step(4)
        return engine.state["x"]

    points = np.array([[0.4, 2, 0.1], [0.7, 3, -0.2]])
    assert_array_equal(run(*points.T, [5, 5]), np.hstack([run(*each, [5]) for each in points]))


@dataclass(frozen=True, kw_only=True)
class Factions(Rule):
    """Named agents with a memory, on whole columns: the large split, and the small go dormant."""

    growth: float = parameter(2.0, 0, 5)

    writes = (Kind("factions", {"size": 0.0}, names=["North", "South", "Heirs"]),)
    local_parameters = ("growth",)

    def start(self, step):
        first = Population.placed(self.writes[0], step.shape, [0, 3], size=[4.0, 1.0])
        return {"factions": first.changed(memory=np.zeros((len(first), 2)))}

    def update(self, step, signals):
        agents = step.agents("factions")
        size = agents["size"] * np.nan_to_num(agents.at(step.parameters[f"{step.rule}.growth"]))
        agents = agents.changed(
            size=size,
            memory=np.column_stack([agents["size"], agents["memory"][:, 0]]),
            district=np.where(size < 1, -1, agents["district"]),
        )
        return {"factions": agents.spawned(size == 8, step.random, "split", size=3.0, roster=2)}


def test_a_rule_on_columns_may_own_named_agents_that_others_meet():
    class Envoy(Agent):
        met: float = 0.0

        def step(self):
            for faction in self.district.agents("factions"):
                self.met += faction.size
                faction.size += 1

    rules = {"factions": Factions(), "visitors": Envoy.rule(table={"district": ["a"]})}
    siege = Intervention(target="factions.growth", hold=0.5, where=Place(districts="d"))
    engine = Engine(WORLD, rules, replicates=2, interventions=[siege])
    engine.step()
    agents = engine.agents("factions")
    assert agents.names == ["North", "South", "Heirs"] * 2
    assert (agents["size"][:3].tolist(), agents["district"][1]) == ([9, 0.5, 4], -1)
    assert engine.state["factions"][:, 0].tolist() == [2, 0, 0, 0, 0]
    assert engine.state["visitors_met"][0].tolist() == [11, 11]
    check_rule(Factions())


def test_agents_explain_themselves():
    class Proud(Family):
        def why(self):
            return f"{self.name} has had {self.turns} turns."

    rule = Proud.rule(table={"district": ["b"], "name": ["Ash"]}, splitting=1, compiled=False)
    told = Engine(WORLD, {"clans": rule}).why("b")["clans"]
    assert told[:2] == ["clans: 2 here (1 born).", "Ash has had 1 turns."]


def test_the_checker_covers_agents():
    class Unruly(Agent):
        mood: float = 0.0

        def step(self):
            self.mood = self.district.events + np.random.default_rng().random()

    check_rule(Hunter, others={"prey": Walker}, world=WORLD)
    with pytest.raises(IndexError):  # The default world has an island.
        check_rule(Walker)
    with pytest.raises(MarchlandError, match=r"unruly\.mood.*self\.random"):
        check_rule(Unruly.rule(5, compiled=False))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"__init__": lambda self: None}, "set them in start"),
        ({"__annotations__": {"label": str}, "label": "x"}, "a float, an int or a bool"),
        ({"__annotations__": {"district": int}}, "already has a 'district'"),
        ({"__annotations__": {"n": int}, "n": 0.5}, "holds a whole number"),
        ({"step": lambda self: setattr(self, "welth", 1)}, "Did you mean 'wealth'"),
        ({"step": lambda self: setattr(self, "splitting", 1)}, "parameter of the whole kind"),
        ({"step": lambda self: self.model.agents}, "self.district"),
        ({"step": lambda self: self.district.familes}, "Did you mean 'families'"),
        ({"step": lambda self: self.move_to(3)}, "takes a district"),
        ({"step": lambda self: self.district.agents(Hunter)}, "No rule has agents"),
    ],
)
def test_a_students_slips_get_plain_messages(body, message):
    with pytest.raises((MarchlandError, AttributeError), match=message):
        Engine(WORLD, {"families": type("Own", (Family,), body).rule(1)}).step()

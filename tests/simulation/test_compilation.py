"""Compiled code gives what Python gives: the same numbers, and the same errors."""

import math
import os
import subprocess
import sys
import warnings
from math import exp

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from marchland import (
    Agent,
    Calendar,
    Engine,
    Intervention,
    MarchlandError,
    Place,
    World,
    district_rule,
    load_rules,
    parameter,
)
from marchland.scenarios import registry
from marchland.simulation.agents.compiler import CompilationWarning, Elementwise

WORLD = World.from_edges(
    ["ab", "bc", "cd", "ac"],
    ids="abcde",
    weights=[1, 2, 3, 4],
    provinces="NNSSS",
    centers=[[row, 10 + row] for row in range(5)],
).with_layer("roads", ["ad", "ae", "db"], [5, 6, 7], directed=True)
INPUTS = {"rain": [0.1, 2.5, 0.0, 7.0, 3.0], "Food aid": [1, 2, 3, 4, 5]}
LEVELS = [0.5, 1.5, 2.5]
pytestmark = pytest.mark.filterwarnings(
    f"error::{CompilationWarning.__module__}.CompilationWarning"
)


def squash(value, scale=2.0):
    return 1 / (1 + exp(-value / scale))


class Animal(Agent):
    energy: float = 3.0
    age: int = 0

    def step(self):
        self.age += 1


class Sheep(Animal):
    fed: bool = False
    appetite: float = parameter(0.5, 0, 5)
    LIMIT = 4

    @property
    def hungry(self):
        return self.energy < self.LIMIT

    def gain(self, amount=1.0):
        self.energy, self.fed = self.energy + amount, amount > 0.3

    def start(self):
        self.energy = self.random.uniform(1, 5) + self.random.gauss(sigma=0.1)

    def step(self):
        super().step()
        here = self.district
        flock = [each for each in here.agents(Sheep) if each is not self and each.age >= 1]
        self.gain(amount=self.appetite * squash(here.rain - len(flock)) * here["Food aid"])
        self.energy -= (
            exp(-here.rain / (1 + here.sheep)) / 9 + sum(exp(-o.energy) for o in flock) / 99
        )
        if not self.hungry and self.random.randint(0, 2) == 0:
            lamb = self.spawn(age=0, energy=self.energy / 3)
            lamb.fed = here.province == "N"
            self.energy /= 2
        options = sorted(
            here.neighbors[1:] + here.neighbors_by("roads"), key=lambda other: -other.rain
        )
        if options and all(other.wolves < 3 for other in options):
            self.move_to(self.random.choice(options[:2]))


class Wolf(Animal):
    def step(self):
        here = self.district
        for sheep in here.agents(Sheep):
            if self.random.random() < 0.2:
                self.energy += sheep.energy**0.5 * sheep.appetite
                sheep.remove()
        stray = [each for each in here.agents(Sheep) if not each.fed]
        if len(stray) > 1:
            stray.pop().age += 1
        weakest = min(here.agents("sheep"), key=lambda each: each.energy, default=None)
        if weakest is not None:
            weakest.gain(-0.1)
        elif here.neighbors_by("roads"):
            self.move_to(here.neighbors_by("roads")[-1])
        self.energy += sum(w * other.sheep for other, w in zip(here.neighbors, here.weights)) / 99  # noqa: B905


@pytest.mark.parametrize("shuffle", [False, True])
def test_agents_are_the_same_compiled_plain_and_in_any_block(shuffle):
    def run(compiled, replicates):
        keys = {"compiled": compiled, "shuffle": shuffle}
        rules = {"sheep": Sheep.rule(30, **keys), "wolves": Wolf.rule(4, by="rain", **keys)}
        feast = Intervention(target="sheep.appetite", scale=3, where=Place(top=2, by="sheep"))
        engine = Engine(WORLD, rules, inputs=INPUTS, replicates=replicates, interventions=[feast])
        engine.step(6)
        return engine

    fast, plain, alone = run(True, 3), run(False, 3), run(True, [2])
    assert fast.agents("sheep")["birth_step"].max() == 6
    for kind in ("sheep", "wolves"):
        agents = fast.agents(kind)
        for name, values in agents.columns.items():
            assert_array_equal(values, plain.agents(kind)[name])
            if name != "lane":
                assert_array_equal(values[agents["lane"] == 2], alone.agents(kind)[name])


def test_a_district_function_is_the_same_compiled_and_plain():
    @district_rule(x=1.0, y=0.0, reads=["rain", "Food aid"])
    def mixed(district, neighbors, power=2, damping=0.25, source="Food aid"):
        wettest = max((other.rain for other in neighbors), default=0.0)
        further = sum(b.x for a in neighbors for b in a.neighbors if b != district)
        y = LEVELS[district.step % 3] * district.random() + sum(district.weights_by("roads"))
        if district.date >= "2025-03" and district.id not in ("a", "e"):
            y += district.center[1] + district.month + district[source]
        if any(other.random() > 0.5 for other in neighbors):
            y += math.log1p(wettest) ** 3 + 2**power
        return {"x": damping * (district.x + further) // 0.125 / 8, "y": y}

    states = []
    for rule in (mixed, mixed(compiled=False)):
        calendar = Calendar("month", "2024-12")
        engine = Engine(WORLD, [rule], inputs=INPUTS, calendar=calendar, replicates=3)
        engine.step(4)
        states.append([engine.state["x"], engine.state["y"]])
    assert_array_equal(*states)


class Careless(Agent):
    count_of: int = 0
    level: float = 0.0
    flag: bool = False
    slip: int = parameter(0, 0, 10)

    def step(self):
        here = self.district
        if self.slip == 1:
            self.level = 1 / len(here.neighbors)
        elif self.slip == 2:
            self.move_to(here.neighbors[0])
        elif self.slip == 3:
            self.move_to(self.random.choice(here.neighbors))
        elif self.slip == 4:
            self.flag = math.sqrt(self.level - 1) > 0
        elif self.slip == 5:
            self.count_of = 2.5
        elif self.slip == 6:
            self.level = LEVELS[self.slip]
        elif self.slip == 7:
            self.flag = 2
        elif self.slip == 8:
            raise KeyError(f"mine {self.slip}")
        elif self.slip == 9:
            self.level = max(other.rain for other in here.neighbors)
        elif self.slip == 10:
            self.move_to(last_of(here.neighbors))


def last_of(items):
    for item in items:
        last = item
    return last


ERRORS = [ZeroDivisionError, IndexError, IndexError, ValueError, MarchlandError, IndexError]
ERRORS += [MarchlandError, KeyError, ValueError, UnboundLocalError]


@pytest.mark.parametrize(("slip", "error"), list(enumerate(ERRORS, 1)))
def test_errors_are_pythons_own_at_the_users_line(slip, error):
    engine = Engine(WORLD, [Careless.rule(table={"district": ["e"]})], inputs=INPUTS)
    engine.step()
    engine.set_parameter("careless", "slip", slip)
    with pytest.raises(error) as raised:
        engine.step()
    line = Careless.step.__code__.co_firstlineno + 1 + 2 * slip
    assert line in [each.lineno + 1 for each in raised.traceback if each.name == "step"]
    assert error is not MarchlandError or f"line {line}:" in str(raised.value)
    assert engine.number == 1


@pytest.mark.parametrize("by_numba", [False, True])
def test_what_cannot_be_compiled_runs_as_python_and_one_message_names_the_line(by_numba):
    def with_a_set(district, neighbors):
        ids = {other.id for other in neighbors}
        return len(ids)

    def with_text(district, neighbors):
        length = len(district.id.upper())
        return length * len(neighbors)

    function = with_text if by_numba else with_a_set
    engine = Engine(WORLD, [district_rule(x=0.0)(function)])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        engine.step(3)
    assert [each.lineno for each in caught] == [function.__code__.co_firstlineno + 1]
    assert engine.state["x"].ravel().tolist() == [2, 2, 3, 1, 0]


def test_a_changed_global_is_noticed(monkeypatch):
    rule = district_rule(x=0.0)(lambda district, neighbors: LEVELS[0])
    engine = Engine(WORLD, [rule])
    for level in (0.5, 4.0):
        monkeypatch.setitem(globals(), "LEVELS", [level])
        engine.step()
        assert_array_equal(engine.state["x"], level)


def test_a_coupling_may_be_written_for_numbers():
    def catch_up(own, nearby):
        return math.sqrt(nearby - own) if nearby > own else 1 / own

    coupling = Elementwise(catch_up)
    assert coupling(np.array([[1.0, 8.0]]), np.array([[5.0]])).tolist() == [[2, 0.125]]
    with pytest.raises(ZeroDivisionError):
        coupling(np.zeros((2, 2)), np.zeros((2, 2)))


def test_a_coupling_means_the_same_as_on_plain_numbers():
    def gap(own, nearby):
        nearby -= own
        return nearby if nearby > 0 else 0.0

    own, nearby = np.array([[1.0, 0.0]]), np.array([[5.0, 2.0]])
    assert Elementwise(gap)(own, nearby).tolist() == [[4, 2]]
    assert Elementwise(lambda a, b: np.where(a > 0, b / a, 0))(own, nearby).tolist() == [[5, 0]]
    with pytest.raises(ZeroDivisionError):
        Elementwise(lambda own, nearby: nearby / own)(own, nearby)


SCRIPT = """
import marchland
from marchland.simulation.agents import compiler

@marchland.district_rule(x=0.0)
def rise(district, neighbors):
    return district.x + {size}

engine = marchland.Engine(marchland.World.from_edges(["ab"]), [rise])
engine.step()
(loop,) = compiler._kernels.values()
print(engine.state["x"][0, 0], len(loop.stats.cache_hits))
"""


def test_code_compiles_once_and_again_when_edited(tmp_path):
    def run(size):
        (tmp_path / "model.py").write_text(SCRIPT.format(size=size), encoding="utf-8")
        command = [sys.executable, str(tmp_path / "model.py")]
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.run(command, capture_output=True, text=True, env=env).stdout.split()

    assert [run(1), run(1), run(2)] == [["1.0", "0"], ["1.0", "1"], ["2.0", "0"]]


def test_whole_numbers_and_rounding_are_pythons():
    @district_rule(x=0.0, reads=["rain"])
    def sums(district, neighbors):
        step, n, kept = district.step, int(district.rain) - 4, [1, 2]
        if step == 1:
            kept[0] <<= 3
            kept[1] -= n
            return (
                n % 3 + 10 * (n // 3) + (n >> 1) + kept[0] * kept[1] + round(district.rain / 7, 2)
            )
        if step == 2:
            return (n * 6364136223846793005 + 1) % 1009
        if step == 3:
            n += 2**62
            n += 2**62
            return n % 1009
        if step == 4:
            return int(district.rain * 1e19) % 1009
        if step == 5:
            return (n << 62) % 1009
        return round(2.675 + district.rain, 2)

    engines = [Engine(WORLD, [sums(compiled=way)], inputs=INPUTS) for way in (True, False)]
    for _ in range(6):
        for engine in engines:
            engine.step()
        assert_array_equal(*(engine.state["x"] for engine in engines))


def test_an_attribute_that_outgrows_64_bits_is_an_error_at_the_users_line():
    class Growing(Agent):
        size: int = 1

        def step(self):
            self.size *= 100_000

    with pytest.raises(MarchlandError, match=r"test_compilation.py, line \d+: 'size' holds 64"):
        Engine(WORLD, [Growing.rule(count=1)]).step(4)


def test_an_edited_helper_beside_a_rules_file_is_loaded_anew(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "OWN_RULES", {})
    for folder, gain in (("one", 1), ("one", 2), ("other", 3)):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "gains.py").write_text(f"def gain(): return {gain}")
        (tmp_path / folder / "mine.py").write_text(
            "import marchland\nfrom gains import gain\n"
            "@marchland.district_rule(x=0.0)\ndef gaining(district, neighbors): return gain()"
        )
        load_rules(tmp_path / folder / "mine.py")
        engine = Engine(WORLD, [registry.OWN_RULES["gaining"]])
        engine.step()
        assert engine.state["x"].max() == gain


def test_a_list_is_finished_before_it_is_reduced():
    class Raider(Agent):
        tries: int = 0
        order: float = 0.0

        def attack(self):
            self.tries += 1
            return self.random.random() < 0.9

        def step(self):
            any([self.attack() for _ in range(3)])  # noqa: C419
            random, three = self.random, range(3)
            self.order = max([random.random() for _ in three], key=lambda x: x * random.random())
            self.order += sorted((random.random() for _ in three), key=lambda _: random.random())[0]

    fast, plain = (Engine(WORLD, {"r": Raider.rule(20, compiled=way)}) for way in (True, False))
    fast.step()
    plain.step()
    assert_array_equal(fast.agents("r")["tries"], 3)
    assert_array_equal(fast.agents("r")["order"], plain.agents("r")["order"])

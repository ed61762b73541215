"""The engine as a Mesa model. Agents are views on the engine's arrays, and change them."""

import secrets
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pkgutil import resolve_name
from typing import Any, TypedDict, Unpack

import mesa
import numpy as np
from mesa.discrete_space import FixedAgent
from numpy.typing import ArrayLike

from marchland.simulation.agents.agent import Agent
from marchland.simulation.agents.population import BORN, DISTRICT, ID, ROSTER, Draft, Kind
from marchland.simulation.agents.views import (
    NUMBER_FACTS,
    OTHER_FACTS,
    DistrictView,
    Turn,
    record_class,
)
from marchland.simulation.calendar import Calendar
from marchland.simulation.engine import Engine
from marchland.simulation.errors import MarchlandError, suggestion
from marchland.simulation.interventions import Intervention
from marchland.simulation.kernels.streams import child_id
from marchland.simulation.mesa_space import DistrictCell, DistrictNetwork
from marchland.simulation.rule import Rule
from marchland.simulation.world import World

CLOCKS = ("steps", "time")  # Which of these a model has depends on the version of Mesa.
#: What a copy takes over of the attributes that every model has. Not every Mesa has them all.
CARRIED = {"steps", "running", "datacollector", "rng", "_next_id", "_time", "_event_list"}
CARRIED |= {"step", "_default_schedule", "_event_generators"}
MISSPELLED = 0.7  # How like a field's name another must be to count as a slip.


class ModelOptions(TypedDict, total=False):
    """The arguments of an :class:`Engine` that a model passes on."""

    inputs: Mapping[str, ArrayLike]
    calendar: Calendar
    interventions: Iterable[Intervention]
    seed: int | None
    rng: int | None


class District(FixedAgent, DistrictView):
    """A district. Its fields are attributes, or items: ``district["Food aid"]``.

    Assigning to a field changes the running model. It has all that a district has in a rule.

    Parameters
    ----------
    model, number
        The model, which makes its districts, and the position in its world.
    """

    def __init__(self, model: "ConflictModel", number: int) -> None:
        super().__init__(model)
        self._bind(number, 0, model.engine.world)
        self.__dict__["number"] = number
        self.cell = model.grid[number]

    @property
    def _turn(self) -> Turn:  # type: ignore[override]
        return self.model._turn

    def __getitem__(self, name: str) -> float:
        engine = self.model.engine
        if name in NUMBER_FACTS and name not in engine.fields:
            return super().__getitem__(name)
        value, field = engine.state[name].item(self.number, 0), engine.fields.get(name)
        return int(value) if isinstance(field, Kind) and field.is_whole(name) else value

    def __setitem__(self, name: str, value: float) -> None:
        self.model.engine.set(name, value, self.id)

    def __getattr__(self, name: str) -> Any:
        fields = self.model._engine.fields if "model" in vars(self) else {}
        if name not in fields:
            if name in (*NUMBER_FACTS, *OTHER_FACTS):
                return super().__getattr__(name)
            raise AttributeError(f"A district has no {name!r}. {suggestion(name, fields)}")
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        fields = self.model._engine.fields if "id" in vars(self) else {}
        if name in fields:
            self[name] = value
            return
        folded = [each.casefold() for each in fields]
        new = name not in vars(self) and not hasattr(type(self), name)
        if new and get_close_matches(name.casefold(), folded, cutoff=MISSPELLED):
            raise AttributeError(f"A district has no field {name!r}. {suggestion(name, fields)}")
        if fields and name in ("id", "name", "province", "number", *OTHER_FACTS):
            raise AttributeError(f"A district's {name} belongs to the world, and cannot be set.")
        object.__setattr__(self, name, value)

    def remove(self) -> None:
        raise MarchlandError("A district cannot be removed. Isolate it by an intervention.")

    def __reduce__(self) -> tuple:
        return _view, (self.model, "_districts", self.number), _own_attributes(self)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes)

    @property
    def groups(self) -> list[Any]:
        """The agents of the kind ``groups`` that are here now."""
        return self._turn.members("groups", self)


class ConflictModel(mesa.Model):
    """One replicate of a model, as Mesa agents on a network.

    Parameters
    ----------
    world
        The districts, or an engine of one replicate to go on from.
    rules, options
        As for :class:`Engine`: ``inputs``, ``calendar``, ``seed`` and ``interventions``. As in
        Mesa, ``rng`` also names the seed, and None draws a new one, kept as ``engine.seed``.
    replicate
        Which replicate this is. It equals the same one in any batch run.

    Attributes
    ----------
    districts, groups
        Mesa ``AgentSet`` objects. Users' agents are in ``agents_by_type``, under their classes.
    datacollector
        Set it to a Mesa ``DataCollector``, and it collects step 0 and the end of each step. A
        subclass with a ``step`` of its own collects for itself, as any Mesa model does.
    """

    def __init__(
        self,
        world: World | Engine,
        rules: Iterable[Rule] | Mapping[str, Rule] = (),
        *,
        replicate: int = 0,
        **options: Unpack[ModelOptions],
    ) -> None:
        if isinstance(world, World):
            given: dict[str, Any] = dict(options)
            seed = given.pop("seed", given.pop("rng", 0))
            seed = secrets.randbits(32) if seed is None else seed
            world = Engine(world, rules, replicates=[replicate], seed=seed, **given)
        elif not isinstance(world, Engine) or rules or replicate or options:
            raise MarchlandError(
                "Give a World with rules, or an engine alone, such as "
                "scenario.engine(arm, [replicate])."
            )
        if len(world.replicates) != 1:
            raise MarchlandError("A ConflictModel holds one replicate. Use run() for a batch.")
        super().__init__(rng=np.random.default_rng([abs(world.seed), int(world.replicates[0])]))
        self._engine = world
        self._mobile: dict[int, Any] = {}
        self._turn = _BetweenSteps(self)
        self.datacollector: Any = None
        self._next_id = 1
        self.grid = DistrictNetwork(self, world.world)
        self._districts = [District(self, number) for number in range(len(world.world))]
        self.districts = mesa.agent.AgentSet(self._districts, self.random)
        self._follow_engine()
        self._views = {*vars(self), "_views"} - CARRIED

    def register_agent(self, agent: Any) -> None:
        super().register_agent(agent)
        # Mesa 3.3 numbers agents in a class-wide table that would keep every model alive.
        getattr(mesa.Agent, "_ids", {}).pop(self, None)
        if not isinstance(agent, Agent):
            agent.unique_id = self._next_id
            self._next_id += 1

    def deregister_agent(self, agent: Any) -> None:
        if isinstance(agent, Agent) and agent.unique_id in self._mobile:
            agent.remove()
        else:
            super().deregister_agent(agent)

    @property
    def engine(self) -> Engine:
        """The engine, with every change that was made through an agent."""
        turn, engine = self._turn, self._engine
        if any(engine.agents(kind) is not agents for kind, agents in turn.committed.items()):
            if turn.changed:
                raise MarchlandError("The engine moved on without the model. Use model.step().")
            self._follow_engine()
        elif turn.changed:
            turn.commit()
        return engine

    @property
    def groups(self) -> Any:
        """The agents of the kind ``groups``, which the armed groups are, as an ``AgentSet``."""
        known = "groups" in self._engine.kinds
        return self.agents_of("groups") if known else mesa.agent.AgentSet([], self.random)

    def agents_of(self, kind: str) -> Any:
        """The agents of one kind, by its rule's name, as an ``AgentSet``."""
        ids = self.engine.agents(kind)[ID].tolist()
        return mesa.agent.AgentSet([self._mobile[number] for number in ids], self.random)

    def admit(self, agent: Agent, place: Any) -> None:
        """Take in an agent that was made by calling its class."""
        kinds = [each for each in self.engine.kinds.values() if each.agent_class is type(agent)]
        if len(kinds) != 1:
            raise MarchlandError(
                f"The model needs exactly one rule of the class {type(agent).__name__} to add it "
                "to. With several, use an agent's spawn."
            )
        turn, kind = self._turn, kinds[0]
        number = turn.number_of(self.random.choice(self._districts) if place is None else place)
        values = {**kind.attributes, "lane": 0, DISTRICT: number, ROSTER: -1, **turn.birth(0)}
        turn.enter(agent, kind.label, turn.draft(kind.label).add(values))

    @property
    def date(self) -> str:
        """The current step's date, or its number."""
        return self.engine.calendar.label(self.engine.number)

    def district(self, district: str) -> District:
        """A district by id, or by a name that only it has."""
        return self._districts[self.grid.world.number(district)]

    def step(self) -> None:
        """Neighbor influence, then the local update, in which agents take their turns."""
        collector = self.datacollector if type(self).step is ConflictModel.step else None
        if collector and self.engine.number == 0 and not any(collector.model_vars.values()):
            self._collect_start()
        self.engine.step()
        self._follow_engine()
        if collector:
            collector.collect(self)

    def _collect_start(self) -> None:
        """Mesa counts a step before it is taken, and ``batch_run`` takes row 0 for step 0."""
        counted = {name: getattr(self, name) for name in CLOCKS if hasattr(self, name)}
        for name in counted:
            setattr(self, name, 0)
        self.datacollector.collect(self)
        for name, value in counted.items():
            setattr(self, name, value)

    def _follow_engine(self) -> None:
        self.grid.follow(self._engine.world)
        turn = self._turn = _BetweenSteps(self)
        gone = set(self._mobile)
        for kind in self._engine.kinds:
            agents = turn.committed[kind] = turn.draft(kind).population
            for row in range(len(agents)):
                gone.discard(turn.agent(kind, row).unique_id)
        for number in gone:
            self._dismiss(self._mobile[number])

    def _dismiss(self, agent: Any) -> None:
        self.grid.put(agent, -1)
        mesa.Agent.remove(self._mobile.pop(agent.unique_id))

    def __reduce__(self) -> tuple:
        # Cells point at one another too deeply to be copied, so the views are built anew.
        kept = {name: value for name, value in vars(self).items() if name not in self._views}
        own = [each for each in self.agents if not isinstance(each, District | Agent)]
        placed = [(each, getattr(each, "cell", None), each.unique_id) for each in own]
        views = self._districts  # Listed for the attributes that users gave them.
        state = kept, placed, self.random.getstate(), views
        return _rebuilt, (type(self), self.engine.fork()), state

    def __setstate__(self, state: tuple) -> None:
        kept, placed, random, _ = state
        for agent, cell, number in placed:
            self.register_agent(agent)
            agent.unique_id = number
            if isinstance(cell, DistrictCell):
                cell.add_agent(agent)
        self.__dict__.update(kept)
        self.random.setstate(random)


class _BetweenSteps(Turn):
    """The turn that lasts from one step of a model to the next, in which the user acts."""

    def __init__(self, model: ConflictModel) -> None:
        self.model, self.random = model, model.random
        self.world, self.changed = model._engine.world, False
        self.drafts, self._values = {}, {}
        self.committed: dict[str, Any] = {}

    @property
    def step(self) -> Any:  # type: ignore[override]
        """The coming step, with its date and parameters."""
        engine = self.model._engine
        if vars(self).get("_basis") != (basis := (engine.number, engine.wiring, engine._entries)):
            self._basis, self._step = basis, engine.next_step("")
        return self._step

    def draft(self, kind: str) -> Draft:
        if kind not in self.drafts:
            agents = self.model._engine.agents(kind)
            self.drafts[kind] = Draft(agents, agents.columns)
        return self.drafts[kind]

    def commit(self) -> None:
        """Hand the engine a copy of each draft."""
        self.changed = False
        for kind, draft in self.drafts.items():
            agents = draft.finished()
            self.committed[kind] = agents.select(np.arange(len(agents)))
            self.model._engine.set_agents(self.committed[kind])

    def district(self, number: int, lane: int) -> District:
        return self.model._districts[number]

    def agent(self, kind: str, row: int) -> Any:
        draft = self.draft(kind)
        agent = self.model._mobile.get(draft.columns[ID].item(row))
        if agent is None:
            of = draft.kind
            named = resolve_name(of.mesa_class) if of.mesa_class else of.agent_class
            agent = object.__new__(named or record_class(of, Agent))
        return self.enter(agent, kind, row)

    def enter(self, agent: Any, kind: str, row: int) -> Any:
        """Make an object the view of a row, and one of the model's agents."""
        draft, model = self.draft(kind), self.model
        number = draft.columns[ID].item(row)
        agent.__dict__.update(_turn=self, _draft=draft, _row=row, model=model, pos=None)
        if number not in model._mobile:
            model._mobile[number] = agent
            agent.__dict__.update(unique_id=number, current_action=None)  # As Mesa's __init__.
            model.register_agent(agent)
            agent.__dict__["unique_id"] = number  # Mesa 3.5 has put its own number there.
        model.grid.put(agent, draft.columns[DISTRICT].item(row))
        return agent

    def members(self, kind: str, district: Any) -> list[Any]:
        agents = (each for each in district.cell.agents if isinstance(each, Agent))
        return sorted((a for a in agents if a._draft.kind.label == kind), key=lambda a: a._row)

    def number_of(self, place: Any) -> int:
        """The number of a district that is given as itself, its cell, its id or its name."""
        if isinstance(place, str):
            return self.world.number(place)
        cell = place.cell if isinstance(place, District) else place
        if not isinstance(cell, DistrictCell) or cell.network is not self.model.grid:
            raise MarchlandError(f"An agent goes to a district of its model, not to {place!r}.")
        return cell.coordinate

    def _check(self, agent: Any) -> None:
        if self.model._mobile.get(agent.unique_id) is not agent:
            raise MarchlandError(f"{agent!r} has been removed.")
        self.changed = True

    def move(self, agent: Any, district: Any) -> None:
        self._check(agent)
        agent._draft.columns[DISTRICT][agent._row] = number = self.number_of(district)
        self.model.grid.put(agent, number)

    def spawn(self, parent: Any) -> Any:
        self._check(parent)
        return super().spawn(parent)

    def birth(self, parent: int) -> dict[str, int]:
        self.changed = True
        number = child_id(self.random.getrandbits(62), parent, 0)
        return {ID: number, BORN: self.model._engine.number}

    def remove(self, agent: Any) -> None:
        if self.model._mobile.get(agent.unique_id) is agent:
            self.changed = True
            super().remove(agent)
            self.model._dismiss(agent)

    def reduced(self, agent: Any) -> tuple:
        if agent.unique_id not in self.model._mobile:
            return type(None), ()  # A removed agent is not part of a copy.
        return _view, (self.model, "_mobile", agent.unique_id)


def _view(model: ConflictModel, views: str, key: Any) -> Any:
    return getattr(model, views)[key]


def _own_attributes(agent: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(agent).items() if name != "_mesa_cell"}


def _rebuilt(kind: type[ConflictModel], engine: Engine) -> ConflictModel:
    model = kind.__new__(kind)
    ConflictModel.__init__(model, engine)
    # Mesa wraps each model's step. Until the copy's state is set, its events must find the class's.
    del model.step
    return model

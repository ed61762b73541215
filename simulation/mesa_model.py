"""The engine as a Mesa model. Agents are views on the engine's arrays, and hold no state."""

import inspect
import secrets
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

import mesa
import networkx as nx
import numpy as np
from mesa.discrete_space import Cell, CellAgent, FixedAgent, Network

from marchland.simulation.engine import Engine
from marchland.simulation.errors import MarchlandError, suggestion
from marchland.simulation.rule import Rule
from marchland.simulation.world import World

CLOCKS = ("steps", "time")  # Which of these a model has depends on the version of Mesa.
#: What a copy takes over of the attributes that every model has. Some are only Mesa 3.5's.
CARRIED = {"steps", "running", "datacollector", "rng", "_next_id", "_time", "_event_list"}
CARRIED |= {"_default_schedule", "_event_generators"}
MISSPELLED = 0.7  # How like a field's name another must be to count as a slip.


class District(FixedAgent):
    """A district. Its fields are attributes, or items: ``district["Food aid"]``.

    Assigning to a field changes the running model.
    """

    def __init__(self, model: "ConflictModel", number: int) -> None:
        super().__init__(model)
        world = model.engine.world
        province = world.provinces and world.provinces[number]
        own = {"number": number, "id": world.ids[number], "name": world.names[number]}
        self.__dict__.update(own, province=province)
        self.cell = model.grid[self.id]

    def __getitem__(self, name: str) -> float:
        return float(self.model.engine.state[name][self.number, 0])

    def __setitem__(self, name: str, value: float) -> None:
        self.model.engine.set(name, value, self.id)

    def __getattr__(self, name: str) -> Any:
        fields = self.model.engine.fields if "model" in vars(self) else {}
        if name not in fields:
            raise AttributeError(f"A district has no {name!r}. {suggestion(name, fields)}")
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        fields = self.model.engine.fields if "id" in vars(self) else {}
        if name in fields:
            self[name] = value
            return
        folded = [each.casefold() for each in fields]
        new = name not in vars(self) and not hasattr(type(self), name)
        if new and get_close_matches(name.casefold(), folded, cutoff=MISSPELLED):
            raise AttributeError(f"A district has no field {name!r}. {suggestion(name, fields)}")
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple:
        return _view, (self.model, "_districts", self.number), _own_attributes(self)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes)

    @property
    def neighbors(self) -> list["District"]:
        """The districts across its borders."""
        world = self.model.engine.world
        return [self.model.district(world.ids[other]) for other in world.layer().of(self.number)]

    @property
    def groups(self) -> list["ArmedGroup"]:
        """The armed groups that are here now."""
        return [agent for agent in self.cell.agents if isinstance(agent, ArmedGroup)]

    def __repr__(self) -> str:
        return f"District({self.id!r})"


class ArmedGroup(CellAgent):
    """An armed group, in the cell of the district where it is projected. Dormant, it has none."""

    def __init__(self, model: "ConflictModel", number: int) -> None:
        super().__init__(model)
        self.number = number
        self.name = model.engine.groups[number]

    @property
    def active(self) -> bool:
        """Whether the group is on the map."""
        return self.cell is not None

    @property
    def district(self) -> str | None:
        """The id of its district."""
        return self.cell.coordinate if self.active else None

    @property
    def location(self) -> tuple[float, ...]:
        """Its projected latitude and longitude."""
        return tuple(self.model.engine.state["group_position"][:, self.number, 0].tolist())

    def __reduce__(self) -> tuple:
        return _view, (self.model, "_groups", self.number), _own_attributes(self)

    def __repr__(self) -> str:
        return f"ArmedGroup({self.name!r})"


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
        Mesa ``AgentSet`` objects.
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
        **options: Any,
    ) -> None:
        if isinstance(world, World):
            seed = options.pop("seed", options.pop("rng", 0))
            seed = secrets.randbits(32) if seed is None else seed
            world = Engine(world, rules, replicates=[replicate], seed=seed, **options)
        elif not isinstance(world, Engine) or rules or replicate or options:
            raise MarchlandError(
                "Give a World with rules, or an engine alone, such as "
                "scenario.engine(arm, [replicate])."
            )
        if len(world.replicates) != 1:
            raise MarchlandError("A ConflictModel holds one replicate. Use run() for a batch.")
        super().__init__(rng=np.random.default_rng([abs(world.seed), int(world.replicates[0])]))
        self.engine = world
        self.datacollector: Any = None
        self._next_id = 1
        self._linked = self.engine.world
        self.grid = _network(self)
        self._districts = [District(self, number) for number in range(len(self._linked))]
        self._groups = [ArmedGroup(self, number) for number in range(len(self.engine.groups))]
        self.districts = mesa.agent.AgentSet(self._districts, self.random)
        self.groups = mesa.agent.AgentSet(self._groups, self.random)
        self._follow_engine()
        self._views = {*vars(self), "_views"} - CARRIED

    def register_agent(self, agent: Any) -> None:
        super().register_agent(agent)
        # Mesa 3.3 numbers agents in a class-wide table that would keep every model alive.
        getattr(mesa.Agent, "_ids", {}).pop(self, None)
        agent.unique_id = self._next_id
        self._next_id += 1

    @property
    def date(self) -> str:
        """The current step's date, or its number."""
        return self.engine.calendar.label(self.engine.number)

    def district(self, district: str) -> District:
        """A district by id, or by a name that only it has."""
        return self._districts[self._linked.number(district)]

    def step(self) -> None:
        """Neighbor influence, then the local update, then the groups' moves."""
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
        world = self.engine.world
        if world is not self._linked:
            before, after = set(self._linked.edges()), set(world.edges())
            for source, target in sorted(before - after):
                self.grid.remove_connection(self.grid[source], self.grid[target])
            for source, target in sorted(after - before):
                self.grid.add_connection(self.grid[source], self.grid[target])
            self._linked = world
        if self._groups:
            places = self.engine.state["group_district"][:, 0].astype(int).tolist()
            for group, place in zip(self._groups, places, strict=True):
                cell = None if place < 0 else self.grid[world.ids[place]]
                if cell is not group.cell:
                    group.cell = cell

    def __reduce__(self) -> tuple:
        # Cells point at one another too deeply to be copied, so the views are built anew.
        kept = {name: value for name, value in vars(self).items() if name not in self._views}
        own = [each for each in self.agents if not isinstance(each, District | ArmedGroup)]
        placed = [(each, getattr(each, "cell", None), each.unique_id) for each in own]
        views = [*self._districts, *self._groups]  # Listed for the attributes that users gave them.
        state = kept, placed, self.random.getstate(), views
        return _rebuilt, (type(self), self.engine.fork()), state

    def __setstate__(self, state: tuple) -> None:
        kept, placed, random, _ = state
        for agent, cell, number in placed:
            self.register_agent(agent)
            agent.unique_id = number
            if isinstance(cell, _Cell):
                cell.add_agent(agent)
        self.__dict__.update(kept)
        self.random.setstate(random)


class _Cell(Cell):
    """A cell that is copied as its place in the model's copy."""

    def __reduce__(self) -> tuple:
        return _view, (self.model, "grid", self.coordinate)


class _Network(Network):
    """A network that is copied as that of the model's copy."""

    def __reduce__(self) -> tuple:
        return getattr, (self.model, "grid")


def _view(model: ConflictModel, views: str, key: Any) -> Any:
    return getattr(model, views)[key]


def _own_attributes(agent: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(agent).items() if name != "_mesa_cell"}


def _rebuilt(kind: type[ConflictModel], engine: Engine) -> ConflictModel:
    model = kind.__new__(kind)
    ConflictModel.__init__(model, engine)
    return model


def _network(model: ConflictModel) -> Any:
    world = model.engine.world
    graph = nx.empty_graph(world.ids)
    graph.add_edges_from(world.edges())
    options: dict[str, Any] = {}
    if "layout" in inspect.signature(Network).parameters:
        # From Mesa 3.5 a network is laid out, slowly, unless it is given places.
        line = np.arange(2.0 * len(world)).reshape(-1, 2)
        places = line if world.centers is None else world.centers
        options["layout"] = dict(zip(world.ids, places[:, ::-1], strict=True))
    network = _Network(graph, random=model.random, cell_klass=_Cell, **options)
    for part in (network, *network):
        part.model = model
    return network

"""A model's districts as Mesa's cells and network, which follow the engine and never lead it."""

import inspect
from typing import Any

import networkx as nx
import numpy as np
from mesa.discrete_space import Cell, CellAgent, Network

from marchland.simulation.agents.agent import Agent
from marchland.simulation.errors import MarchlandError
from marchland.simulation.world import World


class DistrictCell(Cell):
    """A cell that refuses to move the engine's agents. It is copied as its place in the copy."""

    network: "DistrictNetwork"

    def add_agent(self, agent: Any) -> None:
        super().add_agent(self._moved(agent))

    def remove_agent(self, agent: Any) -> None:
        super().remove_agent(self._moved(agent))

    def _moved(self, agent: Any) -> Any:
        if isinstance(agent, Agent) and agent is not self.network.moving:
            raise MarchlandError("A cell follows its agents. Use the agent's move_to or remove.")
        return agent

    def __reduce__(self) -> tuple:
        return DistrictNetwork.__getitem__, (self.network, self.coordinate)


class DistrictNetwork(Network):
    """Cells by number, as Mesa's drawing needs, or by id. It is copied as the ``grid`` of the copy.

    Parameters
    ----------
    model
        The Mesa model whose ``grid`` this is.
    world
        Its districts and borders.
    """

    def __init__(self, model: Any, world: World) -> None:
        graph = nx.empty_graph(len(world))
        graph.add_edges_from(_borders(world))
        options: dict[str, Any] = {}
        if "layout" in inspect.signature(Network).parameters:
            # From Mesa 3.5 a network is laid out, slowly, unless it is given places.
            line = np.arange(2.0 * len(world)).reshape(-1, 2)
            places = line if world.centers is None else world.centers
            options["layout"] = dict(enumerate(places[:, ::-1]))
        super().__init__(graph, random=model.random, cell_klass=DistrictCell, **options)
        self.model, self.world = model, world
        self.moving: Agent | None = None
        for cell in self:
            cell.network = self

    def __getitem__(self, key: int | str) -> Any:
        return super().__getitem__(self.world.number(key) if isinstance(key, str) else key)

    def follow(self, world: World) -> None:
        """Open and close the borders in which the engine's world now differs."""
        if world is self.world:
            return
        before, after = set(_borders(self.world)), set(_borders(world))
        for source, target in sorted(before - after):
            super().remove_connection(self[source], self[target])
        for source, target in sorted(after - before):
            super().add_connection(self[source], self[target])
        self.world = world

    def put(self, agent: Agent, district: int) -> None:
        """Put an agent in the cell of the district that the engine has it in, or in none for -1."""
        cell = None if district < 0 else self[district]
        if cell is not agent.cell:
            self.moving = agent
            CellAgent.cell.fset(agent, cell)
            self.moving = None

    def add_connection(self, *cells: Any) -> None:
        raise MarchlandError("Change links by an intervention with add or cut, not in the grid.")

    def add_cell(self, cell: Any) -> None:
        raise MarchlandError("A model's districts are fixed. Isolate one by an intervention.")

    remove_connection, remove_cell = add_connection, add_cell

    def __reduce__(self) -> tuple:
        return getattr, (self.model, "grid")


def _borders(world: World) -> list[tuple[int, int]]:
    """Each pair of districts with a link either way, once, since Mesa's links have no direction."""
    return list(dict.fromkeys((min(pair), max(pair)) for pair in world.layer().links()[0].tolist()))

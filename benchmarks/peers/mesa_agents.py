"""Idiomatic Mesa: one agent a district with its own vector, in two staged activations."""

import mesa
import networkx as nx
import numpy as np
from mesa.discrete_space import FixedAgent, Network


class MapAgent(FixedAgent):
    """A district that holds its concepts."""

    def __init__(self, model, cell, values):
        super().__init__(model)
        self.cell, self.values, self.increment = cell, values, 0.0

    def influence(self):
        work = self.model.workload
        if not self.neighbors:
            return
        own = self.values[work.target]
        gap = sum(n.values[work.target] for n in self.neighbors) / len(self.neighbors) - own
        control = sum(n.values[work.rate_source] for n in self.neighbors) / len(self.neighbors)
        self.increment = work.rate * control
        if gap and abs(gap) >= work.threshold * own:
            self.increment += work.impact * own if gap > 0 else -work.impact * own

    def update(self):
        work, values = self.model.workload, self.values
        values[work.target] = min(max(values[work.target] + self.increment, 0.0), 1.0)
        values[work.driven] = np.maximum(np.tanh(values @ self.model.terms), 0.0)


class MapModel(mesa.Model):
    """One replicate. Without ``start``, shaped (concept, district), values start uniform."""

    def __init__(self, workload, start=None, seed=None):
        super().__init__(rng=seed)
        self.workload = workload
        self.terms = (workload.weights + np.eye(len(workload.weights)))[:, workload.driven]
        if start is None:
            start = self.rng.random((len(workload.weights), workload.districts))
        graph = nx.empty_graph(workload.districts)
        graph.add_edges_from(workload.links.tolist())
        self.grid = Network(graph, random=self.random)
        for district in graph:
            MapAgent(self, self.grid[district], start[:, district].copy())
        for agent in self.agents:
            agent.neighbors = list(agent.cell.neighborhood.agents)

    def step(self):
        self.agents.do("influence")
        self.agents.do("update")


def stepped(model, steps):
    """Step a model, and return its values shaped (concept, district)."""
    for _ in range(steps):
        model.step()
    return np.transpose([agent.values for agent in model.agents])


def run(workload, start, steps):
    models = (MapModel(workload, values) for values in np.moveaxis(start, -1, 0))
    return np.stack([stepped(model, steps) for model in models], axis=-1)

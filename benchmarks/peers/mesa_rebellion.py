"""The rebellion, the bands and the manual's fear, as a Mesa user would write them."""

from collections import Counter
from math import exp

import mesa
import networkx as nx
from mesa.discrete_space import CellAgent, FixedAgent, Network


class Citizen(CellAgent):
    """Rebels when grievance outweighs the risk of arrest."""

    def __init__(self, model, cell):
        super().__init__(model)
        self.cell = cell
        self.hardship, self.risk_aversion = self.random.random(), self.random.random()
        self.active, self.jail = False, 0

    def step(self):
        if self.jail > 0:
            self.jail -= 1
            return
        model, cell = self.model, self.cell
        arrest_chance = 1 - exp(-2.3 * (model.police[cell] // (model.active[cell] + 1)))
        grievance = self.hardship * (1 - model.legitimacy)
        self.active = grievance - self.risk_aversion * arrest_chance > 0.1
        if cell.connections and self.random.random() < 0.3:
            self.move_to(cell.neighborhood.select_random_cell())


class Officer(CellAgent):
    """Arrests one rebel, or else walks on."""

    def __init__(self, model, cell):
        super().__init__(model)
        self.cell = cell

    def step(self):
        if self.model.active[self.cell] > 0:
            rebels = [
                each for each in self.cell.agents if isinstance(each, Citizen) and each.active
            ]
            if rebels:
                rebel = self.random.choice(rebels)
                rebel.active, rebel.jail = False, self.random.randint(1, 30)
                return
        if self.cell.connections:
            self.move_to(self.cell.neighborhood.select_random_cell())


class OnDistricts(mesa.Model):
    """A model on a network, given as the number of districts and pairs of their numbers."""

    def __init__(self, districts, links, seed=0):
        super().__init__(rng=seed)
        graph = nx.empty_graph(districts)
        graph.add_edges_from(links)
        self.grid = Network(graph, random=self.random)


class Rebellion(OnDistricts):
    """Citizens, then officers, who know each district's counts as the last step left them."""

    def __init__(self, people, links, citizens, officers, legitimacy, seed=0):
        super().__init__(len(people), links, seed)
        self.legitimacy = legitimacy
        cells = list(self.grid)
        self.citizens, self.officers = (
            kind.create_agents(self, count, self.random.choices(cells, people, k=count))
            for kind, count in ((Citizen, citizens), (Officer, officers))
        )
        self.count()

    def count(self):
        self.police = Counter(each.cell for each in self.officers)
        self.active = Counter(each.cell for each in self.citizens if each.active)

    def step(self):
        self.citizens.do("step")
        self.officers.do("step")
        self.count()


class Band(CellAgent):
    """Grows amid violence, wastes away in peace, and avoids other bands."""

    def __init__(self, model, cell, strength=100.0):
        super().__init__(model)
        self.cell, self.strength = cell, strength

    def step(self):
        events, bands, neighbors = self.model.events, self.model.bands, self.cell.neighborhood
        nearby = events[self.cell] + sum(events[other] for other in neighbors)
        self.strength *= 0.9 + 0.05 * min(nearby, 5)
        if self.strength < 40:
            self.remove()
        elif self.strength > 300:
            self.strength /= 2
            Band(self.model, self.cell, self.strength)
        elif self.cell.connections:
            self.move_to(max(neighbors, key=lambda other: events[other] - bands[other]))


class Bands(OnDistricts):
    """Bands on a fixed map of events."""

    def __init__(self, events, links, count):
        super().__init__(len(events), links)
        self.events = dict(zip(self.grid, events, strict=True))
        Band.create_agents(self, count, self.random.choices(list(self.grid), k=count))

    def step(self):
        self.bands = Counter(each.cell for each in self.agents)
        self.agents.do("step")


class Fearful(FixedAgent):
    """A district whose fear follows events at home and next door."""

    def __init__(self, model, cell, events):
        super().__init__(model)
        self.cell, self.events, self.fear = cell, events, 0.0

    def step(self):
        nearby = sum(other.events for other in self.neighbors) / max(len(self.neighbors), 1)
        self.next_fear = 0.5 * self.fear + 0.5 * (self.events + nearby)

    def advance(self):
        self.fear = self.next_fear


class Fear(OnDistricts):
    """All districts work out their next fear, and then all take it."""

    def __init__(self, events, links):
        super().__init__(len(events), links)
        Fearful.create_agents(self, len(events), list(self.grid), list(events))
        for agent in self.agents:
            agent.neighbors = list(agent.cell.neighborhood.agents)

    def step(self):
        self.agents.do("step")
        self.agents.do("advance")

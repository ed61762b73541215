"""Epstein's (2002) model of civil violence, on districts. All values are invented."""

from math import exp

from marchland import Agent, parameter


class Citizen(Agent):
    """Rebels when grievance outweighs the risk of arrest."""

    hardship: float = 0.0
    risk_aversion: float = 0.0
    active: bool = False
    jail: int = 0
    legitimacy: float = parameter(0.8, 0, 1, "How rightful the government seems.")

    def start(self):
        self.hardship = self.random.random()
        self.risk_aversion = self.random.random()

    def step(self):
        if self.jail > 0:
            self.jail -= 1
            return
        here = self.district
        grievance = self.hardship * (1 - self.legitimacy)
        arrest_chance = 1 - exp(-2.3 * (here.police // (here.citizens_active + 1)))
        self.active = grievance - self.risk_aversion * arrest_chance > 0.1
        if here.neighbors and self.random.random() < 0.3:
            self.move_to(self.random.choice(here.neighbors))


class Officer(Agent):
    """Arrests one rebel, or else walks on."""

    longest_term: int = parameter(30, 1, 100, "The most steps that a rebel spends in jail.")

    def step(self):
        here = self.district
        if here.citizens_active > 0:
            rebels = [each for each in here.agents(Citizen) if each.active]
            if rebels:
                rebel = self.random.choice(rebels)
                rebel.active = False
                rebel.jail = self.random.randint(1, self.longest_term)
                return
        if here.neighbors:
            self.move_to(self.random.choice(here.neighbors))

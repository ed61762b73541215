"""Bands that recruit, split, roam and dissolve. All values are invented."""

from marchland import Agent, parameter


class Band(Agent):
    """Grows amid violence, wastes away in peace, and avoids other bands."""

    strength: float = 100.0
    recruitment: float = parameter(0.05, 0, 1, "Growth for each event nearby, up to five.")

    def step(self):
        here = self.district
        nearby = here.events + sum(other.events for other in here.neighbors)
        self.strength *= 0.9 + self.recruitment * min(nearby, 5)
        if self.strength < 40:
            self.remove()
        elif self.strength > 300:
            self.strength /= 2
            self.spawn()
        elif here.neighbors:
            self.move_to(max(here.neighbors, key=lambda other: other.events - other.bands))

    def why(self):
        return f"A band of {self.strength:.0f} is here."

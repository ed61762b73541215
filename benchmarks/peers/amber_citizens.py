"""The rebellion's citizens in AMBER's fastest lane, on NumPy arrays. Officers stand still.

It runs in an environment of its own, with ``ambr`` installed: it reads its arguments as JSON from
standard input, and prints the seconds of a step and the number of rebels.
"""

import json
import sys
import time

import ambr
import numpy as np

given = json.load(sys.stdin)
people, start, neighbor = (np.array(given[key]) for key in ("people", "start", "neighbor"))
police, degree, times = np.array(given["police"]), np.diff(start), []


class Citizens(ambr.ArrayKernelModel):
    """What can be done on whole arrays is done so, once a district where possible."""

    def init_state(self, xp, n, rng, p):
        return {
            "district": rng.choice(len(people), n, p=people / people.sum()),
            "hardship": rng.random(n),
            "risk_aversion": rng.random(n),
            "active": xp.zeros(n, bool),
            "jail": xp.zeros(n, int),
        }

    def step_state(self, xp, state, rng, p):
        times.append(time.process_time())
        district, free = state["district"], state["jail"] == 0
        rebels = xp.bincount(district, state["active"], len(people))
        arrest_chance = (1 - xp.exp(-2.3 * (police // (rebels + 1))))[district]
        net = state["hardship"] * (1 - given["legitimacy"]) - state["risk_aversion"] * arrest_chance
        state["active"] = xp.where(free, net > 0.1, state["active"])
        state["jail"] = state["jail"] - ~free
        movers = xp.flatnonzero(free & (degree[district] > 0) & (rng.random(len(free)) < 0.3))
        home = district[movers]
        district[movers] = neighbor[
            start[home] + (rng.random(len(home)) * degree[home]).astype(int)
        ]
        given["rebels"] = int(xp.count_nonzero(state["active"]))
        return state

    def metrics(self, xp, state):
        return {}


Citizens({"n": given["count"], "steps": given["steps"], "seed": 0, "show_progress": False}).run()
print(json.dumps([np.median(np.diff(times)), given["rebels"]]))

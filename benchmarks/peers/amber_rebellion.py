"""The rebellion in AMBER's fastest lane, on NumPy arrays.

It runs in an environment of its own, with ``ambr`` installed. It reads its arguments as JSON from
standard input, and prints the seconds of steps 11 to 20 and the number of rebels.
"""

import json
import sys
import time

import ambr
import numpy as np

given = json.load(sys.stdin)
people, start, neighbor = (np.array(given[key]) for key in ("people", "start", "neighbor"))
degree, times = np.diff(start), []


def move(district, movers, rng):
    movers = np.flatnonzero(movers & (degree[district] > 0))
    home = district[movers]
    district[movers] = neighbor[start[home] + (rng.random(len(home)) * degree[home]).astype(int)]


def rank_in_district(district):
    """Each item's place among those in its district, in the order given."""
    order, counts = np.argsort(district.astype(np.int16), kind="stable"), np.bincount(district)
    rank = np.empty(len(district), int)
    rank[order] = np.arange(len(district)) - np.repeat(np.cumsum(counts) - counts, counts)
    return rank


class Rebellion(ambr.ArrayKernelModel):
    """What can be done on whole arrays is done so, and once a district where possible."""

    def init_state(self, xp, n, rng, p):
        chances = people / people.sum()
        return {
            "district": rng.choice(len(people), n, p=chances),
            "hardship": rng.random(n),
            "risk_aversion": rng.random(n),
            "active": xp.zeros(n, bool),
            "jail": xp.zeros(n, int),
            "posts": rng.choice(len(people), given["officers"], p=chances),
        }

    def step_state(self, xp, state, rng, p):
        times.append(time.process_time())
        district, posts, free = state["district"], state["posts"], state["jail"] == 0
        police = xp.bincount(posts, minlength=len(people))
        known = xp.bincount(district, state["active"], len(people))
        arrest_chance = (1 - xp.exp(-2.3 * (police // (known + 1))))[district]
        net = state["hardship"] * (1 - given["legitimacy"]) - state["risk_aversion"] * arrest_chance
        state["active"], state["jail"] = free & (net > 0.1), state["jail"] - ~free
        move(district, free & (rng.random(len(free)) < 0.3), rng)

        rebels = rng.permutation(xp.flatnonzero(state["active"]))
        caught = rebels[
            rank_in_district(district[rebels]) < (police * (known > 0))[district[rebels]]
        ]
        state["active"][caught], state["jail"][caught] = False, rng.integers(1, 31, len(caught))
        arrests = xp.bincount(district[caught], minlength=len(people))
        move(posts, rank_in_district(posts) >= arrests[posts], rng)
        given["rebels"] = len(rebels) - len(caught)
        return state

    def metrics(self, xp, state):
        return {}


Rebellion({"n": given["citizens"], "steps": 20, "seed": 0, "show_progress": False}).run()
print(json.dumps([np.median(np.diff(times)[10:]), given["rebels"]]))

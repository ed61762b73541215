"""Whether depots are worth moving: the current sites, one move, or the shortest distance."""

import numpy as np

from marchland.analysis.planning.depots import Depots, Planner
from marchland.analysis.results.effects import paired_effect
from marchland.simulation.arrays import Array

PLAN, TOP, CURRENT = "plan", "top districts", "current sites"
ONE_MOVE, SHORTEST = "best single move", "shortest distance"


def moved(old: Depots, new: Depots) -> tuple[list[str], list[str]]:
    """The names of the sites to close, and of those to open."""
    closed, opened = (
        list(one.sites["site"].drop(other.sites.index, errors="ignore"))
        for one, other in ((old, new), (new, old))
    )
    return closed, opened


def gain(planner: Planner, old: Depots, new: Depots) -> dict[str, float]:
    """The share by which ``new`` shortens travel in the held-out futures, pair by pair.

    It comes with its 95% interval, and the share of futures in which ``new`` is closer. Only need
    that both can reach counts.
    """
    trips = np.array([old.trips, new.trips]) * (old.reached & new.reached)
    before, after = planner.held_out.loads(trips).sum(axis=2)
    effect, level = paired_effect(after, before), before.mean() or np.nan
    return {
        "gain": effect["difference"] / level,
        "gain_low": effect["low"] / level,
        "gain_high": effect["high"] / level,
        "closer_in": (after < before).mean(),
    }


def objection(planner: Planner, old: Depots, new: Depots) -> str:
    """Why ``new`` is not worth the change from ``old``; empty if it is.

    Reaching or meeting more need comes before distance. Several moves must gain twice as much.
    """
    least = planner.settings.min_gain
    before, after = (planner.score(depots, planner.held_out) for depots in (old, new))
    met = after["need_met"] - before["need_met"]
    if after["out_of_reach"] < before["out_of_reach"] or met > least:
        return ""
    change = gain(planner, old, new)
    if not change["gain"] > least * min(len(moved(old, new)[1]), 2):
        return "too small a gain"
    if not change["gain_low"] > 0:
        return "within the noise"
    return "at the cost of meeting less need" if met < -least else ""


def advised(planner: Planner, options: dict[str, Depots], candidates: Array) -> str:
    """The option to follow: the one with the fewest moves, unless more are worth making.

    Only an option with the number of sites asked for, all of them candidates, can be followed.
    """
    choice, *bolder = (
        name
        for name in (CURRENT, ONE_MOVE, SHORTEST)
        if name in options
        and len(options[name].sites) == planner.settings.sites
        and options[name].sites.index.isin(candidates).all()
    )
    for name in bolder:
        if not objection(planner, options[choice], options[name]):
            choice = name
    return choice

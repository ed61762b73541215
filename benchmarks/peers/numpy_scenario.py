"""A cognitive map, its link and the event process, in vectorized NumPy and SciPy.

It takes marchland's fitted numbers and starting values, and does every step itself: BLAS for the
map, sparse products across borders, and all of a step's events at once.
"""

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from marchland.simulation.rules.cognitive_map.rule import SETTLING_STEPS
from marchland.simulation.rules.events import equations
from peers import Workload


class Society:
    """The map. Concepts are rows, with the driven ones first."""

    def __init__(self, rule, world):
        self.rule, self.work = rule, Workload.of(rule, world)
        order, _ = self.work.driven_first()
        self.names = [rule.map.concepts[number] for number in order]
        terms = rule.gain * rule.map.weights + rule.memory * np.eye(len(order))
        self.terms = terms[np.ix_(order, order)].T[: len(rule.driven)].copy()
        self.target, self.source = order.index(self.work.target), order.index(self.work.rate_source)
        self.mean = self.work.neighbor_mean()

    def step(self, values, totals, pushes=()):
        work, own = self.work, values[self.target]
        gap = self.mean @ own - own
        moved = np.sign(gap) * (np.abs(gap) >= work.threshold * own) * work.impact * own
        np.clip(own + (moved + work.rate * (self.mean @ values[self.source])), 0, 1, out=own)
        flat = totals.reshape(len(totals), -1)
        np.matmul(self.terms, values.reshape(len(values), -1), out=flat)
        for row, area, push in pushes:
            totals[row, area] += self.rule.gain * push
        np.maximum(np.tanh(totals, out=totals), np.zeros(own.shape), out=values[: len(totals)])


class Violence:
    """The event process."""

    def __init__(self, model, setup):
        self.model, self.calendar = model, setup.calendar
        borders = setup.world.layer()
        nearby = sparse.csr_array((borders.weight, borders.neighbor, borders.start))
        self.nearby = sparse.diags_array(model.share_of_links) @ nearby
        self.deaths = (model.deaths.cumulative + np.arange(len(setup.world))[:, None]).ravel()

    def step(self, number, state, factor, random):
        model, weights, kept = self.model, state["event_coefficients"], state["event_memory"]
        before, season = model.season[self.calendar.month_of_year([number - 1, number]), :, None]
        events = state["events"]
        further = np.maximum(events - 1, 0)
        room = equations.BURST_FLOOR + equations.BURST_SLOPE * kept[equations.QUARTER]
        damped = (np.minimum(events, 1) + further * room / (room + further)) / before
        kept += equations.GAINS[:, None, None] * (damped - kept)
        if number == 1:
            np.maximum(kept + model.restart, 0, out=kept)
        quarter, years = weights[equations.NEIGHBORS]
        mean = np.einsum("sdr,sr->dr", kept, weights[equations.OWN])
        mean += self.nearby @ (quarter * kept[equations.QUARTER] + years * kept[equations.YEARS])
        mean += model.sources[equations.BACKGROUND, :, None] * weights[equations.BACKGROUND]

        lanes = np.arange(events.shape[1])
        shock = equations.SHOCK_KEPT * state["event_shock"] + ndtri(
            random("shock", number, 0, lanes)
        )
        variance = (1 - equations.SHOCK_KEPT ** (2 * number)) / (1 - equations.SHOCK_KEPT**2)
        leveled = 1 - 0.5 ** (
            max(number - equations.GROWTH_MONTHS, 0) / equations.SETTLING_HALF_LIFE
        )
        log = model.trends.T @ (equations.TREND_KEPT ** (number - 1) * weights[equations.TRENDS])
        log += model.course.shift(number)[:, None] + factor
        turn = equations.log_turn(number, state["event_turn"][0], 1.0)
        log += leveled * weights[-1] + model.shock * shock - model.shock**2 * variance / 2 + turn
        spread = model.course.spread(number)[:, None]
        root = np.maximum(1 + spread / 3 * state["event_regions"], equations.LEAST_PATH)
        mean *= root * root * root * (season / (1 + spread**2 / 3))
        mean = np.minimum(mean * np.exp(log) * weights[equations.LEVEL], model.ceiling)

        uniform = random("events", number, np.arange(len(events))[:, None], lanes)
        district, lane = np.divmod(np.flatnonzero(uniform > 1 - mean), len(lanes))
        mean, (steady, clustered) = (
            mean[district, lane],
            np.exp(weights[[equations.DISPERSION, equations.CLUSTERING]]),
        )
        dispersion = model.bursts[district] * (steady[lane] + clustered[lane] / (mean + 1e-12))
        counts = negative_binomial(uniform[district, lane], mean, dispersion)
        events = np.zeros(events.shape)
        events[district, lane] = counts
        district, lane, nth = one_by_one(district, lane, counts)
        drawn = np.searchsorted(
            self.deaths, district + random("deaths", number, district, lane, nth)
        )
        values = model.deaths.values[drawn % len(model.deaths.values)]
        deaths = np.bincount(district * len(lanes) + lane, values, events.size)
        return {"events": events, "deaths": deaths.reshape(events.shape), "event_shock": shock}


def negative_binomial(uniform, mean, dispersion):
    """The inverse CDF, which keeps arms paired, on a shrinking set of cells."""
    excess = dispersion * mean
    mass = np.exp(np.log1p(excess) / -dispersion)
    rows = np.stack([uniform - mass, mass, mean / (1 + excess), excess / (1 + excess)])
    counts, cells, count = np.zeros(len(mean), int), np.arange(len(mean)), 0
    while (open_ := np.flatnonzero(rows[0] > 0)).size:
        # Long tails go many counts at a time.
        stride = 2 if len(open_) > 500 else 32
        cells, rows, below = cells[open_], rows[:, open_], np.arange(count, count + stride)[:, None]
        masses = rows[1] * np.cumprod((rows[2] + rows[3] * below) / (below + 1), axis=0)
        left = rows[0] - np.cumsum(masses, axis=0)
        counts[cells] += 1 + (left[:-1] > 0).sum(axis=0)
        rows[0], rows[1], count = left[-1], masses[-1], count + stride
    return counts


def one_by_one(district, lane, counts):
    nth = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(district, counts), np.repeat(lane, counts), nth


class Model:
    """The rules of the Nigeria scenario, with the arms as pushes."""

    def __init__(self, scenario, steps):
        setup, rules = scenario.setup, scenario.setup.rules
        self.steps, self.link = steps, rules["unrest"]
        self.society = Society(rules["society"], setup.world)
        self.violence = Violence(rules["violence"].learned, setup)
        self.arms = {
            name: [
                (
                    setup.calendar.step_of(each.start),
                    self.society.names.index(each.target),
                    np.flatnonzero(np.isin(setup.world.provinces, each.where.provinces)),
                    each.push,
                )
                for each in arm
            ]
            for name, arm in scenario.arms.items()
        }

    def run(self, unsettled, random):
        """Each arm's steps, from the engine's state at step 0, before the map settles."""
        values = np.array([unsettled[name] for name in self.society.names])
        totals = np.empty((len(self.society.terms), *values.shape[1:]))
        for _ in range(SETTLING_STEPS):
            self.society.step(values, totals)
        source, results = self.society.names.index(self.link.source), {}
        for arm, pushes in self.arms.items():
            concepts, state = values.copy(), dict(unsettled)
            state["event_memory"] = state["event_memory"].copy()
            rows = []
            for number in range(1, self.steps + 1):
                factor = self.link.elasticity * (concepts[source] - values[source])
                state |= self.violence.step(number, state, factor, random)
                self.society.step(concepts, totals, [p[1:] for p in pushes if p[0] <= number])
                rows.append((state["events"], state["deaths"], concepts[source].copy()))
            results[arm] = [np.array(column) for column in zip(*rows, strict=True)]
        return results

"""A cognitive map, its link, the event process and armed groups, in vectorized NumPy and SciPy.

It takes marchland's fitted numbers and starting values, and does every step itself: BLAS for the
map, sparse products across borders, a k-d tree for districts, and all of a step's events at once.
"""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.special import ndtri

from marchland.simulation.distance import EARTH_RADIUS_KM
from marchland.simulation.rules.armed_groups import ground, tracks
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
        mean += weights[equations.GROUPS] * state["presence"]

        lanes = np.arange(events.shape[1])
        shock = equations.SHOCK_KEPT * state["event_shock"] + ndtri(
            random("shock", number, 0, lanes)
        )
        variance = (1 - equations.SHOCK_KEPT ** (2 * number)) / (1 - equations.SHOCK_KEPT**2)
        leveled = 1 - 0.5 ** (
            max(number - equations.GROWTH_MONTHS, 0) / equations.SETTLING_HALF_LIFE
        )
        drift = (
            equations.REGIONAL_DRIFT
            * number**0.5
            * 0.5 ** ((number - 1) / equations.SETTLING_HALF_LIFE)
        )
        log = model.trends.T @ (equations.TREND_KEPT ** (number - 1) * weights[equations.TRENDS])
        log += drift * state["event_regions"] + factor
        log += (
            leveled * weights[-1] + model.shock * shock - (model.shock**2 * variance + drift**2) / 2
        )
        mean = np.minimum(mean * np.exp(log) * (weights[equations.LEVEL] * season), model.ceiling)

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


def pick(weights, rest, uniform):
    """A column of each row by weight, or one past the last with the weight ``rest``."""
    running = np.cumsum(weights, axis=1)
    return (running <= (uniform * (running[:, -1] + rest))[:, None]).sum(axis=1)


class Groups:
    """Armed groups. Their arrays have the replicate first."""

    def __init__(self, rule, steps):
        self.past, self.dormant_after = rule.past, rule.dormant_after
        past, self.projection = rule.past, rule.past.fit.projection
        self.tree = KDTree(past.ground.marks.T)
        self.tight = 2 * (EARTH_RADIUS_KM / past.reach_km) ** 2
        readings = past.outlook.own, past.outlook.opponents
        decays = self.projection.alpha, self.projection.beta
        self.observed = np.array(
            [
                [r.sums(d, later)[0] for r, d in zip(readings, decays, strict=True)]
                for later in range(steps)
            ]
        )[:, :, :, None]
        self.counts = np.array([reading.count for reading in readings])[:, None]
        ages = np.arange(1, steps) * past.days_per_step
        self.weights = 1 / (ages ** np.array(decays)[:, None] + 0.01)

    def claim(self, number, state, random):
        past, rivalries, events = self.past, self.past.rivalries, state["events"]
        lanes, count = state["activity"].shape
        district, lane = np.divmod(np.flatnonzero(events), lanes)
        draws = np.minimum(events[district, lane], 64).astype(int)
        size = np.repeat(events[district, lane] / draws, draws)
        district, lane, nth = one_by_one(district, lane, draws)
        uniform = random("claims", number, district, lane, 3 * nth + np.arange(3)[:, None])
        first, following = past.ground.first_site[district], past.ground.first_site[district + 1]
        sites = past.ground.sites[first + ((following - first) * uniform[0]).astype(int)]
        cosine = (sites[:, None, 2:] @ state["vectors"][lane])[:, 0]
        peak = (state["alive"] * state["activity"] / past.reach_km**2)[lane]
        near = (peak > 0) / (1 + self.tight * (1 - cosine)) ** 2
        claimer = pick(peak * near, rivalries.background, uniform[1])
        kept = np.flatnonzero(claimer < count)
        claimer, lane, size, sites = claimer[kept], lane[kept], size[kept], sites[kept]
        foes = rivalries.recent[claimer]
        foes[:, :count] *= np.minimum(4 * near[kept], 1)
        parties = foes.shape[1]
        foe = np.minimum(pick(foes, 0, uniform[2, kept]), parties - 1)
        own = np.eye(parties, count, dtype=bool)
        seen = np.hstack(
            [own[claimer] | own[foe], rivalries.watchers[claimer] | rivalries.watchers[foe]]
        )
        added = np.stack(
            [size, size * sites[:, 0], size * sites[:, 1], size / (1 + (foe < count))], 1
        )
        rows = lane[:, None] + lanes * np.arange(4)
        by_lane = sparse.csc_array(
            (added.ravel(), rows.ravel(), np.arange(0, added.size + 1, 4)), (4 * lanes, len(lane))
        )
        sums = (by_lane @ seen.astype(float)).reshape(4, lanes, 2, count)
        return sums[:3].transpose(2, 0, 1, 3), sums[3, :, 0]

    def step(self, number, state, random):
        past, projection, remembered = self.past, self.projection, state["remembered"]
        remembered[number - 2], credit = self.claim(number, state, random)
        kept = 0.5 ** (1 / tracks.ACTIVITY_HALF_LIFE_MONTHS)
        activity = state["activity"] * kept + credit * (1 - kept)
        silence = np.where(credit > 0, 0, state["silence"] + 1)
        recent = remembered[number - 2 :: -1]
        sums = self.observed[number - 1] + np.einsum(
            "ha,ah...->h...", self.weights[:, : number - 1], recent
        )
        own, others = self.counts + recent[:, :, 0].sum(axis=0)
        with np.errstate(all="ignore"):
            means = sums[:, 1:] / sums[:, :1]
            odds = np.exp(projection.gamma + projection.eta * (own / others) ** others**-0.5)
            blended = means[0] + odds / (1 + odds) * (means[1] - means[0])
        latitude, longitude = np.radians(np.where(others > 0, blended, means[0]))
        across, alive = np.cos(latitude), silence < self.dormant_after
        vectors = np.stack(
            [across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)], 1
        )

        # One product gives 1 + (distance / reach)^2 from every group to every district.
        scaled = np.concatenate(
            [
                -self.tight * vectors,
                np.broadcast_to(1 + self.tight, (len(alive), 1, len(self.tight))),
            ],
            1,
        )
        spread = scaled.transpose(0, 2, 1) @ np.vstack(
            [past.ground.centers, np.ones(len(state["events"]))]
        )
        np.reciprocal(np.square(spread, out=spread), out=spread)
        peak = alive * activity * (ground.PRESENCE_RADIUS_KM / past.reach_km) ** 2
        total = np.ascontiguousarray((peak[:, None] @ spread)[:, 0].T)
        district = np.full(alive.shape, -1)
        district[alive] = past.ground.mark_district[
            self.tree.query(vectors.transpose(0, 2, 1)[alive])[1]
        ]
        return {
            "presence": total / (1 + total),
            "group_district": district.T,
            "vectors": vectors,
            "alive": alive,
            "activity": activity,
            "silence": silence,
        }


class Model:
    """The rules of the Nigeria scenario, with the arms as pushes."""

    def __init__(self, scenario, steps):
        setup, rules = scenario.setup, scenario.setup.rules
        self.steps, self.link = steps, rules["unrest"]
        self.society = Society(rules["society"], setup.world)
        self.violence = Violence(rules["violence"].learned, setup)
        self.groups = Groups(rules["groups"], steps)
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

    def run(self, unsettled, first, random):
        """Each arm's steps, from the engine's states at steps 0 (unsettled) and 1 (for groups)."""
        values = np.array([unsettled[name] for name in self.society.names])
        totals = np.empty((len(self.society.terms), *values.shape[1:]))
        for _ in range(SETTLING_STEPS):
            self.society.step(values, totals)
        observed = {
            "presence": first["presence"],
            "group_district": first["group_district"],
            "vectors": np.nan_to_num(first["group_vector"]).transpose(2, 0, 1).copy(),
            "alive": first["group_district"].T >= 0,
            "activity": first["group_activity"].T,
            "silence": first["group_silence"].T,
        }
        source, results = self.society.names.index(self.link.source), {}
        for arm, pushes in self.arms.items():
            concepts, state = values.copy(), dict(unsettled)
            state["event_memory"] = state["event_memory"].copy()
            state["remembered"] = np.empty((self.steps, 2, 3, *observed["alive"].shape))
            rows = []
            for number in range(1, self.steps + 1):
                factor = self.link.elasticity * (concepts[source] - values[source])
                moved = self.groups.step(number, state, random) if number > 1 else observed
                state |= self.violence.step(number, state, factor, random) | moved
                self.society.step(concepts, totals, [p[1:] for p in pushes if p[0] <= number])
                rows.append(
                    (
                        state["events"],
                        state["deaths"],
                        concepts[source].copy(),
                        state["group_district"],
                    )
                )
            results[arm] = [np.array(column) for column in zip(*rows, strict=True)]
        return results

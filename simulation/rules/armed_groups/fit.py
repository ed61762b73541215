"""Fitting the projection: the least mean distance between predicted and observed events."""

from dataclasses import dataclass, replace

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.distance import EARTH_RADIUS_KM, unit_vectors
from marchland.simulation.kernels.compile import kernel
from marchland.simulation.rules.armed_groups.encounters import Encounters, Outlook
from marchland.simulation.rules.armed_groups.histories import Reading, packed
from marchland.simulation.rules.armed_groups.projection import (
    MAX_DECAY,
    MIN_DECAY,
    Projection,
    blend,
    mean_point,
)

# The search is over log alpha, log beta, gamma and eta.
LOG_DECAY_BOUNDS = (np.log(MIN_DECAY), np.log(MAX_DECAY))
BOUNDS = (LOG_DECAY_BOUNDS, LOG_DECAY_BOUNDS, (-20.0, 20.0), (-20.0, 20.0))
ALPHA_STARTS = (0.3, 1.0, 4.0)
OPPONENT_STARTS = ((1.0, -2.0, 0.0), (0.3, 0.0, -3.0), (3.0, -4.0, 2.0))  # beta, gamma, eta
NO_SHARE_GAMMA = -40.0  # The opponents' share rounds to exactly zero.
NEGLIGIBLE_SHARE = 0.001
MIN_EVENTS = 10
PAPER_PROJECTION = Projection(alpha=0.9)


@dataclass(frozen=True)
class Fit:
    """A fitted projection.

    Attributes
    ----------
    mean_km
        The mean error over the ``events`` that could be predicted.
    opponent_share
        The mean of the paper's pi.
    """

    projection: Projection
    mean_km: float
    events: int
    opponent_share: float

    @property
    def assumed(self) -> bool:
        """Whether there were too few events for a fit, so that the paper's alpha stands in."""
        return self.events < MIN_EVENTS

    @property
    def identified(self) -> bool:
        """Whether opponents weigh enough for beta, gamma and eta to mean anything."""
        return self.opponent_share > NEGLIGIBLE_SHARE


class Objective:
    """Predicts each event as the mean of its two actors' locations, or the only one there is.

    The events that are scored do not depend on the parameters.

    Parameters
    ----------
    time, cutoff
        For each event, as in ``Outlook``. By default both are the event's own time.
    sides
        The actors that predict each event, shape (event, 2). By default its own.

    Attributes
    ----------
    scored
        The positions of the events of which an actor has a past.
    """

    def __init__(
        self,
        encounters: Encounters,
        time: Array | None = None,
        cutoff: Array | None = None,
        sides: Array | None = None,
    ) -> None:
        time = encounters.time if time is None else time
        cutoff = time if cutoff is None else cutoff
        sides = encounters.sides if sides is None else sides
        event, actor, _ = encounters.parts
        debut = np.full(len(encounters.actors) + 1, np.iinfo(np.int64).max)
        np.minimum.at(debut, actor, encounters.time[event])
        known = debut[sides] < cutoff[:, None]
        self.scored = np.flatnonzero(known.any(axis=1))
        # An actor that predicts alone stands on both sides.
        sides = np.where(known, sides, sides[:, ::-1])[self.scored].T.ravel()
        time, cutoff = np.tile(time[self.scored], 2), np.tile(cutoff[self.scored], 2)
        _, first, query = np.unique(packed(sides, time), return_index=True, return_inverse=True)
        self.outlook = Outlook(encounters, sides[first], time[first], cutoff[first])
        # Events that share their queries share a prediction.
        pairs, self._pair = np.unique([len(first), 1] @ query.reshape(2, -1), return_inverse=True)
        self._queries = np.stack(np.divmod(pairs, max(len(first), 1)))
        self._observed = unit_vectors(encounters.points[:, self.scored])

    def predictions(self, located: Array) -> Array:
        """The scored events' points (2, scored), from a point for each query of ``outlook``."""
        return located[:, self._queries].mean(axis=1)[:, self._pair]

    def loss(self, searched: Array) -> tuple[float, Array]:
        """The mean error in km and its gradient, at one or all four of the searched values."""
        projection, outlook = _projection(searched), self.outlook
        own, own_slope = _mean_and_slope(outlook.own, projection.alpha)
        if not projection.uses_opponents:
            error, pull = _error(own, self._queries, self._pair, self._observed)
            return error, np.array([(pull * own_slope).sum()])
        opponents, opponent_slope = _mean_and_slope(outlook.opponents, projection.beta)
        share = projection.opponent_share(outlook.balance)
        located = blend(own, opponents, share)
        error, pull = _error(located, self._queries, self._pair, self._observed)
        toward = (pull * (opponents - own)).sum(axis=0) * share * (1 - share)
        slopes = (
            pull * own_slope * (1 - share),
            pull * opponent_slope * share,
            toward,
            toward * outlook.balance,
        )
        return error, np.array([np.nansum(slope) for slope in slopes])

    def descend(self, start: Array) -> Fit:
        """The best fit near one start."""
        from scipy.optimize import minimize  # Slow to import, and workers never fit.

        bounds = BOUNDS[: len(start)]
        # The fall in error alone cannot tell a flat valley from a minimum, so it must be slight.
        options = {"ftol": 1e-9, "gtol": 1e-4, "maxfun": 200}
        found = minimize(self.loss, start, jac=True, bounds=bounds, options=options)
        projection, share = _projection(found.x), 0.0
        if projection.uses_opponents:
            shares = projection.opponent_share(self.outlook.balance)
            share = float(shares[self._queries[:, self._pair]].mean())
        return Fit(projection, float(found.fun), len(self.scored), share)

    def fit_one(self) -> Fit:
        """The one-parameter model, from several starts."""
        count = len(self.scored)
        if count < MIN_EVENTS:
            error = self.loss(np.log([PAPER_PROJECTION.alpha]))[0] if count else np.nan
            return Fit(PAPER_PROJECTION, error, count, 0.0)
        return _best([self.descend(np.log([alpha])) for alpha in ALPHA_STARTS])

    def fit_four(self, one: Fit) -> Fit:
        """The four-parameter model. ``one`` is a special case of it, so the result is no worse."""
        if one.assumed:
            return one
        log_alpha = np.log(one.projection.alpha)
        starts = [np.array([log_alpha, np.log(beta), *rest]) for beta, *rest in OPPONENT_STARTS]
        nested = replace(one, projection=replace(one.projection, gamma=NO_SHARE_GAMMA))
        return _best([nested, *map(self.descend, starts)])


def _best(fits: list[Fit]) -> Fit:
    return min(fits, key=lambda fit: fit.mean_km)


def _projection(searched: Array) -> Projection:
    decays = np.clip(np.exp(searched[:2]), MIN_DECAY, MAX_DECAY)
    return Projection(*decays.tolist(), *searched[2:].tolist())


def _mean_and_slope(reading: Reading, decay: float) -> tuple[Array, Array]:
    sums, slopes = reading.sums(decay)
    mean = mean_point(sums)
    return mean, (slopes[1:] - mean * slopes[0]) / sums[0]


@kernel
def _error(located: Array, queries: Array, pair: Array, observed: Array) -> tuple[float, Array]:
    """The mean great-circle error, and its gradient in each query's latitude and longitude."""
    trig = np.empty((queries.shape[1], 4))
    for row in range(len(trig)):
        for axis in range(2):
            middle = (located[axis, queries[0, row]] + located[axis, queries[1, row]]) / 2
            trig[row, 2 * axis] = np.sin(np.radians(middle))
            trig[row, 2 * axis + 1] = np.cos(np.radians(middle))
    pull = np.zeros(located.shape)
    total = 0.0
    for event in range(len(pair)):
        row = pair[event]
        x, y, z = observed[0, event], observed[1, event], observed[2, event]
        # The observed point, in axes that point up, north and east from the predicted one.
        outward = x * trig[row, 3] + y * trig[row, 2]
        east = y * trig[row, 3] - x * trig[row, 2]
        north = z * trig[row, 1] - outward * trig[row, 0]
        up = z * trig[row, 0] + outward * trig[row, 1]
        aside = np.sqrt(north * north + east * east)
        total += np.arctan2(aside, up)
        if aside > 1e-12:
            for side in range(2):
                pull[0, queries[side, row]] -= north / aside
                pull[1, queries[side, row]] -= east / aside * trig[row, 1]
    scale = EARTH_RADIUS_KM / len(pair)
    return total * scale, pull * (scale * np.pi / 360)

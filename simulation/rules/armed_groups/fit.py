"""Fitting the projection: the least mean distance between predicted and observed events."""

from dataclasses import dataclass, replace

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.distance import EARTH_RADIUS_KM, unit_vectors
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.rules.armed_groups.encounters import Encounters, Projector
from marchland.simulation.rules.armed_groups.histories import HistorySums, packed
from marchland.simulation.rules.armed_groups.projection import (
    MAX_DECAY,
    MIN_DECAY,
    Projection,
    blend,
    mean_point,
)

# The search is over log alpha, log beta, gamma, eta and zeta.
MAX_LOGIT = 20.0
LOG_DECAY_BOUNDS = (np.log(MIN_DECAY), np.log(MAX_DECAY))
BOUNDS = (LOG_DECAY_BOUNDS, LOG_DECAY_BOUNDS, *[(-MAX_LOGIT, MAX_LOGIT)] * 3)
ALPHA_STARTS = (0.3, 1.0, 4.0)
OPPONENT_STARTS = ((1.0, -2.0, 0.0), (0.3, 0.0, -3.0), (3.0, -4.0, 2.0))  # beta, gamma, eta
SPREAD_STARTS = ((1.0, -2.0, 0.0, 1.0), (0.3, -1.0, 0.0, 3.0))  # and zeta
DELTAS = (0.0, 0.25, 0.5, 1.0)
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
        For each event, as in ``Projector``. By default both are the event's own time.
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
        self.projector = Projector(encounters, sides[first], time[first], cutoff[first])
        # Events that share their queries share a prediction.
        pairs, self._pair = np.unique([len(first), 1] @ query.reshape(2, -1), return_inverse=True)
        self._queries = np.stack(np.divmod(pairs, max(len(first), 1)))
        self._observed = unit_vectors(encounters.points[:, self.scored])

    def predictions(self, located: Array) -> Array:
        """The scored events' points (2, scored), from a point for each query of ``projector``."""
        return located[:, self._queries].mean(axis=1)[:, self._pair]

    def loss(self, searched: Array) -> tuple[float, Array]:
        """The mean error in km and its gradient, at the first one, four or five searched values."""
        projection, projector = _projection(searched), self.projector
        own, own_slope = _mean_and_slope(projector.own, projection.alpha)
        if not projection.uses_opponents:
            error, gradient = self._error(own)
            return error, np.array([(gradient * own_slope).sum()])
        opponents, opponent_slope = _mean_and_slope(projector.opponents, projection.beta)
        share = projector.share(projection)
        located = blend(own, opponents, share)
        error, gradient = self._error(located)
        toward = (gradient * (opponents - own)).sum(axis=0) * share * (1 - share)
        slopes = (
            gradient * own_slope * (1 - share),
            gradient * opponent_slope * share,
            toward,
            toward * projector.balance,
            *([toward * projector.contrast] if len(searched) > 4 else []),
        )
        return error, np.array([np.nansum(slope) for slope in slopes])

    def descend(self, start: Array) -> Fit:
        """The best fit near one start."""
        from scipy.optimize import minimize  # Slow to import, and workers never fit.

        bounds = BOUNDS[: len(start)]
        # The fall in error alone cannot tell a flat valley from a minimum, so it must be slight.
        options = {"ftol": 1e-9, "gtol": 1e-4, "maxfun": 200}
        found = minimize(self.loss, start, jac=True, bounds=bounds, options=options)
        projection = _projection(found.x)
        return Fit(projection, float(found.fun), len(self.scored), self._mean_share(projection))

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

    def fit_spread(self, four: Fit) -> Fit:
        """The model with zeta too, which is no worse than ``four``."""
        if four.assumed:
            return four
        log_alpha = np.log(four.projection.alpha)
        starts = [np.array([log_alpha, np.log(beta), *rest]) for beta, *rest in SPREAD_STARTS]
        return _best([four, *map(self.descend, starts)])

    def _error(self, located: Array) -> tuple[float, Array]:
        """The mean great-circle error, and its gradient in each query's latitude and longitude."""
        midpoints = np.radians(located[:, self._queries].mean(axis=1).T, order="C")
        gradient, events = np.zeros(located.shape), (self._queries, self._pair, self._observed)
        total = _summed_arcs(np.sin(midpoints), np.cos(midpoints), *events, gradient)
        scale = EARTH_RADIUS_KM / len(self._pair)
        # Each of the two actors moves the midpoint by half, and locations are in degrees.
        return total * scale, gradient * (scale * np.pi / 360)

    def _mean_share(self, projection: Projection) -> float:
        if not projection.uses_opponents:
            return 0.0
        return float(self.projector.share(projection)[self._queries[:, self._pair]].mean())


def best_delta(encounters: Encounters, sides: Array | None = None) -> float:
    """The weight of events' deaths under which the one-parameter model errs least."""
    fits = [Objective(replace(encounters, delta=each), sides=sides).fit_one() for each in DELTAS]
    return 0.0 if fits[0].assumed else DELTAS[fits.index(_best(fits))]


def _best(fits: list[Fit]) -> Fit:
    return min(fits, key=lambda fit: fit.mean_km)


def _projection(searched: Array) -> Projection:
    decays = np.clip(np.exp(searched[:2]), MIN_DECAY, MAX_DECAY)
    return Projection(*decays.tolist(), *searched[2:].tolist())


def _mean_and_slope(reading: HistorySums, decay: float) -> tuple[Array, Array]:
    sums, slopes = reading.sums(decay)
    mean = mean_point(sums)
    return mean, (slopes[1:] - mean * slopes[0]) / sums[0]


@inlined
def arc(
    sines: Array, cosines: Array, row: int, x: float, y: float, z: float
) -> tuple[float, float, float]:
    """The angle from a point to the unit vector (x, y, z), and its slopes in the point's radians.

    The point is a ``row`` of the sines and cosines of latitude and longitude.
    """
    # The vector in axes that point east, north and up from the point.
    outward = x * cosines[row, 1] + y * sines[row, 1]
    east = y * cosines[row, 1] - x * sines[row, 1]
    north = z * cosines[row, 0] - outward * sines[row, 0]
    up = z * sines[row, 0] + outward * cosines[row, 0]
    aside = np.sqrt(north * north + east * east)
    if aside <= 1e-12:
        return np.arctan2(aside, up), 0.0, 0.0
    return np.arctan2(aside, up), -north / aside, -east / aside * cosines[row, 0]


@kernel
def _summed_arcs(
    sines: Array, cosines: Array, queries: Array, pair: Array, observed: Array, slopes: Array
) -> float:
    """The sum of the angles from each event to its pair's midpoint. It adds up their slopes."""
    total = 0.0
    for event in range(len(pair)):
        row, x, y, z = pair[event], observed[0, event], observed[1, event], observed[2, event]
        angle, by_latitude, by_longitude = arc(sines, cosines, row, x, y, z)
        total += angle
        for side in range(2):
            slopes[0, queries[side, row]] += by_latitude
            slopes[1, queries[side, row]] += by_longitude
    return total

"""First clashes: the nearer two groups are, the likelier they are to start fighting.

In a month in which a group has any event, it first clashes with an active group at the distance d
that it has never fought with the chance

    rate * (max(d, 25 km) / 100 km) ** slope.

Where more groups are active than ever were in the history, they share the chances that those had.
Otherwise clashes would keep ever more groups alive. Distance governs only this onset.
Whether two groups go on fighting is a matter of memory.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.distance import EARTH_RADIUS_KM, haversine_km
from marchland.simulation.kernels.compile import inlined, kernel
from marchland.simulation.likelihood import maximize
from marchland.simulation.rules.armed_groups.chronicle import Chronicle
from marchland.simulation.rules.armed_groups.roster import sides_of
from marchland.simulation.rules.armed_groups.tracks import Tracks

NEAREST_KM, USUAL_KM = 25.0, 100.0
# Kim, Liu and Desmarais put a pair's chance of conflict at 0.01 to 0.02 within 100 km, and at 0.001
# at 500 km: 15 times less over ten times the distance. Their coefficient's error is a fifth of it.
PRIOR_SLOPE, USUAL_RATE = -np.log10(15), 1e-3
PRIOR_MEAN, PRIOR_SD = np.array([np.log(USUAL_RATE), PRIOR_SLOPE]), np.array([1.5, 0.25])
FITTED_MONTHS = 240
_EDGES = np.linspace(np.log(NEAREST_KM / USUAL_KM) - 0.01, np.log(21_000 / USUAL_KM), 339)


@inlined
def hazard(distance_km: float, rate: float, slope: float) -> float:
    """The chance of a first clash."""
    return rate * (max(distance_km, NEAREST_KM) / USUAL_KM) ** slope


@dataclass(frozen=True)
class Onsets:
    """The fitted ``rate`` a step and ``slope``, and the first clashes that they rest on.

    ``crowd`` is the most groups that were active together.
    """

    rate: float
    slope: float
    clashes: int
    crowd: int

    @classmethod
    def fit(cls, past: Chronicle, tracks: Tracks, actors: Array) -> Self:
        """A Poisson regression on log distance. ``actors`` numbers the tracks' groups."""
        from scipy import sparse  # Slow to import, and only fitting needs it.

        row = np.full(len(past.roster.roles), -1)
        row[actors] = np.arange(len(actors))
        sides, periods = row[sides_of(past.pair)], len(past.observed)
        between = np.flatnonzero((sides >= 0).all(axis=0) & (sides[0] != sides[1]))
        firsts = between[np.unique(past.pair[between], return_index=True)[1]]
        # How many periods before the end each pair first met, so that never is zero.
        ago = sparse.csr_array(
            (periods - past.period[firsts], sides[:, firsts]), (len(actors),) * 2
        )
        ago = ago + ago.T + (periods + 1) * sparse.eye_array(len(actors), dtype=int)
        seen, exposed = np.zeros((2, len(_EDGES) - 1))
        for period in range(max(periods - int(FITTED_MONTHS / past.months_per_step), 0), periods):
            known = np.isfinite(tracks.silent_months[:, period])
            active = np.flatnonzero(known & (tracks.district[:, period] >= 0))
            busy = np.intersect1d(active, sides[:, past.during(period)])
            position = tracks.position[..., period]
            km = haversine_km(*position[:, busy, None], *position[:, active])
            logs = np.log(np.maximum(km, NEAREST_KM) / USUAL_KM)
            first = periods - ago[busy].toarray()[:, active]
            exposed += np.histogram(logs[first >= period], _EDGES)[0] * past.months_per_step
            seen += np.histogram(logs[first == period], _EDGES)[0] / 2  # Both sides were busy.
        terms = np.stack([np.ones(len(seen)), (_EDGES[1:] + _EDGES[:-1]) / 2])

        def log_posterior(values: Array) -> tuple[float, Array]:
            mean, z = exposed * np.exp(values @ terms), (values - PRIOR_MEAN) / PRIOR_SD
            value = seen @ (values @ terms) - mean.sum() - z @ z / 2
            return value, terms @ (seen - mean) - z / PRIOR_SD

        def information(values: Array) -> Array:
            return terms * (exposed * np.exp(values @ terms)) @ terms.T + np.diag(PRIOR_SD**-2)

        log_rate, slope = maximize(log_posterior, information, PRIOR_MEAN, "first clashes")
        rate, crowd = (
            np.exp(log_rate) * past.months_per_step,
            (tracks.district >= 0).sum(axis=0).max(),
        )
        return cls(float(rate), float(slope), round(seen.sum()), max(int(crowd), 1))

    def opponents(self, busy: Array, lanes: Array, vectors: Array, uniform: Array) -> Array:
        """The group of its replicate that each of the ``busy`` rows would clash with, or -1.

        The other arrays have all groups on their last axis. ``vectors`` are NaN off the map.
        """
        active, lane = np.flatnonzero(~np.isnan(vectors[0])), lanes[busy]
        spans = np.searchsorted(lanes[active], [lane, lane + 1])
        others = spans[1] - spans[0] - 1
        # Each opponent has a stretch as long as its chance, and the number falls in one or in none.
        left = uniform[busy] * np.maximum(others / self.crowd, 1)
        chosen = np.full(len(busy), -1)
        _choose(busy, active, spans, vectors, left, self.rate, self.slope, chosen)
        return chosen


@kernel
def _choose(
    busy: Array,
    active: Array,
    spans: Array,
    vectors: Array,
    left: Array,
    rate: float,
    slope: float,
    chosen: Array,
) -> None:
    most = max(hazard(0.0, rate, slope), hazard(np.pi * EARTH_RADIUS_KM, rate, slope))
    for at in range(len(busy)):
        for place in range(spans[0, at], spans[1, at]):
            if left[at] > most * (spans[1, at] - place):
                break
            group, other, chord = busy[at], active[place], 0.0
            for axis in range(3):
                chord += (vectors[axis, group] - vectors[axis, other]) ** 2
            if other != group:
                left[at] -= hazard(np.sqrt(chord) * EARTH_RADIUS_KM, rate, slope)
            if left[at] < 0:
                chosen[at] = other
                break

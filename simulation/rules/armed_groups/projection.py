"""The equations of projected actor locations (Kim, Liu and Desmarais, 2023, section 1).

An actor's location is a blend of two recency-weighted means: that of its own events, and that of
all events of its past opponents. The rule and the study both project through this module.
"""

from dataclasses import dataclass

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError

# The article prints this offset in the exponent. Its authors' code adds it to the denominator.
OFFSET = 0.01
MIN_DECAY, MAX_DECAY = 0.01, 20.0  # A fit's range: from all days alike to only the latest.
LEAST_SPREAD = 0.1  # In degrees. Events are seldom located more finely.


@dataclass(frozen=True)
class Projection:
    """The four parameters. Given ``alpha`` alone, this is the one-parameter model.

    Parameters
    ----------
    alpha, beta
        How fast the weight of the actor's own events, and of its opponents', falls with age.
    gamma
        The log odds of the opponents' share.
    eta
        How that share changes as the actor's own history lengthens.
    zeta
        How it changes as the actor's events grow more spread out than its opponents'. The paper
        proposes such a term, and gives it no form.
    """

    alpha: float
    beta: float = 1.0
    gamma: float = -np.inf
    eta: float = 0.0
    zeta: float = 0.0

    def __post_init__(self) -> None:
        for name, decay in (("alpha", self.alpha), ("beta", self.beta)):
            if not 0 <= decay <= MAX_DECAY:
                raise MarchlandError(f"{name} must lie between 0 and {MAX_DECAY:g}, not {decay}.")

    @property
    def uses_opponents(self) -> bool:
        """False for the one-parameter model."""
        return self.gamma > -np.inf

    def opponent_share(self, balance: Array, contrast: Array | float = 0.0) -> Array:
        """The paper's pi. It is zero where ``balance`` is NaN, for want of an opponent."""
        share = 0.5 + 0.5 * np.tanh((self.gamma + self.eta * balance + self.zeta * contrast) / 2)
        return np.where(np.isnan(balance), 0.0, share)


def recency_weights(age_days: Array, decay: float) -> Array:
    """The paper's w(e), where ``decay`` is alpha or beta. None underflows up to ``MAX_DECAY``."""
    return 1 / (age_days**decay + OFFSET)


def recency_slopes(age_days: Array, decay: float) -> Array:
    """The derivative of w(e) in the log of ``decay``, which the fit follows."""
    weights = recency_weights(age_days, decay)
    return -decay * np.log(age_days) * weights * (1 - OFFSET * weights)


def history_balance(own_count: Array, opponent_count: Array) -> Array:
    """The paper's v, from the two histories' numbers of events. NaN with no opponent."""
    count = np.where(opponent_count > 0, opponent_count, np.nan)
    return (own_count / count) ** (1 / np.sqrt(count))


def spread_contrast(own: Array, opponents: Array) -> Array:
    """The log ratio of two histories' spreads, from their ``moments``. NaN if either is empty."""
    own, opponents = (mean_point(each) for each in (own, opponents))
    variances = [
        each[2] - each[0] ** 2 - each[1] ** 2 + LEAST_SPREAD**2 for each in (own, opponents)
    ]
    return np.log(variances[0] / variances[1]) / 2


def moments(points: Array) -> Array:
    """What each of (2, event) points adds to a history: 1, itself and its square. (4, event)."""
    return np.stack([np.ones(points.shape[1]), *points, points[0] ** 2 + points[1] ** 2])


def severity(deaths: Array, delta: float) -> Array:
    """The factor on w(e) for an event's deaths, which the paper proposes. Unknown counts as one."""
    return (1 + np.where(np.isnan(deaths), 1.0, deaths)) ** delta


def mean_point(sums: Array) -> Array:
    """Latitude and longitude (2, ...) from sums (3, ...) of w, w * latitude and w * longitude.

    An empty history gives NaN, never the point (0, 0).
    """
    return sums[1:] / np.where(sums[0] > 0, sums[0], np.nan)


def blend(own: Array, opponents: Array, share: Array) -> Array:
    """The projected location, from the two mean points (2, ...) and the opponents' share."""
    return np.where(share > 0, own + share * (opponents - own), own)


def unwrapped(longitude: Array) -> Array:
    """Longitudes that can be averaged: if they span over 180 degrees, about their circular mean."""
    if not longitude.size or np.ptp(longitude) <= 180:
        return longitude
    middle = np.angle(np.exp(1j * np.radians(longitude)).sum(), deg=True)
    return longitude - 360 * np.round((longitude - middle) / 360)


def wrapped(points: Array) -> Array:
    """Points (2, ...) with their longitudes back between -180 and 180."""
    return np.stack([points[0], points[1] - 360 * np.round(points[1] / 360)])

"""The user's own drivers, such as prices or rainfall: lagged, shrunk associations with events.

A covariate offers 13 terms: a district's usual level, and its departure from that level 1 to 12
months earlier. They are fitted to what the rest of the event process leaves unexplained.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import Panel
from marchland.simulation.rule import Basis
from marchland.simulation.rules.events.drivers import MONTHS_FITTED
from marchland.simulation.rules.events.equations import GAINS, TRENDS, YEAR
from marchland.simulation.rules.events.fit import SURPRISE, Cases, fit_coefficients

#: A forecast takes every series whose name starts so as a covariate.
PREFIX = "covariate:"
LAGS = 12
FARTHEST = 4.0  # In standard deviations. No association is extended beyond it.
SEASON_YEARS = 4
# The prior: the odds of the level and of each lag against no effect, and the size of an effect on
# the log rate for each standard deviation.
ODDS = np.r_[0.05, 0.04 / np.arange(1, LAGS + 1)]
USUAL_EFFECT = 0.25
NEGLIGIBLE = 0.05  # A term with less chance than this is dropped.
ROUNDS, TURNS = 3, 2
FEWEST_GROUPS = 8


@dataclass(frozen=True, kw_only=True, eq=False)
class Covariate:
    """One covariate at the end of the history, and its association with the rate of events.

    Attributes
    ----------
    name, last
        Its series, and each district's last value. Where there is none, the others' median.
    offset
        What is added before the logarithm is taken. None if there are negative values, which are
        used as they are.
    usual, departures
        The last month's terms, in standard deviations: shapes (district,) and (lag, district).
    scales
        Those two standard deviations.
    persistence
        The part of a departure that is left a month later.
    slopes
        The change in the log rate for each term: the usual level, and then the lags.
    doubt
        Their standard error, relative to their size.
    """

    name: str
    last: Array
    offset: float | None
    usual: Array
    departures: Array
    scales: Array
    persistence: float
    slopes: Array
    doubt: float = 1.0

    def transformed(self, values: ArrayLike) -> Array:
        """Values on the scale of the fit."""
        return _transformed(np.asarray(values), self.offset)

    def absorbed(self, changes: Array, values: Array) -> Array:
        """The terms' changes from the baseline, one month on: shape (term, district, replicate).

        ``values`` are that month's, which differ from :attr:`last` only under an intervention.
        """
        baseline = np.broadcast_to(self.last[:, None], values.shape)
        change = np.where(
            values == baseline, 0, self.transformed(values) - self.transformed(baseline)
        )
        departure = change - changes[0]
        return np.concatenate([[changes[0] + GAINS[YEAR] * departure, departure], changes[1:-1]])

    def log_factor(self, month: int, changes: Array) -> Array:
        """Its part of the log rate in a month of the run, shape (district, replicate).

        Departures after the history are unknown, so the last one fades by its persistence.
        """
        total = np.zeros(changes.shape[1:])
        for lag in np.flatnonzero(self.slopes).tolist():
            if lag == 0:
                term = self.usual
            else:
                term = self.departures[max(lag - month, 0)] * self.persistence ** max(
                    month - lag, 0
                )
            term = term[:, None] + changes[lag] / self.scales[min(lag, 1)]
            total += self.slopes[lag] * term.clip(-FARTHEST, FARTHEST)
        return total

    def basis(self) -> Basis:
        """The association in words."""
        step, rise = np.log(1.1), "10% higher"
        if self.offset is None:
            step, rise = self.scales[1], f"{self.scales[1]:.2g} higher"
        level, lagged = self.slopes[0] / self.scales[0], self.slopes[1:] / self.scales[1]
        found = []
        if lagged.any():
            lag = int(np.abs(lagged).argmax()) + 1
            found.append(
                f"A value {rise} than a district's usual one goes with "
                f"{np.exp(step * lagged.sum()):.3f} times the events, mostly {lag} "
                f"month{'s' * (lag > 1)} later."
            )
        if level:
            found.append(
                f"A district whose usual value is {rise} has {np.exp(step * level):.3f} times the "
                "events that its past would suggest."
            )
        detail = (
            " ".join([*found, "This is a shrunk association, not a cause."])
            if found
            else "No association with events was found, so changing it changes nothing."
        )
        return Basis("fitted", f"Covariate {self.name.removeprefix(PREFIX)}", detail)


def fit_with_covariates(
    names: Sequence[str], panel: Panel, cases: Cases
) -> tuple[Array, Array, tuple[Covariate, ...]]:
    """The process's coefficients and their covariance, and the covariates of those names.

    A covariate must first show in what the process leaves unexplained. The process's trends will
    have taken up a part of it, so the two are then fitted in turn, starting from no trends.
    """
    for name in names:
        if name not in panel.series or name in ("events", "deaths", "presence"):
            raise MarchlandError(
                f"The covariate {name!r} is no table's column. Add a [tables.NAME] section that "
                "has it, or correct the name."
            )
    coefficients, covariance = fit_coefficients(cases)
    prepared = [_prepared(name, panel, cases) for name in sorted(names)]
    found, _ = _with_slopes(prepared, cases, coefficients)
    shown = [each for each in prepared if found[each[0].name].slopes.any()]
    if shown:
        coefficients[TRENDS] = 0
        for _ in range(TURNS):
            refitted, factor = _with_slopes(shown, cases, coefficients)
            coefficients, covariance = fit_coefficients(
                replace(cases, season=cases.season * factor)
            )
        found |= refitted
    return coefficients, covariance, tuple(found.values())


def _with_slopes(
    prepared: Sequence[tuple[Covariate, Array]], cases: Cases, coefficients: Array
) -> tuple[dict[str, Covariate], Array]:
    """Each covariate fitted to what the others leave over, and their factor on each case."""
    found = {each.name: each for each, _ in prepared}
    mean, factor = cases.mean(coefficients), np.ones(len(cases.events))
    for _ in range(ROUNDS if len(mean) else 0):
        for each, terms in prepared:
            dispersion = cases.dispersion(coefficients, mean * factor)
            slopes, error = _shrunk_slopes(terms, cases, mean * factor, dispersion)
            if slopes.any():
                old, factor = found[each.name], factor * np.exp(slopes @ terms)
                doubt = min(old.doubt, error / np.abs(slopes).sum())
                found[each.name] = replace(old, slopes=old.slopes + slopes, doubt=doubt)
    return found, factor


def _transformed(values: Array, offset: float | None) -> Array:
    return values if offset is None else np.log(np.maximum(values + offset, 1e-300))


def _prepared(name: str, panel: Panel, cases: Cases) -> tuple[Covariate, Array]:
    """A covariate with no slopes yet, and its terms in each case, shape (term, case).

    Where it is unknown, a term is that of an ordinary district in an ordinary month.
    """
    values = np.array(panel.series[name][-MONTHS_FITTED - 1 :], dtype=float)
    known = values[np.isfinite(values)]
    offset = None
    if len(known) and known.min() >= 0 and known.max() > 0:
        offset = 0.1 * float(known.mean()) * bool(known.min() == 0)
    usual, departures = _departures(_transformed(values, offset))
    departures = _out_of_season(departures)
    # The level is measured from that of the districts which have the events.
    level = usual[cases.month - 1, cases.district]
    weight = np.isfinite(level) * cases.weight * (cases.events + 0.01)
    usual -= np.nan_to_num(level) @ weight / weight.sum() if weight.any() else np.nan
    scales = np.array([_size(usual - _center(usual)), _size(departures)])
    usual = np.nan_to_num(usual / scales[0]).clip(-FARTHEST, FARTHEST)
    departures = (departures / scales[1]).clip(-FARTHEST, FARTHEST)
    persistence = float(np.clip(_center(departures[1:] * departures[:-1]), 0, 0.95))
    filled = np.zeros((LAGS + len(values), values.shape[1]))
    last = np.full(values.shape[1], np.median(known) if len(known) else 0.0)
    for month, row in enumerate(departures, LAGS):
        filled[month] = np.where(np.isnan(row), persistence * filled[month - 1], row)
        last = np.where(np.isfinite(values[month - LAGS]), values[month - LAGS], last)
    lagged = filled[cases.month + LAGS - np.arange(1, LAGS + 1)[:, None], cases.district]
    covariate = Covariate(
        name=name,
        last=last,
        offset=offset,
        usual=usual[-1],
        departures=filled[: -LAGS - 1 : -1],
        scales=scales,
        persistence=persistence,
        slopes=np.zeros(1 + LAGS),
    )
    return covariate, np.vstack([usual[cases.month - 1, cases.district], lagged])


def _departures(values: Array) -> tuple[Array, Array]:
    """Each district's fading mean after each month, and each month's departure from the last."""
    usual, departures = np.full((2, *values.shape), np.nan)
    now, seen = np.full(values.shape[1], np.nan), np.zeros(values.shape[1])
    for month, row in enumerate(values):
        known = np.isfinite(row)
        departures[month, known] = (row - now)[known]
        seen = seen + GAINS[YEAR] * (known - seen)
        moved = now + GAINS[YEAR] / np.maximum(seen, GAINS[YEAR]) * departures[month]
        now = usual[month] = np.where(known, np.where(np.isnan(now), row, moved), now)
    return usual, departures


def _out_of_season(departures: Array) -> Array:
    """Less the yearly cycle that the districts share, which the process's own season covers."""
    shared = np.array([_center(row) if np.isfinite(row).any() else np.nan for row in departures])
    if np.isfinite(shared).sum() < 12 * SEASON_YEARS:
        return departures
    months = np.arange(len(shared)) % 12
    cycle = np.array([_center(shared[months == month]) for month in range(12)])
    noise = _center((shared - cycle[months]) ** 2) / (np.isfinite(shared).sum() / 12 - 1)
    cycle -= cycle.mean()
    return departures - cycle[months, None] * (1 - noise / max(cycle.var(), noise, 1e-300))


def _center(values: Array) -> float:
    """The mean of what is known, or 0."""
    return float(np.nansum(values) / max(np.isfinite(values).sum(), 1))


def _size(values: Array) -> float:
    """The root mean square, or 1 if nothing varies beyond rounding."""
    size = _center(values**2) ** 0.5
    return size if size > 1e-9 else 1.0


def _shrunk_slopes(
    terms: Array, cases: Cases, mean: Array, dispersion: Array
) -> tuple[Array, float]:
    """Posterior mean slopes if at most one term matters, and their standard error.

    Each term's estimate is one scoring step. Its variance is the largest of the model's and of
    those clustered by district, month and half-year, since neighbors in time and space err alike.
    """
    weight = cases.weight / (1 + dispersion * mean)
    events = np.minimum(cases.events, SURPRISE * (1 + mean) * 2)
    expected = weight * mean * (weight @ events + 1e-9) / (weight @ mean + 1e-9)
    terms = terms - (terms @ expected / expected.sum())[:, None]
    information = terms**2 @ expected + 1e-9
    estimate = terms @ (weight * events - expected) / information
    scores = terms * (weight * events - expected * (1 + estimate[:, None] * terms))
    noise = terms**2 @ (expected * cases.weight / cases.stands_for) + 1e-9
    for groups in (cases.district, cases.month, cases.month // 6):
        if (count := len(np.unique(groups))) >= FEWEST_GROUPS or groups is cases.month:
            sums = np.array([np.bincount(groups, each) for each in scores])
            noise = np.maximum(noise, np.sum(sums**2, axis=1) * count / max(count - 2, 1))
    variance = noise / information**2
    trust = USUAL_EFFECT**2 / (USUAL_EFFECT**2 + variance)
    evidence = np.log(ODDS) + (np.log1p(-trust) + trust * estimate**2 / variance) / 2
    chances = np.exp(evidence - np.logaddexp.reduce(np.r_[0, evidence]))
    chances[(chances < NEGLIGIBLE) | (evidence <= np.log(ODDS) + 1)] = 0
    slopes = chances * trust * estimate
    second_moment = chances @ (trust * variance + (trust * estimate) ** 2)
    return slopes, float(np.sqrt(max(second_moment - slopes.sum() ** 2, 0)))

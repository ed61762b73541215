"""Weights fitted to observed outcomes, with the experts' weights as the prior.

Each free weight has a normal prior around its value in the map, and each observed column has normal
noise of its own, estimated from the residuals. The fit is the posterior's mode within [-1, 1].
Intervals and held-out errors treat the model as linear in the weights near that mode.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from marchland.scenarios.readers.maps.contents import Link
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rule import Basis
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap

SPREAD = 0.2
LEAST_NOISE = 1e-3
NOISE_ROUNDS = 8
MAX_SLOPES = 50_000_000
Spread = float | Mapping[Link, float]


@dataclass(frozen=True, kw_only=True)
class MapFit:
    """A map after fitting.

    Attributes
    ----------
    links
        Each free link's ``prior``, ``spread``, ``fitted`` weight and 95% interval. ``learned`` is
        the share of the prior's variance that the data removed; near 0, they say nothing of it.
    errors
        Each outcome's root mean square error ``before`` and ``after`` fitting, and ``held_out``,
        with each case or district left out in turn.
    ignored
        Columns of the table that were not used.
    assumed
        Drivers that the cases have no column for, which took their usual starts.
    """

    map: ConceptMap
    links: pd.DataFrame
    errors: pd.DataFrame
    ignored: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()

    def basis(self) -> Basis:
        """What was fitted, for a report."""
        informed = int((self.links.learned >= 0.5).sum())
        return Basis(
            "fitted",
            "Fitted weights",
            f"{len(self.links)} weights were fitted to {self.errors.observed.sum()} values, with "
            f"the map's as the prior. The data at least halve the variance of {informed} of them. "
            "A good fit shows association, and does not show that a link is a cause.",
        )


def posterior_mode(
    predict: Callable[[ConceptMap], Array],
    prior: ConceptMap,
    observed: pd.DataFrame,
    units: Array,
    spread: Spread,
    links: Iterable[Link] | None,
    *,
    nudge: float,
) -> MapFit:
    """Fit the weights of ``links`` so that ``predict``, shape (outcome, row), nears ``observed``.

    Parameters
    ----------
    units
        Rows of one unit are held out together, and their errors may be correlated.
    nudge
        How far a weight is moved to measure a slope.
    """
    from scipy.optimize import least_squares  # Slow to import, and most maps are not fitted.

    free, cells, deviation = _free(prior, spread, links)
    seen = observed.notna().to_numpy().T
    outcome, row = np.nonzero(seen)
    if len(free) * (len(row) + len(free)) > MAX_SLOPES:
        raise MarchlandError(
            f"{len(free):,} links and {len(row):,} observed values are too many to fit together. "
            "Name the uncertain links, or use fewer rows."
        )
    center, values, count = prior.weights[cells], observed.to_numpy().T[seen], seen.sum(axis=1)

    def with_weights(weights: Array) -> ConceptMap:
        full = prior.weights.copy()
        full[cells] = weights
        return replace(prior, weights=full)

    def errors(weights: Array) -> Array:
        return predict(with_weights(weights))[seen] - values

    def rms(errors: Array) -> Array:
        return np.sqrt(np.bincount(outcome, errors**2) / count)

    def residuals(weights: Array) -> Array:
        return np.concatenate([errors(weights) / noise[outcome], (weights - center) / deviation])

    def jacobian(weights: Array) -> Array:
        moves = np.where(weights + nudge > 1, -nudge, nudge)
        base = errors(weights)
        slopes = np.array([errors(weights + move) - base for move in np.diag(moves)]).T / moves
        return np.vstack([slopes / noise[outcome, None], np.diag(1 / deviation)])

    before = errors(center)
    noise, weights = np.maximum(rms(before), LEAST_NOISE), center
    for _ in range(NOISE_ROUNDS):
        found = least_squares(
            residuals, weights, jacobian, (-1, 1), ftol=1e-5, xtol=1e-5, max_nfev=40
        )
        weights, after, slopes = found.x, errors(found.x), found.jac[: len(row)]
        covariance = np.linalg.inv(found.jac.T @ found.jac)
        used = np.bincount(outcome, ((slopes @ covariance) * slopes).sum(axis=1))
        # One made-up case as wrong as the prior keeps a few lucky ones from passing for exact.
        variance = (count * rms(after) ** 2 + rms(before) ** 2 / count) / (count - used + 1 / count)
        last, noise = noise, np.maximum(np.sqrt(variance), LEAST_NOISE)
        if np.allclose(noise, last, rtol=0.05):
            break
    held_out = np.empty(len(row))
    for rows in pd.Series(row).groupby(units[row]).indices.values():
        leverage = slopes[rows] @ covariance @ slopes[rows].T
        scale = last[outcome[rows]]
        held_out[rows] = scale * np.linalg.solve(np.eye(len(rows)) - leverage, after[rows] / scale)
    error = np.sqrt(np.diag(covariance))
    if len(set(units)) < len(units):
        # A unit's errors may persist over its rows: the sandwich of Liang and Zeger (1986).
        gradients = pd.DataFrame(slopes * (held_out / last[outcome])[:, None])
        by_unit = gradients.groupby(units[row]).sum().to_numpy()
        sandwich = covariance @ (by_unit.T @ by_unit + np.diag(deviation**-2.0)) @ covariance
        error = np.clip(np.sqrt(np.diag(sandwich)), error, deviation)
    table = pd.DataFrame(free, columns=["source", "target"]).assign(
        prior=center,
        spread=deviation,
        fitted=weights,
        low=np.maximum(weights - 1.96 * error, -1),
        high=np.minimum(weights + 1.96 * error, 1),
        learned=(1 - (error / deviation) ** 2).round(9).clip(0),
    )
    scores = {"before": rms(before), "after": rms(after), "held_out": rms(held_out)}
    return MapFit(
        map=with_weights(weights),
        links=table,
        errors=pd.DataFrame({"outcome": observed.columns, "observed": count, **scores}),
    )


def _free(
    prior: ConceptMap, spread: Spread, links: Iterable[Link] | None
) -> tuple[list[Link], tuple[Array, Array], Array]:
    """The links to fit, their cells among the weights, and their priors' standard deviations."""
    known = [link[:2] for link in prior.links()]
    free = known if links is None else list(dict.fromkeys((a, b) for a, b in links))
    for source, target in (*free, *(spread if isinstance(spread, Mapping) else ())):
        if not prior.linked[prior.number(source), prior.number(target)]:
            raise MarchlandError(
                f"The map has no link from {source!r} to {target!r}. Add it, with the weight 0 if "
                "you know no better."
            )
    deviation = np.array(
        [spread.get(k, SPREAD) if isinstance(spread, Mapping) else spread for k in free]
    )
    if not free or not np.all((deviation > 0) & (deviation <= 10)):
        raise MarchlandError("Fit at least one link, each with a spread above 0 and up to 10.")
    source, target = np.array([[prior.number(end) for end in link] for link in free]).T
    return free, (source, target), deviation

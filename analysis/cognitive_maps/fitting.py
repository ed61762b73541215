"""Weights fitted to cases or to a scenario's districts, with the experts' weights as the prior.

Each free weight has a normal prior around its value in the map. A scenario is fitted by
``calibrate``. For cases, each observed column has normal noise of its own, estimated from the
residuals, and the fit is the posterior's mode within [-1, 1]. Intervals and held-out errors then
treat the model as linear in the weights near that mode.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from marchland.analysis.cognitive_maps.running import DRAWS, TO_THE_LIMIT, concept_values, draws_of
from marchland.scenarios.expert_ranges import weight_key
from marchland.scenarios.files import PathLike
from marchland.scenarios.readers.maps.contents import Link, same_name
from marchland.scenarios.readers.numbers import cell_ref, numbers
from marchland.scenarios.readers.table import Tabular, read_table
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.arrays import Array
from marchland.simulation.engine import Engine
from marchland.simulation.errors import MarchlandError, suggestion
from marchland.simulation.interventions import Intervention
from marchland.simulation.recording import record_run
from marchland.simulation.rule import Basis
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap
from marchland.simulation.world import World

SPREAD = 0.2
LEAST_NOISE = 1e-3
NOISE_ROUNDS = 8
NUDGE = 1e-5  # How far a weight is moved to measure a slope.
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
        with each case left out in turn. A scenario's fit has none held out.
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


def fit_weights(
    rule: CognitiveMap,
    cases: Tabular,
    *,
    spread: Spread = SPREAD,
    links: Iterable[Link] | None = None,
) -> MapFit:
    """Fit one map to cases, such as districts or wars, each taken to be at rest.

    Parameters
    ----------
    rule
        The map with its dynamics. Its weights are the prior's means.
    cases
        A row for each case, and columns named after concepts. A driver's column is an input, and
        any other is an outcome, which may have empty cells.
    spread
        The prior's standard deviation: one for all, or one for each link, with 0.2 for the rest.
    links
        The (source, target) pairs that may change. By default all.

    Returns
    -------
    MapFit
        The fitted ``map``, each weight's interval in ``links``, and the ``errors``.

    Examples
    --------
    >>> import pandas as pd
    >>> prior = marchland.ConceptMap.from_links([("aid", "jobs", 0.5)])
    >>> cases = pd.DataFrame({"aid": [0.2, 0.5, 0.9], "jobs": [0.06, 0.149, 0.264]})  # Invented.
    >>> fit = marchland.fit_weights(marchland.CognitiveMap(map=prior, memory=0), cases)
    >>> fit.links.fitted.round(1).tolist()
    [0.3]
    """
    concepts, drivers = rule.map.concepts, rule.map.drivers
    table = read_table(cases, expect=concepts)
    columns = _columns(table, concepts, *rule.bounds)
    inputs = {name: numbers(columns[name]) for name in drivers if name in columns}
    for name, values in inputs.items():
        for row in np.flatnonzero(np.isnan(values))[:1]:
            raise MarchlandError(
                f"{cell_ref(columns[name], row)}: a driver needs a value in every case. Fill it "
                "in, or remove the row."
            )
    observed = _observed(table, columns, [name for name in concepts if name not in drivers])
    world = World.from_edges([], ids=map(str, range(len(table))))
    holds = [Intervention(target=name, hold=values) for name, values in inputs.items()]
    resting = replace(rule, **TO_THE_LIMIT, couplings=(), initial={**rule.initial, **inputs})
    if draws_of(rule) > 1:  # One draw for each case would be noise that the weights were fitted to.
        starts = concept_values(Engine(world, [resting], replicates=DRAWS), concepts).mean(axis=2)
        resting = replace(resting, initial=dict(zip(concepts, starts, strict=True)))

    def run(changed: CognitiveMap) -> Engine:
        engine = Engine(world, [changed], interventions=holds)
        engine.step()
        return engine

    def predict(concept_map: ConceptMap) -> Array:
        return concept_values(run(replace(resting, map=concept_map)), list(observed))[:, :, 0]

    fit = _posterior_mode(predict, rule.map, observed, spread, links)
    restless = run(replace(resting, map=fit.map, tolerance=1e-5)).state[rule.keys["unsettled"]]
    if restless.any():
        raise MarchlandError(
            f"The map never comes to rest in row {table.index[restless.argmax()]} of "
            f"{table.attrs['source']}, so it cannot be fitted there. Lower gain or steepness."
        )
    ignored = tuple(table.columns.drop([cells.name for cells in columns.values()]))
    assumed = tuple(name for name in drivers if name not in inputs)
    return replace(fit, ignored=ignored, assumed=assumed)


def fit_scenario_weights(
    scenario: PathLike | Scenario,
    observed: Tabular,
    *,
    rule: str | None = None,
    spread: Spread = SPREAD,
    links: Iterable[Link] | None = None,
    replicates: int = 16,
) -> MapFit:
    """Fit a scenario's map, with its couplings and other rules, to values seen in its districts.

    This calls :func:`calibrate` with a key for each weight, and takes the posterior's mean.

    Parameters
    ----------
    scenario
        A scenario or its file.
    observed
        A column ``district``, columns named after concepts or other fields and, unless all are
        of the last step, a column ``step`` or ``date``.
    rule
        The map's name, if the scenario has several.
    spread, links
        As for :func:`fit_weights`.
    replicates
        How many are averaged for the ``errors``, in which counts are square roots.

    Returns
    -------
    MapFit
        The fitted ``map``, each weight's interval in ``links``, and the ``errors``.
    """
    from marchland.analysis.calibration.calibrate import calibrate  # Slow to import.

    loaded = load_scenario(scenario, {"calibrate": None})
    maps = {n: each.map for n, each in loaded.setup.rules.items() if isinstance(each, CognitiveMap)}
    name = rule or (next(iter(maps)) if len(maps) == 1 else "")
    if name not in maps:
        raise MarchlandError(f"Name the cognitive map to fit with rule. {suggestion(name, maps)}")
    free, cells, deviation = _free(maps[name], spread, links)
    center, weights = maps[name].weights[cells], maps[name].weights.copy()
    keys = {
        weight_key(name, *link): {"range": [-1, 1], "normal": prior}
        for link, *prior in zip(free, center.tolist(), deviation.tolist(), strict=True)
    }
    result = calibrate(loaded, keys=keys, observed=observed)
    draws, seen = result.posterior[list(keys)], result.simulator.observations
    weights[cells] = draws.mean().to_numpy()
    low, high = draws.quantile([0.025, 0.975]).to_numpy()
    table = pd.DataFrame(free, columns=["source", "target"]).assign(
        prior=center,
        spread=deviation,
        fitted=weights[cells],
        low=low,
        high=high,
        learned=result.keys["learned"],
    )

    def error(model: Scenario) -> Array:
        steps, engine = int(seen.steps[-1]), model.engine(replicates=replicates)
        run = record_run(engine, steps, seen.fields).values
        means = seen.leveled(np.array([run[each][seen.steps] for each in seen.fields])).mean(-1)
        return np.sqrt(np.nanmean((means - seen.leveled(seen.values)) ** 2, axis=(1, 2)))

    errors = {
        "outcome": seen.fields,
        "observed": np.isfinite(seen.values).sum(axis=(1, 2)),
        "before": error(loaded),
        "after": error(loaded.with_settings(draws.mean().to_dict())),
        "held_out": np.nan,
    }
    fitted = replace(maps[name], weights=weights)
    return MapFit(map=fitted, links=table, errors=pd.DataFrame(errors), ignored=result.ignored)


def _posterior_mode(
    predict: Callable[[ConceptMap], Array],
    prior: ConceptMap,
    observed: pd.DataFrame,
    spread: Spread,
    links: Iterable[Link] | None,
) -> MapFit:
    """Fit the weights so that ``predict``, shape (outcome, row), nears ``observed``."""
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
        moves = np.where(weights + NUDGE > 1, -NUDGE, NUDGE)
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
    for rows in pd.Series(row).groupby(row).indices.values():
        leverage = slopes[rows] @ covariance @ slopes[rows].T
        scale = last[outcome[rows]]
        held_out[rows] = scale * np.linalg.solve(np.eye(len(rows)) - leverage, after[rows] / scale)
    error = np.sqrt(np.diag(covariance))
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


def _columns(
    table: pd.DataFrame, concepts: Iterable[str], low: float, high: float
) -> dict[str, pd.Series]:
    """The cells of each concept that the table has, checked against its range."""
    headings = {same_name(heading): heading for heading in table.columns}
    found = {n: table[headings[same_name(n)]] for n in concepts if same_name(n) in headings}
    for cells in found.values():
        values = numbers(cells)
        for row in np.flatnonzero((values < low) | (values > high))[:1]:
            raise MarchlandError(
                f"{cell_ref(cells, row)}: {values[row]:g} is outside {low:g} to {high:g}. "
                "Rescale the column to that range."
            )
    return found


def _observed(table: pd.DataFrame, columns: dict[str, pd.Series], names: list[str]) -> pd.DataFrame:
    values = pd.DataFrame({name: numbers(columns[name]) for name in names if name in columns})
    if values.count().sum() == 0:
        raise MarchlandError(
            f"{table.attrs['source']} has no outcome to fit to. Name a column after a concept "
            f"that has an incoming link. {suggestion('', names)}"
        )
    return values.dropna(axis=1, how="all")

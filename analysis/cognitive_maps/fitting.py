"""Weights fitted to cases or to a scenario's districts, with the experts' weights as the prior.

Each free weight has a normal prior around its value in the map, and each observed column has normal
noise of its own, estimated from the residuals. The fit is the posterior's mode within [-1, 1].
Intervals and held-out errors treat the model as linear in the weights near that mode.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from marchland.analysis.cognitive_maps.running import DRAWS, TO_THE_LIMIT, concept_values, draws_of
from marchland.scenarios.files import PathLike
from marchland.scenarios.geography.names import Gazetteer, fold
from marchland.scenarios.readers.dates import dates
from marchland.scenarios.readers.maps.contents import Link, same_name
from marchland.scenarios.readers.numbers import cell_ref, numbers
from marchland.scenarios.readers.table import Tabular, column, find_column, read_table
from marchland.scenarios.scenario import Scenario, load_scenario
from marchland.simulation.arrays import Array
from marchland.simulation.calendar import Calendar
from marchland.simulation.engine import Engine
from marchland.simulation.errors import MarchlandError, suggestion
from marchland.simulation.interventions import Intervention
from marchland.simulation.rule import Basis
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap
from marchland.simulation.rules.cognitive_map.rule import CognitiveMap
from marchland.simulation.world import World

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
    columns = _columns(table, dict.fromkeys(concepts, rule.bounds))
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

    fit = _posterior_mode(
        predict, rule.map, observed, np.arange(len(table)), spread, links, nudge=1e-5
    )
    restless = run(replace(resting, map=fit.map, tolerance=1e-5)).state[rule.keys["unsettled"]]
    if restless.any():
        raise MarchlandError(
            f"The map never comes to rest in row {table.index[restless.argmax()]} of "
            f"{table.attrs['source']}, so it cannot be fitted there. Lower gain or steepness."
        )
    assumed = tuple(name for name in drivers if name not in inputs)
    return replace(fit, ignored=_ignored(table, columns.values()), assumed=assumed)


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

    The baseline's mean over ``replicates`` is compared with the table, on common random
    numbers. Counts such as events are compared as square roots.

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
        How many to average.

    Returns
    -------
    MapFit
        The fitted ``map``, each weight's interval in ``links``, and the ``errors``.
    """
    loaded = load_scenario(scenario)
    setup, fields = loaded.setup, loaded.engine().fields
    maps = {name: each for name, each in setup.rules.items() if isinstance(each, CognitiveMap)}
    name = rule or (next(iter(maps)) if len(maps) == 1 else "")
    if name not in maps:
        raise MarchlandError(f"Name the cognitive map to fit with rule. {suggestion(name, maps)}")
    table = read_table(observed, expect=["district", *fields])
    outcomes = [each for each in fields if each not in (*setup.inputs, *maps[name].drivers)]
    ranges = {
        each: fields[each].bounds or (0 if fields[each].count else -np.inf, np.inf)
        for each in outcomes
    }
    columns = _columns(table, ranges)
    values = _observed(table, columns, outcomes)
    labels = column(table, "district", "id", "name")
    districts = np.array(Gazetteer(setup.world).find_all(labels))
    when = find_column(table, "step", "date", "month", "week")
    last = loaded.settings.run.steps
    steps = _steps(table[when], setup.calendar, last) if when else np.full(len(table), last)
    counts = [fields[each].count for each in values]

    def predict(concept_map: ConceptMap) -> Array:
        rules = {**setup.rules, name: replace(maps[name], map=concept_map)}
        engine, means = replace(setup, rules=rules).engine(replicates), np.empty(values.T.shape)
        for step in np.unique(steps):
            engine.step(step - engine.number)
            now = concept_values(engine, list(values))[:, districts[steps == step]]
            now[counts] = np.sqrt(now[counts])
            means[:, steps == step] = now.mean(axis=2)
        return means

    values.loc[:, counts] = np.sqrt(values.loc[:, counts])
    # Thresholds and counts jump, so slopes are taken over a stretch that evens the jumps out.
    fit = _posterior_mode(predict, maps[name].map, values, districts, spread, links, nudge=0.02)
    used = [labels, *columns.values(), *([table[when]] if when else [])]
    return replace(fit, ignored=_ignored(table, used))


def _posterior_mode(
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


def _columns(
    table: pd.DataFrame, ranges: Mapping[str, tuple[float, float]]
) -> dict[str, pd.Series]:
    """The cells of each concept that the table has, checked against its range."""
    headings = {same_name(heading): heading for heading in table.columns}
    found = {n: table[headings[same_name(n)]] for n in ranges if same_name(n) in headings}
    for name, cells in found.items():
        values, (low, high) = numbers(cells), ranges[name]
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


def _ignored(table: pd.DataFrame, used: Iterable[pd.Series]) -> tuple[str, ...]:
    return tuple(table.columns.drop([cells.name for cells in used]))


def _steps(cells: pd.Series, calendar: Calendar, last: int) -> Array:
    if not calendar.dated or fold(str(cells.name)) == "step":
        steps = numbers(cells, kind="count")
    else:
        days = dates(cells)
        steps = np.array([np.nan if np.isnat(day) else calendar.step_of(str(day)) for day in days])
    for row in np.flatnonzero(~np.isin(steps, np.arange(last + 1)))[:1]:
        raise MarchlandError(
            f"{cell_ref(cells, row)}: {cells.iloc[row]!r} is not a step of the run, which goes "
            f"from {calendar.label(0)} to {calendar.label(last)}. Correct it, or raise run.steps."
        )
    return steps.astype(int)

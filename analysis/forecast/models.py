"""The models that forecast, and their pool.

A model is a function of a panel that ends at the origin, the world, the horizon, the number of
draws and a seed. Add one to ``MODELS`` and ``--model`` can name it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import product
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy.special import ndtri

from marchland.analysis.forecast.direct.draws import direct_draws
from marchland.analysis.results.workers import replicate_blocks
from marchland.simulation.arrays import Array, Arrays
from marchland.simulation.engine import Setup
from marchland.simulation.errors import MarchlandError, unknown
from marchland.simulation.panel import Panel
from marchland.simulation.rule import Basis, Step, fit_rules
from marchland.simulation.rules.events.covariates import PREFIX
from marchland.simulation.rules.events.model import EventModel
from marchland.simulation.rules.events.process import EventProcess
from marchland.simulation.world import World

OUTCOMES = ("events", "deaths")
RECENT_MONTHS, RECENT_HALF_LIFE = 24, 12
COUPLED_MONTHS = 36
EXPLAINED_DRAWS = 128
MIXED_DISTRICTS = 64  # At a time, so that they stay in cache.
GOLDEN_RATIO = (5**0.5 - 1) / 2
#: The fitted event process: its setup, its model and its reasons.
_Process = tuple[Setup, EventModel, Callable[[], Arrays]]
#: The models of one pool share a fit of the event process, kept under the pool's copy of its panel.
_POOLS_FITS: WeakKeyDictionary[Panel, dict[tuple, _Process]] = WeakKeyDictionary()
_DIRECT = Basis(
    "fitted",
    "What followed elsewhere",
    "A second model turns each district's fitted rate and record into the chances of each count, "
    "as learned from many wars. Its expected events are given the fitted rate's reasons.",
)


@dataclass(frozen=True, eq=False)
class Futures:
    """What a model foresees.

    Attributes
    ----------
    draws
        Each outcome that can be forecast, shape (month, district, draw).
    explain
        Gives parts of the expected events, shape (month, district), if the model can tell them
        apart.
    explain_alone
        In a pool, each model's own ``explain``.
    """

    draws: Arrays
    explain: Callable[[], Arrays] = dict
    basis: tuple[Basis, ...] = ()
    explain_alone: Mapping[str, Callable[[], Arrays]] = field(default_factory=dict)


Model = Callable[[Panel, World, int, int, int], Futures]


def event_process(panel: Panel, world: World, horizon: int, draws: int, seed: int) -> Futures:
    """The baseline of a scenario whose one rule, ``violence``, is the event process.

    The panel's series whose names start with ``covariate:`` are its covariates.
    """
    setup, _, explain = _fitted_process(panel, world, horizon, seed)
    return Futures(_simulated(setup, horizon, draws), explain, _basis(setup))


def direct(panel: Panel, world: World, horizon: int, draws: int, seed: int) -> Futures:
    """What followed such histories in other wars, as corrections to the event process's rate.

    Its reasons are those of that rate.
    """
    setup, model, explain = _fitted_process(panel, world, horizon, seed)
    drawn = direct_draws(panel, world, model, horizon, draws, seed)
    return Futures(drawn, explain, (*_basis(setup), _DIRECT))


def analog(panel: Panel, world: World, horizon: int, draws: int, seed: int) -> Futures:
    """What followed the most similar district-months of the past."""
    from marchland.simulation.rules.analog.ensemble import ensemble_rules

    rules = fit_rules(ensemble_rules(), panel, world)
    setup = Setup(world=world, rules=rules, calendar=panel.future, seed=seed)
    return Futures(_simulated(setup, horizon, draws), basis=_basis(setup))


def recent_months(panel: Panel, world: World, horizon: int, draws: int, seed: int) -> Futures:
    """Whole past months over again, the later ones more often.

    A month is replayed only if it lacks no more counts than the last one. It leaves those NaN.
    """
    series = {name: panel.series[name] for name in OUTCOMES if name in panel.series}
    known = np.isfinite(list(series.values())).sum(axis=(0, 2))
    recent = np.flatnonzero(known)[-RECENT_MONTHS:]
    recent = recent[known[recent] >= known[recent[-1]]]
    chances = np.cumsum(0.5 ** ((recent[-1] - recent) / RECENT_HALF_LIFE))
    random = np.random.default_rng(seed)
    evenly = np.array([random.permutation(draws) + random.random() for _ in range(horizon)]) / draws
    chosen = recent[np.searchsorted(chances / chances[-1], evenly)]
    replayed = {
        name: values.T.astype(np.float32).take(chosen, axis=1).transpose(1, 0, 2)
        for name, values in series.items()
    }
    return Futures(replayed, partial(dict, own_history=np.ones(1)))


MODELS: dict[str, Model] = {
    "event_process": event_process,
    "direct": direct,
    "recent_months": recent_months,
    "analog": analog,
}
POOL: dict[str, float] = {"event_process": 0.3, "direct": 0.7}
HOW_DRAWN = {
    "event_process": "are simulated by the fitted model",
    "direct": "are drawn from what followed such histories in other wars",
    "recent_months": f"replay months of the last {RECENT_MONTHS} as they were recorded",
}


def pooled(
    panel: Panel,
    world: World,
    horizon: int,
    draws: int,
    seed: int,
    pool: Mapping[str, float] = POOL,
) -> Futures:
    """Draws from several models in proportion to their weights, mixed evenly along the draw axis.

    Draws are whole numbers, and the reasons add up to their mean. Where a model has no value, the
    event process supplies one, and an outcome that it cannot forecast is left out.
    """
    places, panel = _places(pool, draws), replace(panel)
    _POOLS_FITS[panel] = {}
    parts = {
        name: MODELS[name](panel, world, horizon, len(place), seed)
        for name, place in places.items()
    }
    if any(np.isnan(each.max()) for part in parts.values() for each in part.draws.values()):
        spare = event_process(panel, world, horizon, max(map(len, places.values())), seed + 1).draws
        parts = {name: _patched(part, spare) for name, part in parts.items()}
    means = {
        name: part.draws["events"].sum(axis=-1, dtype=float) / draws for name, part in parts.items()
    }
    alone = {name: part.explain for name, part in parts.items()}
    shares = ", and ".join(
        f"{len(place) / draws:.0%} {HOW_DRAWN.get(name, f'come from the model {name}')}"
        for name, place in places.items()
    )
    mix = Basis("assumed", "The mix of futures", f"Of the futures, {shares}.")
    basis = (*dict.fromkeys(each for part in parts.values() for each in part.basis), mix)
    unmixed = {
        outcome: [part.draws[outcome] for part in parts.values()]
        for outcome in OUTCOMES
        if all(outcome in part.draws for part in parts.values())
    }
    parts.clear()  # Each outcome's draws are freed as soon as they are mixed.
    order = np.argsort(np.concatenate(list(places.values())))
    mixed = {outcome: _mixed(unmixed.pop(outcome), order) for outcome in list(unmixed)}
    return Futures(mixed, partial(_pooled_reasons, means, alone), basis, alone)


def unplaced_draws(
    panel: Panel, placed: Arrays, seed: int, pool: Mapping[str, float] = POOL
) -> Arrays:
    """Draws of the events that no district holds, shape (month, area, draw).

    Each area is a series of its own, with no neighbors. Its futures are dealt to those of the
    districts, ``placed``, so that the two totals rise and fall together as they lately have.
    """
    horizon, _, draws = placed["events"].shape
    if (past := panel.unplaced) is None:
        return {name: values[:, :0] for name, values in placed.items()}
    areas = World.from_edges([], ids=map(str, range(len(past.areas))))
    own = dict(pooled(past, areas, horizon, draws, seed + 2, pool).draws)
    if "deaths" in placed and "deaths" not in own:
        per_event = placed["deaths"].sum() / max(placed["events"].sum(), 1)
        own["deaths"] = np.round(own["events"] * per_event).astype(np.int32)
    theirs = past.total("events")
    recent = pd.DataFrame([panel.total("events") - theirs, theirs]).T.dropna().tail(COUPLED_MONTHS)
    # One war drives both. A negative figure only shows events passing from one to the other.
    correlation = max(np.nan_to_num(recent.corr().iloc[0, 1]), 0)
    leader, follower = (each["events"].sum(axis=(0, 1)) for each in (placed, own))
    order = coupled(leader, follower, correlation, np.random.default_rng([seed, 2]))
    return {name: own[name][..., order] for name in placed}


def coupled(
    leader: Array, follower: Array, correlation: float, random: np.random.Generator
) -> Array:
    """The order of ``follower`` that gives it a correlation with ``leader``: a Gaussian copula."""
    scores = ndtri((np.argsort(np.argsort(leader, kind="stable")) + 0.5) / len(leader))
    noise = random.standard_normal(len(leader))
    target = correlation * scores + np.sqrt(max(1 - correlation**2, 0)) * noise
    return np.argsort(follower, kind="stable")[np.argsort(np.argsort(target))]


def _mixed(parts: list[Array], order: Array) -> Array:
    mixed = np.empty((*parts[0].shape[:-1], len(order)), dtype=np.int32)
    for month, first in product(range(len(mixed)), range(0, mixed.shape[1], MIXED_DISTRICTS)):
        at = month, slice(first, first + MIXED_DISTRICTS)
        joined = np.concatenate([each[at] for each in parts], -1, dtype=np.int32, casting="unsafe")
        joined.take(order, axis=-1, out=mixed[at], mode="clip")  # Checking bounds takes a copy.
    return mixed


def _places(pool: Mapping[str, float], draws: int) -> dict[str, Array]:
    """The draws that each model makes. Any long stretch of draws has the pool's proportions."""
    for name in pool.keys() - MODELS.keys():
        raise unknown("model", name, MODELS)
    weights = np.array([pool[name] for name in sorted(pool)], dtype=float)
    if not (np.all(weights >= 0) and 0 < weights.sum() < np.inf):
        raise MarchlandError(f"Give each model a weight of 0 or more, not all 0: got {dict(pool)}.")
    scattered = np.argsort(np.arange(draws) * GOLDEN_RATIO % 1)
    ends = np.round(np.cumsum(weights) / weights.sum() * draws).astype(int)
    shares = zip(sorted(pool), np.split(scattered, ends[:-1]), strict=True)
    return {name: np.sort(place) for name, place in shares if len(place)}


def _patched(futures: Futures, spare: Arrays) -> Futures:
    draws = {
        name: np.where(np.isnan(values), spare[name][..., : values.shape[-1]], values)
        for name, values in futures.draws.items()
        if name in spare
    }
    return replace(futures, draws=draws)


def _pooled_reasons(means: Arrays, explain: Mapping[str, Callable[[], Arrays]]) -> Arrays:
    """Each model's share of the mean, split as its own reasons are, or else under its name."""
    reasons: dict[str, Array] = {}
    for name, mean in means.items():
        parts = explain[name]() or {name: np.ones(1)}
        total = sum(parts.values(), np.zeros(mean.shape))
        scale = np.divide(mean, total, out=np.zeros(mean.shape), where=total > 0)
        for reason, values in parts.items():
            reasons[reason] = reasons.get(reason, 0) + scale * values
    return reasons


def _fitted_process(panel: Panel, world: World, horizon: int, seed: int) -> _Process:
    fits, key = _POOLS_FITS.get(panel, {}), (world, horizon, seed)
    if key not in fits:
        covariates = tuple(name for name in panel.series if name.startswith(PREFIX))
        rule = EventProcess(covariates=covariates).fit(panel, world)
        setup = Setup(world=world, rules={"violence": rule}, calendar=panel.future, seed=seed)
        fits[key] = setup, rule.learned, cache(partial(_reasons, setup, horizon))
    return fits[key]


def _basis(setup: Setup) -> tuple[Basis, ...]:
    return tuple(each for rule in setup.rules.values() for each in rule.basis())


def _simulated(setup: Setup, horizon: int, draws: int) -> Arrays:
    owned = {each.name for rule in setup.rules.values() for each in rule.writes}
    shape = (horizon, len(setup.world), draws)
    values = {name: np.empty(shape, dtype=np.int32) for name in OUTCOMES if name in owned}
    for block in replicate_blocks(draws, len(setup.world)):
        engine = setup.engine(block)
        for month in range(horizon):
            engine.step()
            for name, kept in values.items():
                kept[month, :, block.start : block.stop] = engine.state[name]
    return values


def _reasons(setup: Setup, horizon: int) -> Arrays:
    """The mean parts of the rate in the first replicates, which vary far less than the counts."""
    rule, world = setup.rules["violence"], setup.world
    assert isinstance(rule, EventProcess)
    reasons: dict[str, Array] = {}
    for block in replicate_blocks(EXPLAINED_DRAWS, len(world)):
        engine = setup.engine(block)
        for month in range(horizon):
            place = (world, setup.calendar, engine.replicates, setup.seed, "violence")
            step = Step(month + 1, engine.state, *place, lambda name, values: values)
            for name, values in rule.reasons(step, rule.influence(step)).items():
                total = reasons.setdefault(name, np.zeros((horizon, len(world))))
                total[month] += values.sum(axis=-1) / EXPLAINED_DRAWS
            engine.step()
    return reasons

"""The pair regression: coefficients pooled over bootstraps, and scores on held-out cells."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtr

from marchland.analysis.groups.design import (
    FORMS,
    NO_DISTANCE,
    Design,
    distance_term,
)
from marchland.analysis.groups.probit import plain_chance, sample
from marchland.analysis.results import chains
from marchland.analysis.results.workers import in_order, progress_bar
from marchland.simulation.arrays import Array

PLAIN, ADDITIVE = "plain probit", "additive effects only"
CURVE_DRAWS = 500
MIN_EFFECTIVE_DRAWS, MAX_R_HAT = 100, 1.1  # What a chain that has settled meets.


@dataclass(frozen=True, eq=False)
class Regression:
    """The additive and multiplicative effects probit in the paper's five forms.

    Attributes
    ----------
    coefficients
        By ``form`` and ``term``: the pooled ``estimate`` and ``se``; ``unresampled``, the estimate
        from the events as observed; ``ess``, the effective draws behind the pooled estimate; and
        over its chains the median ``r_hat`` (between halves) and ``geweke`` (in absolute value).
    scores
        By ``form``: ``roc_area`` and ``pr_area`` on held-out cells. Empty without folds.
    held_out
        Each cell's ``conflict``, and each form's chance of it while the cell was held out.
    by_distance
        By ``form`` and ``distance_km``: an average pair's ``chance``, with a 95% interval.
    traces
        Each form's first chain, shape (term, sweep), in the order of ``coefficients``.
    """

    coefficients: pd.DataFrame
    scores: pd.DataFrame
    held_out: pd.DataFrame
    by_distance: pd.DataFrame
    traces: dict[str, Array]
    notes: list[str]


def regress(
    design: Design, *, sweeps: int, folds: int, seed: int, workers: int | None, progress: bool
) -> Regression:
    """Run a chain for each form and sample, then one a quarter as long for each form and fold."""
    samples, forms = len(design.located), [NO_DISTANCE, *FORMS]
    draws: dict[str, list[Array]] = {form: [] for form in forms}
    jobs = list(product(forms, range(samples)))
    results = in_order(partial(_chain, design, sweeps, seed), jobs, workers)
    with progress_bar("Sampling coefficients", len(jobs), progress) as advance:
        for (form, _), found in zip(jobs, results, strict=True):
            draws[form].append(found)
            advance(1)

    conflict = design.cells.conflict
    known = np.flatnonzero(~np.isnan(conflict))
    folds = min(folds, len(known))
    fold_of = np.full(len(conflict), -1)
    fold_of[np.random.default_rng(seed).permutation(known)] = np.arange(len(known)) % max(folds, 1)
    chance = {form: np.full(len(conflict), np.nan) for form in (PLAIN, ADDITIVE, *forms) if folds}
    jobs = list(product(chance, range(folds)))
    # The plain probits are so quick that they would mislead the choice of workers if they led.
    jobs.reverse()
    results = in_order(partial(_held_out, design, fold_of, sweeps // 4, seed), jobs, workers)
    with progress_bar("Predicting held-out pairs", len(jobs), progress and folds > 0) as advance:
        for (form, fold), found in zip(jobs, results, strict=True):
            chance[form][fold_of == fold] = found
            advance(1)

    held_out = pd.DataFrame({"conflict": conflict, **chance}).iloc[known]
    scores = [(form, *areas(conflict[known], chance[form][known])) for form in chance]
    return Regression(
        coefficients=pd.concat(
            [_pooled(design, form, np.array(draws[form])) for form in forms], ignore_index=True
        ),
        scores=pd.DataFrame(scores, columns=["form", "roc_area", "pr_area"]),
        held_out=held_out,
        by_distance=pd.concat(
            [_by_distance(design, form, draws[form]) for form in FORMS], ignore_index=True
        ),
        traces={form: draws[form][0] for form in forms},
        notes=design.notes,
    )


def curves(conflict: Array, chance: Array) -> tuple[Array, Array, Array]:
    """The false-positive rate, recall and precision at each distinct threshold, highest first."""
    _, level = np.unique(-chance, return_inverse=True)
    hits, alarms = np.cumsum(np.bincount(level, conflict)), np.cumsum(np.bincount(level))
    return (alarms - hits) / (alarms[-1] - hits[-1]), hits / hits[-1], hits / alarms


def areas(conflict: Array, chance: Array) -> tuple[float, float]:
    """The areas under the ROC curve and, as average precision, the precision-recall curve."""
    false, recall, precision = curves(conflict, chance)
    roc = np.trapezoid(np.r_[0, recall], np.r_[0, false])
    return float(roc), float(np.diff(recall, prepend=0) @ precision)


def _chain(design: Design, sweeps: int, seed: int, job: tuple[str, int]) -> Array:
    form, resample = job
    return sample(design.form(form, resample), sweeps=sweeps, seed=[seed, 1, resample]).draws


def _held_out(
    design: Design, fold_of: Array, sweeps: int, seed: int, job: tuple[str, int]
) -> Array:
    form, fold = job
    cells = design.form(form)
    cells = replace(cells, conflict=np.where(fold_of == fold, np.nan, cells.conflict))
    if form == PLAIN:
        chance = plain_chance(cells)
    else:
        rank = 0 if form == ADDITIVE else 2
        chance = sample(cells, sweeps=sweeps, seed=[seed, 2, fold], rank=rank).chance
    return chance[fold_of[np.isnan(cells.conflict)] == fold]


def _resampled(samples: int) -> slice:
    """The chains that are pooled: the bootstraps', or the only one there is."""
    return slice(min(samples - 1, 1), None)


def _pooled(design: Design, form: str, draws: Array) -> pd.DataFrame:
    """One row a term, from draws shaped (sample, term, sweep)."""
    pooled = draws[_resampled(len(draws))].swapaxes(0, 1)
    estimate, error = chains.rubin(pooled.mean(axis=-1), pooled.std(axis=-1, ddof=1))
    half = pooled.shape[-1] // 2
    halves = np.stack([pooled[..., :half], pooled[..., -half:]], axis=-2)
    return pd.DataFrame(
        {
            "form": form,
            "term": [*design.terms, *FORMS.get(form, ())[1:], "rho"],
            "estimate": estimate,
            "se": error,
            "unresampled": draws[0].mean(axis=-1),
            "ess": chains.effective_sample_size(pooled).sum(axis=-1),
            "r_hat": np.median(chains.gelman_rubin(halves), axis=-1),
            "geweke": np.median(np.abs(chains.geweke(pooled)), axis=-1),
        }
    )


def _by_distance(design: Design, form: str, draws: list[Array]) -> pd.DataFrame:
    """The chance of conflict with other covariates at their means, and no actor effects."""
    model, term = FORMS[form]
    km = np.linspace(0.01, 1, 100) * np.nanmax(design.distance_km(model, 0))
    pooled = np.concatenate(draws[_resampled(len(draws))], axis=1)
    *others, slope, _ = pooled[:, :: max(pooled.shape[1] // CURVE_DRAWS, 1)]
    rest = design.cells.covariates.mean(axis=0) @ others
    chance = ndtr(rest + np.outer(distance_term(km, term), slope))
    low, high = np.quantile(chance, [0.025, 0.975], axis=1)
    return pd.DataFrame(
        {"form": form, "distance_km": km, "chance": chance.mean(axis=1), "low": low, "high": high}
    )

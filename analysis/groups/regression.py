"""The pair regression: its five forms, their pooled coefficients, and scores on held-out cells."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from marchland.analysis.groups.expanding_window import YearlyFits
from marchland.analysis.groups.pairs import KEYS
from marchland.analysis.groups.probit import Cells, plain_chance, sample
from marchland.analysis.results import chains
from marchland.analysis.results.workers import in_order, progress_bar
from marchland.simulation.arrays import Array
from marchland.simulation.distance import haversine_km
from marchland.simulation.errors import MarchlandError

NO_DISTANCE = "no distance"
#: Each form's model of location, by its place in ``MODELS``, and its term for distance.
FORMS = {
    "linear, one parameter": (0, "distance_m"),
    "linear, four parameters": (1, "distance_m"),
    "log, one parameter": (0, "log_distance_m"),
    "log, four parameters": (1, "log_distance_m"),
}
MIN_CONFLICTS = 10
PLAIN, ADDITIVE = "plain probit", "additive effects only"
CURVE_DRAWS = 500
MIN_EFFECTIVE_DRAWS, MAX_R_HAT = 100, 1.1  # What a chain that has settled meets.


def distance_term(km: Array, term: str) -> Array:
    """A distance as the paper enters it: in meters, or as the log of meters plus 0.01."""
    return np.log(1000 * km + 0.01) if term == "log_distance_m" else 1000 * km


@dataclass(frozen=True, eq=False)
class PairYears:
    """Pair-years with their covariates, and the locations that give their distances.

    Attributes
    ----------
    cells, terms
        The form with no distance.
    located
        As in ``YearlyFits``.
    places
        Each cell's sender, receiver and date on the axes of ``located``, shape (3, cell).
    notes
        What was filled in or left out.
    """

    cells: Cells
    terms: list[str]
    located: Array
    places: Array
    notes: list[str]

    @classmethod
    def of(cls, pairs: pd.DataFrame, actors: tuple[str, ...], yearly: YearlyFits) -> Self:
        """Check the pair-years, leave out covariates that say nothing, and fill in blanks."""
        pairs = pairs.sort_values(KEYS[:3])
        found = pairs["conflict"].value_counts()
        if min(found.get(0, 0), found.get(1, 0)) < MIN_CONFLICTS:
            raise MarchlandError(
                f"The pair regression needs {MIN_CONFLICTS} pair-years with conflict and as many "
                f"without, not {found.get(1, 0):,} and {found.get(0, 0):,}. Give more years or "
                "actors, or lower --min-years."
            )
        kept, notes = {"intercept": np.ones(len(pairs))}, []
        for name in pairs.columns.drop(KEYS):
            values = pairs[name].to_numpy(dtype=float)
            if name in kept or not _adds_to(list(kept.values()), values):
                notes.append(f"{name} is left out: it has no numbers that add to the others.")
                continue
            kept[name] = _filled(values)
            if blank := np.isnan(values).mean():
                notes.append(f"{name} is unknown in {blank:.1%} of rows, which take its mean.")
        roles = pairs[KEYS[1:3]].to_numpy().T
        sender, receiver = pd.factorize(roles.ravel())[0].reshape(roles.shape)
        year, conflict = pairs["year"].to_numpy(), pairs["conflict"].to_numpy(dtype=float)
        cells = Cells(year, sender, receiver, conflict, np.column_stack(list(kept.values())))
        places = [*map(pd.Index(actors).get_indexer, roles), np.searchsorted(yearly.years, year)]
        data = cls(cells, list(kept), yearly.located, np.array(places), notes)
        for resample in range(len(yearly.located)):
            if not _adds_to(list(kept.values()), data.distance_km(0, resample)):
                raise MarchlandError(
                    "Too few pairs have locations from earlier years for distance to vary. "
                    "Give events that begin before the first pair-year."
                )
        if blank := np.isnan(data.distance_km(0, 0)).mean():
            notes.append(
                f"In {blank:.0%} of pair-years an actor has no earlier event and so no location. "
                "Their distance term takes its mean."
            )
        return data

    def distance_km(self, model: int, resample: int) -> Array:
        """Each cell's distance between projected locations; NaN where one is missing."""
        located, (sender, receiver, date) = self.located[resample, model], self.places
        return haversine_km(*located[:, sender, date], *located[:, receiver, date])

    def form(self, name: str, resample: int = 0) -> Cells:
        """The cells of a form, with distance as the last term. Other names give no distance."""
        if name not in FORMS:
            return self.cells
        model, term = FORMS[name]
        distance = _filled(distance_term(self.distance_km(model, resample), term))
        return replace(self.cells, covariates=np.column_stack([self.cells.covariates, distance]))


def _filled(values: Array) -> Array:
    return np.where(np.isnan(values), np.nanmean(values), values)


def _adds_to(columns: list[Array], values: Array) -> bool:
    """Whether ``values`` vary in a way that ``columns`` do not."""
    if not np.nan_to_num(values).any():
        return False
    matrix = np.column_stack([*columns, _filled(values)])
    matrix /= np.abs(matrix).max(axis=0)
    return bool(np.linalg.matrix_rank(matrix, rtol=1e-6) == matrix.shape[1])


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
    data: PairYears, *, sweeps: int, folds: int, seed: int, workers: int | None, progress: bool
) -> Regression:
    """Run a chain for each form and sample, then one a quarter as long for each form and fold."""
    samples, forms = len(data.located), [NO_DISTANCE, *FORMS]
    draws: dict[str, list[Array]] = {form: [] for form in forms}
    jobs = list(product(forms, range(samples)))
    results = in_order(partial(_chain, data, sweeps, seed), jobs, workers)
    with progress_bar("Sampling coefficients", len(jobs), progress) as advance:
        for (form, _), found in zip(jobs, results, strict=True):
            draws[form].append(found)
            advance(1)

    conflict = data.cells.conflict
    known = np.flatnonzero(~np.isnan(conflict))
    folds = min(folds, len(known))
    fold_of = np.full(len(conflict), -1)
    fold_of[np.random.default_rng(seed).permutation(known)] = np.arange(len(known)) % max(folds, 1)
    chance = {form: np.full(len(conflict), np.nan) for form in (PLAIN, ADDITIVE, *forms) if folds}
    jobs = list(product(chance, range(folds)))
    # The plain probits are so quick that they would mislead the choice of workers if they led.
    jobs.reverse()
    results = in_order(partial(_held_out, data, fold_of, sweeps // 4, seed), jobs, workers)
    with progress_bar("Predicting held-out pairs", len(jobs), progress and folds > 0) as advance:
        for (form, fold), found in zip(jobs, results, strict=True):
            chance[form][fold_of == fold] = found
            advance(1)

    held_out = pd.DataFrame({"conflict": conflict, **chance}).iloc[known]
    scores = [(form, *areas(conflict[known], chance[form][known])) for form in chance]
    return Regression(
        coefficients=pd.concat(
            [_pooled(data, form, np.array(draws[form])) for form in forms], ignore_index=True
        ),
        scores=pd.DataFrame(scores, columns=["form", "roc_area", "pr_area"]),
        held_out=held_out,
        by_distance=pd.concat(
            [_by_distance(data, form, draws[form]) for form in FORMS], ignore_index=True
        ),
        traces={form: draws[form][0] for form in forms},
        notes=data.notes,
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


def _chain(data: PairYears, sweeps: int, seed: int, job: tuple[str, int]) -> Array:
    form, resample = job
    return sample(data.form(form, resample), sweeps=sweeps, seed=[seed, 1, resample]).draws


def _held_out(
    data: PairYears, fold_of: Array, sweeps: int, seed: int, job: tuple[str, int]
) -> Array:
    form, fold = job
    cells = data.form(form)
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


def _pooled(data: PairYears, form: str, draws: Array) -> pd.DataFrame:
    """One row a term, from draws shaped (sample, term, sweep)."""
    pooled = draws[_resampled(len(draws))].swapaxes(0, 1)
    estimate, error = chains.rubin(pooled.mean(axis=-1), pooled.std(axis=-1, ddof=1))
    half = pooled.shape[-1] // 2
    halves = np.stack([pooled[..., :half], pooled[..., -half:]], axis=-2)
    return pd.DataFrame(
        {
            "form": form,
            "term": [*data.terms, *FORMS.get(form, ())[1:], "rho"],
            "estimate": estimate,
            "se": error,
            "unresampled": draws[0].mean(axis=-1),
            "ess": chains.effective_sample_size(pooled).sum(axis=-1),
            "r_hat": np.median(chains.gelman_rubin(halves), axis=-1),
            "geweke": np.median(np.abs(chains.geweke(pooled)), axis=-1),
        }
    )


def _by_distance(data: PairYears, form: str, draws: list[Array]) -> pd.DataFrame:
    """The chance of conflict with other covariates at their means, and no actor effects."""
    model, term = FORMS[form]
    km = np.linspace(0.01, 1, 100) * np.nanmax(data.distance_km(model, 0))
    pooled = np.concatenate(draws[_resampled(len(draws))], axis=1)
    *others, slope, _ = pooled[:, :: max(pooled.shape[1] // CURVE_DRAWS, 1)]
    rest = data.cells.covariates.mean(axis=0) @ others
    chance = ndtr(rest + np.outer(distance_term(km, term), slope))
    low, high = np.quantile(chance, [0.025, 0.975], axis=1)
    return pd.DataFrame(
        {"form": form, "distance_km": km, "chance": chance.mean(axis=1), "low": low, "high": high}
    )

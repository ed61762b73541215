"""Fits on a window that grows a year at a time, on the events and on resamples of them."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from marchland.analysis.results.workers import in_order, progress_bar
from marchland.simulation.arrays import Array
from marchland.simulation.distance import haversine_km
from marchland.simulation.rules.armed_groups.encounters import Encounters, Projector
from marchland.simulation.rules.armed_groups.fit import Fit, Objective
from marchland.simulation.rules.armed_groups.projection import Projection, mean_point, wrapped

MODELS = ("one_parameter", "four_parameter")
BASELINES = ("own_centroid", "last_event", "overall_centroid")
DECEMBER = 11


@dataclass(frozen=True, eq=False)
class YearlyFits:
    """Both models at each year and then at the end of the data, for each sample.

    Sample 0 is the events as observed, and the others are bootstrap resamples.

    Attributes
    ----------
    years
        Each is projected for its 1 December, from the events and parameters of earlier years.
    end
        The day after the last event. Its fit predicts every event from all earlier days.
    fits
        By sample, then date, then model.
    located
        Shape (sample, model, 2, actor, date); NaN for an actor with no past.
    """

    years: Array
    end: int
    fits: list[list[tuple[Fit, Fit]]]
    located: Array

    @property
    def cutoffs(self) -> Array:
        """The day before which events count, for each date."""
        return np.append(first_day(self.years), self.end)

    @property
    def days(self) -> Array:
        """The day that is projected for, for each date."""
        return np.append(first_day(self.years, DECEMBER), self.end)

    def parameters(self) -> pd.DataFrame:
        """One row a fit. ``year`` is empty for the fit to all the data."""
        rows = [
            {"sample": sample, "year": year, "model": model, **described(fit)}
            for sample, dates in enumerate(self.fits)
            for year, fits in zip([*self.years, None], dates, strict=True)
            for model, fit in zip(MODELS, fits, strict=True)
        ]
        return pd.DataFrame(rows).astype({"year": "Int64"})


def described(fit: Fit) -> dict[str, float | bool]:
    """A fit as plain values. ``identified`` says whether beta, gamma and eta mean anything."""
    values: dict[str, float | bool] = {"alpha": fit.projection.alpha}
    if fit.projection.uses_opponents:
        values |= vars(fit.projection)
        values |= {"opponent_share": fit.opponent_share, "identified": fit.identified}
    return values | {"mean_km": fit.mean_km, "events": fit.events, "assumed": fit.assumed}


def year_of(days: Array) -> Array:
    """The years of days counted from 1970."""
    return days.astype("datetime64[D]").astype("datetime64[Y]").astype(np.int64) + 1970


def first_day(years: Array, month: int = 0) -> Array:
    """The first day of a month (January is 0) in each year, counted from 1970."""
    months = ((years - 1970) * 12 + month).astype("datetime64[M]")
    return months.astype("datetime64[D]").astype(np.int64)


def fit_by_year(
    encounters: Encounters,
    years: Array,
    *,
    bootstraps: int = 10,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = False,
) -> YearlyFits:
    """Fit and project both models, for the events and for each resample of them."""
    end = int(encounters.time.max()) + 1
    fits, located = [], []
    work = partial(_one_sample, encounters, years, end, seed)
    with progress_bar("Fitting locations", bootstraps + 1, progress) as advance:
        for found, points in in_order(work, range(bootstraps + 1), workers):
            fits.append(found)
            located.append(points)
            advance(1)
    return YearlyFits(years, end, fits, np.stack(located))


def predictions(encounters: Encounters, yearly: YearlyFits) -> pd.DataFrame:
    """Each event beside its prediction from earlier years, with every method's error in km."""
    tables = []
    for year, fits in zip(yearly.years, yearly.fits[0], strict=False):
        objective = _by_year(encounters, year_of(encounters.time) == year)
        if not len(objective.scored):
            continue
        projector, observed = objective.projector, wrapped(encounters.points[:, objective.scored])
        overall = encounters.points[:, year_of(encounters.time) < year].mean(axis=1, keepdims=True)
        guesses = [
            *(objective.predictions(projector.unwrapped(fit.projection)) for fit in fits),
            objective.predictions(projector.unwrapped(Projection(alpha=0))),
            objective.predictions(mean_point(projector.own.latest())),
            overall,
        ]
        names = ("latitude", "longitude", "predicted_latitude", "predicted_longitude")
        points = dict(zip(names, (*observed, *wrapped(guesses[1])), strict=True))
        errors = {
            method: haversine_km(*guess, *observed)
            for method, guess in zip((*MODELS, *BASELINES), guesses, strict=True)
        }
        tables.append(pd.DataFrame({"year": year, **points, **errors}))
    empty = pd.DataFrame(columns=["year", *MODELS, *BASELINES], dtype=float)
    return pd.concat(tables, ignore_index=True) if tables else empty


def _by_year(encounters: Encounters, scored: Array) -> Objective:
    """Predict the ``scored`` events from earlier years, with ages measured from 1 December."""
    years = year_of(encounters.time)
    sides = np.where(scored[:, None], encounters.sides, -1)
    return Objective(encounters, first_day(years, DECEMBER), first_day(years), sides)


def _one_sample(
    encounters: Encounters, years: Array, end: int, seed: int, sample: int
) -> tuple[list[tuple[Fit, Fit]], Array]:
    if sample:
        size = len(encounters)
        encounters = encounters.take(
            np.random.default_rng([seed, sample]).integers(size, size=size)
        )
    actors = np.arange(len(encounters.actors))
    cutoffs, days = np.append(first_day(years), end), np.append(first_day(years, DECEMBER), end)
    fits, located = [], []
    for date, (cutoff, day) in enumerate(zip(cutoffs, days, strict=True)):
        last = date == len(years)
        objective = (
            Objective(encounters) if last else _by_year(encounters, encounters.time < cutoff)
        )
        one = objective.fit_one()
        fits.append((one, objective.fit_four(one)))
        projector = Projector(
            encounters, actors, np.full(len(actors), day), np.full(len(actors), cutoff)
        )
        located.append([projector.locations(fit.projection) for fit in fits[-1]])
    return fits, np.moveaxis(np.array(located), 0, -1)

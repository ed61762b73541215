"""The paper's five forms of the pair regression, as arrays for the sampler."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from marchland.analysis.groups.expanding_window import March
from marchland.analysis.groups.pairs import KEYS
from marchland.analysis.groups.probit import Cells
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


def distance_term(km: Array, term: str) -> Array:
    """A distance as the paper enters it: in meters, or as the log of meters plus 0.01."""
    return np.log(1000 * km + 0.01) if term == "log_distance_m" else 1000 * km


@dataclass(frozen=True, eq=False)
class Design:
    """Pair-years with their covariates, and the locations that give their distances.

    Attributes
    ----------
    cells, terms
        The form with no distance.
    located
        As in ``March``.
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
    def of(cls, pairs: pd.DataFrame, actors: tuple[str, ...], marched: March) -> Self:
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
        places = [*map(pd.Index(actors).get_indexer, roles), np.searchsorted(marched.years, year)]
        design = cls(cells, list(kept), marched.located, np.array(places), notes)
        for sample in range(len(marched.located)):
            if not _adds_to(list(kept.values()), design.distance_km(0, sample)):
                raise MarchlandError(
                    "Too few pairs have locations from earlier years for distance to vary. "
                    "Give events that begin before the first pair-year."
                )
        if blank := np.isnan(design.distance_km(0, 0)).mean():
            notes.append(
                f"In {blank:.0%} of pair-years an actor has no earlier event and so no location. "
                "Their distance term takes its mean."
            )
        return design

    def distance_km(self, model: int, sample: int) -> Array:
        """Each cell's distance between projected locations; NaN where one is missing."""
        located, (sender, receiver, date) = self.located[sample, model], self.places
        return haversine_km(*located[:, sender, date], *located[:, receiver, date])

    def form(self, name: str, sample: int = 0) -> Cells:
        """The cells of a form, with distance as the last term. Other names give no distance."""
        if name not in FORMS:
            return self.cells
        model, term = FORMS[name]
        distance = _filled(distance_term(self.distance_km(model, sample), term))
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

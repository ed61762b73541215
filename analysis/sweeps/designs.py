"""The points of a sweep."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from marchland.scenarios.sweep import MAX_POINTS, Factor, SweepSettings
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError

CASE, EXPERTS = "case", "resample_experts"
SAMPLES = {"latin_hypercube": 100, "morris": 20, "sobol": 256}


@dataclass(frozen=True, eq=False)
class Design:
    """The points, in the order that the design's analysis expects.

    Attributes
    ----------
    values
        Each factor's value at each point. Listed cases count as one factor, ``case``.
    coordinates
        Shape (point, factor): a level's number in a grid, and otherwise a share from 0 to 1.
    """

    settings: SweepSettings
    values: Mapping[str, list[Any]]
    coordinates: Array

    def __len__(self) -> int:
        return len(self.coordinates)

    def point(self, number: int) -> dict[str, Any]:
        """The dotted keys of one point, with their values."""
        point = {key: values[number] for key, values in self.values.items()}
        return self.settings.cases[point.pop(CASE)] | point if CASE in point else point

    def table(self) -> pd.DataFrame:
        """One row a point. Lists and tables become JSON; a key that a case leaves alone is null."""
        columns: dict[str, Any] = {"point": np.arange(len(self))}
        columns |= {key: _column(values) for key, values in self.values.items()}
        cases = self.settings.cases
        for key in dict.fromkeys(key for case in cases for key in case):
            columns[key] = _column([case.get(key) for case in cases]).take(self.values[CASE])
        return pd.DataFrame(columns)


def make_design(settings: SweepSettings, seed: int) -> Design:
    """Lay out the points. The same settings and seed give the same ones."""
    factors = dict(settings.vary)
    if settings.cases:
        factors = {CASE: Factor(values=list(range(len(settings.cases)))), **factors}
    if settings.resample_experts:
        factors[EXPERTS] = Factor(values=list(range(1, settings.resample_experts + 1)))
    if settings.design == "grid":
        sizes = [len(factor.levels() or ()) for factor in factors.values()]
        _check_size(math.prod(sizes))
        coordinates = np.column_stack(np.unravel_index(np.arange(math.prod(sizes)), sizes))
        shares = (coordinates + 0.5) / sizes
    else:
        coordinates = shares = _sample(settings, len(factors), seed)
    values = {key: factors[key].at(share) for key, share in zip(factors, shares.T, strict=True)}
    return Design(settings, values, coordinates)


def unit_problem(factors: int) -> dict[str, Any]:
    """SALib's description of factors that each run from 0 to 1."""
    names = [f"x{number}" for number in range(factors)]
    return {"num_vars": factors, "names": names, "bounds": [[0.0, 1.0]] * factors}


def _sample(settings: SweepSettings, factors: int, seed: int) -> Array:
    if settings.design == "search":  # Its first round.
        samples = min(settings.search_points, max(2 * factors + 2, settings.search_points // 3))
    else:
        samples = settings.samples or SAMPLES[settings.design]
    problem = unit_problem(factors)
    if settings.design in ("latin_hypercube", "search"):
        from scipy.stats import qmc

        return qmc.LatinHypercube(factors, seed=seed).random(samples)
    if settings.design == "morris":
        from SALib.sample import morris

        _check_size(samples * (factors + 1))
        return morris.sample(problem, samples, num_levels=settings.levels, seed=seed)
    from SALib.sample import sobol

    _check_size(samples * (factors * (1 + settings.second_order) + 2))
    return sobol.sample(problem, samples, calc_second_order=settings.second_order, seed=seed)


def _check_size(points: int) -> None:
    if points > MAX_POINTS:
        raise MarchlandError(
            f"sweep: This design has {points:,} points, and the limit is {MAX_POINTS:,}. "
            'Sweep fewer values, or use design = "latin_hypercube".'
        )


def _column(values: list[Any]) -> Any:
    kinds = {type(value) for value in values} - {type(None)}
    if not (kinds <= {int, float} or kinds == {bool}):
        values = [
            json.dumps(v, default=str, ensure_ascii=False)
            if isinstance(v, list | tuple | dict)
            else (None if v is None else str(v))
            for v in values
        ]
    return pd.Series(values, dtype="boolean" if kinds == {bool} else None).array

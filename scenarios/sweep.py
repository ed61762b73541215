"""The ``[sweep]`` and ``[calibrate]`` sections: which settings vary, over what values, and how.

Only a key written in such a section varies. A list or table anywhere else is a single value.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from marchland.scenarios.document import MAX_DEPTH
from marchland.scenarios.settings import InputFile, OneOrMore, Settings
from marchland.simulation.arrays import Array

MAX_POINTS = 1_000_000
MAX_SEARCH_POINTS = 2_000
MAX_FITTED_KEYS = 200


class Factor(Settings):
    """What one swept key may be. A bare list stands for ``values``."""

    values: list[Any] | None = Field(default=None, min_length=1)
    """The values to try. Each item is one value, even if it is itself a list or a table."""
    range: tuple[float, float] | None = None
    """The lowest and highest value of a number."""
    count: int | None = Field(default=None, ge=2, le=MAX_POINTS)
    """Use only this many evenly spaced values of the range. A grid needs it."""
    log: bool = False
    """Spread the range evenly in its logarithm."""
    integer: bool = False
    """Use whole numbers only."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.values is None) == (self.range is None):
            raise ValueError("Give either a list of values, or { range = [low, high] }.")
        if self.range is None:
            if self.count or self.log or self.integer:
                raise ValueError("count, log and integer go with range, not with values.")
        elif not self.range[0] < self.range[1]:
            raise ValueError(f"The range {list(self.range)} must run from low to high.")
        elif self.log and self.range[0] <= 0:
            raise ValueError("A range with log = true must lie above zero.")
        elif self.integer and not all(end.is_integer() for end in self.range):
            raise ValueError("A range with integer = true must end in whole numbers.")
        return self

    def levels(self) -> list[Any] | None:
        """The distinct values, or None for a range without ``count``."""
        if self.range is None or self.count is None:
            return self.values
        spaced = (np.geomspace if self.log else np.linspace)(*self.range, self.count)
        tidy = (round(value) if self.integer else float(f"{value:.12g}") for value in spaced)
        return list(dict.fromkeys(tidy))

    def at(self, shares: Array) -> list[Any]:
        """The values that lie at ``shares``, from 0 to 1, of the way through."""
        levels = self.levels()
        if levels is not None:
            numbers = np.minimum(shares * len(levels), len(levels) - 1).astype(int)
            return [levels[number] for number in numbers]
        assert self.range is not None
        low, high = self.range
        end = high + self.integer  # The highest whole number gets a full share too.
        values = low * (end / low) ** shares if self.log else low + (end - low) * shares
        values = np.clip(values, low, high)
        return (np.floor(values).astype(int) if self.integer else values).tolist()

    def snapped(self, shares: Array) -> Array:
        """For each share, the one share that stands for all with the same value."""
        if (levels := self.levels()) is not None:
            return (np.minimum(shares * len(levels), len(levels) - 1) // 1 + 0.5) / len(levels)
        if not self.integer or self.range is None:
            return shares
        scale: Any = np.log if self.log else np.asarray
        low, end = scale([self.range[0], self.range[1] + 1])
        return (scale(np.array(self.at(shares)) + 0.5) - low) / (end - low)


class SweepSettings(Settings):
    """The points of a sweep. Any dotted scenario key may stand beside the keys below."""

    design: Literal["grid", "latin_hypercube", "morris", "sobol", "search"] = "grid"
    """How points are chosen: every combination, one of three samples, or a search for the best."""
    vary: dict[str, Factor] = Field(default_factory=dict)
    """The swept keys. They may also be written directly under ``[sweep]``."""
    cases: list[dict[str, Any]] = Field(default_factory=list)
    """Listed cases, each a table of dotted keys with one value each. A grid runs for each."""
    samples: int | None = Field(default=None, ge=2, le=MAX_POINTS)
    """Points of a Latin hypercube (100), Morris paths (20), Sobol base samples (256), or points
    of a search (20, and 20 more for each key)."""
    levels: int = Field(4, ge=2, le=100, multiple_of=2)
    """Levels of each key in a Morris design."""
    second_order: bool = False
    """Also estimate Sobol indices of pairs of keys, which nearly doubles the points."""
    resample_experts: int | None = Field(default=None, ge=2, le=MAX_POINTS)
    """Repeat with this many bootstrap draws of the experts behind each cognitive map."""
    maximize: OneOrMore[str] = Field(default_factory=list)
    """Outcomes of which more is better. Interventions are otherwise ranked by lowering them."""
    minimize: str | None = None
    """What a search lowers: an outcome, or `ARM.OUTCOME`. To raise one, give `maximize` instead."""
    budget: float | None = Field(default=None, ge=0)
    """The most that the searched arm may cost, on average, by its interventions' `cost`."""

    @property
    def search_points(self) -> int:
        """How many points a search tries."""
        return self.samples or min(20 * (len(self.vary) + 1), MAX_SEARCH_POINTS)

    @model_validator(mode="before")
    @classmethod
    def _gather_swept_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        own = _gathered(data, cls.model_fields, _factor)
        if isinstance(cases := own.get("cases"), list):
            own["cases"] = [dict(_dotted(c)) if isinstance(c, Mapping) else c for c in cases]
        return own

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.vary or self.cases or self.resample_experts):
            raise ValueError('Nothing is swept. Add a key, as in "run.steps" = [12, 24].')
        for case in self.cases:
            if both := case.keys() & self.vary.keys():
                raise ValueError(f"{min(both)!r} is both swept and set by a case. Keep one.")
        if self.design == "grid":
            if self.samples:
                raise ValueError("A grid takes no samples. Choose another design, or remove it.")
            for key, factor in self.vary.items():
                if factor.levels() is None:
                    raise ValueError(f"Give {key!r} a count, or choose a design that samples.")
        elif self.cases:
            raise ValueError(f"Listed cases go with a grid, not with design = {self.design!r}.")
        counts = [len(factor.values or ()) for factor in self.vary.values()]
        if self.design == "morris" and max([*counts, self.resample_experts or 0]) > self.levels:
            raise ValueError(
                f"Morris paths visit only {self.levels} levels of a key, and would skip some of "
                "the listed values or experts. Raise levels, or choose another design."
            )
        if self.design == "sobol" and self.samples and self.samples.bit_count() != 1:
            power = 1 << self.samples.bit_length()
            raise ValueError(f"Sobol samples must be a power of two, such as {power}.")
        return self

    @model_validator(mode="after")
    def _check_search(self) -> Self:
        if self.design != "search":
            if self.minimize or self.budget is not None:
                raise ValueError('minimize and budget go with design = "search".')
        elif not self.minimize and len(self.maximize) != 1:
            raise ValueError('A search needs one goal, as in minimize = "events".')
        elif self.resample_experts or "run.seed" in self.vary or "run.replicates" in self.vary:
            raise ValueError("A search would only pick the luckiest experts or random numbers.")
        elif self.search_points > MAX_SEARCH_POINTS:
            raise ValueError(f"A search takes up to {MAX_SEARCH_POINTS:,} samples.")
        return self


class Prior(Factor):
    """What is believed of a key before the data are seen: by default, any value in its range."""

    normal: tuple[float, Annotated[float, Field(gt=0)]] | None = None
    """The mean and standard deviation of a normal belief, which is cut off at the range."""

    @model_validator(mode="after")
    def _check_prior(self) -> Self:
        if self.range is None or self.count:
            raise ValueError("Give { range = [low, high] }, with no values or count.")
        if self.normal and (self.log or self.integer):
            raise ValueError("normal goes with neither log nor integer.")
        return self

    def at(self, shares: Array) -> list[Any]:
        """The values that have these shares of the prior below them."""
        if self.normal is None or self.range is None:
            return super().at(shares)
        from scipy.stats import truncnorm

        ends = (np.array(self.range) - self.normal[0]) / self.normal[1]
        return truncnorm.ppf(shares, *ends, *self.normal).clip(*self.range).tolist()


class CalibrateSettings(Settings):
    """What `marchland calibrate` fits. Any dotted key of a number may stand beside those below."""

    vary: dict[str, Prior] = Field(default_factory=dict, max_length=MAX_FITTED_KEYS)
    """The keys to fit. They may also be written directly under ``[calibrate]``."""
    observed: InputFile | None = None
    """A table by `district` and `step` or `date`, with a column a field. By default the history."""
    outcomes: OneOrMore[str] = Field(default_factory=list)
    """The fields to compare. By default all that are both simulated and observed."""
    periods: int | None = Field(default=None, ge=1)
    """How many of the history's last periods to simulate: `run.steps`, up to a third of them."""
    simulations: int | None = Field(default=None, ge=300, le=MAX_POINTS)
    """How many runs to learn from: 3,000, or 300 a key if that is more. A sixth become draws."""

    @model_validator(mode="before")
    @classmethod
    def _gather_fitted_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        return _gathered(data, cls.model_fields, _prior)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.vary:
            raise ValueError(
                'Nothing is to be fitted. Add a key, as in "rules.NAME.rate" = { range = [0, 2] }.'
            )
        for key in self.vary:
            if key.partition(".")[0] in ("run", "history", "sweep", "calibrate"):
                raise ValueError(f"{key!r} says how the model is run, and is no part of it.")
        return self


def _gathered(
    data: Mapping[str, Any], known: Collection[str], section: Callable[[str, Any], Any]
) -> dict[str, Any]:
    """A section with the scenario keys that stand among its own moved under ``vary``."""
    varied = {
        key: value
        for key, value in data.items()
        if key not in known and ("." in key or isinstance(value, Mapping))
    }
    own = {key: value for key, value in data.items() if key not in varied}
    if isinstance(own.setdefault("vary", {}), Mapping):
        own["vary"] = {key: section(key, value) for key, value in _dotted(own["vary"] | varied)}
    return own


def _prior(key: str, value: Any) -> Any:
    if not isinstance(value, Mapping):
        raise ValueError(f"Give {key!r} its range, as in {{ range = [0, 1] }}.")
    return value


def _factor(key: str, value: Any) -> Any:
    if isinstance(value, Mapping | Factor):
        return value
    if not isinstance(value, list | tuple | range | np.ndarray):
        raise ValueError(f"Give {key!r} a list of values, as in [{value!r}], or a range.")
    return {"values": value.tolist() if isinstance(value, np.ndarray) else list(value)}


def _dotted(table: Mapping[str, Any], above: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """TOML nests a dotted key that has no quotes; join it up again. A quoted key stays whole."""
    if len(above) > MAX_DEPTH:
        raise ValueError(f"The key {'.'.join(above)!r} has more than {MAX_DEPTH} parts.")
    for key, value in table.items():
        nested = isinstance(value, Mapping) and not {"range", "values"} & value.keys()
        # Below the top, a quoted part with a period is a name, such as a concept's.
        parts = (*above, f'"{key}"' if above and "." in key else key)
        if nested and (above or "." not in key):
            yield from _dotted(value, parts)
        else:
            yield ".".join(parts), value

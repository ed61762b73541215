"""The statistics by which a simulated data set is compared with the observed one.

Arrays have the shape (field, step, district, run), or lack leading axes of it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from marchland.analysis.calibration.observations import Observations
from marchland.simulation.arrays import Array
from marchland.simulation.borders import Borders

GROUPS = 5
#: Residuals count as noise of observation if they are this much larger than chance in the model.
NOISE_FACTOR = 1.5
TINY = 1e-12


def variance_parts(residuals: Array, seen: Array) -> Array:
    """The whole variance, and what a district and a step each share, shape (3, run).

    ``residuals`` has the shape (step, district, run), and is zero where ``seen`` is false.
    """
    squares = (residuals**2).sum(axis=(0, 1))
    parts = [squares / seen.sum()]
    for axis in (0, 1):
        sizes = seen.sum(axis=axis)
        pairs = (sizes * (sizes - 1)).sum() if np.count_nonzero(sizes > 1) >= GROUPS else np.inf
        parts.append(((residuals.sum(axis=axis) ** 2).sum(axis=0) - squares) / pairs)
    return np.array(parts)


@dataclass(frozen=True, eq=False)
class Summaries:
    """Statistics tuned to the model's behavior near one point.

    Attributes
    ----------
    seen, center, scale
        Which values were observed, their simulated mean, and the inverse of their spread.
    slopes
        How each key moves the scaled values, shape (field, step, district, key).
    noise
        The variance of the noise that is added to each field's simulated values, by value, by
        district and by step. It stands for what the model could not produce with any settings.
    plain
        The fields in which that noise outweighs the model's own chance. Only their levels are
        compared, since their spread and texture would be those of the made-up noise.
    """

    observations: Observations
    borders: Borders
    seen: Array
    center: Array
    scale: Array
    slopes: Array
    noise: Array
    plain: Array

    @classmethod
    def near(
        cls, observations: Observations, borders: Borders, runs: Array, slopes: Array, chance: Array
    ) -> Self:
        """Statistics for a point with these leveled ``runs`` and ``slopes``.

        ``chance`` is the most that the model's own randomness gives of :func:`variance_parts`.
        """
        observed = observations.leveled(observations.values)
        seen, center = np.isfinite(observed), runs.mean(axis=-1)
        slopes, noise = slopes * seen[..., None], np.zeros((len(seen), 3))
        for at, known in enumerate(seen):
            # What the keys could explain is no noise.
            left, moves = np.where(known, observed[at] - center[at], 0), slopes[at][known]
            fitted, _, rank, _ = np.linalg.lstsq(moves, left[known], rcond=1e-6)
            left[known] -= moves @ fitted
            parts = variance_parts(left[..., None], known)[:, 0]
            parts *= known.sum() / max(known.sum() - rank, 1)
            usual = variance_parts((runs[at] - center[at, ..., None]) * known[..., None], known)
            excess = np.maximum(parts - usual.mean(axis=1), 0)
            excess *= parts > NOISE_FACTOR * chance[at]
            noise[at] = max(excess[0] - excess[1:].sum(), 0), *excess[1:]
        variance = runs.var(axis=-1) + noise.sum(axis=1)[:, None, None]
        typical = (variance * seen).sum(axis=(1, 2), keepdims=True) / seen.sum(
            (1, 2), keepdims=True
        )
        scale = seen / np.sqrt(variance + np.where(typical > TINY**2, typical / 4, 1))
        plain = 2 * noise.sum(axis=1) > typical.ravel()
        slopes = slopes * scale[..., None]
        return cls(observations, borders, seen, center, scale, slopes, noise, plain)

    def of_runs(self, values: Array, random: np.random.Generator) -> Array:
        """The statistics of simulated values, with the noise added, shape (run, statistic)."""
        values = self.observations.leveled(values)
        _, steps, districts, runs = values.shape
        shapes = (steps, districts, runs), (1, districts, runs), (steps, 1, runs)
        for at, part in np.argwhere(self.noise):
            values[at] += np.sqrt(self.noise[at, part]) * random.standard_normal(shapes[part])
        return np.transpose([statistic for _, statistic in self._named(values)])

    def of_data(self) -> list[tuple[str, float]]:
        """The statistics of the observed values, each after what it measures."""
        values = self.observations.leveled(self.observations.values)[..., None]
        return [(name, statistic.item()) for name, statistic in self._named(values)]

    def _named(self, values: Array) -> Iterator[tuple[str, Array]]:
        values = np.where(self.seen[..., None], values, 0)
        scaled = (values - self.center[..., None]) * self.scale[..., None]
        # Each key's slopes weigh the values as a likelihood's score would.
        for score in np.einsum("ftdk,ftdr->kr", self.slopes, scaled):
            yield "where and when the keys act", score
        before = None
        for at, field in enumerate(self.observations.fields):
            seen, own = self.seen[at], scaled[at]
            for name, statistic in _levels(own, seen, self.center[at]):
                yield f"{name} of {field}", statistic
            if self.plain[at]:
                continue
            own = (own - own.sum(axis=(0, 1)) / seen.sum()) * seen[..., None]
            size = np.sqrt((own**2).sum(axis=(0, 1))) + TINY
            yield f"the spread of {field}", np.log(size)
            own /= size
            for name, statistic in _texture(own, self.borders):
                yield f"{name} of {field}", statistic
            if self.observations.counts[at]:
                yield f"the total of {field}", np.log1p((values[at] ** 2).sum(axis=(0, 1)))
                yield f"the absence of {field}", np.tanh(3 * values[at]).sum(axis=(0, 1))
            if before is not None:
                yield f"the tie of {field} to other outcomes", (own * before).sum(axis=(0, 1))
            before = own


def _levels(scaled: Array, seen: Array, center: Array) -> Iterator[tuple[str, Array]]:
    """Sums over stretches of time, and over districts from the quietest to the most active."""
    by_step, by_district = scaled.sum(axis=1), scaled.sum(axis=0)
    steps, districts = np.flatnonzero(seen.any(axis=1)), np.flatnonzero(seen.any(axis=0))
    districts = districts[np.argsort(center.mean(axis=0)[districts], kind="stable")]
    for group in np.array_split(steps, min(GROUPS, len(steps))):
        yield "the course over time", by_step[group].sum(axis=0)
    for group in np.array_split(districts, min(GROUPS, len(districts)))[1:]:
        yield "the pattern over districts", by_district[group].sum(axis=0)


def _texture(unit: Array, borders: Borders) -> Iterator[tuple[str, Array]]:
    """How residuals, whose squares sum to 1, hang together in time and space."""
    steps, districts, runs = unit.shape
    columns = np.ascontiguousarray(unit.transpose(1, 0, 2)).reshape(districts, -1)
    nearby = borders.mean(columns).reshape(districts, steps, runs).transpose(1, 0, 2)
    yield "the tails", np.abs(unit).sum(axis=(0, 1))
    yield "the likeness of neighbors", (unit * nearby).sum(axis=(0, 1))
    if steps > 1:
        yield "the persistence", (unit[1:] * unit[:-1]).sum(axis=(0, 1))
        yield "the spread across borders", (unit[1:] * nearby[:-1]).sum(axis=(0, 1))
        yield "the lasting differences", np.log((unit.sum(axis=0) ** 2).sum(axis=0) + TINY)
        yield "the common swings", np.log((unit.sum(axis=1) ** 2).sum(axis=0) + TINY)
        moves = np.diff(unit.sum(axis=1), axis=0)
        yield "the common jumps", np.log((moves**2).sum(axis=0) + TINY)

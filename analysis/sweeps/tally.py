"""Stored points as tables: outcomes, paired effects, rankings and combinations."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from marchland.analysis.results.effects import paired_effect
from marchland.analysis.sweeps.experiment import Experiment
from marchland.analysis.sweeps.sensitivity import ROUNDING, Z, indices
from marchland.analysis.sweeps.trials import ALL, TARGETED, TARGETED_BASELINE
from marchland.simulation.arrays import Array

CHUNK_NUMBERS = 1_000_000
GROUPS = 10
BEATS, SHORT, LEVEL = "beats the sum", "falls short", "no clear difference"


def chunks(stored: Iterable[tuple[int, Array]]) -> Iterator[tuple[Array, Array]]:
    """Runs of points that have equally many replicates, few enough to hold in memory."""
    points: list[int] = []
    rows: list[Array] = []
    for point, row in stored:
        if rows and (len(row) != len(rows[0]) or len(row) * len(rows) > CHUNK_NUMBERS):
            yield np.array(points), np.array(rows)
            points, rows = [], []
        points.append(point)
        rows.append(row)
    if rows:
        yield np.array(points), np.array(rows)


class Tally:
    """Gathers a sweep's tables, one chunk of points at a time.

    Attributes
    ----------
    responses
        The baseline's mean and each other arm's mean effect, shape (point, arm, outcome). They
        are NaN at a failed point.
    alarms
        At each point, the district-steps in which a rule had trouble, such as a map not settling.
    """

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.table = experiment.design.table()
        self.responses = np.full(
            (len(self.table), len(experiment.arms), len(experiment.outcomes)), np.nan
        )
        self.alarms = np.full(len(self.table), np.nan)
        # Only a grid's intervals come from its replicates.
        replicates = experiment.scenario.settings.run.replicates
        groups = min(GROUPS, replicates) if experiment.settings.design == "grid" else 0
        self._leave_outs = np.full((*self.responses.shape, groups), np.nan)
        self._effects: list[pd.DataFrame] = []
        self._combinations: list[pd.DataFrame] = []

    def add(self, points: Array, numbers: Array) -> pd.DataFrame:
        """Take in a chunk, and return its rows of ``outcomes.parquet``."""
        arms, outcomes = self.experiment.arms, self.experiment.outcomes
        self.alarms[points] = numbers[:, 0]
        values = numbers[:, 1:].reshape(len(points), 3, len(arms), len(outcomes), -1)
        whole, replicates = values[:, ALL], np.arange(values.shape[-1])
        baseline = whole[:, :1]
        responses = np.concatenate([baseline, whole[:, 1:] - baseline], axis=1)
        self.responses[points] = responses.mean(axis=-1)
        groups = self._leave_outs.shape[-1]
        for group in range(groups if 1 < groups <= len(replicates) else 0):
            kept = responses[..., replicates % groups != group]
            self._leave_outs[points, ..., group] = kept.mean(axis=-1)

        before = np.stack(np.broadcast_arrays(baseline, values[:, TARGETED_BASELINE]), axis=2)
        after = np.stack([whole, values[:, TARGETED]], axis=2)
        axes = {"arm": arms[1:], "area": ["all", "targeted"], "outcome": outcomes}
        self._effects.append(self._rows(points, axes, paired_effect(before[:, 1:], after[:, 1:])))
        self._combinations.append(self._against_parts(points, responses))
        by_outcome = dict(zip(outcomes, np.moveaxis(whole, 2, 0), strict=True))
        return self._rows(points, {"arm": arms, "replicate": replicates}, by_outcome)

    def points(self) -> pd.DataFrame:
        """One row a point, with the baseline's mean outcomes."""
        means = dict(zip(self.experiment.outcomes, self.responses[:, 0].T, strict=True))
        return self._rows(np.arange(len(self.table)), {}, means | {"alarms": self.alarms})

    def effects(self) -> pd.DataFrame:
        """Each intervention's paired effect at each point."""
        return pd.concat(self._effects, ignore_index=True)

    def combinations(self) -> pd.DataFrame:
        """Each combination's effect beside the sum of its parts' effects, at each point."""
        return pd.concat(self._combinations, ignore_index=True)

    def sensitivity(self) -> pd.DataFrame:
        """Indices of the baseline's outcomes, and of each intervention's effects."""
        experiment, tables = self.experiment, []
        seed = experiment.scenario.settings.run.seed
        for row, column in np.ndindex(self.responses.shape[1:]):
            cell = np.s_[:, row, column]
            table = indices(experiment.design, self.responses[cell], self._leave_outs[cell], seed)
            table.insert(0, "outcome", experiment.outcomes[column])
            table.insert(0, "arm", experiment.arms[row])
            tables.append(table)
        return pd.concat(tables, ignore_index=True).infer_objects()

    def rankings(self) -> pd.DataFrame:
        """How often each intervention does most good. Ties are shared.

        A combination usually outdoes its parts, so single interventions are also ranked alone.
        Wilson's interval is given where the points are a random sample.
        """
        experiment, rows = self.experiment, []
        everyone = experiment.arms[1:]
        fields = {"all": everyone}
        if experiment.combinations:
            fields["single"] = [arm for arm in everyone if arm not in experiment.combinations]
        settings = experiment.settings
        sampled = settings.resample_experts
        if not sampled and settings.design == "latin_hypercube":
            sampled = len(self.table)
        for column, outcome in enumerate(experiment.outcomes if everyone[1:] else ()):
            for among, arms in fields.items():
                good = self.responses[:, [experiment.arms.index(arm) for arm in arms], column]
                good = good[np.isfinite(good).all(axis=1)] * experiment.signs[column]
                first = np.isclose(good, good.max(axis=1, keepdims=True), rtol=1e-9, atol=ROUNDING)
                shares = (first / first.sum(axis=1, keepdims=True)).sum(axis=0) / max(len(good), 1)
                for arm, share in zip(arms, shares if len(good) else shares * np.nan, strict=True):
                    ends = _wilson(share, min(sampled, len(good)) if sampled else np.nan)
                    rows.append((outcome, among, arm, share, *ends))
        return pd.DataFrame(rows, columns=["outcome", "among", "arm", "first", "low", "high"])

    def _against_parts(self, points: Array, responses: Array) -> pd.DataFrame:
        experiment = self.experiment
        names = list(experiment.combinations)
        together = responses[:, [experiment.arms.index(name) for name in names]]
        apart = np.zeros_like(together)
        for row, parts in enumerate(experiment.combinations.values()):
            apart[:, row] = sum(responses[:, experiment.arms.index(part)] for part in parts)
        extra = paired_effect(apart, together)
        noise = 1e3 * ROUNDING * np.abs(responses[:, :1]).mean(axis=-1)
        side = (extra["low"] > noise).astype(int) - (extra["high"] < -noise)
        columns = {
            "together": together.mean(axis=-1),
            "sum_of_parts": extra["baseline"],
            **{name: extra[name] for name in ("difference", "low", "high")},
            "verdict": np.array([SHORT, LEVEL, BEATS], dtype=object)[side * experiment.signs + 1],
        }
        return self._rows(points, {"arm": names, "outcome": experiment.outcomes}, columns)

    def _rows(
        self, points: Array, axes: Mapping[str, Any], columns: Mapping[str, Array]
    ) -> pd.DataFrame:
        """A long table of arrays shaped (point, *axes), with each point's settings."""
        index = pd.MultiIndex.from_product([points, *axes.values()], names=["point", *axes])
        labels = index.to_frame(index=False)
        settings = self.table.iloc[labels["point"], 1:].reset_index(drop=True)
        values = pd.DataFrame({name: column.ravel() for name, column in columns.items()})
        return pd.concat([labels, settings, values], axis="columns")


def _wilson(share: float, count: float) -> tuple[float, float]:
    weight = Z**2 / max(count, 1)
    margin = np.sqrt(weight * share * (1 - share) + weight**2 / 4)
    middle = share + weight / 2
    return (middle - margin) / (1 + weight), (middle + margin) / (1 + weight)

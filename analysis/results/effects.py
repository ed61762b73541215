"""Paired effects: an arm minus the baseline, replicate by replicate."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from marchland.simulation.arrays import Array
from marchland.simulation.recording import Arms, Recording

COST = "cost"
EFFECT_COLUMNS = ("baseline", "difference", "low", "high", "relative")


def paired_effect(baseline: Array, arm: Array) -> dict[str, Array]:
    """Summarize outcomes shaped (..., replicate) under ``EFFECT_COLUMNS``.

    ``low`` and ``high`` bound the mean difference with 95% confidence, by Student's t. They are
    NaN for a single replicate, as ``relative`` is for a baseline of zero. A replicate in which
    both are NaN, as is a mean over a place where a trigger never fired, is left out.
    """
    kept = ~(np.isnan(baseline) & np.isnan(arm))
    differences, replicates = np.where(kept, arm - baseline, 0), kept.sum(axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        level = np.where(kept, baseline, 0).sum(axis=-1) / replicates
        difference = differences.sum(axis=-1) / replicates
        squares = np.where(kept, differences - difference[..., None], 0) ** 2
        error = np.sqrt(squares.sum(axis=-1) / (replicates - 1)) / np.sqrt(replicates)
    margin = stdtrit(replicates - 1, 0.975) * error
    relative = difference / np.where(level == 0, np.nan, np.abs(level))
    values = (level, difference, difference - margin, difference + margin, relative)
    return dict(zip(EFFECT_COLUMNS, values, strict=True))


def has_cost(arms: Arms) -> bool:
    """Whether any intervention has a cost, which is then one more outcome."""
    return any(each.cost for arm in arms.values() for each in arm)


def with_cost(recording: Recording) -> Recording:
    """A recording that has its cost among its totals."""
    totals, counts = {**recording.totals, COST: recording.cost}, recording.counts | {COST}
    return replace(recording, totals=totals, counts=counts)

"""Paired effects: an arm minus the baseline, replicate by replicate."""

import numpy as np
from scipy.special import stdtrit

from marchland.simulation.arrays import Array

EFFECT_COLUMNS = ("baseline", "difference", "low", "high", "relative")


def paired_effect(baseline: Array, arm: Array) -> dict[str, Array]:
    """Summarize outcomes shaped (..., replicate) under ``EFFECT_COLUMNS``.

    ``low`` and ``high`` bound the mean difference with 95% confidence, by Student's t. They are
    NaN for a single replicate, as ``relative`` is for a baseline of zero.
    """
    differences, replicates = arm - baseline, baseline.shape[-1]
    level, difference = baseline.mean(axis=-1), differences.mean(axis=-1)
    margin = np.nan
    if replicates > 1:
        error = differences.std(axis=-1, ddof=1) / np.sqrt(replicates)
        margin = stdtrit(replicates - 1, 0.975) * error
    relative = difference / np.where(level == 0, np.nan, np.abs(level))
    values = (level, difference, difference - margin, difference + margin, relative)
    return dict(zip(EFFECT_COLUMNS, values, strict=True))

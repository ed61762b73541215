"""A pretrained forecaster as a peer: ``amazon/chronos-2``, zero-shot, one district at a time.

It needs PyTorch, so it runs in an environment of its own, and this file imports no marchland:

    python -m venv peer && peer/bin/pip install chronos-forecasting
    python benchmarks/skill.py three --chronos peer/bin/python

The model is downloaded from Hugging Face on first use.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

MODEL, CONTEXT_MONTHS = "amazon/chronos-2", 96
LEVELS = [0.01, *np.round(np.arange(0.05, 0.96, 0.05), 2).tolist(), 0.99]


def forecast(python, past, horizon, draws, seed):
    """Counts (horizon, series, draw) from a past (month, series). One with no events stays zero."""
    past = past[-CONTEXT_MONTHS:].T
    active = np.flatnonzero(np.nansum(past, axis=1))
    with TemporaryDirectory() as folder:
        file = Path(folder) / "values.npy"
        np.save(file, past[active])
        subprocess.run([python, "-P", __file__, file, str(horizon)], check=True)
        quantiles = np.sort(np.load(file), axis=-1)
    evenly, random = (np.arange(draws) + 0.5) / draws, np.random.default_rng(seed)
    counts = np.zeros((horizon, len(past), draws))
    for series, months in zip(active, quantiles, strict=True):
        counts[:, series] = [np.interp(random.permutation(evenly), LEVELS, each) for each in months]
    return np.round(counts).clip(0)


def main(file, horizon):
    """Replace the series in a file by their quantiles, shape (series, horizon, level)."""
    import torch
    from chronos import Chronos2Pipeline

    torch.set_num_threads(1)
    pipeline = Chronos2Pipeline.from_pretrained(MODEL, device_map="cpu")
    series = np.load(file).astype(np.float32)[:, None]
    found, _ = pipeline.predict_quantiles(series, int(horizon), quantile_levels=LEVELS)
    np.save(file, torch.cat(found).numpy())


if __name__ == "__main__":
    main(*sys.argv[1:])

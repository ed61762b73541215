"""NumPy on blocks of replicates that stay in cache, with BLAS and no new large arrays a step."""

import numpy as np


def run(workload, start, steps, block=8):
    order, terms = workload.driven_first()
    target, source = order.index(workload.target), order.index(workload.rate_source)
    mean = workload.neighbor_mean()
    final = np.empty_like(start)
    for first in range(0, start.shape[-1], block):
        values = np.ascontiguousarray(start[order, :, first : first + block])
        flat = values.reshape(len(order), -1)
        totals = np.empty((len(terms), flat.shape[1]))
        zeros = np.zeros(flat.shape[1])  # NumPy's maximum is faster on two arrays.
        for _ in range(steps):
            own = values[target]
            gap = mean @ own - own
            moved = np.sign(gap) * (np.abs(gap) >= workload.threshold * own) * workload.impact * own
            np.clip(own + (moved + workload.rate * (mean @ values[source])), 0, 1, out=own)
            np.matmul(terms, flat, out=totals)
            np.maximum(np.tanh(totals, out=totals), zeros, out=flat[: len(terms)])
        final[order, :, first : first + block] = values
    return final

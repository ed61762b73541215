"""JAX with all steps in one compiled loop, on blocks, with the map dense or unrolled."""

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)


def compiled(workload, steps, unrolled=True):
    """Compile once; the result is called as ``run(start, block)``."""
    order, terms = workload.driven_first()
    target, source = order.index(workload.target), order.index(workload.rate_source)
    lists = workload.neighbor_mean().tolil()
    widest = max(map(len, lists.rows))
    neighbor = np.array([row + [0] * (widest - len(row)) for row in lists.rows])
    share = np.array([row + [0.0] * (widest - len(row)) for row in lists.data])

    def mean(values):
        return sum(share[:, [k]] * values[neighbor[:, k]] for k in range(widest))

    @jax.jit
    def simulate(start):
        def step(_, driven):
            values = [*driven, *start[len(terms) :]]
            own = values[target]
            gap = mean(own) - own
            moved = (
                jnp.sign(gap) * (jnp.abs(gap) >= workload.threshold * own) * workload.impact * own
            )
            values[target] = jnp.clip(own + (moved + workload.rate * mean(values[source])), 0, 1)
            if unrolled:
                totals = [sum(row[j] * values[j] for j in np.flatnonzero(row)) for row in terms]
            else:
                totals = jnp.tensordot(terms, jnp.stack(values), 1)
            return [jnp.maximum(jnp.tanh(total), 0) for total in totals]

        return jnp.stack(jax.lax.fori_loop(0, steps, step, list(start[: len(terms)])))

    def run(start, block):
        final = start.copy()
        for first in range(0, start.shape[-1], block):
            part = slice(first, first + block)
            final[workload.driven, :, part] = simulate(start[order, :, part])
        return final

    return run

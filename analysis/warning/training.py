"""Training one network by maximum likelihood, with early stopping."""

from collections.abc import Callable
from functools import cache
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from marchland.analysis.warning.heads import Mixture
from marchland.analysis.warning.network import Network
from marchland.analysis.warning.presets import Design
from marchland.analysis.warning.series import Windows
from marchland.simulation.arrays import Array

STEPS = 50
CHUNK = 128
VALIDATION_WINDOWS = 2048
initialize = eqx.filter_jit(Network)


def train_network(
    network: Network,
    windows: Windows,
    training: Array,
    validation: Array,
    design: Design,
    random: np.random.Generator,
    advance: Callable[[int], None],
) -> tuple[Network, list[float]]:
    """The network at its best validation loss, and that loss after each round.

    ``training`` and ``validation`` say which of the windows serve which purpose.
    """
    optimizer, step = _stepper(design)
    weights, structure = eqx.partition(network, eqx.is_array)
    state = (weights, weights, optimizer.init(weights))
    held = windows[windows.sample(validation, VALIDATION_WINDOWS, random)]
    best, best_round, lowest, losses = network, 0, np.inf, []
    for number in range(design.rounds):
        for chosen in windows.sample(training, STEPS * design.batch, random).reshape(STEPS, -1):
            state = step(state, structure, *windows[chosen], random.integers(2**31, size=1))
        average = eqx.combine(state[1], structure)
        losses.append(float(_loss(predict(average, *held[:2]), held[2], design)))
        advance(1)
        if losses[-1] < lowest:
            best, best_round, lowest = average, number, losses[-1]
        if number - best_round >= design.patience:
            break
    advance(design.rounds - len(losses))
    return best, losses


def predict(network: Network, inputs: Array, scales: Array) -> Mixture:
    """Forecasts from any number of windows, in chunks of one size so that it compiles once."""
    rows = np.resize(np.arange(len(inputs)), (-(-len(inputs) // CHUNK), CHUNK))
    chunks = [_predict(network, inputs[chunk], scales[chunk]) for chunk in rows]
    return Mixture(*(np.concatenate(part)[: len(inputs)] for part in zip(*chunks, strict=True)))


@eqx.filter_jit
def _predict(network: Network, inputs: Array, scales: Array) -> Mixture:
    return jax.vmap(network)(inputs, scales)


@eqx.filter_jit
def _loss(forecast: Mixture, deaths: Array, design: Design) -> jax.Array:
    """The mean negative log-likelihood of the observed weeks."""
    logs = forecast.log_likelihood(jnp.nan_to_num(deaths), design.head == "gaussian")
    return -logs.mean(where=jnp.isfinite(deaths))


@cache
def _stepper(design: Design) -> tuple[optax.GradientTransformation, Callable[..., Any]]:
    """The optimizer and its compiled step, which every network of one design shares."""
    half = max(design.rounds * STEPS // 2, 1)
    schedule = optax.linear_schedule(design.learning_rate, 0.0, half, transition_begin=half)

    def in_transformer(weights: Network) -> Any:
        return jax.tree.map_with_path(lambda path, _: path[0].name == "transformer", weights)

    optimizer = optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.adamw(schedule, weight_decay=design.weight_decay, mask=in_transformer),
    )

    @eqx.filter_jit
    def step(state: Any, structure: Network, x: Array, scales: Array, y: Array, seed: Array) -> Any:
        weights, average, moments = state
        keys = jax.random.split(jax.random.key(seed[0]), len(x))

        def loss(weights: Network) -> jax.Array:
            return _loss(jax.vmap(eqx.combine(weights, structure))(x, scales, keys), y, design)

        updates, moments = optimizer.update(jax.grad(loss)(weights), moments, weights)
        weights = optax.apply_updates(weights, updates)
        return weights, optax.incremental_update(weights, average, 1 - design.averaging), moments

    return optimizer, step

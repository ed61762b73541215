"""Training one network by maximum likelihood, with early stopping."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from marchland.analysis.warning.network import Mixture, Network
from marchland.analysis.warning.presets import Design
from marchland.analysis.warning.series import Windows
from marchland.simulation.arrays import Array

STEPS = 50
CHUNK = 128
VALIDATION_WINDOWS = 2048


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
    gaussian, masks = design.head == "gaussian", (design.batch, 2, *design.tokens)
    weights, structure = eqx.partition(network, eqx.is_array)
    state = (weights, weights, _optimizer(0.0, 0.0).init(weights))
    held = windows[windows.sample(validation, VALIDATION_WINDOWS, random)]
    best, best_round, lowest, losses = network, 0, np.inf, []
    for number in range(design.rounds):
        batches = windows.sample(training, STEPS * design.batch, random).reshape(STEPS, -1)
        for step, chosen in enumerate(batches, number * STEPS):
            step_size = design.learning_rate * min(1, 2 - 2 * step / (design.rounds * STEPS))
            rates = np.array([step_size, design.weight_decay, design.averaging], np.float32)
            kept = (random.random(masks, np.float32) >= design.dropout) / np.float32(
                1 - design.dropout
            )
            state = _step(state, structure, (*windows[chosen], kept), rates, gaussian)
        average = eqx.combine(state[1], structure)
        losses.append(float(_loss(predict(average, *held[:2]), held[2], gaussian)))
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
def _predict(network: Network, inputs: Any, scales: Any) -> Mixture:
    return jax.vmap(network)(inputs, scales)


@eqx.filter_jit
def _loss(forecast: Mixture, deaths: Array, gaussian: bool) -> jax.Array:
    """The mean negative log-likelihood of the observed weeks."""
    logs = forecast.log_likelihood(jnp.nan_to_num(deaths), gaussian)
    return -logs.mean(where=jnp.isfinite(deaths))


def _optimizer(learning_rate: Any, weight_decay: Any) -> optax.GradientTransformation:
    def in_transformer(weights: Network) -> Any:
        return jax.tree.map_with_path(lambda path, _: path[0].name == "transformer", weights)

    adam = optax.adamw(learning_rate, weight_decay=weight_decay, mask=in_transformer)
    return optax.chain(optax.clip_by_global_norm(1.0), adam)


@eqx.filter_jit
def _step(state: Any, structure: Network, batch: Any, rates: Array, gaussian: bool) -> Any:
    """One step of Adam. The rates are an array, so that changing them compiles nothing anew."""
    (weights, average, moments), (inputs, scales, deaths, kept) = state, batch
    learning_rate, weight_decay, averaging = rates

    def loss(weights: Network) -> jax.Array:
        forecast = jax.vmap(eqx.combine(weights, structure))(inputs, scales, kept)
        return _loss(forecast, deaths, gaussian)

    optimizer = _optimizer(learning_rate, weight_decay)
    updates, moments = optimizer.update(jax.grad(loss)(weights), moments, weights)
    weights = optax.apply_updates(weights, updates)
    return weights, optax.incremental_update(weights, average, 1 - averaging), moments

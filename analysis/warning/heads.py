"""The last layer: a linear skip from the past, joined with the decoder into a distribution."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln
from jax.scipy.stats import norm

from marchland.analysis.warning.presets import Design
from marchland.analysis.warning.series import QUIET

HALF_LIVES = np.array([[1.5], [4.0], [12.0], [48.0]])
TINY = 1e-4


class Mixture(NamedTuple):
    """Deaths in each week ahead. Arrays have the shape (horizon, component).

    ``spread`` is a negative binomial's a in variance = mean + a * mean**2, or a Gaussian's
    standard deviation. It has one column for all components but the last, and one for the last.
    """

    log_weight: Any
    mean: Any
    spread: Any

    def expected(self) -> Array:
        """The predictive mean of each week."""
        return (jnp.exp(self.log_weight) * self.mean).sum(axis=-1)

    def log_likelihood(self, deaths: Array, gaussian: bool) -> Array:
        """The log probability of each week's deaths."""
        count, others = deaths[..., None], self.mean.shape[-1] - 1

        def each(values: Array) -> Array:
            shared = jnp.repeat(values[..., :1], others, axis=-1)
            return jnp.concatenate([shared, values[..., -1:]], axis=-1)

        if gaussian:
            logs = norm.logpdf(count, self.mean, each(self.spread))
        else:
            size = 1 / self.spread
            ways = gammaln(count + size) - gammaln(size) - gammaln(count + 1)
            odds = self.mean / each(size)
            logs = each(ways) - each(size) * jnp.log1p(odds) - count * jnp.log1p(1 / odds)
        return jax.nn.logsumexp(self.log_weight + logs, axis=-1)


class SingleHead(eqx.Module):
    """The paper's head: a dense layer from past deaths is added to the decoder's location."""

    outputs = 2
    skip: Array
    bias: Array
    gaussian: bool = eqx.field(static=True)

    def __init__(self, design: Design) -> None:
        self.gaussian = design.head == "gaussian"
        self.skip = jnp.zeros((design.horizon, design.lookback))
        # A usual week lies near the bottom of its country's range, so training starts there.
        start = [0.0, -2.0] if self.gaussian else [-4.0, 2.0]
        self.bias = jnp.tile(jnp.array(start), (design.horizon, 1))

    def __call__(self, decoded: Array | float, window: Array, scale: Array) -> Mixture:
        location, spread = (self.bias + decoded).T[..., None]
        location += (self.skip @ window[:, -1])[:, None]
        low, span = scale
        spread = jax.nn.softplus(spread) + TINY
        if self.gaussian:
            return Mixture(jnp.zeros_like(spread), low + span * location, span * spread)
        return Mixture(jnp.zeros_like(spread), span * jax.nn.softplus(location) + TINY, spread)


class MixtureHead(eqx.Module):
    """A negative binomial around each past week's deaths, and one more for surprises.

    A massacre in the lookback then moves one component and not the whole forecast. The skip is
    linear in the logarithms of recent levels, and the decoder corrects it. Together they set
    eight numbers for each week ahead, which are bounded so that no input can blow them up.
    """

    outputs = 8
    skip: Array
    counts: tuple[bool, ...] = eqx.field(static=True)
    horizon: int = eqx.field(static=True)

    def __init__(self, counts: tuple[bool, ...], design: Design) -> None:
        self.skip = jnp.zeros((2, self.outputs, 11))
        self.counts, self.horizon = counts, design.horizon

    def __call__(self, decoded: Array | float, window: Array, scale: Array) -> Mixture:
        age = np.arange(len(window))[::-1]
        decay = 0.5 ** (age / HALF_LIVES)
        events = jnp.expm1(window[:, np.flatnonzero(self.counts[:-1])]).sum(axis=1)
        logs = jnp.stack([jnp.log1p(events), window[:, -1]], axis=1)
        # Typical weekly events and deaths at each half-life, shape (half-life, 2).
        levels = jnp.log(jnp.expm1(decay / decay.sum(axis=1, keepdims=True) @ logs) + QUIET)
        size = jnp.tanh(levels[-1] / 3)
        others = jnp.array([size[1] ** 2, jnp.tanh((levels[-1, 1] - levels[-1, 0]) / 2), 1.0])
        trends = 2 * (levels[:-1] - levels[-1]).ravel()
        constant, slope = self.skip @ jnp.concatenate([trends, size, others])
        linear = constant + np.linspace(-0.5, 0.5, self.horizon)[:, None] * slope
        numbers = 3 * jnp.tanh((linear + 0.3 * decoded) / 3)
        shift, echo, spread, fading, floor, share, height, width = numbers.T[..., None]

        level = levels[2, 1]
        past = jnp.log(jnp.expm1(window[:, -1]) + jnp.exp(level + floor - 2)) - level
        log_means = [0.3 * shift + jax.nn.sigmoid(echo + 1.5) * past, height + 0.5]
        distance = age + np.arange(1, self.horizon + 1)[:, None]
        recency = jax.nn.log_softmax(-0.7 * jnp.exp(fading) * np.log(distance))
        log_weights = [recency + jax.nn.log_sigmoid(1 - share), jax.nn.log_sigmoid(share - 1)]
        return Mixture(
            jnp.hstack(log_weights),
            jnp.exp(level + jnp.hstack(log_means)) + TINY,
            jnp.exp(jnp.hstack([spread - 1, width + 0.5])),
        )
